"""Lists of numbers that differ in length, held with no padding."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.typedefs import Floats, Ints

_BATCH_VALUES = 2**17  # so many are worked on at once, which bounds the temporary arrays


class Ragged(NamedTuple):
    """An array of lists, each of which is a stretch of `values`. Lists may share a stretch."""

    first: Ints  # for each list, its place in `values`
    length: Ints  # of each list; it has the shape of `first`
    values: Floats

    @classmethod
    def in_turn(cls, length: Ints, values: Floats) -> Self:
        """Make lists of these lengths from values that hold one list after the other."""
        first = length.cumsum().reshape(length.shape) - length
        return cls(first, length, values)

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Self:
        """Make empty lists in this shape."""
        return cls.in_turn(np.zeros(shape, np.int64), np.zeros(0))

    @classmethod
    def from_padded(cls, padded: Floats) -> Self:
        """Make a list of each row along the last dim, without the NaNs at its end."""
        is_known = ~np.isnan(padded)
        is_kept = np.logical_or.accumulate(is_known[..., ::-1], axis=-1)[..., ::-1]
        return cls.in_turn(is_kept.sum(axis=-1), padded[is_kept])

    def rearranged(self, rearrange: Callable[[Any], Any]) -> Self:
        """Select or reshape the lists as `rearrange` does an array's elements."""
        return self._replace(first=rearrange(self.first), length=rearrange(self.length))

    def at(self, lists: tuple[Ints, ...], places: Ints) -> Floats:
        """Return one value of each of some lists, or NaN where the list is too short."""
        is_within = places < self.length[lists]
        values = np.full(len(places), np.nan)
        values[is_within] = self.values[(self.first[lists] + places)[is_within]]
        return values

    def listed(self) -> tuple[Ints, Ints, Floats]:
        """Return every value, after the flat number of its list and its place in that list."""
        length = self.length.ravel()
        lists = np.arange(length.size).repeat(length)
        places = stretches(np.zeros_like(length), length)
        return lists, places, self.values[self.first.ravel()[lists] + places]

    def in_batches(self) -> Iterator[tuple[Ints, Floats]]:
        """Yield all the values, some lists at a time, after the flat numbers of their lists."""
        first = self.first.ravel()
        length = self.length.ravel()
        for batch in batches(length):
            lists = np.arange(batch.start, batch.stop).repeat(length[batch])
            yield lists, self.values[stretches(first[batch], length[batch])]

    def trimmed(self) -> Self:
        """Drop the values that no list holds. Lists that begin together still share theirs."""
        in_use = self.length > 0
        starts, stretch_of_list = np.unique(self.first[in_use], return_inverse=True)
        longest = np.zeros(len(starts), np.int64)
        np.maximum.at(longest, stretch_of_list, self.length[in_use])
        kept = Ragged.in_turn(longest, np.empty(longest.sum()))
        filled = 0
        for _, values in Ragged(starts, longest, self.values).in_batches():
            kept.values[filled : filled + len(values)] = values
            filled += len(values)
        first = np.zeros_like(self.first)
        first[in_use] = kept.first[stretch_of_list]
        return self._replace(first=first, values=kept.values)

    def equals(self, other: "Ragged") -> bool:
        """Return True if both have the same lists, wherever their values lie."""
        if not np.array_equal(self.length, other.length):
            return False
        pairs = zip(self.in_batches(), other.in_batches(), strict=True)
        return all(np.array_equal(ours, theirs, equal_nan=True) for (_, ours), (_, theirs) in pairs)


def stretches(first: Ints, length: Ints) -> Ints:
    """Return `range(first, first + length)` for each pair, one after the other."""
    before = length.cumsum() - length
    places: Ints = (first - before).repeat(length) + np.arange(length.sum())
    return places


def batches(length: Ints) -> Iterator[slice]:
    """Cut a row of lists into batches that each hold few values, or else a single list."""
    ends = length.cumsum()
    start = 0
    while start < len(length):
        limit = ends[start] - length[start] + _BATCH_VALUES
        stop = max(start + 1, int(ends.searchsorted(limit, side="right")))
        yield slice(start, stop)
        start = stop
