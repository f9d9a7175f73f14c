"""Lays the cells of a model's table out along a name's axes and along time.

A dim is one dimension of an array: an axis, which gets a second name if the array has it twice.
"""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gillespie_dask.dates import DATE, Calendar, date_text
from gillespie_dask.dates.periods import Times, checked_period
from gillespie_dask.errors import ModelError, brief
from gillespie_dask.model.network import sparse
from gillespie_dask.model.network.axes import Axes, Label, check_count, dim_names
from gillespie_dask.model.network.series import LINEAR
from gillespie_dask.model.schema import as_flag, at, check_keys
from gillespie_dask.model.tables.arrangement import ENDS, Arrangement, Request, arrange
from gillespie_dask.model.tables.reading import TableReader
from gillespie_dask.model.tables.selection import Where
from gillespie_dask.model.tables.table import Table, is_dash, is_empty, is_total
from gillespie_dask.model.tables.times import (
    dated_headers,
    distinct_times,
    numbers_or_dates,
    read_times,
    time_names,
)
from gillespie_dask.model.tables.totals import advice_on_total, find_total, total_fault
from gillespie_dask.typedefs import Ints

_SERIES_OPTIONS = ("between", "beyond")


def axis_labels(reader: TableReader, axis: str, written: Mapping[str, Any]) -> list[Label]:
    """Return the labels in a column, in the order in which they first appear."""
    check_keys(written, ("table", "value", "where"))
    name = column_name(written, "value") or axis
    where = Where.of(written.get("where"))
    table = where.applied(reader.read(written["table"], [name, *where.choices]))
    column = table.column(name)
    labels = table.labels(column)
    codes, texts = table.distinct([column])
    suspects = [place for place, text in enumerate(texts) if is_total(text)]
    filled_in_first, filled_in_last = (table.cells.iloc[[0, -1]] != "").sum(axis=1)
    if filled_in_first > filled_in_last == 1:  # a last row with only one cell may be a note
        suspects.append(codes[-1])
    for place in suspects:
        rows = np.flatnonzero(codes == place)
        if not where.singles_out(table, rows):
            raise table.fault(
                f"{brief(texts[place])} looks like a total or a note, and no label. "
                + advice_on_total(texts[place], name),
                rows[0],
            )
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return [int(label) for label in labels]
    return [*labels]


@dataclass(frozen=True)
class Entry:
    """A species or a parameter whose values are in a table."""

    name: str
    over: list[str]  # its axes
    axes: Axes
    calendar: Calendar | None
    is_count: bool
    gives_counts: bool  # whether an initial count reads it

    def read(self, reader: TableReader, written: Mapping[str, Any]) -> Any:
        """Return an array along the axes, a time series, or either for some entries alone."""
        ends = ENDS if len(self.over) == 2 else ()
        over_time = () if self.is_count else ("time", "period", *_SERIES_OPTIONS)
        check_keys(written, ("table", "value", "where", "sum", "gaps", *ends, *over_time))
        if list(written) == ["table"]:
            numbers = self._read_without_header(reader, written)
            if numbers is not None:
                return numbers
        dims = dim_names(self.over)
        request = Request(
            name=self.name,
            value=column_name(written, "value"),
            axes=dict(zip(dims, self.over, strict=True)),
            labels={
                dim: [*self.axes.positions[axis]] for dim, axis in zip(dims, self.over, strict=True)
            },
            ends={dim: column_name(written, end) for dim, end in zip(dims, ends, strict=False)},
            time=time_names(written.get("time")),
            period=checked_period(written.get("period")),
            where=Where.of(written.get("where")),
        )
        table = reader.read(written["table"], request.headers(), request.all_labels())
        if not self.is_count and self._has_dates_across(table, request):
            request = request._replace(time=[DATE])
        stray = written.keys() & {"period", *_SERIES_OPTIONS}
        if stray and not request.time:
            raise ModelError(f"{min(stray)} is for a time series; name its column with 'time'")
        return _Layout(self, arrange(table, request), request, written).value()

    def _read_without_header(self, reader: TableReader, written: Mapping[str, Any]) -> Any:
        """Return the numbers of a file with no header, if it has just the shape of the axes."""
        shape = self.axes.shape(self.over)
        if len(shape) not in (1, 2):
            return None
        table = reader.read_bare(written["table"], shape[0], math.prod(shape[1:]))
        if table is None:
            return None
        values = table.numbers(range(len(table.header)), whole=self.is_count)
        if self.is_count:
            _check_counts(table, values, range(len(table.header)))
        return _as_written(values.reshape(shape))

    def _has_dates_across(self, table: Table, request: Request) -> bool:
        """Return True if a table that names neither its time nor its values must be a series."""
        if request.time or request.value or table.find(self.name) is not None:
            return False
        has_all_labels = all(table.find(dim) is not None for dim in request.labels)
        return has_all_labels and bool(dated_headers(table, request.period, request.all_labels()))


