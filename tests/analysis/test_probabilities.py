import numpy as np
import pytest
import xarray as xr
from scipy import stats

import gillespie_dask as gd

STANDARD_ERRORS = 4


def extinct_by(time, birth=2, death=1):
    growth = np.exp((birth - death) * time)
    return death * (growth - 1) / (birth * growth - death)


def agrees(result, expected):
    error = np.sqrt(expected * (1 - expected) / result["replicates"])
    return bool((abs(result["probability"] - expected) <= STANDARD_ERRORS * error).all())


def test_a_distribution_counts_each_value(ds):
    result = ds.gillespie.distribution("I", time=3, total="patch").sel(beta=0.01, age="adult")
    values = ds.gillespie["I"].sum("patch").sel(beta=0.01, age="adult", time=3).values
    np.testing.assert_array_equal(
        result["frequency"], [(values == v).sum() for v in result.value.values]
    )
    assert result["frequency"].sum() == result["replicates"] == 60
    assert result["probability"].sum() == pytest.approx(1)


@pytest.mark.parametrize("bins", [None, 7, [1.0, 2.5, 8.0]])
def test_a_distribution_of_floats_is_numpys_histogram(ds, bins):
    ds = ds.isel(beta=1)
    result = ds.gillespie.distribution("peak_time(cases)", bins=bins)
    counts, edges = np.histogram(ds.gillespie["peak_time(cases)"].values, bins or 50)
    np.testing.assert_array_equal(result["value"], edges[:-1])
    np.testing.assert_array_equal(result["probability"], counts / 60)


def test_a_distribution_of_huge_counts_is_exact():
    values = xr.DataArray(2**62 + np.array([0, 1, 1, 3]), dims="replicate")
    result = xr.Dataset().gillespie.distribution(values)
    assert (result["value"] - 2**62).values.tolist() == [0, 1, 2, 3]
    assert result["frequency"].values.tolist() == [1, 2, 0, 1]


def test_a_distribution_leaves_out_what_is_unknown(birth_death):
    ds = birth_death(max_events=6)
    result = ds.gillespie.distribution("X")
    assert result["replicates"] == ds.counts[:, -1].count() == result["frequency"].sum() < 4000
    np.testing.assert_array_equal(result["upper"] - result["value"], 1)


def test_extinction_follows_the_branching_process(birth_death):
    results = birth_death().gillespie
    exact = results.extinction()
    xr.testing.assert_equal(exact, results.extinction("X"))
    assert agrees(exact, extinct_by(exact.time))
    assert not agrees(exact, extinct_by(exact.time, death=1.15))
    between = results.extinction(times=[0.1, 0.7])
    assert agrees(between, extinct_by(between.time))


def test_the_interval_is_wilsons(birth_death):
    result = birth_death(replicates=50).gillespie.extinction(confidence=0.9)
    for passed, lower, upper in zip(
        *(result[v].values for v in ("passed", "lower", "upper")), strict=True
    ):
        expected = stats.binomtest(passed, 50).proportion_ci(0.9, "wilson")
        assert (lower, upper) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("names", [None, "X"])
@pytest.mark.parametrize("limit", [{"max_events": 4}, {"stop_when": "X >= 3"}])
def test_replicates_cut_short_are_censored(birth_death, limit, names):
    truth, ds = birth_death().gillespie.extinction(), birth_death(**limit)
    result = ds.gillespie.extinction(names)
    np.testing.assert_array_equal(result["censored"], ds.gillespie["X"].isnull().sum("replicate"))
    np.testing.assert_array_equal(result["passed"], (ds.gillespie["X"] == 0).sum("replicate"))
    assert result["censored"][-1] > 1000
    assert (result["replicates"] + result["censored"] == 4000).all()
    assert ((result["lower"] <= truth["lower"]) & (truth["upper"] <= result["upper"])).all()


def test_censoring_at_random_leaves_the_estimate_unbiased():
    reactions = {"death": "X -> 0 @ X", "loss": "0 -> lost @ X"}
    model = gd.Model(species={"X": 1, "lost": 0}, reactions=reactions)
    times = np.linspace(0, 1, 21)
    ensemble = gd.Ensemble(model, times=times, replicates=20_000, seed=1, stop_when="lost > 0")
    result = ensemble.run(engine="numpy").gillespie.extinction().sel(time=1)
    survival = np.exp(-1)
    error = survival * np.sqrt((np.exp(2) - 1) / 2 / 20_000)  # Greenwood's
    assert abs(result["probability"] - (1 - survival)) < STANDARD_ERRORS * error
    assert abs(result["passed"] / 20_000 - (1 - survival)) > STANDARD_ERRORS * error


def test_nothing_is_estimated_once_all_are_censored(birth_death):
    result = birth_death(max_events=0, replicates=5).gillespie.extinction("X")
    np.testing.assert_array_equal(result["probability"], [0, *[np.nan] * 4])
    assert (result["lower"][-1], result["upper"][-1], result["replicates"][-1]) == (0, 1, 0)


@pytest.mark.parametrize("condition", ["X >= 4", "X > 3"])
def test_first_passage_is_exact_under_stop_when(condition):
    model = gd.Model(species={"X": 0}, reactions={"make": "0 -> X @ 2"})
    ensemble = gd.Ensemble(model, times=[0, 3], replicates=4000, seed=2, stop_when=condition)
    results = ensemble.run(engine="numpy").gillespie
    result = results.first_passage(times=[1, 2, 3])
    assert agrees(result, stats.gamma(4, scale=1 / 2).cdf(result.time))
    assert not agrees(result, stats.gamma(4, scale=1 / 2.2).cdf(result.time))
    xr.testing.assert_equal(result, results.first_passage("X", at_least=4, times=[1, 2, 3]))
    assert results.first_passage("X", at_least=5)["censored"][-1] == result["passed"][-1]


def test_first_passage_on_the_grid_keeps_the_axes(ds):
    result = ds.gillespie.first_passage("I", at_least=5, recompute=False)
    seen = (ds.gillespie["I"] >= 5).cumsum("time") > 0
    expected = seen.mean("replicate").transpose(*result["probability"].dims)
    np.testing.assert_allclose(result["probability"], expected)


def test_extinction_of_several_names_is_that_of_their_sum(ds):
    gone = ds.gillespie["I"].sum(["age", "patch"]) == 0
    np.testing.assert_array_equal(ds.gillespie.extinction("I")["passed"], gone.sum("replicate"))
    assert gone.any()
    assert not ds.gillespie.extinction(["I", "R"])["passed"].any()


@pytest.mark.parametrize(
    ("condition", "exact"),
    [("sum(I) == 0", True), ("sum(I) < 1", True), ("sum(I) == 1", False), ("R >= 9", False)],
)
def test_extinction_uses_the_stop_only_if_it_is_the_same_condition(towns, condition, exact):
    arguments = {"times": range(20), "replicates": 40, "seed": 1, "parameters": {"beta": 0.001}}
    truth = gd.Ensemble(towns, **arguments).run(engine="numpy").gillespie.extinction("I")
    ds = gd.Ensemble(towns, stop_when=condition, **arguments).run(engine="numpy")
    assert ds.gillespie.extinction("I").equals(truth) == exact
    assert ds.gillespie.extinction("I")["censored"].any() != exact
