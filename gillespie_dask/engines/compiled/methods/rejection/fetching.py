"""Asks for the memory that the rejection method is about to read, all at once.

In a model far larger than the CPU's cache, a read takes as long as several events, but a dozen
that are asked for together take hardly longer than one. Nothing here changes a path.
"""

from gillespie_dask.engines.compiled.methods.rejection.composition import Groups
from gillespie_dask.engines.compiled.programs.interpreter import RETURN
from gillespie_dask.engines.compiled.structures import Box, Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.intrinsics import prefetch
from gillespie_dask.jit.units import export, inline
from gillespie_dask.typedefs import Shorts

LEAST_CHANNELS = 8192  # in a smaller model it costs more than it saves
_INSTRUCTIONS_IN_A_CACHE_LINE = 3
_INSTRUCTIONS_FETCHED = 18  # from the start of a program


@export
def fetch_channel(tables: Tables, path: Path, box: Box, index: int) -> None:
    """Ask for the memory that it takes to try a channel, and to fire it."""
    channel = tables.channels[index]
    prefetch(path.values, channel.coefficient)
    prefetch(path.values, channel.first)
    _fetch_program(tables, channel.program)
    change = tables.changes[channel.changes]
    while change.amount:
        prefetch(path.counts, change.species)
        prefetch(path.values, change.species)
        prefetch(box.low, change.species)
        prefetch(box.high, change.species)
        change = change[1]


@export
def fetch_readers(
    tables: Tables, path: Path, box: Box, groups: Groups, readers: Shorts, first: int, end: int
) -> None:
    """Ask for the memory that it takes to bound these channels.

    Each pass needs what the last one asked for. A reader below zero is a definition. Channel 0
    stands in for it, which saves a branch.
    """
    for n in range(first, end):
        prefetch(tables.channels, max(readers[n], 0))
        prefetch(groups.memberships, max(readers[n], 0))
    for n in range(first, end):
        index = max(readers[n], 0)
        channel = tables.channels[index]
        member = groups.memberships[index]
        prefetch(path.values, channel.coefficient)
        prefetch(groups.members, groups.by_level[member.level].start + member.place)
        _fetch_program(tables, channel.program)
    for n in range(first, end):
        line = tables.channels[max(readers[n], 0)].program
        while line != NONE and tables.code[line].op != RETURN:
            for slot in (tables.code[line].a, tables.code[line].b):
                prefetch(box.low, slot)
                prefetch(box.high, slot)
            line += 1


@inline
def _fetch_program(tables: Tables, program: int) -> None:
    end = program + _INSTRUCTIONS_FETCHED * (program != NONE)
    for line in range(program, end, _INSTRUCTIONS_IN_A_CACHE_LINE):
        prefetch(tables.code, line)
