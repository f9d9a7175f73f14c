"""Reads when the rows of a table are: numbers, dates or periods, in columns or along the header."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gillespie_dask.dates import DATE, MOMENT, Calendar, Dates, periods
from gillespie_dask.dates.periods import Times
from gillespie_dask.dates.recognition import REMEDY
from gillespie_dask.dates.spellings import is_date, is_only_a_date, read_dates
from gillespie_dask.errors import BadCell, ModelError, brief
from gillespie_dask.model.tables.selection import Where
from gillespie_dask.model.tables.spellings import is_number
from gillespie_dask.model.tables.table import Table, folded, is_empty, plain_name

_ROWS_SAMPLED = 20
_SHARE_OF_WEEKS = 0.75  # of rows that must look like a week, so that a 00 or 54 decides nothing
_NAMES_OF_DAYS = ("day", "days")  # such a column holds a model's own times, whatever they resemble
_NEAR_YEARS = 100  # numbers that are this near to the calendar's year could be years
_YEAR_OR_WEEK = re.compile(r"(1[5-9]|2[01])[0-9]{2}([0-5][0-9])?")  # a year, and perhaps a week
_NAME_OF_PERIODS = re.compile(r"(epi|iso|mmwr)? ?(week|month|year)s?( (no|num|number))?")
_NAME_OF_ENDS = re.compile(r"week ?end|\bend(ing)?\b")
_ADVICE_ON_YEAR = "name the columns of year and week, or of year and month, as a pair with 'time'"


def time_names(written: Any) -> list[str]:
    """Return the names that `time` gives: none, that of a column, or those of year and week."""
    if written is None:
        return []
    names = list(written) if isinstance(written, list | tuple) else [written]
    if len(names) not in (1, 2) or not all(isinstance(name, str | int) for name in names):
        raise ModelError(
            f"time must be the name of a column, or a pair for year and week, got {brief(written)}"
        )
    return [str(name) for name in names]


def find_time_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Return the columns of these names, by default `time` or `date`, or else an index of dates."""
    if len(names) == 2:
        return [table.column(name) for name in names]
    for name in names or ["time", DATE]:
        if (column := table.find(name)) is not None:
            return [column]
    # An index with no name is the time only if it holds dates: numbers may just count the rows.
    if not table.header[0] and (has_dates(table, 0) or _are_durations(table, 0)):
        return [0]
    if names:
        return [table.column(names[0])]
    dated = [name for column, name in enumerate(table.header) if name and has_dates(table, column)]
    example = f", such as {brief(dated[0])}," if dated else ""
    raise table.fault(
        f"there is no column, and no index, named 'time' or 'date'; name the column of "
        f"times{example} with 'time'"
    )


def dated_rows(
    table: Table,
    where: Where,
    time: Sequence[str],
    period: str | None,
    labels: Collection[str] = (),
) -> Table:
    """Return the rows that `where` keeps, with a column of times.

    If no column has the name in `time`, the dates along the header are melted into such a column.
    A header that is one of the `labels` is no date.
    """
    is_absent = len(time) == 1 and table.find(time[0]) is None
    columns = dated_headers(table, period, labels) if is_absent else []
    if not columns:
        return where.applied(table)
    melted = where.without(time[0]).applied(table).melted(columns, time[0])
    return where.only(time[0]).applied(melted)


def dated_headers(table: Table, period: str | None, labels: Collection[str] = ()) -> list[int]:
    """Return the columns whose headers are dates or periods, unless they are among `labels`."""
    return [
        column
        for column, name in enumerate(table.header)
        if name not in labels
        and (
            is_only_a_date(name) or periods.is_label(name, period) or _YEAR_OR_WEEK.fullmatch(name)
        )
    ]


def has_dates(table: Table, column: int) -> bool:
    """Return True if a column's first cells are mostly dates. One bad cell decides nothing."""
    _, texts = table.select(slice(_ROWS_SAMPLED)).distinct([column], _time_text)
    date_count = sum(_is_dated(text, None, or_digits=False) for text in texts)
    return date_count > 0 and date_count >= sum(map(is_number, texts))


def numbers_or_dates(
    table: Table, columns: Sequence[int], calendar: Calendar | None
) -> NDArray[Any]:
    """Return numbers along (row, column), or the dates of a parameter that is a day."""
    if len(columns) == 1 and has_dates(table, columns[0]):
        return read_times(table, columns, calendar).starts[:, None]
    return table.numbers(columns)


def read_times(
    table: Table, columns: Sequence[int], calendar: Calendar | None, period: str | None = None
) -> Times:
    """Return the time of each row, from one column or two. Only a calendar allows dates."""
    column = columns[0]
    _, first_texts = table.select(slice(1)).distinct([column], _time_text)
    first = first_texts[0]
    is_named_date = folded(table.header[column]) == DATE
    is_dated = _is_dated(first, period, or_digits=is_named_date or calendar is not None)
    if calendar is None:
        if is_dated:
            raise table.cell_fault(0, column, first, f"looks like a date; {REMEDY}")
        if period or len(columns) > 1:
            raise table.fault("its rows are periods, which need a model with a calendar")
        return Times(_plain_numbers(table, column, calendar))
    if len(columns) > 1:
        return _years_and_numbers(table, columns, period, calendar)
    if periods.is_label(first, period):
        with table.texts([column], spell=_time_text) as (codes, texts):
            return periods.read_labels(texts, period, calendar.year).take(codes)
    if is_dated or (is_named_date and not is_number(first) and not _are_durations(table, column)):
        if period == "week" and _NAME_OF_ENDS.search(plain_name(table.header[column])):
            raise table.fault(
                f"the column {brief(table.header[column])} seems to hold the last days of weeks, "
                f"but the period 'week' begins with its date. Use 'mmwr_week' for weeks that end "
                f"on a Saturday or 'iso_week' for a Sunday, or rename the column if they begin"
            )
        dates = _dates(table, column, calendar)
        return Times(dates) if period is None else periods.periods_around(dates, period)
    if period is not None and period not in periods.DAYS_IN:
        remedy = "" if period == "year" else f"; if another column has its year, {_ADVICE_ON_YEAR}"
        raise table.cell_fault(0, column, first, f"is no {period}{remedy}")
    days = _plain_numbers(table, column, calendar)
    return Times(days, None if period is None else days + periods.DAYS_IN[period])


