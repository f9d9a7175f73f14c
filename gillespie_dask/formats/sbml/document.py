"""SBML text to one flat libsbml document, after checks that libsbml itself does not make."""

from collections import Counter
from dataclasses import dataclass
from typing import Any
from xml.parsers import expat

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.optional import require
from gillespie_dask.model.network import dependency_order

# libsbml recurses through elements, and through the operands of a sum, on the C stack.
MAX_XML_NESTING = 500
MAX_OPERANDS = 5_000
MAX_FLATTENED_ELEMENTS = 200_000
MAX_SUBMODELS = 1_000

_HANDLED_PACKAGES = ("comp", "l3v2extendedmath")
# Faults in notes, annotations and SBO terms, and the warning that a package is ignored.
_HARMLESS_ERRORS = {10308, 10309, 99108, *range(10401, 10405), *range(10801, 10806)}


def import_libsbml() -> Any:
    return require("libsbml", install="python-libsbml", purpose="Reading SBML")


def read_document(text: str) -> Any:
    """The document owns all that is reached from it, so keep it while any of that is in use."""
    libsbml = import_libsbml()
    _Screen().check(text)
    document = libsbml.readSBMLFromString(text)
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
        own = models[name].getListOfAllElements().getSize()
        sizes[name] = own + sum(sizes[part] for part in parts[name])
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


@dataclass
class _Element:
    children: int = 0
    chain: int = 0  # the most operands along any one path below it


class _Screen:
    """One pass over the XML that refuses what libsbml would fetch, ignore or crash on."""

    def __init__(self) -> None:
        self._open = [_Element()]

    def check(self, text: str) -> None:
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartDoctypeDeclHandler = self._doctype
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        try:
            parser.Parse(text, True)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise ModelError(f"line {error.lineno}: not well-formed XML: {cause}") from None
        except ModelError as error:
            raise ModelError(f"line {parser.CurrentLineNumber}: {error}") from None

    def _doctype(self, *_: object) -> None:
        raise ModelError("a DOCTYPE, which could declare XML entities, is not supported")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(" ")[2]
        if len(self._open) == 1:
            _check_root(tag, attributes)
        if tag == "externalModelDefinition":
            raise ModelError(
                "an external model definition is not supported, because a model never reads "
                "other files; flatten it into one"
            )
        self._open[-1].children += 1
        self._open.append(_Element())
        if len(self._open) > MAX_XML_NESTING:
            raise ModelError(f"the XML is nested deeper than the limit of {MAX_XML_NESTING} levels")

    def _end(self, name: str) -> None:
        closed = self._open.pop()
        chain = closed.chain + closed.children * name.endswith(" apply")
        if chain > MAX_OPERANDS:
            raise ModelError(f"a formula chains more than the limit of {MAX_OPERANDS:,} operands")
        self._open[-1].chain = max(self._open[-1].chain, chain)


def _check_root(tag: str, attributes: dict[str, str]) -> None:
    if tag != "sbml":
        raise ModelError(f"not SBML: the root element is <{tag[:80]}>")
    for key, value in attributes.items():
        uri, _, attribute = key.rpartition(" ")
        if attribute == "required" and value.strip() in ("true", "1"):
            package = uri.split("/")[-2] if "/" in uri else uri
            if package not in _HANDLED_PACKAGES:
                raise ModelError(f"the required SBML package {package!r} is not supported")
