"""Keeps what one solution has worked out for the next, in a bounded amount of memory.

An entry's key is all that the entry depends on. So what is kept saves time, and changes no number.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

MOST_BYTES = 2**27
_BYTES_PER_ENTRY = 2000  # of Python's own


class _HasBytes(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=_HasBytes)

_entries: OrderedDict[Hashable, Any] = OrderedDict()  # from the one that was used longest ago
_lock = threading.Lock()
_bytes_held = 0


def digest(*arrays: NDArray[Any]) -> bytes:
    """Return a short key that stands for the shapes and the values of some arrays."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(str(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).tobytes())
    return hashed.digest()


def kept(key: Hashable, work: Callable[[], T]) -> T:
    """Return the result of `work`, which is done only if no result is kept under this key."""
    global _bytes_held
    with _lock:
        if key in _entries:
            _entries.move_to_end(key)
            found: T = _entries[key]
            return found
    result = work()
    with _lock:
        if key not in _entries and result.nbytes < MOST_BYTES // 4:
            _entries[key] = result
            _bytes_held += result.nbytes + _BYTES_PER_ENTRY
        while _bytes_held > MOST_BYTES:
            _bytes_held -= _entries.popitem(last=False)[1].nbytes + _BYTES_PER_ENTRY
    return result


def forget() -> None:
    """Drop all that is kept."""
    global _bytes_held
    with _lock:
        _entries.clear()
        _bytes_held = 0
