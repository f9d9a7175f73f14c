"""Gives each array of a store a folder that every file system can hold and tell from the others.

macOS and Windows take `k` and `K` for one name, and Windows keeps names such as `aux` for devices.
Such an array is stored under another name, and an attribute gives its own name back to `gd.open`.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping

from gillespie_dask.errors import StoreError
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.storage.schema import Coordinate, Schema

TRUE_NAME = "name_in_results"  # the attribute of an array whose folder has another name

_REFUSED_BY_WINDOWS = re.compile(r"(aux|con|nul|prn|com\d|lpt\d)(\..*)?|.*\.", re.IGNORECASE)


def in_portable_folders(schema: Schema, existing: Collection[str] | None = None) -> Schema:
    """Return the schema as it is stored.

    `existing` has the arrays' paths in a store that exists, which keeps the folders that it has.
    """
    folders = _substitutes([array.name for array in schema.arrays if not array.private])
    if existing is not None:
        folders = {name: folder for name, folder in folders.items() if folder in existing}
    if not folders:
        return schema
    attrs = dict(schema.attrs)
    if "coordinates" in attrs:
        names = attrs["coordinates"].split()
        attrs["coordinates"] = " ".join(folders.get(name, name) for name in names)
    return Schema(
        tuple(_in_its_folder(array, folders) for array in schema.results),
        tuple(
            Coordinate(_in_its_folder(array, folders), values)
            for array, values in schema.coordinates
        ),
        attrs,
    )


def require_distinct_folders(files: Files, paths: Collection[str]) -> None:
    """Refuse a store of an earlier format in which two arrays have landed in one folder."""
    seen: dict[str, str] = {}
    for path in paths:
        other = seen.setdefault(_folded(path), path)
        if other != path and files.read(f"{PRIVATE.upper()}/zarr.json"):
            raise StoreError(
                f"the store {files.name} is of an earlier format, with the folders {other} and "
                f"{path}, which its file system cannot tell apart; run it again into a new store"
            )


def _substitutes(names: list[str]) -> dict[str, str]:
    """Return a folder for each name that is unfit to be one. Stores depend on these rules."""
    kept = {PRIVATE, "zarr.json"}
    taken = kept | {_folded(name) for name in names}
    folders = {}
    # Names in lower case come first, so that the outputs, such as `counts`, keep their folders.
    for name in sorted(names, key=lambda name: (name != _folded(name), name)):
        if _folded(name) not in kept and not _REFUSED_BY_WINDOWS.fullmatch(name):
            kept.add(_folded(name))
            continue
        folder = name.replace(".", "_") + "_"
        while _folded(folder) in taken:
            folder += "_"
        taken.add(_folded(folder))
        folders[name] = folder
    return folders


def _folded(name: str) -> str:
    """Return the same text for all the names that a file system may take for one."""
    return unicodedata.normalize("NFD", name.upper().casefold())


def _in_its_folder(array: Array, folders: Mapping[str, str]) -> Array:
    array = array._replace(dims=tuple(folders.get(dim, dim) for dim in array.dims))
    if array.private or array.name not in folders:
        return array
    return array._replace(folder=folders[array.name], attrs=array.attrs | {TRUE_NAME: array.name})
