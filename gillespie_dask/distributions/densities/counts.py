"""The log probabilities of counts."""

import math

from gillespie_dask.distributions.densities.terms import (
    LOG_ROOT_TAU,
    binomial_term,
    deviance,
    is_count,
    log1p_ratio,
    log_product_over_sum,
    outside,
    point_mass,
)
from gillespie_dask.distributions.samplers.arithmetic import (
    EXACT_FLOAT_LIMIT,
    as_count,
    nearest,
    stirling_error,
)

_ROOT_HALF = math.sqrt(0.5)
_FAR_TAIL = 30.0  # deviations; erfc underflows from about 37


def poisson(x: float, mean: float) -> float:
    """Return the log probability of `x` under the Poisson distribution."""
    if not 0.0 <= mean < math.inf:
        return math.nan
    if not is_count(x):
        return outside(x)
    if x == 0.0:
        return 0.0 - mean
    return -stirling_error(x) - deviance(x, mean, x - mean) - 0.5 * math.log(x) - LOG_ROOT_TAU


def binomial(x: float, n: float, p: float) -> float:
    """Return the log probability of `x` successes in `n` trials."""
    trials = as_count(n)
    if not (trials >= 0.0 and 0.0 <= p <= 1.0):
        return math.nan
    if not (is_count(x) and x <= trials):
        return outside(x)
    return binomial_within(x, trials, p) if trials else 0.0


def binomial_within(x: float, trials: float, p: float) -> float:
    """Return what `binomial` does, for valid arguments. `trials` is above 0, and may be real."""
    y = trials - x
    q = 1.0 - p
    return binomial_term(x, y, p, q, x * q - y * p)


def hypergeometric(x: float, good: float, bad: float, draws: float) -> float:
    """Return the log probability of `x` good ones among `draws` taken without replacement.

    It is that of two binomials given their sum, which is the same at any p.
    """
    goods = as_count(good)
    bads = as_count(bad)
    taken = as_count(draws)
    total = goods + bads
    if not (goods <= EXACT_FLOAT_LIMIT - bads and taken <= total):
        return math.nan
    least = max(taken - bads, 0.0)
    most = min(goods, taken)
    if not (is_count(x) and least <= x <= most):
        return outside(x)
    if least == most:
        return 0.0
    p = taken / total
    q = (total - taken) / total
    excess = x * q - (goods - x) * p
    return (
        binomial_term(x, goods - x, p, q, excess)
        + binomial_term(taken - x, bads - (taken - x), p, q, -excess)
        - binomial_term(taken, total - taken, p, q, 0.0)
    )


def geometric(x: float, mean: float) -> float:
    """Return the log probability of `x` under the geometric distribution on 0, 1, 2, ..."""
    if not 0.0 <= mean < math.inf:
        return math.nan
    if mean == 0.0 or not is_count(x):
        return point_mass(x, 0.0)
    return -math.log1p(mean) - x * log1p_ratio(1.0, mean)


def negative_binomial(x: float, mean: float, size: float) -> float:
    """Return the log probability of `x` under the negative binomial distribution."""
    if not (0.0 <= mean < math.inf and 0.0 < size < math.inf):
        return math.nan
    if mean == 0.0 or not is_count(x):
        return point_mass(x, 0.0)
    if x == 0.0:
        return -size * log1p_ratio(mean, size)
    p = mean / (mean + size)
    q = size / (mean + size)
    return binomial_term(x, size, p, q, (x - mean) * q) - log1p_ratio(x, size)


def beta_binomial(x: float, n: float, a: float, b: float) -> float:
    """Return the log probability of `x` under the beta-binomial distribution."""
    trials = as_count(n)
    if not (trials >= 0.0 and 0.0 < a < math.inf and 0.0 < b < math.inf):
        return math.nan
    if not (is_count(x) and x <= trials):
        return outside(x)
    return beta_binomial_within(x, trials, a, b) if trials else 0.0


def beta_binomial_within(x: float, trials: float, a: float, b: float) -> float:
    """Return what `beta_binomial` does, for valid arguments. `trials` is above 0, and may be real.

    By Bayes' rule it is likelihood times prior over posterior, here at the posterior's mean.
    """
    y = trials - x
    total = a + b + trials
    p = (a + x) / total
    q = (b + y) / total
    excess = x * (b / total) - y * (a / total)
    prior = binomial_term(a, b, p, q, -excess) + log_product_over_sum(a, b)
    posterior = binomial_term(a + x, b + y, p, q, 0.0) + log_product_over_sum(a + x, b + y)
    return binomial_term(x, y, p, q, excess) + (prior - posterior)


def rounded_normal(x: float, mean: float, sd: float) -> float:
    """Return the log probability that a normal rounds to `x`, with all below 0 counted as 0."""
    if not (abs(mean) < math.inf and 0.0 <= sd < math.inf):
        return math.nan
    if not is_count(x):
        return outside(x)
    if sd == 0.0:
        return point_mass(x, max(nearest(mean), 0.0))
    if x == 0.0:
        return _log_normal_between((mean - 0.5) / sd, math.inf, math.inf)
    gap = abs(x - mean)
    z = gap / sd
    half = 0.5 / sd
    if half * (z + 3.0) >= 0.1:
        return _log_normal_between((gap - 0.5) / sd, (gap + 0.5) / sd, z / sd)
    # The two tails would cancel, so the density is integrated as a series about the middle.
    s = (z * half) * (z * half)
    h = half * half
    second = s - h
    fourth = s * (s - 6.0 * h) + 3.0 * h * h
    sixth = s * (s * (s - 15.0 * h) + 45.0 * h * h) - 15.0 * h * h * h
    curvature = second * (1 / 6) + fourth * (1 / 120) + sixth * (1 / 5040)
    return math.log((1.0 + curvature) / sd) - 0.5 * z * z - LOG_ROOT_TAU


def _log_normal_between(near: float, far: float, fall: float) -> float:
    """Return the log probability that a standard normal lies between `near` and `far`.

    Its log density is less by `fall` at `far` than at `near`.
    """
    if near < 0.0:
        return math.log1p(-0.5 * (math.erfc(-near * _ROOT_HALF) + math.erfc(far * _ROOT_HALF)))
    if near < _FAR_TAIL:
        return math.log(0.5 * (math.erfc(near * _ROOT_HALF) - math.erfc(far * _ROOT_HALF)))
    if near == math.inf:
        return -math.inf
    share = _mills_ratio(near) - math.exp(-fall) * _mills_ratio(far)
    return math.log(share) - 0.5 * near * near - LOG_ROOT_TAU


def _mills_ratio(z: float) -> float:
    """Return a far tail of the standard normal, divided by the density where it begins."""
    w = 1.0 / (z * z)
    return (1.0 - w * (1.0 - 3.0 * w * (1.0 - 5.0 * w * (1.0 - 7.0 * w * (1.0 - 9.0 * w))))) / z
