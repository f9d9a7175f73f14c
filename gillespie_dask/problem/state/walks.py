"""The random walk of parameters within a filter, as both engines take it.

In iterated filtering (Ionides, Nguyen, Atchade, Stoev and King, PNAS 112:719, 2015) each particle
has values of its own. They take a step after each time of the data, and are resampled with it. A
particle's *position* has a number from 0 to 1 for each of those values, which spans its bounds.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.typedefs import Floats, Ints

# A step is the difference of two halves of a random word, which this gives a deviation of 1.
STEP_UNIT = math.sqrt(6) * 2.0**-32
LONGEST_STEP = 0.4  # as a deviation; no step is then long enough to pass both bounds
WALK_TAG = np.uint64(0x57414C4B)  # keeps a step's words apart from the others of a filter's key
# Once two particles are less likely than this to be of different families, each founds a new one.
LEAST_DIVERSITY = 0.5
STAYS = -1  # the column of a number that takes no steps

# Tells for each of some positions whether the model can take all its values together.
Allows: TypeAlias = Callable[[Floats], NDArray[np.bool_]]


class Scales(NamedTuple):
    """How positions give values, with an entry for each number."""

    low: Floats
    high: Floats
    is_log: NDArray[np.bool_]  # whether positions are even in the logarithm of `value + offset`
    offsets: Floats
    is_count: NDArray[np.bool_]  # whether the value is rounded

    @classmethod
    def spanning(cls, low: Floats, high: Floats, is_count: Any, is_date: Any) -> Self:
        """Choose the scales for some bounds. What cannot be negative has a logarithmic one.

        If it may be zero, the scale is even up to about a hundredth of the upper bound.
        """
        is_log = (low >= 0) & (high > 0) & np.logical_not(is_date)
        offsets = np.where(is_log & (low == 0), high / 100 + is_count, 0.0)
        return cls(low, high, is_log, offsets, np.asarray(is_count, bool))

    @property
    def ends(self) -> Floats:
        """Return what positions are even in, at 0 and at 1. Each count has a whole share."""
        return self._even(np.array([self.low - self.is_count / 2, self.high + self.is_count / 2]))

    def _even(self, values: Floats) -> Floats:
        shifted: Floats = values + self.offsets
        return np.log(shifted, out=shifted, where=self.is_log)

    def values(self, positions: Floats, exp: Callable[[Floats], Floats] = np.exp) -> Floats:
        """Return the values at some positions, whose last dim is that of the numbers."""
        first, last = self.ends
        values = first + positions * (last - first)
        values[..., self.is_log] = exp(values[..., self.is_log]) - self.offsets[self.is_log]
        rounded = np.where(self.is_count, np.rint(values), values)
        within: Floats = rounded.clip(self.low, self.high) + 0.0
        return within

    def of(self, numbers: Any) -> Self:
        """Return the scales of some of the numbers."""
        return type(self)(*(array[numbers] for array in self))


class Walk(NamedTuple):
    """What one filter needs for its walk, and what it finds. An engine fills the arrays in place.

    The *drift* measures how much of the swarm's variance resampling has taken by chance alone. It
    is the logarithm of the factor, as told by how soon families of particles die out.
    """

    scales: Scales
    step_sizes: Floats  # the deviation of each number's step
    columns: Ints  # each number's place among a state's parameters, or STAYS
    positions: Floats  # (particle, number)
    families: Ints  # for each particle, the place of the ancestor that founded its family
    means: Floats  # (time, number): of the positions after resampling; NaN if it did not get there
    variances: Floats  # the same
    diversities: Floats  # at each time, the chance that two particles are of different families
    works: Floats  # at each time, the mean work of the resampled particles
    last_allowed: Floats  # the positions before the latest resampling; only `allows` needs them
    allows: Allows | None = None  # None if the model can take all values within the bounds

    @classmethod
    def new(
        cls, scales: Scales, step_sizes: Floats, columns: Ints, positions: Floats, time_count: int
    ) -> Self:
        """Return the walk of a filter that has not begun."""
        means, variances = np.full((2, time_count, len(columns)), np.nan)
        diversities, works = np.full((2, time_count), np.nan)
        families = np.arange(len(positions))
        findings = means, variances, diversities, works
        return cls(scales, step_sizes, columns, positions, families, *findings, positions.copy())

    def keep_allowed(self, parameters: Floats) -> None:
        """Give each particle that has stepped out of what is allowed the values of another."""
        if not self.allows:
            return
        moves = self.columns != STAYS
        is_allowed = self.allows(self.positions)
        sources = allowed_sources(is_allowed)
        self.positions[:, moves] = self.positions[sources][:, moves]
        parameters[:, self.columns[moves]] = parameters[sources][:, self.columns[moves]]
        if not (is_allowed.all() or moves.all()):  # those may not suit its numbers that stay
            self._take_from_relatives(np.flatnonzero(~self.allows(self.positions)), parameters)
        self.last_allowed[:] = self.positions

    def _take_from_relatives(self, particles: Ints, parameters: Floats) -> None:
        """Give each of these particles the last values of one with the same numbers that stay."""
        from scipy.spatial import KDTree

        moves = self.columns != STAYS
        _, relatives = KDTree(self.last_allowed[:, ~moves]).query(
            self.positions[particles][:, ~moves]
        )
        positions = self.last_allowed[relatives]
        self.positions[np.ix_(particles, moves)] = positions[:, moves]
        parameters[np.ix_(particles, self.columns[moves])] = self.scales.values(positions)[:, moves]


def allowed_sources(is_allowed: NDArray[np.bool_]) -> Ints:
    """Return each particle's own place if it is allowed, or else that of one which is, if any."""
    sources = np.arange(len(is_allowed))
    if is_allowed.any():
        sources[~is_allowed] = np.resize(sources[is_allowed], np.count_nonzero(~is_allowed))
    return sources


def drift_of(diversities: Floats) -> float:
    """Add up the drift of each stretch of time that ends when new families are founded."""
    diversities = diversities[~np.isnan(diversities)]
    ends = np.append(diversities[:-1][diversities[:-1] < LEAST_DIVERSITY], diversities[-1:])
    return float((2 * (1 - ends) / (1 + ends)).sum())  # as -log(ends), but finite at 0


def random_steps(shape: tuple[int, ...], step_sizes: Floats, key: np.uint64) -> Floats:
    """Return a step for each particle and number."""
    cells = np.arange(math.prod(shape), dtype=np.uint64).reshape(shape)
    words = mixed(mixed(np.array([key ^ WALK_TAG])) + cells * SPLIT_STEP)
    high, low = (half.astype(np.int64) for half in np.divmod(words, np.uint64(2**32)))
    steps: Floats = (high - low) * (step_sizes * STEP_UNIT)
    return steps


def within_bounds(positions: Floats) -> Floats:
    """Return positions that may lie any distance outside the bounds, reflected back at those."""
    reflected: Floats = 1 - np.abs(positions % 2 - 1)
    return reflected


def stepped(positions: Floats, step_sizes: Floats, key: np.uint64) -> Floats:
    """Return the positions after one step each, reflected at the bounds."""
    moved = np.abs(positions + random_steps(positions.shape, step_sizes, key))
    reflected: Floats = np.minimum(moved, 2 - moved)
    return reflected
