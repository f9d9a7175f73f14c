"""`ds.gillespie.states()`: where each of a dataset's paths ended, as a Dataset to start from."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.outcomes import WITHIN_A_PATH, Outcomes
from gillespie_dask.arguments import Ids
from gillespie_dask.dates import DATE
from gillespie_dask.errors import InputError
from gillespie_dask.model.model import Model, as_declared
from gillespie_dask.model.network.units import independent_axes
from gillespie_dask.problem.inputs.given_states import (
    CHECKS,
    INPUT,
    PENDING_LINE,
    STATE_DIMS,
    STAY_STAGE,
    VARIABLES,
    checksum,
    independence_mark,
)
from gillespie_dask.problem.inputs.reuse import DRAWN_WITH, seed_mark
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.continuation import LABELLED_DIMS, Handover
from gillespie_dask.problem.state.continuous_species import declared_states
from gillespie_dask.problem.state.pending_tables import as_lines
from gillespie_dask.problem.state.ragged import Ragged
from gillespie_dask.problem.state.states import STATE_VARIABLES
from gillespie_dask.rate_equations import INPUTS
from gillespie_dask.runs.ensemble.coordinates import Names, carried_coordinates, swept_dims
from gillespie_dask.runs.ensemble.end_states import FINGERPRINT, EndStates
from gillespie_dask.runs.ensemble.inheriting import STATE_MARKS, state_marks
from gillespie_dask.runs.ensemble.job import InMemory
from gillespie_dask.runs.ensemble.pending_memory import STATES
from gillespie_dask.runs.ensemble.variables import axes_attribute, continuous_attributes
from gillespie_dask.runs.long_steps import has_step_findings, long_step_doubts
from gillespie_dask.runs.origin import HISTORIES, ORIGIN, origin_in
from gillespie_dask.scheduling.planning import check_growth, explaining_shortage
from gillespie_dask.typedefs import REPLICATE, Ints

_MOST_VALUES_PER_STATE = 1024  # a larger input is not repeated for each state
_TEXT_BYTES = 12  # for each value of a table of what is pending


def origin_of(dataset: xr.Dataset, name: str) -> Any:
    """Return what leads back from a dataset to its run, or raise an error if nothing does."""
    if dataset.attrs.get(ORIGIN) == HISTORIES:
        raise InputError(
            "these paths end in the states() of their filter or fit; ask that for them"
        )
    origin = origin_in(dataset, name)
    if origin is None:
        raise InputError(
            "this dataset does not lead back to its run, as a saved copy of a run that had no "
            "store cannot. Call states() on what run or gd.open gave, and save the states"
        )
    return origin


def states_of(dataset: xr.Dataset, model: Model | None) -> xr.Dataset:
    """Return the end state of each path that the dataset has after any selection or mask."""
    source = EndStates(origin_of(dataset, "ensemble"), model)
    spec = source.spec
    _require_last_time(dataset, spec)
    dims = swept_dims(spec, Names(spec))
    fingerprints = _paths_in(dataset, list(dims.values()))
    labels: list[Any] = [*spec.inputs.points.values(), spec.ids]
    places = [
        places_along(fingerprints, dim, known)
        for dim, known in zip(dims.values(), labels, strict=True)
    ]
    handover, arrays = source.at(places)
    present = fingerprints["end_time"].notnull().to_numpy()
    for name in FINGERPRINT:
        if not np.allclose(
            fingerprints[name].to_numpy()[present], arrays[name][present], 1e-9, 1e-12
        ):
            refuse_joined(f"its {name} is not that of its first run")
    untrusted = "doubts" in dataset.attrs
    if has_step_findings(dataset):  # a selection may have left out the points that are in doubt
        untrusted = any(long_step_doubts(dataset))
    is_whole = len(places[-1]) == len(spec.ids)
    independent = _independent_axes(spec) if is_whole else ()
    states = as_dataset(spec, handover, places, untrusted=untrusted, independent=independent)
    if not present.all():
        states = states.where(xr.DataArray(present, dims=states["time"].dims))
    return _as_selected(states, dataset, dims.values())


def mean_field_states(dataset: xr.Dataset) -> xr.Dataset:
    """Return the end state of each solution that a result of `gd.mean_field` has."""
    spec = origin_of(dataset, INPUTS)
    _require_last_time(dataset, spec)
    dims = list(swept_dims(spec, Names(spec)).values())
    if extra := [dim for dim in dataset.dims if dim not in (*dims, *WITHIN_A_PATH)]:
        refuse_joined(f"its run has no dim {extra[0]!r}")
    places = []
    for dim, known in zip(dims, [*spec.inputs.points.values(), spec.ids], strict=True):
        if dim not in dataset.coords and len(known) > 1:
            raise InputError(f"states() needs the coordinate {dim!r}, which the dataset has lost")
        labels = dataset[dim].to_numpy() if dim in dataset.coords else known[0]
        if len(np.unique(labels)) < np.size(labels):
            refuse_joined(f"it has a {dim} twice")
        places.append(places_along(xr.Dataset({dim: np.atleast_1d(labels)}), dim, known))
    handover, _ = EndStates(InMemory(spec, {}), None).at(places)
    return _as_selected(as_dataset(spec, handover, places), dataset, dims)


def _require_last_time(dataset: xr.Dataset, spec: Spec) -> None:
    if "time" in dataset.coords and not (dataset["time"] >= spec.times[-1]).any():
        raise InputError(
            f"states() gives the paths at their end, time {spec.times[-1]:g}, which this selection "
            f"leaves out. For the states at an earlier time, run the ensemble up to that time"
        )


def _as_selected(states: xr.Dataset, dataset: xr.Dataset, dims: Iterable[str]) -> xr.Dataset:
    """Return the states without those of the run's dims that the dataset no longer has."""
    pairs = zip(states["time"].dims, dims, strict=True)
    return states.squeeze([state_dim for state_dim, dim in pairs if dim not in dataset.dims])


