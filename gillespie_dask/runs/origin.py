"""Leads from a dataset back to the run that made it, for what has to be computed again.

The attribute `origin` is plain data that lasts through a save: a store's place and UUID, or the
word "memory". What cannot be saved, such as the definition of a run that has no store, lies in the
variables' `encoding`, which xarray passes on through selections and never writes to a file.
"""

import json
import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gillespie_dask.errors import StorageError, StoreError
from gillespie_dask.scheduling.job import InStore
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.local import LocalFiles
from gillespie_dask.storage.manifest import has_uuid, read_manifest
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    import xarray as xr

ORIGIN = "origin"
HISTORIES = "histories"  # the origin of paths that were pieced together from a filter's particles
_IN_MEMORY = "memory"
_RUN = "gillespie_run"  # the key in an encoding
_ROW_LABELS = (REPLICATE, "chain")

# The stores that this process has opened, by UUID. Only these are known with their credentials.
_opened: dict[str, Files] = {}


class _Run:
    """The run behind a dataset. `attrs` are those by which that dataset is recognised."""

    def __init__(self, attrs: dict[str, str], origin: Any, pickled: bytes | None = None) -> None:
        self.attrs = attrs
        self._origin = origin
        self._pickled = pickled

    def origin(self) -> Any | None:
        """Return the origin, unpickled only now because that imports the model's callables."""
        if self._origin is None and self._pickled is not None:
            self._origin = pickle.loads(self._pickled)
        return self._origin

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the run without a store, which may hold credentials and is found by its UUID."""
        if self._pickled is not None or isinstance(self._origin, InStore):
            return _Run, (self.attrs, None, self._pickled)
        try:
            return _Run, (self.attrs, None, pickle.dumps(self._origin))
        except (pickle.PicklingError, AttributeError, TypeError):  # the model has a lambda
            return _Run, (self.attrs, None)


def with_origin(dataset: "xr.Dataset", record: str, origin: Any) -> "xr.Dataset":
    """Make a dataset lead to its store, or to the definition of its run, and return it.

    `record` names the attribute that describes the run, such as "ensemble".
    """
    dataset.attrs[ORIGIN] = _IN_MEMORY
    if isinstance(origin, InStore):
        uuid = origin.manifest.uuid
        dataset.attrs[ORIGIN] = json.dumps({"store": origin.files.name, "uuid": uuid})
        _opened[uuid] = origin.files
    run = _Run({name: dataset.attrs[name] for name in (record, ORIGIN)}, origin)
    # A mask keeps only the coordinates' encodings. Of those the rows' labels are best, since a
    # mean over the rows then does not keep the run in memory.
    labels = [name for name in _ROW_LABELS if name in dataset.coords] or dataset.coords
    for name in (*dataset.data_vars, *labels):
        dataset.variables[name].encoding[_RUN] = run
    return dataset


def origin_in(dataset: "xr.Dataset", record: str) -> Any | None:
    """Return what `with_origin` was given, or None if the dataset has lost its way back.

    Raises:
        StoreError: if the dataset names a store that cannot be found.
    """
    if record not in dataset.attrs:
        return None
    origin = _attached_origin(dataset)
    is_in_store = isinstance(origin, InStore)
    if origin is not None and (not is_in_store or _is_there(origin.files, origin.manifest.uuid)):
        return origin
    if (named := _named_store(dataset)) is None:
        return None
    files = _find_store(*named)
    return InStore(files, read_manifest(files), origin.model if origin else None)


def _attached_origin(dataset: "xr.Dataset") -> Any | None:
    for variable in dataset.variables.values():
        run = variable.encoding.get(_RUN)
        if run and all(dataset.attrs.get(name) == text for name, text in run.attrs.items()):
            return run.origin()
    return None


def _named_store(dataset: "xr.Dataset") -> tuple[str, str] | None:
    """Return the place and the UUID in the attribute, or None if it holds anything else."""
    try:
        named = json.loads(dataset.attrs[ORIGIN])
        return str(named["store"]), str(named["uuid"])
    except (LookupError, TypeError, ValueError, RecursionError):
        return None


def _is_there(files: Files, uuid: str) -> bool:
    """Return True if a store is in this place. A folder that cannot be read counts as none.

    A saved file may name any folder, such as someone else's, while the user has opened a copy.
    """
    try:
        return has_uuid(files, uuid)
    except (StorageError, StoreError, ValueError):  # the last is for text that cannot be a path
        if isinstance(files, LocalFiles):
            return False
        raise


def _find_store(place: str, uuid: str) -> Files:
    """Look in the folder that a file names, and wherever this process has opened that store.

    A file may come from anyone, so it never makes us connect to a server: a URL, or a share such
    as //host/folder, is only followed once the user has opened it.
    """
    is_folder = Path(place).is_absolute() and not place.replace("\\", "/").startswith("//")
    if is_folder and _is_there(folder := LocalFiles(place), uuid):
        return folder
    if uuid in _opened and has_uuid(_opened[uuid], uuid):
        return _opened[uuid]
    if is_folder:
        raise StoreError(
            f"the dataset's store is no longer at {place}: it was deleted, moved or replaced, or "
            f"cannot be read; call gd.open on it or on a copy of it, and then ask again"
        )
    raise StoreError(
        f"the dataset's store is at {place}, and a saved dataset does not connect to that by "
        f"itself; call gd.open on the store, with any storage_options, and then ask again"
    )
