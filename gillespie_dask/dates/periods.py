"""Weeks, months and years. A period runs from its first instant to the first instant after it."""

import datetime
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from epiweeks import Week
from numpy.typing import NDArray

from gillespie_dask.dates.days import MOMENT, Dates, date_text, period_start
from gillespie_dask.dates.spellings import full_year, parse_date, words_of
from gillespie_dask.errors import BadCell, ModelError, brief

PERIODS = ("iso_week", "mmwr_week", "month", "year", "day", "week")
LABELLED = "labelled"  # stands for the period of rows whose labels name it themselves
DAYS_IN = {"day": 1, "week": 7}  # these periods may begin on any date
NUMBERED = "'iso_week', 'mmwr_week' or 'month'"  # the periods that are counted within a year

_WEEK_SYSTEMS = {"iso_week": "iso", "mmwr_week": "cdc"}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_LONGEST_LABEL = 60

_YEAR = r"(?P<year>[0-9]{4})"
_WHOLE = r"(?:\.0)?"  # a column of a DataFrame may hold whole numbers as floats
_ONLY_A_YEAR = re.compile(_YEAR + _WHOLE)
_YEAR_AND_NUMBER = (
    re.compile(rf"{_YEAR}[-/_ ](?P<number>[0-9][0-9]?)"),
    re.compile(rf"{_YEAR}\.?(?P<number>[0-9][0-9]){_WHOLE}"),
    re.compile(rf"(?P<number>[0-9][0-9]?)[-/]{_YEAR}"),
)
_YEAR_AND_LETTER = re.compile(rf"(?i){_YEAR}[-/_ ]?(?P<letter>K?W|M|Q) ?(?P<number>[0-9][0-9]?)")
_LETTERS = {"w": "iso_week", "kw": "iso_week", "m": "month", "q": "quarter"}
_MONTH_FORMATS = ("%b %Y", "%B %Y", "%Y %b", "%Y %B")
_MONTH_AND_SHORT_YEAR = re.compile(r"([A-Za-z]+)\W([0-9][0-9])")  # a spreadsheet's Jan-23
_MOMENT = r"[0-9]{4}-[0-9][0-9]-[0-9][0-9](?:T[0-9:]+)?"
_RANGE = re.compile(rf"({_MOMENT})/({_MOMENT})")

Span = tuple[Any, Any]  # the first instant of a period, and the first after it


class Times(NamedTuple):
    """The times of some rows of a table, as dates or numbers. A period has an end too."""

    starts: NDArray[Any]
    ends: NDArray[Any] | None = None  # None if the rows are instants

    def take(self, places: Any) -> "Times":
        """Return the times at these places."""
        return Times(self.starts[places], None if self.ends is None else self.ends[places])


def checked_period(period: Any) -> str | None:
    """Return the name of a period, or None if none is given."""
    if period is None or (isinstance(period, str) and period in PERIODS):
        return period
    raise ModelError(f"period must be one of {', '.join(PERIODS)}, got {brief(period)}")


def is_label(text: str, period: str | None) -> bool:
    """Return True if a text names a whole period. A mere number does so only with a `period`."""
    if len(text) > _LONGEST_LABEL:
        return False
    if re.fullmatch(r"[0-9.]+", text):
        is_numbered = _ONLY_A_YEAR.fullmatch(text) or _year_and_number(text)
        return period is not None and period not in DAYS_IN and bool(is_numbered)
    patterns = (*_YEAR_AND_NUMBER, _YEAR_AND_LETTER, _RANGE)
    if any(pattern.fullmatch(text) for pattern in patterns):
        return True
    return bool(_named_month(text, period, near=2000))


def range_text(period: Any) -> str:
    """Write a pandas Period as a label with one reading, as pandas itself writes a week."""
    start = period_start(period)
    end = period_start(period + 1)
    if end - start >= np.timedelta64(1, "D"):
        end -= np.timedelta64(1, "D")  # a range of days includes the last one
    return "/".join(date_text(np.array([start, end])))


