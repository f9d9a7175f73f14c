"""Runs each example small, and checks its numbers."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gillespie_dask as gd

pytestmark = pytest.mark.slow

STANDARD_ERRORS = 4


@pytest.fixture
def example(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda name: runpy.run_path(examples / f"{name}.py")
    assert len([*tmp_path.glob("*.png")]) == 1


def test_lockdown(example, capsys):
    ds, sizes = example("lockdown")["main"](24)
    susceptible, incidence = ds.gillespie["S"].compute(), ds.gillespie["infection"].compute()
    np.testing.assert_array_equal(incidence[:, :, 1:], -susceptible.diff("time"))
    # The scenarios share their random numbers, so they part only when a lockdown starts.
    before = incidence.sel(time=slice(20))
    assert (before == before[0]).all()
    medians = np.median(incidence.sum(["time", "age", "patch"]), 1)
    np.testing.assert_array_equal(sizes.quantiles.sel(quantile=0.5), medians)
    assert (
        np.diff(sizes["mean"]) > STANDARD_ERRORS * np.hypot(*[sizes["sem"].max().item()] * 2)
    ).all()
    assert f"day 20: {medians[0]:,.0f} infections" in capsys.readouterr().out


def test_cases_averted(example, capsys):
    posterior, ahead = example("cases_averted")["main"](30, 20)
    for name, truth, prior_width in (("q", 0.04, 0.02), ("rho", 0.15, 0.35)):
        assert posterior[name].std() < stats.uniform(scale=prior_width).std() / 2
        assert abs(posterior[name].mean() - truth) < STANDARD_ERRORS * posterior[name].std()
    before, less = ahead.reports.sum(["time", "observation"]).values
    low, high = np.quantile(before - less, [0.025, 0.975])
    assert low > 0
    assert f"(95% interval {low:,.0f} to {high:,.0f})" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:this .* cannot be trusted")
def test_flusight(example, tmp_path):
    script = example("flusight")
    saturdays = pd.date_range("2023-10-07", periods=17, freq="7D")
    options = {"replicates": 1, "seed": 3, "method": "binomial", "dt": 0.5}
    counts = gd.Ensemble(script["MODEL"], times=saturdays, **options).run().reports.values.ravel()
    table = pd.DataFrame({"date": saturdays, "location": "06", "value": counts})
    for name, weeks in ("as_of_2023-12-23", 12), ("as_of_2023-12-30", 13), ("latest", 17):
        table[:weeks].to_csv(tmp_path / f"{name}.csv.gz")
    _, scores = script["main"](tmp_path, "06", particles=60, draws=50, chains=1)
    np.testing.assert_array_equal(scores["observed"], counts[13:])
    sent = pd.read_csv("2024-01-06-team-model.csv", dtype={"location": str})
    assert {*sent["location"]} == {"06"}
    assert sent["horizon"].unique().tolist() == [0, 1, 2, 3]
    errors = counts[13:, None] - sent["value"].to_numpy().reshape(4, 23)
    levels = sent["output_type_id"].to_numpy()[:23]
    np.testing.assert_allclose(scores["wis"], 2 * (errors * (levels - (errors < 0))).mean(axis=1))


def test_gene_expression(example):
    script = example("gene_expression")
    protein = script["main"](5000).gillespie["protein"].values.ravel()
    counts = np.arange(80)
    np.testing.assert_allclose(
        script["negative_binomial"](counts), stats.nbinom(4, 1 / 6).pmf(counts)
    )
    np.testing.assert_allclose(script["poisson"](counts, 20), stats.poisson(20).pmf(counts))

    def agrees(law):
        levels = np.array([5, 10, 20, 30, 50])
        expected, seen = law.cdf(levels), (protein[:, None] <= levels).mean(0)
        return (
            abs(seen - expected) < STANDARD_ERRORS * np.sqrt(expected * (1 - expected) / 5000)
        ).all()

    assert agrees(stats.nbinom(4, 1 / 6))
    assert not agrees(stats.nbinom(4.4, 1 / 6))


def test_abc(example):
    script = example("abc_inference")
    posterior = script["main"](20_000)
    for name, truth in script["TRUTH"].items():
        assert posterior[name].std() < stats.uniform(scale=np.ptp(script["PRIORS"][name])).std() / 2
        assert abs(posterior[name].mean() - truth) < 3 * posterior[name].std()


def test_rate_doubling(example, capsys):
    script = example("rate_doubling")
    means = script["main"](4000)
    printed = capsys.readouterr().out
    assert "replicate 10 ends with A = 2, B = 10 after 10 firings" in printed
    assert "replicate 20 ends with A = 0, B = 17 after 17 firings" in printed
    assert printed.count("the same paths") == 3
    assert script["run"]([10, 20]).counts[:, -1].values.tolist() == [[2, 10], [0, 17]]
    for replicate, (initial, rate) in script["INPUTS"].items():
        summary = means[replicate]
        times, tolerance = summary["time"], STANDARD_ERRORS * summary["sem"]
        exact = initial * np.exp(-rate * (np.minimum(times, 1) + 2 * np.maximum(times - 1, 0)))
        np.testing.assert_allclose(script["exact_mean"](initial, rate), exact)
        assert (abs(summary["mean"] - exact) <= tolerance).all()
        assert (abs(summary["mean"] - script["exact_mean"](initial, 1.05 * rate)) > tolerance).any()


def test_single_path(example, capsys):
    path, latent, over = example("single_path")["main"]()
    printed, (s, _, _, r) = capsys.readouterr().out, path.states[-1]
    assert f"events: {195 - s} infection, {198 - s} progression, {r} recovery" in printed
    peak = path.events.loc[path.events["I"].idxmax()]
    assert f"peak: I = {peak['I']} at time {peak['time']:.2f}" in printed
    assert "infection" in set(latent.events["reaction"])
    assert (over.event_count, over.termination) == (0, "absorbing_state")
    assert "absorbing_state at time 0.00" in printed


def test_splitting(example):
    estimate, error = example("splitting")["main"](2000, 10)
    assert abs(estimate - 1 / (2**27 - 1)) < 4 * error < 0.25 * estimate


def test_hes1(example):
    ds, period = example("hes1")["main"](200)
    assert 110 < period < 150
    # Until the first transcript can arrive, the three at the start only decay.
    early = ds.gillespie.summary("mRNA").sel(time=18)
    errors = abs(early["mean"] - 3 * np.exp(-0.03 * 18)) / early["sem"]
    assert errors.sel(delay=18.5) < STANDARD_ERRORS < errors.sel(delay=0)


def test_dividing_cell(example):
    results = example("dividing_cell")["main"](3000).gillespie
    concentration = results["concentration"].sel(time=12).values
    exact = 10 * 6 / np.log(2) * (1 - 2**-12)
    assert (
        abs(concentration.mean() - exact)
        < STANDARD_ERRORS * stats.sem(concentration)
        < 0.03 * exact
    )
    assert 1.99 < results["volume"].max() <= 2


def test_neuron(example):
    per_second, resting = example("neuron")["main"](2)
    assert per_second.sel(area=1).min() > 30 > per_second.sel(area=100).max()
    np.testing.assert_allclose(resting.sel(time=slice(50, None)), -65, atol=0.01)


def test_outbreak(example, capsys):
    ds, lockdown = example("outbreak")["main"](200)
    assert (ds.counts.sum("species") == 20_000).all()
    unfired = ds.gillespie["lockdown"].sum("time") == 0
    assert 0 < lockdown["unfired"] == unfired.sum() < 200
    assert f"no lockdown in {unfired.sum().item()} of 200" in capsys.readouterr().out
    # Where the outbreak failed, nearly every dose in the table went to a susceptible.
    vaccinated = ds.gillespie["V"].swap_dims(time="date")
    assert (vaccinated.sel(date="2021-02-01") == 0).all()
    failed = vaccinated[ds.gillespie["R"][:, -1] < 20, -1].values
    doses = 14 * (20 + 50 + 100) + 28 * (150 + 80)
    assert abs(failed.mean() - doses) < STANDARD_ERRORS * stats.sem(failed) + doses * 20 / 20_000


def test_trade_ban(example):
    ds = example("trade_ban")["main"](16, 400)
    herds, trades = ds.gillespie["infected_herds"], ds.gillespie["trade"]
    before = herds.sel(time=slice(115))
    assert (before == before[0]).all()
    assert (trades[0].sum("time") == 2 * 20 * 365).all()
    assert not trades[2].sel(time=slice(125, None)).any()
    assert (herds[2].sel(time=slice(120, None)).diff("time") <= 0).all()
    assert (herds.isel(time=-1).mean("replicate").diff("scenario") < 0).all()
