"""Checks and holds a register: an event that is a table of movements between nodes.

A node is a label of the register's axis, such as a farm. Each row moves some individuals.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gillespie_dask.distributions.samplers.arithmetic import EXACT_FLOAT_LIMIT
from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.expressions.vectors import Vector
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.series import finite_numbers
from gillespie_dask.typedefs import Floats, Ints

NOWHERE = -1  # the source of a birth, and the target of those who leave
_REQUIRED_COLUMNS = ("times", "from", "to", "count")
COLUMNS = (*_REQUIRED_COLUMNS, "share", "rows")
RULES = ("axis", "move", "enter", "unless")


@dataclass(frozen=True)
class Register:
    """The movements of a register. Each vector but `species` has an item for each row."""

    axis: str
    times: Vector  # in order
    sources: Vector  # positions on the axis
    targets: Vector
    counts: Vector
    shares: Vector  # in a row whose count is 0, the chance with which each individual moves
    # (node, column): the positions of those that move, and last of the newborn. They count through
    # the network's species, and then through its variables.
    species: Vector
    unless: str | None  # a definition along the axis; a row is skipped if it holds at either end
    rows: Ints = field(compare=False)  # in the table, for messages


def is_register(value: Any) -> bool:
    """Return True if an entry under `events` is written as a register."""
    return isinstance(value, Mapping) and ("move" in value or "table" in value)


def moved(written: Mapping[str, Any]) -> list[str]:
    """Return the species that a register's `move` lists."""
    move = written.get("move")
    names = [move] if isinstance(move, str) else move
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
        return list(names)
    raise ModelError(f"'move' must list the species that a register moves, got {brief(move)}")


def node_axis(written: Mapping[str, Any], species_keys: Iterable[str], axes: Axes) -> str:
    """Return the axis whose labels are a register's nodes.

    That is the `axis` that is given, or else the only one that `move` and `enter` all leave open.
    """
    if "axis" in written:
        axis = written["axis"]
        if not isinstance(axis, str) or axis not in axes.labels:
            raise ModelError(f"unknown axis {brief(axis)}{suggest(axis, axes.labels)}")
        return axis
    declared = {name: loops for name, loops in map(parse_key, species_keys) if loops}

    def open_axes(text: str) -> set[str]:
        name, _, indices = (part.strip() for part in text.partition("["))
        if name not in declared:
            raise ModelError(f"{brief(name)} is no species with axes{suggest(name, declared)}")
        given = {index.strip() for index in indices.rstrip("]").split(",")}
        return {loop.axis for loop in declared[name] if not indices or loop.axis in given}

    shared = set(axes.labels).intersection(*map(open_axes, moved(written)))
    if len(shared) > 1 and isinstance(written.get("enter"), str):
        shared &= open_axes(written["enter"])
    if len(shared) != 1:
        raise ModelError("name the axis that 'from' and 'to' are labels of, with 'axis'")
    return shared.pop()


def normalise_register(written: Mapping[str, Any], axis: str, axes: Axes) -> dict[str, Any]:
    """Return a register as it is saved: an array for each column, with positions for labels."""
    missing = [key for key in _REQUIRED_COLUMNS if key not in written]
    if missing:
        raise ModelError(f"a register needs a 'table'; without one it lacks {missing[0]!r}")
    times = finite_numbers(written["times"], "times")
    given = {"rows": np.arange(1, times.size + 1)} | dict(written)
    entry: dict[str, Any] = {"times": times}
    node_limits = NOWHERE, len(axes.labels[axis])
    limits = {
        "from": node_limits,
        "to": node_limits,
        "count": (0, EXACT_FLOAT_LIMIT),
        "rows": (0, 2**53),
    }
    for key, (least, end) in limits.items():
        column = finite_numbers(given[key], key)
        if column.shape != (times.size,) or times.ndim != 1:
            raise ModelError(f"{key} and times must be lists of equal length")
        if ((column < least) | (column >= end) | (column % 1 != 0)).any():
            raise ModelError(f"{key} must hold whole numbers from {least} to {end - 1:.0f}")
        entry[key] = column.astype(np.int64)
    if ((entry["from"] == NOWHERE) & (entry["to"] == NOWHERE)).any():
        raise ModelError("a movement needs 'from' or 'to'")
    if "share" in written:
        shares = _checked_shares(written["share"], entry["count"])
        if shares.any():  # a register of counts alone is written without the column
            entry["share"] = shares
    order = np.argsort(times, kind="stable")
    entry = {key: column[order] for key, column in entry.items()}
    if not isinstance(written.get("enter", ""), str):
        raise ModelError(f"'enter' must name a species, got {brief(written['enter'])}")
    rules = {key: written[key] for key in ("enter", "unless") if key in written}
    return entry | {"axis": axis, "move": moved(written)} | rules


def _checked_shares(written: Any, counts: Ints) -> Floats:
    shares = finite_numbers(written, "share")
    if shares.shape != counts.shape:
        raise ModelError("share and times must be lists of equal length")
    if ((shares < 0) | (shares > 1)).any():
        raise ModelError("share must hold numbers from 0 to 1")
    return np.where(counts == 0, shares, 0.0)
