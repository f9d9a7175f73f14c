"""The marks that tell which approximate methods led to a path or a state.

A *mark* is a variable with a number for each path or state, so that it survives `concat`. Joining
leaves NaN in a mark that some of them lack.
"""

import json
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gillespie_dask.arguments import as_numbers
from gillespie_dask.problem.lineage import Lineage
from gillespie_dask.problem.options import APPROXIMATE, HYBRID, Accuracy, Approximation

if TYPE_CHECKING:
    import xarray as xr

# The mark of each approximate method. Its number is the `dt`, the `tolerance`, a checksum of the
# continuous species, or 1 for a method with no such setting.
METHOD_MARKS = {
    method: f"{method}_{setting}" if setting else f"by_{method}"
    for method, setting in APPROXIMATE.items()
}
# These tell of earlier runs, where the path's own method is another or is finer.
EARLIER_MARKS = {method: f"earlier_{mark}" for method, mark in METHOD_MARKS.items()}
AFTER_BLOCKS = "after_blocks"
# Stands for continuous species whose names a join has lost, as it keeps only one run's attributes.
UNNAMED = ("some species",)
_SPECIES = "species"  # the attribute of a mark that has the names behind its checksum


class Mark(NamedTuple):
    """The number that a mark has for all the paths of one run, and its attributes."""

    value: Any
    attrs: dict[str, str]


def method_marks(record: Mapping[str, Any]) -> dict[str, Mark]:
    """Return the marks that the paths of a store's record have."""
    marks = {}
    if current := Approximation.from_record(record):
        marks[METHOD_MARKS[current.method]] = _mark_of(current, is_earlier=False)
    lineage = Lineage.from_record(record)
    for earlier in lineage.earlier_methods:
        marks[EARLIER_MARKS[earlier.method]] = _mark_of(earlier, is_earlier=True)
    if lineage.after_blocks:
        meaning = "1 if it goes back to a filter by block, which is approximate"
        marks[AFTER_BLOCKS] = Mark(1.0, {"long_name": meaning})
    return marks


def _mark_of(approximation: Approximation, *, is_earlier: bool) -> Mark:
    method = approximation.method
    setting = APPROXIMATE[method]
    source = f"the approximate method {method}" + (" in earlier runs" if is_earlier else "")
    if setting is None:
        return Mark(1.0, {"long_name": f"1 if it comes from {source}"})
    if method == HYBRID:
        names = json.dumps(approximation.setting)
        meaning = f"checksum of the continuous species of {source}"
        return Mark(float(checksum_of(names)), {"long_name": meaning, _SPECIES: names})
    meaning = f"{'largest ' if is_earlier else ''}{setting} of {source}"
    return Mark(float(approximation.setting), {"long_name": meaning})


def marked_approximations(method: str, mark: "xr.DataArray") -> list[Approximation]:
    """Return the distinct approximations in a mark of this method, in order."""
    values = distinct_values(mark)
    setting = APPROXIMATE[method]
    if setting is None:
        return [Approximation(method, Accuracy()) for _ in values[:1]]
    settings: list[Any] = values
    if method == HYBRID:
        names = str(mark.attrs.get(_SPECIES))
        is_named = [value == checksum_of(names) for value in values]
        settings = [tuple(json.loads(names))] if any(is_named) else []
        settings += [] if all(is_named) else [UNNAMED]
    return [Approximation(method, Accuracy(**{setting: value})) for value in settings]


def distinct_values(mark: "xr.DataArray") -> list[float]:
    """Return the distinct numbers that some of the paths have in a mark, in order."""
    values = as_numbers(mark.to_numpy(), str(mark.name)).astype(np.float64)
    distinct: list[float] = np.unique(values[~np.isnan(values)]).tolist()
    return distinct


def checksum_of(text: str) -> int:
    """Return a checksum of 31 bits, since netCDF 3 has no larger integers."""
    return zlib.crc32(text.encode()) >> 1
