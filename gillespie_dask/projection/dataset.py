"""Lays out the laws of a run as a Dataset, over the states that any of them has."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.dates import DATE
from gillespie_dask.expressions.trees import Name
from gillespie_dask.projection.kernels.listing import Listing
from gillespie_dask.projection.laws import Laws
from gillespie_dask.projection.limits import STATIONARY
from gillespie_dask.projection.solving.solution import Moment
from gillespie_dask.runs.ensemble.coordinates import Names, swept_dims
from gillespie_dask.runs.ensemble.variables import make_schema, versions
from gillespie_dask.runs.origin import with_origin
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.storage.grid import Grid
from gillespie_dask.typedefs import REPLICATE, Floats

if TYPE_CHECKING:
    import xarray as xr

METHOD = "master_equation"  # the results' method, and the attribute that has their options
STATE = "state"
RESERVED = (STATE, "probability", "lost", "stopped")  # no swept dim gets one of these names
_ATTRIBUTES = ("t_start", "versions", "axes", "calendar", "model", "trusted", "doubts")
_REMEDY = "ask for fewer times or sweep points, or record fewer definitions"


def dims_of(laws: Laws) -> list[str]:
    """Return what the swept dims are called in the Dataset."""
    return list(swept_dims(laws.spec, Names(laws.spec, RESERVED)).values())[:-1]


def as_dataset(laws: Laws) -> "xr.Dataset":
    """Solve each sweep point, and return the results."""
    import xarray as xr

    spec = laws.spec
    shape = (*spec.sizes[:-1], len(spec.times))
    dims = (*dims_of(laws), "time")
    moments = [moment for point in np.ndindex(shape[:-1]) for moment in laws.moments(point)]
    rows, probabilities = _over_all_states(moments)
    recorded = spec.options.recorded

    def along_time(field: str, meaning: str) -> tuple[Any, ...]:
        values = np.reshape([getattr(moment, field) for moment in moments], shape)
        return dims, values, {"long_name": meaning}

    variables = {
        "probability": ((*dims, STATE), probabilities.reshape(*shape, len(rows))),
        "lost": along_time("lost", "probability that has left the states"),
    }
    if spec.stop_when is not None:
        variables["stopped"] = along_time("stopped", "probability that stop_when has been met")
    if recorded.species:
        columns = [laws.starts.equation.species.index(name) for name in recorded.species]
        variables["counts"] = (STATE, "species"), rows[:, columns].astype(np.int64)
    if recorded.definition:
        derived = _derived(laws, moments, rows)
        is_shared = len(derived) == 1
        values = derived[0] if is_shared else derived.reshape(*shape, *derived.shape[1:])
        variables["derived"] = (*(() if is_shared else dims), STATE, "definition"), values

    schema = make_schema(spec, Grid(spec.sizes, spec.sizes), versions(), RESERVED)
    coords = {
        coord.array.name: (coord.array.dims, coord.values(slice(None)))
        for coord in schema.coordinates
        if coord.array.name != REPLICATE
    }
    if calendar := spec.model.network.calendar:
        coords[DATE] = ("time",), calendar.dates(spec.times)
    options = {
        "start": STATIONARY if laws.is_stationary else None,
        "stop_when": spec.stop_when,
        "tolerance": laws.tolerance,
        "max_states": laws.max_states,
        "inputs": json.loads(schema.attrs["ensemble"])["inputs"],
    }
    attrs = {"method": METHOD, METHOD: json.dumps(options)}
    attrs |= {key: schema.attrs[key] for key in _ATTRIBUTES if key in schema.attrs}
    return with_origin(xr.Dataset(variables, coords, attrs), METHOD, laws)


def _over_all_states(moments: Sequence[Moment]) -> tuple[Floats, Floats]:
    """Return the states that ever have a probability, in order, and each moment's law on those."""
    spaces = {id(moment.space): moment.space for moment in moments}
    is_reached = {key: np.zeros(len(space), bool) for key, space in spaces.items()}
    for moment in moments:
        is_reached[id(moment.space)] |= moment.law > 0
    rows = moments[0].space.rows[:0]
    for key, space in spaces.items():
        rows = Listing(np.concatenate([rows, space.rows[is_reached[key]]])).rows
    if not len(rows):  # all paths have stopped at once
        rows = moments[0].space.rows[:1]
    listing = Listing(rows[np.lexsort(rows.T[::-1])])
    check_memory(8 * len(moments) * len(rows), "the laws", _REMEDY)
    places = {key: listing.find(space.rows[is_reached[key]]) for key, space in spaces.items()}
    probabilities = np.zeros((len(moments), len(rows)))
    for moment, row in zip(moments, probabilities, strict=True):
        row[places[id(moment.space)]] = moment.law[is_reached[id(moment.space)]]
    return listing.rows, probabilities


def _derived(laws: Laws, moments: Sequence[Moment], rows: Floats) -> Floats:
    """Return the recorded definitions along (moment, state, name), or for one moment if alike."""
    equation = laws.starts.equation
    formulas = [equation.formula(Name(name)) for name in laws.spec.options.recorded.definition]
    derived = np.empty((1, len(rows), len(formulas)))
    for place, moment in enumerate(moments):
        values = laws.values(moment, rows)
        with np.errstate(all="ignore"):
            columns = [np.broadcast_to(formula.value(values), len(rows)) for formula in formulas]
        table = np.column_stack(columns)
        if place and len(derived) == 1 and not np.array_equal(table, derived[0], equal_nan=True):
            check_memory(len(moments) * table.nbytes, "the definitions", _REMEDY)
            derived = derived.repeat(len(moments), axis=0)
        derived[min(place, len(derived) - 1)] = table
    return derived
