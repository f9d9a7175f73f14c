"""The direct method on several paths at once, one to a lane of the history.

Each round draws a block of numbers for every lane, lets the model's generated code take that many
steps, and then follows each lane's history as far as it is *ordinary*: a reaction after which
nothing else needs doing. The generated code marks any other step with a clock of NaN. That step
is left to `direct_step`, as is a breakpoint.

A *plain* problem has only reactions at flat rates. There the lanes end a path themselves, at the
horizon or on absorption, so that a first run need not compile `direct_step`. A path with any other
unusual step is left with no result, and `DirectEngine` runs it again from tables.
"""

import math

from gillespie_dask.engines.compiled.methods.direct.history import (
    CHANNEL,
    CLOCK,
    COUNTS,
    FEWEST_STEPS,
    LANES,
    STEPS,
    TOTAL,
    Lanes,
    stream_at,
    use_draws,
)
from gillespie_dask.engines.compiled.methods.direct.kernel import direct_step
from gillespie_dask.engines.compiled.stepping.moves import begin
from gillespie_dask.engines.compiled.stepping.recording import after, sample_before, track_peak
from gillespie_dask.engines.compiled.stepping.states import finish, load_state
from gillespie_dask.engines.compiled.structures import FAILED, Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_kernel
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.results.outputs import ABSORBED, HORIZON, RUNNING

# The history holds counts as floats. From below this, no block of steps reaches an inexact one.
LARGEST_COUNT = 2**52


@export
def lanes_kernel(job: Job, first: Lanes, second: Lanes) -> int:
    """Run every path. Tell whether a pause has left work undone."""
    while not job.paused:
        lanes, other = (first, second) if first.is_next else (second, first)
        _fill(job, other)
        if lanes.live + other.live == 0:
            break
        for lane in range(lanes.live * lanes.draws):
            for word in range(4):
                own = lanes.paths[lanes.order[lane]].draw_stream
                lanes.draw_streams[stream_at(0, lane) + word] = own[word]
        call_kernel(lanes.advance, (lanes, other))
        if lanes.live:
            _follow_all(job, lanes)
        lanes.is_next, other.is_next = 0, 1
    return (job.fault_kind == 0) & ((first.live + second.live > 0) | (job.next_row < job.size))


@inline
def _fill(job: Job, lanes: Lanes) -> None:
    while lanes.live < LANES and job.next_row < job.size and not job.paused:
        path = lanes.paths[lanes.order[lanes.live]]
        load_state(job, path, job.next_row)
        job.next_row += 1
        if not lanes.plain:
            begin(job, path)
        lanes.live += _enter(job, lanes, path, lanes.live)


@inline
def _follow_all(job: Job, lanes: Lanes) -> None:
    """From the last lane down, so that a free lane can take over the last live one."""
    live, lanes.cut_short = lanes.live, 0
    for lane in range(live - 1, -1, -1):
        if not _follow(job, lanes, lanes.paths[lanes.order[lane]], lane):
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
def _enter(job: Job, lanes: Lanes, path: Path, lane: int) -> bool:
    """Put a path on the first row of a lane, if it can go on there."""
    fits = _fits(job, path)
    while not (fits or lanes.plain or job.paused) and path.status == RUNNING:
        direct_step(job, path)
        fits = _fits(job, path)
    history = lanes.history
    history[CLOCK + lane] = path.clock if fits else math.nan  # NaN makes `_follow` try again
    for species in range(job.tables.species_count):
        history[COUNTS + species * LANES + lane] = path.counts[species]
    for n in range(lanes.input_count):
        history[lanes.input_cells[n] + lane] = path.values[lanes.input_registers[n]]
    return (path.status == RUNNING) & (fits | (lanes.plain == 0))


@jit
def _fits(job: Job, path: Path) -> bool:
    """A lane needs counts that floats hold, no `lead`, and a thinning window that is open."""
    fits = (path.lead == 0) & (path.clock < path.window_end)
    if job.tables.thinned:
        fits &= path.values[job.tables.window] < path.values[job.tables.window + 1]
    for species in range(job.tables.species_count):
        fits &= path.counts[species] < LARGEST_COUNT
    return fits


@inline
def _steps_until(lanes: Lanes, lane: int, time: float) -> int:
    """How many of a lane's steps come at or before `time`."""
    history, row = lanes.history, lanes.row
    if history[lanes.block * row + CLOCK + lane] <= time:
        return lanes.block
    # Count whole runs of FEWEST_STEPS and then single steps: a binary search would mispredict.
    eighths = steps = 0
    for eighth in range(FEWEST_STEPS, lanes.block, FEWEST_STEPS):
        eighths += history[eighth * row + CLOCK + lane] <= time
    first = FEWEST_STEPS * eighths * row + CLOCK + lane
    for step in range(1, FEWEST_STEPS):
        steps += history[first + step * row] <= time
    return FEWEST_STEPS * eighths + steps


