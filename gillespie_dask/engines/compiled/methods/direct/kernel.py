"""Gillespie's direct method (J. Phys. Chem. 81:2340, 1977) from tables, one step at a time.

It runs any model, and takes over whatever the lanes leave.
"""

import math

from gillespie_dask.engines.compiled.stepping.completing import complete
from gillespie_dask.engines.compiled.stepping.moves import (
    arrival_time,
    begin_next_row,
    blame_fastest,
    draw,
    fire,
    interrupt,
    is_all_done,
    move_clock,
    next_boundary,
    only_completes,
    stalls,
    sum_propensities,
)
from gillespie_dask.engines.compiled.stepping.thinning import between_bounds, bound_total
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING


@export
def direct_kernel(launch: Launch, path: Path) -> int:
    """Run every path that has no result yet. Return 1 if a pause has left work undone."""
    while not launch.paused:
        if path.status == RUNNING:
            direct_step(launch, path)
        elif is_all_done(launch, path):
            return 0
        else:
            begin_next_row(launch, path)
    return launch.fault_kind == 0


@export
def direct_step(launch: Launch, path: Path) -> None:
    """Take a path to its next event, completion or boundary."""
    tables = launch.tables
    if path.next_due <= path.clock:
        complete(launch, path, path.box)
        return
    total = bound_total(launch, path) if tables.thinned else sum_propensities(launch, path)
    if stalls(path.clock, total):
        blame_fastest(launch, path, Kind.STALLED, total)
    if path.status != RUNNING:
        return
    wait, pick = draw(launch, path) if total > 0 else (0.0, 0.0)
    arrival = arrival_time(tables, path, wait, total)
    boundary = next_boundary(launch, path, arrival)
    if boundary <= arrival and only_completes(launch, path, boundary):
        move_clock(launch, path, boundary)
        complete(launch, path, path.box)
        return
    if boundary <= arrival or arrival > launch.horizon or path.status != RUNNING:
        interrupt(launch, path, boundary, total > 0)
        return
    move_clock(launch, path, arrival)
    target = pick * total
    if target == total:
        target = math.nextafter(total, 0.0)
    if tables.thinned and not tables.keeps_bounds:
        if not (target < sum_propensities(launch, path) and path.status == RUNNING):
            return
    elif tables.thinned and not target < path.sums[tables.channel_count - 1]:
        index = between_bounds(launch, path, target, total)
        if index != NONE:
            fire(launch, path, index, path.box)
        return
    index = 0
    span = tables.channel_count
    while span > 1:  # a binary search for the first sum above the target
        half = span >> 1
        index += half * (path.sums[index + half - 1] <= target)
        span -= half
    fire(launch, path, index, path.box)
