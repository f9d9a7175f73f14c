"""The *cohorts* of binomial steps: those whose delays or stays end at the same step."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import (
    ANY_OTHER,
    CELL_COUNT,
    DRAWN_CELL,
    DRAWN_SIZE,
    FIXED,
    ROW,
    STEPS_SKIPPED,
    TABLE_SIZE,
    due_step,
    fill_table,
    next_cohort,
    share_of_law,
    share_out,
)
from gillespie_dask.distributions.samplers.counts import binomial
from gillespie_dask.distributions.samplers.urn import hypergeometric
from gillespie_dask.distributions.sampling import ScalarStream
from gillespie_dask.engines.reference.chance import Chance, law_without_draw
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.engines.reference.queues import Queues
from gillespie_dask.problem.prepare.problem import Stay
from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT
from gillespie_dask.typedefs import Floats, Ints

Wait = tuple[int, int]  # the cause of a completion, and the value that gives the time until it
Due = tuple[int, float]  # such a cause, and its step


@lru_cache(maxsize=64)
def _table_of(laws: tuple[float, ...], count: int, dt: float) -> Floats:
    """Return the table of `count` laws that compete."""
    table = np.zeros(TABLE_SIZE)
    fill_table(table, np.array(laws), count, dt)
    return table


def _share_from_table(
    stream: ScalarStream, table: Floats, cohorts: list[Counter[float]], start: float, count: float
) -> tuple[float, float]:
    """Add individuals to each law's cohorts. Return the last step, and how many outlast it."""
    cells = int(table[CELL_COUNT])
    skipped = start + float(table[STEPS_SKIPPED])
    drawn = share_out(stream, table, count)
    for cell in table[DRAWN_CELL::ROW][:drawn].astype(int).tolist():
        if cell < cells:
            steps, law = divmod(cell, len(cohorts))
            cohorts[law][skipped + steps + 1] += int(table[ROW * cell + DRAWN_SIZE])
    return skipped + cells // len(cohorts), float(table[ROW * cells + DRAWN_SIZE])


