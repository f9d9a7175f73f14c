"""Reads from data the values that a forecast is scored against, as a filter would read them.

Data is read for a model. A forecast may be of any name, and may have been saved without its model's
tables, so a small stand-in is built that has that name as its only observation.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import xarray as xr

from gillespie_dask.analysis.lookup.names import unused
from gillespie_dask.dates import in_days
from gillespie_dask.dates.periods import LABELLED
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import quote
from gillespie_dask.inference.data.reading.data import Data
from gillespie_dask.inference.data.reading.dated_table import as_faults_of_data
from gillespie_dask.inference.data.series import read_data
from gillespie_dask.inference.forecasts.target import Target
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import array_of, dim_names
from gillespie_dask.problem.results.spacing import TOLERANCE
from gillespie_dask.typedefs import Floats

_ADVICE_ON_PERIODS = (
    ". If each date stands for a whole week or month, give its period, such as gd.Data's "
    "period='mmwr_week'"
)


def outcomes_of(target: Target, data: Any, gaps: Any) -> xr.Dataset:
    """Return the data at the target's times, along `time` and the axes that the target has left.

    `value` is NaN where there is none. `is_limit` says that the count is only known to be below
    it, and `begin` is where the interval of a count of firings begins.
    """
    data = data if isinstance(data, Data) else Data(data)
    _refuse_plain_dates(data, target)
    over = target.catalogue.axes.arrays.get(target.array, ())
    axis_of = dict(zip(dim_names(over), over, strict=True))
    left = {dim: axis for dim, axis in axis_of.items() if _is_left(dim, target)}
    gaps = gaps.get(target.array) if isinstance(gaps, Mapping) else gaps
    if target.quantity.name != target.array:
        return _element(_read(target, data, gaps, axis_of), target)
    try:
        outcomes = _summed(_read(target, data, gaps, axis_of), target, [*left])
    except InputError as error:
        if left == axis_of:
            raise
        try:  # the data may have the totals themselves
            outcomes = _read(target, data, gaps, left)
        except InputError:
            raise error from None
    labels = dict(zip(left, target.quantity.axes.values(), strict=True))
    return outcomes.sel(labels).drop_vars(labels)


def _refuse_plain_dates(data: Data, target: Target) -> None:
    """Refuse to take dates for instants, if the data that the forecast goes on from had periods."""
    if target.data_period is None:
        return
    with as_faults_of_data():
        read = data.dated_table.times(target.calendar)[0]
    if read.ends is None and read.starts.dtype.kind == "M":
        example = "mmwr_week" if target.data_period == LABELLED else target.data_period
        raise InputError(
            f"the forecast goes on from data whose rows were periods, but these dates have no "
            f"period, so they would be compared with other days; give this data its period too, "
            f"such as gd.Data's period='{example}'"
        )


def _is_left(dim: str, target: Target) -> bool:
    """Return True if the target has a dim, which may have been renamed to make room."""
    return dim.rstrip("_") in (axis.rstrip("_") for axis in target.quantity.axes)


def _read(target: Target, data: Data, gaps: Any, axis_of: Mapping[str, str]) -> xr.Dataset:
    """Return the outcomes of the target's array, which the data has along these dims."""
    network = _stand_in(target, [*axis_of.values()]).network
    data = _only(data, target.array, [*axis_of])
    start = _start_of(data, target)
    series = read_data(data, network, start, gaps)
    values = series.values.copy()
    if target.array in (data.dated_table.cumulative or ()):
        is_true_start = start == target.t_start and not target.is_continued
        if not is_true_start:  # the first total is then only a baseline
            values[series.begins == start] = np.nan
    if target.quantity.is_by_interval:  # a count that began before the run is not forecast
        values[series.begins < target.t_start - 1e-9 * abs(target.t_start)] = np.nan

    labels = {dim: list(network.axes.labels[axis]) for dim, axis in axis_of.items()}
    shape = [len(along) for along in labels.values()]
    columns = [(network.axes.find(element) or ("", 0))[1] for element in series.observation]
    places = target.places_of(series.times)
    if series.period not in (None, "day"):
        ends = series.times[~np.isnan(values).all(axis=1)]
        target.refuse_near_misses(ends, -1, "leave that period out of the data")
    if np.isnan(values[places >= 0]).all():
        first, last = map(target.text, series.times[[0, -1]])
        may_lack_period = series.period is None and target.calendar is not None
        raise InputError(
            f"the data, from {first} to {last}, has no value of {target.name} at an output time of "
            f"the forecast, from {target.text(target.times[0])} to {target.text(target.times[-1])}"
            + (_ADVICE_ON_PERIODS if may_lack_period else "")
        )

    def on_grid(table: Any, filler: Any) -> tuple[tuple[str, ...], Any]:
        grid = np.full((len(target.times), int(np.prod(shape))), filler)
        grid[np.ix_(places[places >= 0], np.array(columns))] = table[places >= 0]
        return ("time", *labels), grid.reshape(-1, *shape)

    tables = {
        "value": on_grid(values, np.nan),
        "is_limit": on_grid(series.is_limit, False),
        "begin": on_grid(np.where(np.isnan(values), np.nan, series.begins), np.nan),
    }
    return xr.Dataset(tables, {dim: np.array(along, object) for dim, along in labels.items()})


