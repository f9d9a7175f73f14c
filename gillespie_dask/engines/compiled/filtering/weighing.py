"""Takes some particles to the next observation time, and weighs them."""

import math

from numpy import uint64

from gillespie_dask.engines.compiled.filtering.censoring import log_probability_below
from gillespie_dask.engines.compiled.filtering.dropping import (
    drop_runaways,
    forgive_runaway,
    set_limit,
)
from gillespie_dask.engines.compiled.filtering.resampling import resample, step_key
from gillespie_dask.engines.compiled.filtering.structures import Filters, Part
from gillespie_dask.engines.compiled.stepping.bulk import keyed_word, mixed
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_for_float, call_kernel
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.failures.runaways import HUGE_VALUE
from gillespie_dask.problem.results.outputs import MOST_ARGUMENTS, RUNNING


@export
def filter_kernel(filters: Filters, part: Part) -> int:
    """Run all the filters, with one part. Return 1 if a pause has left work undone."""
    while filters.current < filters.count:
        if weigh_part(filters, part) or part.launch.fault_kind:
            return part.launch.fault_kind == 0
        resample(filters, part.launch)
    return 0


@export
def weigh_part(filters: Filters, part: Part) -> int:
    """Advance and weigh a part's particles. Return 1 if a pause has left work undone."""
    launch = part.launch
    first = filters.current * filters.particles
    w = part.arguments
    while True:
        if not part.is_under_way:
            _lay_out(filters, part, first)
        call = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8]
        if call_kernel(part.method, call):
            return 1
        if launch.fault_kind:
            if launch.drops_runaways and forgive_runaway(launch):
                continue
            return 0
        if launch.drops_runaways:
            drop_runaways(filters, part)
        part.is_under_way = 0
        part.halts_passed += 1
        if launch.horizon == filters.times[filters.step]:
            break
    part.halts_passed = 0
    _weigh(filters, part, first)
    if filters.are_alike:
        for particle in range(1, filters.particles):
            filters.weights[particle] = filters.weights[0]
            filters.is_dropped[particle] = filters.is_dropped[0]
    if filters.name_count:
        _gather(filters, part, first)
    return 0


@jit
def _lay_out(filters: Filters, part: Part, first: int) -> None:
    """Set the launch to take the part's particles to their next halt."""
    launch = part.launch
    halt = filters.first_halts[filters.step] + part.halts_passed
    launch.times[0] = launch.horizon = filters.halts[halt]
    if launch.reading_count:
        launch.tallies.first_halt = halt
    for n in range(filters.new_stay_count):
        launch.new_stays[n] = filters.new_stays[n] if halt == 0 else 0
    if launch.drops_runaways and not part.halts_passed:
        set_limit(filters, part)
    launch.next_row = first + part.first
    launch.size = first + part.end
    for row in range(launch.next_row, launch.size):
        launch.out.termination[row] = RUNNING
    for cell in range(
        launch.next_row * launch.tables.firing_count, launch.size * launch.tables.firing_count
    ):
        launch.out.firings[cell] = 0
    part.is_under_way = 1


@jit
def _weigh(filters: Filters, part: Part, first: int) -> None:
    """Set each particle's weight to the log density of this time's observations."""
    arguments = part.launch.out.arguments
    width = filters.observation_count
    for row in range(0, filters.block_count * filters.particles, filters.particles):
        for particle in range(part.first, part.end):
            filters.weights[row + particle] = -math.inf if filters.is_dropped[particle] else 0.0
    for column in range(width):
        value = filters.observed[filters.step * width + column]
        if math.isnan(value):  # nothing was observed
            continue
        address = filters.densities[column]
        row = filters.observation_blocks[column] * filters.particles
        is_limit = filters.has_limits and filters.is_limit[filters.step * width + column]
        a = b = c = d = density = math.nan
        for particle in range(part.first, part.end):
            if filters.is_dropped[particle]:
                continue
            cell = MOST_ARGUMENTS * ((first + particle) * width + column)
            has_changed = (arguments[cell] != a) | (arguments[cell + 1] != b)
            if has_changed | (arguments[cell + 2] != c) | (arguments[cell + 3] != d):
                a = arguments[cell]
                b = arguments[cell + 1]
                c = arguments[cell + 2]
                d = arguments[cell + 3]
                if is_limit:
                    density = log_probability_below(address, value, a, b, c)
                else:
                    density = call_for_float(address, (value, a, b, c, d))
            if density < math.inf:
                filters.weights[row + particle] += density
            elif _has_blown_up(part.launch, max(abs(a), abs(b), abs(c))):
                filters.is_dropped[particle] = 1
                for block in range(filters.block_count):
                    filters.weights[block * filters.particles + particle] = -math.inf
            else:
                _blame(part.launch, first + particle, column, density, cell)
                return


@jit
def _has_blown_up(launch: Launch, size: float) -> bool:
    """Return True if a particle is to be dropped for an invalid observation of this size."""
    return launch.drops_runaways != 0 and launch.tables.variable_count > 0 and size >= HUGE_VALUE


@jit
def _blame(launch: Launch, row: int, column: int, density: float, cell: int) -> None:
    """Report the fault of an observation whose log density is NaN or infinitely large."""
    launch.fault_kind = Kind.OBSERVATION
    launch.fault_index = column
    launch.fault_value = density
    launch.fault_row = row
    launch.fault_time = launch.horizon
    for species in range(launch.tables.species_count):
        launch.fault_counts[species] = launch.states.counts[
            row * launch.tables.species_count + species
        ]
    tables = launch.tables
    for variable in range(tables.variable_count):
        for n in range(launch.path_parameter_count):
            if tables.parameters + launch.path_parameters[n] == tables.variable_slots[variable]:
                value = launch.states.parameters[row * launch.path_parameter_count + n]
                launch.fault_variables[variable] = value
    for n in range(MOST_ARGUMENTS):
        launch.fault_arguments[n] = launch.out.arguments[cell + n]


@jit
def _gather(filters: Filters, part: Part, first: int) -> None:
    """Fill in the values of the recorded names, with a simulated report for each observation."""
    tables = part.launch.tables
    out = part.launch.out
    stream = part.stream
    key = step_key(filters)
    width = filters.particles
    for particle in range(part.first, width if filters.are_alike else part.end):
        if filters.is_dropped[particle]:
            continue
        row = first if filters.are_alike else first + particle
        cell = particle
        for n in range(row * tables.recorded_count, (row + 1) * tables.recorded_count):
            filters.values[cell] = out.counts[n]
            cell += width
        for n in range(row * tables.firing_count, (row + 1) * tables.firing_count):
            filters.values[cell] = out.firings[n]
            cell += width
        for n in range(row * tables.derived_count, (row + 1) * tables.derived_count):
            filters.values[cell] = out.derived[n]
            cell += width
        for column in range(filters.observation_count):
            stream[0] = keyed_word(key, particle * filters.observation_count + column)
            stream[1] = mixed(stream[0])
            stream[2] = uint64(0)
            stream[3] = uint64(1)
            at = MOST_ARGUMENTS * (row * filters.observation_count + column)
            given = out.arguments
            call = stream, given[at], given[at + 1], given[at + 2], given[at + 3]
            filters.values[cell] = call_for_float(filters.samplers[column], call)
            cell += width
        term = 0
        for _ in range(filters.total_count):
            total = 0.0
            while filters.terms[term] != NONE:
                total += filters.values[filters.terms[term] * width + particle]
                term += 1
            filters.values[cell] = total
            cell += width
            term += 1
