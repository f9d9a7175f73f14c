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

_MULTIPLIER = int(MULTIPLIER)
_WORD = 2**64
_LIMITS: list[int] = LAYER_LIMITS.tolist()
_SCALES: list[float] = LAYER_SCALES.tolist()
_HEIGHTS: list[float] = LAYER_HEIGHTS.tolist()


class ScalarStream:
    """A PCG64DXSM in Python's integers, which for a single stream are far faster than arrays."""

    def __init__(self, high: int, low: int, step_high: int, step_low: int) -> None:
        self.state = high * _WORD + low
        self._step = step_high * _WORD + step_low

    @property
    def words(self) -> tuple[int, int]:
        """The high and low words of the state, which are all that a draw changes."""
        return divmod(self.state, _WORD)

    def _next_word(self) -> int:
        high, low = divmod(self.state, _WORD)
        self.state = (self.state * _MULTIPLIER + self._step) % _WORD**2
        word = (high ^ high >> 32) * _MULTIPLIER % _WORD
        return (word ^ word >> 48) * (low | 1) % _WORD

    def uniform(self) -> float:
        """Draw a number that is at least 0 and less than 1."""
        return (self._next_word() >> 11) * 2.0**-53

    def exponential(self) -> float:
        """Draw an exponential with a mean of 1, by NumPy's ziggurat."""
        while True:
            word = self._next_word()
            layer = word >> 3 & 0xFF
            position = word >> 11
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
    """Draw one value from each row of `streams`, and advance that row.

    The value is NaN where an argument is invalid.
    """
    sample = DISTRIBUTIONS[name].sample
    values = np.empty(len(streams))
    columns = [
        np.broadcast_to(np.asarray(argument, float), len(streams)).tolist()
        for argument in arguments
    ]
    for row, row_arguments in enumerate(zip(*columns, strict=True)):
        stream = ScalarStream(*streams[row].tolist())
        values[row] = sample(stream, *row_arguments)
        streams[row, 0], streams[row, 1] = stream.words
    return values


def means(name: str, arguments: Sequence[Floats], streams: Words) -> Floats:
    """Stand in for `draw_many`, and return the distribution's mean for each row."""
    with np.errstate(all="ignore"):
        mean = DISTRIBUTIONS[name].mean(*arguments)
    return np.array(np.broadcast_to(mean, len(streams)), np.float64)
