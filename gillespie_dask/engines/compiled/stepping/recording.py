"""Writes a path's samples, log, ending or fault into the launch, and lets Ctrl-C end a move."""

import math

from gillespie_dask.engines.compiled.programs.interpreter import execute
from gillespie_dask.engines.compiled.stepping.states import clear_tallies, finish, mark_missing
from gillespie_dask.engines.compiled.stepping.stopping import note_absorption
from gillespie_dask.engines.compiled.stepping.tallies import observe_by_plan
from gillespie_dask.engines.compiled.structures import FAILED, Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, EventRow, Tables
from gillespie_dask.jit.intrinsics import call_kernel
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING, STOPPED


@inline
def set_time(tables: Tables, path: Path, time: float) -> None:
    """Set the time that programs read, which need not be the path's clock."""
    path.values[tables.time] = time
    path.epoch += 1


@inline
def after(time: float) -> float:
    """Return the next float after `time`."""
    return math.nextafter(time, math.inf)


@export
def sample_before(launch: Launch, path: Path, time: float) -> None:
    """Write the present state at every output time that comes before `time`."""
    tables = launch.tables
    while launch.times[path.next_sample] < time:
        cell = path.row * launch.time_count + path.next_sample
        for n in range(tables.recorded_count):
            launch.out.counts[cell * tables.recorded_count + n] = path.counts[tables.recorded[n]]
        set_time(tables, path, launch.times[path.next_sample])
        for n in range(tables.derived_count):
            value = execute(tables, path, tables.derived[n])
            launch.out.derived[cell * tables.derived_count + n] = value
        if launch.reading_count:
            observe_by_plan(launch, path, cell)
        else:
            for n in range(tables.argument_count):
                program = tables.arguments[n]
                value = 0.0 if program == NONE else execute(tables, path, program)
                launch.out.arguments[cell * tables.argument_count + n] = value
        clear_tallies(tables, path)
        if launch.drops_runaways:
            work = max(path.event_count - path.interval_start, path.crossings, path.queue.size)
            launch.work[path.row] = max(launch.work[path.row], work)
        path.next_sample += 1
        path.interval_start = path.event_count
        path.crossings = 0
    set_time(tables, path, path.clock)


@inline
def count_firings(launch: Launch, path: Path, column: int, firings: int) -> None:
    """Add firings to a column of the outputs and of the tallies, unless it is NONE."""
    if column != NONE:
        if column < launch.tables.firing_count:
            cell = path.row * launch.time_count + path.next_sample
            launch.out.firings[cell * launch.tables.firing_count + column] += firings
        if launch.tables.tally_count:
            path.values[launch.tables.first_tally + column] += firings


@inline
def count_event(launch: Launch, path: Path, event: EventRow) -> None:
    """Count the firing of an event that is recorded or observed."""
    count_firings(launch, path, event.firing_column, 1)
    cell = path.row * launch.tables.first_fired_count + event.first_fired_column
    if event.first_fired_column != NONE and math.isnan(launch.out.first_fired[cell]):
        launch.out.first_fired[cell] = path.clock


@inline
def track_peak(launch: Launch, row: int, column: int, value: float, time: float) -> None:
    """Keep a value and its time, if it is the highest so far. A NaN is ignored."""
    cell = row * launch.tables.tracked_count + column
    if not value <= launch.out.peak[cell] and value == value:
        launch.out.peak[cell] = value
        launch.out.peak_time[cell] = time


@export
def cut_short(launch: Launch, path: Path, termination: int) -> None:
    """End the path at its clock; what would have come later is unknown."""
    sample_before(launch, path, after(path.clock))
    mark_missing(launch, path.row, path.next_sample, launch.time_count)
    finish(launch, path, termination, path.clock, path.clock)
    if termination == STOPPED and not launch.tables.variable_count:  # which never come to rest
        note_absorption(launch, path)


@export
def fail(launch: Launch, path: Path, kind: int, index: int, value: float) -> None:
    """Fail the path and pause the launch, which keeps the details of its first fault."""
    if not launch.fault_kind:
        launch.fault_kind = kind
        launch.fault_index = index
        launch.fault_value = value
        launch.fault_row = path.row
        launch.fault_time = path.clock
        for species in range(launch.tables.species_count):
            launch.fault_counts[species] = path.counts[species]
        for variable in range(launch.tables.variable_count):
            launch.fault_variables[variable] = path.values[launch.tables.variable_slots[variable]]
    if launch.drops_runaways and kind != Kind.NO_ROOM_TO_SAVE:
        # The filter may go on, and the bank keeps the state that the path set out from.
        path.is_unsaved = 0
    path.status = FAILED
    launch.paused = 1


@export
def note(launch: Launch, path: Path, cause: int, species: int, change: int) -> None:
    """Add a line to the launch's log, if it has one."""
    if launch.log_length == launch.log_capacity:
        fail(launch, path, Kind.LOG_FULL, 0, 0.0)
    elif launch.log_capacity != NONE:
        start = 4 * launch.log_length
        words = launch.log_words
        launch.log_times[start] = path.clock
        words[start + 1] = cause
        words[start + 2] = species
        words[start + 3] = change
        launch.log_length += 1


@inline
def is_interrupted(launch: Launch, path: Path) -> bool:
    """Return True, and fail the path, if the launch is to stop.

    Every long loop that cannot pause, such as a draw for each individual, must ask this.
    """
    return launch.paused != 0 and _must_stop(launch, path)


@inline
def may_go_on(launch: Launch, path: Path) -> bool:
    """Return True if the path has neither ended nor failed, and the launch is not to stop."""
    return path.status == RUNNING and not is_interrupted(launch, path)


@jit
def _must_stop(launch: Launch, path: Path) -> bool:
    """Run the caller's checkpoint from here, in place of returning to it."""
    # A filter that drops runaways goes on after one, so the paths in the other lanes must too.
    if not launch.fault_kind or (launch.drops_runaways and path.status != FAILED):
        launch.paused = 0
        if not call_kernel(launch.checkpoint, ()):
            return False
    fail(launch, path, Kind.INTERRUPTED, 0, 0.0)
    return True
