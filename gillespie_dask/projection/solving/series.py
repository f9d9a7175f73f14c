"""Steps by the Taylor series of kernels/series.py, whose work grows with the fastest rate."""

import math

import numpy as np

from gillespie_dask.jit.structs import pointers_to_parts, rows_of
from gillespie_dask.projection.chain.jumps import Flows, Jumps
from gillespie_dask.projection.kernels.listing import loaded
from gillespie_dask.projection.kernels.series import (
    DEPTH,
    FlowRuns,
    MovingChannel,
    TaylorSeries,
    add_terms,
)
from gillespie_dask.projection.limits import Budget
from gillespie_dask.projection.solving.pieces import Piece
from gillespie_dask.typedefs import Floats

# The fastest rate times the length of a step. Above this the terms would overflow.
_MOST_FIRINGS = 600
_FEWEST_FIRINGS = 30  # with fewer, most of the terms go to the series' tail
_OPERATIONS_IN_A_STEP = 2e8  # so that little is done in vain if the box must grow
_OPERATIONS_IN_A_CALL = 2e7
_OPERATIONS_PER_RUN = 6
_OPERATIONS_PER_STEP = 50_000  # of Python's own
# Where rates move, terms do cancel, and rounding errors grow by up to the exponential of this.
_MOST_CANCELLING = 6.0


class SeriesSteps:
    """Takes laws through time in one space."""

    def __init__(self, jumps: Jumps, budget: Budget) -> None:
        self._jumps = jumps
        self._budget = budget
        self._state_count = len(jumps.space)
        self._classes = jumps.moving_classes
        self._runs = _in_runs(jumps.steady)
        self._channels = MovingChannel(max(len(jumps.moving), 1))
        self._kept_alive: list[object] = []
        self._operations_per_term = 3 * jumps.size + _operations_of(self._runs)
        for place, moving in enumerate(jumps.moving):
            self._add_channel(place, moving.flows)
        depth = DEPTH if jumps.moving else 1
        vectors = {
            name: np.zeros(jumps.size) for name in ("diagonal", "coming", "firings", "total")
        }
        self._series = TaylorSeries(
            size=jumps.size,
            flows=self._runs,
            channel_count=len(jumps.moving),
            channels=self._channels,
            depth=depth,
            terms=np.zeros((depth, jumps.size)),
            terms_in_a_call=math.ceil(_OPERATIONS_IN_A_CALL / self._operations_per_term),
            **vectors,
        )
        self._add_terms = loaded(add_terms).bind(self._series)
        self._piece: Piece | None = None
        self._fastest = 0.0
        self._longest = 0.0

    def operations_for(self, piece: Piece, length: float) -> float:
        """Return about how many operations it takes to cover so much time at a piece's rates."""
        self._look_at(piece)
        steps = max(length / self._longest, 1)
        return steps * self._operations_of_step(length / steps)

    def fewest_operations(self, length: float) -> float:
        """Return how many operations so much time takes for the steady rates alone."""
        return length * float(self._jumps.outflows.max()) * self._operations_per_term

    def step(self, law: Floats, time: float, piece: Piece) -> tuple[float, Floats]:
        """Return a later time within the piece, and the law then with what each sink has gained."""
        self._look_at(piece)
        steps = math.ceil((piece.end - time) / self._longest)
        end = piece.end if steps <= 1 else time + (piece.end - time) / steps
        length = end - time
        self._budget.spend(self._operations_of_step(length))

        series = self._series
        series.shift = length * self._fastest
        series.coefficients = length * piece.between(time, end)
        # A rate that sets out from zero can leave a gap of some terms in a short series.
        series.calm_needed = series.depth if series.shift < _FEWEST_FIRINGS else 1
        series.number = 0
        series.calm = 0
        series.weight = 1.0
        series.total_weight = 0.0
        np.multiply(length, self._jumps.steady.rates, out=self._runs.rates)
        np.multiply(length, self._fastest - self._jumps.outflows, out=series.diagonal)
        for vector in (series.terms, series.total, series.coming):
            vector[:] = 0
        series.coming[: len(law)] = law
        while self._add_terms():
            self._budget.checkpoint()
        return end, np.maximum(series.total / series.total_weight, 0)

    def _operations_of_step(self, length: float) -> float:
        firings = self._fastest * length
        terms = firings + 6 * math.sqrt(firings) + 10
        return _OPERATIONS_PER_STEP + terms * self._operations_per_term

    def _look_at(self, piece: Piece) -> None:
        """Work out the fastest rate of leaving a state within a piece, and the longest step."""
        if piece is self._piece:
            return
        self._piece = piece
        outflows = self._jumps.outflows[: self._state_count]
        slopes = np.zeros(self._state_count)  # bounds, with the piece's length as the unit of time
        of_class = (np.abs(piece.coefficients) * np.arange(DEPTH)).sum(axis=1)
        for classes in self._classes:
            outflows = outflows + piece.greatest[classes]
            slopes += of_class[classes]
        self._fastest = 1.001 * float(outflows.max())  # so that no diagonal entry is all rounding
        firings = _OPERATIONS_IN_A_STEP / self._operations_per_term
        firings = min(max(firings, _FEWEST_FIRINGS), _MOST_FIRINGS)
        self._longest = firings / self._fastest if self._fastest else math.inf
        if steepest := slopes.max() / (piece.end - piece.start):
            self._longest = min(self._longest, math.sqrt(_MOST_CANCELLING / steepest))

    def _add_channel(self, place: int, flows: Flows) -> None:
        """Fill in the kernel's struct for one moving reaction."""
        runs = _in_runs(flows)
        classes = np.full(self._state_count + 1, -1)  # which stands where it cannot fire
        classes[flows.sources] = self._classes[place][flows.sources]
        edges = np.flatnonzero(np.diff(classes, prepend=-1))
        fires = classes[edges[:-1]] >= 0
        starts = edges[:-1][fires]
        ends = edges[1:][fires]
        parts = {"starts": starts, "ends": ends, "classes": classes[starts], "flows": runs}
        self._kept_alive.append(parts)
        channels = rows_of(self._channels)
        channels["stretch_count"][place] = len(starts)
        for field, part in parts.items():
            channels[field][place] = pointers_to_parts(part, 1)[0]
        products = DEPTH * (int((ends - starts).sum()) // 2 + len(starts))
        self._operations_per_term += _operations_of(runs) + products


def _in_runs(flows: Flows) -> FlowRuns:
    """Return the flows as the kernel takes them."""
    sources, targets, rates = flows
    begins_a_run = np.ones(len(sources), bool)
    begins_a_run[1:] = (sources[1:] - sources[:-1] != 1) | (targets[1:] - targets[:-1] != 1)
    firsts = np.flatnonzero(begins_a_run)
    is_even = np.minimum.reduceat(rates, firsts) == np.maximum.reduceat(rates, firsts)
    return FlowRuns(
        count=len(firsts),
        edges=np.append(firsts, len(sources)),
        sources=sources[firsts],
        targets=targets[firsts],
        rates=rates.copy(),
        is_even=is_even.astype(np.int64),
    )


def _operations_of(runs: FlowRuns) -> int:
    return len(runs.rates) + _OPERATIONS_PER_RUN * int(runs.count)
