"""Quantiles for a column of lanes at once.

A draw is a long chain of dependent arithmetic. Each stage of it is a short loop over the lanes, so
that the processor can overlap their chains or use vectors. A stage may leave a lane unsure, and
`quantile` has the last word. So a draw does not depend on the route that settles it.
"""

import math

from gillespie_dask.distributions.samplers.quantiles import (
    SMALL_EXPOSURE,
    by_expansion,
    leaving_chance,
    lower_normal_quantile,
    quantile,
    small_leaving_chance,
)
from gillespie_dask.jit.intrinsics import fused, select
from gillespie_dask.jit.units import export, inline
from gillespie_dask.typedefs import Floats, Ints

MOST_LANES = 32
# Where each column starts, in one array of CELLS numbers.
# fmt: off
(
    LENGTH,  # of the step
    THERE,  # the position on the grid at which it ends
    END,  # the same as a time
    NEXT_END,  # of a whole step after that
    LIMIT,  # the time at which the path next needs anything but a step
    ACTIVITY,  # the sum of all propensities, or NaN if one is invalid
    PRESENT,  # the count of the species at hand when the step began
    TOTAL,  # of the propensities that use it up
    EXPOSURE,  # their hazard times the step's length
    SCALE,  # see `scale_rates`
    UNCLAIMED,  # the chance to leave by none of its reactions so far
    RATE,  # of the reaction at hand
    TRIALS, SHARE, MEAN, UNIFORM,  # the arguments of that reaction's quantile
    FIRED,  # the quantile
    _NORMAL,
    _MEAN, _SHARE, _MASS, _REST, _LAST_REST, _COUNT,  # see `_search`
    CELLS,
) = range(0, 25 * MOST_LANES, MOST_LANES)
# fmt: on

_UNSURE = -1.0
_CHEAP_MEAN = 8.0  # up to here, a search costs less than the expansion
_MOST_MEAN = 48.0  # for a search
_SLACK = 2.0**-16  # a search's sums of probabilities err by less than a fifth of this
_HALVINGS = 10  # of the exponent of P(0)
_TERMS_AT_ONCE = 4


@inline
def scale_rates(cells: Floats, count: int) -> None:
    """Fill in EXPOSURE and SCALE for the first `count` lanes.

    SCALE takes a propensity to the chance that one of the TRIALS leaves by it in the step.
    """
    large = 0
    for lane in range(count):
        total = cells[TOTAL + lane]
        present = cells[TRIALS + lane]
        exposure = select((total > 0) & (present > 0), total * cells[LENGTH + lane] / present, 0.0)
        cells[EXPOSURE + lane] = exposure
        large += exposure > SMALL_EXPOSURE
    for lane in range(count):
        scale = small_leaving_chance(cells[EXPOSURE + lane]) / cells[TOTAL + lane]
        cells[SCALE + lane] = select(cells[TOTAL + lane] > 0, scale, 0.0)
        cells[UNCLAIMED + lane] = 1.0
    if large:
        for lane in range(count):
            if cells[EXPOSURE + lane] > SMALL_EXPOSURE:
                cells[SCALE + lane] = leaving_chance(cells[EXPOSURE + lane]) / cells[TOTAL + lane]


@inline
def claim_shares(cells: Floats, count: int) -> None:
    """Fill in SHARE and MEAN for the reaction of RATE.

    SHARE is the chance to leave by that reaction, if no earlier one was taken.
    """
    for lane in range(count):
        chance = cells[RATE + lane] * cells[SCALE + lane]
        unclaimed = cells[UNCLAIMED + lane]
        share = chance / unclaimed
        share = share if chance < unclaimed else 1.0 if chance > 0 else 0.0
        cells[SHARE + lane] = share
        cells[UNCLAIMED + lane] = unclaimed - chance
        cells[MEAN + lane] = cells[TRIALS + lane] * share


@export
def draw_column(cells: Floats, count: int, listed: Ints) -> bool:
    """Fill in FIRED from TRIALS, SHARE, MEAN and UNIFORM. Return False if all are surely 0."""
    large = unsure = 0
    for lane in range(count):
        is_zero = cells[UNIFORM + lane] < 1.0 - cells[MEAN + lane]  # which is at most P(0)
        cells[FIRED + lane] = select(is_zero, 0.0, _UNSURE)
        unsure += not is_zero
        large += cells[MEAN + lane] > _CHEAP_MEAN
    if not unsure:
        return False
    most_mean = 2.0 * _CHEAP_MEAN  # the largest mean sets the length of a search for all
    if 4 * large > count:
        unsure = _expand(cells, count)
        most_mean = _MOST_MEAN
    if unsure:
        _settle(cells, count, listed, most_mean)
    return True


