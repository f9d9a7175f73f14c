"""In release 0.2.0 no streams depended on `t_start`, and its stores keep the streams they had."""

import shutil

import format_2
import numpy as np
import pandas as pd
import pytest

import gillespie_dask as gd

MODEL = gd.Model(
    species={"X": 0}, reactions={"make": "0 -> X @ 100"}, observations={"y": "poisson(X)"}
)


def ensemble():
    return gd.Ensemble(MODEL, t_start=1, times=[2], initial={"X": 5}, replicates=3, seed=1)


def filters():
    data = pd.DataFrame({"time": [0], "y": [100]})
    return gd.Filter(MODEL, data, t_start=-1, particles=4, replicates=3, seed=1)


@pytest.mark.parametrize(
    ("name", "larger", "variable", "released"),
    [
        ("restarted", ensemble, "event_count", [102, 116, 98]),
        ("restarted-filter", filters, "log_likelihood", [-3.66291407, -3.47737399, -3.50538537]),
    ],
)
def test_it_resumes_verifies_and_extends(tmp_path, name, larger, variable, released):
    shutil.unpack_archive(format_2.FOLDER / f"{name}.zip", tmp_path)
    assert not gd.status(tmp_path).complete
    np.testing.assert_allclose(gd.resume(tmp_path, engine="numpy")[variable], released[:2])
    np.testing.assert_allclose(larger().run(tmp_path, engine="numpy")[variable], released)
    assert gd.verify(tmp_path, engine="numpy").faults == ()
    assert not np.allclose(larger().run(engine="numpy")[variable], released)
