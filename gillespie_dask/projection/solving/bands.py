"""`Band`: lays out the flows among some states for the elimination of kernels/elimination.py."""

import numpy as np

from gillespie_dask.projection.chain.jumps import Flows
from gillespie_dask.projection.chain.space import sums_at
from gillespie_dask.projection.kernels.elimination import (
    BandedChain,
    balance_closed,
    balance_inflows,
    eliminate,
)
from gillespie_dask.projection.kernels.listing import ABSENT, loaded
from gillespie_dask.projection.limits import Budget
from gillespie_dask.typedefs import Floats, Ints

_OPERATIONS_IN_A_CALL = 2e7
_OPERATIONS_PER_ENTRY = 10  # beside those of the elimination itself
_OPERATIONS_PER_CALL = 50_000  # of Python's own


def operations_to_solve(entries: int) -> int:
    """Return about how many operations a solution takes, once a band of this size is factored."""
    return _OPERATIONS_PER_CALL + _OPERATIONS_PER_ENTRY * entries


class Band:
    """Some states in a row, and where each flow out of them lies in a banded matrix."""

    def __init__(self, members: Ints, flows: Flows, size: int, budget: Budget) -> None:
        """Take the `members`, in order, from so many states and sinks."""
        self.members = members
        self._budget = budget
        ranks = np.full(size, ABSENT)
        ranks[members] = np.arange(len(members))
        sources = ranks[flows.sources]
        targets = ranks[flows.targets]
        is_inner = (sources != ABSENT) & (targets != ABSENT)
        steps = np.where(is_inner, targets - sources, 0)
        self._down = -int(steps.min(initial=0))
        self._up = int(steps.max(initial=0))
        width = self._down + 1 + self._up
        self._entries = len(members) * width
        # The leaks come after the band, and last comes a spare place for the flows of other states.
        places = np.where(is_inner, sources * width + self._down + steps, self._entries + sources)
        self._places = np.where(sources == ABSENT, self._entries + len(members), places)
        self.fits = budget.has_room_for_table(self._entries)
        self.operations_to_solve = operations_to_solve(self._entries)
        self.operations_to_factor = self.operations_to_solve + len(members) * self._down * self._up

    def factored(self, rates: Floats, leak: float | None) -> "Factors":
        """Eliminate the states, given each flow's rate.

        Every state also leaves at the rate `leak`. With None, nothing leaves the members at all.
        """
        self._budget.check_table(self._entries)
        self._budget.spend(self.operations_to_factor)
        size = len(self.members)
        summed = sums_at(self._places, rates, self._entries + size + 1)
        chain = BandedChain(
            size=size,
            down=self._down,
            up=self._up,
            rates=summed,
            leaks=np.zeros(size) if leak is None else summed[self._entries : -1] + leak,
            values=np.zeros(size),
            states_in_a_call=int(_OPERATIONS_IN_A_CALL * size / self.operations_to_factor) + 1,
        )
        eliminate_more = loaded(eliminate).bind(chain)
        while eliminate_more():
            self._budget.checkpoint()
        return Factors(chain, self, self._budget)


class Factors:
    """A band whose states have been eliminated. Its vectors are in the order of the members."""

    def __init__(self, chain: BandedChain, band: Band, budget: Budget) -> None:
        self._chain = chain
        self._band = band
        self._budget = budget
        self._balance = loaded(balance_inflows).bind(chain)

    def balance(self, inflows: Floats) -> Floats:
        """Return the amounts with which each state loses as much as flows into it."""
        self._budget.spend(self._band.operations_to_solve)
        self._chain.values[:] = inflows
        self._balance()
        return self._chain.values.copy()

    def stationary_law(self) -> Floats:
        """Return the law that does not change, if every member leads to every other."""
        loaded(balance_closed).bind(self._chain)()
        return np.asarray(self._chain.values / self._chain.values.sum())
