"""The commit protocol of a summary: replace one file by a later state, and then show that state.

Nothing is ever added to what a store holds. A client writes all that it has, and only over what is
not further on, so no row can be counted twice, whoever else writes and whenever a writer dies.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numcodecs import Zstd
from numpy.typing import NDArray

from gillespie_dask.errors import StoreError
from gillespie_dask.storage.commit import ROOT_KEY, root_metadata
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.storage.manifest import require_uuid
from gillespie_dask.storage.schema import Schema
from gillespie_dask.storage.state_file import Saved, StateFile

STATE_KEY = f"{PRIVATE}/state"
SHOWN_KEY = f"{PRIVATE}/shown"


class Position(NamedTuple):
    """How far a state is. A greater one is further on."""

    replicates: int = 0  # finished at every sweep point
    paths_ahead: int = 0  # finished beyond those, at only some sweep points
    shards_ahead: int = 0  # the shards that hold those paths


class SummaryFiles(NamedTuple):
    """Commits, publishes and reads the state of a summary's store."""

    files: Files
    uuid: str

    def load(self) -> Any:
        """Return the state's JSON data, or None before the first commit."""
        packed = self._read()[1]
        return None if packed is None else json.loads(Zstd().decode(packed))

    def position(self) -> Position:
        """Return how far the committed state is."""
        return self._read()[0]

    def shown(self) -> int | None:
        """Return how many replicates every public array has reached, or None until all exist."""
        return _number_in(self.files.read(SHOWN_KEY))

    def commit(self, position: Position, data: Any, *, mend: bool = False) -> None:
        """Save JSON data as the state. One that is as far on is kept, unless `mend` is set."""
        packed = Zstd(1).encode(json.dumps(data, separators=(",", ":")).encode())
        self._state.write(Saved(position, packed), mend=mend)

    def show(
        self,
        schema: Schema,
        arrays: Mapping[str, NDArray[Any]],
        replicates_in: Callable[[NDArray[Any]], int],
        *,
        mend: bool = False,
    ) -> None:
        """Publish a committed state. An array is one chunk, so a reader sees all of one state."""
        require_uuid(self.files, self.uuid)
        files = self.files
        replicates = replicates_in(next(iter(arrays.values())))
        for array in schema.results:
            values = arrays[array.name].reshape(array.shape)
            array.replace(
                files, values, lambda stored: not mend and replicates_in(stored) > replicates
            )
        if mend or self.shown() is None:
            for array, labels in schema.coordinates:
                array.write(files, (0,) * len(array.dims), labels(slice(None)))
            for array in schema.arrays:
                files.write(f"{array.path}/{ROOT_KEY}", _as_json(array.metadata(0)))
        root = _as_json(root_metadata(schema, 0))  # an extension can change its attributes
        files.update(ROOT_KEY, lambda present: None if present == root else root)

        def unless_more(present: bytes | None) -> bytes | None:
            is_more = not mend and (_number_in(present) or 0) > replicates
            return None if is_more else b"%d" % replicates

        files.update(SHOWN_KEY, unless_more)

    @property
    def _state(self) -> StateFile:
        return StateFile(self.files, self.uuid, STATE_KEY)

    def _read(self) -> tuple[Position, bytes | None]:
        shown = self.shown() or 0  # first, so that it cannot be ahead of the state
        content = self.files.read(STATE_KEY)
        if content is None and not shown:
            return Position(), None
        saved = self._state.parse(content)
        if saved is None or Position(*saved.position).replicates < shown:
            raise StoreError(
                f"{STATE_KEY} is missing or damaged; "
                f"'gillespie-dask verify --repair' mends the store {self.files.name}"
            )
        return Position(*saved.position), saved.data


def _number_in(content: bytes | None) -> int | None:
    return int(content) if content and content.isdigit() and len(content) < 20 else None


def _as_json(metadata: Mapping[str, Any]) -> bytes:
    return json.dumps(metadata, indent=1).encode()
