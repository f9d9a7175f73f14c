"""Finds a label that is the sum of only some others: a subtotal, or a total beside subtotals.

Among so many possible sums a near miss proves nothing. So these must be exact sums of whole
numbers, and unlikely even for the number of sums that were tried.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from gillespie_dask.typedefs import Ints

ENOUGH_DIGITS = 3  # of evidence: a chance of about one in a thousand

_MOST_LAYERS = 5  # such as countries, regions, counties and districts below one total
_FEW_LABELS = 12  # of which every subset can be tried
_MOST_SOLVED = 400  # labels among which linear algebra looks for a sum
_MOST_ATTEMPTS = 20  # at solving, since a table of products has many columns that are no sums


class _Sum(NamedTuple):
    """A guess that the `parts` add up to the `total`, once for each of the `layers`."""

    total: int
    parts: Ints
    digits_tried: float  # the logarithm of the number of guesses like this one
    layers: int = 1


def find_subtotal(counts: Ints) -> int | None:
    """Return the column that is a sum of other columns in every row of `counts`, if any is."""
    used = np.flatnonzero(counts.any(axis=0))
    if len(used) < 4:
        return None
    counts = counts[:, used]
    sums = counts.sum(axis=0)
    if len(counts) * np.log10(sums.max()) < ENOUGH_DIGITS:
        return None
    guesses = chain(
        _layers_below_largest(sums),
        _neighbours(sums, len(counts)),
        _subsets(sums),
        _linear_combinations(counts),
    )
    evidence: dict[int, float] = {}  # several subtotals bear each other out
    for guess in guesses:
        if (digits := _digits_of_evidence(counts, guess)) > evidence.get(guess.total, 0):
            evidence[guess.total] = digits
            if sum(evidence.values()) >= ENOUGH_DIGITS:
                return int(used[max(evidence, key=evidence.__getitem__)])
    return None


def _digits_of_evidence(counts: Ints, guess: _Sum) -> float:
    """Return roughly how many powers of ten the odds are against a coincidence.

    Chance meets a total of n once in n times, counted in the unit that its parts are rounded to.
    """
    totals = counts[:, guess.total]
    parts = counts[:, guess.parts]
    if (parts.sum(axis=1) != guess.layers * totals).any():
        return 0
    has_several = (parts > 0).sum(axis=1) >= 2 * guess.layers
    units = np.gcd(totals, np.gcd.reduce(parts, axis=1))
    distinct = np.unique(totals[has_several] // units[has_several])
    return float(np.log10(distinct).sum() - guess.digits_tried)


def _layers_below_largest(sums: Ints) -> Iterator[_Sum]:
    """Guess that the others add up to the largest several times, as regions and towns would."""
    largest = int(sums.argmax())
    layers, rest = divmod(int(sums.sum() - sums[largest]), int(sums[largest]))
    if rest == 0 and 2 <= layers <= _MOST_LAYERS:
        others = np.delete(np.arange(len(sums)), largest)
        yield _Sum(largest, others, np.log10(_MOST_LAYERS), layers)


def _neighbours(sums: Ints, row_count: int) -> Iterator[_Sum]:
    """Guess that a label heads its parts, or follows them."""
    in_order = np.arange(len(sums))
    for order in (in_order, in_order[::-1]):
        running = sums[order].cumsum()
        wanted = running + sums[order]
        last = running.searchsorted(wanted).clip(max=len(sums) - 1)
        part_counts = last - in_order
        digits_tried = np.log10(2 * len(sums) * part_counts.clip(min=1))
        could_tell = row_count * np.log10(sums[order]) > digits_tried
        for head in np.flatnonzero((running[last] == wanted) & (part_counts > 1) & could_tell):
            yield _Sum(int(order[head]), order[head + 1 : last[head] + 1], digits_tried[head])


def _subsets(sums: Ints) -> Iterator[_Sum]:
    """Among few labels, guess every subset that has the right sum."""
    if len(sums) > _FEW_LABELS:
        return
    is_member = np.arange(2 ** len(sums))[:, None] >> np.arange(len(sums)) & 1
    is_member = is_member[is_member.sum(axis=1) > 1]
    for subset, total in np.argwhere((is_member @ sums)[:, None] == sums):
        yield _Sum(int(total), np.flatnonzero(is_member[subset]), np.log10(len(is_member)))


def _linear_combinations(counts: Ints) -> Iterator[_Sum]:
    """With many rows, solve for each column that the smaller columns determine."""
    row_count, label_count = counts.shape
    if row_count < 3 or label_count > _MOST_SOLVED:
        return
    rows = np.linspace(0, row_count - 1, min(row_count, 2 * label_count)).astype(np.int64)
    basis = np.zeros((len(rows), 0))  # orthonormal, and spanning the independent columns
    independent: list[int] = []
    attempts = 0
    for label in counts.sum(axis=0).argsort().tolist():
        column = counts[rows, label].astype(np.float64)
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)  # a second pass removes the rounding of the first
        if np.linalg.norm(rest) > 1e-10 * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            independent.append(label)
            if len(independent) == len(rows):  # any further column would be determined
                return
        elif column.any():
            weights = np.linalg.lstsq(counts[rows][:, independent], column, rcond=None)[0]
            parts = np.array(independent)[weights > 0.5]
            yield _Sum(label, parts, len(independent) * np.log10(2))
            attempts += 1
            if attempts == _MOST_ATTEMPTS:
                return
