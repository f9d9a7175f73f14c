"""`record` takes parameters, however they change."""

import numpy as np
import pandas as pd
import pytest

import gillespie_dask as gd

TIMES = np.arange(6.0)
EXPECTED = {
    "stepped": [1, 1, 3, 3, 3, 3],
    "tabled": [5, 5, 5, 7, 7, 7],
    "linear": [0, 2, 4, 6, 8, 10],
    "switched": [0, 0, 0, 0, 9, 9],
    "follower": [2, 2, 6, 6, 15, 15],
    "fixed": [8] * 6,
}
NAMES = list(EXPECTED)
TABLE = np.transpose(list(EXPECTED.values()))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Nothing can fire after the first death, and no rate reads the parameters."""
    folder = tmp_path_factory.mktemp("tables")
    (folder / "steps.csv").write_text("time,tabled\n0,5\n3,7\n5,7\n")
    (folder / "line.csv").write_text("time,linear\n0,0\n5,10\n")
    return gd.Model(
        species={"X": 1},
        parameters={
            "stepped": {"steps": {0: 1, 2: 3}},
            "tabled": {"table": str(folder / "steps.csv"), "time": "time"},
            "linear": {"table": str(folder / "line.csv"), "time": "time", "between": "linear"},
            "switched": 0,
            "follower": "2 * stepped + switched",
            "fixed": 8,
        },
        reactions={"death": "X -> 0 @ 2 * X"},
        events={"switch": {"at": 3.5, "set": {"switched": 9}}},
        observations={"seen": "poisson(X + 1)"},
        record=NAMES,
    )


@pytest.mark.parametrize("method", ["direct", "rejection", "tau", "binomial"])
def test_ensembles(model, method):
    dt = 0.5 if method == "binomial" else None
    ds = gd.Ensemble(model, times=TIMES, replicates=3, seed=1, method=method, dt=dt).run()
    np.testing.assert_allclose(ds.derived, np.broadcast_to(TABLE, (3, *TABLE.shape)))


def test_a_swept_parameter_is_told_from_its_dim(model):
    ds = gd.Ensemble(model, times=TIMES, replicates=2, sweep={"switched": [0, 4]})
    ds = ds.run(engine="numpy")
    np.testing.assert_array_equal(ds.gillespie["switched"][1, 0], [4, 4, 4, 4, 9, 9])
    np.testing.assert_array_equal(ds.gillespie.summary("switched")["mean"][1], [4, 4, 4, 4, 9, 9])
    ds.gillespie.plot("switched", hue="switched", mean_field=True)


def test_summaries_filters_and_the_mean_field(model):
    summary = gd.Ensemble(model, times=TIMES, replicates=3, keep="summary").run()
    filtered = gd.Filter(model, pd.DataFrame({"time": TIMES, "seen": 1}), particles=9).run()
    mean_field = gd.mean_field(model, times=TIMES)
    for name, values in EXPECTED.items():
        np.testing.assert_allclose(summary.gillespie.summary(name)["mean"], values)
        np.testing.assert_allclose(filtered.gillespie.filtered(name)["mean"].squeeze(), values)
        np.testing.assert_allclose(mean_field.gillespie[name], values)
    filtered.gillespie.plot("follower")


def test_a_trajectory_has_them_between_its_events(model):
    path = gd.simulate(model, t_end=5, seed=1, record=["X", *NAMES])
    np.testing.assert_allclose(path.derived(TIMES[::-1]), TABLE[::-1])
    assert path.model_events["follower"].item() == 15
    assert path.plot("follower").lines[0].get_ydata().max() == 15
    with pytest.raises(gd.Error, match="record="):
        gd.simulate(model, t_end=5).derived()


@pytest.mark.parametrize(
    "options",
    [
        {"seed": np.random.default_rng(1)},
        {"seed": 1, "method": "tau"},
        {"seed": 1, "method": "binomial", "dt": 0.1},
    ],
    ids=["generator", "tau", "binomial"],
)
def test_they_belong_to_the_very_path_of_the_trajectory(options):
    model = gd.Model(
        species={"X": 3000},
        parameters={"noted": 0},
        definitions={"same": "X"},
        reactions={"death": "X -> 0 @ 0.3 * X"},
        events={"note": {"when": "X < 2500", "set": {"noted": "X"}}},
    )
    path = gd.simulate(model, t_end=2, record=["X", "same", "noted"], **options)
    # Within a leap, a sample has some of its firings already, while the rows have none.
    times = np.union1d(path.times, [] if path.method == "tau" else np.linspace(0, 2, 37))
    found = path.derived(times)
    np.testing.assert_array_equal(found.sel(definition="same"), path.sample(times)[:, 0])
    assert found.sel(definition="noted")[-1] == path.model_events["X"].item()
