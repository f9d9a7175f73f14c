"""A table of movements in the mean field: the same share of each species leaves the source."""

import numpy as np

from gillespie_dask.expressions.trees import Name
from gillespie_dask.expressions.vectors import joined, thawed
from gillespie_dask.model.network.register import NOWHERE, Register
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.rate_equations.limit import Limit
from gillespie_dask.rate_equations.solvers import Accuracy
from gillespie_dask.rate_equations.state import State
from gillespie_dask.rate_equations.tape import Tape


class Movements:
    """Carries out the rows of a register, which is a model's table of movements between nodes."""

    def __init__(self, problem: Problem, limit: Limit, register: Register, event: int) -> None:
        self._register = register
        self._event = event
        self._species_count = problem.species.count
        self._unless = None
        if register.unless:
            families = problem.network.families
            names = families.of(register.unless)
            sizes = [families.sizes.get(name) for name in names]
            self._unless = Tape(problem, *limit.sharp(map(Name, names)), sizes)
            places = [np.atleast_1d(thawed(families.members[name].places)) for name in names]
            self._output_of = joined(places).argsort()  # for each node, its output of `_unless`

    def apply(self, state: State, accuracy: Accuracy) -> int:
        """Carry out the rows that are due, and return how many were not skipped."""
        register = self._register
        values = state.values
        carried_out = 0
        times = register.times.array
        species = register.species.array
        due = slice(times.searchsorted(state.time), times.searchsorted(state.time, side="right"))
        columns = (register.sources, register.targets, register.counts, register.shares)
        rows = zip(*(column.array[due].tolist() for column in columns), strict=True)
        if self._unless:
            self._unless.load(state.parameters)
        for row, (source, target, count, share) in enumerate(rows, int(due.start)):
            if self._unless:
                barred = self._unless(state.time, values)
                if any(
                    barred[self._output_of[node]] for node in (source, target) if node != NOWHERE
                ):
                    continue
            carried_out += 1
            if source == NOWHERE:
                newborn = species[target, -1]
                values[newborn] += count + share * values[newborn]
            elif count or share:
                leaving = species[source, :-1]
                at_source = values[leaving]
                if count:
                    present = at_source.sum()
                    if count > present + accuracy.error(present) or present <= 0:
                        raise state.fault(Kind.MOVEMENT, self._species_count, self._event, row)
                    share = min(count / present, 1.0)
                moved = at_source * share
                values[leaving] = at_source - moved
                if target != NOWHERE:
                    values[species[target, :-1]] += moved
        return carried_out
