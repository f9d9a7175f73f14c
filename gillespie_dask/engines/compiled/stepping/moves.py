"""The moves of a path that every method shares: begin, wait, pass a breakpoint, fire and end.

A *breakpoint* is a time at which the timetable changes a parameter, or a condition on time changes.
A *boundary* is any time at which a wait is cut off.
"""

import math

from numpy import int64, uint64

from gillespie_dask.engines.compiled.programs.interpreter import propensity, repaired_propensity
from gillespie_dask.engines.compiled.stepping.changes import (
    disturb,
    follow_count,
    follow_terms,
    is_marked,
    mark_readers,
    set_value,
    start_following,
    update_switches,
)
from gillespie_dask.engines.compiled.stepping.completing import fire_with_extras
from gillespie_dask.engines.compiled.stepping.crossings import count_crossing, first_crossing
from gillespie_dask.engines.compiled.stepping.draws import draw_pair, load_stream
from gillespie_dask.engines.compiled.stepping.instant import make_pending, settle
from gillespie_dask.engines.compiled.stepping.pending.delays import load_pending, save_pending
from gillespie_dask.engines.compiled.stepping.recording import (
    after,
    count_firings,
    cut_short,
    fail,
    note,
    sample_before,
    set_time,
)
from gillespie_dask.engines.compiled.stepping.states import finish, load_state
from gillespie_dask.engines.compiled.stepping.waking import may_wake
from gillespie_dask.engines.compiled.structures import Box, Launch, Path
from gillespie_dask.engines.compiled.table_rows import (
    FEEDS_TERMS,
    HAS_EXTRAS,
    NONE,
    OBSERVED,
    Tables,
)
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, THE_START, Kind
from gillespie_dask.problem.results.outputs import ABSORBED, HORIZON, RUNNING, TRUNCATED
from gillespie_dask.problem.rules import FIRST_WINDOW, LAST_CHECK, TINY_STEP

# Below this product of the total propensity and the clock, the mean wait moves the clock.
_STALL_MARGIN = 2.0**52


@export
def begin(launch: Launch, path: Path) -> None:
    """Take a loaded state through all that happens at the start."""
    tables = launch.tables
    if tables.thinned:
        path.window_end = path.clock
    path.window_width = FIRST_WINDOW
    path.narrow_windows = path.crossings = path.tiny_crossings = 0
    set_time(tables, path, path.clock)
    start_following(tables, path)
    if tables.has_queue:
        update_switches(tables, path)
        load_pending(launch, path)
    pass_breakpoint(launch, path, THE_START)
    if tables.max_events == 0 and path.status == RUNNING:
        cut_short(launch, path, TRUNCATED)


@inline
def is_all_done(launch: Launch, path: Path) -> bool:
    """Return True if a path that has ended is saved, and was the launch's last."""
    return not path.is_unsaved and launch.next_row == launch.size


@inline
def begin_next_row(launch: Launch, path: Path) -> bool:
    """Go on from a path that has ended, and return True if another has taken its place.

    Saving what the path has pending takes a call of its own, since it may have to wait for memory.
    """
    if path.is_unsaved:
        save_pending(launch, path)
        return False
    needs_result = launch.out.termination[launch.next_row] == RUNNING
    if needs_result:
        load_state(launch, path, launch.next_row)
        begin(launch, path)
    launch.next_row += 1
    return bool(needs_result)


@jit
def pass_breakpoint(launch: Launch, path: Path, cause: int) -> None:
    """Do all that is due at the clock, and look again at whatever reads the time."""
    mark_readers(launch.tables, path, launch.tables.time)
    if path.crossing <= path.clock:
        path.crossing = math.nan
    follow_timetable(launch, path, cause)


@inline
def follow_timetable(launch: Launch, path: Path, cause: int) -> None:
    """Make the changes that are due at the clock, with all that follows, such as timed events."""
    tables = launch.tables
    while launch.change_times[path.next_change] <= path.clock:
        parameter = launch.change_parameters[path.next_change]
        event = tables.event_of_parameter[parameter]
        if event != NONE and cause != THE_START:  # at the start, its trigger is looked at anyway
            make_pending(tables, path, event)
        else:
            set_value(
                tables, path, tables.parameters + parameter, launch.change_values[path.next_change]
            )
        path.next_change += 1
        disturb(path)
    settle(launch, path, cause)


