"""The model in a COMBINE archive, which is a zip file with a manifest. Nothing is extracted.

An archive may also hold experiments in SED-ML. These are not run, so an archive whose experiment
changes the model is refused, with a list of the changes.
"""

import os
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gillespie_dask.errors import InputError, MissingFileError, StorageError, brief, suggest
from gillespie_dask.model.display import printable

_Files: TypeAlias = dict[str, zipfile.ZipInfo]  # by location

MAX_XML_BYTES = 8 * 2**20  # of the manifest, and of each experiment
_MOST_CHANGES_NAMED = 10
_SEDML = re.compile(r"[/:]sed-?ml(\.level.*|\+xml)?$", re.IGNORECASE)
_SBML = re.compile(r"[/:]sbml(\.level.*|\+xml)?$", re.IGNORECASE)
_MODEL_FILE = re.compile(r"(?!\.|manifest\.).+\.(xml|sbml|ant|antimony|net|ya?ml)", re.IGNORECASE)
# What zipfile raises for damaged or encrypted content.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)

_ID_IN_XPATH = re.compile(r"""\[\s*@(?:id|name)\s*=\s*["']([^"']*)["']\s*\]""")
_LONGEST_TEXT = 60
_EFFECTS = {
    "computeChange": "is computed",
    "addXML": "gets new XML",
    "changeXML": "is replaced",
    "removeXML": "is removed",
    "setValue": "is set in a repeated task",
}


def archive_of(path: Path) -> Path | None:
    """Return the archive that `path` is, or leads into as `study.omex/models/a.xml` does."""
    for place in (path, *path.parents):
        if place.suffix.lower() == ".omex" and os.path.isfile(place):
            return place
    return None


