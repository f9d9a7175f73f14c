"""Reads the results of a maximum with no need of its model: its names, its best, its profiles."""

import json
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from gillespie_dask.dates import Calendar, date_text
from gillespie_dask.errors import InputError
from gillespie_dask.inference.estimators.maxima.profiles import Interval, profile_interval
from gillespie_dask.inference.estimators.maxima.race import GIVEN_UP, OUTCOMES, standings
from gillespie_dask.model.network.axes import array_of

if TYPE_CHECKING:
    import xarray as xr

MAXIMUM = "maximum"  # the attribute that marks such results
LAYOUT = "searched"  # the attribute that says what was searched over
START = "start"
STEP = "step"
NAME = "name"
COURSE = "course"


class Entry(NamedTuple):
    """A name with bounds, or a profiled one."""

    variable: str  # what the dataset calls it
    name: str
    numbers: list[float]  # its bounds, or the profile's values
    calendar: Calendar | None  # if it is a date
    is_count: bool

    def text(self, value: float) -> str:
        """Return one of its values as a user would write it."""
        if self.calendar and np.isfinite(value):
            return str(date_text(self.calendar.dates(value).astype("datetime64[m]")))
        return f"{value:.0f}" if self.is_count and not value % 1 else f"{value:.4g}"


class Layout(NamedTuple):
    """What the results of a maximum were searched over."""

    bounds: list[Entry]
    profile: list[Entry]
    is_noisy: bool

    @classmethod
    def of(cls, results: "xr.Dataset") -> Self:
        """Read it from the attributes of some results."""
        record = json.loads(results.attrs[LAYOUT])
        calendar = Calendar.starting(results.attrs.get("calendar"))
        bounds, profile = (
            [
                Entry(variable, name, numbers, calendar if is_date else None, is_count)
                for variable, name, numbers, is_date, is_count in record[part]
            ]
            for part in ("bounds", "profile")
        )
        return cls(bounds, profile, record["is_noisy"])

    def entry_of(self, element: str) -> Entry:
        """Return the entry that a label along `name` belongs to. A profiled one comes first."""
        by_name = {entry.name: entry for entry in (*self.bounds, *self.profile)}
        return by_name.get(element) or by_name[array_of(element)]

    def free_elements(self, results: "xr.Dataset") -> list[str]:
        """Return the labels along `name` that were not profiled."""
        profiled = {entry.name for entry in self.profile}
        return [name for name in np.atleast_1d(results[NAME]).tolist() if name not in profiled]


def heights_of(results: "xr.Dataset") -> "xr.DataArray":
    """Return the log-likelihoods, with the lowest value for any that are missing."""
    if "log_likelihood" not in results:
        raise InputError("the results have lost 'log_likelihood'; analyse them before that")
    return results["log_likelihood"].fillna(-np.inf)


def standings_of(results: "xr.Dataset") -> "xr.DataArray":
    """Return the numbers by which the starts are ranked, as `standings` defines them."""
    heights = heights_of(results)
    if START not in heights.dims or not {"outcome", "log_likelihood_sem"} <= {*results.variables}:
        return heights
    is_given_up = results["outcome"] == OUTCOMES[GIVEN_UP]
    starts_last = heights.transpose(..., START)
    arrays = (starts_last, results["log_likelihood_sem"], is_given_up)
    ranked = standings(*(array.transpose(*starts_last.dims).to_numpy() for array in arrays))
    return starts_last.copy(data=ranked)


def best_of(results: "xr.Dataset", keep: str | None = None) -> "xr.Dataset":
    """Select the best start over all dims, or that for each label of the dim to `keep`."""
    ranked = standings_of(results)
    dims = [dim for dim in ranked.dims if dim != keep]
    return results.isel(ranked.argmax(dims)) if dims else results


def interval_along(results: "xr.Dataset", entry: Entry, confidence: float) -> Interval | None:
    """Return the interval of a profiled name, or None if its profile has too few points."""
    if entry.variable not in results.dims:
        return None
    profile = best_of(results, keep=entry.variable).sortby(entry.variable)
    return profile_interval(
        profile[entry.variable].to_numpy(),
        profile["log_likelihood"].to_numpy(),
        profile["log_likelihood_sem"].to_numpy(),
        confidence,
        is_date=entry.calendar is not None,
    )
