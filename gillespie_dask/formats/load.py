"""`load` and `loads`: a model of any format, from a file or from text."""

import os
import re
from collections.abc import Callable, Mapping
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
from gillespie_dask.formats.antimony.reader import read_antimony
from gillespie_dask.formats.archive import archive_of, read_archive
from gillespie_dask.formats.bionetgen.reader import read_net
from gillespie_dask.formats.native import read_json, read_yaml
from gillespie_dask.formats.options import ImportOptions
from gillespie_dask.formats.sbml.original import original_in
from gillespie_dask.formats.sbml.reader import read_sbml
from gillespie_dask.model.model import Model
from gillespie_dask.model.saving.save import MAX_FILE_BYTES
from gillespie_dask.model.tables.folder import NO_FOLDER, Folder

_NATIVE = {"yaml": read_yaml, "json": read_json}
_IMPORTERS: dict[str, Callable[[str, ImportOptions], Model]] = {
    "sbml": read_sbml,
    "antimony": read_antimony,
    "net": read_net,
}
_FORMATS = {
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "json",
    ".xml": "sbml",
    ".sbml": "sbml",
    ".ant": "antimony",
    ".antimony": "antimony",
    ".txt": "antimony",
    ".net": "net",
}


def load(
    path: str | os.PathLike[str],
    *,
    molecules_per_unit: float | None = None,
    round_to_zero: bool = False,
    split: Mapping[str, bool] | None = None,
    ignore_sizes: bool | None = None,
) -> Model:
    """Read a model from a file. Nothing in the file is ever executed.

    Args:
        path: The file, whose suffix tells its format. It may be a native model (`.yaml`, `.yml`,
            `.json`), SBML (`.xml`, `.sbml`), Antimony (`.ant`, `.antimony`, `.txt`), a BioNetGen
            network (`.net`) or a COMBINE archive (`.omex`).
        molecules_per_unit: The number of molecules in one unit of amount, for an imported model
            whose amounts are not counts. It scales the amounts and the rate laws.
        round_to_zero: Whether an amount below half a molecule becomes zero. By default it is
            refused.
        split: A mapping from a reaction to whether its rate law is a forward rate less a backward
            one, which are then simulated as two reactions. It is needed where a law can be read
            both ways.
        ignore_sizes: True gives every compartment the size 1 and sets the declared units aside, for
            a file that writes counts as concentrations. By default only the files of bioscrape and
            BioCRNpyler are read in that way. False reads those files, and GillesPy2's, by the
            standard.

    Returns:
        A `gd.Model`.

    Example:
        >>> model = gd.Model(species={"A": 10}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> model.save("decay.yaml")
        >>> gd.load("decay.yaml").to_dict()["reactions"]
        {'decay': 'A -> 0 @ 0.5 * A'}
    """
    options = ImportOptions(
        molecules_per_unit=molecules_per_unit,
        round_to_zero=round_to_zero,
        split={} if split is None else split,
        ignore_sizes=ignore_sizes,
    )
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"expected a file's path, got {brief(path)}; gd.loads reads text")
    if isinstance(path, str) and re.search(r"\n|[-=]>", path) and not os.path.exists(path):
        raise MissingFileError(
            f"{brief(path)}: no such model file. For a model's text, use "
            f"gd.loads(text, 'antimony') or another format"
        )
    path = Path(path).expanduser()
    if archive := archive_of(path):
        path, content = read_archive(archive, path, MAX_FILE_BYTES)
        format = _FORMATS.get(path.suffix.lower(), "sbml")
        return _read(content, format, options, source=str(path))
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
    if suffix not in _FORMATS:
        raise InputError(
            f"{path}: unknown extension {suffix!r}{suggest(suffix, [*_FORMATS, '.omex'])}"
        )
    return _read(content, _FORMATS[suffix], options, source=str(path), folder=Folder(path.parent))


def loads(
    text: str | bytes,
    format: str,
    *,
    molecules_per_unit: float | None = None,
    round_to_zero: bool = False,
    split: Mapping[str, bool] | None = None,
    ignore_sizes: bool | None = None,
) -> Model:
    """Read a model from its text. Nothing in the text is ever executed.

    Args:
        text: What a model file would hold.
        format: One of "antimony", "sbml", "net", "yaml" and "json".
        molecules_per_unit, round_to_zero, split, ignore_sizes: As for `gd.load`.

    Returns:
        A `gd.Model`.

    Example:
        >>> text = '''
        ... species: {A: 10}
        ... parameters: {k: 0.5}
        ... reactions:
        ...   decay: A -> 0 @ k * A
        ... '''
        >>> gd.loads(text, "yaml").to_dict()["reactions"]
        {'decay': 'A -> 0 @ k * A'}
    """
    options = ImportOptions(
        molecules_per_unit=molecules_per_unit,
        round_to_zero=round_to_zero,
        split={} if split is None else split,
        ignore_sizes=ignore_sizes,
    )
    if not isinstance(text, str | bytes):
        raise InputTypeError(f"expected a model's text, got {brief(text)}; gd.load reads a file")
    formats = [*_IMPORTERS, *_NATIVE]
    if format not in formats:
        raise InputError(f"unknown format {brief(format)}{suggest(format, formats)}")
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    return _read(content, format, options, source="the text")


def _read(
    content: bytes, format: str, options: ImportOptions, *, source: str, folder: Folder = NO_FOLDER
) -> Model:
    """Read a model from its bytes. `source` says in a message where they came from."""
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    saved = original_in(content) if format == "sbml" else None
    if (saved or format in _NATIVE) and options.given():
        raise InputError(
            f"{source}: a native or saved model runs as written, so it takes no "
            f"{options.given()[0]}; if it was converted, convert the original file again with that"
        )
    if saved:
        return saved
    unused = {"split", "ignore_sizes"}.intersection(options.given())
    if format == "net" and unused:
        raise InputError(f"{source}: {min(unused)} is for SBML and Antimony, not for a network")
    try:
        if format in _NATIVE:
            return _NATIVE[format](content, folder)
        return _IMPORTERS[format](_decoded(content), options)
    except ModelError as error:
        raise ModelError(f"{source}: {error}", error.place) from None


def _decoded(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ModelError(f"line {line}: not UTF-8 text; save the file as UTF-8") from None
