"""The rejection-based SSA (Thanh, Priami and Zunino, J. Chem. Phys. 141:134116, 2014).

Candidates arrive at the total of the upper bounds, and each is accepted with the ratio of its
propensity to its bound. Any valid bounds give exact paths; how they are chosen only sets the speed.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gillespie_dask.engines.compiled.bounds import (
    Bounds,
    Source,
    follow_firing,
    follow_rejection,
    rebuild,
    renew_window,
)
from gillespie_dask.engines.compiled.interpreter import propensity
from gillespie_dask.engines.compiled.ladder import add_up, new_ladder, pick_channel
from gillespie_dask.engines.compiled.layout import NONE, Box, Job, Path
from gillespie_dask.engines.compiled.lookahead import next_boundary
from gillespie_dask.engines.compiled.lowering import Lowered
from gillespie_dask.engines.compiled.path import (
    begin,
    blame_fastest,
    fire,
    interrupt,
    load_replicate,
    move_clock,
    propose,
    stalls,
    sum_propensities,
)
from gillespie_dask.engines.compiled.primitives import inline, jit
from gillespie_dask.engines.contract import RUNNING, Ints
from gillespie_dask.engines.faults import Kind
from gillespie_dask.model.expression import Name, names_in
from gillespie_dask.model.network import reachable


class Graph(NamedTuple):
    """Who reads each register: `readers[edges[register]:edges[register + 1]]`."""

    edges: Ints
    readers: Ints


def dependency_graph(lowered: Lowered) -> Graph:
    registers, moving = lowered.assembler.registers, lowered.assembler.constants.moving
    definitions = lowered.problem.definitions
    readers: defaultdict[str, list[int]] = defaultdict(list)
    for index, rate in enumerate(lowered.propensities):
        for name in moving.intersection(names_in(rate)):
            readers[name].append(index)
    needed = reachable(list(readers), definitions)
    for name, formula in definitions.items():
        for read in moving.intersection(names_in(formula)) if name in needed else ():
            readers[read].append(~registers[Name(name)])
    by_register = {registers[Name(name)]: found for name, found in readers.items()}
    lists = [by_register.get(register, []) for register in range(lowered.tables.register_count)]
    flat = np.array([reader for found in lists for reader in found], np.int64)
    return Graph(np.cumsum([0, *map(len, lists)]), flat)


def new_bounds(graph: Graph, box: Box, channels: int) -> Bounds:
    registers = len(graph.edges) - 1
    return Bounds(
        box=box,
        ladder=new_ladder(channels),
        sources=Source(registers, readers_start=graph.edges[:-1], readers_stop=graph.edges[1:]),
        readers=graph.readers,
        queue=np.empty(registers, np.int64),
        lower=np.zeros(channels),
        misses=np.zeros(channels, np.int64),
    )


def rejection_kernel(job: Job, path: Path, bounds: Bounds) -> int:
    for row in range(job.size):
        if job.cancelled:
            break
        load_replicate(job, path, row)
        begin(job, path)
        while path.status == RUNNING and not job.cancelled:
            if path.disturbed:
                rebuild(job, path, bounds)
            elif path.clock >= path.window_end:
                renew_window(job, path, bounds)
            else:
                _try_candidate(job, path, bounds)
    return 0


@inline
def _try_candidate(job: Job, path: Path, bounds: Bounds) -> None:
    tables, ladder = job.tables, bounds.ladder
    if math.isnan(ladder.total):
        add_up(ladder)
    total = ladder.total
    if (stalls(path.clock, total) or total == math.inf) and not _can_go_on(job, path, total):
        return
    arrival, pick = propose(job, path, total)
    boundary = next_boundary(job, path, arrival)
    if (boundary <= arrival) | (arrival > tables.horizon) | (path.status != RUNNING):
        interrupt(job, path, boundary, total > 0 and _is_active(job, path))
        return
    move_clock(job, path, arrival)
    index, needed = pick_channel(ladder, pick)
    if tables.channels[index].program == NONE:
        accepted = needed < propensity(tables, path, index)
    else:
        accepted = needed < bounds.lower[index] or _accepts(job, path, index, needed)
        bounds.misses[index] = max(0, bounds.misses[index] - 2 * accepted)
    if not accepted:
        follow_rejection(job, path, bounds, index)
        return
    fire(job, path, index)
    if path.status == RUNNING and not path.disturbed:
        follow_firing(job, path, bounds, index)


@jit
def _accepts(job: Job, path: Path, index: int, needed: float) -> bool:
    rate = propensity(job.tables, path, index)
    if not rate >= 0:  # time alone can take it there
        blame_fastest(job, path, Kind.PROPENSITY, rate)
    return needed < rate


@jit
def _can_go_on(job: Job, path: Path, bound: float) -> bool:
    """For a bound that is too large for the clock: only the true total can stall it."""
    total = sum_propensities(job, path)
    if stalls(path.clock, total):
        blame_fastest(job, path, Kind.STALLED, total)
    elif bound == math.inf:
        blame_fastest(job, path, Kind.TOTAL, total)
    return path.status == RUNNING


@jit
def _is_active(job: Job, path: Path) -> bool:
    tables, index = job.tables, 0
    while index < tables.channel_count and not propensity(tables, path, index) > 0:
        index += 1
    return index < tables.channel_count
