"""Tells whether the points along a dim are paired, so that a replicate's difference is an effect.

Without pairing, a difference is mostly the noise of two separate runs. Its mean and the error of
that mean are right all the same, since the replicates are independent of each other.
"""

import json

import numpy as np
import xarray as xr

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.outcomes import WITHIN_A_PATH, Outcomes, joined_dims
from gillespie_dask.engines.choice import is_loosely_coupled
from gillespie_dask.engines.methods import MOST_DIRECT_IN_LEAPS
from gillespie_dask.errors import StoreError
from gillespie_dask.model.network.axes import dim_names
from gillespie_dask.problem.inputs.given_states import INPUT
from gillespie_dask.problem.inputs.reuse import DRAWN_WITH
from gillespie_dask.problem.lineage import Lineage
from gillespie_dask.problem.options import method_text
from gillespie_dask.runs.ensemble.inheriting import PAIRED_BY
from gillespie_dask.runs.ensemble.marks import checksum_of
from gillespie_dask.runs.ensemble.records import stored_model
from gillespie_dask.runs.ensemble.variables import METHOD_CHECKSUM, SEED_CHECKSUM

# Its candidates come from bounds that differ between the points, so their paths part at once.
_UNPAIRING_METHOD = "rejection"
# These have one stream for all reactions, so an event in one patch shifts those of all the others.
_ONE_STREAM_METHODS = ("direct", "tau", "hybrid")
_PAIRING_METHODS = (
    "the approximate method='binomial' and a dt, or if the model is well mixed with method='direct'"
)


class UnpairedWarning(UserWarning):
    """A contrast has no spread of differences, since its points are not paired."""


def why_unpaired(catalogue: Catalogue, along: str) -> str:
    """Return why the points along a dim are not paired and how to pair them, or "" if they are."""
    dataset = catalogue.dataset
    axes = {dim for over in catalogue.axes.arrays.values() for dim in dim_names(over)}
    is_axis = along not in dataset.dims and along.rstrip("_") in axes
    if is_axis or along in WITHIN_A_PATH or "ensemble" not in dataset.attrs:
        return ""
    is_unmarked_join = SEED_CHECKSUM not in dataset and along in joined_dims(dataset)
    if is_unmarked_join or along not in dataset.dims:
        return (
            f"the dataset does not show that the runs along {along} share their seed. Run them as "
            f"one sweep, or join the whole datasets that run or gd.open gave"
        )
    if _varies(dataset, SEED_CHECKSUM, along):
        return f"the runs along {along} differ in their seeds. Give them one seed"
    if _varies(dataset, METHOD_CHECKSUM, along):
        return f"the runs along {along} differ in their method or its step. Give them the same"
    if _has_unpairing_method(dataset):
        return (
            f"the rejection method does not pair the points of a sweep. "
            f"To pair them, run the ensemble with {_PAIRING_METHODS}"
        )
    if _paths_part(dataset):
        return (
            f"the paths of two points soon part under method={dataset.attrs['method']!r} in a "
            f"model this large or this loosely coupled. To pair them, run the ensemble with the "
            f"approximate method='binomial' and a dt"
        )
    record = json.loads(dataset.attrs["ensemble"])
    if Lineage.from_record(record).unpaired_states and along in record["start"]["dims"]:
        return (
            f"the states that the run goes on from are not paired along {along}. Sweep in this "
            f"run, or take the states of one sweep that was run with {_PAIRING_METHODS}"
        )
    return ""


def with_pairing_mark(states: xr.Dataset, dataset: xr.Dataset) -> xr.Dataset:
    """Return a dataset's states, with a mark if they come from a sweep whose points are paired."""
    record = json.loads(dataset.attrs["ensemble"])
    is_unpaired = (
        record["method"] == _UNPAIRING_METHOD or Lineage.from_record(record).unpaired_states
    )
    if is_unpaired or not record["swept"] or _paths_part(dataset):
        return states
    time = states["time"]
    mark = checksum_of(f"{time.attrs.get(DRAWN_WITH)} {method_text(record)}")
    marks = xr.full_like(time, mark).where(time.notnull())
    marks.attrs = {"long_name": "the same for states whose paths were paired", INPUT: ""}
    return states.assign({PAIRED_BY: marks.variable})


def _paths_part(dataset: xr.Dataset) -> bool:
    """Return True if the method has one stream and the model is loosely coupled.

    They part under `tau` in any large model too, whose exact steps are those of rejection.
    A model that has callables, or is too large for the attributes, cannot be judged.
    """
    if dataset.attrs.get("method") not in _ONE_STREAM_METHODS or "model" not in dataset.attrs:
        return False
    record = json.loads(dataset.attrs["ensemble"])
    try:
        model = stored_model(json.loads(dataset.attrs["model"]), {}, None, record)
    except StoreError:
        return False
    is_large = model.network.numbering("reactions").count > MOST_DIRECT_IN_LEAPS
    return (is_large and dataset.attrs["method"] == "tau") or is_loosely_coupled(model)


def _marks(dataset: xr.Dataset, checksum: str) -> xr.DataArray:
    """Return a checksum for each path: 0 if its run gave it none, and NaN where no path is."""
    outcomes = Outcomes(dataset)
    marks = outcomes.by_path(checksum)
    if "termination" not in dataset:
        return marks
    return marks.fillna(0).where(outcomes.by_path("termination").notnull())


def _varies(dataset: xr.Dataset, checksum: str, along: str) -> bool:
    """Return True if some replicate's paths along the dim differ in this checksum."""
    if checksum not in dataset or along not in dataset[checksum].dims:
        return False
    variable = dataset.variables[checksum]
    if variable.chunks is None and len(np.unique(variable.to_numpy())) == 1:  # as after one run
        return False
    marks = _marks(dataset, checksum)
    least = marks.fillna(float("inf")).min(along)
    return bool(compute((marks > least).any())[0])


def _has_unpairing_method(dataset: xr.Dataset) -> bool:
    """Return True if any path comes from the rejection method.

    The checksums come first, since the attributes tell only of the first of several joined runs.
    """
    if METHOD_CHECKSUM not in dataset:
        return bool(dataset.attrs.get("method") == _UNPAIRING_METHOD)
    return bool(compute((dataset[METHOD_CHECKSUM] == checksum_of(_UNPAIRING_METHOD)).any())[0])
