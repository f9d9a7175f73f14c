"""`ds.gillespie` of filters and of posteriors."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from master_equation import DATA, MODEL, exact_filter
from matplotlib import pyplot
from scipy import special

import gillespie_dask as gd
from gillespie_dask.errors import InputError

AGED = gd.Model(
    calendar="2024-03-01",
    axes={"age": ["young", "old"]},
    species={"X[age]": 5},
    parameters={"k": 2.0, "w[age]": 1.0},
    reactions={"arrive[age]": "0 -> X[age] @ k * w[age]"},
    observations={"seen[age]": "binomial(arrive[age], 0.8)"},
)
SEEN = pd.DataFrame({"time": [1, 2, 3], "seen[young]": [2, 1, 3], "seen[old]": [0, None, 4]})


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def posterior():
    priors = {"beta": "uniform(0.5, 6)", "gamma": "uniform(0.1, 2)"}
    return gd.Fit(gd.Filter(MODEL, DATA, particles=200), priors, draws=200, seed=1).run()


@pytest.fixture(scope="module")
def surface():
    sweep = {"k": [3, 0.01, 1], "w[old]": [1, 2]}
    return gd.Filter(AGED, SEEN, particles=40, replicates=4, seed=1, sweep=sweep).run()


def dots(ax, marker):
    return [line.get_xydata() for line in ax.lines if line.get_marker() == marker]


@pytest.mark.filterwarnings("ignore:this filter cannot be trusted")
def test_filters_are_averaged_as_likelihoods_and_failures_count_as_zero(surface):
    summary, logs = surface.gillespie.summary(), surface.log_likelihood.to_numpy()
    np.testing.assert_allclose(summary.log_likelihood, special.logsumexp(logs, -1) - np.log(4))
    np.testing.assert_array_equal(summary.failed, np.isinf(logs).sum(-1))
    assert (summary.failed.sel(k=0.01) == 4).all()
    some_fail = gd.Filter(
        AGED, SEEN, particles=40, replicates=30, seed=1, parameters={"k": 1}
    ).run()
    mixed = some_fail.gillespie.summary()
    assert 0 < mixed.failed < 30  # about half do
    np.testing.assert_allclose(
        mixed.log_likelihood, special.logsumexp(some_fail.log_likelihood) - np.log(30)
    )
    assert "the first at 2024-03-02" in repr(surface.gillespie)
    masked = surface.where(surface.replicate < 2).gillespie.summary()
    xr.testing.assert_allclose(masked, surface.isel(replicate=[0, 1]).gillespie.summary())


@pytest.mark.parametrize(
    "logs", [[-5, -5.1, -4.8, -5.3], [-240, -300, -1262, -np.inf], [-1, -1, -9, np.nan]]
)
def test_the_error_of_a_likelihood_is_the_jackknife_s(surface, logs):
    one = surface.isel({"k": 0, "w[old]": 0}).assign(log_likelihood=("replicate", logs))
    known = [own for own in logs if not np.isnan(own)]
    left_out = [special.logsumexp(np.delete(known, n)) for n in range(len(known))]
    assert one.gillespie.summary().sem == pytest.approx(np.std(left_out) * (len(known) - 1) ** 0.5)


def test_only_a_profile_has_a_cut_off(surface):
    def cut_offs(figure):
        return [own.get_ydata()[0] for own in figure.axes[0].lines if own.get_ls() == ":"]

    values = surface.gillespie.summary().log_likelihood
    profile = surface.gillespie.plot_likelihood(along="w[old]")
    np.testing.assert_allclose(dots(profile.axes[0], "o")[0][:, 1], values.max("k"))
    assert cut_offs(profile) == [values.max() - 1.92]
    assert "an end of the sweep of k" in profile.get_supxlabel()
    for along in (None, "w[old]"):
        figure = surface.sel(k=3).gillespie.plot_likelihood(along=along)
        assert figure.get_supxlabel().startswith("A slice")
        assert not cut_offs(figure)
    with pytest.raises(InputError, match="did you mean 'k'"):
        surface.gillespie.plot_likelihood(along="K")


def test_a_surface_and_its_slices_show_the_summary(surface):
    summary = surface.gillespie.summary().sortby("k")
    values = summary.log_likelihood.where(np.isfinite).to_numpy()
    ax = surface.gillespie.plot_likelihood().axes[0]
    np.testing.assert_allclose(
        ax.collections[0].get_array().filled(np.nan).T, values - np.nanmax(values)
    )
    assert len(dots(ax, "x")[0]) == (summary.failed > 0).sum()
    ax = surface.gillespie.plot_likelihood(hue="w[old]").axes[0]
    np.testing.assert_allclose([own[:, 1] for own in dots(ax, "o")], values.T)
    surface.sel(k=[0.01]).gillespie.plot_likelihood()  # in which every filter failed
    with pytest.raises(InputError, match="neither left"):
        surface.isel({"k": 0, "w[old]": 0}).gillespie.plot_likelihood()


def test_replicates_with_the_same_inputs_are_one_point():
    values = {"beta": [3, 1, 3, 1, 2], "gamma": [1, 0.5, 1, 0.5, 1]}
    ds = gd.Filter(MODEL, DATA, particles=20, replicates=5, seed=1, parameters=values).run()
    summary = ds.gillespie.summary()
    assert summary.beta.values.tolist() == [1, 2, 3]
    assert summary.filters.values.tolist() == [2, 1, 2]
    assert summary.log_likelihood[0] == pytest.approx(
        np.log(np.exp(ds.log_likelihood[1::2]).mean())
    )
    assert [ax.get_xlabel() for ax in ds.gillespie.plot_likelihood().axes] == ["beta", "gamma"]
    with pytest.raises(InputError, match="differ in their inputs"):
        ds.gillespie.plot()


def test_replicates_that_differ_in_an_element_of_an_array_are_different_points():
    w = xr.DataArray([[1, 2], [1, 3], [1, 2]], {"age": ["young", "old"]}, ["replicate", "age"])
    ds = gd.Filter(AGED, SEEN, particles=40, replicates=3, seed=1, parameters={"w": w}).run()
    summary = ds.gillespie.summary()
    assert summary["w[old]"].values.tolist() == [2, 3]
    assert summary.filters.values.tolist() == [2, 1]
    assert summary.log_likelihood[1] == ds.log_likelihood[1]
    assert ds.gillespie.plot_likelihood().axes[0].get_xlabel() == "w[old]"
    with pytest.raises(InputError, match="differ in their inputs"):
        ds.gillespie.filtered()


def test_a_figure_has_the_data_the_bands_and_each_scenario():
    ds = gd.Filter(AGED, SEEN, particles=99, seed=1, method="binomial", dt=0.5).run()
    options = {"start": ds.gillespie.states(), "sweep": {"k": [0, 9]}, "seed": 1}
    forecast = gd.Ensemble(AGED, times=[3, 4, 5, 5.5], record=["seen"], **options).run()
    figure = ds.gillespie.plot(forecast=forecast)
    young, old = figure.axes
    assert (young.get_title(), old.get_xlabel()) == ("age = young", "date")
    np.testing.assert_array_equal(dots(old, "o")[0][:, 1], SEEN["seen[old]"])
    past, none, many, _ = (own[:, 1] for own in dots(old, "None"))
    np.testing.assert_array_equal(past, ds.gillespie.predicted("seen[old]").quantiles[:, 0, 2])
    assert none.tolist() == [past[-1], 0, 0]
    np.testing.assert_array_equal(many[1:], forecast.reports[1, :, 1:3, 1].median("replicate"))
    assert "binomial (approximate, dt = 0.5)" in figure.get_supxlabel()
    fresh = gd.Ensemble(AGED, times=[4, 5], record=["seen"], replicates=2).run()
    for names, given, message in (
        ("X", forecast, "forecast: 'X' is not recorded"),
        ("Y", None, "names: .*'Y'"),
        (None, forecast.isel(time=[0]), "after the data's last, 2024-03-04"),
        (None, ds, "results of an ensemble"),
        (None, forecast.isel(time=[0, 2]), "steps of 1 in the data, but over 2 here"),
        (None, fresh, "starts at 2024-03-01.*ends at 2024-03-04"),
    ):
        with pytest.raises(InputError, match=message):
            ds.gillespie.plot(names, forecast=given)


def test_only_what_counts_firings_depends_on_the_output_times():
    more = {"level": "poisson(sum(X))", "all_seen": "binomial(sum(arrive), 0.8)"}
    model = gd.Model(**AGED.to_dict() | {"observations": AGED.written["observations"] | more})
    names = ["level", "all_seen", "arrive[old]"]
    ds = gd.Filter(model, SEEN, particles=30, seed=1, record=names).run()
    ahead = gd.Ensemble(model, start=ds.gillespie.states(), times=[3, 5], record=names).run()
    ds.gillespie.plot("level", forecast=ahead)
    means = ahead.gillespie.summary(names)["mean"]
    assert means.isnull().values.tolist() == [[False, True, True], [False] * 3]
    total = ahead.gillespie.summary(names[1:], total="time")["mean"]
    np.testing.assert_allclose(total, means[1, 1:])
    assert (ds.gillespie.filtered("all_seen")["mean"] > 0).all()


@pytest.mark.filterwarnings("ignore:this (fit|run) cannot be trusted")
def test_the_bands_of_a_total_are_those_of_each_particle_s_sum():
    model = gd.Model(**AGED.to_dict() | {"definitions": {"everyone": "sum(X)"}})
    options = {"particles": 30, "seed": 1, "record": ["everyone"]}
    filters = gd.Filter(model, SEEN, replicates=3, sweep={"k": [1, 2, 3]}, **options).run()
    posterior = gd.Fit(gd.Filter(model, SEEN, **options), {"k": "uniform(1, 3)"}, draws=60).run()
    for ds in (filters, filters.isel(k=1, replicate=[2, 0], time=[0, 2]), posterior):
        total, named = ds.gillespie.filtered("X", total="age"), ds.gillespie.filtered("everyone")
        xr.testing.assert_equal(total.drop_vars("name"), named.drop_vars("name"))
    seen, by_age = posterior.gillespie.filtered(total=True), posterior.gillespie.filtered()
    np.testing.assert_array_equal(seen["observed"].sel(name="seen"), [2, np.nan, 7])
    np.testing.assert_allclose(seen["mean"].sel(name="seen"), by_age["mean"].sum("name"))
    states = posterior.gillespie.states()
    ahead = gd.Ensemble(model, start=states, times=[4, 5], record=["seen"]).run()
    assert len(posterior.gillespie.plot(total=True, forecast=ahead).axes) == 1


def test_a_posterior_s_bands_pool_its_draws_and_end_in_its_states(posterior):
    bands = posterior.gillespie.filtered("I", draws=400).sel(name="I")
    pairs = zip(posterior.beta.values.ravel(), posterior.gamma.values.ravel(), strict=True)
    exact = np.mean([exact_filter(*pair)[1] for pair in pairs], axis=0)
    # An ill count spreads by under 2, and a filter's particles count for at least 20.
    np.testing.assert_allclose(bands["mean"], exact, atol=4.5 * 2 / np.sqrt(400 * 20))
    last = posterior.gillespie.states().counts.sel(species="I").to_numpy()
    for level, value in zip(bands["quantile"].values, bands.quantiles[-1].values, strict=True):
        error = 4.5 * np.sqrt(level * (1 - level) / len(last))
        assert (last < value).mean() - error < level < (last <= value).mean() + error
    (ax,) = posterior.gillespie.plot(draws=5).axes
    np.testing.assert_array_equal(dots(ax, "o")[0], DATA)


def test_pairs_and_summaries_of_a_posterior(posterior):
    summary = posterior.gillespie.summary(quantiles=0.5)
    assert summary.quantiles.sel(name="gamma") == posterior.gamma.median()
    assert summary.trusted == "yes"
    beta, pair, _ = posterior.gillespie.plot_pairs().axes
    prior, first, _ = (patch.get_data() for patch in beta.patches)
    np.testing.assert_allclose(prior.values, np.diff(prior.edges) / 5.5, atol=1e-4)
    assert first.values.sum() == pytest.approx(1)
    np.testing.assert_array_equal(dots(pair, ".")[2][:, 1], posterior.gamma[1])
    with pytest.raises(InputError, match=r"not fitted.*beta"):
        posterior.gillespie.summary("bet")
    for method in ("summary", "plot", "states"):  # as of a store with no finished chain
        with pytest.raises(InputError, match="resume"):
            getattr(posterior.isel(chain=[]).gillespie, method)()


def test_selections_keep_their_labels_or_are_refused(posterior, surface):
    legend = posterior.sel(chain=1).gillespie.plot_pairs("beta").legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["prior", "chain 1"]
    assert "highest" not in repr(surface.sel(k=0.01).gillespie)  # where every filter failed
    with pytest.raises(InputError, match="unstack"):
        posterior.stack(sample=["chain", "draw"]).gillespie.summary()
    with pytest.raises(gd.Error, match="take recorded names"):
        surface.gillespie.filtered(surface.log_likelihood)


def test_fitted_arrays_are_shown_by_element():
    filters = gd.Filter(AGED, SEEN, particles=60, seed=1)
    posterior = gd.Fit(filters, {"w": "uniform(0.5, 2)"}, draws=40, chains=1).run()
    assert posterior.gillespie.summary().name.values.tolist() == ["w[young]", "w[old]"]
    assert len(posterior.gillespie.plot_pairs("w[old]").axes) == 1
    assert len(posterior.gillespie.plot(["X", "seen"], draws=3).axes) == 4


def test_displays_and_figures_give_the_verdict(posterior):
    doubted = posterior.assign_attrs(trusted="no", doubts="It is <noisy>. " * 20 + "Use more.")
    assert "Use more." in repr(doubted.gillespie)
    assert "&lt;noisy&gt;" in doubted.gillespie._repr_html_()
    assert "cannot be trusted" in doubted.gillespie.plot_pairs().get_supxlabel()


def test_what_only_ensembles_have_is_refused(posterior, surface):
    for results, kind in ((posterior, "posterior"), (surface, "filter")):
        with pytest.raises(gd.Error, match=rf"a {kind} has no extinction\(\).*start="):
            results.gillespie.extinction()
        with pytest.raises(gd.Error, match="no paths of 'I'"):
            results.gillespie["I"]


def test_results_can_be_pickled_with_the_accessor_that_they_keep(posterior, surface):
    for results in (posterior, surface, gd.Ensemble(MODEL, times=[1], replicates=2).run()):
        shown = repr(results.gillespie)
        assert repr(pickle.loads(pickle.dumps(results)).gillespie) == shown


@pytest.mark.filterwarnings("ignore")  # ArviZ's own
def test_arviz_takes_a_posterior_as_it_is(posterior):
    arviz = pytest.importorskip("arviz")
    assert list(arviz.summary(posterior).index) == ["beta", "gamma"]
    assert arviz.rhat(posterior)["beta"] < 1.05


@pytest.mark.parametrize("kind", ["posterior", "surface"])
def test_a_result_saves_as_netcdf(kind, request, tmp_path):
    result = request.getfixturevalue(kind)
    result.to_netcdf(tmp_path / "copy.nc")
    copy = xr.load_dataset(tmp_path / "copy.nc")
    xr.testing.assert_equal(copy.gillespie.summary(), result.gillespie.summary())
