"""The result of an analysis as a table with a row for each cell."""

from typing import TYPE_CHECKING

import xarray as xr

from gillespie_dask.dates import DATE, date_text

if TYPE_CHECKING:
    import pandas as pd


def as_table(result: xr.Dataset) -> "pd.DataFrame":
    """Return the result as a table: the labels first, and each quantile in a column like `q2.5`."""
    if "quantiles" in result:
        columns = {
            f"q{100 * level:.12g}": result["quantiles"].isel(quantile=place, drop=True)
            for place, level in enumerate(result["quantile"].to_numpy())
        }
        last_columns = {name: result[name] for name in ("max",) if name in result}
        if "quantile_error" in result.data_vars:
            last_columns["quantile_error"] = result["quantile_error"].max("quantile")
        result = result.drop_dims("quantile").drop_vars(last_columns.keys() & {"max"})
        result = result.assign(columns | last_columns)
    if DATE in result.coords and result[DATE].dtype.kind == "M":
        result = result.assign_coords({DATE: (result[DATE].dims, date_text(result[DATE].values))})
    figures = list(result.data_vars)
    inner_dims = [dim for dim in ("name", "time", "value") if dim in result.dims]
    dims = [*(dim for dim in result[figures[0]].dims if dim not in inner_dims), *inner_dims]
    other_coords = [name for name in result.coords if name not in dims]
    scalars = [name for name in other_coords if not result[name].dims]
    varying_coords = [name for name in other_coords if name not in scalars]
    table = result.to_dataframe(dims) if dims else result.expand_dims("row").to_dataframe()
    return table.reset_index(drop=not dims)[[*scalars, *dims, *varying_coords, *figures]]
