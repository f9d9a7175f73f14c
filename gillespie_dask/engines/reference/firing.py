"""Fires reactions, and completes whatever is due."""

from collections import defaultdict

import numpy as np

from gillespie_dask.engines.reference.instant import Arrival, Instant
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.results.outputs import RUNNING, TRUNCATED
from gillespie_dask.problem.rules import MAX_CASCADE, TINY_STEP
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT
from gillespie_dask.typedefs import Ints


class Firing:
    def __init__(self, instant: Instant) -> None:
        self.instant, self.recorder, self.paths = instant, instant.recorder, instant.paths
        self.chance, self.queues, self.state = instant.chance, instant.queues, instant.state
        problem = self.problem = self.paths.problem
        self.limits, reactions = problem.options.limits, problem.reactions
        # Row k holds the k-th species that each reaction changes, padded with changes of zero.
        width = max((len(channel.changes) for channel in reactions), default=0)
        self.changed, self.changes = np.zeros((2, width, len(reactions)), np.int64)
        for column, channel in enumerate(reactions):
            for row, (species, change) in enumerate(channel.changes.items()):
                self.changed[row, column] = self.paths.species[species.name]
                self.changes[row, column] = change
        self.has_extras = np.array([channel.has_extras for channel in reactions], bool)

    def fire(self, columns: Ints, causes: Ints) -> None:
        extras = self.has_extras[causes]
        if not extras.all():
            self._change_counts(columns[~extras], causes[~extras])
            self._count(columns[~extras], causes[~extras])
        for cause in np.unique(causes[extras]):
            self._fire_with_extras(columns[causes == cause], cause)
        self.instant.settle(columns, causes)
        self.truncate(columns)

    def truncate(self, columns: Ints) -> None:
        if self.limits.max_events is not None:
            spent = self.state.event_count[columns] >= self.limits.max_events
            running = self.state.status[columns] == RUNNING
            self.recorder.cut_short(columns[spent & running], TRUNCATED)

    def complete(self, columns: Ints) -> None:
        """Do the first thing that is due on each of these paths."""
        causes, values = np.empty(len(columns), np.int64), defaultdict(list)
        for place, column in enumerate(columns):
            while (entry := self.queues.take_first(column)).assignment != NO_ASSIGNMENT:
                values[place].append(entry.value)
            causes[place] = entry.cause
        is_reaction = causes < self.problem.first_event
        self.state.last_active[columns] = self.state.clock[columns]
        self.fire(columns[is_reaction], causes[is_reaction])
        for cause in np.unique(causes[~is_reaction]):
            places = np.flatnonzero(causes == cause)
            taken = np.array([values[place] for place in places.tolist()]).T
            self._arrive(columns[places], Arrival(cause - self.problem.first_event, taken))

    def _arrive(self, columns: Ints, arrival: Arrival) -> None:
        state, clock = self.state, self.state.clock[columns]
        at_once = clock - state.last_arrival[columns] <= TINY_STEP * (np.abs(clock) + TINY_STEP)
        state.arrivals_at_once[columns] = np.where(at_once, state.arrivals_at_once[columns] + 1, 0)
        state.last_arrival[columns] = clock
        state.crossings[columns] += 1
        for kind, excess in (
            (
                Kind.CASCADE,
                state.arrivals_at_once[columns] > MAX_CASCADE + len(self.problem.events),
            ),
            (Kind.ARRIVALS, state.crossings[columns] > self.limits.max_interval_events),
        ):
            if excess.any():
                self.paths.fail(kind, columns[excess.argmax()], arrival.event)
        self.instant.settle(columns, np.full(len(columns), A_BREAKPOINT), arrival)

    def _fire_with_extras(self, columns: Ints, cause: int) -> None:
        """Numbers and delays are worked out in the state before, and stays in the state after."""
        channel, causes = self.problem.reactions[cause], np.full(len(columns), cause)
        numbers = [self.chance.number(value, columns) for _, value in channel.varying]
        times = None if channel.delay is None else self.chance.due_after(channel.delay, columns)
        self._change_counts(columns, causes)
        for (name, _), number in zip(channel.varying, numbers, strict=True):
            species = self.paths.species[name.name]
            if (after := self.state.counts[species, columns] + number).min() < 0:
                self.paths.fail(Kind.COUNT, columns[after.argmin()], cause)
            self.recorder.note(cause, species, number[0])
            self.state.counts[species, columns] = after
        if times is None:
            self._count(columns, causes)
        else:
            for column, time in zip(columns, times.tolist(), strict=True):
                self.queues.schedule(column, time, channel.completion)
        self.instant.update_switches(columns)
        self.queues.match_stays([species.name for species in channel.stays], columns)

    def _change_counts(self, columns: Ints, causes: Ints) -> None:
        counts, size = self.state.counts.reshape(-1), len(self.state.clock)
        places = self.changed.take(causes, 1) * size + columns
        after = counts.take(places) + self.changes.take(causes, 1)
        if after.min(initial=0) < 0:  # a count that passes int64 wraps to below zero
            place = after.min(axis=0).argmin()
            self.paths.fail(Kind.COUNT, columns[place], causes[place])
        for row in reversed(range(len(places))):  # padding first, so that it overwrites nothing
            counts[places[row]] = after[row]
        self.recorder.note(causes[0])

    def _count(self, columns: Ints, causes: Ints) -> None:
        state = self.state
        state.event_count[columns] += 1
        excess = state.event_count - state.interval_start > self.limits.max_interval_events
        if excess.any():
            column = excess.argmax()
            self.paths.fail(Kind.RUNAWAY, column, causes[columns.searchsorted(column)])
        self.recorder.count_firings(columns, causes)
