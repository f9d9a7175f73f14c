"""Zarr format 3 arrays: their metadata, and the bytes of their chunks.

Chunks are written here, not through zarr, because the commit protocol writes beyond an array's
published shape, syncs each file and must never let a short chunk replace a longer one.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import Blosc, VLenUTF8
from numpy.typing import NDArray

from gillespie_dask.errors import StoreError
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.typedefs import REPLICATE

# Part of the format; docs/validation/performance.md has the measurements.
_BLOSC = {"cname": "zstd", "clevel": 1, "blocksize": 2**18}


class Array(NamedTuple):
    """The description of one array of a store, which can write and read its chunks."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]  # object for text
    attrs: dict[str, Any]
    private: bool = False  # written and verified like the others, but in no dataset
    folder: str | None = None  # if it is not the name; see `folders`

    @property
    def path(self) -> str:
        """The array's folder, relative to the store."""
        return f"{PRIVATE}/arrays/{self.name}" if self.private else self.folder or self.name

    @property
    def fill(self) -> Any:
        """The value that plain Zarr reads from a lost chunk. It cannot pass for a count."""
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            return int(limits.min or limits.max)
        return {"f": math.nan, "b": False, "O": ""}[self.dtype.kind]

    def metadata(self, replicates: int) -> dict[str, Any]:
        """Return the content of the array's `zarr.json`, showing so many replicates."""
        is_text = self.dtype.kind == "O"
        sizes = zip(self.dims, self.shape, strict=True)
        raw = {"name": "bytes", "configuration": {"endian": "little"}}
        blosc = _BLOSC | {"shuffle": "shuffle", "typesize": 1 if is_text else self.dtype.itemsize}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [replicates if dim == REPLICATE else size for dim, size in sizes],
            "data_type": "string" if is_text else self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "NaN" if self.dtype.kind == "f" else self.fill,
            "codecs": [
                {"name": "vlen-utf8", "configuration": {}} if is_text else raw,
                {"name": "blosc", "configuration": blosc},
                {"name": "crc32c"},
            ],
            "attributes": self.attrs,
            "dimension_names": self.dims,
        }

    def pieces(
        self, origin: tuple[int, ...], shape: tuple[int, ...]
    ) -> Iterator[tuple[str, tuple[slice, ...]]]:
        """Yield the key of each chunk that a block covers, and the chunk's part of the block.

        The block has this `shape`, and its `origin` must be the corner of a chunk.
        """
        starts = (range(0, size, step) for size, step in zip(shape, self.chunks, strict=True))
        for corner in itertools.product(*starts):
            index = (np.add(origin, corner) // self.chunks).tolist()
            parts = tuple(
                slice(start, start + step) for start, step in zip(corner, self.chunks, strict=True)
            )
            chunk_name = ".".join(map(str, ["c", *index]))
            yield f"{self.path}/{chunk_name}", parts

    def write(self, files: Files, origin: tuple[int, ...], block: NDArray[Any]) -> None:
        """Write a block of values, whose `origin` is the corner of a chunk."""
        for key, parts in self.pieces(origin, block.shape):
            self._write_chunk(files, key, block[parts])

    def replace(
        self, files: Files, values: NDArray[Any], keeps: Callable[[NDArray[Any]], bool]
    ) -> None:
        """Write an array of one chunk, unless the stored one is sound and `keeps` accepts it."""
        ((key, _),) = self.pieces((0,) * values.ndim, values.shape)
        content = self._encode(values)

        def revise(present: bytes | None) -> bytes | None:
            try:
                return None if keeps(self._decode(present, key, files.name)) else content
            except ValueError:  # damaged
                return content

        files.update(key, revise)

    def read(self, files: Files, origin: tuple[int, ...], shape: tuple[int, ...]) -> NDArray[Any]:
        """Read a block that starts at a chunk's corner. Raise `StoreError` if it is damaged."""
        block = np.empty(shape, self.dtype)
        for key, parts in self.pieces(origin, shape):
            chunk = self._decode(files.read(key), key, files.name)
            block[parts] = chunk[tuple(map(slice, np.shape(block[parts])))]
            if self.dtype.kind == "i" and (block[parts] == self.fill).any():
                raise StoreError(_damaged(key, "lacks replicates", files.name))
        return block

    def _write_chunk(self, files: Files, key: str, values: NDArray[Any]) -> None:
        content = self._encode(values)
        axis = self.dims.index(REPLICATE) if REPLICATE in self.dims else None
        if axis is None or values.shape[axis] == self.chunks[axis]:
            files.write(key, content)
            return

        # The store may have been extended since this task began, and the chunk filled further.
        def unless_longer(present: bytes | None) -> bytes | None:
            try:
                chunk = self._decode(present, key, files.name)
            except StoreError:
                return content
            beyond = chunk[(slice(None),) * axis + (slice(values.shape[axis], None),)]
            unused = np.isnan(beyond) if self.dtype.kind == "f" else beyond == self.fill
            return content if unused.all() else None

        files.update(key, unless_longer)

    def _encode(self, values: NDArray[Any]) -> bytes:
        if values.shape != self.chunks:
            padded = np.full(self.chunks, self.fill, self.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        values = np.ascontiguousarray(values, self.dtype.newbyteorder("<"))
        raw = VLenUTF8().encode(values.ravel()) if self.dtype.kind == "O" else values
        packed: bytes = Blosc(shuffle=Blosc.SHUFFLE, **_BLOSC).encode(raw)
        return packed + _checksum(packed)

    def _decode(self, content: bytes | None, key: str, store: str) -> NDArray[Any]:
        raw = Blosc().decode(checked_chunk(content, key, store)[:-4])
        is_text = self.dtype.kind == "O"
        values = VLenUTF8().decode(raw) if is_text else np.frombuffer(raw, np.uint8)
        if len(values) != math.prod(self.chunks) * (1 if is_text else self.dtype.itemsize):
            raise StoreError(_damaged(key, "has the wrong size", store))
        chunk: NDArray[Any] = values if is_text else values.view(self.dtype.newbyteorder("<"))
        return chunk.reshape(self.chunks)


def checked_chunk(content: bytes | None, key: str, store: str) -> bytes:
    """Return a chunk's bytes, or raise `StoreError` if they are absent or fail their checksum."""
    if content is None:
        raise StoreError(_damaged(key, "is missing", store))
    if len(content) <= 4 or _checksum(content[:-4]) != content[-4:]:
        raise StoreError(_damaged(key, "is truncated or damaged", store))
    return content


def _damaged(key: str, how: str, store: str) -> str:
    return f"chunk {key} {how}; 'gillespie-dask verify --repair' mends the store {store}"


def _checksum(content: bytes) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(4, "little")
