"""The text of a `.net` file to the numbered lines of its blocks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gillespie_dask.errors import ModelError, brief

# run_network reads only these. The others hold what the network was generated from.
READ = ("parameters", "species", "groups", "functions", "reactions")
_INDEX_IS_OPTIONAL = ("parameters", "species", "groups")
_ALIASES = {"seed species": "species"}
_DIRECTIVE = re.compile(r"(substanceUnits|version|setOption|setModelName)\s*\(.*\)\s*;?")
_ENTRY = re.compile(r"([0-9]{1,9})\s+(.*)")


class Entry(NamedTuple):
    """One entry of a block: its line in the file, its index in the block, and what follows that."""

    line: int
    number: int
    text: str


def read_blocks(text: str) -> dict[str, list[Entry]]:
    """Return the entries of each block in `READ`. A block that the file lacks has none."""
    blocks: dict[str, list[Entry]] = {}
    block = ""
    for line, statement in _statements(text):
        entry = _ENTRY.fullmatch(statement)
        if entry and block in READ:
            blocks[block].append(Entry(line, int(entry[1]), entry[2]))
            continue
        word, *rest = statement.split()
        name = " ".join(rest).replace("_", " ")
        name = _ALIASES.get(name, name)
        if block and (word, name) == ("end", block):
            block = ""
        elif block and word in ("begin", "end"):
            raise ModelError(f"line {line}: expected 'end {block}', got {brief(statement)}")
        elif block in _INDEX_IS_OPTIONAL:
            blocks[block].append(Entry(line, len(blocks[block]) + 1, statement))
        elif block in READ:
            raise ModelError(
                f"line {line}: expected a numbered entry or 'end {block}', got {brief(statement)}"
            )
        elif block or name == "model" or _DIRECTIVE.fullmatch(statement):
            continue
        elif word != "begin" or not name:
            raise ModelError(f"line {line}: expected 'begin' and a block, got {brief(statement)}")
        elif name in READ and name in blocks:
            raise ModelError(f"line {line}: the block {name!r} is given twice")
        else:
            block = name
            blocks[name] = []
    if block:
        raise ModelError(f"the file ends before 'end {block}'")
    for name in ("species", "reactions"):
        if name not in blocks:
            raise ModelError(f"not a generated network: there is no 'begin {name}'")
    return {name: blocks.get(name, []) for name in READ}


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield numbered lines without their comments, joined where one ends in a backslash."""
    pending: list[str] = []
    for line, raw in enumerate([*re.split(r"\r\n?|\n", text), ""], start=1):
        code = raw.partition("#")[0].strip()
        pending.append(code.removesuffix("\\"))
        if not code.endswith("\\"):
            statement = " ".join(pending).strip()
            if statement:
                yield line, statement
            pending.clear()
