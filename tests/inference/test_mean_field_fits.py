"""The likelihood of the rate equations, against SciPy's solutions, and fits and maxima with it."""

import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, optimize, special, stats
from test_fit import interrupt_in_round_3

import gillespie_dask as gd
from gillespie_dask.errors import InputError
from gillespie_dask.runs.verdict import UntrustedFitWarning

TIMES = np.arange(1.0, 9.0)
CASES = np.array([5, 11, 24, 45, 60, 55, 36, 20])
DATA = pd.DataFrame({"time": TIMES, "cases": CASES})
PRIORS = {"beta": "uniform(0.8, 2.5)", "I": "uniform(0.5, 12)"}
BOUNDS = {"beta": (0.8, 2.5), "I": (0.5, 12)}


def sir(law="poisson(rho * infection)", **changes):
    entries = {
        "species": {"S": 500, "I": 4, "R": 0},
        "parameters": {"beta": 1.4, "gamma": 0.5, "rho": 0.6},
        "reactions": {
            "infection": "S -> I @ beta * S * I / 500",
            "recovery": "I -> R @ gamma * I",
        },
        "observations": {"cases": law},
    }
    return gd.Model(**{key: value | changes.get(key, {}) for key, value in entries.items()})


SIR = sir()


def mean_field(model=SIR, data=DATA, **options):
    return gd.Filter(model, data, method="mean_field", **options)


def solved(beta=1.4, first=4.0, times=TIMES):
    """Return S, I and the infections at each time, for any arrays of beta and the first I."""
    beta, first = np.broadcast_arrays(beta, first)

    def rates(_, state):
        susceptible, infected = state.reshape(2, -1)
        infections = beta.ravel() * susceptible * infected / 500
        return np.append(-infections, infections - 0.5 * infected)

    start = np.append(np.full(first.size, 500.0), first)
    solution = integrate.solve_ivp(
        rates, (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-11
    )
    susceptible, infected = solution.y.reshape(2, *first.shape, -1)
    return susceptible, infected, -np.diff(susceptible, prepend=500)


def exact(beta=1.4, first=4.0):
    return stats.poisson.logpmf(CASES, 0.6 * solved(beta, first)[2]).sum(axis=-1)


def log_choose(n, x):
    return special.gammaln(n + 1) - special.gammaln(x + 1) - special.gammaln(n - x + 1)


LAWS = {
    "poisson(rho * infection)": lambda x, n, i: stats.poisson.logpmf(x, 0.6 * n),
    "negative_binomial(mean=rho * infection, size=5)": lambda x, n, i: stats.nbinom.logpmf(
        x, 5, 5 / (5 + 0.6 * n)
    ),
    "normal(I / 4, 9)": lambda x, n, i: stats.norm.logpdf(x, i / 4, 9),
    "binomial(infection, rho)": lambda x, n, i: (
        log_choose(n, x) + x * np.log(0.6) + (n - x) * np.log(0.4)
    ),
    "beta_binomial(I, 2, 3)": lambda x, n, i: (
        log_choose(i, x) + special.betaln(x + 2, i - x + 3) - special.betaln(2, 3)
    ),
    "hypergeometric(I, 1000, 300)": lambda x, n, i: stats.hypergeom.logpmf(
        x, np.rint(i) + 1000, np.rint(i), 300
    ),
}


@pytest.mark.parametrize("law", LAWS)
def test_the_likelihood_is_that_of_the_rate_equations(law):
    _, infected, infections = solved(1.5, 4.5)
    expected = LAWS[law](CASES, infections, infected).sum()
    assert np.isfinite(expected)
    likelihood = mean_field(sir(law))
    assert likelihood.log_likelihood(beta=1.5, I=4.5) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_results_have_one_path_and_many_reports(engine):
    particles = 1000 if engine == "compiled" else 3
    result = mean_field(particles=particles, replicates=2, seed=1).run(workers=1, engine=engine)
    np.testing.assert_allclose(result.log_likelihood, exact(), atol=1e-4)
    assert (result.method, result.noise, result.trusted) == ("mean_field", "none", "yes")
    assert result.isel(replicate=[0]).gillespie.summary()["sem"] == 0
    bands = result.filtered_quantiles.sel(name="I").transpose(..., "time")
    np.testing.assert_allclose(bands, np.broadcast_to(solved()[1], bands.shape), rtol=1e-6)
    means = 0.6 * solved()[2]
    errors = (result.predicted_mean.mean("replicate")[:, 0] - means) / np.sqrt(
        means / particles / 2
    )
    assert np.abs(errors).max() < 4


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_an_invalid_observation_names_the_amounts(engine):
    susceptible = solved()[0][0]
    with pytest.raises(gd.Error, match=rf"S={int(susceptible)}\..*observation cases is poisson"):
        mean_field(parameters={"rho": -1}, particles=2).run(workers=1, engine=engine)


def test_the_likelihood_depends_on_no_seed_and_no_particles():
    first = mean_field(seed=1).log_likelihood()
    assert mean_field(seed=2, particles=7).log_likelihood(replicate=5) == first
    assert mean_field().model.species == SIR.species


def test_draws_count_as_their_means():
    model = sir(species={"I": "poisson(4)"})
    assert mean_field(model).log_likelihood() == pytest.approx(exact(), abs=1e-4)


def test_windows_gaps_and_limits():
    model = sir({"law": "poisson(rho * infection)", "over": 2})
    data = pd.DataFrame({"time": [2, 3, 7], "cases": ["<20", "30", "90"]})
    means = 0.6 * np.convolve(solved()[2], [1, 1])[[1, 2, 6]]
    expected = stats.poisson.logcdf(19, means[0]) + stats.poisson.logpmf([30, 90], means[1:]).sum()
    assert mean_field(model, data).log_likelihood() == pytest.approx(expected, abs=1e-4)
    terms = stats.poisson.logpmf(CASES, 0.6 * solved()[2])
    with_gap = mean_field(data=DATA.drop(index=3), gaps="unobserved")
    assert with_gap.log_likelihood() == pytest.approx(terms.sum() - terms[3], abs=1e-4)


def test_rounding_takes_no_argument_out_of_its_range():
    model = gd.Model(
        species={"A": 7, "B": 0, "C": 0},
        reactions={"first": "A -> B @ 30 * A", "second": "B -> C @ 20 * B"},
        observations={"all": "binomial(5, C / 7)", "none": "poisson(7 - C)"},
    )
    data = pd.DataFrame({"time": np.arange(3, 30), "all": 5, "none": 0})
    assert mean_field(model, data).log_likelihood() == pytest.approx(0, abs=1e-4)


def test_a_gamma_stay_is_a_chain_of_stages():
    stay = sir(
        parameters={"k": 2, "mean": 2},
        reactions={"recovery": "I -> R after gamma(shape=k, mean=mean)"},
    )
    chain = sir(
        species={"J": 0},
        reactions={
            "infection": "S -> I @ beta * S * (I + J) / 500",
            "recovery": "I -> J @ 0.8 * I",
            "second": "J -> R @ 0.8 * J",
        },
    )
    likelihood = mean_field(stay)
    expected = mean_field(chain).log_likelihood(I=2.5)
    assert likelihood.log_likelihood(mean=2.5, I=2.5) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="k sets the shape of a gamma stay"):
        likelihood.log_likelihood(k=3)
    with pytest.raises(InputError, match="k sets the shape of a gamma stay"):
        gd.Fit(likelihood, {"k": "uniform(1, 4)"})


