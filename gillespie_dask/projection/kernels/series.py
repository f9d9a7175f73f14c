"""Sums the Taylor series of a law over one step of time, as uniformization does.

Let p' = A(s) p for s from 0 to 1, where A is a polynomial in s. Then q = exp(m s) p follows
q' = (A(s) + m) q. If m is at least the fastest rate of leaving a state, the constant part of that
matrix has no negative entry. Its terms then cancel nothing, so each probability is summed to the
same relative accuracy, however small it is.
"""

from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import export, inline
from gillespie_dask.typedefs import Floats, Ints

GROUP = 3  # the coefficients of a polynomial are taken so many at a time
_LAST_SHARE = 1e-11  # the series ends when a term adds less than this share to every probability
_SMALLEST = 1e-300  # anything less is zero, since some processors are slow with subnormal numbers


class FlowRuns(Struct):
    """Flows in *runs*, in each of which the sources and the targets both count up by one."""

    count: int
    edges: Ints  # where each run begins among the rates, and where the last ends
    sources: Ints  # the first of each run, as is the next
    targets: Ints
    rates: Floats


class MovingChannel(Struct):
    """A channel whose rate moves with time. The states of a *stretch* share one polynomial."""

    stretch_count: int
    edges: Ints  # where each stretch begins among the states, and where the last ends
    classes: Ints  # the row of each stretch among the series' coefficients
    flows: FlowRuns  # for a rate of 1, with what each state loses as a negative flow to itself


class TaylorSeries(Struct):
    """One step's matrix, and the terms so far. All rates are multiplied by the step's length."""

    size: int
    length: float  # of the step, by which the `flows` have not been multiplied yet
    shift: float  # the m above
    diagonal: Floats
    flows: FlowRuns
    channel_count: int
    channels: MovingChannel
    depth: int  # the number of coefficients of each polynomial, and of the terms that are kept
    coefficients: Floats  # (class, depth)
    terms: Floats  # (depth, size), with term k in row k modulo the depth
    coming: Floats  # the next term, times its number
    firings: Floats
    total: Floats
    weight: float  # the last term of the series of exp(m)
    total_weight: float
    number: int  # of the term in `coming`
    calm: int  # how many terms in a row have been negligible
    terms_in_a_call: int


@inline
def _add_flows(flows: FlowRuns, scale: float, law: Floats, first: int, into: Floats) -> None:
    """Add the flows out of the law that begins at place `first`."""
    rates = flows.rates
    for run in range(flows.count):
        edge = flows.edges[run]
        source = first + flows.sources[run]
        target = flows.targets[run]
        for step in range(flows.edges[run + 1] - edge):
            into[target + step] += scale * rates[edge + step] * law[source + step]


@inline
def _count_firings(series: TaylorSeries, channel: MovingChannel) -> None:
    """Multiply a channel's polynomials with the series, and keep the product's latest term."""
    depth = series.depth
    terms = series.terms
    firings = series.firings
    for power in range(0, depth, GROUP):
        newest = (series.number + depth - power) % depth * series.size
        middle = (series.number + depth - power - 1) % depth * series.size
        oldest = (series.number + depth - power - 2) % depth * series.size
        carried = 1.0 if power else 0.0
        for stretch in range(channel.stretch_count):
            row = channel.classes[stretch] * depth + power
            a = series.coefficients[row]
            b = series.coefficients[row + 1]
            c = series.coefficients[row + 2]
            if a == 0 and b == 0 and c == 0 and power:
                continue
            for state in range(channel.edges[stretch], channel.edges[stretch + 1]):
                product = a * terms[newest + state] + b * terms[middle + state]
                firings[state] = carried * firings[state] + product + c * terms[oldest + state]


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
        first = series.number % series.depth * series.size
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
            if series.calm >= series.depth:
                return 0
        else:
            series.calm = 0
        _add_flows(series.flows, series.length, terms, first, coming)
        for place in range(series.channel_count):
            _count_firings(series, series.channels[place])
            _add_flows(series.channels[place].flows, 1.0, series.firings, 0, coming)
        series.number += 1
        series.weight *= series.shift / series.number
    return 1
