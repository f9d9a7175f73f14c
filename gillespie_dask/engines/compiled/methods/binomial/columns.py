"""Quantiles for a column of lanes at once.

A draw is a long chain of dependent arithmetic. Each stage of it is a short loop over the lanes, so
that the processor can overlap their chains or use vectors.
"""

import math

from gillespie_dask.distributions.samplers.quantiles import (
    LEAST_VARIANCE,
    SMALL_EXPOSURE,
    by_expansion,
    leaving_chance,
    lower_normal_quantile,
    quantile,
    small_leaving_chance,
)
from gillespie_dask.jit.intrinsics import select
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Floats, Ints

MOST_LANES = 32
# Where each column starts, in one array. LENGTH is the step's. TRIALS individuals are left of a
# species whose propensities add up to TOTAL, and FIRED of them leave by the reaction at hand.
# PRESENT were there when the step began.
(
    LENGTH, TOTAL, EXPOSURE, SCALE, UNCLAIMED, RATE, TRIALS, SHARE, MEAN, UNIFORM, FIRED, _NORMAL,
    PRESENT, CELLS,
) = range(0, 14 * MOST_LANES, MOST_LANES)  # fmt: skip


@inline
def scale_rates(cells: Floats, count: int) -> None:
    """SCALE takes a propensity to the chance that one of the TRIALS leaves by it in the step."""
    for n in range(count):
        total, present = cells[TOTAL + n], cells[TRIALS + n]
        exposure = total * cells[LENGTH + n] / present
        cells[EXPOSURE + n] = select((total > 0) & (present > 0), exposure, 0.0)
    for n in range(count):
        scale = small_leaving_chance(cells[EXPOSURE + n]) / cells[TOTAL + n]
        cells[SCALE + n], cells[UNCLAIMED + n] = select(cells[TOTAL + n] > 0, scale, 0.0), 1.0
    for n in range(count):
        if cells[EXPOSURE + n] > SMALL_EXPOSURE:
            cells[SCALE + n] = leaving_chance(cells[EXPOSURE + n]) / cells[TOTAL + n]


@inline
def claim_shares(cells: Floats, count: int) -> None:
    """SHARE is the chance to leave by the reaction of RATE, if no earlier reaction was taken."""
    for n in range(count):
        chance, unclaimed = cells[RATE + n] * cells[SCALE + n], cells[UNCLAIMED + n]
        share = chance / unclaimed
        cells[SHARE + n] = share = share if chance < unclaimed else 1.0 if chance > 0 else 0.0
        cells[UNCLAIMED + n], cells[MEAN + n] = unclaimed - chance, cells[TRIALS + n] * share


@jit
def draw_column(cells: Floats, count: int, unsure: Ints) -> bool:
    """FIRED, from TRIALS, SHARE, MEAN and UNIFORM. Tell whether any may be above zero."""
    large = listed = 0
    for n in range(count):
        large += cells[MEAN + n] * (1.0 - cells[SHARE + n]) >= LEAST_VARIANCE
        cells[FIRED + n] = 0.0 if cells[UNIFORM + n] < 1.0 - cells[MEAN + n] else -1.0
    if 3 * large > count:
        for n in range(count):
            cells[_NORMAL + n] = min(cells[UNIFORM + n], 1.0 - cells[UNIFORM + n])
        for n in range(count):
            cells[_NORMAL + n] = lower_normal_quantile(cells[_NORMAL + n])
        for n in range(count):
            w = math.copysign(cells[_NORMAL + n], cells[UNIFORM + n] - 0.5)
            guess, is_sure = by_expansion(cells[SHARE + n], cells[MEAN + n], w)
            cells[FIRED + n] = guess if is_sure else cells[FIRED + n]
    for n in range(count):
        unsure[listed] = n
        listed += cells[FIRED + n] < 0
    for place in range(listed):
        n = unsure[place]
        cells[FIRED + n] = quantile(
            cells[TRIALS + n], cells[SHARE + n], cells[MEAN + n], cells[UNIFORM + n]
        )
    return large + listed > 0
