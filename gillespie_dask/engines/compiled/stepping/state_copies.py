"""Kernel functions that copy a state, written out from the table in `problem/state/states.py`.

A kernel cannot loop over the fields of a struct, so each function has a line for each field.
"""

from collections.abc import Callable, Iterable
from typing import Any

from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.jit.units import inline
from gillespie_dask.problem.state.states import FIELDS, INHERITED, ON_PATH


def _width(name: str) -> str:
    """Return the code for the number of columns in a field."""
    columns = FIELDS[name].columns
    return f"launch.widths.{name}" if isinstance(columns, str) else str(columns)


def _in_bank(name: str, row: str) -> str:
    """Return the code for a field in one row of the bank, and in column `n` if it has columns."""
    cell = f"{row} * {_width(name)} + n" if FIELDS[name].columns else row
    return f"launch.states.{name}[{cell}]"


def _on_path(name: str) -> str:
    return f"path.{ON_PATH[name]}[n]" if FIELDS[name].columns else f"path.{ON_PATH[name]}"


def _copying(
    function: str, arguments: str, names: Iterable[str], assignment: Callable[[str], str]
) -> Any:
    """Return a kernel function that makes an assignment in every column of each of these fields."""
    lines = [f"def {function}({arguments}) -> None:"]
    for name in names:
        loop = f"for n in range({_width(name)}): " if FIELDS[name].columns else ""
        lines.append(f"    {loop}{assignment(name)}")
    namespace: dict[str, Any] = {"__name__": __name__, "Launch": Launch, "Path": Path}
    exec(compile("\n".join(lines), f"<{function}>", "exec"), namespace)
    return inline(namespace[function])


load_fields: Callable[[Launch, Path, int], None] = _copying(
    "load_fields",
    "launch: Launch, path: Path, row: int",
    ON_PATH,
    lambda name: f"{_on_path(name)} = {_in_bank(name, 'row')}",
)
save_fields: Callable[[Launch, Path, int], None] = _copying(
    "save_fields",
    "launch: Launch, path: Path, row: int",
    ON_PATH,
    lambda name: f"{_in_bank(name, 'row')} = {_on_path(name)}",
)
inherit_fields: Callable[[Launch, int, int], None] = _copying(
    "inherit_fields",
    "launch: Launch, source: int, target: int",
    INHERITED,
    lambda name: f"{_in_bank(name, 'target')} = {_in_bank(name, 'source')}",
)
