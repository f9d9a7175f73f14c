"""Which paths a dataset really holds, and how each of them ended.

A path is one replicate at one sweep point. `where`, `reindex` and an outer `concat` leave places
with no path, which are NaN in every variable. `concat` also keeps the attributes of its first
dataset alone, so they are believed only for the paths whose checksums match them.
"""

import json
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pandas.errors import InvalidIndexError

from gillespie_dask.analysis.blocks import compute, in_blocks
from gillespie_dask.analysis.lookup.names import DIMS
from gillespie_dask.analysis.lookup.validation import (
    along_replicates,
    check_ends,
    check_time_is_apart,
)
from gillespie_dask.errors import InputError
from gillespie_dask.problem.results.outputs import ABSORBED, ABSORBED_AT, STOPPED
from gillespie_dask.reducers.summaries import STATISTIC
from gillespie_dask.runs.ensemble.variables import MODEL_CHECKSUM, checksums
from gillespie_dask.typedefs import REPLICATE

WITHIN_A_PATH = ("time", *dict.fromkeys(DIMS.values()))


class Ends(NamedTuple):
    """When and how each path ended, as floats that are NaN where there is no path."""

    time: xr.DataArray
    termination: xr.DataArray


class Outcomes:
    """Tells how the paths of a dataset ended, and whether its attributes are true of them."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset

    @cached_property
    def ends(self) -> Ends:
        """When and how each path ended, along the swept dims and the replicate."""
        time, termination = xr.broadcast(self.by_path("end_time"), self.by_path("termination"))
        checked = xr.apply_ufunc(
            check_ends, termination, time, dask="parallelized", output_dtypes=[float]
        )
        return Ends(time, checked)

    def ends_of(self, array: xr.DataArray) -> Ends:
        """Return the ends of the paths in an array, which may be a selection from the dataset."""
        dims = [dim for dim in self.ends.time.dims if dim in self.dataset.dims]
        if all(
            dim in array.dims and array.get_index(dim).equals(self.dataset.get_index(dim))
            for dim in dims
        ):
            return self.ends
        try:
            part = self.dataset.sel({dim: array[dim].to_numpy() for dim in dims})
        except (KeyError, InvalidIndexError):
            raise InputError(
                "the DataArray has other replicates or sweep points than the dataset, so a masked "
                "replicate cannot be told from one cut short; select from the dataset first"
            ) from None
        return Outcomes(part).ends

    @cached_property
    def any_stopped(self) -> bool:
        """True if `stop_when` ended any path."""
        if "termination" not in self.dataset:
            return False
        return bool(compute((self.ends.termination == STOPPED).any())[0])

    @cached_property
    def is_one_model(self) -> bool:
        """True if all paths come from the model in the attributes."""
        if MODEL_CHECKSUM in self.dataset:
            return self.attributes_hold(MODEL_CHECKSUM)
        # Replicates are pooled as those of one model, but another dim may compare models.
        return not joined_dims(self.dataset)

    def with_absorption_at_stops(self) -> "Outcomes | None":
        """Return the same paths, with those that nothing could change at their stop as absorbed.

        That is None if a stopped path lacks the record, as those of 0.1.0 and 0.2.0 do.
        """
        if ABSORBED_AT not in self.dataset:
            return None
        time, termination = self.ends
        absorbed_at = self.by_path(ABSORBED_AT)
        is_stopped = termination == STOPPED
        if compute((is_stopped & absorbed_at.isnull()).any())[0]:
            return None
        goes_on = ~(is_stopped & (absorbed_at < np.inf))
        outcomes = Outcomes(self.dataset)
        outcomes.ends = Ends(time.where(goes_on, absorbed_at), termination.where(goes_on, ABSORBED))
        return outcomes

    def attributes_hold(self, checksum: str, *, stopped_only: bool = False) -> bool:
        """Return True if the attributes that a checksum covers are right for every path.

        With `stopped_only`, only the paths that `stop_when` ended are looked at.
        """
        expected = checksums(self.dataset.attrs).get(checksum)
        if expected is None or checksum not in self.dataset:
            return False
        termination = self.ends.termination
        concerned = termination == STOPPED if stopped_only else termination.notnull()
        return not compute((concerned & (self.by_path(checksum) != expected)).any())[0]

    def by_path(self, name: str) -> xr.DataArray:
        """Return a variable as floats with one value for each path, and the replicate last.

        They are lazy unless the dataset has just those values in memory.
        """
        if name not in self.dataset:
            raise InputError(
                f"this needs {name!r}, which the dataset has lost; keep it when you pick variables"
            )
        check_time_is_apart(self.dataset)
        array = self.dataset[name]
        # `where` and `concat` repeat a path's one value along the dims of its samples.
        repeated = [dim for dim in WITHIN_A_PATH if dim in array.dims]
        array = array.drop_vars(WITHIN_A_PATH, errors="ignore")
        array = along_replicates(array, name)
        if not repeated:
            return array.astype(float, keep_attrs=False).transpose(..., REPLICATE)
        single: xr.DataArray = xr.apply_ufunc(
            _only_value,
            in_blocks(array).astype(float),
            input_core_dims=[repeated],
            kwargs={"name": name, "dims": repeated},
            dask="parallelized",
            output_dtypes=[float],
            dask_gufunc_kwargs={"allow_rechunk": True},
        )
        return single.transpose(..., REPLICATE)


def joined_dims(dataset: xr.Dataset) -> list[str]:
    """Return the dims that tell paths apart and that their run did not have, as `concat` makes."""
    swept = json.loads(dataset.attrs.get("ensemble", "{}")).get("swept", [])
    # A swept dim gets underscores if its name is taken.
    known = {name.rstrip("_") for name in (*swept, REPLICATE, STATISTIC, *WITHIN_A_PATH)}
    dims = dataset["termination"].dims if "termination" in dataset else ()
    return [
        str(dim)
        for dim in dims
        if not all(str(name).rstrip("_") in known for name in dataset.get_index(dim).names)
    ]


def _only_value(block: NDArray[Any], name: str, dims: list[str]) -> NDArray[Any]:
    """Return the one known value along the last `dims`, or refuse values that differ there."""
    axes = tuple(range(-len(dims), 0))
    least: NDArray[Any] = np.fmin.reduce(block, axes)
    if (least < np.fmax.reduce(block, axes)).any():
        raise InputError(
            f"{name} differs along {' and '.join(dims)}, so the dataset joins different runs "
            f"into one path; analyse each run alone"
        )
    return least
