"""Variables, continuous species and the mean field on the command line."""

import io
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

CELL = """
species: {G: 1, A: 100, B: 0}
variables:
  volume: {initial: 1, rate: 0.5 * volume}
reactions:
  lose: G -> 0 @ 0.3 * G * volume
  turn: A -> B @ 0.5 * A
"""
RUN = "run cell.yaml s.zarr --times 0,2 --seed 1"
LABEL = "hybrid (approximate, continuous = A, B)"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cell.yaml").write_text(CELL)
    return lambda line: CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def last(name, store="s.zarr"):
    return gd.open(store).gillespie[name].isel(time=-1).to_numpy()


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ("", "hybrid"),
        ("--tolerance 1e-8", "hybrid"),
        ("--continuous B --continuous A", LABEL),
        ("--method mean_field", "mean_field (approximate)"),
    ],
)
def test_check_names_the_method(command, options, method):
    output = command(f"check cell.yaml {options}").stdout
    assert output.endswith(f"method: {method}\n")
    assert "volume" in output
    assert "`" not in output


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--continuous volume", "volume is no species"),
        ("--continuous Z", "continuous: unknown"),
        ("--method direct", "cannot run variables"),
    ],
)
def test_check_refuses_what_a_run_would(command, options, words):
    result = command(f"check cell.yaml {options}")
    assert result.exit_code
    assert words in result.stderr


def test_initial_values_are_set_swept_and_read_from_a_table(command, tmp_path):
    output = command(f"{RUN} --replicates 2 --continuous A,B --set A=10.5 --sweep volume=1,2.5")
    assert LABEL in output.stdout
    np.testing.assert_allclose(last("A"), 10.5 / np.e, 1e-5)
    np.testing.assert_allclose(last("volume")[:, 0], np.e * np.array([1, 2.5]), 1e-5)
    summary = command("summary s.zarr volume")
    assert LABEL in summary.output

    command("run cell.yaml set.zarr --times 2 --replicates 1 --set volume=3")
    np.testing.assert_allclose(last("volume", "set.zarr"), 3 * np.e, 1e-5)
    (tmp_path / "draws.csv").write_text("volume,A\n2,0.5\n4,1.5\n")
    command("run cell.yaml drawn.zarr --times 2 --draws draws.csv --method mean_field")
    np.testing.assert_allclose(last("volume", "drawn.zarr"), np.e * np.array([2, 4]), 1e-6)
    np.testing.assert_allclose(last("A", "drawn.zarr"), np.array([0.5, 1.5]) / np.e, 1e-6)


@pytest.mark.slow
def test_a_run_goes_on_with_the_continuous_species_unless_told_not_to(command):
    command(f"{RUN} --replicates 2 --continuous A,B")
    assert LABEL in command("run cell.yaml on.zarr --start s.zarr --times 4").stdout
    np.testing.assert_allclose(last("A", "on.zarr"), 100 / np.e**2, 1e-5)
    exact = command("run cell.yaml whole.zarr --start s.zarr --times 2 --continuous ''")
    assert f"hybrid, after {LABEL}, rounded to whole counts" in exact.stdout
    assert last("A", "whole.zarr").tolist() == [37, 37]


def test_compare_takes_continuous_species(command):
    result = command("compare cell.yaml --times 2 --continuous A,B --replicates 50 --seed 1 -o -")
    assert f"{LABEL} against hybrid (exact)" in result.stderr
    table = pd.read_csv(io.StringIO(result.stdout)).set_index(["figure", "name"])
    assert table.loc[("std", "A"), "is_clear"]


def test_only_the_mean_field_needs_no_number_of_replicates(command):
    assert "Missing option '--replicates'" in command(RUN).output
    with pytest.raises(gd.Error, match="replicates is missing"):
        gd.Ensemble(gd.load("cell.yaml"), times=[2])
    assert command(f"{RUN} --method mean_field").exit_code == 0
    np.testing.assert_allclose(last("A"), [100 / np.e], rtol=1e-6)
