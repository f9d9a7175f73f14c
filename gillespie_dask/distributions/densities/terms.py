"""The parts that densities share, after Loader's (2000) saddle point form of the binomial.

The logarithms of large factorials would cancel to rounding error, so they are never formed.
"""

import math

from gillespie_dask.distributions.samplers.arithmetic import SERIES_FROM, floor, stirling_error

LOG_ROOT_TAU = 0.5 * math.log(math.tau)


def outside(x: float) -> float:
    return math.nan if math.isnan(x) else -math.inf


def point_mass(x: float, point: float) -> float:
    return 0.0 if x == point else outside(x)


def is_count(x: float) -> bool:
    return 0.0 <= x < math.inf and floor(x) == x


def log_ratio(a: float, b: float) -> float:
    """log(a / b) for a above 0, even if the ratio is beyond the range of floats."""
    if b == 0.0:
        return math.inf
    ratio = a / b
    return math.log(ratio) if 1e-300 < ratio < 1e300 else math.log(a) - math.log(b)


def log1p_ratio(a: float, b: float) -> float:
    """log(1 + a / b) for b above 0."""
    ratio = a / b
    return math.log1p(ratio) if ratio < 1e300 else log_ratio(a, b)


def real_stirling_error(x: float) -> float:
    """`stirling_error` for any x above 0."""
    if x >= SERIES_FROM or floor(x) == x:
        return stirling_error(x)
    shifted, product = x + 1.0, 1.0
    while shifted < SERIES_FROM:
        product *= shifted
        shifted += 1.0
    larger = (shifted - 0.5) * math.log(shifted) - (shifted - x) + stirling_error(shifted)
    return larger - math.log(product) - (x + 0.5) * math.log(x)


def deviance(x: float, mean: float, excess: float) -> float:
    """x log(x / mean) - excess, for x above 0. The caller knows `excess`, x - mean, best."""
    v = excess / (x + mean)
    if abs(v) >= 0.1 or x + mean == math.inf:
        return x * log_ratio(x, mean) - excess
    w = v * v
    tail = 1 / 9 + w * (1 / 11 + w * (1 / 13 + w * (1 / 15 + w * (1 / 17))))
    return v * (excess + 2.0 * w * x * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * tail))))


def binomial_term(x: float, y: float, p: float, q: float, excess: float) -> float:
    """log((x + y)! / (x! y!) p^x q^y) for real x and y, with q = 1 - p and excess = xq - yp."""
    if x == 0.0:
        return y * _log_share(q, p)
    if y == 0.0:
        return x * _log_share(p, q)
    n = x + y
    errors = real_stirling_error(n) - real_stirling_error(x) - real_stirling_error(y)
    deviances = deviance(x, n * p, excess) + deviance(y, n * q, -excess)
    return errors - deviances - 0.5 * log_product_over_sum(x, y) - LOG_ROOT_TAU


def log_product_over_sum(a: float, b: float) -> float:
    least, most = min(a, b), max(a, b)
    return log_ratio(least, 1.0 + least / most)


def _log_share(share: float, rest: float) -> float:
    return math.log1p(-rest) if rest < 0.5 else -log_ratio(1.0, share)
