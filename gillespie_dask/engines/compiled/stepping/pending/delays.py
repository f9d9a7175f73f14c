"""Puts delayed reactions, stays and delayed events on a path's queue, and saves and loads it."""

import math

from gillespie_dask.engines.compiled.stepping.bulk import position_of
from gillespie_dask.engines.compiled.stepping.chance import drawn_delay_inline
from gillespie_dask.engines.compiled.stepping.draws import draw_uniform
from gillespie_dask.engines.compiled.stepping.pending.cohorts import (
    drop_stays,
    load_cohort,
    start_cohorts,
)
from gillespie_dask.engines.compiled.stepping.pending.queue import (
    append,
    append_saved,
    begin_saving,
    build_tree,
    cause_at,
    clear,
    first_place,
    push,
    remove,
    save_as_they_lie,
    save_entry,
    saved_entry,
)
from gillespie_dask.engines.compiled.stepping.pending.stages import (
    clear_stages,
    load_stage,
    match_pool,
    save_waits,
)
from gillespie_dask.engines.compiled.stepping.recording import fail, is_interrupted, may_go_on
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING


@export
def due_after(launch: Launch, path: Path, value: int) -> float:
    """Draw the delay in row `value` of `Tables.drawn_values`, and return when it is over."""
    return path.clock + drawn_delay_inline(launch, path, value)


@export
def schedule(
    launch: Launch, path: Path, time: float, cause: int, assignment: int, value: float
) -> None:
    """Put an entry on the queue, in the pool of its cause if that has one."""
    push(launch, path, time, cause, assignment, value, launch.tables.pool_of_cause[cause])


@inline
def start_wait(launch: Launch, path: Path, time: float, cause: int) -> None:
    """Queue the completion of a stay or of a delayed reaction, with no call to this unit."""
    push(launch, path, time, cause, NONE, 0.0, launch.tables.pool_of_cause[cause])


@inline
def take_first(launch: Launch, path: Path) -> tuple[int, int, float]:
    """Remove the entry that is due first, and return its cause, assignment and value."""
    queue = path.queue
    place = first_place(queue)
    cause = cause_at(queue, place)
    assignment = queue.details[place].assignment if queue.keeps_details else NONE
    value = queue.details[place].value if queue.keeps_details else 0.0
    remove(path, place, launch.tables.pool_of_cause[cause])
    return cause, assignment, value


@export
def cancel(path: Path, pool: int) -> None:
    """Remove all the entries of a pool from the queue."""
    queue = path.queue
    while queue.pools[pool].size:
        remove(path, queue.members[queue.pools[pool].start], pool)


@export
def match_stays(launch: Launch, path: Path, first: int, end: int) -> None:
    """Start or drop stays until these rows of `touched_pools` have one for each individual."""
    for row in range(first, end):
        _match(launch, path, launch.tables.touched_pools[row])


@export
def move_stays(launch: Launch, path: Path, leaving: int, arriving: int, count: int) -> None:
    """Move the stays of `count` individuals who have gone from one species to another.

    They keep their stays if both species have as many kinds of them, and else draw new ones.
    """
    tables = launch.tables
    source = NONE if leaving == NONE else tables.pool_of_species[leaving]
    target = NONE if arriving == NONE else tables.pool_of_species[arriving]
    if source != NONE and target != NONE:
        old = tables.pools[source]
        new = tables.pools[target]
        alike = old.stays_stop - old.stays_start == new.stays_stop - new.stays_start
        if alike and tables.in_steps:
            drop_stays(launch, path, source, count, path.queue.pools[source].size, target)
        elif alike:
            while count and may_go_on(launch, path):
                place = _random_member(path, source)
                time = path.queue.entries[place].time
                cause = cause_at(path.queue, place)
                kind = 0
                while tables.stays[old.stays_start + kind].cause != cause:
                    kind += 1
                remove(path, place, source)
                new_cause = tables.stays[new.stays_start + kind].cause
                push(launch, path, time, new_cause, NONE, 0.0, target)
                count -= 1
    for pool in (source, target):
        if pool != NONE:
            _match(launch, path, pool)


