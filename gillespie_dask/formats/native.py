"""Reads the native format: the keywords of `Model`, as YAML 1.2 or JSON."""

import json
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.model.model import Model
from gillespie_dask.model.saving.native import YAML_TAG
from gillespie_dask.model.tables.entries import with_tables_read
from gillespie_dask.model.tables.folder import NO_FOLDER, Folder

MAX_NESTING = 32
MAX_ALIAS_VALUES = 1_000_000
_TOO_DEEP = f"the file is nested deeper than the limit of {MAX_NESTING} levels"
_QUOTE_INDICES = (
    '; within {} or [], put what has an index in quotes, as in {"P[a]": "binomial(P[a], 0.5)"}'
)


def read_yaml(content: bytes, folder: Folder = NO_FOLDER) -> Model:
    """Read a model from YAML. `folder` is where the tables that it names are looked for."""
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_NESTING
    try:
        # Text pasted from a page holds no-break spaces, which YAML would take for letters.
        root = yaml.compose(content.replace("\N{NO-BREAK SPACE}".encode(), b" "))
    except MaxDepthExceededError:
        raise ModelError(_TOO_DEEP) from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = " ".join(filter(None, [error.context, error.problem]))
        if "'\\t'" in cause:
            cause += "; indent with spaces, not tabs"
        if "flow" in cause and "but got '['" in cause:
            cause += _QUOTE_INDICES
        raise ModelError(f"line {mark.line + 1}, column {mark.column + 1}: {cause}") from None
    except (YAMLError, ValueError, AssertionError) as error:
        raise ModelError(f"not YAML text in UTF-8: {' '.join(str(error).split())}") from None
    reader = _NodeReader()
    data = None if root is None else reader.read(root, ())
    try:
        return _model(data, folder)
    except ModelError as error:
        line = reader.line_of(error.place)
        raise (ModelError(f"line {line}: {error}", error.place) if line else error) from None


def read_json(content: bytes, folder: Folder = NO_FOLDER) -> Model:
    """Read a model from JSON. `folder` is where the tables that it names are looked for."""
    try:
        data = json.loads(content, object_pairs_hook=_without_duplicates)
    except RecursionError:
        raise ModelError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise ModelError(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except ValueError as error:
        raise ModelError(str(error)) from None
    return _model(data, folder)


def _model(data: Any, folder: Folder) -> Model:
    if not isinstance(data, dict):
        content = "is empty" if data is None else f"holds {brief(data)}"
        raise ModelError(
            f"expected sections such as 'species:' and 'reactions:'; the file {content}"
        )
    return Model(**with_tables_read(data, folder))


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ModelError(f"the key {brief(key)} is given twice")
        data[key] = value
    return data


def _without_indices(path: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key.partition("[")[0] for key in path)


class _NodeReader:
    """Turns YAML nodes into numbers, text, lists and dicts. `null` and `true` stay text."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, ...], int] = {}
        self._seen: set[int] = set()
        self._aliased = 0  # how many values have been read again, through aliases

    def line_of(self, place: tuple[str, ...]) -> int | None:
        """Return the line of a section or an entry.

        An element, such as `S[child]`, has the line of its array.
        """
        by_name = {_without_indices(path): line for path, line in self._lines.items()}
        return self._lines.get(place) or by_name.get(_without_indices(place))

    def read(self, node: Node, path: tuple[str, ...]) -> Any:
        line = node.start_mark.line + 1
        self._aliased += id(node) in self._seen
        self._seen.add(id(node))
        if self._aliased > MAX_ALIAS_VALUES:
            raise ModelError(
                f"aliases expand to more than the limit of {MAX_ALIAS_VALUES:,} values"
            )
        if len(path) > MAX_NESTING:
            raise ModelError(f"line {line}: {_TOO_DEEP}")
        kind = str(node.tag).removeprefix(YAML_TAG)
        if kind not in ("map", "seq", "str", "int", "float", "bool", "null", "timestamp", "value"):
            raise ModelError(f"line {line}: the YAML tag {brief(kind)} has no meaning in a model")
        if isinstance(node, MappingNode | SequenceNode) and node.flow_style:
            _rejoin_calls(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, path)
        if not isinstance(node, ScalarNode):
            return [self.read(item, (*path, "")) for item in node.value]
        if kind == "null" and node.value in ("", "~"):
            return None
        text: str = node.value
        try:
            if kind == "int":
                return int(text, 0 if text[1:2].isalpha() else 10)
            return float(text) if kind == "float" else text
        except ValueError:
            raise ModelError(f"line {line}: {brief(text)} is not a finite number") from None

    def _mapping(self, node: MappingNode, path: tuple[str, ...]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        written = set()
        for key_node, value_node in node.value:
            key = key_node.value
            line = key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise ModelError(f"line {line}: a key must be a name; put it in quotes")
            if key in written:
                raise ModelError(f"line {line}: the key {brief(key)} is given twice")
            written.add(key)
            if len(path) < 2:
                self._lines[(*path, key)] = line
            value = self.read(value_node, (*path, key))
            if key_node.tag == f"{YAML_TAG}merge" and isinstance(value, dict):
                data |= {name: item for name, item in value.items() if name not in data}
            else:
                data[key] = value
        return data


def _rejoin_calls(node: Node) -> None:
    """Mend calls such as `binomial(P, 0.5)`, which YAML cuts at the comma inside `{}` and `[]`.

    The entries from an open parenthesis to the one that closes it are joined into one.
    """
    is_mapping = isinstance(node, MappingNode)
    entries: list[Any] = []
    pieces: list[str] = []  # of the call that is open, one for each of the last entries
    depth = 0
    for entry in node.value:
        value = entry[1] if is_mapping else entry
        piece = _continuation(entry) if is_mapping else _unquoted(entry)
        if not pieces or piece is None:
            pieces = []
            depth = 0
            piece = _unquoted(value)
        entries.append(entry)
        if piece is None or not (pieces or "(" in piece):
            continue
        pieces.append(piece)
        depth += piece.count("(") - piece.count(")")
        if depth <= 0:
            del entries[len(entries) - len(pieces) + 1 :]
            call_node = entries[-1][1] if is_mapping else entries[-1]
            call_node.value = ", ".join(pieces)
            pieces = []
    node.value = entries


def _unquoted(node: Node) -> str | None:
    return node.value if isinstance(node, ScalarNode) and not node.style else None


def _continuation(pair: Sequence[Node]) -> str | None:
    """Return the text of a key with no value, which is what YAML makes of a call's remainder."""
    return _unquoted(pair[0]) if _unquoted(pair[1]) == "" else None
