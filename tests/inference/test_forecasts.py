"""Scores against values worked by hand, for data in every form, and a hub's file."""

import datetime
import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy import integrate, stats

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError

LEVELS = [0.01, 0.025, *np.arange(5, 100, 5) / 100, 0.975, 0.99]
MODEL = gd.Model(
    calendar="2024-01-06",
    axes={"state": ["Alabama", "Ohio"]},
    species={"I[state]": 40},
    parameters={"rate": 0.03},
    reactions={"admit[state]": "I[state] -> @ rate * I[state]"},
    observations={
        "cases[state]": "poisson(admit[state])",
        "deaths": {"law": "poisson(0.5 * sum(admit))", "over": 7},
        "level": "normal(sum(I), 3)",
    },
    record=["I", "admit", "cases", "deaths", "level"],
)
SATURDAYS = ["2024-01-13", "2024-01-20", "2024-01-27"]
SEEN = pd.DataFrame(
    {
        "date": np.repeat(SATURDAYS, 2),
        "state": ["Alabama", "Ohio"] * 3,
        "cases": [8, 30, 5, None, 0, 6],
    }
)
TABLE = SEEN["cases"].to_numpy(float).reshape(3, 2)


def run(store=None, times=(7, 14, 21), replicates=30, **options):
    ensemble = gd.Ensemble(MODEL, times=times, replicates=replicates, seed=1, **options)
    return ensemble.run(store, workers=1)


@pytest.fixture(scope="module")
def weekly():
    return run()


def crps(values, seen):
    """By its definition, for replicates along the first dim."""
    return np.abs(values - seen).mean(0) - np.abs(values - values[:, None]).mean((0, 1)) / 2


def wis(values, seen):
    """As Bracher, Ray, Gneiting and Reich (2021) define it, from 11 intervals and the median."""
    quantiles = np.quantile(values, LEVELS, axis=0).round()
    total = abs(seen - quantiles[11]) / 2
    for level, low, high in zip(LEVELS[:11], quantiles, quantiles[::-1], strict=False):
        total += level * (high - low) + np.maximum(low - seen, 0) + np.maximum(seen - high, 0)
    return total / 11.5


def test_scores_that_are_worked_by_hand():
    counts = xr.DataArray([0, 2, 10], dims="replicate")
    ds = run(replicates=3, parameters={"rate": 0}, initial={"I": counts})
    data = pd.DataFrame({"date": SATURDAYS, "I[Ohio]": [3, 12, "<3"]})
    scores = ds.gillespie.score("I[Ohio]", data)
    # The mean distance from the data, less half of the mean distance between the replicates.
    np.testing.assert_allclose(scores["crps"], [11 / 3 - 20 / 9, 8 - 20 / 9, 8 / 3 - 16 / 9])
    assert scores["covered"].values.tolist() == [[1, 1], [0, 0], [1, 1]]
    np.testing.assert_array_equal(scores["observed"], [3, 12, np.nan])
    certain = ds.isel(replicate=[1]).gillespie.score("I[Ohio]", data)
    np.testing.assert_allclose(certain[["crps", "wis"]].to_array(), [[1, 10, 0]] * 2)


def test_an_array_is_scored_along_its_axis_and_its_scenarios():
    ds = run(sweep={"rate": [0.03, 0.1]})
    scores = ds.gillespie.score("cases", SEEN, gaps="unobserved", bands=[0.8])
    assert scores["covered"].dims == ("rate", "time", "state", "band")
    assert scores["date"].dt.strftime("%F").values.tolist() == SATURDAYS
    values = ds.gillespie["cases"].transpose("replicate", ...).to_numpy()
    np.testing.assert_allclose(scores["crps"], crps(values, TABLE))
    np.testing.assert_allclose(scores["wis"], wis(values, TABLE))
    low, high = np.quantile(values, [0.1, 0.9], axis=0).round()
    expected = np.where(np.isnan(TABLE), np.nan, (low <= TABLE) & (high >= TABLE))
    np.testing.assert_array_equal(scores["covered"].squeeze("band"), expected)


