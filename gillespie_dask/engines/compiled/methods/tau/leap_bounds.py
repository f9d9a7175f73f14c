"""Shortens a leap by what the rates can do around the present state, from interval arithmetic.

The counts alone miss three things. A rate that reads time may move, however briefly. A rate may
stop at an edge, as `K - C` and `C < K` do at C = K, which a leap must not pass. And counts may
relax faster than they turn over: a leap does not damp its own noise, so a deviation comes out too
wide by half the leap's length times the rate of relaxation.
"""

import math

from gillespie_dask.engines.compiled.methods.tau.leap_size import (
    FEWEST_LEFT,
    LEAST_FIRINGS,
    Leaps,
    add_up_flows,
    add_up_totals,
    is_near,
    pays,
)
from gillespie_dask.engines.compiled.programs.intervals import (
    enclose,
    enclose_propensity,
    load_box,
    span_time,
)
from gillespie_dask.engines.compiled.structures import Box, Launch, Path
from gillespie_dask.engines.compiled.table_rows import Tables
from gillespie_dask.jit.units import export, inline, jit

# A survey of gentle rates serves for so many leaps, unless a count moves by this factor first.
_LEAPS_PER_SURVEY = 16
_SURVEYED_FACTOR = 1.5
_CLEAR_FACTOR = 2.5  # within which no rate may stop; a leap can go beyond the surveyed counts
_REACH = 6.0  # deviations, and single firings, by which a leap may stray from its mean
_MOST_REWEIGHTINGS = 4


@inline
def safe_length(launch: Launch, path: Path, leaps: Leaps, length: float) -> float:
    """Shorten a leap until it can pass no edge, and is brief beside the time of relaxation."""
    if _survey_holds(launch, path, leaps):
        leaps.leaps_until_survey -= 1
        return min(length, _longest_unrelaxed(leaps))
    return survey(launch, path, leaps, length)


@inline
def _longest_unrelaxed(leaps: Leaps) -> float:
    """Return the length at which deviations come out too wide by the tolerance."""
    return 2 * leaps.tolerance / leaps.relaxation


@inline
def _survey_holds(launch: Launch, path: Path, leaps: Leaps) -> bool:
    """Return True if the last survey is recent, and was of the same parameters and like counts."""
    tables = launch.tables
    holds = leaps.leaps_until_survey > 0
    for species in range(tables.species_count):
        if leaps.matters[species]:
            surveyed = leaps.surveyed[species]
            factor = _SURVEYED_FACTOR if surveyed >= FEWEST_LEFT else 1.0
            holds &= surveyed <= factor * path.values[species]
            holds &= path.values[species] <= factor * surveyed
    for slot in range(tables.parameters, tables.parameters + tables.parameter_count):
        holds &= path.values[slot] == leaps.surveyed[slot]
    return holds


@export
def survey(launch: Launch, path: Path, leaps: Leaps, length: float) -> float:
    """Do the work of `safe_length` afresh, and note for how many leaps its findings will serve."""
    load_box(launch.tables, path, path.box)
    leaps.leaps_until_survey = 0
    is_calm = leaps.has_gentle_rates and _is_far_from_edges(launch, path)
    while not is_calm and not _is_clear_of_edges(launch, path, leaps, length):
        length /= 2
        if not pays(leaps, length):
            return length
    span_time(launch.tables, path.box, path.clock, path.clock)
    # A shorter leap has less noise, over which a rate can be steeper, so it is measured again.
    while pays(leaps, length):
        leaps.relaxation = _fastest_relaxation(launch, path, leaps, length)
        has_settled = _longest_unrelaxed(leaps) >= 0.9 * length
        length = min(length, _longest_unrelaxed(leaps))
        if has_settled:
            break
    if is_calm:
        leaps.leaps_until_survey = _LEAPS_PER_SURVEY
        for slot in range(launch.tables.slot_count):
            leaps.surveyed[slot] = path.values[slot]
    return length


@jit
def _is_far_from_edges(launch: Launch, path: Path) -> bool:
    """Return True if no rate can stop or start for as long as a survey holds."""
    tables = launch.tables
    box = path.box
    for species in range(tables.species_count):
        count = path.values[species]
        if count >= FEWEST_LEFT:
            box.low[species] = count / _CLEAR_FACTOR
            box.high[species] = count * _CLEAR_FACTOR
    _follow_counts(tables, box)
    is_far = True
    for index in range(tables.channel_count):
        low, high = _enclose_rate(tables, box, index)
        is_far &= not _has_edge(low, high)
    return is_far


