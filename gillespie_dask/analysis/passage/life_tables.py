"""The life table: from when each replicate passed or was lost from view, to a probability.

A replicate that is cut short first is censored. Whether it would have passed is unknown, and a
limit such as `max_events` does not strike at random. So the interval assumes nothing: its lower
end takes every censored replicate as never passing, and its upper end as passing at once.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from gillespie_dask.typedefs import Floats, Ints

FIGURES = ("probability", "lower", "upper", "passed", "censored", "replicates")
# The life table's convention: those censored within an interval were at risk for half of it.
HALF_AN_INTERVAL = 0.5


class LifeTable(NamedTuple):
    """Numbers of replicates, with the time as their last dim."""

    replicates: Ints  # all of them, at any time
    passing: Ints  # since the previous time
    leaving: Ints  # cut short since the previous time, without having passed
    unseen: Ints  # neither of those so far, but not sampled at this time
    time_at_risk: float  # the share of its last interval for which a leaver was still watched


def estimate(table: LifeTable, z: float, tallied: xr.DataArray, times: Floats) -> xr.Dataset:
    """Return the probability of having passed by each time, with its interval.

    The result has the dims and coordinates of `tallied`, at these `times`. `z` is the interval's
    half-width in standard errors.
    """
    replicates, passing, leaving, unseen, time_at_risk = table
    passed = passing.cumsum(-1)
    left = leaving.cumsum(-1)
    followed = replicates - passed - left + passing  # to this time, or to their passage before it
    at_risk = followed + time_at_risk * leaving
    survival = np.cumprod(1 - passing / np.maximum(at_risk, 1), -1)
    probability = np.where((followed == 0) & (survival > 0), np.nan, 1 - survival)
    trials = np.where(replicates > 0, replicates, np.nan)
    probability = np.where(left == 0, passed / trials, probability)
    censored = left + unseen
    figures = (
        # Those that were never sampled then are no random part: the others may have ended early.
        np.where(unseen == 0, probability, np.nan),
        _wilson(passed, trials, -z),
        _wilson(passed + censored, trials, z),
        passed,
        censored,
        replicates - censored,
    )
    variables = {
        name: (tallied.dims, values) for name, values in zip(FIGURES, figures, strict=True)
    }
    return xr.Dataset(variables, tallied.coords).assign_coords(time=times)


def _wilson(successes: Ints, trials: Floats, z: float) -> Floats:
    """Return one end of Wilson's score interval: the upper for a positive z."""
    root = np.sqrt(successes * (1 - successes / trials) + z**2 / 4)
    end = (successes + z**2 / 2 + z * root) / (trials + z**2)
    return np.where(successes == (trials if z > 0 else 0), successes / trials, end)
