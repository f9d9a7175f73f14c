"""Runs the samplers as plain Python, one stream at a time."""

import math
from collections.abc import Sequence

import numpy as np

from gillespie_dask.distributions.streams import (
    LAYER_HEIGHTS,
    LAYER_LIMITS,
    LAYER_SCALES,
    MULTIPLIER,
    TAIL_START,
)
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.typedefs import Floats, Words

_MULTIPLIER, _WORD = int(MULTIPLIER), 2**64
_LIMITS: list[int] = LAYER_LIMITS.tolist()
_SCALES: list[float] = LAYER_SCALES.tolist()
_HEIGHTS: list[float] = LAYER_HEIGHTS.tolist()


class ScalarStream:
    """A PCG64DXSM in Python's integers, which for a single stream are far faster than arrays."""

    def __init__(self, high: int, low: int, step_high: int, step_low: int) -> None:
        self.state, self._step = high * _WORD + low, step_high * _WORD + step_low

    @property
    def words(self) -> tuple[int, int]:
        """The two that change."""
        return divmod(self.state, _WORD)

    def _next_word(self) -> int:
        high, low = divmod(self.state, _WORD)
        self.state = (self.state * _MULTIPLIER + self._step) % _WORD**2
        word = (high ^ high >> 32) * _MULTIPLIER % _WORD
        return (word ^ word >> 48) * (low | 1) % _WORD

    def uniform(self) -> float:
        return (self._next_word() >> 11) * 2.0**-53

    def exponential(self) -> float:
        while True:
            word = self._next_word()
            layer, position = word >> 3 & 0xFF, word >> 11
            value = position * _SCALES[layer]
            if position < _LIMITS[layer]:
                return value
            chance = self.uniform()
            if layer == 0:
                return TAIL_START - math.log1p(-chance)
            height = (_HEIGHTS[layer - 1] - _HEIGHTS[layer]) * chance + _HEIGHTS[layer]
            if height < math.exp(-value):
                return value


def draw_many(name: str, arguments: Sequence[Floats], streams: Words) -> Floats:
    """One draw from each row of `streams`, which is advanced. NaN where an argument is invalid."""
    sample, values = DISTRIBUTIONS[name].sample, np.empty(len(streams))
    columns = [np.broadcast_to(np.asarray(a, float), len(streams)).tolist() for a in arguments]
    for row, given in enumerate(zip(*columns, strict=True)):
        stream = ScalarStream(*streams[row].tolist())
        values[row] = sample(stream, *given)
        streams[row, 0], streams[row, 1] = stream.words
    return values
