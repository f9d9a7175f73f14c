"""Fits whose priors have a corner in which the paths run away, or are merely costly."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import gillespie_dask as gd
from gillespie_dask.errors import SimulationError
from gillespie_dask.inference.estimators.fits import scouts
from gillespie_dask.inference.estimators.store import SavedStates
from gillespie_dask.inference.likelihoods.filters.likelihood import LikelihoodFilters
from gillespie_dask.runs.verdict import UntrustedFitWarning

pytestmark = pytest.mark.slow

COUNTS = pd.DataFrame({"time": [7, 14, 21], "y": [20, 80, 330]})


def growth(reaction="I -> 2 I @ r * I", **sections):
    sections = {"species": {"I": 5}, "observations": {"y": "poisson(I)"}} | sections
    return gd.Model(parameters={"r": 0.2}, reactions={"birth": reaction}, **sections)


def growth_fit(prior, model=None, draws=100, chains=2, **options):
    filters = gd.Filter(model or growth(), COUNTS, particles=20, seed=1, **options)
    return gd.Fit(filters, {"r": prior}, draws=draws, chains=chains)


def exact_likelihood(rate):
    """In a week, a pure birth process gains a negative binomial number."""
    chances, counts = np.ones(1), np.array([5])
    for seen in COUNTS.y:
        later = np.arange(5, 2 * seen + 20)
        moves = stats.nbinom.pmf(later - counts[:, None], counts[:, None], np.exp(-7 * rate))
        chances = chances @ moves * stats.poisson.pmf(seen, later)
        counts = later
    return chances.sum()


def errors(by_chain, mean):
    return float(abs(by_chain.mean() - mean) / by_chain.std(ddof=1) * np.sqrt(by_chain.size))


def test_an_explosive_corner_changes_neither_the_posterior_nor_the_evidence():
    rates = np.arange(0.105, 0.3, 0.01)
    likelihoods = np.array([*map(exact_likelihood, rates)])
    filter_data = likelihoods.sum() * 0.01 / 2
    posterior = growth_fit("uniform(0, 2)", chains=8).run(workers=1)
    assert posterior.trusted == "yes"
    assert errors(np.exp(posterior.log_evidence), filter_data) < 4.5
    assert errors(np.exp(posterior.log_evidence), filter_data * 1.5) > 4.5
    for power in (1, 2):
        mean = np.average(rates**power, weights=likelihoods)
        assert errors((posterior.r**power).mean("draw"), mean) < 4.5
    assert posterior.event_limit.max() < 20_000
    assert 0.6 < posterior.abandoned.mean() < 0.85
    assert "of the priors, whose paths pass" in repr(posterior.gillespie)


@pytest.mark.parametrize(
    ("prior", "model", "options"),
    [
        ("uniform(0, 2)", growth(), {"method": "rejection"}),
        ("uniform(0, 2)", growth(), {"method": "nodes"}),
        ("uniform(0, 2)", growth(), {"method": "tau"}),
        ("uniform(0, 3)", growth(), {"method": "binomial", "dt": 0.125}),
        ("uniform(0, 2)", growth(), {"max_interval_events": 2000}),
        (
            "uniform(0, 2)",
            growth("I -> I + poisson(1) I @ r * I"),
            {"method": "binomial", "dt": 0.25},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:this fit cannot be trusted")
def test_every_method_gets_past_an_explosive_corner(prior, model, options):
    posterior = growth_fit(prior, model, draws=60, chains=1, **options).run(workers=1)
    assert posterior.abandoned.min() > 0.1
    assert posterior.near_limit.max() < 0.05
    assert float(posterior.r.mean()) == pytest.approx(0.2, abs=0.015)  # half a deviation, or so


def test_the_draws_are_the_same_on_any_workers_and_after_a_stop(tmp_path, monkeypatch):
    fit = growth_fit("uniform(0, 2)", draws=40)
    clean = fit.run(workers=1)
    save = SavedStates.save

    def save_and_stop(files, chain):
        save(files, chain)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SavedStates, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            fit.run(tmp_path)
    assert gd.verify(tmp_path).faults == ()
    resumed = gd.resume(tmp_path, workers=3)
    xr.testing.assert_equal(resumed, clean)
    assert gd.verify(tmp_path).faults == ()
    assert resumed.sel(chain=1).gillespie.states().counts.mean() == pytest.approx(330, abs=20)


def busy_fit(rate, law, prior="uniform(-2, 2)", **options):
    """The reaction only costs time, so the likelihood is exact."""
    model = gd.Model(
        species={"X": 0},
        parameters={"a": 0},
        reactions={"busy": f"0 -> X @ {rate}"},
        observations={"y": law},
    )
    filters = gd.Filter(model, pd.DataFrame({"time": [1], "y": [1.0]}), particles=1, **options)
    return gd.Fit(filters, {"a": prior}, draws=100, chains=2, seed=1)


def test_a_costly_mode_beyond_a_hopeless_valley_is_kept():
    posterior = busy_fit("6e3 * (a > 0.5)", "normal(a^2, 0.2)").run(workers=1)
    assert posterior.abandoned.max() == 0
    assert float((posterior.a > 0).mean()) == pytest.approx(0.5, abs=0.2)


def test_a_chain_starts_again_if_its_limit_is_too_low(monkeypatch):
    monkeypatch.setattr(scouts, "first_limit", lambda *_: 1024)
    posterior = busy_fit("1e4 * exp(3 * (a - 1))", "normal(a, 0.1)").run(workers=1)
    assert posterior.trusted == "yes"
    assert posterior.event_limit.min() > 30_000
    assert float(posterior.a.mean()) == pytest.approx(1, abs=4 * 0.1 / np.sqrt(100))
    assert special.logsumexp(posterior.log_evidence) == pytest.approx(np.log(2 / 4), abs=0.6)


@pytest.mark.parametrize("rate", ["1e3 * exp(3 * (a - 1))", "1e15 * (a > 1)"])
def test_a_posterior_that_the_limit_cuts_off_is_not_trusted(rate):
    with pytest.warns(UntrustedFitWarning, match="may be cut off"):
        busy_fit(rate, "normal(a, 0.2)", max_interval_events=1100).run(workers=1)


def test_priors_that_only_run_away_are_named():
    with pytest.raises(SimulationError, match="In 100% of them the model ran away"):
        busy_fit("1e9", "normal(a, 1)", max_interval_events=100).run(workers=1)


@pytest.mark.parametrize(
    ("model", "limit", "options"),
    [
        (growth(), 90, {}),
        (growth("I -> 2 I @ r * I * (time < 7) + r"), 12, {}),  # which drops only at first
        (growth(observations={"y": {"law": "poisson(birth + 9)", "over": 3}}), 30, {}),
        (growth("I -> 2 I @ r * I after 9"), 6, {}),
        (growth(events={"leap": {"when": "I > 40", "set": {"I": "I * 1e15"}}}), 900, {}),
        (growth("I -> 2 I @ 200 * r * I * (I > 7) + r"), 2**53, {"method": "binomial", "dt": 0.5}),
        (growth("I -> I + poisson(1) I @ r * I"), 40, {"method": "binomial", "dt": 0.5}),
    ],
)
def test_both_engines_drop_the_same_particles(model, limit, options):
    spec = growth_fit("uniform(0, 2)", model, **options)._spec
    rows = spec.rows([np.array([[0.05], [0.15], [0.4]])], np.arange(3), limit)
    filters = spec.likelihood.filters_at(rows)
    results = []
    for engine in ("compiled", "numpy"):
        job = LikelihoodFilters(
            filters._replace(filter_data=filters.filter_data._replace(particles=12)), engine
        )
        job.compute([np.arange(3)], out := job.empty(3), lambda: None)
        results.append(out)
    assert results[0]["dropped"].any()
    assert np.isfinite(results[0]["log_likelihood"]).any()
    for name, values in results[0].items():
        np.testing.assert_allclose(results[1][name], values, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_a_runaway_takes_no_other_particle_with_it(engine):
    """Each particle draws a product for each of about 100 firings, and few pass the limit."""
    model = gd.Model(
        species={"P": 0},
        parameters={"r": 1},
        reactions={"burst": "0 -> poisson(2) P @ 100 * r"},
        observations={"y": "poisson(P + 0.1)"},
    )
    data = pd.DataFrame({"time": [1], "y": [200]})
    filters = gd.Filter(model, data, particles=640, method="binomial", dt=1, seed=1)
    spec = gd.Fit(filters, {"r": "uniform(0, 2)"})._spec
    job = spec.likelihood.job(spec.rows([np.ones((1, 1))], np.arange(1), 115), engine)
    job.compute([np.arange(1)], out := job.empty(1), lambda: None)
    dropped = stats.binom(640, stats.poisson.sf(115, 100))
    assert abs(out["dropped"].item() - dropped.mean()) < 4 * dropped.std()
