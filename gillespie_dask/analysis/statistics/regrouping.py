"""Brings each cell's replicates together, reading every chunk once and holding few at a time.

A store is cut along its replicates. A cluster regroups it through its workers' disks. Dask's
threads would hold all of it, so without a cluster it passes through a temporary file.
"""

import errno
import io
import math
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.base import compute as dask_compute
from dask.delayed import delayed
from numpy.typing import NDArray

from gillespie_dask import dask_internals
from gillespie_dask.analysis.blocks import compute, is_on_cluster, tile_sizes

# From a block with the replicates first, to one value for each of its cells.
Reduce: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

_SHARE_OF_FREE_SPACE = 0.5
_NARROW_TYPES = {"i": (np.uint8, np.uint16, np.uint32), "f": (np.uint8, np.uint16, np.float32)}


class NoRoom(Exception):
    """The temporary folder cannot take the values."""


def reduce_cells(
    values: da.Array, reduce: Reduce, most_cells: int, dtype: np.dtype[Any]
) -> NDArray[Any]:
    """Apply `reduce` to blocks that have all replicates of at most so many cells."""
    cuts_chunks = math.prod(values.chunksize[1:]) > most_cells
    if cuts_chunks and not is_on_cluster(values):
        result = np.empty(values.shape[1:], dtype)
        for cells in dask_internals.block_slices(values.chunks[1:]):
            result[cells] = _through_a_file(values[:, *cells], reduce, most_cells)
        return result
    tiles = tile_sizes(values, most_cells)
    whole = values.rechunk((-1, *tiles), method="p2p" if cuts_chunks else None)
    meta = np.empty((0,) * (values.ndim - 1), dtype)
    return np.asarray(compute(whole.map_blocks(reduce, drop_axis=0, meta=meta))[0])


def _through_a_file(values: da.Array, reduce: Reduce, most_cells: int) -> NDArray[Any]:
    """Reduce values that are cut along the replicates alone, by way of a temporary file."""
    cells = math.prod(values.shape[1:])
    with _scratch() as scratch:
        writes = [delayed(scratch.write)(block) for block in values.to_delayed().ravel()]
        pieces = dask_compute(*writes, scheduler="threads")

        def reduce_from(start: int) -> NDArray[Any]:
            tile = range(start, min(start + most_cells, cells))
            parts = list(map(partial(scratch.read, tile), pieces))
            block = np.empty((len(values), len(tile)), values.dtype)
            return reduce(np.concatenate(parts, out=block, casting="unsafe"))

        tiles = map(delayed(reduce_from), range(0, cells, most_cells))
        return np.concatenate(dask_compute(*tiles, scheduler="threads")).reshape(values.shape[1:])


class _Piece(NamedTuple):
    """Where a block lies in the file, cell after cell."""

    offset: int
    rows: int
    dtype: np.dtype[Any]


class _Scratch:
    """A file of at most `room` bytes, which threads write blocks to and read cells from."""

    def __init__(self, file: IO[bytes], room: float) -> None:
        self._file = file
        self._room = room
        self._lock = threading.Lock()

    def write(self, block: NDArray[Any]) -> _Piece:
        """Append a block, cell after cell, and return where it lies."""
        by_cell = np.ascontiguousarray(_narrowed(block).reshape(len(block), -1).T)
        with self._lock:
            offset = self._file.seek(0, io.SEEK_END)
            if offset + by_cell.nbytes > self._room:
                raise NoRoom
            self._file.write(by_cell.data)
        return _Piece(offset, len(block), by_cell.dtype)

    def read(self, cells: range, piece: _Piece) -> NDArray[Any]:
        """Return some cells of a block that was written, as (replicate, cell)."""
        cell_bytes = piece.rows * piece.dtype.itemsize
        with self._lock:
            self._file.seek(piece.offset + cells.start * cell_bytes)
            content = self._file.read(len(cells) * cell_bytes)
        return np.frombuffer(content, piece.dtype).reshape(len(cells), piece.rows).T


@contextmanager
def _scratch() -> Iterator[_Scratch]:
    """Yield a temporary file, and raise `NoRoom` if there is no folder for it or the disk fills."""
    try:
        folder = tempfile.gettempdir()
    except FileNotFoundError:  # no folder can be written to, as in some containers
        raise NoRoom from None
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            yield _Scratch(file, _SHARE_OF_FREE_SPACE * shutil.disk_usage(folder).free)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise NoRoom from None


def _narrowed(block: NDArray[Any]) -> NDArray[Any]:
    """Return the same values in fewer bytes, if a narrower type can hold them."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in _NARROW_TYPES[block.dtype.kind]:
            narrow = block.astype(dtype)
            if np.array_equal(narrow.astype(block.dtype), block, equal_nan=True):
                return narrow
    return block
