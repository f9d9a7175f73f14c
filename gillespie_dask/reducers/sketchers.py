"""`Sketcher`: turns (replicate, cell) blocks into a sketch, at about a nanosecond for a count."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.reducers.counting import CountTable, count_block
from gillespie_dask.reducers.sketches import Sketch, merge_sketches
from gillespie_dask.reducers.sums import MOST_VALUES, run_starts
from gillespie_dask.typedefs import Ints

_TABLE_ENTRIES = 2**22
_BUFFER_VALUES = 2**17
_LEAST_BUFFER_ROWS = 16
_CACHE_LINE = 16  # entries of the table


class Sketcher:
    """Builds a sketch from blocks of values.

    Counts near those of the first block are tallied in a table. All other values wait in a buffer,
    and are then sorted.

    A missing value is NaN, or a negative integer.
    """

    def __init__(self, first: NDArray[Any], rows: int, limit: int) -> None:
        """Prepare for `rows` rows in all, and a sketch of at most `limit` bins in each cell.

        The `first` block only sets the sizes, and is not added. No block may be longer.
        """
        cells = first.shape[1]
        self._limit = limit
        room = min(rows, max(len(first), _LEAST_BUFFER_ROWS, _BUFFER_VALUES // cells))
        self._buffer = np.empty((cells, room), first.dtype)
        self._lengths = np.zeros(cells, np.int64)
        self._table = self._table_for(first) if first.dtype.kind == "i" else None
        self._parts = [Sketch.empty(cells, first.dtype)]
        self._rows = 0  # in the table

    def add(self, block: NDArray[Any]) -> None:
        """Take in a (replicate, cell) block."""
        if self._lengths.max() + len(block) > self._buffer.shape[1]:
            self._sort_buffer()
        if self._rows + len(block) > MOST_VALUES:
            self._read_table()
        if self._table is None:
            start = self._lengths[0]
            self._buffer[:, start : start + len(block)] = block.T
            self._lengths += len(block)
        else:
            count_block(self._table, block)
        self._rows += len(block)

    def finish(self) -> Sketch:
        """Return the sketch of all the blocks that were added."""
        self._sort_buffer()
        self._read_table()
        return merge_sketches(self._parts, self._limit)

    def _table_for(self, first: Ints) -> CountTable:
        """Return an empty table that is centred on each cell's counts in the first block."""
        cells, room = self._buffer.shape
        low, high = np.maximum(first.min(0), 0), np.maximum(first.max(0), 0)
        width = min(2 * int((high - low).max()) + 64, max(1, _TABLE_ENTRIES // cells))
        if width > 2 * _CACHE_LINE:  # an odd number of lines, so that cells share no cache set
            width = (width // _CACHE_LINE | 1) * _CACHE_LINE
        return CountTable(
            cells=cells,
            width=width,
            origins=np.maximum(low + (high - low) // 2 - width // 2, 0),
            table=np.zeros(cells * width, np.int32),
            room=room,
            others=self._buffer,
            lengths=self._lengths,
        )

    def _sort_buffer(self) -> None:
        """Empty the buffer into a part of the sketch."""
        buffered = self._buffer[:, : self._lengths.max()]
        if self._table is not None:
            buffered[np.arange(buffered.shape[1]) >= self._lengths[:, None]] = -1
        buffered.sort()
        is_known = ~np.isnan(buffered) if self._table is None else buffered >= 0
        cells = np.repeat(np.arange(len(buffered)), is_known.sum(1))
        values = buffered[is_known] + 0  # the sum turns -0.0 into 0.0
        starts = run_starts(cells, values)
        self._keep(0, cells[starts], values[starts], np.diff(starts, append=len(values)))
        self._lengths[:] = 0

    def _read_table(self) -> None:
        """Empty the table into a part of the sketch, which also counts the rows added."""
        cells = values = counts = np.zeros(0, np.int64)
        if table := self._table:
            used = np.flatnonzero(table.table != 0)
            cells, offsets = np.divmod(used, table.width)
            values = table.origins[cells] + offsets
            counts = table.table[used].astype(np.int64)
            table.table[used] = 0
        self._keep(self._rows, cells, values.astype(self._buffer.dtype), counts)
        self._rows = 0

    def _keep(self, rows: int, cells: Ints, values: NDArray[Any], counts: Ints) -> None:
        """Add a part in which each of these cells has had its value so many times."""
        parts = self._parts
        parts.append(Sketch.of(np.full(len(self._buffer), rows), cells, values, counts))
        # Merging only once the new bins outnumber the old keeps the cost in proportion to them.
        if sum(len(part.bins.cells) for part in parts[1:]) > len(parts[0].bins.cells):
            self._parts = [merge_sketches(parts, self._limit)]
