"""Handles the dates in a model, which keeps them as text, and expands with days in their place.

Without a calendar they are refused.
"""

import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from gillespie_dask.dates import MOMENT, Calendar, as_moment, date_text
from gillespie_dask.dates.recognition import dated_indexes, holds_dates, refuse_written_date
from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.model.network.network import Timed
from gillespie_dask.model.network.series import is_series
from gillespie_dask.model.schema import NAMED_SECTIONS, at, axes_of, calendar_of, listed, placed

# Among species, 2000-10-5 is a population less its cases, and no date.
_SECTIONS_WITH_DATES = tuple(section for section in NAMED_SECTIONS if section != "species")


def with_dates_as_text(keywords: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the keywords with Python's, NumPy's and pandas' dates as text.

    A parameter that is indexed by dates becomes `steps`.
    """
    calendar = calendar_of(keywords)
    if calendar is None:
        return keywords
    written = dict(keywords)
    axes = axes_of(keywords)
    for section in _SECTIONS_WITH_DATES:
        entries = keywords.get(section)
        if not isinstance(entries, Mapping):
            continue
        written[section] = {}
        for key, value in entries.items():
            with at(section, str(key)):
                if section == "parameters":
                    over = [loop.axis for loop in parse_key(str(key))[1]]
                    labels = ChainMap(*(axes.positions.get(axis, {}) for axis in over))
                    value = _as_steps(value, labels)
                written[section][key] = value if is_series(value) else _as_text(value, calendar)
    with at("invariants"):
        written["invariants"] = _as_text(listed(keywords.get("invariants")), calendar)
    return written


def _as_steps(value: Any, labels: Collection[str]) -> Any:
    """Return a pandas object whose index is dates, and no `labels`, as `steps`."""
    is_steps = isinstance(value, Mapping) and list(value) == ["steps"]
    series = value["steps"] if is_steps else value
    if not hasattr(series, "iloc") or not dated_indexes(series.index, labels):
        return value
    if series.index.nlevels > 1 or not series.index.is_unique:
        raise ModelError("a time series needs one row for each date; give others as a table")
    return {"steps": dict(series.iterrows() if series.ndim > 1 else series.items())}


def _as_text(value: Any, calendar: Calendar) -> Any:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Timed):
        return Timed(value.function, calendar.days(listed(value.breakpoints)))
    if isinstance(value, Mapping):
        return {_as_text(key, calendar): _as_text(item, calendar) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_as_text(item, calendar) for item in listed(value)]
    if not holds_dates(value):
        return value
    if not getattr(value, "ndim", 0):
        moment = as_moment(value)
        return date_text(moment) if isinstance(moment, np.datetime64) else calendar.days(moment)
    if hasattr(value, "coords"):
        return value.copy(data=np.array(_as_text(value.to_numpy(), calendar), object))
    if hasattr(value, "iloc"):  # its labels say which element each date is for
        return value.map(lambda date: _as_text(date, calendar))
    return [_as_text(item, calendar) for item in value]


def with_dates_as_days(spec: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a normalised model with a number of days wherever it has a date."""
    calendar = calendar_of(spec)
    if calendar is None:
        return spec
    in_days = dict(spec)
    for section in NAMED_SECTIONS:
        in_days[section] = {}
        for key, value in spec.get(section, {}).items():
            # Unless a count reads the time, its 2000-10-10 is a population less its cases.
            is_arithmetic = section == "species" and not re.search(r"\btime\b", str(value))
            with at(section, key):
                in_days[section][key] = value if is_arithmetic else _as_days(value, calendar)
    with at("invariants"):
        in_days["invariants"] = _as_days(spec.get("invariants", []), calendar)
    return in_days


def _as_days(value: Any, calendar: Calendar) -> Any:
    if isinstance(value, str):
        return calendar.in_expression(value)
    if isinstance(value, list):
        return [_as_days(item, calendar) for item in value]
    if is_series(value):
        times = value["times"]
        is_dated = isinstance(times[0], str)
        return value | {"times": calendar.days(np.array(times, MOMENT))} if is_dated else value
    if isinstance(value, dict):
        return {_as_days(key, calendar): _as_days(item, calendar) for key, item in value.items()}
    return value


def refuse_written_dates(spec: Mapping[str, Any]) -> None:
    """Refuse any date that `with_dates_as_days` has left, which would be taken for arithmetic."""
    entries: list[tuple[tuple[str, ...], Any]] = [
        ((section, key), value)
        for section in _SECTIONS_WITH_DATES
        for key, value in spec.get(section, {}).items()
    ]
    entries.append((("invariants",), spec.get("invariants")))
    for place, value in entries:
        try:
            for text, is_time in _expressions_in(value):
                refuse_written_date(text, is_time=is_time)
        except ModelError as error:
            raise placed(error, *place) from None


def _expressions_in(value: Any) -> Iterator[tuple[object, bool]]:
    """Yield each expression in an entry of a normalised model, and whether it is a time."""
    if isinstance(value, Mapping) and "values" not in value:  # a time series has none
        yield from ((time, True) for time in (*value.get("at", ()), *value.get("steps", ())))
        yield from ((value[key], True) for key in ("first", "last") if key in value)
        for item in value.values():
            yield from _expressions_in([*item.values()] if isinstance(item, Mapping) else item)
    elif isinstance(value, list):
        for item in value:
            yield from _expressions_in(item)
    elif isinstance(value, str):
        yield value, False
