"""Chooses the length of a leap, after Cao, Gillespie and Petzold (J. Chem. Phys. 124:044109, 2006).

It bounds the flow into and out of each species that matters, where they bound only the net flow,
which lets a leap outlast a fast equilibrium and distort its noise. The rates are then tried at the
leap's middle, which makes the mean right to second order. leap_bounds.py shortens it further.
"""

import math

from gillespie_dask.engines.compiled.methods.rejection.channel_bounds import Bounds
from gillespie_dask.engines.compiled.programs.interpreter import propensity, repaired_propensity
from gillespie_dask.engines.compiled.stepping.recording import set_time
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import HAS_EXTRAS, Tables
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Floats, Ints

LEAST_FIRINGS = 6.0  # in a leap of any network
FEWEST_LEFT = 10  # firings that a count must allow, or its reactions are taken one by one
_MOST_FIRINGS = 2.0**32


class Leaps(Struct):
    """What a leap is worked out in. A *critical* channel fires alone, and the others leap."""

    tolerance: float
    matters: Ints  # by species: whether it is used up, or a rate or a condition reads it
    inflow: Floats
    outflow: Floats
    variance: Floats
    is_critical: Ints  # by channel, as are the next three
    rates: Floats  # at the leap's middle
    firings: Floats
    fired: Floats  # those of `firings` that have been applied
    leaping: float  # the total propensity of the channels that are not critical
    ceiling: float  # the critical channels' total propensity, or a bound on it over the leap
    least_firings: float  # with fewer, a leap would cost more than the exact steps
    steps_between_tries: int  # the exact steps that are taken where no leap pays
    exact_steps: int  # to take before a leap is tried again
    by_rejection: int  # whether exact steps are those of rejection, or else of the direct method
    bounds: Bounds  # for rejection
    placed_singly: int  # see `MethodOptions` for these two
    looks_around: int
    # The rest is for leap_bounds.py.
    has_gentle_rates: int  # whether all are ratios of polynomials in the counts alone
    radius: Floats  # by species: how far a box reaches on either side of the count
    response: Floats  # by species: how far the flows through it can change within that box
    relaxation: float  # a bound on the rate at which the counts forget a disturbance
    surveyed: Floats  # by slot: the state in which that bound was found
    leaps_until_survey: int


@inline
def longest_leap(launch: Launch, path: Path, leaps: Leaps) -> float:
    """Return the longest leap that the tolerance allows. `path.sums` must hold the rates."""
    tables = launch.tables
    tolerance = leaps.tolerance
    for index in range(tables.channel_count):
        leaps.is_critical[index] = _is_critical(launch, path, leaps, index)
    add_up_flows(launch, path, leaps)
    longest = _MOST_FIRINGS / leaps.leaping
    for species in range(tables.species_count):
        if leaps.matters[species] and leaps.variance[species] > 0:
            room = tolerance * path.values[species]
            flow_rate = max(leaps.inflow[species], leaps.outflow[species])
            longest = min(longest, room / flow_rate, room * room / leaps.variance[species])
    return longest


@inline
def add_up_flows(launch: Launch, path: Path, leaps: Leaps) -> None:
    """Total the critical channels' propensities, and what the others do to each species."""
    tables = launch.tables
    for species in range(tables.species_count):
        leaps.inflow[species] = leaps.outflow[species] = leaps.variance[species] = 0.0
    leaps.leaping = leaps.ceiling = 0.0
    for index in range(tables.channel_count):
        rate = path.sums[index]
        if leaps.is_critical[index]:
            leaps.ceiling += rate
            continue
        leaps.leaping += rate
        change = tables.changes[tables.channels[index].changes]
        while change.amount:
            flow = leaps.inflow if change.amount > 0 else leaps.outflow
            flow[change.species] += rate * abs(change.amount)
            leaps.variance[change.species] += rate * change.amount * change.amount
            change = change[1]


@inline
def pays(leaps: Leaps, length: float) -> bool:
    """Return True if a leap would hold enough firings before a critical one ends it."""
    return leaps.leaping * min(length, 1 / leaps.ceiling) >= leaps.least_firings


@inline
def _is_critical(launch: Launch, path: Path, leaps: Leaps, index: int) -> bool:
    """Return True if a channel has extras, or changes a small count that matters."""
    channel = launch.tables.channels[index]
    change = launch.tables.changes[channel.changes]
    is_critical = channel.flags & HAS_EXTRAS != 0
    while change.amount and not is_critical:
        fewest = max(2 / leaps.tolerance, FEWEST_LEFT * abs(change.amount))
        is_critical = leaps.matters[change.species] != 0 and path.values[change.species] < fewest
        change = change[1]
    return is_critical


@jit
def is_steady(launch: Launch, path: Path, leaps: Leaps, length: float) -> bool:
    """Return True if no rate moves too far in a leap. `leaps.rates` gets those at its middle."""
    tables = launch.tables
    values = path.values
    steady = True
    for species in range(tables.species_count):
        values[species] += 0.5 * length * (leaps.inflow[species] - leaps.outflow[species])
    add_up_totals(tables, values)
    set_time(tables, path, path.clock + 0.5 * length)
    for index in range(tables.channel_count):
        rate = path.sums[index]
        middle = propensity(tables, path, index)
        if not middle >= 0:
            middle = repaired_propensity(tables, path, index)
        if not 0 <= middle < math.inf:  # half a count may be invalid
            middle = rate
        leaps.rates[index] = middle
        steady &= is_near(rate, middle, 0.5 * length, 0.75 * leaps.tolerance)
    for species in range(tables.species_count):
        values[species] = path.counts[species]
    add_up_totals(tables, values)
    set_time(tables, path, path.clock)
    return steady


@inline
def add_up_totals(tables: Tables, slots: Floats) -> None:
    """Make each total among these slots the sum of the counts that they hold."""
    for total in range(tables.total_count):
        slots[tables.total_slots[total]] = 0.0
    if tables.total_count:
        for species in range(tables.species_count):
            for n in range(tables.first_totals[species], tables.first_totals[species + 1]):
                slots[tables.total_slots[tables.totals_of[n]]] += slots[species]


@inline
def is_near(a: float, b: float, length: float, tolerance: float) -> bool:
    """Return True if two rates are within `tolerance`, or differ by next to no firings."""
    return abs(a - b) <= tolerance * max(a, b) or abs(a - b) * length <= tolerance**2
