"""A table of data with its rows chosen and its times found: all that needs no model."""

import datetime
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from gillespie_dask.dates import DATE, Calendar
from gillespie_dask.dates.periods import Times, checked_period
from gillespie_dask.dates.spellings import is_date
from gillespie_dask.errors import InputError, ModelError, brief
from gillespie_dask.expressions.trees import TIME
from gillespie_dask.model.schema import listed
from gillespie_dask.model.tables.folder import ANYWHERE
from gillespie_dask.model.tables.reading import TableReader
from gillespie_dask.model.tables.selection import Where
from gillespie_dask.model.tables.spellings import is_number
from gillespie_dask.model.tables.table import Table, folded
from gillespie_dask.model.tables.times import (
    dated_rows,
    distinct_times,
    find_time_columns,
    read_times,
    time_names,
)
from gillespie_dask.typedefs import Ints

_KEYWORD_FOR_ADVICE = {"with 'where'": "where", "with 'time'": "time", "give the period": "period"}


class DatedTable(NamedTuple):
    """A table with what `Data` was told about it. Columns are given by their places."""

    table: Table  # the rows that `where` keeps
    whole_table: Table  # as the file has it
    where: Where
    time_columns: list[int]  # none if the rows have no times
    other_time_column: int | None  # `date`, if it stands beside `time` and neither was named
    period: str | None
    columns: dict[str, int | None]  # those that were named, by the model's names
    cumulative: tuple[str, ...] | None

    def times(self, calendar: Calendar | None) -> tuple[Times, Ints]:
        """Return the distinct times in order, and each row's place among them."""
        if not self.time_columns:
            raise InputError(
                "the rows have no times, so they suit only gd.Snapshots with start='stationary'"
            )
        times = read_times(self.table, self.time_columns, calendar, self.period)
        return distinct_times(self.table, times)

    def stand_in_calendar(self) -> Calendar | None:
        """Return a calendar that reads the times while there is no model, if they need one."""
        column = self.time_columns[0]
        first = self.table.select(slice(1)).distinct([column])[1][0]
        may_be_digits = folded(self.table.header[column]) != TIME.name
        is_plain = is_number(first) and not is_date(first, or_digits=may_be_digits)
        if is_plain and self.period is None and len(self.time_columns) == 1:
            return None
        return Calendar.starting(datetime.date.today().replace(month=1, day=1))


@contextmanager
def as_faults_of_data() -> Iterator[None]:
    """Turn a table's `ModelError` into an `InputError` that names the keyword of `Data` to use."""
    try:
        yield
    except ModelError as error:
        message = str(error)
        for advice, keyword in _KEYWORD_FOR_ADVICE.items():
            if advice in message:
                message += f" (see gd.Data's {keyword}=)"
        raise InputError(message) from None


def read(
    source: Any, time: Any, columns: Any, where: Any, period: Any, cumulative: Any
) -> DatedTable:
    """Read a table by the arguments of `Data`, and refuse times that no model could read."""
    named = _column_names(columns)
    if time is None:  # `time` is one of a model's names, too
        time = named.pop(TIME.name, None)
    has_times = time is not False
    names = time_names(time) if has_times else []
    period = checked_period(period)
    selection = Where.of(where)
    expected = [*(names or [TIME.name, DATE]), *filter(None, named.values()), *selection.choices]
    whole_table = TableReader(ANYWHERE).read(source, expected)
    usual_time_names = [name for name in (TIME.name, DATE) if whole_table.find(name) is not None]
    if has_times:
        table = dated_rows(whole_table, selection, names or usual_time_names[:1] or [DATE], period)
    else:
        table = selection.applied(whole_table)
    dated = DatedTable(
        table=table,
        whole_table=whole_table,
        where=selection,
        time_columns=find_time_columns(table, names) if has_times else [],
        other_time_column=table.find(DATE) if len(usual_time_names) == 2 and not names else None,
        period=period,
        columns={name: header and table.column(header) for name, header in named.items()},
        cumulative=_observation_names(cumulative),
    )
    if has_times:
        dated.times(dated.stand_in_calendar())
    return dated


def _column_names(columns: Any) -> dict[str, Any]:
    """Return the argument `columns` with its names as text, or refuse it."""
    if columns is None:
        return {}
    is_valid = isinstance(columns, Mapping) and all(
        isinstance(header, str | int | None) and header != "" for header in columns.values()
    )
    if not is_valid:
        raise InputError(
            f"columns must map the model's names to the file's columns, as in "
            f"{{'cases': 'value'}}, got {brief(columns)}"
        )
    return {str(name): None if header is None else str(header) for name, header in columns.items()}


def _observation_names(cumulative: Any) -> tuple[str, ...] | None:
    """Return the argument `cumulative` as distinct names, or refuse it."""
    names = listed(cumulative)
    if not all(isinstance(name, str) for name in names):
        raise InputError(
            f"cumulative must list the observations that are running totals, as in ['cases'], "
            f"got {brief(cumulative)}"
        )
    return None if cumulative is None else tuple(dict.fromkeys(names))
