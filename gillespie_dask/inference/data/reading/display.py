"""What a `Data` shows of itself. With no model at hand, a column of numbers counts as observed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import Calendar, in_days
from gillespie_dask.inference.data.cells import LIMIT_SIGNS, Mark
from gillespie_dask.inference.data.coverage import describe_series
from gillespie_dask.inference.data.reading.dated_table import DatedTable
from gillespie_dask.inference.data.reading.marks import marks_of
from gillespie_dask.model.display import Card, counted, first_lines, one_line
from gillespie_dask.model.tables.spellings import is_number
from gillespie_dask.model.tables.table import Table
from gillespie_dask.problem.results.spacing import Spacing
from gillespie_dask.typedefs import Floats, Ints

_CELLS_SAMPLED = 1000
_VALUES = [Mark.NUMBER, *LIMIT_SIGNS]


class _Rows(NamedTuple):
    """The times of a table's rows."""

    places: Ints  # of each row among the times
    times: Floats  # distinct and increasing; for a period, its end
    lengths: Floats | None  # of the periods
    calendar: Calendar | None

    def describe(self, name: str, marks: NDArray[np.int8]) -> str:
        """Return the line for a column whose cells have these marks."""
        has_value = np.isin(marks, _VALUES)
        seen = np.unique(self.places[has_value])
        # A weekly column in a daily file lacks nothing on the days between its values.
        is_slower = len(seen) > 1 and np.diff(seen).min() > 1
        expected = seen if is_slower else np.arange(len(self.times))
        missing = int(np.count_nonzero(~has_value & np.isin(self.places, expected)))
        if len(expected) > 1:
            spacing = Spacing.of(self.times[expected], self.times[expected[0]], self.calendar)
            missing += int(spacing.absent_counts[1:].sum())
        lengths = None if self.lengths is None else self.lengths[seen]
        line = describe_series(name, self.times[seen], lengths, missing, self.calendar)
        return f"{line}, {counted(int(has_value.sum()), 'value')}" if len(seen) else line


def data_card(dated: DatedTable) -> Card:
    """Return the card with the span, the interval and the missing values of each column."""
    table = dated.table
    when = _times_of(dated) if dated.time_columns else None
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
        marks = marks_of(table, values[name])
        if when is None:
            return f"{name}: {counted(int(np.isin(marks, _VALUES).sum()), 'value')}"
        return when.describe(name, marks)

    def label_line(name: str) -> str:
        _, texts = table.distinct([labels[name]])
        return f"{name}: {''.join(one_line(dict.fromkeys(filter(None, texts))))}"

    rows = {
        "time": ["none" if when is None else _time_line(dated, when)],
        "where": first_lines(dated.where.choices.items(), lambda item: f"{item[0]}: {item[1]}"),
        "values": first_lines(values, value_line),
        "labels": first_lines(labels, label_line),
        "cumulative": [] if dated.cumulative is None else one_line(dated.cumulative) or ["none"],
    }
    return Card(f"Data: {counted(table.cells.index.nunique(), 'row')} of {table.name}", rows)


def _times_of(dated: DatedTable) -> _Rows:
    calendar = dated.stand_in_calendar()
    times, places = dated.times(calendar)
    starts = np.asarray(in_days(times.starts, calendar), np.float64)
    if times.ends is None:
        return _Rows(places, starts, None, calendar)
    ends = np.asarray(in_days(times.ends, calendar), np.float64)
    return _Rows(places, ends, ends - starts, calendar)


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


def _time_line(dated: DatedTable, when: _Rows) -> str:
    table = dated.table
    names = [table.header[column] or "the index" for column in dated.time_columns]
    parts = ["along the header" if table.is_melted else " and ".join(names)]
    if when.lengths is not None:
        parts.append(f"each row covers one {dated.period or 'period'}, shown by its end")
    most_rows = np.bincount(when.places).max()
    if most_rows > 1:
        parts.append(f"times repeat, in up to {most_rows:,} rows")
    return "; ".join(parts)
