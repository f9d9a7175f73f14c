"""`Summary`: all that is kept of some replicates at some sweep points. Summaries merge exactly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.reducers.sketches import Sketch, join_sketches, merge_sketches
from gillespie_dask.typedefs import Ints

SKETCH = "_sketch"  # the suffix of the array that holds an output's sketches
STATISTIC = "statistic"
_LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
_FIGURES = ("mean", "std", "sem", "min", "max")
_QUANTILES = tuple(f"q{100 * level:g}" for level in _LEVELS)
STATISTICS = ("replicates", "missing", *_FIGURES, *_QUANTILES, "quantile_error")

Row: TypeAlias = tuple[int, int]  # the place of its sweep point, row-major, and of its replicate


class Span(NamedTuple):
    """The rows of a shard: a range of sweep points, row-major, by a range of replicates."""

    first_point: int
    end_point: int
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return (self.end_point - self.first_point) * (self.stop - self.start)


@dataclass(frozen=True, eq=False)
class Summary:
    """The sketches and the tallies of some replicates, by the name of their variable.

    Both are flat, with the sweep points as their slowest dim.
    """

    replicates: int
    sketches: dict[str, Sketch]
    limits: dict[str, int]  # for each sketch, the most bins that a cell may have
    tallies: dict[str, Ints]
    witnesses: dict[Row, list[float]]  # a few numbers of a few rows, for a recomputation to match

    @property
    def bins(self) -> int:
        """The number of cells and bins in all the sketches, as a measure of their size."""
        return sum(len(sketch.paths) + len(sketch.bins.cells) for sketch in self.sketches.values())

    @cached_property
    def texts(self) -> dict[str, NDArray[np.object_]]:
        """The cells of each sketch as JSON."""
        return {name: sketch.texts() for name, sketch in self.sketches.items()}

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the variables of the summary's dataset, as flat arrays."""
        arrays: dict[str, NDArray[Any]] = dict(self.tallies)
        for name, sketch in self.sketches.items():
            figures = sketch.figures(_LEVELS)
            known = figures["replicates"]
            error = figures["quantile_error"].max(1)
            columns = [known, sketch.paths - known, *(figures[figure] for figure in _FIGURES)]
            arrays[name] = np.column_stack([*columns, figures["quantiles"], error]).ravel()
            arrays[name + SKETCH] = self.texts[name]
        return arrays

    def with_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> "Summary":
        """Return the summary that has these `arrays`, and is laid out like this one."""
        sketches = {
            name: Sketch.from_texts(arrays[name + SKETCH].flat, sketch.bins.least.dtype)
            for name, sketch in self.sketches.items()
        }
        tallies = {name: arrays[name].ravel() for name in self.tallies}
        return Summary(replicates_in(arrays[min(tallies)]), sketches, self.limits, tallies, {})

    def to_json(self) -> dict[str, Any]:
        """Return the whole summary as data that JSON can hold."""
        sketches = {
            name: [sketch.bins.least.dtype.name, self.limits[name], self.texts[name].tolist()]
            for name, sketch in self.sketches.items()
        }
        return {
            "replicates": self.replicates,
            "sketches": sketches,
            "tallies": {name: tally.tolist() for name, tally in self.tallies.items()},
            "witnesses": sorted(self.witnesses.items()),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Summary":
        """Return the summary that `to_json` wrote."""
        sketches = {}
        limits = {}
        for name, (dtype, limit, texts) in data["sketches"].items():
            sketches[name] = Sketch.from_texts(texts, np.dtype(dtype))
            limits[name] = limit
        return cls(
            data["replicates"],
            sketches,
            limits,
            {name: np.array(tally, np.int64) for name, tally in data["tallies"].items()},
            {tuple(row): numbers for row, numbers in data["witnesses"]},
        )


def replicates_in(array: NDArray[Any]) -> int:
    """Return how many replicates one of a summary's arrays describes, as its first cell tells."""
    if array.dtype.kind == "O":
        return int(Sketch.from_texts(array.flat[:1]).paths[0])
    if array.dtype.kind == "i":  # a tally
        return int(array.flat[0])
    return int(array.flat[:2].sum())  # the statistics "replicates" and "missing"


def merge_summaries(parts: Sequence[Summary]) -> Summary:
    """Return one summary for parts that have different replicates at the same sweep points."""
    first = parts[0]
    if len(parts) == 1:
        return first
    sketches = {}
    for name, limit in first.limits.items():
        sketches[name] = merge_sketches([part.sketches[name] for part in parts], limit)
    return Summary(
        sum(part.replicates for part in parts),
        sketches,
        first.limits,
        {name: np.sum([part.tallies[name] for part in parts], axis=0) for name in first.tallies},
        _witnesses(parts),
    )


def join_summaries(parts: Sequence[Summary]) -> Summary:
    """Return one summary for parts that have the same replicates at successive sweep points."""
    first = parts[0]
    return Summary(
        first.replicates,
        {name: join_sketches([part.sketches[name] for part in parts]) for name in first.sketches},
        first.limits,
        {name: np.concatenate([part.tallies[name] for part in parts]) for name in first.tallies},
        _witnesses(parts),
    )


def _witnesses(parts: Sequence[Summary]) -> dict[Row, list[float]]:
    return {row: numbers for part in parts for row, numbers in part.witnesses.items()}
