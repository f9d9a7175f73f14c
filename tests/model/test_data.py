"""Tables of data, matched to a model's observations."""

import numpy as np
import pandas as pd
import pytest
from sheets import values_in

import gillespie_dask as gd

SECTIONS = {
    "axes": {"age": ["young", "old"]},
    "species": {"I[age]": 5},
    "observations": {
        "cases[age]": "poisson(I[age])",
        "load": "normal(sum(I), 1)",
        "older[a in age if a > 0]": "poisson(I[a])",
    },
}
MODEL = gd.Model(calendar="2021-03-13", **SECTIONS)
LABELS = ("cases[young]", "cases[old]", "load")
VALUES = [[3, 0, -1.5], [np.nan] * 3, [np.nan, 7, 2.25]]
DATES = pd.to_datetime(["2021-03-14", "2021-03-15", "2021-03-17"])


def saved(tmp_path, text):
    (tmp_path / "data.csv").write_bytes(text.encode())
    return tmp_path / "data.csv"


def read(tmp_path, text, model=MODEL):
    return values_in(saved(tmp_path, text), model)


def check(values):
    assert values == {
        "cases[young]": {1: 3},
        "cases[old]": {1: 0, 4: 7},
        "load": {1: -1.5, 4: 2.25},
    }


@pytest.mark.parametrize(
    "text",
    [
        "time,age,cases,load\n4,old,7,2.25\n1,young,3,\n1,old,0,NA\n1,,,-1.5\n2,old,,\n",
        "\ufeffWeekly returns\r\n\r\nLoad;DATE;Age;Cases\r\n-1,5;14.03.2021;Young;3\r\n"
        ";14.03.2021;old;0\r\nn/a;15.03.2021;old;\r\n2,25;17.03.2021;old;7,0\r\n",
        ",time,load,cases[old],cases[young]\n0,1,-1.5,0,3\n1,2,,,\n2,4,2.25,7,\n",
    ],
)
def test_files(tmp_path, text):
    check(read(tmp_path, text))


@pytest.mark.parametrize("index", [DATES, DATES.rename("date"), pd.Index([1, 2, 4], name="time")])
def test_frames(index):
    frame = pd.DataFrame(VALUES, index, LABELS)
    check(values_in(frame, MODEL))
    check(values_in(frame.convert_dtypes().iloc[::-1], MODEL))
    if index.name:
        check(values_in(frame.reset_index(), MODEL))


def test_row_numbers_are_not_taken_for_times():
    with pytest.raises(gd.Error, match="no column, and no index, named 'time' or 'date'"):
        gd.Data(pd.DataFrame({"load": [1, 2]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,laod\n1,2", "data.csv: the column 'laod' is neither .* did you mean 'load'"),
        ("time,load,LOAD\n1,2,3", "two columns for load"),
        ("time,age\n1,old", "no column for an observation"),
        ("time,date,load\n1,2021-03-14,2", "keep one of them"),
        ("time,load\n1,\n2,many", "row 3: 'many' in column 'load' is no number"),
        ("time,load\n1,2\n,3", "row 3: the cell in column 'time' is empty"),
        ("time,load\n1,2\n2,2\n1,", "row 4: 2021-03-14 is already in row 2"),
        ("time,age,cases\n1,old,2\n1,old,2", "row 3: .* with these labels is already in row 2"),
        ("time,age,load\n1,old,2\n1,young,3", "row 3: 2021-03-14 of load is already in row 2"),
        ("time,age,cases\n1,odl,2", "row 2: 'odl' in column 'age' is no label .* mean 'old'"),
        ("time,age,cases\n1,,2", "row 2: cases needs a label in column 'age'"),
        ("time,cases\n1,2\n1,3", "no column 'age' for the labels of cases"),
        ("time,age,older\n1,young,2", "row 2: older has no element with these labels"),
        ("time,load,Remarks\n1,2,x", "'Remarks' is neither .* cases has no column"),
        ("date,load\n2021-W53,2", "'2021-W53' in column 'date' is no period that the calendar has"),
        ("date,load\nsoon,2", "'soon' in column 'date' is no date"),
        ("date,load\n2021-03-14,2\nTotal,2", "row 3: 'Total' looks like a total; delete the row"),
        ("time,age,cases\n1,old,2\n,Total,2", "row 3: 'Total' looks like a total"),
        ("time,young,old\n1,2,3", r"'young' could hold cases\[young\] or older\[young\]"),
        ("time,age,cases[old]\n1,young,2", "row 2: .* with another label in column 'age'"),
        ('time,load\n1,"1,511"', "could be 1.511 or 1511"),
        ('time,cases[old]\n1,"1,000"', "could be 1 or 1000"),
        ("time,load\n", "no rows"),
    ],
)
def test_bad_data_is_refused(tmp_path, text, message):
    with pytest.raises(gd.Error, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,age,cases\n1,old,\n2,old,2.5", "data.csv, row 3.* 2.5 .*no count"),
        ("time,age,cases\n1,old,-1", "row 2.* -1 "),
        ("time,load\n1,2\n-1,2", "row 3.* 2021-03-12 lies before the start, 2021-03-13"),
        ("time,load\n1,NA", "nothing was observed"),
    ],
)
def test_values_that_a_filter_cannot_use_are_refused(tmp_path, text, message):
    with pytest.raises(gd.Error, match=message):
        gd.Filter(MODEL, saved(tmp_path, text))


def test_what_the_model_lacks_is_named(tmp_path):
    with pytest.raises(gd.Error, match="a date needs a model with a calendar"):
        read(tmp_path, "date,load\n2021-03-14,1", gd.Model(**SECTIONS))
    with pytest.raises(gd.Error, match="the model has no observations"):
        read(tmp_path, "time,load\n1,1", gd.Model(species={"I": 1}))


@pytest.mark.parametrize("text", ['time,cases[old]\n1,"1,511"', "time;cases[old]\n1;1.511"])
def test_a_count_is_whole_so_its_mark_groups_thousands(tmp_path, text):
    assert read(tmp_path, text) == {"cases[old]": {1: 1511}}


@pytest.mark.parametrize(
    ("key", "text", "labels"),
    [
        ("cases[age]", "date,Old,young\n2021-03-14,2,1", ("cases[young]", "cases[old]")),
        ("cases[age, sex]", "time,sex,old,young\n1,m,2,1", ("cases[young,m]", "cases[old,m]")),
    ],
)
def test_labels_may_head_the_columns(tmp_path, key, text, labels):
    axes = SECTIONS["axes"] | {"sex": ["f", "m"]}
    observations = {key: "poisson(I)", "load": "normal(I, 1)"}
    model = gd.Model(calendar="2021-03-13", axes=axes, species={"I": 5}, observations=observations)
    assert read(tmp_path, text, model) == {labels[0]: {1: 1}, labels[1]: {1: 2}}
