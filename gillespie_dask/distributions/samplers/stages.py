"""Gamma stays of whole shape under binomial steps, as counts of individuals in a few *stages*.

Such a stay ends at the `shape`-th tick of a Poisson clock. Whether a step holds any tick does not
depend on how many it then holds. So an individual draws, as it enters, how many steps with a tick
it needs, and that is its stage. In each step it goes down a stage with the chance of a tick, and
it leaves from stage 1. The step at which it leaves has just the distribution that `cohorts.py`
gives it, for two draws a stage, however long the stay is.

A stay ends at the nearest point of the grid, so it begins with half a step. Stage 0 is for those
whose stay ends within that half, who are due at the first step.
"""

import math

from gillespie_dask.distributions.samplers.arithmetic import floor
from gillespie_dask.distributions.samplers.quantiles import binomial_quantile
from gillespie_dask.distributions.samplers.stream import Stream, next_exponential, next_uniform
from gillespie_dask.typedefs import Floats

MOST_STAGES = 32
SHARES_SIZE = 2 * MOST_STAGES  # the second half is scratch
# Ticks in a step. With fewer, a float could not count a stay's steps. With more, cohorts are few.
_FEWEST_TICKS = 2.0**-40
_MOST_TICKS = 4.0


def chance_of_tick(shape: float, mean: float, dt: float) -> float:
    """Return the chance of going down a stage in a step, or 0 if the stay is not to have stages."""
    if not (1.0 <= shape <= MOST_STAGES and shape == int(shape) and mean > 0.0):
        return 0.0
    ticks = shape * dt / mean
    return -math.expm1(-ticks) if _FEWEST_TICKS <= ticks <= _MOST_TICKS else 0.0


def fill_shares(shares: Floats, shape: int, mean: float, dt: float) -> None:
    """Work out each stage's share of those who enter at it or at a later one."""
    for stage in range(shape, MOST_STAGES):
        shares[stage] = 1.0
    ticks = shape * dt / mean
    # The scratch has the chance of each number of ticks so far, for a stay that has not ended.
    chance = math.exp(-0.5 * ticks)
    for count in range(shape):
        shares[MOST_STAGES + count] = chance
        chance *= 0.5 * ticks / (count + 1)
    staying_before = 1.0
    for stage in range(shape):
        staying = 0.0
        for count in range(shape):
            staying += shares[MOST_STAGES + count]
        shares[stage] = max(1.0 - staying / staying_before, 0.0) if staying_before else 1.0
        staying_before = staying
        _add_step_with_ticks(shares, shape, ticks)


def _add_step_with_ticks(shares: Floats, shape: int, ticks: float) -> None:
    """Take the chances in the scratch through a step that is known to hold at least one tick."""
    for count in range(shape - 1, -1, -1):
        total = 0.0
        chance = ticks / math.expm1(ticks)
        for added in range(1, count + 1):
            total += chance * shares[MOST_STAGES + count - added]
            chance *= ticks / (added + 1)
        shares[MOST_STAGES + count] = total


def draw_share(stream: Stream, individuals: float, chance: float) -> float:
    """Draw how many of the individuals are taken, each with this chance."""
    if not individuals:
        return 0.0
    return binomial_quantile(individuals, chance, max(next_uniform(stream), 2.0**-53))


def next_leavers(stream: Stream, sizes: Floats, depth: int, chance: float) -> tuple[float, float]:
    """Take the stages from 1 to `depth` on until some leave. Return the steps, and how many leave.

    Step by step, each individual in turn has its chance to move. One draw passes over all the turns
    before the next move, so the steps in which nobody moves cost nothing.
    """
    individuals = 0.0
    for stage in range(1, depth + 1):
        individuals += sizes[stage]
    steps = 0.0
    sizes[0] = 0.0
    while not sizes[0]:
        turns = floor(next_exponential(stream) / -math.log1p(-chance))
        steps += floor(turns / individuals) + 1.0
        _step_with_move(stream, sizes, depth, chance, turns % individuals)
    return steps, float(sizes[0])


def _step_with_move(stream: Stream, sizes: Floats, depth: int, chance: float, first: float) -> None:
    """Take the stages through a step in which individual number `first` is the first to move."""
    for stage in range(1, depth + 1):
        size = float(sizes[stage])
        moving = 0.0
        if first < 0.0:
            moving = draw_share(stream, size, chance)
        elif first < size:
            moving = 1.0 + draw_share(stream, size - first - 1.0, chance)
        first -= size
        sizes[stage] -= moving
        sizes[stage - 1] += moving
