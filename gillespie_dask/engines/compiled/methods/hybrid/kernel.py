"""Simulates a piecewise-deterministic process (Davis, J. R. Stat. Soc. B 46:353, 1984).

Between events the variables follow their equations. The total propensity is integrated along with
them, as the *hazard*, and the next reaction fires when that reaches a standard exponential draw.
Whatever else happens is left to `stepping`, and the integrator then restarts. In the mean field
nothing is left to fire.
"""

import math

from gillespie_dask.engines.compiled.methods.hybrid.integrator import control
from gillespie_dask.engines.compiled.methods.hybrid.integrator.curve import (
    on_curve,
    place_in_step,
    run_tape,
)
from gillespie_dask.engines.compiled.methods.hybrid.integrator.explicit import make_curve
from gillespie_dask.engines.compiled.methods.hybrid.integrator.failing import check_step
from gillespie_dask.engines.compiled.methods.hybrid.structures import STAGES, Solver
from gillespie_dask.engines.compiled.methods.hybrid.watching import (
    first_threshold,
    pulse_within,
    start_watching,
    track_peaks,
)
from gillespie_dask.engines.compiled.programs.interpreter import propensity, repaired_propensity
from gillespie_dask.engines.compiled.stepping.changes import mark_readers
from gillespie_dask.engines.compiled.stepping.completing import complete
from gillespie_dask.engines.compiled.stepping.moves import (
    begin_next_row,
    blame_fastest,
    draw,
    fire,
    interrupt,
    is_all_done,
    next_boundary,
    pass_breakpoint,
    stalls,
)
from gillespie_dask.engines.compiled.stepping.recording import after, fail, sample_before, set_time
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, VARIES, Tables
from gillespie_dask.expressions.functions import greater
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import MAX_TINY_STEPS, TINY_CROSSING, TINY_STEP

_MOST_ROOT_STEPS = 60
_STEPS_COUNTED_AT_ONCE = 64  # since all threads write to the one count


@export
def hybrid_kernel(launch: Launch, path: Path, solver: Solver) -> int:
    """Run every path that has no result yet. Return 1 if a pause has left work undone."""
    while not launch.paused:
        if path.status == RUNNING:
            _hybrid_step(launch, path, solver)
        elif is_all_done(launch, path):
            return 0
        elif begin_next_row(launch, path):
            _begin_path(launch.tables, path, solver)
    return launch.fault_kind == 0


@inline
def _begin_path(tables: Tables, path: Path, solver: Solver) -> None:
    control.begin_path(tables, path, solver)
    solver.needs_restart = 1
    solver.tiny_crossings = 0
    for n in range(solver.system.flow_count):
        solver.undone[n] = 0.0
    for n in range(solver.system.suspect_count):
        solver.suspect_sizes[n] = 0.0


@inline
def _hybrid_step(launch: Launch, path: Path, solver: Solver) -> None:
    """Take a path through one step of the integrator, or to the first event within that."""
    tables = launch.tables
    if path.next_due <= path.clock:
        complete(launch, path, path.box)
    elif solver.needs_restart and path.clock >= launch.horizon:
        interrupt(launch, path, math.inf, True)
    elif solver.needs_restart:
        _restart(launch, path, solver)
    elif _lacks_code(tables, solver):
        launch.fault_kind = Kind.NOT_LOADED
        launch.paused = 1
    elif control.take_step(launch, path, solver):
        _follow_step(launch, path, solver)


@inline
def _lacks_code(tables: Tables, solver: Solver) -> bool:
    """Return True if the next step needs a Jacobian, or it is time to compile generated code."""
    system = solver.system
    if not solver.has_jacobian and control.needs_jacobian(tables, solver):
        solver.wants_jacobian = 1
        return True
    if system.steps_before_compiling == NONE:
        return False
    solver.uncounted_steps += 1
    if solver.uncounted_steps < _STEPS_COUNTED_AT_ONCE:
        return False
    system.steps_taken[0] += solver.uncounted_steps
    solver.uncounted_steps = 0
    return bool(system.steps_taken[0] > system.steps_before_compiling)


