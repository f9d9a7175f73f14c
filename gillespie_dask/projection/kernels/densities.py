"""Works out a distribution's compiled log density at many values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gillespie_dask.engines.compiled.sampling import density_address
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import export
from gillespie_dask.projection.kernels.listing import loaded
from gillespie_dask.typedefs import Floats

_COLUMNS = 5  # a value, and the most arguments that a distribution has


class ManyDensities(Struct):
    """The arguments and the results of `log_densities`."""

    density: int
    count: int
    table: Floats  # (count, _COLUMNS)
    results: Floats


@export
def _weigh_rows(work: ManyDensities) -> int:
    table = work.table
    for row in range(work.count):
        at = _COLUMNS * row
        call = table[at], table[at + 1], table[at + 2], table[at + 3], table[at + 4]
        work.results[row] = call_for_float(work.density, call)
    return 0


def log_densities(name: str, values: Floats, arguments: Sequence[Any]) -> Floats:
    """Return the log density at values that broadcast with the arguments; NaN for invalid ones."""
    columns = np.broadcast_arrays(values, *arguments)
    table = np.zeros((*columns[0].shape, _COLUMNS))
    for place, column in enumerate(columns):
        table[..., place] = column
    results = np.empty(columns[0].shape)
    work = ManyDensities(
        density=density_address(name), count=results.size, table=table, results=results
    )
    loaded(_weigh_rows).bind(work)()
    return results
