"""Fires a timed event in the columns of the sheet, so that noise at every step ends no streak.

This is only for a *quiet* event, which sets nothing that is watched, and only where nothing else
happens at that instant. Any other firing, and any that would fail, is left to `instant.py`.
"""

import math

import numpy as np

from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ARGUMENTS,
    END,
    IS_DUE,
    LIMIT,
    MOST_LANES,
    THERE,
)
from gillespie_dask.engines.compiled.methods.binomial.sheet import (
    as_vectors,
    copy_column,
    run_program,
)
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.stepping.chance import as_count
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import NONE, DrawRow, EventRow, Tables
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.jit.vectors import WIDTH, Columns, select


@export
def fire_quiet_event(launch: Launch, steps: StepTables, crowd: Crowd) -> bool:
    """Fire a quiet event in the lanes where it is due. Return False if it would fail in one."""
    tables = launch.tables
    index = _find_due_lanes(launch, steps, crowd)
    if index == NONE:
        return True
    event = tables.events[index]
    for row in range(event.draws_start, event.draws_stop):
        if not _draw(tables, crowd, tables.draws[row]):
            return False
    for row in range(event.assignments_start, event.assignments_stop):
        if not _capture(tables, crowd, row, row - event.assignments_start):
            return False
    _assign(launch, crowd, event)
    return True


@inline
def _find_due_lanes(launch: Launch, steps: StepTables, crowd: Crowd) -> int:
    """Fill in IS_DUE for the first quiet event that is due in some lane, and return its number."""
    cells = crowd.cells
    chosen = NONE
    for n in range(crowd.count):
        path = crowd.lanes[n].path
        change = path.next_change
        clock = cells[END + n]
        cells[IS_DUE + n] = 0.0
        if not launch.change_times[change] <= clock:
            continue
        index = launch.tables.event_of_parameter[launch.change_parameters[change]]
        is_alone = launch.change_times[change + 1] > clock and not path.crossing <= clock
        is_on_grid = cells[THERE + n] == np.floor(cells[THERE + n])
        if chosen == NONE and index != NONE and steps.is_quiet[index]:
            chosen = index
        cells[IS_DUE + n] = (chosen != NONE) & (index == chosen) & is_alone & is_on_grid
    return chosen


@inline
def _draw(tables: Tables, crowd: Crowd, draw: DrawRow) -> bool:
    """Make one of the event's draws in each lane where it is due. Return False if one fails."""
    cells = crowd.cells
    sheet = crowd.sheet
    _fill_argument(tables, crowd, 0, draw.a)
    _fill_argument(tables, crowd, 1, draw.b)
    _fill_argument(tables, crowd, 2, draw.c)
    guard = tables.one if draw.guard == NONE else run_program(tables, crowd, draw.guard)
    are_valid = True
    for n in range(crowd.count):
        value = 0.0
        if cells[IS_DUE + n] and sheet.values[guard * sheet.width + n] != 0:
            a = cells[ARGUMENTS + n]
            b = cells[ARGUMENTS + MOST_LANES + n]
            c = cells[ARGUMENTS + 2 * MOST_LANES + n]
            value = call_for_float(draw.sampler, (crowd.lanes[n].path.draw_stream, a, b, c))
        sheet.values[draw.target * sheet.width + n] = value
        are_valid &= not math.isnan(value)
    sheet.epoch += 1
    return are_valid


@jit
def _fill_argument(tables: Tables, crowd: Crowd, place: int, program: int) -> None:
    if program != NONE:
        result = run_program(tables, crowd, program) * crowd.sheet.width
        start = ARGUMENTS + place * MOST_LANES
        copy_column(crowd.cells, start, crowd.sheet.values, result, crowd.count)


@inline
def _capture(tables: Tables, crowd: Crowd, row: int, column: int) -> bool:
    """Work out the value of a row of `Tables.assignments`. Return False if one is invalid."""
    sheet = crowd.sheet
    captured = sheet.captured
    start = column * sheet.width
    result = run_program(tables, crowd, tables.assignments[row].program) * sheet.width
    copy_column(captured, start, sheet.values, result, crowd.count)
    if tables.assignments[row].slot < tables.species_count:
        for cell in range(start, start + crowd.count):
            count = as_count(captured[cell])
            captured[cell] = math.nan if count == NONE else float(count)
    invalid = 0
    for n in range(crowd.count):
        invalid += (crowd.cells[IS_DUE + n] != 0) & (not abs(captured[start + n]) < math.inf)
    return invalid == 0


@inline
def _assign(launch: Launch, crowd: Crowd, event: EventRow) -> None:
    """Assign the captured values, and move the lanes on in their timetables."""
    cells = crowd.cells
    sheet = crowd.sheet
    for row in range(event.assignments_start, event.assignments_stop):
        start = (row - event.assignments_start) * sheet.width
        target = launch.tables.assignments[row].slot * sheet.width
        _copy_where_due(crowd, target, sheet.captured, start)
    _copy_where_due(crowd, event.last_fired * sheet.width, cells, END)
    for n in range(crowd.count):
        if cells[IS_DUE + n]:
            lane = crowd.lanes[n]
            path = lane.path
            lane.events_high = path.draw_stream[0]
            lane.events_low = path.draw_stream[1]
            path.next_change += 1
            limit = min(launch.change_times[path.next_change], launch.times[path.next_sample])
            cells[LIMIT + n] = path.crossing if path.crossing < limit else limit


@inline
def _copy_where_due(crowd: Crowd, target: int, source: Columns, start: int) -> None:
    values = as_vectors(crowd.sheet.values)
    cells = as_vectors(crowd.cells)
    for n in range(0, crowd.count, WIDTH):
        values[target + n] = select(cells[IS_DUE + n] != 0.0, source[start + n], values[target + n])
