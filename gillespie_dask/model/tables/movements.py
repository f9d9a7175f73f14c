"""Reads the table of a register: movements of individuals between nodes, one in each row.

A node is a label of the register's axis, such as a farm. A row moves a count, or else a share.
"""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gillespie_dask.dates import DATE, Calendar
from gillespie_dask.dates.periods import checked_period
from gillespie_dask.distributions.samplers.arithmetic import EXACT_FLOAT_LIMIT
from gillespie_dask.errors import ModelError, brief
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.register import COLUMNS, NOWHERE, RULES
from gillespie_dask.model.schema import check_keys
from gillespie_dask.model.tables.layout import column_name
from gillespie_dask.model.tables.reading import TableReader
from gillespie_dask.model.tables.selection import Where
from gillespie_dask.model.tables.table import Table
from gillespie_dask.model.tables.times import find_time_columns, read_times, time_names
from gillespie_dask.typedefs import Floats, Ints

_COLUMN_KEYS = ("time", "from", "to", "count")
_SHARE_RANGE = "it must be from 0 to 1, as 0.1 is for 10%"

# SimInf's tables of events have names of their own, and say what kind of movement each row is.
_SIMINF_COLUMNS = {"from": "node", "to": "dest", "count": "n"}
_EXIT, _ENTER, _INTERNAL, _EXTERNAL = range(4)
_SIMINF_KINDS = {"exit": _EXIT, "enter": _ENTER, "intTrans": _INTERNAL, "extTrans": _EXTERNAL}
_SIMINF_KINDS |= {str(code): code for code in _SIMINF_KINDS.values()}


def read(
    reader: TableReader,
    written: Mapping[str, Any],
    axis: str,
    axes: Axes,
    calendar: Calendar | None,
) -> dict[str, Any]:
    """Return the register with its columns in place of its table."""
    check_keys(written, ("table", *_COLUMN_KEYS, "share", "where", "period", *RULES))
    times_named = time_names(written.get("time"))
    period = checked_period(written.get("period"))
    where = Where.of(written.get("where"))
    names = [column_name(written, key) or key for key in ("from", "to", "count")]
    expected = [*names, *(times_named or ["time", DATE]), *where.choices]
    table = where.applied(reader.read(written["table"], expected))
    kinds = _siminf_kinds(table)
    if kinds is not None:
        usual = {key: name for key, name in _SIMINF_COLUMNS.items() if table.find(name) is not None}
        written = {**usual, **written}
    source_column, target_column = (
        table.column(column_name(written, key) or key) for key in ("from", "to")
    )
    entry = {key: written[key] for key in RULES if key in written} | {"axis": axis}
    if not len(table):  # a selection of a DataFrame may have no rows, but such a file is a slip
        if isinstance(written["table"], str | os.PathLike):
            raise table.fault(
                "there are no rows below the header; for none, leave the register out"
            )
        return entry | {key: [] for key in COLUMNS}

    time_columns = find_time_columns(table, times_named)
    times = read_times(table, time_columns, calendar, period).starts
    if calendar and times.dtype.kind == "M":
        times = np.asarray(calendar.days(times))
    labels = list(axes.positions[axis])
    sources = _nodes(table, source_column, axis, labels)
    if kinds is None:
        targets = _nodes(table, target_column, axis, labels)
    else:
        sources, targets = _siminf_ends(table, kinds, sources, target_column, axis, labels)
    wrong = (sources == NOWHERE) & (targets == NOWHERE)
    if wrong.any():
        cause = f"{table.header[source_column]} and {table.header[target_column]} are both empty"
        raise table.fault(cause, int(wrong.argmax()))
    used_columns = [*time_columns, source_column, target_column, *map(table.column, where.choices)]
    counts, shares = _counts_and_shares(table, written, used_columns)
    return entry | {
        "times": times,
        "from": sources,
        "to": targets,
        "count": counts,
        "share": shares,
        "rows": table.cells.index.to_numpy(),
    }


def _nodes(table: Table, column: int, axis: str, labels: list[str]) -> Ints:
    """Return the position on the axis of each row's node, or NOWHERE if its cell is empty."""
    try:
        return table.places(column, axis, labels, NOWHERE)
    except ModelError:
        written = table.select(np.flatnonzero(table.filled(column))).labels(column)
        if "0" in labels or {"0", "0.0"}.isdisjoint(written):
            raise
        raise table.fault(
            f"0 in column {brief(table.header[column])} is no label of axis {brief(axis)}; "
            f"if it stands for no {axis}, leave those cells empty"
        ) from None


