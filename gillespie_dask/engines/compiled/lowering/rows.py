"""Gathers the rows of a table, which come one at a time or a family at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.expressions.vectors import Each, edges_of
from gillespie_dask.typedefs import Ints


class Rows:
    """A table of integers that is being built, with `count` rows so far."""

    def __init__(self, width: int, dtype: type = np.int64) -> None:
        self._width = width
        self._dtype = dtype
        self._blocks: list[NDArray[Any]] = []
        self._single: list[Sequence[Any]] = []
        self.count = 0

    def add(self, *cells: Each) -> None:
        """Add a row for each element of the cells that are arrays, or one row if none is."""
        size = next((len(cell) for cell in cells if isinstance(cell, np.ndarray)), None)
        if size is None:
            self.add_single([cells])
            return
        block: NDArray[Any] = np.empty((size, self._width), self._dtype)
        for column, cell in enumerate(cells):
            block[:, column] = cell
        self.add_block(block)

    def add_single(self, rows: Sequence[Sequence[Any]]) -> None:
        """Add rows that hold plain numbers."""
        self._single += rows
        self.count += len(rows)

    def add_block(self, block: NDArray[Any]) -> None:
        """Add the rows of an array."""
        self._close()
        self._blocks.append(block)
        self.count += len(block)

    def array(self) -> NDArray[Any]:
        """Return all the rows as one array."""
        self._close()
        if len(self._blocks) != 1:
            none: NDArray[Any] = np.zeros((0, self._width), self._dtype)
            self._blocks = [np.concatenate([none, *self._blocks])]
        return self._blocks[0]

    def by_first(self, count: int) -> tuple[Ints, NDArray[Any]]:
        """Return where the rows of each of `count` keys begin, and the other columns in order.

        The first column is the key, and rows with the same one keep their order.
        """
        keys, *columns = self.array().T
        order = keys.argsort(kind="stable")
        ordered: NDArray[Any] = np.empty((len(columns), len(keys)), self._dtype)
        for column, into in zip(columns, ordered, strict=True):
            column.take(order, out=into)
        return edges_of(np.bincount(keys, minlength=count)), ordered

    def _close(self) -> None:
        """Turn the single rows that have gathered into a block."""
        if self._single:
            self._blocks.append(np.array(self._single, self._dtype))
            self._single = []
