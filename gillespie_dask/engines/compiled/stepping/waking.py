"""Tells a path that is silent for good from one that later times could wake."""

import math

from gillespie_dask.engines.compiled.programs.intervals import (
    enclose,
    enclose_propensity,
    load_box,
    span_time,
    truth,
)
from gillespie_dask.engines.compiled.stepping.changes import mark_readers, take_mark, total_with
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import CONSTANT, NONE, TERM, Tables
from gillespie_dask.jit.units import export, jit


@export
def may_wake(launch: Launch, path: Path) -> bool:
    """Return True if a reaction or an event may fire, from the horizon on."""
    tables = launch.tables
    enclose_future(launch, path, launch.horizon)
    wakes = reaction_may_fire(tables, path)
    for index in range(tables.event_count):
        wakes |= event_may_fire(tables, path, index)
    path.box.zero_wins = 0
    return wakes


@export
def enclose_future(launch: Launch, path: Path, start: float) -> None:
    """Make the path's box hold all that the timetable brings. The caller clears `zero_wins`."""
    tables = launch.tables
    box = path.box
    load_box(tables, path, box)
    span_time(tables, box, start, math.inf)
    box.zero_wins = 1
    line = path.next_change
    while launch.change_times[line] < math.inf:
        slot = tables.parameters + launch.change_parameters[line]
        box.low[slot] = min(box.low[slot], launch.change_values[line])
        box.high[slot] = max(box.high[slot], launch.change_values[line])
        mark_readers(tables, path, slot)
        line += 1
    enclose_dependents(tables, path)


@export
def enclose_dependents(tables: Tables, path: Path) -> None:
    """Bound the marked constants and all the switches again, after parameters have widened."""
    box = path.box
    _enclose_constants(tables, path)
    for n in range(tables.switch_count):
        switch = tables.dependents[tables.first_switch + n]
        box.low[switch.index], box.high[switch.index] = enclose(tables, box, switch.program)
        mark_readers(tables, path, switch.index)
        _enclose_constants(tables, path)


@export
def reaction_may_fire(tables: Tables, path: Path) -> bool:
    """Return True if any propensity may be above zero within the path's box."""
    may_fire = False
    for index in range(tables.channel_count):
        may_fire |= not enclose_propensity(tables, path.box, index)[1] <= 0
    return may_fire


@export
def event_may_fire(tables: Tables, path: Path, index: int) -> bool:
    """Return True if an event's trigger may turn true. One that holds must first turn false."""
    low, high = enclose(tables, path.box, tables.events[index].trigger)
    surely, maybe = truth(low, high)
    return not surely if path.values[tables.events[index].held] else maybe


@jit
def _enclose_constants(tables: Tables, path: Path) -> None:
    """Bound again the constants and the terms that are marked, and those that read them."""
    box = path.box
    number = take_mark(tables, path, tables.first_switch)
    while number != NONE:
        dependent = tables.dependents[number]
        slot = dependent.index
        if dependent.role == CONSTANT:
            enclose(tables, box, dependent.program)
        elif dependent.role == TERM:
            box.epoch += 1  # the definitions that it calls may have widened
            low, high = enclose(tables, box, dependent.program)
            slot = dependent.root
            box.low[slot] = total_with(box.low, dependent, low)
            box.high[slot] = total_with(box.high, dependent, high)
        mark_readers(tables, path, slot)
        number = take_mark(tables, path, tables.first_switch)
    box.epoch += 1
