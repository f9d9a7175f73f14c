"""What a `Data` shows of itself. With no model at hand, a column of numbers counts as observed."""

import numpy as np

from gillespie_dask.model.calendar import Calendar, in_days
from gillespie_dask.model.display import Card, counted, first_lines, one_line
from gillespie_dask.model.tables.selection import Choice
from gillespie_dask.model.tables.spellings import is_number
from gillespie_dask.model.tables.table import Table
from gillespie_dask.problem.cells import Mark
from gillespie_dask.problem.reading.dated_table import DatedTable
from gillespie_dask.problem.reading.sheet import marks_of
from gillespie_dask.typedefs import Floats, Ints

_CELLS_SAMPLED = 1000


def data_card(dated: DatedTable) -> Card:
    """Return the card with the span, the interval and the missing values of each column."""
    table = dated.table
    calendar = dated.stand_in_calendar()
    times, places = dated.times(calendar)
    starts = np.asarray(in_days(times.starts, calendar), np.float64)
    ends = None if times.ends is None else np.asarray(in_days(times.ends, calendar), np.float64)
    columns = _shown_columns(dated)
    chosen_by = {table.find(name) for name in dated.where.choices}
    labels = {
        name: column
        for name, column in columns.items()
        if (column in chosen_by and column not in dated.columns.values())
        or not _holds_values(table, column)
    }
    values = {name: column for name, column in columns.items() if name not in labels}

    def value_line(name: str) -> str:
        return _value_line(name, marks_of(table, values[name]), places, starts, ends, calendar)

    def label_line(name: str) -> str:
        return f"{name}: {one_line(dict.fromkeys(table.distinct([labels[name]])[1]))[0]}"

    rows = {
        "time": [_time_line(dated, is_period=ends is not None, most=np.bincount(places).max())],
        "where": first_lines(dated.where.choices.items(), lambda item: _choice_line(*item)),
        "values": first_lines(values, value_line),
        "labels": first_lines(labels, label_line),
        "cumulative": [] if dated.cumulative is None else one_line(dated.cumulative) or ["none"],
    }
    return Card(f"Data: {counted(table.cells.index.nunique(), 'row')} of {table.name}", rows)


def _shown_columns(dated: DatedTable) -> dict[str, int]:
    """Return the columns by what to call them: first those that were named, then the others."""
    header = dated.table.header
    named = {
        name if name == header[column] else f"{name} ({header[column]})": column
        for name, column in dated.columns.items()
        if column is not None
    }
    taken = {*dated.time_columns, *named.values()}
    others = {name: column for column, name in enumerate(header) if name and column not in taken}
    return named | {name: column for name, column in others.items() if name not in named}


def _holds_values(table: Table, column: int) -> bool:
    """Return True if most of a column's first cells are numbers, or marks that stand for one."""
    first_rows = table.select(slice(_CELLS_SAMPLED))
    codes, texts = first_rows.distinct([column])
    is_text = np.array([not is_number(text) for text in texts])[codes]
    is_written = marks_of(first_rows, column) == Mark.NUMBER
    return bool(2 * (is_text & is_written).sum() <= is_written.sum())


def _time_line(dated: DatedTable, *, is_period: bool, most: int) -> str:
    table = dated.table
    names = [table.header[column] or "the index" for column in dated.time_columns]
    parts = ["along the header" if table.is_melted else " and ".join(names)]
    if is_period:
        parts.append(f"each row covers one {dated.period or 'period'}")
    if most > 1:
        parts.append(f"times repeat, in up to {most:,} rows")
    return "; ".join(parts)


def _choice_line(name: str, choice: Choice) -> str:
    return f"{name}: {'not ' * choice.is_negated}{one_line(choice.values)[0]}"


def _value_line(
    name: str,
    marks: Ints,
    places: Ints,
    starts: Floats,
    ends: Floats | None,
    calendar: Calendar | None,
) -> str:
    return name
