"""Published files whose likeliest reading is not the literal one, and ordinary files like them."""

import numpy as np
import pandas as pd
import pytest
from sheets import values_in

import gillespie_dask as gd
from gillespie_dask.inference.data.series import read_data
from gillespie_dask.model.tables.totals import find_subtotal

WEEKS = pd.date_range("2023-01-08", periods=3, freq="7D")


def counting(places=None):
    at = "[place]" if places else ""
    return gd.Model(
        calendar="2023-01-01",
        axes={"place": places} if places else {},
        species={f"X{at}": 0},
        reactions={f"onset{at}": f"0 -> X{at} @ 1"},
        observations={f"cases{at}": f"poisson(onset{at})", "beds": "poisson(3)"},
    )


def read(frame, gaps=None, places=None, **keywords):
    keywords.setdefault("columns", {"beds": None})
    return read_data(gd.Data(frame, **keywords), counting(places).network, 0, gaps)


def population(people, **keys):
    table = {"table": pd.DataFrame(people.items(), columns=["place", "n"]), **keys}
    model = gd.Model(axes={"place": table}, species={"S[place]": {**table, "value": "n"}})
    return sum(model.species.values())


def country():
    """Return four regions, each before its ten districts."""
    districts = np.random.default_rng(1).integers(50_000, 400_000, (4, 10))
    people = {}
    for region, counts in enumerate(districts):
        people[f"region {region}"] = counts.sum()
        people |= {f"district {number} {region}": count for number, count in enumerate(counts)}
    return people, districts.sum()


def test_a_total_beside_subtotals_is_refused_in_any_order():
    people, everyone = country()
    people = dict(sorted({**people, "land": everyone}.items()))
    with pytest.raises(gd.Error, match="'land' in column 'place' looks like a total"):
        population(people)
    sums = ["land", *(f"region {region}" for region in range(4))]
    assert population(people, where={"place": {"not": sums}}) == everyone
    assert population(people, where={"place": list(people)}) == 3 * everyone


@pytest.mark.parametrize("step", [1, -1])
def test_subtotals_next_to_their_parts_are_refused(step):
    with pytest.raises(gd.Error, match="'region .' in column 'place' looks like a total"):
        population(dict(list(country()[0].items())[::step]))


def test_a_subtotal_among_few_labels_is_refused_wherever_it_stands():
    people = {"cape": 512_347, "far": 80_021, "mainland": 812_359, "isle": 71_113, "vale": 300_012}
    with pytest.raises(gd.Error, match="'mainland' in column 'place' looks like a total"):
        population(people)


def test_a_subtotal_of_scattered_labels_is_found_over_time():
    cases = pd.DataFrame(np.random.default_rng(2).poisson(20, (60, 30))).add_prefix("town ")
    cases.insert(7, "coast", cases[["town 2", "town 11", "town 25"]].sum(axis=1))
    cases.iloc[5, 3] = None
    rows = cases.assign(time=range(1, 61)).melt("time", var_name="place", value_name="cases")
    with pytest.raises(gd.Error, match="'coast' in column 'place' looks like a total"):
        read(rows, places=list(cases))
    kept = read(rows, places=list(cases), where={"place": {"not": "coast"}})
    assert len(kept.observation) == 30


@pytest.mark.parametrize("shape", [(1, 5), (1, 12), (1, 50), (1, 3000), (3, 8), (40, 20)])
def test_chance_seldom_makes_a_subtotal(shape):
    rng = np.random.default_rng(3)
    tables = [rng.lognormal(size, 1.5, shape).astype(int) for size in np.linspace(-1, 13, 200)]
    assert sum(find_subtotal(table) is not None for table in tables) <= 2  # 0.2 are expected


def test_round_or_regular_numbers_make_no_subtotal():
    steps = np.arange(1, 11)
    for table in (10**6 * steps[None], np.full((1, 5), 12_347), np.outer(steps + 1000, steps)):
        assert find_subtotal(table) is None


def test_running_totals_with_a_correction_are_refused_until_declared():
    totals = np.arange(5, 105, 5.0)
    totals[10:] -= 7
    totals[4] = np.nan
    frame = pd.DataFrame({"time": range(1, 21), "cases": totals})
    with pytest.raises(gd.Error, match="or hardly ever, as with running totals"):
        read(frame)
    assert np.nansum(read(frame, "unobserved", cumulative=["cases"]).values) == 95
    assert np.nansum(read(frame, cumulative=[]).values) == np.nansum(totals)


