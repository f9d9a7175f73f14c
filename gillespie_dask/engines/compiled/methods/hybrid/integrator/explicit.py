"""The explicit step of order 5 by Dormand and Prince (J. Comput. Appl. Math. 6:19, 1980).

Its curve of order 4 and its test for stiffness are those of Hairer, Norsett and Wanner (Solving
Ordinary Differential Equations I and II).
"""

import math

from gillespie_dask.engines.compiled.methods.hybrid.integrator.curve import (
    note_invalid_flow,
    work_out_rates,
)
from gillespie_dask.engines.compiled.methods.hybrid.structures import Solver
from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.units import inline, jit


@jit
def try_explicit_step(tables: Tables, path: Path, solver: Solver) -> float:
    """Step from `before` to `state`. Return the greatest error, as a share of what is allowed.

    The first row of the rates must be those at `before`, and the last becomes those at `state`.
    """
    size = solver.system.size
    h = solver.length
    y = solver.before
    k = solver.rates
    trial = solver.trial
    state = solver.state
    k2, k3, k4, k5, k6 = size, 2 * size, 3 * size, 4 * size, 5 * size
    variable_count = tables.variable_count  # no rate reads the other components
    for n in range(variable_count):
        trial[n] = y[n] + h * (1 / 5 * k[n])
    work_out_rates(tables, path, solver, trial, 1 / 5, 1)
    for n in range(variable_count):
        trial[n] = y[n] + h * (3 / 40 * k[n] + 9 / 40 * k[k2 + n])
    work_out_rates(tables, path, solver, trial, 3 / 10, 2)
    for n in range(variable_count):
        trial[n] = y[n] + h * (44 / 45 * k[n] - 56 / 15 * k[k2 + n] + 32 / 9 * k[k3 + n])
    work_out_rates(tables, path, solver, trial, 4 / 5, 3)
    for n in range(variable_count):
        early = 19372 / 6561 * k[n] - 25360 / 2187 * k[k2 + n] + 64448 / 6561 * k[k3 + n]
        trial[n] = y[n] + h * (early - 212 / 729 * k[k4 + n])
    work_out_rates(tables, path, solver, trial, 8 / 9, 4)
    for n in range(variable_count):
        early = 9017 / 3168 * k[n] - 355 / 33 * k[k2 + n] + 46732 / 5247 * k[k3 + n]
        trial[n] = y[n] + h * (early + 49 / 176 * k[k4 + n] - 5103 / 18656 * k[k5 + n])
    work_out_rates(tables, path, solver, trial, 1.0, 5)
    for n in range(size):
        early = 35 / 384 * k[n] + 500 / 1113 * k[k3 + n] + 125 / 192 * k[k4 + n]
        state[n] = y[n] + h * (early - 2187 / 6784 * k[k5 + n] + 11 / 84 * k[k6 + n])
    work_out_rates(tables, path, solver, state, 1.0, 6)
    solver.degree = NONE
    solver.origin = 0.0
    error = _error(solver)
    if not error < math.inf:
        note_invalid_flow(path, solver)
    return error


@inline
def _error(solver: Solver) -> float:
    """Fill in the errors and the weights, and return the greatest product of the two."""
    system = solver.system
    size = system.size
    k = solver.rates
    worst = 0.0
    for n in range(system.controlled):
        early = 71 / 57600 * k[n] - 71 / 16695 * k[2 * size + n] + 71 / 1920 * k[3 * size + n]
        late = -17253 / 339200 * k[4 * size + n] + 22 / 525 * k[5 * size + n]
        error = abs(solver.length * (early + late - 1 / 40 * k[6 * size + n]))
        extent = max(abs(solver.before[n]), abs(solver.state[n]))
        weight = 1 / (solver.floors[n] + system.rtol * extent)
        solver.errors[n] = error
        solver.weights[n] = weight
        share = error * weight if math.isfinite(solver.state[n] + error) else math.inf
        if share > worst:
            worst = share
            solver.worst = n
    return worst


@jit
def stiffness(tables: Tables, solver: Solver) -> float:
    """Return the length of the last step times the fastest rate of relaxation, as it estimates."""
    size = solver.system.size
    change = 0.0
    distance = 0.0
    for n in range(tables.variable_count):
        weight = solver.weights[n]
        change = max(change, weight * abs(solver.rates[6 * size + n] - solver.rates[5 * size + n]))
        distance = max(distance, weight * abs(solver.state[n] - solver.trial[n]))
    return solver.length * change / distance if distance > 0 else 0.0


@inline
def make_curve(solver: Solver) -> None:
    """Give the last step its curve, unless it has one."""
    if solver.degree == NONE:
        _fit_curve(solver)


@jit
def _fit_curve(solver: Solver) -> None:
    size = solver.system.size
    h = solver.length
    k = solver.rates
    curve = solver.curve
    for n in range(size):
        rise = solver.state[n] - solver.before[n]
        first_slope = h * k[n]
        last_slope = h * k[6 * size + n]
        quartic = h * (
            -12715105075 / 11282082432 * k[n]
            + 87487479700 / 32700410799 * k[2 * size + n]
            - 10690763975 / 1880347072 * k[3 * size + n]
            + 701980252875 / 199316789632 * k[4 * size + n]
            - 1453857185 / 822651844 * k[5 * size + n]
            + 69997945 / 29380423 * k[6 * size + n]
        )
        # The cubic with the right ends and slopes, and a multiple of x^2 (1 - x)^2.
        curve[n] = solver.before[n]
        curve[size + n] = first_slope
        curve[2 * size + n] = 3 * rise - 2 * first_slope - last_slope + quartic
        curve[3 * size + n] = first_slope + last_slope - 2 * rise - 2 * quartic
        curve[4 * size + n] = quartic
    solver.degree = 4
