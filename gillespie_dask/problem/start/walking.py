"""`WalkingBanks`: banks in which some parameters may be given new values between two advances.

Whatever is worked out from such a *walking* parameter has to follow it. So a formula that reads one
is kept as a formula, and steps that read one become a formula in time. A parameter is *pinned* to
its first value if an event sets it or is timed by it, and still differs between the particles.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gillespie_dask.expressions.trees import TIME, Call, Expr, Name, names_in
from gillespie_dask.model.network.network import Parameter, Steps, reachable
from gillespie_dask.model.network.start import formulas_of
from gillespie_dask.problem.prepare.prepare import Structure, given_value
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.banks import Banks
from gillespie_dask.problem.start.overrides import Overrides
from gillespie_dask.problem.state.walks import STAYS
from gillespie_dask.typedefs import Ints


class WalkingBanks(Banks):
    """Makes banks in which the values of some inputs can walk."""

    def __init__(self, spec: Spec, names: Sequence[str], *, is_written_out: bool) -> None:
        """Take the `names` of the inputs that should walk if they can."""
        self._names = names
        self._walking: frozenset[str] = frozenset()
        super().__init__(spec, is_written_out=is_written_out)

    def columns_of(self, name: str) -> Ints:
        """Return where a state has each element of an input, or STAYS if it takes no steps.

        Steps would be in vain for one that is pinned, or that matters only at the start.
        """
        columns = np.full(self._network.axes.count(name) if self._is_array(name) else 1, STAYS)
        for family, elements in self._families_of(name):
            if family.name in self._walking and family.name in self._read_later:
                columns[elements] = self._columns.of(family)
        return columns

    def is_pinned(self, name: str) -> bool:
        """Return True if some element of an input is a parameter that may not walk."""
        families = {family.name for family, _ in self._families_of(name)}
        return name in self._names and not families <= self._walking | self._in_state

    @property
    def _in_state(self) -> set[str]:
        """The species and the variables, whose inputs matter only at the start."""
        return {*self._network.species, *self._network.variable_families}

    def _is_array(self, name: str) -> bool:
        return name in self._network.axes.arrays

    def _families_of(self, name: str) -> Iterator[tuple[Name, Any]]:
        """Yield the parameters or species that hold an input, each with its elements of that."""
        network = self._network
        flat_names = network.axes.elements(name) if self._is_array(name) else [name]
        for family, elements in network.families.locate(flat_names):
            is_definition = family.name in network.definitions
            yield (
                family._replace(name=given_value(family.name)) if is_definition else family,
                elements,
            )

    @cached_property
    def _read_later(self) -> set[str]:
        """The names that are read after the start. A callable may read any."""
        problem = self.problem
        if problem.network.callbacks:
            return set(problem.parameters)
        roots = {name for formula in _formulas_in(problem) for name in names_in(formula)}
        return reachable(roots, {**problem.definitions, **problem.switches})

    def _structure(self, overrides: Overrides) -> Structure:
        structure = super()._structure(overrides)
        network = self._network
        sources = dict(structure.formulas)
        formulas: dict[str, Expr] = {
            name: source for name, source in sources.items() if isinstance(source, Name | Call)
        }
        formulas |= overrides.definitions
        settable = (network.assigned | structure.already_set) - self._in_state
        pinned = settable | reachable(self._fixed_at_start(sources, settable), formulas)
        wanted = {family.name for name in self._names for family, _ in self._families_of(name)}
        self._walking = frozenset(wanted - pinned - self._in_state)
        for name, source in sources.items():
            if isinstance(source, Steps):
                reads = {read for formula in formulas_of(source) for read in names_in(formula)}
                if not self._walking.isdisjoint(reachable(reads, formulas)):
                    sources[name] = _as_formula(source.times, source.values)
        return structure._replace(formulas=tuple(sources.items()), walking=self._walking)

    def _fixed_at_start(
        self, sources: Mapping[str, Parameter], settable: Collection[str]
    ) -> set[str]:
        """Return the names read by the times of events, and by steps that events also change."""
        formulas: list[Expr] = []
        for event in self._network.events.values():
            formulas += [*event.at, *filter(None, event.repeat or ())]
        for name, source in sources.items():
            if isinstance(source, Steps) and name in settable:
                formulas += formulas_of(source)
        return {name for formula in formulas for name in names_in(formula)}


def _as_formula(times: Sequence[Expr], values: Sequence[Expr]) -> Expr:
    """Return steps as a formula that halves them until one is left."""
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    earlier = _as_formula(times[:middle], values[:middle])
    later = _as_formula(times[middle:], values[middle:])
    return Call("if", (Call(">=", (TIME, times[middle])), later, earlier))


def _formulas_in(problem: Problem) -> Iterator[Expr]:
    """Yield each formula that a path works out as it goes, other than the definitions."""
    for channel in problem.reactions:
        if isinstance(channel.propensity, Expr):
            yield channel.propensity
    if problem.equations:
        yield from (flow.rate for flow in problem.equations.flows if isinstance(flow.rate, Expr))
    for event in problem.events.values():
        yield event.when
        yield from (setting.value for setting in event.settings)
    for draw in problem.draws:
        yield from (draw.guard, *draw.arguments)
    yield from (value.formula for value in problem.values)
    yield from (call for call, _ in problem.observed)
