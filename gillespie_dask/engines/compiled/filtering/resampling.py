"""Turns the particles' weights into a term of the likelihood, and into the next particles."""

import math

from numpy import int64, uint64

from gillespie_dask.engines.compiled.filtering.bands import summarise
from gillespie_dask.engines.compiled.filtering.dropping import count_work
from gillespie_dask.engines.compiled.filtering.structures import Filters
from gillespie_dask.engines.compiled.stepping.state_copies import inherit_fields
from gillespie_dask.engines.compiled.structures import Job
from gillespie_dask.jit.units import export, inline, jit


@export
def resample(filters: Filters, job: Job) -> int:
    """Add this time's term to the likelihood, resample, and go to the next time or filter."""
    weights, size, out, current = filters.weights, filters.particles, filters.out, filters.current
    cell, top = current * filters.time_count + filters.step, -math.inf
    for particle in range(size):
        top = max(top, weights[particle])
    if top == -math.inf:
        out.log_likelihood[current] = out.log_likelihood_terms[cell] = -math.inf
        out.failed_at[current], out.effective_sample_size[cell] = job.horizon, 0.0
    else:
        total = squares = 0.0
        for particle in range(size):
            weights[particle] = weight = math.exp(weights[particle] - top)
            total, squares = total + weight, squares + weight * weight
        out.log_likelihood_terms[cell] = top + math.log(total / size)
        out.log_likelihood[current] += out.log_likelihood_terms[cell]
        out.effective_sample_size[cell] = total * total / squares
        _count_offspring(filters, total, int64(filters.keys[cell] >> uint64(11)) * 2.0**-53)
        if filters.name_count:
            summarise(filters, cell, total)
        _copy_particles(filters, job)
    if job.drops_runaways:
        count_work(filters, job, top > -math.inf)
    filters.step += 1
    if filters.step == filters.time_count or top == -math.inf:
        filters.current, filters.step = current + 1, 0
    return 0


@jit
def _count_offspring(filters: Filters, total: float, offset: float) -> None:
    size, reached, before = filters.particles, 0.0, 0
    scale = size / total
    for particle in range(size):
        reached += filters.weights[particle]
        points = size if reached == total else min(int(reached * scale + offset), size)
        filters.offspring[particle], before = points - before, points


@jit
def _copy_particles(filters: Filters, job: Job) -> None:
    first, offspring, target = filters.current * filters.particles, filters.offspring, 0
    for source in range(filters.particles):
        for _ in range(offspring[source] - 1):
            while offspring[target]:
                target += 1
            _copy(job, first + source, first + target)
            target += 1


@inline
def _copy(job: Job, source: int, target: int) -> None:
    """Give one particle the state, the tallies and the pending entries of another."""
    tables = job.tables
    inherit_fields(job, source, target)
    # Where each has a timetable of its own, the copy reads on in its source's.
    job.states.next_change[target] += (source - target) * job.change_stride
    totals = job.slot_count * tables.tally_count
    for n in range(totals):
        job.tallies.totals[target * totals + n] = job.tallies.totals[source * totals + n]
    if tables.has_queue:  # the copy shares its source's entries, which nothing changes
        for n in range(2):
            job.saved.places[2 * target + n] = job.saved.places[2 * source + n]
