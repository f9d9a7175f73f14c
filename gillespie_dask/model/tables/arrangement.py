"""Finds how a model's table is arranged: where its times, its labels and its values stand.

A dim is one dimension of an array: an axis, which gets a second name if the array has it twice.
"""

import re
from typing import NamedTuple

import numpy as np

from gillespie_dask.errors import BadCell, ModelError, brief, suggest
from gillespie_dask.model.tables import spellings
from gillespie_dask.model.tables.selection import Where
from gillespie_dask.model.tables.table import Table, folded, plain_name
from gillespie_dask.model.tables.times import dated_rows
from gillespie_dask.typedefs import Ints

ENDS = ("from", "to")  # these name the columns with the labels of a matrix's two axes
_NAMES_OF_TARGETS = ("destination", "dest", "target")


class Request(NamedTuple):
    """What an entry of a model asks of its table."""

    name: str
    value: str | None  # the column of values, if it is named
    axes: dict[str, str]  # by dim
    labels: dict[str, list[str]]  # by dim
    ends: dict[str, str | None]  # for each dim of a matrix, its column if that is named
    time: list[str]  # the columns of a time series
    period: str | None
    where: Where

    def headers(self) -> list[str]:
        """Return the names that the header may be expected to have."""
        dims = [self.ends.get(dim) or dim for dim in self.labels]
        ends = ENDS if self.ends else ()
        return [self.value or self.name, *dims, *ends, *self.time, *self.where.choices]

    def all_labels(self) -> set[str]:
        """Return the labels of all its axes."""
        return {label for labels in self.labels.values() for label in labels}


class Arrangement(NamedTuple):
    """Where a table has the times, the labels and the values of an entry."""

    table: Table  # the rows that are kept
    time_columns: list[int]
    label_columns: dict[str, int]  # by dim
    row_places: dict[str, Ints]  # of each row, along every dim but the one `across`
    value_columns: list[int]
    across: str | None = None  # the dim whose labels head the columns of values
    header_places: Ints = np.zeros(0, np.int64)  # of those columns, along that dim

    def used_columns(self) -> set[int]:
        """Return all the columns that the entry reads."""
        return {*self.time_columns, *self.label_columns.values(), *self.value_columns}


def arrange(table: Table, request: Request) -> Arrangement:
    """Return the arrangement of a table, whose columns are found by their names.

    The header may hold the labels of one dim, or else the dates.
    """
    where = request.where
    for dim in request.labels:
        if table.find(dim) is None:  # then `where` chooses among its labels, wherever they stand
            where = where.without(dim)
    table = dated_rows(table, where, request.time, request.period, request.all_labels())
    time_columns = _time_columns(table, request.time)
    columns = _label_columns(table, request, time_columns)
    missing = [dim for dim in request.labels if dim not in columns]
    rows_follow_header = len(missing) == 2 and _is_square_without_labels(table, request)
    if len(missing) == 2 and not rows_follow_header and 0 not in time_columns:
        _refuse_rows_of_targets(table, request)
        columns[_dim_of_rows(table, missing)] = 0
        missing = [dim for dim in missing if dim not in columns]
    for dim, column in columns.items():
        if dim in request.where.choices and dim not in where.choices:
            codes, texts = table.distinct([column])
            is_kept = request.where.keeps(table, dim, texts)
            table = table.select(is_kept[codes])
    if missing:
        used_columns = {*time_columns, *columns.values()}
        value_columns, header_places = _labelled_columns(table, request, missing, used_columns)
        if len(missing) > 1 and not rows_follow_header:
            raise _no_column(table, request, missing[0])
    places = {
        dim: table.places(column, request.axes[dim], request.labels[dim])
        for dim, column in columns.items()
    }
    if not missing:
        value_column = _value_column(table, request, {*time_columns, *columns.values()})
        return Arrangement(table, time_columns, columns, places, [value_column])
    if rows_follow_header:
        places[missing[0]] = header_places
    return Arrangement(
        table, time_columns, columns, places, value_columns, missing[-1], header_places
    )


def _time_columns(table: Table, names: list[str]) -> list[int]:
    if len(names) == 1 and table.find(names[0]) is None and not table.header[0]:
        return [0]  # the index of a DataFrame need have no name
    return [table.column(name) for name in names]


