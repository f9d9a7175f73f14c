"""Searches the integrator's last step for thresholds that are crossed, pulses and peaks.

A search moves only the *chosen* variables along the step, so that it costs the same in any model.
"""

import math

from gillespie_dask.engines.compiled.methods.hybrid.integrator.curve import (
    bounds_on_curve,
    on_curve,
    place_in_step,
)
from gillespie_dask.engines.compiled.methods.hybrid.structures import Solver
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.programs.interpreter import execute
from gillespie_dask.engines.compiled.programs.intervals import enclose, load_box, span_time
from gillespie_dask.engines.compiled.stepping.recording import after, set_time, track_peak
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.expressions.functions import greater
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.rules import PULSE_HEIGHT, PULSE_NOISE

# Bounds may never settle a search, as when two sides of a comparison move together. After so many,
# it goes on by values alone, at so many points of the step. So it does in a tiny share of the step.
_MOST_BOUNDS = 1000
_POINTS = 8
_FINEST_SHARE = 2.0**-30
_NOISE = 4.0  # times the error that a step may have: how far a variable at rest may stray
_SCATTER = 1_000_000_007  # a prime
_PEAK_SHARES = (1e-4, 0.25, 0.5, 0.75, 1 - 1e-4, 1.0)  # of a step, at which a peak is looked for
_HALVINGS = 24  # of the stride, in the climb to a peak
_HIGHER = 1e-4  # by this share, a second peak within a step is sure to be found


@export
def start_watching(tables: Tables, path: Path, solver: Solver) -> None:
    """Note the values of the thresholds and the suspects after a restart."""
    system = solver.system
    set_time(tables, path, path.clock)
    for n in range(system.threshold_count):
        solver.held[n] = execute(tables, path, system.thresholds[n])
    for n in range(system.suspect_count):
        solver.suspect_values[n] = execute(tables, path, system.suspects[n])
    load_box(tables, path, path.box)


@export
def first_threshold(tables: Tables, path: Path, solver: Solver, until: float) -> float:
    """Return the first float after the clock at which a threshold has changed, or infinity."""
    system = solver.system
    crossing = math.inf
    _choose_all(solver)
    _bound_variables(tables, path, solver, path.clock, until)
    for turn in range(system.threshold_count):
        # In a scattered order only a few are earlier than all before them, and need a full search.
        n = turn * _SCATTER % system.threshold_count
        program = system.thresholds[n]
        held = solver.held[n]
        low, high = enclose(tables, path.box, program)
        if low != held or high != held:
            _choose_inputs(tables, path, solver, program)
            found = _first_outside(tables, path, solver, program, held, held, until, True)
            crossing = min(crossing, found)
            until = min(until, found)
            _bound_variables(tables, path, solver, path.clock, until)
    return crossing


@export
def pulse_within(tables: Tables, path: Path, solver: Solver) -> float:
    """Return a time at which a suspect is far from its values at the step's ends, or infinity."""
    system = solver.system
    _choose_all(solver)
    _place_variables(tables, path, solver, solver.end)
    for n in range(system.suspect_count):
        solver.end_values[n] = execute(tables, path, system.suspects[n])
    _bound_variables(tables, path, solver, path.clock, solver.end)
    for n in range(system.suspect_count):
        program = system.suspects[n]
        first = solver.suspect_values[n]
        last = solver.end_values[n]
        solver.suspect_sizes[n] = max(solver.suspect_sizes[n], abs(first), abs(last))
        margin = PULSE_HEIGHT * solver.suspect_sizes[n] + PULSE_NOISE
        least = min(first, last) - margin
        most = max(first, last) + margin
        low, high = enclose(tables, path.box, program)
        if math.isfinite(first + last) and not (least <= low and high <= most):
            _choose_inputs(tables, path, solver, program)
            # Where variables rest on a threshold, the integrator's error alone makes it flicker.
            low, high = _bounds_at_end(tables, path, solver, program)
            least = low if low < least else least
            most = high if high > most else most
            found = _first_outside(tables, path, solver, program, least, most, solver.end, False)
            if found < solver.end:
                return found
            _bound_variables(tables, path, solver, path.clock, solver.end)
    for n in range(system.suspect_count):
        solver.suspect_values[n] = solver.end_values[n]
    return math.inf


@jit
def _bounds_at_end(tables: Tables, path: Path, solver: Solver, program: int) -> tuple[float, float]:
    """Return bounds on a program at the step's end, given the error in the chosen variables."""
    box = path.box
    for n in range(solver.chosen_count):
        variable = solver.chosen[n]
        slot = tables.variable_slots[variable]
        error = _NOISE / solver.weights[variable]
        box.low[slot] = max(solver.state[variable] - error, solver.least[variable])
        box.high[slot] = max(solver.state[variable] + error, solver.least[variable])
    span_time(tables, box, solver.end, solver.end)
    return enclose(tables, box, program)


@export
def track_peaks(launch: Launch, path: Path, solver: Solver, until: float) -> None:
    """Keep the highest value that each tracked name has from the clock to `until`."""
    tables = launch.tables
    system = solver.system
    for n in range(system.peak_count):
        program = system.peaks[n]
        column = system.peak_columns[n]
        peak = launch.out.peak[path.row * tables.tracked_count + column]
        _choose_inputs(tables, path, solver, program)
        if not system.peak_is_condition[n]:
            can_pulse = system.peak_can_pulse[n] != 0
            time = _time_of_peak(tables, path, solver, program, peak, until, can_pulse)
        elif peak == 0:
            time = _first_outside(tables, path, solver, program, 0.0, 0.0, until, True)
        else:
            continue
        if time <= until:
            track_peak(
                launch, path.row, column, _value_at(tables, path, solver, program, time), time
            )


