"""Keeps the queue of each lane's path in step with the history.

The generated code takes a completion in place of a reaction if that is due first. After each step
it calls `follow_queues`, which takes the completion off the queue and starts the new waits. That
cannot be undone, so it is only done for a step that the lanes kernel is sure to accept.
"""

import math

from numpy import uint64

from gillespie_dask.engines.compiled.codegen.history import (
    ADDS,
    CHANNEL,
    CLOCK,
    DUE_CAUSE,
    DUE_TIME,
    GENERAL,
    IDLE,
    LAST_TIME,
    MOST_STEPS,
    TAKES,
    Lanes,
    QueueWork,
    copy_counts,
    most_steps,
    stream_at,
    time_limit,
)
from gillespie_dask.engines.compiled.stepping.chance import drawn_delay_inline
from gillespie_dask.engines.compiled.stepping.completing import follow_stays
from gillespie_dask.engines.compiled.stepping.pending.delays import (
    save_pending,
    start_wait,
    take_first,
)
from gillespie_dask.engines.compiled.stepping.pending.queue import (
    cause_at,
    first_place,
    first_time,
    has_room_at_hand,
    insert,
    replace_first,
    take_out,
)
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_for_float, leading_zeros
from gillespie_dask.jit.units import export, inline, jit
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
    path.next_due = first_time(path.queue)
    lanes.history[lanes.queue_cells + DUE_TIME + lane] = path.next_due
    if path.queue.size:
        cause = cause_at(path.queue, first_place(path.queue))
        lanes.history[lanes.queue_cells + DUE_CAUSE + lane] = cause


@export
def follow_queues(lanes: Lanes, step: int) -> int:
    """Bring the queue of every live lane past one step of the block."""
    launch = lanes.launch
    history = lanes.history
    queue_work = lanes.queue_work
    now = step * lanes.row
    new = now + lanes.row
    cells = lanes.queue_cells
    has_changed = False
    for lane in range(lanes.live):
        cause = int(history[now + CHANNEL + lane])
        work = queue_work[cause]
        if work.kind == IDLE:
            continue
        clock = history[new + CLOCK + lane]
        is_in_time = clock <= history[cells + LAST_TIME + lane]
        if not (is_in_time & (step < history[cells + MOST_STEPS + lane])):
            continue
        if launch.fault_kind:  # a second fault would be lost, so this step waits for the next block
            history[new + CLOCK + lane] = math.nan
            continue
        path = lanes.paths[lanes.order[lane]]
        path.clock = clock
        if work.kind == GENERAL or not _work_quickly(launch, path, work):
            _work_in_general(launch, lanes, lane, step, cause)
        if work.is_delay:
            lanes.delayed_steps[lane] |= uint64(1) << uint64(step)
        has_changed = True
    if has_changed:  # only now, so that the entries have had time to come from memory
        for lane in range(lanes.live):
            _show_first_due(lanes, lanes.paths[lanes.order[lane]], lane)
    return 0


@inline
def _work_quickly(launch: Launch, path: Path, work: QueueWork) -> bool:
    """Do work that needs no counts. If it might fail, do nothing and return False."""
    queue = path.queue
    if work.kind == TAKES:
        take_out(queue, first_place(queue), work.pool)
        return True
    is_too_long = (launch.drops_runaways != 0) & (queue.size >= launch.tables.max_interval_events)
    if is_too_long or not has_room_at_hand(queue, work.new_pool):
        return False
    stream = path.draw_stream
    wait = path.values[work.a]
    if work.sampler:
        high, low = stream[0], stream[1]
        wait = call_for_float(work.sampler, (stream, wait, path.values[work.b], 0.0))
        if not 0 <= wait < math.inf:
            stream[0], stream[1] = high, low
    if not 0 <= wait < math.inf:
        return False
    if work.kind == ADDS:
        insert(queue, path.clock + wait, work.new_cause, work.new_pool)
    else:
        replace_first(queue, work.pool, path.clock + wait, work.new_cause, work.new_pool)
    return True


@jit
def _work_in_general(launch: Launch, lanes: Lanes, lane: int, step: int, cause: int) -> None:
    """Do to a lane's queue what `fire_with_extras` would. If that fails, cut the lane short."""
    path = lanes.paths[lanes.order[lane]]
    extra = launch.tables.extras[cause]
    now = step * lanes.row + lane
    stream = stream_at(step + 1, lane)
    if lanes.draws:
        for word in range(2):
            path.draw_stream[word] = lanes.draw_streams[stream + word]
    if cause >= launch.tables.channel_count:
        take_first(launch, path)
    delay = 0.0
    if extra.delay != NONE:
        copy_counts(launch, lanes, path, now)
        delay = drawn_delay_inline(launch, path, extra.delay)
    copy_counts(launch, lanes, path, now + lanes.row)
    if extra.delay != NONE and path.status == RUNNING:
        start_wait(launch, path, path.clock + delay, extra.completion)
    follow_stays(launch, path, cause)
    if lanes.draws:
        for word in range(2):
            lanes.draw_streams[stream + word] = path.draw_stream[word]
    if path.status != RUNNING:
        lanes.history[now + lanes.row + CLOCK] = math.nan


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