def read_labels(texts: Sequence[str], period: str | None, near: int) -> Times:
    """Return the periods that labels name. A year of two digits is the one nearest to `near`."""
    spans = []
    for place, text in enumerate(texts):
        try:
            spans.append(_span_of_label(text[:_LONGEST_LABEL], period, near))
        except ModelError as error:
            raise BadCell(place, str(error)) from None
        except (ValueError, OverflowError):
            raise BadCell(place, f"is no {period or 'period'} that the calendar has") from None
    return _times_of(spans)


def periods_around(dates: Dates, period: str) -> Times:
    """Return the period that each date lies in, or for a day or a week the one that it begins."""
    if period in DAYS_IN:
        return Times(dates, dates + np.timedelta64(DAYS_IN[period], "D"))
    days, places = np.unique(dates.astype("datetime64[D]"), return_inverse=True)
    try:
        return _times_of([_span_around(day, period) for day in days.tolist()]).take(places)
    except (ValueError, OverflowError):
        raise ModelError(f"a {period} must lie within the years 1 to 9999") from None


def _times_of(spans: Sequence[Span]) -> Times:
    starts, ends = zip(*spans, strict=True)
    return Times(np.array(starts, MOMENT), np.array(ends, MOMENT))


def _span_around(day: datetime.date, period: str) -> Span:
    if period in _WEEK_SYSTEMS:
        week = Week.fromdate(day, _WEEK_SYSTEMS[period])
        return _numbered_span(period, week.year, week.week)
    return _numbered_span(period, day.year, day.month if period == "month" else 1)


def _span_of_label(text: str, period: str | None, near: int) -> Span:
    """Return the span of a label such as 2021-W05, Jan 2021 or 2021-01-04/2021-01-10."""
    if match := _RANGE.fullmatch(text):
        start, end = (np.datetime64(moment, "us") for moment in match.groups())
        if "T" not in match[2]:
            end += np.timedelta64(1, "D")
        if end <= start:
            raise ModelError("ends before it begins")
        return start, end
    if match := _YEAR_AND_LETTER.fullmatch(text):
        kind = _LETTERS[match["letter"].lower()]
        if kind == "iso_week" and period == "mmwr_week":
            kind = period
        _require_period(kind, period)
        return _numbered_span(kind, int(match["year"]), int(match["number"]))
    if month := _named_month(text, period, near):
        _require_period("month", period)
        return _numbered_span("month", month.year, month.month)
    if period == "year" and (match := _ONLY_A_YEAR.fullmatch(text)):
        return _numbered_span("year", int(match["year"]), 1)
    if period != "year" and (match := _year_and_number(text)):
        if period is None or period in DAYS_IN:
            raise ModelError(f"could be a week or a month; give the period as {NUMBERED}")
        return _numbered_span(period, int(match["year"]), int(match["number"]))
    raise ModelError(f"is no {period}" if period else "is spelled unlike the other periods")


def _require_period(kind: str, period: str | None) -> None:
    """Refuse a label that names another kind of period than the one that the user gave."""
    if period is not None and not kind.endswith(period):  # an iso_week is a week too
        raise ModelError(f"names its own period, {kind}, but the period is given as {period}")


def _year_and_number(text: str) -> re.Match[str] | None:
    """Match a label such as 2021-05, whose number could be that of a week or a month."""
    return next(filter(None, (pattern.fullmatch(text) for pattern in _YEAR_AND_NUMBER)), None)


def _named_month(text: str, period: str | None, near: int) -> datetime.date | None:
    """Return the first day of a month that is written by name, or None for any other text."""
    if period == "month" and (short := _MONTH_AND_SHORT_YEAR.fullmatch(text)):
        text = f"{short[1]} {full_year(int(short[2]), near)}"
    words = re.sub(r"(?i)\bsept\b", "sep", words_of(text))
    return next(filter(None, (parse_date(words, form) for form in _MONTH_FORMATS)), None)


def _numbered_span(kind: str, year: int, number: int) -> Span:
    """Return the span of a week, a month or a quarter by its number within the year."""
    if kind in _WEEK_SYSTEMS:
        first_day = Week(year, number, _WEEK_SYSTEMS[kind]).startdate()
        return first_day, first_day + datetime.timedelta(weeks=1)
    months = _MONTHS_IN[kind]
    first_day = datetime.date(year, (number - 1) * months + 1, 1)
    return first_day, np.datetime64(first_day, "M") + np.timedelta64(months, "M")
