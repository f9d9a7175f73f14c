"""Makes a model's own draws, from the path's second stream."""

import math

import numpy as np

from gillespie_dask.distributions.samplers.arithmetic import (
    EXACT_FLOAT_LIMIT,
    WHOLE_TOLERANCE,
    WHOLE_ULPS,
)
from gillespie_dask.engines.compiled.stepping.interpreter import execute
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.units import export, inline
from gillespie_dask.problem.failures.faults import Kind


@export
def make_draws(job: Job, path: Path, first: int, end: int) -> None:
    tables = job.tables
    for index in range(first, end):
        draw = tables.draws[index]
        value = a = b = c = 0.0
        if draw.guard == NONE or execute(tables, path, draw.guard) != 0:
            a = execute(tables, path, draw.a)
            b = 0.0 if draw.b == NONE else execute(tables, path, draw.b)
            c = 0.0 if draw.c == NONE else execute(tables, path, draw.c)
            value = call_for_float(draw.sampler, (path.draw_stream, a, b, c))
        keep_draw(job, path, index, value, a, b, c)


@inline
def keep_draw(job: Job, path: Path, index: int, value: float, a: float, b: float, c: float) -> None:
    """Put a draw in its register. A NaN means that the arguments a, b and c were invalid."""
    draw = job.tables.draws[index]
    if math.isnan(value) and not job.fault_kind:
        job.fault_arguments[0], job.fault_arguments[1], job.fault_arguments[2] = a, b, c
        fail(job, path, Kind.DRAW, draw.number, 0.0)
    path.values[draw.target] = value
    path.epoch += 1


@inline
def _drawn_value(job: Job, path: Path, index: int) -> float:
    value = job.tables.drawn_values[index]
    if value.draws_stop > value.draws_start:
        make_draws(job, path, value.draws_start, value.draws_stop)
    return execute(job.tables, path, value.program)


@export
def drawn_delay(job: Job, path: Path, index: int) -> float:
    delay = _drawn_value(job, path, index)
    if not 0 <= delay < math.inf:
        fail(job, path, Kind.DELAY, index, delay)
    return delay


@export
def drawn_number(job: Job, path: Path, index: int) -> int:
    number = _drawn_value(job, path, index)
    if as_count(number) == NONE:
        fail(job, path, Kind.NUMBER, index, number)
    return as_count(number)


@inline
def as_count(value: float) -> int:
    """The count that a float stands for, or NONE."""
    nearest = np.rint(value)
    close = abs(value - nearest) <= WHOLE_TOLERANCE + WHOLE_ULPS * nearest
    return int(nearest) if close & (nearest >= 0) & (value < EXACT_FLOAT_LIMIT) else NONE
