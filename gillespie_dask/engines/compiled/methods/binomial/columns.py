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
    """Fill in EXPOSURE and SCALE for the first `count` lanes.

    SCALE takes a propensity to the chance that one of the TRIALS leaves by it in the step.
    """
    for lane in range(count):
        total = cells[TOTAL + lane]
        present = cells[TRIALS + lane]
        exposure = total * cells[LENGTH + lane] / present
        cells[EXPOSURE + lane] = select((total > 0) & (present > 0), exposure, 0.0)
    for lane in range(count):
        scale = small_leaving_chance(cells[EXPOSURE + lane]) / cells[TOTAL + lane]
        cells[SCALE + lane] = select(cells[TOTAL + lane] > 0, scale, 0.0)
        cells[UNCLAIMED + lane] = 1.0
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


@jit
def draw_column(cells: Floats, count: int, unsure: Ints) -> bool:
    """Fill in FIRED from TRIALS, SHARE, MEAN and UNIFORM. Return False if all are surely 0."""
    large = listed = 0
    for lane in range(count):
        large += cells[MEAN + lane] * (1.0 - cells[SHARE + lane]) >= LEAST_VARIANCE
        cells[FIRED + lane] = 0.0 if cells[UNIFORM + lane] < 1.0 - cells[MEAN + lane] else -1.0
    if 3 * large > count:
        for lane in range(count):
            cells[_NORMAL + lane] = min(cells[UNIFORM + lane], 1.0 - cells[UNIFORM + lane])
        for lane in range(count):
            cells[_NORMAL + lane] = lower_normal_quantile(cells[_NORMAL + lane])
        for lane in range(count):
            normal = math.copysign(cells[_NORMAL + lane], cells[UNIFORM + lane] - 0.5)
            guess, is_sure = by_expansion(cells[SHARE + lane], cells[MEAN + lane], normal)
            cells[FIRED + lane] = guess if is_sure else cells[FIRED + lane]
    for lane in range(count):
        unsure[listed] = lane
        listed += cells[FIRED + lane] < 0
    for place in range(listed):
        lane = unsure[place]
        cells[FIRED + lane] = quantile(
            cells[TRIALS + lane], cells[SHARE + lane], cells[MEAN + lane], cells[UNIFORM + lane]
        )
    return large + listed > 0
