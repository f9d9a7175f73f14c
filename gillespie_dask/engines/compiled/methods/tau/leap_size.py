"""Chooses the length of a leap, after Cao, Gillespie and Petzold (J. Chem. Phys. 124:044109, 2006).

It bounds the flow into and out of each species that matters, where they bound only the net flow,
which lets a leap outlast a fast equilibrium and distort its noise. The rates are then tried at the
leap's middle, which makes the mean right to second order. leap_bounds.py shortens it further.
"""

import math

from gillespie_dask.engines.compiled.stepping.interpreter import propensity, repaired_propensity
from gillespie_dask.engines.compiled.stepping.recording import set_time
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import HAS_EXTRAS
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Floats, Ints

LEAST_FIRINGS = 6.0  # a leap with fewer would cost more than the exact steps
FEWEST_LEFT = 10  # firings that a count must allow, or its reactions are taken one by one
_MOST_FIRINGS = 2.0**32


class Leaps(Struct):
    """A *critical* channel fires alone, at its own time. The others leap."""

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
    exact_steps: int  # to take before a leap is tried again
    placed_singly: int  # see `MethodOptions` for these two
    looks_around: int
    # The rest is for leap_bounds.py.
    has_gentle_rates: int  # whether all are ratios of polynomials in the counts alone
    radius: Floats  # by species: how far a box reaches on either side of the count
    response: Floats  # by species: how far the flows through it can change within that box
    relaxation: float  # a bound on the rate at which the counts forget a disturbance
    surveyed: Floats  # by register: the state in which that bound was found
    leaps_until_survey: int


@inline
def longest_leap(job: Job, path: Path, leaps: Leaps) -> float:
    """The longest leap that the tolerance allows. `path.sums` must hold the propensities."""
    tables, tolerance = job.tables, leaps.tolerance
    for index in range(tables.channel_count):
        leaps.is_critical[index] = _is_critical(job, path, leaps, index)
    add_up_flows(job, path, leaps)
    longest = _MOST_FIRINGS / leaps.leaping
    for species in range(tables.species_count):
        if leaps.matters[species] and leaps.variance[species] > 0:
            room = tolerance * path.values[species]
            flow_rate = max(leaps.inflow[species], leaps.outflow[species])
            longest = min(longest, room / flow_rate, room * room / leaps.variance[species])
    return longest


@inline
def add_up_flows(job: Job, path: Path, leaps: Leaps) -> None:
    """Total the critical channels' propensities, and what the others do to each species."""
    tables = job.tables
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
    return leaps.leaping * min(length, 1 / leaps.ceiling) >= LEAST_FIRINGS


@inline
def _is_critical(job: Job, path: Path, leaps: Leaps, index: int) -> bool:
    channel = job.tables.channels[index]
    change, found = job.tables.changes[channel.changes], channel.flags & HAS_EXTRAS != 0
    while change.amount and not found:
        fewest = max(2 / leaps.tolerance, FEWEST_LEFT * abs(change.amount))
        found = leaps.matters[change.species] != 0 and path.values[change.species] < fewest
        change = change[1]
    return found


@jit
def is_steady(job: Job, path: Path, leaps: Leaps, length: float) -> bool:
    """Whether no rate moves too far in a leap. `leaps.rates` gets those at its middle."""
    tables, values, steady = job.tables, path.values, True
    for species in range(tables.species_count):
        values[species] += 0.5 * length * (leaps.inflow[species] - leaps.outflow[species])
    set_time(tables, path, path.clock + 0.5 * length)
    for index in range(tables.channel_count):
        rate, middle = path.sums[index], propensity(tables, path, index)
        if not middle >= 0:
            middle = repaired_propensity(tables, path, index)
        middle = middle if 0 <= middle < math.inf else rate  # half a count may be invalid
        leaps.rates[index] = middle
        steady &= is_near(rate, middle, 0.5 * length, 0.75 * leaps.tolerance)
    for species in range(tables.species_count):
        values[species] = path.counts[species]
    set_time(tables, path, path.clock)
    return steady


@inline
def is_near(a: float, b: float, length: float, tolerance: float) -> bool:
    """Whether two rates are within `tolerance` of each other, or differ by next to no firings."""
    return abs(a - b) <= tolerance * max(a, b) or abs(a - b) * length <= tolerance**2
