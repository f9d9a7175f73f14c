"""What is pending on each path: delayed reactions, stays and delayed events.

A *stay* is the time that one individual spends in a species. Where a species has several kinds of
stay, each individual draws them all, and only the earliest is queued.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gillespie_dask.engines.reference import draws
from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.problem import Stay
from gillespie_dask.problem.rules import MAX_PENDING
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT
from gillespie_dask.typedefs import Floats, Ints

_ENTRY_BYTES = 200  # with the numbers that it refers to, and its places in lists
_ENTRIES_BETWEEN_CHECKS = 2**15


@dataclass(order=True, slots=True)
class Entry:
    """One thing that is pending.

    Entries that are due together go in written order, and then in the order of their arrival.
    """

    time: float
    cause: int
    sequence: int
    assignment: int = NO_ASSIGNMENT  # or the one whose `value` an event took from its trigger
    value: float = 0.0
    member: int = field(default=-1, compare=False)  # its place among those in its species
    dropped: bool = field(default=False, compare=False)


class _Queue:
    """The entries of one path, by time and, for stays, by species."""

    def __init__(self) -> None:
        self.heap: list[Entry] = []  # a dropped entry stays until it comes to the top
        self.size = 0
        self.by_cause = Counter[int]()
        self.staying: defaultdict[str, list[Entry]] = defaultdict(list)


class Queues:
    """A queue for each path. The state's `next_due` is kept at the time of its first entry."""

    def __init__(self, paths: LivePaths, chance: Chance) -> None:
        self._paths = paths
        self._state = paths.state
        self.chance = chance
        problem = paths.problem
        self._problem = problem
        self._queues: defaultdict[int, _Queue] = defaultdict(_Queue)
        self._sequence = itertools.count()
        self._species_of = {stay.cause: stay.species.name for stay in problem.stays}
        self.stays: dict[str, list[Stay]] = {}  # by species
        for stay in problem.stays:
            self.stays.setdefault(stay.species.name, []).append(stay)

    def schedule(
        self,
        column: int,
        time: float,
        cause: int,
        assignment: int = NO_ASSIGNMENT,
        value: float = 0.0,
    ) -> None:
        """Add an entry to a path's queue."""
        queue = self._queue(column)
        if queue.size == MAX_PENDING:
            self._paths.fail(Kind.QUEUE_FULL, column, queue.size)
        entry = Entry(time, cause, next(self._sequence), assignment, value)
        if (entry.sequence + 1) % _ENTRIES_BETWEEN_CHECKS == 0:
            self._paths.checkpoint()
            self._check_room_for(_ENTRIES_BETWEEN_CHECKS)
        if cause in self._species_of:
            members = queue.staying[self._species_of[cause]]
            entry.member = len(members)
            members.append(entry)
        heapq.heappush(queue.heap, entry)
        queue.size += 1
        queue.by_cause[cause] += 1
        self._state.next_due[column] = queue.heap[0].time

    def take_first(self, column: int) -> Entry:
        """Remove and return the earliest entry of a path."""
        entry = self._queue(column).heap[0]
        self._drop(column, entry)
        return entry

    def cancel(self, column: int, cause: int) -> None:
        """Drop all of a path's entries that have this cause."""
        queue = self._queue(column)
        if queue.by_cause[cause]:
            cancelled = [
                entry for entry in queue.heap if entry.cause == cause and not entry.dropped
            ]
            for entry in cancelled:
                self._drop(column, entry)

    def match_stays(self, names: Iterable[str], columns: Ints) -> None:
        """Start or drop stays until these species have one for each individual."""
        state = self._state
        for species in names:
            staying = [len(self._queue(column).staying[species]) for column in columns]
            lacking = state.counts[self._paths.species[species], columns] - staying
            if lacking.max(initial=0) > MAX_PENDING:
                self._paths.fail(Kind.QUEUE_FULL, columns[lacking.argmax()], MAX_PENDING)
            entering = int(lacking.clip(0).sum())
            if entering > _ENTRIES_BETWEEN_CHECKS:
                self._check_room_for(entering)
            for turn in range(lacking.max(initial=0)):
                self._enter(species, columns[lacking > turn])
            for turn in range(-lacking.min(initial=0)):
                self._drop_at_random(species, columns[-lacking > turn])

    def move_stays(self, column: int, *ends: str | None, count: int) -> None:
        """Bring the stays up to date after `count` individuals have moved.

        `ends` are the species that they left and the one that they entered, or None for outside.
        They keep their stays if both species have as many kinds of them.
        """
        leaving, arriving = (self.stays.get(species or "", []) for species in ends)
        path = np.array([column])
        if leaving and len(leaving) == len(arriving):
            for _ in range(count):
                (entry,) = self._drop_at_random(leaving[0].species.name, path)
                kind = [stay.cause for stay in leaving].index(entry.cause)
                self.schedule(column, entry.time, arriving[kind].cause)
        self.match_stays([species for species in ends if species in self.stays], path)

    def _check_room_for(self, entries: int) -> None:
        queued = sum(len(queue.heap) for queue in self._queues.values())
        self._paths.bank.pending.check_growth(_ENTRY_BYTES * entries, _ENTRY_BYTES * queued)

    def _drop_at_random(self, species: str, columns: Ints) -> list[Entry]:
        """Drop the stay of one random individual in each path, and return those entries."""
        self._paths.checkpoint()
        stream = self._state.draw_stream[:, columns]
        dropped = []
        for column, pick in zip(columns, draws.uniform(stream), strict=True):
            members = self._queue(column).staying[species]
            dropped.append(members[int(pick * len(members))])
            self._drop(column, dropped[-1])
        self._state.draw_stream[:, columns] = stream
        return dropped

    def load(self) -> None:
        """Take in what the bank has pending."""
        pending = self._paths.bank.pending
        rows = self._state.row
        for column in np.flatnonzero(pending.counts[rows]).tolist():
            for time, cause, assignment, value in pending.entries(rows[[column]]).tolist():
                self._load(column, time, int(cause), int(assignment), value)
        self.match_stays(self.stays, np.arange(len(self._state.row)))

    def sizes(self) -> Ints:
        """Return how many entries each path has in its queue."""
        if not self._problem.has_queue:
            return np.zeros(len(self._state.row), np.int64)
        return np.array([self._queues[row].size for row in self._state.row.tolist()], np.int64)

    def is_waiting(self, column: int) -> bool:
        """Return True if anything is pending in a path."""
        return bool(self._state.next_due[column] < np.inf)

    def save(self, columns: Ints) -> None:
        """Empty the queues of paths that end, into the bank if it keeps what is pending."""
        pending = self._paths.bank.pending
        rows = self._state.row[columns]
        saved = [np.array(self._take_all(row)).reshape(-1, 4) for row in rows.tolist()]
        if pending.kept and saved:
            pending.put(rows, np.array([*map(len, saved)]), np.concatenate(saved))
        else:
            pending.counts[rows] = 0

    def _load(self, column: int, time: float, cause: int, assignment: int, value: float) -> None:
        if cause in self._species_of:
            self._enter(self._species_of[cause], np.array([column]), time, cause)
        else:
            self.schedule(column, time, cause, assignment, value)

    def _take_all(self, row: int) -> list[tuple[float, int, int, float]]:
        """Remove a path's queue, and return its entries in order, as the bank stores them."""
        entries = sorted(
            entry for entry in self._queues.pop(row, _Queue()).heap if not entry.dropped
        )
        return [(entry.time, entry.cause, entry.assignment, entry.value) for entry in entries]

    def _queue(self, column: int) -> _Queue:
        return self._queues[int(self._state.row[column])]

    def _enter(self, species: str, columns: Ints, time: float = np.inf, cause: int = -1) -> None:
        """Queue the earliest stay of one individual in each path.

        An individual from a saved state has the `time` and `cause` of its stay already, and draws
        only the kinds of stay that are new to the model.
        """
        earliest: Floats = np.full(len(columns), time)
        causes = np.full(len(columns), cause)
        is_new = self._paths.bank.pending.new_stays
        for stay in self.stays[species]:
            if cause < 0 or is_new[stay.cause - self._problem.channel_count]:
                due = self.chance.due_after(stay.duration, columns)
                sooner = (due < earliest) | (causes < 0)
                earliest[sooner] = due[sooner]
                causes[sooner] = stay.cause
        for entry in zip(columns.tolist(), earliest.tolist(), causes.tolist(), strict=True):
            self.schedule(*entry)

    def _drop(self, column: int, entry: Entry) -> None:
        queue = self._queue(column)
        if entry.member >= 0:  # the last member takes its place
            members = queue.staying[self._species_of[entry.cause]]
            members[entry.member] = members[-1]
            members.pop().member = entry.member
        entry.dropped = True
        queue.size -= 1
        queue.by_cause[entry.cause] -= 1
        while queue.heap and queue.heap[0].dropped:
            heapq.heappop(queue.heap)
        self._state.next_due[column] = queue.heap[0].time if queue.heap else np.inf
