"""A store in a folder."""

import os
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gillespie_dask.errors import StorageError
from gillespie_dask.store.files import PRIVATE, Revise, patience

_LOCKS = 256  # keys share this many, so that a store does not need a lock file for each chunk
_ABANDONED_AFTER_SECONDS = 3600


class LocalFiles:
    def __init__(self, path: str) -> None:
        # Absolute, because a worker may have another working directory.
        self.root = Path(path).expanduser().absolute()
        self.scratch = self.root / PRIVATE / "scratch"
        self._patience = patience()

    @property
    def name(self) -> str:
        return str(self.root)

    def read(self, key: str) -> bytes | None:
        with self._reporting("read"), suppress(FileNotFoundError, NotADirectoryError):
            return (self.root / key).read_bytes()
        return None

    def write(self, key: str, content: bytes) -> None:
        with self._reporting("write to"), self._staged(key, content) as staged, self._lock(key):
            staged.replace(self.root / key)

    def update(self, key: str, revise: Revise) -> None:
        with self._reporting("write to"), self._lock(key):
            content = revise(self.read(key))
            if content is not None:
                with self._staged(key, content) as staged:
                    staged.replace(self.root / key)

    def touch(self, key: str) -> None:
        with self._reporting("write to"):
            _make_folder((self.root / key).parent)
            (self.root / key).touch()

    def names(self, folder: str) -> Iterator[str]:
        path = self.root / folder
        with self._reporting("list"), suppress(FileNotFoundError), os.scandir(path) as entries:
            yield from (entry.name for entry in entries)

    def tidy(self) -> None:
        for path in self.scratch.glob("*.partial"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    path.unlink()

    @contextmanager
    def _lock(self, key: str) -> Iterator[None]:
        _make_folder(self.scratch)
        path = self.scratch / f"{zlib.crc32(key.encode()) % _LOCKS}.lock"
        try:
            with FileLock(path).acquire(self._patience, poll_interval=0.002):
                yield
        except Timeout:
            raise StorageError(
                f"cannot write to the store {self.name}: {path.relative_to(self.root)} has been "
                f"locked for {self._patience:g} s. End the suspended process that holds it, or "
                f"delete the file if nothing is writing to the store"
            ) from None
        except NotImplementedError:
            raise StorageError(
                f"cannot write to the store {self.name}: its file system has no locks "
                f"(on Lustre, mount it with -o flock)"
            ) from None

    @contextmanager
    def _staged(self, key: str, content: bytes) -> Iterator[Path]:
        folder, staged = (self.root / key).parent, self.scratch / f"{uuid.uuid4().hex}.partial"
        _make_folder(self.scratch)
        _make_folder(folder)
        try:
            with staged.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield staged
        finally:
            staged.unlink(missing_ok=True)
        _sync(folder)

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except StorageError:
            raise
        except OSError as error:
            cause = error.strerror or error
            raise StorageError(f"cannot {action} the store {self.name}: {cause}") from error


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    """A new name is only on disk once its folder is. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
