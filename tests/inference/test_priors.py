"""Priors that are truncated, that read each other, and that a model cannot take in full."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, stats

import gillespie_dask as gd
from gillespie_dask.errors import InputError, StoreError
from gillespie_dask.inference.estimators.fits import fit as fit_module
from gillespie_dask.inference.estimators.fits.edges import held_back
from gillespie_dask.inference.estimators.fits.priors.prior import (
    by_name,
    fitted_normals,
    fitted_values,
)
from gillespie_dask.inference.estimators.fits.priors.texts import read_as_written, read_priors

NAMES = [
    "beta",
    "gamma",
    "p",
    "eff",
    "amp",
    "iota",
    "rho",
    "back",
    "sd",
    "shift",
    "slope",
    "wait",
    "s0",
    "loss",
    "minus",
    "double",
]
MODEL = gd.Model(
    axes={"cell": ["a", "b", "c"], "dose": ["lo", "hi"]},
    species={"S": "round(100 * s0)", "I": 1, "X[cell]": 1},
    parameters=dict.fromkeys(NAMES, 0.5)
    | {"minus": -1, "k[cell]": 1, "m[cell]": 0, "w[cell, dose]": 0, "theta[dose]": 1},
    definitions={"force": "beta * (1 - eff) * (1 + amp * cos(time)) * I + iota"},
    reactions={
        "infect": "S -> I @ force * S",
        "recover": "I -> @ gamma * I * exp(shift) after wait",
        "pair": "2 S -> @ mass_action(loss)",
        "die": "S -> @ -minus * S + slope * S * S",
        "decay[cell]": "X[cell] -> @ k[cell] * X[cell] * theta[lo] * exp(theta[hi])",
    },
    observations={
        "y": "binomial(I, p)",
        "z": "poisson(rho * I + back)",
        "u": "normal(shift + sum(m) + sum(w), sd)",
        "v": "binomial(I, 2 * double)",
    },
)


@pytest.mark.parametrize(
    ("name", "text", "limits"),
    [
        *(
            (name, "normal(0, 1)", "low=0")
            for name in ["gamma", "wait", "loss", "sd", "s0", "k", "k[b]"]
        ),
        *((name, "normal(1, 1)", "low=0") for name in ["beta", "iota", "rho", "back", "slope"]),
        ("theta[lo]", "normal(0, 1)", "low=0"),
        ("p", "normal(0.5, 1)", "low=0, high=1"),
        ("p", "exponential(mean=2)", "high=1"),
        ("double", "beta(1, 1)", "high=0.5"),
        ("eff", "normal(0.5, 0.3)", "high=1"),
        ("amp", "normal(0.2, 0.5)", "low=-1, high=1"),
        ("minus", "normal(-1, 1)", "high=0"),
        ("I", "normal(1, 2)", "low=-0.5"),
        # These may be negative, or are never so.
        *((name, "normal(0, 1)", "") for name in ["shift", "slope", "m", "theta", "theta[hi]"]),
        ("slope", "normal(1, 1, low=-0.1)", ""),
        ("gamma", "lognormal(meanlog=0, sdlog=1)", ""),
        ("gamma", "normal(0, 1, low=2)", ""),
    ],
)
def test_a_prior_is_cut_to_what_the_model_can_take(name, text, limits):
    (prior,) = read_priors([MODEL], {name: text})
    assert prior.text == (f"{text[:-1]}, {limits})" if limits else text)
    assert read_priors([MODEL], {name: prior.text})[0].text == prior.text


def test_flat_priors_and_parents_are_cut_too():
    texts = {
        "p": "loguniform(0.01, 10)",
        "k": "uniform(mu - 1, mu + tau)",
        "m": "normal(mu, tau)",
        "mu": "uniform(0.5, 2)",
        "tau": "normal(0, 1)",
    }
    cut = {prior.target.name: prior.text for prior in read_priors([MODEL], texts)}
    assert cut == texts | {
        "p": "loguniform(0.01, 1)",
        "k": "uniform(max(mu - 1, 0), mu + tau)",
        "tau": "normal(0, 1, low=0)",
    }
    assert [prior.text for prior in read_priors([MODEL], cut)] == [*cut.values()]


def test_values_normals_and_densities_agree():
    texts = {
        "w": "normal(m + k[b], 0.1)",
        "k": "lognormal(meanlog=mu, sdlog=0.4)",
        "m": "normal(mu, 0.02, low=1)",
        "mu": "normal(0, 1)",
        "gamma": "gamma(shape=2, mean=1, low=600)",
        "beta": "loguniform(0.01, 10)",
        "I": "normal(1, 2)",
        "X": "poisson(3)",
    }
    priors = read_priors([MODEL], texts)
    assert [prior.parents for prior in priors[:4]] == [("m", "k"), ("mu",), ("mu",), ()]
    assert [prior.target.name for prior in priors if prior.is_hyper] == ["mu"]
    normals = np.random.default_rng(1).normal(size=(30, 19))
    w, k, m, mu, gamma, beta, count, counts = values = fitted_values(priors, normals)
    means = np.repeat(m + k[:, [1]], 2, axis=1)
    np.testing.assert_allclose(w, means + 0.1 * normals[:, :6])
    cut = stats.truncnorm((1 - mu) / 0.02, np.inf, mu, 0.02)
    np.testing.assert_allclose(m, cut.ppf(stats.norm.cdf(normals[:, 9:12])))
    again = fitted_normals(priors, values)
    np.testing.assert_allclose(again[:, :15], normals[:, :15], atol=1e-6)
    np.testing.assert_array_equal(
        np.hstack(fitted_values(priors, again)[6:]), np.hstack(values[6:])
    )
    anywhere = fitted_normals(priors, values, np.random.default_rng(2).random(normals.shape))
    assert (anywhere != again)[:, 15:].all()
    np.testing.assert_allclose(np.hstack(fitted_values(priors, anywhere)), np.hstack(values))
    rounded = stats.truncnorm(-0.75, np.inf, 1, 2)
    expected = [
        stats.norm.logpdf(w, means, 0.1),
        stats.lognorm.logpdf(k, 0.4, scale=np.exp(mu)),
        cut.logpdf(m),
        stats.norm.logpdf(mu),
        np.log(4 * gamma / 1201) - 2 * (gamma - 600),
        stats.loguniform.logpdf(beta, 0.01, 10),
        np.log(rounded.cdf(count + 0.5) - rounded.cdf(count - 0.5)),
        stats.poisson.logpmf(counts, 3),
    ]
    for prior, draws, right in zip(priors, values, expected, strict=True):
        found = prior.law(by_name(priors, values)).log_density(draws)
        np.testing.assert_allclose(found, right, atol=1e-8)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"k": "normal(mu, 1)"}, "'mu', which has no prior"),
        ({"k": "normal(meen, 1)", "mean": "normal(0, 1)"}, r"priors\['mean'\]: unknown name"),
        ({"k": "normal(meen, mean)", "mean": "beta(1, 1)"}, "'meen', which has no prior.*mean"),
        ({"gama": "gamma(shape=1, mean=1)"}, "unknown name.*gamma"),
        ({"normal": "normal(0, 1)"}, "unknown name"),
        ({"k": "normal(a, 1)", "a": "normal(b, 1)", "b": "normal(a, 1)"}, "a -> b -> a"),
        ({"beta": "normal(beta, 1)"}, "beta -> beta"),
        ({"k": "normal(gamma, 1)"}, "gamma, which is not fitted"),
        ({"beta": "normal(k, 1)", "k": "beta(1, 1)"}, "does not have its axis cell"),
        ({"m": "normal(k[cell], 1)", "k": "beta(1, 1)"}, "write k alone"),
        ({"m": "uniform(0, a)", "a": "normal(1, 1)"}, "with a draw of a.*low <= high"),
        ({"m": "normal(normal(0, 1), 1)"}, "cannot draw"),
        ({"gamma": "uniform(-2, -1)"}, "only values from 0"),
    ],
)
def test_wrong_priors_are_refused(priors, message):
    with pytest.raises(InputError, match=message):
        read_priors([MODEL], priors)


@pytest.mark.parametrize(
    ("text", "draws", "doubt"),
    [
        ("normal(0, 5, high=2)", 2 - stats.expon(scale=0.1).ppf(np.linspace(0, 0.99, 200)), "2"),
        ("loguniform(1, 1e6)", 1e6 / stats.pareto(3).ppf(np.linspace(0, 0.99, 200)), "1e+06"),
        ("normal(mu, 5, low=2)", 2 + stats.expon(scale=0.1).ppf(np.linspace(0, 0.99, 200)), "2"),
        ("loguniform(1, 1e6)", stats.lognorm(1, scale=1e3).ppf(np.linspace(0.01, 0.99, 200)), ""),
        ("normal(1, 1, low=0)", stats.expon(scale=0.01).ppf(np.linspace(0, 0.99, 200)), ""),
    ],
    ids=range(5),
)
def test_the_verdict_sees_a_pile_at_any_limit_but_a_natural_one(text, draws, doubt):
    posterior = xr.Dataset({"x": (("chain", "draw"), draws[None], {"prior": text})})
    doubts = list(held_back(posterior, lambda _: [], is_doubted=False))
    assert [f"pile up at {doubt}," in found for found in doubts] == [True] * bool(doubt)


SEEN = gd.Model(species={"A": 1}, parameters={"rate": 1}, observations={"y": "poisson(rate * A)"})
FILTER = gd.Filter(SEEN, pd.DataFrame({"time": [1, 2], "y": [0, 1]}), particles=1, seed=1)


def assert_exact(posterior, name, grid, joint):
    """Compare a fit's mean and evidence with those of a density on a grid."""
    evidence = integrate.trapezoid(joint, grid)
    means = posterior[name].mean("draw")
    exact_mean = integrate.trapezoid(grid * joint, grid) / evidence
    for found, exact in (means, exact_mean), (np.exp(posterior["log_evidence"]), evidence):
        assert abs(found.mean() - exact) < 5 * stats.sem(found) < 0.1 * abs(exact)


