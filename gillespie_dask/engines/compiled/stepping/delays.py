"""Puts delayed reactions, stays and delayed events on a path's queue, and saves and loads it."""

import math

from gillespie_dask.engines.compiled.stepping.chance import drawn_delay
from gillespie_dask.engines.compiled.stepping.cohorts import (
    drop_stays,
    load_cohort,
    match_cohorts,
    save_cohorts,
    start_cohorts,
)
from gillespie_dask.engines.compiled.stepping.draws import draw_uniform
from gillespie_dask.engines.compiled.stepping.interruptions import is_interrupted, may_go_on
from gillespie_dask.engines.compiled.stepping.queue import SEQUENCE_BITS, push, remove
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.stepping.saving import begin_saving, save_entry, saved_entry
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.failures.faults import Kind


@export
def due_after(job: Job, path: Path, value: int) -> float:
    return path.clock + drawn_delay(job, path, value)


@export
def schedule(job: Job, path: Path, time: float, cause: int, assignment: int, value: float) -> None:
    push(job, path, time, cause, assignment, value, job.tables.pool_of_cause[cause])


@export
def take_first(path: Path) -> tuple[int, int, float]:
    """The cause, the assignment and the value of the entry that is due first."""
    entry = path.queue.entries
    found = entry.order >> SEQUENCE_BITS, entry.assignment, entry.value
    remove(path, 0)
    return found


@export
def cancel(path: Path, pool: int) -> None:
    queue = path.queue
    while queue.pools[pool].size:
        remove(path, queue.members[queue.pools[pool].start])


@export
def match_stays(job: Job, path: Path, first: int, end: int) -> None:
    """Start or drop stays until these rows of `touched_pools` have one for each individual."""
    for row in range(first, end):
        _match(job, path, job.tables.touched_pools[row])


@export
def move_stays(job: Job, path: Path, leaving: int, arriving: int, count: int) -> None:
    """Those who have moved keep their stays, if both species have as many kinds of them."""
    tables = job.tables
    source = NONE if leaving == NONE else tables.pool_of_species[leaving]
    target = NONE if arriving == NONE else tables.pool_of_species[arriving]
    if source != NONE and target != NONE:
        old, new = tables.pools[source], tables.pools[target]
        alike = old.stays_stop - old.stays_start == new.stays_stop - new.stays_start
        if alike and tables.in_steps:
            drop_stays(job, path, source, count, target)
        while alike and count and not tables.in_steps and may_go_on(job, path):
            place, kind, count = _random_member(path, source), 0, count - 1
            time, order = path.queue.entries[place].time, path.queue.entries[place].order
            while tables.stays[old.stays_start + kind].cause != order >> SEQUENCE_BITS:
                kind += 1
            remove(path, place)
            push(job, path, time, tables.stays[new.stays_start + kind].cause, NONE, 0.0, target)
    for pool in (source, target):
        if pool != NONE:
            _match(job, path, pool)


@jit
def _match(job: Job, path: Path, index: int) -> None:
    if job.tables.in_steps:
        match_cohorts(job, path, index)
        return
    pool, count = path.queue.pools[index], path.counts[job.tables.pools[index].species]
    while pool.size < count and may_go_on(job, path):
        _enter(job, path, index, math.inf, NONE)
    while pool.size > count and not is_interrupted(job, path):
        remove(path, _random_member(path, index))


@jit
def _random_member(path: Path, index: int) -> int:
    pool = path.queue.pools[index]
    return int(path.queue.members[pool.start + int(draw_uniform(path.draw_stream) * pool.size)])


@jit
def _enter(job: Job, path: Path, pool: int, time: float, cause: int) -> None:
    """Queue an individual's earliest stay. If it has one, `cause`, it draws only those added."""
    tables, is_new = job.tables, cause == NONE
    for row in range(tables.pools[pool].stays_start, tables.pools[pool].stays_stop):
        stay = tables.stays[row]
        if is_new or job.new_stays[stay.cause - tables.channel_count]:
            due = due_after(job, path, stay.duration)
            if due < time or cause == NONE:
                time, cause = due, stay.cause
    push(job, path, time, cause, NONE, 0.0, pool)


@export
def load_pending(job: Job, path: Path) -> None:
    tables, queue = job.tables, path.queue
    queue.size = queue.sequence = queue.members_used = 0
    path.is_unsaved, path.last_arrival, path.arrivals_at_once = 1, -math.inf, 0
    for index in range(tables.pool_count):
        queue.pools[index].size = queue.pools[index].capacity = 0
    if tables.in_steps:
        start_cohorts(job, path)
    for number in range(job.states.pending_count[path.row]):
        if not may_go_on(job, path):
            return
        time, cause, assignment, value = saved_entry(job, path.row, number)
        pool = tables.pool_of_cause[cause]
        if tables.in_steps and cause < tables.first_event:
            load_cohort(job, path, time, cause, int(value) + 1)
        elif pool != NONE and pool < tables.stay_pool_count:
            _enter(job, path, pool, time, cause)
        else:
            push(job, path, time, cause, assignment, value, pool)
    match_stays(job, path, 0, tables.stay_pool_count)


@export
def save_pending(job: Job, path: Path) -> None:
    queue = path.queue
    size = queue.size + queue.cohort_count if job.saved.is_kept else 0
    if size:
        if not begin_saving(job, path.row, size):
            fail(job, path, Kind.NO_ROOM_TO_SAVE, size, 0.0)
            return
        while queue.size and not is_interrupted(job, path):
            time = path.next_due
            cause, assignment, value = take_first(path)
            save_entry(job, time, cause, assignment, value)
        if queue.cohort_count:
            save_cohorts(job, path)
    job.states.pending_count[path.row] = size
    path.is_unsaved = 0
