"""The random draws of a whole bank at once, equal to those of one NumPy `Generator` each.

A `state` has a column for each path's stream, and is advanced in place.
"""

import math
from typing import Any

import numpy as np

from gillespie_dask.distributions import streams
from gillespie_dask.expressions.evaluate import as_in_c
from gillespie_dask.typedefs import Floats, Words

_exp = as_in_c(np.exp, math.exp)
_log1p = as_in_c(np.log1p, math.log1p)


def _next_word(state: Words) -> Words:
    """Return 64 random bits from each stream, as PCG64DXSM does."""
    word: Words = state[0] ^ state[0] >> 32
    word *= streams.MULTIPLIER
    word ^= word >> 48
    word *= state[1] | 1
    streams.advance(state, streams.MULTIPLIER)
    return word


def uniform(state: Words) -> Floats:
    """Return a uniform number in [0, 1) from each stream."""
    return (_next_word(state) >> 11).view(np.int64) * np.float64(2.0**-53)


def exponential(state: Words) -> Floats:
    """Return an exponential number with mean 1 from each stream, by the ziggurat method."""
    word = _next_word(state)
    layer = (word >> 3 & 0xFF).view(np.int64)
    position = word >> 11
    value: Floats = position.view(np.int64) * streams.LAYER_SCALES.take(layer)
    outside = np.flatnonzero(position >= streams.LAYER_LIMITS.take(layer))
    if len(outside):
        their_state = state.take(outside, axis=1)
        value[outside] = _beyond_the_layer(their_state, layer[outside], value[outside])
        state[:2, outside] = their_state[:2]
    return value


def _beyond_the_layer(state: Words, layer: Any, value: Floats) -> Floats:
    """Finish the draws that missed the part of their layer which lies wholly under the curve."""
    chance = uniform(state)
    heights = streams.LAYER_HEIGHTS
    is_under_curve = (heights[layer - 1] - heights[layer]) * chance + heights[layer] < _exp(-value)
    is_in_tail = layer == 0
    if is_in_tail.any():
        value[is_in_tail] = streams.TAIL_START - _log1p(-chance[is_in_tail])
    rejected = np.flatnonzero(~is_under_curve & ~is_in_tail)
    if len(rejected):
        their_state = state.take(rejected, axis=1)
        value[rejected] = exponential(their_state)
        state[:2, rejected] = their_state[:2]
    return value