def distinct_times(table: Table, times: Times) -> tuple[Times, NDArray[np.intp]]:
    """Return the distinct times in order, and each row's place among them."""
    _, rows, places = np.unique(times.starts, return_index=True, return_inverse=True)
    distinct = times.take(rows)
    if times.ends is not None and distinct.ends is not None:
        has_other_end = times.ends != distinct.ends[places]
        overlaps = distinct.starts[1:] < distinct.ends[:-1]
        if has_other_end.any() or overlaps.any():
            if has_other_end.any():
                row = has_other_end.argmax()
                earlier = rows[places[row]]
            else:
                row = rows[1:][overlaps.argmax()]
                earlier = rows[places[row] - 1]
            cause = f"its period overlaps that of row {table.cells.index[earlier]}"
            raise table.fault(f"{cause}; check the period, and the dates", int(row))
    return distinct, places


def _time_text(cell: Any) -> str:
    return periods.range_text(cell) if isinstance(cell, pd.Period) else str(cell)


def _is_dated(text: str, period: str | None, *, or_digits: bool) -> bool:
    return is_date(text, or_digits=or_digits) or periods.is_label(text, period)


def _are_durations(table: Table, column: int) -> bool:
    cells = table.cells[column]
    return bool(cells.dtype.kind == "m" and cells.notna().all())


def _dates(table: Table, column: int, calendar: Calendar) -> Dates:
    cells = table.cells[column]
    if cells.dtype.kind == "M" and cells.notna().all():
        dates: Dates = cells.dt.tz_localize(None).to_numpy().astype(MOMENT)
        return dates
    with table.texts([column]) as (codes, texts):
        for place, text in enumerate(texts):
            if is_empty(text):
                raise BadCell(place, "is no date; give one, or leave such rows out with 'where'")
        return read_dates(texts, calendar.year, table.all_texts([column])).take(codes)


def _years_and_numbers(
    table: Table, columns: Sequence[int], period: str | None, calendar: Calendar
) -> Times:
    """Read periods from a column of years and a column of weeks or months."""
    names = " and ".join(brief(table.header[column]) for column in columns)
    if period is None or period == "year" or period in periods.DAYS_IN:
        raise table.fault(
            f"the columns {names} could count weeks or months; give the period as "
            f"{periods.NUMBERED}"
        )
    years = table.numbers(columns[:1], whole=True)[:, 0]
    places, texts = table.distinct(columns[1:])
    within_year = [text.lstrip("Ww").removesuffix(".0") for text in texts]  # or a month's name
    codes, pairs = pd.MultiIndex.from_arrays([years, places]).factorize()
    labels = [f"{year:g}-{within_year[place]}" for year, place in pairs]
    try:
        return periods.read_labels(labels, period, calendar.year).take(codes)
    except BadCell as error:
        place, cause = error.args
        row = int((codes == place).argmax())
        raise table.fault(f"{brief(labels[place])} in the columns {names} {cause}", row) from None


def _are_years(numbers: NDArray[Any]) -> NDArray[np.bool_]:
    return (numbers >= 1500) & (numbers < 2200)


def _counts_periods(header: str, numbers: NDArray[Any]) -> bool:
    """Return True if a column is named for weeks or longer, but its numbers lie closer."""
    is_named = bool(_NAME_OF_PERIODS.fullmatch(plain_name(header)))
    return is_named and bool((np.diff(np.unique(numbers)) < periods.DAYS_IN["week"]).any())


def _plain_numbers(table: Table, column: int, calendar: Calendar | None) -> NDArray[Any]:
    """Return a model's own times. Numbers that could as well stand for dates are refused."""
    if calendar and _are_durations(table, column):
        return np.asarray(calendar.days(table.cells[column]))
    times = table.numbers([column])[:, 0]
    name = folded(table.header[column])
    if name in _NAMES_OF_DAYS or (calendar is None and name in ("time", "t")):
        return times
    years, numbers = np.divmod(times, 100)
    remedy = "If these are the model's own times, name the column 'day'"
    if _are_years(years).all() and np.isin(numbers, range(1, 54)).mean() >= _SHARE_OF_WEEKS:
        cause = f"could be a week or a month; give the period as {periods.NUMBERED}. {remedy}"
    elif calendar and _are_years(times).all() and abs(times - calendar.year).min() <= _NEAR_YEARS:
        cause = f"could be a year or a number of days; give the period as 'year'. {remedy}"
    elif calendar and name == DATE:  # they would be a spreadsheet's days since 1900
        cause = f"is a number and no date; format the column as dates. {remedy}"
    elif calendar and _counts_periods(table.header[column], times):
        cause = f"would be read as a number of days; {_ADVICE_ON_YEAR}, or write dates. {remedy}"
    else:
        return times
    raise table.cell_fault(0, column, f"{times[0]:.15g}", cause)
