"""Puts structs back as they were, which is far quicker than laying out new ones."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import Call


class SavedMemory:
    """A copy of all the memory that some calls can write to, from which it can be restored.

    It leaves out what can be reached from the objects `besides`, and the structs of the type
    `caches`, whose contents change no result. If the rest has more than `most_bytes`, the copy is
    given up, and `is_complete` is False.
    """

    def __init__(self, besides: Iterable[object], caches: type[Struct], most_bytes: int) -> None:
        self._caches = caches
        self._room = most_bytes
        self._copies: list[tuple[memoryview, bytes]] = []
        self._seen: dict[int, object] = {}  # by ID; holding them keeps their IDs from being reused
        list(self._new_arrays(besides))

    @property
    def is_complete(self) -> bool:
        """True if all that was added has been copied."""
        return self._room >= 0

    def add(self, *roots: Call | Struct) -> None:
        """Copy the memory that these lead to, but for any that was copied earlier."""
        for array in self._new_arrays(roots):
            self._room -= array.nbytes
            if not self.is_complete:
                return
            view = array.reshape(-1).view(np.uint8).data
            self._copies.append((view, view.tobytes()))

    def restore(self) -> None:
        """Give the memory the bytes that it had when it was added."""
        for view, saved in self._copies:
            view[:] = saved

    def _new_arrays(self, roots: Iterable[object]) -> Iterator[NDArray[Any]]:
        waiting = list(roots)
        while waiting:
            item = waiting.pop()
            if id(item) in self._seen:
                continue
            self._seen[id(item)] = item
            if isinstance(item, Call):
                waiting += item._structs
            elif isinstance(item, Struct) and not isinstance(item, self._caches):
                waiting += [item._memory, *item._targets.values()]
            elif isinstance(item, np.ndarray) and item.size and item.flags.writeable:
                yield item
