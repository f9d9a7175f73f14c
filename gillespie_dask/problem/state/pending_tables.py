"""Holds the lists of what is pending as lines of text, which a Dataset of states has as an index.

`xr.concat` repeats every other kind of variable for each replicate, and netCDF pads a string for
each state to the longest. An index is merged instead, and lines of one length need no padding.
So all the values of one call of `states()` form a *table*, and each state says where its own lie.

A line is its table's checksum, its own number, and some of the values as little-endian doubles in
Base64. Saved states depend on this form.
"""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import InputError
from gillespie_dask.model.network.start import is_count
from gillespie_dask.problem.state.ragged import Ragged
from gillespie_dask.typedefs import Floats

_VALUES_IN_A_LINE = 192
_CHECKSUM_DIGITS = 13  # hexadecimal; a float holds so many, so that masking states keeps them all
_DOUBLE = np.dtype("<f8")
_DAMAGED = (
    "the states have lost some of what is pending, or it was changed. Keep their pending_first, "
    "pending_table and pending_line whole, and join states with join='outer'"
)


def as_lines(values: Floats) -> tuple[int, NDArray[np.object_]]:
    """Return the checksum of a table, and its lines. Even an empty table has one."""
    values = np.ascontiguousarray(values, _DOUBLE)
    checksum = _checksum(values.data)
    lines = []
    for number, first in enumerate(range(0, max(len(values), 1), _VALUES_IN_A_LINE)):
        text = base64.b64encode(values[first : first + _VALUES_IN_A_LINE].data).decode()
        lines.append(f"{_name(checksum)}:{number:09d}:{text}")
    return checksum, np.array(lines, object)


def from_lines(lines: Iterable[Any], tables: Floats, first: Floats, length: Floats) -> Ragged:
    """Return the lists of some states, whose `tables` may be any of those among the lines.

    `first` and `length` have a further dim for a state's lists. Where a join has left NaN in
    `length`, the list is empty.
    """
    length = np.nan_to_num(length)
    in_use = length != 0
    first = np.where(in_use, first, 0)
    table_of_list = np.broadcast_to(tables[..., None], length.shape)[in_use]
    if not (is_count(first).all() and is_count(length).all() and is_count(table_of_list).all()):
        raise InputError(_DAMAGED)
    checksums, places = np.unique(table_of_list.astype(np.int64), return_inverse=True)
    lines_by_table = defaultdict(set)
    for line in map(str, lines):
        lines_by_table[line.partition(":")[0]].add(line)
    content = bytearray()
    edges = [0]  # of the tables in `content`, counted in values
    for checksum in checksums.tolist():
        _append_table(content, lines_by_table[_name(checksum)], checksum)
        edges.append(len(content) // _DOUBLE.itemsize)
    lists = Ragged(first.astype(np.int64), length.astype(np.int64), np.frombuffer(content, _DOUBLE))
    lists.first[in_use] += np.array(edges)[places]
    if ((lists.first + lists.length)[in_use] > np.array(edges)[places + 1]).any():
        raise InputError(_DAMAGED)
    return lists


def _append_table(content: bytearray, lines: set[str], checksum: int) -> None:
    start = len(content)
    try:
        for line in sorted(lines):
            content += base64.b64decode(line.rpartition(":")[2])
    except ValueError:
        raise InputError(_DAMAGED) from None
    if _checksum(memoryview(content)[start:]) != checksum:
        raise InputError(_DAMAGED)


def _name(checksum: int) -> str:
    return f"{checksum:0{_CHECKSUM_DIGITS}x}"


def _checksum(content: memoryview) -> int:
    return int(hashlib.sha256(content).hexdigest()[:_CHECKSUM_DIGITS], 16)
