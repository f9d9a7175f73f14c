"""With `parameters=posterior`, replicate i takes draw i modulo their number."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.runs.verdict import UntrustedFitWarning

pytestmark = pytest.mark.filterwarnings("ignore:this fit cannot be trusted")

MODEL = gd.Model(
    axes={"town": ["New York", "Ely"]},
    species={"X": 0, "Y": 0},
    parameters={"R0": 3, "gamma": 1, "beta": "R0 * gamma", "q[town]": 1, "w[town]": 1, "draw": 0},
    definitions={"B": "beta", "Q": 'q["New York"]', "W": 'w["Ely"]', "D": "draw"},
    reactions={"make": "0 -> X @ beta", "lose": "Y -> 0 @ 0 * gamma * Y"},
    observations={"y": "normal(gamma, 1)"},
    record=["X", "Y", "B", "Q", "W", "D"],
)
DATA = pd.DataFrame({"time": [0.5], "y": [1.0]})
PRIORS = {
    "beta": "normal(10, 0.01)",
    "Y": "poisson(50)",
    'q["New York"]': "normal(0, 1)",
    "w": "normal(0, 1)",
    "draw": "normal(0, 1)",
}


def fit(priors, store=None, **options):
    filters = gd.Filter(MODEL, DATA, particles=1, seed=1, **options)
    return gd.Fit(filters, priors, draws=20, chains=2).run(store, engine="numpy", workers=1)


def judged(posterior, trusted):
    """So few draws may get either verdict."""
    posterior = posterior.assign_attrs(trusted=trusted)
    return posterior.assign_coords(filter_id=posterior.filter_id.assign_attrs(trusted=trusted))


@pytest.fixture(scope="module")
def posterior():
    return judged(fit(PRIORS), "yes")


@pytest.fixture(scope="module")
def stepped():
    return judged(fit({"beta": "normal(10, 0.01)"}, method="binomial", dt=0.5), "yes")


def run(store=None, **options):
    options = {"times": [1], "seed": 1} | options
    return gd.Ensemble(MODEL, **options).run(store, engine="numpy", workers=1)


def taken(ds, name="B"):
    return ds.gillespie[name].isel(time=-1).values


def test_each_draw_has_random_numbers_of_its_own(posterior):
    ds = run(parameters=posterior, replicates=1000)
    assert ds.end_time.dims == ("replicate",)
    assert abs(taken(ds, "X").var() - 10) < 4 * np.sqrt(210 / 1000)


@pytest.mark.parametrize("replicates", [None, 7, 90, [41, 2**63]], ids=str)
def test_every_fitted_name_goes_by_the_replicates_id(posterior, replicates):
    ds = run(parameters=posterior, replicates=replicates)
    assert replicates is not None or ds.sizes["replicate"] == 40
    draws = {"B": "beta", "Y": "Y", "Q": "q[New_York]", "W": "w", "D": "draw_"}
    for name, fitted in draws.items():
        values = posterior.sel(town="Ely")[fitted].values.ravel()
        np.testing.assert_array_equal(taken(ds, name), values[ds.replicate.values % 40])


def test_selections_and_stacks_are_posteriors_too(posterior):
    beta = posterior.beta.values
    stacked = posterior.stack(sample=("chain", "draw"))
    for parameters, expected in (
        (posterior.sel(chain=1, drop=True), beta[1]),
        (posterior.isel(draw=3), beta[:, 3]),
        (posterior.isel(chain=1, draw=3), beta[1, 3]),
        (posterior.transpose("draw", ...), beta),
        (posterior.where(posterior.beta > 10), beta[beta > 10]),
        (stacked.isel(sample=[30, 2, 2]), beta.ravel()[[30, 2, 2]]),
        (posterior.stack(replicate=("chain", "draw")), beta),
        (xr.Dataset({"beta": (("chain", "draw"), beta)}), beta),
    ):
        np.testing.assert_array_equal(taken(run(parameters=parameters)), np.ravel(expected))


def test_single_variables_stay_paired_wherever_they_stand(posterior):
    beta, backwards = posterior.beta, posterior.isel(draw=slice(None, None, -1))
    ds = run(
        parameters={
            "beta": {"steps": {0: 1, 0.5: backwards.beta / 2}},
            "w": posterior.w,
            "gamma": 2,
        },
        initial={"Y": posterior.Y.stack(sample=("draw", "chain"))},
    )
    np.testing.assert_array_equal(taken(ds), beta.values.ravel() / 2)
    np.testing.assert_array_equal(taken(ds, "W"), posterior.w.sel(town="Ely").values.ravel())
    np.testing.assert_array_equal(taken(ds, "Y"), posterior.Y.values.ravel())
    ds = run(sweep={"beta": {"fitted": beta, "none": 0}})
    np.testing.assert_array_equal(taken(ds), [beta.values.ravel(), np.zeros(40)])
    with pytest.raises(gd.Error, match="w has other draws"):
        run(parameters={"beta": beta.sel(chain=0), "w": posterior.w.sel(chain=1)})


def test_a_dim_of_the_users_own_is_still_swept():
    ds = run(parameters={"beta": xr.DataArray([1, 2], dims="draw")}, replicates=3)
    assert ds.end_time.dims == ("draw", "replicate")


def test_what_is_given_beside_a_posterior_goes_first(posterior):
    for sweep, expected in (
        ({"beta": [1, 2]}, [1, 2]),
        ({"R0": [3, 0]}, [3, 0]),
        ({"gamma": [1, 2]}, [posterior.beta[0, 0]] * 2),
    ):
        assert taken(run(parameters=posterior, sweep=sweep))[:, 0].tolist() == expected
    ds = run(parameters=posterior, initial={"Y": 4}, sweep={'w["Ely"]': [7]})
    assert (taken(ds, "Y") == 4).all()
    assert (taken(ds, "W") == 7).all()
    assert (taken(run(parameters={**posterior[["beta", "Y"]], "R0": 2})) == 2).all()


def test_a_store_is_extended_and_a_path_simulated_with_the_same_draws(posterior, tmp_path):
    run(tmp_path, parameters=posterior, replicates=7)
    whole = run(parameters=posterior, replicates=45)
    xr.testing.assert_equal(run(tmp_path, parameters=posterior, replicates=45), whole)
    path = gd.simulate(MODEL, t_end=1, parameters=posterior, replicate=43, seed=1, engine="numpy")
    assert path.states[-1].tolist() == whole.counts.values[43, -1].tolist()


def test_states_are_not_paired_with_other_draws_than_their_own(posterior):
    states = posterior.gillespie.states()
    for parameters in (posterior, {"gamma": posterior.beta * posterior.draw_}):
        with pytest.raises(gd.Error, match="each state already has the draw of beta"):
            run(start=states, parameters=parameters)
    states = run(parameters=posterior, initial={"Y": 4}).gillespie.states()
    ds = run(start=states, parameters=posterior, times=[2])
    assert (taken(ds, "Y") == 4).all()
    np.testing.assert_array_equal(taken(ds), posterior.beta.values.ravel())


def test_a_filter_has_one_replicate_for_each_draw(posterior):
    ds = gd.Filter(MODEL, DATA, particles=1, seed=1, parameters=posterior).run(engine="numpy")
    assert ds.log_likelihood.dims == ("replicate",)
    np.testing.assert_array_equal(ds.beta, posterior.beta.values.ravel())


def test_the_mean_field_solves_each_draw(posterior):
    few = posterior.isel(draw=slice(2))
    ds = gd.mean_field(MODEL, times=[1], parameters=few).isel(time=0)
    np.testing.assert_allclose(ds.counts.sel(species="X"), few.beta)
    np.testing.assert_allclose(ds.counts.sel(species="Y"), few.Y)


def test_the_doubts_about_a_fit_go_with_its_draws(tmp_path):
    doubted = fit({"gamma": "uniform(30, 40)"})
    assert doubted.trusted == "no"
    for parameters in (doubted, {"gamma": doubted.gamma.sel(chain=0) / 2}):
        with pytest.warns(UntrustedFitWarning, match="this run .* takes draws from a fit"):
            ds = run(parameters=parameters)
        assert ds.gillespie.states().untrusted.all()
    with pytest.warns(UntrustedFitWarning, match="this run"):
        run(tmp_path, parameters=doubted)
    assert "takes draws from a fit" in gd.status(tmp_path).doubts
    with pytest.warns(UntrustedFitWarning, match="this run"):
        gd.simulate(MODEL, t_end=1, parameters=doubted, engine="numpy")
    with pytest.warns(UntrustedFitWarning, match="this filter .* takes draws from a fit"):
        gd.Filter(MODEL, DATA, particles=1, parameters=doubted).run(engine="numpy")


def test_the_doubts_that_a_fit_inherits_do_not_hide_its_own(posterior):
    draw = judged(posterior, "no")[["beta"]].isel(chain=0, draw=0)
    refitted = fit({"gamma": "uniform(30, 40)"}, parameters=draw)
    assert "takes draws from a fit" in refitted.doubts
    assert "The draws of gamma pile up" in refitted.doubts


def test_the_approximate_method_of_a_fit_goes_with_its_draws(stepped):
    for parameters in (stepped, {"beta": stepped.beta * 2}):
        assert run(parameters=parameters).attrs["dt"] == 0.5
        assert run(parameters=parameters, method="direct").method == "direct"
        found = gd.compare(MODEL, times=[1], replicates=20, parameters=parameters, engine="numpy")
        assert (found.method, found.against) == (
            "binomial (approximate, dt = 0.5)",
            "direct (exact)",
        )
    with pytest.raises(gd.Error, match="between the steps.* that of the posterior, binomial"):
        run(parameters=stepped, times=[0.3])


def test_a_filter_takes_the_approximate_method_too(stepped):
    taken, named = (
        gd.Filter(MODEL, DATA, particles=1, seed=1, parameters=stepped, **options).run(
            engine="numpy", workers=1
        )
        for options in ({}, {"method": "binomial", "dt": 0.5})
    )
    assert (taken.attrs["method"], taken.attrs["dt"]) == ("binomial", 0.5)
    xr.testing.assert_equal(taken, named)


def test_the_commands_take_a_fits_store(tmp_path, monkeypatch):
    def command(line):
        return CliRunner().invoke(main, f"{line} --seed 1 --engine numpy".split())

    monkeypatch.chdir(tmp_path)
    MODEL.save("m.yaml")
    DATA.to_csv("data.csv", index=False)
    priors = {name: PRIORS[name] for name in ("beta", "Y", 'q["New York"]')}
    posterior = fit(priors, "fit", method="binomial", dt=0.5)
    command("run m.yaml ahead --posterior fit --set Y=4 --t-end 1")
    command("filter m.yaml data.csv filters --posterior fit --particles 1")
    with warnings.catch_warnings(action="ignore", category=UntrustedFitWarning):
        expected = run(parameters=posterior, initial={"Y": 4}, times=[0, 0.5, 1])
        xr.testing.assert_equal(gd.open("ahead"), expected)
        np.testing.assert_array_equal(gd.open("filters").beta, posterior.beta.values.ravel())
    assert "needs the store of a fit" in command("run m.yaml b --posterior ahead --t-end 1").output
