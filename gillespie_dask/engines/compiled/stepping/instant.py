"""All that happens at one instant after a change: invariants, peaks, events and stops."""

import math

import numpy as np

from gillespie_dask.engines.compiled.stepping.chance import as_count, make_draws
from gillespie_dask.engines.compiled.stepping.changes import (
    add_to_count,
    disturb,
    mark,
    mark_readers,
    set_value,
    set_value_inline,
    take_mark,
    update,
    update_switches,
)
from gillespie_dask.engines.compiled.stepping.delays import cancel, due_after, match_stays, schedule
from gillespie_dask.engines.compiled.stepping.interpreter import execute
from gillespie_dask.engines.compiled.stepping.recording import (
    count_event,
    cut_short,
    fail,
    note,
    track_peak,
)
from gillespie_dask.engines.compiled.stepping.registers import apply_register
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import (
    NONE,
    PEAK,
    STOP,
    TRIGGER,
    DependentRow,
    EventRow,
    Tables,
)
from gillespie_dask.jit.intrinsics import call_kernel
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING, STOPPED
from gillespie_dask.problem.rules import MAX_CASCADE


@export
def settle(job: Job, path: Path, cause: int) -> None:
    """Look at all that is marked, and fire events one at a time, in written order."""
    tables, fired = job.tables, 0
    if tables.observe_all:
        mark_readers(tables, path, tables.time)
    while path.status == RUNNING:
        number = take_mark(tables, path, tables.dependent_count + tables.event_count)
        index = number - tables.dependent_count
        if number == NONE:
            break
        if number < tables.first_invariant:
            update(tables, path, tables.dependents[number])
        elif index < 0:
            _observe(job, path, tables.dependents[number], cause)
        elif path.is_triggered[index] and fired == MAX_CASCADE + tables.event_count:
            fail(job, path, Kind.CASCADE, cause - tables.first_event, 0.0)
        elif path.is_triggered[index]:
            _fire_event(job, path, index)
            cause, fired = tables.first_event + index, fired + 1
    if path.stops and path.status == RUNNING and path.next_due > path.clock:  # else more is to come
        cut_short(job, path, STOPPED)


@inline
def make_pending(tables: Tables, path: Path, index: int) -> None:
    path.is_triggered[index] = 1
    mark(tables, path, tables.dependent_count + index)


@inline
def _observe(job: Job, path: Path, dependent: DependentRow, cause: int) -> None:
    value, index = execute(job.tables, path, dependent.program), dependent.index
    if dependent.role == PEAK:
        track_peak(job, path.row, index, value, path.clock)
    elif dependent.role == STOP:
        path.stops = value != 0
    elif dependent.role == TRIGGER:
        _follow_trigger(job, path, index, value != 0)
    elif not abs(value) > 0:
        fail(job, path, Kind.INVARIANT, index, float(cause))


@inline
def _follow_trigger(job: Job, path: Path, index: int, holds: bool) -> None:
    tables, event = job.tables, job.tables.events[index]
    if holds and not path.values[event.held]:
        _trigger(job, path, index)
    elif not holds and not event.persistent:
        path.is_triggered[index] = 0
        if event.delay != NONE:
            cancel(path, tables.pool_of_cause[tables.first_event + event.arrival])
    path.values[event.held] = np.float64(holds)


@jit
def _trigger(job: Job, path: Path, index: int) -> None:
    event = job.tables.events[index]
    if event.delay != NONE:
        due, arrival = due_after(job, path, event.delay), job.tables.events[event.arrival]
        cause = job.tables.first_event + event.arrival
        if arrival.from_trigger_stop > arrival.assignments_start:
            _draw(job, path, arrival)
        for n in range(arrival.assignments_start, arrival.from_trigger_stop):
            value = execute(job.tables, path, job.tables.assignments[n].program)
            schedule(job, path, due, cause, n, value)
        schedule(job, path, due, cause, NONE, 0.0)
        if event.assignments_stop == event.assignments_start:
            return
    if path.is_triggered[index]:
        fail(job, path, Kind.RETRIGGERED, index, 0.0)
    make_pending(job.tables, path, index)
    _capture(job, path, event, event.assignments_start, event.from_trigger_stop)


@inline
def _draw(job: Job, path: Path, event: EventRow) -> None:
    if event.draws_stop > event.draws_start:
        make_draws(job, path, event.draws_start, event.draws_stop)


@jit
def _capture(job: Job, path: Path, event: EventRow, first: int, end: int) -> None:
    if first == event.assignments_start and end > first:
        _draw(job, path, event)
    for n in range(first, end):
        path.captured[n] = execute(job.tables, path, job.tables.assignments[n].program)


@jit
def _fire_event(job: Job, path: Path, index: int) -> None:
    tables = job.tables
    event, cause = tables.events[index], tables.first_event + index
    path.is_triggered[index] = 0
    if event.generated:
        call_kernel(event.generated, (index, job, path))
    else:
        _capture(job, path, event, event.from_trigger_stop, event.assignments_stop)
    for n in range(event.assignments_start, event.assignments_stop):
        value = path.captured[n]
        if tables.assignments[n].register < tables.species_count:
            path.captured[n] = as_count(value)
            good = path.captured[n] != NONE
        else:
            good = math.isfinite(value)
        if not good:
            fail(job, path, Kind.ASSIGNMENT, n, value)
            return
    is_logged = job.log_capacity != NONE
    if event.register != NONE:
        apply_register(job, path, index)
    elif event.delay == NONE:
        if is_logged:
            note(job, path, cause, NONE, 0)
        if event.firing_column != NONE:
            count_event(job, path, event)
    for n in range(event.assignments_start, event.assignments_stop):
        register = tables.assignments[n].register
        if register >= tables.species_count:
            set_value_inline(tables, path, register, path.captured[n])
            continue
        change = int(path.captured[n]) - path.counts[register]
        if change:
            add_to_count(tables, path, register, change)
            path.last_active = path.clock
        if is_logged:
            note(job, path, cause, register, change)
    if event.due:
        path.values[event.last_fired] = path.clock
        if path.values[event.due]:  # which it only is at the start
            set_value(tables, path, event.due, 0.0)
    disturb(path)
    if event.pools_stop > event.pools_start:
        update_switches(tables, path)
        match_stays(job, path, event.pools_start, event.pools_stop)
