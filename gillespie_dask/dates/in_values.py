"""The dates in `parameters` and `sweep`: values that are days, and series that lie along dates."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from gillespie_dask.dates.days import DATE, Calendar, as_moment, date_text
from gillespie_dask.dates.recognition import REMEDY, dated_indexes, is_dated
from gillespie_dask.errors import InputError


def with_days(value: Any, calendar: Calendar, axes: Sequence[str], labels: Collection[str]) -> Any:
    """Dates become days, and an index of dates the dim "time", unless it has an axis' `labels`."""
    if isinstance(value, Mapping):
        if _names_a_table(value):  # whose reader takes its dates
            return value
        if list(value) == ["steps"] and hasattr(value["steps"], "items"):
            steps = value["steps"].items()
            return {
                "steps": {calendar.days(t): with_days(v, calendar, axes, labels) for t, v in steps}
            }
        return {key: with_days(item, calendar, axes, labels) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_days(item, calendar, axes, labels) for item in value]
    if hasattr(value, "indexes"):
        for dim, index in value.indexes.items():
            if str(dim).lower() in ("time", DATE) and is_dated(index, labels):
                value = value.drop_vars([dim, "time"], errors="ignore")
                value = value if dim == "time" else value.rename({dim: "time"})
                value = value.assign_coords(time=calendar.days(index))
        return value.copy(deep=False, data=np.asarray(calendar.days(value.to_numpy())))
    if not hasattr(value, "iloc"):
        return calendar.days(value)
    import pandas as pd

    levels = [value.index.get_level_values(n) for n in range(value.index.nlevels)]
    levels = [pd.Index(calendar.days(i), name="time") if is_dated(i, labels) else i for i in levels]
    value = value.set_axis(pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0])
    if value.ndim == 2 and value.index.name == "time" and not value.columns.name and len(axes) == 1:
        value = value.rename_axis(columns=axes[0])
    return value.map(calendar.days) if value.to_numpy().dtype.kind in "OMm" else value


def _names_a_table(value: Mapping[Any, Any]) -> bool:
    """Return True for `{"table": ...}`, unless that is a label with a number or a date."""
    source = value.get("table")
    is_path = isinstance(source, str | os.PathLike) and as_moment(source) is None
    return is_path or hasattr(source, "iloc")


def date_labels(values: Any) -> Any:
    """The labels of a sweep over dates, as text; None for a sweep over anything else."""
    moments = [as_moment(value) for value in values]
    dated = moments and all(isinstance(moment, np.datetime64) for moment in moments)
    return np.array(date_text(np.array(moments))) if dated else None


def refuse_dated(value: Any, labels: Collection[str]) -> None:
    """A time series must not pass for one scenario, or one replicate, for each date."""
    if hasattr(value, "indexes"):  # a DataArray, whose scenarios may be named by dates
        indexes = [
            index
            for dim, index in value.indexes.items()
            if is_dated(index, labels, written=str(dim).lower() == DATE)
        ]
    else:
        indexes = [i for frame in getattr(value, "axes", ()) for i in dated_indexes(frame, labels)]
    if indexes:
        raise InputError(
            f"its labels are dates or durations, such as {indexes[0][0]}. A time series goes to "
            f"parameters=, along a dim 'time' or 'date'; {REMEDY}. For scenarios, give a "
            f"DataArray with other labels"
        )
