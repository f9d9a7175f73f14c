"""Keeps a box around the state, and bounds on every propensity that hold inside it.

A count that leaves its interval gets a new one, and the channels that read it get new bounds.
An interval is *stale* once its count has fallen well below it. That is only wasteful, so it is
narrowed only once the rejections that it causes have cost about as much as narrowing it will.

A *hub* is a count or a total that many programs read. If it leaves its interval within fewer events
than it has readers, it is *busy*, and its new interval takes in the old one. So a hub that goes
quickly to and fro soon stays inside.
"""

import math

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
from gillespie_dask.engines.compiled.programs.intervals import load_box, span_time
from gillespie_dask.engines.compiled.stepping.moves import last_moment, open_window
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Launch, Path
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
def rebuild(launch: Launch, path: Path, bounds: Bounds) -> None:
    """Make every interval and every bound afresh, as at the start of a path."""
    tables = launch.tables
    if not bounds.is_loaded:
        load_box(tables, path, bounds.box)
    bounds.is_loaded = 1
    bounds.any_busy_until = 0
    bounds.has_wide_readers = 0
    _take_changes(path, bounds)
    for n in range(tables.species_count + tables.total_count):
        slot = n if n < tables.species_count else tables.total_slots[n - tables.species_count]
        _fit_afresh(path, bounds, slot)
        bounds.busy_until[slot] = 0
        bounds.wide_readers[slot] = 0
    # A product of fewer than two counts reads the slot for 1, which `_charge` must not refit.
    bounds.sources[tables.one].rejections_left = _LEAST_REJECTIONS
    if tables.thinned:
        _next_window(tables, path, bounds)
    clear(bounds.groups, tables.channel_count)
    for index in range(tables.channel_count):
        bounds.misses[index] = 0
        bounds.rebuilt += path.values[tables.channels[index].coefficient] != 0
        bound_channel(launch, path, bounds, index)
    bounds.rebuilt += tables.species_count + 1


@jit
def follow_changes(launch: Launch, path: Path, bounds: Bounds) -> None:
    """Bound once each channel that the listed changes reach."""
    queue = bounds.queue
    changed_count = path.changed_count
    queued = _take_changes(path, bounds)
    programs = 0
    bounds.mark += 1
    while queued:
        queued -= 1
        source = bounds.sources[queue[queued]]
        for n in range(source.readers_start, source.readers_stop):
            reader = bounds.readers[n]
            if reader >= 0 and bounds.channel_marks[reader] != bounds.mark:
                bounds.channel_marks[reader] = bounds.mark
                channel = launch.tables.channels[reader]
                programs += (channel.program != NONE) & (path.values[channel.coefficient] != 0)
                bound_channel(launch, path, bounds, reader)
            elif reader < 0 and bounds.sources[~reader].mark != bounds.mark:
                bounds.sources[~reader].mark = bounds.mark
                queue[queued] = ~reader
                queued += 1
    if programs >= bounds.least_hub_readers:
        for n in range(changed_count):
            _make_busy(path, bounds, path.changed[n], programs)


@inline
def _make_busy(path: Path, bounds: Bounds, slot: int, programs: int) -> None:
    """Note that a hub has just had so many programs bounded again."""
    bounds.busy_until[slot] = path.event_count + programs
    bounds.any_busy_until = max(bounds.any_busy_until, bounds.busy_until[slot])


@inline
def _keep_if_busy(path: Path, bounds: Bounds, slot: int, low: float, high: float) -> None:
    """Widen a busy hub's new interval to take in its old one, from `low` to `high`."""
    if path.event_count < bounds.any_busy_until and path.event_count < bounds.busy_until[slot]:
        box = bounds.box
        box.low[slot] = min(box.low[slot], low)
        box.high[slot] = max(box.high[slot], high)


@jit
def _take_changes(path: Path, bounds: Bounds) -> int:
    """Put the box around the listed slots again, and queue those for which it has moved."""
    box = bounds.box
    queued = 0
    for n in range(path.changed_count):
        slot = path.changed[n]
        path.is_changed[slot] = 0
        value = path.values[slot]
        if not bounds.sources[slot].is_count:
            box.low[slot] = box.high[slot] = value
            box.epoch += 1
        elif box.low[slot] <= value <= box.high[slot]:
            continue
        else:
            low, high = box.low[slot], box.high[slot]
            _fit_afresh(path, bounds, slot)
            _keep_if_busy(path, bounds, slot, low, high)
        bounds.queue[queued] = slot
        queued += 1
    path.changed_count = 0
    return queued


@jit
def renew_window(launch: Launch, path: Path, bounds: Bounds) -> None:
    """Open the next window of time, and bound again the channels that read the time."""
    _next_window(launch.tables, path, bounds)
    _bound_readers(launch, path, bounds, launch.tables.time)
    path.narrow_windows = 0 if last_moment(path) > path.clock else path.narrow_windows + 1
    if path.narrow_windows > MAX_TINY_STEPS:
        fail(launch, path, Kind.UNBOUNDED, bounds.narrowest, 0.0)


@inline
def _next_window(tables: Tables, path: Path, bounds: Bounds) -> None:
    open_window(path, min(2 * path.window_width, MAX_WINDOW))
    span_time(tables, bounds.box, path.clock, last_moment(path))


