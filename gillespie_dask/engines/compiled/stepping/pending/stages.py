"""The stays that binomial steps keep in stages. `samplers/stages.py` explains them.

A pool may hold cohorts beside its stages: those who entered between two points of the grid, or
before the stay's distribution changed, or in an earlier run.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from gillespie_dask.distributions.samplers.stages import (
    chance_of_tick,
    draw_share,
    fill_shares,
    next_leavers,
)
from gillespie_dask.distributions.samplers.urn import hypergeometric
from gillespie_dask.engines.compiled.programs.interpreter import evaluate
from gillespie_dask.engines.compiled.stepping.bulk import mixed, position_of
from gillespie_dask.engines.compiled.stepping.pending.cohorts import (
    add_cohort,
    begin_stays,
    drop_stays,
    list_of,
    save_cohort,
    save_cohorts,
)
from gillespie_dask.engines.compiled.stepping.pending.queue import save_entry
from gillespie_dask.engines.compiled.structures import Launch, Path, Queue, Stages
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.units import export, inline, jit


@inline
def cause_of(tables: Tables, pool: int) -> int:
    """Return the completion of a pool that has one kind of stay."""
    return tables.stays[tables.pools[pool].stays_start].cause


@export
def clear_stages(launch: Launch, path: Path) -> None:
    """Empty the stages of every pool, for a path that is being loaded."""
    for pool in range(launch.tables.stay_pool_count):
        if launch.tables.pools[pool].staged_draw != NONE:
            stages = path.queue.stages[pool]
            for stage in range(stages.depth + 1):
                stages.sizes[stage] = 0.0
            stages.depth = stages.size = 0


@inline
def count_staged(queue: Queue, pool: int, change: int) -> None:
    """Note that so many have entered a pool's stages. Together they count as one cohort."""
    stages = queue.stages[pool]
    queue.cohort_count += int(stages.size + change > 0) - int(stages.size > 0)
    stages.size += change
    queue.pools[pool].size += change


@inline
def _shape_and_mean(tables: Tables, path: Path, pool: int) -> tuple[float, float]:
    """Return the present arguments of a pool's stay. An exponential one has the shape 1."""
    draw = tables.draws[tables.pools[pool].staged_draw]
    if draw.b == NONE:
        return 1.0, evaluate(tables, path, draw.a)
    return evaluate(tables, path, draw.a), evaluate(tables, path, draw.b)


@inline
def is_open(tables: Tables, path: Path, pool: int) -> bool:
    """Return True if individuals can enter a pool's stages with no call to `open_stages`."""
    stages = path.queue.stages[pool]
    shape, mean = _shape_and_mean(tables, path, pool)
    is_known = (shape == stages.shape) & (mean == stages.mean) & (stages.entry_chance > 0)
    return is_known & (stages.chance == stages.entry_chance) & (stages.depth >= shape)


@export
def open_stages(launch: Launch, path: Path, pool: int, position: float) -> bool:
    """Get a pool's stages ready for those who enter now. Return False if they are to be cohorts."""
    if launch.tables.pools[pool].staged_draw == NONE or position != np.floor(position):
        return False
    stages = path.queue.stages[pool]
    shape, mean = _shape_and_mean(launch.tables, path, pool)
    if shape != stages.shape or mean != stages.mean:
        stages.shape = shape
        stages.mean = mean
        stages.entry_chance = chance_of_tick(shape, mean, launch.grid.dt)
        if stages.entry_chance:
            fill_shares(stages.shares, int(shape), mean, launch.grid.dt)
    if not stages.entry_chance:
        return False
    if stages.chance != stages.entry_chance:
        _turn_into_cohorts(launch, path, pool, position)
        stages.chance = stages.entry_chance
    stages.depth = max(stages.depth, int(shape))
    return True


@jit
def _turn_into_cohorts(launch: Launch, path: Path, pool: int, step: float) -> None:
    """Draw the steps at which all in a pool's stages leave, which empties those."""
    stages = path.queue.stages[pool]
    stream: Any = path.draw_stream  # to the samplers, a stream
    while stages.size:
        steps, due = next_leavers(stream, stages.sizes, stages.depth, stages.chance)
        step += steps
        count_staged(path.queue, pool, -int(due))
        add_cohort(launch, path, cause_of(launch.tables, pool), step, int(due))
    stages.sizes[0] = 0.0