def _counts_and_shares(
    table: Table, written: Mapping[str, Any], used_columns: Collection[int]
) -> tuple[Any, Floats]:
    """Return each row's count, and its share, which is 0 unless the count is 0 or empty."""
    share = written.get("share")
    if share is None:
        present = (name for name in ("share", "proportion") if table.find(name) is not None)
        share = next(present, None)
    shares = np.zeros(len(table))
    if share is None:
        return _counts(table, written.get("count"), used_columns, has_share=False), shares

    if isinstance(share, str):
        column = table.column(share)
        has_share = table.filled(column)
        counts = _counts(table, written.get("count"), [*used_columns, column], has_share)
        rows = np.flatnonzero(has_share & (counts == 0))
        shares[rows] = _numbers_in(table, column, rows, whole=False)
        wrong = (shares < 0) | (shares > 1)
        if wrong.any():
            cause = f"{shares[wrong][0]:g} is no share; {_SHARE_RANGE}"
            raise table.fault(cause, int(wrong.argmax()))
        return counts, shares

    if not (isinstance(share, int | float) and 0 <= share <= 1):
        raise ModelError(f"share names a column or is a number: {_SHARE_RANGE}, got {brief(share)}")
    counts = _counts(table, written.get("count"), used_columns, has_share=True)
    shares[counts == 0] = share
    return counts, shares


def _counts(
    table: Table, given: str | int | None, used_columns: Collection[int], has_share: Any
) -> Any:
    """Return each row's count. `given` names their column, or is the count of every row.

    `has_share` says, for all rows or for each, whether a share can stand in for its count.
    """
    name = "count" if given is None else str(given)
    if isinstance(given, str) or table.find(name) is not None:
        column = table.column(name)
        rows = np.flatnonzero(table.filled(column) | np.logical_not(has_share))
        counts = np.zeros(len(table))
        counts[rows] = _numbers_in(table, column, rows, whole=True)
    elif given is not None:
        counts = np.full(len(table), given)
    else:
        _refuse_unnamed_counts(table, used_columns)
        if np.any(has_share) and not np.all(has_share):
            raise table.fault(
                "this row has no share, and no column gives it a count; write 0 if nobody moves",
                int(np.argmin(has_share)),
            )
        counts = np.where(has_share, 0, np.ones(len(table)))
    wrong = (counts < 0) | (counts % 1 != 0) | (counts >= EXACT_FLOAT_LIMIT)
    if wrong.any():
        count = counts[wrong][0]
        remedy = "; name a column of shares with 'share'" if 0 < count < 1 else ""
        cause = f"{count:.16g} is no count; it must be a whole number, 0 or more{remedy}"
        raise table.fault(cause, int(wrong.argmax()))
    return counts


def _refuse_unnamed_counts(table: Table, used_columns: Collection[int]) -> None:
    """Refuse a table with no column of counts if an unused column could be meant as one."""
    for column, name in enumerate(table.header):
        if name and column not in used_columns and table.has_numbers(column):
            raise table.fault(
                f"there is no column 'count', but {brief(name)} holds numbers; name the column "
                f"of counts with 'count', or write count: 1 if each row is one individual, "
                f"or count: 0 if each moves a share"
            )


def _numbers_in(table: Table, column: int, rows: Ints, *, whole: bool) -> Any:
    """Return the numbers in some rows of a column, whatever its other rows hold."""
    return table.select(rows).numbers([column], whole=whole)[:, 0] if len(rows) else np.zeros(0)


def _siminf_kinds(table: Table) -> Ints | None:
    """Return each row's kind of event if the table is one of SimInf's, and else None."""
    event, node, dest = (table.find(name) for name in ("event", "node", "dest"))
    if event is None or node is None or dest is None:
        return None
    if not len(table):
        return np.zeros(0, np.int64)
    if not table.filled(event).all():
        return None
    spellings = table.labels(event)
    if not set(spellings) <= _SIMINF_KINDS.keys():
        return None
    codes = np.array([_SIMINF_KINDS[spelling] for spelling in spellings])
    return codes.take(table.places(event, "event", spellings))


def _siminf_ends(
    table: Table, kinds: Ints, nodes: Ints, dest: int, axis: str, labels: list[str]
) -> tuple[Ints, Ints]:
    """Return the sources and the targets. Only a transfer has a `dest`, and others hold 0 there."""
    _refuse_other_compartments(table, kinds)
    targets = np.full(len(table), NOWHERE)
    with_dest = np.flatnonzero((kinds == _EXTERNAL) | (nodes == NOWHERE))
    if len(with_dest):
        targets[with_dest] = _nodes(table.select(with_dest), dest, axis, labels)
    is_birth = (kinds == _ENTER) & (nodes != NOWHERE)
    return np.where(is_birth, NOWHERE, nodes), np.where(is_birth, nodes, targets)


def _refuse_other_compartments(table: Table, kinds: Ints) -> None:
    """Refuse rows whose compartments one `move` and one `enter` cannot stand for."""
    changes_species = kinds == _INTERNAL
    if (shift := table.find("shift")) is not None:
        changes_species |= table.numbers([shift])[:, 0] != 0
    if changes_species.any():
        raise table.fault(
            "this event shifts individuals to another compartment, which a register cannot do; "
            "leave such rows out, and write them as events with 'at' and 'set'",
            int(changes_species.argmax()),
        )
    if (select := table.find("select")) is None:
        return
    for key, rows in (("enter", kinds == _ENTER), ("move", kinds != _ENTER)):
        values = np.unique(table.numbers([select])[rows])
        if len(values) > 1:
            raise table.fault(
                f"'select' is {values[0]:g} in some rows and {values[1]:g} in others, which one "
                f"{key!r} cannot stand for; make a register of the rows with each value"
            )
