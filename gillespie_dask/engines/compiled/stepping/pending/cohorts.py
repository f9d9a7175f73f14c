"""Delays and stays under the binomial method, which cost by the cohort, not the individual.

A *cohort* is all the individuals whose waits end at the same step. Each completion keeps its
*near* cohorts in a ring, with a cell for each step. The *far* ones, which lie beyond the ring, are
in a linked list, in order of their steps. A *law* is the distribution of a wait.
"""

import math
from typing import Any

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import (
    ANY_OTHER,
    CELL_COUNT,
    DRAWN_CELL,
    DRAWN_SIZE,
    EXPONENTIAL,
    FIXED,
    HIGH_HAZARD,
    LAW_SIZE,
    LOW_HAZARD,
    ROW,
    STEPS_SKIPPED,
    UNIFORM,
    due_step,
    fill_table,
    next_cohort,
    share_of_law,
    share_out,
    truncate_law,
)
from gillespie_dask.distributions.samplers.counts import binomial
from gillespie_dask.distributions.samplers.urn import hypergeometric
from gillespie_dask.engines.compiled.programs.interpreter import evaluate
from gillespie_dask.engines.compiled.stepping.bulk import position_of, time_at
from gillespie_dask.engines.compiled.stepping.chance import drawn_delay, drawn_delay_inline
from gillespie_dask.engines.compiled.stepping.pending.queue import save_entry
from gillespie_dask.engines.compiled.stepping.recording import fail, may_go_on
from gillespie_dask.engines.compiled.structures import CohortList, Launch, Path, Queue
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import likely
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING


@inline
def list_of(launch: Launch, path: Path, cause: int) -> CohortList:
    """Return the list of a completion's cohorts."""
    return path.queue.lists[cause - launch.tables.channel_count]


@export
def start_cohorts(launch: Launch, path: Path, start: float) -> None:
    """Empty every list of cohorts, for a path that is being loaded at the position `start`."""
    queue = path.queue
    queue.cohort_count = 0
    queue.cohorts_used = 0
    queue.free_cohort = NONE
    for cause in range(launch.tables.channel_count, launch.tables.first_event):
        cohort_list = list_of(launch, path, cause)
        cohort_list.first = cohort_list.latest = NONE
        for step in range(cohort_list.passed + 1, cohort_list.last + 1):
            cohort_list.ring[step & queue.near_steps - 1] = 0
        cohort_list.passed = cohort_list.last = int(np.floor(start))


@inline
def add_cohort(launch: Launch, path: Path, cause: int, step: float, size: int) -> None:
    """Add individuals to the cohort that is due at `step`, which is made if there is none."""
    cohort_list = list_of(launch, path, cause)
    if likely(step <= cohort_list.passed + path.queue.near_steps):
        _change_near(path.queue, cohort_list, int(step), size)
    elif size:
        _add_far(launch, path, cohort_list, step, size)
    _count(launch, path, cause, size)


@inline
def _change_near(queue: Queue, cohort_list: CohortList, step: int, change: int) -> None:
    """Change the size of a cohort in the ring."""
    cell = step & queue.near_steps - 1
    size = cohort_list.ring[cell]
    cohort_list.ring[cell] = size + change
    cohort_list.last = max(cohort_list.last, step)
    queue.cohort_count += int(size + change > 0) - int(size > 0)


@jit
def _add_far(launch: Launch, path: Path, cohort_list: CohortList, step: float, size: int) -> None:
    """Add individuals to a cohort in the linked list, or fail the path if there is no room."""
    queue = path.queue
    before = NONE
    place = cohort_list.first
    if cohort_list.latest != NONE and queue.cohorts[cohort_list.latest].step <= step:
        before = cohort_list.latest
        place = queue.cohorts[cohort_list.latest].next
    while place != NONE and queue.cohorts[place].step <= step:
        before = place
        place = queue.cohorts[place].next
    if before == NONE or queue.cohorts[before].step < step:
        new = queue.cohorts_used if queue.free_cohort == NONE else queue.free_cohort
        if new == queue.capacity:
            queue.lacks_room = 1
            fail(launch, path, Kind.QUEUE_FULL, queue.capacity, 0.0)
            return
        if new == queue.cohorts_used:
            queue.cohorts_used += 1
        else:
            queue.free_cohort = queue.cohorts[new].next
        cohort = queue.cohorts[new]
        cohort.step = step
        cohort.size = 0
        cohort.next = place
        _link(path, cohort_list, before, new)
        before = new
        queue.cohort_count += 1
    cohort_list.latest = before
    queue.cohorts[before].size += size


