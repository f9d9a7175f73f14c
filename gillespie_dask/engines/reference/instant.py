"""All that happens at one instant: a firing, and then switches, invariants, events and stops.

A *switch* is a condition on time whose value is kept among the parameters. An event fires when its
*trigger* turns from false to true.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.engines.reference.queues import Queues
from gillespie_dask.engines.reference.recorder import Recorder
from gillespie_dask.engines.reference.registers import Movements
from gillespie_dask.expressions.trees import Name
from gillespie_dask.model.network.start import is_count
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.results.outputs import RUNNING, STOPPED, TRUNCATED
from gillespie_dask.problem.rules import LEAST_AMOUNT_SET, MAX_CASCADE, TINY_STEP
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT
from gillespie_dask.typedefs import Floats, Ints


class Arrival(NamedTuple):
    """A delayed event whose time has come."""

    event: int
    values: Floats  # (assignment, path): those that it took from its trigger


class Instant:
    """Settles paths after a change: it updates switches, checks invariants and runs events."""

    def __init__(
        self, paths: LivePaths, recorder: Recorder, chance: Chance, queues: Queues
    ) -> None:
        self.chance = chance
        self.queues = queues
        self.paths = paths
        self.state = paths.state
        self.recorder = recorder
        problem = paths.problem
        self.problem = problem
        self.events = list(problem.events.values())
        self.switches = {name: Rules(problem, [rule]) for name, rule in problem.switches.items()}
        self.invariants = Rules(problem, problem.network.invariants.values())
        self.invariant_names = [
            f"invariant {index + 1}" for index in range(len(self.invariants.rules))
        ]
        self.triggers = Rules(problem, [event.when for event in self.events])
        self.assignments = [
            Rules(problem, [setting.value for setting in event.settings]) for event in self.events
        ]
        self.first_assignments = np.cumsum([0, *(len(event.settings) for event in self.events)])
        self._amounts = problem.network.amounts & problem.network.variable_families
        self.stop = Rules(problem, [] if problem.stop is None else [problem.stop])
        self.movements = {
            index: Movements(index, event.register, recorder, queues, self.update_switches)
            for index, event in enumerate(self.events)
            if event.register
        }

    def settle(self, columns: Ints, cause: Ints, arrived: Arrival | None = None) -> None:
        """Do all that follows from a change, and stop the paths whose stop condition holds.

        `cause` says what changed each path, for messages. `arrived` is a delayed event that is due.
        """
        if not len(columns):
            return
        self._observe(columns, cause)
        if self.events:
            self._run_events(columns, arrived)
        if self.stop.rules:
            must_stop = self.paths.evaluate(self.stop, columns)[0] != 0
            is_settled = self.state.next_due[columns] > self.state.clock[columns]
            self.recorder.cut_short(columns[must_stop & is_settled], STOPPED)

    def update_switches(self, columns: Ints) -> None:
        """Set every switch to the value that it has now."""
        for name, rule in self.switches.items():
            value = self.paths.evaluate(rule, columns)[0]
            self.state.parameters[self.paths.parameter_places[name], columns] = value

    def _observe(self, columns: Ints, cause: Ints) -> None:
        """Update the switches, check the invariants and track the peaks in a new state."""
        self.update_switches(columns)
        if self.invariants.rules:
            values = self.paths.evaluate(self.invariants, columns, names=self.invariant_names)
            broken = np.argwhere(~(np.abs(values) > 0))
            if len(broken):
                rule_index, place = broken[0]
                self.paths.fail(Kind.INVARIANT, columns[place], rule_index, cause[place])
        self.recorder.track_peaks(columns)

    def _run_events(self, columns: Ints, arrived: Arrival | None) -> None:
        """Fire events one at a time, in written order, until none is pending.

        `captured` holds the values of each event's assignments, some of which are taken at its
        trigger. `busy` holds the places in `columns` of the paths that may have more to fire.
        """
        pending = np.zeros((len(self.events), len(columns)), bool)
        captured = [np.empty((len(rules.rules), len(columns))) for rules in self.assignments]
        busy = np.arange(len(columns))
        if arrived is not None:
            pending[arrived.event] = True
            captured[arrived.event][: len(arrived.values)] = arrived.values
        for _ in range(MAX_CASCADE + len(self.events)):
            self._scan_triggers(columns, busy, pending, captured)
            busy = busy[pending[:, busy].any(axis=0)]
            if not len(busy):
                return
            first_events = pending[:, busy].argmax(axis=0)
            pending[first_events, busy] = False
            for index in np.unique(first_events):
                group = busy[first_events == index]
                taken_at_trigger = self.events[index].taken_at_trigger
                values_now = self._values(index, columns[group], draw=not taken_at_trigger)
                captured[index][taken_at_trigger:, group] = values_now[taken_at_trigger:]
                self._assign(index, columns[group], captured[index][:, group])
            self._observe(columns[busy], self.problem.first_event + first_events)
        self.paths.fail(Kind.CASCADE, columns[busy[0]], first_events[0])

    def _scan_triggers(self, columns: Ints, busy: Ints, pending: Any, captured: Any) -> None:
        """Mark as pending the events whose triggers have just turned true, or schedule them.

        An event that is not persistent is called off if its trigger no longer holds.
        """
        holds = self.paths.evaluate(self.triggers, columns[busy]) != 0
        rises = holds & ~self.state.triggers[:, columns[busy]]
        self.state.triggers[:, columns[busy]] = holds
        for index, event in enumerate(self.events):
            if not event.persistent:
                pending[index, busy] &= holds[index]
            risen = busy[rises[index]]
            if event.delay is not None and event.arrival is not None:
                if not event.persistent:
                    for column in columns[busy[~holds[index]]]:
                        self.queues.cancel(column, self.problem.first_event + event.arrival)
                self._schedule(event.delay, event.arrival, columns[risen])
                if not event.settings:
                    continue
            retriggered = risen[pending[index, risen]]
            if len(retriggered):
                self.paths.fail(Kind.RETRIGGERED, columns[retriggered[0]], index)
            pending[index, risen] = True
            if event.taken_at_trigger and len(risen):
                captured[index][:, risen] = self._values(index, columns[risen], draw=True)

    def _schedule(self, delay: int, arrival: int, columns: Ints) -> None:
        """Queue the event `arrival` after a delay, behind the values that it takes now."""
        if not len(columns):
            return
        times = self.chance.due_after(delay, columns)
        taken = self.events[arrival].taken_at_trigger
        values = self._values(arrival, columns, draw=taken > 0)[:taken]
        cause = self.problem.first_event + arrival
        for column, time, path_values in zip(
            columns, times.tolist(), values.T.tolist(), strict=True
        ):
            for assignment, value in enumerate(path_values, self.first_assignments[arrival]):
                self.queues.schedule(column, time, cause, assignment, value)
            self.queues.schedule(column, time, cause)

    def _values(self, index: int, columns: Ints, *, draw: bool) -> Floats:
        """Return a row for each assignment of an event, with fresh draws if `draw` is set."""
        if draw and self.events[index].settings:
            self.chance.make_draws(self.events[index].draws, columns)
        return self.paths.evaluate(self.assignments[index], columns)

    def _assign(self, index: int, columns: Ints, values: Floats) -> None:
        """Carry out an event: its register's rows if it has any, and then its assignments."""
        state = self.state
        species = self.paths.species
        event = self.events[index]
        first_assignment = self.first_assignments[index]
        targets = [setting.target.name for setting in event.settings]
        for number, (name, value) in enumerate(zip(targets, values, strict=True)):
            is_valid = is_count(value) if name in species else np.isfinite(value)
            if name in self._amounts:
                before = state.parameters[self.paths.parameter_places[name], columns]
                is_valid &= value >= LEAST_AMOUNT_SET * (1 + before)
            if not is_valid.all():
                place = is_valid.argmin()
                self.paths.fail(
                    Kind.ASSIGNMENT, columns[place], first_assignment + number, value[place]
                )
        cause = self.problem.first_event + index
        if event.register:
            for column in columns:
                self.movements[index].apply(column)
        elif event.delay is None:
            self.recorder.note(cause)
            self.recorder.count_event(columns, cause)
        for name, value in zip(targets, values, strict=True):
            if name not in species:
                least = 0.0 if name in self._amounts else -np.inf
                state.parameters[self.paths.parameter_places[name], columns] = value.clip(least)
                continue
            change = np.rint(value).astype(np.int64) - state.counts[species[name], columns]
            state.counts[species[name], columns] += change
            moved = columns[change != 0]
            state.last_active[moved] = state.clock[moved]
            self.recorder.note(cause, species[name], change[0])
        staying = [name for name in targets if name in self.queues.stays]
        if staying:
            self.update_switches(columns)
            self.queues.match_stays(staying, columns)


