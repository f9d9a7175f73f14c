"""Conditions on time alone: their values, and their next change, however brief it is."""

from typing import Any

import numpy as np

from gillespie_dask.engines.reference.intervals import Interval
from gillespie_dask.engines.reference.paths import Lookup
from gillespie_dask.expressions.trees import TIME
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.rules import MAX_SEARCH_STEPS
from gillespie_dask.rate_equations.bounds import bounds_of
from gillespie_dask.rate_equations.limit import Limit, needed
from gillespie_dask.typedefs import Floats

_PIECES = 64  # that a doubtful stretch of time is cut into


class Switches:
    def __init__(self, problem: Problem, limit: Limit) -> None:
        self._problem = problem
        self._rules = {n: (f, needed([f], limit.definitions)) for n, f in limit.switches.items()}

    def update(self, time: float, parameters: Floats) -> None:
        now = np.array([time])
        for name in self._rules:
            low = self._bounds(name, now, now, parameters)[0]
            parameters[np.atleast_1d(self._problem.parameters[name])] = np.ravel(low)

    def next_change(self, time: float, until: float, parameters: Floats) -> float | None:
        """The first float at which one has changed, or `until`. None if that cannot be found."""
        doubtful = [(time, until)] if self._rules else []
        for _ in range(MAX_SEARCH_STEPS // _PIECES):
            if not doubtful:
                return until
            after, last = doubtful.pop()
            if np.nextafter(after, np.inf) >= last:
                return last
            edges = np.unique(np.linspace(after, last, _PIECES + 1).clip(after, last))
            starts, ends = np.nextafter(edges[:-1], np.inf), edges[1:]
            may_change = np.zeros(len(ends), bool)
            for name in self._rules:
                low, high = self._bounds(name, starts, ends, parameters)
                value = self._value(name, parameters)
                differs = (low != value) | ((high != value) & (starts < ends))
                may_change |= np.atleast_2d(differs).any(axis=0)
            doubtful += [(edges[n], ends[n]) for n in np.flatnonzero(may_change)[::-1]]
        return None

    def _value(self, name: str, parameters: Floats) -> Any:
        value = parameters[self._problem.parameters[name]]
        return value[:, None] if np.ndim(value) else value

    def _bounds(self, name: str, starts: Floats, ends: Floats, parameters: Floats) -> Interval:
        box = Lookup(lambda name: (self._value(name, parameters),) * 2)
        box[TIME.name] = starts, ends
        formula, definitions = self._rules[name]
        for own, definition in definitions.items():
            box[own] = bounds_of(definition, box)
        return bounds_of(formula, box)
