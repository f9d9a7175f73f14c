"""NumPy's default quantile, from the values at two neighbouring ranks, however they were found."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.typedefs import Floats, Ints


def ranks_around(known: Ints, levels: Floats) -> Ints:
    """Return, for each cell, the rank below every quantile and then the rank above every one.

    `known` is the number of values in each cell.
    """
    positions = _positions(known, levels)
    return np.hstack([np.floor(positions), np.ceil(positions)]).astype(np.int64)


def interpolated(known: Ints, levels: Floats, picked: NDArray[Any]) -> Floats:
    """Return each cell's quantiles, given the values `picked` at the ranks of `ranks_around`."""
    below = picked[:, : len(levels)]
    above = picked[:, len(levels) :]
    share = _positions(known, levels) % 1
    with np.errstate(invalid="ignore", over="ignore"):
        gap = above - below
        # Starting from the nearer end rounds as NumPy's quantile does.
        between = np.where(share < 0.5, below + gap * share, above - gap * (1 - share))
        between = np.where(np.isinf(gap), below + above, between)
    return np.where(below == above, below, between)


def _positions(known: Ints, levels: Floats) -> Floats:
    """Return the fractional rank of each quantile in each cell."""
    positions: Floats = np.maximum(known - 1, 0)[:, None] * levels
    return positions
