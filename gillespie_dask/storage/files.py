"""What a store needs of a file system."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeAlias

from gillespie_dask.errors import InputError, brief

# Given a file's content (None if it is missing), returns the new content (None to leave it).
Revise: TypeAlias = Callable[[bytes | None], bytes | None]

PRIVATE = "gillespie"  # the subgroup that holds all that readers do not see
PATIENCE_SETTING = "gillespie.storage-patience"


class Files(Protocol):
    """The files of one store, each named by a key: its path relative to the store.

    A reader sees a whole file or none.
    """

    @property
    def name(self) -> str:
        """The absolute location, without credentials."""

    def read(self, key: str) -> bytes | None:
        """Return a file's content, or None if it does not exist."""

    def write(self, key: str, content: bytes) -> None:
        """Replace a file. It outlasts a power cut once this returns."""

    def update(self, key: str, revise: Revise) -> None:
        """Write `revise(present content)`, unless it is None, with no other write in between."""

    def touch(self, key: str) -> None:
        """Make an empty file."""

    def names(self, folder: str) -> Iterator[str]:
        """Yield the names in a folder. A folder that does not exist has none."""

    def tidy(self) -> None:
        """Remove what killed writers left behind."""


def patience() -> float:
    """Return how many seconds to wait for a storage that fails, or for a lock."""
    import dask.config
    from dask.utils import parse_timedelta

    value = dask.config.get(PATIENCE_SETTING, 120)
    try:
        return max(0.0, float(parse_timedelta(value)))
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{PATIENCE_SETTING} must be a duration, got {brief(value)}") from None
