"""Reads data in which each row is another individual, such as a cell that was seen once."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import DATE, in_days, time_text
from gillespie_dask.dates.periods import Times
from gillespie_dask.distributions.table import DISTRIBUTIONS, written_name
from gillespie_dask.errors import InputError, brief
from gillespie_dask.expressions.trees import TIME, Expr, names_in
from gillespie_dask.inference.data.cells import LIMIT_SIGNS, Mark
from gillespie_dask.inference.data.observed import GREATEST_LIMIT
from gillespie_dask.inference.data.reading.data import Data
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.elementwise import parts_of
from gillespie_dask.model.network.network import SECTIONS, Network, Steps, Timed
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.typedefs import Floats, Ints

if TYPE_CHECKING:
    from gillespie_dask.inference.data.reading.dated_table import DatedTable

_HOW_MANY = "individuals"  # the header of a column that says how many each row stands for
_MOST_IN_A_ROW = 10**12
_LIKE_HOW_MANY = re.compile(
    r"n|counts?|freq(uency)?|weights?|cells|households|(n|num|no|number)( \w+)*"
)


class Individuals(NamedTuple):
    """The distinct rows of some data, in order of their conditions and then of their times."""

    elements: tuple[str, ...]  # of the observations that have any value
    conditions: tuple[str, ...]  # the parameters and initial counts that the rows give
    covariates: tuple[str, ...]  # and the parameters that they give and only observations read
    condition_values: Floats  # (row, condition)
    times: Floats
    covariate_values: Floats  # (row, covariate)
    values: Floats  # (row, element), with NaN where there is none
    marks: NDArray[np.int8]  # like `values`: BELOW or ABOVE for a limit, and otherwise NUMBER
    counts: Ints  # how many individuals have each row
    ignored_columns: tuple[str, ...] = ()  # only for the display, so no store keeps them

    @property
    def groups(self) -> list[slice]:
        """The rows that share their conditions and their time."""
        keys = np.column_stack([self.condition_values, self.times])
        firsts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1))).tolist()
        return [slice(*ends) for ends in zip(firsts, [*firsts[1:], len(keys)], strict=True)]

    def common_order(self) -> Ints:
        """Return the rows in an order that is the same for any model of the same observations.

        The conditions come last in it, since another model may ignore their columns.
        """
        by_name = np.argsort(self.elements)
        given = np.column_stack([self.condition_values, self.covariate_values])
        given = given[:, np.argsort([*self.conditions, *self.covariates])]
        keys = np.column_stack([self.times, self.values[:, by_name], self.marks[:, by_name], given])
        return np.asarray(np.lexsort(keys.T[::-1]))

    def without_repeats(self) -> Self:
        """Return the same individuals with each distinct row once, and in order."""
        values = np.where(np.isnan(self.values), np.inf, self.values)  # which equals itself
        keys = [self.condition_values, self.times, self.covariate_values, values, self.marks]
        table = np.column_stack(keys)
        _, firsts, places = np.unique(table, return_index=True, return_inverse=True, axis=0)
        distinct = self._replace(**{name: getattr(self, name)[firsts] for name in ARRAYS})
        return distinct._replace(counts=np.bincount(places.ravel(), self.counts).astype(np.int64))


NAMES = Individuals._fields[:3]
ARRAYS = Individuals._fields[3:-1]


def read_individuals(
    data: Any, network: Network, t_start: float, *, is_stationary: bool
) -> Individuals:
    """Match a `Data`, or the file or DataFrame of one, to the names of a model."""
    # These need pandas, which is slow to import.
    from gillespie_dask.inference.data.reading.dated_table import as_faults_of_data
    from gillespie_dask.inference.data.reading.sheet import require_observations

    require_observations(network, "counted: binomial(rna, 1)")
    if not isinstance(data, Data):
        data = _as_data(data, needs_times=not is_stationary or _reads_time(network))
    with as_faults_of_data():
        dated = data.dated_table
        if dated.time_columns or not is_stationary:
            times = dated.times(network.calendar)
        else:
            times = Times(np.array([t_start])), np.zeros(len(dated.table), np.int64)
        return _Reader(dated, network, times, t_start).individuals()


def _as_data(source: Any, *, needs_times: bool) -> Data:
    """Return a plain table as `Data`. If it needs no times, it may lack a column for them."""
    if not needs_times:
        timeless = Data(source, time=False)
        if all(timeless.dated_table.table.find(name) is None for name in (TIME.name, DATE)):
            return timeless
    return Data(source)


def _reads_time(network: Network) -> bool:
    """Return True if anything in a model depends on the time."""
    entries = [entry for section in SECTIONS for entry in getattr(network, section).values()]
    parts = (part for entry in entries for part in parts_of(entry) if isinstance(part, Expr))
    return (
        any(TIME.name in names_in(part) for part in parts)
        or any(isinstance(entry, Steps | TimeSeries) for entry in entries)
        or any(event.when is None for event in network.events.values())
        or any(isinstance(callback, Timed) for callback in network.callbacks)
    )


class _Reader:
    """Gathers a value for each row and element, and refuses those that cannot be meant."""

    def __init__(
        self, dated: "DatedTable", network: Network, when: tuple[Times, Ints], t_start: float
    ) -> None:
        from gillespie_dask.inference.data.reading.sheet import SheetReader

        self._table = dated.table
        self._network = network
        times, places = when
        if dated.cumulative:
            raise InputError("each row is another individual, so none is a running total")
        if times.ends is not None:
            raise self._table.fault("its rows are periods, but an individual is seen at one time")
        self._times = np.asarray(in_days(times.starts, network.calendar), np.float64)[places]
        if self._times.min() < t_start:
            first, start = (time_text(t, network.calendar) for t in (self._times.min(), t_start))
            cause = f"{first} is before the start, {start}; give an earlier t_start"
            raise self._table.fault(cause, int(self._times.argmin()))

        families = network.families
        settable = [*families.declared("parameters"), *families.declared("species")]
        self._values: dict[str, Floats] = {}  # by element, as are the next two
        self._marks: dict[str, NDArray[np.int8]] = {}
        self._columns: dict[str, Ints] = {}  # that each value stands in
        reader = SheetReader(dated, network, when, settable)
        for value_column, cells in reader.columns():
            for rank, its_cells in cells.groupby("rank"):
                (element,) = network.axes.elements(value_column.name, np.array([rank]))
                self._add(element, its_cells, value_column.column)
        self._ignored_columns = reader.ignored_columns
        self._ignored = {  # by column, the words of its header
            column: _words(self._table.header[column])
            for column in reader.ignored_columns
            if self._table.has_numbers(column)
        }
        with_columns = {array_of(name) for name in (*self._values, *dated.columns)}
        self._refuse_lost_conditions(
            [name for name in families.declared("parameters") if name not in with_columns]
        )

    def individuals(self) -> Individuals:
        """Return the rows that have a value of any observation."""
        network = self._network
        families = network.families
        with_values = [name for name, values in self._values.items() if not np.isnan(values).all()]
        elements = [name for name in families.flat_names("observations") if name in with_values]
        if not elements:
            raise self._table.fault("no row has a value of an observation")
        for element in elements:
            self._check_observed(element)
        values = self._side_by_side(elements)
        is_seen = np.asarray(~np.isnan(values).all(axis=1))
        counts = self._counts(is_seen)
        is_seen &= counts > 0
        if not is_seen.any():
            raise self._table.fault(f"no row with a value has any {_HOW_MANY}")

        given = sorted(name for name in self._values if families.section_of(name) != "observations")
        for name in given:
            self._check_given(name, is_seen)
        arrays = network.read_only_by_observations
        covariates = [name for name in given if array_of(name) in arrays]
        conditions = [name for name in given if name not in covariates]
        marks = np.column_stack([self._marks[name] for name in elements])
        marks[np.isnan(values)] = Mark.NUMBER  # so that an empty cell and a dash are the same
        headers = self._table.header
        ignored = [key for key in self._ignored_columns if self._ignored.get(key) != _HOW_MANY]
        individuals = Individuals(
            elements=tuple(elements),
            conditions=tuple(conditions),
            covariates=tuple(covariates),
            condition_values=self._side_by_side(conditions)[is_seen],
            times=self._times[is_seen],
            covariate_values=self._side_by_side(covariates)[is_seen],
            values=values[is_seen],
            marks=marks[is_seen],
            counts=counts[is_seen].astype(np.int64),
            ignored_columns=tuple(filter(None, (headers[column] for column in ignored))),
        ).without_repeats()
        if individuals.counts.max() == 1 and _HOW_MANY not in self._ignored.values():
            self._refuse_frequencies()
        return individuals

    def _counts(self, is_seen: NDArray[np.bool_]) -> Floats:
        """Return how many individuals each row stands for."""
        column = next((key for key, words in self._ignored.items() if words == _HOW_MANY), None)
        if column is None:
            return np.ones(len(self._table))
        counts = self._table.numbers([column], whole=True)[:, 0].astype(np.float64)
        is_wrong = is_seen & (np.isnan(counts) | _is_no_count(counts) | (counts > _MOST_IN_A_ROW))
        self._refuse_in(column, is_wrong, f"must be a whole number from 0 to {_MOST_IN_A_ROW:,}")
        return counts

    def _refuse_frequencies(self) -> None:
        """Refuse what may be a table of frequencies, given that no row repeats another."""
        for column, words in self._ignored.items():
            if _LIKE_HOW_MANY.fullmatch(words):
                raise self._table.fault(
                    f"the column {brief(self._table.header[column])} may say how many individuals "
                    f"each row stands for; if so rename it to {_HOW_MANY!r}, and else delete it"
                )

    def _refuse_lost_conditions(self, parameters: list[str]) -> None:
        """Refuse to ignore a column such as "dose (nM)", while `dose` is among these names."""
        for column, words in self._ignored.items():
            for name in parameters:
                if f"{words} ".startswith(f"{_words(name)} ") and words != _HOW_MANY:
                    header = self._table.header[column]
                    raise self._table.fault(
                        f"the column {brief(header)} may give the parameter {name}; say so with "
                        f"gd.Data's columns={ {name: header} }, or deny it with { {name: None} }"
                    )

    def _add(self, element: str, cells: Any, column: int) -> None:
        count = len(self._table)
        values = self._values.setdefault(element, np.full(count, np.nan))
        marks = self._marks.setdefault(element, np.full(count, Mark.EMPTY, np.int8))
        columns = self._columns.setdefault(element, np.full(count, column))
        cells = cells[cells["mark"] != Mark.EMPTY]
        rows = cells["row"].to_numpy()
        if (is_taken := marks[rows] != Mark.EMPTY).any():
            raise self._table.fault(f"two columns have a value of {element}", rows[is_taken][0])
        values[rows] = cells["value"]
        marks[rows] = cells["mark"]
        columns[rows] = column

    def _side_by_side(self, names: list[str]) -> Floats:
        columns = np.reshape([self._values[name] for name in names], (len(names), len(self._table)))
        return columns.T + 0.0  # which turns -0.0 into 0.0, since rows are compared by their bytes

    def _check_observed(self, element: str) -> None:
        network = self._network
        if network.counts_firings([element])[0]:
            raise InputError(
                f"{element} counts firings, and an individual that is seen once has no interval to "
                f"count them in; let the reaction make a species, and observe that"
            )
        distribution = network.element(element).op
        values = self._values[element]
        marks = self._marks[element]
        is_limit = np.isin(marks, [*LIMIT_SIGNS])
        if not DISTRIBUTIONS[distribution].whole:
            cause = "is a limit, which only a distribution of counts takes"
            self._refuse(element, is_limit, f"{cause}, and not {written_name(distribution)}")
            return
        cause = f"is no count, and {distribution} gives only whole numbers from 0"
        self._refuse(element, _is_no_count(values), f"{cause}; leave it empty if it was not seen")
        for mark, least in ((Mark.BELOW, 1), (Mark.ABOVE, 0)):
            is_out_of_range = (values < least) | (values > GREATEST_LIMIT)
            cause = f"needs a whole number from {least} to {GREATEST_LIMIT:,} as its limit"
            self._refuse(element, (marks == mark) & is_out_of_range, cause)

    def _check_given(self, name: str, is_seen: NDArray[np.bool_]) -> None:
        is_count = self._network.families.section_of(name) == "species"
        what = f"the initial count of {name}" if is_count else f"the value of {name}"
        is_lacking = is_seen & (self._marks[name] != Mark.NUMBER)
        self._refuse(name, is_lacking, f"must be a number, since it gives this row {what}")
        if is_count:
            is_wrong = is_seen & _is_no_count(self._values[name])
            self._refuse(name, is_wrong, f"must be a whole number from 0, since it is {what}")

    def _refuse(self, element: str, is_wrong: NDArray[np.bool_], cause: str) -> None:
        self._refuse_in(int(self._columns[element][is_wrong.argmax()]), is_wrong, cause)

    def _refuse_in(self, column: int, is_wrong: NDArray[np.bool_], cause: str) -> None:
        if is_wrong.any():
            row = int(is_wrong.argmax())
            text = self._table.select([row]).distinct([column])[1][0]
            raise self._table.cell_fault(row, column, text, cause)


def _words(name: str) -> str:
    """Return a name in lower case, with one space between its words."""
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def _is_no_count(values: Floats) -> NDArray[np.bool_]:
    return (values < 0) | (values % 1 > 0)
