"""The draws of one binomial step, on several paths at once."""

from numpy import uint64

from gillespie_dask.distributions.samplers.departures import share_of
from gillespie_dask.distributions.samplers.quantiles import (
    binomial_quantile,
    leaving_chance,
    poisson_quantile,
)
from gillespie_dask.engines.compiled.methods.binomial.columns import (
    EXPOSURE,
    FEWEST_LANES,
    FIRED,
    LENGTH,
    PRESENT,
    TOTAL,
    add_column,
    as_vectors,
    copy_column,
)
from gillespie_dask.engines.compiled.methods.binomial.firing import path_work, waits
from gillespie_dask.engines.compiled.methods.binomial.firing.chances import (
    BIRTH,
    FIRST,
    HURRIED,
    LATER,
    NOBODY_LEAVES,
    claim_shares,
    exact_exposure,
    scale_rates,
)
from gillespie_dask.engines.compiled.methods.binomial.firing.flows import draw_flows
from gillespie_dask.engines.compiled.methods.binomial.firing.keys import fill_uniforms
from gillespie_dask.engines.compiled.methods.binomial.firing.quantiles import (
    NONE_FIRE,
    draw_column,
)
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.stepping.bulk import keyed_uniform, mixed
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import HAS_EXTRAS, NONE, VARIES
from gillespie_dask.jit import singles
from gillespie_dask.jit.intrinsics import bits_of
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.jit.vectors import WIDTH, any_of, filled, lanewise, select
from gillespie_dask.problem.rules import (
    DEPARTURE_SUMS,
    FIRING_KEY,
    HASTY_EXPOSURE,
    LEFT,
    LEFT_IN_HASTE,
    MOST_IN_STEPS,
    SUM_OF_EXPOSURES,
)

_greater = lanewise(max, "maxnum")


@export
def take_step(launch: Launch, steps: StepTables, crowd: Crowd) -> bool:
    """Fire the channels and completions of one step in every lane. Only the sheet's counts move.

    Return False if one of them has grown too large.
    """
    tables = launch.tables
    for n in range(crowd.count, (crowd.count + singles.WIDTH - 1) & -singles.WIDTH):
        crowd.cells[LENGTH + n] = 0.0
    if steps.irregular_count:  # first, while the counts are still those of the step's start
        draw_flows(launch, steps, crowd)
    for place in range(steps.free_count):
        index = steps.order[place]
        if steps.cares[index]:
            _fire_flow(launch, steps, crowd, index)
        else:
            _draw_and_fire(launch, steps, crowd, NONE, place)
    for place in range(steps.departure_count):
        _leave(launch, steps, crowd, place)
    for cause in range(tables.channel_count, tables.first_event):
        waits.take_completions(launch, steps, crowd, cause)
        _fire(launch, steps, crowd, cause)
    return _add_arrivals(steps, crowd)


@inline
def step_word(first_word: Word, position: float) -> Word:
    """Return the word that keys a step from this position, given the first of the path's stream."""
    return mixed(first_word ^ uint64(bits_of(position)))


@inline
def _add_arrivals(steps: StepTables, crowd: Crowd) -> bool:
    """Add the step's products to the counts. Return False if a count has grown too large."""
    values = as_vectors(crowd.sheet.values)
    arrivals = as_vectors(crowd.sheet.arrivals)
    width = crowd.sheet.width
    count = crowd.count
    greatest = filled(0.0)
    for place in range(steps.product_count):
        start = steps.products[place] * width
        for cell in range(start, start + count, WIDTH):
            total = values[cell] + arrivals[cell]
            values[cell] = total
            arrivals[cell] = 0.0
            greatest = _greater(greatest, total)
    return not any_of(greatest >= float(MOST_IN_STEPS))


@inline
def _leave(launch: Launch, steps: StepTables, crowd: Crowd, place: int) -> None:
    """Fire the channels of one departure."""
    tables = launch.tables
    departure = steps.departures[place]
    species = departure.species
    pace = HURRIED
    if departure.is_irregular:
        _fire_flows(launch, steps, crowd, place)
    else:
        pace = _fire_hazards(launch, steps, crowd, place)
    if pace == NOBODY_LEAVES:
        return
    if crowd.keeps_departures:
        _count_departures(crowd, place, species, pace == HURRIED)
    if tables.stay_pool_count and tables.pool_of_species[species] != NONE:
        waits.end_stays(launch, crowd, species)


