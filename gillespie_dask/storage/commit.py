"""The commit protocol: write a shard, mark it done, and publish the finished replicates.

Every step can be repeated, by any number of writers at once, and none undoes an earlier one.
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
_MARKER = re.compile(r"([0-9]+(?:\.[0-9]+)*)-([0-9]{1,18})")


class ShardFiles(NamedTuple):
    """Writes and reads whole shards. It is all that a worker needs of a store."""

    files: Files
    uuid: str
    grid: Grid
    arrays: tuple[Array, ...]

    def check_identity(self) -> None:
        require_uuid(self.files, self.uuid)

    def write(self, shard: Shard, results: Mapping[str, NDArray[Any]]) -> None:
        self.check_identity()
        shape = self.grid.shape(shard)
        for array in self.arrays:
            block = results[array.name].reshape(*shape, *array.shape[len(shape) :])
            array.write(self.files, self._origin(shard, array), block)
        self.files.touch(f"{_DONE}/{'.'.join(map(str, shard))}-{shape[-1]}")

    def read(self, shard: Shard, length: int) -> dict[str, NDArray[Any]]:
        """The first `length` replicates of a finished shard, whether published or not."""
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
        self._wanted = grid.widths(-1)
        np.minimum(self.lengths, self._wanted, out=self.lengths)

    def mark(self, shard: Shard) -> None:
        self.lengths[shard] = self._wanted[shard[-1]]

    @property
    def finished_shards(self) -> int:
        return int((self.lengths == self._wanted).sum())

    @property
    def prefix(self) -> int:
        """How many replicates, from the first on, are done at every sweep point."""
        least = self.lengths.reshape(-1, len(self._wanted)).min(axis=0)
        short = np.flatnonzero(least < self._wanted)
        return int(least[: short[0] + 1].sum() if len(short) else least.sum())

    @property
    def finished_paths(self) -> int:
        return self.finished_within(self.grid)

    def finished_within(self, part: Grid) -> int:
        """How many paths are done, of a grid that may have fewer replicates."""
        paths = np.minimum(self.lengths[..., : part.counts[-1]], part.widths(-1))
        for dim in range(len(self.grid.sizes) - 1):
            paths = np.tensordot(self.grid.widths(dim), paths, 1)
        return int(paths.sum())


def published(files: Files) -> int | None:
    """How many replicates a reader sees, or None if there is nothing to open."""
    return _length_in(files.read(ROOT_KEY))


def _length_in(content: bytes | None) -> int | None:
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
        self.shards, self.files, self.schema = shards, shards.files, schema
        self.length = None if mend else published(self.files)
        if (self.length or 0) > read_manifest(self.files).grid.sizes[-1]:
            self.length = None  # the root is damaged, so all is written anew
        self._written: dict[str, int] = {}  # how far each coordinate is written

    def publish(self, length: int) -> None:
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
        for origin[axis] in range(start, length, step):
            end = self._written[array.name] = origin[axis] + step
            array.write(self.files, tuple(origin), coordinate.values(slice(origin[axis], end)))

    def _grow(self, key: str, metadata: dict[str, Any], length: int) -> None:
        content = json.dumps(metadata, indent=1).encode()

        def unless_ahead(old: bytes | None) -> bytes | None:
            """Keep what another client has published, unless it exceeds the manifest's size."""
            shown = _length_in(old) or 0
            ahead = shown > length and shown <= read_manifest(self.files).grid.sizes[-1]
            return None if ahead else content

        self.files.update(key, unless_ahead)


def root_metadata(schema: Schema, length: int) -> dict[str, Any]:
    members = {array.path: array.metadata(length) for array in schema.arrays if not array.private}
    return {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": schema.attrs,
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": members},
    }
