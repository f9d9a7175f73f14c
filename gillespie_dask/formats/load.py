"""`load`: a model file of any format, chosen by its extension."""

import numbers
import os
import sys
from pathlib import Path

from gillespie_dask.errors import (
    InputError,
    InputTypeError,
    MissingFileError,
    ModelError,
    StorageError,
    brief,
    suggest,
)
from gillespie_dask.formats.antimony import read_antimony
from gillespie_dask.formats.bionetgen.reader import read_net
from gillespie_dask.formats.native import read_json, read_yaml
from gillespie_dask.formats.sbml.reader import read_sbml
from gillespie_dask.model.model import Model

MAX_FILE_BYTES = 128 * 2**20
_NATIVE = {".yaml": read_yaml, ".yml": read_yaml, ".json": read_json}
_IMPORTERS = {
    ".xml": read_sbml,
    ".sbml": read_sbml,
    ".ant": read_antimony,
    ".antimony": read_antimony,
    ".txt": read_antimony,
    ".net": read_net,
}


def load(path: str | os.PathLike[str], *, molecules_per_unit: float | None = None) -> Model:
    """Read a model from a file. Nothing in the file is ever executed.

    Args:
        path: a native model (`.yaml`, `.yml`, `.json`), SBML (`.xml`, `.sbml`), Antimony (`.ant`,
            `.antimony`, `.txt`) or a BioNetGen network (`.net`).
        molecules_per_unit: for an imported model whose amounts are not counts, the number of
            molecules in one unit of amount. It scales the amounts and the rate laws.
    """
    path = Path(path).expanduser()
    scale = None if molecules_per_unit is None else _checked_scale(molecules_per_unit)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise MissingFileError(f"{path}: no such model file") from None
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}") from None
    suffix = path.suffix.lower()
    if suffix == ".bngl":
        raise InputError(f"{path}: BNGL holds rules; load the .net that generate_network writes")
    if suffix not in _NATIVE and suffix not in _IMPORTERS:
        hint = suggest(suffix, [*_NATIVE, *_IMPORTERS])
        raise InputError(f"{path}: unknown extension {suffix!r}{hint}")
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    if suffix in _NATIVE and scale is not None:
        raise InputError(f"{path}: a native model is in counts, so it takes no molecules_per_unit")
    try:
        return _NATIVE[suffix](content) if suffix in _NATIVE else _IMPORTERS[suffix](content, scale)
    except ModelError as error:
        raise ModelError(f"{path}: {error}", error.place) from None


def _checked_scale(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"molecules_per_unit must be a number, got {brief(value)}")
    if value <= 0 or not value <= sys.float_info.max:
        raise InputError(f"molecules_per_unit must be positive and finite, got {brief(value)}")
    return float(value)
