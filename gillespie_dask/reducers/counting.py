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
    rows: int
    times: int
    columns: int
    block: Ints  # (row, time, column)
    places: Ints  # (row, column)


@export
def _count(job: CountTable) -> int:
    cells, width, origins, table, block = job.cells, job.width, job.origins, job.table, job.block
    for row in range(job.rows):
        for cell in range(cells):
            value = block[row * cells + cell]
            offset = value - origins[cell]
            if np.uint64(offset) < np.uint64(width):
                table[cell * width + offset] += 1
            elif value >= 0:
                job.others[cell * job.room + job.lengths[cell]] = value
                job.lengths[cell] += 1
    return 0


@export
def _search(job: ZeroSearch) -> int:
    times, columns, block = job.times, job.columns, job.block
    for row in range(job.rows):
        for column in range(columns):
            first, time = row * times * columns + column, 0
            while time < times and block[first + time * columns] != 0:
                time += 1
            job.places[row * columns + column] = time
    return 0


def count_block(table: CountTable, block: Ints) -> None:
    """A negative value is a missing one. Each cell must have room for a whole block of others."""
    table.rows, table.block = len(block), block
    load(_count).bind(table)()
    check_bounds()


def first_zeros(block: Ints) -> Ints:
    """Along the times of a (row, time, column) block; their number where there is none."""
    rows, times, columns = block.shape
    places = np.empty((rows, columns), np.int64)
    job = ZeroSearch(rows=rows, times=times, columns=columns, block=block, places=places)
    load(_search).bind(job)()
    check_bounds()
    return places
