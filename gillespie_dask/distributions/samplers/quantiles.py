"""Quantiles of the binomial and of its limit, the Poisson, for the approximate methods.

A draw that is the quantile of one uniform moves little when its mean does, so scenarios stay
paired. An expansion (Giles, ACM TOMS 42:7, 2016) settles nearly every draw, and a sum the rest.
"""

import math
from statistics import NormalDist

import numpy as np

from gillespie_dask.distributions.samplers.counts import log_chance_of_zero, next_mass_ratio
from gillespie_dask.typedefs import Floats

LEAST_VARIANCE = 4.0  # for the expansion
ERROR_DIVISOR = 90.0  # the largest error found, over all p and w, would allow 113
SMALL_EXPOSURE = 0.125
_SURE_VARIANCE = 1e6  # from here on, it errs by less than 1e-9 of a deviation
_NEGLIGIBLE = 2.0**-56

# The normal quantile is a polynomial in each cell, of which every power of two has 16.
_CELL_SHIFT = 48
_OCTAVES = 52
_COLUMNS = 8
_FIRST_CELL = (1022 - _OCTAVES) * 16


def _normal_table() -> Floats:
    """Return a flat table with each cell's middle and the Taylor coefficients there.

    The cells cover the probabilities up to one half.
    """
    cells = np.arange(_FIRST_CELL, _FIRST_CELL + 16 * _OCTAVES + 1)
    middle = ((2 * cells + 1) << _CELL_SHIFT - 1).view(np.float64)
    w = np.array([NormalDist().inv_cdf(u) for u in middle])
    slope = math.sqrt(math.tau) * np.exp(w * w / 2)
    square = w * w
    factors = 1, w / 2, (1 + 2 * square) / 6, w * (7 + 6 * square) / 24
    terms = [f * slope**n for n, f in enumerate(factors, 1)]
    fifth = (7 + square * (46 + 24 * square)) / 120 * slope**5
    return np.column_stack([middle, w, *terms, fifth, 0 * w]).ravel()


_NORMAL = _normal_table()


def poisson_quantile(mean: float, u: float) -> float:
    """Return the Poisson count at the cumulative probability `u`."""
    return quantile(math.inf, 0.0, mean, u)


def binomial_quantile(n: float, p: float, u: float) -> float:
    """Return the binomial count at the cumulative probability `u`."""
    return quantile(n, p, n * p, u)


def quantile(n: float, p: float, mean: float, u: float) -> float:
    """Return the quantile of a binomial, or of a Poisson if n is infinite and p is 0.

    A finite n must be whole and at most 2^53, and u must lie strictly between 0 and 1.
    """
    if u < 1.0 - mean:  # which is at most the probability of 0
        return 0.0
    if mean * (1.0 - p) >= LEAST_VARIANCE:
        guess, is_sure = by_expansion(p, mean, normal_quantile(u))
        return guess if is_sure else _search_from(min(max(guess, 0.0), n), p, mean, u)
    if p > 0.5:
        return n - _search_from_zero(n, 1.0 - p, n * (1.0 - p), 1.0 - u)
    return _search_from_zero(n, p, mean, u)


def by_expansion(p: float, mean: float, w: float) -> tuple[float, bool]:
    """Return the quantile that goes with the normal one, `w`, and whether it is surely right."""
    variance = mean * (1.0 - p)
    spread, skew, correction, error = expansion_terms(p, variance, w)
    x = mean + spread + skew + correction
    guess = float(np.floor(x))
    margin = (0.5 - 1e-6) - abs(x - guess - 0.5)
    is_clear = margin * variance * ERROR_DIVISOR > error
    return guess, (is_clear | (variance >= _SURE_VARIANCE)) & (variance >= LEAST_VARIANCE)


def expansion_terms(p: float, variance: float, w: float) -> tuple[float, float, float, float]:
    """Return the three terms that the expansion adds to the mean, and a measure of its error.

    The error is at most that measure over `ERROR_DIVISOR` times the variance.
    """
    pq = p * (1.0 - p)
    square = w * w
    sd = math.sqrt(variance)
    skew = (2.0 + 2.0 * p + (1.0 - 2.0 * p) * square) * (1 / 6)
    correction = w * ((14.0 * pq - 2.0) - (1.0 + 2.0 * pq) * square) / (72.0 * sd)
    return sd * w, skew, correction, 4.0 + square * (2.0 + square)


def leaving_chance(exposure: float) -> float:
    """Return 1 - exp(-exposure), the chance of leaving under that cumulative hazard."""
    return -math.expm1(-exposure) if exposure > SMALL_EXPOSURE else small_leaving_chance(exposure)


def small_leaving_chance(x: float) -> float:
    """Return 1 - exp(-x) for a small x, by a series that is several times faster than expm1."""
    square = x * x
    low = (1.0 - x * (1 / 2)) + square * (1 / 6 - x * (1 / 24))
    middle = (1 / 120 - x * (1 / 720)) + square * (1 / 5040 - x * (1 / 40320))
    fourth = square * square
    return x * (low + fourth * (middle + fourth * (1 / 362880 - x * (1 / 3628800))))


def normal_quantile(u: float) -> float:
    """Return the standard normal's quantile, to within 1e-9."""
    return math.copysign(lower_normal_quantile(min(u, 1.0 - u)), u - 0.5)


def lower_normal_quantile(tail: float) -> float:
    """Return the standard normal's quantile for a probability of at most one half."""
    cell = (int(np.float64(tail).view(np.int64)) >> _CELL_SHIFT) - _FIRST_CELL
    at = _COLUMNS * (cell & 1023)  # the mask tells a compiler that no index counts from the end
    d = tail - _NORMAL[at]
    low = _NORMAL[at + 1] + d * _NORMAL[at + 2]
    middle = _NORMAL[at + 3] + d * _NORMAL[at + 4]
    high = _NORMAL[at + 5] + d * _NORMAL[at + 6]
    return float(low + d * d * (middle + d * d * high))


def _search_from_zero(n: float, p: float, mean: float, u: float) -> float:
    """Return the quantile by adding up the probabilities from 0."""
    count = 0.0
    mass = math.exp(log_chance_of_zero(n, p, mean))
    while u > mass > _NEGLIGIBLE and count < n:
        u -= mass
        mass *= next_mass_ratio(count, p, mean)
        count += 1.0
    return count


def _search_from(guess: float, p: float, mean: float, u: float) -> float:
    """Return the quantile by adding up the probabilities on both sides of a guess.

    They are taken relative to that of the guess, so no factorial is needed.
    """
    count = guess
    mass = 1.0
    below = 1.0
    while count > 0.0 and mass > _NEGLIGIBLE * below:
        count -= 1.0
        mass /= next_mass_ratio(count, p, mean)
        below += mass
    count = guess
    mass = 1.0
    total = below
    while mass > _NEGLIGIBLE * total:
        mass *= next_mass_ratio(count, p, mean)
        count += 1.0
        total += mass
    last = count - 1.0
    count = guess
    mass = 1.0
    wanted = u * total
    while below - mass >= wanted and count > 0.0:
        count = count - 1.0
        below = below - mass
        mass /= next_mass_ratio(count, p, mean)
    while below < wanted and count < last:
        mass *= next_mass_ratio(count, p, mean)
        count = count + 1.0
        below = below + mass
    return count


# The compiled engine inlines these.
AT_EVERY_DRAW = (by_expansion, expansion_terms, small_leaving_chance, lower_normal_quantile)