def test_stores_and_summaries_give_the_same_scores(weekly, tmp_path):
    expected = weekly.gillespie.score("cases", SEEN, gaps="unobserved")
    weekly.to_netcdf(tmp_path / "saved.nc")
    saved = xr.load_dataset(tmp_path / "saved.nc")
    for ds in run(tmp_path / "all.zarr"), run(keep="summary"), saved:
        xr.testing.assert_allclose(ds.gillespie.score("cases", SEEN, gaps="unobserved"), expected)


@pytest.mark.slow
def test_many_replicates_give_the_score_of_the_distribution():
    ds = run(times=[7], replicates=20_000, parameters={"rate": 0}, record=["level"])
    found = ds.gillespie.score("level", pd.DataFrame({"time": [7], "level": [82.5]}))["crps"].item()
    law = stats.norm(80, 3)
    exact = integrate.quad(lambda x: law.cdf(x) ** 2, 50, 82.5)[0]
    exact += integrate.quad(lambda x: law.sf(x) ** 2, 82.5, 110)[0]
    assert abs(found - exact) < 4 * 3 / 20_000**0.5


def test_totals_come_from_their_terms_or_from_a_column(weekly):
    values = weekly.gillespie.total("cases").to_numpy()
    of_terms = weekly.gillespie.score("cases", SEEN, total=True, gaps="unobserved")
    np.testing.assert_allclose(of_terms["crps"], crps(values[:, [0, 2]], [38, 6]))
    sums = pd.DataFrame({"date": SATURDAYS, "cases": [38, 9, 6]})
    of_sums = weekly.gillespie.score("cases", sums, total="state")
    np.testing.assert_allclose(of_sums["crps"], crps(values, [38, 9, 6]))


def test_a_published_file_with_its_history_and_other_series_is_read():
    states = run(times=[8]).gillespie.states()
    ahead = gd.Ensemble(MODEL, start=states, times=[15, 22], seed=2).run(workers=1)
    weeks = pd.DataFrame(
        {"week": [202351, 202352, 202401, 202402, 202403, 202404, 202405], "other": 1}
    ).assign(dead=[100, 103, 104, 110, 117, 121, 140])
    columns = {"deaths": "dead", "level": "other"}
    data = gd.Data(weeks, time="week", period="mmwr_week", columns=columns, cumulative=["deaths"])
    scores = ahead.gillespie.score("deaths", data)
    np.testing.assert_allclose(scores["crps"], crps(ahead.gillespie["deaths"].values, [7, 4]))
    # The weeks end as Sunday begins, and a hub names them by their Saturdays.
    table = ahead.gillespie.to_hubverse("deaths", **HUB | {"reference_date": "2024-01-27"})
    assert table["horizon"].unique().tolist() == [-1, 0]
    medians = table.query("output_type_id == 0.5")["value"]
    np.testing.assert_array_equal(medians, scores["median"])


