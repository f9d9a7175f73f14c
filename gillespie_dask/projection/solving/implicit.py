"""Steps by extrapolating the implicit Euler method, whose work does not grow with the rates.

It serves where some reactions are far faster than the law changes. A step is taken in 1, 2, 3 and
more equal parts, and the results are extrapolated to parts of no length.
"""

import math

import numpy as np

from gillespie_dask.expressions.vectors import joined
from gillespie_dask.projection.chain.jumps import Flows, Jumps
from gillespie_dask.projection.limits import Budget
from gillespie_dask.projection.solving.bands import Band, operations_to_solve
from gillespie_dask.projection.solving.pieces import Piece
from gillespie_dask.typedefs import Floats

_ORDER = 7  # and the most parts
_SOLVES = _ORDER * (_ORDER + 1) // 2
STEP_ERROR = 1e-7  # of each probability, as a share of itself
_SAFETY = 0.85
_MOST_GROWTH = 8.0
_MOST_SHRINKING = 1e-3


class ImplicitSteps:
    """Takes laws through time in one space."""

    def __init__(self, jumps: Jumps, budget: Budget) -> None:
        self._jumps = jumps
        self._flows = Flows.joined([jumps.steady, *(moving.flows for moving in jumps.moving)])
        self._band = Band(jumps.space.band_order, self._flows, jumps.size, budget)
        count = len(jumps.space)
        self._exits = np.flatnonzero(self._flows.targets >= count)
        ranks = self._band.members.argsort()
        self._exit_sources = ranks[self._flows.sources[self._exits]]
        self._exit_sinks = self._flows.targets[self._exits] - count
        pairs = zip(jumps.moving_classes, jumps.moving, strict=True)
        self._class_of_flow = joined([classes[moving.flows.sources] for classes, moving in pairs])

    @staticmethod
    def fewest_operations(jumps: Jumps) -> float:
        """Return a bound below `operations_per_step`, for which no band need be laid out."""
        return _SOLVES * operations_to_solve(3 * len(jumps.space))

    @property
    def operations_per_step(self) -> float:
        """About how many operations a step takes, or infinity if there is no room for one."""
        band = self._band
        factorings = _SOLVES if self._jumps.moving else _ORDER
        operations = factorings * band.operations_to_factor + _SOLVES * band.operations_to_solve
        return operations if band.fits else math.inf

    def step(
        self, law: Floats, time: float, piece: Piece, length: float, floor: float
    ) -> tuple[float, Floats, float]:
        """Return a later time, the law then with what each sink has gained, and the next length.

        `length` is tried first. A probability below `floor` is only as accurate as one at it.
        """
        members = self._band.members
        while True:
            end = min(max(time + length, math.nextafter(time, math.inf)), piece.end)
            best, second_best = self._extrapolated(law[members], time, end, piece)
            gaps = np.abs(best - second_best)[: len(members)]
            error = float((gaps / (np.abs(best[: len(members)]) + floor)).max()) / STEP_ERROR
            change = _SAFETY * max(error, 1e-300) ** (-1 / _ORDER)
            suited = _rounded_down((end - time) * min(max(change, _MOST_SHRINKING), _MOST_GROWTH))
            if error <= 1 or end == math.nextafter(time, math.inf):
                best[members] = best[: len(members)].copy()
                is_cut_short = end == piece.end
                return end, np.maximum(best, 0), max(suited, length) if is_cut_short else suited
            length = suited

    def _extrapolated(
        self, law: Floats, start: float, end: float, piece: Piece
    ) -> tuple[Floats, Floats]:
        """Return the two best results of Aitken and Neville's scheme."""
        earlier: list[Floats] = []
        for parts in range(1, _ORDER + 1):
            results = [self._in_parts(law, start, end, parts, piece)]
            for order, coarser in enumerate(earlier, 1):
                results.append(results[-1] + (results[-1] - coarser) * (parts - order) / order)
            earlier = results
        return earlier[-1], earlier[-2]

    def _in_parts(self, law: Floats, start: float, end: float, parts: int, piece: Piece) -> Floats:
        """Return the law, and then the sinks, after so many equal steps of the implicit method."""
        length = (end - start) / parts
        sinks = np.zeros(self._jumps.size - len(law))
        for part in range(1, parts + 1):
            if part == 1 or self._jumps.moving:
                rates = length * self._flows.rates
                moving_rates = piece.rates_at(start + part * length)[self._class_of_flow]
                rates[len(self._jumps.steady.rates) :] *= moving_rates
                factors = self._band.factored(rates, leak=1.0)
            law = factors.balance(law)
            leaving = rates[self._exits] * law[self._exit_sources]
            sinks += np.bincount(self._exit_sinks, leaving, len(sinks))
        return np.concatenate([law, sinks])


def _rounded_down(length: float) -> float:
    """Return a length from a coarse scale, so that nearly equal values take the very same steps."""
    return float(2 ** (math.floor(4 * math.log2(max(length, 1e-300))) / 4))
