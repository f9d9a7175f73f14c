"""Binomial steps, as in pomp and odin. `reference/binomial.py` is the readable definition."""

import math

import numpy as np
from numpy import uint64

from gillespie_dask.engines.compiled.methods.binomial.columns import LENGTH
from gillespie_dask.engines.compiled.methods.binomial.cuts import find_crossing
from gillespie_dask.engines.compiled.methods.binomial.draws import take_step
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables, Walk
from gillespie_dask.engines.compiled.stepping.bulk import check_counts, mixed
from gillespie_dask.engines.compiled.stepping.changes import is_marked
from gillespie_dask.engines.compiled.stepping.completing import complete
from gillespie_dask.engines.compiled.stepping.crossings import count_crossing
from gillespie_dask.engines.compiled.stepping.delays import save_pending
from gillespie_dask.engines.compiled.stepping.grid import position_of, time_at
from gillespie_dask.engines.compiled.stepping.moves import (
    begin,
    follow_timetable,
    interrupt,
    pass_breakpoint,
    work_out_rates,
)
from gillespie_dask.engines.compiled.stepping.recording import (
    after,
    cut_short,
    sample_before,
    set_time,
)
from gillespie_dask.engines.compiled.stepping.states import finish, load_state
from gillespie_dask.engines.compiled.structures import FAILED, Job, Path
from gillespie_dask.jit.intrinsics import bits_of, call_kernel, likely
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import A_BREAKPOINT
from gillespie_dask.problem.results.outputs import HORIZON, RUNNING, TRUNCATED
from gillespie_dask.problem.rules import DEPARTURE_TALLIES, LEFT, SLIVER, TINY_STEP

RATES = -1  # the `task` that asks the generated code for the rates; any other is an event


@export
def binomial_kernel(job: Job, steps: StepTables, crowd: Crowd) -> int:
    """Run every path. Tell whether a pause has left work undone."""
    lanes, found = crowd.lanes, crowd.scratch
    while not (job.paused or job.fault_kind):
        ready, is_busy, crowd.count = 0, False, 0
        for n in range(crowd.size):
            path = crowd.paths[n]
            if not likely(path.status == RUNNING):
                is_busy |= _replace(job, steps, crowd, n)
            elif path.next_due <= path.clock:
                complete(job, path, path.box)
                is_busy = True
            else:
                if job.times[path.next_sample] <= path.clock:
                    sample_before(job, path, after(path.clock))
                lanes[ready].path = path
                lanes[ready].walk = crowd.walks[n]
                ready += 1
        if not (is_busy or ready):
            return 0
        for n in range(ready):
            path, found[n] = lanes[n].path, -1
            if steps.generated:
                found[n] = call_kernel(steps.generated, (RATES, job, path))
        for n in range(ready):
            path = lanes[n].path
            can_fire = found[n] > 0 if likely(found[n] >= 0) else work_out_rates(job, path) > 0
            is_active = can_fire | (path.queue.cohort_count > 0)
            _plan_step(job, path, lanes[n].walk, steps, crowd, is_active)
        if crowd.count:
            take_step(job, steps, crowd)
        for n in range(crowd.count):
            _arrive(job, lanes[n].path, steps, False)
    return job.fault_kind == 0


@jit
def _replace(job: Job, steps: StepTables, crowd: Crowd, place: int) -> bool:
    """Save an ended path's queue, or load the next path in its place. Tell whether it did."""
    path = crowd.paths[place]
    walk = crowd.walks[place]
    if walk.is_unreported:
        _report_departures(job, steps, crowd, path, walk)
    if path.is_unsaved:
        save_pending(job, path)
    elif job.next_row < job.size:
        load_state(job, path, job.next_row)
        job.next_row += 1
        walk.anchor = math.nan
        walk.searched_until = -math.inf
        walk.is_unreported = crowd.keeps_departures
        check_counts(job, path)
        if path.status == RUNNING:
            begin(job, path)
    else:
        return False
    return True


@jit
def _report_departures(job: Job, steps: StepTables, crowd: Crowd, path: Path, walk: Walk) -> None:
    """Move an ended path's tallies to the bank. One that failed may be run again, and adds none."""
    walk.is_unreported = 0
    for place in range(steps.departure_count):
        first = DEPARTURE_TALLIES * place
        if walk.tallies[first + LEFT]:
            cell = path.row * job.tables.species_count + steps.departures[place].species
            for n in range(DEPARTURE_TALLIES):
                if path.status != FAILED:
                    crowd.departures[DEPARTURE_TALLIES * cell + n] += walk.tallies[first + n]
                walk.tallies[first + n] = 0.0


