"""Holds a value that a model writes out for each element of an array, as a list or an array."""

from typing import Any

import numpy as np

from gillespie_dask.model.network.start import MAX_COUNT

# The kinds of cells. That of a cell with text is the text's place in `Cells.texts`.
NUMBER = -1
COUNT = -2


class Cells:
    """The cells of an array in row-major order. Each is a number, an exact count or a text.

    A cell's item in `kinds` says whether its value is in `numbers`, `counts` or `texts`.
    """

    def __init__(self, value: Any, *, are_counts: bool) -> None:
        """Read an array of numbers, or nested lists of numbers and texts."""
        self.texts: list[str] = []
        if isinstance(value, np.ndarray):
            self.counts = value.ravel()
            self.numbers = value.astype(np.float64).ravel()
            exact = are_counts and value.dtype == np.int64 and value.min(initial=0) >= 0
            self.kinds = np.broadcast_to(COUNT if exact else NUMBER, value.size)
            return
        items = np.array(value, object).ravel().tolist()
        if are_counts:
            items = [with_digits_read(item) for item in items]
        self.texts = list(dict.fromkeys(item for item in items if isinstance(item, str)))
        kinds: dict[Any, int] = {text: kind for kind, text in enumerate(self.texts)}
        self.kinds = np.array(
            [
                COUNT if are_counts and is_exact_count(item) else kinds.get(item, NUMBER)
                for item in items
            ]
        )
        pairs = list(zip(items, self.kinds.tolist(), strict=True))
        self.counts = np.array([item if kind == COUNT else 0 for item, kind in pairs], np.int64)
        self.numbers = np.array([item if kind == NUMBER else 0 for item, kind in pairs], float)


def with_digits_read(item: Any) -> Any:
    """Return text that is all digits as an integer, since float64 might round it.

    Anything else is returned as it is.
    """
    is_digits = isinstance(item, str) and item.strip().isdecimal() and len(item) < 20
    return int(item) if is_digits else item


def is_exact_count(item: Any) -> bool:
    """Return True for an integer that a count can hold."""
    return isinstance(item, int) and 0 <= item <= MAX_COUNT
