"""The accessor gives of a summary what it gives of the full results, or says what to keep."""

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from matplotlib import pyplot

import gillespie_dask as gd
from gillespie_dask.cli.main import main

MODEL = gd.Model(
    calendar="2021-01-01",
    axes={"age": ["young", "old"]},
    species={"S[age]": 15, "I[age]": 1},
    parameters={"beta": 0.3},
    definitions={"infected": "sum(I[a] for a in age)", "share": "infected / 32"},
    reactions={
        "infection[a in age]": "S[a] -> I[a] @ beta * S[a] * infected / 32",
        "recovery[a in age]": "I[a] -> 0 @ 0.2 * I[a]",
    },
    observations={"cases": "poisson(infected)"},
    events={"alarm": {"when": "infected >= 4", "set": {"beta": "beta * 0.9"}}},
)
BASE = {
    "times": np.arange(0, 40, 4),
    "replicates": 150,
    "seed": 3,
    "record": ["S", "I", "infection", "infected", "share", "alarm", "cases"],
    "peaks": ["I"],
    "sweep": {"beta": [0.2, 0.5, 0.7]},
}
CASES = {
    "plain": {},
    "stopped": {"stop_when": "infected >= 6", "max_events": 9},
    "stopped at once": {"stop_when": "S[old] < 15", "initial": {"S[old]": [14, 15] * 75}},
    "extinct": {"stop_when": "infected == 0"},
    "continued": {"replicates": 200, "sweep": None},
}


def both(case):
    options = BASE | CASES[case]
    if case == "continued":
        past = gd.Ensemble(MODEL, **BASE | {"times": [12], "stop_when": "infected >= 3"}).run()
        options["start"] = past.gillespie.states()
    summary = gd.Ensemble(MODEL, **options, keep="summary").run(shard_size=170)
    return gd.Ensemble(MODEL, **options).run(), summary


@pytest.fixture(scope="module")
def plain():
    return both("plain")


def assert_same(full, summary, method, *names, **options):
    expected, found = (getattr(ds.gillespie, method)(*names, **options) for ds in (full, summary))
    xr.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)
    exact = [name for name in expected.data_vars if name not in ("mean", "std", "sem")]
    xr.testing.assert_equal(found[exact], expected[exact])


@pytest.mark.parametrize("case", CASES)
def test_every_figure_equals_that_of_the_full_results(case):
    full, summary = both(case)
    assert "replicate" not in summary.dims
    for names in (None, "I", "peak_time(I)", "first_fired(alarm)", ["end_time", "termination"]):
        assert_same(full, summary, "summary", names, quantiles=[0, 0.1, 0.5, 0.99])
    assert_same(full, summary, "distribution", "I", time=4)
    assert_same(full, summary, "distribution", "first_fired(alarm)", bins=7)
    assert_same(full, summary, "distribution", "share", time=8, bins=[0, 1 / 32, 0.125])
    assert_same(full, summary, "extinction")
    assert_same(full, summary, "extinction", "I", total=False)
    assert_same(full, summary, "extinction", "infected", times=[8, 20])
    if "stop_when" in CASES[case]:
        assert_same(full, summary, "first_passage", times=[4, 12])
    mean = summary["counts"].sel(statistic="mean", drop=True)
    xr.testing.assert_allclose(mean, full["counts"].mean("replicate"), rtol=1e-12)


@pytest.mark.parametrize(
    "change",
    [
        lambda ds: ds.sel(beta=0.5, species="I[old]"),
        lambda ds: ds.isel(time=slice(4)),
        lambda ds: ds.where(ds["beta"] > 0.3),
        lambda ds: xr.concat([ds.isel(beta=[2]), ds.isel(beta=[0])], "beta"),
    ],
)
def test_it_can_be_selected_masked_and_joined(plain, change):
    full, summary = map(change, plain)
    assert_same(full, summary, "summary", "I[old]")
    assert_same(full, summary, "extinction")
    assert_same(full, summary, "extinction", "I[old]")


def test_it_can_be_saved(plain, tmp_path):
    plain[1].to_netcdf(tmp_path / "summary.nc")
    assert_same(plain[0], xr.load_dataset(tmp_path / "summary.nc"), "summary", "I")


