"""Finds and counts the changes of conditions on time that no timetable can foresee."""

import math

from gillespie_dask.engines.compiled.stepping.interpreter import execute
from gillespie_dask.engines.compiled.stepping.intervals import enclose, span_time
from gillespie_dask.engines.compiled.stepping.recording import after, fail, set_time
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.jit.units import export
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import MAX_SEARCH_STEPS, MAX_TINY_STEPS


@export
def first_crossing(job: Job, path: Path, until: float) -> float:
    """The first float after the clock, up to `until`, at which a watched value changes."""
    tables, box = job.tables, path.box
    for n in range(tables.watched_count):
        path.watched[n] = execute(tables, path, tables.watched[n])
    for n in range(tables.watched_input_count):
        register = tables.watched_inputs[n]
        box.low[register] = box.high[register] = path.values[register]
    safe, stride = path.clock, until - path.clock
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
    fail(job, path, Kind.UNRESOLVED, 0, 0.0)
    return math.inf


@export
def count_crossing(job: Job, path: Path, tiny: bool) -> None:
    """Conditions on time can change without end, and with no reaction for the limits to count."""
    tables = job.tables
    for index in range(tables.switch_count):
        switch = tables.dependents[tables.first_switch + index]
        if execute(tables, path, switch.program) != path.values[switch.index]:
            path.crossings += 1
            path.tiny_crossings = path.tiny_crossings + 1 if tiny else 0
            if path.tiny_crossings > MAX_TINY_STEPS:
                fail(job, path, Kind.CHATTER, index, 0.0)
            elif path.crossings > tables.max_interval_events:
                fail(job, path, Kind.SWITCHING, index, 0.0)
            return
