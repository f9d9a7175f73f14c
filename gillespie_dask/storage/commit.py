"""The commit protocol: write a shard, mark it done, and publish the finished replicates.

A shard is the block of results that one task computes. To publish is to enlarge the shapes in the
metadata, so that readers see more. Every step can be repeated, by any number of writers at once,
and none undoes an earlier one.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.storage.grid import Grid, Shard
from gillespie_dask.storage.manifest import read_manifest, require_uuid
from gillespie_dask.storage.schema import Coordinate, Schema
from gillespie_dask.typedefs import REPLICATE

ROOT_KEY = "zarr.json"
_DONE = f"{PRIVATE}/done"
# A marker's name is the shard's position and its number of replicates, such as `0.3-1024`.
_MARKER = re.compile(r"([0-9]+(?:\.[0-9]+)*)-([0-9]{1,18})")


class ShardFiles(NamedTuple):
    """Writes and reads whole shards. It is all that a worker needs of a store."""

    files: Files
    uuid: str
    grid: Grid
    arrays: tuple[Array, ...]

    def check_identity(self) -> None:
        """Raise if the store is gone, or another has taken its place."""
        require_uuid(self.files, self.uuid)

    def write(self, shard: Shard, results: Mapping[str, NDArray[Any]]) -> None:
        """Write a shard's results, and then the marker that says it is done."""
        self.check_identity()
        shape = self.grid.shape(shard)
        for array in self.arrays:
            block = results[array.name].reshape(*shape, *array.shape[len(shape) :])
            array.write(self.files, self._origin(shard, array), block)
        self.files.touch(f"{_DONE}/{'.'.join(map(str, shard))}-{shape[-1]}")

    def read(self, shard: Shard, length: int) -> dict[str, NDArray[Any]]:
        """Return the first `length` replicates of a finished shard, published or not."""
        shape = (*self.grid.shape(shard)[:-1], length)
        return {
            array.name: array.read(
                self.files, self._origin(shard, array), (*shape, *array.shape[len(shape) :])
            )
            for array in self.arrays
        }

    def _origin(self, shard: Shard, array: Array) -> tuple[int, ...]:
        corner = [part.start for part in self.grid.region(shard)]
        return (*corner, *[0] * (len(array.dims) - len(corner)))


class Ledger:
    """How many replicates of each shard are done, from the names of its empty marker files."""

    def __init__(self, files: Files, grid: Grid) -> None:
        self.grid = grid
        self.lengths = np.zeros(grid.counts, np.int64)
        for match in filter(None, map(_MARKER.fullmatch, files.names(_DONE))):
            shard = tuple(map(int, match[1].split(".")))
            # A marker beyond the grid is from a client that has since extended the store.
            if len(shard) == len(grid.sizes) and all(map(int.__lt__, shard, grid.counts)):
                self.lengths[shard] = max(self.lengths[shard], int(match[2]))
        self._full_lengths = grid.widths(-1)
        np.minimum(self.lengths, self._full_lengths, out=self.lengths)

    def mark(self, shard: Shard) -> None:
        """Note that a shard is done. This writes no file."""
        self.lengths[shard] = self._full_lengths[shard[-1]]

    @property
    def finished_shards(self) -> int:
        return int((self.lengths == self._full_lengths).sum())

    @property
    def prefix(self) -> int:
        """The number of replicates, from the first on, that are done at every sweep point."""
        done_everywhere = self.lengths.reshape(-1, len(self._full_lengths)).min(axis=0)
        unfinished = np.flatnonzero(done_everywhere < self._full_lengths)
        if len(unfinished):
            return int(done_everywhere[: unfinished[0] + 1].sum())
        return int(done_everywhere.sum())

    @property
    def finished_paths(self) -> int:
        return self.finished_within(self.grid)

    def finished_within(self, part: Grid) -> int:
        """Count the finished paths of `part`, a grid that may have fewer replicates."""
        paths = np.minimum(self.lengths[..., : part.counts[-1]], part.widths(-1))
        for dim in range(len(self.grid.sizes) - 1):
            paths = np.tensordot(self.grid.widths(dim), paths, 1)
        return int(paths.sum())


def published(files: Files) -> int | None:
    """Return how many replicates a reader sees, or None if there is nothing to open."""
    return _length_in(files.read(ROOT_KEY))


def _length_in(content: bytes | None) -> int | None:
    """Return the number of replicates in a `zarr.json`, or None if it cannot be read."""
    try:
        node = json.loads(content or b"")
        if node["node_type"] == "group":
            node = node["consolidated_metadata"]["metadata"][REPLICATE]
        return int(node["shape"][node["dimension_names"].index(REPLICATE)])
    except (ValueError, LookupError, TypeError):
        return None


class Publisher:
    """Shows readers the finished replicates: coordinates, then array metadata, then the root."""

    def __init__(self, shards: ShardFiles, schema: Schema, *, mend: bool = False) -> None:
        self.shards = shards
        self.files = shards.files
        self.schema = schema
        self.length = None if mend else published(self.files)
        if (self.length or 0) > read_manifest(self.files).grid.sizes[-1]:
            self.length = None  # the root is damaged, so all is written anew
        self._written: dict[str, int] = {}  # how far each coordinate is written

    def publish(self, length: int) -> None:
        """Show readers the first `length` replicates, unless they already see as many."""
        if self.length is not None and length <= self.length:
            return
        self.shards.check_identity()
        for coordinate in self.schema.coordinates:
            self._write_coordinate(coordinate, length)
        for array in self.schema.arrays:
            if self.length is None or REPLICATE in array.dims:
                self._grow(f"{array.path}/{ROOT_KEY}", array.metadata(length), length)
        self._grow(ROOT_KEY, root_metadata(self.schema, length), length)
        self.length = length

    def _write_coordinate(self, coordinate: Coordinate, length: int) -> None:
        array = coordinate.array
        origin = [0] * len(array.dims)
        if REPLICATE not in array.dims:
            if self.length is None:
                array.write(self.files, tuple(origin), coordinate.values(slice(None)))
            return
        axis = array.dims.index(REPLICATE)
        step = array.chunks[axis]
        start = self._written.get(array.name, (self.length or 0) // step * step)
        for first in range(start, length, step):
            origin[axis] = first
            end = first + step
            self._written[array.name] = end
            array.write(self.files, tuple(origin), coordinate.values(slice(first, end)))

    def _grow(self, key: str, metadata: dict[str, Any], length: int) -> None:
        content = json.dumps(metadata, indent=1).encode()

        def unless_ahead(old: bytes | None) -> bytes | None:
            """Keep what another client has published, unless it exceeds the manifest's size."""
            shown = _length_in(old) or 0
            ahead = shown > length and shown <= read_manifest(self.files).grid.sizes[-1]
            return None if ahead else content

        self.files.update(key, unless_ahead)


def root_metadata(schema: Schema, length: int) -> dict[str, Any]:
    """Return the root's `zarr.json`, which repeats the metadata of every public array."""
    members = {array.path: array.metadata(length) for array in schema.arrays if not array.private}
    return {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": schema.attrs,
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": members},
    }