@jit
def _restart(launch: Launch, path: Path, solver: Solver) -> None:
    """Draw the next firing, and start the integrator from the path's present state."""
    tables = launch.tables
    system = solver.system
    set_time(tables, path, path.clock)
    solver.boundary = next_boundary(launch, path, launch.horizon)
    solver.step_limit = launch.change_times[path.next_change]
    if system.hazard != NONE:
        solver.wait, solver.pick = draw(launch, path)
        path.values[system.steady_total] = _steady_total(launch, path, solver)
    if system.suspect_count | system.peak_count | system.threshold_count:
        start_watching(tables, path, solver)
    run_tape(tables, path, system.steady_tape)
    control.restart(launch, path, solver)
    for n in range(system.controlled, system.size):
        solver.credited[n] = 0.0
    solver.needs_restart = 0
    if system.hazard != NONE:
        total = solver.rates[(STAGES - 1) * system.size + system.hazard]
        if stalls(path.clock, total):
            blame_fastest(launch, path, Kind.STALLED, total)


@inline
def _steady_total(launch: Launch, path: Path, solver: Solver) -> float:
    """Put the propensities that stay the same between events in `path.sums`, and add them up."""
    tables = launch.tables
    total = 0.0
    for index in range(tables.channel_count):
        if not solver.system.is_moving[index]:
            rate = propensity(tables, path, index)
            if not rate >= 0:
                rate = repaired_propensity(tables, path, index)
            if not 0 <= rate < math.inf:
                fail(launch, path, Kind.PROPENSITY, index, rate)
            path.sums[index] = rate
            total += rate
    return total


@inline
def _follow_step(launch: Launch, path: Path, solver: Solver) -> None:
    """Go along the step that was just taken, as far as the first thing that happens in it."""
    tables = launch.tables
    system = solver.system
    firing = math.inf
    if system.hazard != NONE and solver.state[system.hazard] >= solver.wait:
        make_curve(solver)
        firing = _time_of_firing(path, solver)
    until = min(solver.end, solver.boundary, launch.horizon, firing)
    if system.suspect_count and _is_taken_back(launch, path, solver):
        return
    crossing = math.inf
    if system.threshold_count:
        make_curve(solver)
        # Rounding may let a condition flicker. Which of its changes is found then depends on the
        # end of the search, so the horizon must have no say in that.
        crossing = first_threshold(tables, path, solver, min(solver.end, path.next_due, firing))
        until = min(until, crossing)
    check_step(launch, path, solver, until)
    if path.status != RUNNING:
        return
    if system.peak_count:
        make_curve(solver)
        track_peaks(launch, path, solver, until)
    while launch.times[path.next_sample] < until:
        time = launch.times[path.next_sample]
        _move_variables(tables, path, solver, time)
        sample_before(launch, path, after(time))

    if until == solver.end and until < min(solver.boundary, firing, crossing):
        _complete_step(launch, path, solver)
        return
    _move_variables(tables, path, solver, until)
    solver.needs_restart = 1
    if until == firing and until < min(solver.boundary, crossing):
        _fire(launch, path, solver, until)
        return
    for n in range(tables.variable_count):
        mark_readers(tables, path, tables.variable_slots[n])
    if until == solver.boundary:
        interrupt(launch, path, until, True)
    else:
        if until == crossing:
            _count_crossing(launch, path, solver, until)
        path.clock = path.last_active = until
        set_time(tables, path, until)
        pass_breakpoint(launch, path, A_BREAKPOINT)


@inline
def _complete_step(launch: Launch, path: Path, solver: Solver) -> None:
    """Move the clock to the end of a step in which nothing has happened."""
    system = solver.system
    path.clock = solver.end
    for n in range(system.controlled, system.size):
        _credit(path, solver, n, solver.state[n])
        # It counts afresh in each step, so that a small tally is no difference of large ones.
        solver.state[n] = solver.credited[n] = 0.0
    control.follow_sizes(launch.tables, path, solver)
    if solver.end == solver.step_limit:  # where a pulse was found
        solver.step_limit = launch.change_times[path.next_change]


@jit
def _is_taken_back(launch: Launch, path: Path, solver: Solver) -> bool:
    """Take the step back if it has passed over a pulse, so that the next ends within that."""
    make_curve(solver)
    pulse = pulse_within(launch.tables, path, solver)
    if pulse == math.inf:
        return False
    for n in range(solver.system.size):
        solver.state[n] = solver.before[n]
    solver.end = solver.begin
    solver.end_lag = solver.lag
    solver.step_limit = pulse
    solver.next_length = solver.length
    control.start_explicit_steps(launch, path, solver)
    return True


