"""Draws from a path's stream as NumPy's `Generator(PCG64DXSM(...))` does."""

import math
from typing import TypeAlias

import numpy as np
from numpy import int64, uint64

from gillespie_dask.distributions.streams import (
    LAYER_HEIGHTS,
    LAYER_LIMITS,
    LAYER_SCALES,
    MULTIPLIER,
    TAIL_START,
)
from gillespie_dask.jit.intrinsics import high_product, likely
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Words

_WIDTHS = np.diff(np.append(0, LAYER_SCALES[1:] * 2.0**53), prepend=-1)  # of each layer's wedge
_PER_WIDTH = 1 / _WIDTHS
_SAGS = _WIDTHS / 16

# The state and the increment, high half first. As a tuple it stays in the CPU's registers.
Stream: TypeAlias = tuple[Word, Word, Word, Word]


@inline
def _advance(stream: Stream) -> Stream:
    high, low, step_high, step_low = stream
    new_low = low * MULTIPLIER + step_low
    carried = high_product(low, MULTIPLIER) + step_high + uint64(new_low < step_low)
    return high * MULTIPLIER + carried, new_low, step_high, step_low


@inline
def load_stream(words: Words) -> Stream:
    """Return a stream that lies in memory as a tuple."""
    return words[0], words[1], words[2], words[3]


@inline
def _next_word(stream: Stream) -> tuple[Word, Stream]:
    word = (stream[0] ^ stream[0] >> 32) * MULTIPLIER
    return (word ^ word >> 48) * (stream[1] | uint64(1)), _advance(stream)


@inline
def draw_pair(stream: Stream) -> tuple[float, float, Stream]:
    """Return a standard exponential, by the ziggurat, then a uniform, and the stream after."""
    while True:
        word, stream = _next_word(stream)
        layer = word >> 3 & uint64(0xFF)
        position = word >> 11
        wait = int64(position) * LAYER_SCALES[layer]
        word, stream = _next_word(stream)
        if likely(position < LAYER_LIMITS[layer]):
            break
        wait = _beyond_the_layer(int(int64(layer)), wait, int(int64(word >> 11)) * 2.0**-53)
        if wait >= 0:
            word, stream = _next_word(stream)
            break
    return wait, int64(word >> 11) * 2.0**-53, stream


@inline
def take_word(words: Words) -> Word:
    """Return the next word of a stream in memory, which is advanced in place."""
    word, stream = _next_word(load_stream(words))
    words[0], words[1] = stream[0], stream[1]
    return word


@inline
def draw_uniform(words: Words) -> float:
    """Return a uniform draw from a stream in memory, which is advanced in place."""
    return float(int64(take_word(words) >> 11)) * 2.0**-53


@inline
def draw_exponential(words: Words) -> float:
    """Return a standard exponential from a stream in memory, which is advanced in place."""
    while True:
        word = take_word(words)
        layer = word >> 3 & uint64(0xFF)
        position = word >> 11
        wait: float = int64(position) * LAYER_SCALES[layer]
        if likely(position < LAYER_LIMITS[layer]):
            return wait
        wait = _beyond_the_layer(int(int64(layer)), wait, draw_uniform(words))
        if wait >= 0:
            return wait


@jit
def _beyond_the_layer(layer: int, wait: float, chance: float) -> float:
    """Finish a draw that fell in the ziggurat's tail or a wedge. Return -1 to reject it."""
    if layer == 0:
        return TAIL_START - math.log1p(-chance)
    # The density lies below the wedge's chord by less than twice _SAGS, which mostly saves `exp`.
    along = (LAYER_SCALES[layer] * 2.0**53 - wait) * _PER_WIDTH[layer]
    if abs(chance - (along - _SAGS[layer])) > _SAGS[layer] + 1e-9:
        return wait if chance < along else -1.0
    height = (LAYER_HEIGHTS[layer - 1] - LAYER_HEIGHTS[layer]) * chance + LAYER_HEIGHTS[layer]
    return wait if height < math.exp(-wait) else -1.0
