"""Samplers of real numbers."""

import math

from gillespie_dask.distributions.samplers.arithmetic import exp_or_infinity
from gillespie_dask.distributions.samplers.stream import Stream, next_exponential, next_uniform


def uniform(stream: Stream, low: float, high: float) -> float:
    """Draw a number between `low` and `high`, uniformly."""
    if not -math.inf < low <= high < math.inf:
        return math.nan
    share = next_uniform(stream)
    width = high - low
    if width == math.inf:
        return low * (1.0 - share) + high * share
    return low + width * share


def loguniform(stream: Stream, low: float, high: float) -> float:
    """Draw a number between `low` and `high` whose logarithm is uniform."""
    if not 0.0 < low <= high < math.inf:
        return math.nan
    value = exp_or_infinity(uniform(stream, math.log(low), math.log(high)))
    return min(max(value, low), high)


def normal(stream: Stream, mean: float, sd: float) -> float:
    """Draw from the normal distribution."""
    if not (abs(mean) < math.inf and 0.0 <= sd < math.inf):
        return math.nan
    return mean + sd * _standard_normal(stream)


def lognormal(stream: Stream, meanlog: float, sdlog: float) -> float:
    """Draw a number whose logarithm is normal."""
    return exp_or_infinity(normal(stream, meanlog, sdlog))


def exponential(stream: Stream, mean: float) -> float:
    """Draw from the exponential distribution with this mean."""
    if not 0.0 <= mean < math.inf:
        return math.nan
    return mean * next_exponential(stream)


def weibull(stream: Stream, shape: float, scale: float) -> float:
    """Draw from the Weibull distribution, as a power of an exponential."""
    if not (0.0 < shape < math.inf and 0.0 <= scale < math.inf):
        return math.nan
    wait = next_exponential(stream)
    if wait == 0.0 or scale == 0.0:
        return 0.0
    return scale * exp_or_infinity(math.log(wait) / shape)


def gamma(stream: Stream, shape: float, mean: float) -> float:
    """Draw from the gamma distribution with this shape and mean.

    A shape below 1 is drawn as shape + 1, and shrunk by a uniform to the power of 1 / shape.
    """
    if not (0.0 < shape < math.inf and 0.0 <= mean < math.inf):
        return math.nan
    if mean == 0.0:
        return 0.0
    if shape >= 1.0:
        return _standard_gamma(stream, shape) / shape * mean
    larger = _standard_gamma(stream, shape + 1.0)
    return shrunk_gamma(larger, next_exponential(stream), shape) / shape * mean


def shrunk_gamma(larger: float, wait: float, shape: float) -> float:
    """Return a gamma of this shape, given one of that shape plus 1 and a standard exponential."""
    return larger * math.exp(-wait / shape)


def beta(stream: Stream, a: float, b: float) -> float:
    """Draw from the beta distribution."""
    share, _ = beta_shares(stream, a, b)
    return share


def beta_shares(stream: Stream, a: float, b: float) -> tuple[float, float]:
    """Draw a beta x, and return x and 1 - x, each to full precision.

    They are the shares of two gammas in their sum.
    """
    if not (0.0 < a < math.inf and 0.0 < b < math.inf):
        return math.nan, math.nan
    # Halved, so that their sum is finite.
    x = 0.5 * _standard_gamma(stream, a if a >= 1.0 else a + 1.0)
    y = 0.5 * _standard_gamma(stream, b if b >= 1.0 else b + 1.0)
    least = a if a < b else b
    if least < 1.0:
        # Shrinking both as `gamma` does could leave 0 / 0, so only their ratio is applied.
        shrink_x = next_exponential(stream) * (least / a) if a < 1.0 else 0.0
        shrink_y = next_exponential(stream) * (least / b) if b < 1.0 else 0.0
        ratio = math.exp(-abs(shrink_x - shrink_y) / least)
        if shrink_x > shrink_y:
            x *= ratio
        else:
            y *= ratio
    return x / (x + y), y / (x + y)


def _standard_normal(stream: Stream) -> float:
    """Draw a normal by von Neumann's rejection from an exponential, with a random sign."""
    while True:
        size = next_exponential(stream)
        if accepts_normal(size, next_exponential(stream)):
            return math.copysign(size, next_uniform(stream) - 0.5)


def accepts_normal(size: float, allowance: float) -> bool:
    """Return True if one standard exponential lets another, `size`, stand for that of a normal."""
    return 2.0 * allowance >= (size - 1.0) * (size - 1.0)


def _standard_gamma(stream: Stream, shape: float) -> float:
    """Draw a gamma with a shape of at least 1, by the method of Marsaglia and Tsang (2000)."""
    centre, spread = gamma_constants(shape)
    while True:
        t = spread * _standard_normal(stream)
        root = 1.0 + t
        if root > 0.0 and accepts_gamma(centre, t, next_exponential(stream)):
            return centre * (root * root * root)


def gamma_constants(shape: float) -> tuple[float, float]:
    """Return the centre and the spread of the candidates: centre (1 + spread normal)^3."""
    centre = shape - 1 / 3
    return centre, 1.0 / (3.0 * math.sqrt(centre))


def accepts_gamma(centre: float, t: float, allowance: float) -> bool:
    """Return True if the standard exponential `allowance` lets the candidate for 1 + t stand.

    Marsaglia and Tsang's test is rewritten as the remainder of the series of log(1 + t). The bound
    on that remainder settles nearly every draw, and more of them the larger the shape.
    """
    square = t * t
    capped_root = 1.0 + 0.5 * (t - abs(t))  # min(1 + t, 1), with no branch to mispredict
    return allowance * capped_root >= 0.75 * centre * square * square or (
        allowance >= 3.0 * centre * (t - square / 2.0 + square * t / 3.0 - math.log1p(t))
    )