def test_wide_values_state_their_error():
    model = gd.Model(species={"X": "geometric(mean=1e6)"}, reactions={"none": "X -> 0 @ 0"})
    full, summary = (
        gd.Ensemble(model, times=[0], replicates=40_000, seed=1, keep=keep).run().gillespie
        for keep in ("replicates", "summary")
    )
    found, true = summary.summary("X"), full.summary("X")
    assert (abs(found["quantiles"] - true["quantiles"]) <= found["quantile_error"]).all()
    assert (found["quantile_error"] < 1e-3 * true["quantiles"]).all()
    found, true = summary.distribution("X"), full.distribution("X")
    assert (abs(found["probability"] - true["probability"]) <= found["probability_error"]).all()


def test_plots_draw_the_same_curves(plain):
    for method, options in (
        ("plot", {"names": "I", "paths": 0}),
        ("plot_extinction", {}),
        ("plot_distribution", {"name": "peak(I)"}),
    ):
        full, summary = (getattr(ds.gillespie, method)(**options) for ds in plain)
        for expected, found in zip(full.axes, summary.axes, strict=True):
            assert found.dataLim.bounds == expected.dataLim.bounds
            for line, same in zip(expected.lines, found.lines, strict=True):
                np.testing.assert_array_equal(same.get_ydata(), line.get_ydata())
    assert "of 150 replicates" in plain[1].gillespie.plot("share").get_supxlabel()
    pyplot.close("all")


@pytest.mark.parametrize(
    ("ask", "remedy"),
    [
        (lambda ds: ds.gillespie["I"], "keep='replicates'"),
        (lambda ds: ds.gillespie.states(), "keep='replicates'"),
        (lambda ds: ds.gillespie.summary("I", total=True), "record a definition"),
        (lambda ds: ds.gillespie.extinction("I", recompute=False), "record a definition"),
        (
            lambda ds: ds.gillespie.first_passage("infected", at_least=5, recompute=False),
            "stop_when",
        ),
        (lambda ds: ds.gillespie.extinction(times=[5]), "add it to the ensemble's times"),
        (lambda ds: ds[["counts"]].gillespie.summary("I"), "_sketch"),
        (lambda ds: (2 * ds).gillespie.summary("I"), "arithmetic"),
    ],
)
def test_what_it_cannot_answer_has_a_remedy(plain, ask, remedy):
    with pytest.raises(gd.Error, match=remedy):
        ask(plain[1])


def test_bad_arguments():
    with pytest.raises(gd.Error, match="did you mean 'summary'"):
        gd.Ensemble(MODEL, **BASE, keep="summaries")
    with pytest.raises(gd.Error, match="fewer times"):
        gd.Ensemble(MODEL, **BASE | {"times": np.arange(10**5)}, keep="summary")


def test_commands(examples, tmp_path):
    def said(*words):
        result = CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    stores = {keep: tmp_path / keep for keep in ("replicates", "summary")}
    options = ("--t-end", 40, "--points", 3, "--replicates", 30, "--seed", 1, "--sweep", "beta=1,2")
    for keep, store in stores.items():
        assert "Computed 60" in said("run", examples / "seir.yaml", store, *options, "--keep", keep)
    for command, *words in (
        ("summary", "--at", "beta=2"),
        ("summary", "I", "--kind", "extinction"),
        ("replay", "--replicate", 21, "--at", "beta=1"),
    ):
        assert len({said(command, store, *words) for store in stores.values()}) == 1
    assert "no fault found" in said("verify", stores["summary"])


def test_an_approximate_method_is_summarised_and_named(seir):
    options = {"times": range(9), "replicates": 20, "seed": 1, "method": "binomial", "dt": 0.5}
    full, summary = (gd.Ensemble(seir, **options, keep=k).run() for k in ("replicates", "summary"))
    assert_same(full, summary, "summary")
    for figure in summary.gillespie.plot("I"), full.gillespie.plot_autocorrelation("I"):
        assert "binomial (approximate, dt = 0.5)" in figure.get_supxlabel()
    pyplot.close("all")
