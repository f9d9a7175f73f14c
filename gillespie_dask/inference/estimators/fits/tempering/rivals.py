"""Tells how far below its posterior a chain has left another mode, which new data might raise.

A chain passes such a *rival* while its temperature is low. Its last draws show nothing of it, so an
update (see updates.py) could not find it. The chain therefore keeps a *trail* of its earlier draws.
"""

import numpy as np

from gillespie_dask.inference.estimators.fits.tempering.draws import Draws
from gillespie_dask.inference.estimators.fits.tempering.mixtures import (
    closest_mixture,
    log_prior,
    squares,
)
from gillespie_dask.typedefs import Floats

NO_RIVAL = 1000.0  # the depth if none was seen, or none that is less deep
_ADDED_TO_A_TRAIL = 100
_LONGEST_TRAIL = 800
# A draw is of a rival if the posterior's shape would put it so many times as deep, and then some.
_TIMES_AS_DEEP = 4.0
_DEEPER_STILL = 20.0


def longer_trail(trail: Floats, draws: Draws) -> Floats:
    """Return the trail with some more draws. A row has their normals, and last their height."""
    some = draws.at(np.arange(0, len(draws.ids), -(-len(draws.ids) // _ADDED_TO_A_TRAIL)))
    rows = np.column_stack([some.normals, _heights(some)])
    return np.vstack([trail.reshape(-1, rows.shape[1]), rows])[-_LONGEST_TRAIL:]


def rival_depth(trail: Floats, posterior: Draws) -> float:
    """Return how far the highest draw of any rival lies below the posterior's typical draw."""
    count, size = posterior.normals.shape
    if size >= count:  # so few draws have no shape, and no update could go on from them
        return NO_RIVAL
    normals = trail[:, :-1]
    heights = trail[:, -1]
    depths = np.median(_heights(posterior)) - heights
    shape = closest_mixture(posterior.normals)
    depths_by_shape = squares(shape.standardised(normals)).min(axis=0) / 2
    is_rival = depths_by_shape > _TIMES_AS_DEEP * depths.clip(0) + _DEEPER_STILL
    return float(depths[is_rival].min(initial=NO_RIVAL))


def _heights(draws: Draws) -> Floats:
    """Return the logarithm of the posterior's density at each draw, less a constant."""
    return log_prior(draws.normals) + draws.log_likelihoods
