"""Keeps a box around the state, and bounds on every propensity that hold inside it.

A count that leaves its interval gets a new one, and the channels that read it get new bounds.
An interval is *stale* once its count has fallen well below it. That is only wasteful, so it is
narrowed only once the rejections that it causes have cost about as much as narrowing it will.
"""

import numpy as np

from gillespie_dask.engines.compiled.methods.rejection.channel_bounds import (
    Bounds,
    Source,
    bound_channel,
    bound_closely,
    halve_window,
)
from gillespie_dask.engines.compiled.methods.rejection.composition import clear
from gillespie_dask.engines.compiled.methods.rejection.fetching import fetch_readers
from gillespie_dask.engines.compiled.stepping.intervals import load_box, span_time
from gillespie_dask.engines.compiled.stepping.lookahead import last_moment, open_window
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.intrinsics import prefetch
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import MAX_TINY_STEPS, MAX_WINDOW

# These shape the draws that a path takes: a change to one is a new revision of the method.
_RELATIVE_WIDTH = 0.1
_SMALL_COUNT_WIDTH = 2.0
_LEAST_REJECTIONS = 6
_READERS_PER_REJECTION = 3
_MISSES_ALLOWED = 24
_MOST_FETCHED = 32


@jit
def rebuild(job: Job, path: Path, bounds: Bounds) -> None:
    """Start afresh, as at the start of a path."""
    tables = job.tables
    if not bounds.is_loaded:
        load_box(tables, path, bounds.box)
    bounds.is_loaded = 1
    _take_changes(path, bounds)
    for n in range(tables.species_count + tables.total_count):
        count = n if n < tables.species_count else tables.total_registers[n - tables.species_count]
        _fit(path, bounds, count)
        bounds.sources[count].rejections_left = _LEAST_REJECTIONS
    # A product of fewer than two counts reads the register for 1, which `_charge` must not refit.
    bounds.sources[tables.one].rejections_left = _LEAST_REJECTIONS
    if tables.thinned:
        _next_window(tables, path, bounds)
    clear(bounds.groups, tables.channel_count)
    for index in range(tables.channel_count):
        bounds.misses[index] = 0
        bounds.rebuilt += path.values[tables.channels[index].coefficient] != 0
        bound_channel(job, path, bounds, index)
    bounds.rebuilt += tables.species_count + 1


@jit
def follow_changes(job: Job, path: Path, bounds: Bounds) -> None:
    """Bound once each channel that the listed changes reach."""
    queue, queued = bounds.queue, _take_changes(path, bounds)
    bounds.mark += 1
    while queued:
        queued -= 1
        source = bounds.sources[queue[queued]]
        for n in range(source.readers_start, source.readers_stop):
            reader = bounds.readers[n]
            if reader >= 0 and bounds.channel_marks[reader] != bounds.mark:
                bounds.channel_marks[reader] = bounds.mark
                bound_channel(job, path, bounds, reader)
            elif reader < 0 and bounds.sources[~reader].mark != bounds.mark:
                bounds.sources[~reader].mark = bounds.mark
                queue[queued] = ~reader
                queued += 1


@jit
def _take_changes(path: Path, bounds: Bounds) -> int:
    """Put the box around the listed registers again, and queue those for which it has moved."""
    box, queued = bounds.box, 0
    for n in range(path.changed_count):
        register = path.changed[n]
        path.is_changed[register], value = 0, path.values[register]
        if not bounds.sources[register].is_count:
            box.low[register] = box.high[register] = value
            box.epoch += 1
        elif box.low[register] <= value <= box.high[register]:
            continue
        else:
            _fit(path, bounds, register)
            bounds.sources[register].rejections_left = _LEAST_REJECTIONS
        bounds.queue[queued] = register
        queued += 1
    path.changed_count = 0
    return queued


@jit
def renew_window(job: Job, path: Path, bounds: Bounds) -> None:
    _next_window(job.tables, path, bounds)
    _bound_readers(job, path, bounds, job.tables.time)
    path.narrow_windows = 0 if last_moment(path) > path.clock else path.narrow_windows + 1
    if path.narrow_windows > MAX_TINY_STEPS:
        fail(job, path, Kind.UNBOUNDED, bounds.narrowest, 0.0)


