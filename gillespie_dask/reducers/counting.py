"""The compiled loops that look at every count of every replicate, when a task reduces them."""

import numpy as np

from gillespie_dask.jit.pointers import check_bounds
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import export, load
from gillespie_dask.typedefs import Ints, Shorts


class CountTable(Struct):
    """How often each cell has had each of `width` values from its origin on."""

    cells: int
    width: int
    origins: Ints
    table: Shorts  # (cell, width)
    room: int
    others: Ints  # (cell, room): the values that the table has no place for
    lengths: Ints  # of each cell's others
    rows: int
    block: Ints  # (row, cell)


class ZeroSearch(Struct):
    """A block of counts, and the place of the first zero along the times of each of its series."""

    rows: int
    times: int
    columns: int
    block: Ints  # (row, time, column)
    places: Ints  # (row, column)


@export
def _count(tally: CountTable) -> int:
    """Tally each value in the table, or list it among the others if the table has no place."""
    cells = tally.cells
    width = tally.width
    origins = tally.origins
    table = tally.table
    block = tally.block
    for row in range(tally.rows):
        for cell in range(cells):
            value = block[row * cells + cell]
            offset = value - origins[cell]
            if np.uint64(offset) < np.uint64(width):
                table[cell * width + offset] += 1
            elif value >= 0:
                tally.others[cell * tally.room + tally.lengths[cell]] = value
                tally.lengths[cell] += 1
    return 0


@export
def _search(search: ZeroSearch) -> int:
    """Find the first time at which each row and column is zero."""
    times = search.times
    columns = search.columns
    block = search.block
    for row in range(search.rows):
        for column in range(columns):
            first = row * times * columns + column
            time = 0
            while time < times and block[first + time * columns] != 0:
                time += 1
            search.places[row * columns + column] = time
    return 0


def count_block(table: CountTable, block: Ints) -> None:
    """Add a (row, cell) block to the table, leaving out negative values, which are missing.

    Each cell must have room for a whole block among its `others`.
    """
    table.rows = len(block)
    table.block = block
    load(_count).bind(table)()
    check_bounds()


def first_zeros(block: Ints) -> Ints:
    """Return the place of the first zero along the times of a (row, time, column) block.

    Where there is no zero, the place is the number of times.
    """
    rows, times, columns = block.shape
    places = np.empty((rows, columns), np.int64)
    job = ZeroSearch(rows=rows, times=times, columns=columns, block=block, places=places)
    load(_search).bind(job)()
    check_bounds()
    return places
