"""The firings of reactions that are not plain hazards, for a column of lanes at a time.

`reference/binomial/flows.py` is the definition. `samplers/departures.py` draws for one path.
Rates are tried at other counts by changing the sheet's, which are then set back.
"""

from gillespie_dask.distributions.samplers.departures import (
    MOST_MEAN,
    PROBE_SHARE,
    early_chance,
    share_of,
    steady_part,
)
from gillespie_dask.distributions.samplers.quantiles import leaving_chance
from gillespie_dask.engines.compiled.methods.binomial.columns import (
    CHANCE,
    EXPECTED,
    FIRED,
    FLOWS,
    LENGTH,
    MOST_LANES,
    TRIALS,
    add_column,
    copy_column,
    fill_column,
)
from gillespie_dask.engines.compiled.methods.binomial.firing.counts import (
    draw_binomials,
    draw_poissons,
)
from gillespie_dask.engines.compiled.methods.binomial.firing.limits import take_back
from gillespie_dask.engines.compiled.methods.binomial.sheet import fill_some_rates, value_in
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import VARIES, Tables
from gillespie_dask.jit.intrinsics import select
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.prepare.flows import Care
from gillespie_dask.problem.rules import (
    EARLY_KEY,
    FIRING_KEY,
    MOST_IN_STEPS,
    SHARING_KEY,
    STEADY_KEY,
)
from gillespie_dask.typedefs import Floats

_PROBED = Care.PROBED.value
# fmt: off
(
    _HAZARD,  # the total of a species' hazards, and then what takes one to a chance
    _STEADY,  # a total of steady parts
    _OFFERED,  # the firings that those would make if nobody ran out
    _EARLY,  # how many of them come before the hazards
    _UNCLAIMED,  # the chance to leave by none of the hazards so far
    _SPARE,
) = range(FLOWS, FLOWS + 6 * MOST_LANES, MOST_LANES)
# fmt: on