@jit
def _shrink_far(path: Path, cohort_list: CohortList, before: int, place: int, taken: int) -> int:
    """Take some from the cohort at `place`. Return the place that the next one then follows."""
    queue = path.queue
    cohort = queue.cohorts[place]
    cohort.size -= taken
    if cohort.size:
        return place
    _link(path, cohort_list, before, cohort.next)
    if cohort_list.latest == place:
        cohort_list.latest = before
    cohort.next = queue.free_cohort
    queue.free_cohort = place
    queue.cohort_count -= 1
    return before


@inline
def _link(path: Path, cohort_list: CohortList, before: int, place: int) -> None:
    """Make the cohort at `place` follow the one at `before`, or come first if that is NONE."""
    if before == NONE:
        cohort_list.first = place
    else:
        path.queue.cohorts[before].next = place


@inline
def _count(launch: Launch, path: Path, cause: int, change: int) -> None:
    """Keep the size of a completion's pool up to date, if it has one."""
    if launch.tables.pool_of_cause[cause] != NONE:
        path.queue.pools[launch.tables.pool_of_cause[cause]].size += change


@inline
def take_due(launch: Launch, path: Path, cause: int, position: float) -> int:
    """Remove a completion's cohorts that are due by `position`, and return their total size."""
    cohort_list = list_of(launch, path, cause)
    queue = path.queue
    reached = int(np.floor(position))
    count = 0
    for step in range(cohort_list.passed + 1, min(reached, cohort_list.last) + 1):
        size = cohort_list.ring[step & queue.near_steps - 1]
        _change_near(queue, cohort_list, step, -size)
        count += size
    cohort_list.passed = reached
    while cohort_list.first != NONE:  # the ring has moved on, and may have reached far cohorts
        if queue.cohorts[cohort_list.first].step > reached + queue.near_steps:
            break
        step = int(queue.cohorts[cohort_list.first].step)
        size = queue.cohorts[cohort_list.first].size
        _shrink_far(path, cohort_list, NONE, cohort_list.first, size)
        if step <= reached:
            count += size
        else:
            _change_near(queue, cohort_list, step, size)
    _count(launch, path, cause, -count)
    return count


@export
def delay_cohorts(launch: Launch, path: Path, index: int, start: float, count: int) -> None:
    """Start the waits of `count` firings of a delayed reaction."""
    extra = launch.tables.extras[index]
    if not _begin_fixed_wait(launch, path, extra.completion, extra.delay, start, count):
        _describe(launch, path, 0, extra.completion, extra.delay)
        _begin_waits(launch, path, 1, start, count)


@inline
def _begin_fixed_wait(
    launch: Launch, path: Path, cause: int, value: int, start: float, count: int
) -> bool:
    """Make a cohort of a wait that has no draw and no rival. Return False for any other wait."""
    row = launch.tables.drawn_values[value]
    if row.law != FIXED or not row.is_tabulated:
        return False
    wait = evaluate(launch.tables, path, row.program)
    if not 0 <= wait < math.inf:
        return False
    add_cohort(launch, path, cause, due_step(start, wait, launch.grid.dt), count)
    return True


@export
def begin_stays(launch: Launch, path: Path, pool: int, start: float, count: int) -> None:
    """Put `count` individuals, who enter a pool at the position `start`, into cohorts."""
    row = launch.tables.pools[pool]
    kinds = row.stays_stop - row.stays_start
    first = launch.tables.stays[row.stays_start]
    if kinds == 1 and _begin_fixed_wait(launch, path, first.cause, first.duration, start, count):
        return
    for n in range(kinds):
        _describe(launch, path, n, first[n].cause, first[n].duration)
    _begin_waits(launch, path, kinds, start, count)


