"""Turns the particles' weights into a term of the likelihood, and into the next particles."""

import math

from numpy import int64, uint64

from gillespie_dask.engines.compiled.filtering.bands import predict, summarise
from gillespie_dask.engines.compiled.filtering.dropping import count_work
from gillespie_dask.engines.compiled.filtering.structures import Filters
from gillespie_dask.engines.compiled.filtering.walking import copy_position, walk_on
from gillespie_dask.engines.compiled.stepping.bulk import keyed_word, mixed
from gillespie_dask.engines.compiled.stepping.state_copies import inherit_fields
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, inline, jit


@export
def resample(filters: Filters, launch: Launch) -> int:
    """Add this time's term to the likelihood, resample, and go to the next time or filter."""
    weights = filters.weights
    size = filters.particles
    out = filters.out
    current = filters.current
    cell = current * filters.time_count + filters.step
    if filters.predicts:
        predict(filters, cell)
    top = -math.inf
    for particle in range(size):
        top = max(top, weights[particle])
    if top == -math.inf:
        out.log_likelihood[current] = out.log_likelihood_terms[cell] = -math.inf
        out.failed_at[current] = launch.horizon
        out.effective_sample_size[cell] = 0.0
    else:
        total = squares = 0.0
        for particle in range(size):
            weight = math.exp(weights[particle] - top)
            weights[particle] = weight
            total += weight
            squares += weight * weight
        out.log_likelihood_terms[cell] = top + math.log(total / size)
        out.log_likelihood[current] += out.log_likelihood_terms[cell]
        out.effective_sample_size[cell] = total * total / squares
        _count_offspring(filters, total, int64(step_key(filters) >> uint64(11)) * 2.0**-53)
        if filters.name_count:
            summarise(filters, cell, total)
        _copy_particles(filters, launch)
        if filters.walks:
            walk_on(filters, launch, step_key(filters))
    if launch.drops_runaways:
        count_work(filters, launch, top > -math.inf)
    filters.step += 1
    if filters.step == filters.time_count or top == -math.inf:
        filters.current = current + 1
        filters.step = 0
    return 0


@inline
def step_key(filters: Filters) -> Word:
    """Return the key of the current filter and time, as the reference's `_filter_keys` does."""
    return keyed_word(mixed(filters.seeds[filters.current]), filters.step + 1)


@jit
def _count_offspring(filters: Filters, total: float, offset: float) -> None:
    """Give each particle its number of copies, by systematic resampling from one `offset`."""
    size = filters.particles
    reached = 0.0
    before = 0
    scale = size / total
    for particle in range(size):
        reached += filters.weights[particle]
        points = size if reached == total else min(int(reached * scale + offset), size)
        filters.offspring[particle] = points - before
        before = points


@jit
def _copy_particles(filters: Filters, launch: Launch) -> None:
    """Put each particle's further copies in the places of those with no offspring."""
    first = filters.current * filters.particles
    offspring = filters.offspring
    target = 0
    for source in range(filters.particles):
        for _ in range(offspring[source] - 1):
            while offspring[target]:
                target += 1
            _copy(launch, first + source, first + target)
            if filters.walks:
                copy_position(filters.swarm, source, target)
            target += 1


@inline
def _copy(launch: Launch, source: int, target: int) -> None:
    """Give one particle the state, the tallies and the pending entries of another."""
    tables = launch.tables
    inherit_fields(launch, source, target)
    # Where each has a timetable of its own, the copy reads on in its source's.
    launch.states.next_change[target] += (source - target) * launch.change_stride
    totals = launch.reading_count * tables.tally_count
    for n in range(totals):
        launch.tallies.totals[target * totals + n] = launch.tallies.totals[source * totals + n]
    if tables.has_queue:  # the copy shares its source's entries, which nothing changes
        for n in range(2):
            launch.saved.places[2 * target + n] = launch.saved.places[2 * source + n]
