"""`Space`: the states that the reactions can lead to within a box of counts.

The states are listed from the reactions' changes alone. So conservation laws hold by themselves,
and one list serves for all values of the parameters. A state that no rate leads to simply keeps a
probability of zero.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.projection.kernels.listing import ABSENT, Listing
from gillespie_dask.projection.limits import Budget, TooManyStates
from gillespie_dask.projection.memory import digest, kept
from gillespie_dask.typedefs import Floats, Ints

_STEPS_IN_A_WIDTH = 16  # a bound is rounded outwards to about this fraction of the box's width
_NARROW = 4  # a box that has no more counts of a species keeps them all
_OPERATIONS_PER_MOVE = 40  # to list a state, for each move that is tried from it


class Box(NamedTuple):
    """The least and the greatest count of each species.

    Its *faces* are numbered: twice the species' number for the lower, and one more for the upper.
    """

    low: Floats
    high: Floats

    @classmethod
    def around(cls, counts: Floats) -> Self:
        """Return the smallest box that holds these rows of counts."""
        return cls(counts.min(axis=0), counts.max(axis=0))

    @property
    def widths(self) -> Floats:
        """How many counts of each species it holds."""
        return self.high - self.low + 1

    def widened(self, by_face: Floats) -> Self:
        """Return the box with each face moved out by at least so much.

        A face that moves comes to a round number, so that similar solutions share their boxes.
        """
        down = by_face[0::2]
        up = by_face[1::2]
        step = 2 ** np.floor(np.log2(np.maximum(self.widths / _STEPS_IN_A_WIDTH, 1)))
        low = np.where(down > 0, np.floor((self.low - down) / step) * step, self.low)
        high = np.where(up > 0, np.ceil((self.high + up) / step) * step, self.high)
        return type(self)(np.maximum(low, 0), high)

    def holding_most_of(self, rows: Floats, law: Floats, negligible: float) -> Self:
        """Return a box within this one, outside which a law has only a negligible part."""
        low = self.low.copy()
        high = self.high.copy()
        wide = np.flatnonzero(self.widths > _NARROW)
        negligible /= max(2 * len(wide), 1)
        for species in wide:
            counts, places = np.unique(rows[:, species], return_inverse=True)
            marginal = np.bincount(places, law)
            if marginal.sum() > 2 * negligible:
                low[species] = counts[marginal.cumsum() > negligible][0]
                high[species] = counts[::-1][marginal[::-1].cumsum() > negligible][0]
        return type(self)(low, high).widened(np.full(2 * len(low), 0.5)).within(self)

    def within(self, other: Self) -> Self:
        """Return the part of this box that lies inside another."""
        return type(self)(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def holds(self, rows: Floats) -> np.ndarray:
        """Return for each state whether it lies inside."""
        counts = rows[:, : len(self.low)]
        return np.asarray(((counts >= self.low) & (counts <= self.high)).all(axis=1))

    def face_crossed(self, rows: Floats) -> Ints:
        """Return for each state the first face that it lies beyond, or ABSENT if it is inside."""
        counts = rows[:, : len(self.low)]
        is_beyond = np.stack([counts < self.low, counts > self.high], axis=-1)
        is_beyond = is_beyond.reshape(len(rows), 2 * len(self.low))
        return np.where(is_beyond.any(axis=1), is_beyond.argmax(axis=1), ABSENT)


class Classes(NamedTuple):
    """The states grouped by some of their columns, for formulas that read only those."""

    rows: Floats  # (class, column): the distinct values of those columns
    of_state: Ints

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.of_state.nbytes


class Space:
    """The states that some *moves*, which are changes of counts, lead to from some seeds."""

    def __init__(self, rows: Floats, box: Box, moves: Floats) -> None:
        # With the widest species running fastest, a reaction takes neighbours to neighbours.
        spans = np.ptp(rows, axis=0)
        spans[len(box.low) :] = 0  # a parameter has few values, however far apart
        self._by_width = np.argsort(-spans, kind="stable")
        self._listing = Listing(rows[np.lexsort(rows.T[self._by_width])])
        self.rows = self._listing.rows
        self.box = box
        self.moves = moves
        self.key = digest(self.rows, *box, moves)
        self.nbytes = self._listing.nbytes

    @classmethod
    def reached(cls, seeds: Floats, box: Box, moves: Floats, budget: Budget) -> Self:
        """Return the space of the seeds, which lie in the box. Refuse one that is too large."""
        most = min(budget.max_states, budget.most_numbers // seeds.shape[1])
        space = cls.within(seeds, box, moves, most)
        if space is None:
            limit = f"max_states={most:,}" if most == budget.max_states else f"{most:,} states"
            raise TooManyStates(f"it needs more than {limit}")
        budget.spend(_OPERATIONS_PER_MOVE * len(space) * (len(moves) + 1))
        return space

    @classmethod
    def within(cls, seeds: Floats, box: Box, moves: Floats, most: int) -> Self | None:
        """Return the space of the seeds, or None if it has more than so many states."""

        def listed() -> Any:
            free = np.full(seeds.shape[1] - len(box.low), np.inf)
            low = np.append(box.low, -free)
            high = np.append(box.high, free)
            listing = Listing(seeds, min(4 * len(seeds) + 1000, most))
            while not listing.add_reachable(moves, low, high):
                if len(listing.rows) >= most:
                    return _TooLarge()
                listing = Listing(listing.rows, min(4 * len(listing.rows), most))
            return cls(listing.rows, box, moves) if len(listing.rows) <= most else _TooLarge()

        space: Any = kept(("space", digest(seeds, *box, moves), most), listed)
        return space if isinstance(space, cls) else None

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, rows: Floats) -> Ints:
        """Return the place of each state, or ABSENT."""
        return self._listing.find(rows)

    def shifted(self, shifts: Floats) -> Ints:
        """Return the place that each shift takes each state to, or ABSENT, by (shift, state)."""
        return self._listing.find(self.rows, shifts)

    def classes(self, columns: Sequence[int]) -> Classes:
        """Return the states grouped by their values in these columns."""

        def grouped() -> Classes:
            listing = Listing(self.rows[:, list(columns)])
            return Classes(listing.rows.copy(), listing.places)

        return kept(("classes", self.key, tuple(columns)), grouped)

    @property
    def band_order(self) -> Ints:
        """The states with the widest species running slowest, so that no jump goes far."""
        return kept(("band", self.key), lambda: np.lexsort(self.rows.T[self._by_width[::-1]]))

    def law_from(self, rows: Floats, probabilities: Floats) -> Floats:
        """Return the law in which these states, which must all be listed, have these chances."""
        return sums_at(self.find(rows), probabilities, len(self))

    def with_room(self, most_states: int, farthest: float = math.inf) -> "Space":
        """Return the space with all faces moved out, as far as so many states allow."""
        key = "roomy", self.key, most_states, farthest
        return kept(key, lambda: self._with_room(most_states, farthest))

    def _with_room(self, most_states: int, farthest: float) -> "Space":
        space = self
        while (distance := space.box.widths.max()) < farthest:
            box = space.box.widened(np.full(2 * len(space.box.low), distance // 2 + 1))
            wider = self.within(self.rows, box, self.moves, most_states)
            if wider is None or len(wider) == len(space):
                break
            space = wider
        return space


def sums_at(places: Ints, values: Floats, size: int = 0) -> Floats:
    """Return the sum of the values at each place, for at least so many places."""
    return np.bincount(places, values, size).astype(np.float64, copy=False)


class _TooLarge:
    """What is kept of a space that has too many states."""

    nbytes = 0
