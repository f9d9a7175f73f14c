"""Works out the values of a problem's names from the states in a bank, with NumPy."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import TIME, Expr, names_in
from gillespie_dask.model.network.network import reachable
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.states import Bank


def values_in(
    problem: Problem, bank: Bank, rows: slice, formulas: Iterable[Expr], time: float
) -> dict[str, Any]:
    """Return all that the formulas read, at `time` and with the rows' counts and parameters."""
    needed = reachable(
        {name for formula in formulas for name in names_in(formula)}, problem.definitions
    )
    values: dict[str, Any] = {TIME.name: np.float64(time)}
    for name in needed:
        if name in problem.species:
            values[name] = bank.states.counts[rows].T[problem.species[name]].astype(np.float64)
        elif name in problem.parameters:
            numbers = problem.parameters[name]
            if np.isin(numbers, bank.path_parameters).all():
                values[name] = bank.states.parameters[rows].T[
                    bank.path_parameters.searchsorted(numbers)
                ]
            else:
                values[name] = np.expand_dims(bank.shared[numbers], -1)
    with np.errstate(all="ignore"):
        for name, formula in problem.definitions.items():
            if name in needed:
                values[name] = evaluate(formula, values)
    return values