@inline
def _next_window(tables: Tables, path: Path, bounds: Bounds) -> None:
    open_window(path, min(2 * path.window_width, MAX_WINDOW))
    span_time(tables, bounds.box, path.clock, last_moment(path))


@inline
def _fit(path: Path, bounds: Bounds, register: int) -> None:
    count = path.values[register]
    width = np.floor(max(_RELATIVE_WIDTH * count, min(0.5 * count, _SMALL_COUNT_WIDTH)))
    bounds.box.low[register], bounds.box.high[register] = count - width, count + width
    # A count that falls to 0 or 1 can silence a reaction, so its interval is then always stale.
    bounds.sources[register].stale_below = max(count - width, min(count, 2.0))
    bounds.box.epoch += 1


@jit
def refit(job: Job, path: Path, bounds: Bounds, index: int) -> None:
    """After a reaction that took a count out of its interval, or changed a total."""
    tables, box = job.tables, bounds.box
    first = change = tables.changes[tables.channels[index].changes]
    # Every interval must hold its count before any bound is worked out from them.
    while change.amount:
        species, change = change.species, change[1]
        if not box.low[species] <= path.values[species] <= box.high[species]:
            _fit(path, bounds, species)
            bounds.sources[species].rejections_left = NONE  # flags it for the loop below
    if path.changed_count:
        follow_changes(job, path, bounds)
    change = first
    while change.amount:
        species, change = change.species, change[1]
        if bounds.sources[species].rejections_left == NONE:
            _bound_readers(job, path, bounds, species)


@inline
def follow_trial(job: Job, path: Path, bounds: Bounds, index: int, accepted: bool) -> None:
    """Bound a program closely once it is rejected more than twice as often as it is accepted."""
    bounds.misses[index] = max(0, bounds.misses[index] + 1 - 3 * accepted)
    if bounds.misses[index] > _MISSES_ALLOWED:
        bounds.misses[index] = 0
        halve_window(job.tables, path, bounds)
        bound_closely(job, path, bounds, index)


@inline
def follow_rejection(job: Job, path: Path, bounds: Bounds, index: int) -> None:
    """Charge the rejection of a product to those of its counts whose intervals are stale."""
    channel = job.tables.channels[index]
    _charge(job, path, bounds, channel.first)
    _charge(job, path, bounds, channel.second)


@inline
def _charge(job: Job, path: Path, bounds: Bounds, register: int) -> None:
    source = bounds.sources[register]
    source.rejections_left -= path.values[register] < source.stale_below
    if source.rejections_left == 0:
        _fit(path, bounds, register)
        _bound_readers(job, path, bounds, register)


@jit
def _bound_readers(job: Job, path: Path, bounds: Bounds, register: int) -> None:
    """Bound each channel that reads a register, directly or through definitions."""
    tables, queue = job.tables, bounds.queue
    bounds.mark += 1
    queue[0], queued, live, monotone = register, 1, 0, True
    while queued:
        queued -= 1
        source = bounds.sources[queue[queued]]
        if bounds.is_large:
            _fetch(tables, path, bounds, source)
        for n in range(source.readers_start, source.readers_stop):
            reader = bounds.readers[n]
            if reader < 0:
                if bounds.sources[~reader].mark != bounds.mark:
                    bounds.sources[~reader].mark = bounds.mark
                    queue[queued] = ~reader
                    queued += 1
            elif path.values[tables.channels[reader].coefficient] != 0:
                # Only live channels count, so a path is the same with the others left out.
                live += 1
                monotone &= tables.channels[reader].program == NONE
                bound_channel(job, path, bounds, reader)
    bounds.sources[register].rejections_left = _LEAST_REJECTIONS + live // _READERS_PER_REJECTION
    # If only products read a count, their bounds hold however far it falls.
    if monotone and bounds.sources[register].is_count:
        bounds.box.low[register] = 0.0


@jit
def _fetch(tables: Tables, path: Path, bounds: Bounds, source: Source) -> None:
    end = min(source.readers_stop, source.readers_start + _MOST_FETCHED)
    for n in range(source.readers_start, end):
        prefetch(bounds.lower, max(bounds.readers[n], 0))
    fetch_readers(
        tables, path, bounds.box, bounds.groups, bounds.readers, source.readers_start, end
    )
