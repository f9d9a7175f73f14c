"""The native model inside a saved SBML file, which keeps its names, axes and observations.

It stands in an annotation, and counts only if saving it gives the very file that holds it. Once the
file has been edited, or saved again by another tool, the SBML is read like any other.
"""

import re

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.native import read_json
from gillespie_dask.model.model import Model
from gillespie_dask.model.saving.sbml.writer import ORIGINAL_OPENING, write_sbml

_ANNOTATION = re.compile(f"{ORIGINAL_OPENING}([^<]*)</original>".encode())


def original_in(content: bytes) -> Model | None:
    """Return the native model if `content` is an SBML file just as it was saved, else None."""
    annotation = _ANNOTATION.search(content)
    if not annotation:
        return None
    try:
        model = read_json(annotation[1])
        saved = write_sbml(model)
    except ModelError:
        return None
    # Version control may change the line ends.
    return model if saved == content.replace(b"\r\n", b"\n") else None
