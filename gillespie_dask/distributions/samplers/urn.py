"""The sampler of draws without replacement."""

import math

from gillespie_dask.distributions.samplers.arithmetic import (
    EXACT_FLOAT_LIMIT,
    as_count,
    floor,
    log_factorial_excess,
)
from gillespie_dask.distributions.samplers.stream import Stream, next_uniform

_MOST_ONE_BY_ONE = 64.0
# √(8/e), 3 - √(12/e)
_WIDTH_PER_SD = 1.7155277699214135
_LEAST_WIDTH = 0.8989161620588988


def hypergeometric(stream: Stream, good: float, bad: float, draws: float) -> float:
    """Draw the number of good ones among `draws` taken from an urn of `good` and `bad`."""
    goods = as_count(good)
    bads = as_count(bad)
    taken = as_count(draws)
    total = goods + bads
    if not (goods <= EXACT_FLOAT_LIMIT - bads and taken <= total):
        return math.nan
    # Count the rarer kind in the smaller part of the urn. Those two numbers are interchangeable.
    rarer = min(goods, bads)
    part = min(taken, total - taken)
    few = min(rarer, part)
    many = max(rarer, part)
    if few <= _MOST_ONE_BY_ONE:
        count = _one_by_one(stream, few, many, total)
    else:
        count = _by_ratio_of_uniforms(stream, few, many, total)
    if part < taken:
        count = rarer - count
    return taken - count if rarer < goods else count


def _one_by_one(stream: Stream, draws: float, good: float, total: float) -> float:
    """Draw a hypergeometric count with one uniform for each ball that is taken."""
    left = good
    for drawn in range(int(draws)):
        left -= 1.0 if next_uniform(stream) * (total - drawn) < left else 0.0
    return good - left


def _by_ratio_of_uniforms(stream: Stream, draws: float, good: float, total: float) -> float:
    """Draw a hypergeometric count by Stadlober's (1989) HRUA, for draws <= good <= total / 2."""
    mean = draws * good / total
    variance = mean * (1.0 - good / total) * (total - draws) / (total - 1.0)
    width = _WIDTH_PER_SD * math.sqrt(variance + 0.5) + _LEAST_WIDTH
    mode = floor((draws + 1.0) * (good + 1.0) / (total + 2.0))
    centre = mean - mode + 0.5
    good_left = good - mode
    bad_drawn = draws - mode
    bad_left = total - good - bad_drawn
    slope = math.log((good_left + 1.0) * (bad_drawn + 1.0) / ((mode + 1.0) * (bad_left + 1.0)))
    while True:
        u = 1.0 - next_uniform(stream)
        step = floor(centre + width * (next_uniform(stream) - 0.5) / u)
        if not -mode <= step <= bad_drawn:
            continue
        log_ratio = (
            step * slope
            - log_factorial_excess(mode, step)
            - log_factorial_excess(bad_left, step)
            - log_factorial_excess(good_left, -step)
            - log_factorial_excess(bad_drawn, -step)
        )
        if 2.0 * math.log(u) <= log_ratio:
            return mode + step
