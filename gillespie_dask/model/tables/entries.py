"""Puts the content of each `{table: ...}` in its place, so that a model needs no file again."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.expressions.trees import IDENTIFIER
from gillespie_dask.model.network.axes import dim_names
from gillespie_dask.model.network.register import node_axis
from gillespie_dask.model.schema import at, axes_of, calendar_of, is_by_label
from gillespie_dask.model.tables.folder import Folder

_SECTIONS = ("axes", "species", "parameters", "events")


def is_table(value: Any) -> bool:
    return isinstance(value, Mapping) and "table" in value


def as_table(value: Any, name: str, over: Sequence[str]) -> Any:
    """Return a bare DataFrame as `{"table": ...}` if only a table can say what it means.

    That is a list of a matrix's entries, or a matrix whose rows are labelled `to`.
    """
    columns = set(getattr(value, "columns", ()))
    is_list = len(over) > 1 and ({*dim_names(over), name} <= columns or {"from", "to"} <= columns)
    if len(over) == 2 and columns and (value.index.name == "to" or value.columns.name == "from"):
        return {"table": value.rename_axis("to")}
    return {"table": value} if is_list else value


def read_by_counts(sections: Mapping[str, Any]) -> set[str]:
    """Return the names that a model's initial counts read, directly or through other names."""
    reads: dict[str, set[str]] = {}
    pending: set[str] = set()
    for section in ("species", "parameters", "definitions"):
        entries = sections.get(section)
        for key, value in entries.items() if isinstance(entries, Mapping) else ():
            names = set() if is_table(value) else _names_in(value)
            reads[str(key).partition("[")[0].strip()] = names
            if section == "species":
                pending |= names
    found: set[str] = set()
    while pending:
        found.add(name := pending.pop())
        pending |= reads.get(name, set()) - found
    return found


def _names_in(value: Any) -> set[str]:
    if isinstance(value, str):
        return set(re.findall(IDENTIFIER, value))
    items = value.values() if isinstance(value, Mapping) else value
    return set().union(*map(_names_in, items)) if isinstance(value, Mapping | list) else set()


def _written(section: str, key: str, value: Any) -> Any:
    if section not in ("species", "parameters") or not hasattr(value, "columns"):
        return value
    with at(section, key):
        name, loops = parse_key(key)
    return as_table(value, name, [loop.axis for loop in loops])


def with_tables_read(keywords: Mapping[str, Any], folder: Folder) -> Mapping[str, Any]:
    tabled = [
        (section, str(key), written)
        for section in _SECTIONS
        if isinstance(keywords.get(section), Mapping)
        for key, value in keywords[section].items()
        if is_table(written := _written(section, str(key), value))
    ]
    if not tabled:
        return keywords
    from gillespie_dask.model.tables import layout, movements, reading  # pandas is slow to import

    reader, calendar = reading.TableReader(folder), calendar_of(keywords)
    filled = dict(keywords) | {section: dict(keywords[section]) for section, _, _ in tabled}
    for section, axis, written in tabled:
        if section == "axes":
            with at(section, axis):
                filled[section][axis] = layout.axis_labels(reader, axis, written)
    axes = axes_of(filled)
    in_counts = read_by_counts(keywords)
    for section, key, written in tabled:
        if section == "axes":
            continue
        with at(section, key):
            if section == "events":
                species = filled.get("species")
                keys = map(str, species) if isinstance(species, Mapping) else ()
                axis = node_axis(written, keys, axes)
                filled[section][key] = movements.read(reader, written, axis, axes, calendar)
                continue
            name, loops = parse_key(key)
            over = [loop.axis for loop in loops]
            axes.shape(over)  # it refuses an unknown axis
            if is_by_label(written, over, axes):
                continue
            is_count = section == "species"
            entry = layout.Entry(name, over, axes, calendar, is_count, name in in_counts)
            filled[section][key] = entry.read(reader, written)
    return filled
