"""`states()` of filters and of fits: their last particles, which are computed again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gillespie_dask.analysis.states import as_dataset, origin_of, places_along, refuse_joined
from gillespie_dask.arguments import whole
from gillespie_dask.distributions.streams import mixed
from gillespie_dask.errors import InputError
from gillespie_dask.inference.estimators.fits.job import FitJob
from gillespie_dask.inference.estimators.fits.variables import FIT, UNIT_IDS, variable_names
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.inference.likelihoods.filters.particles import last_particles
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.inference.likelihoods.filters.trust import judged
from gillespie_dask.inference.likelihoods.filters.variables import FILTER, RESERVED
from gillespie_dask.inference.likelihoods.protocol import HasParticles, Likelihood, Rows
from gillespie_dask.inference.likelihoods.sums import Sum, attributes_by_part, of_part
from gillespie_dask.model.model import Model
from gillespie_dask.problem.spec import Spec
from gillespie_dask.runs.ensemble.coordinates import Names, swept_dims
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.store import reopened
from gillespie_dask.scheduling.job import InStore
from gillespie_dask.typedefs import REPLICATE, START_STATE, Floats, Ints, Words

# What supplies the callables of a fit's store. For a sum it may be a model for each part.
Models: TypeAlias = Model | Sequence[Model] | None


class Accepted(NamedTuple):
    """The very rows that some draws were accepted with, for one part of a fit's likelihood."""

    likelihood: Likelihood
    rows: Rows
    keys: Words  # a random integer for each draw
    log_likelihoods: Floats

    def filters(self) -> FilterSpec:
        """Return the filters of the rows, or raise an error if the likelihood has none."""
        if not isinstance(self.likelihood, HasParticles):
            raise InputError(
                f"bands, paths and states come from a filter, and this likelihood is of the kind "
                f"{self.likelihood.kind!r}; run gd.Ensemble or gd.master_equation with "
                f"parameters=posterior"
            )
        filters: FilterSpec = self.likelihood.filters_at(self.rows)
        return filters


def filter_states(dataset: xr.Dataset, model: Model | None) -> xr.Dataset:
    """Return the last particles of a dataset's filters, as states.

    The filters take turns along `replicate`, so that any first few states come from them all.
    """
    spec, places, selected = selected_filters(dataset, model)
    paths = spec.paths_with_lineage
    particles = spec.for_likelihood().filter_data.particles
    dims = selected.dims
    if "time" in dataset.coords and not (dataset["time"] >= paths.times[-1]).any():
        raise InputError(
            f"states() gives the particles at the last time, {paths.times[-1]:g}, which this "
            f"selection leaves out. For those at an earlier time, filter the data up to it"
        )
    handover, ancestors, log_likelihoods = last_particles(spec, places)
    require_same(selected, log_likelihoods)
    filter_of_state = np.tile(places[-1], particles)
    items = tuple(
        item._replace(values=item.values[..., filter_of_state, :, :])
        if REPLICATE in item.dims
        else item
        for item in paths.inputs.items
    )
    pooled = replace(
        paths, ids=range(len(filter_of_state)), inputs=paths.inputs._replace(items=items)
    )
    shape = (*selected.shape[:-1], len(filter_of_state))
    pooled = _with_ancestors_inputs(pooled, ancestors.swapaxes(-1, -2).reshape(shape), places[:-1])
    handover = handover.rearranged(
        lambda array: array.swapaxes(-2, -3).reshape(*shape, array.shape[-1])
    )
    untrusted = _untrusted_points(dataset, selected)
    if dataset.sizes.get("time") != len(paths.times):  # a collapse may be among those left out
        untrusted |= "doubts" in dataset.attrs
    pooled_places = [*places[:-1], np.arange(len(filter_of_state))]
    is_product = spec.is_panel and not any(REPLICATE in item.dims for item in items)
    states = as_dataset(
        pooled,
        handover,
        pooled_places,
        untrusted=untrusted[..., None],
        filtered=True,
        independent=spec.units.axes if is_product else (),
    )
    swept_dim_pairs = zip(states["time"].dims[:-1], dims[:-1], strict=True)
    return states.squeeze(
        [states_dim for states_dim, dim in swept_dim_pairs if dim not in dataset.dims]
    )


