"""Turns the rows of a `Data` into a `Sheet`: each cell with its time and its model's element.

An element's *rank* is its place among the elements of its array. A table is *melted* if its dates
lay along the header, and have been turned into a column.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gillespie_dask.dates import in_days, time_text
from gillespie_dask.dates.periods import LABELLED, Times, is_label
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError, brief, suggest
from gillespie_dask.inference.data.cells import LIMIT_SIGNS, Cells, Mark, Sheet
from gillespie_dask.inference.data.reading.columns import Matcher, ValueColumn
from gillespie_dask.inference.data.reading.data import Data
from gillespie_dask.inference.data.reading.dated_table import DatedTable, as_faults_of_data
from gillespie_dask.inference.data.reading.marks import marks_of, number_in, refuse_other_limits
from gillespie_dask.model.network.axes import dim_names
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.tables.spellings import is_number
from gillespie_dask.model.tables.table import Table, plain_name
from gillespie_dask.model.tables.totals import find_total, total_fault
from gillespie_dask.typedefs import Floats, Ints

_NO_LABEL = -1
_NAME_OF_BEGINNINGS = re.compile(r"week ?(start|begin|commenc|of$)|\b(start|beginning)\b")
_ONE_SERIES = (
    ". A filter follows one series in time, so it takes one value for each time and label, and "
    "cannot take rows that are separate individuals; gd.Snapshots takes those"
)


def read_sheet(data: Any, network: Network) -> Sheet:
    """Match a `Data`, or the file or DataFrame of one, to the names of a model."""
    require_observations(network, "cases: poisson(rho * I)")
    dated = (data if isinstance(data, Data) else Data(data)).dated_table
    with as_faults_of_data():
        times = dated.times(network.calendar)
        return SheetReader(dated, network, times, network.read_only_by_observations).sheet()


def require_observations(network: Network, example: str) -> None:
    """Refuse a model that has no observations, and show this example of one."""
    if not network.families.declared("observations"):
        raise InputError(
            f"the model has no observations to compare with data; add a section such as "
            f"observations: {{{example}}}"
        )


class SheetReader:
    """Gathers the cells of a table's columns, and refuses repeated rows and totals."""

    def __init__(
        self, dated: DatedTable, network: Network, when: tuple[Times, Ints], settable: Sequence[str]
    ) -> None:
        """`when` has the distinct times, and each row's place among them.

        `settable` are the names beside the observations that a column may give.
        """
        self._dated = dated
        self._table = dated.table
        self._network = network
        self._axes = network.axes
        times, self._time_places = when
        self._starts = self._in_days(times.starts)
        self._ends = None if times.ends is None else self._in_days(times.ends)
        self._matched = Matcher(dated, network, settable)
        self.ignored_columns = self._matched.ignored_columns
        self._label_places: dict[str, Ints] = {}  # of each row, by dim
        for dim, column in self._matched.label_columns.items():
            self._label_places[dim] = self._places(self._table, column, dim)
        self._headers = list(self._table.header)
        self._column_of_row = None  # for melted values, the place of their own header
        if self._table.is_melted:
            codes, dates = self._table.distinct(dated.time_columns)
            self._column_of_row = len(self._headers) + codes
            self._headers += dates

    def sheet(self) -> Sheet:
        """Return all that the table says."""
        observations = self._network.families.declared("observations")
        for name in self._dated.cumulative or ():
            if name not in observations:
                hint = suggest(name, observations)
                raise InputError(f"cumulative: {brief(name)} is no observation{hint}")
        cells: dict[str, list[pd.DataFrame]] = {}
        for value_column, its_cells in self.columns():
            cells.setdefault(value_column.name, []).append(its_cells)
        self._refuse_repeated_rows()
        self._refuse_beginnings([name for name in observations if name in cells])
        return Sheet(
            source=self._table.name,
            headers=tuple(self._headers),
            times=self._starts if self._ends is None else self._ends,
            period_starts=None if self._ends is None else self._starts,
            period=None if self._ends is None else self._dated.period or LABELLED,
            observations=self._joined(observations, cells),
            parameters=self._joined(self._network.read_only_by_observations, cells),
            cumulative=self._dated.cumulative,
            where_from=self._where_from,
        )

    def columns(self) -> Iterator[tuple[ValueColumn, pd.DataFrame]]:
        """Yield each column of values with its cells, whether or not the rows' times repeat.

        A cell has its `row`, the `rank` of its element, its `value` and its `mark`.
        """
        for value_column in self._matched.value_columns:
            yield value_column, self._cells_of(value_column)

    def _in_days(self, times: Any) -> Floats:
        return np.asarray(in_days(times, self._network.calendar), np.float64)

    def _places(self, table: Table, column: int, dim: str) -> Ints:
        """Return the place of each row's label along a dim, or `_NO_LABEL`."""
        axis = self._matched.axis_of[dim]
        return table.places(column, axis, [*self._axes.positions[axis]], _NO_LABEL)

    def _when(self, row: int) -> str:
        """Return the words for a row's time in a message."""
        when = time_text(self._starts[self._time_places[row]], self._network.calendar)
        return when if self._ends is None else f"the period from {when}"

    def _where_from(self, place: int) -> str:
        """Return the `where` that keeps the rows from one of the times on, for a message."""
        columns = self._dated.time_columns
        if len(columns) > 1:  # a range of years and one of weeks cannot say it
            return "where={'COLUMN': {'from': 'FIRST'}}"
        row = int((self._time_places == place).argmax())
        first = self._table.select(slice(row, row + 1)).distinct(columns)[1][0]
        if not (is_number(first) or is_label(first, self._dated.period)):
            first = time_text(self._starts[place], self._network.calendar)  # as a range takes it
        return f"where={{{self._table.header[columns[0]]!r}: {{'from': {first!r}}}}}"

    def _refuse_repeated_rows(self) -> None:
        matched = self._matched
        used = {*self._dated.time_columns, *matched.label_columns.values()}
        used |= {value_column.column for value_column in matched.value_columns}
        labels = " with these labels" if self._label_places else ""
        keys = pd.DataFrame({"time": self._time_places, **self._label_places})
        self._table.refuse_repeats(keys, used, lambda row: self._when(row) + labels, _ONE_SERIES)

    def _refuse_beginnings(self, observations: Sequence[str]) -> None:
        """Refuse to end intervals at times whose column says that they begin there."""
        header = self._table.header[self._dated.time_columns[0]]
        are_instants = self._ends is None and self._network.calendar is not None
        if not (are_instants and _NAME_OF_BEGINNINGS.search(plain_name(header))):
            return
        for name in observations:
            if self._network.counts_firings(self._axes.elements(name)).any():
                raise self._table.fault(
                    f"the column {brief(header)} seems to hold beginnings, but a time is the end "
                    f"of the interval that {name} counts; give the period that each begins, such "
                    f"as 'week', or rename the column if its times are ends"
                )

    def _cells_of(self, value_column: ValueColumn) -> pd.DataFrame:
        """Return the cells of a column, in the rows whose labels name one of its elements."""
        table = self._table
        network = self._network
        is_count = network.families.section_of(value_column.name) == "species"
        if network.families.section_of(value_column.name) == "observations":
            law = network.observations[network.families.of(value_column.name)[0]].op
            is_count = DISTRIBUTIONS[law].whole
        refuse_other_limits(table, value_column.column)
        values = table.numbers([value_column.column], whole=is_count, number_in=number_in)[:, 0]
        marks = marks_of(table, value_column.column)
        ranks = self._ranks(value_column, has_value=~np.isnan(values))
        rows = np.flatnonzero(ranks >= 0)
        columns = value_column.column if self._column_of_row is None else self._column_of_row[rows]
        cells = {"rank": ranks[rows], "time": self._time_places[rows], "row": rows}
        cells |= {"value": values[rows].astype(np.float64), "mark": marks[rows]}
        return pd.DataFrame(cells).assign(column=columns)

    def _ranks(self, value_column: ValueColumn, has_value: Any) -> Ints:
        """Return the element that the header and each row's labels pick, or -1 for none."""
        table = self._table
        name = value_column.name
        over = self._axes.arrays.get(name, ())
        grid_places = np.zeros(len(table), np.int64)
        is_labelled = np.ones(len(table), bool)

        def require(condition: Any, cause: str) -> None:
            """Refuse a row with a value that fails the condition, and pass over one without."""
            is_wrong = has_value & ~condition
            if is_wrong.any():
                raise table.fault(cause, int(is_wrong.argmax()))
            is_labelled[~condition] = False

        for dim, size in zip(dim_names(over), self._axes.shape(over), strict=True):
            places = self._label_places.get(dim)
            if dim in value_column.places:
                if places is not None:
                    require(
                        np.isin(places, [_NO_LABEL, value_column.places[dim]]),
                        f"column {brief(table.header[value_column.column])} has a value in a row "
                        f"with another label in column {dim!r}; correct that label, or leave it "
                        f"empty",
                    )
                grid_places = grid_places * size + value_column.places[dim]
            elif places is None:
                raise table.fault(
                    f"there is no column {dim!r} for the labels of {name}; name the one that has "
                    f"them with gd.Data's columns="
                )
            else:
                header = table.header[self._matched.label_columns[dim]]
                require(
                    places != _NO_LABEL,
                    f"{name} needs a label in column {header!r}; give one, or leave such rows "
                    f"out with 'where'",
                )
                grid_places = grid_places * size + places
        ranks = self._axes.ranks(name, grid_places)
        require(ranks >= 0, f"{name} has no element with these labels")
        return np.where(is_labelled, ranks, -1)

    def _joined(self, names: Sequence[str], by_name: dict[str, list[pd.DataFrame]]) -> Cells:
        """Return the cells of these observations or parameters, with their elements numbered."""
        elements: list[str] = []
        parts = []
        for name in names:
            if name not in by_name:
                continue
            cells = self._one_for_each(name, pd.concat(by_name[name], ignore_index=True))
            if self._network.families.section_of(name) == "observations":
                self._refuse_totals(name, cells)
            ranks = np.union1d(self._possible_ranks(name), cells["rank"].unique())
            parts.append(cells.assign(rank=len(elements) + ranks.searchsorted(cells["rank"])))
            elements += self._axes.elements(name, ranks)
        if not parts:
            return Cells.none()
        cells = pd.concat(parts)
        return Cells(
            elements=tuple(elements),
            element=cells["rank"].to_numpy(),
            time=cells["time"].to_numpy(),
            value=cells["value"].to_numpy(),
            mark=cells["mark"].to_numpy(),
            row=self._table.cells.index.to_numpy()[cells["row"]],
            column=cells["column"].to_numpy(),
        )

    def _one_for_each(self, name: str, cells: pd.DataFrame) -> pd.DataFrame:
        """Keep one cell for each time and element, where rows differ in labels that it lacks."""
        keys = ["time", "rank"]
        if not cells.duplicated(keys).any():
            return cells
        with_value = cells.dropna(subset="value")
        if self._network.families.section_of(name) == "parameters":  # which each row may restate
            with_value = with_value.drop_duplicates([*keys, "value"])
        is_repeat = with_value.duplicated(keys)
        if is_repeat.any():
            second = with_value[is_repeat].iloc[:1]
            first_row = with_value.merge(second[keys])["row"].iloc[0]
            element = self._axes.elements(name, second["rank"].to_numpy())[0]
            earlier = self._table.cells.index[first_row]
            cause = f"{self._when(first_row)} of {element} is already in row {earlier}"
            raise self._table.fault(cause, second["row"].iloc[0])
        says_more = cells["mark"].map({Mark.EMPTY: 0, Mark.DASH: 1}).fillna(2)
        return cells.loc[says_more.groupby([cells[key] for key in keys]).idxmax()]

    def _index_of(self, name: str, ranks: Any) -> dict[str, Ints]:
        """Return the places of some elements along each dim of their array."""
        over = self._axes.arrays[name]
        grid_places = self._axes.kept[name].array[ranks] if name in self._axes.kept else ranks
        index = np.unravel_index(grid_places, self._axes.shape(over))
        return dict(zip(dim_names(over), index, strict=True))

    def _possible_ranks(self, name: str) -> Ints:
        """Return the elements that the columns could hold, even if no row names them."""
        ranks = np.arange(self._axes.count(name))
        if name not in self._axes.arrays:
            return ranks
        index = self._index_of(name, ranks)
        is_allowed = {
            dim: self._allowed_labels(dim)[index[dim]] for dim in index if dim in self._label_places
        }
        is_possible = np.zeros(len(ranks), bool)
        for value_column in self._matched.value_columns:
            if value_column.name == name and len(value_column.places) == len(index):
                grid_place = np.ravel_multi_index(
                    [value_column.places[dim] for dim in index],
                    self._axes.shape(self._axes.arrays[name]),
                )
                rank = self._axes.ranks(name, int(grid_place))
                if rank >= 0:
                    is_possible[rank] = True
            elif value_column.name == name:
                conditions = [
                    index[dim] == value_column.places[dim]
                    if dim in value_column.places
                    else is_allowed[dim]
                    for dim in index
                ]
                is_possible |= np.all(conditions, axis=0)
        return ranks[is_possible]

    def _allowed_labels(self, dim: str) -> Any:
        """Return which labels `where` lets through, if it chooses among them at all.

        It may do so by their own column, or by one that follows from it, such as their codes.
        """
        whole = self._dated.whole_table
        where = self._dated.where
        labels = [*self._axes.positions[self._matched.axis_of[dim]]]
        is_allowed = np.ones(len(labels), bool)
        column = whole.find(self._table.header[self._matched.label_columns[dim]])
        for name in where.choices:
            if column is None or whole.find(name) is None:
                continue
            codes, texts = whole.distinct([column])
            share_kept = pd.Series(where.mask(whole, name)).groupby(codes).mean()
            chooses_labels = share_kept.isin([0, 1]).all() and (share_kept == 0).any()
            if chooses_labels and not where.lists(name):
                dropped = {texts[code] for code in share_kept.index[share_kept == 0]}
                is_allowed &= np.array([label not in dropped for label in labels])
            elif where.lists(name) and (chooses_labels or whole.find(name) == column):
                is_allowed &= np.isin(np.arange(len(labels)), self._label_places[dim])
        return is_allowed

    def _refuse_totals(self, name: str, cells: pd.DataFrame) -> None:
        """Refuse a label whose values are the sum of the other labels', such as "All"."""
        if name not in self._axes.arrays:
            return
        # A count that is only known by a limit would spoil the sum of its time.
        cells = cells[~cells["time"].isin(cells["time"][cells["mark"].isin([*LIMIT_SIGNS])])]
        index = self._index_of(name, cells["rank"].to_numpy())
        numbered = {f"dim {number}": places for number, places in enumerate(index.values())}
        frame = cells[["time", "value"]].assign(**numbered)
        for number, dim in zip(numbered, index, strict=True):
            labels = [*self._axes.positions[self._matched.axis_of[dim]]]
            others = ["time", *(other for other in numbered if other != number)]
            total = find_total(frame, number, others, labels)
            if total is not None:
                self._refuse_undeclared(name, dim, total, labels[total])

    def _refuse_undeclared(self, name: str, dim: str, place: int, label: str) -> None:
        """Refuse a total, unless `columns` or `where` asked for that very label."""
        table = self._table
        for value_column in self._matched.value_columns:
            if value_column.name == name and value_column.places.get(dim) == place:
                if value_column.is_declared:
                    return
                raise table.fault(
                    f"the column {brief(table.header[value_column.column])} looks like a total, "
                    f"since its values are the sum of other labels'. Delete it, or name its "
                    f"element of {name} in gd.Data's columns=: with None to leave it out, or with "
                    f"this column if it is a label like the others"
                )
        rows = np.flatnonzero(self._label_places[dim] == place)
        if not self._dated.where.singles_out(table, rows):
            header = table.header[self._matched.label_columns[dim]]
            raise total_fault(table, label, header, rows[0], "gd.Data's where=")
