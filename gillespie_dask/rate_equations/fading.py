"""Notices counts that have faded below what the solver resolves, but can grow back.

How low an epidemic sinks under a lockdown decides when it returns.
"""

import numpy as np

from gillespie_dask.rate_equations.equations import Equations
from gillespie_dask.rate_equations.state import State
from gillespie_dask.typedefs import Floats, Ints

FINE_ATOL = 1e-100  # the solvers square its inverse
_RESOLVED = 1e6  # times atol
_E_FOLDS = 200  # that take a count from what FINE_ATOL resolves to a ten-millionth of one
_MOST_GENERATIONS = 100  # counts that have not all shrunk by then are taken to grow


def regrowing(equations: Equations, state: State, peaks: Floats, atol: Floats, span: float) -> Ints:
    """Return the places of the faded counts, if they can grow within `span` and `atol` hides it."""
    counts = state.values[: len(peaks)]
    level = _RESOLVED * atol.max()
    faded = np.flatnonzero((counts != 0) & (counts < level) & (peaks > level))
    if (atol[faded] <= FINE_ATOL).all():
        return faded[:0]
    return faded if _can_grow(equations, state, faded, atol.max(), span) else faded[:0]


def out_of_reach(
    equations: Equations, state: State, peaks: Floats, atol: Floats, left: float
) -> Ints:
    """Return the places of counts that no `atol` resolves, if they can return in time."""
    counts = state.values[: len(peaks)]
    level = _RESOLVED * atol[: len(peaks)]
    is_finest = atol[: len(peaks)] <= FINE_ATOL
    lost = np.flatnonzero(is_finest & (counts != 0) & (counts < level) & (peaks > level))
    if not len(lost) or left <= 0:
        return lost[:0]
    return lost if _can_grow(equations, state, lost, atol.max(), left / _E_FOLDS) else lost[:0]


def _can_grow(equations: Equations, state: State, faded: Ints, trace: float, span: float) -> bool:
    """Return True unless a `trace` of each faded count would grow less than e-fold within `span`.

    This is the test of whether R0 is below 1. In each generation a count shrinks to what the
    others can sustain, and they cannot grow if all come to shrink. It needs only the rates, so it
    costs the same as a step of the solver, and stiffness does not slow it.
    """
    values = state.values.copy()
    values[faded] = 0
    equations(state.time, values)
    flows_without = equations.flows
    changes = equations.changes[faded]
    made = changes.maximum(0)
    used = made - changes

    traces = np.full(len(faded), trace)
    for _ in range(_MOST_GENERATIONS):
        values[faded] = traces
        equations(state.time, values)
        flows = np.nan_to_num(equations.flows - flows_without).clip(0)
        sustained = made @ flows / (used @ flows + traces / span)
        traces = traces * np.fmin(sustained, 1)
        if (traces < trace).all():
            return False
    return True
