"""Sums the Taylor series of a law over one step of time, as uniformization does.

Let p' = A(s) p for s from 0 to 1, where A is a polynomial in s. Then q = exp(m s) p follows
q' = (A(s) + m) q. If m is at least the fastest rate of leaving a state, the constant part of that
matrix has no negative entry. Its terms then cancel nothing, so each probability is summed to the
same relative accuracy, however small it is.
"""

from gillespie_dask.jit.intrinsics import fused
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import export, inline
from gillespie_dask.typedefs import Floats, Ints

DEPTH = 8  # the number of coefficients of a polynomial
_LAST_SHARE = 1e-9  # the series ends when a term adds less than this share to every probability
_SMALLEST = 1e-300  # anything less is zero, since some processors are slow with subnormal numbers


class FlowRuns(Struct):
    """Flows in *runs*, in each of which the sources and the targets both count up by one."""

    count: int
    edges: Ints  # where each run begins among the rates, and where the last ends
    sources: Ints  # the first of each run, as is the next
    targets: Ints
    rates: Floats
    is_even: Ints  # 1 for a run whose rates are all the same, so that only one need be read


class MovingChannel(Struct):
    """A channel whose rate moves with time. The states of a *stretch* share one polynomial."""

    stretch_count: int
    starts: Ints  # of each stretch among the states, as is the next
    ends: Ints
    classes: Ints  # the row of each stretch among the series' coefficients
    flows: FlowRuns  # for a rate of 1


class TaylorSeries(Struct):
    """One step's matrix, and the terms so far. All rates are multiplied by the step's length."""

    size: int
    shift: float  # the m above
    diagonal: Floats
    flows: FlowRuns
    channel_count: int
    channels: MovingChannel
    coefficients: Floats  # (class, power)
    depth: int  # the number of terms that are kept: DEPTH, or 1 if no rate moves
    terms: Floats  # (depth, size), with term k in row k modulo the depth
    coming: Floats  # the next term, times its number
    firings: Floats
    total: Floats
    weight: float  # the last term of the series of exp(m)
    total_weight: float
    number: int  # of the term in `coming`
    calm: int  # how many terms in a row have been negligible
    calm_needed: int
    terms_in_a_call: int


@inline
def _add_flows(flows: FlowRuns, law: Floats, first: int, into: Floats) -> None:
    """Add the flows out of the law that begins at place `first`."""
    rates = flows.rates
    for run in range(flows.count):
        edge = flows.edges[run]
        source = first + flows.sources[run]
        target = flows.targets[run]
        length = flows.edges[run + 1] - edge
        if flows.is_even[run]:
            rate = rates[edge]
            for step in range(length):
                into[target + step] = fused(rate, law[source + step], into[target + step])
        else:
            for step in range(length):
                rate = rates[edge + step]
                into[target + step] = fused(rate, law[source + step], into[target + step])


@inline
def _term_before(series: TaylorSeries, steps: int) -> int:
    """Return where the term begins that came so many steps before the latest."""
    return (series.number + series.depth - steps) % series.depth * series.size


@inline
def _count_firings(series: TaylorSeries, channel: MovingChannel) -> None:
    """Multiply a channel's polynomials with the series, and take the product's latest term off.

    The sum over the powers is written out, so that the loop over the states is vectorised.
    """
    terms = series.terms
    firings = series.firings
    coming = series.coming
    coefficients = series.coefficients
    back_0 = _term_before(series, 0)
    back_1 = _term_before(series, 1)
    back_2 = _term_before(series, 2)
    back_3 = _term_before(series, 3)
    back_4 = _term_before(series, 4)
    back_5 = _term_before(series, 5)
    back_6 = _term_before(series, 6)
    back_7 = _term_before(series, 7)
    for stretch in range(channel.stretch_count):
        row = channel.classes[stretch] * DEPTH
        a_0 = coefficients[row]
        a_1 = coefficients[row + 1]
        a_2 = coefficients[row + 2]
        a_3 = coefficients[row + 3]
        a_4 = coefficients[row + 4]
        a_5 = coefficients[row + 5]
        a_6 = coefficients[row + 6]
        a_7 = coefficients[row + 7]
        for state in range(channel.starts[stretch], channel.ends[stretch]):
            early = fused(a_1, terms[back_1 + state], a_0 * terms[back_0 + state])
            early = fused(a_2, terms[back_2 + state], early)
            early = fused(a_3, terms[back_3 + state], early)
            late = fused(a_5, terms[back_5 + state], a_4 * terms[back_4 + state])
            late = fused(a_6, terms[back_6 + state], late)
            late = fused(a_7, terms[back_7 + state], late)
            firings[state] = early + late
            coming[state] -= early + late


@inline
def _is_negligible(series: TaylorSeries, first: int) -> bool:
    """Return True if the term that begins at place `first` hardly changes any probability."""
    floor = _SMALLEST * series.total_weight
    state = series.size - 1  # the far tails settle last
    while state >= 0:
        if abs(series.terms[first + state]) > _LAST_SHARE * abs(series.total[state]) + floor:
            return False
        state -= 1
    return True


@export
def add_terms(series: TaylorSeries) -> int:
    """Add some more terms to the total. Return 1 if further ones are needed."""
    terms = series.terms
    coming = series.coming
    total = series.total
    diagonal = series.diagonal
    for _ in range(series.terms_in_a_call):
        first = _term_before(series, 0)
        share = 1.0 / max(series.number, 1)
        for state in range(series.size):
            term = share * coming[state]
            term = term if abs(term) > _SMALLEST else 0.0
            terms[first + state] = term
            total[state] += term
            coming[state] = diagonal[state] * term
        series.total_weight += series.weight
        if series.number > series.shift and _is_negligible(series, first):
            series.calm += 1
            if series.calm >= series.calm_needed:
                return 0
        else:
            series.calm = 0
        _add_flows(series.flows, terms, first, coming)
        for place in range(series.channel_count):
            _count_firings(series, series.channels[place])
            _add_flows(series.channels[place].flows, series.firings, 0, coming)
        series.number += 1
        series.weight *= series.shift / series.number
    return 1
