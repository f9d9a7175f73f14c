"""The manifest, which says what a store holds, and the inputs that it points to."""

import gzip
import hashlib
import io
import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import MissingFileError, StoreError
from gillespie_dask.storage import format_1
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Chunks

FORMAT_VERSION = 3
_KEY = f"{PRIVATE}/zarr.json"
_INPUTS = f"{PRIVATE}/inputs"


class Definition(NamedTuple):
    """A job as data: all that a store needs to compute it again, but for callables."""

    replicates: int
    options: dict[str, Any]  # small, and JSON
    model: dict[str, Any]
    arrays: dict[str, NDArray[Any]]  # whatever may be large
    provenance: dict[str, Any]  # what computed it first; it defines nothing


class Manifest(NamedTuple):
    """A store's identity, its layout and its job, with the large inputs named by their files."""

    uuid: str
    kind: str
    grid: Grid
    chunks: Chunks  # empty in format 1
    options: dict[str, Any]
    model: str  # the name of the model's file, which is a digest of its content
    arrays: dict[str, str]  # the file of each array of the definition, named likewise
    provenance: dict[str, Any]
    format_version: int = FORMAT_VERSION

    def encode(self) -> bytes:
        """Return the manifest as the `zarr.json` of the private group, with a checksum."""
        fields = self._asdict() | {"grid": self.grid._asdict()}
        if self.format_version == 1:
            fields = format_1.to_disk(fields)
        attributes = fields | {"checksum": _checksum(fields)}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        return json.dumps(group, indent=1).encode()


def find_manifest(files: Files) -> Manifest | None:
    """Return the manifest, or None if the place is empty or its store is still being created."""
    content = files.read(_KEY)
    if content is None and not _is_vacant(files):
        content = files.read(_KEY)  # another client may have just created it
        if content is None:
            raise StoreError(
                f"{files.name} is not empty and is no gillespie_dask store, so it is left "
                f"untouched; choose a new or empty folder"
            )
    return None if content is None else _decode(content, files.name)


def read_manifest(files: Files) -> Manifest:
    """Return the manifest, or raise `MissingFileError` if there is no store."""
    manifest = find_manifest(files)
    if manifest is None:
        raise MissingFileError(f"there is no store at {files.name}")
    return manifest


def has_uuid(files: Files, uuid: str) -> bool:
    """Return True if the store with this UUID is still in its place."""
    content = files.read(_KEY)
    return content is not None and _decode(content, files.name).uuid == uuid


def require_uuid(files: Files, uuid: str) -> None:
    """Raise `MissingFileError` unless the store with this UUID is still in its place."""
    if not has_uuid(files, uuid):
        raise MissingFileError(f"the store that this run began with is not at {files.name}")


def swap_manifest(files: Files, old: Manifest | None, new: Manifest) -> None:
    """Write `new`, unless another client has changed the manifest since `old` was read."""

    def revise(present: bytes | None) -> bytes | None:
        current = None if present is None else _decode(present, files.name)
        return new.encode() if current == old else None

    files.update(_KEY, revise)


def load_definition(files: Files, manifest: Manifest) -> Definition:
    """Read the model and the arrays that a manifest names, and return the job's definition."""
    model = _load_input(files, manifest.model)
    arrays = {name: _load_input(files, file) for name, file in manifest.arrays.items()}
    return Definition(manifest.grid.sizes[-1], manifest.options, model, arrays, manifest.provenance)


def save_arrays(files: Files, arrays: Mapping[str, NDArray[Any]]) -> dict[str, str]:
    """Store each array as an input, and return the name of its file."""
    return {name: save_input(files, array) for name, array in arrays.items()}


def save_input(files: Files, value: Mapping[str, Any] | NDArray[Any]) -> str:
    """Store JSON data or an array under a digest of its content, and return that name."""
    if isinstance(value, np.ndarray):
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        content = buffer.getvalue()
        suffix = "npy"
    else:
        content = json.dumps(value, indent=1).encode()
        suffix = "json"
        if len(content) > 2**20:
            content = gzip.compress(content, 1, mtime=0)
            suffix = "json.gz"
    name = f"{hashlib.sha256(content).hexdigest()}.{suffix}"
    files.write(f"{_INPUTS}/{name}", content)
    return name


def _load_input(files: Files, name: str) -> Any:
    digest, _, suffix = name.partition(".")
    is_plain_name = digest.isalnum() and "/" not in name  # so it cannot lead out of the store
    content = files.read(f"{_INPUTS}/{name}") if is_plain_name else None
    if content is None or hashlib.sha256(content).hexdigest() != digest:
        raise StoreError(f"the store {files.name} is damaged: {_INPUTS}/{name} is lost or changed")
    if suffix == "npy":
        return np.load(io.BytesIO(content), allow_pickle=False)
    return json.loads(gzip.decompress(content) if suffix.endswith("gz") else content)


def _is_vacant(files: Files) -> bool:
    """Return True if the place holds no more than what is written before a manifest."""
    if set(files.names("")) - {PRIVATE, ".DS_Store"}:
        return False
    return set(files.names(PRIVATE)) <= {"inputs", "scratch"}


def _decode(content: bytes, store: str) -> Manifest:
    try:
        fields = json.loads(content)["attributes"]
        version = fields["format_version"]
        if version > FORMAT_VERSION:
            raise StoreError(
                f"the store {store} has format {version}, and this gillespie_dask reads formats "
                f"up to {FORMAT_VERSION}; upgrade gillespie_dask"
            )
        if fields.pop("checksum") == _checksum(fields):
            if version == 1:
                fields = format_1.from_disk(fields)
            fields["chunks"] = {path: tuple(shape) for path, shape in fields["chunks"].items()}
            fields["grid"] = Grid(tuple(fields["grid"]["sizes"]), tuple(fields["grid"]["shard"]))
            return Manifest(*(fields[name] for name in Manifest._fields))
    except StoreError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise StoreError(f"the store {store} has a damaged manifest ({_KEY})")


def _checksum(fields: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())
