"""Finds a label whose values are the sum of other labels', and would count everyone twice.

A total is the sum of all the others, and may be a little off, as published totals are. A subtotal
is the sum of only some. Among so many possible sums a near miss proves nothing, so a subtotal must
be an exact sum of whole numbers, and unlikely even for the number of sums that were tried.

Evidence is counted in digits: three digits are odds of a thousand to one against a coincidence.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.model.tables.table import Table, folded, is_total
from gillespie_dask.typedefs import Ints

# A published total is rounded, or lacks a small part: that of the US leaves out Puerto Rico.
# Among few labels so near a miss is more likely chance.
_TOLERANCE = 0.001
_TOLERANCE_AMONG_MANY = 0.02
_MANY_LABELS = 12
_SMALL_TOTAL = 50  # a total below this is easily met by chance, whatever its parts
_MOST_CELLS = 10**7  # of a table along all labels and groups, to be searched for subtotals
_NAMES_FOR_ALL = ("all", "all ages", "both", "both sexes", "overall", "sum", "gesamt", "insgesamt")
_ENOUGH_DIGITS = 3  # of evidence

# Limits of the search for subtotals.
_MOST_LAYERS = 5  # such as countries, regions, counties and districts below one total
_FEW_LABELS = 12  # of which every subset can be tried
_MOST_SOLVED = 400  # labels among which linear algebra looks for a sum
_MOST_ATTEMPTS = 20  # at solving, since a table of products has many columns that are no sums


def find_total(
    cells: pd.DataFrame, along: str, others: Sequence[str], labels: Sequence[str]
) -> int | None:
    """Return the place of the label that is the sum of all or some others, if there is one.

    `cells` has a column "value", and the column `along` with places among the `labels`. The sum
    must hold in every group of cells that agree in the columns `others`.
    """
    total = _sum_of_all(cells, along, others, labels)
    return _sum_of_some(cells, along, others, len(labels)) if total is None else total


def _sum_of_some(
    cells: pd.DataFrame, along: str, others: Sequence[str], label_count: int
) -> int | None:
    """Lay whole numbers out with a row for each group, and search those rows for a subtotal."""
    values = cells["value"].to_numpy(np.float64)
    is_known = ~np.isnan(values)
    if (np.floor(values) < values).any() or not np.abs(values[is_known]).sum() < 2**53:
        return None
    groups = cells.groupby(list(others)).ngroup().to_numpy()
    group_count = int(groups.max(initial=0)) + 1
    if group_count * label_count > _MOST_CELLS:
        return None
    places = groups * label_count + cells[along].to_numpy()
    counts = np.bincount(places, np.nan_to_num(values), group_count * label_count)
    counts = counts.astype(np.int64).reshape(group_count, label_count)
    # A negative correction, or a value that is unknown, spoils its group alone.
    is_spoilt = np.bincount(groups, ~(values >= 0), group_count) > 0
    return find_subtotal(counts[~is_spoilt])


def _sum_of_all(
    cells: pd.DataFrame, along: str, others: Sequence[str], labels: Sequence[str]
) -> int | None:
    """Return the place of the label that is nearly the sum of all the others, if any is."""
    values = cells["value"].astype(np.float64)
    by_place = np.bincount(cells[along], values.fillna(0))
    if not 4 * by_place.max(initial=0) > by_place.sum():
        return None
    sums = values.groupby(cells[along]).sum()
    if len(sums) < 2 or values.min() < 0:
        return None
    # With one part the two labels are equal, and a rounded total may even be the smaller.
    named_as_total = [place for place in sums.nlargest(2).index if _is_named_for_all(labels[place])]
    candidate = int(named_as_total[0] if named_as_total else sums.idxmax())
    is_candidate = cells[along] == candidate
    parts = values.where(~is_candidate, 0)
    terms = {"total": values.where(is_candidate), "sum": parts, "parts": parts > 0}
    terms["unround"] = (parts % 1 == 0) & (parts % 5 != 0)
    keys = [cells[name] for name in others] or np.zeros(len(cells), np.int64)
    all_groups = pd.DataFrame(terms).groupby(keys).sum(min_count=1)
    groups = all_groups.dropna(subset="total")
    tolerance = _TOLERANCE_AMONG_MANY if len(sums) >= _MANY_LABELS else _TOLERANCE
    mismatch = (groups["total"] - groups["sum"]).abs().sum()
    if 2 * len(groups) < len(all_groups) or not mismatch < tolerance * groups["total"].sum():
        return None
    return candidate if named_as_total or _evidence_for_total(groups) >= _ENOUGH_DIGITS else None


def total_fault(
    table: Table, label: str, name: str, row: int | None, keyword: str = "where: "
) -> ModelError:
    """Return the error for a total among the labels that `where` knows by `name`."""
    place = "the header" if row is None else f"column {brief(name)}"
    return table.fault(
        f"{brief(label)} in {place} looks like a total, since its values are the sum of other "
        f"labels'. {advice_on_total(label, name, keyword)}",
        row,
    )


def advice_on_total(label: str, name: str, keyword: str = "where: ") -> str:
    """Return advice on how to leave out a label that looks like a total, or to keep it."""
    return (
        f"Leave it out with {keyword}{{{name!r}: {{'not': {brief(label)}}}}}, which also takes a "
        f"list, or if it is a label like the others, list all the labels there"
    )


def _is_named_for_all(label: str) -> bool:
    return is_total(label) or folded(label) in _NAMES_FOR_ALL


def _evidence_for_total(groups: pd.DataFrame) -> float:
    """Return roughly how many powers of ten the odds are against a coincidence.

    Chance meets a total of n about once in n times. It does so less often with more parts, and
    with counts that nobody chose for being round. Groups that merely repeat add nothing.
    """
    groups = groups[groups["parts"] > 1].drop_duplicates("total")
    for_parts = (groups["parts"] - 2) / 2 + (groups["unround"] > 0)
    digits = np.log10(groups["total"].clip(lower=1)) + for_parts * (groups["total"] >= _SMALL_TOTAL)
    return float(digits.sum())


class _Guess(NamedTuple):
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
    if len(counts) * np.log10(sums.max()) < _ENOUGH_DIGITS:
        return None
    guesses = chain(
        _layers_below_largest(sums),
        _neighbours(sums, len(counts)),
        _subsets(sums),
        _linear_combinations(counts),
    )
    evidence: dict[int, float] = {}  # several subtotals bear each other out
    for guess in guesses:
        digits = _evidence_for_guess(counts, guess)
        if digits > evidence.get(guess.total, 0):
            evidence[guess.total] = digits
            if sum(evidence.values()) >= _ENOUGH_DIGITS:
                return int(used[max(evidence, key=evidence.__getitem__)])
    return None


def _evidence_for_guess(counts: Ints, guess: _Guess) -> float:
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


def _layers_below_largest(sums: Ints) -> Iterator[_Guess]:
    """Guess that the others add up to the largest several times, as regions and towns would."""
    largest = int(sums.argmax())
    layers, rest = divmod(int(sums.sum() - sums[largest]), int(sums[largest]))
    if rest == 0 and 2 <= layers <= _MOST_LAYERS:
        others = np.delete(np.arange(len(sums)), largest)
        yield _Guess(largest, others, np.log10(_MOST_LAYERS), layers)


def _neighbours(sums: Ints, row_count: int) -> Iterator[_Guess]:
    """Guess that a label heads its parts, or follows them."""
    in_order = np.arange(len(sums))
    for order in (in_order, in_order[::-1]):
        running = sums[order].cumsum()
        running_after_parts = running + sums[order]
        last = running.searchsorted(running_after_parts).clip(max=len(sums) - 1)
        part_counts = last - in_order
        digits_tried = np.log10(2 * len(sums) * part_counts.clip(min=1))
        could_tell = row_count * np.log10(sums[order]) > digits_tried
        for head in np.flatnonzero(
            (running[last] == running_after_parts) & (part_counts > 1) & could_tell
        ):
            yield _Guess(int(order[head]), order[head + 1 : last[head] + 1], digits_tried[head])


def _subsets(sums: Ints) -> Iterator[_Guess]:
    """Among few labels, guess every subset that has the right sum."""
    if len(sums) > _FEW_LABELS:
        return
    is_member = np.arange(2 ** len(sums))[:, None] >> np.arange(len(sums)) & 1
    is_member = is_member[is_member.sum(axis=1) > 1]
    for subset, total in np.argwhere((is_member @ sums)[:, None] == sums):
        yield _Guess(int(total), np.flatnonzero(is_member[subset]), np.log10(len(is_member)))


def _linear_combinations(counts: Ints) -> Iterator[_Guess]:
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
        residual = column - basis @ (basis.T @ column)
        residual -= basis @ (basis.T @ residual)  # a second pass removes the rounding of the first
        if np.linalg.norm(residual) > 1e-10 * np.linalg.norm(column):
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
            independent.append(label)
            if len(independent) == len(rows):  # any further column would be determined
                return
        elif column.any():
            weights = np.linalg.lstsq(counts[rows][:, independent], column, rcond=None)[0]
            parts = np.array(independent)[weights > 0.5]
            yield _Guess(label, parts, len(independent) * np.log10(2))
            attempts += 1
            if attempts == _MOST_ATTEMPTS:
                return
