"""Takes some rows of the bank to the horizon in a *march*, in which all lanes share one clock.

Nothing is then done path by path, so a filter's halts and an event at every step cost little. A
march handles only what is usual. On a fault, an invalid rate, or lanes that would part, it is
*given up*: the bank still has the first states, and `paths.py` begins again from those.

The crowd's first path is the *scout*. It holds the marks of the dependents, and looks ahead for the
changes of conditions on time.
"""

import math

import numpy as np
from numpy import uint64

from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ACTIVITY,
    LAST_ACTIVE,
    LENGTH,
    MOST_LANES,
    as_vectors,
    fill_column,
)
from gillespie_dask.engines.compiled.methods.binomial.cuts import find_crossing
from gillespie_dask.engines.compiled.methods.binomial.firing.draws import step_word, take_step
from gillespie_dask.engines.compiled.methods.binomial.marching.events import follow_timetable
from gillespie_dask.engines.compiled.methods.binomial.marching.rows import (
    forget_rows,
    load_rows,
    sample_rows,
    save_rows,
)
from gillespie_dask.engines.compiled.methods.binomial.sheet import fill_rates, set_alike, value_in
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.stepping.bulk import mixed, position_of, time_at
from gillespie_dask.engines.compiled.stepping.changes import mark_readers
from gillespie_dask.engines.compiled.stepping.crossings import count_crossing
from gillespie_dask.engines.compiled.stepping.recording import set_time
from gillespie_dask.engines.compiled.structures import FAILED, Launch
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.jit.vectors import WIDTH, select
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import SLIVER, TINY_STEP

# A lane in which nothing can fire still costs something, but path by path it skips its steps.
_FIRST_PATIENCE = 256  # idle steps for each lane
_PATIENCE_PER_STEP = 4  # that an active lane earns


