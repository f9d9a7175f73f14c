"""A forecast as a table of quantiles in the format of the hubverse, which FluSight takes."""

import datetime
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.selection import label_place
from gillespie_dask.analysis.statistics.summary import quantile_levels
from gillespie_dask.dates import as_moment, in_days
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.inference.forecasts.target import Target
from gillespie_dask.typedefs import Floats, Ints

_WEEK = 7
_LOCATION = "location"
_FIRST_COLUMNS = ("reference_date", "target", "horizon", "target_end_date", _LOCATION)
_LAST_COLUMNS = ("output_type", "output_type_id", "value")


def hub_table(
    target: Target,
    reference_date: Any,
    target_name: str,
    location: Any,
    horizons: ArrayLike | None,
    quantiles: ArrayLike,
    periods: bool | None,
) -> pd.DataFrame:
    """Return the table of `Forecasts.to_hubverse`."""
    if not isinstance(target_name, str):
        raise InputTypeError(
            f"target must be text, such as 'wk inc flu hosp': {brief(target_name)}"
        )
    if target.calendar is None:
        raise InputError("a hub's forecast needs dates; give the model a calendar")
    day = _day(reference_date)
    times, weeks = _weeks(target, float(in_days(day, target.calendar)), periods, horizons)
    summary = target.summary(times, times - _WEEK, np.sort(quantile_levels(quantiles)))
    values = target.rounded(summary["quantiles"]).reset_coords(drop=True)
    values = _with_locations(values.assign_coords(time=weeks), location)
    others = [dim for dim in values.dims if dim not in (_LOCATION, "time", "quantile")]
    if taken := {*others} & {*_FIRST_COLUMNS, *_LAST_COLUMNS}:
        raise InputError(f"the dim {taken.pop()!r} has the name of a hub's column; rename it")
    table = values.to_dataframe("value", [_LOCATION, *others, "time", "quantile"]).reset_index()
    table = table.rename(columns={"time": "horizon", "quantile": "output_type_id"})
    if (is_missing := table["value"].isna()).any():
        first = table[is_missing].iloc[0]
        raise InputError(
            f"no replicate has a value of {target.name} for location {first[_LOCATION]!r} at "
            f"horizon {first['horizon']}; choose others with location= or horizons="
        )
    date = day.astype("datetime64[D]").item()
    table = table.assign(
        reference_date=date,
        target=target_name,
        target_end_date=[date + datetime.timedelta(weeks=week) for week in table["horizon"]],
        output_type="quantile",
        value=table["value"].astype(np.int64 if target.is_whole else np.float64),
    )
    return table[[*_FIRST_COLUMNS, *others, *_LAST_COLUMNS]]


def _day(date: Any) -> np.datetime64:
    moment = as_moment(date)
    if not isinstance(moment, np.datetime64) or moment != moment.astype("datetime64[D]"):
        raise InputError(f"reference_date must be a day, such as '2024-01-06', got {brief(date)}")
    return moment


def _weeks(
    target: Target, reference: float, periods: bool | None, horizons: ArrayLike | None
) -> tuple[Floats, Ints]:
    """Return the output times at which a week ends, and the horizon of each.

    A week ends as its last day begins, which is that day's date, or with `periods` as it ends.
    """
    if periods is None and target.data_period is not None:
        periods = True
    delays = (0, 1) if periods is None else (int(periods),)
    by_delay = {delay: _whole_weeks(target, reference + delay) for delay in delays}
    choices = [delay for delay, (times, _) in by_delay.items() if len(times)]
    if not choices:
        if periods is not None:
            remedy = f"give periods={not periods} if its weeks are as you mean them"
            _refuse_near_misses(target, reference, int(periods), remedy)
        raise InputError(
            f"no whole week of the forecast ends a whole number of weeks from "
            f"{target.text(reference + delays[0])}; its first output time is "
            f"{target.text(target.times[0])}"
        )
    if len(choices) > 1:
        raise InputError(
            "the forecast has output times at both ends of a week's last day; give periods=True if "
            "the model's data has a period, such as 'day', and periods=False if it has plain dates"
        )
    delay = choices[0]
    times, weeks = by_delay[delay]
    if periods is None:
        _refuse_a_day_off(target, reference, delay)
    if horizons is None:
        _refuse_part_of_week_zero(target, reference + delay, weeks)
        remedy = f"leave that week out with horizons={weeks.tolist()}"
        _refuse_near_misses(target, reference, delay, remedy)
        return times, weeks
    wanted = np.unique(horizons)
    if not len(wanted) or not np.isin(wanted, weeks).all():
        raise InputError(f"horizons: the forecast has {weeks.tolist()}, not {wanted.tolist()}")
    return times[np.isin(weeks, wanted)], weeks[np.isin(weeks, wanted)]


