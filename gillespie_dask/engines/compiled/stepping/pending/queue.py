"""What is pending on a path: a queue by time, in which any entry can be found and removed.

An entry keeps one *place* for as long as it is pending. The places are the leaves of a tournament
tree, in which each node holds the sooner of its two children. A change replays the matches from
its leaf to the root. Unlike a heap, that has no branch to mispredict, and moves no entry. A node
is one integer, a *key*: its high bits sort by the entry's time, and its low bits are the place.

An entry may belong to a *pool*: the individuals that stay in one species, or the firings of one
event that can be cancelled. A pool lists its entries' places, so one can be picked. Those lists
and the values of delayed events are the *details*, which a queue only keeps if they can be needed.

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
_FREE = -(2**62)  # the order at a free place is this plus the next free place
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
    if _has_room(launch, path, pool):
        place = _add(path.queue, time, cause, assignment, value, pool)
        _climb(path.queue, place, _key(path.queue, place))
        path.next_due = min(path.next_due, time)


@inline
def insert(queue: Queue, time: float, cause: int, pool: int) -> None:
    """Add a reaction's entry to the queue of a lane and to its pool, which must both have room.

    A replay has no branch to mispredict, so the processor can go on to the next lane meanwhile.
    """
    place = _add(queue, time, cause, NO_ASSIGNMENT, 0.0, pool)
    key = _key(queue, place)
    if queue.leaves > _LEAVES_IN_CACHE:
        _climb(queue, place, key)
    else:
        _replay(queue, place, key)


@inline
def _add(queue: Queue, time: float, cause: int, assignment: int, value: float, pool: int) -> int:
    """Write an entry at a free place, and return that place."""
    place = _take_place(queue)
    queue.size += 1
    _write(queue, place, time, cause, assignment, value, pool)
    return place


@inline
def append(
    launch: Launch, path: Path, time: float, cause: int, assignment: int, value: float, pool: int
) -> None:
    """Add an entry as `push` does, to a queue that has only been cleared and appended to.

    The tree is left as it is, so `build_tree` must follow the last entry.
    """
    queue = path.queue
    if _has_room(launch, path, pool):
        _write(queue, queue.size, time, cause, assignment, value, pool)
        queue.size += 1


@inline
def build_tree(path: Path) -> None:
    """Put all the entries that have been appended in order."""
    queue = path.queue
    if queue.size:
        queue.places_used = queue.size
        _fill_tree(queue, max(1 << 64 - leading_zeros(queue.size), FEWEST_LEAVES))
        path.next_due = first_time(queue)


@inline
def remove(path: Path, place: int, pool: int) -> None:
    """Take the entry at a place out of a path's queue and out of its pool."""
    take_out(path.queue, place, pool)
    path.next_due = first_time(path.queue)


@inline
def take_out(queue: Queue, place: int, pool: int) -> None:
    """Do what `remove` does to the queue itself."""
    _leave_pool(queue, place, pool)
    queue.size -= 1
    queue.entries[place].order = _FREE + queue.free_place
    queue.free_place = place
    _replay(queue, place, _empty_key(queue.leaves, place))
    _fetch_successor(queue, place)


@inline
def replace_first(queue: Queue, old_pool: int, time: float, cause: int, pool: int) -> None:
    """Remove the first entry and insert a reaction's, with one pass through the tree for both."""
    place = first_place(queue)
    _leave_pool(queue, place, old_pool)
    _write(queue, place, time, cause, NO_ASSIGNMENT, 0.0, pool)
    _replay(queue, place, _key(queue, place))
    _fetch_successor(queue, place)


@inline
def _write(
    queue: Queue, place: int, time: float, cause: int, assignment: int, value: float, pool: int
) -> None:
    """Write an entry at a place, and add it to its pool."""
    queue.sequence += 1
    entry = queue.entries[place]
    entry.time = time
    entry.order = cause << SEQUENCE_BITS | queue.sequence
    if queue.keeps_details:
        queue.details[place].assignment = assignment
        queue.details[place].value = value
    if pool != NONE:
        _join_pool(queue, place, queue.pools[pool])


@inline
def _join_pool(queue: Queue, place: int, pool: Pool) -> None:
    """Make the entry at a place the last member of a pool, which must have room for it."""
    if queue.keeps_details:
        queue.details[place].member = pool.size
        queue.members[pool.start + pool.size] = place
    pool.size += 1


@inline
def _leave_pool(queue: Queue, place: int, index: int) -> None:
    """Take the entry at a place out of its pool, if it has one. The last member fills the gap."""
    if index != NONE:
        pool = queue.pools[index]
        pool.size -= 1
        if queue.keeps_details:
            member = queue.details[place].member
            last = queue.members[pool.start + pool.size]
            queue.members[pool.start + member] = last
            queue.details[last].member = member


@inline
def first_time(queue: Queue) -> float:
    """Return the time of the entry that is due first, or infinity if there is none."""
    return queue.entries[first_place(queue)].time if queue.size else math.inf


@inline
def cause_at(queue: Queue, place: int) -> int:
    """Return the cause of the entry at a place."""
    return queue.entries[place].order >> SEQUENCE_BITS


@inline
def first_place(queue: Queue) -> int:
    """Return the place of the entry that is due first."""
    return int(queue.tree[_ROOT] & queue.leaves - 1)