def test_firings_are_summed_over_each_value_s_interval_and_reports_are_not():
    daily = run(times=range(22))
    data = SEEN.dropna().rename(columns={"cases": "admit"})
    scores = daily.gillespie.score("admit", data, gaps="counted")
    firings = daily.gillespie["admit"].to_numpy()[:, 1:].reshape(30, 3, 7, 2).sum(axis=2)
    firings[:, 2, 1] += firings[:, 1, 1]  # Ohio's last value covers two weeks
    np.testing.assert_allclose(scores["crps"], crps(firings, TABLE))
    for ds in daily, daily.sel(time=[7, 14, 21]):
        with pytest.raises(InputError, match="last 7, but the forecast counts those of the last 1"):
            ds.gillespie.score("cases", SEEN, gaps="unobserved")
        with pytest.raises(InputError, match="'over: 7'"):
            ds.gillespie.to_hubverse("cases[Ohio]", **HUB, periods=False)
    with pytest.raises(InputError, match="an output time every 7"):
        ds.gillespie.score("admit", data, gaps="unobserved")
    lone = pd.DataFrame({"date": SATURDAYS[1:2], "deaths": [3]})
    expected = crps(daily.gillespie["deaths"].sel(time=14).values, 3)
    assert daily.gillespie.score("deaths", lone)["crps"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("deaths", {"date": ["2024-03-02"], "deaths": [1]}, "has no value of deaths at an output"),
        ("deaths", {"date": SATURDAYS, "deaths": [1, 2.5, 3]}, "is no count"),
        ("deaths", {"date": SATURDAYS, "value": [1, 2, 3]}, "value"),
        ("death", {"date": SATURDAYS, "deaths": [1, 2, 3]}, "did you mean .deaths"),
        ("end_time", {"date": SATURDAYS, "deaths": [1, 2, 3]}, "does not vary with time"),
    ],
)
def test_what_cannot_be_scored_is_refused(weekly, name, data, message):
    with pytest.raises(gd.Error, match=message):
        weekly.gillespie.score(name, pd.DataFrame(data))


HUB = {"reference_date": "2024-01-13", "target": "wk inc flu hosp", "location": "06"}


def test_a_hub_s_file(weekly):
    codes = {"Ohio": "39", "Alabama": "01"}
    table = weekly.gillespie.to_hubverse("cases", **HUB | {"location": codes})
    lines = table.to_csv(index=False).splitlines()
    assert lines[0] == (
        "reference_date,target,horizon,target_end_date,location,output_type,output_type_id,value"
    )
    expected = np.quantile(weekly.gillespie["cases"], LEVELS, axis=0).round().astype(int)
    assert lines[1:] == [
        f"2024-01-13,wk inc flu hosp,{week},{day},{code},quantile,{level},{value}"
        for state, code in ((1, "39"), (0, "01"))
        for week, day in enumerate(SATURDAYS)
        for level, value in zip(LEVELS, expected[:, week, state], strict=True)
    ]
    options = HUB | {"reference_date": datetime.date(2024, 1, 20), "horizons": [-1, 1]}
    by_state = weekly.gillespie.to_hubverse("cases", **options, quantiles=[0.5])
    found = pd.read_csv(io.StringIO(by_state.to_csv()))[["state", "horizon"]]
    assert found.values.tolist() == [["Alabama", -1], ["Alabama", 1], ["Ohio", -1], ["Ohio", 1]]
    assert (weekly.gillespie.to_hubverse("level", **HUB)["value"] % 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"location": 6}, "keeps its zero"),
        ({"location": None}, "give location="),
        ({"location": {"Ohio": "39", "Albama": "01"}}, "no label Albama.*Alabama"),
        ({"location": {"Ohio": "39", "Alabama": "39"}}, "twice"),
        ({"reference_date": "2024-01-10"}, "whole number of weeks from 2024-01-10"),
        ({"reference_date": 7}, "must be a day"),
        ({"horizons": range(4)}, r"has \[0, 1, 2\]"),
    ],
)
def test_a_file_that_a_hub_would_refuse_is_not_made(weekly, options, message):
    with pytest.raises(gd.Error, match=message):
        weekly.gillespie.to_hubverse("cases", **HUB | options)


@pytest.mark.parametrize("start", [1, 4], ids=["Sunday", "Wednesday"])
def test_a_daily_forecast_is_told_when_its_weeks_end(start):
    states = run(times=[start]).gillespie.states()
    daily = gd.Ensemble(MODEL, start=states, times=range(start + 1, 17), seed=2).run(workers=1)
    options = HUB | {"horizons": [1], "quantiles": [0, 1]}
    with pytest.raises(InputError, match="periods=True"):
        daily.gillespie.to_hubverse("admit[Ohio]", **options)
    for periods in False, True:
        table = daily.gillespie.to_hubverse("admit[Ohio]", **options, periods=periods)
        week = daily.gillespie["admit[Ohio]"].sel(time=slice(8 + periods, 14 + periods)).sum("time")
        assert table["value"].tolist() == [week.min(), week.max()]


