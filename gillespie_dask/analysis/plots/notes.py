"""The words under a figure, which say what it is drawn from."""

import textwrap

import xarray as xr

from gillespie_dask.analysis.statistics.distribution import AT_LEAST, POOLED
from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.model.display import counted
from gillespie_dask.trajectories.plots import plain

_REMARK_WIDTH = 80  # characters that fit under a single panel


def with_remark(note: str, remark: str | None) -> str:
    """Return the note under a figure, followed by a longer remark in lines that fit."""
    return "\n".join([note, *textwrap.wrap(plain(remark or ""), _REMARK_WIDTH)])


def when_text(result: xr.Dataset | xr.DataArray) -> str:
    """Return the one time that a result is for, or those that it pools, to end a sentence."""
    calendar = calendar_in(result) or Calendar.starting(result.attrs.get("calendar"))
    if POOLED in result.attrs:
        first, last, count = result.attrs[POOLED]
        since = time_text(first, calendar)
        until = time_text(last, calendar).removeprefix("time ")
        if count > 2:
            return f" pooled over {count:,} times from {since.removeprefix('time ')} to {until}"
        return f" at {since} and {until}, pooled" if count == 2 else f" at {since}"
    has_one_time = "time" in result.coords and result["time"].size == 1
    return f" at {time_text(result['time'].item(), calendar)}" if has_one_time else ""


def source_text(result: xr.Dataset) -> str:
    """Return what a result comes from: so many replicates, or else the master equation."""
    if AT_LEAST in result.data_vars:
        return f"at least {replicates_text(result[AT_LEAST])}"
    is_sampled = "replicates" in result.data_vars
    return replicates_text(result["replicates"]) if is_sampled else "the master equation"


def replicates_text(*replicates: xr.DataArray) -> str:
    """Return the number of replicates in words, as a range if it varies."""
    least = min(int(numbers.min()) for numbers in replicates)
    most = max(int(numbers.max()) for numbers in replicates)
    return counted(most, "replicate") if least == most else f"{least:,} to {most:,} replicates"
