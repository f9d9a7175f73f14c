"""Predicted and smoothed bands and whole paths, against the master equation."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exact_histories import COUNTS, ILL, errors_of, exact, law_of, normalised, pit_bounds
from master_equation import DATA, MODEL
from scipy import special, stats

import gillespie_dask as gd
from gillespie_dask.errors import InputError
from gillespie_dask.inference.results.histories import predicting, smoothing
from gillespie_dask.inference.results.histories.ancestry import Ancestry
from gillespie_dask.inference.results.histories.pools import Pool

pytestmark = pytest.mark.filterwarnings("ignore:this filter cannot be trusted")

LEVELS = np.linspace(0.02, 0.98, 25)
CENSORED = DATA.assign(ill=[2, 5, np.nan, "<4", 0, 1])
METHODS = [{"method": method} for method in ("direct", "rejection", "nodes", "tau")]
METHODS += [{"method": "binomial", "dt": 0.005}]
# Resampling makes particles alike, so that they are worth fewer than there are.
WORTH = 1 / 4

WANDERING = gd.Model(
    species={"X": 10},
    parameters={"level": 0.0},
    definitions={"inflow": "5 * exp(level)"},
    reactions={"arrive": "0 -> X @ inflow", "leave": "X -> 0 @ 0.5 * X"},
    events={"wander": {"every": 1, "set": {"level": "normal(0.8 * level, 0.3)"}}},
    observations={"seen": "poisson(arrive + 0.1)"},
)


def reports_of(model, length, seed=1):
    ds = gd.Ensemble(model, times=range(1, length + 1), replicates=1, seed=seed, record=["seen"])
    return pd.DataFrame({"time": range(1, length + 1), "seen": ds.run().reports.values.ravel()})


def note_of(figure):
    return figure.get_supxlabel().replace("\n", " ")


@pytest.fixture(scope="module")
def filters():
    return gd.Filter(MODEL, DATA, particles=300, replicates=2, seed=1).run()


@pytest.fixture(scope="module")
def posterior():
    likelihood = gd.Filter(MODEL, DATA, particles=100, seed=1)
    return gd.Fit(likelihood, {"gamma": "uniform(0.05, 2.5)"}, draws=200).run()


@pytest.fixture(scope="module")
def on_a_grid():
    return [exact(gamma=gamma) for gamma in np.linspace(0.05, 2.5, 121)[1::2]]


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_a_filter_s_bands_and_pit_are_those_of_the_master_equation(options):
    particles = 1000 if "dt" in options else 8000
    ds = gd.Filter(MODEL, CENSORED, particles=particles, seed=1, **options).run()
    truth = exact(seen=CENSORED.ill)
    predicted = ds.gillespie.predicted(["I", "ill"], quantiles=LEVELS)
    smoothed = ds.gillespie.smoothed(["I", "ill"], quantiles=LEVELS)
    for name in ("I", "ill"):
        law = law_of(name, truth.predicted)
        assert errors_of(predicted.sel(name=name), law, WORTH * particles) < 4.5
        of_name = smoothed.sel(name=name)
        assert errors_of(of_name, law_of(name, truth.smoothed), of_name.ancestors / 2) < 4.5
    assert errors_of(predicted.sel(name="I"), law_of("I", truth.smoothed), WORTH * particles) > 10
    reports = predicted.sel(name="ill")
    bounds = pit_bounds(law_of("ill", truth.predicted), CENSORED.ill)
    tolerance = 4.5 * 0.5 / np.sqrt(WORTH * particles)
    np.testing.assert_allclose([reports.pit_lower, reports.pit_upper], bounds, atol=tolerance)
    assert reports.pit.isnull().values.tolist() == [False, False, True, False, False, False]
    assert predicted.pit.sel(name="I").isnull().all()


@pytest.mark.slow
def test_pit_is_uniform_for_small_and_censored_counts_only_under_the_right_model():
    data = reports_of(WANDERING, 1500).astype({"seen": object})
    data.loc[data.seen < 3, "seen"] = "<3"

    def results(model):
        ds = gd.Filter(model, data, particles=200, seed=1, record=[]).run()
        pit = ds.gillespie.predicted().pit.values.ravel()
        return stats.kstest(pit, "uniform").pvalue, repr(ds.gillespie)

    p_value, shown = results(WANDERING)
    assert p_value > 1e-3
    assert "Of 1,500 values, the 50% bands cover" in shown
    assert "missed a mode" not in shown
    too_many = {"observations": {"seen": "poisson(1.6 * arrive + 0.1)"}}
    p_value, _ = results(gd.Model(**WANDERING.to_dict() | too_many))
    assert p_value < 1e-6


def test_the_random_point_of_pit_is_new_for_other_data():
    def place(later):
        data = DATA[:2].assign(ill=[0, later])
        first = (
            gd.Filter(MODEL, data, particles=50, seed=1).run().gillespie.predicted().isel(time=0)
        )
        return first.pit.item()

    assert len({place(later) for later in range(3)}) == 3


def test_a_posterior_s_bands_are_those_of_the_master_equation(posterior, on_a_grid):
    terms = np.array([truth.terms for truth in on_a_grid])
    likelihoods = terms.prod(axis=1)
    size = WORTH * 400  # in draws, each of which has many particles
    smoothed = np.einsum("g,gts->ts", normalised(likelihoods), [t.smoothed for t in on_a_grid])
    bands = posterior.gillespie.smoothed("I", quantiles=LEVELS, draws=400).sel(name="I")
    assert errors_of(bands, law_of("I", smoothed), 400) < 4.5

    without_own = normalised(likelihoods / terms.T)
    predicted = np.einsum("tg,gts->ts", without_own, [t.predicted for t in on_a_grid])
    bands = posterior.gillespie.predicted(quantiles=LEVELS, draws=400).sel(name="ill")
    assert (bands.left_out == 1).all()
    assert errors_of(bands, law_of("ill", predicted), 400) < 4.5
    bounds = pit_bounds(law_of("ill", predicted), DATA.ill)
    # The bounds differ between the draws with a deviation of at most 0.2.
    np.testing.assert_allclose([bands.pit_lower, bands.pit_upper], bounds, atol=0.9 / size**0.5)


TOWNS = gd.Model(
    axes={"town": ["a", "b", "c"]},
    species={"S[town]": 7, "I[town]": 1},
    parameters={"gamma[town]": 0.5},
    definitions={"spread": "(I[a] - I[b]) ^ 2"},
    reactions={
        "infect[town]": "S[town] -> I[town] @ 2 * S[town] * I[town] / 8",
        "recover[town]": "I[town] -> 0 @ gamma[town] * I[town]",
    },
    observations={"ill[town]": "poisson(I[town] + 0.1)", "all_ill": "poisson(sum(I) + 0.3)"},
)
_WRITTEN = TOWNS.to_dict()
_WRITTEN["definitions"] |= {"everyone": "sum(I)", "weighted": "gamma[a] * everyone + time"}
_WRITTEN["reactions"]["visit[town]"] = "S[town] -> I[town] @ 1e-12 * everyone * S[town]"
COUPLED = gd.Model(**_WRITTEN)  # by so little that the answers are those of separate towns
SEEN = {"a": DATA.ill, "b": [1, 0, 4, 6, np.nan, 2], "c": [0, 0, 0, 1, 0, 0]}
BY_TOWN = DATA[["time"]].assign(**{f"ill[{town}]": seen for town, seen in SEEN.items()})


def law_of_sum(laws):
    total = laws[0]
    for law in laws[1:]:
        total = np.array(
            [np.convolve(*pair)[: law.shape[1]] for pair in zip(total, law, strict=True)]
        )
    return total


def test_a_panel_s_bands_totals_and_crossings_are_those_of_the_master_equation():
    ds = gd.Filter(TOWNS, BY_TOWN, particles=4000, seed=1).run()
    assert "block_log_likelihood" in ds
    truths = {town: exact(seen=seen) for town, seen in SEEN.items()}
    for kind in ("predicted", "smoothed"):
        bands_of = getattr(ds.gillespie, kind)
        bands = bands_of(["I", "ill", "all_ill", "spread"], quantiles=LEVELS)
        totals = bands_of(["I", "ill"], total="town", quantiles=LEVELS)
        laws = {
            f"{name}[{town}]": law_of(name, getattr(truth, kind))
            for name in ("I", "ill")
            for town, truth in truths.items()
        }
        laws |= {name: law_of_sum([laws[f"{name}[{t}]"] for t in SEEN]) for name in ("I", "ill")}
        laws["all_ill"] = laws["ill"]
        for name, law in laws.items():
            of_name = (totals if name in totals.name else bands).sel(name=name)
            size = of_name.ancestors / 2 if kind == "smoothed" else WORTH * 4000
            assert errors_of(of_name, law, size) < 4.5, (kind, name)
        squares = np.subtract.outer(COUNTS, COUNTS) ** 2
        spread = np.einsum("ta,tb,ab->t", laws["I[a]"], laws["I[b]"], squares)
        # Such a square has a deviation of at most 8.
        np.testing.assert_allclose(
            bands["mean"].sel(name="spread"), spread, atol=4.5 * 8 / 1000**0.5
        )
    bounds = pit_bounds(law_of("ill", truths["b"].predicted), SEEN["b"])
    found = ds.gillespie.predicted().sel(name="ill[b]")
    np.testing.assert_allclose([found.pit_lower, found.pit_upper], bounds, atol=2.25 / 1000**0.5)


def test_blocks_have_histories_of_their_own_from_which_crossings_are_worked_out():
    ds = gd.Filter(COUPLED, BY_TOWN, particles=2000, seed=1, blocks="town").run()
    truths = [exact(seen=seen) for seen in SEEN.values()]
    for kind in ("predicted", "smoothed"):
        bands = getattr(ds.gillespie, kind)(["I", "everyone"], quantiles=LEVELS)
        laws = [law_of("I", getattr(truth, kind)) for truth in truths]
        for name, law in zip(bands.name.values, [*laws, law_of_sum(laws)], strict=True):
            of_name = bands.sel(name=name)
            size = of_name.ancestors / 2 if kind == "smoothed" else WORTH * 2000
            assert errors_of(of_name, law, size) < 4.5, (kind, name)
    paths = ds.gillespie.paths(["I", "weighted"], replicates=5, filters=1)
    expected = 0.5 * paths.gillespie.total("I") + paths.time
    np.testing.assert_array_equal(paths.gillespie["weighted"], expected)
    assert "blocks = town" in note_of(paths.gillespie.plot("weighted"))
    rerun = ds.drop_vars("pit_lower").gillespie.predicted()
    xr.testing.assert_allclose(ds.drop_encoding().gillespie.predicted(), rerun)

    # These are the terms that a posterior's predictions take out.
    pool = predicting.Pool.of_filters(ds, None)
    choice = predicting.Choice.of(pool.filters, ["ill", "everyone"], False)
    terms = predicting._predictions(pool, choice, (), np.zeros((1, 0)))[0].log_terms
    np.testing.assert_array_equal(terms[..., :-1], ds.block_log_likelihood_terms)
    np.testing.assert_array_equal(terms[..., -1], ds.log_likelihood_terms)


@pytest.mark.filterwarnings("ignore")  # ArviZ's own
@pytest.mark.parametrize("blocks", [None, "town"])
@pytest.mark.slow
def test_fitted_towns_have_paths_that_end_in_their_states_and_terms_by_town(blocks):
    model = COUPLED if blocks else TOWNS
    likelihood = gd.Filter(model, BY_TOWN, particles=50, seed=1, blocks=blocks)
    fit = gd.Fit(likelihood, {"gamma": "uniform(0.05, 2.5)"}, draws=40, chains=1).run()
    paths = fit.gillespie.paths(["S", "I", "spread"])
    np.testing.assert_array_equal(paths.counts.isel(time=-1), fit.gillespie.states().counts)
    ill = paths.gillespie["I"]
    np.testing.assert_array_equal(paths.gillespie["spread"], (ill[..., 0] - ill[..., 1]) ** 2)
    assert "Of 16 values" in repr(fit.gillespie)
    pytest.importorskip("arviz")
    for by_unit, count in ((True, 16), (False, 6)):
        terms = fit.gillespie.to_arviz(by_unit=by_unit)["log_likelihood"]["data"]
        assert terms.sizes["term"] == count
        np.testing.assert_allclose(terms.sum("term"), fit.log_likelihood)


@pytest.mark.slow
def test_a_parameter_that_only_one_datum_informs_does_not_predict_that_datum():
    model = gd.Model(species={"A": 1}, parameters={"m": 0}, observations={"y": "normal(m * A, 1)"})
    likelihood = gd.Filter(model, pd.DataFrame({"time": [1], "y": [0.6]}), particles=1, seed=1)
    fit = gd.Fit(likelihood, {"m": "normal(0, 0.7)"}, draws=300).run()
    mean = fit.gillespie.predicted(draws=600)["mean"].item()
    # The prior predicts 0, and the posterior 0.2. A report has a deviation of 1.2.
    assert abs(mean) < 4.5 * 1.2 / np.sqrt(600 * 0.8)
    weights, powers = predicting._weights_without(np.array([[0, 0]] * 19 + [[-1, -30]]))
    assert powers[0] == 1 > powers[1]
    assert weights[-1, 0] == pytest.approx(np.e / (19 + np.e))
    assert 1 / (weights[:, 1] ** 2).sum() >= 4


@pytest.mark.slow
def test_paths_have_the_exact_joint_law_and_an_ensemble_s_analyses():
    ds = gd.Filter(MODEL, DATA, particles=2000, seed=1).run()
    paths = ds.gillespie.paths(["S", "I", "recover", "ill"], replicates=2000, filters=20)
    ill = paths.gillespie["I"].to_numpy()
    products = ill[:, :-1] * ill[:, 1:]
    expected = np.einsum("tab,a,b->t", exact().pairs, ILL, ILL)
    errors = products.std(axis=0) / np.sqrt(paths.ancestors[:-1])
    assert (abs(products.mean(axis=0) - expected) < 4.5 * errors).all()
    people = paths.gillespie["S"] + paths.gillespie["I"]
    assert (people + paths.gillespie["recover"].cumsum("time") == 8).all()
    assert paths.gillespie.summary("recover", total="time")["replicates"] == 2000
    assert paths.gillespie.extinction("I").probability[-1] == (ill[:, -1] == 0).mean()
    assert "times of its data" in paths.gillespie.first_passage("I", at_least=5).attrs["bound"]
    assert len(paths.gillespie.plot().axes[0].lines) > 2
    with pytest.raises(InputError, match="name the species"):
        paths.gillespie.extinction()
    with pytest.raises(InputError, match="of their filter or fit"):
        paths.gillespie.states()


def test_a_posterior_has_a_path_for_each_draw_which_ends_in_its_state(posterior):
    paths = posterior.gillespie.paths()
    states = posterior.gillespie.states()
    assert paths.sizes["replicate"] == 400
    np.testing.assert_array_equal(paths.counts.isel(time=-1), states.counts)
    np.testing.assert_array_equal(paths.gamma, states.gamma)
    of_draws = posterior.gamma.sel(chain=paths.chain, draw=paths.draw)
    np.testing.assert_array_equal(paths.gamma, of_draws)
    few = posterior.sel(chain=1).gillespie.paths("I", draws=3)
    assert few.chain.values.tolist() == [1, 1, 1]


def test_definitions_and_changing_parameters_keep_to_their_own_history():
    ds = gd.Filter(WANDERING, reports_of(WANDERING, 12), particles=100, seed=1).run()
    paths = ds.gillespie.paths(["level", "inflow"], replicates=5).gillespie
    np.testing.assert_allclose(paths["inflow"], 5 * np.exp(paths["level"]))
    assert len(np.unique(paths["level"])) == 5 * 12
    smoothed = ds.gillespie.smoothed("level", filters=1)
    filtered = ds.gillespie.filtered("level")
    xr.testing.assert_equal(smoothed.quantiles[-1], filtered.quantiles[-1])


def test_both_engines_give_the_same_predictions_and_histories():
    ds = gd.Filter(WANDERING, reports_of(WANDERING, 5), particles=20, seed=1).run()
    names = ["X", "level", "arrive", "seen"]
    by_engine = [
        (predicting.predicted(pool, names, False, LEVELS), smoothing.paths(pool, names, 9, 2))
        for pool in (Pool.of_filters(ds, None)._replace(engine=e) for e in ("numpy", "compiled"))
    ]
    for one, other in zip(*by_engine, strict=True):
        xr.testing.assert_allclose(one, other, rtol=1e-12)


def test_the_predictions_that_a_result_holds_are_those_of_a_new_run(engine):
    for model, data in ((MODEL, CENSORED), (TOWNS, BY_TOWN)):
        ds = gd.Filter(model, data, particles=30, replicates=2, seed=1).run(engine=engine)
        held = ds.drop_encoding().gillespie.predicted("ill")  # which cannot run it again
        xr.testing.assert_allclose(held, ds.drop_vars("pit_lower").gillespie.predicted("ill"))


@pytest.mark.slow
def test_further_filters_mend_early_times_and_few_ancestors_are_told():
    ds = gd.Filter(WANDERING, reports_of(WANDERING, 40), particles=40, seed=1).run()
    alone = ds.gillespie.smoothed("level", filters=1)
    assert alone.ancestors[0] < 3
    assert "few ancestors" in alone.few_ancestors
    assert "few ancestors" in note_of(ds.gillespie.plot("level", filters=1))
    assert "few ancestors" in note_of(ds.gillespie.paths(filters=1).gillespie.plot())
    pooled = ds.gillespie.smoothed("level")
    assert pooled.source == "100 filters of 40 particles"
    assert pooled.ancestors.min() > 90
    assert "few_ancestors" not in pooled.attrs


def test_copies_of_a_draw_count_as_the_same_ancestors(posterior):
    one = posterior.isel(chain=[0], draw=[0])
    copies = posterior.isel(chain=[0], draw=[0, 0, 0]).assign_coords(draw=[0, 1, 2])
    xr.testing.assert_allclose(*(fit.gillespie.smoothed("I").ancestors for fit in (one, copies)))


def test_the_pruned_tree_has_the_very_histories_of_the_whole():
    random = np.random.default_rng(1)
    units, particles = 3, 7
    ancestry = Ancestry()
    whole = np.zeros((units, particles, 0))
    for _ in range(200):
        values = random.normal(size=(units, particles, 1))
        offspring = random.multinomial(particles, np.full(particles, 1 / particles), units)
        ancestry.grow(values, offspring)
        whole = np.concatenate([whole, values], axis=-1)
        for of_unit, counts in zip(whole, offspring, strict=True):
            of_unit[counts == 0] = of_unit.repeat((counts - 1).clip(min=0), axis=0)
    lineages = ancestry.lineages(np.array([5, 0, 2]), key=0)
    for step, nodes in lineages.backwards():
        np.testing.assert_array_equal(lineages.values[nodes, 0], whole[:, [5, 0, 2], step])
    assert len(lineages.values) < 1.2 * 200 * units


@pytest.mark.slow
def test_memory_does_not_grow_as_particles_times_times():
    data = reports_of(WANDERING, 600)

    def peak(length):
        ds = gd.Filter(WANDERING, data[:length], particles=1000, seed=1, record=["X"]).run()
        tracemalloc.start()
        ds.gillespie.smoothed("X", filters=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    # One name's values alone would take 8,000 bytes for each further time.
    assert (peak(600) - peak(60)) / 540 < 2000


@pytest.mark.slow
def test_sweeps_and_selections_change_no_point():
    sweep = {"gamma": [0.3, 0.6], "beta": [2, 3]}
    ds = gd.Filter(MODEL, DATA, particles=200, replicates=2, seed=1, sweep=sweep).run()
    point = {"gamma": 0.6, "beta": [2], "time": [2, 5]}
    for method, options in (
        ("filtered", {"quantiles": 0.1}),
        ("predicted", {}),
        ("smoothed", {"filters": 3}),
        ("paths", {"replicates": 3}),
    ):
        of_all, of_point = (
            getattr(part.gillespie, method)("I", **options) for part in (ds, ds.sel(point))
        )
        xr.testing.assert_equal(of_all.sel(point), of_point)


def test_other_quantiles_come_from_the_same_particles(filters, posterior):
    for results, options in ((filters, {}), (posterior, {"draws": 5})):
        for kind in ("filtered", "predicted", "smoothed"):
            bands = getattr(results.gillespie, kind)
            usual = bands("ill", **options)
            other = bands("ill", quantiles=[0.5, 0.1], **options)
            xr.testing.assert_allclose(usual.sel(quantile=0.5), other.sel(quantile=0.5))
    with pytest.raises(InputError, match="from 0 to 1"):
        filters.gillespie.smoothed(quantiles=[5, 95])


def test_failed_filters_predict_up_to_their_failure_and_have_no_history():
    model = gd.Model(**MODEL.to_dict() | {"observations": {"ill": "binomial(I, 0.9)"}})
    ds = gd.Filter(model, DATA.assign(ill=[1, 2, 9, 1, 1, 1]), particles=50, seed=1).run()
    for predicted in (ds.gillespie.predicted(), ds.gillespie.predicted(quantiles=0.3)):
        assert predicted.pit_lower[2] == 1
        assert predicted["mean"].notnull().values.ravel().tolist() == [True] * 3 + [False] * 3
    smoothed = ds.gillespie.smoothed("I")
    assert smoothed["mean"].isnull().all()
    assert smoothed.failed_at == 3
    assert "red line" in note_of(ds.gillespie.plot(["ill", "I"]))
    with pytest.raises(InputError, match="no particle could explain the data at time 3"):
        ds.gillespie.paths()


def test_a_figure_says_which_bands_each_name_has(filters, posterior, monkeypatch):
    figure = filters.gillespie.plot(["I", "ill"])
    assert "ill: predicted, given the data before each time" in note_of(figure)
    assert "I: smoothed, given all the data" in note_of(figure)
    expected = filters.gillespie.smoothed("I"), filters.gillespie.predicted()
    for ax, bands in zip(figure.axes, expected, strict=True):
        np.testing.assert_array_equal(ax.lines[0].get_ydata(), bands.quantiles[:, 0, 2])
    assert "ill: filtered" in note_of(filters.gillespie.plot(kind="filtered"))
    assert "have seen the later data Of 5" in note_of(posterior.gillespie.plot(draws=5))
    monkeypatch.setattr(predicting, "_POWERS", np.array([0.5, 0]))  # no term is wholly taken out
    assert "some of the values that they predict" in note_of(posterior.gillespie.plot(draws=5))
    with pytest.raises(gd.Error, match="time= is for a fit to snapshots"):
        posterior.gillespie.plot(time=1)
    with pytest.raises(InputError, match="did you mean 'smoothed'"):
        filters.gillespie.plot(kind="smooth")


@pytest.mark.slow
def test_white_noise_does_not_run_through_the_flu_counts(examples):
    noise = gd.Model(
        species={"X": 1},
        events={"shake": {"every": 1, "set": {"X": "geometric(mean=110)"}}},
        observations={"in_bed": "poisson(X + 0.1)"},
    )
    ds = gd.Filter(noise, examples / "school/counts.csv", particles=3000, seed=1).run()
    medians = ds.gillespie.plot().axes[0].lines[0].get_ydata()
    # The median of the noise is 76, and that of 3,000 draws has a standard error of 2.
    np.testing.assert_allclose(medians, 76, atol=9)
    assert "errors come in runs" in repr(ds.gillespie)


@pytest.mark.slow
def test_a_fit_s_display_tells_of_predictions_that_miss(posterior):
    assert "Of 5 values, the 50% bands cover" in repr(posterior.gillespie)
    assert "%, from 20 draws" in repr(posterior.gillespie)
    assert "missed a mode" not in repr(posterior.gillespie)
    wave = gd.Model(
        species={"A": 1}, parameters={"f": 1}, observations={"y": "normal(A * sin(f * time), 0.3)"}
    )
    times = np.arange(1, 41)
    data = pd.DataFrame({"time": times, "y": np.sin(2.5 * times)})
    likelihood = gd.Filter(wave, data, particles=1, seed=1)
    side_mode = gd.Fit(likelihood, {"f": "normal(2.3, 0.002)"}, draws=40, chains=1).run()
    assert "miss too often" in repr(side_mode.gillespie)
    assert "missed a mode" in repr(side_mode.gillespie)


@pytest.mark.filterwarnings("ignore")  # ArviZ's own
@pytest.mark.slow
def test_the_terms_of_a_posterior_give_the_exact_score_to_arviz(posterior, on_a_grid):
    arviz = pytest.importorskip("arviz")
    tree = posterior.gillespie.to_arviz()
    log_terms = tree["log_likelihood"]["data"]
    assert log_terms.time.values.tolist() == [1, 2, 4, 5, 6]
    np.testing.assert_allclose(log_terms.sum("term"), posterior.log_likelihood)
    terms = np.array([truth.terms for truth in on_a_grid])
    likelihoods = terms.prod(axis=1)
    expected = np.log(likelihoods.sum() / (likelihoods @ (1 / terms)))[DATA.ill.notnull()]
    flat = log_terms.values.reshape(400, -1)
    tolerance = 4.5 * flat.std(axis=0) / np.sqrt(WORTH * 400)
    assert (abs(np.log(400) - special.logsumexp(-flat, axis=0) - expected) < tolerance).all()
    loo = arviz.loo(tree, pointwise=True)
    by_term = loo.loo_i if hasattr(loo, "loo_i") else loo.elpd_i  # its name from ArviZ 1.0
    assert (abs(by_term.values - expected) < tolerance).all()