class _Layout:
    """Holds the cells of a table in long form, with their places along each dim and in time."""

    def __init__(
        self, entry: Entry, arrangement: Arrangement, request: Request, written: Mapping[str, Any]
    ) -> None:
        self._entry = entry
        self._arrangement = arrangement
        self._table = arrangement.table
        self._request = request
        self._options = {key: written[key] for key in _SERIES_OPTIONS if key in written}
        with at("sum"):
            self._is_summed = as_flag(written.get("sum", False))
        self._absent_is_zero = "gaps" in written
        if self._absent_is_zero and str(written["gaps"]) != "zero":
            raise ModelError(f"gaps can only be 'zero' in a table, got {brief(written['gaps'])}")
        self._shape = entry.axes.shape(entry.over)
        self._times: Times | None = None
        # Each row's place along time, and along the dims that have a column. "time" is no dim.
        self._row_places = pd.DataFrame(arrangement.row_places, index=range(len(self._table)))
        self._row_places["time"] = 0
        if request.time:
            times = read_times(
                self._table, arrangement.time_columns, entry.calendar, request.period
            )
            self._times, self._row_places["time"] = distinct_times(self._table, times)

    def value(self) -> Any:
        """Return the entry as a model would write it."""
        values = self._read_values()
        if not self._is_summed:
            self._refuse_repeats()
        # A dim may have any name, even "value", so from here on they are numbered.
        dims = [f"dim {number}" for number in range(len(self._shape))]
        cells = self._long_form(values, dims)
        if values.dtype.kind != "M":
            row_of_cell = np.arange(len(values)).repeat(values.shape[1])
            self._refuse_totals(cells, dims, row_of_cell)
        elements = self._elements(cells)
        grid = self._pivoted(cells, elements)
        is_sparse = len(elements) < math.prod(self._shape)
        places = sparse.written(elements, self._shape) if is_sparse else {}
        shape = (len(elements),) if is_sparse else self._shape
        if self._times is None:
            array = grid.reshape(shape)
            return places | {"values": array} if is_sparse else _as_written(array)
        series = self._series(cells, pd.DataFrame(grid, columns=elements), self._times)
        times = _as_written(series["times"])
        series["times"] = times if isinstance(times, list) else times.tolist()
        series["values"] = series["values"].reshape(-1, *shape)
        return places | series

    def _long_form(self, values: NDArray[Any], dims: list[str]) -> pd.DataFrame:
        """Return a row for each value, with its time, its places along `dims` and its element."""
        row_count, column_count = values.shape

        def places_along(dim: str) -> Any:
            if dim == self._arrangement.across:
                return np.tile(self._arrangement.header_places, row_count)
            return self._row_places[dim].to_numpy().repeat(column_count)

        index = [places_along(dim) for dim in self._request.labels]
        columns = {
            "time": places_along("time"),
            "element": np.ravel_multi_index(index, self._shape) if index else 0,
            "value": values.ravel(),
        }
        return pd.DataFrame(columns | dict(zip(dims, index, strict=True)), copy=False)

    def _read_values(self) -> NDArray[Any]:
        """Return the values along (row, column). In a series an empty cell is NaN."""
        entry = self._entry
        table = self._table
        columns = self._arrangement.value_columns
        if not (entry.is_count or self._request.time or self._is_summed or self._absent_is_zero):
            return numbers_or_dates(table, columns, entry.calendar)

        def number_in(text: str) -> str | None:
            if self._absent_is_zero and is_dash(text):
                return "0"
            return None if self._request.time and is_empty(text) else text

        values = table.numbers(columns, whole=entry.is_count, number_in=number_in)
        if entry.is_count:
            _check_counts(table, values, columns)
        return values

    def _refuse_repeats(self) -> None:
        remedy = "; to add such rows up, give 'sum: true'"
        if not (self._request.time or self._entry.is_count):
            remedy += "; for a time series, name its column with 'time'"
        self._table.refuse_repeats(
            self._row_places,
            self._arrangement.used_columns(),
            lambda row: self._describe(self._row_places.iloc[row].to_dict()),
            remedy,
        )

    def _refuse_totals(self, cells: pd.DataFrame, dims: list[str], row_of_cell: Ints) -> None:
        """Look for a total on each axis, and in each column whose rows are added up."""
        table = self._table
        where = self._request.where
        for numbered_dim, (dim, labels) in zip(dims, self._request.labels.items(), strict=True):
            others = ["time", *(other for other in dims if other != numbered_dim)]
            total = find_total(cells, numbered_dim, others, labels)
            if total is None or where.lists(dim):
                continue
            column = self._arrangement.label_columns.get(dim)
            if column is None:
                raise total_fault(table, labels[total], dim, None)
            total_rows = np.flatnonzero(self._row_places[dim] == total)
            if not where.singles_out(table, total_rows):
                raise total_fault(table, labels[total], table.header[column] or dim, total_rows[0])
        if not self._is_summed:
            return
        unused = set(range(len(table.header))) - self._arrangement.used_columns()
        for column in sorted(unused):
            codes, texts = table.distinct([column])
            total = find_total(
                cells.assign(label=codes[row_of_cell]), "label", ["time", *dims], texts
            )
            if total is not None and table.header[column]:
                total_rows = np.flatnonzero(codes == total)
                if not where.singles_out(table, total_rows):
                    raise total_fault(table, texts[total], table.header[column], total_rows[0])

    def _elements(self, cells: pd.DataFrame) -> Ints:
        """Return the row-major places of the elements that get values.

        A table that lists entries of a matrix gives only those, and the others are 0. But where
        initial counts read the matrix, an absent entry may be a slip, so all are required, unless
        the matrix couples an axis with itself.
        """
        entry = self._entry
        is_list = len(entry.over) > 1 and self._arrangement.across is None
        is_coupling = len(set(entry.over)) < len(entry.over)
        is_in_doubt = entry.gives_counts and not (is_coupling or self._absent_is_zero)
        if is_list and not (entry.is_count or is_in_doubt or cells["value"].dtype.kind == "M"):
            return np.unique(cells["element"])
        entry.axes.check_dense(entry.over)
        return np.arange(math.prod(self._shape))

    def _pivoted(self, cells: pd.DataFrame, elements: Ints) -> NDArray[Any]:
        """Return the values with a row for each time and a column for each element."""
        if self._is_summed:
            groups = cells.groupby(["time", "element"])["value"]
            cells = groups.sum().where(groups.count() == groups.size()).reset_index()
        counts = np.bincount(cells["time"])
        if counts.min() < len(elements):
            if not self._absent_is_zero:
                time = int((counts < len(elements)).argmax())
                element = np.setdiff1d(elements, cells["element"][cells["time"] == time])[0]
                index = np.unravel_index(element, self._shape)
                places = dict(zip(self._request.labels, index, strict=True)) | {"time": time}
                raise self._table.fault(
                    f"there is no row for {self._describe(places)}; add it, or give 'gaps: zero' "
                    f"if an absent row stands for 0"
                )
            check_count(len(counts) * len(elements), ["time", *self._entry.over])
        values = cells["value"].to_numpy()
        columns = cells["element"].to_numpy()
        if len(elements) < math.prod(self._shape):
            columns = elements.searchsorted(columns)
        grid = np.zeros((len(counts), len(elements)), values.dtype)
        grid[cells["time"], columns] = values
        return grid

    def _series(self, cells: pd.DataFrame, grid: pd.DataFrame, times: Times) -> dict[str, Any]:
        """Return the time series of a grid that has a row for each time."""
        table = self._table
        columns = self._arrangement.value_columns
        empty = cells[cells["value"].isna()]

        def fault_place(cell: int) -> str:
            row, column = divmod(cell, len(columns))
            return f"row {table.cells.index[row]}, {table.column_text(columns[column], row)}"

        is_never_given = grid.isna().all()
        if is_never_given.any():
            cell = (empty["element"] == is_never_given.idxmax()).idxmax()
            raise ModelError(f"{table.name}, {fault_place(cell)}: it is empty, as at every time")
        if self._absent_is_zero and times.ends is None:
            self._refuse_absent_times(times.starts)
        first_empty = empty.index.to_series().groupby(empty["time"]).min()
        file_name = os.path.basename(table.name)  # a model is the same in any folder

        def locate_empty_cell(time: int) -> str:
            return f"{file_name}, {fault_place(first_empty.loc[:time].iloc[-1])}"

        return _series_from(
            grid, times, self._options, locate_empty_cell, absent_is_zero=self._absent_is_zero
        )

    def _refuse_absent_times(self, times: NDArray[Any]) -> None:
        """Refuse an even series that lacks whole times, as the last value would hold there."""
        steps = np.diff(times)
        if len(steps) < 3:
            return
        in_shortest_steps = steps / steps.min()
        is_gap = in_shortest_steps > 1.5
        if is_gap.any() and 2 * is_gap.sum() <= len(steps):
            last = self._describe({"time": int(is_gap.argmax())})
            raise self._table.fault(
                f"rows are absent after {last}, and 'gaps: zero' cannot tell when its value ends; "
                f"give the 'period' that each row covers, or add a row for the next time"
            )

    def _describe(self, places: Mapping[str, Any]) -> str:
        """Put places along time and along some dims into words."""
        words = [
            f"{dim} {labels[places[dim]]}"
            for dim, labels in self._request.labels.items()
            if dim in places
        ]
        if self._times is not None:
            words.insert(0, f"time {_as_written(np.asarray(self._times.starts[places['time']]))}")
        return ", ".join(words) or "the value"


