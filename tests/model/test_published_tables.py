"""A model's tables as agencies publish them: read right, or refused until a reading is declared."""

import datetime
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sheets import mutated

import gillespie_dask as gd

REGIONS = "axes: {region: [north, middle, south]}\n"
ZONES = "axes: {zone: [a, b]}\nparameters:\n  M[zone, zone]: {table: t.csv}\n"


@pytest.fixture
def load(tmp_path):
    def load(table, model):
        (tmp_path / "t.csv").write_bytes(table.encode() if isinstance(table, str) else table)
        (tmp_path / "m.yaml").write_text(model)
        return gd.load(tmp_path / "m.yaml")

    return load


@pytest.fixture
def levels(load):
    """Give the values that a run finds for a table over time."""

    def levels(table, keys, times, calendar="2023-01-02"):
        model = load(
            table,
            f"calendar: {calendar}\nspecies: {{X: 0}}\ndefinitions: {{level: p}}\n"
            f"parameters: {{p: {{table: t.csv, {keys}}}}}\nreactions: {{onset: 0 -> X @ p}}",
        )
        run = gd.Ensemble(model, times=times, t_start=times[0], replicates=1, record=["level"])
        return run.run(engine="numpy", workers=1).gillespie["level"].values.ravel().tolist()

    return levels


def populations(keys=""):
    return (
        f"axes: {{region: {{table: t.csv, {keys}}}}}\n"
        f"species:\n  S[region]: {{table: t.csv, value: people, {keys}}}\n"
    )


@pytest.mark.parametrize("name", ["Total", "Utopia"])
@pytest.mark.parametrize("place", range(4))
def test_a_total_is_refused_wherever_it_stands_until_it_is_declared(load, name, place):
    rows = ["north,2000", "middle,3000", "south,4000"]
    rows.insert(place, f"{name},9000")
    table = "\n".join(["region,people", *rows])
    with pytest.raises(gd.Error, match=f"t.csv, row {place + 2}: '{name}' .*looks like a total"):
        load(table, populations())
    for where, people in [
        (f"{{not: {name}}}", 9000),
        ("[north, middle, south]", 9000),
        (f"[north, middle, south, {name}]", 18000),
    ]:
        model = load(table, populations(f"where: {{region: {where}}}"))
        assert sum(model.species.values()) == people


def test_a_total_may_lack_a_small_part(load):
    people = np.random.default_rng(1).integers(100_000, 900_000, 30)
    rows = [f"r{number},{count}" for number, count in enumerate([*people, 120_000])]
    with pytest.raises(gd.Error, match="row 2: 'Union' in column 'region' looks like a total"):
        load("\n".join(["region,people", f"Union,{people.sum()}", *rows]), populations())


@pytest.mark.parametrize(
    "counts", [(1, 2, 3), (10, 20, 30), (100, 200, 300), (5000, 5000), (900, 900, 0), (1, 1, 2, 4)]
)
def test_a_small_coincidence_is_no_total(load, counts):
    rows = [f"r{number},{count}" for number, count in enumerate(counts)]
    assert (*load("\n".join(["region,people", *rows]), populations()).species.values(),) == counts


def test_a_total_may_head_a_column_or_hide_among_rows_that_are_added_up(load):
    wide = "time,north,middle,south\n0,4,3,7\n1,9,5,14\n2,6,6,12\n"
    series = REGIONS + "parameters:\n  p[region]: {table: t.csv, time: time%s}"
    with pytest.raises(gd.Error, match="'south' in the header looks like a total"):
        load(wide, series % "")
    declared = load(wide, series % ", where: {region: [north, middle, south]}")
    assert list(declared.parameters.values()) == [4, 3, 7]

    long = "sex,age,N\nf,young,312\nm,young,298\nx,young,610\nf,old,150\nm,old,121\nx,old,271\n"
    summed = "axes: {age: [young, old]}\nspecies:\n  N[age]: {table: t.csv, sum: true%s}"
    with pytest.raises(gd.Error, match="row 4: 'x' in column 'sex' looks like a total"):
        load(long, summed % "")
    assert list(load(long, summed % ", where: {sex: [f, m]}").species.values()) == [610, 271]


