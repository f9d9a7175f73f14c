"""Refuses values that are no results: what a lost chunk reads as, and dims that cannot be used."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gillespie_dask import dask_internals
from gillespie_dask.analysis.blocks import in_blocks
from gillespie_dask.errors import InputError, StoreError
from gillespie_dask.problem.results.outputs import STOPPED, TRUNCATED, Termination
from gillespie_dask.reducers.summaries import SKETCH, STATISTIC
from gillespie_dask.runs.ensemble.variables import AXES_CHECKSUM, checksums
from gillespie_dask.runs.origin import ORIGIN
from gillespie_dask.typedefs import REPLICATE, Floats

LOST_COUNT = np.iinfo(np.int64).min
_LOST_TERMINATION = np.iinfo(np.int8).min
_FLOATS = ("derived", "reports", "peak", "peak_time")


def lost_chunk(name: str) -> StoreError:
    """Return the error for a chunk of this variable that is missing from its store."""
    return StoreError(
        f"a chunk of {name} seems to be missing from the store. Open the store with gd.open, which "
        f"checks each chunk; 'gillespie-dask verify --repair' mends it"
    )


def ready_to_reduce(array: xr.DataArray, name: str) -> xr.DataArray:
    """Return the array under Dask, with an unlabelled dim `replicate` and its times in order."""
    array = in_blocks(along_replicates(array, name))
    times = array.indexes.get("time")
    if times is not None and not times.is_unique:
        raise InputError(f"{name} has a time twice; use .drop_duplicates('time')")
    return array if times is None or times.is_monotonic_increasing else array.sortby("time")


def along_replicates(array: xr.DataArray, name: str) -> xr.DataArray:
    """Return the array with an unlabelled dim `replicate`, or refuse one that cannot have it."""
    if REPLICATE in array.coords and array[REPLICATE].dims not in ((), (REPLICATE,)):
        dim = array[REPLICATE].dims[0]
        raise InputError(
            f"the replicates lie along {dim!r}, as after a stack. Unstack it, or pool over it "
            f"with .reset_index({dim!r}, drop=True).rename({dim}={REPLICATE!r})"
        )
    if REPLICATE not in array.dims:
        if STATISTIC in array.dims and REPLICATE not in array.coords:
            raise InputError(
                f"{name} holds only the statistics of a summary. Give a name and no DataArray, "
                f"and keep the variables that end in {SKETCH!r} when you pick variables"
            )
        if REPLICATE not in array.coords:
            raise InputError(
                f"{name} has no dim {REPLICATE!r} to analyse; analyse it before you reduce that "
                f"dim. A mean field has none, but only its values and plot(); for the rest, run "
                f"gd.Ensemble with method='mean_field'"
            )
        array = array.expand_dims(REPLICATE)
    if empty := [dim for dim, size in array.sizes.items() if not size]:
        raise InputError(f"the dim {empty[0]!r} of {name} is empty; select more")
    by_replicate = [label for label, coord in array.coords.items() if REPLICATE in coord.dims]
    return array.drop_vars(by_replicate)


def check_time_is_apart(data: xr.Dataset | xr.DataArray) -> None:
    """Refuse data whose times lie along another dim than `time`."""
    if "time" in data.coords and data["time"].dims not in ((), ("time",)):
        raise InputError(
            f"the times lie along {data['time'].dims[0]!r}, as after a stack or a selection of "
            f"points; analyse the dataset before that"
        )


def check_same_axes(dataset: xr.Dataset) -> None:
    """Refuse a join of models with different axes, whose totals would leave elements out."""
    if AXES_CHECKSUM in dataset:
        path_checksums = dataset.variables[AXES_CHECKSUM]
        expected = checksums(dataset.attrs).get(AXES_CHECKSUM)
        if (path_checksums.notnull() & (path_checksums != expected)).any():
            raise InputError(
                "the dataset joins models with different axes, so a total over them is unknown; "
                "take each model's total before the concat"
            )


def check_ends(termination: Floats, end_time: Floats) -> Floats:
    """Return `termination`, once it is known to be valid and to be NaN just where `end_time` is."""
    if (termination == _LOST_TERMINATION).any():
        raise lost_chunk("termination")
    known = ~np.isnan(termination)
    if (known == np.isnan(end_time)).any():
        raise StoreError(
            "some replicates have only one of termination and end_time: a chunk of the store is "
            "missing, or only one of them was masked. Open the store with gd.open, and mask the "
            "whole dataset"
        )
    if not np.isin(termination[known], range(len(Termination))).all():
        raise InputError(
            "termination holds values that no run gives, as after arithmetic or interpolation; "
            "analyse the dataset before that"
        )
    return termination


def guarded(dataset: xr.Dataset, array: xr.DataArray) -> xr.DataArray:
    """Return the array, such that computing it fails if plain xarray has filled in a lost chunk."""
    if not _read_unchecked(dataset) or not array.size:
        return array
    name = str(array.name or "the values")
    for dim, labels in array.indexes.items():
        if labels.nlevels == 1 and (labels.hasnans or "" in labels):
            raise lost_chunk(str(dim))
    checked = in_blocks(array)
    fill = _LOST_TERMINATION if name == "termination" else LOST_COUNT
    meta = dask_internals.empty_block(checked.data)
    values = checked.data.map_blocks(partial(_refuse_fill_value, fill, name), meta=meta)
    checked = checked.copy(deep=False, data=values)
    if name not in (*_FLOATS, "end_time") or array.variable is not dataset.variables.get(name):
        return checked
    return _without_gaps(dataset, checked)


def _read_unchecked(dataset: xr.Dataset) -> bool:
    """Return True if the dataset was read from Zarr, but by another reader than `gd.open`.

    All that we hand out has the attribute `origin`, which no store holds. The chunks of a Zarr
    array are in its encoding, and a coordinate keeps that through xarray's operations.
    """
    is_from_zarr = any("chunks" in variable.encoding for variable in dataset.variables.values())
    return is_from_zarr and ORIGIN not in dataset.attrs


def _refuse_fill_value(fill: int, name: str, block: NDArray[Any]) -> NDArray[Any]:
    """Return the block, unless it holds the `fill` value that a lost chunk reads as."""
    if (block == fill).any():
        raise lost_chunk(name)
    return block


def _without_gaps(dataset: xr.Dataset, array: xr.DataArray) -> xr.DataArray:
    """Return an array of floats, such that computing it fails if a chunk of it is lost.

    A lost chunk is NaN where the path has been neither masked nor cut short.
    """
    due = xr.DataArray(True)
    if "termination" in dataset:
        termination = guarded(dataset, dataset["termination"])
        due = termination.notnull()
        if (
            array.name in ("derived", "reports")
            and "time" in array.coords
            and "end_time" in dataset
        ):
            cut = termination.isin([TRUNCATED, STOPPED])
            due = due & ~(cut & (in_blocks(dataset["end_time"]) <= array["time"]))
    checked = xr.apply_ufunc(
        partial(_refuse_gaps, name=str(array.name)),
        array.variable,
        due.variable,
        dask="parallelized",
        output_dtypes=[array.dtype],
    )
    return array.copy(deep=False, data=checked.data)


def _refuse_gaps(block: Floats, due: NDArray[np.bool_], name: str) -> Floats:
    """Return the block, unless it is NaN where a value is due."""
    if (np.isnan(block) & due).any():
        raise lost_chunk(name)
    return block