@inline
def _count_departures(crowd: Crowd, place: int, species: int, has_exposures: bool) -> None:
    """Count those who have just left one species, and apart from them any who left in haste."""
    cells = as_vectors(crowd.cells)
    counts = as_vectors(crowd.sheet.values)
    departed = as_vectors(crowd.sheet.departed)
    width = crowd.sheet.width
    count = crowd.count
    first = DEPARTURE_SUMS * place * width
    for n in range(0, count, WIDTH):
        gone = cells[PRESENT + n] - counts[species * width + n]
        departed[first + LEFT * width + n] = departed[first + LEFT * width + n] + gone
    if has_exposures:
        for n in range(0, count, WIDTH):
            gone = cells[PRESENT + n] - counts[species * width + n]
            is_hasty = (cells[EXPOSURE + n] > HASTY_EXPOSURE) & (gone > 0.0)
            cell = first + LEFT_IN_HASTE * width + n
            departed[cell] = departed[cell] + select(is_hasty, gone, 0.0)
            cell = first + SUM_OF_EXPOSURES * width + n
            departed[cell] = departed[cell] + select(is_hasty, gone * cells[EXPOSURE + n], 0.0)
    # The last vector may reach past the lanes in use, and a later path must not find sums there.
    for n in range(count, -(-count // WIDTH) * WIDTH):
        for kind in range(DEPARTURE_SUMS):
            crowd.sheet.departed[first + kind * width + n] = 0.0


@inline
def _fire_hazards(launch: Launch, steps: StepTables, crowd: Crowd, place: int) -> int:
    """Draw and fire a departure whose rates are plain hazards. Return what `scale_rates` does."""
    sheet = crowd.sheet
    cells = crowd.cells
    count = crowd.count
    first = steps.departures[place].first
    end = steps.departures[place].end
    counts_start = steps.departures[place].species * sheet.width
    copy_column(cells, TOTAL, sheet.rates, steps.order[first] * sheet.width, count)
    for later in range(first + 1, end):
        add_column(cells, TOTAL, 1.0, sheet.rates, steps.order[later] * sheet.width, count)
    pace = scale_rates(crowd, counts_start)
    if pace != NOBODY_LEAVES:
        crowd.departures_drawn += 1
        for channel in range(first, end):
            _draw_and_fire(launch, steps, crowd, place, channel)
    return pace


@jit
def _fire_flows(launch: Launch, steps: StepTables, crowd: Crowd, place: int) -> None:
    """Fire what `draw_flows` has drawn for one departure."""
    departure = steps.departures[place]
    sheet = crowd.sheet
    copy_column(crowd.cells, PRESENT, sheet.values, departure.species * sheet.width, crowd.count)
    copy_column(crowd.cells, EXPOSURE, crowd.flows.exposures, place * sheet.width, crowd.count)
    for channel in range(departure.first, departure.end):
        _fire_flow(launch, steps, crowd, steps.order[channel])


@jit
def _fire_flow(launch: Launch, steps: StepTables, crowd: Crowd, index: int) -> None:
    """Fire what `draw_flows` has drawn for one channel."""
    copy_column(crowd.cells, FIRED, crowd.flows.fired, index * crowd.sheet.width, crowd.count)
    _fire(launch, steps, crowd, index)


@jit
def _draw_and_fire(
    launch: Launch, steps: StepTables, crowd: Crowd, departure: int, place: int
) -> None:
    """Draw the firings of the channel at a place in `steps.order`, in every lane, and apply them.

    `departure` is the place of its departure, or NONE if it uses up nothing.
    """
    cells = crowd.cells
    count = crowd.count
    index = steps.order[place]
    if count < FEWEST_LANES:
        for n in range(count):
            cells[FIRED + n] = _draw_exactly(steps, crowd, departure, place, n)
    else:
        turn = BIRTH
        counts_start = NONE
        if departure != NONE:
            turn = FIRST if place == steps.departures[departure].first else LATER
            counts_start = steps.departures[departure].species * crowd.sheet.width
        fill_uniforms(crowd, steps.keys[index] + FIRING_KEY)
        claim_shares(crowd, turn, index * crowd.sheet.width, counts_start)
        unsure = draw_column(crowd, turn, counts_start)
        if unsure == NONE_FIRE:
            return
        for listed in range(unsure):
            n = crowd.rough.unsure[listed]
            cells[FIRED + n] = _draw_exactly(steps, crowd, departure, place, n)
    _fire(launch, steps, crowd, index)


@jit
def _draw_exactly(steps: StepTables, crowd: Crowd, departure: int, place: int, n: int) -> float:
    """Return the draw of `_draw_and_fire` for lane `n`, from chances that are exact."""
    sheet = crowd.sheet
    uniform = keyed_uniform(sheet.bases[n], steps.keys[steps.order[place]] + FIRING_KEY)
    if departure == NONE:
        mean = sheet.rates[steps.order[place] * sheet.width + n] * crowd.cells[LENGTH + n]
        return poisson_quantile(min(mean, 2.0 * MOST_IN_STEPS), uniform)
    claim = crowd.claims[n]
    if claim.departure != crowd.departures_drawn:  # else it goes on from the lane's last draw
        exposure = exact_exposure(crowd.cells, n)
        claim.departure = crowd.departures_drawn
        claim.place = steps.departures[departure].first
        claim.scale = leaving_chance(exposure) / crowd.cells[TOTAL + n] if exposure > 0 else 0.0
        claim.unclaimed = 1.0
    for earlier in range(claim.place, place):
        claim.unclaimed -= sheet.rates[steps.order[earlier] * sheet.width + n] * claim.scale
    claim.place = place
    chance = sheet.rates[steps.order[place] * sheet.width + n] * claim.scale
    left = sheet.values[steps.departures[departure].species * sheet.width + n]
    return binomial_quantile(left, share_of(chance, claim.unclaimed), uniform)


@jit
def _fire(launch: Launch, steps: StepTables, crowd: Crowd, index: int) -> None:
    """Apply the firings in the column FIRED to the sheet."""
    tables = launch.tables
    sheet = crowd.sheet
    cells = crowd.cells
    count = crowd.count
    channel = tables.channels[index]
    has_extras = channel.flags & HAS_EXTRAS != 0  # and then `fire_extras` counts them
    events = sheet.events
    counted = 0 if has_extras else -1
    all_bits = 0
    for n in range(count):
        fired = int(cells[FIRED + n])
        events[n] += fired & counted
        all_bits |= fired
    if not all_bits:
        return
    most_firings = steps.most_firings
    if launch.drops_runaways:  # each firing may take a draw of its own
        most_firings = min(most_firings, tables.max_interval_events)
    if all_bits > most_firings:
        _refuse_firings(launch, crowd, most_firings)
    for n in range(count, (count + WIDTH - 1) & -WIDTH):  # the rest of the last vector
        cells[FIRED + n] = 0.0
    change = tables.changes[channel.changes]
    while change.amount and change.amount != VARIES:
        target = sheet.arrivals if change.amount > 0 else sheet.values
        add_column(target, change.species * sheet.width, change.amount, cells, FIRED, count)
        change = change[1]
    if has_extras:
        path_work.fire_extras(launch, steps, crowd, index)
    elif channel.firing_column != NONE:
        firings = sheet.firings
        start = channel.firing_column * sheet.width
        for n in range(count):
            firings[start + n] += int(cells[FIRED + n])


@jit
def _refuse_firings(launch: Launch, crowd: Crowd, most_firings: int) -> None:
    """Fail each path with too many firings in FIRED. A march has no paths, and is given up."""
    for n in range(crowd.count):
        if int(crowd.cells[FIRED + n]) <= most_firings:
            continue
        if crowd.march.is_under_way:
            crowd.march.is_given_up = 1
        else:
            path_work.fail_in_step(launch, crowd, n)
