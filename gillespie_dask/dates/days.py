"""`Calendar`: dates to times and back, for a model whose time is in days."""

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
_WRITTEN = rf"(?:\d{{4}}-\d\d-\d\d|{YEAR_FIRST})(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d{{1,6}})?)?)?"
# Quoted labels and names come first, so that a date inside one is passed over.
_IN_AN_EXPRESSION = re.compile(rf"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])({_WRITTEN})(?![\w.])""")


@dataclass(frozen=True)
class Calendar:
    origin: np.datetime64  # the date of time 0

    @staticmethod
    def starting(date: Any) -> "Calendar | None":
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
        """Return the year of time 0."""
        return int(str(self)[:4])

    def days(self, value: Any) -> Any:
        """A date or a duration, or a sequence with some, in days. All else is left as it is."""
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
        """To the millisecond, which hides the rounding of times. NaT beyond 100,000 years."""
        with np.errstate(invalid="ignore", over="ignore"):
            ticks = np.where(np.abs(times) < 4e7, np.rint(times * _MILLISECONDS_A_DAY), np.nan)
            return self.origin + ticks.astype("timedelta64[ms]")

    def in_expression(self, text: str) -> str:
        """The same text with a number for each date that has its year first."""
        return _IN_AN_EXPRESSION.sub(lambda m: f"({self.days(m[1])!r})" if m[1] else m[0], text)


def in_days(value: Any, calendar: Calendar | None) -> Any:
    """Without a calendar a date stays one, for the checks of numbers to refuse."""
    return value if calendar is None else calendar.days(value)


def time_text(time: float, calendar: Calendar | None) -> str:
    return f"time {time:.10g}" if calendar is None else date_text(calendar.dates(time))


def with_date(time: float, calendar: Calendar | None) -> str:
    """A time for a message, followed by its date, to the second, if it has one."""
    date = calendar.dates(time) if calendar else np.datetime64("NaT", "s")
    return f"{time}" if np.isnat(date) else f"{time} ({date_text(date.astype('datetime64[s]'))})"


def as_moment(value: Any) -> np.datetime64 | np.timedelta64 | None:
    """One date or duration of any library, or a date in text. A time zone is set aside."""
    if isinstance(value, str):
        return _parsed(value.strip()) if re.fullmatch(_WRITTEN, value.strip()) else None
    if getattr(value, "ndim", 0) or not holds_dates(value):
        return None
    if value != value:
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
    return _parsed(value.strftime("%Y-%m-%d %H:%M:%S"))


def as_numpy_dates(values: NDArray[Any]) -> NDArray[Any]:
    """Convert the objects as which xarray loads dates outside 1678 to 2262, and leave all else."""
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
    """A date, or a list for several, with the time of day only if one has any."""
    unit: Any = next(u for u in ("D", "m", "s", "us") if u == "us" or _are_whole(dates, u))
    return np.asarray(np.datetime_as_string(dates, unit)).tolist()


def _durations(values: Any) -> Any:
    if np.datetime_data(values.dtype)[0] in ("Y", "M"):
        raise ModelError("months and years differ in length; give a duration in days")
    return values.astype("timedelta64[us]")


def _are_whole(dates: Any, unit: str) -> bool:
    return bool(np.all(dates == dates.astype(f"datetime64[{unit}]")))


def _parsed(text: str) -> np.datetime64:
    whole, _, fraction = text.partition(".")
    fields: list[Any] = [int(field) for field in re.findall(r"\d+", whole)]
    try:
        date = datetime.datetime(*fields).replace(microsecond=int(fraction.ljust(6, "0")))
    except ValueError as error:
        raise ModelError(f"{text} is no date: {error}") from None
    return np.datetime64(date, "us")
