"""Follows the timetable in a march: new parameters, all that depends on them, and timed events.

This does for the columns of the sheet what `stepping/changes.py` and `stepping/instant.py` do for
one path. Whatever would fail a path gives the march up.
"""

import math

from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ARGUMENTS,
    LAST_ACTIVE,
    MOST_LANES,
)
from gillespie_dask.engines.compiled.methods.binomial.marching.noise import draw_gammas
from gillespie_dask.engines.compiled.methods.binomial.sheet import (
    ALIKE,
    VARIED,
    copy_slot,
    move_slot,
    run_program,
    set_alike,
    value_in,
)
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd
from gillespie_dask.engines.compiled.stepping.chance import as_count
from gillespie_dask.engines.compiled.stepping.changes import list_change, mark_readers, take_mark
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import (
    CONSTANT,
    NONE,
    SWITCH,
    TRIGGER,
    DrawRow,
    EventRow,
    Tables,
)
from gillespie_dask.jit.intrinsics import bits_of, call_for_float, select
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.typedefs import Floats


@export
def follow_timetable(launch: Launch, crowd: Crowd) -> None:
    """Make the changes that are due at the clock, and all that follows from them."""
    tables = launch.tables
    march = crowd.march
    sheet = crowd.sheet
    while launch.change_times[march.next_change] <= march.clock:
        slot = tables.parameters + launch.change_parameters[march.next_change]
        assign(tables, crowd, slot, launch.change_values, march.next_change, launch.change_stride)
        march.next_change += 1
    while not march.is_given_up:
        number = take_mark(tables, crowd.paths, tables.dependent_count)
        if number == NONE:
            return
        dependent = tables.dependents[number]
        if dependent.role == TRIGGER:  # which is only the hidden parameter that makes it due
            due = tables.events[dependent.index].due
            if sheet.spans[due] == VARIED:
                march.is_given_up = 1
            elif value_in(sheet, due, 0):
                _fire_event(launch, crowd, tables.events[dependent.index])
        elif dependent.role == SWITCH:
            result = run_program(tables, crowd, dependent.program)
            stride = 1 if sheet.spans[result] == VARIED else 0
            assign(tables, crowd, dependent.index, sheet.values, result * sheet.width, stride)
        else:  # a definition only passes its mark on
            if dependent.role == CONSTANT:
                move_slot(crowd, run_program(tables, crowd, dependent.program), dependent.index)
                sheet.epoch += 1
            mark_readers(tables, crowd.paths, dependent.index)


@export
def assign(
    tables: Tables, crowd: Crowd, slot: int, source: Floats, start: int, stride: int
) -> None:
    """Give any slot but a count's the values in `source`, list it, and mark what reads it.

    The first lane's is at `start`, and the others follow at each `stride`, which may be 0.
    """
    sheet = crowd.sheet
    values = sheet.values
    target = slot * sheet.width
    value = source[start]
    is_unchanged = sheet.spans[slot] == ALIKE and bits_of(values[target]) == bits_of(value)
    differences = 0
    if stride:
        differences = bits_of(source[start + (crowd.count - 1) * stride]) ^ bits_of(value)
    if stride and not differences:
        for n in range(crowd.count):
            differences |= bits_of(source[start + n * stride]) ^ bits_of(value)
    if differences:
        for n in range(crowd.count):
            values[target + n] = source[start + n * stride]
        _set_varied(crowd, slot)
    else:
        set_alike(sheet, slot, value)
    if differences or not is_unchanged:
        mark_readers(tables, crowd.paths, slot)
        list_change(crowd.paths, slot)


@inline
def _set_varied(crowd: Crowd, slot: int) -> None:
    crowd.sheet.spans[slot] = VARIED
    crowd.sheet.epoch += 1


