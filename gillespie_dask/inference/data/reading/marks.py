"""What a cell of data holds: a number, nothing, a dash, or a limit such as `<5` or `>20`."""

import re

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import BadCell
from gillespie_dask.inference.data.cells import LIMIT_SIGNS, Mark
from gillespie_dask.model.tables.table import Table, is_dash, is_empty

# The CDC's marks for unavailable, not reportable, not notifiable and not published, and those of
# statistical offices. A mark for a suppressed count is not among them: it says that it was small.
_UNAVAILABLE = ("U", "N", "NN", "NP", "..", "...", "…", ":", "[x]", "[z]", "n.a.")
_SUPPRESSED = re.compile(r"\*+|\[c\]|suppressed|(<=|≤) ?\d+|\d+ ?[-–] ?\d+", re.IGNORECASE)
_AT_LEAST = re.compile(r"(>=|≥) ?\d+|\d+ ?\+")


def marks_of(table: Table, column: int) -> NDArray[np.int8]:
    """Return for each row the `Mark` of its cell.

    The CDC's NNDSS leaves a zero empty, and puts its dash in a column such as "Cases, flag".
    """
    marks = _written_marks(table, column)
    name = table.header[column]
    for flags in {table.find(f"{name}, flag"), table.find(f"{name} flag")}:
        if flags is not None:
            marks[(marks == Mark.EMPTY) & (_written_marks(table, flags) == Mark.DASH)] = Mark.DASH
    return marks


def refuse_other_limits(table: Table, column: int) -> None:
    """Refuse the marks for a count that was withheld or capped, other than `<5` and `>20`."""
    if table.is_numeric(column):
        return
    with table.texts([column], may_be_empty=True) as (_, texts):
        for place, text in enumerate(texts):
            if _SUPPRESSED.fullmatch(text):
                raise BadCell(
                    place,
                    "is no number; write a count that was withheld as a limit, such as <5 for "
                    "0 to 4, or leave the cell empty if nothing is known",
                )
            if _AT_LEAST.fullmatch(text):
                raise BadCell(place, "is no number; write a limit such as >19 for 20 or more")


def _written_marks(table: Table, column: int) -> NDArray[np.int8]:
    if table.is_numeric(column):
        return np.where(table.cells[column].isna(), Mark.EMPTY, Mark.NUMBER).astype(np.int8)
    codes, texts = table.distinct([column])
    return np.array([_mark(text) for text in texts], np.int8).take(codes)


def _mark(text: str) -> Mark:
    if is_empty(text) or text in _UNAVAILABLE:
        return Mark.EMPTY
    if is_dash(text):
        return Mark.DASH
    if re.match(r"[<>]\s*[\d.,]", text):
        return Mark.BELOW if text.startswith("<") else Mark.ABOVE
    return Mark.NUMBER


def number_in(text: str) -> str | None:
    """Return the part of a cell that must be a number, or None if it has none."""
    mark = _mark(text)
    if mark in (Mark.EMPTY, Mark.DASH):
        return None
    return text.removeprefix(LIMIT_SIGNS.get(mark, "")).lstrip()