@pytest.mark.parametrize(
    ("start", "times", "advice"),
    [
        (1, [7, 14, 21], "'mmwr_week' ends.*a day later, such as 2024-01-14.*periods=False"),
        (0, [8, 15, 22], "plain dates ends.*a day earlier, such as 2024-01-13.*periods=True"),
    ],
)
def test_a_forecast_that_is_a_day_off_from_its_data_is_refused(start, times, advice):
    states = run(times=[start]).gillespie.states()
    ahead = gd.Ensemble(MODEL, start=states, times=times, seed=2).run(workers=1).gillespie
    for name, horizons in ("cases[Ohio]", None), ("cases[Ohio]", [1, 2]), ("level", None):
        with pytest.raises(InputError, match=advice):
            ahead.to_hubverse(name, **HUB, horizons=horizons)
    table = ahead.to_hubverse("level", **HUB, periods=not start)
    assert table["horizon"].unique().tolist() == [0, 1, 2]


WEEKS = pd.DataFrame(
    {"date": pd.date_range("2024-01-13", periods=5, freq="7D"), "deaths": [8, 6, 5, 4, 3]}
)


def filtered_weeks(store=None, period="mmwr_week"):
    """Filter two weeks that are dated by their Saturdays, and so end at time 15 as MMWR weeks."""
    data = gd.Data(WEEKS[:2], period=period)
    return gd.Filter(MODEL, data, particles=100, seed=1).run(store, workers=1)


@pytest.fixture(scope="module")
def after_weeks():
    return filtered_weeks().gillespie.states()


def ahead_of(states, times):
    return gd.Ensemble(MODEL, start=states, times=times, replicates=30, seed=2).run(workers=1)


def test_a_forecast_knows_the_period_of_the_data_that_it_goes_on_from(after_weeks):
    daily = ahead_of(after_weeks, range(16, 37))
    on_sundays = daily.gillespie["deaths"].sel(time=[22, 29, 36]).values
    scores = daily.gillespie.score("deaths", gd.Data(WEEKS, period="mmwr_week"))
    np.testing.assert_allclose(scores["crps"], crps(on_sundays, [5, 4, 3]))
    by_time = pd.DataFrame({"time": [22, 29, 36], "deaths": [5, 4, 3]})
    xr.testing.assert_equal(daily.gillespie.score("deaths", by_time), scores)
    table = daily.gillespie.to_hubverse("deaths", **HUB, quantiles=[1])
    assert table["horizon"].tolist() == [2, 3, 4]
    assert table["value"].tolist() == on_sundays.max(axis=0).tolist()
    for ds in daily, ahead_of(ahead_of(after_weeks, [22]).gillespie.states(), range(23, 37)):
        with pytest.raises(InputError, match="have no period.*period='mmwr_week'"):
            ds.gillespie.score("deaths", WEEKS)


def test_dates_that_begin_their_weeks_are_not_scored_a_week_off():
    ahead = ahead_of(filtered_weeks(period="week").gillespie.states(), [28, 35])
    with pytest.raises(InputError, match="period='week'"):
        ahead.gillespie.score("deaths", WEEKS)
    scores = ahead.gillespie.score("deaths", gd.Data(WEEKS, period="week"))
    assert scores["observed"].values.tolist() == [5, 4]


@pytest.mark.parametrize("times", [[22, 29, 35], range(16, 36), [35]])
def test_a_week_that_lacks_its_last_day_is_not_passed_over(after_weeks, times):
    ahead = ahead_of(after_weeks, times).gillespie
    remedy = "output time 2024-02-10.*run it with 2024-02-11"
    with pytest.raises(InputError, match=remedy):
        ahead.score("deaths", gd.Data(WEEKS, period="mmwr_week"))
    with pytest.raises(InputError, match=remedy):
        ahead.to_hubverse("deaths", **HUB)