def _independent_axes(spec: Spec) -> tuple[str, ...]:
    """Return the observed axes whose labels nothing has tied together in an ensemble's paths."""
    varies = any(REPLICATE in item.dims for item in spec.inputs.items)
    if spec.start or spec.may_miss_samples or varies:
        return ()
    network = spec.model.network
    arrays = [
        name for name in network.families.declared("observations") if name in network.axes.arrays
    ]
    return independent_axes(
        network, [name for array in arrays for name in network.axes.elements(array)]
    )


def _paths_in(dataset: xr.Dataset, dims: list[str]) -> xr.Dataset:
    """Return the outputs that identify each path along these dims, less wholly masked labels."""
    if all(name in dataset and set(dataset[name].dims) <= set(dims) for name in FINGERPRINT):
        fingerprints = xr.Dataset({name: dataset[name].variable for name in FINGERPRINT}).compute()
    else:  # a mask has added dims, or a variable is lost
        fingerprints = xr.Dataset(
            {name: Outcomes(dataset).by_path(name) for name in FINGERPRINT}
        ).compute()
    if extra := [dim for dim in fingerprints.dims if dim not in dims]:
        refuse_joined(f"its run has no dim {extra[0]!r}")
    for dim in dims:
        if dim not in dataset.coords:
            raise InputError(f"states() needs the coordinate {dim!r}, which the dataset has lost")
        if dim not in fingerprints.dims:
            fingerprints = fingerprints.expand_dims(dim)
        fingerprints = fingerprints.assign_coords({dim: np.atleast_1d(dataset[dim].to_numpy())})
    if np.isnan(fingerprints["end_time"].data).any():
        for dim in dims:
            fingerprints = fingerprints.dropna(dim, how="all", subset=["end_time"])
    return fingerprints.transpose(*dims)


def places_along(seen: xr.Dataset | xr.DataArray, dim: str, known: Ids | Any) -> Ints:
    """Return where the labels that are `seen` along a dim stand among those `known` to the run."""
    wanted = seen[dim].to_numpy()
    if isinstance(known, range):
        places = (wanted.astype(np.uint64) - np.uint64(known.start)).astype(np.int64)
        places[places >= len(known)] = -1
    else:
        places = pd.Index(known).get_indexer(wanted)
    if (places < 0).any():
        refuse_joined(f"its run has no {dim} {wanted[places.argmin()]}")
    return places


def refuse_joined(cause: str) -> NoReturn:
    """Raise the error for a dataset whose paths are not those of one run."""
    raise InputError(
        f"the dataset seems to be relabelled or joined from several runs: {cause}. "
        f"Take each run's states() first, and then join those"
    )


def packed(pending: Ragged) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """Return the values of the variables that hold what is pending, and their coordinate."""
    check_growth(_TEXT_BYTES * len(pending.values), pending.values.nbytes, *STATES)
    with explaining_shortage(*STATES):
        checksum, lines = as_lines(pending.values)
    values = {
        "pending_length": pending.length,
        "pending_first": pending.first,
        "pending_table": np.full(pending.length.shape[:-1], checksum, float),
    }
    meaning = "the times and values of what is pending; gillespie.pending() reads them"
    return values, (PENDING_LINE, lines, {"long_name": meaning})


