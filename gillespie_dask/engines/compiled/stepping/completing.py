"""Fires what is more than a fixed change of counts: drawn products, delays, stays, completions."""

from numpy import int64, uint64

from gillespie_dask.engines.compiled.stepping.chance import drawn_delay_inline, drawn_number
from gillespie_dask.engines.compiled.stepping.changes import (
    follow_count,
    set_value,
    update_switches,
)
from gillespie_dask.engines.compiled.stepping.instant import make_pending, settle
from gillespie_dask.engines.compiled.stepping.pending.delays import (
    match_stays,
    start_wait,
    take_first,
)
from gillespie_dask.engines.compiled.stepping.recording import (
    count_firings,
    cut_short,
    fail,
    note,
    set_time,
)
from gillespie_dask.engines.compiled.structures import Box, Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, OBSERVED, VARIES
from gillespie_dask.jit.units import export, inline
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.results.outputs import RUNNING, TRUNCATED
from gillespie_dask.problem.rules import MAX_CASCADE, TINY_STEP


@export
def complete(launch: Launch, path: Path, box: Box) -> int:
    """Do what is due first. Return its cause if it took a count out of `box`, and else NONE."""
    tables = launch.tables
    cause, assignment, value = take_first(launch, path)
    path.last_active = path.clock
    if cause < tables.first_event:
        return cause if fire_with_extras(launch, path, cause, box) else NONE
    while assignment != NONE:  # the values that the event took from its trigger come first
        path.captured[assignment] = value
        cause, assignment, value = take_first(launch, path)
    at_once = path.clock - path.last_arrival <= TINY_STEP * (abs(path.clock) + TINY_STEP)
    path.arrivals_at_once = path.arrivals_at_once + 1 if at_once else 0
    path.last_arrival = path.clock
    path.crossings += 1
    if path.arrivals_at_once > MAX_CASCADE + tables.event_count:
        fail(launch, path, Kind.CASCADE, cause - tables.first_event, 0.0)
    elif path.crossings > tables.max_interval_events:
        fail(launch, path, Kind.ARRIVALS, cause - tables.first_event, 0.0)
    make_pending(tables, path, cause - tables.first_event)
    settle(launch, path, A_BREAKPOINT)
    return NONE


@export
def fire_with_extras(launch: Launch, path: Path, index: int, box: Box) -> bool:
    """Fire a channel that has more than fixed changes. Return True if a count left `box`.

    Its numbers of products and its delay are worked out in the state before it, and stays in the
    state after.
    """
    tables = launch.tables
    channel = tables.channels[index]
    extra = tables.extras[index]
    set_time(tables, path, path.clock)
    for row in range(extra.numbers_start, extra.numbers_stop):
        path.numbers[row - extra.numbers_start] = drawn_number(launch, path, tables.numbers[row])
    delay = 0.0 if extra.delay == NONE else drawn_delay_inline(launch, path, extra.delay)
    if path.status != RUNNING:
        return False
    escaped = _change_counts(launch, path, index, box)
    if extra.delay != NONE:
        start_wait(launch, path, path.clock + delay, extra.completion)
    else:
        path.event_count += 1
        count_firings(launch, path, channel.firing_column, 1)
        if path.event_count - path.interval_start > tables.max_interval_events:
            fail(launch, path, Kind.RUNAWAY, index, 0.0)
    if tables.switch_count or tables.total_count:
        update_switches(tables, path)
    follow_stays(launch, path, index)
    # A stop is not tested while more is due at this instant, so each completion looks again.
    if channel.flags & OBSERVED or path.stops:
        settle(launch, path, index)
    if path.event_count >= tables.max_events and path.status == RUNNING:
        cut_short(launch, path, TRUNCATED)
    return escaped


@inline
def follow_stays(launch: Launch, path: Path, index: int) -> None:
    """Start and drop the stays of those whom a firing has moved, and check the queue's length."""
    extra = launch.tables.extras[index]
    if extra.stay != NONE and path.status == RUNNING:
        duration = drawn_delay_inline(launch, path, extra.duration)
        start_wait(launch, path, path.clock + duration, extra.stay)
    elif extra.pools_stop > extra.pools_start:
        match_stays(launch, path, extra.pools_start, extra.pools_stop)
    if launch.drops_runaways and path.queue.size > launch.tables.max_interval_events:
        fail(launch, path, Kind.RUNAWAY, index, 0.0)


@inline
def _change_counts(launch: Launch, path: Path, index: int, box: Box) -> bool:
    """Apply a channel's changes, fixed and drawn. Return True if a count has left `box`."""
    species_count = launch.tables.species_count
    first = change = launch.tables.changes[launch.tables.channels[index].changes]
    while change.amount and change.amount != VARIES:
        # Unsigned, so that a count which passes int64 wraps to below zero.
        is_whole = change.species < species_count
        if is_whole and int64(uint64(path.counts[change.species]) + uint64(change.amount)) < 0:
            fail(launch, path, Kind.COUNT, index, 0.0)
            return False
        change = change[1]
    if launch.log_capacity != NONE:
        note(launch, path, index, NONE, 0)
    change = first
    varying = 0
    escaped = False
    while change.amount:
        species = change.species
        amount = change.amount
        change = change[1]
        is_drawn = amount == VARIES
        if is_drawn:
            amount = path.numbers[varying]
            varying += 1
        if species >= species_count:  # the slot of a continuous one
            set_value(launch.tables, path, species, path.values[species] + amount)
            continue
        if is_drawn:
            if int64(uint64(path.counts[species]) + uint64(amount)) < 0:
                fail(launch, path, Kind.COUNT, index, 0.0)
                return False
            if launch.log_capacity != NONE:
                note(launch, path, index, species, amount)
        count = path.counts[species] + amount
        path.values[species] = path.counts[species] = count
        escaped |= (count > box.high[species]) | (count < box.low[species])
        if launch.tables.is_observed[species]:
            follow_count(launch.tables, path, species, amount)
    path.epoch += 1
    path.last_active = path.clock
    return escaped
