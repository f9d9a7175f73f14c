"""Positions on the binomial method's grid; see `problem/state/grid.py`."""

import numpy as np

from gillespie_dask.engines.compiled.structures import Grid
from gillespie_dask.jit.units import inline
from gillespie_dask.problem.rules import GRID_ROUNDING, ON_GRID


@inline
def position_of(grid: Grid, time: float) -> float:
    steps = (time - grid.origin) * grid.per_unit
    nearest: float = np.rint(steps) + 0.0
    slack = ON_GRID + abs(time) * grid.per_unit * GRID_ROUNDING
    return nearest if abs(steps - nearest) <= slack else steps


@inline
def time_at(grid: Grid, position: float) -> float:
    return float(grid.origin + position * grid.numerator / grid.denominator)