class Firing:
    """Fires reactions, and completes the delays, stays and delayed events that are due."""

    def __init__(self, instant: Instant) -> None:
        self.instant = instant
        self.recorder = instant.recorder
        self.paths = instant.paths
        self.chance = instant.chance
        self.queues = instant.queues
        self.state = instant.state
        problem = self.paths.problem
        self.problem = problem
        self.limits = problem.options.limits
        reactions = problem.reactions
        # Row k holds the k-th species that each reaction changes, padded with changes of zero.
        width = max((len(channel.changes) for channel in reactions), default=0)
        width = min(width, problem.species.count)
        self.changed, self.changes = np.zeros((2, width, len(reactions)), np.int64)
        for column, channel in enumerate(reactions):
            whole = (item for item in channel.changes.items() if item[0].name in problem.species)
            for row, (species, change) in enumerate(whole):
                self.changed[row, column] = self.paths.species[species.name]
                self.changes[row, column] = change
        self.has_extras = np.array([channel.has_extras for channel in reactions], bool)

    def fire(self, columns: Ints, causes: Ints) -> None:
        """Fire one reaction in each of these paths, and settle what follows."""
        extras = self.has_extras[causes]
        if not extras.all():
            self._change_counts(columns[~extras], causes[~extras])
            self._count(columns[~extras], causes[~extras])
        for cause in np.unique(causes[extras]):
            self._fire_with_extras(columns[causes == cause], cause)
        self.instant.settle(columns, causes)
        self.truncate(columns)

    def changes_in_variables(self, cause: int) -> Floats:
        """Return what a reaction always adds to each variable, if that is a continuous species."""
        changes = self.problem.reactions[cause].changes
        return np.array([changes.get(Name(name), 0) for name in self.paths.variable_names], float)

    def truncate(self, columns: Ints) -> None:
        """End those of the paths that have had `max_events` firings."""
        if self.limits.max_events is not None:
            is_spent = self.state.event_count[columns] >= self.limits.max_events
            is_running = self.state.status[columns] == RUNNING
            self.recorder.cut_short(columns[is_spent & is_running], TRUNCATED)

    def complete(self, columns: Ints) -> None:
        """Do the first thing that is due on each of these paths."""
        causes = np.empty(len(columns), np.int64)
        values = defaultdict(list)
        for place, column in enumerate(columns):
            entry = self.queues.take_first(column)
            while entry.assignment != NO_ASSIGNMENT:  # an event's values are queued ahead of it
                values[place].append(entry.value)
                entry = self.queues.take_first(column)
            causes[place] = entry.cause
        is_reaction = causes < self.problem.first_event
        self.state.last_active[columns] = self.state.clock[columns]
        self.fire(columns[is_reaction], causes[is_reaction])
        for cause in np.unique(causes[~is_reaction]):
            places = np.flatnonzero(causes == cause)
            taken = np.array([values[place] for place in places.tolist()]).T
            self._arrive(columns[places], Arrival(cause - self.problem.first_event, taken))

    def _arrive(self, columns: Ints, arrival: Arrival) -> None:
        """Fire a delayed event, and fail where such events come without end."""
        state = self.state
        clock = self.state.clock[columns]
        at_once = clock - state.last_arrival[columns] <= TINY_STEP * (np.abs(clock) + TINY_STEP)
        state.arrivals_at_once[columns] = np.where(at_once, state.arrivals_at_once[columns] + 1, 0)
        state.last_arrival[columns] = clock
        state.crossings[columns] += 1
        is_cascade = state.arrivals_at_once[columns] > MAX_CASCADE + len(self.problem.events)
        if is_cascade.any():
            self.paths.fail(Kind.CASCADE, columns[is_cascade.argmax()], arrival.event)
        has_too_many = state.crossings[columns] > self.limits.max_interval_events
        if has_too_many.any():
            self.paths.fail(Kind.ARRIVALS, columns[has_too_many.argmax()], arrival.event)
        self.instant.settle(columns, np.full(len(columns), A_BREAKPOINT), arrival)

    def _fire_with_extras(self, columns: Ints, cause: int) -> None:
        """Fire a reaction that has a varying change or a delay, or that starts or ends stays.

        Numbers and delays are worked out in the state before, and stays in the state after.
        """
        channel = self.problem.reactions[cause]
        causes = np.full(len(columns), cause)
        numbers = [self.chance.number(value, columns) for _, value in channel.varying]
        times = None if channel.delay is None else self.chance.due_after(channel.delay, columns)
        self._change_counts(columns, causes)
        for (name, _), number in zip(channel.varying, numbers, strict=True):
            if name.name in self.problem.variables:
                self.state.parameters[self.paths.parameter_places[name.name], columns] += number
                continue
            species = self.paths.species[name.name]
            after = self.state.counts[species, columns] + number
            if after.min() < 0:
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
        """Apply the fixed changes of one reaction in each path."""
        counts = self.state.counts.reshape(-1)
        size = len(self.state.clock)
        places = self.changed.take(causes, 1) * size + columns
        after = counts.take(places) + self.changes.take(causes, 1)
        if after.min(initial=0) < 0:  # a count that passes int64 wraps to below zero
            place = after.min(axis=0).argmin()
            self.paths.fail(Kind.COUNT, columns[place], causes[place])
        for row in reversed(range(len(places))):  # padding first, so that it overwrites nothing
            counts[places[row]] = after[row]
        if self.problem.channels_change_variables:
            variables = self.paths.variable_places
            for column, cause in zip(columns, causes, strict=True):
                self.state.parameters[variables, column] += self.changes_in_variables(cause)
        self.recorder.note(causes[0])

    def _count(self, columns: Ints, causes: Ints) -> None:
        """Count one firing in each path, and fail where an interval has had too many."""
        state = self.state
        state.event_count[columns] += 1
        excess = state.event_count - state.interval_start > self.limits.max_interval_events
        if excess.any():
            column = excess.argmax()
            self.paths.fail(Kind.RUNAWAY, column, causes[columns.searchsorted(column)])
        self.recorder.count_firings(columns, causes)
