"""Replaces each `{table: ...}` of a model by its content, so that no file is needed again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.expressions.trees import IDENTIFIER
from gillespie_dask.model.network.axes import dim_names
from gillespie_dask.model.network.register import node_axis
from gillespie_dask.model.network.series import is_series
from gillespie_dask.model.schema import at, axes_of, calendar_of, is_by_label
from gillespie_dask.model.tables.folder import Folder

_SECTIONS = ("axes", "species", "variables", "parameters", "events")


def is_table(value: Any) -> bool:
    """Return True if a model's entry is written as `{table: ...}`."""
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
        if not isinstance(entries, Mapping):
            continue
        for key, value in entries.items():
            names = set() if is_table(value) else _names_in(value)
            defined = str(key).partition("[")[0].strip()
            reads[defined] = names
            if section == "species":
                pending |= names
    reached: set[str] = set()
    while pending:
        name = pending.pop()
        reached.add(name)
        pending |= reads.get(name, set()) - reached
    return reached


def _names_in(value: Any) -> set[str]:
    """Return the identifiers in a text, or in all the texts of nested lists and mappings."""
    if isinstance(value, str):
        return set(re.findall(IDENTIFIER, value))
    if isinstance(value, Mapping):
        return _names_in(list(value.values()))
    if isinstance(value, list):
        return set().union(*map(_names_in, value))
    return set()


def _table_entries(keywords: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yield the section, the key and the `{table: ...}` of each entry that is a table.

    Of a variable, it is the initial value that can be one.
    """
    for section in _SECTIONS:
        if not isinstance(keywords.get(section), Mapping):
            continue
        for key, value in keywords[section].items():
            if section == "variables":
                value = value.get("initial") if isinstance(value, Mapping) else None
            if section not in ("axes", "events") and hasattr(value, "columns"):
                with at(section, str(key)):
                    name, loops = parse_key(str(key))
                value = as_table(value, name, [loop.axis for loop in loops])
            if is_table(value):
                yield section, str(key), value


def with_tables_read(keywords: Mapping[str, Any], folder: Folder) -> Mapping[str, Any]:
    """Return a model's keywords with the content of each table in place of its name."""
    entries = list(_table_entries(keywords))
    if not entries:
        return keywords
    from gillespie_dask.model.tables import layout, movements, reading  # pandas is slow to import

    reader = reading.TableReader(folder)
    calendar = calendar_of(keywords)
    filled = dict(keywords) | {section: dict(keywords[section]) for section, _, _ in entries}
    for section, axis, written in entries:
        if section == "axes":
            with at(section, axis):
                filled[section][axis] = layout.axis_labels(reader, axis, written)
    axes = axes_of(filled)
    in_counts = read_by_counts(keywords)
    for section, key, written in entries:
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
            content = entry.read(reader, written)
            if section == "variables":
                if isinstance(content, Mapping) and is_series(content):
                    raise ModelError(
                        "an initial value cannot change with time; "
                        "a table over time belongs under parameters, where the rate can read it"
                    )
                content = {**keywords[section][key], "initial": content}
            filled[section][key] = content
    return filled
