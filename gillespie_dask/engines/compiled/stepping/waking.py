"""Tells a path that is silent for good from one that later times could wake."""

import math

from gillespie_dask.engines.compiled.stepping.changes import mark_readers, take_mark
from gillespie_dask.engines.compiled.stepping.intervals import (
    enclose,
    enclose_propensity,
    load_box,
    span_time,
    truth,
)
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.units import export, jit


@export
def may_wake(job: Job, path: Path) -> bool:
    """Whether a path could ever change again, from the horizon on."""
    tables, box, line = job.tables, path.box, path.next_change
    load_box(tables, path, box)
    span_time(tables, box, job.horizon, math.inf)
    box.zero_wins = 1
    while job.change_times[line] < math.inf:
        register, value = tables.parameters + job.change_slots[line], job.change_values[line]
        box.low[register] = min(box.low[register], value)
        box.high[register] = max(box.high[register], value)
        mark_readers(tables, path, register)
        line += 1
    _enclose_constants(tables, path)
    for n in range(tables.switch_count):
        switch = tables.dependents[tables.first_switch + n]
        box.low[switch.index], box.high[switch.index] = enclose(tables, box, switch.program)
        mark_readers(tables, path, switch.index)
        _enclose_constants(tables, path)
    wakes = False
    for index in range(tables.channel_count):
        wakes |= not enclose_propensity(tables, box, index)[1] <= 0
    for index in range(tables.event_count):
        low, high = enclose(tables, box, tables.events[index].trigger)
        surely, maybe = truth(low, high)
        wakes |= not surely if path.values[tables.events[index].held] else maybe
    box.zero_wins = 0
    return wakes


@jit
def _enclose_constants(tables: Tables, path: Path) -> None:
    """Bound again the constants that are marked, and those that read them."""
    number = take_mark(tables, path, tables.constant_count)
    while number != NONE:
        enclose(tables, path.box, tables.dependents[number].program)
        mark_readers(tables, path, tables.dependents[number].index)
        number = take_mark(tables, path, tables.constant_count)
    path.box.epoch += 1
