"""Ends and begins the waits of all the lanes within a step, so that a streak can go on.

Each path keeps its own cohorts and stages. The draws for the stages are made a column at a time.
"""

import math

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import FIXED, due_step
from gillespie_dask.engines.compiled.methods.binomial.columns import (
    CHANCE,
    END,
    EXPOSURE,
    FIRED,
    LENGTH,
    PRESENT,
    THERE,
    TRIALS,
    copy_column,
    fill_column,
)
from gillespie_dask.engines.compiled.methods.binomial.firing.counts import draw_binomials
from gillespie_dask.engines.compiled.methods.binomial.firing.keys import key_draws
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.programs.interpreter import evaluate
from gillespie_dask.engines.compiled.stepping.pending.cohorts import (
    add_cohort,
    begin_stays,
    take_due,
)
from gillespie_dask.engines.compiled.stepping.pending.stages import (
    cause_of,
    count_staged,
    drop_from_pool,
    is_open,
    open_stages,
)
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.intrinsics import select
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import (
    COMPLETION_KEY,
    ENTERING_KEY,
    LEAVING_KEY,
    MOST_IN_STEPS,
    STAGE_KEY,
)

# The departures are over by then, so one of their columns serves for the stages.
_DUE = EXPOSURE


@export
def end_stays(launch: Launch, crowd: Crowd, species: int) -> None:
    """End the stays of those who have just left a species by other reactions."""
    pool = launch.tables.pool_of_species[species]
    sheet = crowd.sheet
    for n in range(crowd.count):
        gone = int(crowd.cells[PRESENT + n] - sheet.values[species * sheet.width + n])
        if gone:
            key_draws(crowd, n, 4 * species + LEAVING_KEY)
            drop_from_pool(launch, crowd.lanes[n].path, pool, gone)


@export
def take_completions(launch: Launch, steps: StepTables, crowd: Crowd, cause: int) -> None:
    """Fill in FIRED with those whose delays or stays end in this step by one cause."""
    cells = crowd.cells
    pool = launch.tables.pool_of_cause[cause]
    fill_column(cells, _DUE, 0.0, crowd.count)
    if pool != NONE and launch.tables.pools[pool].staged_draw != NONE:
        _step_stages(crowd, pool, steps.keys[cause] + COMPLETION_KEY)
    for n in range(crowd.count):
        due = take_due(launch, crowd.lanes[n].path, cause, cells[THERE + n])
        cells[FIRED + n] = cells[_DUE + n] + due


@inline
def _step_stages(crowd: Crowd, pool: int, key: int) -> None:
    """Move the stages of each lane that reaches the grid. Fill in _DUE with those who leave."""
    cells = crowd.cells
    lanes = crowd.lanes
    count = crowd.count
    depth = 0
    for n in range(count):
        stages = lanes[n].path.queue.stages[pool]
        lanes[n].sizes = stages.sizes
        moves = (cells[LENGTH + n] > 0) & (cells[THERE + n] == np.floor(cells[THERE + n]))
        cells[CHANCE + n] = select(moves, stages.chance, 0.0)
        depth = max(depth, select(stages.size > 0, stages.depth, 0))
    for stage in range(1, depth + 1):
        for n in range(count):
            cells[TRIALS + n] = lanes[n].sizes[stage]
        if not draw_binomials(crowd, key + stage * STAGE_KEY):
            continue
        for n in range(count):
            sizes = lanes[n].sizes
            sizes[stage] -= cells[FIRED + n]
            sizes[stage - 1] += cells[FIRED + n]
        if stage == 1:
            copy_column(cells, _DUE, cells, FIRED, count)
            for n in range(count):
                lanes[n].sizes[0] = 0.0
                count_staged(lanes[n].path.queue, pool, -int(cells[FIRED + n]))


