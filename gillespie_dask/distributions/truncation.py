"""Continuous distributions that are truncated to the values from `low` to `high`.

All share one sampler, one density and one quantile function, which choose the distribution by its
*kind*. They work with the logarithm of whichever tail is smaller, so they stay right however far
out the limits lie. The code keeps to the rules of `samplers`, so that the engines agree.
"""

import math

from gillespie_dask.distributions.densities.continuous import beta as beta_density
from gillespie_dask.distributions.densities.continuous import exponential as exponential_density
from gillespie_dask.distributions.densities.continuous import gamma as gamma_density
from gillespie_dask.distributions.densities.continuous import lognormal as lognormal_density
from gillespie_dask.distributions.densities.continuous import normal as normal_density
from gillespie_dask.distributions.densities.continuous import weibull as weibull_density
from gillespie_dask.distributions.densities.terms import (
    LOG_ROOT_TAU,
    log_ratio,
    outside,
    point_mass,
)
from gillespie_dask.distributions.samplers.arithmetic import exp_or_infinity
from gillespie_dask.distributions.samplers.continuous import (
    beta,
    exponential,
    gamma,
    lognormal,
    normal,
    weibull,
)
from gillespie_dask.distributions.samplers.stream import Stream, next_uniform

NORMAL, LOGNORMAL, EXPONENTIAL, GAMMA, WEIBULL, BETA = range(6)

_PLAIN_TRIES = 4  # draws from the whole distribution, before the far slower inversion
_LARGEST = 1.7976931348623157e308
_SMALLEST = 5e-324
_LOG_HALF = math.log(0.5)
_TINY = 1e-300
_PRECISION = 2.0**-52
_NARROW = 1e-6  # a range with so small a share of its tail has a density that is nearly flat
_NORMAL_SERIES_FROM = 30.0
_NEARLY_NORMAL_SHAPE = 1e8  # from here a normal is right to 1e-4, and a series would take long
_MOST_TERMS = 200_000
_MOST_STEPS = 100


def sample(stream: Stream, kind: int, a: float, b: float, low: float, high: float) -> float:
    """Draw from the distribution with the arguments `a` and `b`, between the limits."""
    low, high = _within_support(kind, a, b, low, high)
    if not low < high:
        return low
    for _ in range(_PLAIN_TRIES):
        value = _whole_draw(stream, kind, a, b)
        if low <= value <= high:
            return value
    share = next_uniform(stream) + 2.0**-54
    return quantile(kind, min(share, 1.0 - 2.0**-53), a, b, low, high)


def log_density(x: float, kind: int, a: float, b: float, low: float, high: float) -> float:
    """Return the log density of the distribution with the arguments `a` and `b`, between limits."""
    low, high = _within_support(kind, a, b, low, high)
    if math.isnan(low):
        return math.nan
    if low == high:
        return point_mass(x, low)
    if not low <= x <= high:
        return outside(x)
    density = _whole_log_density(kind, x, a, b)
    mass = log_mass(kind, a, b, low, high)
    return -math.inf if mass == -math.inf else density - mass


def log_mass(kind: int, a: float, b: float, low: float, high: float) -> float:
    """Return the logarithm of the whole distribution's probability between the limits."""
    below_low, above_low = _log_tails(kind, low, a, b)
    below_high, above_high = _log_tails(kind, high, a, b)
    outer = above_low if above_low < below_high else below_high
    inner = above_high if above_low < below_high else below_low
    if outer == -math.inf:
        return -math.inf
    if outer - inner < _NARROW and 0.0 < high - low < _NARROW * (abs(low) + abs(high)):
        return _whole_log_density(kind, 0.5 * low + 0.5 * high, a, b) + math.log(high - low)
    return outer + _log_complement(inner - outer)