@inline
def _fit(path: Path, bounds: Bounds, slot: int) -> None:
    """Give a count a new interval around its present value."""
    count = path.values[slot]
    small_width = _SMALL_COUNT_WIDTH
    if bounds.has_wide_readers and bounds.wide_readers[slot]:
        # Bounding again costs readers / width^2, and the rejections cost width / count.
        small_width = _cube_root(bounds.wide_readers[slot] * count)
    width = np.floor(max(_RELATIVE_WIDTH * count, min(0.5 * count, small_width)))
    bounds.box.low[slot] = count - width
    bounds.box.high[slot] = count + width
    # A count that falls to 0 or 1 can silence a reaction, so its interval is then always stale.
    bounds.sources[slot].stale_below = max(count - width, min(count, 2.0))
    bounds.box.epoch += 1


@jit
def _cube_root(value: float) -> float:
    """Return roughly the cube root: the power 5/16, which every machine rounds alike."""
    return math.sqrt(math.sqrt(value * math.sqrt(math.sqrt(value))))


@inline
def _fit_afresh(path: Path, bounds: Bounds, slot: int) -> None:
    """Give a count or a total a new interval, and forget the rejections that it has caused."""
    bounds.sources[slot].rejections_left = _LEAST_REJECTIONS
    if bounds.is_weighted[slot]:
        total = path.values[slot]
        width = _RELATIVE_WIDTH * abs(total)
        bounds.box.low[slot] = total - width
        bounds.box.high[slot] = total + width
        bounds.box.epoch += 1
    else:
        _fit(path, bounds, slot)


@jit
def refit(launch: Launch, path: Path, bounds: Bounds, index: int) -> None:
    """Renew the bounds after a reaction took a count out of its interval, or changed a total."""
    tables = launch.tables
    box = bounds.box
    first = change = tables.changes[tables.channels[index].changes]
    # Every interval must hold its count before any bound is worked out from them.
    while change.amount:
        species = change.species
        change = change[1]
        low, high = box.low[species], box.high[species]
        if not low <= path.values[species] <= high:
            _fit(path, bounds, species)
            _keep_if_busy(path, bounds, species, low, high)
            bounds.sources[species].rejections_left = NONE  # flags it for the loop below
    if path.changed_count:
        follow_changes(launch, path, bounds)
    change = first
    while change.amount:
        species = change.species
        change = change[1]
        if bounds.sources[species].rejections_left == NONE:
            _bound_readers(launch, path, bounds, species)


@inline
def follow_trial(launch: Launch, path: Path, bounds: Bounds, index: int, accepted: bool) -> None:
    """Bound a program closely once it is rejected more than twice as often as it is accepted."""
    bounds.misses[index] = max(0, bounds.misses[index] + 1 - 3 * accepted)
    if bounds.misses[index] > _MISSES_ALLOWED:
        bounds.misses[index] = 0
        halve_window(launch.tables, path, bounds)
        bound_closely(launch, path, bounds, index)


@inline
def follow_rejection(launch: Launch, path: Path, bounds: Bounds, index: int) -> None:
    """Charge the rejection of a product to those of its counts whose intervals are stale."""
    channel = launch.tables.channels[index]
    _charge(launch, path, bounds, channel.first)
    _charge(launch, path, bounds, channel.second)


@inline
def _charge(launch: Launch, path: Path, bounds: Bounds, slot: int) -> None:
    """Count a rejection against a stale interval, and narrow that once it has caused enough."""
    source = bounds.sources[slot]
    source.rejections_left -= path.values[slot] < source.stale_below
    if source.rejections_left == 0:
        _fit(path, bounds, slot)
        _bound_readers(launch, path, bounds, slot)


@jit
def _bound_readers(launch: Launch, path: Path, bounds: Bounds, slot: int) -> None:
    """Bound each channel that reads a slot, directly or through definitions."""
    tables = launch.tables
    queue = bounds.queue
    bounds.mark += 1
    queue[0] = slot
    queued = 1
    live = 0
    programs = 0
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
                programs += tables.channels[reader].program != NONE
                bound_channel(launch, path, bounds, reader)
    bounds.sources[slot].rejections_left = _LEAST_REJECTIONS + live // _READERS_PER_REJECTION
    if programs >= bounds.least_wide_readers:
        bounds.wide_readers[slot] = programs
        bounds.has_wide_readers = 1
    # If only products read a count, their bounds hold however far it falls.
    if programs == 0 and bounds.sources[slot].is_count:
        bounds.box.low[slot] = 0.0
    elif programs >= bounds.least_hub_readers:
        _make_busy(path, bounds, slot, programs)


@jit
def _fetch(tables: Tables, path: Path, bounds: Bounds, source: Source) -> None:
    """Ask for the memory that bounding a slot's first readers will read."""
    end = min(source.readers_stop, source.readers_start + _MOST_FETCHED)
    for n in range(source.readers_start, end):
        prefetch(bounds.lower, max(bounds.readers[n], 0))
    fetch_readers(
        tables, path, bounds.box, bounds.groups, bounds.readers, source.readers_start, end
    )
