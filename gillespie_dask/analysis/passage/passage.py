"""The probability that something has happened by each time, as exactly as can be known.

It comes from the end times where those tell it. A level can be crossed and crossed back between
two samples, so for that the paths are computed again. Where they cannot be, the samples give a
lower bound.
"""

import json
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gillespie_dask.analysis.blocks import compute, tally
from gillespie_dask.analysis.confidence import normal_quantile
from gillespie_dask.analysis.lookup.names import Catalogue, unused
from gillespie_dask.analysis.lookup.outcomes import Outcomes
from gillespie_dask.analysis.lookup.quantities import NO_VALUE, Quantity, added
from gillespie_dask.analysis.lookup.selection import (
    Names,
    Total,
    find,
    make_room,
    replicates_by_source,
    time_places,
    values_of,
)
from gillespie_dask.analysis.passage.forms import Threshold
from gillespie_dask.analysis.passage.kept_fates import KeptFates
from gillespie_dask.analysis.passage.life_tables import (
    FIGURES,
    HALF_AN_INTERVAL,
    LifeTable,
    estimate,
)
from gillespie_dask.analysis.passage.stops import Stop
from gillespie_dask.analysis.rerun import Batch, NotRecomputableError, Rerun
from gillespie_dask.arguments import check_times, finite
from gillespie_dask.dates import in_days
from gillespie_dask.dates.in_results import calendar_in, with_dates
from gillespie_dask.errors import InputError
from gillespie_dask.model.model import Model
from gillespie_dask.problem.options import INTEGRATING
from gillespie_dask.problem.results.outputs import (
    ABSORBED,
    ABSORBED_AT,
    HORIZON,
    STOPPED,
    TRUNCATED,
    Termination,
)
from gillespie_dask.runs.origin import HISTORIES, ORIGIN
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

# A path's fate is what became of it, as far as the times asked for go.
# Its code is its fate times the number of times, plus the place of the time of that fate.
_PASSED, _CUT_SHORT, _AT_HORIZON, _NOT_PASSED, _NO_PATH = _FATES = range(5)
BOUND = "bound"  # a coordinate of a result that is only a lower bound, and an attribute with why
_AT_THE_LEVEL = len(Termination)  # stands for a termination, where a path passes and goes on
_CURVE_TIMES = 2000
_MOST_CURVE_POINTS = 200_000  # of all curves together, which bounds the memory of their counts
_ENOUGH_FOR_A_CURVE = 50  # output times


class Settings(NamedTuple):
    """The arguments that `extinction` and `first_passage` share."""

    times: ArrayLike | None
    confidence: float
    recompute: bool
    model: Model | None
    as_curve: bool = False  # in place of `times`: finely if the exact times can be had, for a plot

    @property
    def z(self) -> float:
        """The half-width of the confidence interval, in standard errors."""
        return normal_quantile(self.confidence)


def extinction(catalogue: Catalogue, names: Names, total: Total, settings: Settings) -> xr.Dataset:
    """Return the probability that the names' sum has reached zero, or else of absorption."""
    stop = _stop_of(catalogue)
    if names is None and catalogue.dataset.attrs.get(ORIGIN) == HISTORIES:
        raise InputError(
            "the paths of a filter or a fit do not tell when nothing could fire any more; name "
            "the species that die out"
        )
    if names is None and (method := catalogue.dataset.attrs.get("method")) in INTEGRATING:
        raise InputError(
            f"a path of the method {method!r} is never absorbed, since its real numbers may always "
            f"move; name the species that die out, or take a first_passage"
        )
    if names is None:
        event = "absorption"
        result = _of_absorption(stop, settings)
    else:
        quantities = find(catalogue, names, total)
        if firings := _firings_text(quantities):
            raise InputError(
                f"{firings} is a reaction, and an interval in which it does not fire is no "
                f"extinction; name the species that it needs, or none for absorption"
            )
        event = f"extinction of {sum_text(quantities)}"
        result = _of_level(stop, quantities, Threshold(0, False), settings)
    return result.assign_attrs(event=event, confidence=settings.confidence)


