"""The draws of one binomial step, on several paths at once."""

import math

from gillespie_dask.distributions.streams import SPLIT_STEP
from gillespie_dask.engines.compiled.methods.binomial import columns
from gillespie_dask.engines.compiled.methods.binomial.columns import FIRED, TRIALS
from gillespie_dask.engines.compiled.methods.binomial.flows import draw_flows
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, Lane, StepTables
from gillespie_dask.engines.compiled.stepping.bulk import (
    count_reaction,
    keyed_uniform,
    keyed_word,
    mixed,
    publish,
)
from gillespie_dask.engines.compiled.stepping.chance import drawn_number
from gillespie_dask.engines.compiled.stepping.pending.cohorts import (
    delay_cohorts,
    drop_stays,
    match_cohorts,
    take_due,
)
from gillespie_dask.engines.compiled.stepping.recording import fail, may_go_on
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import HAS_EXTRAS, NONE, VARIES
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import (
    COMPLETION_KEY,
    DEPARTURE_TALLIES,
    ENTERING_KEY,
    FIRING_KEY,
    HASTY_EXPOSURE,
    LEAVING_KEY,
    LEFT,
    LEFT_IN_HASTE,
    MOST_IN_STEPS,
    SUM_OF_EXPOSURES,
)


@inline
def take_step(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Take one step in every lane: fire the channels and completions, and publish the counts."""
    tables = launch.tables
    lanes = crowd.lanes
    cells = crowd.cells
    count = crowd.count
    if steps.irregular_count:  # first, while the counts are still those of the step's start
        draw_flows(launch, steps, crowd)
    for place in range(steps.free_count):
        index = steps.order[place]
        if steps.cares[index]:
            for n in range(count):
                cells[FIRED + n] = lanes[n].walk.fired[index]
            _fire(launch, steps, crowd, index)
            continue
        for n in range(count):
            mean = lanes[n].rates[index] * cells[columns.LENGTH + n]
            cells[columns.MEAN + n] = min(mean, 2.0 * MOST_IN_STEPS)
            cells[TRIALS + n] = math.inf
            cells[columns.SHARE + n] = 0.0
        _draw_and_fire(launch, steps, crowd, index)
    for place in range(steps.departure_count):
        _leave(launch, steps, crowd, place)
    for cause in range(tables.channel_count, tables.first_event):
        for n in range(count):
            cells[FIRED + n] = take_due(launch, lanes[n].path, cause, lanes[n].there)
        _fire(launch, steps, crowd, cause)
    for n in range(count):
        lane = lanes[n]
        path = lanes[n].path
        publish(launch, path, lane.end)
        for pool in range(tables.stay_pool_count):
            _key_draws(lane, 4 * tables.pools[pool].species + ENTERING_KEY)
            match_cohorts(launch, path, pool)
        path.draw_stream[0] = lane.events_high
        path.draw_stream[1] = lane.events_low


@inline
def _leave(launch: Launch, steps: StepTables, crowd: Crowd, place: int) -> None:
    """Fire the channels of one departure. TRIALS then has those who are left."""
    tables = launch.tables
    lanes = crowd.lanes
    cells = crowd.cells
    count = crowd.count
    departure = steps.departures[place]
    species = departure.species
    is_anyone = False
    for n in range(count):
        cells[columns.PRESENT + n] = cells[TRIALS + n] = lanes[n].path.values[species]
        cells[columns.TOTAL + n] = 0.0
        is_anyone |= cells[TRIALS + n] > 0
    if not is_anyone:
        return
    if departure.is_irregular:
        _fire_flows(launch, steps, crowd, place)
    else:
        _fire_hazards(launch, steps, crowd, departure.first, departure.end)
    _tally_departures(crowd, DEPARTURE_TALLIES * place)
    if tables.stay_pool_count and tables.pool_of_species[species] != NONE:
        for n in range(count):
            path = lanes[n].path
            pool = tables.pool_of_species[species]
            _key_draws(lanes[n], 4 * species + LEAVING_KEY)
            drop_stays(launch, path, pool, int(path.values[species] - cells[TRIALS + n]), NONE)


@inline
def _tally_departures(crowd: Crowd, first_tally: int) -> None:
    """Count those who have just left one species, and apart from them any who left in haste."""
    lanes = crowd.lanes
    cells = crowd.cells
    count = crowd.count
    is_any_hasty = False
    for n in range(count):
        lanes[n].tallies[first_tally + LEFT] += cells[columns.PRESENT + n] - cells[TRIALS + n]
        is_any_hasty |= cells[columns.EXPOSURE + n] > HASTY_EXPOSURE
    if is_any_hasty:
        for n in range(count):
            gone = cells[columns.PRESENT + n] - cells[TRIALS + n]
            exposure = cells[columns.EXPOSURE + n]
            if exposure > HASTY_EXPOSURE and gone > 0:
                lanes[n].tallies[first_tally + LEFT_IN_HASTE] += gone
                lanes[n].tallies[first_tally + SUM_OF_EXPOSURES] += gone * exposure


@inline
def _fire_hazards(launch: Launch, steps: StepTables, crowd: Crowd, first: int, end: int) -> None:
    """Draw and fire the channels of a departure whose rates are all plain hazards."""
    lanes = crowd.lanes
    cells = crowd.cells
    count = crowd.count
    for place in range(first, end):
        index = steps.order[place]
        for n in range(count):
            cells[columns.TOTAL + n] += lanes[n].rates[index]
    columns.scale_rates(cells, count)
    for place in range(first, end):
        index = steps.order[place]
        for n in range(count):
            cells[columns.RATE + n] = lanes[n].rates[index]
        columns.claim_shares(cells, count)
        _draw_and_fire(launch, steps, crowd, index)
        for n in range(count):
            cells[TRIALS + n] -= cells[FIRED + n]


@jit
def _fire_flows(launch: Launch, steps: StepTables, crowd: Crowd, place: int) -> None:
    """Fire what `draw_flows` has drawn for one departure."""
    lanes = crowd.lanes
    cells = crowd.cells
    count = crowd.count
    for n in range(count):
        cells[columns.EXPOSURE + n] = lanes[n].walk.exposures[place]
    for channel in range(steps.departures[place].first, steps.departures[place].end):
        index = steps.order[channel]
        for n in range(count):
            cells[FIRED + n] = lanes[n].walk.fired[index]
            cells[TRIALS + n] -= cells[FIRED + n]
        _fire(launch, steps, crowd, index)


@inline
def _draw_and_fire(launch: Launch, steps: StepTables, crowd: Crowd, index: int) -> None:
    """Draw a channel's firings from the columns, in every lane, and apply them."""
    lanes = crowd.lanes
    cells = crowd.cells
    key = steps.keys[index] + FIRING_KEY
    for n in range(crowd.count):
        cells[columns.UNIFORM + n] = keyed_uniform(lanes[n].base, key)
    if columns.draw_column(cells, crowd.count, crowd.scratch):
        _fire(launch, steps, crowd, index)


@jit
def _fire(launch: Launch, steps: StepTables, crowd: Crowd, index: int) -> None:
    """Apply the firings in the column FIRED to every lane's counts and outputs."""
    lanes = crowd.lanes
    count = crowd.count
    fired = crowd.scratch
    all_bits = 0
    for n in range(count):
        fired[n] = int(crowd.cells[FIRED + n])
        all_bits |= fired[n]
    most_firings = steps.most_firings
    if launch.drops_runaways:  # each firing may take a draw of its own
        most_firings = min(most_firings, launch.tables.max_interval_events)
    if all_bits > most_firings:
        for n in range(count):
            if fired[n] > most_firings:
                fail(launch, lanes[n].path, Kind.TOO_MANY, 0, 0.0)
    channel = launch.tables.channels[index]
    change = launch.tables.changes[channel.changes]
    while change.amount and change.amount != VARIES:
        species = change.species
        amount = change.amount
        change = change[1]
        for n in range(count):
            lanes[n].counts[species] += amount * fired[n]
    if not channel.flags & HAS_EXTRAS and channel.firing_column == NONE:
        for n in range(count):
            lanes[n].path.event_count += fired[n]
        return
    for n in range(count):
        if not channel.flags & HAS_EXTRAS:
            count_reaction(launch, lanes[n].path, index, fired[n])
        elif fired[n] and lanes[n].path.status == RUNNING:
            role = FIRING_KEY if index < launch.tables.channel_count else COMPLETION_KEY
            _key_draws(lanes[n], steps.keys[index] + role)
            _fire_extras(launch, lanes[n].path, index, fired[n], lanes[n].there)


@jit
def _fire_extras(launch: Launch, path: Path, index: int, fired: int, there: float) -> None:
    """Add a channel's varying products, and start the waits of its firings if it has a delay."""
    tables = launch.tables
    extra = launch.tables.extras[index]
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
        path.counts[change.species] += int(min(made, MOST_IN_STEPS))
        change = change[1]
    if extra.delay == NONE:
        count_reaction(launch, path, index, fired)
    else:
        delay_cohorts(launch, path, index, there, fired)


@jit
def _key_draws(lane: Lane, key: int) -> None:
    """Seed `path.draw_stream` from the step and `key`, so that no other draw shifts these."""
    stream = lane.path.draw_stream
    stream[0] = mixed(keyed_word(lane.base, key) + SPLIT_STEP)
    stream[1] = mixed(stream[0] + SPLIT_STEP)
