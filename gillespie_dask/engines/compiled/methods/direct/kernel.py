"""Gillespie's direct method (J. Phys. Chem. 81:2340, 1977) from tables, one step at a time.

It runs any model, and takes over whatever the lanes leave.
"""

import math

from gillespie_dask.engines.compiled.methods.direct.thinning import between_bounds, bound_total
from gillespie_dask.engines.compiled.stepping.completing import complete
from gillespie_dask.engines.compiled.stepping.delays import save_pending
from gillespie_dask.engines.compiled.stepping.lookahead import next_boundary
from gillespie_dask.engines.compiled.stepping.moves import (
    arrival_time,
    begin,
    blame_fastest,
    draw,
    fire,
    interrupt,
    move_clock,
    stalls,
    sum_propensities,
)
from gillespie_dask.engines.compiled.stepping.states import load_state
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING


@export
def direct_kernel(job: Job, path: Path) -> int:
    """Run every path that has no result yet. Tell whether a pause has left work undone."""
    while not job.paused:
        if path.status == RUNNING:
            direct_step(job, path)
        elif path.is_unsaved:
            save_pending(job, path)
        elif job.next_row == job.size:
            return 0
        else:
            if job.out.termination[job.next_row] == RUNNING:
                load_state(job, path, job.next_row)
                begin(job, path)
            job.next_row += 1
    return job.fault_kind == 0


@export
def direct_step(job: Job, path: Path) -> None:
    tables = job.tables
    if path.next_due <= path.clock:
        complete(job, path, path.box)
        return
    total = bound_total(job, path) if tables.thinned else sum_propensities(job, path)
    if stalls(path.clock, total):
        blame_fastest(job, path, Kind.STALLED, total)
    if path.status != RUNNING:
        return
    wait, pick = draw(job, path) if total > 0 else (0.0, 0.0)
    arrival = arrival_time(tables, path, wait, total)
    boundary = next_boundary(job, path, arrival)
    if boundary <= arrival or arrival > job.horizon or path.status != RUNNING:
        interrupt(job, path, boundary, total > 0)
        return
    move_clock(job, path, arrival)
    target = pick * total
    if target == total:
        target = math.nextafter(total, 0.0)
    if tables.thinned and not tables.keeps_bounds:
        if not (target < sum_propensities(job, path) and path.status == RUNNING):
            return
    elif tables.thinned and not target < path.sums[tables.channel_count - 1]:
        index = between_bounds(job, path, target, total)
        if index != NONE:
            fire(job, path, index, path.box)
        return
    index, span = 0, tables.channel_count
    while span > 1:  # a binary search for the first sum above the target
        half = span >> 1
        index += half * (path.sums[index + half - 1] <= target)
        span -= half
    fire(job, path, index, path.box)
