"""Rounding and factorials that stay accurate for huge counts, and never raise."""

import math

EXACT_FLOAT_LIMIT = 2.0**53
# A formula such as 0.29 * 100 may miss a whole number by this much, plus a few ulps.
WHOLE_TOLERANCE = 1e-9
WHOLE_ULPS = 2.0**-49

_LARGEST_EXPONENT = 709.782712893384
SERIES_FROM = 16  # below this, Stirling's errors come from a table
_SMALL_STIRLING_ERRORS = tuple(
    math.log(math.factorial(x - 1) / (x**x * math.sqrt(math.tau / x))) + x
    for x in range(1, SERIES_FROM)
)


def floor(x: float) -> float:
    """Round down to a float, since a compiled integer would overflow."""
    return float(math.floor(x)) if abs(x) < EXACT_FLOAT_LIMIT else x


def nearest(x: float) -> float:
    """Round to the nearest whole number, and a half upward."""
    below = floor(x)
    return below + 1.0 if x - below >= 0.5 else below


def as_count(x: float) -> float:
    """Return the whole number from 0 to 2^53 that `x` stands for, or else NaN."""
    count = nearest(x)
    if 0.0 <= count <= EXACT_FLOAT_LIMIT and abs(x - count) <= WHOLE_TOLERANCE + WHOLE_ULPS * count:
        return count
    return math.nan


def exp_or_infinity(x: float) -> float:
    """Return exp(x), or infinity where Python would raise an error."""
    return math.inf if x > _LARGEST_EXPONENT else math.exp(x)


def log_factorial_excess(count: float, step: float) -> float:
    """Return log((count + step)! / count!) - step * log(count + 1).

    Ratios of probabilities are built from this, because the logarithms of the factorials
    themselves are so large that their difference would be all rounding error.
    """
    x = count + 1.0
    t = step / x
    if t <= -1.0:
        return math.inf
    growth = math.log1p(t)
    if abs(t) < 1e-3:
        main = step * t * (1 / 2 - t * (1 / 6 - t * (1 / 12 - t * (1 / 20 - t / 30))))
    else:
        main = (x + step) * growth - step
    return main - 0.5 * growth + stirling_error(x + step) - stirling_error(x)


def stirling_error(x: float) -> float:
    """Return log Γ(x) less Stirling's approximation to it, for a whole x of at least 1."""
    if x < SERIES_FROM:
        return _SMALL_STIRLING_ERRORS[int(x) - 1]
    inverse = 1.0 / x
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))
