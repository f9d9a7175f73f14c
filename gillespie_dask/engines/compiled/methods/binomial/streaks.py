"""Takes a *streak* of steps, during which the lanes' counts stay in the columns of the sheet.

A lane *rests*, with steps of length 0, once its path needs anything but a whole step: an output, a
cut or an event that is not quiet, or it can no longer fire. The streak ends when half of them rest.
"""

import math

from numpy import uint64

from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ACTIVITY,
    END,
    LENGTH,
    LIMIT,
    NEXT_END,
    THERE,
)
from gillespie_dask.engines.compiled.methods.binomial.draws import (
    finish_step,
    store_counts,
    take_step,
)
from gillespie_dask.engines.compiled.methods.binomial.events import fire_quiet_event
from gillespie_dask.engines.compiled.methods.binomial.quantiles import clear_lanes
from gillespie_dask.engines.compiled.methods.binomial.sheet import (
    copy_column,
    fill_rates,
)
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.stepping.bulk import mixed, time_at
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import bits_of, select
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, inline
from gillespie_dask.problem.rules import MOST_IN_STEPS


@export
def take_streak(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Take the step that is planned and as many more as may follow. Then update the paths."""
    may_go_on = steps.allows_streaks and launch.log_capacity == NONE
    clear_lanes(crowd.cells, crowd.count, crowd.last_count)
    crowd.last_count = crowd.count
    while True:
        take_step(launch, steps, crowd)
        counts_fit = _add_arrivals(launch, crowd)
        if not (
            may_go_on and counts_fit and not launch.paused and _plan_next(launch, steps, crowd)
        ):
            break
    for n in range(crowd.count):
        store_counts(launch, crowd, n)
        finish_step(launch, steps, crowd, n)


@inline
def _add_arrivals(launch: Launch, crowd: Crowd) -> bool:
    """Add the step's products to the counts. Return False if a count has grown too large."""
    sheet = crowd.sheet
    values = sheet.values
    arrivals = sheet.arrivals
    too_large = 0
    for cell in range(launch.tables.species_count * sheet.width):
        values[cell] += arrivals[cell]
        arrivals[cell] = 0.0
        too_large += values[cell] >= float(MOST_IN_STEPS)
    return too_large == 0


@inline
def _plan_next(launch: Launch, steps: StepTables, crowd: Crowd) -> bool:
    """Set up a whole step in each lane that can take one. Return False if too few can."""
    cells = crowd.cells
    sheet = crowd.sheet
    grid = launch.grid
    count = crowd.count
    copy_column(sheet.values, launch.tables.time * sheet.width, cells, END, count)
    if steps.output_count and _most_are_at_limits(crowd):
        sheet.epoch += 1
        if not fire_quiet_event(launch, steps, crowd):
            return False
    moving = 0
    for n in range(count):
        cells[NEXT_END + n] = time_at(grid, cells[THERE + n] + 1.0)
        moving += cells[NEXT_END + n] <= cells[LIMIT + n]
    if 2 * moving <= count:
        return False
    fill_rates(launch.tables, crowd)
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
        lane = crowd.lanes[n]
        lane.base = step_word(lane.path, cells[THERE + n]) + lane.path.stream[3]
    for n in range(count):
        moves = cells[LENGTH + n] > 0
        cells[THERE + n] += select(moves, 1.0, 0.0)
        cells[END + n] = select(moves, cells[NEXT_END + n], cells[END + n])
    return True


@inline
def _most_are_at_limits(crowd: Crowd) -> bool:
    waiting = 0
    for n in range(crowd.count):
        waiting += crowd.cells[END + n] >= crowd.cells[LIMIT + n]
    return 2 * waiting >= crowd.count


@inline
def step_word(path: Path, position: float) -> Word:
    """Return the word that keys a path's step from this position on the grid."""
    return mixed(path.stream[0] ^ uint64(bits_of(position)))
