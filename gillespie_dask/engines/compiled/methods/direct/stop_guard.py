"""Keeps the lanes from passing a stop that reads both the counts and the time.

The generated code tests a stop after each step. Such a stop can also come true between two steps.
"""

from gillespie_dask.engines.compiled.codegen.history import CLOCK, COUNTS, LANES, Lanes
from gillespie_dask.engines.compiled.programs.intervals import enclose, span_time
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.jit.units import export, jit


@export
def steps_before_stop(launch: Launch, lanes: Lanes, path: Path, lane: int, steps: int) -> int:
    """Return how many of a lane's first `steps` steps surely come before the stop."""
    if steps <= 0 or _stays_false(launch, lanes, path, lane, 0, steps):
        return steps
    for step in range(steps):
        if not _stays_false(launch, lanes, path, lane, step, step + 1):
            return step
    return steps


@jit
def _stays_false(
    launch: Launch, lanes: Lanes, path: Path, lane: int, first: int, last: int
) -> bool:
    """Return True if the stop cannot hold in any wait between these two rows of the history."""
    tables = launch.tables
    history = lanes.history
    box = path.box
    start = first * lanes.row + lane
    end = last * lanes.row + lane
    for n in range(tables.watched_input_count):
        slot = tables.watched_inputs[n]
        low = high = path.values[slot]
        if slot < tables.species_count:
            column = COUNTS + slot * LANES
            low = high = history[start + column]
            for row in range(start, end, lanes.row):
                low = min(low, history[row + column])
                high = max(high, history[row + column])
        box.low[slot] = low
        box.high[slot] = high
    span_time(tables, box, history[start + CLOCK], history[end + CLOCK])
    least, most = enclose(tables, box, tables.watched[0])
    return bool(least == 0 and most == 0)