@inline
def _expand(cells: Floats, count: int) -> int:
    """Settle the lanes for which the expansion is sure. Return how many are still unsure."""
    for lane in range(count):
        cells[_NORMAL + lane] = min(cells[UNIFORM + lane], 1.0 - cells[UNIFORM + lane])
    for lane in range(count):
        cells[_NORMAL + lane] = lower_normal_quantile(cells[_NORMAL + lane])
    unsure = 0
    for lane in range(count):
        normal = math.copysign(cells[_NORMAL + lane], cells[UNIFORM + lane] - 0.5)
        guess, is_sure = by_expansion(cells[SHARE + lane], cells[MEAN + lane], normal)
        fired = select(is_sure, guess, cells[FIRED + lane])
        cells[FIRED + lane] = fired
        unsure += fired < 0
    return unsure


@inline
def _settle(cells: Floats, count: int, listed: Ints, most_mean: float) -> None:
    """Settle the unsure lanes: by one search for all with small means, and else one by one."""
    size = 0
    for lane in range(count):
        listed[size] = lane
        cells[_MEAN + size] = cells[MEAN + lane]
        cells[_SHARE + size] = cells[SHARE + lane]
        cells[_REST + size] = cells[UNIFORM + lane]
        size += cells[FIRED + lane] < 0
    _search(cells, size, most_mean)
    for place in range(size):
        lane = listed[place]
        cells[FIRED + lane] = cells[_COUNT + place]
        if cells[_LAST_REST + place] < 2.0 * _SLACK:
            cells[FIRED + lane] = quantile(
                cells[TRIALS + lane], cells[SHARE + lane], cells[MEAN + lane], cells[UNIFORM + lane]
            )


@inline
def _search(cells: Floats, size: int, most_mean: float) -> None:
    """Find `size` quantiles together, by taking P(0), P(1) and so on from the uniforms in _REST.

    _COUNT is how many of them could be taken. The probabilities are rough, so each uniform is first
    raised by _SLACK. A count is then sure if twice that was left after the last one was taken,
    which is _LAST_REST.
    """
    for place in range(size):
        mean = cells[_MEAN + place]
        share = cells[_SHARE + place]
        rest = cells[_REST + place] + _SLACK
        is_in_reach = (mean <= most_mean) & (share <= 0.5) & (rest < 1.0 - _SLACK)
        cells[_LAST_REST + place] = cells[_REST + place] = select(is_in_reach, rest, 0.0)
        cells[_MASS + place] = select(is_in_reach, _rough_chance_of_zero(share, mean), 0.0)
        cells[_COUNT + place] = 0.0
        # From here on, P(k) / P(k - 1) is _MEAN / k - _SHARE.
        inverse = select(is_in_reach, 1.0 / (1.0 - share), 0.0)
        cells[_MEAN + place] = (mean + share) * inverse
        cells[_SHARE + place] = share * inverse
    first = 1.0
    searching = size
    while searching:
        searching = 0
        for place in range(size):
            mass = cells[_MASS + place]
            rest = cells[_REST + place]
            last_rest = cells[_LAST_REST + place]
            taken = 0
            for term in range(_TERMS_AT_ONCE):
                rest -= mass
                taken += rest > 0
                last_rest = select(rest > 0, rest, last_rest)
                mass *= fused(cells[_MEAN + place], 1.0 / (first + term), -cells[_SHARE + place])
            cells[_MASS + place] = mass
            cells[_REST + place] = rest
            cells[_LAST_REST + place] = last_rest
            cells[_COUNT + place] += taken
            searching += rest > 0
        first += _TERMS_AT_ONCE


@inline
def _rough_chance_of_zero(share: float, mean: float) -> float:
    """Return P(0) to three parts in a million, for a share up to 1/2 and a mean up to _MOST_MEAN.

    Its logarithm is a series for atanh. A small part of that goes through a Padé approximant of
    exp, whose result is squared back.
    """
    inverse = 1.0 / (2.0 - share)
    square = (share * inverse) * (share * inverse)
    fourth = square * square
    low = fused(square, 1 / 3, 1.0)
    middle = fused(square, 1 / 7, 1 / 5)
    high = fused(fourth, 1 / 13, fused(square, 1 / 11, 1 / 9))
    series = fused(fourth, fused(fourth, high, middle), low)
    small = mean * 2.0 ** (1 - _HALVINGS) * inverse * series
    even = fused(small, small, 12.0)
    chance: float = fused(small, -6.0, even) / fused(small, 6.0, even)
    for _ in range(_HALVINGS):
        chance *= chance
    return chance
