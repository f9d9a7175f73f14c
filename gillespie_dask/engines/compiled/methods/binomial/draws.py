"""The draws of one binomial step, on several paths at once."""

import math

from gillespie_dask.distributions.samplers.departures import share_of
from gillespie_dask.distributions.samplers.quantiles import binomial_quantile, poisson_quantile
from gillespie_dask.distributions.streams import SPLIT_STEP
from gillespie_dask.engines.compiled.methods.binomial import columns
from gillespie_dask.engines.compiled.methods.binomial.columns import END, FIRED, THERE, TRIALS
from gillespie_dask.engines.compiled.methods.binomial.flows import draw_flows
from gillespie_dask.engines.compiled.methods.binomial.quantiles import (
    FEWEST_LANES,
    NONE_FIRE,
    SOME_UNSURE,
    draw_column,
)
from gillespie_dask.engines.compiled.methods.binomial.sheet import add_column, copy_column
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
from gillespie_dask.engines.compiled.stepping.recording import count_firings, fail, may_go_on
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import HAS_EXTRAS, NONE, VARIES
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import (
    COMPLETION_KEY,
    DEPARTURE_SUMS,
    ENTERING_KEY,
    FIRING_KEY,
    HASTY_EXPOSURE,
    LEAVING_KEY,
    LEFT,
    LEFT_IN_HASTE,
    MOST_IN_STEPS,
    SUM_OF_EXPOSURES,
)


