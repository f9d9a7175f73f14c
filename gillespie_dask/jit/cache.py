"""Keeps each unit's machine code on disk for other processes.

An entry is locked while it is compiled, so that processes take turns. It begins with a checksum,
so that a damaged or half-written one is compiled again and never run.
"""

import functools
import hashlib
import marshal
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from gillespie_dask.jit.numba_internals import processor
from gillespie_dask.jit.structs import CHECKED

CACHE_VARIABLE = "GILLESPIE_DASK_CACHE"
_PACKAGE = Path(__file__).parents[1]
_KERNEL_SOURCES = (
    "jit",
    "engines/compiled",
    "reducers",
    "problem",
    "expressions",
    "distributions",
    "projection/kernels",
)
_LONGEST_WAIT_SECONDS = 60  # for another process; after that this one compiles for itself
_DIGEST_BYTES = 32


class Entry:
    """One unit's file in the cache. Its `content` is None if it is missing or damaged."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.content: Any = None
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:_DIGEST_BYTES] == hashlib.sha256(stored[_DIGEST_BYTES:]).digest():
                self.content = marshal.loads(stored[_DIGEST_BYTES:])

    def save(self, content: Any) -> None:
        """Write the content after its checksum, if the disk allows that."""
        stored = marshal.dumps(content)
        with suppress(OSError):  # a full or read-only disk costs only the time to compile
            self._path.write_bytes(hashlib.sha256(stored).digest() + stored)


@contextmanager
def entry(unit: str) -> Iterator[Entry]:
    """Yield a unit's entry, locked against other processes if that is possible."""
    root = Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("gillespie_dask"))
    path = root / _toolchain() / unit
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}.lock", timeout=_LONGEST_WAIT_SECONDS))
        yield Entry(path)


def source_digest(package: Path) -> str:
    """Return a digest of the kernels, and of the packages that they take anything from."""
    digest = hashlib.sha256()
    for folder in _KERNEL_SOURCES:
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


@functools.cache
def _toolchain() -> str:
    """Return a digest of all that machine code depends on, which names a folder of the cache."""
    parts = sys.version, numba.__version__, np.__version__, processor(), CHECKED
    return hashlib.sha256(f"{parts} {source_digest(_PACKAGE)}".encode()).hexdigest()[:16]
