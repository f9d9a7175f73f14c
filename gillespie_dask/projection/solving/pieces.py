"""Follows the rates that move with time by polynomials, a piece of time after another.

A piece is halved until its rates are polynomials but for a tiny error. Samples alone could miss a
short pulse, so bounds from interval arithmetic must agree with them too.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

from gillespie_dask.expressions.trees import TIME
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.projection.chain.equation import Equation
from gillespie_dask.projection.chain.jumps import Jumps
from gillespie_dask.projection.kernels.series import DEPTH
from gillespie_dask.projection.limits import Budget
from gillespie_dask.typedefs import Floats

_NODES = (1 - np.cos(np.linspace(0, np.pi, DEPTH + 2))) / 2  # two more, to tell its error
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(2 * _NODES - 1, DEPTH + 1))
_TO_POWERS = np.array(
    [
        np.pad(Chebyshev.basis(n, [0, 1]).convert(kind=Polynomial).coef, (0, DEPTH - 1 - n))
        for n in range(DEPTH)
    ]
)
_ERROR = 1e-7  # of a rate, as a share of its greatest value in the piece
_ERROR_AT_A_JUMP = 1e-13  # of a rate's integral, as a share of its greatest value times the span
_ROUNDING = 1e-14  # a coefficient that is a smaller share of the rate is zero
_MOST_SAMPLES = 500_000  # at once
_PARTS = 64  # of a piece, each of which is bounded on its own
_MOST_BOUNDED = 16  # classes of states
_FINEST_SEARCH = 1e-3  # of the span, for a pulse that is less high than the rate around it
_SHORTEST_PULSE = 1e-9  # of the span, for any
_OPERATIONS_PER_SAMPLE = 30
_OPERATIONS_PER_ROUND = 500_000  # of Python's own


class Piece(NamedTuple):
    """The moving rates over some time. Their classes of states follow each other by reaction."""

    start: float
    end: float
    coefficients: Floats  # (class, power), of the time as it goes from 0 to 1
    greatest: Floats  # by class
    invalid: Floats  # (class, 2): the first time and value that is no rate, or else NaN for both

    def between(self, start: float, end: float) -> Floats:
        """Return the coefficients for a part of the piece."""
        if (start, end) == (self.start, self.end):
            return self.coefficients
        length = self.end - self.start
        offset = (start - self.start) / length
        share = (end - start) / length
        old, new = np.indices((DEPTH, DEPTH))
        shifts = _BINOMIALS * offset ** np.maximum(old - new, 0) * share**new
        return np.asarray(np.einsum("co,on->cn", self.coefficients, shifts))

    def rates_at(self, time: float) -> Floats:
        """Return the rate of each class."""
        powers = ((time - self.start) / (self.end - self.start)) ** np.arange(DEPTH)
        return np.asarray(np.einsum("cp,p->c", self.coefficients, powers).clip(0))


_BINOMIALS = np.array([[math.comb(old, new) for new in range(DEPTH)] for old in range(DEPTH)])


class Pieces:
    """The pieces between some times, among which there is no breakpoint."""

    def __init__(
        self,
        equation: Equation,
        jumps: Jumps,
        parameters: Mapping[str, Any],
        times: Sequence[float],
        budget: Budget,
    ) -> None:
        self._reactions = [moving.reaction for moving in jumps.moving]
        self._classes = [moving.classes.rows for moving in jumps.moving]
        self._values = [
            {**parameters, **equation.named(rows, reaction.rate.columns)}
            for reaction, rows in zip(self._reactions, self._classes, strict=True)
        ]
        self._budget = budget
        self._span = times[-1] - times[0]
        self._greatest = np.zeros(sum(map(len, self._classes)))  # of each rate so far
        self._waiting: deque[Piece | tuple[float, float]] = deque(pairwise(times))

    def suits(self, jumps: Jumps) -> bool:
        """Return True if the jumps of another space have the same classes of states."""
        pairs = zip(self._classes, jumps.moving, strict=True)
        return all(np.array_equal(rows, moving.classes.rows) for rows, moving in pairs)

    def at(self, time: float) -> Piece:
        """Return the piece that goes on from a time. The times that are asked for must not fall."""
        while True:
            first = self._waiting[0]
            if first[1] <= time:
                self._waiting.popleft()
            elif isinstance(first, Piece):
                return first
            elif not self._reactions:
                return Piece(*first, np.zeros((0, DEPTH)), np.zeros(0), np.zeros((0, 2)))
            else:
                self._fit_some()

    def _fit_some(self) -> None:
        """Fit the next stretches that wait, and halve those that no polynomial follows."""
        count = max(_MOST_SAMPLES // (len(_NODES) * len(self._greatest)), 1)
        batch = [self._waiting.popleft() for _ in range(min(count, len(self._waiting)))]
        stretches = np.array([each for each in batch if not isinstance(each, Piece)])
        fitted = iter(self._fitted(*stretches.T))
        replacements = [
            part for each in batch for part in ([each] if isinstance(each, Piece) else next(fitted))
        ]
        self._waiting.extendleft(reversed(replacements))

    def _fitted(self, starts: Floats, ends: Floats) -> list[list[Any]]:
        """Return for each stretch either its piece or its two halves."""
        lengths = ends - starts
        times = _inside(starts, ends, _NODES)
        samples = self._samples(times)  # (stretch, node, class)
        is_invalid = ~((samples >= 0) & (samples < np.inf))
        invalid = np.full((len(starts), samples.shape[2], 2), np.nan)
        if is_invalid.any():
            stretches, classes = np.nonzero(is_invalid.any(axis=1))
            nodes = is_invalid.argmax(axis=1)[stretches, classes]
            invalid[stretches, classes, 0] = times[stretches, nodes]
            invalid[stretches, classes, 1] = samples[stretches, nodes, classes]
            samples[stretches, :, classes] = 0
        greatest = samples.max(axis=1)
        self._greatest = np.maximum(self._greatest, greatest.max(axis=0))

        series = np.einsum("kn,snc->sck", _TO_CHEBYSHEV, samples)
        at_a_jump = _ERROR_AT_A_JUMP * self._span * self._greatest / lengths[:, None]
        allowed = np.maximum(_ERROR * greatest, at_a_jump)[..., None]
        is_close = (np.abs(series[..., DEPTH:]) <= allowed).all(axis=(1, 2))
        if is_close.any():
            is_close[is_close] = ~self._may_hide_a_pulse(
                starts[is_close], ends[is_close], samples[is_close]
            )
        series = np.where(np.abs(series) > _ROUNDING * greatest[..., None], series, 0)
        coefficients = np.einsum("sck,kp->scp", series[..., :DEPTH], _TO_POWERS)

        outcomes: list[list[Any]] = []
        for place, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            middle = (start + end) / 2
            if is_close[place] or not start < middle < end:
                piece = Piece(start, end, coefficients[place], greatest[place], invalid[place])
                outcomes.append([piece])
            else:
                outcomes.append([(start, middle), (middle, end)])
        return outcomes

    def _samples(self, times: Floats) -> Floats:
        """Return the rates at these times, with the classes along a further dim."""
        count = times.size * len(self._greatest)
        self._budget.spend(_OPERATIONS_PER_ROUND + _OPERATIONS_PER_SAMPLE * count)
        samples = []
        for reaction, values, rows in zip(
            self._reactions, self._values, self._classes, strict=True
        ):
            rates = reaction.rates(values | {TIME.name: times[..., None]})
            samples.append(np.broadcast_to(rates, (*times.shape, len(rows))))
        return np.concatenate(samples, axis=-1)

    def _may_hide_a_pulse(self, starts: Floats, ends: Floats, samples: Floats) -> Any:
        """Return for each stretch whether some rate may go far beyond what its samples show."""
        edges = _inside(starts, ends, np.linspace(0, 1, _PARTS + 1))[..., None]
        is_fine = (ends - starts < _FINEST_SEARCH * self._span)[:, None]
        is_finest = (ends - starts < _SHORTEST_PULSE * self._span)[:, None]
        may_hide = np.zeros(len(starts), bool)
        first = 0
        for reaction, values, rows in zip(
            self._reactions, self._values, self._classes, strict=True
        ):
            # A few classes stand for all, and those whose rates have been above zero go first.
            is_silent = self._greatest[first : first + len(rows)] == 0
            candidates = np.flatnonzero(is_silent if is_silent.all() else ~is_silent)
            chosen = candidates[:: -(-len(candidates) // _MOST_BOUNDED)]
            chosen = np.union1d(chosen, [candidates[-1], len(rows) - 1])
            theirs = {
                name: value[chosen] if np.ndim(value) else value for name, value in values.items()
            }
            bounds = reaction.rate.bounds(theirs, edges[:, :-1], edges[:, 1:])
            shape = len(starts), _PARTS, len(chosen)
            low, high = (np.broadcast_to(bound, shape) for bound in bounds)
            seen = samples[..., first + chosen]
            least = seen.min(axis=1)
            most = seen.max(axis=1)
            beyond = np.maximum(high.max(axis=1) - most, least - low.min(axis=1).clip(0))
            # Bounds are a little too wide by nature, the more so as the rate changes.
            slack = most - least + np.where(is_fine, most, 1e-6 * most)
            slack += _ERROR_AT_A_JUMP * self._greatest[first + chosen]
            may_hide |= ((beyond > slack) & ~is_finest).any(axis=1)
            first += len(rows)
        return may_hide


def invalid_rate(jumps: Jumps, piece: Piece, law: Floats, negligible: float) -> Fault | None:
    """Return the fault of a moving rate that is invalid in states which are not negligible."""
    if np.isnan(piece.invalid[:, 0]).all():
        return None
    for (reaction, *_), classes in zip(jumps.moving, jumps.moving_classes, strict=True):
        times, values = piece.invalid[classes].T
        chances = np.where(np.isnan(times), 0, law)
        if chances.sum() > negligible:
            state = chances.argmax()
            counts = jumps.space.rows[state, : len(jumps.space.box.low)].astype(np.int64)
            return Fault(Kind.PROPENSITY, 0, times[state], counts, reaction.cause, values[state])
    return None


def _inside(starts: Floats, ends: Floats, shares: Floats) -> Floats:
    """Return times at these shares of each stretch, short of its end, where a rate may jump."""
    times = starts[:, None] + (ends - starts)[:, None] * shares
    return np.minimum(times, np.nextafter(ends, -np.inf)[:, None])
