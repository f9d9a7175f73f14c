"""Writes a model to a file of the format that its extension names."""

import os
import shutil
import uuid
from pathlib import Path

from gillespie_dask.errors import InputError, InputTypeError, ModelError, StorageError, brief
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.model.saving.native import write_json, write_yaml
from gillespie_dask.model.saving.savable import Savable
from gillespie_dask.model.saving.sbml.writer import write_sbml

MAX_FILE_BYTES = 128 * 2**20  # of a model file, to save or to load
_WRITERS = {
    ".yaml": write_yaml,
    ".yml": write_yaml,
    ".json": write_json,
    ".xml": write_sbml,
    ".sbml": write_sbml,
}


def save(model: Savable, path: str | os.PathLike[str]) -> None:
    """Write a model to a file, in the format that the path's extension names."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"a model is saved to a path, got {brief(path)}")
    path = Path(path).expanduser()
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(
            f"{path}: cannot write the extension {path.suffix!r}; choose from {', '.join(_WRITERS)}"
        )
    try:
        _refuse_callables(model)
        content = write(model)
    except ModelError as error:
        raise ModelError(f"{path}: {error}", error.place) from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: the file would be larger than the {MAX_FILE_BYTES // 2**20} MiB that can "
            f"be loaded again"
        )
    try:
        _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None


def _refuse_callables(model: Savable) -> None:
    network = model.network
    if network.callbacks:
        reactions = [
            name
            for name, reaction in network.reactions.items()
            if not isinstance(reaction.propensity, Expr)
        ]
        what = f"the propensity of {reactions[0]}" if reactions else "an invariant"
        raise ModelError(
            f"{what} is a Python callable, which no file can hold; write it as an expression"
        )


def _replace(path: Path, content: bytes) -> None:
    """Replace a file. Whatever fails, it holds either all of its old content or all of the new."""
    staged = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with staged.open("xb") as file:
            if path.is_file():
                path.open("ab").close()  # raises if the file is write-protected
                shutil.copymode(path, staged)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