def first_passage(
    catalogue: Catalogue,
    names: Names,
    total: Total,
    at_least: float | None,
    at_most: float | None,
    settings: Settings,
) -> xr.Dataset:
    """Return the probability that the names' sum has passed a level, or else of the stop."""
    stop = _stop_of(catalogue)
    levels = [level for level in (at_least, at_most) if level is not None]
    if names is None and not levels and (stop.text is not None or stop.outcomes.any_stopped):
        event = stop.text if stop.is_shared else "each replicate's own stop_when"
        result = _by_end_time(stop.outcomes, [STOPPED], settings)
    elif names is not None and len(levels) == 1:
        quantities = find(catalogue, names, total)
        finite(levels[0], "the level")
        threshold = Threshold(levels[0], rising=at_most is None)
        event = f"{sum_text(quantities)} {'>=' if threshold.rising else '<='} {levels[0]:g}"
        result = _of_level(stop, quantities, threshold, settings)
    else:
        raise InputError(
            "a first passage needs a name with either at_least= or at_most=, "
            "or else none of them and an ensemble that has stop_when"
        )
    return result.assign_attrs(event=f"first passage to {event}", confidence=settings.confidence)


def _stop_of(catalogue: Catalogue) -> Stop:
    outcomes = KeptFates(catalogue.dataset) if catalogue.is_summary else Outcomes(catalogue.dataset)
    return Stop(catalogue, outcomes)


def sum_text(quantities: Sequence[Quantity]) -> str:
    return " + ".join(quantity.name for quantity in quantities)


def _firings_text(quantities: Sequence[Quantity]) -> str:
    """Return the sum of those quantities that are firings as text, which is empty if none is."""
    return sum_text([quantity for quantity in quantities if quantity.output == "firings"])


def times_asked(dataset: xr.Dataset, times: ArrayLike | None) -> Floats:
    """Return the times as numbers, by default the output times, and refuse any after the last."""
    if times is None and "time" not in dataset.coords:
        raise InputError("the dataset has lost its coordinate 'time'; give times=")
    times = in_days(times, calendar_in(dataset))
    grid = check_times(
        np.unique(dataset["time"]) if times is None else np.atleast_1d(times), -np.inf
    )
    if "time" in dataset.coords and grid[-1] > dataset["time"].max():
        raise InputError(f"nothing is known after time {dataset['time'].max().item():g}")
    return grid


def curve_times(dataset: xr.Dataset, count: int) -> Floats:
    """Return the output times, and so many more from the start of the run to the last of those.

    They lie closest at the start, since a horizon is often far beyond the last passage.
    """
    outputs = times_asked(dataset, None)
    start = min(dataset.attrs.get("t_start", outputs[0]), outputs[0])
    shares = np.linspace(0, 1, count, endpoint=False) ** 3
    return np.union1d(outputs, start + (outputs[-1] - start) * shares)


