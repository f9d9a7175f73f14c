"""What is pending under the binomial method: cohorts, each due at one step of the grid."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import (
    ANY_OTHER,
    FIXED,
    due_step,
    next_cohort,
    share_of_law,
)
from gillespie_dask.distributions.samplers.counts import binomial
from gillespie_dask.distributions.samplers.urn import hypergeometric
from gillespie_dask.distributions.sampling import ScalarStream
from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.engines.reference.queues import Queues
from gillespie_dask.problem.prepare.problem import Stay
from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT
from gillespie_dask.typedefs import Ints

Wait = tuple[int, int]  # the cause of a completion, and the value that gives the time until it
Due = tuple[int, float]  # such a cause, and its step


class Cohorts(Queues):
    """Delayed events stay in the queue, since they fire at their own times."""

    def __init__(self, paths: LivePaths, chance: Chance, grid: StepGrid) -> None:
        super().__init__(paths, chance)
        self._grid = grid
        self._cohorts: defaultdict[int, defaultdict[int, Counter[float]]]  # by row, cause and step
        self._cohorts = defaultdict(lambda: defaultdict(Counter))

    def are_waiting(self) -> Ints:
        return np.array([any(self._cohorts[row].values()) for row in self._state.row.tolist()])

    def is_waiting(self, column: int) -> bool:
        return super().is_waiting(column) or any(self._of(column).values())

    def take_due(self, column: int, cause: int, position: float) -> int:
        own = self._of(column)[cause]
        return sum(own.pop(step) for step in list(own) if step <= position)

    def begin_waits(
        self, column: int, waits: list[Wait], start: float, count: int, held: Due | None = None
    ) -> None:
        """The soonest of an individual's `waits` wins, or the one that it already `held`."""
        path, dt = np.array([column]), self._grid.dt
        laws = [[FIXED, 0.0, 0.0, (held[1] - start) * dt, 1.0]] if held else []
        laws += [self.chance.law(value, path) for _, value in waits]
        cohorts = [self._of(column)[cause] for cause, _ in ([held] if held else []) + waits]
        if any(law[0] == ANY_OTHER for law in laws):
            for _ in range(count):
                delays = [law[3] for law in laws[: bool(held)]]
                delays += [self.chance.delay(value, path).item() for _, value in waits]
                cohorts[np.argmin(delays)][due_step(start, min(delays), dt)] += 1
            return
        table, step, left = np.ravel(laws), float(math.floor(start)), float(count)
        with self._stream(column) as stream:
            while left:
                self._paths.checkpoint()
                step, due = next_cohort(stream, table, len(laws), start, dt, step, left)
                left -= due
                for law, own in enumerate(cohorts):
                    taken = due
                    if law + 1 < len(laws) and due:
                        share = share_of_law(table, law, len(laws), start, dt, step)
                        taken = binomial(stream, due, share)
                    own += Counter({step: int(taken)})
                    due -= taken

    def match_stays(self, names: Iterable[str], columns: Ints) -> None:
        for species in names:
            waits = [(stay.cause, stay.duration) for stay in self.stays[species]]
            for column in columns:
                count = int(self._state.counts[self._paths.species[species], column])
                if (lacking := count - self._staying(column, self.stays[species])) > 0:
                    self.begin_waits(column, waits, self._position(column), lacking)
                self.drop_stays(column, self.stays[species], max(-lacking, 0))

    def move_stays(self, column: int, *ends: str | None, count: int) -> None:
        leaving, arriving = (self.stays.get(species or "", []) for species in ends)
        if leaving and len(leaving) == len(arriving):
            self.drop_stays(column, leaving, count, arriving)
        self.match_stays([species for species in ends if species in self.stays], np.array([column]))

    def drop_stays(
        self, column: int, stays: list[Stay], count: int, arriving: list[Stay] | None = None
    ) -> None:
        """End the stays of `count` random individuals, or carry them over to `arriving`."""
        cohorts, others = self._of(column), self._staying(column, stays)
        with self._stream(column) as stream:
            for kind, stay in enumerate(stays):
                for step, size in sorted(cohorts[stay.cause].items()):
                    others -= size
                    taken = int(hypergeometric(stream, size, others, count)) if count else 0
                    cohorts[stay.cause] -= Counter({step: taken})
                    if arriving:
                        cohorts[arriving[kind].cause] += Counter({step: taken})
                    count -= taken

    def _load(self, column: int, time: float, cause: int, assignment: int, value: float) -> None:
        problem, start = self._problem, self._position(column)
        if cause >= problem.first_event:
            super()._load(column, time, cause, assignment, value)
            return
        step = max(float(np.ceil(self._grid.position(time))), math.floor(start) + 1.0)
        is_new = self._paths.bank.pending.new_stays
        stays = self.stays.get(self._species_of.get(cause, ""), [])
        if new := [(s.cause, s.duration) for s in stays if is_new[s.cause - problem.channel_count]]:
            self.begin_waits(column, new, start, int(value) + 1, (cause, step))
        else:
            self._of(column)[cause][step] += int(value) + 1

    def _take_all(self, row: int) -> list[tuple[float, int, int, float]]:
        return super()._take_all(row) + [
            (self._grid.time_at(step), cause, NO_ASSIGNMENT, size - 1)
            for cause, own in sorted(self._cohorts.pop(row, {}).items())
            for step, size in sorted(own.items())
        ]

    def _of(self, column: int) -> defaultdict[int, Counter[float]]:
        return self._cohorts[int(self._state.row[column])]

    def _staying(self, column: int, stays: list[Stay]) -> int:
        return sum(self._of(column)[stay.cause].total() for stay in stays)

    def _position(self, column: int) -> float:
        return float(self._grid.position(self._state.clock[column]))

    @contextmanager
    def _stream(self, column: int) -> Iterator[ScalarStream]:
        yield (stream := ScalarStream(*self._state.draw_stream[:, column].tolist()))
        self._state.draw_stream[:2, column] = stream.words
