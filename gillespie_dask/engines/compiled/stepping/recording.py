"""Writes a path's samples, log, ending or fault into the job."""

import math

from gillespie_dask.engines.compiled.stepping.interpreter import execute
from gillespie_dask.engines.compiled.stepping.states import clear_tallies, finish, mark_missing
from gillespie_dask.engines.compiled.stepping.stopping import note_absorption
from gillespie_dask.engines.compiled.stepping.tallies import observe_by_plan
from gillespie_dask.engines.compiled.structures import FAILED, Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE, EventRow, Tables
from gillespie_dask.jit.units import export, inline
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import STOPPED


@inline
def set_time(tables: Tables, path: Path, time: float) -> None:
    path.values[tables.time] = time
    path.epoch += 1


@inline
def after(time: float) -> float:
    return math.nextafter(time, math.inf)


@export
def sample_before(job: Job, path: Path, time: float) -> None:
    """The present state holds until `time`: write it at every output time before that."""
    tables = job.tables
    while job.times[path.next_sample] < time:
        cell = path.row * job.time_count + path.next_sample
        for n in range(tables.recorded_count):
            job.out.counts[cell * tables.recorded_count + n] = path.counts[tables.recorded[n]]
        set_time(tables, path, job.times[path.next_sample])
        for n in range(tables.derived_count):
            job.out.derived[cell * tables.derived_count + n] = execute(
                tables, path, tables.derived[n]
            )
        if job.slot_count:
            observe_by_plan(job, path, cell)
        else:
            for n in range(tables.argument_count):
                program = tables.arguments[n]
                value = 0.0 if program == NONE else execute(tables, path, program)
                job.out.arguments[cell * tables.argument_count + n] = value
        clear_tallies(tables, path)
        if job.drops_runaways:
            work = max(path.event_count - path.interval_start, path.crossings, path.queue.size)
            job.work[path.row] = max(job.work[path.row], work)
        path.next_sample += 1
        path.interval_start, path.crossings = path.event_count, 0
    set_time(tables, path, path.clock)


@inline
def count_firings(job: Job, path: Path, column: int, firings: int) -> None:
    if column != NONE:
        if column < job.tables.firing_count:
            cell = path.row * job.time_count + path.next_sample
            job.out.firings[cell * job.tables.firing_count + column] += firings
        if job.tables.tally_count:
            path.values[job.tables.first_tally + column] += firings


@inline
def count_event(job: Job, path: Path, event: EventRow) -> None:
    """Count the firing of an event that is recorded or observed."""
    count_firings(job, path, event.firing_column, 1)
    cell = path.row * job.tables.first_fired_count + event.first_fired_column
    if event.first_fired_column != NONE and math.isnan(job.out.first_fired[cell]):
        job.out.first_fired[cell] = path.clock


@inline
def track_peak(job: Job, row: int, column: int, value: float, time: float) -> None:
    cell = row * job.tables.tracked_count + column
    if not value <= job.out.peak[cell] and value == value:
        job.out.peak[cell], job.out.peak_time[cell] = value, time


@export
def cut_short(job: Job, path: Path, termination: int) -> None:
    """End the path at its clock; what would have come later is unknown."""
    sample_before(job, path, after(path.clock))
    mark_missing(job, path.row, path.next_sample, job.time_count)
    finish(job, path, termination, path.clock, path.clock)
    if termination == STOPPED:
        note_absorption(job, path)


@export
def fail(job: Job, path: Path, kind: int, index: int, value: float) -> None:
    if not job.fault_kind:
        job.fault_kind, job.fault_index, job.fault_value = kind, index, value
        job.fault_row, job.fault_time = path.row, path.clock
        for species in range(job.tables.species_count):
            job.fault_counts[species] = path.counts[species]
    if job.drops_runaways and kind != Kind.NO_ROOM_TO_SAVE:
        # The filter may go on, and the bank keeps the state that the path set out from.
        path.is_unsaved = 0
    path.status, job.paused = FAILED, 1


@export
def note(job: Job, path: Path, cause: int, species: int, change: int) -> None:
    if job.log_length == job.log_capacity:
        fail(job, path, Kind.LOG_FULL, 0, 0.0)
    elif job.log_capacity != NONE:
        start, words = 4 * job.log_length, job.log_words
        job.log_times[start] = path.clock
        words[start + 1], words[start + 2], words[start + 3] = cause, species, change
        job.log_length += 1
