"""Chooses the integrator's steps: their kind, their length and the error that they may have.

Neither the output times nor the horizon has a say, so a step may pass both. The error in a
component may be `rtol` of its size, plus its *floor*. For a variable that can multiply the floor is
next to nothing, since how far an epidemic sinks under a lockdown decides when it returns.
"""

import math

from gillespie_dask.engines.compiled.methods.hybrid.integrator.curve import (
    note_invalid_flow,
    work_out_rates,
)
from gillespie_dask.engines.compiled.methods.hybrid.integrator.explicit import (
    stiffness,
    try_explicit_step,
)
from gillespie_dask.engines.compiled.methods.hybrid.integrator.failing import (
    fail_for_flow,
    fail_for_variable,
    show_state,
)
from gillespie_dask.engines.compiled.methods.hybrid.integrator.implicit import (
    adapt_implicit_steps,
    begin_implicit_steps,
    shrink_implicit_step,
    try_implicit_step,
)
from gillespie_dask.engines.compiled.methods.hybrid.structures import STAGES, Solver
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import (
    BLOWING_UP,
    ERROR_MARGIN,
    FADED,
    FINEST_FLOOR,
    RESOLVED,
    VARIABLE_FLOOR,
)

_RESOLUTION = 1e-14  # of the clock: an error that is too large even over so short a step is noise
_SHORTEST = 1e-40  # of that resolution
_LONGEST = 1e300
_SUDDEN = 1e-3  # a variable that changes by this share within that resolution is blowing up
_NEXT_TO_ZERO = 1e-12  # of a variable's greatest size
_MOST_ROUGH_TRIALS = 60
_LONG_STEP = 1e-3  # of the time since the restart: after such a step, rough trials count afresh
# Implicit steps take over once so many explicit ones have been this long beside the fastest
# relaxation. Starting them costs about as much as those steps, and more in a large system.
_HELD_BACK_STEPS = 25
_HELD_BACK_STEPS_PER_VARIABLE = 0.25
_MOST_HELD_BACK_STEPS = 200
_HELD_BACK = 1.0


@jit
def begin_path(tables: Tables, path: Path, solver: Solver) -> None:
    """Forget the last path."""
    system = solver.system
    solver.first_length = 0.0
    for n in range(system.size):
        solver.floors[n] = system.atol if n < system.controlled else math.inf
    for n in range(tables.variable_count):
        solver.largest[n] = path.values[system.first_seed + n] = 0.0
        solver.least[n] = 0.0 if system.is_amount[n] else -math.inf
        if not system.is_amount[n]:
            solver.floors[n] = FINEST_FLOOR
    if system.hazard != NONE:
        solver.floors[system.hazard] = system.rtol


@jit
def restart(launch: Launch, path: Path, solver: Solver) -> None:
    """Begin at the clock, from the values in the path's slots."""
    tables = launch.tables
    system = solver.system
    for n in range(tables.variable_count):
        value = path.values[tables.variable_slots[n]]
        solver.state[n] = value
        if value == 0:  # an event may have ended one that had faded
            path.values[system.first_seed + n] = 0.0
        if value < 0:
            solver.least[n] = -math.inf
        if system.is_amount[n] and system.can_multiply[n]:
            solver.floors[n] = FINEST_FLOOR if value > 0 else system.atol
    for n in range(tables.variable_count, system.size):
        solver.state[n] = 0.0
    solver.restarted_at = solver.pace_start = solver.end = path.clock
    solver.end_lag = 0.0
    solver.steps_since_restart = solver.rough_trials = 0
    follow_sizes(tables, path, solver)
    start_explicit_steps(launch, path, solver)
    if solver.first_length == 0:
        solver.first_length = solver.time_scale = _first_length(tables, solver)
    solver.next_length = solver.first_length


@jit
def start_explicit_steps(launch: Launch, path: Path, solver: Solver) -> None:
    """Work out the rates in `state` at `end`, as if an explicit step had led there."""
    solver.is_stiff = solver.held_back = 0
    solver.begin = solver.end
    solver.lag = solver.end_lag
    solver.length = 0.0
    work_out_rates(launch.tables, path, solver, solver.state, 0.0, STAGES - 1)
    solver.invalid_flow = NONE
    note_invalid_flow(path, solver)
    if solver.invalid_flow != NONE:
        fail_for_flow(launch, path, solver, solver.invalid_flow, solver.invalid_rate)