@export
def draw_flows(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Fill in `FlowScratch.fired` and `FlowScratch.exposures`, and change no count."""
    tables = launch.tables
    sheet = crowd.sheet
    flows = crowd.flows
    _copy_counts(tables, crowd, flows.counts, sheet.values)
    for place in range(steps.free_count):
        if steps.cares[steps.order[place]]:
            _draw_births(steps, crowd, steps.order[place])
    _move_to_probe(tables, steps, crowd)
    for place in range(steps.departure_count):
        if steps.departures[place].is_irregular:
            _find_steady_parts(tables, steps, crowd, place)
            _draw_early_firings(steps, crowd, place)
            _draw_hazards(steps, crowd, place)
            _share_steady_firings(steps, crowd, place)
    _copy_counts(tables, crowd, sheet.values, flows.counts)
    _keep_to_limits(tables, steps, crowd)


@jit
def _copy_counts(tables: Tables, crowd: Crowd, target: Floats, source: Floats) -> None:
    width = crowd.sheet.width
    for start in range(0, tables.species_count * width, width):
        copy_column(target, start, source, start, crowd.count)
    crowd.sheet.epoch += 1


@jit
def _shift(tables: Tables, crowd: Crowd, index: int, firings: Floats, start: int) -> None:
    """Change the sheet's counts by a column of firings of one channel."""
    sheet = crowd.sheet
    change = tables.changes[tables.channels[index].changes]
    while change.amount and change.amount != VARIES:
        target = change.species * sheet.width
        add_column(sheet.values, target, change.amount, firings, start, crowd.count)
        change = change[1]
    sheet.epoch += 1


@inline
def _draw_births(steps: StepTables, crowd: Crowd, index: int) -> None:
    """Draw the firings of an irregular channel that uses up nothing."""
    cells = crowd.cells
    rates = crowd.sheet.rates
    start = index * crowd.sheet.width
    for n in range(crowd.count):
        cells[EXPECTED + n] = min(rates[start + n] * cells[LENGTH + n], 2.0 * MOST_IN_STEPS)
    draw_poissons(crowd, steps.keys[index] + FIRING_KEY)
    copy_column(crowd.flows.fired, start, cells, FIRED, crowd.count)


@inline
def _move_to_probe(tables: Tables, steps: StepTables, crowd: Crowd) -> None:
    """Move the sheet's counts a little way along the flows, where the rates are tried again."""
    cells = crowd.cells
    rates = crowd.sheet.rates
    values = crowd.sheet.values
    counts = crowd.flows.counts
    width = crowd.sheet.width
    count = crowd.count
    for place in range(steps.departure_count):
        departure = steps.departures[place]
        if not departure.is_irregular:
            continue
        fill_column(cells, _STEADY, 0.0, count)
        for channel in range(departure.first, departure.end):
            if steps.cares[steps.order[channel]] & _PROBED:
                add_column(cells, _STEADY, 1.0, rates, steps.order[channel] * width, count)
        start = departure.species * width
        for n in range(count):
            reach = min(cells[LENGTH + n], counts[start + n] / cells[_STEADY + n])
            cells[_STEADY + n] = select(cells[_STEADY + n] > 0, reach, 0.0)
        for channel in range(departure.first, departure.end):
            index = steps.order[channel]
            if steps.cares[index] & _PROBED:
                for n in range(count):
                    cells[_SPARE + n] = rates[index * width + n] * cells[_STEADY + n] * PROBE_SHARE
                _shift(tables, crowd, index, cells, _SPARE)
    for place in range(steps.departure_count):
        if steps.departures[place].is_irregular:
            start = steps.departures[place].species * width
            for cell in range(start, start + count):
                values[cell] = max(values[cell], min(counts[cell], 1.0))


@inline
def _find_steady_parts(tables: Tables, steps: StepTables, crowd: Crowd, place: int) -> None:
    """Fill in a departure's `FlowScratch.steady`, _STEADY and _HAZARD, from the probe's rates."""
    cells = crowd.cells
    rates = crowd.sheet.rates
    values = crowd.sheet.values
    counts = crowd.flows.counts
    steady = crowd.flows.steady
    count = crowd.count
    departure = steps.departures[place]
    counts_start = departure.species * crowd.sheet.width
    fill_column(cells, _HAZARD, 0.0, count)
    fill_column(cells, _STEADY, 0.0, count)
    for channel in range(departure.first, departure.end):
        index = steps.order[channel]
        start = index * crowd.sheet.width
        if steps.cares[index] & _PROBED:
            fill_some_rates(tables, crowd, index, index + 1, steady, _SPARE)
            for n in range(count):
                steady[start + n] = steady_part(
                    rates[start + n],
                    counts[counts_start + n],
                    steady[start + n],
                    values[counts_start + n],
                )
        else:
            fill_column(steady, start, 0.0, count)
        for n in range(count):
            cells[_HAZARD + n] += rates[start + n] - steady[start + n]
        add_column(cells, _STEADY, 1.0, steady, start, count)


@inline
def _draw_early_firings(steps: StepTables, crowd: Crowd, place: int) -> None:
    """Fill in a departure's exposures, _OFFERED and _EARLY, and turn _HAZARD into a scale."""
    cells = crowd.cells
    counts = crowd.flows.counts
    exposures = crowd.flows.exposures
    count = crowd.count
    species = steps.departures[place].species
    counts_start = species * crowd.sheet.width
    start = place * crowd.sheet.width
    for n in range(count):
        hazard = cells[_HAZARD + n]
        exposure = scale = 0.0
        if hazard > 0.0 and counts[counts_start + n] > 0.0:
            exposure = hazard * cells[LENGTH + n] / counts[counts_start + n]
            scale = leaving_chance(exposure) / hazard
        exposures[start + n] = exposure
        cells[_HAZARD + n] = scale
        cells[EXPECTED + n] = min(cells[_STEADY + n] * cells[LENGTH + n], MOST_MEAN)
    draw_poissons(crowd, ~(4 * species + STEADY_KEY))
    for n in range(count):
        offered = cells[_OFFERED + n] = cells[FIRED + n]
        taken = cells[TRIALS + n] = min(offered, counts[counts_start + n])
        cells[CHANCE + n] = early_chance(taken, offered, exposures[start + n])
    draw_binomials(crowd, ~(4 * species + EARLY_KEY))
    for n in range(count):
        cells[_EARLY + n] = cells[FIRED + n]
        cells[TRIALS + n] = counts[counts_start + n] - cells[FIRED + n]


@inline
def _draw_hazards(steps: StepTables, crowd: Crowd, place: int) -> None:
    """Draw the firings of a departure's hazards from TRIALS, which then has those who are left."""
    cells = crowd.cells
    rates = crowd.sheet.rates
    steady = crowd.flows.steady
    count = crowd.count
    fill_column(cells, _UNCLAIMED, 1.0, count)
    for channel in range(steps.departures[place].first, steps.departures[place].end):
        index = steps.order[channel]
        start = index * crowd.sheet.width
        for n in range(count):
            chance = (rates[start + n] - steady[start + n]) * cells[_HAZARD + n]
            cells[CHANCE + n] = share_of(chance, cells[_UNCLAIMED + n])
            cells[_UNCLAIMED + n] -= chance
        draw_binomials(crowd, steps.keys[index] + FIRING_KEY)
        copy_column(crowd.flows.fired, start, cells, FIRED, count)
        add_column(cells, TRIALS, -1.0, cells, FIRED, count)


@inline
def _share_steady_firings(steps: StepTables, crowd: Crowd, place: int) -> None:
    """Share the offered firings that find somebody among a departure's channels."""
    cells = crowd.cells
    steady = crowd.flows.steady
    width = crowd.sheet.width
    count = crowd.count
    end = steps.departures[place].end
    for n in range(count):
        cells[TRIALS + n] = min(cells[_OFFERED + n], cells[_EARLY + n] + cells[TRIALS + n])
    for channel in range(steps.departures[place].first, end):
        index = steps.order[channel]
        if not steps.cares[index] & _PROBED:
            continue
        fill_column(cells, _STEADY, 0.0, count)  # added afresh, so that the last share is exactly 1
        for later in range(channel, end):
            add_column(cells, _STEADY, 1.0, steady, steps.order[later] * width, count)
        for n in range(count):
            cells[CHANCE + n] = share_of(steady[index * width + n], cells[_STEADY + n])
        draw_binomials(crowd, ~(steps.keys[index] + SHARING_KEY))
        add_column(crowd.flows.fired, index * width, 1.0, cells, FIRED, count)
        add_column(cells, TRIALS, -1.0, cells, FIRED, count)


@inline
def _keep_to_limits(tables: Tables, steps: StepTables, crowd: Crowd) -> None:
    """Take back firings in each lane where a channel's rate has reached zero."""
    cells = crowd.cells
    flows = crowd.flows
    fired = flows.fired
    final_rates = flows.steady  # whose work is done
    width = crowd.sheet.width
    count = crowd.count
    for place in range(steps.irregular_count):
        _shift(tables, crowd, steps.irregular[place], fired, steps.irregular[place] * width)
    fill_column(cells, _STEADY, 0.0, count)
    for place in range(steps.irregular_count):
        index = steps.irregular[place]
        fill_some_rates(tables, crowd, index, index + 1, final_rates, _SPARE)
        for n in range(count):
            is_closed = (fired[index * width + n] > 0) & (not final_rates[index * width + n] > 0)
            cells[_STEADY + n] += select(is_closed, 1.0, 0.0)
    _copy_counts(tables, crowd, crowd.sheet.values, flows.counts)
    for n in range(count):
        if cells[_STEADY + n]:
            _take_back_in_lane(tables, steps, crowd, n)


@jit
def _take_back_in_lane(tables: Tables, steps: StepTables, crowd: Crowd, n: int) -> None:
    sheet = crowd.sheet
    flows = crowd.flows
    path = flows.path
    for species in range(tables.species_count):
        path.values[species] = value_in(sheet, species, n)
        path.counts[species] = int(path.values[species])
    path.values[tables.time] = value_in(sheet, tables.time, n)
    for place in range(steps.input_count):
        path.values[steps.inputs[place]] = value_in(sheet, steps.inputs[place], n)
    flows.base = sheet.bases[n]
    for place in range(steps.irregular_count):
        index = steps.irregular[place]
        flows.lane_fired[index] = flows.fired[index * sheet.width + n]
    take_back(tables, steps, flows)
    for place in range(steps.irregular_count):
        index = steps.irregular[place]
        flows.fired[index * sheet.width + n] = flows.lane_fired[index]
