"""What the paths of a bank wait for, in memory that grows and shrinks with it.

An *entry* is a time, a cause, an assignment and a value. A delayed event has one for each value
that it took from its trigger, and then one with `NO_ASSIGNMENT`, as everything else has. The value
of a reaction's entry counts the further ones that are due with it, in a cohort.

A path's entries lie side by side in a *block*, and are never changed there: a path that has gone
on writes new ones. So the copies of a particle share their entries, and a block is freed as soon
as no path has its entries in it.
"""

import threading
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gillespie_dask.problem.state.ragged import stretches
from gillespie_dask.typedefs import Floats, Ints

NO_ASSIGNMENT = -1

# The widths of a stored entry. It leaves out the last numbers if they are the same for all entries.
TIME_ALONE = 1
WITH_CAUSE = 2
WHOLE_ENTRY = 4

# Takes the bytes that are wanted and those already held, and raises if there is no room for them.
CheckGrowth: TypeAlias = Callable[[int, int], None]

_LEAST_BLOCK_CELLS = 2**18
_LEAST_BLOCK_CELLS_PER_PATH = 8  # so that looking for unused blocks costs less than filling one
_BLOCKS_FOR_ALL_ENTRIES = 16


def allow_any(more: int, held: int) -> None:
    """Leave it to the system to refuse memory."""


class Pending:
    """The part of a bank's states that has no fixed size. Several threads may write to it."""

    def __init__(self, counts: Ints, width: int, only_cause: int, new_stays: Ints) -> None:
        self.counts = counts  # of each path's entries; the states' own `pending_count`
        self.width = width
        self.only_cause = only_cause  # that of every entry, if the width is `TIME_ALONE`
        self.new_stays = new_stays  # by completion: whether those staying have yet to draw for it
        # For each path, the address of its block, and the cell there at which its entries begin.
        self.places = np.zeros((len(counts), 2), np.int64)
        self.kept = True  # if not, an engine drops what is pending when a path ends
        # Entries that are saved before this time are only read by the engine. It may then leave
        # them out of order, and keep stays in stages, each with its chance in place of a time.
        self.private_until = -np.inf
        self.check_growth: CheckGrowth = allow_any
        self._blocks: dict[int, Floats] = {}  # by address
        self._open_blocks: dict[object, int] = {}  # the address that each writer is filling
        self._lock = threading.Lock()

    def entries(self, rows: Ints) -> Floats:
        """Return a row of four numbers for each entry of these paths, one path after the other."""
        counts = self.counts[rows]
        entries = np.empty((counts.sum(), WHOLE_ENTRY))
        entries[:, 1:] = self.only_cause, NO_ASSIGNMENT, 0.0
        targets = counts.cumsum() - counts
        addresses, first_cells = self.places[rows].T
        for address in np.unique(addresses[counts > 0]).tolist():
            here = addresses == address
            block = self._blocks[address].reshape(-1, self.width)
            stored = block[stretches(first_cells[here] // self.width, counts[here])]
            entries[stretches(targets[here], counts[here]), : self.width] = stored
        return entries

    def put(self, rows: Ints, counts: Ints, entries: Floats) -> None:
        """Give these paths so many of the entries each, in the form that `entries` returns."""
        self.counts[rows] = counts
        if len(entries):
            block = self.open_block(self, len(entries), exactly=True)
            block[:] = entries[:, : self.width].ravel()
            self.places[rows, 0] = block.ctypes.data
            self.places[rows, 1] = self.width * (counts.cumsum() - counts)

    def open_block(self, writer: object, entries: int, *, exactly: bool = False) -> Floats:
        """Return room for so many entries or more, which takes the place of the writer's last."""
        cells = entries * self.width
        if not exactly:
            share = int(self.counts.sum()) // _BLOCKS_FOR_ALL_ENTRIES * self.width
            cells = max(
                cells, share, _LEAST_BLOCK_CELLS, _LEAST_BLOCK_CELLS_PER_PATH * len(self.counts)
            )
        with self._lock:
            self._open_blocks.pop(writer, None)
            self._free_unused_blocks()
            self.check_growth(8 * cells, self._held_bytes())
            block = np.empty(cells)
            self._blocks[block.ctypes.data] = block
            self._open_blocks[writer] = block.ctypes.data
        return block

    def check_room_for(self, more_bytes: int) -> None:
        """Raise if the memory has no room for so much more, beside what is held here."""
        with self._lock:
            self.check_growth(more_bytes, self._held_bytes())

    def _held_bytes(self) -> int:
        return sum(block.nbytes for block in self._blocks.values())

    def _free_unused_blocks(self) -> None:
        """Free the blocks that are not open and hold no path's entries.

        Other writers may be at work, but they move a path only into a block that is open.
        """
        used = np.unique(self.places[self.counts > 0, 0]).tolist()
        for address in self._blocks.keys() - used - set(self._open_blocks.values()):
            del self._blocks[address]
