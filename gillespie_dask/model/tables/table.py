"""Reads a table's columns by name, as labels or numbers. Errors name the file, row and column."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gillespie_dask.errors import BadCell, ModelError, brief, suggest
from gillespie_dask.model.tables import spellings
from gillespie_dask.typedefs import Ints

MELTED_VALUES = "value"  # the name of the column that holds the values of a melted table

_EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_DASHES = ("-", "–", "—", "−")
_NUMERIC_KINDS = "biuf"
_FEW_LABELS = 25  # a column with more numbers than this hardly holds labels
_TOTALS = ("total", "totals", "grand total")


def folded(text: str) -> str:
    """Return a text without regard to its letter case and the width of its spaces."""
    return " ".join(text.split()).casefold()


def plain_name(name: str) -> str:
    """Return a name in the form in which `In Bed`, `in-bed` and `in_bed` are the same."""
    return folded(re.sub(r"[_.-]", " ", name))


def is_empty(text: str) -> bool:
    """Return True if a cell has nothing, or a word such as NA."""
    return text.casefold() in _EMPTY


def is_dash(text: str) -> bool:
    """Return True if a cell has only a dash, which may stand for zero or for no value."""
    return text in _DASHES


def is_total(text: str) -> bool:
    """Return True if a label calls itself a total."""
    return folded(text) in _TOTALS


def names_like(header: str, names: Collection[str]) -> list[str]:
    """Return the names that a header spells: exactly, or else in any case, or else loosely."""
    for normalise in (str, folded, plain_name):
        normalised = normalise(header)
        if matches := [name for name in names if normalise(name) == normalised]:
            return matches
    return []


def elements_like(header: str, names: Collection[str]) -> list[str]:
    """Return the names that a header such as `i[north]` spells, each followed by its brackets."""
    array, bracket, labels = header.partition("[")
    return [name + bracket + labels for name in names_like(array, names)]


@dataclass(frozen=True, eq=False)
class Table:
    """The header and the cells of a table.

    A melted table is one whose columns of dates were turned into rows, one for each cell.
    """

    name: str
    header: list[str]
    cells: pd.DataFrame  # with numbered columns, and indexed by the rows' numbers in the file
    separator: str | None
    is_melted: bool = False  # if so, the last two columns are the file's header and its values

    def __len__(self) -> int:
        return len(self.cells)

    def fault(self, cause: str, row: int | None = None) -> ModelError:
        """Return an error that names the table and any `row`, which counts the data from 0."""
        where = "" if row is None else f", row {self.cells.index[row]}"
        return ModelError(f"{self.name}{where}: {cause}")

    def column_text(self, column: int, row: int) -> str:
        """Return words that say in which column of the file a cell stands."""
        name = self.header[column]
        if self.is_melted and column == len(self.header) - 1:
            name = self.cells.iloc[row, column - 1]
        return f"column {brief(name)}" if name else "the first column"

    def find(self, name: str) -> int | None:
        """Return the column that spells this name most closely, if any does."""
        matches = names_like(name, [*filter(None, self.header)])
        if len(matches) > 1:
            raise self.fault(f"there are {len(matches)} columns named {brief(name)}")
        return self.header.index(matches[0]) if matches else None

    def column(self, name: str) -> int:
        """Return the column of this name, which must be there."""
        column = self.find(name)
        if column is None:
            hint = suggest(name, filter(None, self.header))
            raise self.fault(f"there is no column {brief(name)}{hint}")
        return column

    def has_numbers(self, column: int) -> bool:
        """Return True if any cell of the column is a number."""
        return any(map(spellings.is_number, self.distinct([column])[1]))

    def is_numeric(self, column: int) -> bool:
        """Return True if the column is one of a DataFrame that holds numbers, and no text."""
        return bool(self.cells[column].dtype.kind in _NUMERIC_KINDS)

    def filled(self, column: int) -> NDArray[np.bool_]:
        """Return for each row whether its cell is neither empty nor a dash."""
        codes, texts = self.distinct([column])
        return np.array([not (is_empty(text) or is_dash(text)) for text in texts]).take(codes)

    def select(self, rows: Any) -> "Table":
        """Return the table with only these rows, which are places or a mask."""
        return replace(self, cells=self.cells.iloc[rows])

    def melted(self, columns: Sequence[int], name: str) -> "Table":
        """Return a table with a row for each cell of `columns`, whose headers go under `name`."""
        others = sorted(set(range(len(self.header))).difference(columns))
        cells = self.cells.melt(others, list(columns), ignore_index=False)
        cells["variable"] = cells["variable"].map(dict(enumerate(self.header))).astype("category")
        header = [*(self.header[column] for column in others), name, MELTED_VALUES]
        cells = cells.set_axis(range(len(header)), axis=1)
        return replace(self, header=header, cells=cells, is_melted=True)

    def labels(self, column: int) -> list[str]:
        """Return the distinct labels, in the order in which they first appear."""
        with self.texts([column]) as (_, texts):
            return list(dict.fromkeys(texts))

    def places(
        self, column: int, axis: str, labels: Sequence[str], if_empty: int | None = None
    ) -> Ints:
        """Return the place of each row's label on an axis.

        An empty cell gets the place `if_empty`, and is refused if that is None.
        """
        with self.texts([column], may_be_empty=if_empty is not None) as (codes, texts):
            if if_empty is None:
                return spellings.places(texts, axis, labels).take(codes)
            empty = [(is_empty(text) or is_dash(text)) and text not in labels for text in texts]
            # The first label stands in for an empty cell, so that only the others can be refused.
            filled = [
                labels[0] if has_none else text for text, has_none in zip(texts, empty, strict=True)
            ]
            places = spellings.places(filled, axis, labels)
            return np.where(empty, if_empty, places).take(codes)

    def numbers(
        self,
        columns: Sequence[int],
        *,
        whole: bool = False,
        number_in: Callable[[str], str | None] = str,
    ) -> NDArray[Any]:
        """Return an array along (row, column), of int64 where float64 might round whole numbers.

        `whole` says that they are counts, which can settle what a comma or a point means.
        `number_in` gives the part of a cell that must be a number, or None to read it as NaN.
        """
        block = self.cells[list(columns)]
        if len(self) and all(dtype.kind in _NUMERIC_KINDS for dtype in block.dtypes):
            is_complete = block.notna().all(axis=None)
            if is_complete and all(dtype.kind in "bi" for dtype in block.dtypes):
                return np.asarray(block.to_numpy(np.int64))
            floats: NDArray[Any] = block.to_numpy(np.float64, na_value=np.nan)
            if not np.isinf(floats).any() and (is_complete or number_in("") is None):
                return floats
        with self.texts(columns, may_be_empty=number_in("") is None) as (codes, texts):
            parts = [number_in(text) for text in texts]
            # 0 stands in for no number, since every spelling of numbers has it.
            written = ["0" if part is None else part for part in parts]
            values = spellings.numbers(
                written, self.separator, lambda: self._decimal_marks, whole=whole
            )
        if None in parts:
            values = np.where([part is None for part in parts], np.nan, values)
        return values.take(codes.reshape(block.shape))

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Look through all the cells once, however many columns leave the mark in doubt."""
        return spellings.decimal_marks(self.all_texts(range(len(self.header))))

    def distinct(
        self, columns: Sequence[int], spell: Callable[[Any], str] = str
    ) -> tuple[Ints, list[str]]:
        """Return each cell's code and the distinct texts, so that each text is read only once.

        A cell's code is the place of its text among the distinct ones.
        """
        if not len(self):
            raise self.fault("there are no rows below the header")
        block = self.cells[list(columns)]
        cells = block.iloc[:, 0] if len(columns) == 1 else block.to_numpy(object).ravel()
        try:
            codes, values = pd.factorize(cells)
        except TypeError:  # a DataFrame's cell may hold a list
            codes, values = pd.factorize(np.array([*map(str, cells)], object))
        texts = [spell(value).strip() for value in values.tolist()]
        if (codes < 0).any():
            return np.where(codes < 0, len(texts), codes), [*texts, ""]
        return codes, texts

    @contextmanager
    def texts(
        self,
        columns: Sequence[int],
        *,
        may_be_empty: bool = False,
        spell: Callable[[Any], str] = str,
    ) -> Iterator[tuple[Ints, list[str]]]:
        """Yield the cells' codes and the distinct texts.

        A `BadCell` that is raised in the block becomes an error that names its row and column.
        """
        codes, texts = self.distinct(columns, spell)
        try:
            if "" in texts and not may_be_empty:
                raise BadCell(texts.index(""), "is empty")
            yield codes, texts
        except BadCell as error:
            place, cause = error.args
            row, column = divmod(int((codes == place).argmax()), len(columns))
            raise self.cell_fault(row, columns[column], texts[place], cause) from None

    def cell_fault(self, row: int, column: int, text: str, cause: str) -> ModelError:
        """Return the error for a cell that holds `text`. `cause` begins with a verb."""
        suspects = [text] if text else map(str, self.cells.iloc[row])
        if total := next(filter(is_total, suspects), None):
            remedy = "delete the row, or leave it out with 'where'"
            return self.fault(f"{brief(total)} looks like a total; {remedy}", row)
        if self.is_melted and column == len(self.header) - 2:
            return self.fault(f"{brief(text)} in the header {cause}")
        cell = brief(text) if text else "the cell"
        return self.fault(f"{cell} in {self.column_text(column, row)} {cause}", row)

    def refuse_repeats(
        self, keys: pd.DataFrame, used: Collection[int], describe: Callable[[int], str], remedy: str
    ) -> None:
        """Refuse two rows with the same `keys`, and name a column that tells them apart.

        The `used` columns are never named. `describe` puts the keys of a row into words.
        """
        is_repeat = keys.duplicated().to_numpy()
        if not is_repeat.any():
            return
        second = int(is_repeat.argmax())
        first = int((keys == keys.iloc[second]).all(axis=1).argmax())
        cause = f"{describe(second)} is already in row {self.cells.index[first]}"
        candidates = []
        for column, name in enumerate(self.header):
            codes, texts = self.distinct([column])
            if name and column not in used and codes[first] != codes[second]:
                still_repeats = keys.assign(**{"": codes}).duplicated().any()
                is_measurement = len(texts) > _FEW_LABELS and all(map(spellings.is_number, texts))
                if not (still_repeats and is_measurement):
                    candidates.append((still_repeats, len(texts), column))
        if candidates:
            name = self.header[min(candidates)[-1]]
            cause += f". The rows differ in column {brief(name)}, so choose among them with 'where'"
        raise self.fault(cause + remedy, second)

    def all_texts(self, columns: Iterable[int]) -> Iterator[str]:
        """Yield the cells of some columns, and for a file also those of rows that were left out."""
        for column in columns:
            cells = self.cells[column]
            is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
            yield from map(str, cells.cat.categories.tolist() if is_categorical else cells)
