"""Stores of 0.2.0 keep the intervals that they were made with, though new jobs have others.

`format-2/intervals.zip` and `format-2/forecast.zip` are the unfinished stores of the two jobs here,
and the JSON beside each has what 0.2.0 gave for four replicates. They are never made again.
"""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from format_2 import FOLDER

import gillespie_dask as gd

pytestmark = pytest.mark.filterwarnings("ignore:this filter cannot be trusted")

MODEL = gd.Model(
    species={"X": 0},
    reactions={"onset": "0 -> X @ 4"},
    observations={"cases": "poisson(onset + 0.5)", "deaths": "poisson(onset / 2 + 0.5)"},
)


def weekly_deaths(replicates):
    """0.2.0 compared each week's deaths with one day's onsets."""
    data = pd.DataFrame({"time": range(1, 15), "cases": [3, 5] * 7})
    data["deaths"] = data["time"].map({7: 12, 14: 15})
    return gd.Filter(MODEL, data, particles=8, replicates=replicates, seed=1, gaps="unobserved")


def skipped_week(replicates):
    """0.2.0 gave the first report two weeks."""
    start = gd.Ensemble(MODEL, times=[7], replicates=4, seed=2).run().gillespie.states()
    times = [21, 28, 35]
    return gd.Ensemble(
        MODEL, start=start, times=times, replicates=replicates, seed=3, record=["cases"]
    )


JOBS = {"intervals": (weekly_deaths, "log_likelihood"), "forecast": (skipped_week, "reports")}


@pytest.mark.parametrize("name", JOBS)
def test_it_resumes_and_extends_with_its_own_intervals(name, tmp_path):
    job, variable = JOBS[name]
    shutil.unpack_archive(FOLDER / f"{name}.zip", store := tmp_path / "store")
    recorded = np.array(json.loads((FOLDER / f"{name}.json").read_text()))

    assert not gd.status(store).complete
    np.testing.assert_allclose(gd.resume(store)[variable], recorded[:3], rtol=1e-9)
    np.testing.assert_allclose(job(4).run(store)[variable], recorded, rtol=1e-9)
    np.testing.assert_allclose(gd.open(store)[variable], recorded, rtol=1e-9)
    assert gd.verify(store).faults == ()
    assert not np.allclose(job(4).run()[variable], recorded)