def _stand_in(target: Target, axes: Sequence[str]) -> Model:
    """Return a model whose only observation has the target's name, intervals and kind of value."""
    taken = [target.array, *axes]
    species, reaction = unused("count", taken), unused("firing", taken)
    read = reaction if target.quantity.is_by_interval else species
    law = target.law or ("poisson" if target.is_whole else "normal")
    arguments = ", ".join(f"{name}={read}" for name in DISTRIBUTIONS[law].arguments)
    observation: dict[str, Any] = {"law": f"{law}({arguments})"}
    if target.quantity.over is not None:
        observation["over"] = target.quantity.over
    loops = ", ".join(f"{unused(f'i{n}', taken)} in {axis}" for n, axis in enumerate(axes))
    return Model(
        calendar=target.calendar and str(target.calendar),
        axes={axis: list(target.catalogue.axes.labels[axis]) for axis in axes},
        species={species: 0},
        reactions={reaction: f"-> {species} @ 1"},
        observations={quote(target.array) + (f"[{loops}]" if axes else ""): observation},
    )


def _only(data: Data, name: str, dims: Sequence[str]) -> Data:
    """Return the same data, less what was declared of other observations."""
    dated = data.dated_table
    columns = {
        key: column for key, column in dated.columns.items() if array_of(key) in (name, *dims)
    }
    cumulative = dated.cumulative and tuple(each for each in dated.cumulative if each == name)
    narrowed = copy(data)
    narrowed.dated_table = dated._replace(columns=columns, cumulative=cumulative)
    return narrowed


def _start_of(data: Data, target: Target) -> float:
    """Return the time at which the data's first interval begins."""
    with as_faults_of_data():
        read = data.dated_table.times(target.calendar)[0]
    times: Floats = np.asarray(in_days(read.starts, target.calendar), np.float64)
    first = float(times[0])
    if read.ends is not None:  # they are the starts of periods
        return first
    if target.quantity.over is not None:
        return first - target.quantity.over
    previous = target.previous_time(first)
    if len(times) == 1:
        return previous if previous < first else first - 1
    step = float(times[1] - times[0])
    # Months differ in length, so an output time that is about a step back is taken to be that.
    return previous if abs(first - previous - step) <= TOLERANCE * step else first - step


def _element(outcomes: xr.Dataset, target: Target) -> xr.Dataset:
    """Return the outcomes of the one element that the target is."""
    axes = target.catalogue.axes
    array, rank = axes.find(target.quantity.labels[0]) or ("", 0)
    dims = outcomes["value"].dims[1:]
    place = np.unravel_index(axes.grid_places(array)[rank], outcomes["value"].shape[1:])
    return outcomes.isel(dict(zip(dims, place, strict=True)), drop=True)


def _summed(outcomes: xr.Dataset, target: Target, left: Sequence[str]) -> xr.Dataset:
    """Sum over all dims but those that are `left`. A sum is missing if any term is not known."""
    grid = outcomes["value"].isel(time=0, drop=True)
    dims = [dim for dim in grid.dims if dim not in left]
    if not dims:
        return outcomes
    is_element = np.isin(np.arange(grid.size), target.catalogue.axes.grid_places(target.array))
    exists = grid.copy(data=is_element.reshape(grid.shape))
    known = outcomes["value"].where(~outcomes["is_limit"]).where(exists, 0)
    first, last = outcomes["begin"].min(dims), outcomes["begin"].max(dims)
    value = known.sum(dims, skipna=False).where(first == last)
    return xr.Dataset(
        {
            "value": value,
            "is_limit": xr.zeros_like(value, bool),
            "begin": first.where(value.notnull()),
        }
    )
