"""A store at an fsspec URL, such as one on S3."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import dask.config
import fsspec
import tenacity

from gillespie_dask.errors import Error, InputError, MissingLibraryError, StorageError
from gillespie_dask.store.files import Revise

T = TypeVar("T")

PATIENCE_SETTING = "gillespie.storage-patience"
_DEFAULT_PATIENCE_SECONDS = 120
_LASTING = (Error, FileNotFoundError, PermissionError, TypeError, ValueError, NotImplementedError)
_USER_INFO = re.compile(r"(?<=://)[^/]*@|\?.*")


class RemoteFiles:
    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self._url, self._options = url, options
        self._patience = float(dask.config.get(PATIENCE_SETTING, _DEFAULT_PATIENCE_SECONDS))

    @property
    def name(self) -> str:
        return _USER_INFO.sub("", self._url).rstrip("/")

    def read(self, key: str) -> bytes | None:
        return self._retry("read", key, _read)

    def write(self, key: str, content: bytes) -> None:
        self._retry("write to", key, lambda system, path: _write(system, path, content))

    def update(self, key: str, revise: Revise) -> None:
        def attempt(system: Any, path: str) -> None:
            # The tag is read first: if the file changes after that, the write fails and is retried.
            try:
                tag = system.info(path).get("ETag") if "s3" in system.protocol else None
                present = system.cat_file(path)
            except FileNotFoundError:
                tag = present = None
            content = revise(present)
            if content is not None:
                condition = {"mode": "create"} if present is None else {"IfMatch": tag}
                _write(system, path, content, **(condition if tag or present is None else {}))

        self._retry("write to", key, attempt)

    def touch(self, key: str) -> None:
        self.write(key, b"")

    def names(self, folder: str) -> Iterator[str]:
        def attempt(system: Any, path: str) -> list[str]:
            try:
                found = system.ls(path, detail=False)
            except FileNotFoundError:
                return []
            return [entry.rstrip("/") for entry in found if entry.strip("/") != path.strip("/")]

        return (entry.rpartition("/")[2] for entry in self._retry("list", folder, attempt))

    def tidy(self) -> None:
        """Objects appear whole, so nothing is ever left over."""

    def _retry(self, action: str, key: str, attempt: Callable[[Any, str], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_random_exponential(multiplier=0.1, max=10),
            stop=tenacity.stop_after_delay(self._patience),
            reraise=True,
        )
        try:
            # A listing cache would hide what other writers have done.
            options = self._options | {"use_listings_cache": False}
            system, root = fsspec.url_to_fs(self._url, **options)
            return retrying(attempt, system, f"{root.rstrip('/')}/{key}".rstrip("/"))
        except Error:
            raise
        except Exception as error:
            kinds = {ImportError: MissingLibraryError, ValueError: InputError}
            kind = next((kinds[base] for base in kinds if isinstance(error, base)), StorageError)
            message = f"cannot {action} the store {self.name}: {type(error).__name__}: {error}"
        # Raised out here so that it keeps no link to an error that may quote a credential.
        raise kind(self._redact(message))

    def _redact(self, message: str) -> str:
        secrets = [
            *_texts(self._options),
            *re.split("[:@?&=]", "".join(_USER_INFO.findall(self._url))),
        ]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) > 3 and secret not in self.name:
                message = message.replace(secret, "***")
        return message


def _may_pass(error: BaseException) -> bool:
    lasting = isinstance(error, _LASTING) or "Credentials" in type(error).__name__
    return isinstance(error, Exception) and not lasting


def _texts(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _texts(value)
        elif isinstance(value, str) and key not in ("endpoint_url", "region_name"):
            yield value


def _read(system: Any, path: str) -> bytes | None:
    try:
        return bytes(system.cat_file(path))
    except FileNotFoundError:
        return None


def _write(system: Any, path: str, content: bytes, **condition: Any) -> None:
    if "s3" not in system.protocol:  # there, making a folder could make a bucket
        system.makedirs(path.rpartition("/")[0], exist_ok=True)
    system.pipe_file(path, content, **condition)