def quantile(kind: int, share: float, a: float, b: float, low: float, high: float) -> float:
    """Return the value that has this share of the truncated distribution below it.

    The share must lie strictly between 0 and 1, and the limits within the support.
    """
    below_low, above_low = _log_tails(kind, low, a, b)
    below_high, above_high = _log_tails(kind, high, a, b)
    below = _log_mixture(below_low, below_high, share)
    above = _log_mixture(above_low, above_high, share)
    if above == -math.inf or below == -math.inf:  # beyond even the logarithms of floats
        return max(low, -_LARGEST) if above == -math.inf else min(high, _LARGEST)
    low = max(low, -_LARGEST)
    high = min(high, _LARGEST)
    x = _between(low, high)
    for _ in range(_MOST_STEPS):
        below_x, above_x = _log_tails(kind, x, a, b)
        tail = below_x if below < above else above_x
        excess = below_x - below if below < above else above - above_x  # it rises with x
        if excess > 0.0:
            high = x
        else:
            low = x
        following = _between(low, high)
        # Newton's steps would creep from far away, so they wait until the magnitude is known.
        if high - low <= 3.0 * min(abs(low), abs(high)):
            step = excess * exp_or_infinity(tail - _whole_log_density(kind, x, a, b))
            if abs(step) <= _PRECISION * abs(x):
                return x
            if low < x - step < high:
                following = x - step
        if not low < following < high:
            return x
        x = following
    return x


def mean(kind: int, a: float, b: float, low: float, high: float) -> float:
    """Return the mean of the truncated distribution, or NaN if its arguments are invalid."""
    low, high = _within_support(kind, a, b, low, high)
    if not low < high:
        return low
    mass = log_mass(kind, a, b, low, high)
    if mass == -math.inf:
        return quantile(kind, 0.5, a, b, low, high)
    if kind == NORMAL:
        at_low = exp_or_infinity(normal_density(low, a, b) - mass)
        at_high = exp_or_infinity(normal_density(high, a, b) - mass)
        value = a + b * (b * (at_low - at_high))
    else:
        value = exp_or_infinity(_log_partial_mean(kind, a, b, low, high) - mass)
    return value if low <= value <= high else quantile(kind, 0.5, a, b, low, high)


def _log_partial_mean(kind: int, a: float, b: float, low: float, high: float) -> float:
    """Return the logarithm of the integral of x times the density, which is another such mass."""
    if kind == LOGNORMAL:
        return a + 0.5 * b * b + log_mass(LOGNORMAL, a + b * b, b, low, high)
    if kind == EXPONENTIAL:
        return math.log(a) + log_mass(GAMMA, 2.0, 2.0 * a, low, high)
    if kind == GAMMA:
        return math.log(b) + log_mass(GAMMA, a + 1.0, b + b / a, low, high)
    if kind == BETA:
        return log_ratio(a, a + b) + log_mass(BETA, a + 1.0, b, low, high)
    shape = 1.0 + 1.0 / a
    first = exp_or_infinity(a * log_ratio(low, b)) if low > 0.0 else 0.0
    last = exp_or_infinity(a * log_ratio(high, b))
    log_gamma = -1.0 - gamma_density(1.0, shape, shape)
    return math.log(b) + log_gamma + log_mass(GAMMA, shape, shape, first, last)


def _within_support(kind: int, a: float, b: float, low: float, high: float) -> tuple[float, float]:
    """Return the least and the greatest value between the limits, or NaNs if there is none."""
    least = -math.inf if kind == NORMAL else 0.0
    most = 1.0 if kind == BETA else math.inf
    if kind in (NORMAL, LOGNORMAL):
        is_valid = abs(a) < math.inf and 0.0 <= b < math.inf
        if b == 0.0:
            least = most = a if kind == NORMAL else exp_or_infinity(a)
    elif kind == EXPONENTIAL:
        is_valid = 0.0 <= a < math.inf
        most = 0.0 if a == 0.0 else most
    else:
        is_valid = 0.0 < a < math.inf and 0.0 <= b < math.inf and (b > 0.0 or kind != BETA)
        most = 0.0 if b == 0.0 else most
    is_valid = is_valid and low <= high and low <= most and least <= high
    if not (is_valid and low < math.inf and high > -math.inf):
        return math.nan, math.nan
    return (low if low > least else least), (high if high < most else most)


def _whole_draw(stream: Stream, kind: int, a: float, b: float) -> float:
    if kind == NORMAL:
        return normal(stream, a, b)
    if kind == LOGNORMAL:
        return lognormal(stream, a, b)
    if kind == EXPONENTIAL:
        return exponential(stream, a)
    if kind == GAMMA:
        return gamma(stream, a, b)
    if kind == WEIBULL:
        return weibull(stream, a, b)
    return beta(stream, a, b)


