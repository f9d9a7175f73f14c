"""Bounds one propensity over the box of intervals that the rejection method keeps."""

import math

from gillespie_dask.engines.compiled.methods.rejection.composition import Groups, set_bound
from gillespie_dask.engines.compiled.programs.interpreter import CALL, RETURN, repaired_propensity
from gillespie_dask.engines.compiled.programs.intervals import enclose, span_time
from gillespie_dask.engines.compiled.stepping.moves import last_moment, open_window
from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import Box, Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.structs import Short, Struct
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.typedefs import Floats, Ints, Shorts

_USELESS_BOUND = 1e300  # a few such would make the total infinite


class Source(Struct):
    """A slot that propensities may read."""

    stale_below: float
    rejections_left: Short  # that it may still cause while its interval is stale
    is_count: Short  # a species or a total, which has an interval
    readers_start: Short
    readers_stop: Short
    mark: int


class Bounds(Struct):
    """The box around the path's state, and the bounds on the propensities within it."""

    box: Box
    groups: Groups
    sources: Source  # by slot
    is_weighted: Shorts  # by slot: whether it is a weighted total, which need not be whole
    least_hub_readers: float  # see `MethodOptions`
    busy_until: Ints  # by slot: the event count before which a hub's interval only grows
    any_busy_until: int  # the greatest of those
    least_wide_readers: float  # see `MethodOptions`
    wide_readers: Shorts  # by slot: the programs that read it, if it was found to have so many
    has_wide_readers: int  # whether any slot has been
    readers: Shorts  # a channel, or the complement of a definition's slot
    queue: Ints
    mark: int
    lower: Floats  # for each channel with a program
    misses: Ints  # for each channel with a program: its rejections, less twice its acceptances
    channel_marks: Ints
    is_large: int  # whether to prefetch; see fetching.py
    is_loaded: int  # whether the box holds the constants
    rebuilt: float  # the intervals and bounds that `rebuild` has made on this path
    most_rebuilt: float
    narrowest: int  # the last channel that could not be bounded over its window
    last_event: int  # the event count at which tau-leaping takes the path back
    has_draws: int  # whether a pause came after the draws for the next candidate
    wait: float
    pick: float


@inline
def bound_channel(launch: Launch, path: Path, bounds: Bounds, index: int) -> None:
    """Bound a channel's propensity over the box, and put the channel in that bound's group."""
    channel = launch.tables.channels[index]
    high = bounds.box.high
    coefficient = path.values[channel.coefficient]
    if channel.program == NONE:
        lower = upper = coefficient * high[channel.first] * (high[channel.second] - channel.offset)
    elif coefficient == 0:
        lower = upper = 0.0
    else:
        lower, upper = enclose(launch.tables, bounds.box, channel.program)
        bounds.lower[index] = lower
    if (lower >= 0) & (upper < _USELESS_BOUND):
        set_bound(bounds.groups, index, upper)
    else:
        bound_closely(launch, path, bounds, index)


@jit
def bound_closely(launch: Launch, path: Path, bounds: Bounds, index: int) -> None:
    """Bound a propensity that may be invalid in the box, or lies far below its bound.

    The counts that it reads get intervals of no width, so it is checked at each change of them.
    """
    tables = launch.tables
    channel = tables.channels[index]
    lower = upper = repaired_propensity(tables, path, index)
    if not 0 <= upper < math.inf:
        fail(launch, path, Kind.PROPENSITY, index, upper)
        return
    _pin(path, bounds, channel.first)
    _pin(path, bounds, channel.second)
    if channel.program != NONE:
        _pin_inputs(tables, path, bounds, channel.program)
    while tables.thinned and channel.program != NONE and last_moment(path) > path.clock:
        least, most = enclose(tables, bounds.box, channel.program)
        if most < _USELESS_BOUND:
            lower, upper = least, most
            break
        bounds.narrowest = index
        halve_window(tables, path, bounds)
    bounds.lower[index] = lower
    set_bound(bounds.groups, index, upper)


@jit
def halve_window(tables: Tables, path: Path, bounds: Bounds) -> None:
    """Halve what is left of the window. The bounds over the old one still hold."""
    if tables.thinned:
        open_window(path, (path.window_end - path.clock) / 2)
        span_time(tables, bounds.box, path.clock, last_moment(path))


@inline
def _pin(path: Path, bounds: Bounds, slot: int) -> None:
    """Shrink a slot's interval to its present value, if it holds a count."""
    if bounds.sources[slot].is_count:
        bounds.box.low[slot] = bounds.box.high[slot] = path.values[slot]


@jit
def _pin_inputs(tables: Tables, path: Path, bounds: Bounds, program: int) -> None:
    """Pin every count that a program reads, directly or through definitions."""
    box = bounds.box
    box.epoch += 1
    box.stack[0] = program
    waiting = 1
    while waiting:
        instruction = tables.code[box.stack[waiting - 1]]
        box.stack[waiting - 1] += 1
        if instruction.op != CALL:
            for slot in (instruction.a, instruction.b, instruction.c):
                _pin(path, bounds, slot)
            waiting -= instruction.op == RETURN
        elif box.stamps[instruction.target] != box.epoch:
            box.stamps[instruction.target] = box.epoch
            box.stack[waiting] = instruction.c
            waiting += 1
    box.epoch += 1
