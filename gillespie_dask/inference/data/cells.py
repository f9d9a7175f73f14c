"""The cells of a table of data, dated and matched to a model's names, but not yet interpreted.

A reader of files gives a `Sheet`. `read_data` then says what interval each value covers, and what a
row that is absent or a cell without a number means.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import InputError
from gillespie_dask.typedefs import Floats, Ints

# A filter holds an entry for every time and element, whether or not the data has a cell for it.
MOST_ENTRIES = 10**7
MOST_ENTRIES_PER_CELL = 10  # which lets large data pass that limit


class Mark(IntEnum):
    """What a cell holds."""

    NUMBER = 0  # any number, even a negative or fractional count
    EMPTY = 1  # nothing, or a word such as NA
    DASH = 2
    BELOW = 3  # a count that is less than the cell's value, as in `<5`
    ABOVE = 4  # a count that is more than the cell's value, as in `>20`


LIMIT_SIGNS = {Mark.BELOW: "<", Mark.ABOVE: ">"}


class Cells(NamedTuple):
    """Arrays with an entry for each cell, in any order. No time and element come twice.

    A row has a cell for an element if its labels name that element, even if the cell is empty. So
    an element has no cell at a time exactly where its row is absent.
    """

    # All that the columns could hold, in the model's order, as in "cases[child]". A column beside a
    # column of labels could hold every label that `where` allows, so an element may have no cell.
    elements: tuple[str, ...]
    element: Ints  # a place in `elements`
    time: Ints  # a place in the sheet's `times`
    value: Floats  # NaN for an empty cell or a dash
    mark: NDArray[np.int8]
    row: Ints  # as the user would count it in the file
    column: Ints  # a place in the sheet's `headers`

    @staticmethod
    def none() -> "Cells":
        """Return a collection without any cell."""
        places = np.zeros(0, np.int64)
        return Cells((), places, places, np.zeros(0), np.zeros(0, np.int8), places, places)


class Sheet(NamedTuple):
    """All that a table of data says."""

    source: str  # the name of the file, for messages
    headers: tuple[str, ...]  # as the file writes them
    times: Floats  # of all rows, distinct and increasing; for a period, the first instant after it
    period_starts: Floats | None  # for each time, the first instant of its period, if it has one
    period: str | None  # the name of those periods
    observations: Cells
    parameters: Cells  # of those that `Network.read_only_by_observations` names
    cumulative: tuple[str, ...] | None  # the observations declared as running totals, if any were
    where_from: Callable[[int], str]  # the `where` that keeps the rows from the time at a place on

    @property
    def most_entries(self) -> int:
        """Return the limit on the number of times multiplied by the number of elements."""
        return max(MOST_ENTRIES, MOST_ENTRIES_PER_CELL * len(self.observations.value))

    def check_size(self, time_count: int, element_count: int) -> None:
        """Refuse data whose table of times and elements would be far larger than its file."""
        if time_count * element_count > self.most_entries:
            raise InputError(
                f"{self.source}: {time_count:,} times for each of {element_count:,} elements are "
                f"more than the limit of {self.most_entries:,} entries; group the times, as by "
                f"day or by week, or keep fewer rows with gd.Data's where="
            )

    def fault(self, cells: Cells, cell: int, cause: str) -> InputError:
        """Return an error that names the file and the row of one of the cells."""
        return InputError(f"{self.source}, row {cells.row[cell]}: {cause}")
