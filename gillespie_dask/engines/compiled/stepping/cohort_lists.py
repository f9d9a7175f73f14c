"""The binomial method's cohorts: for each completion, a linked list in order of their steps."""

from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import CohortList, Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import jit
from gillespie_dask.problem.failures.faults import Kind


@jit
def list_of(job: Job, path: Path, cause: int) -> CohortList:
    return path.queue.lists[cause - job.tables.channel_count]


@jit
def clear_lists(job: Job, path: Path) -> None:
    queue = path.queue
    queue.cohort_count, queue.cohorts_used, queue.free_cohort = 0, 0, NONE
    for cause in range(job.tables.channel_count, job.tables.first_event):
        own = list_of(job, path, cause)
        own.first = own.latest = NONE


@jit
def add_cohort(job: Job, path: Path, cause: int, step: float, size: int) -> None:
    """Add individuals to the cohort that is due at `step`, which is made if there is none."""
    queue, own = path.queue, list_of(job, path, cause)
    before, place = NONE, own.first
    if own.latest != NONE and queue.cohorts[own.latest].step <= step:
        before, place = own.latest, queue.cohorts[own.latest].next
    while place != NONE and queue.cohorts[place].step <= step:
        before, place = place, queue.cohorts[place].next
    if size and (before == NONE or queue.cohorts[before].step < step):
        if queue.cohort_count == queue.capacity:
            fail(job, path, Kind.QUEUE_FULL, queue.capacity, 0.0)
            return
        new = queue.cohorts_used if queue.free_cohort == NONE else queue.free_cohort
        if new == queue.cohorts_used:
            queue.cohorts_used += 1
        else:
            queue.free_cohort = queue.cohorts[new].next
        cohort = queue.cohorts[new]
        cohort.step, cohort.size, cohort.next = step, 0, place
        _link(path, own, before, new)
        before, queue.cohort_count = new, queue.cohort_count + 1
    if size:
        own.latest = before
        queue.cohorts[before].size += size
        _count(job, path, cause, size)


@jit
def shrink_cohort(job: Job, path: Path, cause: int, before: int, place: int, taken: int) -> int:
    """Take some from the cohort at `place`. Gives the place that the next one then follows."""
    queue, own = path.queue, list_of(job, path, cause)
    cohort = queue.cohorts[place]
    cohort.size -= taken
    _count(job, path, cause, -taken)
    if cohort.size:
        return place
    _link(path, own, before, cohort.next)
    own.latest = before if own.latest == place else own.latest
    cohort.next, queue.free_cohort = queue.free_cohort, place
    queue.cohort_count -= 1
    return before


@jit
def _link(path: Path, own: CohortList, before: int, place: int) -> None:
    if before == NONE:
        own.first = place
    else:
        path.queue.cohorts[before].next = place


@jit
def _count(job: Job, path: Path, cause: int, change: int) -> None:
    if job.tables.pool_of_cause[cause] != NONE:
        path.queue.pools[job.tables.pool_of_cause[cause]].size += change
