"""`gd.Data`: files of data as agencies publish them."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson
from sheets import mutated, values_in

import gillespie_dask as gd
from gillespie_dask.inference.data.cells import Mark
from gillespie_dask.inference.data.reading.sheet import read_sheet


def counting(calendar="2023-01-01", rate=1, places=None, **observations):
    """Return a model whose cases are the firings of a steady source, in each place if any."""
    at = "[place]" if places else ""
    return gd.Model(
        calendar=calendar,
        axes={"place": places} if places else {},
        species={f"X{at}": 0},
        parameters={"rate": rate, "tested": 1},
        reactions={f"onset{at}": f"0 -> X{at} @ rate"},
        observations={f"cases{at}": f"poisson(onset{at})", **observations},
    )


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def data(text, **keywords):
        Path("d.csv").write_text(text, encoding="utf-8")
        return gd.Data("d.csv", **keywords)

    return data


def spans(data, calendar="2023-01-01"):
    model = counting(calendar)
    sheet = read_sheet(data, model.network)
    edges = model.network.calendar.dates(np.array([sheet.period_starts, sheet.times]).T)
    return ["/".join(pair) for pair in np.datetime_as_string(edges, "D")]


@pytest.mark.parametrize(
    ("label", "period", "span"),
    [
        ("2020-W53", None, "2020-12-28/2021-01-04"),
        ("2021w1", None, "2021-01-04/2021-01-11"),
        ("2020-W53", "mmwr_week", "2020-12-27/2021-01-03"),
        ("202302", "iso_week", "2023-01-09/2023-01-16"),
        ("2023-02", "mmwr_week", "2023-01-08/2023-01-15"),
        ("2025-53", "mmwr_week", "2025-12-28/2026-01-04"),
        ("2023-02", "month", "2023-02-01/2023-03-01"),
        ("12/2023", "month", "2023-12-01/2024-01-01"),
        ("Feb-24", "month", "2024-02-01/2024-03-01"),
        ("February 2024", None, "2024-02-01/2024-03-01"),
        ("2023M02", None, "2023-02-01/2023-03-01"),
        ("2023-Q4", None, "2023-10-01/2024-01-01"),
        ("2024", "year", "2024-01-01/2025-01-01"),
        ("2023-01-02/2023-01-08", None, "2023-01-02/2023-01-09"),
        ("2023-01-04", "day", "2023-01-04/2023-01-05"),
        ("2023-01-04", "week", "2023-01-04/2023-01-11"),
        ("2023-01-07", "mmwr_week", "2023-01-01/2023-01-08"),
        ("2023-01-31", "month", "2023-01-01/2023-02-01"),
        ("1666-W35", None, "1666-08-30/1666-09-06"),
        ("1666-09", "month", "1666-09-01/1666-10-01"),
    ],
)
def test_what_a_label_covers(data, label, period, span):
    assert spans(data(f"date,cases\n{label},3\n", period=period)) == [span]


def test_a_pair_of_columns_and_pandas_periods(data):
    text = "MMWR year,MMWR week,cases\n2021,1,4\n2020,53,3\n"
    weeks = ["2020-12-27/2021-01-03", "2021-01-03/2021-01-10"]
    assert spans(data(text, time=("mmwr_year", "mmwr_week"), period="mmwr_week")) == weeks
    frame = pd.DataFrame({"cases": [3, 4]}, pd.period_range("2020-12-27", periods=2, freq="W-SAT"))
    assert spans(frame) == spans(frame.rename_axis("date").reset_index()) == spans(frame.T) == weeks
    by_name = data("y,m,cases\n2023,March,1\n", time=["y", "m"], period="month")
    assert spans(by_name) == ["2023-03-01/2023-04-01"]
    months = pd.DataFrame({"cases": [3]}, pd.PeriodIndex(["1666-02"], freq="M"))
    assert spans(months, "1666-01-01") == ["1666-02-01/1666-03-01"]


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("date,cases\n2023-02,6", {}, "row 2: '2023-02' in column 'date' could be a week or a"),
        ("time,cases\n201906,6", {}, "row 2: '201906' in column 'time' could be a week or a"),
        ("time,cases\n2023,6\n2024,7", {}, "row 2: '2023' .* could be a year or a number of days"),
        ("y,w,cases\n2023,2,6", {"time": ["y", "w"]}, "'y' and 'w' could count weeks or months"),
        ("y,w,cases\n2023,53,6", {"time": ["y", "w"], "period": "iso_week"}, "row 2: '2023-53' in"),
        ("date,cases\n2023-12,6\n2023-13,6", {"period": "month"}, "row 3: '2023-13' .* no month"),
        ("date,cases\n2023-W02,6", {"period": "month"}, "names its own period"),
        ("date,cases\n2023-01-02,6\n2023-01-03,6", {"period": "week"}, "row 3: .* that of row 2"),
        ("date,cases\n2023-01-02,6", {"period": "weekly"}, "period must be one of iso_week"),
        ("ending,cases\n2023-01-02,6", {}, "name the column of times, such as 'ending'"),
        ("date,n\n2023-01-02,6", {"columns": {"cases": "m"}}, "there is no column 'm'"),
        ("date,n\n2023-01-02,6", {"columns": {"case": "n"}}, "'case' is no obs.* mean 'cases'"),
        ("date,n\n2023-01-02,6", {"columns": {"rate": "n"}}, "only if observations, and nothing"),
        ("date,n\n2023-01-02,6", {"columns": ["n"]}, "columns must map"),
        ("date,cases\n2023-01-02,6", {"cumulative": "case"}, "cumulative: 'case' is no obs"),
        ("date,cases\n2023-01-02,6", {"cumulative": True}, "cumulative must list"),
        ("x,1/21/23,1/22/23\na,1,lots", {}, "row 2: 'lots' in column '1/22/23' is no number"),
        ("x,1/21/23,1/32/23\na,1,2", {}, "'1/32/23' in the header is no date"),
        ("date,sex,cases\n2023-01-02,f,6\n2023-01-02,m,5", {}, "differ in column 'sex'.*'where'"),
    ],
)
def test_what_has_two_readings_or_none_is_refused(data, text, keywords, message):
    with pytest.raises(gd.Error, match=message):
        read_sheet(data(text, **keywords), counting().network)


def test_columns_and_where(data):
    text = (
        '"date","code","name","value","cases"\n'
        '2023-01-07,"01","isle",2,0.1\n2023-01-07,"1","cape",3,0.2\n2023-01-07,"US","US",5,0.3\n'
    )
    model = counting(places=["isle", "cape"])
    columns = {"cases": "value", "place": "name"}
    both = data(text, columns=columns, where={"code": {"not": "US"}})
    assert values_in(both, model) == {"cases[isle]": {6: 2}, "cases[cape]": {6: 3}}
    one = data(text, columns=columns, where={"code": "01"})
    assert values_in(one, model) == {"cases[isle]": {6: 2}}
    assert read_sheet(one, model.network).observations.elements == ("cases[isle]",)
    frame = pd.read_csv("d.csv", parse_dates=["date"])
    chosen = gd.Data(frame, columns=columns, where={"date": "2023-01-07", "value": 3.0})
    assert values_in(chosen, model) == {"cases[cape]": {6: 3}}


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("date,cases\n31.12.2022,1\n09.01.2023,2\n16.01.2023,3\n", ["2023-01-01", "2023-01-09"]),
        ("date,cases\n2022-W52,1\n2023-W1,2\n2023-W10,3\n", ["2023-W01", "2023-W9"]),
        ("x,12/31/22,1/9/23,1/16/23\na,1,2,3\n", [pd.Timestamp("2023-01-09"), "2023-01-15"]),
        ("time,cases\n-1,1\n8,2\n10,3\n", [0, 9]),
    ],
)
def test_where_takes_a_range(data, text, ends):
    column = "time" if text.startswith("time") else "date"
    both = data(text, where={column: {"from": ends[0], "to": ends[1]}})
    assert values_in(both, counting()) == {"cases": {8: 2}}
    assert len(values_in(data(text, where={column: {"from": ends[0]}}), counting())["cases"]) == 2


def test_a_label_with_no_row_is_an_element_unless_where_leaves_it_out(data):
    text = "date,sex,place,cases\n2023-01-02,f,isle,1\n2023-01-02,m,isle,2\n"
    sheet = read_sheet(data(text, where={"sex": "f"}), counting(places=["isle", "cape"]).network)
    assert sheet.observations.elements == ("cases[isle]", "cases[cape]")


def test_other_columns_are_ignored_once_every_observation_has_one(data):
    text = "Date,Cases,In Bed,Deaths,Remarks\n2023-01-02,4,12,0,late\n"
    expected = {"cases": {1: 4}, "in_bed": {1: 12}}
    assert values_in(data(text), counting(in_bed="poisson(X)")) == expected
    model = counting(in_bed="poisson(X)", dead="poisson(X)")
    with pytest.raises(gd.Error, match="'Deaths' is neither .* dead has no column"):
        values_in(data(text), model)
    assert values_in(data(text, columns={"dead": None}), model) == expected


def test_a_misspelt_label_is_no_other_column(data):
    model = counting(places=["isle", "cape"])
    assert len(values_in(data("time,isle,cape,north\n1,2,3,4\n"), model)) == 2
    assert len(values_in(data("time,isle,remarks\n1,2,late\n"), model)) == 1
    with pytest.raises(gd.Error, match="'cap' is neither .* did you mean 'cape'"):
        values_in(data("time,isle,cap\n1,2,3\n"), model)


def test_dates_along_the_header(data):
    text = "Counts, by day\nplace,Lat,1/21/23,1/22/23\nisle,50.1,2,1\ncape,48.2,0,\n"
    expected = {"cases[isle]": {20: 2, 21: 1}, "cases[cape]": {20: 0}}
    assert values_in(data(text), counting(places=["isle", "cape"])) == expected
    assert values_in(data(text, where={"place": "isle"}), counting()) == {"cases": {20: 2, 21: 1}}
    model = counting(places=["isle", "cape"], beds="poisson(1)")
    with pytest.raises(gd.Error, match="the dates lie along the header, so no column says"):
        values_in(data(text), model)
    assert values_in(data(text, columns={"cases": "value", "beds": None}), model) == expected


def test_marks_and_parameters_keep_their_rows_and_columns(data):
    text = "time,cases,Tested\n1,<5,40\n\n2,–,\n3,NA,\n4,-2,\n"
    model = counting(positive="binomial(tested, 0.1)")
    sheet = read_sheet(data(text, cumulative=[]), model.network)
    cells = sheet.observations
    assert cells.mark.tolist() == [Mark.BELOW, Mark.DASH, Mark.EMPTY, Mark.NUMBER]
    np.testing.assert_array_equal(cells.value, [5, np.nan, np.nan, -2])
    assert (cells.row[1], sheet.headers[cells.column[1]]) == (4, "cases")
    assert (sheet.parameters.elements, sheet.parameters.value[0]) == (("tested",), 40)
    assert sheet.cumulative == ()


def test_a_total_in_data_is_refused_until_it_is_declared(data):
    frame = pd.DataFrame({"time": [1, 2, 3], "isle": [4, 9, 6], "land": [7, 14, 12]})
    frame["cape"] = frame["land"] - frame["isle"]
    model = counting(places=["isle", "land", "cape"])
    long = frame.melt("time", var_name="place", value_name="cases").to_csv(index=False)
    with pytest.raises(gd.Error, match="row 5: 'land' in column 'place' looks like a total"):
        values_in(data(long), model)
    assert len(values_in(data(long, where={"place": {"not": "land"}}), model)) == 2
    assert len(values_in(data(long, where={"place": ["isle", "land", "cape"]}), model)) == 3
    with pytest.raises(gd.Error, match="the column 'land' looks like a total"):
        values_in(frame, model)
    assert len(values_in(gd.Data(frame, columns={"cases[land]": None}), model)) == 2
    assert len(values_in(gd.Data(frame, columns={"cases[land]": "land"}), model)) == 3
    assert len(values_in(frame[:1], model)) == 3  # one small coincidence


def test_the_display_says_what_was_understood(data):
    days = pd.date_range("2023-01-02", "2023-01-16").strftime("%Y-%m-%d")
    frame = pd.DataFrame({"date": days, "n": 3, "deaths": np.nan, "note": "<b>"})
    frame.loc[[0, 7, 14], "deaths"] = 1
    frame.loc[4, "n"] = np.nan
    shown = data(frame.drop(9).to_csv(index=False), columns={"cases": "n"})
    assert "cases (n): 2023-01-02 to 2023-01-16, every 1 to 2 days, 2 missing" in repr(shown)
    assert "deaths: 2023-01-02 to 2023-01-16, every 7 days, none missing, 3 values" in repr(shown)
    assert "note: &lt;b&gt;" in shown._repr_html_()


def test_a_filter_shows_a_value_that_one_label_lacks(data):
    text = "date,isle,cape\n2023-W01,1,2\n2023-W02,3,\n2023-W03,4,5\n"
    line = "cases: 2023-01-09 to 2023-01-23, every 7 days, each over 7 days, 1 missing, 5 values"
    assert line in repr(gd.Filter(counting(places=["isle", "cape"]), data(text)))


def test_rows_that_are_individuals_are_read_but_not_filtered(data):
    cells = data("cell,time,cases\n0,1,2\n1,1,5\n2,1,4\n3,9,7\n")
    assert "times repeat, in up to 3 rows" in repr(cells)
    with pytest.raises(gd.Error, match="row 3: .* already in row 2.* separate individuals"):
        gd.Filter(counting(), cells)


@pytest.mark.parametrize(
    ("text", "keywords", "days"),
    [
        ("date,cases\n2023-01,30\n2023-02,27\n", {"period": "month"}, [31, 28]),
        ("date,cases\n2023-02,30\n2023-04,27\n", {"period": "iso_week"}, [7, 7]),
        ("date,cases,deaths\n2023-W01,30,0\n2023-W02,27,1\n", {}, [7, 7]),
        ("x,2023-01-02,2023-01-03\nisle,30,27\n", {}, [1, 1]),
    ],
)
def test_a_count_covers_just_its_period(data, text, keywords, days):
    """Poisson reports of Poisson firings, against the sum over the number of firings."""
    rate = 28 / days[0]
    firings = np.arange(200)
    exact = sum(
        np.log(poisson.pmf(firings, rate * length) @ poisson.pmf(count, firings))
        for count, length in zip([30, 27], days, strict=True)
    )
    gaps = "unobserved" if "2023-04" in text else None
    filters = gd.Filter(
        counting(rate=rate), data(text, **keywords), particles=200, replicates=8, seed=1, gaps=gaps
    )
    found = filters.run(engine="numpy", workers=1).log_likelihood.values
    assert abs(found.mean() - exact) < 5 * found.std(ddof=1) / np.sqrt(len(found))


def test_damaged_data_is_read_or_refused(data):
    samples = [
        ("date,place,cases\n2023-W01,isle,<5\n2023-W02,cape,-\n", {}),
        ("y;w;isle;cape\n2023;1;2;3\n2023;2;;1.200\n", {"time": ["y", "w"], "period": "mmwr_week"}),
        ("place,1/21/23,1/22/23\nisle,2,1\ncape,0,\n", {}),
        ("m,k,place,n\n202301,a,isle,1\n202302,b,isle,2\n", {"time": "m", "period": "month"}),
        ("time,k,cases[isle]\n1,a,1\n2,b,2\n\nSource: us\n", {"where": {"k": "a"}}),
        ("date,isle\n2023-01-02/2023-01-08,1\nFeb 2023,2\n", {}),
    ]
    model = counting(places=["isle", "cape"])
    rng = random.Random(3)
    outcomes = set()
    for text, keywords in samples * 20:
        try:
            damaged = data(mutated(text, rng), **keywords)
            assert repr(damaged).startswith("Data: ")
            outcomes.add(type(values_in(damaged, model)))
        except gd.Error:
            outcomes.add("refused")
    assert outcomes == {dict, "refused"}
