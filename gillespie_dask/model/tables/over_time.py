"""Makes a time series of a table's values: periods get their end, and empty cells a note."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gillespie_dask.dates.periods import Times
from gillespie_dask.model.network.series import LINEAR

CellText = Callable[[int], str]  # says where the file has an empty cell at the time in this place


def series_from(
    values: pd.DataFrame,
    times: Times,
    options: Mapping[str, Any],
    cell_text: CellText,
    *,
    absent_is_zero: bool,
) -> dict[str, Any]:
    """Return the times and values of a series, and the rows of it that are `empty`.

    `values` has a row for each of the distinct `times`, a column for each element, and NaN for an
    empty cell. `options` has the keys `between` and `beyond` that the table was given.
    """
    is_linear = options.get("between") == LINEAR
    all_starts = times.starts
    if options.get("beyond") is not None:  # which then also covers empty rows at either end
        filled = np.flatnonzero(values.notna().any(axis=1))
        values = values.iloc[filled[0] : filled[-1] + 1]
        times = times.take(slice(filled[0], filled[-1] + 1))
    values = values.set_axis(pd.Index(times.starts))
    if times.ends is not None:
        starts = np.union1d(times.starts, times.ends if absent_is_zero else times.ends[-1:])
        values = values.reindex(starts, fill_value=0).astype(np.float64)
        beyond = options.get("beyond")
        jumps = isinstance(beyond, int | float) and not is_linear
        values.iloc[-1] = beyond if jumps else values.iloc[-2]
    starts = values.index.to_numpy()
    if is_linear and values.isna().any(axis=None):
        elapsed = (starts - starts[0]).astype(np.float64)
        values = values.set_axis(elapsed).interpolate(method="index", limit_area="inside")
    is_empty = values.isna().any(axis=1).to_numpy()
    edges = np.flatnonzero(np.diff(is_empty, prepend=False, append=False)).reshape(-1, 2)
    empty = [
        [first, end - 1, cell_text(int(all_starts.searchsorted(starts[first])))]
        for first, end in edges.tolist()
    ]
    # No run reads what stands in for an empty cell, but engines look at the range of all values.
    series = {"times": starts, "values": values.ffill().bfill().to_numpy(), **options}
    return series | {"empty": empty} if empty else series
