"""Tables under `parameters`, `initial` and `sweep`, which are written as in a model."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.dates import in_days
from gillespie_dask.errors import InputError
from gillespie_dask.model.network.axes import dim_names
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.series import TimeSeries, is_series, normalise_series, series_of
from gillespie_dask.model.network.sparse import PLACES, is_sparse
from gillespie_dask.model.tables.entries import as_table, is_table
from gillespie_dask.problem.inputs.scenarios import decides_counts
from gillespie_dask.problem.inputs.sparse_inputs import ON_AXES, entry_dim, labels_checksum
from gillespie_dask.typedefs import Floats

if TYPE_CHECKING:
    import xarray as xr

# An attribute of an array along time that is a table, and no steps: its other keys, as JSON.
TABLE_RULES = "table_rules"


def read_table(network: Network, name: str, value: Any) -> Any:
    """Return the content of a table as another kind of input, and any other value as it is."""
    over = list(network.axes.arrays.get(name, ()))
    written = as_table(value, name, over)
    if not is_table(written) or (over and "table" in network.axes.positions[over[0]]):
        return value
    from gillespie_dask.model.tables import folder, layout, reading  # pandas is slow to import

    is_count = network.families.section_of(name) == "species"
    gives_counts = decides_counts(network, [name])
    entry = layout.Entry(name, over, network.axes, network.calendar, is_count, gives_counts)
    content = entry.read(reading.TableReader(folder.ANYWHERE), written)
    if is_series(content):
        return _along_time(network, name, content)
    if not is_sparse(content):
        return in_days(content, network.calendar)
    from scipy.sparse import coo_array

    return coo_array((content["values"], tuple(content[PLACES])), network.axes.shape(over))


def series_with(rules: str, times: Floats, values: Floats) -> TimeSeries:
    """Return the time series that an input with `TABLE_RULES` stands for."""
    try:
        written = {**json.loads(rules), "times": times, "values": values}
    except (TypeError, ValueError):
        raise InputError(f"its attribute {TABLE_RULES!r} is damaged") from None
    return series_of(normalise_series(written, values.shape[1:]))


def _along_time(network: Network, name: str, series: Mapping[str, Any]) -> "xr.DataArray":
    """Return a time series as a DataArray, with its rules as an attribute."""
    import xarray as xr

    axes = network.axes
    over = axes.arrays.get(name, ())
    times = np.array(in_days(series["times"], network.calendar), np.float64)
    values = series["values"]
    checked = normalise_series(series, values.shape[1:])
    rules = {key: checked[key] for key in checked if key not in ("times", "values")}
    attrs = {TABLE_RULES: json.dumps(rules)}
    if is_sparse(series):
        places = np.ravel_multi_index(series[PLACES], axes.shape(over))
        if name in axes.kept:
            entries = xr.Variable(entry_dim(name), places, {ON_AXES: labels_checksum(axes, name)})
            coords = {"time": times, entry_dim(name): entries}
            return xr.DataArray(values, coords, ("time", entry_dim(name)), attrs=attrs)
        values = np.zeros((len(times), *axes.shape(over)))
        values.reshape(len(times), -1)[:, places] = series["values"]
    return xr.DataArray(values, {"time": times}, ("time", *dim_names(over)), attrs=attrs)
