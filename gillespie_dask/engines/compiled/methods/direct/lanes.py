"""The direct method on several paths at once, one to a lane of the history.

Each round draws a block of numbers for every lane, lets the model's generated code take that many
steps, and then follows each lane's history as far as it is *ordinary*: a reaction after which
nothing else needs doing. The generated code marks any other step with a clock of NaN. That step
is left to `direct_step`, as is a breakpoint. With delays or stays, a completion is ordinary too.

A *plain* problem has only reactions at flat rates. There the lanes end a path themselves, at the
horizon or on absorption, so that a first run need not compile `direct_step`. A path with any other
unusual step is left with no result, and `DirectEngine` runs it again from tables.
"""

import math

from gillespie_dask.engines.compiled.codegen.history import (
    CHANNEL,
    CLOCK,
    COUNTS,
    FEWEST_STEPS,
    LANES,
    STEPS,
    TOTAL,
    Lanes,
    copy_counts,
    most_steps,
    stream_at,
    time_limit,
    use_draws,
)
from gillespie_dask.engines.compiled.methods.direct.kernel import direct_step
from gillespie_dask.engines.compiled.methods.direct.lane_queues import (
    begin_block,
    save_ended,
    uncount_delayed,
)
from gillespie_dask.engines.compiled.methods.direct.stop_guard import steps_before_stop
from gillespie_dask.engines.compiled.stepping.moves import begin
from gillespie_dask.engines.compiled.stepping.recording import after, sample_before, track_peak
from gillespie_dask.engines.compiled.stepping.states import finish, load_state
from gillespie_dask.engines.compiled.structures import FAILED, Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_kernel
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.results.outputs import ABSORBED, HORIZON, RUNNING

# The history holds counts as floats. From below this, no block of steps reaches an inexact one.
LARGEST_COUNT = 2**52


@export
def lanes_kernel(launch: Launch, first: Lanes, second: Lanes) -> int:
    """Run every path. Return 1 if a pause has left work undone."""
    if launch.tables.has_queue:  # the last call may have ended for lack of room to save one
        for n in range(LANES):
            save_ended(launch, first.paths[n])
            save_ended(launch, second.paths[n])
    while not launch.paused:
        lanes, other = (first, second) if first.is_next else (second, first)
        _fill(launch, other)
        if launch.fault_kind or (lanes.live + other.live == 0 and launch.next_row == launch.size):
            break
        if launch.tables.has_queue:
            begin_block(launch, lanes)
        if lanes.draws:
            for lane in range(lanes.live):
                stream = lanes.paths[lanes.order[lane]].draw_stream
                for word in range(4):
                    lanes.draw_streams[stream_at(0, lane) + word] = stream[word]
        call_kernel(lanes.advance, (lanes, other))
        if lanes.live:
            _follow_all(launch, lanes)
        lanes.is_next = 0
        other.is_next = 1
    return (launch.fault_kind == 0) & (
        (first.live + second.live > 0) | (launch.next_row < launch.size)
    )


@inline
def _fill(launch: Launch, lanes: Lanes) -> None:
    """Load the next paths of the bank into the lanes that are free."""
    while lanes.live < lanes.width and launch.next_row < launch.size and not launch.paused:
        row = launch.next_row
        launch.next_row += 1
        if launch.out.termination[row] != RUNNING:  # it ended before the queues had to grow
            continue
        path = lanes.paths[lanes.order[lanes.live]]
        load_state(launch, path, row)
        if not lanes.plain:
            begin(launch, path)
        lanes.live += _enter(launch, lanes, path, lanes.live)