@export
def drop_stays(launch: Launch, path: Path, pool: int, count: int, among: int, target: int) -> None:
    """End `count` random stays `among` all in a pool's cohorts, or carry them to `target`."""
    tables = launch.tables
    queue = path.queue
    others = among
    queue.pools[pool].size -= count
    stream: Any = path.draw_stream  # to the samplers, a stream
    first = tables.pools[pool].stays_start
    for kind in range(tables.pools[pool].stays_stop - first):
        cohort_list = list_of(launch, path, tables.stays[first + kind].cause)
        step = float(cohort_list.passed)
        before = NONE
        place = cohort_list.first
        while count and (step < cohort_list.last or place != NONE):
            is_near = step < cohort_list.last
            if is_near:
                step += 1
                size = cohort_list.ring[int(step) & queue.near_steps - 1]
            else:
                step = queue.cohorts[place].step
                size = queue.cohorts[place].size
            others -= size
            taken = int(hypergeometric(stream, size, others, count)) if size else 0
            count -= taken
            if is_near:
                _change_near(queue, cohort_list, int(step), -taken)
            else:
                following = queue.cohorts[place].next
                before = _shrink_far(path, cohort_list, before, place, taken)
                place = following
            if target != NONE:
                arrival = tables.stays[tables.pools[target].stays_start + kind]
                add_cohort(launch, path, arrival.cause, step, taken)


@export
def load_cohort(
    launch: Launch, path: Path, start: float, time: float, cause: int, size: int
) -> None:
    """Take in a saved cohort, on a path that is at the position `start`.

    If its species has gained stays since, it draws for those too.
    """
    tables = launch.tables
    law_count = 1
    step = max(np.ceil(position_of(launch.grid, time)), np.floor(start) + 1.0)
    if tables.pool_of_cause[cause] != NONE:
        row = tables.pools[tables.pool_of_cause[cause]]
        for n in range(row.stays_start, row.stays_stop):
            if launch.new_stays[tables.stays[n].cause - tables.channel_count]:
                _describe(launch, path, law_count, tables.stays[n].cause, tables.stays[n].duration)
                law_count += 1
    if law_count == 1:
        add_cohort(launch, path, cause, step, size)
    else:
        _set_law(path, 0, cause, NONE, FIXED, (step - start) * launch.grid.dt)
        _begin_waits(launch, path, law_count, start, size)


@jit
def save_cohorts(launch: Launch, path: Path, cause: int, writes: bool) -> int:
    """Return how many cohorts a completion has, and if it `writes`, save each as one entry."""
    cohort_list = list_of(launch, path, cause)
    entries = 0
    for step in range(cohort_list.passed + 1, cohort_list.last + 1):
        size = cohort_list.ring[step & path.queue.near_steps - 1]
        entries += size > 0
        if writes and size:
            save_cohort(launch, cause, float(step), size)
    place = cohort_list.first
    while place != NONE:
        cohort = path.queue.cohorts[place]
        entries += 1
        if writes:
            save_cohort(launch, cause, cohort.step, cohort.size)
        place = cohort.next
    return entries


@inline
def save_cohort(launch: Launch, cause: int, step: float, size: int) -> None:
    """Write a cohort to the bank, as an entry whose value is its size less one."""
    save_entry(launch, time_at(launch.grid, step), cause, NONE, float(size - 1))


@inline
def _set_law(path: Path, law: int, cause: int, value: int, kind: int, wait: float) -> None:
    """Write a row of `queue.laws` with no arguments, as for a fixed wait."""
    queue = path.queue
    at = LAW_SIZE * law
    queue.waits[law].cause = cause
    queue.waits[law].duration = value
    queue.laws[at] = kind
    queue.laws[at + 1] = 0.0
    queue.laws[at + 2] = 0.0
    queue.laws[at + 3] = wait
    queue.laws[at + 4] = 1.0
    queue.laws[at + LOW_HAZARD] = 0.0
    queue.laws[at + HIGH_HAZARD] = math.inf


@jit
def _describe(launch: Launch, path: Path, law: int, cause: int, value: int) -> None:
    """Write a wait's distribution into `queue.laws`. One wait is drawn to check the arguments.

    A law that has a table needs no second check, so its check leaves the stream as it was.
    """
    tables = launch.tables
    laws = path.queue.laws
    at = LAW_SIZE * law
    row = tables.drawn_values[value]
    if row.law == FIXED or row.law == ANY_OTHER:
        _set_law(path, law, cause, value, row.law, drawn_delay_inline(launch, path, value))
        return
    if not row.is_tabulated:
        drawn_delay(launch, path, value)
    _set_law(path, law, cause, value, row.law, 0.0)
    draw = tables.draws[row.draws_start]
    laws[at + 1] = evaluate(tables, path, draw.a)
    if row.law != EXPONENTIAL:
        laws[at + 2] = evaluate(tables, path, draw.b)
    if draw.c != NONE:  # the limits are the last two arguments
        low, high = (draw.b, draw.c) if draw.d == NONE else (draw.c, draw.d)
        truncate_law(laws, at, evaluate(tables, path, low), evaluate(tables, path, high))
    for end in range(2):
        path.values[draw.target] = end
        path.epoch += 1
        laws[at + 3 + end] = evaluate(tables, path, row.program)
    if not (0 <= laws[at + 3] < laws[at + 4] and (row.law != UNIFORM or laws[at + 1] >= 0)):
        laws[at] = ANY_OTHER
    laws[at + 4] -= laws[at + 3]
    if row.is_tabulated and not _is_in_table(launch, path, law):
        words = path.draw_stream[0], path.draw_stream[1]
        drawn_delay(launch, path, value)
        path.draw_stream[0], path.draw_stream[1] = words