@export
def sum_propensities(launch: Launch, path: Path) -> float:
    """Return the total propensity, and put the running sums in `path.sums`.

    An invalid propensity fails the path.
    """
    tables = launch.tables
    sums = path.sums
    total = 0.0
    valid = True
    for index in range(tables.channel_count):
        rate = propensity(tables, path, index)
        valid &= rate >= 0
        total += rate
        sums[index] = total
    if not valid:
        total = 0.0
        valid = True
        for index in range(tables.channel_count):
            rate = repaired_propensity(tables, path, index)
            valid &= rate >= 0
            total += rate
            sums[index] = total
    if not (valid and total < math.inf):
        blame_fastest(launch, path, Kind.TOTAL, total)
    return total


@export
def work_out_rates(launch: Launch, path: Path) -> float:
    """Return the total propensity, and put each channel's own in `path.sums`."""
    tables = launch.tables
    total = 0.0
    valid = True
    for index in range(tables.channel_count):
        rate = propensity(tables, path, index)
        if not rate >= 0:
            rate = repaired_propensity(tables, path, index)
        path.sums[index] = rate
        total += rate
        valid &= rate >= 0
    if not (valid and total < math.inf):
        blame_fastest(launch, path, Kind.TOTAL, total)
    return total


@export
def blame_fastest(launch: Launch, path: Path, kind: int, total: float) -> None:
    """Fail the path, for an invalid propensity if there is one, and else for `kind`."""
    fastest = 0
    highest_rate = -1.0
    for index in range(launch.tables.channel_count):
        rate = repaired_propensity(launch.tables, path, index)
        if not 0 <= rate < math.inf:
            fail(launch, path, Kind.PROPENSITY, index, rate)
        if rate > highest_rate:
            fastest = index
            highest_rate = rate
    fail(launch, path, kind, fastest, total)


@inline
def stalls(clock: float, total: float) -> bool:
    """Return True if the mean wait at this total propensity is too short to move the clock."""
    return total * abs(clock) >= _STALL_MARGIN and clock + 1 / total == clock


@inline
def draw(launch: Launch, path: Path) -> tuple[float, float]:
    """Return a standard exponential for the wait, and a uniform that picks the channel."""
    if launch.draw_uniform:
        return call_for_float(launch.draw_exponential, ()), call_for_float(launch.draw_uniform, ())
    wait, pick, stream = draw_pair(load_stream(path.stream))
    path.stream[0], path.stream[1] = stream[0], stream[1]
    return wait, pick


@inline
def arrival_time(tables: Tables, path: Path, wait: float, total: float) -> float:
    """Return the time of the next event, given a standard exponential `wait`.

    Where floats are coarse beside the waits, the time is rounded up, and `path.lead` keeps the
    excess for the next wait to make up.
    """
    clock = path.clock
    lead = path.lead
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
def move_clock(launch: Launch, path: Path, time: float) -> None:
    """Move the clock to `time`, and write the samples on the way."""
    if launch.times[path.next_sample] < time:
        sample_before(launch, path, time)
    path.clock = time
    set_time(launch.tables, path, time)


@export
def interrupt(launch: Launch, path: Path, boundary: float, active: bool) -> None:
    """Go to the boundary, or end the path at the horizon, since no event comes first.

    `active` tells whether one could have.
    """
    tables = launch.tables
    active &= not tables.thinned  # a bound above zero does not show that a rate is
    active |= path.next_due < math.inf
    if path.status == RUNNING and boundary <= launch.horizon:
        start = path.clock
        move_clock(launch, path, boundary)
        if path.lead:  # events rounded up to the boundary are discarded, so redo its last float
            path.lead = boundary - math.nextafter(boundary, -math.inf)
        if tables.switch_count:
            moved = math.nextafter(boundary, -math.inf) - start
            count_crossing(launch, path, moved <= TINY_STEP * (abs(boundary) + TINY_STEP))
        if active:
            path.last_active = boundary
        pass_breakpoint(launch, path, A_BREAKPOINT)
    elif path.status == RUNNING:
        sample_before(launch, path, math.inf)
        last_check = launch.horizon - LAST_CHECK * (launch.horizon - launch.states.clock[path.row])
        if tables.thinned and path.clock < last_check:
            move_clock(launch, path, last_check)
            sum_propensities(launch, path)
        termination = HORIZON
        if active:
            path.last_active = launch.horizon
        elif not (_time_matters(launch, path) and may_wake(launch, path)):
            termination = ABSORBED
        finish(launch, path, termination, path.last_active, launch.horizon)


