"""Chooses the file system of a store from its path or URL."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from gillespie_dask.errors import InputTypeError, brief
from gillespie_dask.storage.files import Files

Location: TypeAlias = str | os.PathLike[str]
Options: TypeAlias = Mapping[str, Any] | None


def files_at(location: Location, options: Options = None) -> Files:
    """Return the files of the store at a path or a URL. `options` go to fsspec."""
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise InputTypeError(f"a store is a path or a URL, got {brief(location)}")
    if not isinstance(options, Mapping | None):  # its value may be a secret, so it is not shown
        raise InputTypeError(f"storage_options must be a dict, got a {type(options).__name__}")
    text = os.fspath(location)
    if text.startswith(("file://", "local://")):
        from fsspec.core import strip_protocol  # knows of Windows' drive letters

        text = strip_protocol(text)
    if "://" in text:
        from gillespie_dask.storage.remote import RemoteFiles

        return RemoteFiles(text, dict(options or {}))
    from gillespie_dask.storage.local import LocalFiles

    return LocalFiles(text)
