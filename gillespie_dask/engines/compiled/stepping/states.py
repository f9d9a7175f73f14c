"""Copies a state from the bank into the path that is being computed, and back when it ends."""

import math

from gillespie_dask.engines.compiled.stepping.changes import set_value
from gillespie_dask.engines.compiled.stepping.state_copies import load_fields, save_fields
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import Tables
from gillespie_dask.jit.intrinsics import bits_of
from gillespie_dask.jit.units import jit
from gillespie_dask.problem.results.outputs import HORIZON, MISSING, RUNNING


@jit
def load_state(launch: Launch, path: Path, row: int) -> None:
    """Make `path` the path in one row of the bank, ready to begin."""
    tables = launch.tables
    states = launch.states
    values = path.values
    path.row = row
    path.status = RUNNING
    load_fields(launch, path, row)
    path.lead = 0.0
    path.event_count = path.interval_start = path.next_sample = 0
    path.next_change += row * launch.change_stride  # the bank counts within the path's timetable
    if not path.has_constants:  # else only what differs from the last path is worked out again
        for slot in range(tables.slot_count):
            values[slot] = tables.template[slot]
        for parameter in range(tables.parameter_count):
            values[tables.parameters + parameter] = launch.shared_parameters[parameter]
    for n in range(launch.path_parameter_count):
        slot = tables.parameters + launch.path_parameters[n]
        value = states.parameters[row * launch.path_parameter_count + n]
        if path.has_constants and bits_of(value) != bits_of(values[slot]):
            set_value(tables, path, slot, value)
        values[slot] = value
    for n in range(tables.event_count):
        values[tables.events[n].held] = states.triggers[row * tables.event_count + n]
        path.is_triggered[n] = 0  # the last path may have been given up in the middle of an instant
    for n in range(tables.species_count):
        values[n] = path.counts[n]
    clear_tallies(tables, path)
    path.next_due = path.window_end = math.inf
    while launch.times[path.next_sample] < path.clock:
        path.next_sample += 1
    mark_missing(launch, row, 0, path.next_sample)


@jit
def clear_tallies(tables: Tables, path: Path) -> None:
    """Set the firings since the last output time, which observations read, to zero."""
    for column in range(tables.tally_count):
        path.values[tables.first_tally + column] = 0.0


@jit
def finish(launch: Launch, path: Path, termination: int, end_time: float, clock: float) -> None:
    """End the path, and leave its state at `clock` in the bank."""
    tables = launch.tables
    states = launch.states
    values = path.values
    row = path.row
    path.status = launch.out.termination[row] = termination
    launch.out.event_count[row] = path.event_count
    launch.out.end_time[row] = launch.horizon if termination == HORIZON else end_time
    save_fields(launch, path, row)
    states.clock[row] = clock
    states.next_change[row] -= row * launch.change_stride
    for n in range(launch.path_parameter_count):
        slot = tables.parameters + launch.path_parameters[n]
        states.parameters[row * launch.path_parameter_count + n] = values[slot]
    for n in range(tables.event_count):
        states.triggers[row * tables.event_count + n] = values[tables.events[n].held]


@jit
def mark_missing(launch: Launch, row: int, first: int, end: int) -> None:
    """Mark a row's outputs as missing, at the output times from `first` up to `end`."""
    tables = launch.tables
    out = launch.out
    first = row * launch.time_count + first
    end = row * launch.time_count + end
    for cell in range(first * tables.recorded_count, end * tables.recorded_count):
        out.counts[cell] = MISSING
    for cell in range(first * tables.firing_count, end * tables.firing_count):
        out.firings[cell] = MISSING
    for cell in range(first * tables.derived_count, end * tables.derived_count):
        out.derived[cell] = math.nan
    for cell in range(first * tables.argument_count, end * tables.argument_count):
        out.arguments[cell] = math.nan
