"""Turns SBML text into one flat libsbml document.

One pass over the text comes before libsbml sees it. It refuses what libsbml would fetch, ignore or
crash on. It leaves out what cannot change the dynamics, such as notes, diagrams and empty lists,
where tools often break the standard. And it gives Level 3 attributes that are left out the defaults
that they have in Level 2.
"""

import re
from collections import Counter
from dataclasses import dataclass
from html.entities import name2codepoint
from typing import Any
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.optional import require
from gillespie_dask.model.network.network import dependency_order

MAX_FLATTENED_ELEMENTS = 200_000
MAX_SUBMODELS = 1_000

_HARMLESS_ERRORS = {
    *(10308, 10309, *range(10401, 10405)),  # in SBO terms, meta ids and annotations
    *(20202, 21102, 21122, 21205),  # in the order of elements
    21203,  # an event that sets nothing
}

# libsbml recurses through elements, and through the operands of a sum, on the C stack.
MAX_XML_NESTING = 500
MAX_OPERANDS = 5_000

_HANDLED_PACKAGES = ("comp", "l3v2extendedmath")
_PACKAGE = re.compile(r"http://www\.sbml\.org/sbml/level3/version\d+/(\w+)/version\d+")
# Of this package only the functions in MathML count. Its elements describe uncertainty.
_DISTRIB = "http://www.sbml.org/sbml/level3/version1/distrib/version1"
_LEVEL_2_DIAGRAMS = "http://projects.eml.org/bcb/sbml/"
# The annotations that hold meaning: SBML's own for functions, and bioscrape's.
_SBML_ANNOTATIONS = "http://sbml.org/annotations/"
_BIOSCRAPE_ANNOTATIONS = ("BioscrapeAnnotation", "BioscrapeRule", "PropensityType", "DelayType")

_LEVEL_2_DEFAULTS = {
    "unit": {"exponent": "1", "scale": "0", "multiplier": "1"},
    "compartment": {"constant": "true"},
    "species": {
        "hasOnlySubstanceUnits": "false",
        "boundaryCondition": "false",
        "constant": "false",
    },
    "parameter": {"constant": "true"},
    "reaction": {"reversible": "true", "fast": "false"},
    "speciesReference": {"stoichiometry": "1", "constant": "true"},
    "event": {"useValuesFromTriggerTime": "true"},
    "trigger": {"initialValue": "true", "persistent": "true"},
}


def import_libsbml() -> Any:
    """Import libsbml, or say how to install it."""
    return require("libsbml", install="python-libsbml", purpose="Reading SBML")


def read_document(text: str) -> Any:
    """Parse SBML text, and write its submodels out.

    The document owns all that is reached from it, so keep it while any of that is in use.
    """
    libsbml = import_libsbml()
    document = libsbml.readSBMLFromString(_essential_markup(text))
    if document.getLevel() == 1:
        raise ModelError("SBML Level 1 is not supported; convert the file to Level 2 or 3")
    _raise_first_error(document)
    if document.getModel() is None:
        raise ModelError("the SBML document holds no model")
    composition = document.getPlugin("comp")
    if composition is not None:
        _flatten(document, composition)
    return document


def _raise_first_error(document: Any) -> None:
    for error in map(document.getError, range(document.getNumErrors())):
        matters = error.getPackage() in ("", "core", *_HANDLED_PACKAGES)
        grave = error.isError() or error.isFatal()
        if matters and grave and error.getErrorId() not in _HARMLESS_ERRORS:
            detail = error.getMessage().strip().splitlines()[-1].strip()
            raise ModelError(
                f"line {error.getLine()}: invalid SBML: {error.getShortMessage()}. {detail[:400]}"
            )


def _flatten(document: Any, composition: Any) -> None:
    """Write the submodels of the comp package out into the main model."""
    main = document.getModel()
    models = {model.getId(): model for model in (*composition.getListOfModelDefinitions(), main)}
    parts = {
        name: [part.getModelRef() for part in model.getPlugin("comp").getListOfSubmodels()]
        for name, model in models.items()
    }
    if not parts[main.getId()]:
        return
    sizes: Counter[str] = Counter()
    copies: Counter[str] = Counter()
    for name in dependency_order(parts):
        elements = models[name].getListOfAllElements().getSize()
        sizes[name] = elements + sum(sizes[part] for part in parts[name])
        copies[name] = sum(1 + copies[part] for part in parts[name])
        if sizes[name] > MAX_FLATTENED_ELEMENTS or copies[name] > MAX_SUBMODELS:
            raise ModelError(
                f"submodels expand past the limit of {MAX_SUBMODELS:,} copies "
                f"or {MAX_FLATTENED_ELEMENTS:,} elements"
            )
    libsbml = import_libsbml()
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    options.addOption("performValidation", False)
    status = document.convert(options)
    _raise_first_error(document)
    if status != libsbml.LIBSBML_OPERATION_SUCCESS:
        raise ModelError("the submodels of the comp package cannot be flattened")


def _essential_markup(text: str) -> str:
    """Return the text that libsbml is to read. Every element that stays keeps its line."""
    return _Filter().run(re.sub(r"&(\w+);", _numbered, text))


def _numbered(entity: re.Match[str]) -> str:
    """Write an HTML entity such as `&nbsp;`, which notes have and XML lacks, by its number."""
    return f"&#{name2codepoint[entity[1]]};" if entity[1] in name2codepoint else entity[0]


@dataclass
class _Element:
    """An XML element that has started and not yet ended."""

    tag: str
    is_kept: bool
    start: int = 0  # its place in the output
    line: int = 1  # that the output had reached there
    children: int = 0  # that are kept
    chain: int = 0  # the most operands along any one path below it


