"""Arrays with an item for each element of a family, and the ragged ones of its sums."""

import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.typedefs import Ints

# An integer for a single element, or one for each element of a family.
Each: TypeAlias = Any


class Vector:
    """An array that compares and hashes by its content, so that it can stand in a tree."""

    __slots__ = ("_hash", "array")

    def __init__(self, array: NDArray[Any]) -> None:
        self.array, self._hash = np.ascontiguousarray(array), -1

    def __len__(self) -> int:
        return len(self.array)

    def __hash__(self) -> int:
        if self._hash < 0:
            self._hash = zlib.crc32((self.array + 0).data)  # adding 0 turns -0.0 into 0.0
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vector):
            return False
        mine, theirs = self.array, other.array
        return mine is theirs or (mine.dtype == theirs.dtype and np.array_equal(mine, theirs))

    def __repr__(self) -> str:
        return f"Vector({self.array})"


def frozen(each: Each) -> Vector | int:
    """Places in the form that a tree holds. The limit on elements keeps them within 32 bits."""
    is_array = isinstance(each, np.ndarray) and each.ndim
    return Vector(each.astype(np.int32, copy=False)) if is_array else int(each)


def thawed(places: Vector | int) -> Each:
    """The reverse of `frozen`: places in a form that can index an array."""
    return places.array if isinstance(places, Vector) else places


def spread(each: Each, size: int | None) -> NDArray[Any]:
    """An array with an item for each element. A `size` of None stands for a single one."""
    return np.broadcast_to(each, 1 if size is None else size)


def edges_of(counts: Ints) -> Ints:
    """Where each of some runs of these lengths begins, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`range(start, start + count)` for each pair, one after the other."""
    edges = edges_of(counts)
    return np.repeat(starts - edges[:-1], counts) + np.arange(edges[-1])


def groups(labels: NDArray[Any]) -> list[Ints]:
    """The increasing places of each distinct label, from the least label on."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1) if len(order) else []


def joined(arrays: list[Any]) -> Ints:
    """`np.concatenate`, but it also takes no arrays at all."""
    return np.concatenate([np.zeros(0, np.int64), *arrays])
