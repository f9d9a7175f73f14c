"""A store at an fsspec URL, such as one on S3, and which of its failures are worth another try."""

import functools
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from typing import Any, TypeVar

import fsspec
import tenacity
from packaging.version import Version

from gillespie_dask.errors import Error, InputError, MissingLibraryError, StorageError
from gillespie_dask.storage.files import Revise, patience

T = TypeVar("T")

_QUIET_SECONDS = 5  # trouble that passes sooner is not worth a warning
_USER_INFO = re.compile(r"(?<=://)(?:[^/:]*:.*|[^/]*)@|\?.*")  # a password may hold a slash
# In these URLs, a lone word before the @ is a container or a login, and no token.
_PUBLIC_USER = re.compile(r"(?:abfss?|az|wasbs?|s?ftp|ssh|smb|(?:web)?hdfs)://[^/:@?]*@")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# botocore's own retries would multiply ours, and a read in several ranges could span two versions.
_S3_DEFAULTS = {"config_kwargs": {"retries": {"max_attempts": 0}}, "max_concurrency": 1}
_LEAST_BOTOCORE = "1.35.69"  # the first that sends If-Match with a write
_LARGEST_PUT = 5 * 2**30
_log = logging.getLogger("gillespie_dask")

_PERMANENT_TYPES = (
    *(Error, FileNotFoundError, PermissionError, NotImplementedError),
    *(ImportError, AttributeError, LookupError, TypeError, ValueError),
)
# The cloud libraries are optional, so their errors are known by name. Absent or refused credentials
# are permanent. botocore's CredentialRetrievalError, a provider that did not answer, is transient.
_PERMANENT_NAMES = re.compile(
    "Credentials|UnknownCredential|CredentialUnavailable|ClientAuthentication|Token.*Error"
    "|ParamValidation|ProfileNotFound"
)
# Timed out; lost a race with another writer (two codes); throttled; cancelled.
_TRANSIENT_STATUSES = (408, 409, 412, 429, 499)
_NOT_IMPLEMENTED = 501
# S3 answers with 400 to an upload that was slow or was damaged on the way, and to some throttling.
_TRANSIENT_S3_CODES = re.compile("RequestTimeout|IncompleteBody|BadDigest|SHA256Mismatch|Throttl")


class RemoteFiles:
    """The `Files` at a URL. Transient failures are retried, and no message shows a secret."""

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self._url = url
        self._options = options
        self._patience = patience()
        self._is_s3 = url.startswith(("s3://", "s3a://"))
        if "::" in url.partition("://")[0]:
            raise InputError("a store cannot be at a chained URL: a cache would hide other writers")
        if self._is_s3 and _USER_INFO.search(url):
            raise InputError(
                "an s3:// URL takes no credentials or query; "
                "put them in the environment, or in storage_options"
            )

    @property
    def name(self) -> str:
        bare = _USER_INFO.sub("", self._url).rstrip("/")
        public = _PUBLIC_USER.match(self._url)
        return public[0] + bare.partition("://")[2] if public else bare

    def read(self, key: str) -> bytes | None:
        return self._retry("read", key, _read)

    def write(self, key: str, content: bytes) -> None:
        self._retry("write to", key, lambda system, path: _write(system, path, content))

    def update(self, key: str, revise: Revise) -> None:
        def attempt(system: Any, path: str) -> None:
            if self._is_s3:
                _require_conditional_writes()
            # The tag is read first: if the file changes after that, the write fails and is retried.
            try:
                tag = system.info(path).get("ETag") if self._is_s3 else None
                present = system.cat_file(path)
            except FileNotFoundError:
                tag = present = None
            content = revise(present)
            if content is None:
                return
            if present is None:
                _write(system, path, content, mode="create")
            elif tag:  # in one request, because s3fs drops If-Match from an upload in parts
                _write(system, path, content, IfMatch=tag, chunksize=_LARGEST_PUT)
            else:
                _write(system, path, content)

        self._retry("write to", key, attempt)

    def touch(self, key: str) -> None:
        self.write(key, b"")

    def names(self, folder: str) -> Iterator[str]:
        def attempt(system: Any, path: str) -> list[str]:
            try:
                entries = system.ls(path, detail=False)
            except FileNotFoundError:
                return []
            return [entry.rstrip("/") for entry in entries if entry.strip("/") != path.strip("/")]

        return (entry.rpartition("/")[2] for entry in self._retry("list", folder, attempt))

    def tidy(self) -> None:
        """Do nothing: objects appear whole, so nothing is ever left over."""

    def _locate(self, key: str) -> tuple[Any, str]:
        """Return the file system and the path. This may fetch credentials, and so may fail."""
        # A listing cache would hide what other writers have done.
        options = self._options | {"use_listings_cache": False}
        if self._is_s3:
            options = _S3_DEFAULTS | fsspec.config.conf.get("s3", {}) | options
        system, root = fsspec.url_to_fs(self._url, **options)
        return system, f"{root.rstrip('/')}/{key}".rstrip("/")

    def _retry(self, action: str, key: str, attempt: Callable[[Any, str], T]) -> T:
        """Call `attempt(file system, path)` until it works, fails for good or runs out of time."""

        def describe(error: BaseException | None) -> str:
            cause = self._redact(f"{type(error).__name__}: {error}")
            return f"cannot {action} the store {self.name}: {cause}"

        warned = False

        def warn(state: tenacity.RetryCallState) -> None:
            nonlocal warned
            if state.outcome and not warned and (state.seconds_since_start or 0) > _QUIET_SECONDS:
                warned = True
                trouble = describe(state.outcome.exception())
                _log.warning("%s; trying again for up to %g s", trouble, self._patience)

        retrying = tenacity.Retrying(
            before_sleep=warn,
            retry=tenacity.retry_if_exception(_is_transient),
            wait=tenacity.wait_random_exponential(multiplier=0.1, max=10),
            stop=tenacity.stop_after_delay(self._patience),
            reraise=True,
        )
        try:
            return retrying(lambda: attempt(*self._locate(key)))
        except Error:
            raise
        except Exception as error:
            kinds = {ImportError: MissingLibraryError, ValueError: InputError}
            kind = next((kinds[base] for base in kinds if isinstance(error, base)), StorageError)
            tries = retrying.statistics.get("attempt_number", 1)
            message = describe(error) + (f" (tried {tries} times)" if tries > 1 else "")
        # Raised out here so that it keeps no link to an error that may quote a credential.
        raise kind(message)

    def _redact(self, message: str) -> str:
        """Replace every credential in a message by asterisks."""
        secrets = [*_secrets_in(self._options), *_secrets_in_url(self._url)]
        secrets += [os.environ.get(name, "") for name in _SECRET_VARIABLES]
        for secret in sorted(map(str.strip, secrets), key=len, reverse=True):
            if len(secret) > 3 and secret not in self.name:
                message = message.replace(secret, "***")
        return message


