"""Lets results with large integers be saved as netCDF 3, whose own have only 32 bits."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gillespie_dask.distributions.samplers.arithmetic import EXACT_FLOAT_LIMIT

if TYPE_CHECKING:
    import xarray as xr

Result = TypeVar("Result", "xr.Dataset", "xr.DataArray")

_MOST_VALUES_INSPECTED = 2**20  # so that this never costs a run more than a millisecond
_LARGEST_INT32 = np.iinfo(np.int32).max


def savable(result: Result) -> Result:
    """Mark the integers that need more than 32 bits to be saved as floats, and return the result.

    The values in memory stay as they are, and nothing is marked that a float would round. Large
    arrays, and those that are still in a store, are left to netCDF 4, which is the default.
    """
    import xarray as xr

    if isinstance(result, xr.Dataset):
        variables = [*result.variables.values()]
    else:
        variables = [result.variable, *result.coords.variables.values()]
    for variable in variables:
        if _needs_floats(variable):
            variable.encoding["dtype"] = np.dtype(np.float64)
    return result


def _needs_floats(variable: Any) -> bool:
    if variable.dtype.kind not in "iu" or variable.dtype.itemsize < 8:
        return False
    if variable.chunks is not None or not 0 < variable.size <= _MOST_VALUES_INSPECTED:
        return False
    values = variable.to_numpy()
    largest = max(int(values.max()), -int(values.min()))
    return _LARGEST_INT32 < largest <= EXACT_FLOAT_LIMIT