@pytest.mark.parametrize("corner", ["", ","])
def test_a_matrix_may_have_a_row_of_totals(load, corner):
    rows = {"a": "312,41,7", "b": "55,298,9", "c": "367,339,16"}
    lines = [f"{label},{row}" if corner else row for label, row in rows.items()]
    table = "\n".join([corner + "a,b,c", *lines])
    entry = "axes: {zone: [a, b, c]}\nparameters:\n  M[zone, zone]: {table: t.csv%s}"
    with pytest.raises(gd.Error, match="'c' in .* looks like a total"):
        load(table, entry % "")
    assert load(table, entry % ", where: {zone: [a, b, c]}").parameters["M[c,a]"] == 367


def test_repeated_rows_get_advice_that_works(load):
    table = "date,region,people\n2023-01-01,n,40\n2023-01-01,s,60\n2023-01-02,n,41\n2023-01-02,s,60"
    with pytest.raises(gd.Error, match="row 4: region n is already in row 2.*'date'.*'where'"):
        load(table, populations())
    assert load(table, populations("where: {date: 2023-01-02}")).species == {"S[n]": 41, "S[s]": 60}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("{code: 01}", "'where' cannot choose by 'code': it has no '1'; did you mean '01'"),
        ("{code: '01', region: s}", "no row has all that 'where' asks for"),
        ("{cod: '01'}", "no column 'cod'; did you mean 'code'"),
        ("{code: []}", "where must give 'code' a value"),
        ("{region: {from: 3}}", "cannot choose by 'region': 'n' is no number"),
        ("{region: {from: m}}", "a range takes numbers, dates"),
        ("code", "where must map columns"),
    ],
)
def test_a_slip_in_where_is_refused(load, where, message):
    with pytest.raises(gd.Error, match=message):
        load("code,region,people\n01,n,4\n02,s,6\n", populations(f"where: {where}"))


def test_a_row_that_initial_counts_lack_is_refused_until_it_is_zero(load):
    table = "region,age,N\nn,young,5\nn,old,7\ns,young,9\n"
    axes = "axes: {region: [n, s], age: [young, old]}\n"
    through_parameters = (
        axes + "species:\n  S[region, age]: 2 * M[region, age]\nparameters:\n"
        "  M[region, age]: N[region, age]\n  N[region, age]: {table: t.csv%s}"
    )
    direct = axes + "species:\n  N[region, age]: {table: t.csv%s}"
    for model, factor in ((through_parameters, 2), (direct, 1)):
        with pytest.raises(gd.Error, match="no row for region s, age old.*'gaps: zero'"):
            load(table, model % "")
        counts = load(table, model % ", gaps: zero").species.values()
        assert [count / factor for count in counts] == [5, 7, 9, 0]
    frame = pd.DataFrame({"region": ["n"], "age": ["old"], "N": [1]})
    with pytest.raises(gd.Error, match="no row for region n, age young"):
        gd.Ensemble(
            load(table, through_parameters % ", gaps: zero"),
            times=[1],
            replicates=1,
            parameters={"N": frame},
        )


@pytest.mark.parametrize(
    "table",
    [
        "from,a,b\na,0,0.1\nb,0.3,0\n",
        "to,a,b\na,0,0.3\nb,0.1,0\n",
        "To \\ From,b,a\na,0.3,0\nb,0,0.1\n",
        "to_from,a,b\na,0,0.3\nb,0.1,0\n",
        "to,from,M\nb,a,0.1\na,b,0.3\n",
        "b,a\n0,0.3\n0.1,0\n",
        "0,0.1\n0.3,0\n",
        "0;0,1\n0,3;0\n",
        "0.0e+00 1.0e-01\n3.0e-01 0.0e+00\n",
    ],
)
def test_a_matrix_in_any_arrangement(load, table):
    found = load(table, ZONES).parameters
    assert (found["M[a,b]"], found["M[b,a]"]) == (0.1, 0.3)


@pytest.mark.parametrize("corner", ["Destination", "dest/origin"])
def test_a_matrix_whose_rows_are_destinations_must_say_which_axis_they_are(load, corner):
    table = f"{corner},a,b\na,0,0.3\nb,0.1,0\n"
    with pytest.raises(gd.Error, match="could be either axis"):
        load(table, ZONES)
    for end, value in (("to", 0.1), ("from", 0.3)):
        entry = ZONES.replace("t.csv", f"t.csv, {end}: {corner}")
        assert load(table, entry).parameters["M[a,b]"] == value


def test_a_day_with_no_row_is_zero_only_if_rows_are_periods(levels):
    doses = "date,p\n2023-01-02,5\n2023-01-03,6\n2023-01-06,7\n2023-01-07,1\n"
    with pytest.raises(gd.Error, match="rows are absent after time 2023-01-03.* give the 'period'"):
        levels(doses, "time: date, gaps: zero", range(5))
    assert levels(doses, "time: date, gaps: zero, period: day", range(5)) == [5, 6, 0, 0, 7]


