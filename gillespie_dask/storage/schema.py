"""The arrays and attributes of a store."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gillespie_dask.storage.arrays import Array

Chunks = dict[str, tuple[int, ...]]  # each array's chunk shape, by its path in the store


class Coordinate(NamedTuple):
    """An array of labels, and the function that gives its values."""

    array: Array
    values: Callable[[slice], NDArray[Any]]  # for a slice of the replicates, if it runs along them


class Schema(NamedTuple):
    """The arrays and the attributes of a store.

    Shards write the `results`, whose first dims and chunks are the grid's. Some may be private.
    """

    results: tuple[Array, ...]
    coordinates: tuple[Coordinate, ...]
    attrs: dict[str, Any]

    @property
    def arrays(self) -> tuple[Array, ...]:
        return (*self.results, *(coordinate.array for coordinate in self.coordinates))

    @property
    def chunks(self) -> Chunks:
        return {array.path: array.chunks for array in self.arrays}

    def with_chunks(self, chunks: Mapping[str, tuple[int, ...]]) -> "Schema":
        """Return a schema of only the arrays that `chunks` names, with those chunk shapes."""

        def rechunked(array: Array) -> Array:
            return array._replace(chunks=chunks[array.path])

        return Schema(
            tuple(rechunked(array) for array in self.results if array.path in chunks),
            tuple(
                Coordinate(rechunked(array), values)
                for array, values in self.coordinates
                if array.path in chunks
            ),
            self.attrs,
        )
