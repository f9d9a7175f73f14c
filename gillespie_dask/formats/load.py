"""`load`: a model file of any format, chosen by its extension."""

import os
from pathlib import Path

from gillespie_dask.errors import InputError, MissingFileError, ModelError, StorageError, suggest
from gillespie_dask.formats.native import read_json, read_yaml
from gillespie_dask.model.model import Model

MAX_FILE_BYTES = 128 * 2**20
_READERS = {".yaml": read_yaml, ".yml": read_yaml, ".json": read_json}


def load(path: str | os.PathLike[str], *, molecules_per_unit: float | None = None) -> Model:
    """Read a model from a file. Nothing in the file is ever executed."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise MissingFileError(f"{path}: no such model file") from None
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}") from None
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(f"{path}: unknown extension {suffix!r}{suggest(suffix, _READERS)}")
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        return _READERS[suffix](content)
    except ModelError as error:
        raise ModelError(f"{path}: {error}", error.place) from None
