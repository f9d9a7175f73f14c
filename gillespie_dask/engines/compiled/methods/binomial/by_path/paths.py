"""Binomial steps path by path, for whatever cannot march. Each has its own clock and events."""

import math

import numpy as np
from numpy import uint64

from gillespie_dask.engines.compiled.methods.binomial.by_path.streaks import load_sheet, take_streak
from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ACTIVITY,
    END,
    LENGTH,
    LIMIT,
    THERE,
)
from gillespie_dask.engines.compiled.methods.binomial.cuts import find_crossing
from gillespie_dask.engines.compiled.methods.binomial.firing.draws import step_word
from gillespie_dask.engines.compiled.methods.binomial.sheet import VARIED
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, Journey, StepTables
from gillespie_dask.engines.compiled.stepping.bulk import check_counts, mixed, position_of, time_at
from gillespie_dask.engines.compiled.stepping.changes import is_marked
from gillespie_dask.engines.compiled.stepping.completing import complete
from gillespie_dask.engines.compiled.stepping.crossings import count_crossing
from gillespie_dask.engines.compiled.stepping.moves import (
    begin,
    follow_timetable,
    interrupt,
    pass_breakpoint,
)
from gillespie_dask.engines.compiled.stepping.pending.delays import save_pending
from gillespie_dask.engines.compiled.stepping.recording import (
    after,
    cut_short,
    fail,
    sample_before,
    set_time,
)
from gillespie_dask.engines.compiled.stepping.states import finish, load_state
from gillespie_dask.engines.compiled.structures import FAILED, Launch, Path
from gillespie_dask.jit.intrinsics import likely
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.results.outputs import HORIZON, RUNNING, TRUNCATED
from gillespie_dask.problem.rules import DEPARTURE_SUMS, LEFT, MAX_PENDING, SLIVER, TINY_STEP


@export
def step_paths(launch: Launch, steps: StepTables, crowd: Crowd) -> int:
    """Run every path. Return 1 if a pause has left work undone."""
    lanes = crowd.lanes
    for n in range(crowd.size):
        lanes[n].loaded = 0  # the paths may have changed in any way since the last call
    crowd.sheet.spans[launch.tables.time] = VARIED
    for place in range(steps.input_count):
        crowd.sheet.spans[steps.inputs[place]] = VARIED
    while not (launch.paused or launch.fault_kind):
        ready = 0
        is_busy = False
        for n in range(crowd.size):
            path = crowd.paths[n]
            if not likely(path.status == RUNNING):
                is_busy |= _replace(launch, steps, crowd, n)
            elif path.next_due <= path.clock:
                complete(launch, path, path.box)
                is_busy = True
            else:
                if launch.times[path.next_sample] <= path.clock:
                    sample_before(launch, path, after(path.clock))
                lanes[ready].path = path
                lanes[ready].journey = crowd.journeys[n]
                ready += 1
            if launch.fault_kind:  # which may be mended, so no other path must suffer from it
                return 0
        if not (is_busy or ready):
            return 0
        if not ready:
            continue
        crowd.count = ready
        load_sheet(launch, steps, crowd)
        crowd.count = 0
        for n in range(ready):
            path = lanes[n].path
            is_active = (crowd.cells[ACTIVITY + n] > 0) | (path.queue.cohort_count > 0)
            _plan_step(launch, path, lanes[n].journey, steps, crowd, is_active)
        if not crowd.count:
            continue
        if crowd.count < ready:  # the lanes have closed ranks
            load_sheet(launch, steps, crowd)
        take_streak(launch, steps, crowd)
        for n in range(crowd.count):
            _arrive(launch, lanes[n].path, steps, False)
    return launch.fault_kind == 0


@jit
def _replace(launch: Launch, steps: StepTables, crowd: Crowd, place: int) -> bool:
    """Save an ended path's queue, or load the next path in its place. Tell whether it did."""
    path = crowd.paths[place]
    journey = crowd.journeys[place]
    if path.queue.lacks_room:  # another path's fault hid this one's, and has been forgiven
        fail(launch, path, Kind.QUEUE_FULL, path.queue.capacity, 0.0)
        path.queue.lacks_room = path.queue.capacity < MAX_PENDING
        return True
    journey.is_under_way = 0
    if journey.is_unreported:
        _report_departures(launch, steps, crowd, path, journey)
    if path.is_unsaved:
        save_pending(launch, path)
    elif journey.starts_again or launch.next_row < launch.size:
        if journey.starts_again:
            load_state(launch, path, path.row)
        else:
            load_state(launch, path, launch.next_row)
            launch.next_row += 1
        journey.starts_again = 0
        journey.is_under_way = 1
        journey.anchor = math.nan
        journey.searched_until = -math.inf
        journey.is_unreported = crowd.keeps_departures
        check_counts(launch, path)
        if path.status == RUNNING:
            begin(launch, path)
    else:
        return False
    return True


