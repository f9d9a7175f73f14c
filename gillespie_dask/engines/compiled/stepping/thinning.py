"""Bounds propensities that move with time, for the direct method.

This is the thinning of Lewis and Shedler (Nav. Res. Logist. Q. 26:403, 1979).
"""

import math

from gillespie_dask.engines.compiled.programs.interpreter import repaired_propensity
from gillespie_dask.engines.compiled.programs.intervals import (
    enclose_propensity,
    load_box,
    span_time,
)
from gillespie_dask.engines.compiled.stepping.moves import (
    last_moment,
    open_window,
    sum_propensities,
)
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.expressions.functions import greater
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import COARSE_CLOCK, MAX_TINY_STEPS, MAX_WINDOW


@export
def bound_total(launch: Launch, path: Path) -> float:
    """Return an upper bound on the total propensity until the end of the window.

    `path.sums` gets the running sums of lower bounds. A new window is twice as wide as the last,
    and is halved until at most one candidate is to be expected between the bounds. An open one
    is *kept*, and bounded from its start as the lanes do, until `between_bounds` finds it too wide.
    Neither the output times nor the horizon has a say.
    """
    tables = launch.tables
    box = path.box
    window = launch.tables.window
    is_kept = tables.keeps_bounds and path.clock < path.window_end
    if path.clock >= path.window_end:
        open_window(path, min(2 * path.window_width, MAX_WINDOW))
    load_box(tables, path, box)
    culprit = 0
    while True:
        start = path.values[window] if is_kept else path.clock
        path.values[window] = start
        path.values[window + 1] = last_moment(path)
        if not path.values[window + 1] > start:
            break
        span_time(tables, box, start, path.values[window + 1])
        low = 0.0
        sure = 0.0
        high = 0.0
        widest = 0.0
        valid = True
        for index in range(tables.channel_count):
            least, most = enclose_propensity(tables, box, index)
            low += least
            high += greater(most, 0.0)
            valid &= least >= 0
            sure += max(least, 0.0)
            path.sums[index] = sure
            if not most - least <= widest and widest == widest:  # a NaN counts as the widest
                culprit = index
                widest = most - least
        # A kept bound may lie far above the rates, and must not stall the clock.
        is_usable = valid and high * abs(path.clock) < COARSE_CLOCK
        if (is_kept and is_usable) or _is_narrow(path, high - low):
            if not valid:
                _check_rates(launch, path)
            path.narrow_windows = 0
            return high
        open_window(path, path.window_width / 2)
        is_kept = False
    total = sum_propensities(launch, path)  # the window is one float wide
    path.narrow_windows += 1
    if path.narrow_windows > MAX_TINY_STEPS:
        fail(launch, path, Kind.UNBOUNDED, culprit, 0.0)
    return total


@export
def between_bounds(launch: Launch, path: Path, target: float, total: float) -> int:
    """Return the channel of a candidate that is past the lower bounds, or NONE to reject it."""
    tables = launch.tables
    chosen = NONE
    reached = path.sums[tables.channel_count - 1]
    before = 0.0
    if not _is_narrow(path, total - reached):  # the counts have grown since the window opened
        path.window_end = path.clock
        path.window_width /= 4
    for index in range(tables.channel_count):
        rate = repaired_propensity(tables, path, index)
        if not 0 <= rate < math.inf:
            fail(launch, path, Kind.PROPENSITY, index, rate)
            return NONE
        reached += max(rate - (path.sums[index] - before), 0.0)
        before = path.sums[index]
        if chosen == NONE and target < reached:
            chosen = index
    return chosen


@inline
def _is_narrow(path: Path, gap: float) -> bool:
    """Return True if at most one candidate is to be expected in this gap between the bounds."""
    return gap * (path.window_end - path.clock) <= 1


@jit
def _check_rates(launch: Launch, path: Path) -> None:
    """Fail the path if a propensity is invalid at the clock."""
    for index in range(launch.tables.channel_count):
        rate = repaired_propensity(launch.tables, path, index)
        if not 0 <= rate < math.inf:
            fail(launch, path, Kind.PROPENSITY, index, rate)
