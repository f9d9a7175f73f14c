"""The version of gillespie_dask, and a digest of its source."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.3.0"


@functools.cache
def build() -> str:
    """Return the version with a digest of the source, since two commits can share a version."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return f"{__version__}+{digest.hexdigest()[:12]}"
