"""What a model expects of the histograms of individuals: by the master equation, or an ensemble."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from gillespie_dask.analysis.lookup.approximation import caveats
from gillespie_dask.analysis.rerun import NotRecomputableError, spec_behind
from gillespie_dask.arguments import whole
from gillespie_dask.errors import InputError, InputTypeError, UnknownNameError, brief
from gillespie_dask.inference.data.individuals import Individuals, read_individuals
from gillespie_dask.inference.likelihoods.settable import given_inputs, models_with, refuse_columns
from gillespie_dask.inference.likelihoods.snapshots.histograms import Histogram, plot_histograms
from gillespie_dask.inference.likelihoods.snapshots.scoring import Scorer
from gillespie_dask.inference.likelihoods.snapshots.weighing import Readings, Sample
from gillespie_dask.model.display import counted
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.best_values import BestValues
from gillespie_dask.problem.inputs.inputs import Input, blamed_on
from gillespie_dask.problem.inputs.posteriors import by_fitted_name
from gillespie_dask.problem.spec import Spec
from gillespie_dask.projection.limits import Budget
from gillespie_dask.runs.ensemble.coordinates import Names, swept_dims
from gillespie_dask.typedefs import REPLICATE, Floats

_POINTS_IN_A_BIN = 16  # at which a density is taken
_MOST_COUNTS_IN_A_BIN = 64  # that are each taken; a wider bin is smooth enough for fewer points
_MOST_COVARIATES = 40  # the individuals whose covariates stand for those of all


def plot_with_values(
    scorer: Scorer,
    values: Any,
    names: str | Iterable[str] | None,
    time: Any,
    draws: int,
    layout: Mapping[str, Any],
) -> Figure:
    """Draw snapshots over the master equation's histograms, at some values or a posterior's."""
    spec = scorer.spec
    network = spec.paths.model.network
    source = "the master equation"
    doubts = caveats(values) if isinstance(values, xr.Dataset) else ""
    points = [{} if values is None else values]
    if isinstance(values, xr.Dataset):
        if "fit" in values.attrs:
            points = _draws_of(values, whole(draws, "draws", 1))
            source += f", at {counted(len(points), 'draw')} of the posterior"
        elif "maximum" in values.attrs:
            points = [values.gillespie.best()]
            source += ", at the maximum"
        else:
            raise InputTypeError(
                "values must be a mapping, or the results of gd.Fit or gd.Maximize; for an "
                "ensemble, call its gillespie.plot_snapshots(data)"
            )
        # In a list of likelihoods, some fitted names belong to other models.
        points = [
            BestValues(
                {name: point[name] for name in point if models_with([spec.paths.model], name)}
            )
            for point in points
        ]
    elif not isinstance(points[0], Mapping):
        raise InputTypeError(f"values must map names to values, got {brief(values)}")
    inputs = [given_inputs(network, point, {}) for point in points]
    refuse_columns((item.name for item in inputs[0]), spec.column_names)

    def expected(histograms: Sequence[Histogram]) -> list[Floats]:
        by_draw = [_solved(scorer, tried, histograms) for tried in inputs]
        return [np.array(chances) for chances in zip(*by_draw, strict=True)]

    return plot_histograms(spec.individuals, network, expected, names, time, layout, source, doubts)


def _draws_of(posterior: xr.Dataset, most: int) -> list[dict[str, Any]]:
    """Return the fitted values of some draws that are evenly spaced among all."""
    dims = [dim for dim in ("chain", "draw") if dim in posterior.dims]
    cells = list(np.ndindex(*(posterior.sizes[dim] for dim in dims)))
    if not cells:
        raise InputError("the posterior has no draws; select some, or resume its store")
    fitted = by_fitted_name(posterior)
    points = []
    for cell in cells[:: -(-len(cells) // most)]:
        at = dict(zip(dims, cell, strict=True))
        chosen = {name: draws.isel(at).reset_coords(drop=True) for name, draws in fitted.items()}
        points.append({name: each if each.ndim else each.item() for name, each in chosen.items()})
    return points


def _solved(scorer: Scorer, tried: list[Input], histograms: Sequence[Histogram]) -> list[Floats]:
    """Return the probability of each bin of each histogram."""
    spec = scorer.spec
    individuals = spec.individuals
    starts = scorer.starts(tried)
    chances: dict[int, Floats] = {}
    for condition, condition_values in enumerate(spec.conditions):
        places = [
            place
            for place, histogram in enumerate(histograms)
            if (individuals.condition_values[histogram.rows.start] == condition_values).all()
        ]
        if not places:
            continue
        places.sort(key=lambda place: histograms[place].rows.start)  # and so by time
        samples = [_across_bins(individuals, histograms[place]) for place in places]
        with np.errstate(all="ignore"):
            attempt = scorer.attempt(
                starts, condition, samples, Budget(spec.max_states), spec.tolerance
            )
        ends = np.cumsum([len(sample.counts) for sample in samples])
        parts = np.split(np.exp(attempt.log_probabilities), ends[:-1])
        for place, densities in zip(places, parts, strict=True):
            widths = np.diff(histograms[place].edges)
            chances[place] = widths * densities.reshape(len(widths), -1).mean(axis=1)
    return [chances[place] for place in range(len(histograms))]


def _across_bins(individuals: Individuals, histogram: Histogram) -> Sample:
    """Return a sample whose rows lie evenly across each bin, for each of some covariates."""
    element, rows, edges, is_whole = histogram
    width = edges[1] - edges[0]
    count = int(width) if is_whole and width <= _MOST_COUNTS_IN_A_BIN else _POINTS_IN_A_BIN
    points = (edges[:-1, None] + width * (np.arange(count) + 0.5) / count).ravel()
    points = np.rint(points) if is_whole else points

    has_value = ~np.isnan(individuals.values[rows, element])
    covariates = individuals.covariate_values[rows].repeat(individuals.counts[rows] * has_value, 0)
    taken = min(len(covariates), _MOST_COVARIATES) if individuals.covariates else 1
    covariates = covariates[((np.arange(taken) + 0.5) * len(covariates) / taken).astype(np.int64)]
    values = points.repeat(taken)
    table = np.column_stack([values, 0 * values, np.tile(covariates, (len(points), 1))])
    readings = {element: (Readings.of(table), np.arange(len(table)))}
    return Sample(float(individuals.times[rows.start]), np.ones(len(table), np.int64), readings)


def plot_with_ensemble(
    ensemble: xr.Dataset,
    data: Any,
    names: str | Iterable[str] | None,
    time: Any,
    model: Model | None,
    layout: Mapping[str, Any],
) -> Figure:
    """Draw the individuals of some data over the histograms of an ensemble's simulated reports."""
    try:
        spec = spec_behind(ensemble, model)
    except NotRecomputableError as error:
        raise InputError(f"the data is read for the ensemble's model, but {error}") from None
    network = spec.model.network
    with blamed_on("data"):
        individuals = read_individuals(data, network, spec.t_start, is_stationary=False)

    def expected(histograms: Sequence[Histogram]) -> list[Floats]:
        return [_simulated(ensemble, spec, individuals, each)[None] for each in histograms]

    source = counted(ensemble.sizes.get(REPLICATE, len(spec.ids)), "replicate")
    return plot_histograms(
        individuals, network, expected, names, time, layout, source, caveats(ensemble)
    )