@jit
def _is_clear_of_edges(launch: Launch, path: Path, leaps: Leaps, length: float) -> bool:
    """Return True if no channel that leaps can stop or start within the reach of a leap.

    One that can, but would fire only a few times, is made critical instead. `leaps.ceiling` is
    raised to the critical channels' highest total within that reach.
    """
    tables = launch.tables
    box = path.box
    for species in range(tables.species_count):
        variance = leaps.variance[species]
        leaps.radius[species] = 0.0
        if variance > 0:
            drift = abs(leaps.inflow[species] - leaps.outflow[species]) * length
            one_firing = variance / (leaps.inflow[species] + leaps.outflow[species])
            leaps.radius[species] = drift + _REACH * (math.sqrt(variance * length) + one_firing)
    _span_counts(tables, path, leaps)
    span_time(tables, box, path.clock, path.clock + length)
    ceiling = 0.0
    has_more_critical = False
    for index in range(tables.channel_count):
        low, high = _enclose_rate(tables, box, index)
        if not leaps.is_critical[index] and _has_edge(low, high):
            if not high * length <= LEAST_FIRINGS:
                ceiling = math.inf
                break
            leaps.is_critical[index] = has_more_critical = True
        if leaps.is_critical[index]:
            ceiling += high
    if has_more_critical:
        add_up_flows(launch, path, leaps)
    if not ceiling < math.inf:
        return False
    leaps.ceiling = max(leaps.ceiling, ceiling)
    return True


@inline
def _has_edge(low: float, high: float) -> bool:
    """Return True unless a rate with these bounds is zero throughout, or finite and positive."""
    return not (low == 0 == high or (low > 0 and high < math.inf))


@jit
def _fastest_relaxation(launch: Launch, path: Path, leaps: Leaps, length: float) -> float:
    """Return an upper bound on the eigenvalues of the flows' slopes, over the noise of a leap.

    Whatever the radii of a box, the largest ratio of a species' response to its radius is such a
    bound (Collatz and Wielandt). It is too high where a noisy species merely drives another, so
    while it would shorten the leap, the radii are brought nearer to the leading eigenvector.
    """
    tables = launch.tables
    for species in range(tables.species_count):
        leaps.radius[species] = 2 * math.sqrt(leaps.variance[species] * length)
    harmless = 2 * leaps.tolerance / length
    fastest = _largest_response(launch, path, leaps)
    for _ in range(_MOST_REWEIGHTINGS):
        if not harmless < fastest < math.inf:
            break
        # The shift keeps the radii from swinging to and fro, and any of them from vanishing.
        shift = harmless / 2
        for species in range(tables.species_count):
            shifted = leaps.response[species] + shift * leaps.radius[species]
            leaps.radius[species] = min(leaps.radius[species], shifted / (fastest + shift))
        before = fastest
        fastest = min(fastest, _largest_response(launch, path, leaps))
        if fastest > 0.9 * before:
            break
    return fastest


@jit
def _largest_response(launch: Launch, path: Path, leaps: Leaps) -> float:
    """Fill in `leaps.response` for `leaps.radius`, and return the largest ratio of the two."""
    tables = launch.tables
    _span_counts(tables, path, leaps)
    for species in range(tables.species_count):
        leaps.response[species] = 0.0
    for index in range(tables.channel_count):
        if leaps.is_critical[index]:
            continue
        low, high = _enclose_rate(tables, path.box, index)
        swing = (high - low) / 2 if low <= high else math.inf
        change = tables.changes[tables.channels[index].changes]
        while change.amount:
            leaps.response[change.species] += swing * abs(change.amount)
            change = change[1]
    largest = 0.0
    for species in range(tables.species_count):
        if leaps.matters[species] and leaps.radius[species] > 0:
            largest = max(largest, leaps.response[species] / leaps.radius[species])
    return largest


@jit
def _span_counts(tables: Tables, path: Path, leaps: Leaps) -> None:
    """Make the path's box reach `leaps.radius` to either side of each count."""
    box = path.box
    for species in range(tables.species_count):
        box.low[species] = max(path.values[species] - leaps.radius[species], 0.0)
        box.high[species] = path.values[species] + leaps.radius[species]
    _follow_counts(tables, box)


@inline
def _follow_counts(tables: Tables, box: Box) -> None:
    """Bring the rest of a box into line with new ranges of its counts."""
    add_up_totals(tables, box.low)
    add_up_totals(tables, box.high)
    box.epoch += 1


@inline
def _enclose_rate(tables: Tables, box: Box, index: int) -> tuple[float, float]:
    """Return the bounds of a propensity in a box whose counts have ranges."""
    channel = tables.channels[index]
    if channel.program >= 0:
        return enclose(tables, box, channel.program)
    low = box.low[channel.first] * max(box.low[channel.second] - channel.offset, 0.0)
    high = box.high[channel.first] * max(box.high[channel.second] - channel.offset, 0.0)
    return box.low[channel.coefficient] * low, box.high[channel.coefficient] * high


@export
def is_steady_in_time(launch: Launch, path: Path, leaps: Leaps, length: float) -> bool:
    """Return True if time alone moves no rate too far in a leap of this length.

    `leaps.ceiling` is then raised to the critical channels' highest total in the leap.
    """
    tables = launch.tables
    box = path.box
    ceiling = 0.0
    load_box(tables, path, box)
    span_time(tables, box, path.clock, path.clock + length)
    for index in range(tables.channel_count):
        low, high = enclose_propensity(tables, box, index)
        if not is_near(low, high, length, 2 * leaps.tolerance):
            return False
        ceiling += high * leaps.is_critical[index]
    leaps.ceiling = max(leaps.ceiling, ceiling)
    return True
