"""Small files that would take far more time or memory than their size suggests."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gillespie_dask as gd
from gillespie_dask.inference.data import cells
from gillespie_dask.inference.data.series import read_data
from gillespie_dask.model.tables import spellings


def network_of(place_count):
    return gd.Model(
        axes={"place": [f"p{number}" for number in range(place_count)]},
        species={"X[place]": 0},
        reactions={"arrive[place]": "0 -> X[place] @ 1"},
        observations={"cases[place]": "poisson(arrive[place])"},
    ).network


def test_rows_that_each_have_a_time_and_a_label_of_their_own_are_refused():
    places = [f"p{number}" for number in range(3200)]
    data = pd.DataFrame({"time": range(1, 3201), "place": places, "cases": 1})
    with pytest.raises(gd.Error, match=r"3,200 times for each of 3,200 elements .* 10,000,000"):
        read_data(data, network_of(3200), 0)


def test_zeros_for_many_labels_over_a_long_time_are_refused():
    data = pd.DataFrame({"time": [1, 2, 3, 4, 900_000], "place": "p0", "cases": 1})
    with pytest.raises(gd.Error, match="900,000 times for each of 500 elements"):
        read_data(data, network_of(500), 0, "zero")


def test_unobserved_gaps_show_fewer_times_where_all_would_pass_the_limit(monkeypatch):
    monkeypatch.setattr(cells, "MOST_ENTRIES", 100)
    times = [1, 2, 3, 4, 500, 501, 502, 1000]
    data = pd.DataFrame({"time": times, "p0": 1})
    series = read_data(data, network_of(1), 0, "unobserved")
    assert len(series.times) == 100
    assert series.begins[~np.isnan(series.values)].tolist() == [time - 1 for time in times]


@pytest.mark.parametrize("helper", ["_decimal_mark", "_loose_key"])
def test_the_work_on_a_wide_file_grows_only_with_its_columns(helper, monkeypatch, tmp_path):
    calls = []
    original = getattr(spellings, helper)
    monkeypatch.setattr(spellings, helper, lambda text: calls.append(text) or original(text))
    data = pd.DataFrame({"time": [1]} | {f"P{number}": "1,200" for number in range(60)})
    data.to_csv(tmp_path / "wide.csv", index=False)
    assert (read_data(tmp_path / "wide.csv", network_of(60), 0).values == 1200).all()
    assert 0 < len(calls) < 10 * 60


def workbook_with_rows(path, rows, shared_text):
    """Write a workbook whose sheet has these rows of XML, and one text that cells can share."""
    plain = path.with_name("plain.xlsx")
    book = openpyxl.Workbook()
    book.active["A1"] = "time"
    book.save(plain)
    namespace = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    with zipfile.ZipFile(plain) as source:
        parts = {name: source.read(name).decode() for name in source.namelist()}
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(
        "</Types>", f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    )
    parts["xl/sharedStrings.xml"] = f"<sst {namespace}><si><t>{shared_text}</t></si></sst>"
    sheet = f"<worksheet {namespace}><sheetData>{rows}</sheetData></worksheet>"
    parts["xl/worksheets/sheet1.xml"] = sheet
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name, content in parts.items():
            target.writestr(name, content)
    return path


def test_a_row_that_repeats_a_long_text_is_refused_before_it_is_written(tmp_path, monkeypatch):
    row = "<row>" + '<c t="s"><v>0</v></c>' * 200 + "</row>"
    path = workbook_with_rows(tmp_path / "long.xlsx", row, "x" * 2**20)
    monkeypatch.setattr("gillespie_dask.model.tables.files.cell_text", pytest.fail)
    with pytest.raises(gd.Error, match="larger than the limit of 128 MiB"):
        gd.Data(path)


def test_a_row_far_beyond_the_last_that_excel_has_is_refused(tmp_path):
    row = '<row r="900000000"><c t="s"><v>0</v></c></row>'
    with pytest.raises(gd.Error, match="more than the limit of 1,048,576 rows"):
        gd.Data(workbook_with_rows(tmp_path / "far.xlsx", row, "time"))
