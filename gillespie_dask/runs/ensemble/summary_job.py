"""`SummaryJob`: an ensemble whose tasks reduce their paths, a bank at a time, and keep none.

The summary has a *cell* for each recorded name at each time and sweep point. It also keeps a few
*witnesses*: the sums of single paths' outputs, against which a recomputed path can be checked.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import TooLargeError
from gillespie_dask.problem.inputs.reuse import DRAWN_WITH
from gillespie_dask.problem.results.long_steps import STEP_OUTPUTS
from gillespie_dask.problem.results.outputs import KEPT, STOP_OUTPUTS, Results
from gillespie_dask.problem.spec import Spec
from gillespie_dask.reducers.sketches import Sketch
from gillespie_dask.reducers.summaries import SKETCH, STATISTIC, STATISTICS, Row, Span, Summary
from gillespie_dask.runs.ensemble.fates import ABSORPTIONS, ENDS, FATE, FATES, ZEROS, count_fates
from gillespie_dask.runs.ensemble.job import EnsembleJob, InMemory
from gillespie_dask.runs.ensemble.simulation import empty_arrays
from gillespie_dask.runs.ensemble.variables import (
    bytes_per_path,
    for_users,
    in_memory,
    make_schema,
    versions,
)
from gillespie_dask.runs.long_steps import (
    TALLY,
    TALLY_DIM,
    step_attributes,
    tally_long_steps,
    tally_width,
)
from gillespie_dask.runs.summaries.store import SummaryStore
from gillespie_dask.scheduling.job import Arrays, Batching
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Coordinate, Schema
from gillespie_dask.typedefs import REPLICATE, Checkpoint, Ints

if TYPE_CHECKING:
    import xarray as xr

MOST_CELLS = 10**6
_BLOCK_BYTES = 16 * 2**20
# A summary's state records the limits that these gave, so a change to them is one of the format.
_BINS = 2**21  # shared by the cells of one output
# of one cell
_FEWEST_BINS = 256
_MOST_BINS = 2**14
_MOST_FLOAT_BINS = 2**11  # of a cell of floats along time, which is apt to fill all that it has
_WITNESSED_POINTS = 4
_WITNESSED_FIRST = 16  # replicates; after them, each whose place is a power of two

_LABELS = {STATISTIC: STATISTICS, FATE: FATES}
_TALLIES = (TALLY, ENDS, ABSORPTIONS, *ZEROS.values())
_RESERVED_NAMES = (*_LABELS, TALLY_DIM, *_TALLIES, *(name + SKETCH for name in KEPT))


def check_cells(spec: Spec) -> None:
    """Refuse an ensemble whose summary would have too many cells."""
    cells = sum(cells_of(spec).values()) * math.prod(spec.sizes[:-1])
    if cells > MOST_CELLS:
        raise TooLargeError(
            f"the summary would have {cells:,} cells, one for each name at each time and sweep "
            f"point, and the limit is {MOST_CELLS:,}; record totals, fewer names or fewer times"
        )


class SummaryJob(EnsembleJob):
    """An ensemble as a `ReducedJob`, which keeps only the statistics of its paths."""

    kind: ClassVar[str] = "summary"
    store_type: ClassVar[type[Any]] = SummaryStore

    @property
    def batching(self) -> Batching:
        batching = super().batching
        return batching._replace(
            largest_pilot=min(batching.largest_pilot, self._block_rows), reduces=True
        )

    def empty(self, rows: int) -> Arrays:
        return empty_arrays(self.spec, rows, with_states=False)

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        return summary_schema(self.spec, provenance["versions"])

    def dataset(self, results: Arrays) -> "xr.Dataset":
        origin = InMemory(self.as_computed, {})
        return for_users(in_memory(summary_schema(self.spec, versions()), results), origin)

    def nothing(self) -> Summary:
        """Return the summary of no replicates."""
        cells = {name: size * self._points for name, size in cells_of(self.spec).items()}
        dtypes = {name: _as_values(array).dtype for name, array in self.empty(0).items()}
        sketches = {name: Sketch.empty(size, dtypes[name]) for name, size in cells.items()}
        tallied = {ENDS: self._points * len(self.spec.times)}
        if self.spec.has_absorbed_at:
            tallied[ABSORPTIONS] = tallied[ENDS]
        tallied |= {name: cells[output] for output, name in ZEROS.items() if output in cells}
        tallies = {name: np.zeros(size * len(FATES), np.int64) for name, size in tallied.items()}
        if self.spec.options.has_refined_steps:
            tallies[TALLY] = np.zeros(self._points * tally_width(self.spec), np.int64)
        return Summary(0, sketches, self._limits, tallies, {})

    def reduce(self, span: Span, checkpoint: Checkpoint) -> Summary:
        """Compute the paths of a span, a block at a time, and return their summary."""
        from gillespie_dask.reducers.sketchers import Sketcher  # imports Numba

        points = np.arange(span.first_point, span.end_point)
        replicates = span.stop - span.start
        step = min(max(1, self._block_rows // len(points)), replicates)
        room = self.empty(step * len(points))
        sketchers: dict[str, Sketcher] = {}
        tallies: dict[str, Ints] = {}
        witnesses: dict[Row, list[float]] = {}
        for start in range(span.start, span.stop, step):
            # With the sweep point varying fastest, a block has a row for each replicate.
            places = np.arange(start, min(start + step, span.stop))
            row_points = np.tile(points, len(places))
            row_replicates = np.repeat(places, len(points))
            out = {name: array[: len(row_points)] for name, array in room.items()}
            self.compute(self._positions(row_points, row_replicates), out, checkpoint)
            for name, limit in self._limits.items():
                block = _as_values(out[name]).reshape(len(places), -1)
                if name not in sketchers:
                    sketchers[name] = Sketcher(block, replicates, limit)
                sketchers[name].add(block)
            counted = count_fates(out, self.spec.times, len(points))
            if self.spec.options.has_refined_steps:
                counted[TALLY] = tally_long_steps(self.spec, out, len(points))
            for name, counts in counted.items():
                tallies[name] = tallies.get(name, 0) + counts.ravel()
            for row in self._witnessed(row_points, row_replicates):
                path = int(row_points[row]), int(row_replicates[row])
                witnesses[path] = self._witness(out, row)
        sketches = {name: sketcher.finish() for name, sketcher in sketchers.items()}
        return Summary(replicates, sketches, self._limits, tallies, witnesses)

    def contradiction(
        self, summary: Summary, rows: Sequence[Row], first_point: int = 0
    ) -> str | None:
        """Recompute some rows, and describe the first that the summary cannot contain, if any."""
        for start in range(0, len(rows), self._block_rows):
            part = rows[start : start + self._block_rows]
            positions = self._positions(*np.array(part).T)
            out = self.empty(len(part))
            self.compute(positions, out, lambda: None)
            if misfit := self.misfit(summary, part, out, first_point):
                name, row = misfit
                path = self.describe(tuple(int(along[row]) for along in positions))
                return f"the stored summary of {name} lacks what {path} recomputes to"
        return None

    def misfit(
        self, summary: Summary, rows: Sequence[Row], out: Results, first_point: int = 0
    ) -> tuple[str, int] | None:
        """Return an output and a row whose values lie in no bin or differ from its witness."""
        points = np.array([point - first_point for point, _ in rows])
        for name, sketch in summary.sketches.items():
            values = _as_values(out[name]).reshape(len(rows), -1)
            cells = points[:, None] * values.shape[1] + np.arange(values.shape[1])
            fits = sketch.admits(cells, values).all(axis=1)
            if not fits.all():
                return name, int(fits.argmin())
        for place, row in enumerate(rows):
            if row in summary.witnesses:
                stored = summary.witnesses[row]
                computed = self._witness(out, place)
                same = np.isclose(stored, computed, rtol=1e-9, atol=1e-12, equal_nan=True)
                if not same.all():
                    return [*self._limits][same.argmin()], place
        return None

    @cached_property
    def _points(self) -> int:
        return math.prod(self.sizes[:-1])

    @cached_property
    def _block_rows(self) -> int:
        return max(1, _BLOCK_BYTES // bytes_per_path(self.spec))

    @cached_property
    def _limits(self) -> dict[str, int]:
        """The most bins that a cell of each output may have."""
        limits = {}
        for name, cells in cells_of(self.spec).items():
            is_series = "time" in KEPT[name].dims and KEPT[name].dtype is np.float64
            most = _MOST_FLOAT_BINS if is_series else _MOST_BINS
            limits[name] = min(max(_BINS // (cells * self._points), _FEWEST_BINS), most)
        return limits

    def _positions(self, points: Ints, replicates: Ints) -> list[Ints]:
        swept = self.sizes[:-1]
        return [*(np.unravel_index(points, swept) if swept else ()), replicates]

    def _witnessed(self, points: Ints, replicates: Ints) -> list[int]:
        """Return the rows that are kept as witnesses."""
        rows = np.flatnonzero(
            (replicates < _WITNESSED_FIRST) | (replicates & (replicates - 1) == 0)
        )
        if not len(rows):
            return []
        chosen = np.linspace(0, self._points - 1, _WITNESSED_POINTS).astype(np.int64)
        return [*rows[np.isin(points[rows], chosen)]]

    def _witness(self, out: Results, row: int) -> list[float]:
        with np.errstate(invalid="ignore", over="ignore"):
            return [float(np.nansum(out[name][row], dtype=np.float64)) for name in self._limits]


def _as_values(array: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(array, np.float64 if array.dtype.kind == "f" else np.int64)


def summary_schema(spec: Spec, made_with: Mapping[str, str]) -> Schema:
    """Return a summary's layout: each array is one chunk, and has no dim of replicates."""
    full = make_schema(spec, Grid(spec.sizes, spec.sizes), made_with, _RESERVED_NAMES)
    results = []
    for array in full.results:
        if array.private or array.name in STEP_OUTPUTS | STOP_OUTPUTS:
            continue
        sizes = dict(zip(array.dims, array.shape, strict=True))
        del sizes[REPLICATE]
        name = array.name
        meaning = array.attrs["long_name"]
        mark = array.attrs[DRAWN_WITH]
        variables = [
            (name, sizes | {STATISTIC: len(STATISTICS)}, np.float64, meaning),
            (name + SKETCH, sizes, object, f"exact sums and bins of {name}, as JSON"),
        ]
        if name in ZEROS:
            meaning = "paths that have been seen at zero, or were cut short first"
            variables.append((ZEROS[name], sizes | {FATE: len(FATES)}, np.int64, meaning))
        if name == "termination":
            along = {"time": len(spec.times), FATE: len(FATES)}
            variables.append(
                (ENDS, sizes | along, np.int64, "paths that were absorbed or cut short")
            )
            if spec.has_absorbed_at:
                meaning = "paths that were absorbed, even at their stop, or else cut short"
                variables.append((ABSORPTIONS, sizes | along, np.int64, meaning))
        if name == "termination" and spec.options.has_refined_steps:
            attrs = step_attributes(TALLY, spec) | {DRAWN_WITH: mark}
            results.append(_whole(TALLY, sizes | {TALLY_DIM: tally_width(spec)}, np.int64, attrs))
        for name, variable_sizes, dtype, meaning in variables:
            results.append(
                _whole(name, variable_sizes, dtype, {"long_name": meaning, DRAWN_WITH: mark})
            )
    coordinates = [
        coordinate for coordinate in full.coordinates if REPLICATE not in coordinate.array.dims
    ]
    coordinates += [_labels(dim, labels) for dim, labels in _LABELS.items()]
    others = " ".join(array.name for array, _ in coordinates if array.dims != (array.name,))
    attrs = {key: value for key, value in full.attrs.items() if key != "coordinates"}
    attrs |= {"keep": "summary"} | ({"coordinates": others} if others else {})
    return Schema(tuple(results), tuple(coordinates), attrs)


def cells_of(spec: Spec) -> dict[str, int]:
    """Return the number of cells that each recorded output has at one sweep point."""
    shapes = {
        name: output.shape(spec.options.recorded, len(spec.times)) for name, output in KEPT.items()
    }
    return {name: math.prod(shape) for name, shape in shapes.items() if all(shape)}


def _whole(name: str, sizes: Mapping[str, int], dtype: type, attrs: dict[str, str]) -> Array:
    shape = tuple(sizes.values())
    return Array(name, tuple(sizes), shape, shape, np.dtype(dtype), attrs)


def _labels(dim: str, labels: tuple[str, ...]) -> Coordinate:
    return Coordinate(
        _whole(dim, {dim: len(labels)}, object, {}), lambda _: np.array(labels, object)
    )
