"""Draws a column of binomial or Poisson counts, each as the quantile of its lane's uniform.

A count is a whole number, so single precision can tell nearly every one. Each rough result comes
with a bound on its error, and is *unsure* if another count lies within that. The caller then asks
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
    EXCESS,
    EXCESS_ERROR,
    EXPECTED,
    FIRED,
    FOUND,
    MASS,
    MEAN,
    NORMAL,
    SHARE,
    UNIFORM,
)
from gillespie_dask.engines.compiled.methods.binomial.firing.chances import fill_excesses
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, Rough
from gillespie_dask.jit import singles
from gillespie_dask.jit.intrinsics import leading_zeros
from gillespie_dask.jit.singles import (
    WIDTH,
    Singles,
    any_of,
    filled,
    fused,
    greater,
    narrowed,
    read,
    select,
    widened,
    write,
)
from gillespie_dask.jit.units import export, inline, jit

NONE_FIRE = -1
UNIFORM_BITS = 31
# Lanes that may fire are gathered, if at each place in the vectors they are at most this share.
_MOST_GATHERED = 0.8
_CHEAP_MEAN = 17.0  # up to this average, a search costs less than the expansion
_MOST_MEAN = 40.0  # for a search
_MOST_SHARE = 0.9  # for the expansion; nearer to 1, the variance loses its digits
# The next two are over three times the largest errors that were found.
_SEARCH_ERROR = 2.0**-19  # of a sum of probabilities, over 1 plus the mean
_NORMAL_ERROR = 2.0**-15  # of a quantile by the expansion, in standard deviations
_RECIPROCALS = 1 / np.arange(1, 129, dtype=np.float32)  # of more counts than any search reaches

_expansion_terms = singles.for_singles(expansion_terms, results=4)
# fmt: off
_inverse_erf_series = singles.polynomial(  # of Giles (Approximating the erfinv function, 2010)
    2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
    -0.00125372503, -0.00417768164, 0.246640727, 1.50140941,
)
# fmt: on
# Of z squared, for log2((1 - z) / (1 + z)) over z.
_log_series = singles.fitted(lambda s: -2 * np.arctanh(s**0.5) / s**0.5 / math.log(2), 4, 0, 1 / 9)


@export
def draw_column(crowd: Crowd, turn: int, counts_start: int) -> int:
    """Fill in FIRED from what `claim_shares` has left and `Rough.uniforms`, but for unsure lanes.

    Return the number of those, which are in `Rough.unsure`. If every draw is 0, return NONE_FIRE
    and fill in nothing. With the `turn` BIRTH, EXPECTED is taken as the exact mean.
    """
    rough = crowd.rough
    near = rough.cells
    uniforms = rough.uniforms
    count = crowd.count
    tally = greatest = total = filled(0.0)
    for first in range(0, count, WIDTH):
        mean = read(near, MEAN + first)
        uniform = read(uniforms, first) * 2.0**-UNIFORM_BITS
        write(near, UNIFORM + first, uniform)
        # P(0) is at least 1 less the mean, so only these lanes may fire.
        tally = singles.tally_negative(tally, (1.0 - _SEARCH_ERROR) - (uniform + mean))
        greatest = greater(greatest, mean)
        total = total + mean
    may_fire = singles.bits_of(tally)
    if not any_of(may_fire > 0.0):
        return NONE_FIRE
    vectors = (count + WIDTH - 1) // WIDTH
    if any_of((greatest > _MOST_MEAN) | (total > _CHEAP_MEAN * vectors)):
        fill_excesses(crowd, turn, counts_start)
        _expand_all(crowd)
    elif any_of(may_fire > _MOST_GATHERED * vectors):
        _search_all(rough, count)
        _keep_found(crowd)
        return _list_unsure(rough, count)
    else:
        for first in range(0, count, WIDTH):
            write(near, FOUND + first, _zero_or(rough, first, math.nan))
        _keep_found(crowd)
    return _search_unsure(crowd, _list_unsure(rough, count))


@inline
def _zero_or(rough: Rough, first: int, other: Singles) -> Singles:
    """Return 0 in the lanes of one vector whose draws are plainly 0, and `other` in the rest."""
    reach = read(rough.cells, UNIFORM + first) + read(rough.cells, MEAN + first)
    return select(reach > 1.0 - _SEARCH_ERROR, other, 0.0)


@inline
def _keep_found(crowd: Crowd) -> None:
    cells = crowd.cells
    near = crowd.rough.cells
    for first in range(0, crowd.count, WIDTH):
        write(cells, FIRED + first, widened(read(near, FOUND + first)))


@jit
def _list_unsure(rough: Rough, count: int) -> int:
    """Fill in `rough.unsure` with the lanes in which FOUND is NaN, and return their number."""
    near = rough.cells
    lanes = rough.unsure
    unsure = 0
    for start in range(0, count, 64):
        bits = 0
        for first in range(start, min(start + 64, count), WIDTH):
            found = read(near, FOUND + first)
            bits |= singles.as_bits(found != found) << first - start
        if count - start < 64:
            bits &= (1 << count - start) - 1
        while bits:
            lanes[unsure] = start + 63 - leading_zeros(bits & -bits)
            unsure += 1
            bits &= bits - 1
    return unsure


@inline
def _search_unsure(crowd: Crowd, unsure: int) -> int:
    """Gather the unsure lanes into a few vectors, and search there. Return how many stay unsure."""
    near = crowd.rough.cells
    lanes = crowd.rough.unsure
    searchable = 0
    for place in range(unsure):
        lane = lanes[place]
        near[SHARE + place] = near[SHARE + lane]
        near[MEAN + place] = near[MEAN + lane]
        near[UNIFORM + place] = near[UNIFORM + lane]
        searchable += near[MEAN + place] <= _MOST_MEAN
    if not searchable:
        return unsure
    for place in range(unsure, (unsure + WIDTH - 1) & -WIDTH):
        near[UNIFORM + place] = 0.0
    _search_all(crowd.rough, unsure)
    left = 0
    for place in range(unsure):
        lane = lanes[place]
        crowd.cells[FIRED + lane] = near[FOUND + place]
        lanes[left] = lane
        left += math.isnan(near[FOUND + place])
    return left


@inline
def _expand_all(crowd: Crowd) -> None:
    """Fill in FIRED by the expansion. FOUND is then NaN where that is unsure."""
    cells = crowd.cells
    rough = crowd.rough
    near = rough.cells
    for first in range(0, crowd.count, WIDTH):
        write(near, NORMAL + first, _normal_quantile(read(near, UNIFORM + first)))
    for first in range(0, crowd.count, WIDTH):
        expected = read(cells, EXPECTED + first)
        whole = singles.floor_of_doubles(expected)
        found = _expand(rough, first, narrowed(expected - whole) + read(near, EXCESS + first))
        found = select(narrowed(whole) == 0.0, _zero_or(rough, first, found), found)
        write(near, FOUND + first, found)
        write(cells, FIRED + first, whole + widened(found))


@inline
def _expand(rough: Rough, first: int, offset: Singles) -> Singles:
    """Return one vector's quantiles less some whole numbers, given their means less the same."""
    near = rough.cells
    share = read(near, SHARE + first)
    variance = read(near, MEAN + first) * (1.0 - share)
    spread, skew, correction, error = _expansion_terms(share, variance, read(near, NORMAL + first))
    x = offset + spread + skew + correction
    guess = singles.floor(x)
    margin = 0.5 - abs(x - guess - 0.5) - read(near, EXCESS_ERROR + first)
    margin = fused(math.sqrt(variance), -_NORMAL_ERROR, margin)
    is_clear = margin * variance * ERROR_DIVISOR > error
    applies = (variance > 1.01 * LEAST_VARIANCE) & (share <= _MOST_SHARE)
    return select(is_clear & applies, guess, math.nan)


