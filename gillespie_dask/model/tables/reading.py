"""Finds the table in a file as people save it, or in a DataFrame. Every table is read here."""

import csv
import io
import itertools
import os
import re
import statistics
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gillespie_dask.dates.periods import range_text
from gillespie_dask.errors import ModelError, brief
from gillespie_dask.model.tables.files import cell_text, is_workbook, texts_of
from gillespie_dask.model.tables.folder import Folder
from gillespie_dask.model.tables.spellings import is_number
from gillespie_dask.model.tables.table import Table, plain_name

MAX_CELLS = 50_000_000
_SEPARATORS = ";,\t|"
_ROWS_SEARCHED = 50  # for the header
_SPARE_COLUMNS = 2  # for separators at the end of a row
_NOTE = re.compile(r"[*#†].*|.*:.*[^\W\d].*|.*[^\W\d]:.*|\S+(\s+\S+){3,}", re.DOTALL)


class _Header(NamedTuple):
    """Where a table begins."""

    sheet: str
    separator: str
    rows_above: int


class _Likeness(NamedTuple):
    """How much a row looks like the header. The earlier fields weigh more."""

    is_no_title: bool
    expected_names: int
    labels: int
    is_as_wide_as_most: bool
    has_several_names: bool


class TableReader:
    """Reads each file once, however many entries of a model name it."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._texts: dict[Path, dict[str, str]] = {}
        self._tables: dict[tuple[Path, _Header], Table] = {}

    def read(self, source: Any, expected: Collection[str], labels: Collection[str] = ()) -> Table:
        """Return the table in a file, a DataFrame or a Series.

        A file's header is the first row with the most `expected` names, then the most `labels`.
        """
        if isinstance(source, pd.Series | pd.DataFrame):
            return _from_pandas(source)
        with self._opened(source) as (path, texts):
            separators = "," if is_workbook(path) else _SEPARATORS
            header = _find_header(texts, separators, expected, labels)
            if (path, header) not in self._tables:
                self._tables[path, header] = _from_text(str(source), texts[header.sheet], header)
            return self._tables[path, header]

    def read_bare(self, source: Any, row_count: int, column_count: int) -> Table | None:
        """Return the table if it is just so many rows and columns of numbers, with no header."""
        if isinstance(source, pd.Series | pd.DataFrame):
            return None
        with self._opened(source) as (_, texts):
            sheets = [text for text in texts.values() if text.strip()]
            # In a lone column a comma could as well part a label from its value.
            if len(sheets) != 1 or (column_count == 1 and "," in sheets[0]):
                return None
            for separator in _SEPARATORS + " ":
                filled_rows = (row for row, _ in _rows(sheets[0], separator) if any(row))
                first_row = next(filled_rows, [])
                numbers = [cell.strip() for cell in first_row[: _width(first_row)]]
                if len(numbers) == column_count and all(map(is_number, numbers)):
                    cells = _cells(sheets[0], separator, rows_above=0, width=column_count)
                    if len(cells) == row_count:
                        header = [str(place + 1) for place in range(column_count)]
                        return Table(str(source), header, cells, separator)
        return None

    @contextmanager
    def _opened(self, source: Any) -> Iterator[tuple[Path, dict[str, str]]]:
        """Yield a file's path and texts, and put its name before any error in the block."""
        if not isinstance(source, str | os.PathLike):
            raise ModelError(
                f"a table is a CSV file, a workbook or a DataFrame, got {brief(source)}"
            )
        try:
            path = self._folder.locate(source)
            if path not in self._texts:
                self._texts[path] = texts_of(path)
            yield path, self._texts[path]
        except ModelError as error:
            raise ModelError(f"{str(source)[:200]}: {error}") from None


def _rows(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """Yield each row's cells, and the number of lines up to its end."""
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # a wrong separator can make one huge cell
        yield from ((row, reader.line_num) for row in reader)


def _width(row: list[str]) -> int:
    """Return the number of cells up to the last one that is filled."""
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)


