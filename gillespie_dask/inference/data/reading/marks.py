"""What a cell of data holds: a number, nothing, a dash, or a limit such as `<5`."""

import re

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.inference.data.cells import Mark
from gillespie_dask.model.tables.table import Table, is_dash, is_empty


def marks_of(table: Table, column: int) -> NDArray[np.int8]:
    """Return for each row the `Mark` of its cell."""
    if table.is_numeric(column):
        return np.where(table.cells[column].isna(), Mark.EMPTY, Mark.NUMBER).astype(np.int8)
    codes, texts = table.distinct([column])
    return np.array([_mark(text) for text in texts], np.int8).take(codes)


def _mark(text: str) -> Mark:
    if is_empty(text):
        return Mark.EMPTY
    if is_dash(text):
        return Mark.DASH
    return Mark.BELOW if re.match(r"<\s*[\d.,]", text) else Mark.NUMBER


def number_in(text: str) -> str | None:
    """Return the part of a cell that must be a number, or None if it has none."""
    return None if is_empty(text) or is_dash(text) else text.removeprefix("<").lstrip() or text