def test_a_panel_has_the_likelihood_of_each_label():
    model = gd.Model(
        axes={"town": ["a", "b"]},
        species={"S[town]": 500, "I[town]": [4, 6]},
        parameters={"beta[town]": [1.4, 1.2]},
        reactions={
            "infection[town]": "S[town] -> I[town] @ beta[town] * S[town] * I[town] / 500",
            "recovery[town]": "I[town] -> 0 @ 0.5 * I[town]",
        },
        observations={"cases[town]": "poisson(0.6 * infection[town])"},
    )
    data = pd.concat([DATA.assign(town=town) for town in "ab"])
    result = mean_field(model, data, particles=10).run(workers=1)
    np.testing.assert_allclose(result.block_log_likelihood[0], exact([1.4, 1.2], [4, 6]), atol=1e-4)
    total = result.gillespie.smoothed("I", total="town")["mean"].squeeze()
    np.testing.assert_allclose(total, solved([1.4, 1.2], [4, 6])[1].sum(axis=0), rtol=1e-6)


def test_many_start_states_need_particles():
    firsts = np.array([3.0, 5.0])
    initial = {"I": xr.DataArray(firsts, dims="replicate")}
    early = gd.Ensemble(SIR, times=[0], replicates=2, initial=initial, method="mean_field")
    states = early.run(workers=1).gillespie.states()
    result = gd.Filter(SIR, DATA, start=states, particles=2000, seed=1).run(workers=1)
    assert "noise" not in result.attrs
    expected = special.logsumexp(exact(1.4, firsts)) - np.log(2)
    assert result.log_likelihood.item() == pytest.approx(expected, abs=4 * np.sqrt(8 / 2000))


@pytest.fixture(scope="module")
def posterior():
    return gd.Fit(mean_field(), PRIORS, seed=1).run(workers=1)