def _with_ancestors_inputs(paths: Spec, ancestors: Ints, places: list[Ints]) -> Spec:
    """Give each particle, as a replicate, the inputs that its state at the start carried.

    `ancestors` lie along the chosen `places` of each swept dim, and then the particles.
    """
    points = paths.inputs.points
    chosen = np.ix_(*places)
    along = {dim: at[..., None] for dim, at in zip(points, chosen, strict=True)}
    along[START_STATE] = ancestors
    items = []
    for item in paths.inputs.items:
        if START_STATE not in item.dims:
            items.append(item)
            continue
        values = np.zeros((*paths.sizes, *item.values.shape[-2:]))
        values[chosen] = item.values[tuple(along[dim] for dim in item.dims)]
        items.append(item._replace(dims=(*points, REPLICATE), values=values))
    return replace(paths, inputs=paths.inputs._replace(items=tuple(items)))


def _untrusted_points(dataset: xr.Dataset, selected: xr.DataArray) -> NDArray[np.bool_]:
    """Return for each sweep point of the log-likelihoods whether its own filters are doubted."""
    untrusted = np.zeros(selected.shape[:-1], bool)
    for place in np.ndindex(untrusted.shape):
        point = dataset.isel(
            dict(zip(selected.dims[:-1], place, strict=True)), missing_dims="ignore"
        )
        untrusted[place] = "doubts" in judged(point, everywhere=True).attrs
    return untrusted


def fit_states(posterior: xr.Dataset, part: int | None, model: Models) -> xr.Dataset:
    """Return for each draw a last particle of the very filter that it was accepted with.

    The states come in a shuffled order, so that any first few are a fair sample.
    """
    accepted = accepted_part(posterior, part, model)
    filters = accepted.filters()
    keys = accepted.keys
    picks = (mixed(keys) % np.uint64(filters.filter_data.particles)).astype(np.int64)
    handover, ancestors, computed = last_particles(filters, [np.arange(len(keys))], picks)
    require_same(accepted.log_likelihoods, computed)
    paths = replace(filters.paths_with_lineage, ids=range(len(keys)))
    paths = _with_ancestors_inputs(paths, ancestors[:, 0], [])
    picked = handover.rearranged(lambda array: array[:, 0])
    return as_dataset(
        paths, picked, [np.arange(len(keys))], untrusted="doubts" in posterior.attrs, filtered=True
    )


def selected_filters(
    dataset: xr.Dataset, model: Model | None
) -> tuple[FilterSpec, list[Ints], xr.DataArray]:
    """Find which filters of its run a dataset still has, after any selection.

    Return the spec of the whole run, the places of those filters along each dim, and their log-
    likelihoods.
    """
    spec = _spec_behind(dataset, FILTER, FilterJob, model)
    paths = spec.paths
    dims = list(swept_dims(paths, Names(paths, RESERVED)).values())
    selected = _dims_first(dataset, "log_likelihood", dims)
    labels: list[Any] = [*paths.inputs.points.values(), paths.ids]
    places = [places_along(selected, dim, known) for dim, known in zip(dims, labels, strict=True)]
    return spec, places, selected


def accepted_part(
    posterior: xr.Dataset, part: int | None, model: Models, most: int | None = None
) -> Accepted:
    """Return what `accepted_parts` does, for the one `part` that a user has chosen."""
    place = place_of_part(posterior, part)
    return accepted_parts(posterior, model, most, [place])[0]


def shuffled_draws(posterior: xr.Dataset) -> tuple[Words, Ints]:
    """Return a random integer for each draw, chain by chain, and the order that these give."""
    selected = _dims_first(posterior, "log_likelihood", ["chain", "draw"])
    keys = mixed(
        ((selected["chain"] << 32) + selected["draw"] + 1).to_numpy().astype(np.uint64).ravel()
    )
    return keys, keys.argsort()


