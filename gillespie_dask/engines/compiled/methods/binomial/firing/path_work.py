"""The parts of a binomial step that need each lane's own path: waits, products and faults."""

from gillespie_dask.engines.compiled.methods.binomial.columns import END, FIRED, THERE
from gillespie_dask.engines.compiled.methods.binomial.firing.keys import key_draws
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.stepping.bulk import (
    count_reaction,
    position_of,
    publish,
)
from gillespie_dask.engines.compiled.stepping.chance import drawn_number
from gillespie_dask.engines.compiled.stepping.pending.cohorts import (
    delay_cohorts,
)
from gillespie_dask.engines.compiled.stepping.pending.stages import match_pool
from gillespie_dask.engines.compiled.stepping.recording import count_firings, fail, may_go_on
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import NONE, VARIES
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import (
    COMPLETION_KEY,
    DEPARTURE_SUMS,
    ENTERING_KEY,
    FIRING_KEY,
    MOST_IN_STEPS,
)


@export
def finish_steps(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Hand each lane's counts and sums to its path, and begin any stays that read them."""
    tables = launch.tables
    sheet = crowd.sheet
    width = sheet.width
    for n in range(crowd.count):
        lane = crowd.lanes[n]
        path = lane.path
        _store_counts(launch, crowd, n)
        path.event_count += sheet.events[n]
        sheet.events[n] = 0
        for column in range(steps.firing_column_count):
            if sheet.firings[column * width + n]:
                count_firings(launch, path, column, sheet.firings[column * width + n])
                sheet.firings[column * width + n] = 0
        if crowd.keeps_departures:
            for column in range(DEPARTURE_SUMS * steps.departure_count):
                lane.journey.sums[column] += sheet.departed[column * width + n]
                sheet.departed[column * width + n] = 0.0
        publish(launch, path, crowd.cells[END + n])
        if not steps.has_steady_waits:
            for pool in range(tables.stay_pool_count):
                key_draws(crowd, n, 4 * tables.pools[pool].species + ENTERING_KEY)
                match_pool(launch, path, pool, position_of(launch.grid, path.clock))
        path.draw_stream[0] = lane.events_high
        path.draw_stream[1] = lane.events_low


@inline
def _store_counts(launch: Launch, crowd: Crowd, n: int) -> None:
    """Copy the counts of lane `n` from the sheet to its path."""
    values = crowd.sheet.values
    width = crowd.sheet.width
    counts = crowd.lanes[n].path.counts
    for species in range(launch.tables.species_count):
        counts[species] = int(min(values[species * width + n], 2.0 * MOST_IN_STEPS))


@export
def fail_in_step(launch: Launch, crowd: Crowd, n: int) -> None:
    """Fail the path in lane `n` for too many firings, with the time and counts of its step."""
    path = crowd.lanes[n].path
    path.clock = crowd.sheet.values[launch.tables.time * crowd.sheet.width + n]
    _store_counts(launch, crowd, n)
    fail(launch, path, Kind.TOO_MANY, 0, 0.0)


@export
def fire_extras(launch: Launch, steps: StepTables, crowd: Crowd, index: int) -> None:
    """Do all that the firings in FIRED bring beside their fixed changes."""
    role = FIRING_KEY if index < launch.tables.channel_count else COMPLETION_KEY
    for n in range(crowd.count):
        fired = int(crowd.cells[FIRED + n])
        if fired and crowd.lanes[n].path.status == RUNNING:
            key_draws(crowd, n, steps.keys[index] + role)
            _fire_extras_in_lane(launch, crowd, n, index, fired)


@jit
def _fire_extras_in_lane(launch: Launch, crowd: Crowd, n: int, index: int, fired: int) -> None:
    """Add a channel's varying products in lane `n`, and start its waits if it has a delay."""
    tables = launch.tables
    sheet = crowd.sheet
    path = crowd.lanes[n].path
    extra = tables.extras[index]
    change = tables.changes[tables.channels[index].changes]
    for row in range(extra.numbers_start, extra.numbers_stop):
        value = tables.drawn_values[tables.numbers[row]]
        made = 0.0
        turns = fired
        while turns and may_go_on(launch, path):
            alike = 1 if value.draws_stop > value.draws_start else turns
            made += float(drawn_number(launch, path, tables.numbers[row])) * alike
            turns -= alike
        while change.amount != VARIES:
            change = change[1]
        sheet.arrivals[change.species * sheet.width + n] += min(made, MOST_IN_STEPS)
        change = change[1]
    if extra.delay == NONE:
        count_reaction(launch, path, index, fired)
    else:
        path.clock = sheet.values[tables.time * sheet.width + n]  # for a fault within a streak
        delay_cohorts(launch, path, index, crowd.cells[THERE + n], fired)
