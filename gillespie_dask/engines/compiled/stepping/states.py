"""Copies a state from the bank into the path that is being computed, and back when it ends."""

import math

from gillespie_dask.engines.compiled.stepping.changes import set_value
from gillespie_dask.engines.compiled.stepping.state_copies import load_fields, save_fields
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import Tables
from gillespie_dask.jit.intrinsics import bits_of
from gillespie_dask.jit.units import jit
from gillespie_dask.problem.results.outputs import HORIZON, MISSING, RUNNING


@jit
def load_state(job: Job, path: Path, row: int) -> None:
    tables, states, values = job.tables, job.states, path.values
    path.row, path.status = row, RUNNING
    load_fields(job, path, row)
    path.lead = 0.0
    path.event_count = path.interval_start = path.next_sample = 0
    path.next_change += row * job.change_stride  # the bank counts within the path's timetable
    if not path.has_constants:  # else only what differs from the last path is worked out again
        for register in range(tables.register_count):
            values[register] = tables.template[register]
        for slot in range(tables.parameter_count):
            values[tables.parameters + slot] = job.shared_parameters[slot]
    for n in range(job.own_count):
        register = tables.parameters + job.own_slots[n]
        value = states.parameters[row * job.own_count + n]
        if path.has_constants and bits_of(value) != bits_of(values[register]):
            set_value(tables, path, register, value)
        values[register] = value
    for n in range(tables.event_count):
        values[tables.events[n].held] = states.triggers[row * tables.event_count + n]
        path.is_triggered[n] = 0  # the last path may have been given up in the middle of an instant
    for n in range(tables.species_count):
        values[n] = path.counts[n]
    clear_tallies(tables, path)
    path.next_due = path.window_end = math.inf
    while job.times[path.next_sample] < path.clock:
        path.next_sample += 1
    mark_missing(job, row, 0, path.next_sample)


@jit
def clear_tallies(tables: Tables, path: Path) -> None:
    for column in range(tables.tally_count):
        path.values[tables.first_tally + column] = 0.0


@jit
def finish(job: Job, path: Path, termination: int, end_time: float, clock: float) -> None:
    """End the path, and leave its state at `clock` in the bank."""
    tables, states, values, row = job.tables, job.states, path.values, path.row
    path.status = job.out.termination[row] = termination
    job.out.event_count[row] = path.event_count
    job.out.end_time[row] = job.horizon if termination == HORIZON else end_time
    save_fields(job, path, row)
    states.clock[row] = clock
    states.next_change[row] -= row * job.change_stride
    for n in range(job.own_count):
        states.parameters[row * job.own_count + n] = values[tables.parameters + job.own_slots[n]]
    for n in range(tables.event_count):
        states.triggers[row * tables.event_count + n] = values[tables.events[n].held]


@jit
def mark_missing(job: Job, row: int, first: int, end: int) -> None:
    """For the output times from `first` up to `end`, which the path does not cover."""
    tables, out = job.tables, job.out
    first, end = row * job.time_count + first, row * job.time_count + end
    for cell in range(first * tables.recorded_count, end * tables.recorded_count):
        out.counts[cell] = MISSING
    for cell in range(first * tables.firing_count, end * tables.firing_count):
        out.firings[cell] = MISSING
    for cell in range(first * tables.derived_count, end * tables.derived_count):
        out.derived[cell] = math.nan
    for cell in range(first * tables.argument_count, end * tables.argument_count):
        out.arguments[cell] = math.nan
