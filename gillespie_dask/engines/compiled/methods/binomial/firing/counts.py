"""Draws a column of counts from exact arguments, with each lane's keyed uniform."""

from gillespie_dask.distributions.samplers.quantiles import binomial_quantile, poisson_quantile
from gillespie_dask.engines.compiled.methods.binomial.columns import (
    CHANCE,
    EXPECTED,
    FEWEST_LANES,
    FIRED,
    MEAN,
    SHARE,
    TRIALS,
    fill_column,
)
from gillespie_dask.engines.compiled.methods.binomial.firing.chances import BIRTH
from gillespie_dask.engines.compiled.methods.binomial.firing.keys import fill_uniforms
from gillespie_dask.engines.compiled.methods.binomial.firing.quantiles import NONE_FIRE, draw_column
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd
from gillespie_dask.engines.compiled.stepping.bulk import keyed_uniform
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit import singles
from gillespie_dask.jit.intrinsics import select
from gillespie_dask.jit.singles import narrowed, read, write
from gillespie_dask.jit.units import export, jit


@export
def draw_binomials(crowd: Crowd, key: int) -> bool:
    """Fill in FIRED from TRIALS and CHANCE. Return False only if every draw is 0."""
    cells = crowd.cells
    rough = crowd.rough
    certain = possible = 0
    for n in range(crowd.count):
        mean = cells[TRIALS + n] * cells[CHANCE + n]
        is_certain = cells[CHANCE + n] == 1.0
        cells[EXPECTED + n] = select(is_certain, 0.0, mean)
        certain += is_certain
        possible += (mean > 0.0) & (not is_certain)
    unsure = _draw_roughly(crowd, key, True) if possible else NONE_FIRE
    if unsure == NONE_FIRE:
        fill_column(cells, FIRED, 0.0, crowd.count)
    for place in range(unsure):
        n = rough.unsure[place]
        uniform = keyed_uniform(crowd.sheet.bases[n], key)
        cells[FIRED + n] = binomial_quantile(cells[TRIALS + n], cells[CHANCE + n], uniform)
    if certain:
        for n in range(crowd.count):
            cells[FIRED + n] = select(cells[CHANCE + n] == 1.0, cells[TRIALS + n], cells[FIRED + n])
    return certain > 0 or unsure != NONE_FIRE


@export
def draw_poissons(crowd: Crowd, key: int) -> None:
    """Fill in FIRED from the means in EXPECTED."""
    cells = crowd.cells
    unsure = _draw_roughly(crowd, key, False)
    if unsure == NONE_FIRE:
        fill_column(cells, FIRED, 0.0, crowd.count)
    for place in range(unsure):
        n = crowd.rough.unsure[place]
        uniform = keyed_uniform(crowd.sheet.bases[n], key)
        cells[FIRED + n] = poisson_quantile(cells[EXPECTED + n], uniform)


@jit
def _draw_roughly(crowd: Crowd, key: int, has_chances: bool) -> int:
    """Do what `draw_column` does, for the means in EXPECTED. A few lanes are all left unsure."""
    cells = crowd.cells
    near = crowd.rough.cells
    count = crowd.count
    if count < FEWEST_LANES:
        for n in range(count):
            crowd.rough.unsure[n] = n
        return count
    for n in range(count, (count + singles.WIDTH - 1) & -singles.WIDTH):
        cells[EXPECTED + n] = 0.0
    for first in range(0, count, singles.WIDTH):
        mean = narrowed(read(cells, EXPECTED + first))
        chance = narrowed(read(cells, CHANCE + first)) if has_chances else singles.filled(0.0)
        write(near, MEAN + first, mean)
        write(near, SHARE + first, singles.select(mean > 0.0, chance, 0.0))
    fill_uniforms(crowd, key)
    return draw_column(crowd, BIRTH, NONE)
