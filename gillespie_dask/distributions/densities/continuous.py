"""The log densities of real numbers."""

import math

from gillespie_dask.distributions.densities.terms import (
    LOG_ROOT_TAU,
    binomial_term,
    deviance,
    log1p_ratio,
    log_product_over_sum,
    log_ratio,
    outside,
    point_mass,
    real_stirling_error,
)
from gillespie_dask.distributions.samplers.arithmetic import exp_or_infinity


def uniform(x: float, low: float, high: float) -> float:
    """Return the log density of the uniform distribution from `low` to `high`."""
    if not -math.inf < low <= high < math.inf:
        return math.nan
    if low == high or not low <= x <= high:
        return point_mass(x, low)
    if high - low == math.inf:
        return -math.log(0.5 * high - 0.5 * low) - math.log(2.0)
    return -math.log(high - low)


def loguniform(x: float, low: float, high: float) -> float:
    """Return the log density of a value from `low` to `high` whose logarithm is uniform."""
    if not 0.0 < low <= high < math.inf:
        return math.nan
    if low == high or not low <= x <= high:
        return point_mass(x, low)
    return -math.log(x) - math.log(log1p_ratio(high - low, low))


def normal(x: float, mean: float, sd: float) -> float:
    """Return the log density of the normal distribution."""
    if not (abs(mean) < math.inf and 0.0 <= sd < math.inf):
        return math.nan
    if sd == 0.0:
        return point_mass(x, mean)
    z = (x - mean) / sd
    return -0.5 * z * z - math.log(sd) - LOG_ROOT_TAU


def lognormal(x: float, meanlog: float, sdlog: float) -> float:
    """Return the log density of a value whose logarithm is normal."""
    if not (abs(meanlog) < math.inf and 0.0 <= sdlog < math.inf):
        return math.nan
    if not 0.0 < x < math.inf:
        return outside(x)
    if sdlog == 0.0:
        return point_mass(x, exp_or_infinity(meanlog))
    logarithm = math.log(x)
    return normal(logarithm, meanlog, sdlog) - logarithm


def exponential(x: float, mean: float) -> float:
    """Return the log density of the exponential distribution with this mean."""
    if not 0.0 <= mean < math.inf:
        return math.nan
    if mean == 0.0 or not x >= 0.0:
        return point_mass(x, 0.0)
    return -x / mean - math.log(mean)


def gamma(x: float, shape: float, mean: float) -> float:
    """Return the log density of the gamma distribution with this shape and mean."""
    if not (0.0 < shape < math.inf and 0.0 <= mean < math.inf):
        return math.nan
    if mean == 0.0 or not 0.0 <= x < math.inf:
        return point_mass(x, 0.0)
    if x == 0.0:
        return _at_the_edge(shape, -math.log(mean))
    height = 0.5 * math.log(shape) - real_stirling_error(shape) - LOG_ROOT_TAU
    return height - shape * (deviance(mean, x, mean - x) / mean) - math.log(x)


def weibull(x: float, shape: float, scale: float) -> float:
    """Return the log density of the Weibull distribution."""
    if not (0.0 < shape < math.inf and 0.0 <= scale < math.inf):
        return math.nan
    if scale == 0.0 or not 0.0 <= x < math.inf:
        return point_mass(x, 0.0)
    if x == 0.0:
        return _at_the_edge(shape, -math.log(scale))
    power = shape * log_ratio(x, scale)
    hazard = exp_or_infinity(power)
    return -math.inf if hazard == math.inf else log_ratio(shape, x) + power - hazard


def beta(x: float, a: float, b: float) -> float:
    """Return the log density of the beta distribution."""
    if not (0.0 < a < math.inf and 0.0 < b < math.inf):
        return math.nan
    if not 0.0 <= x <= 1.0:
        return outside(x)
    if x == 0.0:
        return _at_the_edge(a, math.log(b))
    if x == 1.0:
        return _at_the_edge(b, math.log(a))
    rest = 1.0 - x
    term = binomial_term(a, b, x, rest, a * rest - b * x)
    return term + log_product_over_sum(a, b) - math.log(x * rest)


def _at_the_edge(shape: float, if_flat: float) -> float:
    """Return the log density at an edge, near which it goes as distance ** (shape - 1)."""
    return if_flat if shape == 1.0 else math.copysign(math.inf, 1.0 - shape)
