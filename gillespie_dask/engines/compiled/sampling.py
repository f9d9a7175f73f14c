"""Compiles the densities and the samplers, whose stream is here a pointer to four words.

Once this module is imported, kernel code can call any of them by a global name.
"""

import ctypes
import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from gillespie_dask.distributions import real_trials, truncation
from gillespie_dask.distributions.densities import continuous as real_densities
from gillespie_dask.distributions.densities import counts as count_densities
from gillespie_dask.distributions.densities import terms
from gillespie_dask.distributions.samplers import (
    arithmetic,
    cohorts,
    continuous,
    counts,
    departures,
    quantiles,
    stages,
    urn,
)
from gillespie_dask.distributions.samplers.stream import Stream, next_exponential, next_uniform
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.engines.compiled.stepping.draws import draw_exponential, draw_uniform
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.structs import Struct, words_of
from gillespie_dask.jit.units import adopt, export, load, load_generated, substitute
from gillespie_dask.typedefs import Floats, Words

_SOURCE = """\
from gillespie_dask.jit.units import export
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.typedefs import Words

sample = DISTRIBUTIONS[{name!r}].sample


@export
def advance(stream: Words, {parameters}) -> float:
    return sample(stream, {arguments})
"""


def _adopt_all() -> None:
    """Make every sampler and density callable from kernels."""
    substitute(next_uniform, draw_uniform)
    substitute(next_exponential, draw_exponential)
    samplers = arithmetic, cohorts, continuous, counts, departures, quantiles, stages, urn
    for module in (*samplers, terms, real_densities, count_densities, truncation, real_trials):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                adopt(function, {Stream: Words}, inline=function in quantiles.AT_EVERY_DRAW)


_adopt_all()


@functools.cache
def sampler_address(name: str) -> int:
    """Return the address of a distribution's compiled sampler.

    It is a C function of a stream and its arguments. It ignores any further floats.
    """
    return _address(_SOURCE, name)


def mean_address(name: str) -> int:
    """Return the address of a stand-in for a sampler, which gives the distribution's mean."""
    return ctypes.cast(_mean_callback(name), ctypes.c_void_p).value or 0


@functools.cache
def _mean_callback(name: str) -> Any:
    """Return a C function that calls back into Python. Most means have formulas instead."""
    distribution = DISTRIBUTIONS[name]
    stream_words = len(words_of(ManyDraws()))

    def mean(*words: Any) -> float:
        with np.errstate(all="ignore"):
            return float(distribution.mean(*words[stream_words:][: len(distribution.arguments)]))

    arguments: list[Any] = [*[ctypes.c_int64] * stream_words, *[ctypes.c_double] * 4]
    return ctypes.CFUNCTYPE(ctypes.c_double, *arguments)(mean)


def _address(source: str, name: str) -> int:
    letters = "abcd"[: len(DISTRIBUTIONS[name].arguments)]
    parameters = ", ".join(f"{letter}: float" for letter in letters)
    text = source.format(name=name, parameters=parameters, arguments=", ".join(letters))
    return load_generated(text).address


class ManyDraws(Struct):
    """The arguments and the results of `draw_many`."""

    sampler: int
    rows: int
    arguments: Floats  # four for each row
    streams: Words
    stream: Words  # a copy of the row at hand, since a kernel cannot point into an array
    values: Floats


@export
def _draw_rows(draws: ManyDraws) -> int:
    stream = draws.stream
    streams = draws.streams
    arguments = draws.arguments
    for row in range(draws.rows):
        for word in range(4):
            stream[word] = streams[4 * row + word]
        at = 4 * row
        call = stream, arguments[at], arguments[at + 1], arguments[at + 2], arguments[at + 3]
        draws.values[row] = call_for_float(draws.sampler, call)
        streams[4 * row], streams[4 * row + 1] = stream[0], stream[1]
    return 0


def draw_many(name: str, arguments: Sequence[Floats], streams: Words) -> Floats:
    """Draw once from each row of `streams`, and advance it. Invalid arguments give NaN."""
    table = np.zeros((len(streams), 4))
    values = np.empty(len(streams))
    for column, argument in enumerate(arguments):
        table[:, column] = argument
    draws = ManyDraws(
        sampler=sampler_address(name),
        rows=len(streams),
        arguments=table,
        streams=streams,
        stream=np.empty(4, np.uint64),
        values=values,
    )
    load(_draw_rows).bind(draws)()
    return values


_DENSITY_SOURCE = """\
from gillespie_dask.jit.units import export
from gillespie_dask.distributions.table import DISTRIBUTIONS

log_density = DISTRIBUTIONS[{name!r}].log_density


@export
def advance(x: float, {parameters}) -> float:
    return log_density(x, {arguments})
"""


@functools.cache
def density_address(name: str) -> int:
    """Return the address of a distribution's compiled log density.

    It is a C function of a value and its arguments. It ignores any further floats.
    """
    return _address(_DENSITY_SOURCE, name)