@inline
def _is_in_table(launch: Launch, path: Path, law: int) -> bool:
    """Return True if a row of `queue.laws` is what its table was last filled with."""
    tabulated = list_of(launch, path, path.queue.waits[law].cause).law
    is_same = True
    for n in range(LAW_SIZE):
        is_same &= tabulated[n] == path.queue.laws[LAW_SIZE * law + n]
    return is_same


@inline
def _begin_from_table(
    launch: Launch, path: Path, count: int, start: float, individuals: float
) -> tuple[float, float]:
    """Make cohorts from the table of `count` laws. Return its last step, and the tail's size."""
    queue = path.queue
    stream: Any = path.draw_stream
    table = list_of(launch, path, queue.waits.cause).table
    is_current = True
    for law in range(count):
        is_current &= _is_in_table(launch, path, law)
    if not is_current:
        fill_table(table, queue.laws, count, launch.grid.dt)
        for law in range(count):
            for n in range(LAW_SIZE):
                list_of(launch, path, queue.waits[law].cause).law[n] = queue.laws[
                    LAW_SIZE * law + n
                ]
    skipped = start + table[STEPS_SKIPPED]
    cells = int(table[CELL_COUNT])
    in_tail = 0.0
    for n in range(share_out(stream, table, individuals)):
        cell = int(table[ROW * n + DRAWN_CELL])
        size = table[ROW * cell + DRAWN_SIZE]
        table[ROW * cell + DRAWN_SIZE] = 0.0
        if cell == cells:
            in_tail = size
        else:
            steps, law = (cell, 0) if count == 1 else divmod(cell, count)
            add_cohort(launch, path, queue.waits[law].cause, skipped + steps + 1.0, int(size))
    return skipped + cells // count, in_tail


@jit
def _begin_waits(launch: Launch, path: Path, count: int, start: float, individuals: int) -> None:
    """Put each individual in the cohort of its soonest wait, of `count` in `queue.laws`."""
    laws = path.queue.laws
    dt = launch.grid.dt
    stream: Any = path.draw_stream
    step = np.floor(start)
    one_by_one = False
    has_table = step == start and path.status == RUNNING
    for law in range(count):
        one_by_one |= laws[LAW_SIZE * law] == ANY_OTHER
        value = path.queue.waits[law].duration
        has_table &= value != NONE and launch.tables.drawn_values[value].is_tabulated != 0
    left = float(individuals)
    if has_table and not one_by_one:
        step, left = _begin_from_table(launch, path, count, start, left)
    while left and may_go_on(launch, path):
        if one_by_one:
            _begin_one(launch, path, count, start)
            left -= 1
            continue
        step, due = next_cohort(stream, laws, count, start, dt, step, left)
        left -= due
        for law in range(count):
            taken = due
            if law + 1 < count and due:
                taken = binomial(stream, due, share_of_law(laws, law, count, start, dt, step))
            add_cohort(launch, path, path.queue.waits[law].cause, step, int(taken))
            due -= taken


@inline
def _begin_one(launch: Launch, path: Path, count: int, start: float) -> None:
    """Draw every wait of one individual, and put it in the cohort of the soonest."""
    soonest = math.inf
    cause = NONE
    for law in range(count):
        wait = path.queue.waits[law]
        delay = path.queue.laws[LAW_SIZE * law + 3]
        if wait.duration != NONE:
            delay = drawn_delay_inline(launch, path, wait.duration)
        if delay < soonest or cause == NONE:
            soonest = delay
            cause = wait.cause
    add_cohort(launch, path, cause, due_step(start, soonest, launch.grid.dt), 1)