@jit
def _report_departures(
    launch: Launch, steps: StepTables, crowd: Crowd, path: Path, journey: Journey
) -> None:
    """Move an ended path's sums to the bank. One that failed may be run again, and adds none."""
    journey.is_unreported = 0
    for place in range(steps.departure_count):
        first = DEPARTURE_SUMS * place
        if journey.sums[first + LEFT]:
            cell = path.row * launch.tables.species_count + steps.departures[place].species
            for n in range(DEPARTURE_SUMS):
                if path.status != FAILED:
                    crowd.departures[DEPARTURE_SUMS * cell + n] += journey.sums[first + n]
                journey.sums[first + n] = 0.0


@inline
def _plan_step(
    launch: Launch, path: Path, journey: Journey, steps: StepTables, crowd: Crowd, is_active: bool
) -> None:
    """Put the path in a lane if something can happen in its next step. Else move it on."""
    grid = launch.grid
    clock = path.clock
    if path.status != RUNNING or clock >= launch.horizon:
        _end(launch, path, is_active)
        return
    end = min(launch.change_times[path.next_change], path.next_due, launch.times[path.next_sample])
    if not likely(clock == crowd.clock):  # most lanes keep in step with one another
        crowd.clock = clock
        crowd.here = position_of(grid, clock)
        crowd.there = np.floor(crowd.here) + 1
        crowd.on_grid = time_at(grid, crowd.there)
    here = crowd.here
    there = crowd.there
    on_grid = crowd.on_grid
    is_stepping = is_active or launch.tables.thinned != 0
    if launch.tables.watched_count:
        if launch.tables.watched_reads_state or math.isnan(path.crossing):
            until = min(end, on_grid) if is_stepping else end
            find_crossing(launch, path, journey, steps, crowd, until)
            if path.status != RUNNING:
                return
        end = min(end, path.crossing)
    crowd.cells[LIMIT + crowd.count] = end
    if end >= on_grid and is_stepping:
        end = on_grid
    else:
        there = position_of(grid, end)
        if not steps.are_plain and there - here <= SLIVER * (abs(end) * grid.per_unit + abs(there)):
            there = here
    if not likely(is_active & (there > here)):
        if is_active or path.next_due < math.inf:
            path.last_active = end
        path.clock = end
        set_time(launch.tables, path, end)
        is_tiny = math.nextafter(end, -math.inf) - clock <= TINY_STEP * (abs(end) + TINY_STEP)
        _arrive(launch, path, steps, is_tiny)
        return
    lane = crowd.lanes[crowd.count]
    crowd.cells[LENGTH + crowd.count] = (there - here) * grid.dt
    lane.path = path
    crowd.cells[THERE + crowd.count] = there
    crowd.cells[END + crowd.count] = end
    lane.journey = journey
    if likely(here == np.floor(here)) or steps.are_plain:
        word = step_word(path.stream[0], here)
    else:
        word = _piece_word(launch, path, journey, here)
    crowd.sheet.bases[crowd.count] = word + path.stream[3]
    crowd.count += 1
    lane.events_high = path.draw_stream[0]
    lane.events_low = path.draw_stream[1]


@jit
def _piece_word(launch: Launch, path: Path, journey: Journey, here: float) -> Word:
    """Key a piece of a cut step by its number, since another machine may round its time otherwise.

    Pieces are counted from the last grid point, or from the state's own time if that is later.
    """
    anchor = max(np.floor(here), position_of(launch.grid, launch.states.clock[path.row]))
    word = step_word(path.stream[0], anchor)
    if here == anchor:
        return word
    journey.pieces = journey.pieces + 1 if anchor == journey.anchor else 1
    journey.anchor = anchor
    return mixed(word + uint64(journey.pieces))


@jit
def _end(launch: Launch, path: Path, is_active: bool) -> None:
    """End a path that has reached the horizon, unless it has failed."""
    if is_active and path.status == RUNNING:
        path.last_active = launch.horizon
        finish(launch, path, HORIZON, launch.horizon, launch.horizon)
    else:
        interrupt(launch, path, math.inf, False)


@inline
def _arrive(launch: Launch, path: Path, steps: StepTables, is_tiny: bool) -> None:
    """Do all that happens at the end of a step. A tiny one has hardly moved the clock."""
    tables = launch.tables
    is_crossing = path.crossing <= path.clock
    if is_crossing:
        count_crossing(launch, path, is_tiny)
    is_due = launch.change_times[path.next_change] <= path.clock
    if is_crossing | steps.observes_time:
        pass_breakpoint(launch, path, A_BREAKPOINT)
    elif is_due | is_marked(tables, path) | path.stops:
        follow_timetable(launch, path, A_BREAKPOINT)  # no condition on time has changed
    if path.event_count >= tables.max_events and path.status == RUNNING:
        cut_short(launch, path, TRUNCATED)
