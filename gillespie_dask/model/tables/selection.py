"""Applies a table's `where`, with which a user chooses the rows to keep."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import Calendar, as_moment
from gillespie_dask.dates.spellings import read_dates
from gillespie_dask.errors import BadCell, ModelError, brief, suggest
from gillespie_dask.model.display import one_line
from gillespie_dask.model.schema import listed
from gillespie_dask.model.tables.files import cell_text
from gillespie_dask.model.tables.spellings import is_number, numbers
from gillespie_dask.model.tables.table import Table, is_empty

_YEAR_FIRST = re.compile(r"([0-9]{4})\D{1,2}([0-9][0-9]?)")  # as in 2023-W05 or 2023-02


class Listed(NamedTuple):
    """The values that a column must have, or that it must not have."""

    values: tuple[str, ...]
    is_negated: bool

    def __str__(self) -> str:
        return f"{'not ' if self.is_negated else ''}{one_line(self.values)[0]}"

    def keeps(self, texts: list[str]) -> NDArray[np.bool_]:
        """Return which texts are kept. Refuse a value that is not among them, as a likely slip."""
        present = set(texts)
        for value in self.values:
            if value not in present:
                padded = [text for text in texts if text.lstrip("0") == value]  # YAML reads 01 as 1
                hint = suggest(padded[0] if padded else value, texts)
                raise ModelError(f"it has no {brief(value)}{hint}")
        named = set(self.values)
        return np.array([(text in named) != self.is_negated for text in texts])


class Between(NamedTuple):
    """The least and the greatest date, period or number that a column may have."""

    low: str | None
    high: str | None

    def __str__(self) -> str:
        ends = {"from": self.low, "to": self.high}
        return " ".join(f"{word} {end}" for word, end in ends.items() if end is not None)

    def keeps(self, texts: list[str]) -> NDArray[np.bool_]:
        """Return which texts are kept. A cell with nothing in it lies in no range."""
        is_kept = np.array([not is_empty(text) for text in texts])
        filled = [text for text in texts if not is_empty(text)]
        is_within = np.ones(len(filled), bool)
        for end, compare in ((self.low, np.greater_equal), (self.high, np.less_equal)):
            if end is not None and filled:
                is_within &= compare(*_comparable(filled, end))
        is_kept[is_kept] = is_within
        return is_kept


Choice: TypeAlias = Listed | Between


def _comparable(texts: list[str], end: str) -> tuple[Any, Any]:
    """Return the cells and the end of a range as values of one kind, which the end decides."""
    try:
        if isinstance(date := as_moment(end), np.datetime64):
            dates = read_dates(texts, near=Calendar(date).year)
            is_whole_day = ":" not in end
            if is_whole_day:
                dates = dates.astype("datetime64[D]")
            return dates, date
        if is_number(end):
            return numbers(texts, None, whole=False), numbers([end], None, whole=False)
    except BadCell as error:
        place, cause = error.args
        raise ModelError(f"{brief(texts[place])} {cause}") from None
    keys = []
    for text in (end, *texts):
        if not (match := _YEAR_FIRST.fullmatch(text)):
            raise ModelError(
                f"a range takes numbers, dates as YYYY-MM-DD, or periods with the year first, "
                f"and its ends must be of the column's kind, but {brief(text)} is not"
            )
        keys.append(100 * int(match[1]) + int(match[2]))
    return np.array(keys[1:]), keys[0]


def _choice(name: str, given: Any) -> Choice:
    """Read what `where` gives for one column."""
    keys = set(given) if isinstance(given, Mapping) else set()
    if keys and keys <= {"from", "to"}:
        low, high = given.get("from"), given.get("to")
        return Between(
            low=None if low is None else cell_text(low),
            high=None if high is None else cell_text(high),
        )
    is_negated = keys == {"not"}
    values = listed(given["not"] if is_negated else given)
    if not values or any(isinstance(value, Mapping | list | slice) for value in values):
        raise ModelError(
            f"where must give {brief(name)} a value, a list of values, {{'not': values}} or "
            f"{{'from': least, 'to': greatest}}, got {brief(given)}"
        )
    return Listed(tuple(map(cell_text, values)), is_negated)


@dataclass(frozen=True)
class Where:
    """The choices of a table's `where`. A row is kept if every choice keeps it."""

    choices: dict[str, Choice]  # by the name of a column

    @staticmethod
    def of(written: Any) -> "Where":
        """Read a mapping from a column to a value, several values, all but some, or a range."""
        if not isinstance(written, Mapping | None):
            raise ModelError(f"where must map columns to the values to keep, got {brief(written)}")
        return Where({str(name): _choice(name, given) for name, given in (written or {}).items()})

    def without(self, name: str) -> "Where":
        """Return the choices for all other columns."""
        return Where({other: choice for other, choice in self.choices.items() if other != name})

    def only(self, name: str) -> "Where":
        """Return the choice for this column alone, if there is one."""
        return Where({name: self.choices[name]} if name in self.choices else {})

    def mask(self, table: Table, name: str) -> NDArray[np.bool_]:
        """Return which rows the choice for one column keeps."""
        codes, texts = table.distinct([table.column(name)], cell_text)
        return self.keeps(table, name, texts).take(codes)

    def keeps(self, table: Table, name: str, texts: list[str]) -> NDArray[np.bool_]:
        """Return which of a column's texts, or of the labels along the header, are kept."""
        try:
            return self.choices[name].keeps(texts)
        except ModelError as error:
            raise table.fault(f"'where' cannot choose by {brief(name)}: {error}") from None

    def lists(self, name: str) -> bool:
        """Return True if the values to keep of this column are named one by one."""
        choice = self.choices.get(name)
        return isinstance(choice, Listed) and not choice.is_negated

    def applied(self, table: Table) -> Table:
        """Return the rows that every choice keeps."""
        if not self.choices:
            return table
        kept = table.select(np.all([self.mask(table, name) for name in self.choices], axis=0))
        if not len(kept):
            raise table.fault("no row has all that 'where' asks for")
        return kept

    def singles_out(self, table: Table, rows: Any) -> bool:
        """Return True if `where` lists a value that only these rows of the kept ones have."""
        for name in self.choices:
            if self.lists(name) and (column := table.find(name)) is not None:
                codes, _ = table.distinct([column])
                if not np.isin(np.delete(codes, rows), codes[rows]).any():
                    return True
        return False