def _whole_log_density(kind: int, x: float, a: float, b: float) -> float:
    if kind == NORMAL:
        return normal_density(x, a, b)
    if kind == LOGNORMAL:
        return lognormal_density(x, a, b)
    if kind == EXPONENTIAL:
        return exponential_density(x, a)
    if kind == GAMMA:
        return gamma_density(x, a, b)
    if kind == WEIBULL:
        return weibull_density(x, a, b)
    return beta_density(x, a, b)


def _log_tails(kind: int, x: float, a: float, b: float) -> tuple[float, float]:
    """Return the logarithms of the whole distribution's probabilities below and above `x`."""
    if kind == NORMAL:
        return _normal_tails((x - a) / b)
    if x <= 0.0:
        return -math.inf, 0.0
    if x >= (1.0 if kind == BETA else math.inf):
        return 0.0, -math.inf
    if kind == LOGNORMAL:
        return _normal_tails((math.log(x) - a) / b)
    if kind == EXPONENTIAL:
        return _hazard_tails(log_ratio(x, a))
    if kind == WEIBULL:
        return _hazard_tails(a * log_ratio(x, b))
    if kind == GAMMA:
        return _gamma_tails(x, a, b)
    return _beta_tails(x, a, b)


def _normal_tails(z: float) -> tuple[float, float]:
    size = abs(z)
    if size < _NORMAL_SERIES_FROM:
        small = math.log(0.5 * math.erfc(size / math.sqrt(2.0)))
    else:
        w = 1.0 / (size * size)
        series = w * (-1.0 + w * (3.0 + w * (-15.0 + w * (105.0 - 945.0 * w))))
        small = -0.5 * size * size - math.log(size) - LOG_ROOT_TAU + math.log1p(series)
    large = _log_complement(small)
    return (small, large) if z < 0.0 else (large, small)


def _hazard_tails(log_hazard: float) -> tuple[float, float]:
    """Return the tails at a value whose cumulative hazard has this logarithm."""
    hazard = exp_or_infinity(log_hazard)
    return (log_hazard if hazard < _PRECISION else _log_complement(-hazard)), -hazard


def _gamma_tails(x: float, shape: float, average: float) -> tuple[float, float]:
    """Return a gamma's tails, by its series below the mode and its continued fraction above."""
    if shape >= _NEARLY_NORMAL_SHAPE:  # as Wilson and Hilferty found, its cube root is normal
        root = exp_or_infinity(log_ratio(x, average) / 3.0)
        return _normal_tails((root - 1.0 + 1.0 / (9.0 * shape)) * 3.0 * math.sqrt(shape))
    t = x / average * shape
    if t == math.inf:
        return 0.0, -math.inf
    front = gamma_density(x, shape, average) + math.log(x)
    if t < shape + 1.0:
        term = total = 1.0
        for n in range(1, _MOST_TERMS):
            term *= t / (shape + n)
            total += term
            if term < _PRECISION * total:
                break
        below = min(front + log_ratio(total, shape), 0.0)
        return below, _log_complement(below)
    fraction = upper = t + 1.0 - shape
    lower = 0.0
    for n in range(1, _MOST_TERMS):
        upper, lower = _lentz(upper, lower, n * (shape - n), t + 1.0 - shape + 2.0 * n)
        fraction *= upper * lower
        if abs(upper * lower - 1.0) <= 2.0 * _PRECISION:
            break
    above = min(front - math.log(fraction), 0.0)
    return _log_complement(above), above


def _beta_tails(x: float, a: float, b: float) -> tuple[float, float]:
    """Return a beta's tails, by the continued fraction of the one that lies away from the mean."""
    if min(a, b) >= _NEARLY_NORMAL_SHAPE:  # its log odds are normal
        log_odds = log_ratio(x, 1.0 - x)
        return _normal_tails((log_odds - log_ratio(a, b)) / math.sqrt(1.0 / a + 1.0 / b))
    front = beta_density(x, a, b) + math.log(x) + math.log1p(-x)
    if x * (b + 1.0) < (1.0 - x) * (a + 1.0):
        below = min(front - math.log(a) - _log_beta_fraction(x, a, b), 0.0)
        return below, _log_complement(below)
    above = min(front - math.log(b) - _log_beta_fraction(1.0 - x, b, a), 0.0)
    return _log_complement(above), above