def _simulated(
    ensemble: xr.Dataset, spec: Spec, individuals: Individuals, histogram: Histogram
) -> Floats:
    """Return the share of the ensemble's reports in each bin of one histogram."""
    element, rows, edges, _ = histogram
    name = individuals.elements[element]
    if name not in ensemble.gillespie:
        raise UnknownNameError(f"the ensemble has not recorded {name}; give it record=[{name!r}]")
    if individuals.covariates:
        raise InputError(
            f"{individuals.covariates[0]} differs from row to row, which an ensemble's reports "
            f"cannot follow; leave the column out, or draw the data with gd.Snapshots"
        )
    dims = swept_dims(spec, Names(spec))
    conditions = zip(individuals.conditions, individuals.condition_values[rows.start], strict=True)
    for condition, value in conditions:
        if dims.get(condition) in ensemble.coords:
            labels = np.atleast_1d(ensemble[dims[condition]])
        else:
            labels = np.atleast_1d(_fixed_value(spec, condition))
        if not (is_same := np.isclose(labels, value, rtol=1e-9, atol=0)).any():
            raise InputError(
                f"the data has {condition} = {value:g}, and the ensemble has not; sweep over the "
                f"data's values, or keep fewer rows with gd.Data's where="
            )
        ensemble = ensemble.isel({dims.get(condition): is_same.argmax()}, missing_dims="ignore")
    time = individuals.times[rows.start]
    found: xr.Dataset = ensemble.gillespie.distribution(name, time=time, bins=edges)
    if others := [dim for dim in found["probability"].dims if dim != "value"]:
        raise InputError(
            f"the ensemble varies along {others[0]!r}, and the data does not; select one"
        )
    return found["probability"].to_numpy()


def _fixed_value(spec: Spec, name: str) -> float:
    """Return the one value that a parameter or an initial count has in all paths, or else NaN."""
    for item in spec.inputs.items:
        if item.name == name:
            return float(item.values.item()) if item.values.size == 1 else np.nan
    return float({**spec.model.parameters, **spec.model.species}.get(name, np.nan))
