"""How the replicates, at every sweep point, are cut into shards.

A row is one replicate at one sweep point. A shard is the block of rows that one task computes.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shard: TypeAlias = tuple[int, ...]  # its position along each dim


class Grid(NamedTuple):
    """The size of the whole and of one shard, along each swept dim and then the replicates."""

    sizes: tuple[int, ...]
    shard: tuple[int, ...]

    @classmethod
    def with_rows(cls, sizes: tuple[int, ...], rows: int) -> "Grid":
        """Return a grid whose shards each have at most `rows` rows, in one row-major run.

        A shard with few replicates spans several sweep points. What is still left of `rows` is
        room for more replicates, so that the shards of an extended store are as large as new ones.
        """
        points: list[int] = []
        left = rows // sizes[-1]
        for size in reversed(sizes[:-1]):
            points.insert(0, max(1, min(size, left)))
            left //= size
        return cls(sizes, (*points, rows // math.prod(points)))

    def with_replicates(self, replicates: int) -> "Grid":
        """Return a grid with the same shape of shard, and this many replicates."""
        return Grid((*self.sizes[:-1], replicates), self.shard)

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of shards along each dim."""
        return tuple(-(-size // step) for size, step in zip(self.sizes, self.shard, strict=True))

    def widths(self, dim: int) -> NDArray[np.int64]:
        """Return the extent of each shard along a dim."""
        return np.diff(np.arange(0, self.sizes[dim], self.shard[dim]), append=self.sizes[dim])

    def shards(self) -> Iterator[Shard]:
        """Yield every shard, the earliest replicates first, so that they can be published."""
        *points, blocks = self.counts
        for block in range(blocks):
            for point in itertools.product(*map(range, points)):
                yield (*point, block)

    def region(self, shard: Shard) -> tuple[slice, ...]:
        """Return the slice of each dim that a shard covers."""
        return tuple(
            slice(index * step, min((index + 1) * step, size))
            for index, step, size in zip(shard, self.shard, self.sizes, strict=True)
        )

    def shape(self, shard: Shard) -> tuple[int, ...]:
        """Return a shard's extent along each dim, which may be short at the grid's edge."""
        return tuple(part.stop - part.start for part in self.region(shard))

    def rows(self, shard: Shard) -> int:
        """Return the number of rows in a shard."""
        return math.prod(self.shape(shard))

    def positions(self, shard: Shard) -> list[NDArray[np.int64]]:
        """Return, for each dim, where each of a shard's rows lies, in row-major order."""
        offsets = np.unravel_index(np.arange(self.rows(shard)), self.shape(shard))
        return [
            offset + part.start for offset, part in zip(offsets, self.region(shard), strict=True)
        ]

    def span(self, shard: Shard) -> tuple[int, int]:
        """Return a shard's first row, and the row after its last, in row-major order.

        The grid must come from `with_rows`: an extension leaves gaps between a shard's rows.
        """
        first = int(np.ravel_multi_index([part.start for part in self.region(shard)], self.sizes))
        return first, first + self.rows(shard)

    def locate(self, position: tuple[int, ...]) -> tuple[Shard, tuple[int, ...]]:
        """Return the shard that holds a row, and the row's position in it."""
        pairs = [divmod(index, step) for index, step in zip(position, self.shard, strict=True)]
        shard = tuple(index for index, _ in pairs)
        offsets = tuple(offset for _, offset in pairs)
        return shard, offsets