@jit
def _time_of_peak(
    tables: Tables,
    path: Path,
    solver: Solver,
    program: int,
    peak: float,
    until: float,
    can_pulse: bool,
) -> float:
    """Return the first time of a program's greatest value up to `until`.

    Return infinity if that is no higher than `peak`.
    """
    time = path.clock
    best = _value_at(tables, path, solver, program, time)
    for share in _PEAK_SHARES:
        now = until if share == 1 else path.clock + share * (until - path.clock)
        value = _value_at(tables, path, solver, program, now)
        if value > best or math.isnan(best):
            best = value
            time = now
    if path.clock < time < until:
        time, best = _climb(tables, path, solver, program, time, until)
    while can_pulse:  # the steps do not follow it, so it may be higher between those points
        level = peak if peak > best else best
        most = level + _HIGHER * abs(level)
        higher = _first_outside(tables, path, solver, program, -math.inf, most, until, False)
        if higher == math.inf:
            break
        time, best = _climb(tables, path, solver, program, higher, until)
    if best <= peak or math.isnan(best):
        return math.inf
    just_after = time + _PEAK_SHARES[0] * (until - time)
    if time < until and _value_at(tables, path, solver, program, just_after) == best:  # a plateau
        below = math.nextafter(best, -math.inf)
        return _first_outside(tables, path, solver, program, -math.inf, below, time, True)
    return time


@jit
def _climb(
    tables: Tables, path: Path, solver: Solver, program: int, time: float, until: float
) -> tuple[float, float]:
    """Return the time and the value of a peak that is reached by going uphill from `time`."""
    best = _value_at(tables, path, solver, program, time)
    stride = until - path.clock
    for _ in range(_HALVINGS):
        stride /= 2
        for probe in (max(time - stride, path.clock), min(time + stride, until)):
            value = _value_at(tables, path, solver, program, probe)
            if value > best:
                best = value
                time = probe
                break
    return time, best


@jit
def _first_outside(
    tables: Tables,
    path: Path,
    solver: Solver,
    program: int,
    least: float,
    most: float,
    until: float,
    is_precise: bool,
) -> float:
    """Return the first float after the clock at which a program's value is outside these limits.

    Return infinity if there is none up to `until`. Unless the search `is_precise`, any such time
    will do. It takes strides, which are doubled where the value stays inside and else halved.
    """
    safe = path.clock
    span = stride = until - safe
    found = math.inf
    bounds_left = _MOST_BOUNDS
    while safe < until:
        start = after(safe)
        end = min(max(safe + stride, start), until)
        is_inside = False
        goes_by_bounds = bounds_left > 0 and end - start > _FINEST_SHARE * span
        if goes_by_bounds:
            bounds_left -= 1
            _bound_variables(tables, path, solver, start, end)
            low, high = enclose(tables, path.box, program)
            is_inside = least <= low and high <= most
        if not is_inside:
            value = _value_at(tables, path, solver, program, end)
            if value < least or value > most:
                if start == end or not is_precise:
                    return end
                found = until = end
            else:
                is_inside = not goes_by_bounds
        stride = (end - safe) * (2.0 if is_inside else 0.5)
        if not bounds_left:
            stride = min(stride, span / _POINTS)
        if is_inside:
            safe = end
    return found


@jit
def _choose_all(solver: Solver) -> None:
    """Choose all the variables that are watched."""
    solver.chosen_count = solver.system.watched_count
    for n in range(solver.chosen_count):
        solver.chosen[n] = solver.system.watched[n]


@jit
def _choose_inputs(tables: Tables, path: Path, solver: Solver, program: int) -> None:
    """Choose only the variables that one program reads, itself or through definitions."""
    box = path.box
    box.epoch += 1  # its stamps mark the definitions and the variables that have been met
    solver.chosen_count = 0
    box.stack[0] = program
    waiting = 1
    while waiting:
        waiting -= 1
        instruction = tables.code[box.stack[waiting]]
        while True:
            if instruction.op != ops.CALL:
                for slot in (instruction.a, instruction.b, instruction.c):
                    variable = solver.system.variable_of_slot[slot]
                    if variable != NONE and box.stamps[slot] != box.epoch:
                        box.stamps[slot] = box.epoch
                        solver.chosen[solver.chosen_count] = variable
                        solver.chosen_count += 1
            elif box.stamps[instruction.target] != box.epoch:
                box.stamps[instruction.target] = box.epoch
                box.stack[waiting] = instruction.c
                waiting += 1
            if instruction.op == ops.RETURN:
                break
            instruction = instruction[1]
    box.epoch += 1


@jit
def _value_at(tables: Tables, path: Path, solver: Solver, program: int, time: float) -> float:
    _place_variables(tables, path, solver, time)
    return execute(tables, path, program)


@jit
def _place_variables(tables: Tables, path: Path, solver: Solver, time: float) -> None:
    """Set the time, and the chosen variables, to a moment within the step."""
    place = place_in_step(solver, time)
    for n in range(solver.chosen_count):
        variable = solver.chosen[n]
        value = greater(on_curve(solver, variable, place), solver.least[variable])
        path.values[tables.variable_slots[variable]] = value
    set_time(tables, path, time)


@jit
def _bound_variables(tables: Tables, path: Path, solver: Solver, start: float, end: float) -> None:
    """Make the path's box hold the time and the chosen variables over a stretch of the step."""
    box = path.box
    first = place_in_step(solver, start)
    last = place_in_step(solver, end)
    for n in range(solver.chosen_count):
        variable = solver.chosen[n]
        slot = tables.variable_slots[variable]
        box.low[slot], box.high[slot] = bounds_on_curve(solver, variable, first, last)
    span_time(tables, box, start, end)
