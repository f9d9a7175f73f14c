"""`Equation`: a prepared model, as formulas of the columns of a state."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS, written_name
from gillespie_dask.engines.reference import callbacks
from gillespie_dask.engines.reference.intervals import Interval, enclose
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import TIME, Expr, Name, Number, factors, names_in
from gillespie_dask.model.network.network import Callback, in_dependency_order, reachable
from gillespie_dask.problem.failures.culprits import words_for
from gillespie_dask.problem.prepare.clock import DUE, LAST_FIRED
from gillespie_dask.problem.prepare.events import SET_AT
from gillespie_dask.problem.prepare.problem import (
    Action,
    Channel,
    Draw,
    Problem,
    hidden_name,
    meaning_of,
)
from gillespie_dask.projection.limits import unsuitable
from gillespie_dask.typedefs import Floats


class Formula(NamedTuple):
    """An expression or a callable, with all that it reads."""

    rule: Expr | Callback
    definitions: tuple[tuple[str, Expr], ...]  # in the order in which to work them out
    reads: frozenset[str]
    columns: tuple[int, ...]  # of the state
    is_smooth: bool  # whether it moves with time between two breakpoints
    species: tuple[str, ...]  # what a callable is given

    def value(self, values: Mapping[str, Any]) -> Any:
        """Return its value, given those of the columns, the parameters and the time."""
        if not isinstance(self.rule, Expr):
            counts = np.array([values[name] for name in self.species])
            clock = np.full(counts.shape[1], values[TIME.name])
            return callbacks.call(self.rule, "a callable of the model", counts, clock, 0)
        known = dict(values)
        for name, definition in self.definitions:
            known[name] = evaluate(definition, known)
        return evaluate(self.rule, known)

    def bounds(self, values: Mapping[str, Any], earliest: Floats, latest: Floats) -> Interval:
        """Return its least and its greatest value between two times."""
        assert isinstance(self.rule, Expr)
        box = {name: (values[name], values[name]) for name in self.reads if name in values}
        box[TIME.name] = earliest, latest
        for name, definition in self.definitions:
            box[name] = enclose(definition, box)
        return enclose(self.rule, box)


class Chance(NamedTuple):
    """A draw, whose value later formulas read as `draw.target`."""

    number: int  # among the problem's draws
    draw: Draw
    guard: Formula
    arguments: tuple[Formula, ...]


class Burst(NamedTuple):
    """A product whose number varies."""

    column: int
    number: int  # among the problem's values
    chances: tuple[Chance, ...]
    size: Formula


class Reaction(NamedTuple):
    """A channel, as it changes a state."""

    cause: int
    rate: Formula
    repaired: Formula | None  # for where the rate is negative or NaN
    gates: tuple[Formula, ...]  # the factors of a smooth rate that do not move with time
    change: Floats
    bursts: tuple[Burst, ...]
    burst_columns: tuple[int, ...]  # those that the sizes of its bursts depend on

    def rates(self, values: Mapping[str, Any]) -> Any:
        """Return its propensity, which may still be invalid."""
        rates = self.rate.value(values)
        if self.repaired is None or (rates >= 0).all():
            return rates
        return np.where(rates >= 0, rates, self.repaired.value(values))


class Event(NamedTuple):
    """An event, with a formula for each name that it sets."""

    action: Action
    when: Formula
    chances: tuple[Chance, ...]
    settings: dict[str, Formula]
    setting_numbers: list[int]


class Equation:
    """The reactions and events of a problem whose network is written out.

    The columns of a state are the species, and then the parameters that can differ between paths.
    """

    def __init__(self, problem: Problem, random_parameters: Collection[str]) -> None:
        """Take the problem, and those of its parameters whose first values are drawn."""
        self.problem = problem
        self.species = tuple(problem.species)
        # A switch keeps its value between two breakpoints, so it can be worked out at any time.
        self._definitions = in_dependency_order(problem.definitions | problem.switches)
        # These tell when timed events are due and have fired, which is the same for all paths.
        self.dues = [name for name in problem.parameters if has_role(name, DUE)]
        self.last_fired = [name for name in problem.parameters if has_role(name, LAST_FIRED)]
        targets = [
            setting.target.name for event in problem.events.values() for setting in event.settings
        ]
        shared = {*self.dues, *self.last_fired}
        names = dict.fromkeys([*self.species, *targets, *random_parameters])
        self.columns = tuple(name for name in names if name not in shared)

        self.reactions = tuple(map(self._reaction, problem.channels))
        self.events = tuple(self._event(*item) for item in problem.events.items())
        # Only these can be set off by a reaction.
        self.conditional_events = tuple(event for event in self.events if event.when.columns)
        self.invariants = tuple(map(self.formula, problem.network.invariants.values()))
        self.watched = tuple(map(self.formula, problem.watched))
        self.stop = None if problem.stop is None else self.formula(problem.stop)
        self._refuse_jumps_that_move()

    @cached_property
    def moves(self) -> Floats:
        """Changes of the counts that lead to every state which the reactions can reach."""
        one_more = np.eye(len(self.columns))
        moves = [reaction.change for reaction in self.reactions]
        moves += [one_more[burst.column] for each in self.reactions for burst in each.bursts]
        return np.unique(np.reshape(moves, (-1, len(self.columns))), axis=0)

    def formula(self, rule: Expr | Callback) -> Formula:
        """Return an expression or a callable of the model, ready to be worked out."""
        direct = names_in(rule) if isinstance(rule, Expr) else self.species
        reads = reachable(direct, self._definitions)
        return Formula(
            rule=rule,
            definitions=tuple(item for item in self._definitions.items() if item[0] in reads),
            reads=frozenset(reads),
            columns=tuple(place for place, name in enumerate(self.columns) if name in reads),
            is_smooth=TIME.name in reachable(direct, self.problem.definitions),
            species=self.species,
        )

    def chance(self, number: int, draw: Draw) -> Chance:
        """Return a draw, or refuse one whose values cannot be listed."""
        if not DISTRIBUTIONS[draw.distribution].whole:
            meaning = words_for(self.problem.network.families, draw.meaning, None)
            raise unsuitable(
                f"{meaning} draws a real number from {written_name(draw.distribution)}",
                "draw from a distribution of counts, such as rounded_normal",
            )
        arguments = tuple(map(self.formula, draw.arguments))
        return Chance(number, draw, self.formula(draw.guard), arguments)

    def named(self, rows: Floats, columns: Collection[int] | None = None) -> dict[str, Floats]:
        """Return the columns of some states by name. The rows may have only some `columns`."""
        names = self.columns if columns is None else [self.columns[place] for place in columns]
        return dict(zip(names, rows.T, strict=True))

    def _chances(self, numbers: range) -> tuple[Chance, ...]:
        return tuple(self.chance(number, self.problem.draws[number]) for number in numbers)

    def _reaction(self, channel: Channel) -> Reaction:
        change = np.zeros(len(self.columns))
        for species, step in channel.changes.items():
            change[self.problem.species[species.name]] = step
        bursts = []
        for species, number in channel.varying:
            value = self.problem.values[number]
            column = self.problem.species[species.name]
            size = self.formula(value.formula)
            bursts.append(Burst(column, number, self._chances(value.draws), size))
        formulas = [each for burst in bursts for each in _formulas_of(burst.chances, [burst.size])]
        return Reaction(
            cause=channel.cause,
            rate=self.formula(channel.propensity),
            repaired=channel.repaired and self.formula(channel.repaired),
            gates=tuple(self._gates(channel.propensity)),
            change=change,
            bursts=tuple(bursts),
            burst_columns=tuple(sorted({place for each in formulas for place in each.columns})),
        )

    def _gates(self, rate: Expr | Callback) -> Iterator[Formula]:
        if not isinstance(rate, Expr):
            return
        for factor in factors(rate):
            formula = self.formula(factor)
            if not formula.is_smooth:
                yield formula
            elif isinstance(factor, Name) and factor.name in self._definitions:
                yield from self._gates(self._definitions[factor.name])

    def _event(self, name: str, action: Action) -> Event:
        settings = {}
        numbers = []
        pairs = zip(action.settings, self.problem.setting_numbers[name], strict=True)
        for (target, value, *_), number in pairs:
            if target.name in self.last_fired:
                continue
            # States would multiply if they told when a parameter was set, and not just whether.
            marks_a_time = has_role(target.name, SET_AT)
            settings[target.name] = self.formula(Number(1.0) if marks_a_time else value)
            numbers.append(number)
        when = self.formula(action.when)
        return Event(action, when, self._chances(action.draws), settings, numbers)

    def _refuse_jumps_that_move(self) -> None:
        """Refuse a reaction whose outcomes, or their chances, would move with time."""
        remedy = "give what changes with time as a parameter with steps"
        for channel, reaction in zip(self.problem.channels, self.reactions, strict=True):
            for burst in reaction.bursts:
                if any(each.is_smooth for each in _formulas_of(burst.chances, [burst.size])):
                    raise unsuitable(f"a product of reaction {channel.name} reads time", remedy)
        for name, event in zip(self.problem.events, self.events, strict=True):
            formulas = _formulas_of(event.chances, event.settings.values())
            if event.when.columns and any(each.is_smooth for each in formulas):
                cause = f"event {name} waits for the counts and sets a value that reads time"
                raise unsuitable(cause, remedy)


def has_role(name: str, role: str) -> bool:
    """Return True if a name is that of a hidden parameter with this role."""
    return name == hidden_name(role, meaning_of(name))


def _formulas_of(chances: Collection[Chance], others: Collection[Formula]) -> list[Formula]:
    drawn = [formula for chance in chances for formula in (chance.guard, *chance.arguments)]
    return [*drawn, *others]
