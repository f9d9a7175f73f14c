"""Puts structs back as they were, which is far quicker than laying out new ones."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import Call


def memory_of(
    roots: Iterable[object], besides: Iterable[object], caches: type[Struct]
) -> list[NDArray[Any]]:
    """Return all the memory that the calls, structs and arrays among `roots` hold or point to.

    What can be reached from `besides` is left out, and so is what nothing can write to. So are
    the structs of the type `caches`, whose contents change no result.
    """
    seen: set[int] = set()

    def reach(starts: Iterable[object]) -> list[NDArray[Any]]:
        arrays = []
        waiting = list(starts)
        while waiting:
            item = waiting.pop()
            if id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, Call):
                waiting += item._structs
            elif isinstance(item, Struct) and not isinstance(item, caches):
                waiting += [item._memory, *item._targets.values()]
            elif isinstance(item, np.ndarray) and item.size and item.flags.writeable:
                arrays.append(item)
        return arrays

    reach(besides)
    return reach(roots)


class SavedMemory:
    """A copy of some contiguous arrays, from which they can be restored."""

    def __init__(self, arrays: Iterable[NDArray[Any]]) -> None:
        views = [array.reshape(-1).view(np.uint8).data for array in arrays]
        self._copies = [(view, view.tobytes()) for view in views]

    def restore(self) -> None:
        """Give each array the bytes that it had when it was saved."""
        for view, saved in self._copies:
            view[:] = saved
