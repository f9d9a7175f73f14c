"""Stores of 0.2.0 keep the reactions that they were made with, though fewer are made now.

`format-2/zeros.zip` has unfinished stores, and `zeros.json` what 0.2.0 made of them.
`zeros-inference.zip` has filters and fits, and its JSON the sums of their log-likelihoods.
"""

import json
import shutil

import format_2
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import gillespie_dask as gd

MODEL = gd.Model(
    axes={"town": 3},
    species={"I[town]": [30, 3, 0], "R": 0},
    parameters={
        "M[town, town]": sparse.coo_array(([0.5, 0.75], ([0, 1], [1, 2])), shape=(3, 3)),
        "W[p in town, q in town]": "M[p, q]^2",
        "care[town]": [0.5, 0, 0.25],
    },
    reactions={
        "move[p in town, q in town]": "I[p] -> I[q] @ W[p, q] * I[p] after 0.5",
        "recovery[town]": "I[town] -> R @ tanh(care[town] * I[town] / (1 + R))",
    },
    observations={"seen": "poisson(I[2] + 0.5)"},
)
STOP = "sum(W[p, q] * I[q] for p in town for q in town) >= 9"


def ensemble(replicates, **options):
    options |= {"record": ["I", "move"], "stop_when": STOP}
    return gd.Ensemble(MODEL, times=[2, 5], replicates=replicates, seed=1, **options)


JOBS = {
    "rejection": lambda n: ensemble(n, method="rejection"),
    "binomial": lambda n: ensemble(n, method="binomial", dt=0.25),
}


@pytest.fixture
def stores(tmp_path):
    shutil.unpack_archive(format_2.FOLDER / "zeros.zip", tmp_path)
    return tmp_path


def assert_as_recorded(dataset, name, key):
    recorded = json.loads((format_2.FOLDER / "zeros.json").read_text())[name][key]
    for variable, values in recorded.items():
        if variable == "reaction":
            assert dataset[variable].values.tolist() == values
        else:
            np.testing.assert_allclose(dataset[variable], values, rtol=1e-9, err_msg=variable)


def test_the_model_now_has_fewer_reactions():
    assert MODEL.reactions[:3] == ("move[0,1]", "move[1,2]", "recovery[0]")


@pytest.mark.parametrize("name", JOBS)
def test_it_resumes_replays_and_extends_to_its_own_numbers(stores, name):
    store = stores / name
    assert not gd.status(store).complete
    assert gd.verify(store).faults == ()
    finished = gd.resume(store)
    assert finished.sizes["reaction"] == 9
    assert_as_recorded(finished, name, "finished")
    assert gd.replay(store, replicate=1).event_count == finished.event_count[1]
    assert_as_recorded(JOBS[name](6).run(store), name, "extended")
    assert gd.verify(store).faults == ()


def test_another_record_is_still_refused(stores):
    options = {"times": [2, 5], "replicates": 4, "seed": 1, "stop_when": STOP}
    other = gd.Ensemble(MODEL, record=["I", "move[0,1]"], method="rejection", **options)
    with pytest.raises(gd.Error, match="record"):
        other.run(stores / "rejection")


def test_saved_states_with_every_reaction_are_continued(stores):
    states = xr.load_dataset(stores / "states.nc")
    assert states.sizes["delayed"] == 9
    later = gd.Ensemble(MODEL, start=states, times=[7], seed=2, method="direct")
    assert_as_recorded(later.run(), "states", "continued")


def filters(replicates, **options):
    data = pd.DataFrame({"time": [1, 2, 3], "seen": [1, 3, 7]})
    options |= {"method": "binomial", "dt": 0.25}
    return gd.Filter(MODEL, data, particles=10, replicates=replicates, seed=1, **options)


LARGER = {
    "filter": lambda: filters(2, record=["move"]),
    "fit": lambda: gd.Fit(filters(1), {"M[1,2]": "uniform(0.2, 1)"}, draws=20, chains=2),
    "fit_of_a_lost_element": None,  # of W[0,2], which a new fit cannot name
}


@pytest.mark.filterwarnings("ignore:.*cannot be trusted")
@pytest.mark.parametrize("name", LARGER)
def test_filters_and_fits_keep_their_likelihoods(tmp_path, name):
    shutil.unpack_archive(format_2.FOLDER / "zeros-inference.zip", tmp_path)
    recorded = json.loads((format_2.FOLDER / "zeros-inference.json").read_text())[name]
    store = tmp_path / name

    def total(results):
        return float(results["log_likelihood"].sum())

    assert gd.verify(store).faults == ()
    assert total(gd.resume(store)) == pytest.approx(recorded["stored"], rel=1e-9)
    if name == "fit":  # a new chain has today's sampler, and the store's likelihood
        added = total(LARGER[name]().run(store).sel(chain=1))
        assert added != pytest.approx(total(LARGER[name]().run().sel(chain=1)), rel=1e-9)
        assert gd.verify(store).faults == ()
    elif LARGER[name]:
        assert total(LARGER[name]().run(store)) == pytest.approx(recorded["extended"], rel=1e-9)
        assert total(LARGER[name]().run()) != pytest.approx(recorded["extended"], rel=1e-9)
