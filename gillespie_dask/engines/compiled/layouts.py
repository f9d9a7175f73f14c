"""Keeps the layout of a small bank for the next bank of the same shape.

A *layout* is the structs and the bound kernels that advance a bank. Making one takes longer than
advancing a few paths. So it is made on arrays of its own, and each bank is copied in and out. All
else that its kernels can write to is first put back, so no bank leaves a trace on the next.
"""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.structures import Power
from gillespie_dask.engines.spares import Spares
from gillespie_dask.jit.saved_memory import SavedMemory
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.problem.state.states import Bank, States, Timetable

L = TypeVar("L")
# Makes a layout for a bank and its outputs, and adds its structs to the memory, if one is given.
LayOut: TypeAlias = Callable[[Bank, Results, SavedMemory | None], L]

_MOST_KEPT_BYTES = 2**21  # of one layout


def last_change(timetable: Timetable) -> float:
    """Return a time after which no path's timetable has a line."""
    rows, lines = timetable.times.shape
    if lines == 1:  # which is only the one that closes it
        return -np.inf
    return float(timetable.times[0, -2]) if rows == 1 else np.inf


def run_in_layout(
    bank: Bank,
    out: Results,
    lay_out: LayOut[L],
    run: Callable[[L], None],
    *,
    spares: Spares | None,
    key: object,
    constants: Callable[[], Iterable[object]],
) -> None:
    """Advance a bank and fill `out`, in a layout from the `spares` if one suits, or else a new one.

    Args:
        bank: the paths, whose states are advanced in place.
        out: the arrays that the layout's kernels fill.
        lay_out: makes a layout.
        run: calls a layout's kernels.
        spares: where the layout is kept, or None if it must not be.
        key: all that the layout depends on, beside the bank's grid and the shapes of its arrays.
        constants: gives the tables and arrays that the kernels only read, which need no copy.
    """
    arrays = _arrays_of(bank)
    shape = key, bank.grid, last_change(bank.timetable), [array.shape for array in arrays]
    kept: _Kept[L] | None = spares.take() if spares else None
    if spares and (kept is None or kept.shape != shape):
        room = _MOST_KEPT_BYTES - sum(array.nbytes for array in (*arrays, *out.values()))
        kept = _Kept(shape, bank, out, lay_out, constants(), room) if room > 0 else None
    if spares is None or kept is None:
        run(lay_out(bank, out, None))
        return
    kept.run(arrays, out, run)
    if kept.memory.is_complete:
        spares.put(kept)


def _arrays_of(bank: Bank) -> list[NDArray[Any]]:
    """Return a bank's arrays, beginning with those that the kernels write to."""
    departures = () if bank.departures is None else (bank.departures,)
    return [*bank.states, *departures, bank.shared, bank.path_parameters, *bank.timetable]


class _Kept(Generic[L]):
    """A layout on copies of a bank's arrays and outputs, which serves any bank of its `shape`."""

    def __init__(
        self,
        shape: object,
        bank: Bank,
        out: Results,
        lay_out: LayOut[L],
        constants: Iterable[object],
        most_bytes: int,
    ) -> None:
        bank = bank._replace(
            states=States._make(map(np.copy, bank.states)),
            departures=None if bank.departures is None else bank.departures.copy(),
            shared=bank.shared.copy(),
            path_parameters=bank.path_parameters.copy(),
            timetable=Timetable._make(map(np.copy, bank.timetable)),
        )
        self.shape = shape
        self._arrays = _arrays_of(bank)
        self._written_count = len(bank.states) + (bank.departures is not None)
        self._out = {name: np.empty_like(array) for name, array in out.items()}
        self.memory = SavedMemory([*constants, *self._arrays], Power, most_bytes)
        self._layout = lay_out(bank, self._out, self.memory)

    def run(self, arrays: list[NDArray[Any]], out: Results, run: Callable[[L], None]) -> None:
        """Advance the bank that has these arrays, just as a layout of its own would."""
        self.memory.restore()
        pairs = list(zip(self._arrays, arrays, strict=True))
        for kept, given in pairs:
            kept[...] = given
        run(self._layout)
        for kept, given in pairs[: self._written_count]:
            given[...] = kept
        for name, array in self._out.items():
            out[name][...] = array
