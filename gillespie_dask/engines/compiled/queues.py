"""The memory for the queues of the paths that are being computed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import LAW_SIZE, TABLE_SIZE
from gillespie_dask.distributions.samplers.stages import MOST_STAGES, SHARES_SIZE
from gillespie_dask.engines.compiled.stepping.pending.queue import FEWEST_LEAVES
from gillespie_dask.engines.compiled.structures import (
    Cohort,
    CohortList,
    Entry,
    EntryDetails,
    Path,
    Pool,
    Queue,
    Stages,
)
from gillespie_dask.engines.compiled.table_rows import NONE, StayRow, Tables
from gillespie_dask.errors import TooLargeError
from gillespie_dask.jit.structs import pointers_to_parts, rows_of
from gillespie_dask.problem.rules import MAX_PENDING
from gillespie_dask.problem.state.pending_entries import Pending
from gillespie_dask.problem.state.states import STREAM_WORDS
from gillespie_dask.typedefs import Ints

# A path starts again after each growth, and memory costs nothing until it is written to.
_FIRST_CAPACITY = 4096
_MOST_FORESEEN = 2**17
_GROWTH = 8
_NEAR_STEPS = 256
_MOST_RINGS = 4096
_PADDING = 72  # items after each queue's share, so that the shares use different sets of the cache
_ENTRY_BYTES = 80  # with its part of the tree, and its places among the members of a pool


class QueueMemory:
    """Holds some `Queue`s as `struct`, and enlarges them when a kernel finds them full."""

    def __init__(self, tables: Tables, pending: Pending, count: int = 1) -> None:
        self._tables = tables
        self._pending = pending
        self._count = count
        completions = tables.first_event - tables.channel_count
        parts: dict[str, Any] = {"pools": Pool(count * tables.pool_count)}
        self.struct = Queue(count)
        if tables.in_steps and completions:
            parts["lists"] = self._cohort_lists(completions)
            parts["laws"] = np.zeros((count, LAW_SIZE * (completions + 1)))
            parts["waits"] = StayRow(count * (completions + 1))
        if tables.in_steps and (rows_of(tables.pools).staged_draw != NONE).any():
            pools = count * tables.stay_pool_count
            sizes = np.zeros((pools, MOST_STAGES + 1))
            parts["stages"] = Stages(pools, sizes=sizes, shares=np.zeros((pools, SHARES_SIZE)))
            parts["spare_sizes"] = np.zeros((count, MOST_STAGES + 1))
            parts["spare_stream"] = np.zeros((count, STREAM_WORDS), np.uint64)
        # The kernels hold bare pointers, so these keep the memory alive.
        self._fixed_parts = parts
        self._grown_parts: dict[int, object] = {}  # by queue
        self._share_out(parts, range(count))

    def _cohort_lists(self, completions: int) -> CohortList:
        """Return a list for each completion in each queue."""
        count = self._count * completions
        lists = CohortList(count)
        if completions <= _MOST_RINGS:
            self.struct.near_steps = _NEAR_STEPS
            lists.ring = np.zeros((count, _NEAR_STEPS + _PADDING), np.int64)
        if rows_of(self._tables.drawn_values).is_tabulated.any():
            lists.law = np.zeros((count, LAW_SIZE))
            lists.table = np.zeros((count, TABLE_SIZE))
        return lists

    def _share_out(self, parts: Mapping[str, Any], queues: Sequence[int]) -> None:
        """Point each of these queues at its own share of each part."""
        for name, whole in parts.items():
            rows_of(self.struct)[name][queues] = pointers_to_parts(whole, len(queues))

    def give_to(self, paths: Path, first: int = 0) -> None:
        """Give each of the paths a queue of its own, from the queue numbered `first` on."""
        rows = rows_of(paths)
        rows.queue = pointers_to_parts(self.struct, self._count)[first : first + len(rows)]

    def entries_needed(self, size: int, counts: Ints) -> int:
        """Return the least room for a queue that was full with `size` entries, at these counts."""
        return max(size + 1, self._stays_among(counts))

    def grow(self, size: int, counts: Ints, queues: Sequence[int] = (0,)) -> bool:
        """Empty these queues, and make more room, since one was full with `size` entries.

        `counts` are those of its path. Return False if that needs more than the limit.
        """
        needed = self.entries_needed(size, counts)
        if needed > MAX_PENDING:
            return False
        queues = list(queues)
        rows = rows_of(self.struct)
        capacity = int(rows.capacity[queues].max())
        members = int(rows.members_capacity[queues].max())
        if needed > capacity:
            ample = max(_GROWTH * size, 2 * needed, self.entries_foreseen(counts))
            capacity = self._capacity_for(needed, ample, len(queues))
            members = max(members, 4 * capacity)
        else:
            members *= _GROWTH
        nodes = max(4 * capacity, 2 * FEWEST_LEAVES)
        parts = {
            "entries": Entry(len(queues) * (capacity + _PADDING)),
            "details": EntryDetails(len(queues) * (capacity + _PADDING)),
            "tree": np.empty((len(queues), nodes + _PADDING), np.int64),
            "members": np.empty((len(queues), members + _PADDING), np.int64),
            "cohorts": Cohort(len(queues) * capacity * self._tables.in_steps),
        }
        self._share_out(parts, queues)
        self._grown_parts |= dict.fromkeys(queues, parts)
        rows.capacity[queues] = capacity
        rows.members_capacity[queues] = members
        return True

    def _stays_among(self, counts: Ints) -> int:
        """Return the number of individuals that each need an entry."""
        tables = self._tables
        if tables.in_steps or not tables.stay_pool_count:
            return 0
        return int(sum(counts[rows_of(tables.pools).species].tolist()))

    def entries_foreseen(self, counts: Ints) -> int:
        """Return the room to make beforehand, since everyone may come to stay in a species."""
        if self._tables.in_steps or not self._tables.stay_pool_count:
            return 0
        return int(min(counts.sum(dtype=float), _MOST_FORESEEN))

    def _capacity_for(self, needed: int, ample: int, queues: int) -> int:
        """Return the ample capacity, or else less if the machine's memory has no room for it."""
        try:
            return self._checked(max(ample, _FIRST_CAPACITY), queues)
        except TooLargeError:
            return self._checked(needed + needed // 4, queues)

    def _checked(self, capacity: int, queues: int) -> int:
        """Return the capacity, cut to the limit. Raise if the machine has no room for it."""
        capacity = min(capacity, MAX_PENDING)
        self._pending.check_room_for(_ENTRY_BYTES * capacity * queues)
        return capacity
