"""The least that an event can cost: its two random draws."""

import numpy as np

from benchmarks.speed.measure import timed
from gillespie_dask.engines.compiled.stepping.draws import draw_pair, load_stream
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import export, load
from gillespie_dask.typedefs import Words


class _Draws(Struct):
    stream: Words
    count: int
    total: float


@export
def _draw_many(draws: _Draws) -> int:
    stream, total = load_stream(draws.stream), 0.0
    for _ in range(draws.count):
        wait, pick, stream = draw_pair(stream)
        total += wait + pick
    draws.total = total
    return 0


def two_draw_floor() -> float:
    """Seconds for one exponential and one uniform from the kernels' own inlined stream."""
    words = np.random.SeedSequence(0).generate_state(4, np.uint64) | 1
    draws = _Draws(stream=words, count=5 * 10**7)
    seconds = min(timed(load(_draw_many).bind(draws))[0] for _ in range(3))
    if abs(draws.total / draws.count - 1.5) > 1e-3:
        raise AssertionError("the draws have the wrong mean")
    return seconds / draws.count