def test_dates_that_miss_every_output_time_may_lack_their_period():
    with pytest.raises(InputError, match="no value of deaths.*period='mmwr_week'"):
        run(times=[8, 15]).gillespie.score("deaths", WEEKS)


@pytest.mark.slow
def test_the_commands_tell_which_day_ends_a_week(tmp_path, monkeypatch):
    def say(line, code):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return " ".join(result.output.split())

    monkeypatch.chdir(tmp_path)
    filtered_weeks("seen.zarr")
    MODEL.save("model.yaml")
    WEEKS.to_csv("weeks.csv", index=False)
    forecast = "run model.yaml --start seen.zarr --replicates 20"
    assert "use --t-end 2024-02-11" in say(f"{forecast} a.zarr --t-end 2024-02-10", 2)
    say(f"{forecast} a.zarr --t-end 2024-02-11", 0)
    assert "--period mmwr_week" in say("score a.zarr deaths weeks.csv", 1)
    scores = say("score a.zarr deaths weeks.csv --period mmwr_week -o -", 0)
    assert len(scores.split()) == 1 + 3
    hub = "deaths --reference-date 2024-01-27 --target t --location 06 --quantiles 0.5"
    assert say(f"hubverse a.zarr {hub}", 0).count(",quantile,") == 3
    say(f"{forecast} b.zarr --times 22,29,35", 0)
    assert "out with --horizons=0,1" in say(f"hubverse b.zarr {hub}", 1)
    assert say(f"hubverse b.zarr {hub} --horizons=0,1", 0).count(",quantile,") == 2
    run("daily.zarr", times=range(30))
    assert re.search("give --periods if.*and --no-periods if", say(f"hubverse daily.zarr {hub}", 1))


def test_horizon_zero_is_left_out_only_on_request():
    wednesday = run(times=[4]).gillespie.states()
    ahead = gd.Ensemble(MODEL, start=wednesday, times=[7, 14, 21], seed=2).run(workers=1).gillespie
    with pytest.raises(InputError, match=r"start it by 2024-01-06.*horizons=\[1, 2\]"):
        ahead.to_hubverse("cases[Ohio]", **HUB)
    table = ahead.to_hubverse("cases[Ohio]", **HUB, horizons=[1, 2])
    assert table["horizon"].unique().tolist() == [1, 2]


def test_the_commands(weekly, tmp_path, monkeypatch):
    def say(line):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    run("ahead.zarr")
    SEEN.rename(columns={"cases": "value"}).to_csv("seen.csv", index=False)
    score = "score ahead.zarr cases seen.csv --column cases=value --gaps unobserved"
    expected = weekly.gillespie.score("cases", SEEN, gaps="unobserved")
    table = pd.read_csv(io.StringIO(say(f"{score} -o -"))).set_index(["time", "state"])
    np.testing.assert_allclose(table["wis"].to_xarray(), expected["wis"])
    np.testing.assert_allclose(table["covered95"].to_xarray(), expected["covered"].sel(band=0.95))
    assert f"{expected['crps'].mean('time')[0].item():.5g}" in say(score).partition("Means")[2]
    assert "Means" in say(f"{score} --total all")
    hub = "hubverse ahead.zarr cases --reference-date 2024-01-20 --target t --horizons=-1,0"
    options = {"reference_date": "2024-01-20", "target": "t", "horizons": [-1, 0]}
    for words, more in (
        ("--location Alabama=01", {"location": {"Alabama": "01"}}),
        ("--location 06 --total state", {"location": "06", "total": "state"}),
    ):
        table = weekly.gillespie.to_hubverse("cases", **options, **more)
        assert say(f"{hub} {words}") == table.to_csv(index=False, lineterminator="\n")
    in_one = CliRunner().invoke(main, f"{hub} --location Alabama=01,Ohio=39")
    assert "repeat the option for each label" in in_one.output