def test_a_normal_prior_on_a_rate_gives_the_posterior_and_the_evidence_of_its_positive_part():
    posterior = gd.Fit(FILTER, {"rate": "normal(0.3, 1)"}, draws=300, chains=8).run(workers=1)
    assert posterior["rate"].attrs["prior"] == "normal(0.3, 1, low=0)"
    rate = np.linspace(0, 8, 2001)
    prior = stats.truncnorm.pdf(rate, -0.3, np.inf, 0.3, 1)
    assert_exact(posterior, "rate", rate, prior * rate * np.exp(-2 * rate))


def test_a_store_keeps_the_priors_that_it_was_begun_with(tmp_path, monkeypatch):
    """Release 0.2.0 cut none, so the negative part of a count's prior stood for 0."""
    priors = {"A": "normal(0, 1)"}
    filters = gd.Filter(SEEN, pd.DataFrame({"time": [1], "y": [0]}), particles=1, seed=1)
    with monkeypatch.context() as patch:
        patch.setattr(fit_module, "read_priors", read_as_written)
        gd.Fit(filters, priors, draws=100, chains=1).run(tmp_path, workers=1)
    posterior = gd.Fit(filters, priors, draws=100, chains=2).run(tmp_path, workers=1)
    assert posterior["A"].attrs["prior"] == "normal(0, 1)"
    with pytest.raises(StoreError, match="priors"):
        gd.Fit(filters, {"A": "normal(0, 2)"}, draws=100).run(tmp_path)


