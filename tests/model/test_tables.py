"""A table gives one model however it was saved, or else a message with its file, row and cause."""

import gzip
import random
import subprocess
import sys

import pandas as pd
import pytest
from sheets import mutated

import gillespie_dask as gd

HEAD = "calendar: 2021-01-01\naxes: {age: [child, adult]}\nspecies: {X: 0}\nparameters:\n  "
DOSES = "doses[age]: {table: t.csv, time: date}"
CLEAN = (
    "date,age,doses\n2021-01-02,child,0.5\n2021-01-02,adult,1200\n"
    "2021-01-31,child,1.125\n2021-01-31,adult,0\n"
)


@pytest.fixture
def load(tmp_path):
    def load(table, entry=DOSES, head=HEAD):
        (tmp_path / "t.csv").write_bytes(table.encode() if isinstance(table, str) else table)
        (tmp_path / "m.yaml").write_text(head + entry)
        return gd.load(tmp_path / "m.yaml")

    return load


def dated(first, second):
    return CLEAN.replace("2021-01-02", first).replace("2021-01-31", second)


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("1200", '"1,200"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN + "\nSource: our own count\n* provisional\n",
        "age,1/2/21,1/31/21\nchild,0.5,1.125\nadult,1200,0\n",
        CLEAN.upper().replace(",", " , "),
        "Doses, by age\n\n" + CLEAN.replace("\n", ",\n,,\n\n"),
        "date,adult,child\n2021-01-31,0,1.125\n2021-01-02,1.2e3,.5\n",
        "doses\nDate,remarks,Adult,Child\n2021-01-31,late,0,1.125\n2021-01-02,,1200,0.5\n",
        dated("02/01/2021", "31/01/2021"),
        dated("1/2/21", "1/31/21"),
        dated("02.01.2021 00:00", "31.01.2021 00:00"),
        dated("2-Jan-21", "31-Jan-21"),
        dated('"Saturday, January 2nd, 2021"', '"Sunday, January 31st, 2021"'),
        dated("20210102", "20210131"),
        dated("2021-01-02T00:00:00+01:00", "2021-01-31T00:00:00Z"),
    ],
)
def test_a_table_as_people_save_it(load, table):
    assert load(table).to_dict()["parameters"]["doses[age]"] == {
        "times": ["2021-01-02", "2021-01-31"],
        "values": [[0.5, 1200], [1.125, 0]],
    }


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (dated("02/01/2021", "03/01/2021"), "row 2: '02/01/2021' .* day or its month first"),
        (dated("2021-01-02", "2021-02-30"), "row 4: '2021-02-30' .* is no date"),
        (dated("44198", "44227"), "row 2: '44198' in column 'date' is a number and no date"),
        ("title\n\n" + CLEAN.replace("adult,0", "adlut,0"), "row 7: 'adlut' .* mean 'adult'"),
        (CLEAN.replace("adult,0", "child,0"), "row 5: time 2021-01-31, age child .* in row 4"),
        (CLEAN.replace("2021-01-31,adult,0\n", ""), "no row for time 2021-01-31, age adult"),
        (CLEAN.replace("1200", "").replace(",0\n", ",\n"), "row 3, column 'doses': it is empty"),
        (CLEAN.replace("1200", "-"), "row 3: '-' .* no number"),
        (CLEAN.replace("0.5", "0,5"), "row 2 has more cells"),
        (CLEAN.replace("0.5", "1").replace("1.125", '"1,125"'), "row 4: .* 1.125 or 1125"),
        ("date;age;doses;x\n2021-01-02;child;1,200;0.5\n", "row 2: .* could be 1200 or 1.2"),
        (CLEAN.replace("doses", "dose"), "no column 'doses'; did you mean 'dose'"),
        (CLEAN.replace("age", "group"), "no column 'age'"),
        ("date,age,doses\n", "no rows"),
        (b"\x00\x01" + CLEAN.encode(), "it is not text"),
    ],
)
def test_a_faulty_table(load, table, message):
    with pytest.raises(gd.Error, match=rf"line 5: parameters.doses\[age\]: t.csv.*{message}"):
        load(table)


def test_a_matrix_is_labelled_or_long(load):
    frame = pd.DataFrame([[4, 3], [2, 1]], ["adult", "child"], ["adult", "child"])
    long = "age_2,age,C\nchild,child,1\nadult,child,2\nchild,adult,3\nadult,adult,4\n"
    models = [load(text, "C[age, age]: {table: t.csv}") for text in (frame.to_csv(), long)]
    models.append(
        gd.Model(axes={"age": ["child", "adult"]}, parameters={"C[age, age]": {"table": frame}})
    )
    for model in models:
        assert model.to_dict()["parameters"]["C[age, age]"] == [[1, 2], [3, 4]]


