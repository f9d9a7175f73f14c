"""The variables of an ensemble's summary, which follow from those of its full results."""

import math
from collections.abc import Mapping

import numpy as np

from gillespie_dask.problem.inputs.reuse import DRAWN_WITH
from gillespie_dask.problem.results.long_steps import STEP_OUTPUTS
from gillespie_dask.problem.results.outputs import KEPT, STOP_OUTPUTS
from gillespie_dask.problem.spec import Spec
from gillespie_dask.reducers.summaries import SKETCH, STATISTIC, STATISTICS
from gillespie_dask.runs.ensemble.fates import ABSORPTIONS, ENDS, FATE, FATES, ZEROS
from gillespie_dask.runs.ensemble.variables import make_schema
from gillespie_dask.runs.long_steps import TALLY, TALLY_DIM, step_attributes, tally_width
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Coordinate, Schema
from gillespie_dask.typedefs import REPLICATE

_LABELS = {STATISTIC: STATISTICS, FATE: FATES}
_TALLIES = (TALLY, ENDS, ABSORPTIONS, *ZEROS.values())
_RESERVED_NAMES = (*_LABELS, TALLY_DIM, *_TALLIES, *(name + SKETCH for name in KEPT))


def summary_schema(spec: Spec, made_with: Mapping[str, str]) -> Schema:
    """Return a summary's arrays. None runs along the replicates, and each is one chunk."""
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
