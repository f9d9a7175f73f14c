"""Takes some particles to the next observation time, and weighs them."""

import math

from numpy import uint64

from gillespie_dask.engines.compiled.filtering.censoring import log_probability_below
from gillespie_dask.engines.compiled.filtering.dropping import (
    drop_runaways,
    forgive_runaway,
    set_limit,
)
from gillespie_dask.engines.compiled.filtering.resampling import resample
from gillespie_dask.engines.compiled.filtering.structures import Filters, Part
from gillespie_dask.engines.compiled.stepping.bulk import keyed_word, mixed
from gillespie_dask.engines.compiled.structures import Job
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_for_float, call_kernel
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import MOST_ARGUMENTS, RUNNING


@export
def filter_kernel(filters: Filters, part: Part) -> int:
    """The whole loop, for a part that has all the particles. Tell whether a pause cut it short."""
    while filters.current < filters.count:
        if weigh_part(filters, part) or part.job.fault_kind:
            return part.job.fault_kind == 0
        resample(filters, part.job)
    return 0


@export
def weigh_part(filters: Filters, part: Part) -> int:
    """Tell whether a pause has left work undone."""
    job, first, w = part.job, filters.current * filters.particles, part.arguments
    while True:
        if not part.is_under_way:
            _lay_out(filters, part, first)
        if call_kernel(part.method, (w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8])):
            return 1
        if job.fault_kind:
            if job.drops_runaways and forgive_runaway(job):
                continue
            return 0
        if job.drops_runaways:
            drop_runaways(filters, part)
        part.is_under_way = 0
        part.stops_passed += 1
        if job.horizon == filters.times[filters.step]:
            break
    part.stops_passed = 0
    _weigh(filters, part, first)
    if filters.name_count:
        _gather(filters, part, first)
    return 0


@jit
def _lay_out(filters: Filters, part: Part, first: int) -> None:
    """Set the job to take the part's particles to their next stop."""
    job = part.job
    stop = filters.first_stops[filters.step] + part.stops_passed
    job.times[0] = job.horizon = filters.stops[stop]
    if job.slot_count:
        job.tallies.first_stop = stop
    for n in range(filters.new_stay_count):
        job.new_stays[n] = filters.new_stays[n] if stop == 0 else 0
    if job.drops_runaways and not part.stops_passed:
        set_limit(filters, part)
    job.next_row = first + part.first
    job.size = first + part.end
    for row in range(job.next_row, job.size):
        job.out.termination[row] = RUNNING
    for cell in range(job.next_row * job.tables.firing_count, job.size * job.tables.firing_count):
        job.out.firings[cell] = 0
    part.is_under_way = 1


@jit
def _weigh(filters: Filters, part: Part, first: int) -> None:
    given, width = part.job.out.arguments, filters.observation_count
    for particle in range(part.first, part.end):
        filters.weights[particle] = -math.inf if filters.is_dropped[particle] else 0.0
    for column in range(width):
        value, address = filters.observed[filters.step * width + column], filters.densities[column]
        is_limit = filters.has_limits and filters.is_limit[filters.step * width + column]
        a = b = c = density = math.nan
        for particle in range(part.first, part.first if math.isnan(value) else part.end):
            if filters.is_dropped[particle]:
                continue
            cell = MOST_ARGUMENTS * ((first + particle) * width + column)
            if (given[cell] != a) | (given[cell + 1] != b) | (given[cell + 2] != c):
                a, b, c = given[cell], given[cell + 1], given[cell + 2]
                if is_limit:
                    density = log_probability_below(address, value, a, b, c)
                else:
                    density = call_for_float(address, (value, a, b, c))
            if not density < math.inf:
                _blame(part.job, first + particle, column, density, cell)
                return
            filters.weights[particle] += density


@jit
def _blame(job: Job, row: int, column: int, density: float, cell: int) -> None:
    job.fault_kind, job.fault_index, job.fault_value = Kind.OBSERVATION, column, density
    job.fault_row, job.fault_time = row, job.horizon
    for species in range(job.tables.species_count):
        job.fault_counts[species] = job.states.counts[row * job.tables.species_count + species]
    for n in range(MOST_ARGUMENTS):
        job.fault_arguments[n] = job.out.arguments[cell + n]


@jit
def _gather(filters: Filters, part: Part, first: int) -> None:
    """The values of the recorded names, with a simulated report for each observation."""
    tables, out, stream = part.job.tables, part.job.out, part.stream
    key, width = (
        filters.keys[filters.current * filters.time_count + filters.step],
        filters.particles,
    )
    for particle in range(part.first, part.end):
        if filters.is_dropped[particle]:
            continue
        row, cell = first + particle, particle
        for n in range(row * tables.recorded_count, (row + 1) * tables.recorded_count):
            filters.values[cell], cell = out.counts[n], cell + width
        for n in range(row * tables.firing_count, (row + 1) * tables.firing_count):
            filters.values[cell], cell = out.firings[n], cell + width
        for n in range(row * tables.derived_count, (row + 1) * tables.derived_count):
            filters.values[cell], cell = out.derived[n], cell + width
        for column in range(filters.observation_count):
            stream[0] = keyed_word(key, particle * filters.observation_count + column)
            stream[1], stream[2], stream[3] = mixed(stream[0]), uint64(0), uint64(1)
            at = MOST_ARGUMENTS * (row * filters.observation_count + column)
            call = stream, out.arguments[at], out.arguments[at + 1], out.arguments[at + 2]
            filters.values[cell], cell = (
                call_for_float(filters.samplers[column], call),
                cell + width,
            )
        term = 0
        for _ in range(filters.total_count):
            total = 0.0
            while filters.terms[term] != NONE:
                total += filters.values[filters.terms[term] * width + particle]
                term += 1
            filters.values[cell], cell, term = total, cell + width, term + 1
