"""The random draws of a whole bank at once, equal to those of one `Generator` each."""

import math
from typing import Any

import numpy as np

from gillespie_dask.distributions import streams
from gillespie_dask.expressions.evaluate import as_in_c
from gillespie_dask.typedefs import Floats, Words

_exp, _log1p = as_in_c(np.exp, math.exp), as_in_c(np.log1p, math.log1p)


def _next_word(state: Words) -> Words:
    word: Words = state[0] ^ state[0] >> 32
    word *= streams.MULTIPLIER
    word ^= word >> 48
    word *= state[1] | 1
    streams.advance(state, streams.MULTIPLIER)
    return word


def uniform(state: Words) -> Floats:
    return (_next_word(state) >> 11).view(np.int64) * np.float64(2.0**-53)


def exponential(state: Words) -> Floats:
    word = _next_word(state)
    layer, position = (word >> 3 & 0xFF).view(np.int64), word >> 11
    value: Floats = position.view(np.int64) * streams.LAYER_SCALES.take(layer)
    outside = np.flatnonzero(position >= streams.LAYER_LIMITS.take(layer))
    if len(outside):
        rest = state.take(outside, axis=1)
        value[outside] = _beyond_the_layer(rest, layer[outside], value[outside])
        state[:2, outside] = rest[:2]
    return value


def _beyond_the_layer(state: Words, layer: Any, value: Floats) -> Floats:
    chance, heights = uniform(state), streams.LAYER_HEIGHTS
    under = (heights[layer - 1] - heights[layer]) * chance + heights[layer] < _exp(-value)
    tail = layer == 0
    if tail.any():
        value[tail] = streams.TAIL_START - _log1p(-chance[tail])
    again = np.flatnonzero(~under & ~tail)
    if len(again):
        rest = state.take(again, axis=1)
        value[again] = exponential(rest)
        state[:2, again] = rest[:2]
    return value
