"""A register at its mean: those who move are a share of each species at their source."""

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
    def __init__(self, problem: Problem, limit: Limit, register: Register, event: int) -> None:
        self._register, self._event, self._counts = register, event, problem.species.count
        self._unless = None
        if register.unless:
            families = problem.network.families
            names = families.of(register.unless)
            sizes = [families.sizes.get(name) for name in names]
            self._unless = Tape(problem, *limit.sharp(map(Name, names)), sizes)
            places = [np.atleast_1d(thawed(families.members[name].places)) for name in names]
            self._output_of = joined(places).argsort()  # each node

    def apply(self, state: State, accuracy: Accuracy) -> int:
        """Carry out the rows that are due, and tell how many were not skipped."""
        register, values, done = self._register, state.values, 0
        times, species = register.times.array, register.species.array
        due = slice(times.searchsorted(state.time), times.searchsorted(state.time, side="right"))
        columns = (register.sources, register.targets, register.counts, register.shares)
        rows = zip(*(column.array[due].tolist() for column in columns), strict=True)
        if self._unless:
            self._unless.load(state.parameters)
        for row, (source, target, count, share) in enumerate(rows, int(due.start)):
            if self._unless:
                barred = self._unless(state.time, values)
                if any(barred[self._output_of[n]] for n in (source, target) if n != NOWHERE):
                    continue
            done += 1
            if source == NOWHERE:
                newborn = species[target, -1]
                values[newborn] += count + share * values[newborn]
            elif count or share:
                leaving = species[source, :-1]
                there = values[leaving]
                if count:
                    present = there.sum()
                    if count > present + accuracy.error(present) or present <= 0:
                        raise state.fault(Kind.MOVEMENT, self._counts, self._event, row)
                    share = min(count / present, 1.0)
                moved = there * share
                values[leaving] = there - moved
                if target != NOWHERE:
                    values[species[target, :-1]] += moved
        return done
