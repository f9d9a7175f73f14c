"""Finds when a condition on time, such as `sin(time) > 0`, next changes in any listed state."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gillespie_dask.expressions.trees import TIME
from gillespie_dask.projection.chain.equation import Equation, Formula
from gillespie_dask.projection.chain.space import Space
from gillespie_dask.projection.limits import Budget

_PARTS = 32  # into which a stretch of time is cut at once
_OPERATIONS_PER_BOUND = 100
_OPERATIONS_PER_ROUND = 300_000  # of Python's own


def next_crossing(
    equation: Equation,
    space: Space,
    parameters: Mapping[str, Any],
    start: float,
    end: float,
    budget: Budget,
) -> float:
    """Return the first time after `start` at which a watched value changes, or else `end`."""
    for formula in equation.watched:
        columns = equation.named(space.classes(formula.columns).rows, formula.columns)
        end = _first_change(formula, {**parameters, **columns}, start, end, budget)
    return end


def _first_change(
    formula: Formula, values: dict[str, Any], start: float, end: float, budget: Budget
) -> float:
    """Search the parts of a stretch in order, but only those whose bounds allow a change."""
    at_start = np.atleast_1d(formula.value(values | {TIME.name: np.float64(start)}))
    suspects = [(np.nextafter(start, np.inf), end)] if start < end else []
    while suspects:
        budget.spend(_OPERATIONS_PER_ROUND + _OPERATIONS_PER_BOUND * _PARTS * len(at_start))
        edges = np.unique(np.linspace(*suspects.pop(), _PARTS + 1))[:, None]
        if (np.nextafter(edges[:-1], np.inf) == edges[1:]).all():  # these are all the floats there
            later = formula.value(values | {TIME.name: edges})
            differs = ((later != at_start) & ~np.isnan(at_start)).any(axis=1)
            if differs.any():
                return float(edges[differs.argmax(), 0])
            continue
        low, high = formula.bounds(values, edges[:-1], edges[1:])
        is_steady = ((low == at_start) & (high == at_start) | np.isnan(at_start)).all(axis=1)
        parts = np.flatnonzero(~is_steady)[::-1]
        suspects += zip(edges[parts, 0], edges[parts + 1, 0], strict=True)
    return end