def _find_header(
    texts: dict[str, str], separators: str, expected: Collection[str], labels: Collection[str]
) -> _Header:
    """Return where the table begins: at the row, of any sheet, that is most like a header."""
    expected_names = set(map(plain_name, expected))
    label_names = set(map(plain_name, labels))
    likeness: dict[_Header, _Likeness] = {}
    for sheet, separator in itertools.product(texts, separators):
        rows = [row for row, _ in itertools.islice(_rows(texts[sheet], separator), _ROWS_SEARCHED)]
        widths = [_width(row) for row in rows]
        usual_width = max(statistics.multimode(filter(None, widths)), default=0)
        for above, row in enumerate(rows):
            if names := [plain_name(cell) for cell in row if cell.strip()]:
                likeness[_Header(sheet, separator, above)] = _Likeness(
                    is_no_title=not labels or len(names) > 1,  # labels come with their values
                    expected_names=len(expected_names.intersection(names)),
                    labels=len(label_names.intersection(names)),
                    is_as_wide_as_most=widths[above] >= usual_width > 1,
                    has_several_names=len(names) > 1,
                )
    if not likeness:
        raise ModelError(f"it has no header in its first {_ROWS_SEARCHED} rows")
    best = max(likeness.values())
    candidates = [header for header in likeness if likeness[header] == best]
    sheets = list(dict.fromkeys(header.sheet for header in candidates))
    if len(sheets) > 1:
        raise ModelError(
            f"the table could be on sheet {brief(sheets[0])} or on sheet {brief(sheets[1])}; save "
            f"the one that is meant as a file of its own, or hide the others"
        )
    return min(candidates, key=lambda header: header.rows_above)


def _from_text(name: str, text: str, header: _Header) -> Table:
    top_rows = list(itertools.islice(_rows(text, header.separator), header.rows_above + 1))
    header_row, line_count = top_rows[-1]
    names = [cell.strip() for cell in header_row[: _width(header_row)]]
    body = "".join(text.split("\n", line_count)[line_count:])
    cells = _cells(body, header.separator, header.rows_above + 1, len(names), len(header_row))
    return Table(name, names, _without_footnotes(cells), header.separator)


def _cells(
    body: str, separator: str, rows_above: int, width: int, written_width: int = 0
) -> pd.DataFrame:
    """Return the rows that are not blank, indexed by their numbers in the file.

    Only `width` cells of a row may be filled, though the header had `written_width` in all.
    """
    room = max(width, written_width) + _SPARE_COLUMNS
    if room * body.count("\n") > MAX_CELLS:
        raise ModelError(f"it has more than the limit of {MAX_CELLS:,} cells")
    # A full row 0 fixes the width, and blank ones stand for those above the body.
    padding = separator.join(['""'] * room) + "\n" * (rows_above + 1)
    try:
        cells = pd.read_csv(
            io.BytesIO((padding + body).encode()),
            sep=separator,
            header=None,
            dtype="category",  # each distinct text is then held once
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) - 1), cause)  # for row 0
        raise ModelError(f"a row has too many cells or an open quote ({cause})") from None
    filled = (cells != "").to_numpy()
    too_long = filled[:, width:].any(axis=1)
    if too_long.any():
        raise ModelError(
            f"row {too_long.argmax()} has more cells than the header has names; "
            f"name every column, and put a cell that holds {separator!r} in quotes"
        )
    return cells.iloc[filled.any(axis=1), :width]


def _without_footnotes(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the notes that follow the table after a blank row, each alone in its first cell."""
    if cells.shape[1] < 2:
        return cells
    is_wide = (cells.iloc[:, 1:] != "").any(axis=1).to_numpy()
    last_wide = int(is_wide.nonzero()[0].max(initial=0))
    rows_before_blanks = last_wide + np.flatnonzero(np.diff(cells.index[last_wide:]) > 1)
    for before in rows_before_blanks:
        if _NOTE.fullmatch(cells.iloc[before + 1, 0].strip()[:200]):
            return cells.iloc[: before + 1]
    return cells


def _from_pandas(data: "pd.Series[Any] | pd.DataFrame") -> Table:
    """Return the data as a table. The index comes first, unless a column already has its name."""
    frame = data.to_frame(data.name or "") if isinstance(data, pd.Series) else data
    names = [
        range_text(name) if isinstance(name, pd.Period) else cell_text(name)
        for name in frame.columns
    ]
    cells = frame.reset_index(drop=True)
    levels = [str(name or "") for name in frame.index.names]
    if set(levels).isdisjoint(filter(None, names)):
        names = [*levels, *names]
        cells = pd.concat([frame.index.to_frame(index=False), cells], axis=1)
    cells = cells.set_axis(range(len(names)), axis=1).set_axis(range(1, len(cells) + 1))
    return Table(f"the {type(data).__name__}", names, cells, None)