def _check_counts(table: Table, values: NDArray[Any], columns: Sequence[int]) -> None:
    wrong = (values < 0) | (values % 1 != 0)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise table.fault(
            f"{values[row, column]} is no count; {table.column_text(columns[column], row)} must "
            f"hold whole numbers, 0 or more",
            row,
        )


def _as_written(array: NDArray[Any]) -> Any:
    """Return dates as text, and whole numbers as integers, so that 5 and 5.0 give one model."""
    if array.dtype.kind == "M":
        return date_text(array)
    whole = array.dtype.kind == "f" and ((array % 1 == 0) & (np.abs(array) < 2**53)).all()
    if whole:
        array = array.astype(np.int64)
    return array if array.ndim else array.item()


def column_name(written: Mapping[str, Any], key: str) -> str | None:
    """Return the name of the column that `key` gives, or None if it gives none."""
    name = written.get(key)
    if not isinstance(name, str | int | None):
        raise ModelError(f"{key} must be the name of a column, got {brief(name)}")
    return None if name is None else str(name)


def _series_from(
    values: pd.DataFrame,
    times: Times,
    options: Mapping[str, Any],
    locate_empty_cell: Callable[[int], str],
    *,
    absent_is_zero: bool,
) -> dict[str, Any]:
    """Return the times and values of a series, and the ranges of its rows that are `empty`.

    `values` has a row for each of the distinct `times`, a column for each element, and NaN for an
    empty cell. `options` has the keys `between` and `beyond` that the table was given.
    `locate_empty_cell` takes the place of a time, and says where the file has an empty cell then.
    """
    is_linear = options.get("between") == LINEAR
    all_starts = times.starts
    if options.get("beyond") is not None:  # which then also covers empty rows at either end
        filled = np.flatnonzero(values.notna().any(axis=1))
        values = values.iloc[filled[0] : filled[-1] + 1]
        times = times.take(slice(filled[0], filled[-1] + 1))
    values = values.set_axis(pd.Index(times.starts))
    if times.ends is not None:  # the last period needs a row at its end
        starts = np.union1d(times.starts, times.ends if absent_is_zero else times.ends[-1:])
        values = values.reindex(starts, fill_value=0).astype(np.float64)
        beyond = options.get("beyond")
        jumps = isinstance(beyond, int | float) and not is_linear
        values.iloc[-1] = beyond if jumps else values.iloc[-2]
    starts = values.index.to_numpy()
    if is_linear and values.isna().any(axis=None):
        elapsed = (starts - starts[0]).astype(np.float64)
        values = values.set_axis(elapsed).interpolate(method="index", limit_area="inside")
    is_empty = values.isna().any(axis=1).to_numpy()
    empty_ranges = np.flatnonzero(np.diff(is_empty, prepend=False, append=False)).reshape(-1, 2)
    empty = [
        [first, end - 1, locate_empty_cell(int(all_starts.searchsorted(starts[first])))]
        for first, end in empty_ranges.tolist()
    ]
    # No run reads what stands in for an empty cell, but engines look at the range of all values.
    series = {"times": starts, "values": values.ffill().bfill().to_numpy(), **options}
    return series | {"empty": empty} if empty else series