@export
def begin_new_stays(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Begin the stays of those who have come in this step, unless those need the paths' counts."""
    tables = launch.tables
    for pool in range(tables.stay_pool_count):
        if tables.pools[pool].staged_draw != NONE:
            _enter_stages(launch, crowd, pool)
        elif steps.has_steady_waits:
            if _has_one_fixed_stay(tables, pool):
                _begin_fixed_stays(launch, crowd, pool)
                continue
            for n in range(crowd.count):
                _begin_cohorts(launch, crowd, n, pool, _newcomers(launch, crowd, n, pool))


@inline
def _newcomers(launch: Launch, crowd: Crowd, n: int, pool: int) -> int:
    """Return how many in a pool's species have no stay yet, or 0 if the path fails in this step."""
    path = crowd.lanes[n].path
    count = crowd.sheet.values[launch.tables.pools[pool].species * crowd.sheet.width + n]
    if path.status != RUNNING or count >= MOST_IN_STEPS:
        return 0
    return int(count) - path.queue.pools[pool].size


@inline
def _begin_cohorts(launch: Launch, crowd: Crowd, n: int, pool: int, newcomers: int) -> None:
    """Put the newcomers of lane `n` into cohorts."""
    if newcomers:
        path = crowd.lanes[n].path
        path.clock = crowd.cells[END + n]  # for the message, should a wait be invalid
        key_draws(crowd, n, 4 * launch.tables.pools[pool].species + ENTERING_KEY)
        begin_stays(launch, path, pool, crowd.cells[THERE + n], newcomers)


@inline
def _has_one_fixed_stay(tables: Tables, pool: int) -> bool:
    """Return True if a pool has only one kind of stay, which has no draw."""
    row = tables.pools[pool]
    law = tables.drawn_values[tables.stays[row.stays_start].duration].law
    return row.stays_stop == row.stays_start + 1 and law == FIXED


@inline
def _begin_fixed_stays(launch: Launch, crowd: Crowd, pool: int) -> None:
    """Do what `_begin_cohorts` would in every lane. Most lanes' cohorts are due at one step."""
    tables = launch.tables
    stay = tables.stays[tables.pools[pool].stays_start]
    program = tables.drawn_values[stay.duration].program
    start = wait = step = math.nan
    for n in range(crowd.count):
        path = crowd.lanes[n].path
        newcomers = _newcomers(launch, crowd, n, pool)
        wait_in_lane = evaluate(tables, path, program)
        if wait_in_lane != wait or crowd.cells[THERE + n] != start:
            if not 0 <= wait_in_lane < math.inf:
                _begin_cohorts(launch, crowd, n, pool, newcomers)  # which reports it
                continue
            wait = wait_in_lane
            start = crowd.cells[THERE + n]
            step = due_step(start, wait, launch.grid.dt)
        add_cohort(launch, path, stay.cause, step, newcomers)


@inline
def _enter_stages(launch: Launch, crowd: Crowd, pool: int) -> None:
    """Share each lane's newcomers out among the stages, from stage 0 up."""
    tables = launch.tables
    cells = crowd.cells
    lanes = crowd.lanes
    count = crowd.count
    key = 4 * tables.pools[pool].species + ENTERING_KEY
    most_stages = 0
    for n in range(count):
        path = lanes[n].path
        newcomers = _newcomers(launch, crowd, n, pool)
        there = cells[THERE + n]
        if not (is_open(tables, path, pool) & (there == np.floor(there))) and newcomers:
            key_draws(crowd, n, key)
            if not open_stages(launch, path, pool, there):
                _begin_cohorts(launch, crowd, n, pool, newcomers)
                newcomers = 0
        stages = path.queue.stages[pool]
        lanes[n].sizes = stages.sizes
        lanes[n].shares = stages.shares
        cells[TRIALS + n] = newcomers
        count_staged(path.queue, pool, newcomers)
        most_stages = max(most_stages, select(newcomers > 0, stages.depth, 0))
    for stage in range(most_stages):
        for n in range(count):
            cells[CHANCE + n] = lanes[n].shares[stage]
        if not draw_binomials(crowd, key + (stage + 1) * STAGE_KEY):
            continue
        for n in range(count):
            cells[TRIALS + n] -= cells[FIRED + n]
            lanes[n].sizes[stage] += cells[FIRED + n]
        if stage == 0:
            _make_soonest_due(launch, crowd, pool)
    for n in range(count):
        lanes[n].sizes[most_stages] += cells[TRIALS + n]


@jit
def _make_soonest_due(launch: Launch, crowd: Crowd, pool: int) -> None:
    """Turn each lane's stage 0 into a cohort that is due at the next step."""
    for n in range(crowd.count):
        soonest = int(crowd.cells[FIRED + n])
        if soonest:
            path = crowd.lanes[n].path
            crowd.lanes[n].sizes[0] = 0.0
            count_staged(path.queue, pool, -soonest)
            next_step = crowd.cells[THERE + n] + 1.0
            add_cohort(launch, path, cause_of(launch.tables, pool), next_step, soonest)
