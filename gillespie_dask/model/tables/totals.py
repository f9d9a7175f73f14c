"""Finds a label whose values are the sum of the others', and which would count everyone twice."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.model.tables.subtotals import ENOUGH_DIGITS, find_subtotal
from gillespie_dask.model.tables.table import Table, folded, is_total

# A published total is rounded, or lacks a small part: that of the US leaves out Puerto Rico.
# Among few labels so near a miss is more likely chance.
_TOLERANCE = 0.001
_TOLERANCE_AMONG_MANY = 0.02
_MANY_LABELS = 12
_SMALL = 50  # a total below this is easily met by chance, whatever its parts
_MOST_CELLS = 10**7  # of a table along all labels and groups, to be searched for subtotals
_NAMES_FOR_ALL = ("all", "all ages", "both", "both sexes", "overall", "sum", "gesamt", "insgesamt")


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
    values = cells["value"].astype(np.float64)
    by_place = np.bincount(cells[along], values.fillna(0))
    if not 4 * by_place.max(initial=0) > by_place.sum():
        return None
    sums = values.groupby(cells[along]).sum()
    if len(sums) < 2 or values.min() < 0:
        return None
    # With one part the two labels are equal, and a rounded total may even be the smaller.
    named = [place for place in sums.nlargest(2).index if _is_named_for_all(labels[place])]
    candidate = int(named[0] if named else sums.idxmax())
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
    return candidate if named or _digits_of_evidence(groups) >= ENOUGH_DIGITS else None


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
    """Say how to declare each of the two readings of a label that looks like a total."""
    return (
        f"Leave it out with {keyword}{{{name!r}: {{'not': {brief(label)}}}}}, which also takes a "
        f"list, or if it is a label like the others, list all the labels there"
    )


def _is_named_for_all(label: str) -> bool:
    return is_total(label) or folded(label) in _NAMES_FOR_ALL


def _digits_of_evidence(groups: pd.DataFrame) -> float:
    """Return roughly how many powers of ten the odds are against a coincidence.

    Chance meets a total of n about once in n times. It does so less often with more parts, and
    with counts that nobody chose for being round. Groups that merely repeat add nothing.
    """
    groups = groups[groups["parts"] > 1].drop_duplicates("total")
    for_parts = (groups["parts"] - 2) / 2 + (groups["unround"] > 0)
    digits = np.log10(groups["total"].clip(lower=1)) + for_parts * (groups["total"] >= _SMALL)
    return float(digits.sum())