@jit
def _move_variables(tables: Tables, path: Path, solver: Solver, time: float) -> None:
    """Set the variables, and the tallies of the flows, to a moment within the step."""
    system = solver.system
    make_curve(solver)
    place = place_in_step(solver, time)
    for n in range(tables.variable_count):
        path.values[tables.variable_slots[n]] = greater(on_curve(solver, n, place), solver.least[n])
    for n in range(system.controlled, system.size):
        _credit(path, solver, n, on_curve(solver, n, place))
    path.epoch += 1


@inline
def _credit(path: Path, solver: Solver, component: int, firings: float) -> None:
    """Add to a flow's tally those of its firings in this step that are not in it yet."""
    slot = solver.system.tally_slots[component - solver.system.controlled]
    path.values[slot] = max(path.values[slot] + (firings - solver.credited[component]), 0.0)
    solver.credited[component] = firings


@inline
def _time_of_firing(path: Path, solver: Solver) -> float:
    """Return when the hazard reaches the draw, by false position with the Illinois rule."""
    hazard = solver.system.hazard
    early = -solver.origin
    late = early + 1
    short = solver.before[hazard] - solver.wait
    past = solver.state[hazard] - solver.wait
    place = late
    side = 0
    for _ in range(_MOST_ROOT_STEPS):
        if not short < 0 < past:
            break
        place = (early * past - late * short) / (past - short)
        gap = on_curve(solver, hazard, place) - solver.wait
        if abs(gap) <= 1e-4 * solver.system.rtol:
            break
        if gap > 0:
            late = place
            past = gap
            short *= 0.5 if side > 0 else 1.0
        else:
            early = place
            short = gap
            past *= 0.5 if side < 0 else 1.0
        side = 1 if gap > 0 else -1
    time = solver.begin + (solver.lag + (place + solver.origin) * solver.length)
    return min(max(time, path.clock), solver.end)


@inline
def _fire(launch: Launch, path: Path, solver: Solver, time: float) -> None:
    """Pick a reaction by the propensities at this time, and fire it."""
    tables = launch.tables
    system = solver.system
    path.clock = time
    set_time(tables, path, time)
    for n in range(system.moving_channel_count):
        index = system.moving_channels[n]
        rate = repaired_propensity(tables, path, index)
        if not rate < math.inf:
            fail(launch, path, Kind.PROPENSITY, index, rate)
        path.sums[index] = max(rate, 0.0)  # the integrator's error may leave it just below zero
    total = 0.0
    for index in range(tables.channel_count):
        total += path.sums[index]
    target = solver.pick * total
    chosen = NONE
    for index in range(tables.channel_count):
        if path.sums[index] > 0 and target >= 0:
            chosen = index
            target -= path.sums[index]
    if chosen != NONE and path.status == RUNNING and _has_reactants(tables, path, chosen):
        path.crossings = max(path.crossings - 1, 0)  # its last step counts as the firing
        fire(launch, path, chosen, path.box)


@inline
def _has_reactants(tables: Tables, path: Path, index: int) -> bool:
    """Return False if a reaction would take more of a continuous species than is left."""
    change = tables.changes[tables.channels[index].changes]
    while change.amount and change.amount != VARIES:
        if (
            change.species >= tables.species_count
            and path.values[change.species] + change.amount < 0
        ):
            return False
        change = change[1]
    return True


@inline
def _count_crossing(launch: Launch, path: Path, solver: Solver, time: float) -> None:
    """Fail the path if its thresholds are crossed again and again with next to no time between."""
    elapsed = time - solver.restarted_at
    run_so_far = max(time - launch.states.clock[path.row], solver.time_scale)
    is_tiny = elapsed <= TINY_CROSSING * run_so_far + TINY_STEP * abs(time)
    solver.tiny_crossings = solver.tiny_crossings + 1 if is_tiny else 0
    if solver.tiny_crossings > MAX_TINY_STEPS + launch.tables.event_count:
        fail(launch, path, Kind.ENDLESS, 0, 0.0)
