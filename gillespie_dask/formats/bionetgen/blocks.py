"""The text of a `.net` file to the numbered lines of its blocks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gillespie_dask.errors import ModelError, brief

READ = ("parameters", "species", "groups", "functions", "reactions")
# What the network was generated from. Its rates already include the compartments' volumes.
_SKIPPED = ("molecule types", "compartments", "observables", "reaction rules", "reactions text")
_ALIASES = {"seed species": "species"}
_DIRECTIVE = re.compile(r"(substanceUnits|version|setOption|setModelName)\s*\(.*\)\s*;?")
_ENTRY = re.compile(r"([0-9]{1,9})\s+(.*)")


class Entry(NamedTuple):
    line: int
    number: int
    text: str


def read_blocks(text: str) -> dict[str, list[Entry]]:
    blocks: dict[str, list[Entry]] = {}
    block = ""
    for line, statement in _statements(text):
        if block in READ and (entry := _ENTRY.fullmatch(statement)):
            blocks[block].append(Entry(line, int(entry[1]), entry[2]))
            continue
        word, _, name = " ".join(statement.replace("_", " ").split()).partition(" ")
        name = _ALIASES.get(name, name)
        if block and (word, name) == ("end", block):
            block = ""
        elif block in _SKIPPED and word not in ("begin", "end"):
            continue
        elif block:
            raise ModelError(
                f"line {line}: expected a numbered entry or 'end {block}', got {brief(statement)}"
            )
        elif name == "model" or _DIRECTIVE.fullmatch(statement):
            continue
        elif word != "begin":
            raise ModelError(f"line {line}: expected 'begin' and a block, got {brief(statement)}")
        elif name not in READ + _SKIPPED:
            raise ModelError(f"line {line}: the block {brief(name)} is not supported")
        elif name in blocks:
            raise ModelError(f"line {line}: the block {name!r} is given twice")
        else:
            block, blocks[name] = name, []
    if block:
        raise ModelError(f"the file ends before 'end {block}'")
    for name in ("species", "reactions"):
        if name not in blocks:
            raise ModelError(f"not a generated network: there is no 'begin {name}'")
    return {name: blocks.get(name, []) for name in READ}


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Lines without their comments, joined where one ends in a backslash."""
    pending: list[str] = []
    for line, raw in enumerate([*re.split(r"\r\n?|\n", text), ""], start=1):
        code = raw.partition("#")[0].strip()
        pending.append(code.removesuffix("\\"))
        if not code.endswith("\\"):
            if statement := " ".join(pending).strip():
                yield line, statement
            pending.clear()