@inline
def _first_length(tables: Tables, solver: Solver) -> float:
    """Return a length in which no variable changes by more than a small share of itself."""
    length = 1.0
    last_stage = (STAGES - 1) * solver.system.size
    for n in range(tables.variable_count):
        if solver.state[n] != 0:
            length = min(length, abs(solver.state[n] / solver.rates[last_stage + n]))
    return max(0.01 * length, 1e-100)


@inline
def needs_jacobian(tables: Tables, solver: Solver) -> bool:
    """Return True if stability has held the explicit steps back for so long that they must go."""
    patience = _HELD_BACK_STEPS + _HELD_BACK_STEPS_PER_VARIABLE * tables.variable_count
    return solver.held_back > min(patience, _MOST_HELD_BACK_STEPS)


@jit
def take_step(launch: Launch, path: Path, solver: Solver) -> bool:
    """Take one step on from the last. Return False if none can be taken, which ends the path."""
    tables = launch.tables
    system = solver.system
    size = system.size
    solver.begin = solver.end
    solver.lag = solver.end_lag
    for n in range(size):
        solver.before[n] = solver.state[n]
    if solver.is_stiff:
        adapt_implicit_steps(solver)
    else:
        for n in range(size):
            solver.rates[n] = solver.rates[(STAGES - 1) * size + n]
        if needs_jacobian(tables, solver):
            begin_implicit_steps(solver)

    failures = 0
    while True:
        _choose_length(solver)
        solver.invalid_flow = NONE
        if solver.is_stiff:
            error = try_implicit_step(tables, path, solver)
        else:
            error = try_explicit_step(tables, path, solver)
        if error <= 1:
            break
        failures += 1
        if not _can_try_again(launch, path, solver, error):
            return False
        if solver.is_stiff:
            shrink_implicit_step(solver, error, failures)
        else:
            solver.next_length = solver.length * max(_explicit_growth(error), 0.1)

    if not solver.is_stiff:
        _adapt_explicit_steps(tables, solver, error, failures)
    if solver.length > _LONG_STEP * (solver.begin - solver.restarted_at):
        solver.rough_trials = 0
    solver.steps_since_restart += 1
    return True


@inline
def _choose_length(solver: Solver) -> None:
    """Set the length of the next trial, and the time of its end."""
    system = solver.system
    length = min(solver.next_length, _LONGEST)
    if system.hazard != NONE and not solver.is_stiff:  # little is gained past the next firing
        to_go = 1.25 * (solver.wait - solver.before[system.hazard]) + 0.05
        if length * solver.rates[system.hazard] > to_go:
            length = to_go / solver.rates[system.hazard]
    room = (solver.step_limit - solver.begin) - solver.lag
    if length * 1.01 >= room:
        solver.length = room
        solver.end = solver.step_limit
        solver.end_lag = 0.0
        return
    # What the clock cannot hold is carried over, so a sharp turn late in a run is still resolved.
    solver.length = length
    solver.end = solver.begin + (solver.lag + length)
    solver.end_lag = (solver.lag + length) - (solver.end - solver.begin)


@inline
def _explicit_growth(error: float) -> float:
    """Return the factor for the length of an explicit step that had this error."""
    if error > 1:
        return 0.85 / (math.sqrt(math.sqrt(error)) + 1e-6)
    return 0.9 / (_fifth_root(error) + 1e-6)


@inline
def _fifth_root(value: float) -> float:
    """Return nearly the fifth root, as the power 3/16, which needs only exact arithmetic."""
    eighth = math.sqrt(math.sqrt(math.sqrt(value)))
    return eighth * math.sqrt(eighth)


@inline
def _adapt_explicit_steps(tables: Tables, solver: Solver, error: float, failures: int) -> None:
    """Choose the next length after an explicit step, and count it if stability limited it."""
    was_cut = solver.length < solver.next_length
    proposed = solver.length * min(_explicit_growth(error), 1.0 if failures else 10.0)
    solver.next_length = max(proposed, solver.next_length) if was_cut and error < 0.1 else proposed
    if solver.steps_since_restart == 0:  # the next event is apt to set off a like change
        solver.first_length = solver.next_length
    elif stiffness(tables, solver) > _HELD_BACK:
        solver.held_back += 1
    elif solver.held_back and solver.steps_since_restart % 4 == 0:
        solver.held_back -= 1


