"""Opens a store with xarray, such that a lost or foreign chunk is an error and never a number."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store

from gillespie_dask import dask_internals
from gillespie_dask.errors import Error, StoreError
from gillespie_dask.storage.arrays import checked_chunk
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.folders import TRUE_NAME, require_distinct_folders
from gillespie_dask.storage.manifest import has_uuid


def open_dataset(files: Files, uuid: str, **options: Any) -> xr.Dataset:
    """Open the published replicates lazily. They can be read while the store has this UUID."""
    store: Any = CheckedReader(files, uuid)
    try:
        dataset: xr.Dataset = xr.open_zarr(store, consolidated=True, zarr_format=3, **options)
    except Error:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise StoreError(
            f"the metadata of the store {files.name} cannot be read ({error}); "
            f"'gillespie-dask verify --repair' mends it"
        ) from error
    require_distinct_folders(files, [str(folder) for folder in dataset.variables])
    dataset = _with_true_names(dataset)
    for name, variable in dataset.data_vars.items():
        stored = np.dtype(variable.encoding["dtype"])
        if stored.kind == "i":  # the fill value of a float is NaN, which is no number anyway
            check = partial(
                _require_filled, np.iinfo(stored).min, f"{name} in the store {files.name}"
            )
            lazy = variable.data
            meta = dask_internals.empty_block(lazy)
            variable.data = lazy.map_blocks(check, meta=meta, name=f"checked-{lazy.name}")
    # Labels are objects, as in memory: xarray has long been unable to save StringDType as netCDF.
    labels = {
        name: (label.dims, label.values.astype(object))
        for name, label in dataset.coords.items()
        if "T" in (label.dtype.kind, np.dtype(label.encoding.get("dtype")).kind)
    }
    return dataset.assign_coords(labels)


def _with_true_names(dataset: xr.Dataset) -> xr.Dataset:
    """Give each array that is stored under another name its own name back."""
    true_names = {
        folder: variable.attrs.pop(TRUE_NAME)
        for folder, variable in dataset.variables.items()
        if TRUE_NAME in variable.attrs
    }
    return dataset.rename(true_names) if true_names else dataset


def _require_filled(fill: int, what: str, block: NDArray[Any]) -> NDArray[Any]:
    """Return a block, or raise if it holds the fill value.

    A chunk from before an extension has a sound checksum, but lacks the later replicates.
    """
    if np.fmin.reduce(block, axis=None, initial=0) == fill:
        raise StoreError(f"{what} lacks replicates; 'gillespie-dask verify --repair' mends it")
    return block


class CheckedReader(Store):
    """A read-only Zarr store that checks each chunk, and the store's UUID, as it reads."""

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, files: Files, uuid: str) -> None:
        super().__init__(read_only=True)
        self.files = files
        self.uuid = uuid
        self._token = uuid4().hex

    def __dask_tokenize__(self) -> str:
        """Return a token that is new at each opening, since the store may have changed."""
        return self._token

    def __eq__(self, other: object) -> bool:
        return other is self

    def __repr__(self) -> str:
        return self.files.name

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if byte_range is not None:
            raise StoreError(f"the store {self} has arrays that gillespie_dask did not write")
        content = await asyncio.to_thread(self._read, key)
        file_name = key.rpartition("/")[2]
        if file_name.partition(".")[0] == "c":  # a chunk, as opposed to metadata
            content = checked_chunk(content, key, self.files.name)
        return None if content is None else prototype.buffer.from_bytes(content)

    def _read(self, key: str) -> bytes | None:
        content = self.files.read(key)
        # Checked after the read, since a new store writes its manifest before any chunk.
        if not has_uuid(self.files, self.uuid):
            raise StoreError(
                f"the store that this dataset was opened from is no longer at {self}: it was "
                f"deleted, moved or replaced, or this machine cannot see it. Open it again"
            )
        return content

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self.files.read, key) is not None

    async def set(self, key: str, value: Buffer) -> None:
        raise StoreError(f"the store {self} is open only for reading")

    async def delete(self, key: str) -> None:
        raise StoreError(f"the store {self} is open only for reading")

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await asyncio.to_thread(lambda: [*self.files.names(prefix)]):
            yield name

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        raise NotImplementedError("consolidated metadata names every array")

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")
