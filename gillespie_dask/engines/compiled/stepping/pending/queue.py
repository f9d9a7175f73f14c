"""What is pending on a path: a heap by time, in which any entry can be found and removed.

An entry may belong to a *pool*: the individuals that stay in one species, or the firings of one
event that can be cancelled. A pool lists its entries' places in the heap, so one can be picked.

Between two launches the entries lie in blocks of the bank's `Pending`.
"""

import math

from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Entry, Launch, Path, Pool, Queue
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import floats_at
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT, TIME_ALONE, WHOLE_ENTRY

_CHILDREN = 4  # they lie side by side, so a large heap misses the cache less than with two
SEQUENCE_BITS = 38  # an entry's order is its cause, and below that a count of the entries so far


@jit
def push(
    launch: Launch, path: Path, time: float, cause: int, assignment: int, value: float, pool: int
) -> None:
    """Add an entry to the heap and to its pool, or fail the path if the queue is full."""
    queue = path.queue
    if queue.size == queue.capacity or (pool != NONE and not _make_room(queue, queue.pools[pool])):
        fail(launch, path, Kind.QUEUE_FULL, queue.size, 0.0)
        return
    queue.size += 1
    queue.sequence += 1
    new = queue.entries[queue.size]
    new.time = time
    new.order = cause << SEQUENCE_BITS | queue.sequence
    new.assignment = assignment
    new.value = value
    new.pool = pool
    if pool != NONE:
        new.member = queue.pools[pool].size
        queue.pools[pool].size += 1
    _fill_hole(queue, queue.size - 1)
    path.next_due = queue.entries.time


@jit
def remove(path: Path, place: int) -> None:
    """Take the entry at a place in the heap out of the heap and out of its pool."""
    queue = path.queue
    entry = queue.entries[place]
    if entry.pool != NONE:  # its pool's last member takes its place there
        pool = queue.pools[entry.pool]
        pool.size -= 1
        last = queue.members[pool.start + pool.size]
        queue.members[pool.start + entry.member] = last
        queue.entries[last].member = entry.member
    queue.size -= 1
    if place < queue.size:
        _fill_hole(queue, place)
    path.next_due = queue.entries.time if queue.size else math.inf


@jit
def _fill_hole(queue: Queue, hole: int) -> None:
    """Move the entry that lies just past the heap into it, starting from an empty place."""
    entries = queue.entries
    size = queue.size
    moving = entries[size]
    while hole and _before(moving, entries[(hole - 1) // _CHILDREN]):
        _move(queue, entries[(hole - 1) // _CHILDREN], hole)
        hole = (hole - 1) // _CHILDREN
    while _CHILDREN * hole + 1 < size:
        child = first = _CHILDREN * hole + 1
        for other in range(first + 1, min(first + _CHILDREN, size)):
            child += (other - child) * _before(entries[other], entries[child])
        if not _before(entries[child], moving):
            break
        _move(queue, entries[child], hole)
        hole = child
    _move(queue, moving, hole)


@inline
def _before(a: Entry, b: Entry) -> bool:
    return (a.time < b.time) | ((a.time == b.time) & (a.order < b.order))


@inline
def _move(queue: Queue, entry: Entry, place: int) -> None:
    new = queue.entries[place]
    new.time = entry.time
    new.order = entry.order
    new.value = entry.value
    new.assignment = entry.assignment
    new.pool = entry.pool
    new.member = entry.member
    if entry.pool != NONE:
        queue.members[queue.pools[entry.pool].start + entry.member] = place


@inline
def _make_room(queue: Queue, pool: Pool) -> bool:
    """Make room for one more member of a pool, and return False if there is none.

    A full pool moves to twice the room, after all the others.
    """
    if pool.size < pool.capacity:
        return True
    capacity = 2 * pool.size + 2
    if queue.members_used + capacity > queue.members_capacity:
        return False
    for member in range(pool.size):
        queue.members[queue.members_used + member] = queue.members[pool.start + member]
    pool.start = queue.members_used
    pool.capacity = capacity
    queue.members_used += capacity
    return True


@inline
def saved_entry(launch: Launch, row: int, number: int) -> tuple[float, int, int, float]:
    """Return the time, the cause, the assignment and the value of one of a path's entries."""
    saved = launch.saved
    cell = saved.places[2 * row + 1] + saved.width * number
    block = floats_at(saved.places[2 * row], cell + saved.width)
    if saved.width == WHOLE_ENTRY:
        return block[cell], int(block[cell + 1]), int(block[cell + 2]), block[cell + 3]
    cause = saved.only_cause if saved.width == TIME_ALONE else int(block[cell + 1])
    return block[cell], cause, NO_ASSIGNMENT, 0.0


@inline
def begin_saving(launch: Launch, row: int, entries: int) -> bool:
    """Make the next entries that are saved those of a path. Return False if they would not fit."""
    saved = launch.saved
    if saved.used_cells + saved.width * entries > saved.block_cells:
        return False
    saved.places[2 * row] = saved.block_address
    saved.places[2 * row + 1] = saved.used_cells
    return True


@inline
def save_entry(launch: Launch, time: float, cause: int, assignment: int, value: float) -> None:
    """Write an entry to the launch's block, in as few cells as the bank's entries have."""
    saved = launch.saved
    block = floats_at(saved.block_address, saved.block_cells)
    cell = saved.used_cells
    block[cell] = time
    if saved.width != TIME_ALONE:
        block[cell + 1] = cause
    if saved.width == WHOLE_ENTRY:
        block[cell + 2] = assignment
        block[cell + 3] = value
    saved.used_cells += saved.width