def _refuse_a_day_off(target: Target, reference: float, delay: int) -> None:
    """Refuse a forecast that starts at one end of a week's last day and reports at the other."""
    other_end = reference + 1 - delay
    if not target.is_continued or (target.t_start - other_end) % _WEEK:
        return
    if delay:
        data = "with plain dates"
        shift = "earlier"
    else:
        data = "with a period such as 'mmwr_week'"
        shift = "later"
    raise InputError(
        f"the forecast starts at {target.text(target.t_start)}, where a week of data {data} ends, "
        f"but its output times are a day off from such weeks; run it with times a day {shift}, "
        f"such as {target.text(target.t_start + _WEEK)}. If its weeks are as you mean them, give "
        f"periods={bool(delay)}"
    )


def _refuse_near_misses(target: Target, reference: float, delay: int, remedy: str) -> None:
    """Refuse to leave out a week that has an output time only at the wrong end of its last day."""
    ends = _nearest_week_ends(target, reference + delay)[0]
    target.refuse_near_misses(ends, -1 if delay else 1, remedy)


def _refuse_part_of_week_zero(target: Target, end: float, weeks: Ints) -> None:
    """Refuse to leave out horizon 0 unasked, where the forecast counts only a part of that week."""
    if target.quantity.is_by_interval and end - _WEEK < target.t_start < end:
        raise InputError(
            f"the forecast starts at {target.text(target.t_start)}, so it lacks a part of the week "
            f"of horizon 0; start it by {target.text(end - _WEEK)}, or leave that week out with "
            f"horizons={weeks.tolist()}"
        )


def _whole_weeks(target: Target, end: float) -> tuple[Floats, Ints]:
    """Return the times that are forecast and lie whole weeks from an `end`, and how many weeks."""
    times, weeks = _nearest_week_ends(target, end)
    is_there = target.places_of(times) >= 0
    return times[is_there], weeks[is_there]


def _nearest_week_ends(target: Target, end: float) -> tuple[Floats, Ints]:
    """Return the ends of the weeks nearest to the output times, and their weeks from an `end`.

    A week that the run starts too late for is left out.
    """
    weeks = np.unique(np.rint((target.times - end) / _WEEK).astype(np.int64))
    times = end + _WEEK * weeks.astype(np.float64)
    if target.quantity.is_by_interval:
        is_covered = times - _WEEK >= target.t_start
    else:
        is_covered = (times > target.t_start) | (target.places_of(times) >= 0)
    return times[is_covered], weeks[is_covered]


def _with_locations(values: xr.DataArray, location: Any) -> xr.DataArray:
    """Return the values with a dim `location`, whose labels are the hub's codes."""
    dims = [dim for dim in values.dims if dim not in ("time", "quantile")]
    if location is None:
        if _LOCATION not in dims:
            raise InputError(
                "give location= the hub's code, such as '06', or map the labels of an axis to codes"
            )
        location = {label: label for label in values[_LOCATION].to_numpy().tolist()}
    codes = [*location.values()] if isinstance(location, Mapping) else [location]
    for code in codes:
        if not isinstance(code, str):
            raise InputTypeError(
                f"a location's code must be text, so that '06' keeps its zero; got {brief(code)}"
            )
    if len(set(codes)) < len(codes):
        raise InputError(f"location: a code stands twice in {brief(codes)}")
    if isinstance(location, Mapping):
        dim = _dim_with(values, dims, [*location])
        chosen = values.isel({dim: [label_place(values[dim], label) for label in location]})
        return chosen.rename({dim: _LOCATION}).assign_coords({_LOCATION: codes})
    if _LOCATION in dims:
        raise InputError("the forecast has several locations; map their labels to the hub's codes")
    return values.expand_dims({_LOCATION: codes})


def _dim_with(values: xr.DataArray, dims: list[Hashable], labels: list[Any]) -> Hashable:
    """Return the dim that has most of these labels. One named `location` goes before any other."""
    if not (dims and labels):
        raise InputError("location: there are no labels to map; give the hub's code alone")

    def matches(dim: Hashable) -> tuple[bool, int]:
        known = {str(label) for label in values[dim].to_numpy()}
        return dim == _LOCATION, sum(str(label) in known for label in labels)

    return max(dims, key=matches)
