"""Differences between two sets of replicates that may be paired, and what noise alone would give.

The two *sides* are the tested method and its reference, and a *cell* is one name at one time and
sweep point. Values have the shape (replicate, cell), and are NaN where they are unknown. The
largest of many differences is judged by swapping the two sides of random replicates, which keeps
the cells' correlations (Westfall and Young's maximum test).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.typedefs import Floats

CONFIDENCE = 0.95
FEWEST_KNOWN = 20  # on each side, or a cell is left out
_SWAPS = 999
_CLEAR_SHIFT = 4.0  # above this score of the means, each side's squares are about its own mean
_ROUNDING = 2.0**-44  # a definition such as a conserved total varies by this share of itself


class Figures(NamedTuple):
    """One statistic, the mean or the standard deviation, on both sides of each cell."""

    value: Floats
    reference: Floats
    difference: Floats
    error: Floats  # the standard error of the difference
    score: Floats  # the test statistic, which is more than noise above `Noise.level`


class Noise:
    """The largest score in any cell, under each of many random swaps of the two sides."""

    def __init__(self, replicates: int) -> None:
        coins = np.random.default_rng(0).integers(0, 2, (_SWAPS, replicates), np.int8)
        self._signs = (2 * coins - 1).astype(np.float32)
        self._largest = np.zeros(_SWAPS)

    def add(self, terms: Floats) -> None:
        """Take in more cells, given each replicate's term of their scores."""
        scores = np.abs(self._signs @ terms.astype(np.float32))
        self._largest = np.maximum(self._largest, scores.max(axis=1, initial=0))

    @property
    def level(self) -> float:
        """The score that noise alone seldom exceeds in any cell. A tie does not exceed it."""
        return float(np.quantile(self._largest, CONFIDENCE, method="higher")) * (1 + 1e-5)

    @property
    def standard_errors(self) -> float:
        """The `level` as a number of standard errors, that is, as Student's t."""
        count = self._signs.shape[1]
        return self.level * float(np.sqrt((count - 1) / max(count - self.level**2, 1)))


def are_comparable(tested: Floats, reference: Floats) -> NDArray[np.bool_]:
    """Return True for each cell in which both sides have enough known values."""
    fewest = np.minimum(np.isfinite(tested).sum(axis=0), np.isfinite(reference).sum(axis=0))
    enough: NDArray[np.bool_] = fewest >= FEWEST_KNOWN
    return enough


def differences(
    tested: Floats, reference: Floats, noise: Noise, accuracy: float = 0.0
) -> dict[str, Figures]:
    """Return the figures of the "mean" and the "std" of comparable cells, and add to `noise`.

    `accuracy` is the share by which an integrator may miss a value. A cell in which all values
    agree that closely has no difference.
    """
    values = np.array([tested, reference], np.float64)  # (side, replicate, cell)
    known = np.isfinite(values)
    counts = known.sum(axis=1, keepdims=True)
    weights = known / counts
    values = np.where(known, values, 0)
    means = values.sum(axis=1, keepdims=True) / counts
    size = np.abs(means).max(axis=0)[0]
    spread = np.where(known, np.abs(values - means[0]), 0).max(axis=(0, 1))
    rounding = np.where(spread < accuracy * size, 2 * accuracy, _ROUNDING) * size
    centred = np.where(known & (np.abs(values - means) > rounding), values - means, 0)
    squares = centred**2 * counts / (counts - 1)
    variances = (weights * squares).sum(axis=1, keepdims=True)
    deviations = np.sqrt(variances)
    influence_on_deviation = (squares - variances) / np.where(
        deviations > 0, 2 * deviations, np.inf
    )

    def figures(statistic: Floats, influence: Floats, test_values: Floats) -> Figures:
        """Compare a statistic between the sides.

        `influence` is each replicate's influence on the statistic, which gives the standard error.
        The score tests whether `test_values` have the same mean on both sides.
        """
        difference = statistic[0, 0] - statistic[1, 0]
        difference = np.where(np.abs(difference) > rounding, difference, 0)
        paired = np.subtract(*weights * influence)
        error = np.sqrt((paired**2).sum(axis=0) * len(tested) / (len(tested) - 1))
        pooled = (weights * test_values).sum(axis=1).mean(axis=0)
        terms = np.subtract(*weights * (test_values - pooled))
        norm = np.sqrt((terms**2).sum(axis=0))
        terms /= np.where(norm > 0, norm, np.inf)
        noise.add(terms)
        score = np.abs(terms.sum(axis=0)) * (difference != 0)
        return Figures(statistic[0, 0], statistic[1, 0], difference, error, score)

    mean = figures(means, centred, centred + means - means[0])
    # Squares about one centre are alike under a swap, but would drown in a large shift of the mean.
    shift = np.where(mean.score > _CLEAR_SHIFT, 0, means - means.mean(axis=0))
    return {
        "mean": mean,
        "std": figures(deviations, influence_on_deviation, (centred + shift) ** 2),
    }
