"""The walk of a filter's parameters. `reference/filtering/walking.py` is the definition."""

import math

from numpy import int64, uint64

from gillespie_dask.engines.compiled.filtering.structures import Filters, Swarm
from gillespie_dask.engines.compiled.stepping.bulk import keyed_word, mixed
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.state.walks import LEAST_DIVERSITY, STAYS, STEP_UNIT, WALK_TAG


@export
def copy_position(swarm: Swarm, source: int, target: int) -> None:
    """Give one particle the position and the family of another."""
    width = swarm.number_count
    for number in range(width):
        swarm.positions[target * width + number] = swarm.positions[source * width + number]
    swarm.families[target] = swarm.families[source]


@export
def walk_on(filters: Filters, launch: Launch, key: Word) -> None:
    """Describe the swarm that has just been resampled, and move it for the way to the next time."""
    _measure_positions(filters.swarm, filters.particles, filters.step)
    _measure_families(filters.swarm, filters.particles, filters.step)
    work = 0.0
    if launch.drops_runaways:
        for particle in range(filters.particles):
            work += filters.offspring[particle] * launch.work[particle]
    filters.swarm.works[filters.step] = work / filters.particles
    if filters.step + 1 < filters.time_count:
        _step(filters.swarm, launch, filters.particles, mixed(key ^ WALK_TAG))


@jit
def _measure_positions(swarm: Swarm, size: int, step: int) -> None:
    """Note the mean and the variance of each number."""
    width = swarm.number_count
    for number in range(width):
        total = 0.0
        for particle in range(size):
            total += swarm.positions[particle * width + number]
        mean = total / size
        squares = 0.0
        for particle in range(size):
            deviation = swarm.positions[particle * width + number] - mean
            squares += deviation * deviation
        swarm.means[step * width + number] = mean
        swarm.variances[step * width + number] = squares / size


@jit
def _measure_families(swarm: Swarm, size: int, step: int) -> None:
    """Note the diversity of the families, and found new ones if it is low."""
    for family in range(size):
        swarm.members[family] = 0
    related_pairs = 0
    for particle in range(size):
        family = swarm.families[particle]
        related_pairs += 2 * swarm.members[family]
        swarm.members[family] += 1
    swarm.diversities[step] = 1 - related_pairs / max(size * (size - 1), 1)
    if swarm.diversities[step] < LEAST_DIVERSITY:
        for particle in range(size):
            swarm.families[particle] = particle


@jit
def _step(swarm: Swarm, launch: Launch, size: int, base: Word) -> None:
    """Move each position by one step, and give its values to the particle's state."""
    width = swarm.number_count
    for number in range(width):
        column = swarm.columns[number]
        if column == STAYS:
            continue
        unit = swarm.step_sizes[number] * STEP_UNIT
        first = swarm.firsts[number]
        span = swarm.spans[number]
        low = swarm.lows[number]
        high = swarm.highs[number]
        is_log = swarm.is_log[number]
        offset = swarm.offsets[number]
        for particle in range(size):
            cell = particle * width + number
            word = keyed_word(base, cell)
            difference = int64(word >> uint64(32)) - int64(word & uint64(2**32 - 1))
            moved = abs(swarm.positions[cell] + difference * unit)
            position = swarm.positions[cell] = min(moved, 2 - moved)
            value = first + position * span
            if is_log:
                value = math.exp(value) - offset
            value = min(max(value, low), high) + 0.0
            launch.states.parameters[particle * launch.path_parameter_count + column] = value
