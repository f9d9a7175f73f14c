"""`gd.Fit`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from master_equation import DATA, MODEL, exact_filter
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.distributions.table import DISTRIBUTIONS, WRITTEN
from gillespie_dask.errors import InputError, SimulationError, StoreError
from gillespie_dask.inference.estimators.fits.edges import held_back, probabilities_in
from gillespie_dask.inference.estimators.fits.priors.texts import read_priors
from gillespie_dask.inference.estimators.fits.trust import doubts
from gillespie_dask.inference.estimators.store import SavedStates
from gillespie_dask.inference.likelihoods.filters.likelihood import LikelihoodFilters
from gillespie_dask.runs.verdict import UntrustedFitWarning

PRIORS = {"beta": "uniform(0.5, 6)", "gamma": "gamma(shape=2, mean=0.6)"}


def outbreak_fit(chains=2, draws=60, priors=PRIORS):
    return gd.Fit(gd.Filter(MODEL, DATA, particles=30), priors, draws=draws, chains=chains, seed=1)


def errors(by_chain, mean):
    return float(abs(by_chain.mean() - mean) / by_chain.std(ddof=1) * np.sqrt(by_chain.size))


def still(observed, particles=1, **sections):
    """A model in which nothing happens, so that its likelihood is exact."""
    model = gd.Model(species={"X": 0}, reactions={"never": "X -> 0 @ X"}, **sections)
    return gd.Filter(model, pd.DataFrame(observed), particles=particles, seed=1)


def test_the_posterior_the_evidence_and_the_states_match_a_grid():
    shares = (np.arange(24) + 0.5) / 24
    beta, gamma = np.meshgrid(0.5 + 5.5 * shares, stats.gamma(2, scale=0.3).ppf(shares))
    exact = [exact_filter(*pair) for pair in zip(beta.ravel(), gamma.ravel(), strict=True)]
    weights = np.exp([log_likelihood for log_likelihood, _ in exact])
    posterior = outbreak_fit(chains=16, draws=250).run()
    assert posterior.trusted == "yes"
    assert errors(np.exp(posterior.log_evidence), weights.mean()) < 4.5
    assert errors(np.exp(posterior.log_evidence), weights.mean() * 1.15) > 4.5
    for name, grid in (("beta", beta), ("gamma", gamma)):
        for power in (1, 2):
            mean = np.average(grid.ravel() ** power, weights=weights)
            assert errors((posterior[name] ** power).mean("draw"), mean) < 4.5
    ill = [posterior.sel(chain=n).gillespie.states().counts[:, 1].mean() for n in range(16)]
    assert errors(np.array(ill), np.average([m[-1] for _, m in exact], weights=weights)) < 4.5


def test_a_narrow_correlated_posterior_far_from_its_prior_needs_no_tuning():
    times = np.arange(100.0, 120)
    line = still(
        {"time": times, "y": 3 + 0.5 * times},
        parameters={"a": 0, "b": 0},
        observations={"y": "normal(a + b * time, 0.01)"},
    )
    priors = {"a": "normal(0, 1)", "b": "normal(0, 100)"}
    posterior = gd.Fit(line, priors, draws=300, chains=8).run()
    design, prior = np.column_stack([0 * times + 1, times]), np.diag([1, 1e4])
    covariance = np.linalg.inv(design.T @ design / 1e-4 + np.linalg.inv(prior))
    mean = covariance @ design.T @ (3 + 0.5 * times) / 1e-4
    assert errors(posterior.a.mean("draw"), mean[0]) < 4.5
    assert errors(posterior.b.var("draw", ddof=1), covariance[1, 1]) < 4.5
    at_mean = stats.norm(design @ mean, 0.01).logpdf(3 + 0.5 * times).sum()
    at_mean += stats.norm(0, [1, 100]).logpdf(mean).sum()
    evidence = at_mean + np.log(2 * np.pi) + np.linalg.slogdet(covariance)[1] / 2
    assert errors(np.exp(posterior.log_evidence - evidence), 1) < 4.5


def test_counts_arrays_and_elements_are_fitted_and_carried_on():
    model = gd.Model(
        axes={"age": ["young", "old"]},
        species={"X[age]": 0},
        parameters={"k[age]": 1, "w[age]": 1},
        reactions={"never[age]": "X[age] -> 0 @ 0 * X[age]"},
        observations={"n[age]": "binomial(X[age], 0.5)", "y[age]": "normal(k[age] * w[age], 0.1)"},
    )
    data = pd.DataFrame({"time": 1, "age": ["young", "old"], "n": [3, 0], "y": [1, 2]})
    priors = {"X[young]": "poisson(4)", "k": "uniform(0, 3)"}
    filters = gd.Filter(model, data, particles=1, parameters={"k[old]": 9})
    posterior = gd.Fit(filters, priors, draws=200, chains=8, seed=1).run()
    assert posterior.k.dims == ("chain", "draw", "age")
    assert errors(posterior["X[young]"].mean("draw"), 3 + 2) < 4.5
    assert errors(posterior.k.sel(age="old").mean("draw"), 2) < 4.5
    states = posterior.gillespie.states()
    assert sorted(states.counts[:, 0].values) == sorted(posterior["X[young]"].values.ravel())
    later = gd.Ensemble(model, start=states, times=[2], record=["y"], seed=1).run()
    assert errors(later.gillespie["y"].sel(age="old") - states.k.sel(age="old"), 0) < 4.5


PRIOR_ARGUMENTS = {
    "poisson": "3",
    "binomial": "9, 0.3",
    "hypergeometric": "5, 9, 6",
    "geometric": "mean=2",
    "negative_binomial": "mean=3, size=2",
    "beta_binomial": "9, 2, 3",
    "uniform": "1, 4",
    "loguniform": "0.1, 10",
    "normal": "1, 2",
    "rounded_normal": "1, 2",
    "lognormal": "meanlog=1, sdlog=0.3",
    "exponential": "mean=3",
    "gamma": "shape=2, mean=3",
    "weibull": "shape=2, scale=3",
    "beta": "2, 5",
}


@pytest.mark.parametrize("name", WRITTEN)
def test_every_distribution_is_a_prior(name):
    (prior,) = read_priors([MODEL], {"beta": f"{name}({PRIOR_ARGUMENTS[name]})"})
    values = prior.values(stats.norm.ppf((np.arange(1000) + 0.5) / 1000))
    assert (np.diff(values) >= 0).all()
    mean = DISTRIBUTIONS[prior.distribution].mean(*map(np.float64, prior.arguments))
    assert values.mean() == pytest.approx(mean, rel=3e-3)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({}, "must map names"),
        ({"bet": "uniform(1, 2)"}, "unknown name.*beta"),
        ({"infect": "uniform(1, 2)"}, "a reaction"),
        ({"beta": 2}, "expected one distribution"),
        ({"beta": "2 * uniform(1, 2)"}, "expected one distribution"),
        ({"beta": "uniform(gamma, 2)"}, "gamma, which is not fitted"),
        ({"beta": "uniform(2, 1)"}, "low <= high"),
        ({"beta": "normal(2, 0)"}, "only one value"),
        ({"beta": "gamma(2, 1)"}, "shape="),
    ],
)
def test_bad_priors_are_refused(priors, message):
    with pytest.raises(InputError, match=message):
        outbreak_fit(priors=priors)


def interrupt_in_round_3(fit, store):
    save = SavedStates.save

    def save_and_stop(files, chain):
        save(files, chain)
        if chain.round >= 3:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SavedStates, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            fit.run(store)


def test_an_interrupted_fit_resumes_to_the_same_draws(tmp_path):
    store, clean = tmp_path / "fit.zarr", outbreak_fit(chains=3).run(workers=1)
    interrupt_in_round_3(outbreak_fit(), store)
    assert not gd.status(store).complete
    assert "not begun" not in repr(gd.status(store))
    (store / "gillespie/chains/1").write_bytes(b"damaged")
    xr.testing.assert_equal(gd.resume(store), clean.isel(chain=slice(2)))
    xr.testing.assert_equal(outbreak_fit(chains=3).run(store), clean)
    assert gd.verify(store).faults == ()
    (store / "beta/c.1.0").unlink()
    assert gd.verify(store, repair=True).damaged_shards == ((1,),)
    xr.testing.assert_identical(gd.open(store).gillespie.states(), clean.gillespie.states())
    for other, cause in (
        (outbreak_fit(draws=61), "draws"),
        (outbreak_fit(priors={"beta": "beta(1, 1)"}), "priors"),
    ):
        with pytest.raises(StoreError, match=cause):
            other.run(store)


def level_fit(seed=1):
    level = still(
        {"time": [1], "y": [0.0]}, parameters={"a": 0}, observations={"y": "normal(a, 1)"}
    )
    return gd.Fit(level, {"a": "normal(0, 1)"}, draws=40, seed=seed)


def test_an_unfinished_fit_refuses_a_changed_callable(tmp_path):
    def decay(rate):
        model = gd.Model(
            species={"A": 8},
            parameters={"rho": 1},
            reactions={"decay": ("A ->", lambda x: rate * x[0])},
            observations={"y": "poisson(rho * A + 0.1)"},
        )
        filters = gd.Filter(model, pd.DataFrame({"time": [1], "y": [5]}), particles=3, seed=1)
        return gd.Fit(filters, {"rho": "uniform(0.5, 1)"}, draws=20, chains=1)

    interrupt_in_round_3(decay(0.1), tmp_path)
    with pytest.raises(StoreError, match="callable of the model"):
        decay(0.3).run(tmp_path)
    xr.testing.assert_equal(decay(0.1).run(tmp_path), decay(0.1).run())


def test_a_chain_with_wrong_likelihoods_is_mended_from_its_start(tmp_path, monkeypatch):
    compute = LikelihoodFilters.compute

    def faulty(job, positions, out, checkpoint):
        compute(job, positions, out, checkpoint)
        out["log_likelihood"] *= 2

    monkeypatch.setattr(LikelihoodFilters, "compute", faulty)
    level_fit().run(tmp_path)
    monkeypatch.undo()
    assert gd.verify(tmp_path, repair=True).damaged_shards == ((0,), (1,))
    xr.testing.assert_equal(gd.open(tmp_path), level_fit().run())


@pytest.mark.parametrize("source", ["own/gillespie/chains/0", "other/gillespie/chains/1"])
def test_a_chain_does_not_go_on_from_the_file_of_another(tmp_path, source):
    interrupt_in_round_3(level_fit(), tmp_path / "own")
    level_fit(seed=2).run(tmp_path / "other")
    (tmp_path / "own/gillespie/chains/1").write_bytes((tmp_path / source).read_bytes())
    xr.testing.assert_equal(gd.resume(tmp_path / "own"), level_fit().run())


def test_a_chain_with_a_changed_bit_starts_again(tmp_path):
    interrupt_in_round_3(level_fit(), tmp_path)
    content = (path := tmp_path / "gillespie/chains/0").read_bytes()
    assert gd.status(tmp_path).stages[0] != "chain 0: not begun"
    for place in range(0, len(content), 97):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        assert gd.status(tmp_path).stages[0] == "chain 0: not begun"


def test_a_fit_keeps_the_seed_that_it_took_from_a_store(tmp_path):
    first, second = (
        gd.Fit(gd.Filter(MODEL, DATA, particles=30), PRIORS, draws=20, chains=1) for _ in range(2)
    )
    stored = first.run(tmp_path)
    second.run(tmp_path)
    xr.testing.assert_equal(second.run(), stored)


def untrusted(filters, priors, **options):
    with pytest.warns(UntrustedFitWarning):
        posterior = gd.Fit(filters, priors, **options).run()
    assert posterior.trusted == "no"
    return posterior.doubts


def test_a_fit_that_cannot_be_trusted_says_why():
    sharp = {"time": [1], "y": [0.0]}
    noisy = still(
        sharp,
        parameters={"a": 0, "noise": {"initial": "normal(0, 3)"}},
        observations={"y": "normal(a + noise, 0.5)"},
    )
    assert "particles" in untrusted(noisy, {"a": "normal(0, 1)"}, draws=40).partition("noisy")[2]
    narrow = still(sharp, parameters={"a": 0}, observations={"y": "uniform(a - 1, a + 1)"})
    assert "collapsed: only" in untrusted(narrow, {"a": "uniform(-20, 20)"}, draws=100)
    modes = still(sharp, parameters={"a": 0}, observations={"y": "normal(sin(9 * a), 1e-5)"})
    assert "Use more" in untrusted(modes, {"a": "normal(0, 1)"}, draws=20, chains=3)
    with pytest.raises(SimulationError, match=r"none of 20 draws .* past (time )?1"):
        gd.Fit(narrow, {"a": "uniform(5, 6)"}, draws=20).run()
    line = still(sharp, parameters={"a": 0}, observations={"y": "normal(0, 1 + a * time)"})
    with pytest.raises(SimulationError, match=r"(?s)at a ~ normal.*\. If it.*with a = -"):
        gd.Fit(line, {"a": "normal(0, 2)"}, draws=20).run()


def test_a_prior_that_leads_to_a_fraction_of_a_count_is_named():
    model = gd.Model(species={"S": "N - 1"}, parameters={"N": 9}, observations={"y": "poisson(S)"})
    filters = gd.Filter(model, pd.DataFrame({"time": [1], "y": [5]}), particles=1)
    with pytest.raises(InputError, match=r"N ~ uniform\(5, 9\).* round\(") as raised:
        gd.Fit(filters, {"N": "uniform(5, 9)"}, draws=20).run(engine="numpy")
    assert "molecules_per_unit" not in str(raised.value)


def test_a_fit_shows_no_value_that_a_prior_replaces():
    filters = gd.Filter(MODEL, DATA, parameters={"beta": 2.5, "gamma": 0.25})
    shown = repr(gd.Fit(filters, {"beta": "uniform(1, 4)"}))
    assert "gamma = 0.25" in shown
    assert "beta = " not in shown


@pytest.mark.parametrize(
    ("prior", "law", "is_doubted", "named"),
    [
        ("uniform(0.02, 0.03)", stats.weibull_max(1, 0.03, 2e-4), False, "0.03, the upper edge"),
        ("uniform(2, 9)", stats.halfnorm(2, 0.3), False, "2, the lower edge"),
        ("uniform(2, 9)", stats.norm(2.1, 0.02), False, None),
        ("uniform(2, 9)", stats.norm(2.1, 0.02), True, None),
        ("uniform(2, 9)", stats.norm(2.04, 0.018), True, "2, the lower edge"),
        ("uniform(2, 100)", stats.norm(3.31, 0.006), True, None),
        ("uniform(2, 1000)", stats.lognorm(0.6, scale=20), False, None),
        ("uniform(1, 4)", stats.expon(1, 0.02), False, "1, the lower edge"),
        ("uniform(-1, 0)", stats.weibull_max(1, 0, 0.01), False, "0, the upper edge"),
        ("uniform(2, 9)", stats.uniform(2, 7), True, None),
        ("uniform(0, 1)", stats.expon(0, 0.01), True, None),
        ("uniform(0.001, 10)", stats.expon(0.001, 0.1), False, None),
        ("uniform(0, 1)", stats.beta(99, 1), False, "with the flat prior beta(1, 1)"),
        ("normal(0, 1)", stats.norm(5, 0.1), False, None),
        ("normal(0, 1)", stats.norm(5, 0.1), True, "far in the tail"),
    ],
)
def test_a_prior_that_holds_the_draws_back_is_named(prior, law, is_doubted, named):
    draws = law.ppf((np.arange(40) + 0.5) / 40)[None]
    posterior = xr.Dataset({"q": (("chain", "draw"), draws, {"prior": prior})})
    found = [named in text for text in held_back(posterior, lambda _: [], is_doubted=is_doubted)]
    assert found == [True] * bool(named)


@pytest.mark.parametrize(
    ("law", "trusted"), [("binomial(100, q)", "yes"), ("poisson(50 * q)", "no")]
)
@pytest.mark.filterwarnings("ignore:this fit cannot be trusted")
def test_only_a_probability_may_pile_up_at_1(law, trusted, tmp_path):
    filters = still({"time": [1], "y": [100]}, parameters={"q": 0.5}, observations={"y": law})
    fit = gd.Fit(filters, {"q": "uniform(0.1, 1)"}, draws=100)
    for posterior in (fit.run(), fit.run(tmp_path), gd.open(tmp_path)):
        assert posterior.q.mean() > 0.97
        assert posterior.trusted == trusted
    said = "none can see a mode" if trusted == "yes" else "pile up at 1, the upper edge"
    assert said in repr(posterior.gillespie)


def test_the_probabilities_of_a_model_are_found():
    names = ["seen[age]", "efficacy", "tossed", "early", "rate", "factor", "hazard"]
    model = gd.Model(
        axes={"age": 2},
        species={"X": 5},
        parameters=dict.fromkeys(names, 0.5),
        definitions={"chance": "early if time < 3 else 0.1"},
        reactions={"leave": "X -> 0 @ (1 - efficacy) * rate * X"},
        events={"toss": {"at": [1], "set": {"X": "X + (uniform(0, 1) < tossed)"}}},
        observations={
            "a[age]": "binomial(X, seen[age])",
            "b": "binomial(X, chance)",
            "c": "binomial(X, factor * (1 - exp(-hazard)))",
        },
    )
    assert probabilities_in(model.network) == {"seen", "efficacy", "tossed", "early", "chance"}


def test_chains_that_disagree_are_noticed():
    posterior = outbreak_fit().run()
    shifted = posterior.assign(beta=posterior.beta + 2 * posterior.chain)
    assert "disagree on beta" in next(doubts(shifted, lambda _: False))
    shifted = posterior.assign_coords(log_evidence=posterior.log_evidence + 3 * posterior.chain)
    assert "log evidence" in next(doubts(shifted, lambda _: False))
