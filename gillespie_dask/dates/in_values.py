"""The dates in `parameters` and `sweep`: values that are days, and series that lie along dates."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from gillespie_dask.dates.days import DATE, Calendar, as_moment, date_text
from gillespie_dask.dates.recognition import REMEDY, dated_indexes, is_dated
from gillespie_dask.errors import InputError


def with_days(value: Any, calendar: Calendar, axes: Sequence[str], labels: Collection[str]) -> Any:
    """Convert the dates in a parameter's value to days, and an index of dates to the dim "time".

    `axes` are the parameter's axes, and `labels` are the labels of the model's axes. An index that
    holds such labels is left alone, even if they look like dates.
    """
    if isinstance(value, Mapping):
        if _names_a_table(value):  # the table's reader converts its dates
            return value
        if list(value) == ["steps"] and hasattr(value["steps"], "items"):
            steps = {
                calendar.days(when): with_days(level, calendar, axes, labels)
                for when, level in value["steps"].items()
            }
            return {"steps": steps}
        return {key: with_days(item, calendar, axes, labels) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_days(item, calendar, axes, labels) for item in value]
    if hasattr(value, "indexes"):
        return _xarray_with_days(value, calendar, labels)
    if hasattr(value, "iloc"):
        return _pandas_with_days(value, calendar, axes, labels)
    return calendar.days(value)


def _xarray_with_days(array: Any, calendar: Calendar, labels: Collection[str]) -> Any:
    for dim, index in array.indexes.items():
        if str(dim).lower() in ("time", DATE) and is_dated(index, labels):
            array = array.drop_vars([dim, "time"], errors="ignore")
            if dim != "time":
                array = array.rename({dim: "time"})
            array = array.assign_coords(time=calendar.days(index))
    return array.copy(deep=False, data=np.asarray(calendar.days(array.to_numpy())))


def _pandas_with_days(
    frame: Any, calendar: Calendar, axes: Sequence[str], labels: Collection[str]
) -> Any:
    import pandas as pd

    levels = []
    for position in range(frame.index.nlevels):
        level = frame.index.get_level_values(position)
        if is_dated(level, labels):
            level = pd.Index(calendar.days(level), name="time")
        levels.append(level)
    frame = frame.set_axis(pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0])
    if frame.ndim == 2 and frame.index.name == "time" and not frame.columns.name and len(axes) == 1:
        frame = frame.rename_axis(columns=axes[0])
    return frame.map(calendar.days) if frame.to_numpy().dtype.kind in "OMm" else frame


def _names_a_table(value: Mapping[Any, Any]) -> bool:
    """Return True for `{"table": ...}`, unless that is a label with a number or a date."""
    source = value.get("table")
    is_path = isinstance(source, str | os.PathLike) and as_moment(source) is None
    return is_path or hasattr(source, "iloc")


def date_labels(values: Any) -> Any:
    """Return the labels of a sweep over dates, as text, or None for a sweep over anything else."""
    moments = [as_moment(value) for value in values]
    dated = moments and all(isinstance(moment, np.datetime64) for moment in moments)
    return np.array(date_text(np.array(moments))) if dated else None


def refuse_dated(value: Any, labels: Collection[str]) -> None:
    """Refuse a time series, which would pass for one scenario or one replicate for each date."""
    if hasattr(value, "indexes"):  # a DataArray, whose scenarios may be named by dates
        indexes = [
            index
            for dim, index in value.indexes.items()
            if is_dated(index, labels, written=str(dim).lower() == DATE)
        ]
    else:
        indexes = []
        for pandas_index in getattr(value, "axes", ()):
            indexes += dated_indexes(pandas_index, labels)
    if indexes:
        raise InputError(
            f"its labels are dates or durations, such as {indexes[0][0]}. A time series goes to "
            f"parameters=, along a dim 'time' or 'date'; {REMEDY}. For scenarios, give a "
            f"DataArray with other labels"
        )
