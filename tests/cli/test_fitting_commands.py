"""`filter` and `fit`, and the other commands on their stores."""

import io
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

FIT = "fit flu.yaml early.csv fit.zarr --seed 1 --draws 40 --prior beta='uniform(1.5, 2.5)'"


@pytest.fixture(autouse=True)
def _in_the_school(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples / "school", tmp_path / "school"))


def say(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_filter():
    command = "filter flu.yaml early.csv s.zarr --particles 500 --replicates 2 --seed 1 --set I=2"
    command += " --sweep beta=1.5,2 --method binomial --dt 1/4 --t-start -1"
    assert "Computed 4 filters" in say(command)
    options = {"initial": {"I": 2}, "sweep": {"beta": [1.5, 2]}, "method": "binomial", "dt": 0.25}
    same = gd.Filter(
        gd.load("flu.yaml"), "early.csv", particles=500, replicates=2, seed=1, t_start=-1, **options
    ).run()
    xr.testing.assert_equal(gd.open("s.zarr").compute(), same)
    assert "Nothing left" in say("resume s.zarr")
    assert "filters  2 of 2 readable" in say("status s.zarr")
    assert "no fault" in say("verify s.zarr")
    assert "approximate" in say("summary s.zarr -o table.csv")
    expected = same.gillespie.summary().log_likelihood.values
    assert pd.read_csv("table.csv").log_likelihood.tolist() == pytest.approx(expected)
    assert "observed" in say("summary s.zarr in_bed --kind filtered --at beta=2")
    say("run flu.yaml later.zarr --start s.zarr --t-end 8 --record in_bed --seed 1")
    assert gd.open("later.zarr").time.values.tolist() == [6, 7, 8]  # at the data's step
    say("plot s.zarr --forecast later.zarr -o bands.png")
    say("plot s.zarr --kind likelihood --along beta -o slice.png")
    assert "no path to replay" in say("replay s.zarr --replicate 0", 1)
    for line, message in (
        ("summary s.zarr --kind extinction", "does not go with this store's filter"),
        ("summary s.zarr I", "NAMES does not go with"),
        ("plot s.zarr --paths 2 -o a.png", "--paths does not go with"),
        ("plot later.zarr --kind pairs -o a.png", "does not go with this store's ensemble"),
        ("plot later.zarr --forecast later.zarr -o a.png", "--forecast does not go with"),
    ):
        assert message in say(line, 2)


def test_fit():
    said = say(f"{FIT} --particles 50 --progress")
    assert "temperature" in said
    assert "Computed 2 chains" in said
    assert "chains  2 of 2 readable" in say("status fit.zarr")
    assert "no fault" in say("verify fit.zarr")
    table = pd.read_csv(io.StringIO(say("summary fit.zarr --quantiles 0.5 -o -")))
    assert table.q50[0] == pytest.approx(gd.open("fit.zarr").beta.median())
    say("run flu.yaml later.zarr --start fit.zarr --t-end 8 --sweep contact=1,0")
    assert gd.open("later.zarr").counts.shape == (2, 80, 3, 2)
    say("plot fit.zarr I --forecast later.zarr -o bands.png")
    say("plot fit.zarr --kind pairs -o pairs.png")
    say("plot fit.zarr --total all -o total.png")
    assert "kind 'fit', not 'ensemble'" in say("replay fit.zarr --replicate 0", 1)
    assert "both --set and --prior" in say(f"{FIT} --set beta=1", 2)
    assert "expected one distribution" in say(f"{FIT} --prior gamma=1", 1)


def test_a_fit_that_cannot_be_trusted_says_so():
    Path("one.csv").write_text("time,in_bed\n3,26\n")
    command = FIT.replace("early.csv", "one.csv")
    for line in (f"{command} --particles 1 --chains 1", "resume fit.zarr"):
        assert say(line, 3).count("Error: this fit cannot be trusted. The likelihood is noisy") == 1
    assert "Warning: this fit cannot be trusted" in say("summary fit.zarr")
