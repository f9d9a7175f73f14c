"""Binomial laws whose number of trials is a real number, as a continuous species is.

Up to n, a count has the usual probability, with gamma functions in place of the factorials. So a
likelihood is smooth in n, and is the usual one at every whole n. What probability is left goes to
the next count above n, the *top*. For the binomial that makes the distribution function
I(1 - p; n - x, x + 1), in the regularised incomplete beta function, at any n.
"""

import math

from gillespie_dask.distributions import truncation
from gillespie_dask.distributions.densities import counts as densities
from gillespie_dask.distributions.densities.terms import is_count, outside
from gillespie_dask.distributions.samplers import continuous, counts
from gillespie_dask.distributions.samplers.arithmetic import (
    EXACT_FLOAT_LIMIT,
    as_count,
    floor,
    nearest,
)
from gillespie_dask.distributions.samplers.stream import Stream


def draw_binomial(stream: Stream, n: float, p: float) -> float:
    """Draw a binomial count, by way of the greatest of as many uniforms as the top."""
    if not (_has_fraction(n) and 0.0 < p < 1.0):
        return counts.binomial(stream, _whole_if_certain(n, p), p)
    whole = floor(n)
    greatest = continuous.beta(stream, whole + 1.0, n - whole)
    return whole + 1.0 if greatest <= p else counts.binomial(stream, whole, p / greatest)


def weigh_binomial(x: float, n: float, p: float) -> float:
    """Return the log probability of `x` successes in `n` trials."""
    if not (_has_fraction(n) and 0.0 < p < 1.0):
        return densities.binomial(x, _whole_if_certain(n, p), p)
    if not (is_count(x) and x < n + 1.0):
        return outside(x)
    if x > n:
        return truncation.log_mass(truncation.BETA, x, n - floor(n), 0.0, p)
    return densities.binomial_within(x, n, p)


def draw_beta_binomial(stream: Stream, n: float, a: float, b: float) -> float:
    """Draw a binomial count whose chance is a beta."""
    if not _has_fraction(n):
        return counts.beta_binomial(stream, n, a, b)
    p = continuous.beta(stream, a, b)
    return draw_binomial(stream, n, math.nextafter(1.0, 0.0) if p == 1.0 else p)


def weigh_beta_binomial(x: float, n: float, a: float, b: float) -> float:
    """Return the log probability of `x` under the beta-binomial distribution."""
    if not (_has_fraction(n) and 0.0 < a < math.inf and 0.0 < b < math.inf):
        return densities.beta_binomial(x, n, a, b)
    if not (is_count(x) and x < n + 1.0):
        return outside(x)
    if x < n:
        return densities.beta_binomial_within(x, n, a, b)
    left = 1.0
    for count in range(int(x)):
        left -= math.exp(densities.beta_binomial_within(float(count), n, a, b))
    return math.log(left) if left > 0.0 else -math.inf


def _has_fraction(n: float) -> bool:
    """Return True for a valid number of trials that does not stand for a whole one."""
    return 0.0 < n < EXACT_FLOAT_LIMIT and math.isnan(as_count(n))


def _whole_if_certain(n: float, p: float) -> float:
    """Round n if all trials have the same outcome, or the least trace of one would count as 1."""
    return nearest(n) if n > 0.0 and p in (0.0, 1.0) else n