@functools.cache
def _require_conditional_writes() -> None:
    """Refuse an old botocore, since s3fs silently drops the arguments that it does not know."""
    installed = version("botocore")
    if Version(installed) < Version(_LEAST_BOTOCORE):
        raise MissingLibraryError(
            f"writing a store on S3 safely needs botocore {_LEAST_BOTOCORE} or later, and this is "
            f"{installed}; run: pip install --upgrade 'gillespie-dask[s3]'"
        )


def _secrets_in(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif isinstance(value, str) and key != "region_name":
            yield from _secrets_in_url(value) if key == "endpoint_url" else [value]


def _secrets_in_url(url: str) -> list[str]:
    return re.split("[:@?&=]", "".join(_USER_INFO.findall(url)))


def _read(system: Any, path: str) -> bytes | None:
    try:
        return bytes(system.cat_file(path))
    except FileNotFoundError:
        return None


def _write(system: Any, path: str, content: bytes, **condition: Any) -> None:
    if "s3" not in system.protocol:  # there, making a folder could make a bucket
        system.makedirs(path.rpartition("/")[0], exist_ok=True)
    system.pipe_file(path, content, **condition)


def _is_transient(error: BaseException) -> bool:
    """Return True if a failure may pass, and so is worth another try."""
    if not isinstance(error, Exception) or isinstance(error, _PERMANENT_TYPES):
        return False
    if _PERMANENT_NAMES.search(type(error).__name__):
        return False
    # fsspec's file systems raise the library's own error, or an OSError that it caused.
    return not any(map(_is_refusal, filter(None, (error, error.__cause__))))


def _is_refusal(error: BaseException) -> bool:
    """Return True if the server answered, and would answer the same again."""
    status = _http_status(error)
    if status is None or status in _TRANSIENT_STATUSES or _TRANSIENT_S3_CODES.search(str(error)):
        return False
    return 400 <= status < 500 or status == _NOT_IMPLEMENTED


def _http_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    candidates = (
        isinstance(response, dict) and response.get("ResponseMetadata", {}).get("HTTPStatusCode"),
        getattr(error, "status_code", None),  # Azure
        getattr(error, "status", None) or getattr(error, "code", None),  # aiohttp, gcsfs
        str(error).startswith("Forbidden: ") and 403,  # gcsfs keeps only this word
    )
    return next((status for status in candidates if status and isinstance(status, int)), None)
