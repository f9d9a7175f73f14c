"""A file with all that some long work needs to go on. Each later state replaces it whole."""

import json
import zlib
from typing import NamedTuple

from gillespie_dask.storage.files import Files
from gillespie_dask.storage.manifest import require_uuid


class Saved(NamedTuple):
    """One saved state of the work."""

    position: tuple[int, ...]  # how far the work is; a greater one is further on
    data: bytes


class StateFile(NamedTuple):
    """The file at `key` in a store, which holds the latest saved state.

    It has three parts: a line of JSON with the store's UUID, the key and the position; the data;
    and a CRC-32.
    """

    files: Files
    uuid: str
    key: str

    def read(self) -> Saved | None:
        """Return the state, or None if it is missing, damaged or copied from another place."""
        return self.parse(self.files.read(self.key))

    def parse(self, content: bytes | None) -> Saved | None:
        """Return the state in these bytes, or None if they are damaged or belong elsewhere."""
        if content is None or len(content) <= 4 or _checksum(content[:-4]) != content[-4:]:
            return None
        header, _, data = content[:-4].partition(b"\n")
        uuid, key, *position = json.loads(header)
        return Saved(tuple(position), data) if (uuid, key) == (self.uuid, self.key) else None

    def write(self, saved: Saved, *, mend: bool = False) -> None:
        """Save a state. One that is already as far on is kept, unless `mend` is set."""
        require_uuid(self.files, self.uuid)
        content = json.dumps([self.uuid, self.key, *saved.position]).encode() + b"\n" + saved.data
        content += _checksum(content)

        def unless_as_far(present: bytes | None) -> bytes | None:
            stored = None if mend else self.parse(present)
            return None if stored and stored.position >= saved.position else content

        self.files.update(self.key, unless_as_far)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
