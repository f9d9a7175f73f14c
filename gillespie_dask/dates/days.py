"""`Calendar` turns dates into times and back, for a model whose time is in days.

A *moment* is a date with its time of day, held to the microsecond.
"""

import datetime
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates.recognition import YEAR_FIRST, holds_dates
from gillespie_dask.errors import ModelError, brief

Dates: TypeAlias = NDArray[np.datetime64]
When: TypeAlias = float | str | datetime.date | np.datetime64  # a date needs a calendar

DATE = "date"  # the coordinate of results
MOMENT = np.dtype("datetime64[us]")

_DAY = np.timedelta64(1, "D")
_MILLISECONDS_A_DAY = 86_400_000
_WRITTEN_DATE = rf"(?:\d{{4}}-\d\d-\d\d|{YEAR_FIRST})(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d{{1,6}})?)?)?"
# Quoted labels and names come first, so that a date inside one is passed over.
_IN_AN_EXPRESSION = re.compile(rf"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])({_WRITTEN_DATE})(?![\w.])""")


@dataclass(frozen=True)
class Calendar:
    """The link between a model's times, in days, and dates."""

    origin: np.datetime64  # the date of time 0

    @staticmethod
    def starting(date: Any) -> "Calendar | None":
        """Return the calendar whose time 0 is `date`, or None if `date` is None."""
        if date is None:
            return None
        origin = as_moment(date)
        if not isinstance(origin, np.datetime64):
            raise ModelError(f"expected the date of time 0, as in 2020-12-27, got {brief(date)}")
        return Calendar(origin)

    def __str__(self) -> str:
        return str(date_text(self.origin))

    @property
    def year(self) -> int:
        """The year of time 0."""
        return int(str(self)[:4])

    def days(self, value: Any) -> Any:
        """Convert a date, a duration or a sequence of them to days. Return all else unchanged."""
        kind = getattr(getattr(value, "dtype", None), "kind", "O")
        if isinstance(value, list | tuple):
            return [self.days(item) for item in value]
        if kind in "mM" and isinstance(value.dtype, np.dtype):
            array = np.asarray(value)
            if kind == "M":
                return (array.astype(MOMENT) - self.origin) / _DAY
            return _durations(array) / _DAY
        if kind in "OUTM" and getattr(value, "ndim", 0) > 0:
            return self.days(np.asarray(value, object).tolist())
        moment = as_moment(value)
        return value if moment is None else float(self.days(moment))

    def dates(self, times: Any) -> Any:
        """Convert times to dates, or to NaT beyond 100,000 years.

        Dates are rounded to the millisecond, which hides the rounding errors of times.
        """
        with np.errstate(invalid="ignore", over="ignore"):
            milliseconds = np.where(
                np.abs(times) < 4e7, np.rint(times * _MILLISECONDS_A_DAY), np.nan
            )
            return self.origin + milliseconds.astype("timedelta64[ms]")

    def in_expression(self, text: str) -> str:
        """Return an expression's text with each date that has its year first replaced by days."""

        def replacement(match: re.Match[str]) -> str:
            date = match[1]
            return f"({self.days(date)!r})" if date else match[0]

        return _IN_AN_EXPRESSION.sub(replacement, text)


def in_days(value: Any, calendar: Calendar | None) -> Any:
    """Convert dates to days. With no calendar, leave them for the checks of numbers to refuse."""
    return value if calendar is None else calendar.days(value)


def time_text(time: float, calendar: Calendar | None) -> str:
    """Write a time for a message: as its date if there is a calendar, or else as a number."""
    return f"time {time:.10g}" if calendar is None else date_text(calendar.dates(time))


def with_date(time: float, calendar: Calendar | None) -> str:
    """Write a time for a message, followed by its date, to the second, if it has one."""
    date = calendar.dates(time) if calendar else np.datetime64("NaT", "s")
    return f"{time}" if np.isnat(date) else f"{time} ({date_text(date.astype('datetime64[s]'))})"


def as_moment(value: Any) -> np.datetime64 | np.timedelta64 | None:
    """Convert one date or duration to NumPy's type, or return None if it is neither.

    It may come from any library, and a date may be text. A time zone is ignored.
    """
    if isinstance(value, str):
        return _parse_moment(value.strip()) if re.fullmatch(_WRITTEN_DATE, value.strip()) else None
    if getattr(value, "ndim", 0) or not holds_dates(value):
        return None
    if value != value:  # NaT
        raise ModelError("a date is missing")
    if hasattr(value, "dtype"):
        value = np.asarray(value)[()]
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return np.timedelta64(_durations(np.timedelta64(value)))
    if isinstance(value, np.datetime64):
        return value.astype(MOMENT)
    if isinstance(value, datetime.datetime):
        return np.datetime64(value.replace(tzinfo=None), "us")
    if isinstance(value, datetime.date):
        return np.datetime64(value, "us")
    if is_pandas_period(value):
        return period_start(value)
    return _parse_moment(value.strftime("%Y-%m-%d %H:%M:%S"))


def as_numpy_dates(values: NDArray[Any]) -> NDArray[Any]:
    """Convert an array of date objects, as xarray loads outside 1678 to 2262. Leave any other."""
    if values.dtype.kind == "O" and holds_dates(values):
        return values.astype(str).astype(MOMENT)
    return values


def is_pandas_period(value: Any) -> bool:
    """Return True for a `pandas.Period`, without importing pandas."""
    return hasattr(value, "asfreq") and hasattr(value, "ordinal")


def period_start(period: Any) -> np.datetime64:
    """Return the first instant of a Period. Under pandas 2, `start_time` fails before 1678."""
    return np.datetime64(period.asfreq("s", "start").ordinal, "s").astype(MOMENT)


def date_text(dates: Any) -> Any:
    """Write a date, or a list of several, with the time of day only if one of them has any."""
    exact_units = (unit for unit in ("D", "m", "s") if _are_whole(dates, unit))
    coarsest: Any = next(exact_units, "us")
    return np.asarray(np.datetime_as_string(dates, coarsest)).tolist()


def _durations(values: Any) -> Any:
    if np.datetime_data(values.dtype)[0] in ("Y", "M"):
        raise ModelError("months and years differ in length; give a duration in days")
    return values.astype("timedelta64[us]")


def _are_whole(dates: Any, unit: str) -> bool:
    return bool(np.all(dates == dates.astype(f"datetime64[{unit}]")))


def _parse_moment(text: str) -> np.datetime64:
    whole, _, fraction = text.partition(".")
    fields: list[Any] = [int(field) for field in re.findall(r"\d+", whole)]
    try:
        date = datetime.datetime(*fields).replace(microsecond=int(fraction.ljust(6, "0")))
    except ValueError as error:
        raise ModelError(f"{text} is no date: {error}") from None
    return np.datetime64(date, "us")