def test_a_bare_frame_whose_rows_are_labelled_to():
    frame = pd.DataFrame([[0, 0.3], [0.1, 0]], pd.Index(["a", "b"], name="to"), ["a", "b"])
    model = gd.Model(axes={"zone": ["a", "b"]}, parameters={"M[zone, zone]": frame})
    assert model.parameters["M[a,b]"] == 0.1


def test_a_lone_column_needs_no_header_but_two_are_no_decimals(load):
    entry = "axes: {zone: 2}\nparameters:\n  k[zone]: {table: t.csv}"
    for table in ("5\n6\n", "0,1\n5,6\n"):
        assert load(table, entry).parameters == {"k[0]": 5, "k[1]": 6}
    with pytest.raises(gd.Error, match="it seems to have no header"):
        load("0,5000\n1,6000\n", entry)


def test_a_matrix_of_another_size_is_told_to_have_no_header(load):
    with pytest.raises(gd.Error, match="no header, but its 3 by 3 numbers are not the 2 by 2"):
        load("1.5,0.4,0.2\n0.5,2.5,0.7\n0.1,0.6,1.1\n", ZONES)


def test_numbered_weeks_need_their_period(levels):
    table = "week,p\n202304,40\n202303,30\n202302,20\n202301,10\n"
    days = ["2023-01-04", "2023-01-08", "2023-01-11", "2023-01-28"]
    with pytest.raises(gd.Error, match="row 2: '202304' in column 'week' could be a week or a"):
        levels(table, "time: week, beyond: hold", days)
    assert levels(table, "time: week, period: iso_week", days) == [10, 10, 20, 40]
    assert levels(table, "time: week, period: mmwr_week", days) == [10, 20, 20, 40]
    assert levels(table, "time: week, period: month", ["2023-01-31", "2023-04-30"]) == [10, 40]


def test_years_need_their_period_or_another_name(levels):
    table = "year,p\n2023,1\n2024,2\n"
    days = ["2023-12-31", "2024-12-31", "2025-01-01"]
    with pytest.raises(gd.Error, match="'2023' in column 'year' could be a year or a number"):
        levels(table, "time: year, beyond: 0", days)
    assert levels(table, "time: year, period: year, beyond: 0", days) == [1, 2, 0]
    assert levels("n,2023,2024\nx,1,2\n", "period: year, beyond: 0", days) == [1, 2, 0]
    assert levels(table.replace("year", "day"), "time: day", [2023, 2024]) == [1, 2]


def test_days_are_added_up_into_periods_and_absent_ones_are_zero(levels):
    table = "y,w,p\n2023,1,1\n2023,W01,2\n2023,3,5\n"
    keys = "time: [y, w], period: iso_week, sum: true"
    assert levels(table, keys, [0, 7, 14]) == [3, 3, 5]
    assert levels(table, keys + ", gaps: zero", [0, 7, 14]) == [3, 0, 5]


def test_empty_cells_are_refused_only_where_a_run_reads_them(levels):
    table = "day,p,n\n0,,5\n1,NA,6\n2,4,7\n3,3,8\n4,,9\n6,6,9\n7,,9\n"
    assert levels(table, "time: day", [2, 3.5]) == [4, 3]
    assert levels(table, "time: day", [6, 6.5]) == [6, 6]
    assert levels(table, "time: day, between: linear", [2, 4, 6]) == [4, 4, 6]
    assert levels(table, "time: day, between: linear, beyond: 1", [0, 5, 9]) == [1, 5, 1]
    for keys, times, row in [
        ("", [1.5, 3], 2),
        ("", [2, 4], 6),
        ("", [5, 6], 6),
        (", beyond: hold", [2, 9], 6),
        (", between: linear", [1.5, 3], 2),
        (", between: linear", [3, 6.5], 8),
    ]:
        with pytest.raises(gd.Error, match=f"t.csv, row {row}, column 'p': the cell is empty"):
            levels(table, "time: day" + keys, times)


