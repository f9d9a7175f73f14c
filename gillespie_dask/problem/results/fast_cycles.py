"""Finds the cycles in rates that binomial steps are too long to follow.

A step takes each rate at its start. If `sin`, `cos` or `%` of the time comes round in two steps or
fewer, the steps meet only one or two parts of the cycle, and a rate can be wrong by any factor.
"""

import math
from typing import Any

import numpy as np

from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import TIME, Call, Expr, names_in, nodes
from gillespie_dask.model.network.network import reachable, readers
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Floats

_CYCLES = ("sin", "cos", "mod")
_HALF_A_TURN = math.pi * (1 - 1e-6)  # but for rounding


def angles_per_step(problem: Problem, bank: Bank, rows: slice, dt: float, start: float) -> Floats:
    """Return the radians by which each row's fastest cycle turns in a step, or 0 if it is slow."""
    fastest = np.zeros(len(bank.states.clock[rows]))
    cycles = _cycles_in_rates(problem) if problem.thinned else []
    if not cycles:
        return fastest
    moments = [_values_at(problem, bank, rows, cycles, start + n * dt) for n in range(3)]
    with np.errstate(all="ignore"):
        for cycle in cycles:
            first, second, third = (evaluate(cycle.args[0], values) for values in moments)
            # An argument such as `time % 365` may wrap round in one of the two steps.
            angles = np.minimum(np.abs(second - first), np.abs(third - second))
            if cycle.op == "mod":
                angles = angles * math.tau / np.abs(evaluate(cycle.args[1], moments[0]))
            fastest = np.fmax(fastest, np.atleast_2d(angles).max(axis=0))
    return np.where(fastest >= _HALF_A_TURN, fastest, 0.0)


def _cycles_in_rates(problem: Problem) -> list[Call]:
    """Conditions on time cut steps, and have been taken out of the problem's formulas."""
    definitions = problem.definitions
    rates = [c.propensity for c in problem.channels if isinstance(c.propensity, Expr)]
    read = reachable({name for rate in rates for name in names_in(rate)}, definitions)
    formulas = rates + [formula for name, formula in definitions.items() if name in read]
    moving = readers([TIME.name], definitions)
    return [
        node
        for formula in formulas
        for node in nodes(formula)
        if isinstance(node, Call) and node.op in _CYCLES
        if not moving.isdisjoint(names_in(node.args[0]))
    ]


def _values_at(
    problem: Problem, bank: Bank, rows: slice, cycles: list[Call], time: float
) -> dict[str, Any]:
    """Return all that the cycles read, at `time` and with the rows' counts and parameters."""
    needed = reachable({name for cycle in cycles for name in names_in(cycle)}, problem.definitions)
    values: dict[str, Any] = {TIME.name: np.float64(time)}
    for name in needed:
        if name in problem.species:
            values[name] = bank.states.counts[rows].T[problem.species[name]].astype(np.float64)
        elif name in problem.parameters:
            numbers = problem.parameters[name]
            if np.isin(numbers, bank.slots).all():
                values[name] = bank.states.parameters[rows].T[bank.slots.searchsorted(numbers)]
            else:
                values[name] = np.expand_dims(bank.shared[numbers], -1)
    with np.errstate(all="ignore"):
        for name, formula in problem.definitions.items():
            if name in needed:
                values[name] = evaluate(formula, values)
    return values