class Cohorts(Queues):
    """What is pending under the binomial method: cohorts, each due at one step of the grid.

    Delayed events stay in the ordinary queue, since they fire at their own times.
    """

    def __init__(self, paths: LivePaths, chance: Chance, grid: StepGrid) -> None:
        super().__init__(paths, chance)
        self._grid = grid
        self._cohorts: defaultdict[int, defaultdict[int, Counter[float]]]  # by row, cause and step
        self._cohorts = defaultdict(lambda: defaultdict(Counter))

    def are_waiting(self) -> Ints:
        """Return for each path whether it has any cohort."""
        return np.array([any(self._cohorts[row].values()) for row in self._state.row.tolist()])

    def is_waiting(self, column: int) -> bool:
        """Return True if a path has a delayed event or a cohort pending."""
        return super().is_waiting(column) or any(self._cohorts_of(column).values())

    def take_due(self, column: int, cause: int, position: float) -> int:
        """Remove a cause's cohorts that are due by a position, and return their total size."""
        sizes_by_step = self._cohorts_of(column)[cause]
        return sum(sizes_by_step.pop(step) for step in list(sizes_by_step) if step <= position)

    def begin_waits(
        self, column: int, waits: list[Wait], start: float, count: int, earlier: Due | None = None
    ) -> None:
        """Put `count` individuals, who begin to wait at the position `start`, into cohorts.

        The soonest of an individual's `waits` wins. A wait that it began `earlier` competes too.
        """
        path = np.array([column])
        dt = self._grid.dt
        laws: list[list[float]] = []
        causes = []
        earlier_delays = []
        if earlier:
            earlier_cause, earlier_step = earlier
            delay = (earlier_step - start) * dt
            earlier_delays.append(delay)
            laws.append(law_without_draw(FIXED, delay))
            causes.append(earlier_cause)
        for cause, value in waits:
            laws.append(self.chance.law(value, path))
            causes.append(cause)
        cohorts = [self._cohorts_of(column)[cause] for cause in causes]

        is_tabulated = all(self.chance.is_tabulated[value] for _, value in waits)
        is_one_fixed_wait = len(laws) == 1 and laws[0][0] == FIXED
        if is_one_fixed_wait and (is_tabulated or not self._problem.has_draw_stream):
            delay = laws[0][3]
            if count:
                cohorts[0][due_step(start, delay, dt)] += count
            return
        if any(law[0] == ANY_OTHER for law in laws):  # such a law can only be drawn singly
            for _ in range(count):
                delays = earlier_delays + [
                    self.chance.delay(value, path).item() for _, value in waits
                ]
                cohorts[np.argmin(delays)][due_step(start, min(delays), dt)] += 1
            return

        flat_laws = np.ravel(laws)
        step = float(math.floor(start))
        remaining = float(count)
        with self._stream(column) as stream:
            if is_tabulated and step == start and not earlier:
                table = _table_of(tuple(flat_laws), len(laws), dt).copy()
                step, remaining = _share_from_table(stream, table, cohorts, start, remaining)
            while remaining:
                self._paths.checkpoint()
                step, due = next_cohort(stream, flat_laws, len(laws), start, dt, step, remaining)
                remaining -= due
                for law, sizes_by_step in enumerate(cohorts):
                    taken = due
                    if law + 1 < len(laws) and due:
                        share = share_of_law(flat_laws, law, len(laws), start, dt, step)
                        taken = binomial(stream, due, share)
                    sizes_by_step += Counter({step: int(taken)})
                    due -= taken

    def match_stays(self, names: Iterable[str], columns: Ints) -> None:
        """Start or drop stays until these species have one for each individual."""
        for species in names:
            waits = [(stay.cause, stay.duration) for stay in self.stays[species]]
            for column in columns:
                count = int(self._state.counts[self._paths.species[species], column])
                lacking = count - self._staying(column, self.stays[species])
                if lacking > 0:
                    self.begin_waits(column, waits, self._position(column), lacking)
                self.drop_stays(column, self.stays[species], max(-lacking, 0))

    def move_stays(self, column: int, *ends: str | None, count: int) -> None:
        """Carry over the stays of individuals who moved between `ends`, as `Queues` does."""
        leaving, arriving = (self.stays.get(species or "", []) for species in ends)
        if leaving and len(leaving) == len(arriving):
            self.drop_stays(column, leaving, count, arriving)
        self.match_stays([species for species in ends if species in self.stays], np.array([column]))

    def drop_stays(
        self, column: int, stays: list[Stay], count: int, arriving: list[Stay] | None = None
    ) -> None:
        """End the stays of `count` random individuals, or carry them over to `arriving`."""
        cohorts = self._cohorts_of(column)
        others = sum(cohorts[stay.cause].total() for stay in stays)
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
        """Take in a saved entry. That of a cohort has the cohort's size less one as its value."""
        problem = self._problem
        start = self._position(column)
        if cause >= problem.first_event:
            super()._load(column, time, cause, assignment, value)
            return
        step = max(float(np.ceil(self._grid.position(time))), math.floor(start) + 1.0)
        is_new = self._paths.bank.pending.new_stays
        stays = self.stays.get(self._species_of.get(cause, ""), [])
        new_waits = [
            (stay.cause, stay.duration)
            for stay in stays
            if is_new[stay.cause - problem.channel_count]
        ]
        if new_waits:
            self.begin_waits(column, new_waits, start, int(value) + 1, (cause, step))
        else:
            self._cohorts_of(column)[cause][step] += int(value) + 1

    def _take_all(self, row: int) -> list[tuple[float, int, int, float]]:
        return super()._take_all(row) + [
            (self._grid.time_at(step), cause, NO_ASSIGNMENT, size - 1)
            for cause, sizes_by_step in sorted(self._cohorts.pop(row, {}).items())
            for step, size in sorted(sizes_by_step.items())
        ]

    def _cohorts_of(self, column: int) -> defaultdict[int, Counter[float]]:
        return self._cohorts[int(self._state.row[column])]

    def _staying(self, column: int, stays: list[Stay]) -> int:
        """Return how many individuals of a path are in these stays."""
        return sum(self._cohorts_of(column)[stay.cause].total() for stay in stays)

    def _position(self, column: int) -> float:
        return float(self._grid.position(self._state.clock[column]))

    @contextmanager
    def _stream(self, column: int) -> Iterator[ScalarStream]:
        """Lend a path's draw stream to scalar samplers, and then save where it has got to."""
        stream = ScalarStream(*self._state.draw_stream[:, column].tolist())
        yield stream
        self._state.draw_stream[:2, column] = stream.words
