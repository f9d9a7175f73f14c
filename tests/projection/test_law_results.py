"""`law.gillespie` answers as an ensemble's does."""

import pickle

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.errors import InputError

GENES = gd.Model(
    axes={"gene": ["a", "b"]},
    species={"X[gene]": [2, 3]},
    parameters={"g[gene]": [1, 2], "speed": 1},
    definitions={"both": "sum(X)", "scaled": "speed * both / (1 + time)"},
    reactions={"lose[gene]": "X[gene] -> 0 @ speed * g[gene] * X[gene]"},
    record=["X", "both", "scaled"],
)
OPTIONS = {"times": [0, 0.5, 1], "sweep": {"speed": [1, 2]}}
COUNT = 4000


@pytest.fixture(scope="module")
def law():
    return gd.master_equation(GENES, **OPTIONS)


@pytest.fixture(scope="module")
def ensemble():
    return gd.Ensemble(GENES, replicates=COUNT, seed=1, **OPTIONS).run(engine="numpy")


def assert_within_errors(exact, sampled, count=COUNT):
    assert exact.dims == sampled.dims
    exact, sampled = xr.align(exact, sampled, join="outer", fill_value=0)
    errors = np.sqrt(abs(exact * (1 - exact)) / count)
    assert (abs(exact - sampled) <= 4.5 * errors + 1 / count).all()


@pytest.mark.parametrize("names", ["X", ["X", "scaled"], None])
def test_summaries(law, ensemble, names):
    exact = law.gillespie.summary(names)
    sampled = ensemble.gillespie.summary(names)
    assert exact["quantiles"].dims == sampled["quantiles"].dims
    assert (abs(exact["mean"] - sampled["mean"]) <= 4.5 * sampled["sem"] + 1e-12).all()


def test_quantiles_and_deviations(law):
    found = law.sel(speed=1).gillespie.summary("X[b]", time=0.5)
    exact = stats.binom(3, np.exp(-1))
    assert found["std"] == pytest.approx(exact.std())
    np.testing.assert_array_equal(found["quantiles"], exact.ppf(found["quantile"]))


@pytest.mark.parametrize(
    ("method", "names", "options"),
    [
        ("distribution", ["X"], {}),
        ("distribution", ["X"], {"total": True, "time": 0.5}),
        ("distribution", ["scaled"], {"bins": [0, 1, 2.1, 9], "time": slice(0.5, 1)}),
        ("joint_distribution", ["X[a]", "both"], {"time": 0.5}),
        ("extinction", [], {}),
        ("extinction", ["X"], {"times": [0.7]}),
        ("extinction", ["X"], {"total": False}),
        ("first_passage", [["X[a]", "X[b]"]], {"at_most": 2}),
    ],
)
def test_probabilities_and_their_plots(law, ensemble, method, names, options):
    exact, sampled = (
        getattr(each.gillespie, method)(*names, **options) for each in (law, ensemble)
    )
    assert_within_errors(exact["probability"], sampled["probability"])
    figure = getattr(law.gillespie, f"plot_{method}")(*names, **options)
    assert "From the master equation" in figure.get_supxlabel()


def test_a_fan_chart(law):
    figure = law.gillespie.plot(["X", "both"], col="speed")
    assert "central 50% and 95% of the law" in figure.get_supxlabel()


def test_a_stop_leaves_the_paths_that_go_on():
    options = {"times": [0.25, 0.5], "stop_when": "both <= 2"}
    law = gd.master_equation(GENES, **options)
    ensemble = gd.Ensemble(GENES, replicates=COUNT, seed=1, **options).run(engine="numpy")
    np.testing.assert_allclose(law["probability"].sum("state") + law["stopped"], 1)
    for times in (None, [0.1]):
        exact, sampled = (each.gillespie.first_passage(times=times) for each in (law, ensemble))
        assert_within_errors(exact["probability"], sampled["probability"])
    exact, sampled = (each.gillespie.distribution("both") for each in (law, ensemble))
    assert_within_errors(exact["probability"], sampled["probability"], sampled["replicates"].item())
    with pytest.raises(InputError, match="without stop_when"):
        law.gillespie.extinction("X")


def test_a_pause_is_no_absorption():
    model = gd.Model(
        species={"X": 1},
        parameters={"k": {"steps": {0: 1, 1: 0, 3: 1}}},
        reactions={"lose": "X -> 0 @ k * X"},
    )
    absorbed = gd.master_equation(model, times=[2]).gillespie.extinction()
    assert absorbed["probability"].item() == pytest.approx(-np.expm1(-1))


def test_an_ensemble_starts_from_the_stationary_law():
    """A slow gene, for which a burn-in of ten lifetimes of the molecule is far too short."""
    reactions = {
        "start": "off -> on @ 0.01 * off",
        "end": "on -> off @ 0.03 * on",
        "make": "0 -> X @ k * on",
        "lose": "X -> 0 @ X",
    }
    model = gd.Model(species={"off": 1, "on": 0, "X": 0}, parameters={"k": 1}, reactions=reactions)
    law = gd.master_equation(model, times=[0], start="stationary", parameters={"k": 8})
    states = law.gillespie.states(10_000, seed=1)
    assert states.equals(law.gillespie.states(10_000, seed=1))

    def errors(**options):
        results = gd.Ensemble(model, times=[5, 10], seed=1, **options).run(engine="numpy")
        summary = results.gillespie.summary("X")
        return abs(summary["mean"] - 2) / summary["sem"]

    assert errors(start=states).max() < 4  # and the states have carried k
    assert errors(replicates=10_000, parameters={"k": 8}).min() > 20


def test_states_remember_events_and_sweeps():
    model = gd.Model(
        species={"X": 0, "Y": 0},
        parameters={"k": 1, "dose": 1},
        reactions={"make": "0 -> X @ k"},
        events={
            "shut": {"when": "X >= 1", "set": {"k": 0, "Y": "Y + 100"}},
            "add": {"at": 1, "set": {"Y": "Y + dose"}},
        },
    )
    law = gd.master_equation(model, times=[1, 2], sweep={"dose": [1, 2]})
    states = law.gillespie.states(200, seed=1, time=1)
    later = gd.Ensemble(model, start=states, times=[60], seed=1).run(engine="numpy")
    assert (later.gillespie["X"] == 1).all()
    assert (later.gillespie["Y"] == 100 + later["dose"]).all()
    assert "dose" not in law.sel(dose=2).gillespie.states(3)["time"].dims


def test_a_copy_answers_or_says_why_not(law, tmp_path):
    law.to_netcdf(tmp_path / "law.nc")
    saved = xr.load_dataset(tmp_path / "law.nc")
    xr.testing.assert_allclose(saved.gillespie.summary("X"), law.gillespie.summary("X"))
    with pytest.raises(InputError, match="a saved copy does not lead back"):
        saved.gillespie.extinction("X")
    copied = pickle.loads(pickle.dumps(law)).sel(speed=2)
    expected = law.gillespie.extinction("X").sel(speed=2)
    xr.testing.assert_identical(copied.gillespie.extinction("X"), expected)
    with pytest.raises(InputError, match="has no contrast"):
        law.gillespie.contrast("X")