def _exact_grid(dataset: xr.Dataset, settings: Settings, sums: int = 1) -> Floats:
    """Return the times at which to count the paths, given the exact time of each one's fate."""
    if not settings.as_curve:
        return times_asked(dataset, settings.times)
    swept = json.loads(dataset.attrs.get("ensemble", "{}")).get("swept", ())
    curves = sums * math.prod(dataset.sizes.get(dim, 1) for dim in swept)
    return curve_times(dataset, min(_CURVE_TIMES, _MOST_CURVE_POINTS // curves))


def _curve_needs_paths(dataset: xr.Dataset, settings: Settings) -> bool:
    """Return True if a curve is wanted, and the output times are too few to draw one."""
    return settings.as_curve and len(times_asked(dataset, None)) < _ENOUGH_FOR_A_CURVE


def _by_end_time(outcomes: Outcomes, endings: list[int], settings: Settings) -> xr.Dataset:
    """Return the probability of having ended with one of these terminations."""
    dataset = outcomes.dataset
    grid = _exact_grid(dataset, settings)
    if isinstance(outcomes, KeptFates):
        tallied = None
        if settings.recompute and _curve_needs_paths(dataset, settings):
            with suppress(NotRecomputableError):
                tallied = _tally_of_ends(Rerun(outcomes, settings.model), endings, grid)
        if tallied is None:
            grid = times_asked(dataset, settings.times)
            table, tallied = outcomes.of_endings(endings, grid)
        else:
            table = _life_table(tallied, HALF_AN_INTERVAL)
    else:
        codes = xr.apply_ufunc(
            partial(_end_codes, grid=grid, endings=endings),
            *(make_room(array, FIGURES) for array in outcomes.ends),
            dask="parallelized",
            output_dtypes=[np.int64],
        )
        tallied = compute(tally(codes, len(_FATES) * len(grid), "time"))[0]
        table = _life_table(tallied, HALF_AN_INTERVAL)
    result = estimate(table, settings.z, tallied, grid)
    if STOPPED in endings and "start" in json.loads(dataset.attrs.get("ensemble", "{}")):
        # A continued path may have met the condition at any time before it starts.
        has_started = result["time"] >= dataset.attrs["t_start"]
        unknown = {"probability": np.nan, "lower": 0, "upper": 1}
        result = result.assign(
            {name: result[name].where(has_started, value) for name, value in unknown.items()}
        )
    return with_dates(result, calendar_in(dataset))


def _of_absorption(stop: Stop, settings: Settings) -> xr.Dataset:
    """Return the probability that no count can change any more."""
    outcomes = stop.outcomes
    recorded = outcomes.with_absorption_at_stops() if outcomes.any_stopped else outcomes
    if recorded is not None:
        return _by_end_time(recorded, [ABSORBED], settings)

    # The stopped paths lack their record. The model's form may make up for it, or else a new run.
    emptied = stop.emptied()
    forms = stop.forms
    if forms and all(species and forms.is_silent(species) for species in emptied):
        return _by_end_time(outcomes, [ABSORBED, STOPPED], settings)
    with suppress(NotRecomputableError):
        if settings.recompute:
            return _absorption_from_paths(Rerun(outcomes, settings.model), outcomes, settings)
    if not any(emptied):
        return _by_end_time(outcomes, [ABSORBED], settings)
    raise InputError(
        f"the replicates were stopped at {stop.text!r}, and without {ABSORBED_AT!r} the dataset "
        f"does not show whether a reaction could fire after that. Ask what run or gd.open gave, "
        f"whose paths can be computed again; first_passage() gives the probability of that stop"
    )


def _absorption_from_paths(rerun: Rerun, outcomes: Outcomes, settings: Settings) -> xr.Dataset:
    """Return the probability of absorption, from paths that are computed again to record it."""
    grid = _exact_grid(outcomes.dataset, settings)
    tallied = _tally_of_ends(rerun, [ABSORBED], grid)
    result = estimate(_life_table(tallied, HALF_AN_INTERVAL), settings.z, tallied, grid)
    return with_dates(result, calendar_in(outcomes.dataset))


def _tally_of_ends(rerun: Rerun, endings: list[int], grid: Floats) -> xr.DataArray:
    """Compute the paths again, and return how many have each code for these terminations."""
    counts = np.zeros((rerun.points.size, len(_FATES) * len(grid)), np.int64)
    # A path that was stopped may also have been absorbed.
    counts_absorption = ABSORBED in endings and rerun.spec.options.stop is not None
    if counts_absorption:
        rerun.spec = replace(rerun.spec, keeps_absorption=True)
    for points, _, results in rerun.paths():
        ends = results["end_time"]
        terminations = results["termination"]
        if counts_absorption:
            ends = np.minimum(results[ABSORBED_AT], ends)
            terminations = np.where(results[ABSORBED_AT] < np.inf, ABSORBED, terminations)
        np.add.at(counts, (points, _end_codes(ends, terminations, grid, endings)), 1)
    dims = (*rerun.points.dims, "time")
    tallied = xr.DataArray(counts.reshape(*rerun.points.shape, -1), rerun.points.coords, dims)
    return make_room(tallied, FIGURES)


def _of_level(
    stop: Stop, quantities: Sequence[Quantity], threshold: Threshold, settings: Settings
) -> xr.Dataset:
    """Return the probability that the sum of the quantities has passed a threshold."""
    grouped = _grouped(quantities)
    sums = terms_of_sums(stop.catalogue, grouped)
    if any(quantity.output in ("firings", "reports") for quantity in grouped):
        # These have values only at the output times, so there is nothing between them to miss.
        return _from_samples(stop, grouped, sums, threshold, settings)
    if sums is not None and not threshold.rising and threshold.level <= 0:
        _refuse_continuous_zero(stop, sums)
    if sums is None:
        sampled = _from_samples(stop, grouped, sums, threshold, settings)
        return _as_bound(sampled, "a DataArray has values only at those times; give a name instead")
    if not sums.dims and stop.is_passage_of(sums.item(), threshold):
        return _by_end_time(stop.outcomes, [STOPPED], settings)

    forms = stop.forms if stop.outcomes.is_one_model else None
    is_final = forms is not None and all(
        forms.stays_beyond(terms, threshold) for terms in sums.to_numpy().flat
    )
    why = "the paths were not computed again"
    needs_paths = settings.recompute and not (
        is_final and _samples_tell_all(stop, grouped, threshold, settings)
    )
    if needs_paths:
        try:
            return _from_paths(stop, quantities, sums, threshold, settings)
        except NotRecomputableError as error:
            why = str(error)
    sampled = _from_samples(stop, grouped, sums, threshold, settings)
    if is_final:
        return sampled
    # Any path that has not been seen to pass may have done so.
    upper = sampled["upper"].clip(min=1)
    return _as_bound(sampled.assign(upper=upper.variable), why)


def _refuse_continuous_zero(stop: Stop, sums: xr.DataArray) -> None:
    """Refuse to time the zero of a continuous species, which rounding would decide."""
    names = [name for terms in sums.to_numpy().flat for name in terms]
    if continuous := stop.continuous_among(names):
        raise InputError(
            f"{continuous[0]} is continuous in this run, so it may fade and never reach zero; "
            f"take first_passage with a level such as at_most=0.5, or keep that species whole"
        )


def _as_bound(result: xr.Dataset, why: str) -> xr.Dataset:
    """Name a result as a bound. A coordinate does so in every table that is made of it."""
    if BOUND in result.coords:
        result = result.rename({BOUND: unused(BOUND, result.variables)})
    result["probability"].attrs["long_name"] = "lower bound of the probability"
    words = f"This is a lower bound, which misses a crossing between two output times: {why}"
    return result.assign_coords({BOUND: "lower"}).assign_attrs({BOUND: words})


def _samples_tell_all(
    stop: Stop, quantities: Sequence[Quantity], threshold: Threshold, settings: Settings
) -> bool:
    """Return True if the samples tell, for each time asked, whether a sum lies beyond a level."""
    dataset = stop.catalogue.dataset
    record = json.loads(dataset.attrs.get("ensemble", "{}"))
    if stop.text is not None or record.get("max_events") is not None:
        return False
    if stop.catalogue.is_summary and KeptFates.refusal_of(quantities, threshold):
        return False
    if _curve_needs_paths(dataset, settings):
        return False
    if settings.times is None or "time" not in dataset.coords:
        return True
    try:
        time_places(dataset["time"], settings.times)
    except InputError:
        return False
    return True


def _from_paths(
    stop: Stop,
    quantities: Sequence[Quantity],
    sums: xr.DataArray,
    threshold: Threshold,
    settings: Settings,
) -> xr.Dataset:
    """Return the exact probability, from paths that are computed again and watched throughout."""
    catalogue = stop.catalogue
    rerun = Rerun(stop.outcomes, settings.model)
    grid = _exact_grid(catalogue.dataset, settings, sums.size)
    samples = None
    if not catalogue.is_summary:
        samples = _series_of_sum(_grouped(quantities)).transpose(..., *sums.dims)
    comparison = ">=" if threshold.rising else "<="
    counts = np.zeros((rerun.points.size, sums.size, len(_FATES) * len(grid)), np.int64)
    late = np.zeros((rerun.points.size, len(grid) + 1), np.int64)
    for batch in rerun.watching([*sums.to_numpy().flat], comparison, threshold.level, samples):
        cells = batch.points[:, None], np.arange(sums.size)
        np.add.at(counts, (*cells, _passage_codes(batch, grid)), 1)
        np.add.at(late, (batch.points, grid.searchsorted(batch.starts)), 1)

    shape = (*rerun.points.shape, *sums.shape, -1)
    dims = (*rerun.points.dims, *sums.dims, "time")
    tallied = xr.DataArray(counts.reshape(shape), rerun.points.coords, dims)
    tallied = make_room(tallied.assign_coords(sums.coords), FIGURES)
    table = _life_table(tallied, HALF_AN_INTERVAL)
    not_started = late.sum(-1, keepdims=True) - late.cumsum(-1)[:, :-1]
    unseen = table.unseen + not_started.reshape(*rerun.points.shape, *[1] * sums.ndim, -1)
    # An element that was not recorded stays unknown, as it is in any other result.
    is_gap = _gaps(quantities).transpose(*sums.dims).to_numpy()[..., None]
    table = table._replace(
        passing=np.where(is_gap, 0, table.passing),
        leaving=np.where(is_gap, 0, table.leaving),
        unseen=np.where(is_gap, table.replicates, unseen),
    )
    return with_dates(estimate(table, settings.z, tallied, grid), calendar_in(catalogue.dataset))


def _passage_codes(batch: Batch, grid: Floats) -> Ints:
    """Return the code of each path and sum, as if the path had ended at its passage."""
    results = batch.results
    has_passed = results["peak"] > 0
    ends = np.where(has_passed, results["peak_time"], results["end_time"][:, None])
    terminations = np.where(has_passed, _AT_THE_LEVEL, results["termination"][:, None])
    return _end_codes(ends, terminations, grid, [_AT_THE_LEVEL])


def _from_samples(
    stop: Stop,
    quantities: Sequence[Quantity],
    sums: xr.DataArray | None,
    threshold: Threshold,
    settings: Settings,
) -> xr.Dataset:
    """Return the probability that the sum has been seen beyond the threshold at an output time."""
    times = settings.times
    z = settings.z
    by_name = sums is not None
    stop_passes = xr.DataArray(False)
    if sums is not None and not _firings_text(quantities):
        stop_passes = _for_each(sums, partial(stop.implies_passage_of, threshold=threshold))
    if isinstance(stop.outcomes, KeptFates):
        table, tallied = stop.outcomes.of_zeros(quantities, threshold, stop_passes)
        result = estimate(table, z, tallied, tallied["time"].to_numpy())
        return result if times is None else result.isel(time=time_places(result["time"], times))
    series = _series_of_sum(quantities)
    grid = check_times(series["time"].to_numpy(), -np.inf)
    places = slice(None) if times is None else time_places(series["time"], times)
    if not threshold.rising and (firings := _firings_text(quantities)):
        _refuse_an_empty_first_interval(series, firings)
    # Without NaN no path is masked or cut short, and the dataset need not say how they ended.
    ends = [xr.DataArray(np.inf), xr.DataArray(HORIZON)]
    has_ends = by_name and "termination" in stop.outcomes.dataset
    if series.dtype.kind == "f" and (has_ends or compute(series.isnull().any())[0]):
        ends = [*stop.outcomes.ends_of(quantities[0].source)]
    codes, unseen = xr.apply_ufunc(
        partial(_sample_codes, grid=grid, threshold=threshold, by_name=by_name),
        *(make_room(array, FIGURES) for array in (series, *ends, stop_passes)),
        input_core_dims=[["time"], [], [], []],
        output_core_dims=[[], ["time"]],
        dask="parallelized",
        output_dtypes=[np.int64, bool],
        dask_gufunc_kwargs={"allow_rechunk": True},
    )
    tallied, unseen = compute(tally(codes, len(_FATES) * len(grid), "time"), unseen.sum(REPLICATE))
    table = _life_table(tallied, time_at_risk=0.0)._replace(unseen=unseen.to_numpy())
    return with_dates(estimate(table, z, tallied, grid), calendar_in(series)).isel(time=places)


def _grouped(quantities: Sequence[Quantity]) -> list[Quantity]:
    """Return the same sum in few terms: one for all that share their variable and their axes."""
    groups: dict[tuple[int, str, str], list[Quantity]] = {}
    for quantity in quantities:
        key = id(quantity.source), quantity.output, repr(quantity.axes)
        groups.setdefault(key, []).append(quantity)
    return [added(group)._replace(name=sum_text(group)) for group in groups.values()]


def _series_of_sum(quantities: Sequence[Quantity]) -> xr.DataArray:
    """Return the sum of the quantities for each replicate at each output time, lazily."""
    lazy = replicates_by_source(quantities)
    for quantity in quantities:
        if "time" not in quantity.dims or "time" not in quantity.source.coords:
            raise InputError(f"{quantity.name} has no dim 'time' to follow it along")
        if not np.array_equal(quantity.source[REPLICATE], quantities[0].source[REPLICATE]):
            raise InputError("the DataArrays differ in their replicates; give their sum instead")
    terms = [values_of(quantity, lazy[id(quantity.source)]) for quantity in quantities]
    return sum(terms[1:], terms[0])


def terms_of_sums(catalogue: Catalogue, quantities: Sequence[Quantity]) -> xr.DataArray | None:
    """Return, along the quantities' axes, the flat names in each sum; None for a DataArray."""
    element_lists = (catalogue.elements(quantity) for quantity in quantities)
    elements = [lists for lists in element_lists if lists is not None]
    if len(elements) < len(quantities):
        return None
    aligned = xr.broadcast(*xr.align(*elements, join="inner"))
    sums = np.empty(aligned[0].size, object)
    for cell, parts in enumerate(zip(*(lists.to_numpy().flat for lists in aligned), strict=True)):
        sums[cell] = [*chain(*parts)]
    return aligned[0].copy(data=sums.reshape(aligned[0].shape))


def _gaps(quantities: Sequence[Quantity]) -> xr.DataArray:
    """Return, along the quantities' axes, whether a sum has a term that was not recorded."""
    gaps = []
    for quantity in quantities:
        is_gap = np.zeros(len(quantity.labels), bool)
        is_gap[quantity.cells[quantity.members == NO_VALUE]] = True
        shape = [len(labels) for labels in quantity.axes.values()]
        gaps.append(xr.DataArray(is_gap.reshape(shape), quantity.axes, [*quantity.axes]))
    return reduce(operator.or_, gaps)


def _for_each(sums: xr.DataArray, test: Callable[[Iterable[str]], bool]) -> xr.DataArray:
    """Return the verdict of a test on the names in each sum."""
    verdicts = [test(terms) for terms in sums.to_numpy().flat]
    return sums.copy(data=np.reshape(verdicts, sums.shape))


def _refuse_an_empty_first_interval(series: xr.DataArray, firings: str) -> None:
    if not compute((series.isel(time=0) > 0).any())[0]:
        raise InputError(
            f"{firings} has not fired by the first output time, so it starts below any level; "
            f"select the later times first, as with .isel(time=slice(1, None))"
        )


def _life_table(tallied: xr.DataArray, time_at_risk: float) -> LifeTable:
    """Return the life table, given the number of paths with each code along the last dim."""
    by_fate = np.split(tallied.to_numpy(), len(_FATES), -1)
    replicates = np.sum(by_fate[:_NO_PATH], (0, -1))[..., None]
    unseen = by_fate[_AT_HORIZON].cumsum(-1)
    return LifeTable(replicates, by_fate[_PASSED], by_fate[_CUT_SHORT], unseen, time_at_risk)


def _end_codes(ends: Floats, terminations: Floats, grid: Floats, endings: list[int]) -> Ints:
    """Return each path's code, where one that ends with a termination in `endings` has passed."""
    passed = np.isin(terminations, endings)
    # One that is cut short exactly at an output time is still known there.
    places = np.where(passed, grid.searchsorted(ends), grid.searchsorted(ends, side="right"))
    fates = np.select(
        [
            np.isnan(terminations),
            places == len(grid),
            passed,
            terminations == HORIZON,
            terminations == ABSORBED,
        ],
        [_NO_PATH, _NOT_PASSED, _PASSED, _AT_HORIZON, _NOT_PASSED],
        _CUT_SHORT,
    )
    codes: Ints = fates * len(grid) + np.minimum(places, len(grid) - 1)
    return codes


def _sample_codes(
    series: NDArray[Any],
    ends: Floats,
    terminations: Floats,
    stop_passes: NDArray[np.bool_],
    grid: Floats,
    threshold: Threshold,
    by_name: bool,
) -> tuple[Ints, NDArray[np.bool_]]:
    """Return each path's code, and the times before its fate at which it has no sample."""
    ends = np.asarray(ends)[..., None]
    terminations = np.asarray(terminations)[..., None]
    missing = np.isnan(series)
    is_cut_short = np.isin(terminations, [TRUNCATED, STOPPED]) & (ends <= grid)
    beyond = series >= threshold.level if threshold.rising else series <= threshold.level
    beyond = beyond | (
        is_cut_short & (terminations == STOPPED) & np.asarray(stop_passes)[..., None]
    )
    decided = beyond | (is_cut_short & missing)
    places = decided.argmax(-1)
    passed = np.take_along_axis(beyond, places[..., None], -1)[..., 0]
    no_path = np.isnan(terminations[..., 0])
    if not by_name:  # the user may have masked this array and not its dataset
        no_path = no_path | (missing.all(-1) & ~is_cut_short[..., 0])
    fates = np.select(
        [no_path, ~decided.any(-1), passed], [_NO_PATH, _NOT_PASSED, _PASSED], _CUT_SHORT
    )
    unseen = missing & ~np.logical_or.accumulate(decided, -1) & ~no_path[..., None]
    return fates * len(grid) + places, unseen
