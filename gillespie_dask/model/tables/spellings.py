"""Reads labels and numbers in their usual spellings. A column must keep to one spelling.

Where a column can be read in two ways that differ, it is refused and never guessed.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import BadCell, suggest
from gillespie_dask.typedefs import Floats, Ints

# The pattern of a number, by its decimal mark.
# The other mark, a space or an apostrophe may group the thousands.
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:[1-9]\d{{0,2}}(?:[{other}\s'’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_TO_PYTHON_SPELLING = {
    mark: str.maketrans(f"{mark}−", ".-", f"{other}'’") for mark, other in (".,", ",.")
}


def find_places(texts: Sequence[str], labels: Sequence[str]) -> Ints:
    """Return each text's place among the labels, or -1.

    A label may differ in case or Unicode form, or be 1.0 for 1, unless another does so too.
    """
    exact = {label: place for place, label in enumerate(labels)}
    loose: dict[object, int] = {}
    if not exact.keys() >= set(texts):
        for label, place in exact.items():
            key = _loose_key(label)
            loose[key] = -1 if key in loose else place
    return np.array(
        [exact[text] if text in exact else loose.get(_loose_key(text), -1) for text in texts], int
    )


def places(texts: Sequence[str], axis: str, labels: Sequence[str]) -> Ints:
    """Return each text's place on an axis, and refuse one that is none of its labels."""
    text_places = find_places(texts, labels)
    if (text_places < 0).any():
        wrong = int(text_places.argmin())
        hint = suggest(texts[wrong], labels)
        raise BadCell(wrong, f"is no label of axis {axis!r}, and no 'where' leaves it out{hint}")
    return text_places


def _loose_key(label: str) -> object:
    """Return what is left of a label without its case, spacing, Unicode form and padding zeros."""
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", label)
    return whole[1] if whole else " ".join(unicodedata.normalize("NFC", label).split()).casefold()


def numbers(
    texts: Sequence[str],
    separator: str | None,
    marks_of_table: Callable[[], set[str]] = set,
    *,
    whole: bool,
) -> NDArray[Any]:
    """Return the numbers that texts spell, with a point or a comma as their decimal mark.

    The usual mark is the point, but the comma in a file whose `separator` is a semicolon. Where
    both marks give a reading, `marks_of_table` decides: it returns those of the table's other
    cells. Failing that, `whole` may decide: a count of 1,511 is not 1.511.
    """
    joined = "".join(texts)
    if re.fullmatch("[0-9]*", joined) and max(map(len, texts), default=0) < 20:
        with suppress(OverflowError):
            return np.array([int(text) for text in texts], np.int64)
    usual, unusual = (",", ".") if separator == ";" else (".", ",")
    values = _read_numbers(texts, usual)
    could_be_grouped = usual in joined and all(map(_NUMBER[unusual].fullmatch, texts))
    if unusual in joined or could_be_grouped:
        other_reading = _read_numbers(texts, unusual)
        if np.isfinite(values).all() and np.isfinite(other_reading).all():
            marks = marks_of_table()
            if unusual not in joined:  # the usual reading stands, unless other cells contradict it
                if marks != {unusual}:
                    return values
                if not whole:
                    marks = set()
            elif whole and not marks:
                readings = {usual: values, unusual: other_reading}
                marks = {mark for mark, reading in readings.items() if not (reading % 1).any()}
            if len(marks) != 1:
                place = int((values != other_reading).argmax())
                both = f"{other_reading[place]:g} or {values[place]:g}"
                raise BadCell(place, f"could be {both}; save it with no thousands separator")
            return values if usual in marks else other_reading
        values = max(values, other_reading, key=lambda reading: np.isfinite(reading).sum())
    if not np.isfinite(values).all():
        place = int(np.isfinite(values).argmin())
        has_other_mark = _decimal_mark(texts[place]) and np.isnan(values[place])
        raise BadCell(
            place, "has another decimal mark than others" if has_other_mark else "is no number"
        )
    return values


def _read_numbers(texts: Sequence[str], mark: str) -> Floats:
    """Return the numbers as read with this decimal mark, and NaN for a text that is none."""
    if mark == "." and re.fullmatch("[-+.0-9eE]*", "".join(texts)):
        with suppress(ValueError):  # among these characters, Python's spellings are ours
            return np.array([*map(float, texts)])
    matches = _NUMBER[mark].fullmatch
    to_python = _TO_PYTHON_SPELLING[mark]
    return np.array(
        [
            float("".join(text.translate(to_python).split())) if matches(text) else np.nan
            for text in texts
        ]
    )


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return the decimal marks of those texts that are numbers with only one reading."""
    return {mark for text in texts if (mark := _decimal_mark(text.strip()))}


def _decimal_mark(text: str) -> str | None:
    """Return the only decimal mark with which a text is a number, if there is just one."""
    marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None


def is_number(text: str) -> bool:
    """Return True if a text is a number with either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())
