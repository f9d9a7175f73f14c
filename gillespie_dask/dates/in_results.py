"""The calendar of a result, which its coordinates show however it has been selected or saved."""

import numpy as np
import xarray as xr

from gillespie_dask.dates.days import DATE, MOMENT, Calendar, as_numpy_dates


def calendar_in(data: xr.Dataset | xr.DataArray) -> Calendar | None:
    """Return a result's calendar, or None if it has no dates or joins different calendars."""
    if not {DATE, "time"} <= set(data.coords):
        return None
    dates, times = (array.to_numpy() for array in xr.broadcast(data[DATE], data["time"]))
    dates = as_numpy_dates(dates)
    if dates.dtype.kind != "M" or times.dtype.kind not in "iuf":
        return None
    epoch = Calendar(np.datetime64(0, "us"))
    origins = epoch.origin + (dates.astype(MOMENT) - epoch.dates(times))
    known = np.unique(origins[~np.isnat(origins)])
    return Calendar(known[0]) if len(known) == 1 else None


def with_dates(result: xr.Dataset, calendar: Calendar | None) -> xr.Dataset:
    """Give a result a coordinate of dates along its times, if there is a calendar."""
    if calendar is None:
        return result
    return result.assign_coords({DATE: ("time", calendar.dates(result["time"].to_numpy()))})
