"""What is pending on a path: a heap by time, in which any entry can be found and removed.

An entry may belong to a *pool*: the individuals that stay in one species, or the firings of one
event that can be cancelled. A pool lists its entries' places in the heap, so one can be picked.
"""

import math

from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Entry, Job, Path, Pool, Queue
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.problem.failures.faults import Kind

_CHILDREN = 4  # they lie side by side, so a large heap misses the cache less than with two
SEQUENCE_BITS = 38  # an entry's order is its cause, and below that a count of the entries so far


@jit
def push(
    job: Job, path: Path, time: float, cause: int, assignment: int, value: float, pool: int
) -> None:
    queue = path.queue
    if queue.size == queue.capacity or (pool != NONE and not _make_room(queue, queue.pools[pool])):
        fail(job, path, Kind.QUEUE_FULL, queue.size, 0.0)
        return
    queue.size += 1
    queue.sequence += 1
    new = queue.entries[queue.size]
    new.time, new.order = time, cause << SEQUENCE_BITS | queue.sequence
    new.assignment, new.value, new.pool = assignment, value, pool
    if pool != NONE:
        new.member = queue.pools[pool].size
        queue.pools[pool].size += 1
    _fill_hole(queue, queue.size - 1)
    path.next_due = queue.entries.time


@jit
def remove(path: Path, place: int) -> None:
    queue = path.queue
    entry = queue.entries[place]
    if entry.pool != NONE:  # its pool's last member takes its place there
        pool = queue.pools[entry.pool]
        pool.size -= 1
        last = queue.members[pool.start + entry.member] = queue.members[pool.start + pool.size]
        queue.entries[last].member = entry.member
    queue.size -= 1
    if place < queue.size:
        _fill_hole(queue, place)
    path.next_due = queue.entries.time if queue.size else math.inf


@jit
def _fill_hole(queue: Queue, hole: int) -> None:
    """Move the entry that lies just past the heap into it, starting from an empty place."""
    entries, size = queue.entries, queue.size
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
    new.time, new.order, new.value = entry.time, entry.order, entry.value
    new.assignment, new.pool, new.member = entry.assignment, entry.pool, entry.member
    if entry.pool != NONE:
        queue.members[queue.pools[entry.pool].start + entry.member] = place


@inline
def _make_room(queue: Queue, pool: Pool) -> bool:
    """For one more member. A full pool moves to twice the room, after all the others."""
    if pool.size < pool.capacity:
        return True
    capacity = 2 * pool.size + 2
    if queue.members_used + capacity > queue.members_capacity:
        return False
    for member in range(pool.size):
        queue.members[queue.members_used + member] = queue.members[pool.start + member]
    pool.start, pool.capacity = queue.members_used, capacity
    queue.members_used += capacity
    return True
