"""Bounds propensities that move with time, for the direct method.

This is the thinning of Lewis and Shedler (Nav. Res. Logist. Q. 26:403, 1979).
"""

import math

from gillespie_dask.engines.compiled.stepping.interpreter import repaired_propensity
from gillespie_dask.engines.compiled.stepping.intervals import (
    enclose_propensity,
    load_box,
    span_time,
)
from gillespie_dask.engines.compiled.stepping.lookahead import last_moment, open_window
from gillespie_dask.engines.compiled.stepping.moves import sum_propensities
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.expressions.functions import greater
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import COARSE_CLOCK, MAX_TINY_STEPS, MAX_WINDOW


@export
def bound_total(job: Job, path: Path) -> float:
    """An upper bound on the total propensity until the end of the window.

    `path.sums` gets the running sums of lower bounds. A new window is twice as wide as the last,
    and is halved until at most one candidate is to be expected between the bounds. An open one
    is *kept*, and bounded from its start as the lanes do, until `between_bounds` finds it too wide.
    Neither the output times nor the horizon has a say.
    """
    tables, box, window = job.tables, path.box, job.tables.window
    is_kept = tables.keeps_bounds and path.clock < path.window_end
    if path.clock >= path.window_end:
        open_window(path, min(2 * path.window_width, MAX_WINDOW))
    load_box(tables, path, box)
    culprit = 0
    while True:
        start = path.values[window] if is_kept else path.clock
        path.values[window], path.values[window + 1] = start, last_moment(path)
        if not path.values[window + 1] > start:
            break
        span_time(tables, box, start, path.values[window + 1])
        low, sure, high, widest, valid = 0.0, 0.0, 0.0, 0.0, True
        for index in range(tables.channel_count):
            least, most = enclose_propensity(tables, box, index)
            low, high, valid = low + least, high + greater(most, 0.0), valid & (least >= 0)
            path.sums[index] = sure = sure + max(least, 0.0)
            if not most - least <= widest and widest == widest:  # a NaN counts as the widest
                culprit, widest = index, most - least
        # A kept bound may lie far above the rates, and must not stall the clock.
        is_usable = valid and high * abs(path.clock) < COARSE_CLOCK
        if (is_kept and is_usable) or _is_narrow(path, high - low):
            if not valid:
                _check_rates(job, path)
            path.narrow_windows = 0
            return high
        open_window(path, path.window_width / 2)
        is_kept = False
    total = sum_propensities(job, path)  # the window is one float wide
    path.narrow_windows += 1
    if path.narrow_windows > MAX_TINY_STEPS:
        fail(job, path, Kind.UNBOUNDED, culprit, 0.0)
    return total


@export
def between_bounds(job: Job, path: Path, target: float, total: float) -> int:
    """The channel of a candidate that is past the lower bounds, or NONE if it is rejected."""
    tables, found = job.tables, NONE
    reached, before = path.sums[tables.channel_count - 1], 0.0
    if not _is_narrow(path, total - reached):  # the counts have grown since the window opened
        path.window_end, path.window_width = path.clock, path.window_width / 4
    for index in range(tables.channel_count):
        rate = repaired_propensity(tables, path, index)
        if not 0 <= rate < math.inf:
            fail(job, path, Kind.PROPENSITY, index, rate)
            return NONE
        reached, before = reached + max(rate - (path.sums[index] - before), 0.0), path.sums[index]
        found = index if found == NONE and target < reached else found
    return found


@inline
def _is_narrow(path: Path, gap: float) -> bool:
    return gap * (path.window_end - path.clock) <= 1


@jit
def _check_rates(job: Job, path: Path) -> None:
    for index in range(job.tables.channel_count):
        rate = repaired_propensity(job.tables, path, index)
        if not 0 <= rate < math.inf:
            fail(job, path, Kind.PROPENSITY, index, rate)
