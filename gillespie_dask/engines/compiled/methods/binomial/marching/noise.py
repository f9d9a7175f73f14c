"""Draws a column of gamma noise, which many models renew at every step.

These are the very draws of `samplers/continuous.py`, taken in stages. One at a time, each would
wait for its divisions and its `exp`, and for a branch that the processor cannot foresee.
"""

import math

from gillespie_dask.distributions.samplers.continuous import (
    accepts_gamma,
    accepts_normal,
    gamma_constants,
    shrunk_gamma,
)
from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ARGUMENTS,
    MOST_LANES,
    NOISE,
    fill_column,
)
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd
from gillespie_dask.engines.compiled.stepping.draws import draw_exponential, draw_uniform
from gillespie_dask.jit.units import export, inline

_SHAPE = ARGUMENTS
_MEAN = ARGUMENTS + MOST_LANES
_SIZE = NOISE
_SPREAD = NOISE + MOST_LANES
_CENTRE = NOISE + 2 * MOST_LANES


@export
def draw_gammas(crowd: Crowd, target: int, are_alike: bool) -> bool:
    """Fill in the sheet's column at `target` from ARGUMENTS, unless any of them is unusual.

    `are_alike` tells that all lanes have the same arguments.
    """
    cells = crowd.cells
    values = crowd.sheet.values
    streams = crowd.march.draw_streams
    waiting = crowd.rough.unsure
    count = crowd.count
    for n in range(1 if are_alike else count):
        shape = cells[_SHAPE + n]
        if not (0.0 < shape < math.inf and 0.0 < cells[_MEAN + n] < math.inf):
            return False
        cells[_CENTRE + n], cells[_SPREAD + n] = gamma_constants(shape + (shape < 1.0))
    if are_alike:
        fill_column(cells, _CENTRE, cells[_CENTRE], count)
        fill_column(cells, _SPREAD, cells[_SPREAD], count)
    for n in range(count):
        waiting[n] = n
    left = count
    while left:
        _draw_normal_sizes(crowd, left)
        left = _try_gammas(crowd, left, target)
    for n in range(count):
        if cells[_SHAPE + n] < 1.0:
            cells[_SIZE + n] = draw_exponential(streams[n].words)
    for n in range(count):
        shape = cells[_SHAPE + n]
        if shape < 1.0:
            values[target + n] = shrunk_gamma(values[target + n], cells[_SIZE + n], shape)
    for n in range(count):
        values[target + n] = values[target + n] / cells[_SHAPE + n] * cells[_MEAN + n]
    return True


@inline
def _draw_normal_sizes(crowd: Crowd, count: int) -> None:
    """Fill in _SIZE for the first `count` lanes that are listed as unsure."""
    streams = crowd.march.draw_streams
    cells = crowd.cells
    rejected = crowd.march.rejected
    lanes = crowd.rough.unsure
    while count:
        for place in range(count):
            cells[_SIZE + lanes[place]] = draw_exponential(streams[lanes[place]].words)
        left = 0
        for place in range(count):
            n = lanes[place]
            rejected[left] = n
            left += not accepts_normal(cells[_SIZE + n], draw_exponential(streams[n].words))
        lanes = rejected
        count = left


@inline
def _try_gammas(crowd: Crowd, count: int, target: int) -> int:
    """Make gammas from the normals of the listed lanes. Keep and count those that try again."""
    streams = crowd.march.draw_streams
    cells = crowd.cells
    values = crowd.sheet.values
    lanes = crowd.rough.unsure
    for place in range(count):
        n = lanes[place]
        cells[_SIZE + n] = math.copysign(cells[_SIZE + n], draw_uniform(streams[n].words) - 0.5)
    left = 0
    for place in range(count):
        n = lanes[place]
        centre = cells[_CENTRE + n]
        t = cells[_SPREAD + n] * cells[_SIZE + n]
        root = 1.0 + t
        values[target + n] = centre * (root * root * root)
        if not (root > 0.0 and accepts_gamma(centre, t, draw_exponential(streams[n].words))):
            lanes[left] = n
            left += 1
    return left
