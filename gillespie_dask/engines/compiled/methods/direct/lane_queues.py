"""Keeps the queue of each lane's path in step with the history.

The generated code takes a completion in place of a reaction if that is due first. After each step
it calls `follow_queues`, which takes the completion off the queue and starts the new waits. That
cannot be undone, so it is only done for a step that the lanes kernel is sure to accept.
"""

import math

from numpy import uint64

from gillespie_dask.engines.compiled.codegen.history import (
    CHANNEL,
    CLOCK,
    DUE_CAUSE,
    DUE_TIME,
    LAST_TIME,
    MOST_STEPS,
    Lanes,
    copy_counts,
    most_steps,
    stream_at,
    time_limit,
)
from gillespie_dask.engines.compiled.stepping.chance import drawn_delay_inline
from gillespie_dask.engines.compiled.stepping.completing import follow_stays
from gillespie_dask.engines.compiled.stepping.pending.delays import save_pending, start_wait
from gillespie_dask.engines.compiled.stepping.pending.queue import first_cause, first_place, remove
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import leading_zeros
from gillespie_dask.jit.units import export, inline
from gillespie_dask.problem.results.outputs import RUNNING


@export
def begin_block(launch: Launch, lanes: Lanes) -> None:
    """Note what is due first in each live lane, and how far its steps may go."""
    for lane in range(lanes.live):
        path = lanes.paths[lanes.order[lane]]
        _show_first_due(lanes, path, lane)
        lanes.history[lanes.queue_cells + LAST_TIME + lane] = time_limit(launch, path)
        lanes.history[lanes.queue_cells + MOST_STEPS + lane] = most_steps(launch, path)
        lanes.delayed_steps[lane] = 0


@inline
def _show_first_due(lanes: Lanes, path: Path, lane: int) -> None:
    """Put the time and the cause of the queue's first entry where the generated code reads them."""
    lanes.history[lanes.queue_cells + DUE_TIME + lane] = path.next_due
    if path.queue.size:
        lanes.history[lanes.queue_cells + DUE_CAUSE + lane] = first_cause(path.queue)


@export
def follow_queues(lanes: Lanes, step: int, first: int, end: int) -> int:
    """Bring the queues of the lanes from `first` up to `end` past one step of the block."""
    history = lanes.history
    for lane in range(first, end):
        now = step * lanes.row + lane
        cause = int(history[now + CHANNEL])
        if not lanes.changes_queue[cause]:
            continue
        clock = history[now + lanes.row + CLOCK]
        cells = lanes.queue_cells + lane
        is_accepted = (clock <= history[cells + LAST_TIME]) & (step < history[cells + MOST_STEPS])
        if is_accepted and not _follow_queue(lanes.launch, lanes, lane, step, cause):
            history[now + lanes.row + CLOCK] = math.nan
    return 0


@inline
def _follow_queue(launch: Launch, lanes: Lanes, lane: int, step: int, cause: int) -> bool:
    """Do to a lane's queue what `fire_with_extras` would. Return False if the step is not taken."""
    if launch.fault_kind:  # a second fault would be lost, so this step waits for the next block
        return False
    path = lanes.paths[lanes.order[lane]]
    extra = launch.tables.extras[cause]
    now = step * lanes.row + lane
    path.clock = lanes.history[now + lanes.row + CLOCK]
    stream = stream_at(step + 1, lane)
    if lanes.draws:
        for word in range(2):
            path.draw_stream[word] = lanes.draw_streams[stream + word]
    if cause >= launch.tables.channel_count:
        remove(path, first_place(path.queue))
    delay = 0.0
    if extra.delay != NONE:
        copy_counts(launch, lanes, path, now)
        delay = drawn_delay_inline(launch, path, extra.delay)
    copy_counts(launch, lanes, path, now + lanes.row)
    if extra.delay != NONE and path.status == RUNNING:
        start_wait(launch, path, path.clock + delay, extra.completion)
        lanes.delayed_steps[lane] |= uint64(1) << uint64(step)
    follow_stays(launch, path, cause)
    if lanes.draws:
        for word in range(2):
            lanes.draw_streams[stream + word] = path.draw_stream[word]
    _show_first_due(lanes, path, lane)
    return path.status == RUNNING


@export
def uncount_delayed(lanes: Lanes, path: Path, lane: int) -> None:
    """Take the steps that only started a delay off a path's counts of events.

    The block's samples must be written, and its steps not yet added to `path.event_count`.
    """
    steps_before_sample = path.interval_start - path.event_count
    delayed = lanes.delayed_steps[lane]
    while delayed:
        step = 63 - leading_zeros(delayed)
        delayed ^= uint64(1) << uint64(step)
        path.event_count -= 1
        path.interval_start -= step < steps_before_sample


@export
def save_ended(launch: Launch, path: Path) -> None:
    """Save a path's queue if the path has ended, unless a fault has to be dealt with first."""
    if path.is_unsaved and path.status != RUNNING and not launch.fault_kind:
        save_pending(launch, path)