@jit
def _match(launch: Launch, path: Path, index: int) -> None:
    """Start or drop stays until one pool has one for each individual."""
    if launch.tables.in_steps:
        match_pool(launch, path, index, position_of(launch.grid, path.clock))
        return
    pool = path.queue.pools[index]
    count = path.counts[launch.tables.pools[index].species]
    while pool.size < count and may_go_on(launch, path):
        time, cause = _earliest_stay(launch, path, index, math.inf, NONE)
        push(launch, path, time, cause, NONE, 0.0, index)
    while pool.size > count and not is_interrupted(launch, path):
        remove(path, _random_member(path, index), index)


@jit
def _random_member(path: Path, index: int) -> int:
    """Return the place in the queue of a random member of a pool."""
    pool = path.queue.pools[index]
    return int(path.queue.members[pool.start + int(draw_uniform(path.draw_stream) * pool.size)])


@inline
def _earliest_stay(
    launch: Launch, path: Path, pool: int, time: float, cause: int
) -> tuple[float, int]:
    """Draw an individual's stays, and return the time and the cause of the earliest.

    If it has one already, with this `time` and `cause`, it draws only those that are new.
    """
    tables = launch.tables
    is_new = cause == NONE
    for row in range(tables.pools[pool].stays_start, tables.pools[pool].stays_stop):
        stay = tables.stays[row]
        if is_new or launch.new_stays[stay.cause - tables.channel_count]:
            due = path.clock + drawn_delay_inline(launch, path, stay.duration)
            if due < time or cause == NONE:
                time = due
                cause = stay.cause
    return time, cause


@export
def load_pending(launch: Launch, path: Path) -> None:
    """Fill the queue with the entries that the bank holds for the path."""
    tables = launch.tables
    queue = path.queue
    path.is_unsaved = 1
    path.last_arrival = -math.inf
    path.arrivals_at_once = 0
    clear(queue)
    for index in range(tables.pool_count):
        queue.pools[index].size = queue.pools[index].capacity = 0
    # States from another run may have more stays than individuals, and the rest are then picked.
    is_continued = (
        launch.states.pending_count[path.row] > 0 and path.clock <= launch.saved.saved_after
    )
    queue.keeps_details = tables.needs_details | is_continued
    if queue.keeps_details or tables.in_steps:
        _load_each(launch, path)
    elif launch.states.pending_count[path.row]:
        append_saved(launch, path)
        for index in range(tables.stay_pool_count):
            queue.pools[index].size = path.counts[tables.pools[index].species]
    if path.status == RUNNING:
        build_tree(path)
        match_stays(launch, path, 0, tables.stay_pool_count)


@jit
def _load_each(launch: Launch, path: Path) -> None:
    """Append each saved entry with its details, or take it in as a cohort."""
    tables = launch.tables
    start = position_of(launch.grid, path.clock)
    if tables.in_steps:
        start_cohorts(launch, path, start)
        clear_stages(launch, path)
    for number in range(launch.states.pending_count[path.row]):
        if not may_go_on(launch, path):
            return
        time, cause, assignment, value = saved_entry(launch, path.row, number)
        pool = tables.pool_of_cause[cause]
        if tables.in_steps and cause < tables.first_event:
            if assignment == NONE:
                load_cohort(launch, path, start, time, cause, int(value) + 1)
            else:
                load_stage(path, pool, time, assignment, int(value) + 1)
            continue
        if pool != NONE and pool < tables.stay_pool_count:
            time, cause = _earliest_stay(launch, path, pool, time, cause)
        append(launch, path, time, cause, assignment, value, pool)


@export
def save_pending(launch: Launch, path: Path) -> None:
    """Write an ended path's queue back to the bank, or fail if its block has no room."""
    queue = path.queue
    size = queue.size if launch.saved.is_kept else 0
    if launch.saved.is_kept and queue.cohort_count:
        size += save_waits(launch, path, False)
    if size:
        if not begin_saving(launch, path.row, size):
            fail(launch, path, Kind.NO_ROOM_TO_SAVE, size, 0.0)
            return
        if launch.horizon < launch.saved.private_until and not (
            queue.keeps_details or launch.tables.in_steps
        ):
            save_as_they_lie(launch, queue)  # their order changes no path
        else:
            while queue.size and not is_interrupted(launch, path):
                time = path.next_due
                cause, assignment, value = take_first(launch, path)
                save_entry(launch, time, cause, assignment, value)
        if queue.cohort_count:
            save_waits(launch, path, True)
    launch.states.pending_count[path.row] = size
    path.is_unsaved = 0