@inline
def _key(queue: Queue, place: int) -> int:
    """Return the key of the entry at a place."""
    return _key_of(queue.entries[place].time, queue.leaves, place)


@inline
def _key_of(time: float, leaves: int, place: int) -> int:
    """Return the key for this time and place, in a tree with so many leaves."""
    bits = bits_of(time + 0.0)  # the sum turns -0.0 into 0.0
    ordered = bits ^ (bits >> 63 & _ALL_BUT_SIGN)
    return int(ordered & -leaves | place)


@inline
def _empty_key(leaves: int, place: int) -> int:
    """Return the key of an empty leaf. It comes after every time, and is close to no other key."""
    return _INFINITE_KEY + (place + 1) * leaves + place


@inline
def _sooner(queue: Queue, leaves: int, key: int, rival: int) -> int:
    """Return whichever of two keys is due first. If their high bits tie, the entries decide."""
    if likely(uint64(key ^ rival) >= uint64(leaves)):
        return min(key, rival)
    a, b = queue.entries[key & leaves - 1], queue.entries[rival & leaves - 1]
    return key if (a.time < b.time) | ((a.time == b.time) & (a.order < b.order)) else rival


@inline
def _climb(queue: Queue, place: int, key: int) -> None:
    """Put a new key in its leaf, and in each node above for as long as it wins."""
    tree = queue.tree
    leaves = queue.leaves
    node = leaves + place
    while node and _sooner(queue, leaves, key, tree[node]) == key:
        tree[node] = key
        node >>= 1


@inline
def _replay(queue: Queue, place: int, key: int) -> None:
    """Put a key in a leaf, replay the matches above it, and fetch the winner into the cache."""
    tree = queue.tree
    leaves = queue.leaves
    node = leaves + place
    tree[node] = key
    while node > _ROOT:
        key = _sooner(queue, leaves, key, tree[node ^ 1])
        node >>= 1
        tree[node] = key
    prefetch(queue.entries, key & leaves - 1)


@inline
def _fetch_successor(queue: Queue, place: int) -> None:
    """Fetch into the cache the entry that now leads the part of a large tree that lost `place`."""
    leaves = queue.leaves
    if leaves > _LEAVES_IN_CACHE:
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
        queue.free_place = queue.entries[place].order - _FREE
        return place
    if queue.places_used == queue.leaves:
        _fill_tree(queue, max(2 * queue.leaves, FEWEST_LEAVES))
    queue.places_used += 1
    return queue.places_used - 1


@jit
def _fill_tree(queue: Queue, leaves: int) -> None:
    """Build a tree with so many leaves. Every place that has been used must have an entry."""
    tree = queue.tree
    entries = queue.entries
    used = queue.places_used
    queue.leaves = leaves
    for place in range(used):
        tree[leaves + place] = _key_of(entries[place].time, leaves, place)
    for place in range(used, leaves):
        tree[leaves + place] = _empty_key(leaves, place)
    for node in range(leaves - 1, 0, -1):
        tree[node] = _sooner(queue, leaves, tree[2 * node], tree[2 * node + 1])


@inline
def has_room_at_hand(queue: Queue, pool: int) -> bool:
    """Return True if the queue and a pool, or NONE, have room for one more entry as they are."""
    is_listed = queue.keeps_details and pool != NONE
    if is_listed and queue.pools[pool].size == queue.pools[pool].capacity:
        return False
    return queue.size < queue.capacity


@inline
def _has_room(launch: Launch, path: Path, pool: int) -> bool:
    """Return True if there is room for one more entry, or can be. Else fail the path."""
    queue = path.queue
    if likely(has_room_at_hand(queue, pool)):
        return True
    if queue.size < queue.capacity and _move_pool(queue, queue.pools[pool]):
        return True
    queue.lacks_room = 1
    fail(launch, path, Kind.QUEUE_FULL, queue.size, 0.0)
    return False


@jit
def _move_pool(queue: Queue, pool: Pool) -> bool:
    """Move a full pool to twice the room, after all the others. Return False if there is none."""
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


@jit
def append_saved(launch: Launch, path: Path) -> None:
    """Append a path's saved entries to an empty queue with no details. Pools are left empty."""
    queue = path.queue
    saved = launch.saved
    count = launch.states.pending_count[path.row]
    if count > queue.capacity:
        fail(launch, path, Kind.QUEUE_FULL, count - 1, 0.0)
        return
    width = saved.width
    only_cause = saved.only_cause
    cell = saved.places[2 * path.row + 1]
    block = floats_at(saved.places[2 * path.row], cell + width * count)
    entries = queue.entries
    for place in range(count):
        cause = only_cause if width == TIME_ALONE else int(block[cell + 1])
        entries[place].time = block[cell]
        entries[place].order = cause << SEQUENCE_BITS | place
        cell += width
    queue.size = queue.sequence = count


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


@inline
def save_as_they_lie(launch: Launch, queue: Queue) -> None:
    """Write all the entries of a queue that keeps no details, in the order of their places."""
    saved = launch.saved
    block = floats_at(saved.block_address, saved.block_cells)
    entries = queue.entries
    width = saved.width
    cell = saved.used_cells
    end = cell + width * queue.size
    place = 0
    while cell < end:  # a free place is written too, and then written over, which saves a branch
        block[cell + width - 1] = entries[place].order >> SEQUENCE_BITS
        block[cell] = entries[place].time
        cell += width * (entries[place].order >= 0)
        place += 1
    saved.used_cells = end