def test_totals_for_the_year_to_date_are_refused_but_a_growing_epidemic_is_not():
    to_date = [*range(300, 520, 10), *range(10, 200, 10)]
    with pytest.raises(gd.Error, match="as with running totals"):
        read(pd.DataFrame({"time": range(1, 42), "cases": to_date}))
    growing = [14, 22, 19, 30, 37, 41, 48, 70, 115, 160, 230, 340, 580]
    assert len(read(pd.DataFrame({"time": range(1, 14), "cases": growing})).times) == 13


def test_the_advice_names_every_column_of_running_totals():
    names = ["cases", "admitted", "deaths"]
    observations = dict.fromkeys(names, "poisson(onset)")
    model = gd.Model(species={"X": 0}, reactions={"onset": "0 -> X @ 1"}, observations=observations)
    days = np.arange(1, 13)
    frame = pd.DataFrame({"time": days, "cases": 5 * days, "admitted": days % 3, "deaths": days})
    with pytest.raises(gd.Error, match=r"cumulative=\['cases', 'deaths'\]"):
        gd.Filter(model, frame)


def test_one_week_numbered_zero_does_not_turn_the_others_into_days():
    with pytest.raises(gd.Error, match="could be a week or a month"):
        read(pd.DataFrame({"yw": range(202300, 202306), "cases": 3}), time="yw")


def test_a_dash_in_a_column_of_flags_is_the_cells_own():
    frame = pd.DataFrame({"time": [1, 2, 3, 4], "cases": [2, None, None, 1]})
    frame["Cases, flag"] = ["", "-", "U", "-"]
    with pytest.raises(gd.Error, match="the dash in column 'cases'"):
        read(frame)
    np.testing.assert_equal(read(frame, "zero").values.ravel(), [2, 0, np.nan, 1])


@pytest.mark.parametrize("mark", ["U", "NN", "..", ":", "[x]"])
def test_a_mark_for_unavailable_is_unobserved(mark):
    frame = pd.DataFrame({"time": [1, 2, 3], "cases": ["2", mark, "4"]})
    assert values_in(frame, counting()) == {"cases": {1: 2, 3: 4}}


@pytest.mark.parametrize("mark", ["*", "[c]", "≤4", "1-4"])
def test_a_withheld_count_is_told_to_be_a_limit(mark):
    with pytest.raises(gd.Error, match="in column 'cases' is no number; .* such as <5"):
        read(pd.DataFrame({"time": [1, 2], "cases": ["7", mark]}))


def test_german_calendar_weeks_are_iso_weeks():
    frame = pd.DataFrame({"date": ["2023-KW01", "2023 KW 2"], "cases": 3})
    assert read(frame).times.tolist() == [8, 15]


@pytest.mark.parametrize("header", ["Week beginning", "week_start", "WeekCommencing"])
def test_counts_do_not_end_at_times_that_are_called_beginnings(header):
    frame = pd.DataFrame({header: WEEKS, "cases": 3})
    with pytest.raises(gd.Error, match="seems to hold beginnings"):
        read(frame, time=header)
    assert read(frame, time=header, period="week").times.tolist() == [14, 21, 28]
    beds = read(frame, time=header, columns={"beds": "cases", "cases": None})
    assert beds.times.tolist() == [7, 14, 21]


@pytest.mark.parametrize("header", ["Week ending", "weekendingdate", "end_date"])
def test_weeks_do_not_begin_at_dates_that_are_called_ends(header):
    frame = pd.DataFrame({header: WEEKS, "cases": 3})
    with pytest.raises(gd.Error, match="seems to hold the last days of weeks"):
        read(frame, time=header, period="week")
    assert read(frame, time=header, period="iso_week").times.tolist() == [8, 15, 22]


@pytest.mark.parametrize("period", [None, "mmwr_week"])
def test_numbers_of_weeks_are_no_days(period):
    frame = pd.DataFrame({"year": 2023, "MMWR week": [1, 2, 3], "cases": 3})
    with pytest.raises(gd.Error, match="name the columns of year and week"):
        read(frame, time="MMWR week", period=period)
    pair = ("year", "MMWR week")
    assert read(frame, time=pair, period="mmwr_week").times.tolist() == [7, 14, 21]


@pytest.mark.parametrize("column", ["date", "province"])
def test_a_row_of_unknown_date_or_place_is_told_how_to_leave(column):
    frame = pd.DataFrame({"date": ["2023-01-02", "2023-01-03"], "province": "a", "cases": 3})
    frame.loc[1, column] = "NA"
    keywords = {"places": ["a"], "columns": {"place": "province", "beds": None}}
    with pytest.raises(gd.Error, match=f"column '{column}'.*leave such rows out with 'where'"):
        read(frame, **keywords)
    assert read(frame, where={column: {"not": "NA"}}, **keywords).times.tolist() == [1]
