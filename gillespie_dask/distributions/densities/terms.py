"""The parts that densities share, after Loader's (2000) saddle point form of the binomial.

The logarithms of large factorials would cancel to rounding error, so they are never formed.
"""

import math

from gillespie_dask.distributions.samplers.arithmetic import SERIES_FROM, floor, stirling_error

LOG_ROOT_TAU = 0.5 * math.log(math.tau)


def outside(x: float) -> float:
    """Return the log density of a value outside the support, or NaN if the value is NaN."""
    return math.nan if math.isnan(x) else -math.inf


def point_mass(x: float, point: float) -> float:
    """Return the log probability of `x` under a distribution that always gives `point`."""
    return 0.0 if x == point else outside(x)


def is_count(x: float) -> bool:
    """Return True for a finite whole number that is not negative."""
    return 0.0 <= x < math.inf and floor(x) == x


def log_ratio(a: float, b: float) -> float:
    """Return log(a / b) for a above 0, even if the ratio is beyond the range of floats."""
    if b == 0.0:
        return math.inf
    ratio = a / b
    return math.log(ratio) if 1e-300 < ratio < 1e300 else math.log(a) - math.log(b)


def log1p_ratio(a: float, b: float) -> float:
    """Return log(1 + a / b) for b above 0."""
    ratio = a / b
    return math.log1p(ratio) if ratio < 1e300 else log_ratio(a, b)


def real_stirling_error(x: float) -> float:
    """Return log Γ(x) less Stirling's approximation to it, for any x above 0."""
    if x >= SERIES_FROM or floor(x) == x:
        return stirling_error(x)
    shifted = x + 1.0
    product = 1.0
    while shifted < SERIES_FROM:
        product *= shifted
        shifted += 1.0
    larger = (shifted - 0.5) * math.log(shifted) - (shifted - x) + stirling_error(shifted)
    return larger - math.log(product) - (x + 0.5) * math.log(x)


def deviance(x: float, mean: float, excess: float) -> float:
    """Return x log(x / mean) - excess, for x above 0.

    `excess` is x - mean, which the caller can often work out with less rounding.
    """
    v = excess / (x + mean)
    if abs(v) >= 0.1 or x + mean == math.inf:
        return x * log_ratio(x, mean) - excess
    w = v * v
    tail = 1 / 9 + w * (1 / 11 + w * (1 / 13 + w * (1 / 15 + w * (1 / 17))))
    return v * (excess + 2.0 * w * x * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * tail))))


def binomial_term(x: float, y: float, p: float, q: float, excess: float) -> float:
    """Return log((x + y)! / (x! y!) p^x q^y) for real x and y.

    The caller passes q = 1 - p and excess = xq - yp, to keep their precision.
    """
    if x == 0.0:
        return y * _log_share(q, p)
    if y == 0.0:
        return x * _log_share(p, q)
    n = x + y
    errors = real_stirling_error(n) - real_stirling_error(x) - real_stirling_error(y)
    deviances = deviance(x, n * p, excess) + deviance(y, n * q, -excess)
    return errors - deviances - 0.5 * log_product_over_sum(x, y) - LOG_ROOT_TAU


def log_product_over_sum(a: float, b: float) -> float:
    """Return log(ab / (a + b)), without overflow."""
    least = min(a, b)
    most = max(a, b)
    return log_ratio(least, 1.0 + least / most)


def _log_share(share: float, rest: float) -> float:
    """Return log(share), using rest = 1 - share where that is more precise."""
    return math.log1p(-rest) if rest < 0.5 else -log_ratio(1.0, share)