@inline
def _follow(job: Job, lanes: Lanes, path: Path, lane: int) -> bool:
    """Accept a lane's ordinary steps. Tell whether its path goes on in the lane."""
    tables, history = job.tables, lanes.history
    if math.isnan(history[CLOCK + lane]):
        return _enter(job, lanes, path, lane)
    breakpoint_time = min(job.change_times[path.next_change], path.window_end)
    limit = job.horizon
    if breakpoint_time <= limit:
        limit = math.nextafter(breakpoint_time, -math.inf)
    steps = min(
        _steps_until(lanes, lane, limit),
        tables.max_events - path.event_count - 1,
        tables.max_interval_events - (path.event_count - path.interval_start),
    )
    last = steps * lanes.row + lane
    ending, until = RUNNING, history[last + CLOCK]
    lanes.cut_short += steps < lanes.block
    if steps < lanes.block and lanes.plain:
        if history[last + TOTAL] != 0 and not history[last + lanes.row + CLOCK] > limit:
            path.status = FAILED
            return False
        ending, until = ABSORBED if history[last + TOTAL] == 0 else HORIZON, math.inf
    follows_steps = tables.firing_count | tables.tally_count | tables.tracked_count
    if follows_steps | tables.derived_count | tables.argument_count:
        _record(job, lanes, path, lane, steps, until)
    elif job.times[path.next_sample] < until:
        _record_counts(job, lanes, path, lane, steps, until)
    path.event_count += steps
    path.clock = history[last + CLOCK]
    if steps:
        path.last_active = path.clock
    use_draws(lanes, lane, steps + (ending == HORIZON), path.stream)  # and the overshooting step
    for word in range(2 * lanes.draws):
        path.draw_stream[word] = lanes.draw_streams[stream_at(steps, lane) + word]
    if ending != RUNNING:
        _leave(job, lanes, path, last)
        path.last_active = job.horizon if ending == HORIZON else path.last_active
        finish(job, path, ending, path.last_active, job.horizon)
        return False
    history[CLOCK + lane], fits = path.clock, True
    for cell in range(COUNTS, COUNTS + tables.species_count * LANES, LANES):
        history[cell + lane] = history[cell + last]
        fits &= history[cell + last] < LARGEST_COUNT
    if steps == lanes.block and fits:
        return True
    _leave(job, lanes, path, last)
    if not lanes.plain:
        direct_step(job, path)
    return _enter(job, lanes, path, lane)


@jit
def _leave(job: Job, lanes: Lanes, path: Path, cell: int) -> None:
    """Copy the counts in a row of a lane to its path."""
    for species in range(job.tables.species_count):
        path.values[species] = lanes.history[cell + COUNTS + species * LANES]
        path.counts[species] = int(path.values[species])
    path.values[job.tables.time] = path.clock
    path.epoch += 1


@jit
def _record_counts(job: Job, lanes: Lanes, path: Path, lane: int, steps: int, until: float) -> None:
    """Write the samples before `until`, if they hold nothing else."""
    history, row, times, sample = lanes.history, lanes.row, job.times, path.next_sample
    out, recorded, width = job.out.counts, job.tables.recorded, job.tables.recorded_count
    cell, step = (path.row * job.time_count + sample) * width, 0
    last_time = history[steps * row + CLOCK + lane]
    while times[sample] < until:
        step = steps if last_time <= times[sample] else _steps_until(lanes, lane, times[sample])
        counts = step * row + COUNTS + lane
        for n in range(width):
            out[cell + n] = int(history[counts + recorded[n] * LANES])
        sample, cell = sample + 1, cell + width
    path.next_sample, path.interval_start = sample, path.event_count + step


@jit
def _record(job: Job, lanes: Lanes, path: Path, lane: int, steps: int, until: float) -> None:
    """Write the samples before `until`, and the firings and peaks of the first `steps` steps."""
    tables, history, row = job.tables, lanes.history, lanes.row
    counted = 0
    while True:
        time = job.times[path.next_sample]
        cell = path.row * job.time_count + path.next_sample
        step = min(_steps_until(lanes, lane, time), steps)
        if tables.firing_count:
            for n in range(counted, step):
                column = tables.channels[int(history[n * row + CHANNEL + lane])].firing_column
                if NONE < column < tables.firing_count:
                    job.out.firings[cell * tables.firing_count + column] += 1
        if tables.tally_count:
            for n in range(counted, step):
                column = tables.channels[int(history[n * row + CHANNEL + lane])].firing_column
                path.values[tables.first_tally + column] += 1
        counted = step
        if not time < until:
            break
        if tables.derived_count or tables.argument_count:
            _leave(job, lanes, path, step * row + lane)
            sample_before(job, path, after(time))
        else:
            _record_counts(job, lanes, path, lane, steps, after(time))
        path.interval_start = path.event_count + step
    for n in range(tables.tracked_count):
        tracked = COUNTS + (tables.species_count + n) * LANES
        for cell in range(row + lane, (steps + 1) * row, row):
            track_peak(job, path.row, n, history[cell + tracked], history[cell + CLOCK])
