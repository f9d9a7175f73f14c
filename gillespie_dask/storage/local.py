"""A store in a folder."""

import errno
import os
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import tenacity
from filelock import FileLock, Timeout

from gillespie_dask.errors import StorageError
from gillespie_dask.storage.files import PRIVATE, Revise, patience

T = TypeVar("T")

_LOCKS = 256  # keys share this many, so that a store does not need a lock file for each chunk
_ABANDONED_AFTER_SECONDS = 3600
_IN_USE_SECONDS = 10  # readers and virus scanners let go of a file well within this
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)


class LocalFiles:
    """The `Files` of a folder. A file is written in a scratch folder, then renamed into place."""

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
            return _once_free((self.root / key).read_bytes)
        return None

    def write(self, key: str, content: bytes) -> None:
        with self._reporting("write to"), self._staged(key, content) as staged, self._lock(key):
            _once_free(lambda: staged.replace(self.root / key))

    def update(self, key: str, revise: Revise) -> None:
        with self._reporting("write to"), self._lock(key):
            content = revise(self.read(key))
            if content is not None:
                with self._staged(key, content) as staged:
                    _once_free(lambda: staged.replace(self.root / key))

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
        # A soft lock is a file that a killed holder would leave behind, to block every resume.
        lock = FileLock(path, fallback_to_soft=False)
        try:
            acquired = lock.acquire(self._patience, poll_interval=0.002)
        except Timeout:
            raise StorageError(
                f"cannot write to the store {self.name}: {path.relative_to(self.root)} has been "
                f"locked for {self._patience:g} s. End the suspended process that holds it, or "
                f"delete the file if nothing is writing to the store"
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            raise StorageError(
                f"cannot write to the store {self.name}: its file system has no locks "
                f"(on Lustre, mount it with -o flock)"
            ) from None
        with acquired:
            yield

    @contextmanager
    def _staged(self, key: str, content: bytes) -> Iterator[Path]:
        """Yield a scratch file with this content, for the caller to rename to `key`."""
        folder = (self.root / key).parent
        staged = self.scratch / f"{uuid.uuid4().hex}.partial"
        _make_folder(self.scratch)
        _make_folder(folder)
        try:
            with staged.open("xb") as file:
                file.write(content)
                file.flush()
                _flush_to_disk(file.fileno())
            yield staged
        finally:
            staged.unlink(missing_ok=True)
        _sync(folder)

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        """Turn an `OSError` into a `StorageError` that names the store and the action."""
        try:
            yield
        except StorageError:
            raise
        except OSError as error:
            cause = error.strerror or error
            raise StorageError(f"cannot {action} the store {self.name}: {cause}") from error


def _once_free(action: Callable[[], T]) -> T:
    """Do an action, and on Windows try again while its file is in use.

    Windows denies replacing a file that is being read, and reading one that is being replaced.
    """
    if sys.platform == "win32":
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PermissionError),
            wait=tenacity.wait_random_exponential(multiplier=0.002, max=0.5),
            stop=tenacity.stop_after_delay(_IN_USE_SECONDS),
            reraise=True,
        )(action)
    return action()


def _flush_to_disk(descriptor: int) -> None:
    if sys.platform == "darwin":  # there, fsync leaves the data in the drive's own cache
        import fcntl

        with suppress(OSError):  # network file systems have only fsync
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    """Flush a folder, which puts its new names on disk. Windows cannot open a folder to do so."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _flush_to_disk(descriptor)
        finally:
            os.close(descriptor)
