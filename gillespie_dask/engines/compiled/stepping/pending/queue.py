"""What is pending on a path: a queue by time, in which any entry can be found and removed.

An entry keeps one *place* for as long as it is pending. The places are the leaves of a tournament
tree, in which each node holds the sooner of its two children. A change replays the matches from
its leaf to the root. Unlike a heap, that has no branch to mispredict, and moves no entry. A node
is one integer, a *key*: its high bits sort by the entry's time, and its low bits are the place.

An entry may belong to a *pool*: the individuals that stay in one species, or the firings of one
event that can be cancelled. A pool lists its entries' places, so one can be picked.

Between two launches the entries lie in blocks of the bank's `Pending`.
"""

import math

from numpy import uint64

from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Launch, Path, Pool, Queue
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import bits_of, floats_at, leading_zeros, likely, prefetch
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT, TIME_ALONE, WHOLE_ENTRY

SEQUENCE_BITS = 38  # an entry's order is its cause, and below that a count of the entries so far
FEWEST_LEAVES = 64
_ROOT = 1  # the children of node n are 2n and 2n + 1
_ALL_BUT_SIGN = 2**63 - 1
_INFINITE_KEY = 0x7FF0_0000_0000_0000
_LEAVES_IN_CACHE = 1024
_FORESEEN = 8  # in a larger tree, an entry is fetched about so many removals before its own
_COLD_LEVELS = 5  # those of its levels, from the leaves up, that are then fetched too


@inline
def clear(queue: Queue) -> None:
    """Forget all the entries."""
    queue.size = queue.sequence = queue.members_used = 0
    queue.leaves = queue.places_used = 0
    queue.free_place = NONE


@inline
def push(
    launch: Launch, path: Path, time: float, cause: int, assignment: int, value: float, pool: int
) -> None:
    """Add an entry to the queue and to its pool, or fail the path if the queue is full."""
    queue = path.queue
    if queue.size == queue.capacity or (pool != NONE and not _make_room(queue, queue.pools[pool])):
        fail(launch, path, Kind.QUEUE_FULL, queue.size, 0.0)
        return
    place = _take_place(queue)
    queue.size += 1
    queue.sequence += 1
    new = queue.entries[place]
    new.time = time
    new.order = cause << SEQUENCE_BITS | queue.sequence
    new.assignment = assignment
    new.value = value
    new.pool = pool
    if pool != NONE:
        members = queue.pools[pool]
        new.member = members.size
        queue.members[members.start + members.size] = place
        members.size += 1
    _climb(queue, place)
    path.next_due = min(path.next_due, time)


@inline
def remove(path: Path, place: int) -> None:
    """Take the entry at a place out of the queue and out of its pool."""
    queue = path.queue
    entry = queue.entries[place]
    if entry.pool != NONE:  # its pool's last member takes its place there
        pool = queue.pools[entry.pool]
        pool.size -= 1
        last = queue.members[pool.start + pool.size]
        queue.members[pool.start + entry.member] = last
        queue.entries[last].member = entry.member
    queue.size -= 1
    entry.member = queue.free_place
    queue.free_place = place
    _replay(queue, place)
    path.next_due = queue.entries[first_place(queue)].time if queue.size else math.inf
    if queue.leaves > _LEAVES_IN_CACHE:
        _fetch_successor(queue, place)


@inline
def first_place(queue: Queue) -> int:
    """Return the place of the entry that is due first."""
    return int(queue.tree[_ROOT] & queue.leaves - 1)


@inline
def first_cause(queue: Queue) -> int:
    """Return the cause of the entry that is due first."""
    return queue.entries[first_place(queue)].order >> SEQUENCE_BITS


@inline
def _key(queue: Queue, place: int) -> int:
    """Return the key of the entry at a place."""
    bits = bits_of(queue.entries[place].time + 0.0)  # the sum turns -0.0 into 0.0
    ordered = bits ^ (bits >> 63 & _ALL_BUT_SIGN)
    return int(ordered & -queue.leaves | place)


@inline
def _empty_key(queue: Queue, place: int) -> int:
    """Return the key of an empty leaf. It comes after every time, and is close to no other key."""
    return _INFINITE_KEY + (place + 1) * queue.leaves + place


@inline
def _sooner(queue: Queue, leaves: int, key: int, rival: int) -> int:
    """Return whichever of two keys is due first. If their high bits tie, the entries decide."""
    if likely(uint64(key ^ rival) >= uint64(leaves)):
        return min(key, rival)
    a, b = queue.entries[key & leaves - 1], queue.entries[rival & leaves - 1]
    return key if (a.time < b.time) | ((a.time == b.time) & (a.order < b.order)) else rival


@inline
def _climb(queue: Queue, place: int) -> None:
    """Put a new entry in its leaf, and in each node above for as long as it wins."""
    tree = queue.tree
    leaves = queue.leaves
    key = _key(queue, place)
    node = leaves + place
    while node and _sooner(queue, leaves, key, tree[node]) == key:
        tree[node] = key
        node >>= 1


@inline
def _replay(queue: Queue, place: int) -> None:
    """Empty a leaf, and replay the matches above it."""
    tree = queue.tree
    leaves = queue.leaves
    node = leaves + place
    key = tree[node] = _empty_key(queue, place)
    while node > _ROOT:
        key = _sooner(queue, leaves, key, tree[node ^ 1])
        node >>= 1
        tree[node] = key


@inline
def _fetch_successor(queue: Queue, place: int) -> None:
    """Fetch into the cache the entry that now leads the part of the tree which lost `place`."""
    leaves = queue.leaves
    part = (leaves + place) * _FORESEEN >> 63 - leading_zeros(leaves)
    successor = queue.tree[part] & leaves - 1
    prefetch(queue.entries, successor)
    for level in range(_COLD_LEVELS):
        prefetch(queue.tree, leaves + successor >> level)


@inline
def _take_place(queue: Queue) -> int:
    """Return a free place. The last to be freed is taken first, since it is still in the cache."""
    place = queue.free_place
    if place != NONE:
        queue.free_place = queue.entries[place].member
        return place
    if queue.places_used == queue.leaves:
        _widen(queue)
    queue.places_used += 1
    return queue.places_used - 1


@jit
def _widen(queue: Queue) -> None:
    """Build a tree with twice as many leaves. Every place of the old one has an entry."""
    tree = queue.tree
    leaves = queue.leaves = max(2 * queue.leaves, FEWEST_LEAVES)
    for place in range(leaves):
        is_used = place < queue.places_used
        tree[leaves + place] = _key(queue, place) if is_used else _empty_key(queue, place)
    for node in range(leaves - 1, 0, -1):
        tree[node] = _sooner(queue, leaves, tree[2 * node], tree[2 * node + 1])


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
