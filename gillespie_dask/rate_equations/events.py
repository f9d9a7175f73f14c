"""Events on real counts: when a trigger changes within a step, and what then fires."""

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
from gillespie_dask.rate_equations.limit import Limit, minus, needed
from gillespie_dask.rate_equations.registers import Movements
from gillespie_dask.rate_equations.solvers import Accuracy, Step
from gillespie_dask.rate_equations.state import State, UnsolvableError
from gillespie_dask.rate_equations.switches import Switches
from gillespie_dask.rate_equations.tape import Tape, input_slots
from gillespie_dask.typedefs import Floats, Ints

_LOOKS = 4  # at the triggers in each step of the solver, beside those where a curve turns


class Events:
    def __init__(self, problem: Problem, limit: Limit, accuracy: Accuracy) -> None:
        self._problem, self._accuracy, self._counts = problem, accuracy, problem.species.count
        self.switches = Switches(problem, limit)
        actions = list(problem.events.values())
        sizes = [problem.sizes.get(name) for name in problem.events]
        triggers, definitions = limit.sharp(Call("not", (action.when,)) for action in actions)
        self._unmet = Tape(problem, triggers, definitions, sizes)
        self._numbers = joined([np.atleast_1d(action.number) for action in actions])
        self._families = [
            _Family(problem, limit, name, self._unmet, self._numbers) for name in problem.events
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
        gaps = [minus(*part.args) for part in _comparisons(watched) if limit.moves(part)]
        gaps = list(dict.fromkeys(gaps))
        self._gaps = Tape(problem, gaps, definitions, [*map(length, gaps)])
        read = [*watched, *needed(watched, definitions).values()]
        self.reads_time = any(TIME.name in names_in(expr) for expr in read)

    def settle(self, state: State) -> None:
        """Fire events in written order, until none is pending."""
        pending = np.zeros(self._problem.event_count, bool)
        for _ in range(MAX_CASCADE + len(pending)):
            self.switches.update(state.time, state.parameters)
            if len(pending):
                self._scan(state, pending)
            if not pending.any():
                self._watched.load(state.parameters)
                self._gaps.load(state.parameters)
                self._before = self._watched(state.time, state.values)
                return
            due = np.flatnonzero(pending)
            family = self._families[self._family_of[due[0]]]
            in_a_row = np.append(self._family_of[due] != self._family_of[due[0]], True).argmax()
            due = due[: in_a_row if in_a_row > 1 and family.is_elementwise else 1]
            pending[due] = False
            self._count(state, due, family.fire(state, due, self._accuracy))
        raise state.fault(Kind.CASCADE, self._counts, due[0])

    def first_crossing(self, start: float, step: Step) -> float | None:
        """The first time in the step at which a trigger, or a part of one, has changed."""

        def has_changed(time: float) -> bool:
            return bool((self._watched(time, step.at(time)) != self._before).any())

        if not len(self._before):
            return None
        looks = np.linspace(start, step.end, _LOOKS + 1)
        gaps = np.array([self._gaps(time, step.at(time)) for time in looks.tolist()])
        for end in np.sort(np.append(looks[1:], _near_misses(looks, gaps))).tolist():
            if has_changed(end):
                return _bisect(has_changed, start, end)
            start = end
        return None

    def _scan(self, state: State, pending: Any) -> None:
        self._unmet.load(state.parameters)
        holds = np.empty(len(pending), bool)
        holds[self._numbers] = self._unmet(state.time, state.values) == 0
        risen, state.triggers = np.flatnonzero(holds & ~state.triggers), holds
        pending &= holds | self._persistent
        if len(again := risen[pending[risen]]):
            raise state.fault(Kind.RETRIGGERED, self._counts, again[0])
        pending[risen] = True
        for place in np.unique(self._family_of[risen]):
            self._families[place].trigger(state, risen)

    def _count(self, state: State, events: Ints, firings: int) -> None:
        causes = self._problem.first_event + events
        columns, firsts = (own[causes] for own in self._problem.firing_columns)
        state.values[self._counts + columns[columns >= 0]] += firings
        if firings:
            firsts = firsts[firsts >= 0]
            state.first_fired[firsts] = np.fmin(state.first_fired[firsts], state.time)


class _Family:
    """The assignments of one family of events, with an entry for each element of each."""

    def __init__(
        self, problem: Problem, limit: Limit, name: str, triggers: Tape, trigger_owners: Ints
    ) -> None:
        action: Action = problem.events[name]
        self._problem, self._triggers, self._trigger_owners = problem, triggers, trigger_owners
        settings, numbers = action.settings, np.atleast_1d(action.number)
        sizes = [None if setting.rows is None else len(setting.rows) for setting in settings]
        self._values = Tape(problem, *limit.sharp(setting.value for setting in settings), sizes)
        pairs = zip(settings, sizes, strict=True)
        self._targets = joined([spread(input_slots(problem, s.target), n) for s, n in pairs])
        self._owners = joined([numbers[[0] if s.rows is None else s.rows] for s in settings])
        self._settings = joined([*map(np.atleast_1d, problem.setting_numbers[name])])
        early = sum(size or 1 for size in sizes[: action.taken_at_trigger])
        self._is_early = np.arange(len(self._targets)) < early
        self._taken = np.zeros(len(self._targets))
        register = action.register
        self._movements = register and Movements(problem, limit, register, action.number)

    @cached_property
    def is_elementwise(self) -> bool:
        """Whether nothing but an element itself sees what it sets, so all can fire at once."""
        targets, owners = self._targets, self._owners
        if np.unique([targets, owners], axis=1).shape[1] > len(np.unique(targets)):
            return False
        readers = (self._values, owners), (self._triggers, self._trigger_owners)
        return all(
            (tape.greatest(targets, sign * owners) <= sign * own).all()
            for tape, own in readers
            for sign in (1.0, -1.0)
        )

    def trigger(self, state: State, events: Ints) -> None:
        if self._is_early.any():
            self._take(state, np.isin(self._owners, events) & self._is_early)

    def fire(self, state: State, events: Ints, accuracy: Accuracy) -> int:
        """The result is how many firings each of them counts as."""
        own, counts = np.isin(self._owners, events), self._problem.species.count
        self._take(state, own & ~self._is_early)
        firings = self._movements.apply(state, accuracy) if self._movements else 1
        entries = np.flatnonzero(own)
        entries = entries[self._settings[entries].argsort()]
        targets, values = self._targets[entries], self._taken[entries]
        is_count = targets < counts
        least = np.full(len(targets), -np.inf)
        least[is_count] = -accuracy.error(np.abs(state.values[targets[is_count]]) + 1)
        if not (is_valid := np.isfinite(values) & (values >= least)).all():
            wrong = int(is_valid.argmin())
            event, target = Culprits(self._problem).setting(self._settings[entries[wrong]])
            need = "finite and not negative" if is_count[wrong] else "finite"
            raise UnsolvableError(
                f"event {event} would set {target} to {values[wrong]:.6g}; it must be {need}"
            )
        state.values[targets[is_count]] = values[is_count].clip(0)
        state.parameters[targets[~is_count] - counts] = values[~is_count]
        return firings

    def _take(self, state: State, entries: Any) -> None:
        self._values.load(state.parameters)
        values: Floats = self._values(state.time, state.values)
        self._taken[entries] = values[entries]


def _comparisons(exprs: list[Expr]) -> Iterator[Call]:
    for node in (node for expr in exprs for node in nodes(expr)):
        if isinstance(node, Call) and node.op in ("==", "!="):
            yield from (Call(op, node.args) for op in "<>")
        elif isinstance(node, Call) and node.op in COMPARISONS:
            yield node


def _near_misses(times: Floats, gaps: Floats) -> Floats:
    """Where a parabola through three of a comparison's gaps turns, if that is close to zero.

    `gaps` has a row for each of the evenly spaced `times`.
    """
    slope, bend = (gaps[2:] - gaps[:-2]) / 2, np.diff(gaps, 2, axis=0)
    turn = -slope / bend  # in spacings from the middle one of the three
    rows, columns = np.nonzero((np.abs(turn) < 1) & (np.abs(gaps[1:-1]) < np.abs(bend)))
    return np.unique(times[1 + rows] + turn[rows, columns] * (times[1] - times[0]))


def _bisect(holds: Callable[[float], bool], before: float, after: float) -> float:
    for _ in range(64):
        if not before < (middle := before / 2 + after / 2) < after:
            break
        before, after = (before, middle) if holds(middle) else (middle, after)
    return after
