"""The firings of reactions that are not plain hazards. `reference/flows.py` is the definition.

Rates are tried at other counts by changing `path.values`, which are then set back to the counts.
"""

from gillespie_dask.distributions.samplers.departures import (
    PROBE_SHARE,
    draw_departures,
    steady_part,
)
from gillespie_dask.distributions.samplers.quantiles import binomial_quantile, poisson_quantile
from gillespie_dask.engines.compiled.methods.binomial.columns import LENGTH
from gillespie_dask.engines.compiled.methods.binomial.structures import (
    Crowd,
    FlowScratch,
    Lane,
    StepTables,
)
from gillespie_dask.engines.compiled.programs.interpreter import propensity
from gillespie_dask.engines.compiled.stepping.bulk import keyed_uniform
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, VARIES, Tables
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.prepare.flows import Care
from gillespie_dask.problem.rules import (
    ARRIVAL_KEY,
    EARLY_KEY,
    FIRING_KEY,
    MOST_IN_STEPS,
    MOST_PARTS,
    PARTS_PER_FIRING,
    SHARING_KEY,
    STEADY_KEY,
)

_PROBED = Care.PROBED.value


@export
def draw_flows(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Fill in each lane's `walk.fired` and `walk.exposures`, and change no count."""
    for n in range(crowd.count):
        lane = crowd.lanes[n]
        lane.base = crowd.sheet.bases[n]
        length = crowd.cells[LENGTH + n]
        for index in range(launch.tables.channel_count):
            lane.path.sums[index] = crowd.sheet.rates[index * crowd.sheet.width + n]
        _draw_births(steps, lane, length)
        _move_to_probe(launch.tables, steps, lane, length)
        for place in range(steps.departure_count):
            if steps.departures[place].is_irregular:
                _draw(launch.tables, steps, lane, crowd.flows, place, length)
        _set_back(launch.tables, steps, lane.path)
        _take_back(launch.tables, steps, lane, crowd.flows)


@jit
def _draw_births(steps: StepTables, lane: Lane, length: float) -> None:
    """Draw the firings of the irregular channels that use up nothing."""
    for place in range(steps.free_count):
        index = steps.order[place]
        if steps.cares[index]:
            mean = min(lane.path.sums[index] * length, 2.0 * MOST_IN_STEPS)
            uniform = keyed_uniform(lane.base, steps.keys[index] + FIRING_KEY)
            lane.walk.fired[index] = poisson_quantile(mean, uniform)


@jit
def _move_to_probe(tables: Tables, steps: StepTables, lane: Lane, length: float) -> None:
    """Move the path's values a little way along the flows, where the rates are tried again."""
    values = lane.path.values
    for place in range(steps.departure_count):
        departure = steps.departures[place]
        total = 0.0
        for n in range(departure.first, departure.end):
            if steps.cares[steps.order[n]] & _PROBED:
                total += lane.path.sums[steps.order[n]]
        if total > 0:
            reach = min(length, lane.path.counts[departure.species] / total)
            for n in range(departure.first, departure.end):
                index = steps.order[n]
                if steps.cares[index] & _PROBED:
                    _shift(tables, lane.path, index, lane.path.sums[index] * reach * PROBE_SHARE)
    for place in range(steps.departure_count):
        if steps.departures[place].is_irregular:
            species = steps.departures[place].species
            values[species] = max(values[species], min(float(lane.path.counts[species]), 1.0))


@jit
def _draw(
    tables: Tables, steps: StepTables, lane: Lane, scratch: FlowScratch, place: int, length: float
) -> None:
    """Draw the firings of one departure, while the path's values are those of the probe."""
    path = lane.path
    departure = steps.departures[place]
    species = departure.species
    present = float(lane.path.counts[species])
    size = departure.end - departure.first
    for n in range(size):
        index = steps.order[departure.first + n]
        rate = scratch.group_rates[n] = lane.path.sums[index]
        scratch.group_steady[n] = 0.0
        if steps.cares[index] & _PROBED and rate > 0:
            probed = propensity(tables, path, index)
            scratch.group_steady[n] = steady_part(rate, present, probed, path.values[species])
        scratch.group_uniforms[n] = keyed_uniform(lane.base, steps.keys[index] + FIRING_KEY)
        scratch.group_uniforms[size + n] = keyed_uniform(
            lane.base, ~(steps.keys[index] + SHARING_KEY)
        )
    scratch.group_uniforms[2 * size] = keyed_uniform(lane.base, ~(4 * species + STEADY_KEY))
    scratch.group_uniforms[2 * size + 1] = keyed_uniform(lane.base, ~(4 * species + EARLY_KEY))
    lane.walk.exposures[place] = draw_departures(
        present,
        length,
        size,
        scratch.group_rates,
        scratch.group_steady,
        scratch.group_uniforms,
        scratch.group_fired,
    )
    for n in range(size):
        lane.walk.fired[steps.order[departure.first + n]] = scratch.group_fired[n]


@jit
def _take_back(tables: Tables, steps: StepTables, lane: Lane, scratch: FlowScratch) -> None:
    """Take back the firings of a channel that would come after its rate has reached zero."""
    path = lane.path
    fired = lane.walk.fired
    for n in range(steps.irregular_count):
        _shift(tables, path, steps.irregular[n], fired[steps.irregular[n]])
    overshooting = 0
    for n in range(steps.irregular_count):
        index = steps.irregular[n]
        scratch.progress[index] = NONE
        if fired[index] > 0 and _has_overshot(tables, path, index):
            scratch.progress[index] = 0
            overshooting += 1
    _set_back(tables, steps, path)
    if overshooting > 1:
        _share_limits(tables, steps, lane, scratch)
    if overshooting:
        for n in range(steps.irregular_count):
            index = steps.irregular[n]
            if scratch.progress[index] != NONE:
                fired[index] = _most_possible(tables, path, index, fired[index])
                _shift(tables, path, index, fired[index])
        _set_back(tables, steps, path)


@jit
def _has_overshot(tables: Tables, path: Path, index: int) -> bool:
    """Return True if a channel's rate is zero, and was so before its last firing too."""
    if propensity(tables, path, index) > 0:
        return False
    _shift(tables, path, index, -1.0)
    was_open = propensity(tables, path, index) > 0
    _shift(tables, path, index, 1.0)
    return not was_open


@jit
def _share_limits(tables: Tables, steps: StepTables, lane: Lane, scratch: FlowScratch) -> None:
    """Keep the firings of each overshooting channel that come before its limit is reached."""
    progress = scratch.progress
    drawn = 0.0
    for n in range(steps.irregular_count):
        if progress[steps.irregular[n]] != NONE:
            drawn += lane.walk.fired[steps.irregular[n]]
    parts = 1
    while parts < min(PARTS_PER_FIRING * drawn, MOST_PARTS):
        parts *= 2
        for n in range(steps.irregular_count):
            index = steps.irregular[n]
            if progress[index] != NONE:
                progress[index] *= 2
                arrived = _arrived(steps, lane, index, (progress[index] + 1) / parts)
                _shift(tables, lane.path, index, arrived)
        for n in range(steps.irregular_count):
            index = steps.irregular[n]
            if progress[index] != NONE and propensity(tables, lane.path, index) > 0:
                progress[index] += 1
        _set_back(tables, steps, lane.path)
    for n in range(steps.irregular_count):
        index = steps.irregular[n]
        if progress[index] != NONE:
            lane.walk.fired[index] = _arrived(steps, lane, index, (progress[index] + 1) / parts)


@jit
def _arrived(steps: StepTables, lane: Lane, index: int, share: float) -> float:
    """Return how many of a channel's firings lie within the first `share` of the step."""
    uniform = keyed_uniform(lane.base, ~(steps.keys[index] + ARRIVAL_KEY))
    return binomial_quantile(lane.walk.fired[index], share, uniform)


@jit
def _most_possible(tables: Tables, path: Path, index: int, drawn: float) -> float:
    """Bisect for the last firing that starts from a rate above zero, trying the last first."""
    possible = 0
    impossible = int(drawn) + 1
    tried = int(drawn)
    while impossible - possible > 1:
        _shift(tables, path, index, tried - 1.0)
        if propensity(tables, path, index) > 0:
            possible = tried
        else:
            impossible = tried
        _shift(tables, path, index, 1.0 - tried)
        tried = possible + (impossible - possible) // 2
    return float(possible)


@jit
def _shift(tables: Tables, path: Path, index: int, firings: float) -> None:
    """Change the path's values, but not its counts, by some firings of a channel."""
    change = tables.changes[tables.channels[index].changes]
    while change.amount and change.amount != VARIES:
        path.values[change.species] += change.amount * firings
        change = change[1]
    path.epoch += 1


@jit
def _set_back(tables: Tables, steps: StepTables, path: Path) -> None:
    """Undo every `_shift`, by copying the counts to the values."""
    for n in range(steps.irregular_count):
        change = tables.changes[tables.channels[steps.irregular[n]].changes]
        while change.amount and change.amount != VARIES:
            path.values[change.species] = path.counts[change.species]
            change = change[1]
    path.epoch += 1