@inline
def _follow_all(launch: Launch, lanes: Lanes) -> None:
    """Follow every live lane, and fit the next block's length to how many were cut short.

    It goes from the last lane down, so that a free lane can take over the last live one.
    """
    live = lanes.live
    lanes.cut_short = 0
    for lane in range(live - 1, -1, -1):
        if not _follow(launch, lanes, lanes.paths[lanes.order[lane]], lane):
            live -= 1
            lanes.order[lane], lanes.order[live] = lanes.order[live], lanes.order[lane]
            for cell in range(0, lanes.row, LANES):
                lanes.history[cell + lane] = lanes.history[cell + live]
            for n in range(lanes.input_count):
                cell = lanes.input_cells[n]
                lanes.history[cell + lane] = lanes.history[cell + live]
    if 5 * lanes.cut_short > 2 * lanes.live:
        lanes.block = max(lanes.block // 2, FEWEST_STEPS)
    elif 6 * lanes.cut_short <= lanes.live:
        lanes.block = min(lanes.block * 2, STEPS)
    lanes.live = live


@jit
def _enter(launch: Launch, lanes: Lanes, path: Path, lane: int) -> bool:
    """Put a path on the first row of a lane, if it can go on there."""
    fits = _fits(launch, lanes, path)
    while not (fits or lanes.plain or launch.paused) and path.status == RUNNING:
        direct_step(launch, path)
        fits = _fits(launch, lanes, path)
    if path.is_unsaved:
        save_ended(launch, path)
    history = lanes.history
    history[CLOCK + lane] = path.clock if fits else math.nan  # NaN makes `_follow` try again
    for species in range(launch.tables.species_count):
        history[COUNTS + species * LANES + lane] = path.counts[species]
    for n in range(lanes.input_count):
        history[lanes.input_cells[n] + lane] = path.values[lanes.input_slots[n]]
    return (path.status == RUNNING) & (fits | (lanes.plain == 0))


@jit
def _fits(launch: Launch, lanes: Lanes, path: Path) -> bool:
    """Return True if a path can go into a lane.

    It needs counts that floats hold, no `lead`, and a thinning window that is open. If there are
    conditions on time alone, `direct_step` must have found their next change. A completion
    that is due now, or when nothing can fire, takes no draws, which is not so in a lane. And a
    path that runs alone, since its queue is long, is faster from tables.
    """
    fits = (path.lead == 0) & (path.clock < path.window_end)
    if launch.tables.watched_count and not launch.tables.watched_reads_state:
        fits &= path.clock < path.crossing
    if launch.tables.has_queue:
        could_fire = path.sums[launch.tables.channel_count - 1] > 0  # at the last `direct_step`
        fits &= (path.clock < path.next_due) & could_fire & (lanes.width > 1)
    if launch.tables.thinned:
        fits &= path.values[launch.tables.window] < path.values[launch.tables.window + 1]
    for species in range(launch.tables.species_count):
        fits &= path.counts[species] < LARGEST_COUNT
    return fits


@inline
def _steps_until(lanes: Lanes, lane: int, time: float) -> int:
    """Return how many of a lane's steps come at or before `time`."""
    history = lanes.history
    row = lanes.row
    if history[lanes.block * row + CLOCK + lane] <= time:
        return lanes.block
    # Count whole runs of FEWEST_STEPS and then single steps: a binary search would mispredict.
    runs = steps = 0
    for run_end in range(FEWEST_STEPS, lanes.block, FEWEST_STEPS):
        runs += history[run_end * row + CLOCK + lane] <= time
    first = FEWEST_STEPS * runs * row + CLOCK + lane
    for step in range(1, FEWEST_STEPS):
        steps += history[first + step * row] <= time
    return FEWEST_STEPS * runs + steps


@inline
def _follow(launch: Launch, lanes: Lanes, path: Path, lane: int) -> bool:
    """Accept a lane's ordinary steps. Tell whether its path goes on in the lane."""
    tables = launch.tables
    history = lanes.history
    if math.isnan(history[CLOCK + lane]):
        return _enter(launch, lanes, path, lane)
    if path.status != RUNNING:  # it failed at its queue
        return False
    limit = time_limit(launch, path)
    steps = min(_steps_until(lanes, lane, limit), most_steps(launch, path))
    if tables.watched_reads_state:
        steps = steps_before_stop(launch, lanes, path, lane, steps)
    last = steps * lanes.row + lane
    ending = RUNNING
    until = history[last + CLOCK]
    lanes.cut_short += steps < lanes.block
    if steps < lanes.block and lanes.plain:
        if history[last + TOTAL] != 0 and not history[last + lanes.row + CLOCK] > limit:
            path.status = FAILED
            return False
        ending = ABSORBED if history[last + TOTAL] == 0 else HORIZON
        until = math.inf
    follows_steps = tables.firing_count | tables.tally_count | tables.tracked_count
    if follows_steps | tables.derived_count | tables.argument_count:
        _record(launch, lanes, path, lane, steps, until)
    elif launch.times[path.next_sample] < until:
        _record_counts(launch, lanes, path, lane, steps, until)
    if lanes.delayed_steps[lane]:
        uncount_delayed(lanes, path, lane)
    path.event_count += steps
    path.clock = history[last + CLOCK]
    if steps:
        path.last_active = path.clock
    use_draws(lanes, lane, steps + (ending == HORIZON), path.stream)  # and the overshooting step
    if lanes.draws:
        for word in range(2):
            path.draw_stream[word] = lanes.draw_streams[stream_at(steps, lane) + word]
    if ending != RUNNING:
        copy_counts(launch, lanes, path, last)
        if ending == HORIZON:
            path.last_active = launch.horizon
        finish(launch, path, ending, path.last_active, launch.horizon)
        return False
    history[CLOCK + lane] = path.clock
    fits = True
    for cell in range(COUNTS, COUNTS + tables.species_count * LANES, LANES):
        history[cell + lane] = history[cell + last]
        fits &= history[cell + last] < LARGEST_COUNT
    if steps == lanes.block and fits:
        return True
    copy_counts(launch, lanes, path, last)
    if not (lanes.plain or launch.fault_kind):  # a second fault would be lost, so the step waits
        direct_step(launch, path)
    return _enter(launch, lanes, path, lane)


@jit
def _record_counts(
    launch: Launch, lanes: Lanes, path: Path, lane: int, steps: int, until: float
) -> None:
    """Write the samples before `until`, if they hold nothing else."""
    history = lanes.history
    row = lanes.row
    times = launch.times
    sample = path.next_sample
    out = launch.out.counts
    recorded = launch.tables.recorded
    width = launch.tables.recorded_count
    cell = (path.row * launch.time_count + sample) * width
    step = 0
    last_time = history[steps * row + CLOCK + lane]
    while times[sample] < until:
        step = steps if last_time <= times[sample] else _steps_until(lanes, lane, times[sample])
        counts = step * row + COUNTS + lane
        for n in range(width):
            out[cell + n] = int(history[counts + recorded[n] * LANES])
        sample += 1
        cell += width
    path.next_sample = sample
    path.crossings = 0
    path.interval_start = path.event_count + step


@jit
def _record(launch: Launch, lanes: Lanes, path: Path, lane: int, steps: int, until: float) -> None:
    """Write the samples before `until`, and the firings and peaks of the first `steps` steps."""
    tables = launch.tables
    history = lanes.history
    row = lanes.row
    counted = 0
    while True:
        time = launch.times[path.next_sample]
        cell = path.row * launch.time_count + path.next_sample
        step = min(_steps_until(lanes, lane, time), steps)
        if tables.firing_count:
            for n in range(counted, step):
                column = tables.channels[int(history[n * row + CHANNEL + lane])].firing_column
                if NONE < column < tables.firing_count:
                    launch.out.firings[cell * tables.firing_count + column] += 1
        if tables.tally_count:
            for n in range(counted, step):
                column = tables.channels[int(history[n * row + CHANNEL + lane])].firing_column
                path.values[tables.first_tally + column] += 1
        counted = step
        if not time < until:
            break
        if tables.derived_count or tables.argument_count:
            copy_counts(launch, lanes, path, step * row + lane)
            sample_before(launch, path, after(time))
        else:
            _record_counts(launch, lanes, path, lane, steps, after(time))
        path.interval_start = path.event_count + step
    for n in range(tables.tracked_count):
        tracked = COUNTS + (tables.species_count + n) * LANES
        for cell in range(row + lane, (steps + 1) * row, row):
            track_peak(launch, path.row, n, history[cell + tracked], history[cell + CLOCK])
