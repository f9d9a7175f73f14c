"""The memory for the queue of the path that is being computed."""

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import LAW_SIZE, TABLE_SIZE
from gillespie_dask.engines.compiled.stepping.pending.queue import FEWEST_LEAVES
from gillespie_dask.engines.compiled.structures import (
    Cohort,
    CohortList,
    Entry,
    Pool,
    Queue,
)
from gillespie_dask.engines.compiled.table_rows import StayRow, Tables
from gillespie_dask.errors import TooLargeError
from gillespie_dask.jit.structs import rows_of
from gillespie_dask.problem.rules import MAX_PENDING
from gillespie_dask.problem.state.pending_entries import Pending
from gillespie_dask.typedefs import Ints

# A path starts again after each growth, and memory costs nothing until it is written to.
_FIRST_CAPACITY = 4096
_GROWTH = 8
_NEAR_STEPS = 256
_MOST_RINGS = 4096
_ENTRY_BYTES = 88  # with its part of the tree, and its places among the members of a pool


class QueueMemory:
    """Holds a `Queue` as `struct`, and enlarges it when a kernel finds it full."""

    def __init__(self, tables: Tables, pending: Pending) -> None:
        self._tables = tables
        self._pending = pending
        completions = tables.first_event - tables.channel_count
        lists = CohortList(completions)
        near_steps = 0
        if tables.in_steps and 0 < completions <= _MOST_RINGS:
            near_steps = _NEAR_STEPS
            lists.ring = np.zeros((completions, near_steps), np.int64)
        if completions and rows_of(tables.drawn_values).is_tabulated.any():
            lists.law = np.zeros((completions, LAW_SIZE))
            lists.table = np.zeros((completions, TABLE_SIZE))
        self.struct = Queue(
            pools=Pool(tables.pool_count),
            near_steps=near_steps,
            lists=lists,
            laws=np.zeros(LAW_SIZE * (completions + 1)),
            waits=StayRow(completions + 1),
        )

    def grow(self, size: int, counts: Ints) -> bool:
        """Make more room for a queue that was full with `size` entries, at these counts.

        Return False if the path needs more than the limit.
        """
        queue = self.struct
        needed = max(size + 1, self._stays_among(counts))
        if needed > MAX_PENDING:
            return False
        if needed > queue.capacity:
            queue.capacity = self._capacity_for(needed, max(_GROWTH * size, 2 * needed))
            queue.entries = Entry(queue.capacity)
            queue.tree = np.empty(max(4 * queue.capacity, 2 * FEWEST_LEAVES), np.int64)
            queue.cohorts = Cohort(queue.capacity)
            queue.members_capacity = max(queue.members_capacity, 4 * queue.capacity)
        else:
            queue.members_capacity *= _GROWTH
        queue.members = np.empty(queue.members_capacity, np.int64)
        return True

    def _stays_among(self, counts: Ints) -> int:
        """Return the number of individuals that each need an entry."""
        tables = self._tables
        if tables.in_steps or not tables.stay_pool_count:
            return 0
        return int(sum(counts[rows_of(tables.pools).species].tolist()))

    def _capacity_for(self, needed: int, ample: int) -> int:
        """Return the ample capacity, or else less if the machine's memory has no room for it."""
        try:
            return self._checked(max(ample, _FIRST_CAPACITY))
        except TooLargeError:
            return self._checked(needed + needed // 4)

    def _checked(self, capacity: int) -> int:
        """Return the capacity, cut to the limit. Raise if the machine has no room for it."""
        capacity = min(capacity, MAX_PENDING)
        self._pending.check_room_for(_ENTRY_BYTES * capacity)
        return capacity
