"""`filter` and `fit` take the keywords of `gd.Data` as options."""

import shlex
from pathlib import Path

import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

MODEL = """calendar: 2023-01-02
axes: {place: [isle, cape, land]}
species: {"X[place]": 0}
reactions: {"onset[place]": "0 -> X[place] @ 1"}
observations: {"cases[place]": "poisson(onset[place] + 1)", deaths: poisson(1)}
"""
ROWS = """Year,Week,Kind,Name,Total Cases
2022,52,"a, b",isle,1
2023,1,"a, b",isle,6
2023,1,"a, b",cape,5
2023,1,"a, b",land,11
2023,2,"a, b",isle,13
2023,2,"a, b",cape,14
2023,2,"a, b",land,27
2023,3,"a, b",isle,21
2023,3,"a, b",cape,19
2023,3,"a, b",land,40
2023,3,c,isle,0
"""
COLUMNS = "--columns 'cases=Total Cases' --columns place=name --columns deaths="
READING = (
    f"""--time year,week --period iso_week {COLUMNS} --where 'kind="a, b"' --where 'year>=2023'"""
)


@pytest.fixture(autouse=True)
def _with_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.yaml").write_text(MODEL)
    Path("d.csv").write_text(ROWS)


def say(command, options):
    return CliRunner().invoke(main, shlex.split(f"{command} m.yaml d.csv s.zarr {options}"))


def test_the_options_are_the_keywords():
    options = f"{READING} --where name!=land --cumulative cases --gaps cases=zero"
    result = say("filter", f"{options} --particles 100 --seed 1 --engine numpy --workers 1")
    assert result.exit_code == 0, result.output
    data = gd.Data(
        "d.csv",
        time=["year", "week"],
        period="iso_week",
        columns={"cases": "Total Cases", "place": "name", "deaths": None},
        where={"kind": "a, b", "year": 2023, "name": ["isle", "cape"]},
        cumulative=["cases"],
    )
    same = gd.Filter(gd.load("m.yaml"), data, particles=100, seed=1, gaps={"cases": "zero"})
    xr.testing.assert_equal(gd.open("s.zarr").compute(), same.run(engine="numpy", workers=1))


@pytest.mark.parametrize("command", ["filter", "fit --prior X='poisson(1)'"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "(see --time)"),
        ("--time year --time week", "(see --period)"),
        (READING, "Leave it out with --where 'Name!=land'"),
        ("--where kind", "expected COLUMN=VALUES"),
        ("--where kind=a --where kind!=c", "kind takes either"),
        ("--columns cases", "expected NAME=COLUMN"),
        ("--gaps zero --gaps cases=counted", "give one CHOICE"),
    ],
)
def test_errors_advise_options(command, options, message):
    result = say(command, options)
    assert result.exit_code
    assert message in " ".join(result.output.split())
