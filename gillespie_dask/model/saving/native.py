"""Writes the native format: the keywords of `Model`, as YAML 1.2 or JSON."""

import io
import json
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from gillespie_dask.errors import ModelError
from gillespie_dask.model.saving.savable import Savable

MAX_WRITTEN_VALUES = 100_000  # YAML takes seconds to write so many, 100 times as long as JSON
YAML_TAG = "tag:yaml.org,2002:"  # how the tag of each standard type begins


def write_yaml(model: Savable) -> bytes:
    """Return a model as the bytes of a YAML file."""
    data = model.to_dict()
    count = _count_values(data)
    if count > MAX_WRITTEN_VALUES:
        raise ModelError(
            f"the model holds {count:,} values, and YAML is too slow for more than "
            f"{MAX_WRITTEN_VALUES:,}; save it as .json"
        )
    yaml = YAML(typ="safe", pure=True)
    yaml.width = 2**30  # a reaction stays on its line
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.serialize(_node(data, yaml), text)
    # A no-break space is only ever within double quotes, where it has an escape.
    return text.getvalue().replace("\N{NO-BREAK SPACE}", "\\_").encode()


def write_json(model: Savable) -> bytes:
    """Return a model as the bytes of a JSON file."""
    text = json.dumps(model.to_dict(), indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def _count_values(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value
    return sum(_count_values(item) if isinstance(item, list | dict) else 1 for item in items)


def _node(value: Any, yaml: YAML) -> Node:
    """Return a value's YAML node. A mapping has an entry to a line, and a flat list one line."""
    if isinstance(value, dict):
        pairs = [(_node(key, yaml), _node(item, yaml)) for key, item in value.items()]
        return MappingNode(f"{YAML_TAG}map", pairs, flow_style=False)
    if isinstance(value, list):
        is_flat = not any(isinstance(item, list | dict) for item in value)
        return SequenceNode(
            f"{YAML_TAG}seq", [_node(item, yaml) for item in value], flow_style=is_flat
        )
    if isinstance(value, str):
        return ScalarNode(f"{YAML_TAG}str", value, style=None if value.isprintable() else '"')
    return ScalarNode(f"{YAML_TAG}{type(value).__name__}", json.dumps(value))
