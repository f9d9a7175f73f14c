"""Lets a summary be analysed like full results: as one replicate, whose values are sketches.

Names, axes and selections then work unchanged, and only the reduction over the replicates differs.
"""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.analysis.lookup.validation import lost_chunk
from gillespie_dask.errors import InputError
from gillespie_dask.problem.results.outputs import KEPT
from gillespie_dask.reducers.sketches import Sketch
from gillespie_dask.reducers.summaries import SKETCH, STATISTIC
from gillespie_dask.typedefs import REPLICATE


def is_summary(dataset: xr.Dataset) -> bool:
    """Return True if the dataset holds sketches in place of replicates."""
    return REPLICATE not in dataset.dims and any(name + SKETCH in dataset for name in KEPT)


def as_one_replicate(summary: xr.Dataset) -> xr.Dataset:
    """Return a summary with each output's sketches in place of its statistics."""
    outputs = [name for name in KEPT if name + SKETCH in summary]
    sketches = {name: summary[name + SKETCH].variable.compute().astype(object) for name in outputs}
    rest = summary.drop_vars(
        [*KEPT, *(name + SKETCH for name in outputs), STATISTIC], errors="ignore"
    )
    dataset = rest.assign(sketches).assign_coords({REPLICATE: 0}).copy(deep=False)
    # Sketches are checked as they are parsed, so `guarded` must not take them for a store's
    # chunks. The rest of the encoding stays, since it leads back to the run.
    for variable in dataset.variables.values():
        variable.encoding = dict(variable.encoding)
        variable.encoding.pop("chunks", None)
    return dataset


def holds_sketches(array: xr.DataArray) -> bool:
    """Return True if the array's values are sketches, which are held as JSON text."""
    return array.dtype.kind == "O"


def sketch_of(array: xr.DataArray) -> Sketch:
    """Read an array of sketches as one `Sketch`, with its cells in row-major order."""
    texts = compute(array)[0].to_numpy().ravel()
    if (texts == "").any():
        raise lost_chunk(str(array.name or "the values"))
    try:
        return Sketch.from_texts(texts)
    except (ValueError, LookupError, TypeError):
        raise InputError(
            "the summary's sketches have been changed, as by arithmetic on the dataset; "
            "analyse it before that"
        ) from None


def count_missing(array: xr.DataArray) -> xr.DataArray:
    """Return how many paths have no value in each cell of an array of sketches."""
    sketch = sketch_of(array)
    missing: NDArray[Any] = (sketch.paths - sketch.known).reshape(array.shape)
    return array.copy(deep=False, data=np.asarray(missing))


def unanswerable(what: str, remedy: str = "") -> InputError:
    """Return the error for a question that a summary has not kept enough to answer."""
    return InputError(
        f"a summary does not keep {what}; {remedy}{', or ' if remedy else ''}"
        f"run the ensemble with keep='replicates'"
    )
