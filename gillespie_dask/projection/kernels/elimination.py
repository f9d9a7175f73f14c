"""Solves the balance of a chain's flows by Gaussian elimination that never subtracts.

Each pivot is the sum of the rates that leave its state, as in the method of Grassmann, Taksar and
Heyman. So every unknown keeps its relative accuracy. A general solver finds the pivot as a
difference, and loses the weights of two basins once the rate between them nears the rounding error.
"""

from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import export, inline
from gillespie_dask.typedefs import Floats

_SMALLEST_PIVOT = 1e-200
_LARGEST = 1e100  # a balance that may have any scale is scaled down on passing this


class BandedChain(Struct):
    """Rates that lead at most `down` places back and `up` places on, and rates out of the chain."""

    size: int
    down: int
    up: int
    rates: Floats  # (source, down + 1 + up); the middle column becomes the pivots
    leaks: Floats
    values: Floats  # what flows into each state from outside, and then the solution
    eliminated: int  # how many states are
    states_in_a_call: int


@export
def eliminate(chain: BandedChain) -> int:
    """Take some more states out, and send their flows on. Return 1 if any are left.

    The rates from a state to later ones become the shares of what leaves it.
    """
    rates = chain.rates
    width = chain.down + 1 + chain.up
    end = min(chain.eliminated + chain.states_in_a_call, chain.size)
    for state in range(chain.eliminated, end):
        middle = state * width + chain.down
        ahead = min(chain.up, chain.size - 1 - state)
        pivot = chain.leaks[state]
        for step in range(1, ahead + 1):
            pivot += rates[middle + step]
        pivot = max(pivot, _SMALLEST_PIVOT)
        rates[middle] = pivot
        inverse = 1.0 / pivot
        for step in range(1, ahead + 1):
            rates[middle + step] *= inverse
        leaking = chain.leaks[state] * inverse
        for later in range(1, min(chain.down, chain.size - 1 - state) + 1):
            entry = middle + later * (width - 1)  # the rate from that later state to this one
            rate = rates[entry]
            if rate != 0:
                chain.leaks[state + later] += rate * leaking
                for step in range(1, ahead + 1):
                    rates[entry + step] += rate * rates[middle + step]
    chain.eliminated = end
    return 1 if end < chain.size else 0


@inline
def _inflow_from_later(chain: BandedChain, state: int) -> float:
    width = chain.down + 1 + chain.up
    middle = state * width + chain.down
    inflow = 0.0
    for later in range(1, min(chain.down, chain.size - 1 - state) + 1):
        inflow += chain.values[state + later] * chain.rates[middle + later * (width - 1)]
    return inflow


@export
def balance_inflows(chain: BandedChain) -> int:
    """Find the amounts in which each state loses as much as flows into it."""
    values = chain.values
    rates = chain.rates
    width = chain.down + 1 + chain.up
    for state in range(chain.size):
        value = values[state]
        middle = state * width + chain.down
        for step in range(1, min(chain.up, chain.size - 1 - state) + 1):
            values[state + step] += value * rates[middle + step]
    for state in range(chain.size - 1, -1, -1):
        inflow = values[state] + _inflow_from_later(chain, state)
        values[state] = inflow / rates[state * width + chain.down]
    return 0


@export
def balance_closed(chain: BandedChain) -> int:
    """Find a multiple of the stationary law of a chain in which every state leads to all."""
    values = chain.values
    width = chain.down + 1 + chain.up
    last = chain.size - 1  # no later value is above zero
    values[last] = 1.0
    for state in range(chain.size - 2, -1, -1):
        value = _inflow_from_later(chain, state) / chain.rates[state * width + chain.down]
        values[state] = value
        if value > _LARGEST:
            for later in range(state, last + 1):
                values[later] /= value
            while values[last] == 0:
                last -= 1
    return 0
