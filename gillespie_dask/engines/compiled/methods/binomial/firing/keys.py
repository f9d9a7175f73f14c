"""The keys of a step's draws. Each draw has its own, so that no other draw can shift it."""

from numpy import int64, uint64

from gillespie_dask.distributions.streams import SPLIT_STEP
from gillespie_dask.engines.compiled.methods.binomial.firing.quantiles import UNIFORM_BITS
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd
from gillespie_dask.engines.compiled.stepping.bulk import keyed_word, mixed
from gillespie_dask.jit import singles
from gillespie_dask.jit.units import inline


@inline
def fill_uniforms(crowd: Crowd, key: int) -> None:
    """Fill in `Rough.uniforms` with the first bits of each lane's uniform for a key."""
    bases = crowd.sheet.bases
    uniforms = crowd.rough.uniforms
    for first in range(0, crowd.count, singles.WIDTH):  # in runs that the compiler writes out
        for n in range(first, first + singles.WIDTH):
            uniforms[n] = int64(keyed_word(bases[n], key) >> uint64(64 - UNIFORM_BITS))


@inline
def key_draws(crowd: Crowd, n: int, key: int) -> None:
    """Seed the draw stream of the path in lane `n` from its step and a key."""
    stream = crowd.lanes[n].path.draw_stream
    stream[0] = mixed(keyed_word(crowd.sheet.bases[n], key) + SPLIT_STEP)
    stream[1] = mixed(stream[0] + SPLIT_STEP)
