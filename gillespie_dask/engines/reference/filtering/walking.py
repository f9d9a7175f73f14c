"""The walk of a filter's parameters, which `problem/state/walks.py` describes."""

import math

import numpy as np

from gillespie_dask.expressions.evaluate import as_in_c
from gillespie_dask.problem.state.walks import LEAST_DIVERSITY, STAYS, Walk, stepped
from gillespie_dask.typedefs import Floats, Ints

_exp = as_in_c(np.exp, math.exp)


def walk_on(walk: Walk, parameters: Floats, step: int, key: np.uint64, works: Ints) -> None:
    """Describe the swarm that has just been resampled, and move it for the way to the next time.

    `parameters` are those of the particles' states, and `works` is the work of each times the
    number of its offspring.
    """
    size = len(walk.positions)
    walk.means[step] = mean = walk.positions.cumsum(axis=0)[-1] / size  # added up in order
    walk.variances[step] = np.square(walk.positions - mean).cumsum(axis=0)[-1] / size
    walk.works[step] = works.astype(float).cumsum()[-1] / size

    members = np.bincount(walk.families)
    walk.diversities[step] = 1 - (members * (members - 1)).sum() / max(size * (size - 1), 1)
    if walk.diversities[step] < LEAST_DIVERSITY:
        walk.families[:] = np.arange(size)

    if step + 1 < len(walk.means):
        moves = walk.columns != STAYS
        walk.positions[:] = stepped(walk.positions, walk.step_sizes * moves, key)
        parameters[:, walk.columns[moves]] = walk.scales.values(walk.positions, _exp)[:, moves]
    walk.keep_allowed(parameters)
