"""Makes the tables for the Jacobian of a tape, and for the sparse factors of Newton's matrix.

The Jacobian only steers Newton's iteration, so an entry that it lacks costs steps, not accuracy.
The order of elimination is fixed here, and shapes the rounding, so it is not left to a library.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.methods.hybrid.structures import Jacobian, Link, System
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.table_rows import Tables
from gillespie_dask.expressions.functions import FUNCTIONS
from gillespie_dask.expressions.vectors import edges_of, joined, ranges
from gillespie_dask.jit.structs import copy_of, table
from gillespie_dask.typedefs import Ints

# With more variables than this, a sum that reads more than the next of them counts as constant. A
# total that every node reads would else make the Jacobian dense.
_MOST_DENSE = 400
_LONGEST_SUM = 128
# If factorising would take more operations than this, as in a large random network, the factors
# keep only the entries that the matrix itself has.
_MOST_OPERATIONS = 10**8
_JUMPING = [
    *(ops.LESS, ops.AT_MOST, ops.EQUAL, ops.UNEQUAL, ops.AND, ops.OR, ops.NOT),
    *(ops.OPCODES[name] for name, function in FUNCTIONS.items() if function.jumps),
]


class _Gradients(NamedTuple):
    """The variables that each slot of a tape depends on. Each such pair is an *entry*."""

    firsts: Ints  # by slot
    counts: Ints
    variables: Ints  # by entry
    links: Ints  # three rows, for the fields of `Link`


def jacobian_tables(
    tables: Tables, system: System, levels: Sequence[NDArray[np.int32]]
) -> Jacobian:
    """Return the tables for the moving tape, which has these levels, with no memory for values."""
    size = int(system.size)
    gradients = _gradients(tables, levels)
    rate_slots = system.first_rate + np.arange(size)
    counts = gradients.counts[rate_slots]
    entries = ranges(gradients.firsts[rate_slots], counts)
    rows = np.repeat(np.arange(size), counts)
    columns = gradients.variables[entries]

    pairs = list(zip(rows.tolist(), columns.tolist(), strict=True))
    count = int(tables.variable_count)
    among_variables = [(row, column) for row, column in pairs if row < count]
    order, filled = _eliminated(count, among_variables) or _with_no_fill(count, among_variables)
    # No rate reads the other components, so they go first and fill nothing in. They have no say in
    # the order, or what is recorded would change the rounding.
    components = np.append(np.arange(count, size), order)
    filled += [{row} for row in range(count, size)]
    for row, column in pairs:
        filled[row].add(column)
    row_of = components.argsort()
    lengths = np.array([len(row) for row in filled])
    keys = np.repeat(row_of * size, lengths) + row_of[joined([np.array([*row]) for row in filled])]
    keys.sort()
    sources = np.full(len(keys), len(gradients.variables))
    sources[keys.searchsorted(row_of[rows] * size + row_of[columns])] = entries
    return Jacobian(
        instruction_count=sum(map(len, levels)),
        links=table(Link, gradients.links),
        link_count=gradients.links.shape[1],
        gradient_count=len(gradients.variables),
        sources=sources,
        components=components,
        row_of=row_of,
        row_edges=edges_of(lengths[components]),
        diagonals=keys.searchsorted(np.arange(size) * (size + 1)),
        columns=components[keys % size],
    )


def with_memory(tables: Jacobian) -> Jacobian:
    """Return the same tables, with memory of their own for one path's values."""
    jacobian = copy_of(tables)
    jacobian.slopes = np.zeros(3 * tables.instruction_count)
    jacobian.gradient = np.zeros(tables.gradient_count + 1)
    jacobian.entries = np.zeros(len(tables.sources))
    jacobian.row = np.zeros(len(tables.components))
    return jacobian


def _gradients(tables: Tables, levels: Sequence[NDArray[np.int32]]) -> _Gradients:
    """Follow the variables up the levels of a tape, and note each use of the chain rule."""
    count = int(tables.variable_count)
    firsts, counts = np.zeros((2, tables.slot_count), np.int64)
    firsts[tables.variable_slots] = np.arange(count)
    counts[tables.variable_slots] = 1
    variables = np.arange(count)
    links = [np.zeros((3, 0), np.int64)]
    first_instruction = 0
    for level in levels:
        operations, targets = level[:, :2].T.astype(np.int64)
        operands = level[:, 2:]
        has_slope = ~np.isin(operations, _JUMPING)[:, None] & (operands != targets[:, None])
        has_slope[operations == ops.CHOOSE, 0] = False
        lengths = (counts[operands] * has_slope).ravel()
        slopes = np.repeat(np.arange(len(lengths)), lengths)
        sources = ranges(firsts[operands].ravel(), lengths)
        keys = targets[slopes // 3] * count + variables[sources]
        keys, places = np.unique(keys, return_inverse=True)
        links.append(np.array([len(variables) + places, 3 * first_instruction + slopes, sources]))
        slots, starts, sizes = np.unique(
            keys // max(count, 1), return_index=True, return_counts=True
        )
        is_left_out = (sizes > _LONGEST_SUM) & (count > _MOST_DENSE) & (level is not levels[-1])
        firsts[slots] = len(variables) + starts
        counts[slots] = np.where(is_left_out, 0, sizes)
        variables = np.append(variables, keys % max(count, 1))
        first_instruction += len(level)
    return _Gradients(firsts, counts, variables, np.hstack(links))


def _eliminated(size: int, pairs: list[tuple[int, int]]) -> tuple[Ints, list[set[int]]] | None:
    """Return an order of elimination, and each row's columns once the matrix has filled in.

    The pivots are on the diagonal, and the next is that with the least work (Markowitz's rule).
    Return None if that takes too many operations. `pairs` has the row and the column of each entry.
    """
    in_row: list[set[int]] = [set() for _ in range(size)]
    in_column: list[set[int]] = [set() for _ in range(size)]
    for row, column in pairs:
        if row != column:
            in_row[row].add(column)
            in_column[column].add(row)
    filled = [{row} for row in range(size)]

    def work(pivot: int) -> int:
        return len(in_row[pivot]) * len(in_column[pivot])

    waiting = [(work(pivot), pivot) for pivot in range(size)]
    heapq.heapify(waiting)
    order: dict[int, None] = {}
    operations_left = _MOST_OPERATIONS
    while waiting:
        operations, pivot = heapq.heappop(waiting)
        if pivot in order or operations != work(pivot):  # it has been listed again since
            continue
        if operations * (size - len(order)) > 3 * operations_left:  # as if the rest were dense
            return None
        order[pivot] = None
        operations_left -= operations
        right = in_row[pivot]
        below = in_column[pivot]
        filled[pivot] |= right
        for row in below:
            filled[row].add(pivot)
            in_row[row] |= right
            in_row[row] -= {pivot, row}
        for column in right:
            in_column[column] |= below
            in_column[column] -= {pivot, column}
        for neighbour in right | below:
            heapq.heappush(waiting, (work(neighbour), neighbour))
    return np.array(list(order), np.int64), filled


def _with_no_fill(size: int, pairs: list[tuple[int, int]]) -> tuple[Ints, list[set[int]]]:
    """Return an order of elimination, with the longest rows last, and each row's own columns."""
    filled = [{row} for row in range(size)]
    for row, column in pairs:
        filled[row].add(column)
    return np.argsort([len(row) for row in filled], kind="stable"), filled
