"""Weighs particles by counts that are only known to lie below a limit, as in `<5`."""

import math

from gillespie_dask.expressions.functions import greater
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.units import export


@export
def log_probability_below(density: int, limit: float, a: float, b: float, c: float) -> float:
    """Return the log probability of the counts from 0 up to `limit`, which is left out.

    `density` is the address of the log density, and a, b and c are its arguments.
    """
    top = -math.inf
    for count in range(int(limit)):
        top = greater(top, call_for_float(density, (float(count), a, b, c)))
    if not math.isfinite(top):
        return top
    total = 0.0  # of the probabilities, each divided by the greatest so that they do not underflow
    for count in range(int(limit)):
        total += math.exp(call_for_float(density, (float(count), a, b, c)) - top)
    return top + math.log(total)