def test_draws_that_break_a_joint_limit_are_left_out_of_the_priors():
    model = gd.Model(
        axes={"age": ["young", "old"]},
        species={"A[age]": "round(N * share[age])", "B": "N - sum(A)"},
        parameters={"N": 1, "share[age]": 0.2, "p": 0.5},
        observations={"y": "binomial(1, share[young] + p)"},
    )
    data = pd.DataFrame({"time": [1], "y": [1]})
    given = {"N": 10**6, "share[old]": 0.5}
    filters = gd.Filter(model, data, particles=1, seed=1, parameters=given)
    priors = {"share[young]": "uniform(0, 1)", "p": "uniform(0, 1)"}
    fit = gd.Fit(filters, priors, draws=300, chains=8)
    assert re.search("less the 6[23]% in which the model cannot run", repr(fit))
    posterior = fit.run(workers=1)
    # What is left has a share of up to 1/2, and a p of up to 1 less that. Its area is 3/8.
    share = np.linspace(0, 0.5, 501)
    assert_exact(posterior, next(iter(posterior.data_vars)), share, (1 - share**2) / 2 / (3 / 8))
    with pytest.raises(InputError, match="in 100.0% of their draws"):
        gd.Fit([filters, FILTER], {"share": "uniform(0.6, 1)", "rate": "beta(1, 1)"})