@jit
def _can_try_again(launch: Launch, path: Path, solver: Solver, error: float) -> bool:
    """Judge a trial that has failed. Raise the floors if its error is noise, or fail the path."""
    tables = launch.tables
    resolution = _RESOLUTION * max(abs(solver.begin), solver.time_scale)
    worst = solver.worst
    is_shortest = solver.length < max(_SHORTEST * resolution, 1e-300)
    is_undefined = error == math.inf and solver.length < resolution
    if is_undefined and path.clock >= launch.horizon:  # the path is over, so that does not matter
        show_state(launch, path, solver)
        solver.needs_restart = 1
        return False
    last_time = min(solver.boundary, launch.horizon)
    if is_undefined and last_time < min(solver.step_limit, solver.begin + 2 * resolution):
        solver.step_limit = last_time  # perhaps only what comes after it is undefined
        return True
    if is_undefined and _keep_from_below_zero(tables, solver):
        return True
    if is_shortest or is_undefined:
        is_huge = False
        for n in range(tables.variable_count):
            size = abs(solver.before[n])
            if size > BLOWING_UP or abs(solver.rates[n]) * resolution > _SUDDEN * max(size, 1.0):
                is_huge = True
                worst = n
        if solver.invalid_flow != NONE and not is_huge:
            fail_for_flow(launch, path, solver, solver.invalid_flow, solver.invalid_rate)
        else:
            fail_for_variable(launch, path, solver, Kind.STUCK, worst)
        return False
    if error < math.inf:
        if solver.length < resolution:
            _spare_those_leaving_zero(tables, solver)
        _allow_for_noise(tables, solver)
    return True


@inline
def _keep_from_below_zero(tables: Tables, solver: Solver) -> bool:
    """Read the variables that are next to zero as no less, and return True if any is new to that.

    A trial may take one just below zero where the solution never goes, and its root is undefined.
    """
    is_any_new = False
    for n in range(tables.variable_count):
        near = max(ERROR_MARGIN * solver.floors[n], _NEXT_TO_ZERO * solver.largest[n])
        if solver.least[n] < 0 and abs(solver.before[n]) <= near:
            solver.least[n] = 0.0
            solver.floors[n] = max(solver.floors[n], abs(solver.before[n]))
            is_any_new = True
    return is_any_new


@inline
def _spare_those_leaving_zero(tables: Tables, solver: Solver) -> None:
    """Raise the floors of those whose error is too large even in a step that cannot be shorter.

    No share of a value is small enough where it leaves zero or reaches it.
    """
    system = solver.system
    for n in range(tables.variable_count):
        if solver.errors[n] * solver.weights[n] > 1:
            raised = min(100 * solver.errors[n], VARIABLE_FLOOR * system.rtol)
            solver.floors[n] = system.atol if system.is_amount[n] else max(solver.floors[n], raised)


@inline
def _allow_for_noise(tables: Tables, solver: Solver) -> None:
    """Raise the variables' floors above the noise of a rate that is only rounding, if there is one.

    Such a variable is tiny, and in one failed trial after another its error rivals its rise.
    """
    system = solver.system
    noise = 0.0
    for n in range(tables.variable_count):
        is_tiny = not system.is_amount[n] and abs(solver.state[n]) < VARIABLE_FLOOR
        if is_tiny and solver.errors[n] > 1e-3 * abs(solver.state[n] - solver.before[n]):
            noise = max(noise, solver.errors[n] / solver.length)
    solver.rough_trials = solver.rough_trials + 1 if noise else 0
    if solver.rough_trials > _MOST_ROUGH_TRIALS:
        span = max(solver.begin - solver.restarted_at, solver.time_scale)
        raised = min(1e6 * noise * span, VARIABLE_FLOOR * system.rtol)
        for n in range(tables.variable_count):
            if not system.is_amount[n]:
                solver.floors[n] = max(solver.floors[n], raised)


@jit
def follow_sizes(tables: Tables, path: Path, solver: Solver) -> None:
    """Bring the floors up to date with the state at the end of a step."""
    system = solver.system
    for n in range(tables.variable_count):
        size = abs(solver.state[n])
        solver.largest[n] = max(solver.largest[n], size)
        if not system.can_multiply[n]:
            if not system.is_amount[n]:
                floor = VARIABLE_FLOOR * system.rtol * min(size, 1.0)
                solver.floors[n] = max(solver.floors[n], floor)
        elif system.is_amount[n]:
            if solver.state[n] > RESOLVED * system.atol:
                solver.floors[n] = FINEST_FLOOR
            elif solver.state[n] <= FADED and solver.floors[n] == FINEST_FLOOR:
                path.values[system.first_seed + n] = FADED
