"""All that happens at one instant after a change: invariants, peaks, events and stops."""

import math

import numpy as np

from gillespie_dask.engines.compiled.programs.interpreter import execute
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
from gillespie_dask.engines.compiled.stepping.pending.delays import (
    cancel,
    due_after,
    match_stays,
    schedule,
)
from gillespie_dask.engines.compiled.stepping.recording import (
    count_event,
    cut_short,
    fail,
    note,
    track_peak,
)
from gillespie_dask.engines.compiled.stepping.registers import apply_register
from gillespie_dask.engines.compiled.structures import Launch, Path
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
from gillespie_dask.problem.rules import LEAST_AMOUNT_SET, MAX_CASCADE


@export
def settle(launch: Launch, path: Path, cause: int) -> None:
    """Look at all that is marked, and fire events one at a time, in written order."""
    tables = launch.tables
    fired = 0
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
            _observe(launch, path, tables.dependents[number], cause)
        elif path.is_triggered[index] and fired == MAX_CASCADE + tables.event_count:
            fail(launch, path, Kind.CASCADE, cause - tables.first_event, 0.0)
        elif path.is_triggered[index]:
            _fire_event(launch, path, index)
            cause = tables.first_event + index
            fired += 1
    if path.stops and path.status == RUNNING and path.next_due > path.clock:  # else more is to come
        cut_short(launch, path, STOPPED)


@inline
def make_pending(tables: Tables, path: Path, index: int) -> None:
    """Note that an event is to fire at this instant."""
    path.is_triggered[index] = 1
    mark(tables, path, tables.dependent_count + index)


@inline
def _observe(launch: Launch, path: Path, dependent: DependentRow, cause: int) -> None:
    """Work out a peak, the stop, a trigger or an invariant, and act on its value."""
    value = execute(launch.tables, path, dependent.program)
    index = dependent.index
    if dependent.role == PEAK:
        track_peak(launch, path.row, index, value, path.clock)
    elif dependent.role == STOP:
        path.stops = value != 0
    elif dependent.role == TRIGGER:
        _follow_trigger(launch, path, index, value != 0)
    elif not abs(value) > 0:
        fail(launch, path, Kind.INVARIANT, index, float(cause))


@inline
def _follow_trigger(launch: Launch, path: Path, index: int, holds: bool) -> None:
    """Trigger an event whose condition has turned true, or call off one that has lapsed."""
    tables = launch.tables
    event = launch.tables.events[index]
    if holds and not path.values[event.held]:
        _trigger(launch, path, index)
    elif not holds and not event.persistent:
        path.is_triggered[index] = 0
        if event.delay != NONE:
            cancel(path, tables.pool_of_cause[tables.first_event + event.arrival])
    path.values[event.held] = np.float64(holds)


@jit
def _trigger(launch: Launch, path: Path, index: int) -> None:
    """Make an event pending, or put it on the queue if it has a delay."""
    event = launch.tables.events[index]
    if event.delay != NONE:
        due = due_after(launch, path, event.delay)
        arrival = launch.tables.events[event.arrival]
        cause = launch.tables.first_event + event.arrival
        if arrival.from_trigger_stop > arrival.assignments_start:
            _draw(launch, path, arrival)
        for n in range(arrival.assignments_start, arrival.from_trigger_stop):
            value = execute(launch.tables, path, launch.tables.assignments[n].program)
            schedule(launch, path, due, cause, n, value)
        schedule(launch, path, due, cause, NONE, 0.0)
        if event.assignments_stop == event.assignments_start:
            return
    if path.is_triggered[index]:
        fail(launch, path, Kind.RETRIGGERED, index, 0.0)
    make_pending(launch.tables, path, index)
    _capture(launch, path, event, event.assignments_start, event.from_trigger_stop)


@inline
def _draw(launch: Launch, path: Path, event: EventRow) -> None:
    if event.draws_stop > event.draws_start:
        make_draws(launch, path, event.draws_start, event.draws_stop)


@jit
def _capture(launch: Launch, path: Path, event: EventRow, first: int, end: int) -> None:
    """Work out the values of an event's assignments from row `first` up to `end`."""
    if first == event.assignments_start and end > first:
        _draw(launch, path, event)
    for n in range(first, end):
        path.captured[n] = execute(launch.tables, path, launch.tables.assignments[n].program)


@jit
def _fire_event(launch: Launch, path: Path, index: int) -> None:
    """Check all of an event's values, then assign them and carry out its movements."""
    tables = launch.tables
    event = tables.events[index]
    cause = tables.first_event + index
    path.is_triggered[index] = 0
    if event.generated:
        call_kernel(event.generated, (index, launch, path))
    else:
        _capture(launch, path, event, event.from_trigger_stop, event.assignments_stop)
    for row in range(event.assignments_start, event.assignments_stop):
        value = path.captured[row]
        if tables.assignments[row].slot < tables.species_count:
            path.captured[row] = as_count(value)
            is_valid = path.captured[row] != NONE
        elif tables.assignments[row].is_amount:
            least = LEAST_AMOUNT_SET * (1 + path.values[tables.assignments[row].slot])
            path.captured[row] = max(value, 0.0)
            is_valid = least <= value < math.inf
        else:
            is_valid = math.isfinite(value)
        if not is_valid:
            fail(launch, path, Kind.ASSIGNMENT, row, value)
            return
    is_logged = launch.log_capacity != NONE
    if event.register != NONE:
        apply_register(launch, path, index)
    elif event.delay == NONE:
        if is_logged:
            note(launch, path, cause, NONE, 0)
        if event.firing_column != NONE:
            count_event(launch, path, event)
    for row in range(event.assignments_start, event.assignments_stop):
        slot = tables.assignments[row].slot
        if slot >= tables.species_count:
            set_value_inline(tables, path, slot, path.captured[row])
            continue
        change = int(path.captured[row]) - path.counts[slot]
        if change:
            add_to_count(tables, path, slot, change)
            path.last_active = path.clock
        if is_logged:
            note(launch, path, cause, slot, change)
    if event.due:
        path.values[event.last_fired] = path.clock
        if path.values[event.due]:  # which it only is at the start
            set_value(tables, path, event.due, 0.0)
    disturb(path)
    if event.pools_stop > event.pools_start:
        update_switches(tables, path)
        match_stays(launch, path, event.pools_start, event.pools_stop)
