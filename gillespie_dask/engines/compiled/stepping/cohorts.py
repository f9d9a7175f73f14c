"""Delays and stays under the binomial method, which cost by the cohort, not the individual."""

import math
from typing import Any

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import (
    ANY_OTHER,
    FIXED,
    LAW_SIZE,
    UNIFORM,
    due_step,
    next_cohort,
    share_of_law,
)
from gillespie_dask.distributions.samplers.counts import binomial
from gillespie_dask.distributions.samplers.urn import hypergeometric
from gillespie_dask.engines.compiled.stepping.chance import drawn_delay
from gillespie_dask.engines.compiled.stepping.cohort_lists import (
    add_cohort,
    clear_lists,
    list_of,
    shrink_cohort,
)
from gillespie_dask.engines.compiled.stepping.grid import position_of, time_at
from gillespie_dask.engines.compiled.stepping.interpreter import execute
from gillespie_dask.engines.compiled.stepping.interruptions import may_go_on
from gillespie_dask.engines.compiled.stepping.saving import save_entry
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export, jit


@export
def start_cohorts(job: Job, path: Path) -> None:
    clear_lists(job, path)


@export
def take_due(job: Job, path: Path, cause: int, position: float) -> int:
    own, count = list_of(job, path, cause), 0
    while own.first != NONE and path.queue.cohorts[own.first].step <= position:
        size = path.queue.cohorts[own.first].size
        shrink_cohort(job, path, cause, NONE, own.first, size)
        count += size
    return count


@export
def delay_cohorts(job: Job, path: Path, index: int, start: float, count: int) -> None:
    """Start the waits of `count` firings of a delayed reaction."""
    extra = job.tables.extras[index]
    _describe(job, path, 0, extra.completion, extra.delay)
    _begin_waits(job, path, 1, start, count)


@export
def match_cohorts(job: Job, path: Path, pool: int) -> None:
    """Start or drop stays until the pool has one for each individual."""
    row = job.tables.pools[pool]
    lacking = path.counts[row.species] - path.queue.pools[pool].size
    if lacking > 0:
        for n in range(row.stays_start, row.stays_stop):
            stay = job.tables.stays[n]
            _describe(job, path, n - row.stays_start, stay.cause, stay.duration)
        start = position_of(job.grid, path.clock)
        _begin_waits(job, path, row.stays_stop - row.stays_start, start, lacking)
    drop_stays(job, path, pool, max(-lacking, 0), NONE)


@export
def drop_stays(job: Job, path: Path, pool: int, count: int, target: int) -> None:
    """End the stays of `count` random individuals, or carry them over to a `target` pool."""
    tables, others = job.tables, path.queue.pools[pool].size
    stream: Any = path.draw_stream  # to the samplers, a stream
    first = tables.pools[pool].stays_start
    for kind in range(tables.pools[pool].stays_stop - first):
        cause = tables.stays[first + kind].cause
        before, place = NONE, list_of(job, path, cause).first
        while count and place != NONE:
            cohort = path.queue.cohorts[place]
            step, following, others = cohort.step, cohort.next, others - cohort.size
            taken = int(hypergeometric(stream, cohort.size, others, count))
            before, place = shrink_cohort(job, path, cause, before, place, taken), following
            if target != NONE:
                arrival = tables.stays[tables.pools[target].stays_start + kind]
                add_cohort(job, path, arrival.cause, step, taken)
            count -= taken


@export
def load_cohort(job: Job, path: Path, time: float, cause: int, size: int) -> None:
    """Take in a saved cohort. If its species has gained stays since, it draws for those too."""
    tables, start, laws = job.tables, position_of(job.grid, path.clock), 1
    step = max(np.ceil(position_of(job.grid, time)), np.floor(start) + 1.0)
    if tables.pool_of_cause[cause] != NONE:
        row = tables.pools[tables.pool_of_cause[cause]]
        for n in range(row.stays_start, row.stays_stop):
            if job.new_stays[tables.stays[n].cause - tables.channel_count]:
                _describe(job, path, laws, tables.stays[n].cause, tables.stays[n].duration)
                laws += 1
    if laws == 1:
        add_cohort(job, path, cause, step, size)
    else:
        _set_law(path, 0, cause, NONE, FIXED, (step - start) * job.grid.dt)
        _begin_waits(job, path, laws, start, size)


@export
def save_cohorts(job: Job, path: Path) -> None:
    for cause in range(job.tables.channel_count, job.tables.first_event):
        place = list_of(job, path, cause).first
        while place != NONE:
            cohort = path.queue.cohorts[place]
            save_entry(job, time_at(job.grid, cohort.step), cause, NONE, float(cohort.size - 1))
            place = cohort.next


@jit
def _set_law(path: Path, law: int, cause: int, value: int, kind: int, wait: float) -> None:
    queue, at = path.queue, LAW_SIZE * law
    queue.waits[law].cause, queue.waits[law].duration = cause, value
    queue.laws[at], queue.laws[at + 1], queue.laws[at + 2] = kind, 0.0, 0.0
    queue.laws[at + 3], queue.laws[at + 4] = wait, 1.0


@jit
def _describe(job: Job, path: Path, law: int, cause: int, value: int) -> None:
    """Write a wait's distribution into `queue.laws`. One wait is drawn to check the arguments."""
    tables, laws, at = job.tables, path.queue.laws, LAW_SIZE * law
    row = tables.drawn_values[value]
    _set_law(path, law, cause, value, row.law, drawn_delay(job, path, value))
    if row.law == FIXED or row.law == ANY_OTHER:
        return
    draw = tables.draws[row.draws_start]
    laws[at + 1] = execute(tables, path, draw.a)
    laws[at + 2] = 0.0 if draw.b == NONE else execute(tables, path, draw.b)
    for end in range(2):
        path.values[draw.target], path.epoch = end, path.epoch + 1
        laws[at + 3 + end] = execute(tables, path, row.program)
    if not (0 <= laws[at + 3] < laws[at + 4] and (row.law != UNIFORM or laws[at + 1] >= 0)):
        laws[at] = ANY_OTHER
    laws[at + 4] -= laws[at + 3]


@jit
def _begin_waits(job: Job, path: Path, count: int, start: float, individuals: int) -> None:
    """Put each individual in the cohort of its soonest wait, of `count` in `queue.laws`."""
    laws, dt, one_by_one = path.queue.laws, job.grid.dt, False
    stream: Any = path.draw_stream
    for law in range(count):
        one_by_one |= laws[LAW_SIZE * law] == ANY_OTHER
    step, left = np.floor(start), float(individuals)
    while left and may_go_on(job, path):
        if one_by_one:
            _begin_one(job, path, count, start)
            left -= 1
            continue
        step, due = next_cohort(stream, laws, count, start, dt, step, left)
        left -= due
        for law in range(count):
            taken = due
            if law + 1 < count and due:
                taken = binomial(stream, due, share_of_law(laws, law, count, start, dt, step))
            add_cohort(job, path, path.queue.waits[law].cause, step, int(taken))
            due -= taken


@jit
def _begin_one(job: Job, path: Path, count: int, start: float) -> None:
    soonest, cause = math.inf, NONE
    for law in range(count):
        wait, delay = path.queue.waits[law], path.queue.laws[LAW_SIZE * law + 3]
        if wait.duration != NONE:
            delay = drawn_delay(job, path, wait.duration)
        if delay < soonest or cause == NONE:
            soonest, cause = delay, wait.cause
    add_cohort(job, path, cause, due_step(start, soonest, job.grid.dt), 1)