def likelihood_of_part(posterior: xr.Dataset, part: int | None, model: Models) -> Likelihood:
    """Return the likelihood of the one `part` of a fit that a user has chosen."""
    likelihood: Likelihood = _spec_behind(posterior, FIT, FitJob, model).likelihood
    place = place_of_part(posterior, part)
    return likelihood.parts[place] if isinstance(likelihood, Sum) else likelihood


def accepted_parts(
    posterior: xr.Dataset, model: Models, most: int | None, places: Sequence[int]
) -> list[Accepted]:
    """Return for some parts the rows of the draws, shuffled, and of at `most` so many."""
    spec = _spec_behind(posterior, FIT, FitJob, model)
    selected = _dims_first(posterior, "log_likelihood", ["chain", "draw"])
    keys, order = shuffled_draws(posterior)
    order = order[:most]

    def by_draw(name: str) -> Any:
        return (
            _dims_first(posterior, name, ["chain", "draw"]).to_numpy().reshape(len(keys), -1)[order]
        )

    values = [by_draw(name) for name in variable_names(spec)[0]]
    if any(
        draws.shape[1] != prior.target.size
        for draws, prior in zip(values, spec.priors, strict=True)
    ):
        raise InputError("the particles need every element of a fitted array; select only draws")
    limits = None
    if spec.limits_work:
        by_chain = _dims_first(posterior, "event_limit", ["chain"])
        limits = (
            by_chain.broadcast_like(selected).transpose(*selected.dims).to_numpy().ravel()[order]
        )
    likelihood = spec.likelihood
    unit_ids = by_draw(UNIT_IDS) if spec.roles else None
    rows = spec.rows(values, by_draw("filter_id")[:, 0], limits, unit_ids)
    log_likelihoods = by_draw("log_likelihood")[:, 0]
    if not isinstance(likelihood, Sum):
        return [Accepted(likelihood, rows, keys[order], log_likelihoods)]
    # A posterior holds only the total of the parts.
    label = "likelihoods, computed again for their parts"
    results = compute_in_memory(likelihood.job(rows, "auto"), None, None, None, None, label)
    require_same(log_likelihoods, results["log_likelihood"])
    return [
        Accepted(
            likelihood.parts[place],
            likelihood.rows_of_part(place, rows),
            keys[order],
            of_part(results, place)["log_likelihood"],
        )
        for place in places
    ]


def place_of_part(posterior: xr.Dataset, part: int | None) -> int:
    """Check a user's choice among the parts of a fit's likelihood. With one, none is needed."""
    count = len(attributes_by_part(posterior.attrs))
    if part is None and count > 1:
        raise InputError(
            f"this fit has {count} parts, each with its own data and states; choose one by its "
            f"place in the list, from part=0 to part={count - 1} (--part on the command line)"
        )
    return whole(0 if part is None else part, "part", 0, count - 1)


def _spec_behind(dataset: xr.Dataset, attribute: str, kind: Any, model: Any) -> Any:
    """Return the spec that made a dataset, from memory or from its store."""
    origin = origin_of(dataset, attribute)
    return reopened(origin, kind, model).job.spec if isinstance(origin, InStore) else origin


def _dims_first(dataset: xr.Dataset, name: str, dims: list[str]) -> xr.DataArray:
    """Return a variable with these dims first, even those that a selection has made scalars."""
    if lost := [needed for needed in (name, *dims) if needed not in dataset.variables]:
        raise InputError(f"the particles need {lost[0]!r}, which the dataset has lost")
    array = dataset[name].compute()
    array = array.expand_dims([dim for dim in dims if dim not in array.dims]).transpose(*dims, ...)
    if not array.size:
        raise InputError("there are no particles here; resume the store, or select more")
    if array.isnull().any():
        raise InputError("the particles cannot follow a mask; select with sel, isel or drop=True")
    return array


def require_same(in_dataset: Any, computed: Floats) -> None:
    """Raise an error unless filters that were run again gave the dataset's log-likelihoods."""
    if np.shape(in_dataset) != computed.shape or not np.allclose(in_dataset, computed, 1e-9, 1e-12):
        refuse_joined("its log_likelihood is not that of its first run")
