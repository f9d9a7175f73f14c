"""The reference engine's interval arithmetic, which takes one element at a time, for families."""

from collections.abc import Mapping

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.engines.reference.intervals import Interval, enclose
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import Call, Expr, Name
from gillespie_dask.rate_equations.limit import OPERATIONS


def bounds_of(expr: Expr, box: Mapping[str, Interval]) -> Interval:
    """`box` bounds each name that it reads, in the shapes that `evaluate` takes."""
    if isinstance(expr, Name):
        low, high = (
            evaluate(expr, {expr.name: b}) if np.ndim(b) > 1 else b for b in box[expr.name]
        )
        return low, high
    if not isinstance(expr, Call):
        return enclose(expr, box)
    bounds = {str(place): bounds_of(arg, box) for place, arg in enumerate(expr.args)}
    call = expr._replace(args=tuple(map(Name, bounds)))
    if expr.data is None and expr.op not in DISTRIBUTIONS:
        return enclose(call, bounds)
    # A sum rises with its terms, and the mean of a draw is taken to rise with its arguments.
    ends = ({name: own[end] for name, own in bounds.items()} for end in (0, 1))
    low, high = (evaluate(call, values, OPERATIONS) for values in ends)
    return low, high
