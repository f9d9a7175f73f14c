"""Recognises dates, and refuses them where there is no calendar.

Otherwise a date would be read as arithmetic, and 2021-11-20 would be 1990.
"""

import datetime
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from gillespie_dask.errors import InputTypeError, ModelError, brief

REMEDY = "a date needs a model with a calendar, and is written YYYY-MM-DD"

_YEAR = r"(?:1[6-9]|2[01])\d\d"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_DAY_AND_MONTH = rf"(?:{_DAY}[-/]{_MONTH}|{_MONTH}[-/]{_DAY})"
YEAR_FIRST = rf"{_YEAR}-{_MONTH}-{_DAY}|{_YEAR}/{_MONTH}/{_DAY}"
_DATE = (
    f"{YEAR_FIRST}"
    rf"|(?:{_DAY}-{_MONTH}|{_MONTH}-{_DAY})-{_YEAR}|(?:{_DAY}/{_MONTH}|{_MONTH}/{_DAY})/{_YEAR}"
)
# Quoted labels and names come first, so that a date inside one is passed over.
_IN_AN_EXPRESSION = re.compile(rf"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])({_DATE})(?![\d.])""")
# These could be a rate, such as 1/7/24, but hardly a time.
_AS_A_TIME = re.compile(rf"\s*({_DAY_AND_MONTH}[-/]\d\d|{_YEAR}[-/]{_MONTH}|{_MONTH}/{_YEAR})\s*")
_DATE_TYPES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def refuse_written_date(text: object, *, is_time: bool = False) -> None:
    """Refuse an expression that holds a date. For a time, refuse 1/7/24 and 2021-11 as well."""
    if not isinstance(text, str) or ("-" not in text and "/" not in text):
        return
    dates = [match[1] for match in _IN_AN_EXPRESSION.finditer(text) if match[1]]
    if is_time and (short_date := _AS_A_TIME.fullmatch(text)):
        dates.append(short_date[1])
    if dates:
        spaced = re.sub("([-/])", r" \1 ", dates[0])
        raise ModelError(f"{dates[0]} looks like a date; {REMEDY}. For arithmetic, write {spaced}")


def holds_dates(value: Any) -> bool:
    """Return True if a scalar, an array or an index holds dates or durations."""
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "kind", "O") != "O":
        return dtype.kind in "mM"  # type: ignore[union-attr]
    first = next(np.asarray(value).flat, None) if dtype is not None else value
    # pandas' Period and cftime's dates have no base class in common with the others.
    return isinstance(first, _DATE_TYPES) or hasattr(first, "strftime")


def is_dated(index: Any, labels: Collection[str], *, written: bool = True) -> bool:
    """Return True if an index holds dates that are not among the `labels` of a model's axes.

    Dates in text count too, unless `written` is False.
    """
    if not len(index) or str(index[0]) in labels:
        return False
    are_written_dates = (
        isinstance(label, str) and re.match(rf"\s*(?:{_DATE})(?!\d)", label) for label in index
    )
    return holds_dates(index) or (written and all(are_written_dates))


def dated_indexes(index: Any, labels: Collection[str]) -> list[Any]:
    """Return the levels of a pandas index that hold dates."""
    levels = map(index.get_level_values, range(index.nlevels))
    return [level for level in levels if is_dated(level, labels)]


def refuse_dates(value: Any, what: str, error: type[Exception] = InputTypeError) -> None:
    """Raise `error` if a value holds dates or durations. The message calls the value `what`."""
    if holds_dates(value):
        raise error(f"{what} cannot be a date or a duration, as in {brief(value)}; {REMEDY}")