def test_the_posterior_is_that_of_quadrature(posterior):
    grid = np.meshgrid(np.linspace(1.1, 1.8, 40), np.linspace(0.5, 12, 60))
    weights = np.exp(exact(*grid))
    effective = 0.6 * posterior.log_likelihood.size
    for name, values in zip(PRIORS, grid, strict=True):
        mean = np.average(values, weights=weights)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert abs(posterior[name].mean() - mean) < 4 * deviation / np.sqrt(effective)
        assert abs(posterior[name].std() / deviation - 1) < 4 / np.sqrt(2 * effective)
    evidence = np.log(weights.sum() * (0.7 / 39) * (11.5 / 59) / (1.7 * 11.5))
    np.testing.assert_allclose(posterior.log_evidence, evidence, atol=4 * np.sqrt(2 / effective))
    assert (posterior.method, posterior.trusted) == ("mean_field", "yes")
    assert (posterior["I"] % 1 != 0).all()


def test_histories_and_forecasts_follow_each_draw(posterior):
    few = posterior.isel(draw=slice(10))
    paths = few.gillespie.paths("I")
    infected = solved(paths["beta"].values, paths["I"].values)[1]
    np.testing.assert_allclose(paths.gillespie["I"], infected, rtol=1e-6)
    states = few.gillespie.states()
    forecast = gd.Ensemble(SIR, start=states, times=[10]).run(workers=1)
    later = solved(paths["beta"].values, paths["I"].values, np.array([10.0]))[1]
    np.testing.assert_allclose(forecast.gillespie["I"], later, rtol=1e-6)
    assert forecast.method == "mean_field"
    # Even one draw has reports enough for a band.
    bands = posterior.isel(chain=[0], draw=[0]).gillespie.predicted("cases")
    assert (bands["quantiles"].diff("quantile").sum("quantile") > 0).all()


@pytest.mark.slow
def test_an_update_gives_the_posterior_of_all_the_data(posterior):
    earlier = gd.Fit(mean_field(data=DATA[:-1]), PRIORS, seed=2).run(workers=1)
    updated = gd.Fit(mean_field(), PRIORS, start=earlier, seed=3).run(workers=1)
    error = posterior["beta"].std() * np.sqrt(2 / (0.6 * posterior["beta"].size))
    assert abs(updated["beta"].mean() - posterior["beta"].mean()) < 4 * error


def test_the_maximum_is_that_of_scipy_and_resumes(tmp_path):
    search = gd.Maximize(mean_field(), BOUNDS, starts=2, seed=1)
    found = search.run(workers=1)
    options = {"xatol": 1e-4, "fatol": 1e-7}
    best = optimize.minimize(lambda x: -exact(*x), [1.4, 4], method="Nelder-Mead", options=options)
    assert [*found.gillespie.best().values()] == pytest.approx(best.x, rel=1e-3)
    np.testing.assert_allclose(found.log_likelihood, -best.fun, atol=1e-4)
    assert found.method == "mean_field"
    interrupt_in_round_3(search, tmp_path)
    xr.testing.assert_equal(gd.resume(tmp_path, workers=2), found)


def test_no_optimiser_is_left_waiting():
    before = set(threading.enumerate())
    gd.Maximize(mean_field(), BOUNDS, starts=2, seed=1).run(workers=1)
    for thread in set(threading.enumerate()) - before:
        if thread.name == "optimiser":
            thread.join(60)
            assert not thread.is_alive()


def test_starts_find_a_small_region_that_explains_the_data():
    """Only 0.5% of the bounds give the count as many trials as it needs."""
    model = gd.Model(
        variables={"n": {"initial": 0, "rate": "0"}}, observations={"y": "binomial(n, 0.997)"}
    )
    likelihood = gd.Filter(model, pd.DataFrame({"time": [1], "y": [996]}))
    found = gd.Maximize(likelihood, {"n": (0, 1000)}, starts=1, seed=1)
    assert 998 < found.run(workers=1).gillespie.best()["n"] < 999


def test_the_same_priors_are_cut_alike():
    priors = {"beta": "normal(1.4, 1)", "I": "normal(4, 3)", "rho": "normal(0.6, 0.3)"}
    card = repr(gd.Fit(mean_field(sir("binomial(infection, rho)")), priors))
    for text in ("normal(1.4, 1, low=0)", "normal(4, 3, low=0)", "low=0, high=1)"):
        assert text in card
    with pytest.raises(InputError, match="give numbers from 0"):
        gd.Maximize(mean_field(), {"I": (-1, 5)})
    with pytest.raises(gd.Error, match="initial count of I is -1"):
        mean_field().log_likelihood(I=-1.0)


def test_values_that_leave_a_negative_count_get_no_weight():
    model = sir(species={"S": "500 - 50 * I"})
    fitted = gd.Fit(mean_field(model), PRIORS, draws=100, seed=1)
    assert "in which the model cannot run" in repr(fitted)