def test_a_formula_that_is_replaced_limits_nothing():
    model = gd.Model(
        axes={"age": ["young", "old"]},
        species={"A[age]": 1, "B[age]": "round(10 - A[age] - a - b)"},
        parameters={"a": 1, "b": 0, "mean": "a - b"},
        observations={"y": "poisson(mean * sum(A) * sum(B))"},
    )

    def can_run(values, **options):
        filters = gd.Filter(model, pd.DataFrame({"time": [2], "y": [0]}), **options)
        likelihood = gd.Fit(filters, {"a": "uniform(0, 1)"})._spec.likelihood
        return likelihood.can_run({name: np.full((1, 1), values[name]) for name in values}).item()

    assert not can_run({"a": 1, "b": 2})
    assert can_run({"a": 1, "b": 2}, parameters={"mean": 1})
    assert not can_run({"A[old]": 20})
    assert can_run({"A[old]": 20}, initial={"B": 5})
    assert can_run({"A[old]": 20}, initial={"B[old]": 5})
    assert can_run({"A[old]": 20, "B[old]": 5})
    assert not can_run({"A[old]": 20}, initial={"B[young]": 5})
    states = gd.Ensemble(model, times=[1], replicates=1).run().gillespie.states()
    assert can_run({"a": 20, "b": 2}, start=states)


@pytest.mark.parametrize(
    "mean",
    [
        "(a > b) * (a - b) * A",
        "(a > 0) * a * A",
        "max(a, 0) * A",
        "a * a * A",
        "a * A if off else exp(a)",
        "off * (b - a - 2) * A",
    ],
)
def test_nothing_is_left_out_that_the_model_guards_against(mean):
    parameters = {"a": 2, "b": 1, "off": 0}
    model = gd.Model(
        species={"A": 1}, parameters=parameters, observations={"y": f"poisson({mean})"}
    )
    filters = gd.Filter(model, pd.DataFrame({"time": [1], "y": [0]}))
    shown = repr(gd.Fit(filters, {"a": "normal(0, 1)", "b": "normal(0, 1)"}))
    assert not re.search("low=|high=|cannot run", shown)


@pytest.mark.slow
def test_the_units_of_a_panel_may_each_have_a_joint_limit():
    model = gd.Model(
        axes={"cell": ["a", "b"]},
        species={"X[cell]": 1},
        parameters={"p[cell]": 0.2, "q[cell]": 0.2},
        reactions={"decay[cell]": "X[cell] -> @ X[cell]"},
        observations={"y[cell]": "binomial(1 + 0 * X[cell], p[cell] + q[cell])"},
    )
    data = pd.DataFrame({"time": 1, "cell": ["a", "b"], "y": 1})
    filters = gd.Filter(model, data, particles=1, seed=1)
    priors = {"p": "uniform(0, 1)", "q": "uniform(0, 1)"}
    posterior = gd.Fit(filters, priors, draws=1500, chains=8).run(workers=1)
    p = np.linspace(0, 1, 501)
    assert_exact(posterior.sel(cell="a"), "p", p, (1 - p**2) * 2 / 3)  # the other cell gives 2/3


def test_draws_may_pile_up_where_the_model_has_cut_their_prior():
    model = gd.Model(
        species={"A": 1}, parameters={"p": 0.1}, observations={"y": "binomial(50, 2 * p)"}
    )
    filters = gd.Filter(model, pd.DataFrame({"time": [1], "y": [50]}), particles=1, seed=1)
    posterior = gd.Fit(filters, {"p": "uniform(0, 1)"}, draws=200).run(workers=1)
    assert 0.48 < posterior["p"].median() < 0.5
    assert posterior.attrs["trusted"] == "yes"


@pytest.mark.slow
def test_a_hyperparameter_is_fitted_stored_and_kept_from_the_model(tmp_path):
    priors = {"rate": "lognormal(meanlog=mu, sdlog=0.4)", "mu": "normal(1, 1)"}
    fit = gd.Fit(FILTER, priors, draws=300, chains=8)
    assert "mu ~ normal(1, 1)" in repr(fit)
    posterior = fit.run(tmp_path / "fit.zarr", workers=1)
    mu = np.linspace(-5, 7, 601)
    rate = np.exp(mu[:, None] + 0.4 * stats.norm.ppf((np.arange(500) + 0.5) / 500))
    joint = stats.norm.pdf(mu, 1) * (rate * np.exp(-2 * rate)).mean(axis=1)
    assert_exact(posterior.assign(mu=posterior["mu"] + 2), "mu", mu + 2, joint)
    assert gd.verify(tmp_path / "fit.zarr").faults == ()
    assert "mu" in repr(posterior.gillespie)
    assert posterior.gillespie.plot_pairs().axes[0].patches
    few = posterior.isel(chain=[0], draw=slice(5))
    for inputs in {"parameters": few}, {"start": few.gillespie.states()}:
        ahead = gd.Ensemble(SEEN, times=[3], record=["rate"], **inputs).run()
        np.testing.assert_array_equal(
            np.sort(ahead.gillespie["rate"].values.ravel()), np.sort(few["rate"][0])
        )