def _log_beta_fraction(x: float, a: float, b: float) -> float:
    fraction = upper = 1.0
    lower = 0.0
    for m in range(_MOST_TERMS):
        odd = -(a + m) / (a + 2.0 * m) * (x * a + x * b + x * m) / (a + 2.0 * m + 1.0)
        upper, lower = _lentz(upper, lower, odd, 1.0)
        change = upper * lower
        even = (m + 1.0) / (a + 2.0 * m + 1.0) * (x * (b - m - 1.0)) / (a + 2.0 * m + 2.0)
        upper, lower = _lentz(upper, lower, even, 1.0)
        change *= upper * lower
        fraction *= change
        if not abs(change - 1.0) > 4.0 * _PRECISION:
            break
    return math.log(fraction) if fraction > _TINY else math.log(_TINY)


def _lentz(upper: float, lower: float, numerator: float, denominator: float) -> tuple[float, float]:
    """Take a continued fraction one term further. Its value changes by the results' product."""
    upper = denominator + numerator / upper
    lower = denominator + numerator * lower
    return (upper if abs(upper) > _TINY else _TINY), 1.0 / (lower if abs(lower) > _TINY else _TINY)


def _log_complement(log_share: float) -> float:
    """Return log(1 - share)."""
    if not log_share < 0.0:
        return -math.inf
    if log_share > _LOG_HALF:
        return math.log(-math.expm1(log_share))
    return math.log1p(-math.exp(log_share))


def _log_mixture(log_first: float, log_last: float, share: float) -> float:
    """Return the logarithm of the number that lies this share of the way from one to another."""
    top = max(log_first, log_last)
    if top == -math.inf:
        return top
    mixture = (1.0 - share) * math.exp(log_first - top) + share * math.exp(log_last - top)
    return top + math.log(mixture)


def _between(low: float, high: float) -> float:
    """Return a number that about halves the floats between two others."""
    if low < 0.0 < high:
        return 0.0
    near = max(min(abs(low), abs(high)), _SMALLEST)
    far = max(abs(low), abs(high))
    if far > 4.0 * near:
        size = math.sqrt(near) * math.sqrt(far)
        return size if high > 0.0 else -size
    return 0.5 * low + 0.5 * high


# The table needs a sampler and a density for each distribution, as functions that can be compiled.


def draw_normal(stream: Stream, a: float, b: float, low: float, high: float) -> float:
    """Draw from a truncated normal distribution."""
    return sample(stream, NORMAL, a, b, low, high)


def weigh_normal(x: float, a: float, b: float, low: float, high: float) -> float:
    """Return the log density of a truncated normal distribution."""
    return log_density(x, NORMAL, a, b, low, high)


def draw_lognormal(stream: Stream, a: float, b: float, low: float, high: float) -> float:
    """Draw from a truncated lognormal distribution."""
    return sample(stream, LOGNORMAL, a, b, low, high)


def weigh_lognormal(x: float, a: float, b: float, low: float, high: float) -> float:
    """Return the log density of a truncated lognormal distribution."""
    return log_density(x, LOGNORMAL, a, b, low, high)


def draw_exponential(stream: Stream, a: float, low: float, high: float) -> float:
    """Draw from a truncated exponential distribution."""
    return sample(stream, EXPONENTIAL, a, 0.0, low, high)


def weigh_exponential(x: float, a: float, low: float, high: float) -> float:
    """Return the log density of a truncated exponential distribution."""
    return log_density(x, EXPONENTIAL, a, 0.0, low, high)


def draw_gamma(stream: Stream, a: float, b: float, low: float, high: float) -> float:
    """Draw from a truncated gamma distribution."""
    return sample(stream, GAMMA, a, b, low, high)


def weigh_gamma(x: float, a: float, b: float, low: float, high: float) -> float:
    """Return the log density of a truncated gamma distribution."""
    return log_density(x, GAMMA, a, b, low, high)


def draw_weibull(stream: Stream, a: float, b: float, low: float, high: float) -> float:
    """Draw from a truncated Weibull distribution."""
    return sample(stream, WEIBULL, a, b, low, high)


def weigh_weibull(x: float, a: float, b: float, low: float, high: float) -> float:
    """Return the log density of a truncated Weibull distribution."""
    return log_density(x, WEIBULL, a, b, low, high)


def draw_beta(stream: Stream, a: float, b: float, low: float, high: float) -> float:
    """Draw from a truncated beta distribution."""
    return sample(stream, BETA, a, b, low, high)


def weigh_beta(x: float, a: float, b: float, low: float, high: float) -> float:
    """Return the log density of a truncated beta distribution."""
    return log_density(x, BETA, a, b, low, high)
