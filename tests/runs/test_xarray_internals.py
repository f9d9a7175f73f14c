"""The shortcuts through xarray give what its public constructors give."""

import numpy as np
import xarray as xr

from gillespie_dask.xarray_internals import dataset_from, with_variables

RESULTS = {"counts": (("replicate", "species"), np.arange(6).reshape(2, 3), {"long_name": "count"})}
COORDINATES = {
    "replicate": (("replicate",), np.array([0, 2**63], np.uint64), {}),
    "species": (("species",), np.array(["S", "I", "R"], object), {}),
    "time": (("time",), np.array([0.0, 1.5]), {"units": "days"}),
    "flag": (("flag",), np.array([True, False]), {}),
    "label": (("replicate",), np.array(["a", "b"], object), {}),
    "k": (("replicate",), np.array([0.5, 2.0]), {}),
}


def assert_same(ours, theirs):
    xr.testing.assert_identical(ours, theirs)
    assert repr(ours) == repr(theirs)
    assert repr(ours.indexes) == repr(theirs.indexes)


def test_a_dataset_is_that_of_the_constructor():
    ours = dataset_from(RESULTS, COORDINATES, {"seed": "1"})
    theirs = xr.Dataset(RESULTS, COORDINATES, {"seed": "1"})
    assert_same(ours, theirs)
    assert_same(ours.sel(species="I", time=[1.5]), theirs.sel(species="I", time=[1.5]))


def test_added_variables_are_those_of_an_assignment():
    dataset = xr.Dataset(RESULTS, COORDINATES)
    added = {"mark": xr.Variable("replicate", [7, 7])}
    assert_same(with_variables(dataset, added), dataset.assign(added))
    assert_same(with_variables(dataset, added, are_coordinates=True), dataset.assign_coords(added))
