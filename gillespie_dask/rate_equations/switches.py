"""Conditions on time alone: their values, and their next change, however brief it is."""

from typing import Any

import numpy as np

from gillespie_dask.engines.reference.intervals import Interval
from gillespie_dask.engines.reference.paths import Lookup
from gillespie_dask.expressions.trees import TIME
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.rules import MAX_SEARCH_STEPS
from gillespie_dask.rate_equations.limit import Limit, bounds_of, definitions_read_by
from gillespie_dask.typedefs import Floats

_PIECES = 64  # that a doubtful stretch of time is cut into


class Switches:
    """A problem's switches, which are the parameters that hold a condition on time alone."""

    def __init__(self, problem: Problem, limit: Limit) -> None:
        self._problem = problem
        self._rules = {
            name: (formula, definitions_read_by([formula], limit.definitions))
            for name, formula in limit.switches.items()
        }

    def update(self, time: float, parameters: Floats) -> None:
        """Set each switch among the parameters to its value at this time."""
        now = np.array([time])
        for name in self._rules:
            low = self._bounds(name, now, now, parameters)[0]
            parameters[np.atleast_1d(self._problem.parameters[name])] = np.ravel(low)

    def next_change(self, time: float, until: float, parameters: Floats) -> float | None:
        """Return the first time at which a switch has changed, or `until` if none does.

        Stretches of time in which one may change are cut up, earliest first, down to a single
        float. Return None if that search does not end.
        """
        doubtful = [(time, until)] if self._rules else []
        for _ in range(MAX_SEARCH_STEPS // _PIECES):
            if not doubtful:
                return until
            after, last = doubtful.pop()
            if np.nextafter(after, np.inf) >= last:
                return last
            edges = np.unique(np.linspace(after, last, _PIECES + 1).clip(after, last))
            starts = np.nextafter(edges[:-1], np.inf)
            ends = edges[1:]
            may_change = np.zeros(len(ends), bool)
            for name in self._rules:
                low, high = self._bounds(name, starts, ends, parameters)
                value = self._value(name, parameters)
                differs = (low != value) | ((high != value) & (starts < ends))
                may_change |= np.atleast_2d(differs).any(axis=0)
            doubtful += [(edges[piece], ends[piece]) for piece in np.flatnonzero(may_change)[::-1]]
        return None

    def _value(self, name: str, parameters: Floats) -> Any:
        value = parameters[self._problem.parameters[name]]
        return value[:, None] if np.ndim(value) else value

    def _bounds(self, name: str, starts: Floats, ends: Floats, parameters: Floats) -> Interval:
        """Return the bounds of a switch over each of these stretches of time."""
        box = Lookup(lambda name: (self._value(name, parameters),) * 2)
        box[TIME.name] = starts, ends
        formula, definitions = self._rules[name]
        for defined_name, definition in definitions.items():
            box[defined_name] = bounds_of(definition, box)
        return bounds_of(formula, box)