@export
def match_pool(launch: Launch, path: Path, pool: int, position: float) -> None:
    """Start or drop stays until a pool has one for each individual, outside a step."""
    lacking = path.counts[launch.tables.pools[pool].species] - path.queue.pools[pool].size
    if lacking < 0:
        drop_from_pool(launch, path, pool, -lacking)
    elif lacking and open_stages(launch, path, pool, position):
        stages = path.queue.stages[pool]
        stream: Any = path.draw_stream
        left = float(lacking)
        soonest = draw_share(stream, left, stages.shares[0])
        add_cohort(launch, path, cause_of(launch.tables, pool), position + 1.0, int(soonest))
        left -= soonest
        count_staged(path.queue, pool, int(left))
        for stage in range(1, int(stages.shape)):
            taken = draw_share(stream, left, stages.shares[stage])
            stages.sizes[stage] += taken
            left -= taken
        stages.sizes[int(stages.shape)] += left
    elif lacking:
        begin_stays(launch, path, pool, position, lacking)


@export
def drop_from_pool(launch: Launch, path: Path, pool: int, count: int) -> None:
    """End the stays of `count` random individuals, in stages or in cohorts."""
    others = path.queue.pools[pool].size
    if launch.tables.pools[pool].staged_draw != NONE:
        stages = path.queue.stages[pool]
        stream: Any = path.draw_stream
        for stage in range(1, stages.depth + 1):
            size = int(stages.sizes[stage])
            others -= size
            if size and count:
                taken = int(hypergeometric(stream, size, others, count))
                stages.sizes[stage] -= taken
                count_staged(path.queue, pool, -taken)
                count -= taken
    if count:
        drop_stays(launch, path, pool, count, others, NONE)


@export
def load_stage(path: Path, pool: int, chance: float, stage: int, size: int) -> None:
    """Take in a saved stage."""
    stages = path.queue.stages[pool]
    stages.chance = chance
    stages.sizes[stage] = size
    stages.depth = max(stages.depth, stage)
    count_staged(path.queue, pool, size)


@export
def save_waits(launch: Launch, path: Path, writes: bool) -> int:
    """Return how many entries a path's cohorts and stages take, and save them if it `writes`."""
    tables = launch.tables
    entries = 0
    for cause in range(tables.channel_count, tables.first_event):
        pool = tables.pool_of_cause[cause]
        is_staged = pool != NONE and tables.pools[pool].staged_draw != NONE
        if not (is_staged and path.queue.stages[pool].size):
            entries += save_cohorts(launch, path, cause, writes)
        elif launch.horizon < launch.saved.private_until:
            entries += save_cohorts(launch, path, cause, writes)
            entries += _save_stages(launch, path.queue.stages[pool], cause, writes)
        else:
            entries += _save_as_cohorts(launch, path, pool, writes)
    return entries


@inline
def _save_stages(launch: Launch, stages: Stages, cause: int, writes: bool) -> int:
    """Save each stage that has anyone, as `save_waits` does."""
    entries = 0
    for stage in range(1, stages.depth + 1):
        if stages.sizes[stage]:
            entries += 1
            if writes:
                save_entry(launch, stages.chance, cause, stage, stages.sizes[stage] - 1)
    return entries


@jit
def _save_as_cohorts(launch: Launch, path: Path, pool: int, writes: bool) -> int:
    """Draw when those in a pool's stages leave, and save them with its cohorts, in order.

    The path is left as it is, so a second call gives the same.
    """
    queue = path.queue
    stages = queue.stages[pool]
    cause = cause_of(launch.tables, pool)
    cohort_list = list_of(launch, path, cause)
    sizes = queue.spare_sizes
    for stage in range(stages.depth + 1):
        sizes[stage] = stages.sizes[stage]
    stream: Any = queue.spare_stream
    for word in range(4):
        stream[word] = path.draw_stream[word]
    stream[0] = mixed(stream[0] + uint64(cause))  # so that each pool has numbers of its own
    staged = stages.size
    now = np.floor(position_of(launch.grid, launch.states.clock[path.row]))
    step = float(cohort_list.passed) if cohort_list.last > cohort_list.passed else now
    place = cohort_list.first
    entries = 0
    steps, leavers = next_leavers(stream, sizes, stages.depth, stages.chance)
    leaving_at = now + steps
    while staged or step < cohort_list.last or place != NONE:
        far_step = math.inf if place == NONE else queue.cohorts[place].step
        step = step + 1.0 if step < cohort_list.last else min(leaving_at, far_step)
        size = 0
        if step == leaving_at:
            size = int(leavers)
            staged -= size
            leaving_at = math.inf
            if staged:
                steps, leavers = next_leavers(stream, sizes, stages.depth, stages.chance)
                leaving_at = step + steps
        if step <= cohort_list.last:
            size += cohort_list.ring[int(step) & queue.near_steps - 1]
        if far_step <= step:
            size += queue.cohorts[place].size
            place = queue.cohorts[place].next
        entries += size > 0
        if size and writes:
            save_cohort(launch, cause, step, size)
    return entries
