"""Checks and evaluates a time series: a parameter that follows a table over time.

The times of its rows cut time into *pieces*. On each piece the value is constant, or else linear.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.dates import MOMENT
from gillespie_dask.dates.recognition import REMEDY
from gillespie_dask.errors import ModelError, brief
from gillespie_dask.typedefs import Floats

HOLD = "hold"
LINEAR = "linear"
SERIES_KEYS = ("times", "values", "between", "beyond", "empty")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:.]+)?")  # NumPy would also take "today"


class Lines(NamedTuple):
    """For each piece, a line from `start` at the time `since` towards `end`."""

    since: Floats
    start: Floats
    end: Floats
    slope: Floats


class EmptyRows(NamedTuple):
    """Successive rows in which the table lacks a value, so that a run must not read them."""

    first: int  # a place among the times
    last: int
    cell: str  # where the file has the first empty one, for the message


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """The rows of a time series. They are arrays, so a long series costs no more expressions."""

    times: Floats  # increasing
    values: Floats  # for a family, with a column for each element
    linear: bool = False
    beyond: float | str | None = HOLD  # the value outside the times; None refuses such a run
    empty: tuple[EmptyRows, ...] = ()

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TimeSeries)
            and (self.linear, self.beyond) == (other.linear, other.beyond)
            and [rows[:2] for rows in self.empty] == [rows[:2] for rows in other.empty]
            and np.array_equal(self.times, other.times)
            and np.array_equal(self.values, other.values)
        )

    def __hash__(self) -> int:
        return hash((len(self.times), self.linear, self.beyond))

    @cached_property
    def begins(self) -> Floats:
        """The time at which each piece begins.

        There is a piece before the rows and one for each row. If `beyond` is a number, a last
        piece begins just after the last row.
        """
        after = [np.nextafter(self.times[-1], np.inf)] if isinstance(self.beyond, float) else []
        return np.concatenate([[-np.inf], self.times, after])

    @cached_property
    def levels(self) -> Floats:
        """The value at the beginning of each piece."""
        if isinstance(self.beyond, float):
            outside = np.full_like(self.values[:1], self.beyond)
            return np.concatenate([outside, self.values, outside])
        return np.concatenate([self.values[:1], self.values])

    @cached_property
    def lines(self) -> Lines:
        """The line on each piece of a linear series. Outside the rows it is flat."""
        between_rows = slice(1, len(self.times))
        end = self.levels.copy()
        slope = np.zeros_like(self.levels)
        end[between_rows] = self.values[1:]
        with np.errstate(over="ignore", invalid="ignore"):
            slope[between_rows] = (np.diff(self.values.T) / np.diff(self.times)).T
        return Lines(np.maximum(self.begins, self.times[0]), self.levels, end, slope)

    def reads(self, rows: EmptyRows, start: float, horizon: float) -> bool:
        """Return True if a run over these times depends on the values in these rows."""
        is_last = rows.last + 1 == len(self.times)
        if not is_last and start >= self.times[rows.last + 1]:
            return False
        if rows.first == 0:
            return True
        if self.linear:
            return bool(horizon > self.times[rows.first - 1])
        return bool(horizon >= self.times[rows.first])

    def piece(self, time: Any) -> Any:
        """Return the number of the piece that each time lies in."""
        return self.begins.searchsorted(time, side="right") - 1

    def at(self, time: Any) -> Any:
        """Return the value at each time. For a family, the elements are along the first axis."""
        piece = self.piece(np.atleast_1d(time) if self.values.ndim > 1 else time)
        if not self.linear:
            return self.levels[piece].T
        since, start, end, slope = (part[piece].T for part in self.lines)
        line = start + slope * (time - since)
        return np.clip(line, np.minimum(start, end), np.maximum(start, end))


def is_series(value: Any) -> bool:
    """Return True if a parameter is written with `times` and `values`."""
    return isinstance(value, Mapping) and "times" in value and "values" in value


def normalise_series(written: Mapping[str, Any], shape: Sequence[int]) -> dict[str, Any]:
    """Return a series as it is saved, after checking it.

    Its `values` must have a row of the parameter's `shape` for each of its `times`.
    """
    times = _checked_times(written["times"])
    values = finite_numbers(written["values"], "values")
    if values.shape != (len(times), *shape):
        raise ModelError(f"values must have the shape {(len(times), *shape)}, not {values.shape}")
    series: dict[str, Any] = {"times": times, "values": values}
    between = written.get("between", HOLD)
    beyond = written.get("beyond")
    if not isinstance(between, str) or between not in (HOLD, LINEAR):
        raise ModelError(f"between must be {HOLD} or {LINEAR}, got {brief(between)}")
    if between == LINEAR:
        series["between"] = LINEAR
    if isinstance(beyond, int | float | np.number):
        series["beyond"] = float(finite_numbers(beyond, "beyond"))
    elif isinstance(beyond, str) and beyond == HOLD:
        series["beyond"] = HOLD
    elif beyond is not None:
        raise ModelError(f"beyond must be {HOLD} or a number, got {brief(beyond)}")
    if "empty" in written:
        series["empty"] = _checked_empty(written["empty"], len(times))
    return series


def _checked_empty(empty: Any, row_count: int) -> list[list[Any]]:
    def is_range(rows: Any) -> bool:
        match rows:
            case [int(first), int(last), str()]:
                return 0 <= first <= last < row_count
        return False

    if not isinstance(empty, list) or not all(map(is_range, empty)):
        raise ModelError(f"empty must list [first row, last row, text], got {brief(empty)}")
    return [list(rows) for rows in empty]


def series_of(entry: Mapping[str, Any]) -> TimeSeries:
    """Return the series of a normalised entry, whose dates must have become days."""
    if isinstance(entry["times"][0], str):
        raise ModelError(f"its times are dates, such as {entry['times'][0]}; {REMEDY}")
    times = np.array(entry["times"], float)
    values = entry["values"]
    if values.ndim > 1:
        values = values.reshape(len(times), -1)
    empty = tuple(EmptyRows(*rows) for rows in entry.get("empty", ()))
    series = TimeSeries(times, values, entry.get("between") == LINEAR, entry.get("beyond"), empty)
    if series.linear and not np.isfinite(series.lines.slope).all():
        raise ModelError("it changes faster between two rows than float64 can hold")
    return series


def _checked_times(times: Any) -> list[Any]:
    are_dates = isinstance(times, list) and all(_DATE.fullmatch(str(time)) for time in times)
    try:
        array: Any = np.array(times, MOMENT) if are_dates else finite_numbers(times, "times")
    except ValueError:  # a ModelError is one too
        raise ModelError(f"times must be all numbers or all dates, got {brief(times)}") from None
    if array.ndim != 1 or not len(array):
        raise ModelError(f"times must be a list of numbers or dates, got {brief(times)}")
    if not (array[1:] > array[:-1]).all():
        raise ModelError("times must be increasing")
    return list(times if are_dates else array.tolist())


def finite_numbers(value: Any, what: str) -> Floats:
    """Return a value as an array of float64. `what` names it in the error for anything else."""
    try:
        array = np.array(value)
    except ValueError:
        raise ModelError(f"{what} must be numbers in rows of equal length") from None
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ModelError(f"{what} must be finite numbers, got {brief(value)}")
    return array.astype(np.float64)
