"""Takes a *streak* of steps, during which the lanes' counts stay in the columns of the sheet.

A lane *rests*, with steps of length 0, once its path needs anything but a whole step: an output, a
cut or an event, or it can no longer fire. The streak ends when half of them rest.
"""

import math

from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ACTIVITY,
    END,
    LENGTH,
    LIMIT,
    NEXT_END,
    THERE,
    copy_column,
)
from gillespie_dask.engines.compiled.methods.binomial.firing.draws import step_word, take_step
from gillespie_dask.engines.compiled.methods.binomial.firing.path_work import finish_steps
from gillespie_dask.engines.compiled.methods.binomial.firing.waits import begin_new_stays
from gillespie_dask.engines.compiled.methods.binomial.sheet import fill_rates
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.stepping.bulk import time_at
from gillespie_dask.engines.compiled.stepping.moves import work_out_rates
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.intrinsics import select
from gillespie_dask.jit.units import export, inline


@export
def load_sheet(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Fill the sheet from the lanes' paths. An invalid propensity fails its path."""
    sheet = crowd.sheet
    width = sheet.width
    for n in range(crowd.count):
        _load_lane(launch.tables, steps, crowd, n)
    fill_rates(launch.tables, crowd)
    for n in range(crowd.count):
        if not crowd.cells[ACTIVITY + n] < math.inf:  # more care may yet give valid rates
            path = crowd.lanes[n].path
            crowd.cells[ACTIVITY + n] = work_out_rates(launch, path)
            for index in range(launch.tables.channel_count):
                sheet.rates[index * width + n] = path.sums[index]


@inline
def _load_lane(tables: Tables, steps: StepTables, crowd: Crowd, n: int) -> None:
    """Copy a path's slots into the sheet: all of them, or what has changed since it was there."""
    sheet = crowd.sheet
    values = sheet.values
    width = sheet.width
    lane = crowd.lanes[n]
    path = lane.path
    of_path = path.values
    for species in range(tables.species_count):
        values[species * width + n] = of_path[species]
    values[tables.time * width + n] = of_path[tables.time]
    for place in range(path.changed_count):
        slot = path.changed[place]
        values[slot * width + n] = of_path[slot]
        path.is_changed[slot] = 0
    path.changed_count = 0
    if lane.loaded != lane.journey.load or not lane.loaded:
        sheet.loads += 1
        lane.loaded = lane.journey.load = sheet.loads
        for place in range(steps.input_count):
            slot = steps.inputs[place]
            values[slot * width + n] = of_path[slot]


@export
def take_streak(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Take the step that is planned and as many more as may follow. Then update the paths."""
    may_go_on = steps.allows_streaks and launch.log_capacity == NONE
    while True:
        counts_fit = take_step(launch, steps, crowd)
        if launch.tables.stay_pool_count:
            begin_new_stays(launch, steps, crowd)
        is_halted = launch.paused or launch.fault_kind
        if is_halted or not (may_go_on and counts_fit and _plan_next(launch, crowd)):
            break
    finish_steps(launch, steps, crowd)


@inline
def _plan_next(launch: Launch, crowd: Crowd) -> bool:
    """Set up a whole step in each lane that can take one. Return False if too few can."""
    cells = crowd.cells
    sheet = crowd.sheet
    grid = launch.grid
    count = crowd.count
    copy_column(sheet.values, launch.tables.time * sheet.width, cells, END, count)
    moving = 0
    for n in range(count):
        cells[NEXT_END + n] = time_at(grid, cells[THERE + n] + 1.0)
        moving += cells[NEXT_END + n] <= cells[LIMIT + n]
    if 2 * moving <= count:
        return False
    fill_rates(launch.tables, crowd)
    if launch.tables.has_queue:
        for n in range(count):
            cells[ACTIVITY + n] += crowd.lanes[n].path.queue.cohort_count
    moving = invalid = 0
    dt = grid.dt
    for n in range(count):
        moves = (cells[NEXT_END + n] <= cells[LIMIT + n]) & (cells[ACTIVITY + n] > 0)
        cells[LENGTH + n] = select(moves, dt, 0.0)
        moving += moves
        invalid += not cells[ACTIVITY + n] < math.inf
    if invalid or 2 * moving <= count:
        return False
    for n in range(count):
        stream = crowd.lanes[n].path.stream
        sheet.bases[n] = step_word(stream[0], cells[THERE + n]) + stream[3]
    for n in range(count):
        moves = cells[LENGTH + n] > 0
        cells[THERE + n] += select(moves, 1.0, 0.0)
        cells[END + n] = select(moves, cells[NEXT_END + n], cells[END + n])
    return True
