"""The moves of a path that every method shares: begin, wait, pass a breakpoint, fire and end."""

import math

from numpy import int64, uint64

from gillespie_dask.engines.compiled.stepping.changes import (
    disturb,
    follow_count,
    mark_readers,
    set_value,
    start_following,
    update_switches,
)
from gillespie_dask.engines.compiled.stepping.completing import fire_with_extras
from gillespie_dask.engines.compiled.stepping.crossings import count_crossing
from gillespie_dask.engines.compiled.stepping.delays import load_pending
from gillespie_dask.engines.compiled.stepping.draws import draw_pair, load_stream
from gillespie_dask.engines.compiled.stepping.instant import make_pending, settle
from gillespie_dask.engines.compiled.stepping.interpreter import propensity, repaired_propensity
from gillespie_dask.engines.compiled.stepping.recording import (
    after,
    count_firings,
    cut_short,
    fail,
    note,
    sample_before,
    set_time,
)
from gillespie_dask.engines.compiled.stepping.states import finish
from gillespie_dask.engines.compiled.stepping.waking import may_wake
from gillespie_dask.engines.compiled.structures import Box, Job, Path
from gillespie_dask.engines.compiled.table_rows import HAS_EXTRAS, NONE, Tables
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, THE_START, Kind
from gillespie_dask.problem.results.outputs import ABSORBED, HORIZON, RUNNING, TRUNCATED
from gillespie_dask.problem.rules import FIRST_WINDOW, LAST_CHECK, TINY_STEP

# Below this product of the total propensity and the clock, the mean wait moves the clock.
_STALL_MARGIN = 2.0**52


@export
def begin(job: Job, path: Path) -> None:
    """Take a loaded state through all that happens at the start."""
    tables = job.tables
    path.window_end = path.clock if tables.thinned else path.window_end
    path.window_width = FIRST_WINDOW
    path.narrow_windows = path.crossings = path.tiny_crossings = 0
    set_time(tables, path, path.clock)
    start_following(tables, path)
    if tables.has_queue:
        update_switches(tables, path)
        load_pending(job, path)
    pass_breakpoint(job, path, THE_START)
    if tables.max_events == 0 and path.status == RUNNING:
        cut_short(job, path, TRUNCATED)


@jit
def pass_breakpoint(job: Job, path: Path, cause: int) -> None:
    """Do all that is due at the clock, and look again at whatever reads the time."""
    mark_readers(job.tables, path, job.tables.time)
    if path.crossing <= path.clock:
        path.crossing = math.nan
    follow_timetable(job, path, cause)


@inline
def follow_timetable(job: Job, path: Path, cause: int) -> None:
    """Make the changes that are due at the clock, with all that follows, such as timed events."""
    tables = job.tables
    while job.change_times[path.next_change] <= path.clock:
        slot = job.change_slots[path.next_change]
        event = tables.event_of_slot[slot]
        if event != NONE and cause != THE_START:  # at the start, its trigger is looked at anyway
            make_pending(tables, path, event)
        else:
            set_value(tables, path, tables.parameters + slot, job.change_values[path.next_change])
        path.next_change += 1
        disturb(path)
    settle(job, path, cause)


@export
def sum_propensities(job: Job, path: Path) -> float:
    """The total, with the running sums in `path.sums`. An invalid one fails the path."""
    tables, sums = job.tables, path.sums
    total, valid = 0.0, True
    for index in range(tables.channel_count):
        rate = propensity(tables, path, index)
        valid &= rate >= 0
        total += rate
        sums[index] = total
    if not valid:
        total, valid = 0.0, True
        for index in range(tables.channel_count):
            rate = repaired_propensity(tables, path, index)
            valid &= rate >= 0
            total += rate
            sums[index] = total
    if not (valid and total < math.inf):
        blame_fastest(job, path, Kind.TOTAL, total)
    return total


@export
def work_out_rates(job: Job, path: Path) -> float:
    """Like `sum_propensities`, but `path.sums` gets each propensity, not the running sums."""
    tables, total, valid = job.tables, 0.0, True
    for index in range(tables.channel_count):
        rate = propensity(tables, path, index)
        path.sums[index] = rate = rate if rate >= 0 else repaired_propensity(tables, path, index)
        total, valid = total + rate, valid & (rate >= 0)
    if not (valid and total < math.inf):
        blame_fastest(job, path, Kind.TOTAL, total)
    return total


@export
def blame_fastest(job: Job, path: Path, kind: int, total: float) -> None:
    """Fail the path, for an invalid propensity if there is one, and else for `kind`."""
    fastest, top = 0, -1.0
    for index in range(job.tables.channel_count):
        rate = repaired_propensity(job.tables, path, index)
        if not 0 <= rate < math.inf:
            fail(job, path, Kind.PROPENSITY, index, rate)
        if rate > top:
            fastest, top = index, rate
    fail(job, path, kind, fastest, total)


@inline
def stalls(clock: float, total: float) -> bool:
    return total * abs(clock) >= _STALL_MARGIN and clock + 1 / total == clock