def test_a_saved_model_remembers_its_empty_cells(load, tmp_path):
    entry = "species: {X: 0}\nparameters: {p: {table: t.csv, time: day}}"
    model = load("day,p,n\n0,1,1\n1,,1\n2,3,1\n", entry)
    model.save(tmp_path / "saved.yaml")
    assert gd.load(tmp_path / "saved.yaml") == model
    with pytest.raises(gd.Error, match="t.csv, row 3, column 'p': the cell is empty"):
        gd.Ensemble(gd.load(tmp_path / "saved.yaml"), times=[2], replicates=1)


@pytest.mark.parametrize(
    "cells",
    [
        ["1666-09-02", "1666-10-01"],
        ["2 Sept 1666", "1 Oct 1666"],
        [datetime.date(1666, 9, 2), datetime.date(1666, 10, 1)],
        [pd.Period("1666-09-02", "D"), pd.Period("1666-10-01", "D")],
    ],
)
def test_dates_before_the_years_of_nanoseconds(cells):
    frame = pd.DataFrame({"date": pd.Series(cells, dtype=object), "p": [1, 2]})
    model = gd.Model(calendar="1666-09-02", parameters={"p": {"table": frame, "time": "date"}})
    assert model.to_dict()["parameters"]["p"]["times"][:2] == ["1666-09-02", "1666-10-01"]
    if "Sept" not in str(cells):
        indexed = gd.Model(calendar="1666-09-02", parameters={"p": pd.Series([1, 2], cells)})
        assert list(indexed.to_dict()["parameters"]["p"]["steps"]) == ["1666-09-02", "1666-10-01"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "windows-1252", "utf-16"])
def test_what_excel_saves_as_text(load, encoding):
    table = "region;People\r\nZürich;1.400,0\r\nCôte d’Or;600\r\n".encode(encoding)
    assert load(table, populations()).species == {"S[Zürich]": 1400, "S[Côte d’Or]": 600}


def test_a_workbook_is_searched_for_its_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["These are the notes."])
    sheet = book.create_sheet("Rates")
    rows = [["Rates, by day"], [], ["Date", "Contact Rate"]]
    rows += [[datetime.datetime(2023, 1, 2), 1.234], [datetime.date(2023, 1, 3), 2]]
    for row in rows:
        sheet.append(row)
    path = tmp_path / "t.xlsx"

    def read():
        book.save(path)
        table = {"table": path, "time": "date"}
        return gd.Model(calendar="2023-01-02", parameters={"contact_rate": table})

    series = {"times": ["2023-01-02", "2023-01-03"], "values": [1.234, 2]}
    assert read().to_dict()["parameters"]["contact_rate"] == series
    sheet.append(["soon", 3])
    with pytest.raises(gd.Error, match="t.xlsx, row 6: 'soon' in column 'Date' is no date"):
        read()
    book.copy_worksheet(sheet)
    with pytest.raises(gd.Error, match="on sheet 'Rates' or on sheet 'Rates Copy'"):
        read()
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(gd.Error, match="cannot be read as a workbook"):
        gd.Data(path)


def test_a_register_takes_where_and_period(load):
    table = "week,kind,from,to\n202302,7,a,b\n202303,8,b,a\n"
    model = load(
        table,
        "calendar: 2023-01-02\naxes: {zone: [a, b]}\nspecies:\n  S[zone]: 5\nevents:\n"
        "  trade: {table: t.csv, time: week, period: iso_week, where: {kind: 7}, move: [S]}",
    )
    assert model.to_dict()["events"]["trade"]["times"] == [7]


def test_a_damaged_table_of_any_arrangement_loads_or_is_refused(load):
    series = (
        "calendar: 2023-01-01\naxes: {zone: [a, b]}\nparameters:\n  p[zone]: {table: t.csv, %s}"
    )
    samples = [
        ("to,a,b\na,0,0.3\nb,0.1,0\n", ZONES),
        ("0,0.1\n0.3,0\n", ZONES),
        ("zone,1/2/23,1/13/23\na,1,\nb,3,4\n", series % "between: linear"),
        ("y,w,a,b\n2023,1,1,\n2023,3,3,4\n", series % "time: [y, w], period: iso_week, gaps: zero"),
        (
            "t,k,zone,p\n2023-01,x,a,1\n2023-01,x,b,2\n",
            series % "time: t, period: month, sum: true",
        ),
        ("region,people\nn,40\ns,60\nu,100\n", populations("where: {region: {not: u}}")),
    ]
    rng = random.Random(2)
    outcomes = set()
    for text, model in samples * 15:
        try:
            outcomes.add(type(load(mutated(text, rng), model)))
        except gd.Error:
            outcomes.add("refused")
    assert outcomes == {gd.Model, "refused"}