def test_a_count_that_another_part_needs_whole_stays_whole():
    parts = [mean_field(), gd.Filter(SIR, DATA)]
    assert gd.Fit(parts, PRIORS)._spec.priors[1].target.is_count
    with pytest.raises(InputError, match="give whole numbers"):
        gd.Maximize(parts, BOUNDS)


@pytest.mark.filterwarnings("ignore:this maximum cannot be trusted")
def test_the_best_real_count_is_rounded_for_an_exact_run():
    best = (
        gd.Maximize(mean_field(), {}, profile={"I": [2.6]}, starts=1)
        .run(workers=1)
        .gillespie.best()
    )
    run = {"times": [0], "replicates": 1, "parameters": best}
    assert gd.Ensemble(SIR, **run).run().gillespie["I"] == 3
    assert gd.Ensemble(SIR, method="mean_field", **run).run().gillespie["I"] == 2.6
    exact = gd.Filter(SIR, DATA, particles=20, seed=1)
    assert exact.log_likelihood(best) == exact.log_likelihood(I=3)
    with pytest.raises(InputError, match="must be a whole number"):  # only a fitted one is rounded
        exact.log_likelihood(best, I=2.5)


@pytest.mark.slow
def test_the_real_counts_of_a_posterior_are_rounded_for_an_exact_run():
    posterior = gd.Fit(mean_field(), PRIORS, draws=100, chains=1, seed=1).run(workers=1)
    run = {"times": [0], "method": "direct"}
    first = gd.Ensemble(SIR, parameters=posterior, **run).run().gillespie["I"]
    assert first.to_numpy().ravel().tolist() == np.rint(posterior["I"]).to_numpy().ravel().tolist()
    with pytest.warns(UserWarning, match="initial count of I is rounded to 0"):
        gd.Ensemble(SIR, parameters={"I": posterior["I"] / 100}, **run)


GROWTH = {  # a rate and a law, with the value of x at time t if it has not blown up by then
    "r * x^2": ("poisson(x)", lambda r, t: 3 / (1 - 3 * r * t)),
    "r * x": ("binomial(3 * x, 0.3)", lambda r, t: 3 * np.exp(r * t)),
    "exp(r * x)": ("poisson(x)", lambda r, t: -np.log(np.exp(-3 * r) - r * t) / r),
}


# The last posterior lies so near to a blow-up that the fit rightly says how much it left out.
@pytest.mark.filterwarnings("ignore:.*may be cut off")
@pytest.mark.parametrize("rate", GROWTH)
def test_draws_that_blow_up_get_no_weight(rate):
    law, solution = GROWTH[rate]
    counts = np.array([4, 5, 8, 12])
    model = gd.Model(
        variables={"x": {"initial": 3, "rate": rate}},
        parameters={"r": 0.1},
        observations={"y": law},
    )
    likelihood = gd.Filter(model, pd.DataFrame({"time": TIMES[:4], "y": counts}))
    posterior = gd.Fit(likelihood, {"r": "loguniform(0.01, 300)"}, seed=1).run(workers=1)
    assert (posterior.abandoned > 0.2).all()
    assert "in which paths blew up" in repr(posterior.gillespie)

    rates = np.geomspace(0.01, 1, 5000)
    with np.errstate(all="ignore"):
        x = solution(rates[:, None], TIMES[:4])
        terms = stats.poisson.logpmf(counts, x)
        if law.startswith("binomial"):
            terms = log_choose(3 * x, counts) + (3 * x - counts) * np.log(0.7)
            terms[3 * x < counts] = -np.inf
    weights = np.nan_to_num(np.exp(terms.sum(axis=1)))
    mean = np.average(rates, weights=weights)
    deviation = np.sqrt(np.average((rates - mean) ** 2, weights=weights))
    assert abs(posterior["r"].mean() - mean) < 4 * deviation / np.sqrt(600)


@pytest.mark.slow
def test_a_fit_that_needs_ever_more_steps_ends_and_says_so():
    model = gd.Model(
        variables={"x": {"initial": 3, "rate": "x * cos(exp(r) * time) + 2"}},
        parameters={"r": 1},
        observations={"y": "poisson(x)"},
    )
    likelihood = gd.Filter(model, pd.DataFrame({"time": [1, 2], "y": [5, 7]}))
    with pytest.warns(UntrustedFitWarning, match="may be cut off.*100,000 steps"):
        gd.Fit(likelihood, {"r": "uniform(0, 20)"}, draws=40, chains=1, seed=1).run(workers=1)


@pytest.mark.slow
def test_a_stored_fit_is_the_same_on_a_cluster(posterior, tmp_path):
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **options) as client:
        stored = gd.Fit(mean_field(), PRIORS, seed=1).run(tmp_path, client=client)
    xr.testing.assert_equal(stored, posterior)
    assert gd.verify(tmp_path).faults == ()
    xr.testing.assert_equal(gd.open(tmp_path).gillespie.states(), posterior.gillespie.states())