def _label_columns(table: Table, request: Request, time_columns: list[int]) -> dict[str, int]:
    """Return the column of each dim that has one.

    That is the column that the model names, or else the one named as the dim, or `from` or `to`.
    """
    columns = {dim: table.find(dim) for dim in request.labels}
    ends = {dim: table.find(end) for dim, end in zip(request.ends, ENDS, strict=False)}
    # Without `from`, a column `to` could be a label, as it is for Tonga. And it is needed only
    # where both axes have the same labels, since otherwise the labels tell them apart.
    is_no_label = {*ENDS}.isdisjoint(map(folded, request.all_labels()))
    if None not in ends.values() or (is_no_label and _have_same_labels(request)):
        columns |= {dim: column for dim, column in ends.items() if columns[dim] is None}
    columns |= {dim: table.column(name) for dim, name in request.ends.items() if name}
    return {
        dim: column
        for dim, column in columns.items()
        if column is not None and column not in time_columns
    }


def _have_same_labels(request: Request) -> bool:
    return len({frozenset(labels) for labels in request.labels.values()}) == 1


def _refuse_rows_of_targets(table: Table, request: Request) -> None:
    """Refuse a matrix whose corner suggests that its rows are the second axis."""
    corner = table.header[0]
    first_word = re.split(r"\W", plain_name(corner))[0]
    if first_word in _NAMES_OF_TARGETS and _have_same_labels(request):
        raise table.fault(
            f"its rows are labelled {brief(corner)}, so they could be either axis. Give "
            f"to: {brief(corner)} if they are the second, or from: {brief(corner)} if the first"
        )


def _dim_of_rows(table: Table, dims: list[str]) -> str:
    """Return the dim of a matrix's first column. A corner such as `to\\from` names it first."""
    return dims[1] if re.fullmatch(r"to\W+from", plain_name(table.header[0])) else dims[0]


def _is_square_without_labels(table: Table, request: Request) -> bool:
    """Return True for a matrix with labels only along its header, as R saves one."""
    labels = next(iter(request.labels.values()))
    is_square = len(request.labels) == 2 and len(table) == len(table.header) == len(labels)
    return is_square and _have_same_labels(request) and set(table.header) == set(labels)


def _value_column(table: Table, request: Request, used_columns: set[int]) -> int:
    if table.is_melted:
        return len(table.header) - 1
    spare = [column for column in range(len(table.header)) if column not in used_columns]
    if request.value is None and [table.header[column] for column in spare] == [""]:
        return spare[0]  # of a Series with no name
    return table.column(request.value or request.name)


def _labelled_columns(
    table: Table, request: Request, missing: list[str], used_columns: set[int]
) -> tuple[list[int], Ints]:
    """Return the column for each label of the last missing dim, and their places along it."""
    dim = missing[-1]
    labels = request.labels[dim]
    not_values = used_columns | {table.find(name) for name in request.where.choices}
    columns = [
        column for column, name in enumerate(table.header) if name and column not in not_values
    ]
    if dim in request.where.choices:
        headers = [table.header[column] for column in columns]
        is_kept = request.where.keeps(table, dim, headers)
        columns = [column for column, kept in zip(columns, is_kept, strict=True) if kept]
    # A column of remarks is passed over, but numbers under an unknown label are not.
    folded_labels = set(map(folded, labels))
    columns = [
        column
        for column in columns
        if folded(table.header[column]) in folded_labels or table.has_numbers(column)
    ]
    headers = [table.header[column] for column in columns]
    if request.value is not None or not columns:
        raise _no_column(table, request, missing[0])
    try:
        places = spellings.places(headers, request.axes[dim], labels)
    except BadCell as error:
        place, cause = error.args
        if folded_labels.isdisjoint(map(folded, headers)) or _has_no_header(table):
            raise _no_column(table, request, missing[0]) from None
        raise table.fault(f"{brief(headers[place])} in the header {cause}") from None
    for label, count in zip(labels, np.bincount(places, minlength=len(labels)), strict=True):
        if count != 1:
            raise table.fault(f"the header has {count or 'no'} columns for {dim} {label}")
    return columns, places


def _has_no_header(table: Table) -> bool:
    return all(map(spellings.is_number, table.header))


def _no_column(table: Table, request: Request, dim: str) -> ModelError:
    if _has_no_header(table):
        shape = " by ".join(str(len(labels)) for labels in request.labels.values())
        return table.fault(
            f"it seems to have no header, but its {len(table) + 1} by {len(table.header)} numbers "
            f"are not the {shape} of the axes; add a header with the names of the columns"
        )
    cause = f"there is no column {dim!r}{suggest(dim, filter(None, table.header))}"
    if request.ends and len(table.header) > 2:
        cause += ". For a list of entries, name the two columns of labels with 'from' and 'to'"
    return table.fault(cause)