@export
def take_marches(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """March the launch's rows, until all are done, it is paused or a march is given up."""
    march = crowd.march
    while launch.next_row < launch.size and not (launch.paused or march.is_given_up):
        if march.is_under_way:
            _move_on(launch, steps, crowd)
        else:
            _set_out(launch, steps, crowd)
    if march.is_given_up:
        forget_rows(launch, steps, crowd)
        scout = crowd.paths
        if scout.status == FAILED and launch.fault_kind:  # its own path will meet that again
            launch.fault_kind = 0
        scout.status = FAILED  # so that its place is free
        scout.has_constants = march.has_constants = march.is_under_way = 0


@inline
def _set_out(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Begin a march with the next rows, and take them through all that happens at the start."""
    march = crowd.march
    scout = crowd.paths
    scout.status = RUNNING
    scout.crossings = scout.tiny_crossings = 0
    crowd.journeys.searched_until = -math.inf
    march.is_under_way = 1
    march.anchor = math.nan
    load_rows(launch, crowd)
    march.patience = _FIRST_PATIENCE * crowd.count
    if not march.is_given_up:
        follow_timetable(launch, crowd)


@inline
def _move_on(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Take the lanes to the next point of the grid or the next cut, or end them at the horizon."""
    tables = launch.tables
    grid = launch.grid
    march = crowd.march
    clock = march.clock
    fill_rates(tables, crowd)
    active = _count_active(crowd)
    if active == NONE:
        march.is_given_up = 1
        return
    while launch.times[march.next_sample] <= clock:
        sample_rows(launch, steps, crowd)
    if clock >= launch.horizon:
        save_rows(launch, steps, crowd)
        launch.next_row += crowd.count
        march.is_under_way = 0
        return

    crossing = _next_crossing(launch, steps, crowd) if tables.watched_count else math.inf
    end = min(launch.change_times[march.next_change], launch.times[march.next_sample], crossing)
    here = position_of(grid, clock)
    there = np.floor(here) + 1
    on_grid = time_at(grid, there)
    if end > on_grid and not tables.thinned:
        march.patience += _PATIENCE_PER_STEP * active - (crowd.count - active) if active else 0
        march.is_given_up |= march.patience < 0
    if end >= on_grid and (active or tables.thinned):
        end = on_grid
    else:
        there = position_of(grid, end)
        if there - here <= SLIVER * (abs(end) * grid.per_unit + abs(there)):
            there = here
    if active == crowd.count:
        fill_column(crowd.cells, LAST_ACTIVE, end, crowd.count)
    elif active:
        _note_activity(crowd, end)
    if active and there > here:
        fill_column(crowd.cells, LENGTH, (there - here) * grid.dt, crowd.count)
        _key_step(launch, crowd, here)
        march.is_given_up |= not take_step(launch, steps, crowd)
    if march.is_given_up:
        return

    march.clock = end
    set_alike(crowd.sheet, tables.time, end)
    if crossing <= end:
        _cross(launch, crowd, clock)
    if crossing <= end or launch.change_times[march.next_change] <= end:
        follow_timetable(launch, crowd)


@inline
def _count_active(crowd: Crowd) -> int:
    """Return the number of lanes in which something can fire, or NONE if a rate is invalid."""
    cells = crowd.cells
    active = valid = 0
    for n in range(crowd.count):
        active += cells[ACTIVITY + n] > 0
        valid += cells[ACTIVITY + n] < math.inf
    return active if valid == crowd.count else NONE


@inline
def _note_activity(crowd: Crowd, end: float) -> None:
    cells = as_vectors(crowd.cells)
    for n in range(0, crowd.count, WIDTH):
        cells[LAST_ACTIVE + n] = select(cells[ACTIVITY + n] > 0.0, end, cells[LAST_ACTIVE + n])


@inline
def _key_step(launch: Launch, crowd: Crowd, here: float) -> None:
    """Fill in the sheet's `bases` for a step from this position, as `paths.py` would."""
    march = crowd.march
    bases = crowd.sheet.bases
    words = march.step_words
    count = crowd.count
    anchor = max(np.floor(here), position_of(launch.grid, launch.states.clock[march.first_row]))
    if here == anchor:
        for first in range(0, count, 8):  # in runs that the compiler writes out
            for n in range(first, first + 8):
                bases[n] = step_word(words[n], here) + words[MOST_LANES + n]
        return
    for n in range(count):
        earlier = march.pieces[n] if anchor == march.anchor else uint64(0)
        march.pieces[n] = earlier + uint64(crowd.cells[ACTIVITY + n] > 0)
        bases[n] = mixed(step_word(words[n], anchor) + march.pieces[n]) + words[MOST_LANES + n]
    march.anchor = anchor


@jit
def _next_crossing(launch: Launch, steps: StepTables, crowd: Crowd) -> float:
    """Return when a condition on time next changes, which must be the same in all lanes."""
    march = crowd.march
    scout = crowd.paths
    for place in range(steps.time_input_count):
        slot = steps.time_inputs[place]
        scout.values[slot] = value_in(crowd.sheet, slot, 0)
        if crowd.sheet.spans[slot]:
            march.is_given_up = 1
            return math.inf
    scout.clock = march.clock
    scout.next_change = march.next_change
    set_time(launch.tables, scout, march.clock)
    find_crossing(launch, scout, crowd.journeys, steps, crowd, launch.horizon)
    march.is_given_up |= scout.status != RUNNING
    return float(scout.crossing)


@jit
def _cross(launch: Launch, crowd: Crowd, start: float) -> None:
    """Count the change of a condition on time, after a move from `start`, and mark its readers."""
    scout = crowd.paths
    end = crowd.march.clock
    set_time(launch.tables, scout, end)
    is_tiny = math.nextafter(end, -math.inf) - start <= TINY_STEP * (abs(end) + TINY_STEP)
    count_crossing(launch, scout, is_tiny)
    crowd.march.is_given_up |= scout.status != RUNNING
    mark_readers(launch.tables, scout, launch.tables.time)
