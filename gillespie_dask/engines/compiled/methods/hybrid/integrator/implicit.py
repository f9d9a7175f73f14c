"""The implicit steps for stiff equations: backward differences of order 1 to 5.

The history is the solver's `curve`, which is Nordsieck's array: row j is the j-th derivative times
length^j / j!. The rules for the order and for Newton's iteration follow Hindmarsh's LSODE.
"""

import math

import numpy as np

from gillespie_dask.engines.compiled.methods.hybrid.integrator.curve import (
    note_invalid_flow,
    work_out_rates,
)
from gillespie_dask.engines.compiled.methods.hybrid.integrator.matrix import factorise, solve
from gillespie_dask.engines.compiled.methods.hybrid.structures import MOST_ORDER, Solver
from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.engines.compiled.table_rows import Tables
from gillespie_dask.jit.intrinsics import select
from gillespie_dask.jit.units import export, inline, jit

_WIDTH = MOST_ORDER + 1
_FACTORIALS = tuple(float(math.factorial(n)) for n in range(_WIDTH))
_MOST_ITERATIONS = 4
# Of a step's error, for the iteration. With LSODE's 0.5, its noise costs a third more steps.
_ITERATION_SHARE = 0.15
_MOST_MATRIX_AGE = 15  # steps
_MOST_MISMATCH = 0.15  # between the matrix's factor of the Jacobian and the step's
_LEAST_GROWTH = 1.2  # that is worth a change of length
_MOST_GROWTH = 10.0
_NOT_CONVERGED = 1e3  # stands for the error of a step whose iteration failed


def _gains(order: int) -> list[float]:
    """Return the share of a correction that each row of the history gains, at this order."""
    coefficients = np.poly(-np.arange(1, order + 1))[::-1] if order else np.ones(2)
    return np.pad(coefficients / coefficients[1], (0, _WIDTH - len(coefficients))).tolist()  # type: ignore[no-any-return]


_GAINS = tuple(gain for order in range(_WIDTH) for gain in _gains(order))


@export
def begin_implicit_steps(solver: Solver) -> None:
    """Start the history at order 1, from the state and the rates at the end of an explicit step."""
    size = solver.system.size
    for n in range(size):
        solver.curve[size + n] = solver.next_length * solver.rates[n]
    solver.curve_length = solver.next_length
    solver.degree = 1
    solver.origin = 1.0
    solver.steps_alike = 0
    solver.factored_for = 0.0
    solver.is_stiff = 1


@export
def try_implicit_step(tables: Tables, path: Path, solver: Solver) -> float:
    """Step from `before` to `state`. Return the greatest error, as a share of what is allowed.

    If that is at most 1, the history moves on to the end of the step.
    """
    _predict(solver)
    has_converged = _correct(tables, path, solver)
    if not has_converged and solver.matrix_age > 0:
        has_converged = _correct(tables, path, solver)
    if not has_converged:
        return _NOT_CONVERGED if math.isfinite(solver.last_error) else math.inf
    error = _error(solver)
    solver.last_error = error
    if error <= 1:
        _move_history_on(solver)
        solver.steps_alike += 1
        solver.matrix_age += 1
    return error


@inline
def _error(solver: Solver) -> float:
    """Fill in the errors, and return the greatest as a share of what is allowed."""
    scale = _GAINS[solver.degree * _WIDTH] / (solver.degree + 1)
    errors = solver.errors
    weights = solver.weights
    correction = solver.correction
    greatest = 0.0
    worst = 0
    for n in range(solver.system.controlled):
        errors[n] = error = scale * abs(correction[n])
        share = error * weights[n]
        worst = select(share > greatest, n, worst)
        greatest = select(share > greatest, share, greatest)
    solver.worst = worst
    return greatest


@inline
def _move_history_on(solver: Solver) -> None:
    size = solver.system.size
    first = solver.degree * _WIDTH
    curve = solver.curve
    predicted = solver.predicted
    for n in range(size):
        correction = solver.correction[n]
        for power in range(_WIDTH):
            curve[power * size + n] = (
                predicted[power * size + n] + _GAINS[first + power] * correction
            )


@export
def shrink_implicit_step(solver: Solver, error: float, failures: int) -> None:
    """Choose a shorter length after a step has failed so many times, and maybe a lower order."""
    order = solver.degree
    solver.next_length = solver.length * min(max(_growth(error, order + 1, 1.2), 0.2), 0.9)
    if failures > 1:
        solver.next_length = 0.2 * solver.length
        solver.degree = max(order - 1, 1)


@export
def adapt_implicit_steps(solver: Solver) -> None:
    """Choose the next length and order, once enough steps have been alike to judge them."""
    system = solver.system
    size = system.size
    order = solver.degree
    solver.next_length = solver.length
    if solver.steps_alike > order:
        lower = 0.0
        higher = 0.0
        for n in range(system.controlled):
            lower = max(lower, solver.weights[n] * abs(solver.curve[order * size + n]))
            change = solver.correction[n] - solver.last_correction[n]
            higher = max(higher, solver.weights[n] * abs(change))
        best = _growth(solver.last_error, order + 1, 1.2)
        growth = _growth(lower * _FACTORIALS[order - 1], order, 1.3)
        if order > 1 and growth > best:
            best = growth
            solver.degree = order - 1
        higher *= _GAINS[order * _WIDTH] / (order + 2)
        growth = _growth(higher, order + 2, 1.4)
        if order < MOST_ORDER and growth > best:
            best = growth
            solver.degree = order + 1
        if 0.95 < best < _LEAST_GROWTH:
            solver.degree = order
            solver.steps_alike = order - 2  # so it is judged again soon
        else:
            solver.next_length = solver.length * min(best, _MOST_GROWTH)
            solver.steps_alike = 0
        if solver.degree > order:
            gain = _GAINS[order * _WIDTH + order] / (order + 1)
            for n in range(size):
                solver.curve[(order + 1) * size + n] = gain * solver.correction[n]
    if solver.steps_alike == order:  # the next step is the one to judge by
        for n in range(system.controlled):
            solver.last_correction[n] = solver.correction[n]


