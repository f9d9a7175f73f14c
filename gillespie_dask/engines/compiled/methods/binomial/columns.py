"""The columns of a step, with a number for each lane, and the chances of leaving that they hold.

Each stage of the arithmetic is a short loop over the lanes, which the compiler turns into vectors.
"""

from gillespie_dask.distributions.samplers.departures import share_of
from gillespie_dask.distributions.samplers.quantiles import leaving_chance
from gillespie_dask.jit.intrinsics import fused, select
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Floats

MOST_LANES = 64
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
    GONE,  # how many of those have left
    TOTAL,  # of the propensities that use it up
    EXPOSURE,  # their hazard times the step's length
    SCALE,  # see `scale_rates`
    UNCLAIMED,  # the chance to leave by none of its reactions so far
    RATE,  # of the reaction at hand
    TRIALS, SHARE, MEAN, UNIFORM,  # the arguments of that reaction's quantile
    FIRED,  # the quantile
    FRACTION,  # of the mean
    IS_DUE,  # 1 where the event at hand fires, and else 0
    ARGUMENTS, _, _,  # of one of its draws
    CELLS,
) = range(0, 24 * MOST_LANES, MOST_LANES)
# fmt: on

_MOST_EXPOSURE = 1.0  # for `_near_leaving_chance`


@inline
def fill_exposures(cells: Floats, count: int) -> None:
    """Fill in EXPOSURE for the first `count` lanes."""
    for lane in range(count):
        present = cells[TRIALS + lane]
        exposure = cells[TOTAL + lane] * cells[LENGTH + lane] / present
        cells[EXPOSURE + lane] = select(present > 0, exposure, 0.0)


@inline
def scale_rates(cells: Floats, count: int) -> None:
    """Fill in SCALE, which takes a propensity to the chance that one of the TRIALS leaves by it.

    It is near enough for the rough quantiles, but not exact.
    """
    large = 0
    for lane in range(count):
        total = cells[TOTAL + lane]
        numerator, denominator = _near_leaving_chance(cells[EXPOSURE + lane])
        cells[SCALE + lane] = select(total > 0, numerator / (denominator * total), 0.0)
        cells[UNCLAIMED + lane] = 1.0
        large += cells[EXPOSURE + lane] > _MOST_EXPOSURE
    if large:
        for lane in range(count):
            if cells[EXPOSURE + lane] > _MOST_EXPOSURE:
                cells[SCALE + lane] = exact_scale(cells, lane)


@inline
def _near_leaving_chance(x: float) -> tuple[float, float]:
    """Return a Padé approximant of 1 - exp(-x) as a fraction, to a part in 1e10 for x up to 1."""
    square = x * x
    odd = x * fused(fused(square, 1 / 30240, 1 / 72), square, 1 / 2)
    even = fused(fused(square, 1 / 2016, 1 / 18), square, 1 / 2)
    return odd, fused(odd, 0.5, even)


@jit
def exact_scale(cells: Floats, lane: int) -> float:
    """Return a lane's SCALE to the last bit."""
    total = cells[TOTAL + lane]
    return leaving_chance(cells[EXPOSURE + lane]) / total if total > 0 else 0.0


@inline
def claim_shares(cells: Floats, count: int) -> None:
    """Fill in SHARE and MEAN for the reaction of RATE.

    SHARE is the chance to leave by that reaction, if no earlier one was taken.
    """
    for lane in range(count):
        chance = cells[RATE + lane] * cells[SCALE + lane]
        unclaimed = cells[UNCLAIMED + lane]
        share = share_of(chance, unclaimed)
        cells[SHARE + lane] = share
        cells[UNCLAIMED + lane] = unclaimed - chance
        cells[MEAN + lane] = cells[TRIALS + lane] * share
