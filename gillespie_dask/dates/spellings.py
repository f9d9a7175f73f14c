"""Dates as files spell them. A column that could be read in two ways is refused, not guessed."""

import datetime
import re
from collections.abc import Iterable, Sequence

import numpy as np

from gillespie_dask.dates.days import MOMENT, Dates
from gillespie_dask.errors import BadCell

_EIGHT_DIGITS = re.compile(r"(1[6-9]|2[01])\d\d[01]\d[0-3]\d")
_ZONE = r"(?:\s*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?"
_TIME_OF_DAY = re.compile(
    rf"(?:T|,?\s+)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?{_ZONE}$", re.IGNORECASE
)
_DECORATION = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b", re.IGNORECASE
)
_LIKE_A_DATE = re.compile(
    r"\d[-/.]\d+[-/.]\d|\d\W+[a-z]{3,}\W+\d{4}"
    r"|(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\W+\d",
    re.IGNORECASE,
)
# With dashes, 21-11-20 may as well have its year first.
_SHORT_YEAR = re.compile(r"(\d\d?[./]\d\d?[./]|\d\d?\W+[A-Za-z]+\W+|[A-Za-z]+\W+\d\d?\W+)(\d\d)")
_DATE_FORMATS = (
    "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y",
    "%Y %b %d",
)  # fmt: skip


def is_date(text: str, *, or_digits: bool) -> bool:
    """Return True if a cell is meant as a date. `or_digits` counts 20211120 as one."""
    if _EIGHT_DIGITS.fullmatch(text):
        return or_digits
    is_grouped_number = re.fullmatch(r"-?\d{1,3}(\.\d{3})+(,\d*)?", text)
    return not is_grouped_number and bool(_LIKE_A_DATE.search(text[:100]))


def is_only_a_date(text: str) -> bool:
    """Return True if a text is meant as a date, and is no phrase such as "as of 1/2/23"."""
    words = re.findall(r"[^\W\d]+", _DECORATION.sub("", _day_and_seconds(text[:100])[0]))
    are_months = all(parse_date(word[:3], "%b") for word in words)
    return are_months and is_date(text, or_digits=True)


def read_dates(texts: Sequence[str], near: int, others: Iterable[str] = ()) -> Dates:
    """Read dates that are all spelled one way, and set any time zone aside.

    A year of two digits is the one nearest to the year `near`. The `others` are all cells of the
    column, also in rows that were left out, which may show whether days or months come first.
    """
    days_and_seconds = [_day_and_seconds(text[:100]) for text in texts]
    distinct: dict[str, int] = {}
    # Each distinct day is parsed once, and `codes` says which day each text has.
    codes = np.array([distinct.setdefault(day, len(distinct)) for day, _ in days_and_seconds])
    days = [_plain_day(day, near) for day in distinct]
    # Only the formats that suit the first cell are tried on all.
    forms = [form for form in _DATE_FORMATS if parse_date(days[0], form)]
    if len(forms) > 1:
        all_days = {_plain_day(_day_and_seconds(text[:100])[0], near) for text in others}
        days_by_form = [{day for day in all_days if parse_date(day, form)} for form in forms]
        # Drop a format if another reads all the same days, and more.
        most_days = max(days_by_form)
        forms = [
            form
            for form, readable in zip(forms, days_by_form, strict=True)
            if not readable < most_days
        ]
    readings = [np.array([parse_date(day, form) for day in days], MOMENT)[codes] for form in forms]
    if not readings:
        raise BadCell(0, "is no date; write dates as YYYY-MM-DD")
    best, *rivals = sorted(readings, key=lambda reading: int(np.isnat(reading).sum()))
    if np.isnat(best).any():
        cause = "is no date, or is spelled unlike the others; write dates as YYYY-MM-DD"
        raise BadCell(int(np.isnat(best).argmax()), cause)
    for rival in rivals:
        if not np.isnat(rival).any() and (rival != best).any():
            cause = "could have its day or its month first; write dates as YYYY-MM-DD"
            raise BadCell(int((rival != best).argmax()), cause)
    microseconds = np.rint(np.array([seconds for _, seconds in days_and_seconds]) * 1e6)
    moments: Dates = best + microseconds.astype("timedelta64[us]")
    return moments


def parse_date(text: str, form: str) -> datetime.date | None:
    """Return the date in a text of this form, or None. Unlike pandas 2, it takes every year."""
    try:
        return datetime.datetime.strptime(text, form).date()
    except ValueError:
        return None


def full_year(two_digits: int, near: int) -> int:
    """Return the year with these last digits that is nearest to the year `near`."""
    return near + (two_digits - near + 50) % 100 - 50


def words_of(text: str) -> str:
    """Return the numbers and words of a text, with one space between them."""
    return " ".join(re.findall(r"\d+|[^\W\d]+", text))


def _day_and_seconds(text: str) -> tuple[str, float]:
    """Split off the time of day, in seconds. The day is "" if the time is impossible."""
    clock = _TIME_OF_DAY.search(text) if ":" in text else None
    if clock is None:
        return text, 0.0
    am_or_pm = clock[4]
    hour = int(clock[1])
    minute = int(clock[2])
    second = float(clock[3] or 0)
    if hour > (12 if am_or_pm else 24) or max(minute, second) >= 60:
        return "", 0.0
    if am_or_pm:
        hour = hour % 12 + 12 * (am_or_pm.lower() == "pm")
    return text[: clock.start()], 3600 * hour + 60 * minute + second


def _plain_day(text: str, near: int) -> str:
    """Return a date's day, month and year in their written order, with spaces between them."""
    text = _DECORATION.sub("", text).strip(" ,.")
    if short := _SHORT_YEAR.fullmatch(text):
        text = f"{short[1]}{full_year(int(short[2]), near)}"
    if len(text) == 8 and text.isdecimal():
        return f"{text[:4]} {text[4:6]} {text[6:]}"
    return words_of(text) if re.search(r"\d{4}", text) else ""
