"""Finds and counts the changes of conditions on time that no timetable can foresee."""

import math

from gillespie_dask.engines.compiled.programs.interpreter import execute
from gillespie_dask.engines.compiled.programs.intervals import enclose, span_time
from gillespie_dask.engines.compiled.stepping.recording import after, fail, set_time
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.jit.units import export
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import MAX_SEARCH_STEPS, MAX_TINY_STEPS


@export
def first_crossing(launch: Launch, path: Path, until: float) -> float:
    """Return the first float after the clock at which a watched value changes.

    Return infinity if there is none up to `until`. The search encloses the values over a stride of
    time, which is doubled where they are steady and halved where they may not be.
    """
    tables = launch.tables
    box = path.box
    for n in range(tables.watched_count):
        path.watched[n] = execute(tables, path, tables.watched[n])
    for n in range(tables.watched_input_count):
        slot = tables.watched_inputs[n]
        box.low[slot] = box.high[slot] = path.values[slot]
    safe = path.clock
    stride = until - path.clock
    for _ in range(MAX_SEARCH_STEPS):
        if safe >= until:
            return math.inf
        start = after(safe)
        end = min(max(safe + stride, start), until)
        span_time(tables, box, start, end)
        set_time(tables, path, end)
        steady = True
        for n in range(tables.watched_count):
            if start == end:
                low = high = execute(tables, path, tables.watched[n])
            else:
                low, high = enclose(tables, box, tables.watched[n])
            steady &= (low == path.watched[n]) & (high == path.watched[n])
        set_time(tables, path, path.clock)
        if not steady and start == end:
            return end
        stride = (end - safe) * (2.0 if steady else 0.5)
        safe = end if steady else safe
    fail(launch, path, Kind.UNRESOLVED, 0, 0.0)
    return math.inf


@export
def count_crossing(launch: Launch, path: Path, tiny: bool) -> None:
    """Count the change of a condition on time, and fail the path if there are too many.

    Such conditions can change without end, and with no reaction for the limits to count. A `tiny`
    crossing has hardly moved the clock.
    """
    tables = launch.tables
    for index in range(tables.switch_count):
        switch = tables.dependents[tables.first_switch + index]
        if execute(tables, path, switch.program) != path.values[switch.index]:
            path.crossings += 1
            path.tiny_crossings = path.tiny_crossings + 1 if tiny else 0
            if path.tiny_crossings > MAX_TINY_STEPS:
                fail(launch, path, Kind.CHATTER, index, 0.0)
            elif path.crossings > tables.max_interval_events:
                fail(launch, path, Kind.SWITCHING, index, 0.0)
            return
