"""Recognises dates, and refuses those that no calendar reads: as a sum, 2021-11-20 is 1990."""

import datetime
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from gillespie_dask.errors import InputTypeError, ModelError, brief

REMEDY = "a date needs a model with a calendar, and is written YYYY-MM-DD"

_YEAR, _MONTH, _DAY = r"(?:1[6-9]|2[01])\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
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
    if not isinstance(text, str) or ("-" not in text and "/" not in text):
        return
    matches = [*_IN_AN_EXPRESSION.finditer(text), _AS_A_TIME.fullmatch(text) if is_time else None]
    if date := next((match[1] for match in matches if match and match[1]), None):
        spaced = re.sub("([-/])", r" \1 ", date)
        raise ModelError(f"{date} looks like a date; {REMEDY}. For arithmetic, write {spaced}")


def holds_dates(value: Any) -> bool:
    """Whether a scalar, an array or an index is of dates or durations."""
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "kind", "O") != "O":
        return dtype.kind in "mM"  # type: ignore[union-attr]
    first = next(np.asarray(value).flat, None) if dtype is not None else value
    # pandas' Period and cftime's dates have no base class in common with the others.
    return isinstance(first, _DATE_TYPES) or hasattr(first, "strftime")


def is_dated(index: Any, labels: Collection[str], *, written: bool = True) -> bool:
    """Whether an index holds dates, which are not an axis' `labels`. `written` counts text too."""
    if not len(index) or str(index[0]) in labels:
        return False
    texts = (isinstance(x, str) and re.match(rf"\s*(?:{_DATE})(?!\d)", x) for x in index)
    return holds_dates(index) or (written and all(texts))


def dated_indexes(index: Any, labels: Collection[str]) -> list[Any]:
    """The levels of a pandas index that have dates."""
    levels = map(index.get_level_values, range(index.nlevels))
    return [level for level in levels if is_dated(level, labels)]


def refuse_dates(value: Any, what: str, error: type[Exception] = InputTypeError) -> None:
    if holds_dates(value):
        raise error(f"{what} cannot be a date or a duration, as in {brief(value)}; {REMEDY}")
