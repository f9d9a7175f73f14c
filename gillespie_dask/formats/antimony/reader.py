"""Antimony, which its own library translates to SBML."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.antimony import process as antimony_process
from gillespie_dask.formats.antimony.screening import DEFINITION, PROSE, screened
from gillespie_dask.formats.optional import require
from gillespie_dask.formats.options import ImportOptions
from gillespie_dask.formats.sbml.reader import read_sbml
from gillespie_dask.model.model import Model

MAX_SECONDS = 600
MAX_WORDS_TRIED = 50  # on a line with an error, to see if they are reserved

_PLAIN_AMOUNT = "substanceOnly species X = 1\n"  # shows how the installed library reads one
_WRITTEN_BY_VERSION_2 = re.compile(r"\s*// Created by libAntimony v2\.")
_SUBMODEL = re.compile(r"\b(\w+)\s*:\s*(\w+)\s*\(")
_PATH = re.compile(r'"[^"\n]*"|\b\w+(?:\.\w+)*')  # or a string, in which nothing is renamed
_WORD = r"\b([A-Za-z_]\w*)"
# A word that is assigned, stands before an arrow, or labels a statement.
_DECLARED = re.compile(rf"{_WORD}\s*(?::?=(?!=)|->)|(?:^|;)\s*{_WORD}\s*:", re.ASCII)
_OPERAND = re.compile(
    rf"(?:[-+*/^>,]|(?<=\w)[ \t]|;)[ \t]*{_WORD}(?=[ \t]*(?:[-+*/^;,)]|$))", re.ASCII
)


def read_antimony(source: str, options: ImportOptions) -> Model:
    """Translate Antimony text to SBML, and read that."""
    written = "\n".join(source.splitlines()) + "\n"
    text = screened(written)
    (sbml, error), (probe_sbml, _) = _translated([_with_submodel_suffixes(text), _PLAIN_AMOUNT])
    if not sbml:
        raise _explained(error, text)
    # Version 2 of the library takes a plain number for a concentration even in a substanceOnly
    # species, where any formula is an amount. Only the files that it wrote itself mean that.
    misread = "initialConcentration" in probe_sbml and not _WRITTEN_BY_VERSION_2.match(written)
    return read_sbml(sbml, options, adjust=partial(_as_meant, amounts_misread=misread))


def _as_meant(model: Any, *, amounts_misread: bool) -> None:
    """Mend libsbml's model where it differs from what the author of the text meant.

    Antimony is commonly written with no value for empty species or for sizes of 1.
    """
    for species in model.getListOfSpecies():
        if not species.isSetInitialConcentration():
            if not species.isSetInitialAmount():
                species.setInitialAmount(0)
        elif amounts_misread and species.getHasOnlySubstanceUnits():
            species.setInitialAmount(species.getInitialConcentration())
    for compartment in model.getListOfCompartments():
        if not compartment.isSetSize():
            compartment.setSize(1)


def _translated(texts: list[str]) -> list[list[str]]:
    """Return each text's SBML and the library's error, of which one is empty."""
    library = require("antimony", install="antimony python-libsbml", purpose="Reading Antimony")
    folder = Path(library.__file__).parents[1]
    command = [sys.executable, "-I", antimony_process.__file__, str(folder)]
    given = json.dumps(texts).encode()
    try:
        process = subprocess.run(command, input=given, capture_output=True, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise ModelError(
            f"the Antimony library did not finish within the limit of {MAX_SECONDS} seconds; "
            f"convert the model to SBML with it, and load that"
        ) from None
    if process.returncode:
        detail = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ModelError(
            f"the Antimony library crashed on this text ({detail or process.returncode}). "
            f"Known causes are a missing `end`, and `is` on a species whose value is a formula"
        )
    answers: list[list[str]] = json.loads(process.stdout.splitlines()[-1])
    return answers


def _explained(error: str, text: str) -> ModelError:
    """Return the library's error, or a better one that names the reserved word that caused it.

    The library names only the token that follows such a word, so each word on the line is tried.
    """
    place = re.search(r"line (\d+)", error)
    lines = PROSE.sub("", text).splitlines()
    line = "".join(lines[int(place[1]) - 1 :][:1]) if place else ""
    declared = ["".join(groups) for groups in _DECLARED.findall(line)]
    read = [*_OPERAND.findall(line), *re.findall(r"uses '(\w+)' that is not", error)]
    words = list(dict.fromkeys([*declared, *read]))[:MAX_WORDS_TRIED]
    # `time` and `pi` are reserved too, but may be read.
    trials = [f"{word} = 1\n" if word in declared else f"x_ = 2 * {word}\n" for word in words]
    answers = _translated(trials) if trials else []
    for word, (sbml, _) in zip(words, answers, strict=True):
        if not sbml:
            where = f"line {place[1]}: " if place and re.search(rf"\b{word}\b", line) else ""
            return ModelError(
                f"{where}{word} is a reserved word in Antimony, so it cannot be a name; "
                f"call it something else, such as {word}_"
            )
    return ModelError(f"not valid Antimony: {error[:600]}")


def _with_submodel_suffixes(text: str) -> str:
    """Put `_` after each submodel's name, so that `A.k` becomes `A__k` as in SBML.

    The library would make it `A_k`, which may well be another name in the model.
    """
    modules = {name for kind, name, _ in DEFINITION.findall(text) if kind.lower() != "function"}
    # For each module: its submodels, and the module that each is a copy of.
    submodels: dict[str, dict[str, str]] = {}
    words = set(re.findall(r"\w+", text))

    def suffixed(name: str) -> str:
        while name in words:
            name += "_"
        return name

    def renamed(module: str, body: str) -> str:
        submodels[module] = {
            name: kind for name, kind in _SUBMODEL.findall(body) if kind in modules
        }

        def renamed_path(match: re.Match[str]) -> str:
            names = match[0].split(".")
            scope = submodels[module]
            for place, name in enumerate(names):
                names[place] = suffixed(name) if name in scope else name
                scope = submodels.get(scope.get(name, "?"), {})
            return ".".join(names)

        return _PATH.sub(renamed_path, body) if submodels[module] else body

    definitions = []
    for definition in DEFINITION.finditer(text):
        heading = text[definition.start() : definition.start(3)]
        body = text[definition.start(3) : definition.end()]
        definitions.append(heading + renamed(definition[2], body))
    between = renamed("", DEFINITION.sub("\0", text)).split("\0")
    return "".join(map(str.__add__, between, [*definitions, ""]))