def test_axes_counts_and_days(load, tmp_path):
    text = f"herd,S,n,opens\n7,{2**62 + 1},1,2021-01-03\n3,0,2.0,2020-12-31\n"
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode()))
    entries = (
        "axes: {herd: {table: t.csv}}\nparameters:\n  opens[herd]: {table: t.csv}\n"
        "species:\n  S[herd]: {table: t.csv.gz}\n  I[herd]: {table: t.csv, value: n}\n"
    )
    model = load(text, entries, "calendar: 2021-01-01\n")
    assert model.axes == {"herd": (7, 3)}
    assert list(model.species.values()) == [2**62 + 1, 0, 1, 2]
    assert list(model.parameters.values()) == [2, -1]
    with pytest.raises(gd.Error, match="row 3: 2.5 is no count"):
        load(text.replace("2.0", "2.5"), entries, "calendar: 2021-01-01\n")
    with pytest.raises(gd.Error, match="row 4: 'Total' looks like a total"):
        load(text + "Total,1,3,\n", entries, "")
    with pytest.raises(gd.Error, match="row 2: '2021-01-03' .* looks like a date"):
        load(text, entries, "")


def test_counts_that_are_also_labels_make_no_header(load):
    entries = "axes: {herd: {table: t.csv}}\nspecies:\n  S[herd]: {table: t.csv}\n"
    model = load("herd,S,I\n1,2,3\n2,3,1\n3,1,2\n", entries, "")
    assert list(model.species.values()) == [2, 3, 1]


def test_table_may_be_a_label():
    model = gd.Model(axes={"kind": ["table", "bed"]}, species={"N[kind]": {"table": 1, "bed": 2}})
    assert model.species == {"N[table]": 1, "N[bed]": 2}


def test_a_model_reads_nothing_outside_its_folder(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    (tmp_path / "t.csv").write_text(CLEAN)
    (inner / "link.csv").symlink_to(tmp_path / "t.csv")
    names = {"../t.csv": "outside", tmp_path / "t.csv": "outside", "link.csv": "outside"}
    for name, message in (names | {"file:///t.csv": "URL", "t.csv": "no such file"}).items():
        (inner / "m.yaml").write_text(HEAD + DOSES.replace("t.csv", f'"{name}"'))
        with pytest.raises(gd.Error, match=message):
            gd.load(inner / "m.yaml")
    with pytest.raises(gd.Error, match="no folder"):
        gd.loads(HEAD + DOSES.replace("t.csv", str(tmp_path / "t.csv")), "yaml")


def test_a_saved_model_needs_no_table(load, tmp_path):
    model = load(CLEAN, DOSES.replace("}", ", between: linear, beyond: 0}"))
    (tmp_path / "t.csv").unlink()
    for name in ("saved.yaml", "saved.json"):
        model.save(tmp_path / name)
        assert gd.load(tmp_path / name) == model
    with pytest.raises(gd.Error, match="SBML cannot hold a table"):
        model.save(tmp_path / "saved.xml")


def test_a_damaged_table_loads_or_is_refused(load):
    rng, outcomes = random.Random(1), set()
    for _ in range(150):
        try:
            outcomes.add(len(load(mutated(CLEAN, rng)).parameters))
        except gd.Error:
            outcomes.add("refused")
    assert outcomes == {2, "refused"}


def test_only_reading_a_table_imports_pandas():
    code = (
        "import sys, gillespie_dask as gd\n"
        "k = {'times': ['2021-01-01', '2021-01-09'], 'values': [1, 2], 'between': 'linear'}\n"
        "m = gd.Model(calendar='2021-01-01', parameters={'k': k})\n"
        "gd.simulate(m, t_end='2021-01-05', engine='numpy')\n"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 0.02", "about 2000", "maybe 500", "5820-6000"])
def test_text_among_numbers_is_not_taken_for_a_date(cell):
    table = pd.DataFrame({"a": ["x", "y"], "k": [cell, "1"]})
    with pytest.raises(gd.Error, match="row 1: .* in column 'k' is no number"):
        gd.Model(axes={"a": ["x", "y"]}, species={"A": 0}, parameters={"k[a]": {"table": table}})


def test_an_accent_may_be_a_character_of_its_own():
    table = pd.DataFrame({"town": ["Orle\N{COMBINING ACUTE ACCENT}ans"], "N": [7]})
    model = gd.Model(axes={"town": ["Orléans"]}, species={"N[town]": {"table": table}})
    assert model.species["N[Orléans]"] == 7
