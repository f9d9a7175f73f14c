"""Makes a model's own draws, from the path's second stream."""

import math

import numpy as np

from gillespie_dask.distributions.samplers.arithmetic import (
    EXACT_FLOAT_LIMIT,
    WHOLE_TOLERANCE,
    WHOLE_ULPS,
)
from gillespie_dask.engines.compiled.programs.interpreter import evaluate, execute
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_for_float, likely
from gillespie_dask.jit.units import export, inline
from gillespie_dask.problem.failures.faults import Kind


@export
def make_draws(launch: Launch, path: Path, first: int, end: int) -> None:
    """Make the draws from row `first` up to `end` of `Tables.draws`."""
    tables = launch.tables
    for index in range(first, end):
        draw = tables.draws[index]
        value = a = b = c = d = 0.0
        if draw.guard == NONE or execute(tables, path, draw.guard) != 0:
            a = evaluate(tables, path, draw.a)
            b = 0.0 if draw.b == NONE else evaluate(tables, path, draw.b)
            c = 0.0 if draw.c == NONE else evaluate(tables, path, draw.c)
            d = 0.0 if draw.d == NONE else evaluate(tables, path, draw.d)
            value = call_for_float(draw.sampler, (path.draw_stream, a, b, c, d))
        keep_draw(launch, path, index, value, a, b, c, d)


@inline
def keep_draw(
    launch: Launch, path: Path, index: int, value: float, a: float, b: float, c: float, d: float
) -> None:
    """Put a draw in its slot. A NaN means that the arguments a to d were invalid."""
    draw = launch.tables.draws[index]
    if math.isnan(value) and not launch.fault_kind:
        launch.fault_arguments[0] = a
        launch.fault_arguments[1] = b
        launch.fault_arguments[2] = c
        launch.fault_arguments[3] = d
        fail(launch, path, Kind.DRAW, draw.number, 0.0)
    path.values[draw.target] = value
    path.epoch += 1


@inline
def _drawn_value(launch: Launch, path: Path, index: int) -> float:
    row = launch.tables.drawn_values[index]
    if row.a != NONE:  # most need no program
        value: float = path.values[row.a]
        if row.draws_stop > row.draws_start:
            sampler = launch.tables.draws[row.draws_start].sampler
            value = call_for_float(sampler, (path.draw_stream, value, path.values[row.b], 0.0))
        if likely(not math.isnan(value)):  # else nothing was drawn, and the programs will tell why
            return value
    if row.draws_stop > row.draws_start:
        make_draws(launch, path, row.draws_start, row.draws_stop)
    return evaluate(launch.tables, path, row.program)


@export
def drawn_delay(launch: Launch, path: Path, index: int) -> float:
    """Draw the delay in a row of `Tables.drawn_values`. An invalid one fails the path."""
    return drawn_delay_inline(launch, path, index)


@inline
def drawn_delay_inline(launch: Launch, path: Path, index: int) -> float:
    """Do what `drawn_delay` does with no call to this unit, for what happens at every event."""
    delay = _drawn_value(launch, path, index)
    if not 0 <= delay < math.inf:
        fail(launch, path, Kind.DELAY, index, delay)
    return delay


@export
def drawn_number(launch: Launch, path: Path, index: int) -> int:
    """Draw the number of products in a row of `Tables.drawn_values`, which must be a count."""
    number = _drawn_value(launch, path, index)
    if as_count(number) == NONE:
        fail(launch, path, Kind.NUMBER, index, number)
    return as_count(number)


@inline
def as_count(value: float) -> int:
    """Return the count that a float stands for, or NONE."""
    nearest = np.rint(value)
    close = abs(value - nearest) <= WHOLE_TOLERANCE + WHOLE_ULPS * nearest
    return int(nearest) if close & (nearest >= 0) & (value < EXACT_FLOAT_LIMIT) else NONE
