"""The native model inside a saved SBML file, which keeps its names, axes and `record`.

It stands in an annotation, and counts only if saving it gives the very file that holds it. Once the
file has been edited, or saved again by another tool, the SBML is read like any other.
"""

import json
import re

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.native import read_json
from gillespie_dask.formats.sbml_writer.writer import plain_sbml
from gillespie_dask.model.model import Model

_OPENING = '<original xmlns="urn:gillespie-dask:original">'
_ANNOTATION = re.compile(f"{_OPENING}([^<]*)</original>".encode())
# With these escaped in the JSON, it is XML text as it stands.
_ESCAPES = {ord(letter): f"\\u{ord(letter):04x}" for letter in "<>&"}


def write_sbml(model: Model) -> bytes:
    """Return a model as the bytes of an SBML file, with the native model in an annotation."""
    native = json.dumps(model.to_dict()).translate(_ESCAPES)
    annotation = f"    <annotation>{_OPENING}{native}</original></annotation>\n"
    return plain_sbml(model).replace("    <listOf", f"{annotation}    <listOf", 1).encode()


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