class _Filter:
    """Copies XML as expat parses it, leaving out the elements that do not matter."""

    def __init__(self) -> None:
        self._parser = expat.ParserCreate(namespace_separator=" ")
        self._open = [_Element("", is_kept=True)]
        self._output = ['<?xml version="1.0" encoding="UTF-8"?>']
        self._line = 1
        self._namespaces: dict[str, str] = {}  # declared by the element that is about to start
        self._level = ("", "")

    def run(self, text: str) -> str:
        parser = self._parser
        parser.namespace_prefixes = parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._doctype
        parser.StartNamespaceDeclHandler = self._namespace
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        # XML allows nothing before its declaration, but pasted text often has a blank line there.
        body = text.lstrip()
        skipped = text.count("\n", 0, len(text) - len(body))
        self._line -= skipped
        try:
            parser.Parse(body, True)
        except expat.ExpatError as error:
            cause = f"not well-formed XML: {expat.ErrorString(error.code)}"
            raise ModelError(f"line {error.lineno + skipped}: {cause}") from None
        except ModelError as error:
            raise ModelError(f"line {parser.CurrentLineNumber + skipped}: {error}") from None
        return "".join(self._output)

    def _doctype(self, *_: object) -> None:
        raise ModelError("a DOCTYPE, which could declare XML entities, is not supported")

    def _namespace(self, prefix: str | None, uri: str | None) -> None:
        if uri == _DISTRIB or not _is_ignored(uri or ""):
            self._namespaces[f"xmlns:{prefix}" if prefix else "xmlns"] = uri or ""

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        uri, tag, written = _name_parts(name)
        namespaces = self._namespaces
        self._namespaces = {}
        parent = self._open[-1]
        if len(self._open) == 1:
            _check_root(tag, attributes)
            self._level = attributes.get("level", ""), attributes.get("version", "")
        if tag == "externalModelDefinition":
            raise ModelError(
                "an external model definition is not supported, because a model never reads "
                "other files; flatten it into one"
            )
        if tag == "drawFromDistribution":
            raise ModelError(
                "drawFromDistribution, from a draft of the distrib package, is not supported; "
                "use that package's functions, such as normal(mean, sd)"
            )
        is_kept = parent.is_kept and _matters(uri, tag, parent.tag)
        self._open.append(_Element(tag, is_kept, len(self._output), self._line))
        if len(self._open) > MAX_XML_NESTING:
            raise ModelError(f"the XML is nested deeper than the limit of {MAX_XML_NESTING} levels")
        if is_kept:
            pairs = (namespaces | self._attributes(tag, attributes)).items()
            self._write("\n" * (self._parser.CurrentLineNumber - self._line))
            written_pairs = "".join(f" {key}={quoteattr(value)}" for key, value in pairs)
            self._write(f"<{written}{written_pairs}>")

    def _attributes(self, tag: str, given: dict[str, str]) -> dict[str, str]:
        kept = dict(_LEVEL_2_DEFAULTS.get(tag, {})) if self._level[0] == "3" else {}
        for name, value in given.items():
            uri, _, written = _name_parts(name)
            if (uri, tag) == (_DISTRIB, "sbml") or not _is_ignored(uri):
                kept[written] = value
        if self._level == ("3", "2") and kept.get("fast") in ("false", "0"):
            del kept["fast"]  # that version has no such attribute
        if tag in ("parameter", "localParameter"):
            kept.pop("units", None)  # nothing reads them, and people write such as "1/s"
        return kept

    def _text(self, text: str) -> None:
        element = self._open[-1]
        if element.is_kept and (element.tag == "csymbol" or not text.isspace()):
            self._write(escape(text))

    def _end(self, name: str) -> None:
        closed = self._open.pop()
        is_container = closed.tag.startswith("listOf") or closed.tag == "annotation"
        if not closed.is_kept or (is_container and not closed.children):
            del self._output[closed.start :]
            self._line = closed.line
            return
        self._write(f"</{_name_parts(name)[2]}>")
        parent = self._open[-1]
        parent.children += 1
        chain = closed.chain + closed.children * (closed.tag == "apply")
        if chain > MAX_OPERANDS:
            raise ModelError(f"a formula chains more than the limit of {MAX_OPERANDS:,} operands")
        parent.chain = max(parent.chain, chain)

    def _write(self, text: str) -> None:
        self._output.append(text)
        self._line += text.count("\n")


def _name_parts(name: str) -> tuple[str, str, str]:
    """Split expat's "uri local prefix" into the namespace, the local name and the written name."""
    match name.split(" "):
        case [uri, local, prefix]:
            return uri, local, f"{prefix}:{local}"
        case [uri, local]:
            return uri, local, local
    return "", name, name


def _is_ignored(uri: str) -> bool:
    package = _PACKAGE.match(uri)
    return package[1] not in _HANDLED_PACKAGES if package else uri.startswith(_LEVEL_2_DIAGRAMS)


def _matters(uri: str, tag: str, parent: str) -> bool:
    if parent == "annotation":
        return tag in _BIOSCRAPE_ANNOTATIONS or uri.startswith(_SBML_ANNOTATIONS)
    return tag not in ("notes", "message") and not _is_ignored(uri)


def _check_root(tag: str, attributes: dict[str, str]) -> None:
    if tag != "sbml":
        raise ModelError(f"not SBML: the root element is <{tag[:80]}>")
    for name, value in attributes.items():
        uri, attribute, _ = _name_parts(name)
        if attribute == "required" and value.strip() in ("true", "1"):
            package = uri.split("/")[-2] if "/" in uri else uri
            if package not in (*_HANDLED_PACKAGES, "distrib", "layout", "render"):
                raise ModelError(f"the required SBML package {package!r} is not supported")
