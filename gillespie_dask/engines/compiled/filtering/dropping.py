"""Drops the particles that run away. `reference/filtering/dropping.py` is the definition."""

import math

from gillespie_dask.engines.compiled.filtering.structures import Filters, Part
from gillespie_dask.engines.compiled.stepping.bulk import mixed
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.jit.units import export
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.failures.runaways import (
    HUGE_COUNT,
    HUGE_VALUE,
    KINDS_WITH_A_COUNT,
    RUNAWAY_KINDS,
)
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import MAX_PENDING


@export
def forgive_runaway(launch: Launch) -> bool:
    """Clear the launch's fault if it only shows that a path ran away, and return whether it did."""
    is_runaway = RUNAWAY_KINDS >> launch.fault_kind & 1 != 0
    if KINDS_WITH_A_COUNT >> launch.fault_kind & 1:
        is_runaway = HUGE_VALUE <= launch.fault_value < math.inf
    elif launch.fault_kind == Kind.QUEUE_FULL:  # a smaller queue is given more room
        is_runaway = launch.fault_index >= MAX_PENDING
    elif launch.fault_kind == Kind.FLOW:
        is_runaway = abs(launch.fault_value) == math.inf
    elif launch.fault_kind == Kind.COUNT:
        for species in range(launch.tables.species_count):
            is_runaway |= launch.fault_counts[species] >= HUGE_COUNT
    if is_runaway:
        launch.fault_kind = launch.paused = 0
    return is_runaway


@export
def set_limit(filters: Filters, part: Part) -> None:
    """Get the part's particles ready to set out for the next time of the data."""
    part.launch.tables.max_interval_events = filters.work_limits[filters.current]
    first = filters.current * filters.particles
    for particle in range(part.first, part.end):
        part.launch.work[first + particle] = filters.is_dropped[particle] = 0


@export
def drop_runaways(filters: Filters, part: Part) -> None:
    """Mark the part's particles that did not reach the halt, or not within the limit."""
    launch = part.launch
    states = part.launch.states
    for particle in range(part.first, part.end):
        row = filters.current * filters.particles + particle
        if launch.out.termination[row] == RUNNING:
            filters.is_dropped[particle] = 1
            # Its streams were not saved, and the copy that takes its place must not repeat them.
            for word in range(4 * row, 4 * row + 2):
                states.streams[word] = mixed(states.streams[word])
                if launch.tables.has_draw_stream:
                    states.draw_streams[word] = mixed(states.draw_streams[word])
        elif launch.work[row] > launch.tables.max_interval_events:
            filters.is_dropped[particle] = 1


@export
def count_work(filters: Filters, launch: Launch, is_resampled: bool) -> None:
    """Add this time's dropped particles, and the work of those with offspring, to the results."""
    out = filters.out
    current = filters.current
    for particle in range(filters.particles):
        out.dropped[current] += filters.is_dropped[particle]
        if is_resampled and filters.offspring[particle]:
            work = launch.work[current * filters.particles + particle]
            out.work[current] = max(out.work[current], work)
