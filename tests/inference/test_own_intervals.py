"""Filters and fits of observations that each have their own intervals."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.engines.compiled import queues

pytestmark = pytest.mark.filterwarnings("ignore:this fi(t|lter) cannot be trusted")

METHODS = [{"method": method} for method in ("direct", "rejection", "nodes", "tau")]
METHODS += [{"method": "binomial", "dt": 0.5}]

STREAMS = gd.Model(
    species={"R": 0},
    parameters={"rate": 1.5, "tested": 1},
    reactions={"onset": "0 -> R @ rate"},
    observations={
        "cases": "poisson(0.8 * onset + 0.2)",
        "deaths": "poisson(0.5 * onset + 0.1)",
        "positive": "binomial(tested, (R + 1) / (R + 40))",
    },
)
CASES = dict(enumerate([1, 2, 0, 1, 3, 1, 0, 2, 1, 1, 0, 2, 3, 1], 1))
DEATHS = {7: 4, 14: 8}
TESTED = {4: 20, 10: 35}
POSITIVE = {4: 3, 10: 9}
THREE = pd.DataFrame({"cases": CASES, "deaths": DEATHS, "positive": POSITIVE, "tested": TESTED})
THREE = THREE.rename_axis("time")

# One tick falls in each day, so the firings of an interval are its length in days.
CLOCK = gd.Model(
    axes={"town": ["a", "b"], "day": 7},
    species={"days": 0},
    parameters={"weight[day]": [1, 2, 3, 4, 5, 6, 7], "tested[town]": 1},
    events={"tick": {"every": 1, "first": 0.5, "set": {"days": "days + 1"}}},
    observations={
        "ticks[town]": "poisson(tick)",
        "week": {"law": "poisson(tick * weight[floor(time) % 7])", "over": 7},
        "level": "poisson(days)",
        "positive[town]": "binomial(tested[town], 0.25)",
    },
)


def by_hand(death_days=7):
    """The likelihood of THREE, summed over R and the onsets that the next deaths will count."""
    numbers = np.arange(70)
    chances = np.zeros((70, 70))
    chances[0, 0] = 1
    for day, cases in CASES.items():
        if (day + death_days - 1) % 7 == 0:
            chances = np.outer(chances.sum(axis=1), numbers == 0)
        before, chances = chances, np.zeros_like(chances)
        for new in range(15):
            weight = stats.poisson.pmf(new, 1.5) * stats.poisson.pmf(cases, 0.8 * new + 0.2)
            chances[new:, new:] += weight * before[: 70 - new, : 70 - new]
        if day in DEATHS:
            chances *= stats.poisson.pmf(DEATHS[day], 0.5 * numbers + 0.1)
        if day in POSITIVE:
            share = (numbers + 1) / (numbers + 40)
            chances *= stats.binom.pmf(POSITIVE[day], TESTED[day], share)[:, None]
    return chances.sum()


def errors(values, mean):
    return float(abs(values.mean() - mean) / values.std() * np.sqrt(values.size))


def frame(**columns):
    return pd.DataFrame(columns).sort_index().rename_axis("time")


def log_likelihood(model, data, engine="numpy", **options):
    filters = gd.Filter(model, data, particles=2, seed=1, **options)
    return filters.run(engine=engine, workers=1).log_likelihood.item()


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_three_streams_have_the_likelihood_of_a_sum_by_hand(options):
    filters = gd.Filter(STREAMS, THREE, particles=100, replicates=300, seed=1, record=[], **options)
    likelihoods = np.exp(filters.run(workers=1).log_likelihood)
    assert errors(likelihoods, by_hand()) < 4.5
    assert errors(likelihoods, by_hand(death_days=6)) > 4.5


@pytest.mark.parametrize("options", [METHODS[0], METHODS[-1]], ids=str)
def test_the_engines_agree(options):
    data = THREE.astype(object).drop([8, 9])
    data.loc[3, "cases"] = "<3"
    filters = gd.Filter(
        STREAMS, data, particles=9, seed=2, gaps="counted", record=["onset"], t_start=-2, **options
    )
    xr.testing.assert_identical(filters.run(engine="numpy"), filters.run(engine="compiled"))


def test_threads_and_a_growing_queue_change_no_number(monkeypatch):
    model = gd.Model(
        species={"E": 0, "I": 0},
        reactions={"infect": "0 -> E @ 9", "onset": "E -> I after gamma(shape=2, mean=2)"},
        observations={"cases": {"law": "poisson(onset + 1)", "over": 2.5}},
    )
    data = frame(cases={3: 11, 4: 17, 9: 25})
    filters = gd.Filter(model, data, particles=800, seed=3, record=["onset"])
    alone = filters.run(workers=1)
    monkeypatch.setattr(queues, "_FIRST_CAPACITY", 2)
    xr.testing.assert_identical(alone, filters.run(workers=3))


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_windows_overlap_and_begin_between_rows(options):
    week = {8: 15, 9: 20, 10: 30, 22: 12}
    data = frame(week=week, level={3: 2})
    ds = gd.Filter(CLOCK, data, particles=2, record=["tick"], **options).run(workers=1)
    expected = stats.poisson.logpmf([*week.values(), 2], [14, 21, 28, 14, 3]).sum()
    assert ds.log_likelihood.item() == pytest.approx(expected)
    assert ds.time.values.tolist() == [3, 8, 9, 10, 22]
    assert ds.filtered_mean.sel(name="tick").values.ravel().tolist() == [3, 5, 1, 1, 12]


def test_the_beginning_of_a_window_may_cut_a_step(engine):
    found = log_likelihood(CLOCK, frame(week={9: 20}), engine, method="binomial", dt=3)
    assert found == pytest.approx(stats.poisson.logpmf(20, 21))


def test_a_limit_stands_for_the_counts_below_it(engine):
    data = frame(level={2: "<5", 4: "7", 900: "< 3"})
    expected = stats.poisson.logcdf(4, 2) + stats.poisson.logpmf(7, 4)
    expected += np.logaddexp.reduce(stats.poisson.logpmf([0, 1, 2], 900))
    assert log_likelihood(CLOCK, data, engine) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"method": "binomial", "dt": 0.1}], ids=str)
def test_a_parameter_may_be_a_column(engine, options):
    data = pd.DataFrame(
        {"time": [0, 0.3, 0.3, 0.77], "town": [*"aaba"], "tested": [5, 9, 20, 12]}
    ).assign(positive=[1, 2, 6, 0])
    expected = stats.binom.logpmf(data.positive, data.tested, 0.25).sum()
    assert log_likelihood(CLOCK, data, engine, **options) == pytest.approx(expected)
    only_a = log_likelihood(CLOCK, data[data.town == "a"], engine, **options)
    assert only_a == pytest.approx(expected - stats.binom.logpmf(6, 20, 0.25))
    with pytest.raises(gd.Error, match="tested is a column of the data"):
        gd.Filter(CLOCK, data, parameters={"tested[a]": 3})


@pytest.mark.parametrize("name", ["tested", "tested[a]"])
def test_no_value_is_tried_for_a_parameter_that_is_a_column(name):
    data = pd.DataFrame({"time": [1, 1], "town": [*"ab"], "tested": [5, 9], "positive": [1, 2]})
    with_column = gd.Filter(CLOCK, data, seed=1)
    without_column = gd.Filter(CLOCK, data.drop(columns="tested"), seed=1)
    priors = {name: "poisson(10)"}
    with pytest.raises(gd.Error, match="tested is a column of the data"):
        with_column.log_likelihood({name: 3})
    with pytest.raises(gd.Error, match="tested is a column of the data"):
        gd.Fit(with_column, priors)
    with pytest.raises(gd.Error, match="part 1: tested is a column of the data"):
        gd.Fit([without_column, with_column], priors)
    gd.Fit(without_column, priors)


@pytest.mark.parametrize(
    ("cells", "options", "values", "means"),
    [
        ({4: 5, 5: 1, 6: 2, 9: 4}, {"gaps": "counted", "t_start": 3}, [5, 1, 2, 4], [1, 1, 1, 3]),
        ({7: 6, 14: 8, 28: 9}, {"gaps": "unobserved"}, [6, 8, 9], [7, 7, 7]),
        ({60: None, 64: 8, 67: 5, 72: 1}, {"gaps": "unobserved"}, [8, 5, 1], [4, 3, 5]),
        ({2: 1, 3: 2, 6: 1}, {"gaps": "zero"}, [0, 1, 2, 0, 0, 1], 1),
        ({7: 1, 14: "-", 21: 3}, {"gaps": "zero"}, [1, 0, 3], 7),
        ({1: 4, 2: 6, 3: -3, 4: 5}, {"gaps": "unobserved"}, [4, 6, 5], 1),
    ],
    ids=["weekend", "absent week", "burn-in", "no zero rows", "dash", "correction"],
)
def test_the_reading_decides_the_likelihood(cells, options, values, means, engine):
    beside = {} if None in cells.values() or options["gaps"] == "zero" else {"level": {5.25: 4}}
    data = frame(**{"ticks[a]": pd.Series(cells, dtype=object)}, **beside)
    expected = stats.poisson.logpmf(values, means).sum()
    if beside:
        expected += stats.poisson.logpmf(4, 5 - options.get("t_start", 0))
    assert log_likelihood(CLOCK, data, engine, **options) == pytest.approx(expected)


def test_running_totals_give_the_rate_of_their_differences():
    totals = dict(enumerate([4, 10, 15, 18, 25, 30, 34, 40, 45, 50], 1))
    data = gd.Data(frame(cases=totals), cumulative=["cases"])
    filters = gd.Filter(STREAMS, data, particles=30, seed=1)
    rate = gd.Fit(filters, {"rate": "uniform(0, 40)"}, draws=60, chains=1).run(workers=1).rate
    assert abs(rate.mean() - (5 - 0.2) / 0.8) < 2 * rate.std()


def test_bands_and_totals_cover_each_elements_own_intervals():
    data = frame(**{"ticks[a]": {7: 6, 14: "<9"}, "ticks[b]": dict.fromkeys(range(1, 15), 1)})
    ds = gd.Filter(CLOCK, data, particles=2000, seed=1, record=["week"]).run(workers=1)
    bands = ds.gillespie.filtered().squeeze()
    weekly = bands["mean"].sel(name="ticks[a]")
    assert weekly[:6].isnull().all()
    assert (abs(weekly[6:] - 7) < 4.5 * np.sqrt(7 / 2000)).all()
    assert bands["mean"].sel(name="week").notnull().values.tolist() == [False] * 6 + [True] * 8
    assert bands.observed_over.sel(time=7, name=["ticks[a]", "ticks[b]"]).values.tolist() == [7, 1]
    limited = bands.sel(time=14, name="ticks[a]")
    assert np.isnan(limited.observed)
    assert limited.observed_below == 9
    total = ds.gillespie.filtered("ticks", total="town").squeeze()
    assert abs(total["mean"].sel(time=7) - 8) < 4.5 * np.sqrt(8 / 2000)
    assert total.observed.dropna("time").values.tolist() == [7]
    markers = [line.get_marker() for ax in ds.gillespie.plot("ticks").axes for line in ax.lines]
    assert "v" in markers


def test_a_fit_is_stored_and_forecast_with_each_streams_own_step(tmp_path):
    def fit(data=THREE, **options):
        filters = gd.Filter(STREAMS, data, particles=20, seed=1, **options)
        return gd.Fit(filters, {"rate": "uniform(0.5, 4)"}, draws=24, chains=1)

    fit().run(store := tmp_path / "fit.zarr", workers=1)
    posterior = gd.open(store)
    assert posterior.gillespie.filtered("deaths", draws=5)["mean"].sel(time=14).notnull()

    def forecast(step):
        times = range(14 + step, 36, step)
        states = posterior.gillespie.states()
        return gd.Ensemble(STREAMS, start=states, times=times, record=["cases", "deaths"]).run()

    posterior.gillespie.plot("deaths", forecast=forecast(7), draws=5)
    posterior.gillespie.plot("cases", forecast=forecast(1), draws=5)
    with pytest.raises(gd.Error, match="deaths counts firings over steps of 7 .* 'over: 7'"):
        posterior.gillespie.plot("deaths", forecast=forecast(1), draws=5)


def test_a_store_keeps_its_intervals_and_refuses_others(tmp_path):
    data = frame(
        **{"ticks[a]": {1: 1, 2: "<2", 3: 0, 6: 2}, "level": dict.fromkeys(range(1, 7), 3)}
    )

    def filters(gaps, replicates):
        return gd.Filter(CLOCK, data, particles=3, seed=1, gaps=gaps, replicates=replicates)

    filters("counted", 1).run(store := tmp_path / "filter.zarr", workers=1)
    extended = filters("counted", 2).run(store, workers=1)
    xr.testing.assert_equal(extended, filters("counted", 2).run(workers=1))
    assert gd.verify(store).faults == ()
    with pytest.raises(gd.Error, match="the intervals that the data's values cover"):
        filters("unobserved", 2).run(store, workers=1)