@inline
def _plan_step(
    job: Job, path: Path, walk: Walk, steps: StepTables, crowd: Crowd, is_active: bool
) -> None:
    """Put the path in a lane if something can happen in its next step. Else move it on."""
    grid, clock = job.grid, path.clock
    if path.status != RUNNING or clock >= job.horizon:
        _end(job, path, is_active)
        return
    end = min(job.change_times[path.next_change], path.next_due, job.times[path.next_sample])
    if not likely(clock == crowd.clock):  # most lanes keep in step with one another
        crowd.clock = clock
        crowd.here = position_of(grid, clock)
        crowd.there = np.floor(crowd.here) + 1
        crowd.on_grid = time_at(grid, crowd.there)
    here, there, on_grid = crowd.here, crowd.there, crowd.on_grid
    is_stepping = is_active or job.tables.thinned != 0
    if job.tables.watched_count:
        if job.tables.watched_reads_state or math.isnan(path.crossing):
            find_crossing(job, path, walk, steps, crowd, min(end, on_grid) if is_stepping else end)
            if path.status != RUNNING:
                return
        end = min(end, path.crossing)
    if end >= on_grid and is_stepping:
        end = on_grid
    else:
        there = position_of(grid, end)
        if not steps.are_plain and there - here <= SLIVER * (abs(end) * grid.per_unit + abs(there)):
            there = here
    if not likely(is_active & (there > here)):
        path.last_active = end if is_active or path.next_due < math.inf else path.last_active
        path.clock = end
        set_time(job.tables, path, end)
        is_tiny = math.nextafter(end, -math.inf) - clock <= TINY_STEP * (abs(end) + TINY_STEP)
        _arrive(job, path, steps, is_tiny)
        return
    lane, crowd.cells[LENGTH + crowd.count] = crowd.lanes[crowd.count], (there - here) * grid.dt
    lane.path, lane.rates, lane.counts = path, path.sums, path.counts
    lane.there, lane.end, crowd.count = there, end, crowd.count + 1
    lane.walk = walk
    lane.tallies = walk.tallies
    if likely(here == np.floor(here)) or steps.are_plain:
        lane.base = mixed(path.stream[0] ^ uint64(bits_of(here))) + path.stream[3]
    else:
        lane.base = _piece_word(job, path, walk, here) + path.stream[3]
    lane.events_high, lane.events_low = path.draw_stream[0], path.draw_stream[1]


@jit
def _piece_word(job: Job, path: Path, walk: Walk, here: float) -> Word:
    """Key a piece of a cut step by its number, since another machine may round its time otherwise.

    Pieces are counted from the last grid point, or from the state's own time if that is later.
    """
    anchor = max(np.floor(here), position_of(job.grid, job.states.clock[path.row]))
    word = mixed(path.stream[0] ^ uint64(bits_of(anchor)))
    if here == anchor:
        return word
    walk.pieces = walk.pieces + 1 if anchor == walk.anchor else 1
    walk.anchor = anchor
    return mixed(word + uint64(walk.pieces))


@jit
def _end(job: Job, path: Path, is_active: bool) -> None:
    if is_active and path.status == RUNNING:
        path.last_active = job.horizon
        finish(job, path, HORIZON, job.horizon, job.horizon)
    else:
        interrupt(job, path, math.inf, False)


@inline
def _arrive(job: Job, path: Path, steps: StepTables, is_tiny: bool) -> None:
    """Do all that happens at the end of a step. A tiny one has hardly moved the clock."""
    tables = job.tables
    is_crossing = path.crossing <= path.clock
    if is_crossing:
        count_crossing(job, path, is_tiny)
    is_due = job.change_times[path.next_change] <= path.clock
    if is_crossing | steps.observes_time:
        pass_breakpoint(job, path, A_BREAKPOINT)
    elif is_due | is_marked(tables, path) | path.stops:
        follow_timetable(job, path, A_BREAKPOINT)  # no condition on time has changed
    if path.event_count >= tables.max_events and path.status == RUNNING:
        cut_short(job, path, TRUNCATED)
