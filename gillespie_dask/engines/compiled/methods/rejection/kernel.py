"""The rejection-based SSA (Thanh, Priami and Zunino, J. Chem. Phys. 141:134116, 2014).

Candidates arrive at the total of the upper bounds, and each is accepted with the ratio of its
propensity to its bound. Any valid bounds give exact paths; how they are chosen only sets the speed.
"""

import math

from gillespie_dask.engines.compiled.methods.rejection.bounds import (
    follow_changes,
    follow_rejection,
    follow_trial,
    rebuild,
    refit,
    renew_window,
)
from gillespie_dask.engines.compiled.methods.rejection.channel_bounds import Bounds
from gillespie_dask.engines.compiled.methods.rejection.composition import (
    Groups,
    add_up,
    member_at,
    pick_channel,
)
from gillespie_dask.engines.compiled.methods.rejection.fetching import fetch_channel
from gillespie_dask.engines.compiled.programs.interpreter import propensity, repaired_propensity
from gillespie_dask.engines.compiled.stepping.changes import list_reaction
from gillespie_dask.engines.compiled.stepping.completing import complete
from gillespie_dask.engines.compiled.stepping.draws import draw_pair, load_stream
from gillespie_dask.engines.compiled.stepping.moves import (
    arrival_time,
    begin_next_row,
    blame_fastest,
    draw,
    fire,
    interrupt,
    is_all_done,
    move_clock,
    next_boundary,
    only_completes,
    stalls,
    sum_propensities,
)
from gillespie_dask.engines.compiled.stepping.recording import fail, set_time
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import prefetch
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import COARSE_CLOCK


@export
def rejection_kernel(launch: Launch, path: Path, bounds: Bounds) -> int:
    """Run every path. Return 1 if a pause has left work undone."""
    while not launch.paused:
        if path.status == RUNNING:
            rejection_step(launch, path, bounds)
        elif is_all_done(launch, path):
            return 0
        elif begin_next_row(launch, path):
            forget_bounds(path, bounds)
    return launch.fault_kind == 0


@inline
def forget_bounds(path: Path, bounds: Bounds) -> None:
    """Have the next step make every bound afresh, since the path is not where it was."""
    path.disturbed = 1
    bounds.rebuilt = 0.0
    bounds.has_draws = 0  # a path that ran away may have left some


@export
def rejection_step(launch: Launch, path: Path, bounds: Bounds) -> None:
    """Complete what is due, or else renew the bounds that need it, or else try candidates."""
    if path.next_due <= path.clock:
        index = complete(launch, path, bounds.box)
        if index != NONE and path.disturbed:
            list_reaction(launch.tables, path, index)
        elif index != NONE and path.status == RUNNING:
            refit(launch, path, bounds, index)
    elif path.disturbed and bounds.rebuilt < bounds.most_rebuilt:
        path.disturbed = 0
        rebuild(launch, path, bounds)
    elif path.disturbed or path.changed_count:
        path.disturbed = 0
        follow_changes(launch, path, bounds)
    elif path.clock >= path.window_end:
        renew_window(launch, path, bounds)
    else:
        _try_candidates(launch, path, bounds)


@jit
def _try_candidates(launch: Launch, path: Path, bounds: Bounds) -> None:
    """Accept or reject candidates until a breakpoint, an event of the model or the last event."""
    tables = launch.tables
    groups = bounds.groups
    next_wait, next_pick = (bounds.wait, bounds.pick) if bounds.has_draws else draw(launch, path)
    bounds.has_draws = 0
    if math.isnan(groups.total):
        add_up(groups)
    if _completes_first(launch, path, next_wait, groups.total):
        draw(launch, path)  # the loop below would spend the following candidate's numbers too
        move_clock(launch, path, path.next_due)
        return
    next_index, next_needed = pick_channel(groups, next_pick)
    quiet_until = -math.inf
    later_wait, later_pick, later_stream = draw_pair(load_stream(path.stream))
    while not launch.paused:
        if math.isnan(groups.total):
            add_up(groups)
            next_index, next_needed = pick_channel(groups, next_pick)
        # Each candidate is picked a turn ahead, while the CPU waits to learn the last one's fate.
        wait = next_wait
        index = next_index
        needed = next_needed
        next_wait, next_pick = (
            draw(launch, path) if launch.draw_uniform else (later_wait, later_pick)
        )
        path.stream[0], path.stream[1] = later_stream[0], later_stream[1]
        next_index, next_needed = pick_channel(groups, next_pick)
        # Its numbers are drawn a turn before that, and leave the stream only once they are taken.
        later_wait, later_pick, later_stream = draw_pair(load_stream(path.stream))
        if bounds.is_large:
            _fetch_ahead(launch, path, bounds, index, next_index, later_pick)
        clock = path.clock
        arrival = clock + wait / groups.total
        if (clock < arrival) & (arrival < quiet_until) & (abs(clock * groups.total) < COARSE_CLOCK):
            path.clock = arrival
        elif _reach(launch, path, wait, groups):
            quiet_until = _quiet_until(launch, path)
        else:
            return
        if tables.channels[index].program != NONE:
            if not _accepts(launch, path, bounds, index, needed):
                continue
        elif not needed < propensity(tables, path, index):
            follow_rejection(launch, path, bounds, index)
            continue
        path.values[tables.time] = path.clock
        escaped = fire(launch, path, index, bounds.box)
        if (path.status != RUNNING) | (path.disturbed != 0):
            list_reaction(tables, path, index)
            return
        if escaped | (path.changed_count != 0):
            refit(launch, path, bounds, index)
        if (path.next_due <= path.clock) | (path.event_count >= bounds.last_event):
            return
        quiet_until = min(quiet_until, path.next_due)
    bounds.wait = next_wait
    bounds.pick = next_pick
    bounds.has_draws = 1