@inline
def _fire_event(launch: Launch, crowd: Crowd, event: EventRow) -> None:
    """Make an event's draws, work out all its values, and then assign them."""
    tables = launch.tables
    sheet = crowd.sheet
    march = crowd.march
    for row in range(event.draws_start, event.draws_stop):
        _draw(tables, crowd, tables.draws[row])
    for place in range(event.assignments_stop - event.assignments_start):
        program = tables.assignments[event.assignments_start + place].program
        result = run_program(tables, crowd, program)
        sheet.captured_spans[place] = sheet.spans[result]
        count = crowd.count if sheet.spans[result] == VARIED else 1
        copy_slot(sheet, result, sheet.captured, place * sheet.width, count)
    for place in range(event.assignments_stop - event.assignments_start):
        slot = tables.assignments[event.assignments_start + place].slot
        if slot < tables.species_count:
            _assign_counts(crowd, slot, place)
        else:
            _assign_numbers(tables, crowd, slot, place)
    set_alike(sheet, event.due, 0.0)
    set_alike(sheet, event.last_fired, march.clock)
    list_change(crowd.paths, event.due)
    list_change(crowd.paths, event.last_fired)
    if event.firing_column != NONE:
        for n in range(crowd.count):
            sheet.firings[event.firing_column * sheet.width + n] += 1
    if event.first_fired_column != NONE and not march.is_given_up:
        for row in range(march.first_row, march.first_row + crowd.count):
            cell = row * tables.first_fired_count + event.first_fired_column
            if math.isnan(launch.out.first_fired[cell]):
                launch.out.first_fired[cell] = march.clock


@inline
def _assign_counts(crowd: Crowd, species: int, place: int) -> None:
    """Set a species to the captured values in one place."""
    sheet = crowd.sheet
    values = sheet.values
    captured = sheet.captured
    cells = crowd.cells
    target = species * sheet.width
    start = place * sheet.width
    span = sheet.captured_spans[place]
    if span == VARIED:
        changed = 0
        for n in range(crowd.count):
            changed += captured[start + n] != values[target + n]
        if not changed:
            return
    signs = 0
    for n in range(crowd.count):
        count = as_count(captured[start + (n & span)])
        signs |= count
        is_same = float(count) == values[target + n]
        cells[LAST_ACTIVE + n] = select(is_same, cells[LAST_ACTIVE + n], crowd.march.clock)
        values[target + n] = count
    crowd.march.is_given_up |= signs < 0
    sheet.epoch += 1


@inline
def _assign_numbers(tables: Tables, crowd: Crowd, slot: int, place: int) -> None:
    """Set a parameter to the captured values in one place."""
    sheet = crowd.sheet
    captured = sheet.captured
    start = place * sheet.width
    stride = 1 if sheet.captured_spans[place] == VARIED else 0
    invalid = 0
    for n in range(crowd.count if stride else 1):
        invalid += not abs(captured[start + n]) < math.inf
    crowd.march.is_given_up |= invalid > 0
    assign(tables, crowd, slot, captured, start, stride)


@inline
def _draw(tables: Tables, crowd: Crowd, draw: DrawRow) -> None:
    """Make one of an event's draws in each lane, from the lane's own stream."""
    cells = crowd.cells
    sheet = crowd.sheet
    streams = crowd.march.draw_streams
    span = _fill_argument(tables, crowd, 0, draw.a)
    span |= _fill_argument(tables, crowd, 1, draw.b)
    span |= _fill_argument(tables, crowd, 2, draw.c)
    span |= _fill_argument(tables, crowd, 3, draw.d)
    guard = tables.one if draw.guard == NONE else run_program(tables, crowd, draw.guard)
    span |= sheet.spans[guard]
    _set_varied(crowd, draw.target)
    is_noise = draw.guard == NONE and draw.sampler == crowd.march.gamma_sampler
    if is_noise and draw_gammas(crowd, draw.target * sheet.width, span == ALIKE):
        return
    before = streams.words[1]
    invalid = 0
    for n in range(crowd.count):
        value = 0.0
        if value_in(sheet, guard, n) != 0:
            a = cells[ARGUMENTS + n]
            b = cells[ARGUMENTS + MOST_LANES + n]
            c = cells[ARGUMENTS + 2 * MOST_LANES + n]
            d = cells[ARGUMENTS + 3 * MOST_LANES + n]
            value = call_for_float(draw.sampler, (streams[n].words, a, b, c, d))
        sheet.values[draw.target * sheet.width + n] = value
        invalid += math.isnan(value)
        if n == 0 and span == ALIKE and streams.words[1] == before:  # it left nothing to chance
            set_alike(sheet, draw.target, value)
            break
    crowd.march.is_given_up |= invalid > 0


@jit
def _fill_argument(tables: Tables, crowd: Crowd, place: int, program: int) -> int:
    """Fill in the column for one argument of a draw, and return its span."""
    if program == NONE:
        return ALIKE
    result = run_program(tables, crowd, program)
    copy_slot(crowd.sheet, result, crowd.cells, ARGUMENTS + place * MOST_LANES, crowd.count)
    return int(crowd.sheet.spans[result])
