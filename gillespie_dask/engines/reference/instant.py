"""All that happens at one instant after a change: switches, invariants, events and stops."""

from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.engines.reference.queues import Queues
from gillespie_dask.engines.reference.recorder import Recorder
from gillespie_dask.engines.reference.registers import Movements
from gillespie_dask.model.network.start import is_count
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import STOPPED
from gillespie_dask.problem.rules import MAX_CASCADE
from gillespie_dask.typedefs import Floats, Ints


class Arrival(NamedTuple):
    """A delayed event whose time has come."""

    event: int
    values: Floats  # (assignment, path): those that it took from its trigger


class Instant:
    def __init__(
        self, paths: LivePaths, recorder: Recorder, chance: Chance, queues: Queues
    ) -> None:
        self.chance, self.queues = chance, queues
        self.paths, self.state, self.recorder = paths, paths.state, recorder
        problem = self.problem = paths.problem
        self.events = list(problem.events.values())
        self.switches = {name: Rules(problem, [rule]) for name, rule in problem.switches.items()}
        self.invariants = Rules(problem, problem.network.invariants.values())
        self.invariant_names = [f"invariant {n + 1}" for n in range(len(self.invariants.rules))]
        self.triggers = Rules(problem, [event.when for event in self.events])
        self.assignments = [Rules(problem, [s.value for s in e.settings]) for e in self.events]
        self.first_assignments = np.cumsum([0, *(len(event.settings) for event in self.events)])
        self.stop = Rules(problem, [] if problem.stop is None else [problem.stop])
        self.movements = {
            index: Movements(index, event.register, recorder, queues, self.update_switches)
            for index, event in enumerate(self.events)
            if event.register
        }

    def settle(self, columns: Ints, cause: Ints, arrived: Arrival | None = None) -> None:
        """Fire events one at a time, in written order, until none is pending."""
        if not len(columns):
            return
        self._observe(columns, cause)
        if self.events:
            self._run_events(columns, arrived)
        if self.stop.rules:
            stopped = self.paths.evaluate(self.stop, columns)[0] != 0
            stopped &= (
                self.state.next_due[columns] > self.state.clock[columns]
            )  # else more is to come
            self.recorder.cut_short(columns[stopped], STOPPED)

    def update_switches(self, columns: Ints) -> None:
        for name, rule in self.switches.items():
            value = self.paths.evaluate(rule, columns)[0]
            self.state.parameters[self.paths.own[name], columns] = value

    def _observe(self, columns: Ints, cause: Ints) -> None:
        self.update_switches(columns)
        if self.invariants.rules:
            values = self.paths.evaluate(self.invariants, columns, names=self.invariant_names)
            if len(broken := np.argwhere(~(np.abs(values) > 0))):
                rule_index, place = broken[0]
                self.paths.fail(Kind.INVARIANT, columns[place], rule_index, cause[place])
        self.recorder.track_peaks(columns)

    def _run_events(self, columns: Ints, arrived: Arrival | None) -> None:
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
            first = pending[:, busy].argmax(axis=0)
            pending[first, busy] = False
            for index in np.unique(first):
                group = busy[first == index]
                taken = self.events[index].taken_at_trigger
                new = self._values(index, columns[group], draw=not taken)
                captured[index][taken:, group] = new[taken:]
                self._assign(index, columns[group], captured[index][:, group])
            self._observe(columns[busy], self.problem.first_event + first)
        self.paths.fail(Kind.CASCADE, columns[busy[0]], first[0])

    def _scan_triggers(self, columns: Ints, busy: Ints, pending: Any, captured: Any) -> None:
        holds = self.paths.evaluate(self.triggers, columns[busy]) != 0
        rises = holds & ~self.state.triggers[:, columns[busy]]
        self.state.triggers[:, columns[busy]] = holds
        for index, event in enumerate(self.events):
            if not event.persistent:
                pending[index, busy] &= holds[index]
            risen = busy[rises[index]]
            if event.delay is not None and event.arrival is not None:
                for column in () if event.persistent else columns[busy[~holds[index]]]:
                    self.queues.cancel(column, self.problem.first_event + event.arrival)
                self._schedule(event.delay, event.arrival, columns[risen])
                if not event.settings:
                    continue
            if len(again := risen[pending[index, risen]]):
                self.paths.fail(Kind.RETRIGGERED, columns[again[0]], index)
            pending[index, risen] = True
            if event.taken_at_trigger and len(risen):
                captured[index][:, risen] = self._values(index, columns[risen], draw=True)

    def _schedule(self, delay: int, arrival: int, columns: Ints) -> None:
        if not len(columns):
            return
        times, taken = self.chance.due_after(delay, columns), self.events[arrival].taken_at_trigger
        values = self._values(arrival, columns, draw=taken > 0)[:taken]
        cause = self.problem.first_event + arrival
        for column, time, own in zip(columns, times.tolist(), values.T.tolist(), strict=True):
            for assignment, value in enumerate(own, self.first_assignments[arrival]):
                self.queues.schedule(column, time, cause, assignment, value)
            self.queues.schedule(column, time, cause)

    def _values(self, index: int, columns: Ints, *, draw: bool) -> Floats:
        if draw and self.events[index].settings:
            self.chance.make_draws(self.events[index].draws, columns)
        return self.paths.evaluate(self.assignments[index], columns)

    def _assign(self, index: int, columns: Ints, values: Floats) -> None:
        state, species = self.state, self.paths.species
        event, earlier = self.events[index], self.first_assignments[index]
        targets = [setting.target.name for setting in event.settings]
        for number, (name, value) in enumerate(zip(targets, values, strict=True)):
            good = is_count(value) if name in species else np.isfinite(value)
            if not good.all():
                place = good.argmin()
                self.paths.fail(Kind.ASSIGNMENT, columns[place], earlier + number, value[place])
        cause = self.problem.first_event + index
        if event.register:
            for column in columns:
                self.movements[index].apply(column)
        elif event.delay is None:
            self.recorder.note(cause)
            self.recorder.count_event(columns, cause)
        for name, value in zip(targets, values, strict=True):
            if name not in species:
                state.parameters[self.paths.own[name], columns] = value
                continue
            change = np.rint(value).astype(np.int64) - state.counts[species[name], columns]
            state.counts[species[name], columns] += change
            moved = columns[change != 0]
            state.last_active[moved] = state.clock[moved]
            self.recorder.note(cause, species[name], change[0])
        if staying := [name for name in targets if name in self.queues.stays]:
            self.update_switches(columns)
            self.queues.match_stays(staying, columns)