def as_dataset(
    spec: Spec,
    handover: Handover,
    places: list[Ints],
    *,
    untrusted: ArrayLike = False,
    filtered: bool = False,
    independent: Sequence[str] = (),
) -> xr.Dataset:
    """Return a handover of paths as a Dataset of states.

    `places` has the paths' places along each swept dim, and last along the replicates. `untrusted`
    tells which of them come from results that cannot be trusted, and `filtered` whether they are
    particles. They are `independent` between the labels of those axes.
    """
    network = spec.model.network
    values: dict[str, Any] = {}
    labels = handover.labels
    if network.continuous:
        declared = declared_states(handover, network, as_declared(spec.model).network)
        handover = declared.handover
        labels = handover.labels._replace(species=declared.species)
        values["counts"] = declared.counts
        if declared.shares.size:
            values["stage_shares"] = declared.shares
    names = Names(spec, [*VARIABLES, *STATE_DIMS, *STATE_MARKS])
    dims = swept_dims(spec, names)
    chosen = dict(zip(dims.values(), places, strict=True))
    values = {variable.name: handover[variable.name] for variable in STATE_VARIABLES} | values
    values["generation"] = np.full(handover.time.shape, spec.generation + 1)
    if filtered:
        values["filtered"] = np.ones(handover.time.shape)
    if independent:
        mark = independence_mark(independent, len(places[-1]))
        values["independent"] = np.full(handover.time.shape, mark)
    inherits_doubts = bool(spec.start and spec.start.untrusted) or spec.lineage.untrusted_draws
    marks = np.logical_or(untrusted, inherits_doubts)
    if marks.any():
        values["untrusted"] = np.broadcast_to(marks, handover.time.shape).astype(float)
    columns = dict(zip(LABELLED_DIMS, labels, strict=True))
    variables: dict[str, Any] = {}
    coords: dict[str, Any] = {REPLICATE: spec.ids_at(places[-1])}
    if labels.delayed:
        pending, coords[PENDING_LINE] = packed(handover.pending)
        values |= pending
    if "stage_shares" in values:
        coords[STAY_STAGE] = 1 + np.arange(values["stage_shares"].shape[-1])
    if calendar := network.calendar:
        values["calendar"] = np.full(handover.time.shape, calendar.origin)
        coords[DATE] = tuple(dims.values()), calendar.dates(handover.time), {INPUT: ""}
    drawn_with = seed_mark(spec.seed, spec.generation, spec.lineage.stream_start)
    for name, (dim, meaning) in VARIABLES.items():
        if name in values and (dim is None or columns[dim]):
            attrs = {"long_name": meaning, DRAWN_WITH: drawn_with}
            variable_dims = (*dims.values(), dim, STAY_STAGE)[: values[name].ndim]
            variables[name] = variable_dims, values[name], attrs
        if dim and columns[dim]:
            coords[dim] = np.array(columns[dim], object)
    if "changed" in variables:
        variables["changed"][2].update(continuous_attributes(network, labels.parameters))
    for name, (value, described) in state_marks(spec).items():
        attrs = described | {INPUT: ""}
        variables[name] = tuple(dims.values()), np.full(handover.time.shape, value, float), attrs
    for name, (carried_dims, carried_values, attrs) in carried_coordinates(
        spec, dims, names
    ).items():
        array = xr.DataArray(carried_values, dims=carried_dims, attrs=attrs)
        array = array.isel(chosen, missing_dims="ignore")
        if not attrs[INPUT]:
            coords[name] = array.variable
            continue
        values_per_state = math.prod(size for dim, size in array.sizes.items() if dim not in chosen)
        if values_per_state > _MOST_VALUES_PER_STATE:
            coords[name] = array.variable
            array = checksum(array, chosen).drop_attrs().assign_attrs({CHECKS: name})
            name = names.claim(f"{name}_checksum")
        # As data along the replicates, it is neither dropped by `sel` nor passed over by `concat`.
        spread = {} if REPLICATE in array.dims else {REPLICATE: len(places[-1])}
        variables[name] = array.expand_dims(spread).variable
    states = xr.Dataset(variables, coords)
    if network.axes.labels:
        states.attrs["axes"] = axes_attribute(network.axes, [*labels.species, *labels.parameters])
    return states
