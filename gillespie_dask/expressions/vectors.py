"""Helps with arrays that have an item for each element, and with ragged arrays.

A family is those elements of a model's array that share one expression tree. A ragged array is
several runs of items, one after the other, such as the terms of each element's sum.
"""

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
        self.array = np.ascontiguousarray(array)
        self._hash = -1

    def __len__(self) -> int:
        return len(self.array)

    def __hash__(self) -> int:
        if self._hash < 0:
            self._hash = zlib.crc32((self.array + 0).data)  # adding 0 turns -0.0 into 0.0
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vector):
            return False
        mine = self.array
        theirs = other.array
        return mine is theirs or (mine.dtype == theirs.dtype and np.array_equal(mine, theirs))

    def __repr__(self) -> str:
        return f"Vector({self.array})"


def frozen(places: Each) -> Vector | int:
    """Return places in the form that a tree holds. The limit on elements fits them in 32 bits."""
    is_array = isinstance(places, np.ndarray) and places.ndim
    return Vector(places.astype(np.int32, copy=False)) if is_array else int(places)


def thawed(places: Vector | int) -> Each:
    """Return places from a tree in a form that can index an array. This reverses `frozen`."""
    return places.array if isinstance(places, Vector) else places


def spread(values: Each, size: int | None) -> NDArray[Any]:
    """Return an array with an item for each element. A `size` of None stands for a single one."""
    return np.broadcast_to(values, 1 if size is None else size)


def edges_of(counts: Ints) -> Ints:
    """Return where each of some runs of these lengths begins, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def ranges(starts: Ints, counts: Ints) -> Ints:
    """Return `range(start, start + count)` for each pair, one after the other."""
    edges = edges_of(counts)
    return np.repeat(starts - edges[:-1], counts) + np.arange(edges[-1])


def groups(labels: NDArray[Any]) -> list[Ints]:
    """Return the increasing places of each distinct label, from the least label on."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    if not len(order):
        return []
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def joined(arrays: list[Any]) -> Ints:
    """Concatenate arrays of integers. Unlike `np.concatenate`, this accepts an empty list."""
    return np.concatenate([np.zeros(0, np.int64), *arrays])
