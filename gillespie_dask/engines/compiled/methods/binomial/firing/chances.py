"""Works out the arguments of a step's draws in single precision, for a column of lanes at a time.

They are near enough for the rough draws of quantiles.py. Each stage is a short loop whose turns
overlap. The lanes of the last vector that are not in use have steps of length 0.
"""

import numpy as np

from gillespie_dask.distributions.samplers.quantiles import leaving_chance
from gillespie_dask.engines.compiled.methods.binomial.columns import (
    CLAIMED,
    EXCESS,
    EXCESS_ERROR,
    EXPECTED,
    EXPECTED_SO_FAR,
    EXPOSURE,
    FEWEST_LANES,
    LENGTH,
    LOSS,
    MEAN,
    PRESENT,
    ROUGH_PRESENT,
    SCALE,
    SHARE,
    TOTAL,
)
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd
from gillespie_dask.jit.singles import (
    WIDTH,
    any_of,
    filled,
    fitted,
    greater,
    narrowed,
    read,
    select,
    write,
)
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Floats

NOBODY_LEAVES, LEISURELY, HURRIED = range(3)
# A channel's *turn*: it uses up nothing, or is the first or a later one that uses up its species.
BIRTH, FIRST, LATER = range(3)
_MOST_EXPOSURE = 1.0  # for the series
_ENDLESS = 1e12  # an exposure that single precision might not bear
_MOST_CLAIMED = 0.7  # beyond this, what is left unclaimed has lost too many digits
_RELATIVE_ERROR = 2.0**-19  # of EXCESS, as a share of its terms; over three times the largest found
_loss_per_exposure = fitted(lambda x: (1 + np.expm1(-x) / x) / x, 5, 0, _MOST_EXPOSURE)


@inline
def scale_rates(crowd: Crowd, counts_start: int) -> int:
    """Fill in PRESENT from the sheet's column at `counts_start`, and SCALE and LOSS from TOTAL.

    Return NOBODY_LEAVES, or HURRIED if some lanes' exposures are large, and else LEISURELY. After
    HURRIED, EXPOSURE is filled in too.
    """
    cells = crowd.cells
    near = crowd.rough.cells
    values = crowd.sheet.values
    if crowd.count < FEWEST_LANES:  # which are drawn exactly
        for n in range(crowd.count):
            cells[PRESENT + n] = values[counts_start + n]
            cells[EXPOSURE + n] = exact_exposure(cells, n)
        return HURRIED
    greatest = filled(0.0)
    for first in range(0, crowd.count, WIDTH):
        write(cells, PRESENT + first, read(values, counts_start + first))
        present = narrowed(read(values, counts_start + first))
        per_head = 1.0 / greater(present, 1.0)
        exposure = narrowed(read(cells, TOTAL + first) * read(cells, LENGTH + first)) * per_head
        loss = exposure * _loss_per_exposure(exposure)
        write(near, ROUGH_PRESENT + first, present)
        write(near, LOSS + first, loss)
        write(near, SCALE + first, per_head - per_head * loss)
        greatest = greater(greatest, exposure)
    if any_of(greatest > _MOST_EXPOSURE):
        _scale_large_exposures(crowd)
        return HURRIED
    return LEISURELY if any_of(greatest > 0.0) else NOBODY_LEAVES


@jit
def _scale_large_exposures(crowd: Crowd) -> None:
    cells = crowd.cells
    near = crowd.rough.cells
    for n in range(crowd.count):
        exposure = exact_exposure(cells, n)
        cells[EXPOSURE + n] = exposure
        if exposure > 0.99 * _MOST_EXPOSURE:
            kept = leaving_chance(exposure) / exposure
            near[LOSS + n] = 1.0 - kept
            near[SCALE + n] = kept / cells[PRESENT + n] if exposure < _ENDLESS else np.nan


@inline
def exact_exposure(cells: Floats, lane: int) -> float:
    """Return a lane's exposure to the last bit."""
    present = cells[PRESENT + lane]
    return float(cells[TOTAL + lane] * cells[LENGTH + lane] / present) if present > 0 else 0.0


@inline
def claim_shares(crowd: Crowd, turn: int, rates_start: int, counts_start: int) -> None:
    """Fill in EXPECTED, SHARE and MEAN for a channel whose `turn` is BIRTH, FIRST or LATER.

    SHARE is the chance to leave by it, if no earlier one was taken. Where that is in doubt it is 1,
    which leaves the draw to the exact quantile.
    """
    cells = crowd.cells
    near = crowd.rough.cells
    rates = crowd.sheet.rates
    values = crowd.sheet.values
    for first in range(0, crowd.count, WIDTH):
        exactly = read(rates, rates_start + first) * read(cells, LENGTH + first)
        write(cells, EXPECTED + first, exactly)
        if turn == BIRTH:
            write(near, SHARE + first, 0.0)
            write(near, MEAN + first, narrowed(exactly))
            continue
        chance = narrowed(exactly) * read(near, SCALE + first)
        if turn == FIRST:
            share = select(chance < 1.0, chance, 1.0)
            trials = read(near, ROUGH_PRESENT + first)
            write(cells, EXPECTED_SO_FAR + first, exactly)
        else:
            # This sum is of doubles, or its error would grow with the number of channels.
            earlier = read(cells, EXPECTED_SO_FAR + first)
            claimed = narrowed(earlier) * read(near, SCALE + first)
            share = select(claimed < _MOST_CLAIMED, chance / (1.0 - claimed), 1.0)
            trials = narrowed(read(values, counts_start + first))
            write(near, CLAIMED + first, claimed)
            write(cells, EXPECTED_SO_FAR + first, earlier + exactly)
        mean = trials * share
        write(near, SHARE + first, select(mean > 0.0, share, 0.0))
        write(near, MEAN + first, mean)


@inline
def fill_excesses(crowd: Crowd, turn: int, counts_start: int) -> None:
    """Fill in EXCESS and EXCESS_ERROR for the channel of `claim_shares`."""
    cells = crowd.cells
    near = crowd.rough.cells
    values = crowd.sheet.values
    for first in range(0, crowd.count, WIDTH):
        if turn == BIRTH:
            write(near, EXCESS + first, 0.0)
            write(near, EXCESS_ERROR + first, 0.0)
            continue
        expected = narrowed(read(cells, EXPECTED + first))
        loss = read(near, LOSS + first)
        gain = -loss
        terms = loss
        if turn == LATER:  # MEAN is EXPECTED times (1 - gone) (1 - loss) / (1 - claimed)
            gone = narrowed(read(cells, PRESENT + first) - read(values, counts_start + first))
            gone = gone / greater(read(near, ROUGH_PRESENT + first), 1.0)
            claimed = read(near, CLAIMED + first)
            inverse = 1.0 / (1.0 - claimed)
            gain = (claimed - gone - loss + gone * loss) * inverse
            terms = (claimed + gone + loss) * inverse
        write(near, EXCESS + first, expected * gain)
        write(near, EXCESS_ERROR + first, expected * terms * _RELATIVE_ERROR)
