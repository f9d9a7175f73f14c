"""Steps through a stretch of time in which no parameter jumps, with the solver that suits it."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import BDF, LSODA, RK45

from gillespie_dask.rate_equations.equations import Equations
from gillespie_dask.typedefs import Floats

_CHECK_EVERY = 100  # steps between two checks on whether BDF should take over
_WORTH_SWITCHING = 300  # the steps that must still lie ahead for that to pay
_STUCK = 2000  # the same for LSODA, whose steps cost far less than BDF's
# The step times the fastest rate of decay, where stability holds a non-stiff method back.
_HELD_BACK = 0.2, 5.0
_RESOLUTION = 1e-14  # of the clock; nothing happens in less than this


class Accuracy(NamedTuple):
    """The solver's tolerances, and its limit on the steps between two output times."""

    rtol: float
    atol: float
    max_interval_steps: int

    def error(self, counts: Floats) -> Floats:
        """Return a generous bound on the solver's error in counts of this size."""
        return 1000 * (self.atol + self.rtol * counts)


class Step(NamedTuple):
    """One step of a solver, with the time and the state at its end."""

    end: float
    state: Floats
    at: Callable[[float], Floats]  # the state within it, until the next step is taken


def constant_step(end: float, state: Floats) -> Step:
    """Return a step in which nothing changes."""
    return Step(end, state, lambda _: state)


class StuckError(Exception):
    """No solver can take another step."""


def steps(
    equations: Equations, start: float, state: Floats, end: float, **settings: Any
) -> Iterator[Step]:
    """Yield a solver's steps from `start` to `end`. The `settings` are SciPy's.

    LSODA, or for a large system RK45, hands over to BDF if it fails or stiffness holds it back.
    Each solver counts time from its own start, so that it can resolve a sharp turn late in a run.
    """
    is_stiff = False
    just_before_end = np.nextafter(end, -np.inf)
    while end - start > _RESOLUTION * max(abs(start), abs(end), _RESOLUTION):
        in_elapsed_time = partial(_in_elapsed_time, start, just_before_end)
        solver_type, options = _choose_solver(equations, in_elapsed_time, is_stiff)
        solver = solver_type(
            in_elapsed_time(equations), 0.0, state.copy(), end - start, **options, **settings
        )
        reached = 0.0
        steps_taken = 0
        at_last_check = (0, 0.0)
        while _advance(solver):
            if solver.t == reached:
                break
            reached = solver.t
            state = solver.y.copy()
            steps_taken += 1
            is_over = solver.status == "finished"
            now = end if is_over else min(start + reached, end)
            yield Step(now, state, _interpolant(solver, start))
            if is_over:
                return
            if not is_stiff and steps_taken % _CHECK_EVERY == 0:
                if _is_held_back(equations, solver, now, *at_last_check):
                    break
                at_last_check = int(solver.njev), solver.step_size
        if is_stiff and reached <= _RESOLUTION * abs(start):
            raise StuckError
        start = start + reached
        is_stiff = True
    yield constant_step(end, state)


def _in_elapsed_time(start: float, last: float, function: Any) -> Any:
    """Wrap a function of time and state so that it takes the time since `start`.

    Time stops at `last`, just before the end, where a callable may already have jumped.
    """
    return lambda elapsed, state: function(min(start + elapsed, last), state)


def _choose_solver(
    equations: Equations, in_elapsed_time: Any, is_stiff: bool
) -> tuple[Any, dict[str, Any]]:
    """Return the class of SciPy's solver that suits the equations, and its options."""
    if equations.is_large:
        return (BDF, {"jac": in_elapsed_time(equations.cheap_jacobian)}) if is_stiff else (RK45, {})
    dense = in_elapsed_time(lambda time, state: equations.jacobian(time, state).toarray())
    return BDF if is_stiff else LSODA, {"jac": None if equations.callbacks else dense}


def _advance(solver: Any) -> bool:
    """Take one step, and return True if it succeeded."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a failure is dealt with here
        solver.step()
    return solver.status != "failed" and bool(np.isfinite(solver.y).all())


def _interpolant(solver: Any, start: float) -> Callable[[float], Floats]:
    """Return the state as a function of time within the solver's last step."""
    dense_output = None  # made only when it is needed

    def at(time: float) -> Floats:
        nonlocal dense_output
        if dense_output is None:
            dense_output = solver.dense_output()
        state: Floats = dense_output(min(max(time - start, solver.t_old), solver.t))
        return state

    return at


def _is_held_back(
    equations: Equations, solver: Any, time: float, jacobians: int, step: float
) -> bool:
    """Return True if stiffness keeps the steps so short that BDF should take over.

    `jacobians` and `step` are the solver's count of Jacobians and its step at the previous check.
    """
    if solver.t_bound - solver.t < _WORTH_SWITCHING * solver.step_size:
        return False
    if isinstance(solver, LSODA):  # it detects stiffness itself, but can stick at one small step
        is_same = solver.njev == jacobians and abs(solver.step_size - step) < 1e-3 * step
        return bool(is_same and solver.t_bound - solver.t > _STUCK * step)
    fastest = np.abs(equations.jacobian(time, solver.y).diagonal()).max()
    return bool(_HELD_BACK[0] < solver.step_size * fastest < _HELD_BACK[1])
