"""SBML text to one flat libsbml document."""

from collections import Counter
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.optional import require
from gillespie_dask.formats.sbml.markup import HANDLED_PACKAGES, essential_markup
from gillespie_dask.model.network.network import dependency_order

MAX_FLATTENED_ELEMENTS = 200_000
MAX_SUBMODELS = 1_000

_HARMLESS_ERRORS = {
    *(10308, 10309, *range(10401, 10405)),  # in SBO terms, meta ids and annotations
    *(20202, 21102, 21122, 21205),  # in the order of elements
    21203,  # an event that sets nothing
}


def import_libsbml() -> Any:
    return require("libsbml", install="python-libsbml", purpose="Reading SBML")


def read_document(text: str) -> Any:
    """The document owns all that is reached from it, so keep it while any of that is in use."""
    libsbml = import_libsbml()
    document = libsbml.readSBMLFromString(essential_markup(text))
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
        matters = error.getPackage() in ("", "core", *HANDLED_PACKAGES)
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