@inline
def draw(job: Job, path: Path) -> tuple[float, float]:
    """A standard exponential for the wait, and a uniform with which to pick the channel."""
    if job.draw_uniform:
        return call_for_float(job.draw_exponential, ()), call_for_float(job.draw_uniform, ())
    wait, pick, stream = draw_pair(load_stream(path.stream))
    path.stream[0], path.stream[1] = stream[0], stream[1]
    return wait, pick


@inline
def arrival_time(tables: Tables, path: Path, wait: float, total: float) -> float:
    clock, lead = path.clock, path.lead
    path.lead = 0.0
    if total < 1e-308 and math.isinf(1 / total):
        return math.inf
    if not total * abs(clock) > tables.coarse_clock:
        arrival = clock + wait / total
        return arrival if arrival > clock else after(clock)
    remaining = wait / total - lead
    arrival = max(clock, clock + remaining)
    if arrival - clock < remaining:
        arrival = after(arrival)
    path.lead = (arrival - clock) - remaining
    return arrival


@inline
def move_clock(job: Job, path: Path, time: float) -> None:
    if job.times[path.next_sample] < time:
        sample_before(job, path, time)
    path.clock = time
    set_time(job.tables, path, time)


@export
def interrupt(job: Job, path: Path, boundary: float, active: bool) -> None:
    """No event comes first: go to the boundary, or end. `active` tells if one could have."""
    tables = job.tables
    active &= not tables.thinned  # a bound above zero does not show that a rate is
    active |= path.next_due < math.inf
    if path.status == RUNNING and boundary <= job.horizon:
        before = math.nextafter(boundary, -math.inf)
        tiny = before - path.clock <= TINY_STEP * (abs(boundary) + TINY_STEP)
        move_clock(job, path, boundary)
        if path.lead:  # events rounded up to the boundary are discarded, so redo its last float
            path.lead = boundary - before
        if tables.switch_count:
            count_crossing(job, path, tiny)
        if active:
            path.last_active = boundary
        pass_breakpoint(job, path, A_BREAKPOINT)
    elif path.status == RUNNING:
        sample_before(job, path, math.inf)
        last_check = job.horizon - LAST_CHECK * (job.horizon - job.states.clock[path.row])
        if tables.thinned and path.clock < last_check:
            move_clock(job, path, last_check)
            sum_propensities(job, path)
        termination = HORIZON
        if active:
            path.last_active = job.horizon
        elif not (_time_matters(job, path) and may_wake(job, path)):
            termination = ABSORBED
        finish(job, path, termination, path.last_active, job.horizon)


@inline
def _time_matters(job: Job, path: Path) -> bool:
    changes_ahead = job.change_times[path.next_change] < math.inf
    return bool(changes_ahead | (job.tables.thinned != 0) | (job.tables.switch_count != 0))


@inline
def fire(job: Job, path: Path, index: int, box: Box) -> bool:
    """Apply a reaction and all that follows from it. Tell whether a count has left `box`."""
    tables, counts, values = job.tables, path.counts, path.values
    channel, signs, escaped = tables.channels[index], 0, False
    if channel.flags & HAS_EXTRAS:
        return fire_with_extras(job, path, index, box)
    change, low, high = tables.changes[channel.changes], box.low, box.high
    while change.amount:
        species = change.species
        # Unsigned, so that a count which passes int64 wraps to below zero.
        count = int64(uint64(counts[species]) + uint64(change.amount))
        escaped |= (count > high[species]) | (count < low[species])
        counts[species], values[species] = count, count
        signs, change = signs | int(count), change[1]
    path.event_count += 1
    path.epoch += 1
    path.last_active = path.clock
    count_firings(job, path, channel.firing_column, 1)
    if (
        (signs < 0)
        | (channel.flags != 0)
        | (job.log_capacity != NONE)
        | (path.event_count >= tables.max_events)
        | (path.event_count - path.interval_start > tables.max_interval_events)
    ):
        _follow_up(job, path, index, signs)
    return escaped


@export
def _follow_up(job: Job, path: Path, index: int, signs: int) -> None:
    tables = job.tables
    channel = tables.channels[index]
    if signs < 0:
        change = tables.changes[channel.changes]
        while change.amount:
            undone = uint64(path.counts[change.species]) - uint64(change.amount)
            path.counts[change.species], change = int64(undone), change[1]
        fail(job, path, Kind.COUNT, index, 0.0)
    if path.event_count - path.interval_start > tables.max_interval_events:
        fail(job, path, Kind.RUNAWAY, index, 0.0)
    note(job, path, index, NONE, 0)
    if channel.flags:
        change = tables.changes[channel.changes]
        while change.amount:
            if tables.is_observed[change.species]:
                follow_count(tables, path, change.species, change.amount)
            change = change[1]
        settle(job, path, index)
    if path.event_count >= tables.max_events and path.status == RUNNING:
        cut_short(job, path, TRUNCATED)
