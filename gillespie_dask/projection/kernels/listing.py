"""Lists distinct rows of numbers in a hash table, and finds them again."""

import functools
from collections.abc import Callable

import numpy as np

from gillespie_dask.distributions.streams import SPLIT_STEP
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import Kernel, export, inline, load
from gillespie_dask.typedefs import Floats, Ints

ABSENT = -1


class RowTable(Struct):
    """Distinct rows, and an open hash table of their places."""

    width: int
    count: int
    room: int
    rows: Floats
    mask: int  # the number of slots, less one
    slots: Ints


class RowQuery(Struct):
    """Some rows, each of which is taken with each of some shifts added to it."""

    count: int
    rows: Floats
    shift_count: int
    shifts: Floats
    shifted: Floats  # room for one row
    places: Ints  # (shift, row)
    low: Floats  # for `_add_reachable`, as is the next
    high: Floats


@inline
def _slot_of(table: RowTable, row: Floats) -> int:
    """Return the slot that has a row's place, or else the free slot where it belongs."""
    width = table.width
    mixed = np.uint64(0)
    for column in range(width):
        mixed ^= np.float64(row[column]).view(np.uint64)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * SPLIT_STEP
    slot = int(np.int64(mixed >> np.uint64(24))) & table.mask
    while table.slots[slot] != ABSENT:
        first = table.slots[slot] * width
        column = 0
        while column < width and table.rows[first + column] == row[column]:
            column += 1
        if column == width:
            break
        slot = (slot + 1) & table.mask
    return slot


@inline
def _shift(table: RowTable, query: RowQuery, rows: Floats, place: int, shift: int) -> None:
    """Put one of the rows, with one of the shifts added, into the query's `shifted`."""
    width = table.width
    for column in range(width):
        query.shifted[column] = rows[place * width + column] + query.shifts[shift * width + column]


@inline
def _add(table: RowTable, row: Floats) -> int:
    """Return the place of a row, which is added if it is new, or ABSENT if there is no room."""
    slot = _slot_of(table, row)
    if table.slots[slot] == ABSENT and table.count < table.room:
        for column in range(table.width):
            table.rows[table.count * table.width + column] = row[column]
        table.slots[slot] = table.count
        table.count += 1
    return int(table.slots[slot])


@export
def _add_all(table: RowTable, query: RowQuery) -> int:
    for place in range(query.count):
        _shift(table, query, query.rows, place, 0)
        query.places[place] = _add(table, query.shifted)
    return 0


@export
def _find_all(table: RowTable, query: RowQuery) -> int:
    for shift in range(query.shift_count):
        for place in range(query.count):
            _shift(table, query, query.rows, place, shift)
            query.places[shift * query.count + place] = table.slots[_slot_of(table, query.shifted)]
    return 0


@export
def _add_reachable(table: RowTable, query: RowQuery) -> int:
    """Add all that the shifts lead to within the bounds. Return 1 if there is no room for that."""
    place = 0
    while place < table.count:
        for shift in range(query.shift_count):
            _shift(table, query, table.rows, place, shift)
            is_inside = True
            for column in range(table.width):
                value = query.shifted[column]
                is_inside &= (value >= query.low[column]) & (value <= query.high[column])
            if is_inside and _add(table, query.shifted) == ABSENT:
                return 1
        place += 1
    return 0


@functools.cache
def loaded(function: Callable[..., int]) -> Kernel:
    """Return a kernel, which is compiled or read from the cache when it is first asked for."""
    return load(function)


class Listing:
    """The distinct ones among some rows, in the order in which they first come."""

    def __init__(self, rows: Floats, room: int = 0) -> None:
        """List the rows, with `room` for so many in all. `places` tells where each has gone."""
        room = max(room, len(rows))
        self._rows = np.empty((room, rows.shape[1]))
        slots = np.full(2 ** (2 * room).bit_length(), ABSENT)
        self._table = RowTable(
            width=rows.shape[1], room=room, rows=self._rows, mask=len(slots) - 1, slots=slots
        )
        self.nbytes = self._rows.nbytes + slots.nbytes
        query = _query(rows, np.zeros((1, rows.shape[1])))
        loaded(_add_all).bind(self._table, query)()
        self.places: Ints = query.places[0]

    @property
    def rows(self) -> Floats:
        """The rows that are listed."""
        return self._rows[: self._table.count]

    def find(self, rows: Floats, shifts: Floats | None = None) -> Ints:
        """Return the place of each row, or ABSENT. With `shifts`, they lie along (shift, row)."""
        query = _query(rows, np.zeros((1, rows.shape[1])) if shifts is None else shifts)
        loaded(_find_all).bind(self._table, query)()
        places: Ints = query.places[0] if shifts is None else query.places
        return places

    def add_reachable(self, shifts: Floats, low: Floats, high: Floats) -> bool:
        """Add all that the shifts lead to within the bounds. Return False if room runs out."""
        query = _query(self._rows[:0], shifts)
        query.low = low
        query.high = high
        return not loaded(_add_reachable).bind(self._table, query)()


def _query(rows: Floats, shifts: Floats) -> RowQuery:
    return RowQuery(
        count=len(rows),
        rows=np.ascontiguousarray(rows, np.float64),
        shift_count=len(shifts),
        shifts=np.ascontiguousarray(shifts, np.float64),
        shifted=np.empty(rows.shape[1]),
        places=np.empty((len(shifts), len(rows)), np.int64),
    )
