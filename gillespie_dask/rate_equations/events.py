"""Events on real counts: finds when a trigger changes within a step, and fires what is due."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gillespie_dask.expressions.trees import COMPARISONS, TIME, Call, Expr, names_in, nodes
from gillespie_dask.expressions.vectors import joined, spread
from gillespie_dask.model.network.elementwise import length
from gillespie_dask.problem.failures.culprits import Culprits
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.problem import Action, Problem
from gillespie_dask.problem.rules import MAX_CASCADE
from gillespie_dask.rate_equations.limit import Limit, definitions_read_by, minus
from gillespie_dask.rate_equations.movements import Movements
from gillespie_dask.rate_equations.solvers import Accuracy, Step
from gillespie_dask.rate_equations.state import State, UnsolvableError
from gillespie_dask.rate_equations.switches import Switches
from gillespie_dask.rate_equations.tape import Tape, input_slots
from gillespie_dask.typedefs import Floats, Ints

_TESTS_PER_STEP = 4  # of the triggers, beside the tests made where a curve turns


class Events:
    """The events of a problem, with the conditions on time that go with them."""

    def __init__(self, problem: Problem, limit: Limit, accuracy: Accuracy) -> None:
        self._problem = problem
        self._accuracy = accuracy
        self._species_count = problem.species.count
        self.switches = Switches(problem, limit)
        actions = list(problem.events.values())
        sizes = [problem.sizes.get(name) for name in problem.events]
        triggers, definitions = limit.sharp(Call("not", (action.when,)) for action in actions)
        self._unmet = Tape(problem, triggers, definitions, sizes)
        self._event_numbers = joined([np.atleast_1d(action.number) for action in actions])
        self._families = [
            _Family(problem, limit, name, self._unmet, self._event_numbers)
            for name in problem.events
        ]
        self._family_of = np.zeros(problem.event_count, np.int64)
        self._persistent = np.zeros(problem.event_count, bool)
        for place, action in enumerate(actions):
            self._family_of[action.number] = place
            self._persistent[action.number] = action.persistent
        # `a < I and I < b` can turn true and false again within a step, but its parts cannot.
        parts = [*triggers, *_comparisons([*triggers, *definitions.values()])]
        watched = list(filter(limit.moves, parts))
        self._watched = Tape(problem, watched, definitions, [*map(length, watched)])
        # A gap is the difference between the two sides of a comparison.
        gaps = [minus(*part.args) for part in _comparisons(watched) if limit.moves(part)]
        gaps = list(dict.fromkeys(gaps))
        self._gaps = Tape(problem, gaps, definitions, [*map(length, gaps)])
        read = [*watched, *definitions_read_by(watched, definitions).values()]
        self.reads_time = any(TIME.name in names_in(expr) for expr in read)

    def settle(self, state: State) -> None:
        """Fire events in written order, until none is pending."""
        pending = np.zeros(self._problem.event_count, bool)
        for _ in range(MAX_CASCADE + len(pending)):
            self.switches.update(state.time, state.parameters)
            if len(pending):
                self._update_pending(state, pending)
            if not pending.any():
                self._watched.load(state.parameters)
                self._gaps.load(state.parameters)
                self._watched_before = self._watched(state.time, state.values)
                return
            due = np.flatnonzero(pending)
            family = self._families[self._family_of[due[0]]]
            # Consecutive events of one family fire together, if they cannot affect each other.
            in_a_row = np.append(self._family_of[due] != self._family_of[due[0]], True).argmax()
            due = due[: in_a_row if in_a_row > 1 and family.is_elementwise else 1]
            pending[due] = False
            firings = family.fire(state, due, self._accuracy)
            self._count_firings(state, due, firings)
        raise state.fault(Kind.CASCADE, self._species_count, due[0])

    def first_crossing(self, start: float, step: Step) -> float | None:
        """Return the first time in a step at which a trigger or a part of one changes, or None."""

        def has_changed(time: float) -> bool:
            return bool((self._watched(time, step.at(time)) != self._watched_before).any())

        if not len(self._watched_before):
            return None
        test_times = np.linspace(start, step.end, _TESTS_PER_STEP + 1)
        gaps = np.array([self._gaps(time, step.at(time)) for time in test_times.tolist()])
        for end in np.sort(np.append(test_times[1:], _near_misses(test_times, gaps))).tolist():
            if has_changed(end):
                return _bisect(has_changed, start, end)
            start = end
        return None

    def _update_pending(self, state: State, pending: Any) -> None:
        """Test the triggers, and mark as pending the events whose trigger has turned true."""
        self._unmet.load(state.parameters)
        holds = np.empty(len(pending), bool)
        holds[self._event_numbers] = self._unmet(state.time, state.values) == 0
        risen = np.flatnonzero(holds & ~state.triggers)
        state.triggers = holds
        pending &= holds | self._persistent
        retriggered = risen[pending[risen]]
        if len(retriggered):
            raise state.fault(Kind.RETRIGGERED, self._species_count, retriggered[0])
        pending[risen] = True
        for place in np.unique(self._family_of[risen]):
            self._families[place].trigger(state, risen)

    def _count_firings(self, state: State, events: Ints, firings: int) -> None:
        causes = self._problem.first_event + events
        columns, first_fired_columns = (
            by_cause[causes] for by_cause in self._problem.firing_columns
        )
        state.values[self._species_count + columns[columns >= 0]] += firings
        if firings:
            first_fired_columns = first_fired_columns[first_fired_columns >= 0]
            state.first_fired[first_fired_columns] = np.fmin(
                state.first_fired[first_fired_columns], state.time
            )


class _Family:
    """The assignments of one family of events.

    An *entry* is one element of one assignment, and has a target, a value and an event.
    """

    def __init__(
        self, problem: Problem, limit: Limit, name: str, triggers: Tape, trigger_events: Ints
    ) -> None:
        action: Action = problem.events[name]
        self._problem = problem
        self._triggers = triggers
        self._trigger_events = trigger_events
        settings = action.settings
        numbers = np.atleast_1d(action.number)
        sizes = [None if setting.rows is None else len(setting.rows) for setting in settings]
        self._formulas = Tape(problem, *limit.sharp(setting.value for setting in settings), sizes)
        targets = []
        entry_events = []
        for setting, size in zip(settings, sizes, strict=True):
            targets.append(spread(input_slots(problem, setting.target), size))
            entry_events.append(numbers[[0] if setting.rows is None else setting.rows])
        self._targets = joined(targets)
        self._entry_events = joined(entry_events)
        self._settings = joined([*map(np.atleast_1d, problem.setting_numbers[name])])
        entries_from_trigger = sum(size or 1 for size in sizes[: action.taken_at_trigger])
        self._is_from_trigger = np.arange(len(self._targets)) < entries_from_trigger
        self._new_values = np.zeros(len(self._targets))
        register = action.register
        self._movements = register and Movements(problem, limit, register, action.number)

    @cached_property
    def is_elementwise(self) -> bool:
        """True if each event's targets are read and set by it alone, so all can fire at once."""
        targets = self._targets
        setters = self._entry_events
        if np.unique([targets, setters], axis=1).shape[1] > len(np.unique(targets)):
            return False
        # An output must read no target of an event with a higher number, nor with a lower one.
        readers = (self._formulas, setters), (self._triggers, self._trigger_events)
        return all(
            (tape.greatest_label(targets, sign * setters) <= sign * reading_events).all()
            for tape, reading_events in readers
            for sign in (1.0, -1.0)
        )

    def trigger(self, state: State, events: Ints) -> None:
        """Evaluate the assignments that take their values when these events are triggered."""
        if self._is_from_trigger.any():
            self._evaluate(state, np.isin(self._entry_events, events) & self._is_from_trigger)

    def fire(self, state: State, events: Ints, accuracy: Accuracy) -> int:
        """Carry out these events, and return how many firings each of them counts as."""
        is_firing = np.isin(self._entry_events, events)
        species_count = self._problem.species.count
        self._evaluate(state, is_firing & ~self._is_from_trigger)
        firings = self._movements.apply(state, accuracy) if self._movements else 1
        entries = np.flatnonzero(is_firing)
        entries = entries[self._settings[entries].argsort()]
        targets = self._targets[entries]
        values = self._new_values[entries]
        is_count = targets < species_count
        least = np.full(len(targets), -np.inf)
        least[is_count] = -accuracy.error(np.abs(state.values[targets[is_count]]) + 1)
        is_valid = np.isfinite(values) & (values >= least)
        if not is_valid.all():
            wrong = int(is_valid.argmin())
            event, target = Culprits(self._problem).setting(self._settings[entries[wrong]])
            need = "finite and not negative" if is_count[wrong] else "finite"
            raise UnsolvableError(
                f"event {event} would set {target} to {values[wrong]:.6g}; it must be {need}"
            )
        state.values[targets[is_count]] = values[is_count].clip(0)
        state.parameters[targets[~is_count] - species_count] = values[~is_count]
        return firings

    def _evaluate(self, state: State, entries: Any) -> None:
        self._formulas.load(state.parameters)
        values: Floats = self._formulas(state.time, state.values)
        self._new_values[entries] = values[entries]


