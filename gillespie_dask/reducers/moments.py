"""Means and deviations that merge across blocks (Chan, Golub and LeVeque's pairwise update).

Values are measured from their minimum, which is exact for integers of any size, and in units of
their range, so that no square overflows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.typedefs import Floats, Ints

_FEWEST_IN_A_ROW = 32  # NumPy takes a row at a time, which is slow if rows are shorter


class Moments(NamedTuple):
    """The moments of the known values in each cell. Without any, `low` and `high` are NaN."""

    known: Ints
    low: NDArray[Any]
    high: NDArray[Any]
    excess: Floats  # of the mean over `low`
    spread: Floats  # root mean square deviation

    @property
    def mean(self) -> Floats:
        with np.errstate(invalid="ignore"):
            infinite = np.isinf(self.low) | np.isinf(self.high)
            mean: Floats = np.where(infinite, self.low + self.high, self.low + self.excess)
        return mean

    @property
    def std(self) -> Floats:
        """The standard deviation, with n - 1 degrees of freedom."""
        factor = np.sqrt(self.known / np.maximum(self.known - 1, 1))
        return np.where(self.known > 1, self.spread * factor, np.nan)


def _unit_of(low: NDArray[Any], high: NDArray[Any]) -> Floats:
    """Return a power of two near the range, so that dividing by it rounds nothing."""
    with np.errstate(invalid="ignore", over="ignore"):
        exponent = np.frexp((high - low).astype(np.float64))[1]
    unit: Floats = np.ldexp(1.0, exponent.clip(-1000, 1000))
    return unit


def moments_of(block: NDArray[Any]) -> Moments:
    """Return the moments of each column of a (replicate, cell) block, leaving out any NaN."""
    if block.shape[1] < _FEWEST_IN_A_ROW:
        block = np.asfortranarray(block)
    low = np.fmin.reduce(block)
    high = np.fmax.reduce(block)
    unit = _unit_of(low, high)
    missing = np.isnan(block) if block.dtype.kind == "f" else None
    known = np.full(len(low), len(block)) if missing is None else len(block) - missing.sum(0)

    def average(terms: Floats, power: int) -> Floats:
        if missing is not None:
            np.copyto(terms, 0.0, where=missing)
        total = terms.sum(0) if power == 1 else np.einsum("ij,ij->j", terms, terms)
        mean: Floats = total / np.maximum(known, 1)
        return mean

    with np.errstate(invalid="ignore", over="ignore"):
        scaled = np.subtract(block, low, out=np.empty_like(block, np.float64))
        scaled *= 1 / unit
        excess = average(scaled, 1)
        scaled -= excess
        spread = np.sqrt(average(scaled, 2))
    return Moments(known, low, high, excess * unit, spread * unit)


def merge_moments(parts: list[Moments]) -> Moments:
    """Return the moments of the values of all the parts, which have the same cells."""
    known, lows, highs, excesses, spreads = map(np.stack, zip(*parts, strict=True))
    count = known.sum(0)
    low = np.fmin.reduce(lows)
    weights = known / np.maximum(count, 1)
    with np.errstate(invalid="ignore", over="ignore"):
        excesses = np.where(known > 0, excesses + (lows - low), 0)
        excess = (weights * excesses).sum(0)
        spread = np.hypot.reduce(np.sqrt(weights) * np.hypot(spreads, excesses - excess))
    return Moments(count, low, np.fmax.reduce(highs), excess, spread)
