"""Parses the key of a declaration into its name, its loops over axes and its filter."""

import re

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.parser import Loop
from gillespie_dask.expressions.trees import IDENTIFIER

_KEY = re.compile(rf"\s*({IDENTIFIER})\s*\[([^][]*)\]\s*")
_FILTER = re.compile(r"(?<=\w)(?<!\bin)\s+if\b")
_LOOP = re.compile(rf"\s*({IDENTIFIER})(?:\s+in\s+({IDENTIFIER}))?\s*")


def parse_key(key: str) -> tuple[str, tuple[Loop, ...]]:
    """Return the name and the loops of a key such as `move[p in patch, q in patch]`."""
    match = _KEY.fullmatch(key)
    if not match:
        return key, ()
    loops = []
    for item in _FILTER.split(match[2])[0].split(","):
        loop = _LOOP.fullmatch(item)
        if not loop:
            raise ModelError(f"expected an axis or 'variable in axis', got {brief(item.strip())}")
        loops.append(Loop(loop[1], loop[2] or loop[1]))
    return match[1], tuple(loops)


def parse_filter(key: str) -> str | None:
    """Return the condition in a key such as `step[k in stage if k < 2]`, if it has one."""
    match = _KEY.fullmatch(key)
    parts = _FILTER.split(match[2], maxsplit=1) if match else []
    return parts[1].strip() if len(parts) == 2 else None
