"""Draws a column of binomial or Poisson counts, each as the quantile of its lane's uniform.

A count is a whole number, so single precision can tell nearly every one. Each rough result comes
with a bound on its error, and is NaN if another count lies within that. The caller then asks
`quantile`, so every draw is the very one that `quantile` gives.
"""

import math

import numpy as np

from gillespie_dask.distributions.samplers.quantiles import (
    ERROR_DIVISOR,
    LEAST_VARIANCE,
    expansion_terms,
)
from gillespie_dask.engines.compiled.methods.binomial.columns import (
    FIRED,
    FRACTION,
    MEAN,
    SHARE,
    UNIFORM,
)
from gillespie_dask.jit import singles, vectors
from gillespie_dask.jit.singles import WIDTH, Singles, any_of, filled, fused, read, select
from gillespie_dask.jit.units import export, inline
from gillespie_dask.jit.vectors import Columns
from gillespie_dask.typedefs import Floats

NONE_FIRE, ALL_SURE, SOME_UNSURE = range(3)
FEWEST_LANES = 3  # that are worth a vector
_CHEAP_MEAN = 10.0  # up to here, a search costs less than the expansion
_MOST_MEAN = 32.0  # for a search
_MOST_SHARE = 0.9  # for the expansion; nearer to 1, the variance loses its digits
# The next two are over three times the largest errors that were found.
_SEARCH_ERROR = 2.0**-19  # of a sum of probabilities, over 1 plus the mean
_NORMAL_ERROR = 2.0**-15  # of a quantile by the expansion, in standard deviations

_expansion_terms = singles.for_singles(expansion_terms, results=4)
_floor = vectors.lanewise(np.floor, "floor")


@inline
def clear_lanes(cells: Floats, first: int, end: int) -> None:
    """Make some lanes draw 0, since a vector may reach beyond those that are in use."""
    for lane in range(first, end):
        cells[MEAN + lane] = cells[SHARE + lane] = cells[UNIFORM + lane] = cells[FIRED + lane] = 0.0


@export
def draw_column(cells: Floats, count: int) -> int:
    """Fill in FIRED from SHARE, MEAN and UNIFORM. Return NONE_FIRE, ALL_SURE or SOME_UNSURE."""
    outcome = NONE_FIRE
    for first in range(0, count, WIDTH):
        outcome = max(outcome, _draw_vector(cells, first))
    return outcome


@inline
def _draw_vector(cells: Floats, first: int) -> int:
    """Do the work of `draw_column` for one vector of lanes."""
    for lane in range(first, first + WIDTH):
        cells[FIRED + lane] = 0.0
    mean = read(cells, MEAN + first)
    uniform = read(cells, UNIFORM + first)
    if not any_of(uniform + mean > 1.0 - _SEARCH_ERROR):  # P(0) is at least 1 less the mean
        return NONE_FIRE
    share = read(cells, SHARE + first)
    beyond = filled(math.nan)  # each draw, less what FIRED holds of it
    whole = filled(0.0)
    if any_of(mean > _CHEAP_MEAN):
        _split_means(cells, first)
        whole = read(cells, FIRED + first)
        beyond = _expand(share, mean, read(cells, FRACTION + first), uniform)
    is_searched = (beyond != beyond) & (mean <= _MOST_MEAN) & (share <= 0.5)
    if any_of(is_searched):
        found = _search(select(is_searched, share, 0.0), select(is_searched, mean, 0.0), uniform)
        beyond = select(is_searched, found - whole, beyond)
    singles.add_to(cells, FIRED + first, beyond)
    return SOME_UNSURE if any_of(beyond != beyond) else ALL_SURE


@inline
def _split_means(cells: Columns, first: int) -> None:
    """Put the whole parts of the means in FIRED, and the rest in FRACTION, in double precision."""
    for lane in range(first, first + WIDTH, vectors.WIDTH):
        cells[FIRED + lane] = _floor(cells[MEAN + lane])
        cells[FRACTION + lane] = cells[MEAN + lane] - cells[FIRED + lane]


@inline
def _expand(share: Singles, mean: Singles, fraction: Singles, uniform: Singles) -> Singles:
    """Return the quantiles by the expansion, less the whole parts of their means."""
    variance = mean * (1.0 - share)
    spread, skew, correction, error = _expansion_terms(share, variance, _normal_quantile(uniform))
    x = fraction + spread + skew + correction
    guess = singles.floor(x)
    margin = fused(math.sqrt(variance), -_NORMAL_ERROR, 0.5 - abs(x - guess - 0.5))
    is_clear = margin * variance * ERROR_DIVISOR > error
    applies = (variance > 1.01 * LEAST_VARIANCE) & (share <= _MOST_SHARE)
    return select(is_clear & applies, guess, math.nan)


@inline
def _normal_quantile(uniform: Singles) -> Singles:
    """Return standard normal quantiles, or NaN beyond 2.9 deviations.

    The polynomial is that of Giles (Approximating the erfinv function, 2010).
    """
    w = -2.5 - singles.log(4.0 * uniform * (1.0 - uniform))
    series = fused(fused(2.81022636e-08, w, 3.43273939e-07), w, -3.5233877e-06)
    series = fused(fused(series, w, -4.39150654e-06), w, 0.00021858087)
    series = fused(fused(series, w, -0.00125372503), w, -0.00417768164)
    series = fused(fused(series, w, 0.246640727), w, 1.50140941)
    return select(w < 2.5, series * ((uniform - 0.5) * math.sqrt(8.0)), math.nan)


@inline
def _search(share: Singles, mean: Singles, uniform: Singles) -> Singles:
    """Return the quantiles by counting how many of P(0), P(1) and so on fit into the uniforms.

    Each uniform is first raised by the bound on the error, so that no count is too low. None is too
    high if twice the bound is left after the last probability that fits.
    """
    error = fused(mean, _SEARCH_ERROR, _SEARCH_ERROR)
    ends = uniform + 2.0 * error < 1.0  # else the probabilities might never add up to it
    rest = select(ends, uniform + error, 0.0)
    last_rest = select(ends, 1.0, 0.0)
    mass = _chance_of_zero(share, mean)
    # P(k) / P(k - 1) is slope / k + level.
    inverse = 1.0 / (1.0 - share)
    slope = (mean + share) * inverse
    level = -share * inverse
    count = filled(0.0)
    k = 0.0
    while True:
        for _ in range(2):
            k += 1.0
            rest = rest - mass
            count = select(rest > 0.0, k, count)
            last_rest = select(rest > 0.0, rest, last_rest)
            mass = mass * fused(slope, 1.0 / k, level)
        if not any_of(rest > 0.0):
            return select(last_rest > 2.0 * error, count, math.nan)


@inline
def _chance_of_zero(share: Singles, mean: Singles) -> Singles:
    """Return P(0) for shares up to one half, by the series of atanh for log(1 - share)."""
    inverse = 1.0 / (2.0 - share)
    square = (share * inverse) * (share * inverse)
    series = fused(fused(fused(square, 1 / 13, 1 / 11), square, 1 / 9), square, 1 / 7)
    series = fused(fused(fused(series, square, 1 / 5), square, 1 / 3), square, 1.0)
    return singles.exp2(mean * (-2.0 / math.log(2)) * inverse * series)
