"""`Starts`: the law, the parameters and the timetable that each point of a run begins with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.copying import copy_with
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import Call, Expr, has_draws, names_in
from gillespie_dask.model.expansion.continuum import with_stays_as_reactions
from gillespie_dask.model.model import with_network
from gillespie_dask.model.network.families import Sizes
from gillespie_dask.model.network.network import Source, Steps
from gillespie_dask.model.network.start import (
    DRAW_WHOLE,
    checked_value,
    formulas_of,
    start_order,
    value_at_start,
)
from gillespie_dask.problem.failures.faults import invalid_draw
from gillespie_dask.problem.prepare import chance
from gillespie_dask.problem.prepare.problem import Meaning, meaning_of
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.banks import Banks
from gillespie_dask.problem.start.overrides import Overrides
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.projection.chain.branches import Branches, Instant
from gillespie_dask.projection.chain.equation import Chance, Equation
from gillespie_dask.projection.limits import refuse_unsuitable, unsuitable
from gillespie_dask.runs.ensemble.continuous import check_means_of_stays
from gillespie_dask.typedefs import Floats, Words

_LARGEST_COUNT = 2**52  # states hold their counts as floats


class Line(NamedTuple):
    """A change of parameter at a set time."""

    time: float
    name: str
    value: np.float64


class Start(NamedTuple):
    """One point of a run at its first time, before any draw or event."""

    time: float
    values: dict[str, Any]  # of the species and the parameters; a drawn one has a typical value
    triggers: list[int]  # whether each event's condition counts as having held
    timetable: list[Line]  # the lines that are still to come


class _Random(NamedTuple):
    """A name whose first value is drawn, or reads one that is."""

    name: str
    source: Source  # with the draws taken out
    chances: tuple[Chance, ...]


class Starts:
    """Prepares the equation of a run, and gives the start of each of its points."""

    def __init__(self, spec: Spec) -> None:
        refuse_unsuitable(spec.model.network)
        spec = _without_stays(spec)
        self.banks = Banks(spec, is_written_out=True)
        problem = self.banks.problem
        overrides = Overrides(spec, is_written_out=True)
        sources = overrides.sources | problem.hidden
        self._definitions = overrides.definitions
        random: dict[str, Source] = {}
        for name, reads in start_order(sources, self._definitions).items():
            source = sources[name] if name in sources else self._definitions[name]
            if any(map(has_draws, formulas_of(source))) or not random.keys().isdisjoint(reads):
                random[name] = source
        for change in problem.timetable:
            formulas = filter(None, (change.time, change.value, change.every, change.last))
            if any(name in random for formula in formulas for name in names_in(formula)):
                cause = f"the steps or the times of {meaning_of(change.parameter)} are drawn"
                raise unsuitable(cause, "sweep over their values")
        parameters = [name for name in random if name in problem.parameters]
        self.equation: Equation = problem.network.remembered(
            "equation", (problem, parameters), lambda: Equation(problem, parameters)
        )
        self._random = [self._without_draws(name, source) for name, source in random.items()]
        self.has_draws = bool(random or problem.draws)

    def with_values(self, spec: Spec) -> Self:
        """Return the starts of a run that differs only in its values along the replicates."""
        banks = self.banks.with_values(_without_stays(spec))
        return type(self)(spec) if banks is None else copy_with(self, banks=banks)

    def bank(self, positions: Sequence[Any]) -> Bank:
        """Return the bank of the paths at these positions, in which each draw is a typical one."""
        return self.banks.bank([np.atleast_1d(along) for along in positions], draw_many=_typical)

    def at(self, position: Sequence[int]) -> Start:
        """Return the start at a place along each swept dim and along the replicates."""
        bank = self.bank(position)
        problem = self.banks.problem
        states = bank.states
        if states.counts.max(initial=0) > _LARGEST_COUNT:
            raise InputError("the master equation takes counts of at most 2^52")
        parameters = bank.shared.copy()
        parameters[bank.path_parameters] = states.parameters[0]
        names = list(problem.parameters)
        values = dict(zip(problem.species, states.counts[0].astype(np.float64), strict=True))
        values |= zip(names, parameters, strict=True)
        coming = slice(states.next_change[0], -1)
        lines = zip(*(column[0, coming] for column in bank.timetable), strict=True)
        timetable = [Line(float(time), names[number], value) for time, number, value in lines]
        return Start(float(states.clock[0]), values, states.triggers[0].tolist(), timetable)

    def branches(self, instant: Instant) -> Branches:
        """Return every outcome of the first draws, given an instant with a start's values."""
        network = self.banks.problem.network
        branches = Branches.starting({}, 1)
        for name, source, chances in self._random:
            branches = instant.drawn(chances, branches)
            for trouble in instant.troubles:
                arguments = [argument[0] for argument in trouble.arguments]
                draw = chances[trouble.number].draw
                raise InputError(invalid_draw(network.families, draw, None, arguments))
            values = instant.values | branches.columns
            for read in self.equation.formula(_all_of(source)).definitions:
                values.setdefault(read[0], value_at_start(read[1], values))
            value = value_at_start(source, values)
            value = checked_value(network, name, None, value, advice=DRAW_WHOLE)
            branches = branches.with_columns({name: value})
        columns = self.equation.columns
        first_values = instant.values | branches.columns
        branches = branches.with_columns({name: first_values[name] for name in columns})
        return branches._replace(columns={name: branches.columns[name] for name in columns})

    def _without_draws(self, name: str, source: Source) -> _Random:
        formulas = formulas_of(source)
        if isinstance(source, Steps) or not has_draws(formulas[0]):
            return _Random(name, source, ())
        draws = chance.Chance(Sizes())
        formula = draws.pure(formulas[0], Meaning("the initial value of", name, None))
        chances = [self.equation.chance(number, draw) for number, draw in enumerate(draws.draws)]
        return _Random(name, formula, tuple(chances))


def _without_stays(spec: Spec) -> Spec:
    """Return the same run with a reaction in place of each stay, since those have no memory."""
    model = spec.model
    if not model.network.has_delays:
        return spec
    check_means_of_stays(model, model.network.families.declared("species"), spec.inputs.items)
    return replace(spec, model=with_network(model, with_stays_as_reactions(model.network)))


def _all_of(source: Source) -> Expr:
    """Return an expression that reads all that a source does."""
    return Call("+", formulas_of(source))


def _typical(name: str, arguments: Sequence[Floats], streams: Words) -> Floats:
    """Stand in for an engine's draws with their means, so that no start depends on a seed."""
    distribution = DISTRIBUTIONS[name]
    means = np.broadcast_to(distribution.mean(*arguments), len(streams))
    return np.asarray(np.rint(means) if distribution.whole else means)