@inline
def only_completes(launch: Launch, path: Path, boundary: float) -> bool:
    """Return True if `interrupt` would do no more at this boundary than move the clock there."""
    tables = launch.tables
    reads_time = tables.first_readers[tables.time + 1] > tables.first_readers[tables.time]
    return bool(
        (boundary == path.next_due)
        & (boundary <= launch.horizon)
        & (boundary < launch.change_times[path.next_change])
        & (path.status == RUNNING)
        & (path.lead == 0)
        & (not reads_time)
        & (tables.switch_count | tables.watched_count | tables.observe_all == 0)
        & (not is_marked(tables, path))
    )


@inline
def _time_matters(launch: Launch, path: Path) -> bool:
    changes_ahead = launch.change_times[path.next_change] < math.inf
    return bool(changes_ahead | (launch.tables.thinned != 0) | (launch.tables.switch_count != 0))


@inline
def fire(launch: Launch, path: Path, index: int, box: Box) -> bool:
    """Apply a reaction and all that follows from it. Tell whether a count has left `box`."""
    tables = launch.tables
    counts = path.counts
    values = path.values
    channel = tables.channels[index]
    signs = 0
    escaped = False
    if channel.flags & HAS_EXTRAS:
        return fire_with_extras(launch, path, index, box)
    change = tables.changes[channel.changes]
    low = box.low
    high = box.high
    while change.amount:
        species = change.species
        # Unsigned, so that a count which passes int64 wraps to below zero.
        count = int64(uint64(counts[species]) + uint64(change.amount))
        escaped |= (count > high[species]) | (count < low[species])
        counts[species] = count
        values[species] = count
        signs |= int(count)
        change = change[1]
    path.event_count += 1
    path.epoch += 1
    path.last_active = path.clock
    count_firings(launch, path, channel.firing_column, 1)
    if channel.flags == FEEDS_TERMS:
        follow_terms(tables, path, index, box)
    if (
        (signs < 0)
        | (channel.flags == OBSERVED)
        | (launch.log_capacity != NONE)
        | (path.event_count >= tables.max_events)
        | (path.event_count - path.interval_start > tables.max_interval_events)
    ):
        _follow_up(launch, path, index, signs)
    return escaped


@export
def _follow_up(launch: Launch, path: Path, index: int, signs: int) -> None:
    """Do the rarer work after a firing: check the limits, log it, and settle what it marks."""
    tables = launch.tables
    channel = tables.channels[index]
    if signs < 0:
        change = tables.changes[channel.changes]
        while change.amount:
            undone = uint64(path.counts[change.species]) - uint64(change.amount)
            path.counts[change.species] = int64(undone)
            change = change[1]
        fail(launch, path, Kind.COUNT, index, 0.0)
    if path.event_count - path.interval_start > tables.max_interval_events:
        fail(launch, path, Kind.RUNAWAY, index, 0.0)
    note(launch, path, index, NONE, 0)
    if channel.flags == OBSERVED:
        change = tables.changes[channel.changes]
        while change.amount:
            if tables.is_observed[change.species]:
                follow_count(tables, path, change.species, change.amount)
            change = change[1]
        settle(launch, path, index)
    if path.event_count >= tables.max_events and path.status == RUNNING:
        cut_short(launch, path, TRUNCATED)


@inline
def next_boundary(launch: Launch, path: Path, arrival: float) -> float:
    """Return the time of the next breakpoint, completion or end of a window.

    One that comes after `arrival` may be missed.
    """
    tables = launch.tables
    boundary = min(launch.change_times[path.next_change], path.window_end, path.next_due)
    if tables.watched_count and tables.watched_reads_state:
        return float(
            min(boundary, first_crossing(launch, path, min(arrival, boundary, launch.horizon)))
        )
    if tables.watched_count and math.isnan(path.crossing):
        until = min(launch.change_times[path.next_change], launch.horizon)
        path.crossing = first_crossing(launch, path, until)
    return float(min(boundary, path.crossing) if tables.watched_count else boundary)


@inline
def open_window(path: Path, width: float) -> None:
    """Begin a window at the clock: a stretch of time over which thinning bounds the rates."""
    path.window_width = width
    path.window_end = max(path.clock + width, after(path.clock))


@inline
def last_moment(path: Path) -> float:
    """Return the last time in the window, which stops just short of its end."""
    return math.nextafter(path.window_end, -math.inf)