def read_archive(archive: Path, path: Path, max_bytes: int) -> tuple[Path, bytes]:
    """Return the model's path and content: the file that `path` names, or else the main one."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            files = {
                _normalized(file.filename): file for file in zipped.infolist() if file.file_size
            }
            if path != archive:
                model = _file_at(path.relative_to(archive).as_posix(), files)
            else:
                model = _main_file(zipped, files, archive.name)
            return archive / _normalized(model.filename), _content(zipped, model, max_bytes)
    except (InputError, MissingFileError) as error:
        raise type(error)(f"{archive}: {error}") from None
    except _UNREADABLE as error:
        raise InputError(f"{archive}: not a readable zip archive: {str(error)[:200]}") from None
    except OSError as error:
        raise StorageError(
            f"{archive}: cannot be read as a zip archive: {error.strerror}"
        ) from None


def _normalized(location: str) -> str:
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
    return files.get(_normalized(location)) or files.get(_normalized(unquote(location)))


def _file_at(location: str, files: _Files) -> zipfile.ZipInfo:
    file = _find(location, files)
    if file is None:
        raise MissingFileError(f"it has no file {brief(location)}{suggest(location, files)}")
    return file


def _main_file(zipped: zipfile.ZipFile, files: _Files, archive: str) -> zipfile.ZipInfo:
    """Return the model that the archive stands for, unless one of its experiments changes it."""
    entries = []
    if "manifest.xml" in files:
        entries = _xml(zipped, files["manifest.xml"]).findall("{*}content")
        model = _file_at(_main_model(entries, archive), files)
    else:
        names = _possible_models(files)
        if len(names) != 1:
            raise InputError(f"it has no manifest.xml. {_how_to_choose(archive, names)}")
        model = files[names[0]]
    for experiment in _main_experiments(entries, files):
        try:
            _refuse_changes(zipped, files, experiment, model)
        except InputError as error:
            raise InputError(
                f"{error}. To load the model without its experiment, name it in the path, as in "
                f"{archive}/{_normalized(model.filename)}; a run takes other values as parameters= "
                f"and initial="
            ) from None
    return model


def _main_experiments(entries: list[Element], files: _Files) -> list[zipfile.ZipInfo]:
    """Return the SED-ML files that are master, or all of them if no model or experiment is."""
    listed = [entry for entry in entries if _has_format(entry, _SEDML)]
    models = [entry for entry in entries if _has_format(entry, _SBML)]
    if any(map(_is_master, listed + models)):
        names = _locations(list(filter(_is_master, listed)))
    else:
        names = _locations(listed) + [name for name in files if _is_named_as_sedml(name)]
    experiments = (_find(name, files) for name in names)
    return list(dict.fromkeys(file for file in experiments if file is not None))


def _is_named_as_sedml(name: str) -> bool:
    return name.lower().endswith(".sedml") and not posixpath.basename(name).startswith(".")


def _refuse_changes(
    zipped: zipfile.ZipFile, files: _Files, experiment: zipfile.ZipInfo, model: zipfile.ZipInfo
) -> None:
    """Raise if an experiment changes the model, naming the first few changes."""
    name = _normalized(experiment.filename)

    def is_other_file(source: str) -> bool:
        """Return False for a source outside the archive, such as a URN: it may be this model."""
        beside = posixpath.join(posixpath.dirname(name), source)
        return (_find(beside, files) or _find(source, files) or model) is not model

    if changes := _changes_to_model(_xml(zipped, experiment), is_other_file):
        unnamed = len(changes) - _MOST_CHANGES_NAMED
        named = "; ".join(changes[:_MOST_CHANGES_NAMED])
        more = f"; and {unnamed:,} more" if unnamed > 0 else ""
        raise InputError(
            printable(f"{name} changes the model ({named}{more}), and SED-ML is not run")
        )


def _xml(zipped: zipfile.ZipFile, file: zipfile.ZipInfo) -> Element:
    name = _normalized(file.filename)
    content = _content(zipped, file, MAX_XML_BYTES)
    if b"<!DOCTYPE" in content.replace(b"\0", b""):  # in UTF-16 too
        raise InputError(f"{name} has a DOCTYPE, which could declare XML entities; delete it")
    try:
        return ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name} is not well-formed XML: {error}") from None


def _has_format(entry: Element, format: re.Pattern[str]) -> bool:
    return bool(format.search(entry.get("format", "").strip()))


def _is_master(entry: Element) -> bool:
    return entry.get("master", "").lower() in ("true", "1")


def _main_model(entries: list[Element], archive: str) -> str:
    """Return the location of the only SBML file, or of the only one that is marked as master."""
    models = [entry for entry in entries if _has_format(entry, _SBML)]
    masters = list(filter(_is_master, models))
    names = _locations(masters or models)
    if len(names) == 1:
        return names[0]
    cause = f"{len(names)} SBML files, and not one of them as master" if names else "no SBML file"
    choices = names or _possible_models(_locations(entries))
    raise InputError(f"its manifest lists {cause}. {_how_to_choose(archive, choices)}")


def _locations(entries: list[Element]) -> list[str]:
    return list(dict.fromkeys(_normalized(entry.get("location", "")) for entry in entries))


def _possible_models(names: Iterable[str]) -> list[str]:
    return [name for name in names if _MODEL_FILE.fullmatch(posixpath.basename(name))]


def _how_to_choose(archive: str, names: list[str]) -> str:
    if not names:
        return "No file in it has the extension of a format that can be read"
    return f"Name the model in the path, as in {archive}/FILE{suggest('', names)}"


def _changes_to_model(experiment: Element, is_other_file: Callable[[str], bool]) -> list[str]:
    """Describe each change to a model, or to any model that the experiment derives from it.

    `is_other_file` tells whether a `source` is some other model than the one in question.
    """
    models = experiment.findall("{*}listOfModels/{*}model")
    unrelated = _unrelated_ids(models, is_other_file)
    changes = [
        change
        for model in models
        if model.get("id") not in unrelated
        for change in model.iterfind("{*}listOfChanges/*")
        if _kind(change) not in ("notes", "annotation")
    ]
    changes += [
        change
        for change in experiment.iterfind("{*}listOfTasks//{*}setValue")
        if change.get("modelReference") not in unrelated
    ]
    return list(dict.fromkeys(map(_described, changes)))


def _unrelated_ids(models: list[Element], is_other_file: Callable[[str], bool]) -> set[str]:
    """Return the IDs of the models that come from another file, directly or through others."""
    derived_from = defaultdict(list)
    for model in models:
        derived_from[model.get("source", "").strip()].append(model.get("id", ""))
    unvisited = [id for source, ids in derived_from.items() if is_other_file(source) for id in ids]
    unrelated = set()
    while unvisited:
        model_id = unvisited.pop()
        unrelated.add(model_id)
        unvisited += derived_from.pop(model_id, []) + derived_from.pop(f"#{model_id}", [])
    return unrelated


def _described(change: Element) -> str:
    """Name what is changed by the last ID in its XPath, if it has one."""
    xpath = (change.get("target") or change.get("symbol") or "the model")[-1000:]
    ids = _ID_IN_XPATH.findall(xpath)
    target = (ids[-1] if ids else xpath)[-_LONGEST_TEXT:]
    if _kind(change) == "changeAttribute":
        return f"{target} = {change.get('newValue', '')[:_LONGEST_TEXT]}"
    return f"{target} {_EFFECTS.get(_kind(change), 'is changed')}"


def _kind(element: Element) -> str:
    return element.tag.rpartition("}")[2]