@jit
def _growth(error: float, power: int, caution: float) -> float:
    """Return the factor by which a step may grow, if its error goes with this power of it."""
    # Rounded, so that the last bits of a maths library's power next to never change a step.
    root = np.ceil(1024 * math.pow(error, 1 / power)) / 1024
    return float(1 / (caution * (root + 1e-6)))


@inline
def _predict(solver: Solver) -> None:
    """Scale the history to the step's length, and follow its polynomial to the end of the step."""
    system = solver.system
    size = system.size
    order = solver.degree
    curve = solver.curve
    predicted = solver.predicted
    before = solver.before
    weights = solver.weights
    floors = solver.floors
    rtol = system.rtol
    if solver.length != solver.curve_length:
        ratio = solver.length / solver.curve_length
        scale = 1.0
        for power in range(1, order + 1):
            scale *= ratio
            for cell in range(power * size, (power + 1) * size):
                curve[cell] *= scale
        solver.curve_length = solver.length
        solver.steps_alike = 0
    for n in range(size):
        # Rows past the order count as zero, so that one pattern of additions serves every order.
        a = before[n]
        b = curve[size + n]
        c = curve[2 * size + n] if order > 1 else 0.0
        d = curve[3 * size + n] if order > 2 else 0.0
        e = curve[4 * size + n] if order > 3 else 0.0
        f = curve[5 * size + n] if order > 4 else 0.0
        predicted[n] = value = a + (b + (c + (d + (e + f))))
        predicted[size + n] = b + (2 * c + (3 * d + (4 * e + 5 * f)))
        predicted[2 * size + n] = c + (3 * d + (6 * e + 10 * f))
        predicted[3 * size + n] = d + (4 * e + 10 * f)
        predicted[4 * size + n] = e + 5 * f
        predicted[5 * size + n] = f
        weights[n] = 1 / (floors[n] + rtol * max(abs(a), abs(value)))


@jit
def _correct(tables: Tables, path: Path, solver: Solver) -> bool:
    """Solve for the step's correction by Newton's iteration, and return True if that converged.

    If it did not, the matrix is made anew for the next try.
    """
    system = solver.system
    size = system.size
    order = solver.degree
    gain = _GAINS[order * _WIDTH]
    length = solver.length
    factor = gain * length
    state = solver.state
    change = solver.trial
    predicted = solver.predicted
    correction = solver.correction
    for n in range(size):
        correction[n] = 0.0
    limit = _ITERATION_SHARE / (order + 2) * (order + 1) / gain
    norm = last_norm = 0.0
    for iteration in range(_MOST_ITERATIONS):
        work_out_rates(tables, path, solver, state if iteration else predicted, 1.0, 0)
        is_stale = abs(factor - solver.factored_for) > _MOST_MISMATCH * solver.factored_for
        if iteration == 0 and (is_stale or solver.matrix_age >= _MOST_MATRIX_AGE):
            factorise(tables, path, solver, factor)
            solver.factored_for = factor
            solver.matrix_age = 0
            solver.contraction = 0.7
        rates = solver.rates
        for n in range(size):
            change[n] = length * rates[n] - (predicted[size + n] + correction[n])
        solve(solver, change)
        # This is between what suits a slow component and a stiff one, if the factor has changed.
        damping = 2 * solver.factored_for / (solver.factored_for + factor)
        norm = 0.0
        total = 0.0  # which is finite only if all are
        weights = solver.weights
        for n in range(size):
            correction[n] += damping * change[n]
            state[n] = predicted[n] + gain * correction[n]
            share = abs(change[n]) * weights[n]
            norm = select(share > norm, share, norm)
            total += 0 * state[n]
        if total != 0:
            norm = math.inf
        solver.last_error = norm
        if norm == math.inf:
            note_invalid_flow(path, solver)
            break
        if _has_converged(solver, iteration, norm, last_norm, limit):
            return True
        if iteration > 0 and norm > 2 * last_norm:
            break
        last_norm = norm
    for n in range(system.controlled):
        solver.errors[n] = gain * abs(change[n])
        if solver.errors[n] * solver.weights[n] >= gain * norm:
            solver.worst = n
    solver.factored_for = 0.0
    return False


@inline
def _has_converged(solver: Solver, iteration: int, norm: float, last: float, limit: float) -> bool:
    """Judge an iteration by the size of its change, and by how fast such changes shrink.

    Past a corner of a rate, an old matrix may be far too stiff. Its changes are then small, though
    the iteration gets nowhere, which only a second one shows.
    """
    if iteration > 0:
        solver.contraction = max(0.2 * solver.contraction, norm / last)
    if norm == 0 or not solver.system.has_corners:
        return norm * min(1.0, 1.5 * solver.contraction) <= limit
    if solver.matrix_age == 0:
        return iteration > 0 and norm * min(1.0, 1.5 * solver.contraction) <= limit
    return iteration > 0 and norm * norm <= limit * (last - norm)