@inline
def _completes_first(launch: Launch, path: Path, wait: float, total: float) -> bool:
    """Return True if `_reach` would only go to a completion, so that no channel need be picked."""
    due = path.next_due
    is_first = (due <= path.clock + wait / total) & (due <= path.window_end)
    return is_first & (abs(path.clock * total) < COARSE_CLOCK) and only_completes(launch, path, due)


@jit
def _fetch_ahead(
    launch: Launch, path: Path, bounds: Bounds, index: int, following: int, later: float
) -> None:
    """Ask for the memory that this candidate and the next two will need."""
    tables = launch.tables
    prefetch(tables.channels, following)
    prefetch(bounds.lower, index)
    prefetch(bounds.misses, index)
    prefetch(bounds.groups.members, member_at(bounds.groups, later)[0])
    fetch_channel(tables, path, bounds.box, index)
    change = tables.changes[tables.channels[index].changes]
    while change.amount:
        prefetch(bounds.sources, change.species)
        change = change[1]


@jit
def _reach(launch: Launch, path: Path, wait: float, groups: Groups) -> bool:
    """Move the clock to a candidate with every check, or else to what comes before it."""
    bound = groups.total
    if stalls(path.clock, bound) or bound == math.inf:
        total = sum_propensities(launch, path)  # only the true total can stall the clock
        if stalls(path.clock, total):
            blame_fastest(launch, path, Kind.STALLED, total)
        elif bound == math.inf:
            blame_fastest(launch, path, Kind.TOTAL, total)
    set_time(launch.tables, path, path.clock)
    arrival = arrival_time(launch.tables, path, wait, bound)
    boundary = next_boundary(launch, path, arrival)
    if boundary <= arrival and only_completes(launch, path, boundary):
        move_clock(launch, path, boundary)
        return False
    if boundary <= arrival or arrival > launch.horizon or path.status != RUNNING:
        interrupt(launch, path, boundary, _is_active(launch, path, groups))
        return False
    move_clock(launch, path, arrival)
    return True


@inline
def _quiet_until(launch: Launch, path: Path) -> float:
    """Return the time before which a candidate needs none of the checks in `_reach`."""
    tables = launch.tables
    if tables.watched_reads_state or tables.thinned or path.lead:
        return -math.inf
    crossing = path.crossing if tables.watched_count else math.inf
    change = min(launch.change_times[path.next_change], path.next_due)
    return float(min(launch.times[path.next_sample], change, crossing))


@jit
def _accepts(launch: Launch, path: Path, bounds: Bounds, index: int, needed: float) -> bool:
    """Return True if a channel with a program is to fire. Its lower bound often settles that."""
    accepted: bool = needed < bounds.lower[index]
    if not accepted:
        set_time(launch.tables, path, path.clock)
        rate = repaired_propensity(launch.tables, path, index)
        if not rate >= 0:  # time alone can take it there
            fail(launch, path, Kind.PROPENSITY, index, rate)
        accepted = needed < rate
    follow_trial(launch, path, bounds, index, accepted)
    return accepted


@jit
def _is_active(launch: Launch, path: Path, groups: Groups) -> bool:
    """Return True if any propensity, and not merely its bound, is above zero."""
    for number in range(groups.share_count):
        share = groups.shares[number]
        for member in range(share.start, share.start + int(share.last) + 1):
            if repaired_propensity(launch.tables, path, groups.members[member]) > 0:
                return True
    return False