def _comparisons(exprs: list[Expr]) -> Iterator[Call]:
    """Yield the comparisons in expressions. A test for equality gives both `<` and `>`."""
    for expr in exprs:
        for node in nodes(expr):
            if isinstance(node, Call) and node.op in ("==", "!="):
                yield Call("<", node.args)
                yield Call(">", node.args)
            elif isinstance(node, Call) and node.op in COMPARISONS:
                yield node


def _near_misses(times: Floats, gaps: Floats) -> Floats:
    """Return the times at which a parabola through three successive gaps turns close to zero.

    `gaps` has a row for each of the evenly spaced `times`, and a column for each comparison.
    """
    slope = (gaps[2:] - gaps[:-2]) / 2
    bend = np.diff(gaps, 2, axis=0)
    turn = -slope / bend  # in spacings from the middle one of the three
    rows, columns = np.nonzero((np.abs(turn) < 1) & (np.abs(gaps[1:-1]) < np.abs(bend)))
    return np.unique(times[1 + rows] + turn[rows, columns] * (times[1] - times[0]))


def _bisect(holds: Callable[[float], bool], before: float, after: float) -> float:
    """Return the time at which a condition turns true between `before` and `after`."""
    for _ in range(64):
        middle = before / 2 + after / 2
        if not before < middle < after:
            break
        if holds(middle):
            after = middle
        else:
            before = middle
    return after
