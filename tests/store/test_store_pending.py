"""States and a continued store of release 0.2.0, which padded what was pending, still serve.

They have cohorts and an event's captured values. The JSON has the counts that 0.2.0 gave.
"""

import json
import shutil

import numpy as np
import xarray as xr
from format_2 import FOLDER

import gillespie_dask as gd

MODEL = gd.Model(
    species={"E": 20, "I": 0, "R": 0},
    reactions={
        "come": "0 -> E @ 4",
        "onset": "E -> I after uniform(0, 3)",
        "report": "I -> R @ I after 1.5",
    },
    events={"cull": {"at": 1, "after": 2, "set": {"R": "E"}, "values_from_trigger": True}},
)


def continued(**options):
    states = xr.load_dataset(FOLDER / "cohorts-start.nc", engine="scipy")
    return gd.Ensemble(MODEL, start=states, times=[2, 3, 5], seed=2, **options)


def recorded(name):
    return json.loads((FOLDER / "cohorts.json").read_text())[name]


def format_of(store):
    manifest = json.loads((store / "gillespie" / "zarr.json").read_text(encoding="utf-8"))
    return manifest["attributes"]["format_version"]


def test_the_states_go_on_exactly_as_they_did(engine):
    ds = continued(method="direct").run(engine=engine)
    np.testing.assert_array_equal(ds.counts, recorded("direct"))


def test_the_store_resumes_extends_and_verifies(tmp_path):
    shutil.unpack_archive(FOLDER / "cohorts.zip", tmp_path)
    assert not gd.status(tmp_path).complete
    np.testing.assert_array_equal(gd.resume(tmp_path).counts, recorded("binomial")[:4])
    assert format_of(tmp_path) == 2
    np.testing.assert_array_equal(
        continued(replicates=6).run(tmp_path).counts, recorded("binomial")
    )
    assert format_of(tmp_path) == 3  # 0.2.0 cannot read how it now holds what is pending
    assert gd.verify(tmp_path).faults == ()