@inline
def _normal_quantile(uniform: Singles) -> Singles:
    """Return standard normal quantiles, or NaN beyond 2.9 deviations."""
    w = -2.5 - singles.log(4.0 * uniform * (1.0 - uniform))
    return select(w < 2.5, _inverse_erf_series(w) * ((uniform - 0.5) * math.sqrt(8.0)), math.nan)


@jit
def _search_all(rough: Rough, count: int) -> None:
    """Fill in FOUND for the first `count` lanes, by a search from 0."""
    near = rough.cells
    for first in range(0, count, WIDTH):
        mean = read(near, MEAN + first)
        write(near, MASS + first, _chance_of_zero(read(near, SHARE + first), mean))
    for first in range(0, count, WIDTH):
        write(near, FOUND + first, _search(rough, first))


@inline
def _search(rough: Rough, first: int) -> Singles:
    """Return one vector's quantiles, by counting the sums of probabilities below the uniforms.

    Each uniform is first raised by the bound on the error, so that no count is too low. None is too
    high if the last such sum still falls short by twice the bound.
    """
    near = rough.cells
    mean = read(near, MEAN + first)
    share = read(near, SHARE + first)
    mass = read(near, MASS + first)
    error = fused(mean, _SEARCH_ERROR, _SEARCH_ERROR)
    raised = read(near, UNIFORM + first) + error
    ends = raised + error < 1.0  # else the probabilities might never add up to it
    applies = ends & (mean <= _MOST_MEAN) & (share <= 0.5)
    surplus = select(applies, mass - raised, math.nan)
    # P(k) / P(k - 1) is slope / k + level.
    level = share / (share - 1.0)
    slope = mean - level * (mean + 1.0)
    write(near, FOUND + first, select(applies, -2.0 * error, math.nan))
    last_shortfall = filled(-1.0)
    tally = filled(0.0)
    for block in range(0, len(_RECIPROCALS), 4):
        for term in range(block, block + 4):
            tally = singles.tally_negative(tally, surplus)
            last_shortfall = singles.nearer_negative(last_shortfall, surplus)
            mass = mass * fused(slope, _RECIPROCALS[term], level)
            surplus = surplus + mass
        if not any_of(surplus < 0.0):
            break
    return select(last_shortfall < read(near, FOUND + first), singles.bits_of(tally), math.nan)


@inline
def _chance_of_zero(share: Singles, mean: Singles) -> Singles:
    """Return P(0) for shares up to one half, by the series of atanh for log(1 - share)."""
    inverse = 1.0 / (2.0 - share)
    z = share * inverse
    return singles.exp2(mean * inverse * _log_series(z * z))
