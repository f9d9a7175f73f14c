"""The usual spellings of labels and numbers. All of a column must be spelled one way.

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

# By the decimal mark. The other mark, a space or an apostrophe may group the thousands.
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:[1-9]\d{{0,2}}(?:[{other}\s'’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_AS_PYTHON = {mark: str.maketrans(f"{mark}−", ".-", f"{other}'’") for mark, other in (".,", ",.")}


def find_places(texts: Sequence[str], labels: Sequence[str]) -> Ints:
    """Return each text's place among the labels, or -1.

    A label may differ in case or Unicode form, or be 1.0 for 1, unless another does so too.
    """
    exact = {label: place for place, label in enumerate(labels)}
    loose: dict[object, int] = {}
    if not exact.keys() >= set(texts):
        for label, place in exact.items():
            loose[_loosely(label)] = -1 if _loosely(label) in loose else place
    return np.array([exact[t] if t in exact else loose.get(_loosely(t), -1) for t in texts], int)


def places(texts: Sequence[str], axis: str, labels: Sequence[str]) -> Ints:
    """Return each text's place on an axis, and refuse one that is none of its labels."""
    found = find_places(texts, labels)
    if (found < 0).any():
        wrong = int(found.argmin())
        hint = suggest(texts[wrong], labels)
        raise BadCell(wrong, f"is no label of axis {axis!r}, and no 'where' leaves it out{hint}")
    return found


def _loosely(label: str) -> object:
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", label)
    return whole[1] if whole else " ".join(unicodedata.normalize("NFC", label).split()).casefold()


def numbers(
    texts: Sequence[str],
    separator: str | None,
    marks_of_table: Callable[[], set[str]] = set,
    *,
    whole: bool,
) -> NDArray[Any]:
    """Read numbers. Where they leave the decimal mark in doubt, the table's other cells decide.

    If those do not, and the numbers must be `whole`, that may: a count of 1,511 is not 1.511.
    """
    joined = "".join(texts)
    if re.fullmatch("[0-9]*", joined) and max(map(len, texts), default=0) < 20:
        with suppress(OverflowError):
            return np.array([int(text) for text in texts], np.int64)
    usual, unusual = ",." if separator == ";" else ".,"
    values = _read_numbers(texts, usual)
    could_be_grouped = usual in joined and all(map(_NUMBER[unusual].fullmatch, texts))
    if unusual in joined or could_be_grouped:
        rival = _read_numbers(texts, unusual)
        if np.isfinite(values).all() and np.isfinite(rival).all():
            marks = marks_of_table()
            if unusual not in joined:  # the usual reading stands, unless other cells contradict it
                if marks != {unusual}:
                    return values
                marks = marks if whole else set()
            elif whole and not marks:
                readings = {usual: values, unusual: rival}
                marks = {mark for mark, read in readings.items() if not (read % 1).any()}
            if len(marks) != 1:
                place = int((values != rival).argmax())
                both = f"{rival[place]:g} or {values[place]:g}"
                raise BadCell(place, f"could be {both}; save it with no thousands separator")
            return values if usual in marks else rival
        values = max(values, rival, key=lambda read: np.isfinite(read).sum())
    if not np.isfinite(values).all():
        place = int(np.isfinite(values).argmin())
        mixed = _decimal_mark(texts[place]) and np.isnan(values[place])
        raise BadCell(place, "has another decimal mark than others" if mixed else "is no number")
    return values


def _read_numbers(texts: Sequence[str], mark: str) -> Floats:
    matches, table = _NUMBER[mark].fullmatch, _AS_PYTHON[mark]
    return np.array(
        [float("".join(t.translate(table).split())) if matches(t) else np.nan for t in texts]
    )


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return the decimal marks of those texts that are numbers with only one reading."""
    return {mark for text in texts if (mark := _decimal_mark(text.strip()))}


def _decimal_mark(text: str) -> str | None:
    marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())