@export
def take_step(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Fire the channels and completions of one step in every lane. Only the sheet's counts move."""
    tables = launch.tables
    lanes = crowd.lanes
    cells = crowd.cells
    count = crowd.count
    sheet = crowd.sheet
    if steps.irregular_count:  # first, while the counts are still those of the step's start
        draw_flows(launch, steps, crowd)
    for place in range(steps.free_count):
        index = steps.order[place]
        if steps.cares[index]:
            for n in range(count):
                cells[FIRED + n] = lanes[n].walk.fired[index]
            _fire(launch, steps, crowd, index)
            continue
        copy_column(cells, columns.RATE, sheet.rates, index * sheet.width, count)
        for n in range(count):
            mean = cells[columns.RATE + n] * cells[columns.LENGTH + n]
            cells[columns.MEAN + n] = min(mean, 2.0 * MOST_IN_STEPS)
            cells[columns.SHARE + n] = 0.0
        _draw_and_fire(launch, steps, crowd, NONE, place)
    for place in range(steps.departure_count):
        _leave(launch, steps, crowd, place)
    for cause in range(tables.channel_count, tables.first_event):
        for n in range(count):
            cells[FIRED + n] = take_due(launch, lanes[n].path, cause, cells[THERE + n])
        _fire(launch, steps, crowd, cause)


@export
def store_counts(launch: Launch, crowd: Crowd, n: int) -> None:
    """Copy the counts of lane `n` from the sheet to its path."""
    values = crowd.sheet.values
    width = crowd.sheet.width
    counts = crowd.lanes[n].path.counts
    for species in range(launch.tables.species_count):
        counts[species] = int(min(values[species * width + n], 2.0 * MOST_IN_STEPS))


@inline
def finish_step(launch: Launch, steps: StepTables, crowd: Crowd, n: int) -> None:
    """Publish the counts of the path in lane `n`, and begin the stays of those who have come."""
    tables = launch.tables
    lane = crowd.lanes[n]
    path = lane.path
    sheet = crowd.sheet
    path.event_count += sheet.events[n]
    sheet.events[n] = 0
    for place in range(steps.departure_count):
        cell = place * sheet.width + n
        lane.walk.sums[DEPARTURE_SUMS * place + LEFT] += sheet.departed[cell]
        sheet.departed[cell] = 0.0
    for place in range(steps.output_count):
        slot = steps.outputs[place]
        path.values[slot] = sheet.values[slot * sheet.width + n]
    publish(launch, path, crowd.cells[END + n])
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
    copy_column(cells, TRIALS, crowd.sheet.values, species * crowd.sheet.width, count)
    occupied = 0
    for n in range(count):
        cells[columns.PRESENT + n] = cells[TRIALS + n]
        cells[columns.TOTAL + n] = 0.0
        occupied += cells[TRIALS + n] > 0
    if not occupied:
        return
    if departure.is_irregular:
        _fire_flows(launch, steps, crowd, place)
    else:
        _fire_hazards(launch, steps, crowd, departure.first, departure.end)
    _count_departures(crowd, place)
    if tables.stay_pool_count and tables.pool_of_species[species] != NONE:
        for n in range(count):
            path = lanes[n].path
            pool = tables.pool_of_species[species]
            _key_draws(lanes[n], 4 * species + LEAVING_KEY)
            drop_stays(launch, path, pool, int(path.values[species] - cells[TRIALS + n]), NONE)


@inline
def _count_departures(crowd: Crowd, place: int) -> None:
    """Count those who have just left one species, and apart from them any who left in haste."""
    lanes = crowd.lanes
    cells = crowd.cells
    count = crowd.count
    hasty = 0
    for n in range(count):
        cells[columns.GONE + n] = cells[columns.PRESENT + n] - cells[TRIALS + n]
        hasty += cells[columns.EXPOSURE + n] > HASTY_EXPOSURE
    add_column(crowd.sheet.departed, place * crowd.sheet.width, 1.0, cells, columns.GONE, count)
    if hasty:
        first_sum = DEPARTURE_SUMS * place
        for n in range(count):
            gone = cells[columns.GONE + n]
            exposure = cells[columns.EXPOSURE + n]
            if exposure > HASTY_EXPOSURE and gone > 0:
                lanes[n].walk.sums[first_sum + LEFT_IN_HASTE] += gone
                lanes[n].walk.sums[first_sum + SUM_OF_EXPOSURES] += gone * exposure


@inline
def _fire_hazards(launch: Launch, steps: StepTables, crowd: Crowd, first: int, end: int) -> None:
    """Draw and fire the channels of a departure whose rates are all plain hazards."""
    sheet = crowd.sheet
    cells = crowd.cells
    count = crowd.count
    for place in range(first, end):
        add_column(cells, columns.TOTAL, 1.0, sheet.rates, steps.order[place] * sheet.width, count)
    columns.fill_exposures(cells, count)
    is_rough = count >= FEWEST_LANES
    if is_rough:
        columns.scale_rates(cells, count)
    for place in range(first, end):
        if is_rough:
            copy_column(cells, columns.RATE, sheet.rates, steps.order[place] * sheet.width, count)
            columns.claim_shares(cells, count)
        _draw_and_fire(launch, steps, crowd, first, place)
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


@export
def _draw_and_fire(launch: Launch, steps: StepTables, crowd: Crowd, first: int, place: int) -> None:
    """Draw the firings of the channel at a place in `steps.order`, in every lane, and apply them.

    `first` is the place of the first channel of its departure, or NONE if it uses up nothing.
    """
    lanes = crowd.lanes
    cells = crowd.cells
    count = crowd.count
    index = steps.order[place]
    key = steps.keys[index] + FIRING_KEY
    for n in range(count):
        cells[columns.UNIFORM + n] = keyed_uniform(lanes[n].base, key)
    is_few = count < FEWEST_LANES
    outcome = SOME_UNSURE if is_few else draw_column(cells, count)
    if outcome == SOME_UNSURE:
        for n in range(count):
            if is_few or math.isnan(cells[FIRED + n]):
                cells[FIRED + n] = _draw_exactly(steps, crowd, first, place, n)
    if outcome != NONE_FIRE:
        _fire(launch, steps, crowd, index)


@jit
def _draw_exactly(steps: StepTables, crowd: Crowd, first: int, place: int, n: int) -> float:
    """Return the draw of `_draw_and_fire` for lane `n`, from chances that are exact."""
    cells = crowd.cells
    if first == NONE:
        return poisson_quantile(cells[columns.MEAN + n], cells[columns.UNIFORM + n])
    scale = columns.exact_scale(cells, n)
    unclaimed = 1.0
    chance = 0.0
    for earlier in range(first, place + 1):
        unclaimed -= chance
        chance = crowd.sheet.rates[steps.order[earlier] * crowd.sheet.width + n] * scale
    share = share_of(chance, unclaimed)
    return binomial_quantile(cells[TRIALS + n], share, cells[columns.UNIFORM + n])


@export
def _fire(launch: Launch, steps: StepTables, crowd: Crowd, index: int) -> None:
    """Apply the firings in the column FIRED to the sheet, and to every lane's outputs."""
    tables = launch.tables
    lanes = crowd.lanes
    sheet = crowd.sheet
    cells = crowd.cells
    count = crowd.count
    fired = crowd.scratch
    all_bits = 0
    for n in range(count):
        fired[n] = int(cells[FIRED + n])
        all_bits |= fired[n]
    most_firings = steps.most_firings
    if launch.drops_runaways:  # each firing may take a draw of its own
        most_firings = min(most_firings, tables.max_interval_events)
    if all_bits > most_firings:
        for n in range(count):
            if fired[n] > most_firings:
                _fail_in_step(launch, crowd, n)
    channel = tables.channels[index]
    change = tables.changes[channel.changes]
    while change.amount and change.amount != VARIES:
        target = sheet.arrivals if change.amount > 0 else sheet.values
        add_column(target, change.species * sheet.width, change.amount, cells, FIRED, count)
        change = change[1]
    if channel.flags & HAS_EXTRAS:
        role = FIRING_KEY if index < tables.channel_count else COMPLETION_KEY
        for n in range(count):
            if fired[n] and lanes[n].path.status == RUNNING:
                _key_draws(lanes[n], steps.keys[index] + role)
                _fire_extras(launch, crowd, n, index, fired[n])
        return
    events = sheet.events
    for n in range(count):
        events[n] += fired[n]
    if channel.firing_column != NONE:
        for n in range(count):
            count_firings(launch, lanes[n].path, channel.firing_column, fired[n])


@jit
def _fail_in_step(launch: Launch, crowd: Crowd, n: int) -> None:
    """Fail the path in lane `n` for too many firings, with the time and counts of its step."""
    path = crowd.lanes[n].path
    path.clock = crowd.sheet.values[launch.tables.time * crowd.sheet.width + n]
    store_counts(launch, crowd, n)
    fail(launch, path, Kind.TOO_MANY, 0, 0.0)


@jit
def _fire_extras(launch: Launch, crowd: Crowd, n: int, index: int, fired: int) -> None:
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
        delay_cohorts(launch, path, index, crowd.cells[THERE + n], fired)


@jit
def _key_draws(lane: Lane, key: int) -> None:
    """Seed `path.draw_stream` from the step and `key`, so that no other draw shifts these."""
    stream = lane.path.draw_stream
    stream[0] = mixed(keyed_word(lane.base, key) + SPLIT_STEP)
    stream[1] = mixed(stream[0] + SPLIT_STEP)
