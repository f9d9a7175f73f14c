"""Records whether a path that `stop_when` has ended could still have changed.

`reference/waking.py` is the readable definition.
"""

import math

from gillespie_dask.engines.compiled.programs.interpreter import propensity
from gillespie_dask.engines.compiled.stepping.changes import mark_readers
from gillespie_dask.engines.compiled.stepping.waking import (
    enclose_dependents,
    enclose_future,
    event_may_fire,
    reaction_may_fire,
)
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, EventRow, Tables
from gillespie_dask.jit.units import export, jit


@export
def note_absorption(launch: Launch, path: Path) -> None:
    """Write since when no count of a stopped path can change, if none can."""
    tables = launch.tables
    if path.next_due < math.inf or path.queue.cohort_count > 0:
        return
    for index in range(tables.channel_count):
        if propensity(tables, path, index) > 0:  # which spares most paths the rest
            return
    enclose_future(launch, path, path.clock)
    if not (_event_may_change_a_count(tables, path) or reaction_may_fire(tables, path)):
        launch.out.absorbed_at[path.row] = path.last_active
    path.box.zero_wins = 0
    for index in range(tables.event_count):
        path.is_triggered[index] = 0


@jit
def _event_may_change_a_count(tables: Tables, path: Path) -> bool:
    """Follow the events that may fire, each of which is marked as triggered.

    A parameter that one of them sets may then have any value, which may let others fire.
    """
    has_grown = True
    while has_grown:
        has_grown = False
        for index in range(tables.event_count):
            if not path.is_triggered[index] and event_may_fire(tables, path, index):
                if not _free_parameters(tables, path, tables.events[index]):
                    return True
                path.is_triggered[index] = 1
                has_grown = True
        enclose_dependents(tables, path)
    return False


@jit
def _free_parameters(tables: Tables, path: Path, event: EventRow) -> bool:
    """Let the parameters that an event sets have any value. Return True if it does no more."""
    for n in range(event.assignments_start, event.assignments_stop):
        slot = tables.assignments[n].slot
        if slot < tables.species_count:
            return False
        path.box.low[slot] = -math.inf
        path.box.high[slot] = math.inf
        mark_readers(tables, path, slot)
    return event.delay == NONE and event.register == NONE
