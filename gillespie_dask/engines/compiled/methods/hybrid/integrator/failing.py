"""Checks the state after each step of the integrator, and fails a path that cannot go on."""

import math

from gillespie_dask.engines.compiled.methods.hybrid.integrator.curve import (
    on_curve,
    place_in_step,
    run_tape,
)
from gillespie_dask.engines.compiled.methods.hybrid.integrator.explicit import make_curve
from gillespie_dask.engines.compiled.methods.hybrid.structures import Solver
from gillespie_dask.engines.compiled.programs.intervals import enclose, load_box
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import ERROR_MARGIN, NOTICEABLY_UNDONE, RETURNED, RETURNING

_STEPS_TO_JUDGE_BY = 2**20


@inline
def check_step(launch: Launch, path: Path, solver: Solver, until: float) -> None:
    """Fail the path for a negative amount or rate in its last step, or for one step too many.

    The step counts only up to `until`. What would follow an event may well be invalid.
    """
    tables = launch.tables
    system = solver.system
    lowest = 0.0
    for flow in range(system.unsigned_flow_count):
        lowest = min(lowest, path.values[system.flow_slots[flow]])
    is_unusual = lowest < 0
    for n in range(tables.variable_count):
        is_unusual |= (solver.state[n] < solver.least[n]) | _is_returning(path, solver, n)
    path.crossings += 1
    is_unusual |= path.crossings > tables.max_interval_events
    if is_unusual or solver.steps_since_restart % _STEPS_TO_JUDGE_BY == 0:
        _examine_step(launch, path, solver, until)


@export
def _examine_step(launch: Launch, path: Path, solver: Solver, until: float) -> None:
    tables = launch.tables
    system = solver.system
    length = solver.length
    if until < solver.end:  # the integrator restarts from there, so `state` is of no other use
        length = until - solver.begin
        make_curve(solver)
        for n in range(tables.variable_count):
            solver.state[n] = on_curve(solver, n, place_in_step(solver, until))
        _run_tape_at(launch, path, solver, until, 0.0)
    needs_examining = False
    for flow in range(system.unsigned_flow_count):
        solver.undone[flow] -= length * min(path.values[system.flow_slots[flow]], 0.0)
        needs_examining |= solver.undone[flow] > NOTICEABLY_UNDONE
    if needs_examining:
        _run_tape_at(launch, path, solver, until, 0.0)
        _require_forward_rates(launch, path, solver)

    steps_needed = float(path.crossings)
    if solver.steps_since_restart % _STEPS_TO_JUDGE_BY == 0:  # a stall need not use up the limit
        to_go = launch.times[path.next_sample] - solver.end
        steps_needed += _STEPS_TO_JUDGE_BY * to_go / (solver.end - solver.pace_start)
        solver.pace_start = solver.end
    if steps_needed > tables.max_interval_events:
        fail_for_variable(launch, path, solver, Kind.STEPS, solver.worst)

    for n in range(tables.variable_count):
        if system.is_amount[n] and solver.state[n] < -_error_bound(solver, solver.largest[n]):
            fail_for_variable(launch, path, solver, Kind.NEGATIVE, n)
        elif not system.is_amount[n] and solver.state[n] < -ERROR_MARGIN * solver.floors[n]:
            solver.least[n] = -math.inf  # it does go below zero, if it was ever kept from that
        elif _is_returning(path, solver, n):
            path.values[system.first_seed + n] = 0.0
            _run_tape_at(launch, path, solver, until, RETURNED)
            is_fed = path.values[system.first_rate + n] > 0  # by anything that has not faded
            if solver.state[n] < RETURNED and not is_fed:
                fail_for_variable(launch, path, solver, Kind.FADED, n)


@inline
def _is_returning(path: Path, solver: Solver, variable: int) -> bool:
    """Return True if an amount that had faded is on its way back."""
    has_faded = path.values[solver.system.first_seed + variable] > 0
    return bool(has_faded & (solver.state[variable] > RETURNING))


@jit
def _error_bound(solver: Solver, size: float) -> float:
    """Return a generous bound on the integrator's error in an amount of this size."""
    return ERROR_MARGIN * (solver.system.atol + solver.system.rtol * (size + 1))


@jit
def _require_forward_rates(launch: Launch, path: Path, solver: Solver) -> None:
    """Fail for a rate that is more negative than the integrator's error can explain.

    A rate that tends to 0, as a logistic one does, may be slightly negative.
    """
    tables = launch.tables
    system = solver.system
    box = path.box
    load_box(tables, path, box)
    for n in range(tables.variable_count):
        slot = tables.variable_slots[n]
        size = abs(path.values[slot])
        error = (
            _error_bound(solver, size)
            if system.is_amount[n]
            else ERROR_MARGIN * system.rtol * solver.largest[n]
        )
        box.low[slot] = max(path.values[slot] - error, solver.least[n])
        box.high[slot] = path.values[slot] + error
    enclose(tables, box, system.moving_tape)
    for flow in range(system.unsigned_flow_count):
        if solver.undone[flow] > NOTICEABLY_UNDONE:
            solver.undone[flow] = 0.0
            slot = system.flow_slots[flow]
            if box.high[slot] < 0 and path.values[slot] < 0:
                fail_for_flow(launch, path, solver, flow, path.values[slot])


@jit
def _run_tape_at(launch: Launch, path: Path, solver: Solver, time: float, least: float) -> None:
    """Work out the rates in `state`, but with 0 for each amount that is below `least`."""
    tables = launch.tables
    for n in range(tables.variable_count):
        is_gone = solver.system.is_amount[n] and solver.state[n] < least
        path.values[tables.variable_slots[n]] = 0.0 if is_gone else solver.state[n]
    path.values[tables.time] = time
    run_tape(tables, path, solver.system.moving_tape)


@export
def fail_for_flow(launch: Launch, path: Path, solver: Solver, flow: int, rate: float) -> None:
    """Fail the path for a rate that is negative or not finite."""
    show_state(launch, path, solver)
    fail(launch, path, Kind.FLOW, flow, rate)


@export
def fail_for_variable(
    launch: Launch, path: Path, solver: Solver, kind: int, component: int
) -> None:
    """Fail the path, and name a variable with the flow that changes it most, if it has any."""
    tables = launch.tables
    system = solver.system
    variable = component
    if component >= tables.variable_count:  # it counts firings, whose rates follow the variables
        variable = 0
        for n in range(tables.variable_count):
            if (
                solver.errors[n] * solver.weights[n]
                > solver.errors[variable] * solver.weights[variable]
            ):
                variable = n
    show_state(launch, path, solver)
    strongest = NONE
    greatest = -math.inf
    for n in range(system.contribution_count):
        contribution = system.contributions[n]
        change = contribution.amount * path.values[system.flow_slots[contribution.flow]]
        strength = -change if kind == Kind.NEGATIVE else abs(change)
        if contribution.variable == variable and not strength <= greatest:
            strongest = contribution.flow
            greatest = strength
    fail(launch, path, kind, variable, float(strongest))


@jit
def show_state(launch: Launch, path: Path, solver: Solver) -> None:
    """Put the variables at the path's clock into their slots, after a trial has failed."""
    tables = launch.tables
    if solver.length > 0:  # else it has just restarted, and they are there
        for n in range(tables.variable_count):
            path.values[tables.variable_slots[n]] = max(solver.before[n], solver.least[n])
