"""The model in a COMBINE archive, which is a zip file with a manifest. Nothing is extracted."""

import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote
from xml.etree import ElementTree

from gillespie_dask.errors import InputError, MissingFileError, StorageError, brief, suggest
from gillespie_dask.formats.sedml import changes_to_model
from gillespie_dask.model.display import printable

_Files: TypeAlias = dict[str, zipfile.ZipInfo]  # by location

MAX_XML_BYTES = 8 * 2**20  # of the manifest, and of each experiment
_MOST_CHANGES_NAMED = 10
_SEDML = re.compile(r"[/:]sed-?ml(\.level.*|\+xml)?$", re.IGNORECASE)
_SBML = re.compile(r"[/:]sbml(\.level.*|\+xml)?$", re.IGNORECASE)
_MODEL_FILE = re.compile(r"(?!\.|manifest\.).+\.(xml|sbml|ant|antimony|net|ya?ml)", re.IGNORECASE)
# What zipfile raises for damaged or encrypted content.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def archive_of(path: Path) -> Path | None:
    """The archive that `path` is, or leads into, as `study.omex/models/a.xml` does."""
    places = (path, *path.parents)
    return next((p for p in places if p.suffix.lower() == ".omex" and os.path.isfile(p)), None)


def read_archive(archive: Path, path: Path, max_bytes: int) -> tuple[Path, bytes]:
    """The path and the content of the model: the file that `path` names, or else the main one."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            files = {_normal(f.filename): f for f in zipped.infolist() if f.file_size}
            if path != archive:
                found = _file_at(path.relative_to(archive).as_posix(), files)
            else:
                found = _main_file(zipped, files, archive.name)
            return archive / _normal(found.filename), _content(zipped, found, max_bytes)
    except (InputError, MissingFileError) as error:
        raise type(error)(f"{archive}: {error}") from None
    except _UNREADABLE as error:
        raise InputError(f"{archive}: not a readable zip archive: {str(error)[:200]}") from None
    except OSError as error:
        raise StorageError(
            f"{archive}: cannot be read as a zip archive: {error.strerror}"
        ) from None


def _normal(location: str) -> str:
    return posixpath.normpath(location.replace("\\", "/")).lstrip("/")


def _content(zipped: zipfile.ZipFile, file: zipfile.ZipInfo, max_bytes: int) -> bytes:
    name = brief(file.filename)
    if file.file_size > max_bytes:
        raise InputError(f"{name} is larger than the limit of {max_bytes // 2**20} MiB")
    # zipfile expands the other methods without a bound, whatever size the archive declares.
    if file.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{name} is not compressed with deflate; zip the archive again")
    with zipped.open(file) as stream:
        return stream.read(file.file_size)


def _find(location: str, files: _Files) -> zipfile.ZipInfo | None:
    return files.get(_normal(location)) or files.get(_normal(unquote(location)))


def _file_at(location: str, files: _Files) -> zipfile.ZipInfo:
    found = _find(location, files)
    if found is None:
        raise MissingFileError(f"it has no file {brief(location)}{suggest(location, files)}")
    return found


def _main_file(zipped: zipfile.ZipFile, files: _Files, archive: str) -> zipfile.ZipInfo:
    """Return the model that the archive stands for, unless one of its experiments changes it."""
    entries = []
    if "manifest.xml" in files:
        entries = _xml(zipped, files["manifest.xml"]).findall("{*}content")
        model = _file_at(_main_model(entries, archive), files)
    elif len(names := _possible_models(files)) == 1:
        model = files[names[0]]
    else:
        raise InputError(f"it has no manifest.xml. {_how_to_choose(archive, names)}")
    for experiment in _main_experiments(entries, files):
        try:
            _refuse_changes(zipped, files, experiment, model)
        except InputError as error:
            raise InputError(
                f"{error}. To load the model without its experiment, name it in the path, as in "
                f"{archive}/{_normal(model.filename)}; a run takes other values as parameters= "
                f"and initial="
            ) from None
    return model


def _main_experiments(entries: list[ElementTree.Element], files: _Files) -> list[zipfile.ZipInfo]:
    """Return the SED-ML files that are master, or all of them if no model or experiment is."""
    listed = [entry for entry in entries if _has_format(entry, _SEDML)]
    models = [entry for entry in entries if _has_format(entry, _SBML)]
    if any(map(_is_master, listed + models)):
        names = _locations(list(filter(_is_master, listed)))
    else:
        names = _locations(listed) + [name for name in files if _is_named_as_sedml(name)]
    found = (_find(name, files) for name in names)
    return list(dict.fromkeys(file for file in found if file is not None))


def _is_named_as_sedml(name: str) -> bool:
    return name.lower().endswith(".sedml") and not posixpath.basename(name).startswith(".")


def _refuse_changes(
    zipped: zipfile.ZipFile, files: _Files, experiment: zipfile.ZipInfo, model: zipfile.ZipInfo
) -> None:
    name = _normal(experiment.filename)

    def is_other_file(source: str) -> bool:
        """A source that is no file of the archive, such as a URN, may well be this model."""
        beside = posixpath.join(posixpath.dirname(name), source)
        return (_find(beside, files) or _find(source, files) or model) is not model

    if changes := changes_to_model(_xml(zipped, experiment), is_other_file):
        unnamed = len(changes) - _MOST_CHANGES_NAMED
        named = "; ".join(changes[:_MOST_CHANGES_NAMED])
        more = f"; and {unnamed:,} more" if unnamed > 0 else ""
        raise InputError(
            printable(f"{name} changes the model ({named}{more}), and SED-ML is not run")
        )


def _xml(zipped: zipfile.ZipFile, file: zipfile.ZipInfo) -> ElementTree.Element:
    name, content = _normal(file.filename), _content(zipped, file, MAX_XML_BYTES)
    if b"<!DOCTYPE" in content.replace(b"\0", b""):  # in UTF-16 too
        raise InputError(f"{name} has a DOCTYPE, which could declare XML entities; delete it")
    try:
        return ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name} is not well-formed XML: {error}") from None


def _has_format(entry: ElementTree.Element, format: re.Pattern[str]) -> bool:
    return bool(format.search(entry.get("format", "").strip()))


def _is_master(entry: ElementTree.Element) -> bool:
    return entry.get("master", "").lower() in ("true", "1")


def _main_model(entries: list[ElementTree.Element], archive: str) -> str:
    """The location of the only SBML file, or of the only one that is marked as master."""
    models = [entry for entry in entries if _has_format(entry, _SBML)]
    masters = list(filter(_is_master, models))
    names = _locations(masters or models)
    if len(names) == 1:
        return names[0]
    cause = f"{len(names)} SBML files, and not one of them as master" if names else "no SBML file"
    choices = names or _possible_models(_locations(entries))
    raise InputError(f"its manifest lists {cause}. {_how_to_choose(archive, choices)}")


def _locations(entries: list[ElementTree.Element]) -> list[str]:
    return list(dict.fromkeys(_normal(entry.get("location", "")) for entry in entries))


def _possible_models(names: Iterable[str]) -> list[str]:
    return [name for name in names if _MODEL_FILE.fullmatch(posixpath.basename(name))]


def _how_to_choose(archive: str, names: list[str]) -> str:
    if not names:
        return "No file in it has the extension of a format that can be read"
    return f"Name the model in the path, as in {archive}/FILE{suggest('', names)}"
