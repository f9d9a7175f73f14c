"""Samplers of counts. The Poisson is drawn as the limit of the binomial: n infinite and p zero."""

import math

from gillespie_dask.distributions.samplers.arithmetic import (
    as_count,
    floor,
    log_factorial_excess,
    nearest,
)
from gillespie_dask.distributions.samplers.continuous import beta_shares, gamma, normal
from gillespie_dask.distributions.samplers.stream import Stream, next_exponential, next_uniform

_REJECTION_FROM = 10.0  # the least mean for which BTRS's constants hold
_LONGEST_PRODUCT = 20.0  # of ratios of neighbouring probabilities; beyond it, logarithms are faster


def poisson(stream: Stream, mean: float) -> float:
    """Draw from the Poisson distribution."""
    if not 0.0 <= mean < math.inf:
        return math.nan
    if mean < _REJECTION_FROM:
        return _by_inversion(stream, math.inf, 0.0, mean)
    return _by_rejection(stream, math.inf, 0.0, mean)


def binomial(stream: Stream, n: float, p: float) -> float:
    """Draw the number of successes in `n` trials, each with the chance `p`."""
    trials = as_count(n)
    if not (trials >= 0.0 and 0.0 <= p <= 1.0):
        return math.nan
    rarer = 1.0 - p if p > 0.5 else p
    mean = trials * rarer
    if mean < _REJECTION_FROM:
        count = _by_inversion(stream, trials, rarer, mean)
    else:
        count = _by_rejection(stream, trials, rarer, mean)
    return trials - count if p > 0.5 else count


def geometric(stream: Stream, mean: float) -> float:
    """Draw from the geometric distribution on 0, 1, 2, ... with this mean."""
    if not 0.0 <= mean < math.inf:
        return math.nan
    if mean == 0.0:
        return 0.0
    return floor(next_exponential(stream) / math.log1p(1.0 / mean))


def negative_binomial(stream: Stream, mean: float, size: float) -> float:
    """Draw a Poisson count whose mean is a gamma with the shape `size`."""
    rate = gamma(stream, size, mean)
    return rate if rate == math.inf else poisson(stream, rate)


def beta_binomial(stream: Stream, n: float, a: float, b: float) -> float:
    """Draw a binomial count whose chance is a beta."""
    trials = as_count(n)
    if math.isnan(trials):
        return math.nan
    p, q = beta_shares(stream, a, b)
    count = binomial(stream, trials, q if p > q else p)
    return trials - count if p > q else count


def rounded_normal(stream: Stream, mean: float, sd: float) -> float:
    """Draw a normal, round it to a whole number, and raise it to 0 if it is negative."""
    whole = floor(mean)  # added last, since a huge sum would be rounded twice
    count = whole + nearest(normal(stream, mean - whole, sd))
    return 0.0 if count < 0.0 else count


def _by_inversion(stream: Stream, n: float, p: float, mean: float) -> float:
    """Draw a binomial by searching upward from 0, for p of at most 1/2."""
    if mean == 0.0:
        return 0.0
    while True:
        left = next_uniform(stream)
        if left < 1.0 - mean:  # which is at most the probability of 0, and costs no exp
            return 0.0
        mass = math.exp(log_chance_of_zero(n, p, mean))
        count = 0.0
        while mass > 0.0:  # rounding can leave the masses just short of 1; then draw again
            if left < mass:
                return count
            left -= mass
            mass *= next_mass_ratio(count, p, mean)
            count += 1.0


def log_chance_of_zero(n: float, p: float, mean: float) -> float:
    """Return log P(0) for a binomial, or for a Poisson if n is infinite and p is 0."""
    if p < 1e-3:  # the series is as accurate, faster, and holds for an infinite n
        return -mean * (1.0 + p * (1 / 2 + p * (1 / 3 + p * (1 / 4 + p * (1 / 5 + p * (1 / 6))))))
    return n * math.log1p(-p)


def next_mass_ratio(count: float, p: float, mean: float) -> float:
    """Return P(count + 1) / P(count) for a binomial, or for a Poisson if p is 0."""
    return (mean - count * p) / ((count + 1.0) * (1.0 - p))


def _by_rejection(stream: Stream, n: float, p: float, mean: float) -> float:
    """Draw a binomial by Hörmann's (1993) BTRS, for p of at most 1/2 and a mean from 10.

    It draws the step from the mode, whose fraction would be lost if it were added to a huge mean.
    """
    sd = math.sqrt(mean * (1.0 - p))
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    mode = floor(mean + p)
    centre = mean - mode + 0.5
    while True:
        u = next_uniform(stream) - 0.5
        v = 1.0 - next_uniform(stream)
        margin = 0.5 - abs(u)
        if margin == 0.0:
            continue
        step = floor((2.0 * a / margin + b) * u + centre)
        if margin >= 0.07 and v * b <= 0.92 * b - 4.2:
            return mode + step
        if -mode <= step <= n - mode:
            height = v * (2.83 + 5.1 / b) * sd / (a / (margin * margin) + b)
            if _is_under(height, mode, step, n, p, mean):
                return mode + step


def _is_under(height: float, mode: float, step: float, n: float, p: float, mean: float) -> bool:
    """Return True if `height` is at most P(mode + step) / P(mode)."""
    distance = abs(step)
    q = 1.0 - p
    if distance <= _LONGEST_PRODUCT:
        lower = mode + min(step, 0.0)
        ratio = 1.0
        for offset in range(int(distance)):
            ratio *= next_mass_ratio(lower + offset, p, mean)
        return height <= ratio if step > 0.0 else height * ratio <= 1.0
    level = math.log(height)
    variance = mean * q
    if distance < 0.5 * variance - 1.0:
        # Kachitvichyanukul and Schmeiser's (1988) bound on the error of the normal approximation.
        share = distance / variance
        error = share * ((distance / 3.0 + 0.625) * share + 1 / 6 / variance + 0.5)
        above = level + 0.5 * distance * share
        if abs(above) > error:
            return above < 0.0
    exact = step * math.log1p((mean - mode + p - q) / ((mode + 1.0) * q))
    exact -= log_factorial_excess(mode, step)
    if p > 0.0:
        exact -= log_factorial_excess(n - mode, -step)
    return level <= exact
