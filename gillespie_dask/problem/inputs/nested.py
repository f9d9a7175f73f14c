"""Handles the DataArrays in inputs, which may hold them in steps, scenarios or lists."""

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


def with_arrays(value: Any, change: "Callable[[xr.DataArray], xr.DataArray]") -> Any:
    """Return the value with each DataArray in it passed through `change`."""
    if isinstance(value, int | float) or "xarray" not in sys.modules:  # whose import is slow
        return value
    import xarray as xr

    if isinstance(value, xr.DataArray):
        return change(value)
    if isinstance(value, Mapping):
        return {key: with_arrays(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [with_arrays(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def arrays_in(value: Any) -> "list[xr.DataArray]":
    """Return all the DataArrays in a value."""
    arrays = []

    def note(array: "xr.DataArray") -> "xr.DataArray":
        arrays.append(array)
        return array

    with_arrays(value, note)
    return arrays


def same_values(first: "xr.DataArray", second: "xr.DataArray") -> bool:
    """Return True if two arrays are equal once broadcast, whatever their coordinates."""
    return bool(first.variable.broadcast_equals(second.variable))  # type: ignore[no-untyped-call]
