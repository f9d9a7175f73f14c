"""Follows every outcome of the draws, bursts and events that happen at one instant.

Where an engine takes one outcome at random, the master equation takes all of them, each with its
probability. Otherwise the rules are those of engines/reference/instant.py.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.expressions.trees import TIME
from gillespie_dask.model.network.start import is_count
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.problem.prepare.problem import hidden_name
from gillespie_dask.problem.rules import MAX_CASCADE
from gillespie_dask.projection.chain.equation import Chance, Equation, Event, Formula, Reaction
from gillespie_dask.projection.kernels.densities import log_densities
from gillespie_dask.projection.kernels.listing import Listing
from gillespie_dask.projection.limits import Budget
from gillespie_dask.typedefs import Floats, Ints

_FIRST_REACH = 16  # the values of a draw are first tried so far from its mean
_OPERATIONS_PER_OUTCOME = 200
_OPERATIONS_PER_ROUND = 200_000  # of Python's own, in each round of events


class Branches(NamedTuple):
    """Outcomes, each of which has come from some state with some probability."""

    origins: Ints
    weights: Floats
    columns: dict[str, Floats]

    @classmethod
    def starting(cls, columns: Mapping[str, Floats], count: int) -> Self:
        """Return one certain branch for each of so many states."""
        return cls(np.arange(count), np.ones(count), dict(columns))

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        """Return these groups one after another, with the columns that the first has."""
        return cls(
            np.concatenate([group.origins for group in groups]),
            np.concatenate([group.weights for group in groups]),
            {
                name: np.concatenate([group.columns[name] for group in groups])
                for name in groups[0].columns
            },
        )

    def at(self, places: Any) -> Self:
        """Return some of the branches."""
        columns = {name: values[places] for name, values in self.columns.items()}
        return type(self)(self.origins[places], self.weights[places], columns)

    def with_columns(self, columns: Mapping[str, Any]) -> Self:
        """Return the same branches with new or other values in these columns."""
        shape = self.weights.shape
        added = {name: np.broadcast_to(values, shape) + 0.0 for name, values in columns.items()}
        return self._replace(columns=self.columns | added)

    def rows(self, names: Sequence[str]) -> Floats:
        """Return these columns as one row for each branch."""
        rows = np.empty((len(self.weights), len(names)))
        for place, name in enumerate(names):
            rows[:, place] = self.columns[name]
        return rows


class Trouble(NamedTuple):
    """Branches in which an engine would fail. That is an error only if they are likely enough."""

    branches: Branches
    kind: Kind
    number: int  # the fault's index
    values: Floats
    arguments: Sequence[Floats] = ()


def likeliest_fault(
    troubles: Sequence[Trouble], law: Floats, time: float, species: Sequence[str]
) -> Fault:
    """Return the fault of the likeliest branch, given the law of the states that they came from."""
    chances = [law[each.branches.origins] * each.branches.weights for each in troubles]
    worst = int(np.argmax([each.max() for each in chances]))
    trouble = troubles[worst]
    place = chances[worst].argmax()
    counts = np.array([trouble.branches.columns[name][place] for name in species])
    arguments = [float(argument[place]) for argument in trouble.arguments]
    value = trouble.values[place]
    return Fault(trouble.kind, 0, time, counts.astype(np.int64), trouble.number, value, arguments)


class Instant:
    """Takes branches through what happens at one time. Those that fail go to `troubles`."""

    def __init__(
        self,
        equation: Equation,
        parameters: Mapping[str, Any],
        time: float,
        negligible: float,
        budget: Budget,
    ) -> None:
        """`negligible` is the probability of the outcomes of one draw that may be left out."""
        self.equation = equation
        self.values = {**parameters, TIME.name: np.float64(time)}
        self.budget = budget
        self.troubles: list[Trouble] = []
        self._negligible = negligible

    def value(self, formula: Formula, branches: Branches) -> Floats:
        """Return a formula's value in each branch."""
        value = formula.value(self.values | branches.columns)
        return np.broadcast_to(value, branches.weights.shape)

    def holding(self, events: Sequence[Event], branches: Branches) -> dict[str, Floats]:
        """Return the columns that tell whether the condition of each event holds."""
        return {held(event): (self.value(event.when, branches) != 0) * 1.0 for event in events}

    def without(
        self,
        branches: Branches,
        fails: Any,
        kind: Kind,
        number: int,
        values: Any = 0.0,
        arguments: Sequence[Floats] = (),
    ) -> Branches:
        """Return the branches that do not fail, and note a trouble with the others."""
        if not fails.any():
            return branches
        failed_values = np.broadcast_to(values, fails.shape)[fails]
        failed_arguments = [argument[fails] for argument in arguments]
        trouble = Trouble(branches.at(fails), kind, number, failed_values, failed_arguments)
        self.troubles.append(trouble)
        return branches.at(~fails)

    def drawn(self, chances: Iterable[Chance], branches: Branches) -> Branches:
        """Return a branch for each outcome of these draws, with a column for each draw."""
        for chance in chances:
            is_made = self.value(chance.guard, branches) != 0
            skipped = branches.at(~is_made).with_columns({chance.draw.target: 0.0})
            branches = Branches.joined([skipped, self._drawn(chance, branches.at(is_made))])
        return branches

    def burst(self, reaction: Reaction, branches: Branches) -> Branches:
        """Return a branch for each outcome of a reaction's bursts, with their `burst_size`."""
        for burst in reaction.bursts:
            branches = self.drawn(burst.chances, branches)
            sizes = self.value(burst.size, branches)
            branches = branches.with_columns({burst_size(burst.number): np.rint(sizes)})
            branches = self.without(branches, ~is_count(sizes), Kind.NUMBER, burst.number, sizes)
        return branches

    def settled(self, events: Sequence[Event], branches: Branches, cause: int) -> Branches:
        """Return the outcomes once all the events that a change sets off have fired.

        The branches need the columns of `holding`, as they were before the change. `cause` is the
        number of the change, for messages.
        """
        branches = self._keeping_invariants(branches, cause)
        if not events:
            return branches
        waiting = {_pending(event): 0.0 for event in events}
        for event in events:
            if event.action.taken_at_trigger:
                waiting |= {_taken(event, name): 0.0 for name in event.settings}
        branches = branches.with_columns(waiting)
        finished = []
        for _ in range(MAX_CASCADE + len(events)):
            self.budget.spend(_OPERATIONS_PER_ROUND + _OPERATIONS_PER_OUTCOME * len(branches[0]))
            for event in events:
                branches = self._scanned(event, branches)
            groups = []
            for event in events:  # the first in written order fires
                fires = branches.columns[_pending(event)] != 0
                if fires.any():
                    groups.append(self._fired(event, branches.at(fires)))
                    last_event = event
                    branches = branches.at(~fires)
            finished.append(branches)
            if not groups:
                break
            branches = Branches.joined([finished[0].at(slice(0)), *groups])
        else:
            endless = np.ones(len(branches.weights), bool)
            self.without(branches, endless, Kind.CASCADE, last_event.action.number)
        return Branches.joined(finished)

    def _keeping_invariants(self, branches: Branches, cause: int) -> Branches:
        for number, invariant in enumerate(self.equation.invariants):
            if len(branches.weights):
                is_broken = ~(np.abs(self.value(invariant, branches)) > 0)
                branches = self.without(branches, is_broken, Kind.INVARIANT, number, cause)
        return branches

    def _scanned(self, event: Event, branches: Branches) -> Branches:
        """Mark an event as pending where its condition has just turned true."""
        holds = self.value(event.when, branches) != 0
        rises = holds & (branches.columns[held(event)] == 0)
        was_pending = branches.columns[_pending(event)] != 0
        if not event.action.persistent:
            was_pending &= holds
        branches = branches.with_columns({held(event): holds, _pending(event): was_pending | rises})
        branches = self.without(
            branches, rises & was_pending, Kind.RETRIGGERED, event.action.number
        )
        rises = rises[~(rises & was_pending)]
        if not (event.action.taken_at_trigger and rises.any()):
            return branches
        risen = self._with_values(event, branches.at(rises), event.settings)
        return Branches.joined([branches.at(~rises), risen])

    def _with_values(self, event: Event, branches: Branches, names: Iterable[str]) -> Branches:
        """Return the outcomes of an event's draws, with the values that it has for these names."""
        branches = self.drawn(event.chances, branches)
        values = {_taken(event, name): self.value(event.settings[name], branches) for name in names}
        return branches.with_columns(values)

    def _fired(self, event: Event, branches: Branches) -> Branches:
        if not event.action.taken_at_trigger:
            branches = self._with_values(event, branches, event.settings)
        for name, number in zip(event.settings, event.setting_numbers, strict=True):
            values = branches.columns[_taken(event, name)]
            is_valid = is_count(values) if name in self.equation.species else np.isfinite(values)
            branches = self.without(branches, ~is_valid, Kind.ASSIGNMENT, number, values)
        changes: dict[str, Any] = {_pending(event): 0.0}
        for name in event.settings:
            values = branches.columns[_taken(event, name)]
            changes[name] = np.rint(values) if name in self.equation.species else values
        cause = self.equation.problem.first_event + event.action.number
        return self._keeping_invariants(branches.with_columns(changes), cause)

    def _drawn(self, chance: Chance, branches: Branches) -> Branches:
        """Return a branch for each value of one draw that is not negligible."""
        name = chance.draw.distribution
        arguments = [self.value(argument, branches) for argument in chance.arguments]
        is_invalid = np.isnan(log_densities(name, np.zeros(len(branches.weights)), arguments))
        branches = self.without(branches, is_invalid, Kind.DRAW, chance.number, 0.0, arguments)
        if not len(branches.weights):
            return branches.with_columns({chance.draw.target: 0.0})
        distinct = Listing(np.column_stack(arguments)[~is_invalid])
        values, probabilities = self._outcomes(name, distinct.rows)
        self.budget.check_jumps(int(np.count_nonzero(probabilities, 1)[distinct.places].sum()))
        # With the outcomes running slowest, neighbouring states keep leading to neighbours.
        outcomes, parents = np.nonzero((probabilities > 0).T[:, distinct.places])
        self.budget.spend(_OPERATIONS_PER_OUTCOME * len(parents))
        cells = distinct.places[parents], outcomes
        children = branches.at(parents).with_columns({chance.draw.target: values[cells]})
        return children._replace(weights=children.weights * probabilities[cells])

    def _outcomes(self, name: str, arguments: Floats) -> tuple[Floats, Floats]:
        """Return a draw's values and their probabilities, with a row for each row of arguments."""
        columns = [column[:, None] for column in arguments.T]
        means = np.rint(DISTRIBUTIONS[name].mean(*columns))
        reach = _FIRST_REACH
        while True:
            lowest = np.maximum(means - reach, 0)
            count = int((means + reach - lowest).max()) + 1
            self.budget.check_jumps(count * len(arguments))
            self.budget.spend(_OPERATIONS_PER_OUTCOME * count * len(arguments))
            values = lowest + np.arange(count)
            probabilities = np.exp(log_densities(name, values, columns))
            ends = np.maximum(probabilities[:, :1] * (lowest > 0), probabilities[:, -1:])
            # The tails fall at least geometrically, so the ends bound what lies beyond them.
            if ends.max() * count < self._negligible and probabilities.sum(1).min() > 1 - 1e-9:
                return values, np.where(probabilities * count < self._negligible, 0, probabilities)
            reach *= 2


def burst_size(number: int) -> str:
    """Return the name of the column that has the size of a burst."""
    return hidden_name("burst", str(number))


def held(event: Event) -> str:
    """Return the name of the column that tells whether an event's condition held."""
    return hidden_name("held", str(event.action.number))


def _pending(event: Event) -> str:
    return hidden_name("pending", str(event.action.number))


def _taken(event: Event, name: str) -> str:
    return hidden_name(f"taken{event.action.number}", name)
