import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import LocalCluster

from gillespie_dask.cli.main import main


@pytest.fixture
def command(towns_store):
    return lambda name, *words: CliRunner().invoke(main, [name, str(towns_store), *map(str, words)])


def csv(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), converters={"q10": float, "q50": float})


def test_the_default_table_is_short_and_says_so(command):
    lines = command("summary").stdout.splitlines()
    assert lines[0].split()[:6] == ["beta", "name", "time", "replicates", "mean", "std"]
    assert len(lines) == 62
    assert "5 of 9 times and the first 60 of 210 rows" in lines[-1]


def test_the_csv_has_every_row_and_exact_figures(command, ds):
    table = csv(command("summary", "I", "--total", "age", "--quantiles", "0.1,0.5", "-o", "-"))
    assert len(table) == 2 * 3 * 9
    own = table[(table["name"] == "I[*,north]") & (table["beta"] == 0.01)]
    values = ds.gillespie["I"].sum("age").sel(patch="north", beta=0.01).values
    np.testing.assert_array_equal(own[["q10", "q50"]].T, np.quantile(values, [0.1, 0.5], 0))


def test_labels_in_a_csv_are_no_formulas(command):
    table = csv(command("summary", "I", "--kind", "distribution", "--time", 0, "-o", "-"))
    assert set(table["patch"]) == {"north", "'=south", "$x^$"}
    assert set(zip(table["value"], table["probability"], strict=True)) == {(2, 1.0)}


def test_a_point_and_times_can_be_picked(command, ds):
    words = ["--at", "beta=1e-2", "--time", "2,4", "-o", "-"]
    table = csv(command("summary", "R", "--kind", "first-passage", "--at-least", 20, *words))
    reached = (ds.gillespie["R"].sel(beta=0.01, time=[2, 4]) >= 20).sum("replicate")
    assert table["passed"].tolist() == reached.values.tolist()
    assert csv(command("summary", "R", *words))["time"].tolist() == [2, 4]


def test_a_name_without_times(command):
    lines = command("summary", "end_time", "peak(cases)").stdout.splitlines()
    assert [line.split()[1] for line in lines[1:]] == ["end_time", "peak(cases)"] * 2


def test_a_scheduler_does_the_work(command):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=False, n_workers=1, **local) as cluster:
        result = command("summary", "R", "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks
    assert result.stdout == command("summary", "R").stdout


@pytest.mark.parametrize(
    ("file", "start", "words"),
    [
        ("a.png", b"\x89PNG", ["--total", "all"]),
        ("a.svg", b"<?xml", ["R", "--kind", "distribution"]),
        ("a.pdf", b"%PDF", ["I", "--kind", "extinction"]),
    ],
)
def test_plot_writes_each_format(command, tmp_path, file, start, words):
    assert command("plot", *words, "-o", tmp_path / file).exit_code == 0
    assert (tmp_path / file).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["summary", "r"], "did you mean 'R'"),
        (["summary", "--time", "2.2"], "the nearest is 2"),
        (["summary", "--at", "beta=5"], "beta has no label 5"),
        (["summary", "--at", "bet=5"], "did you mean 'beta'"),
        (["summary", "--bins", "5"], "--bins does not go with"),
        (["summary", "--kind", "distribution"], "one name at one time"),
        (["plot", "-o", "a.txt"], ".png, .svg, .pdf"),
        (["plot", "-o", "no/such/a.png"], "folder does not exist"),
    ],
)
def test_bad_input_gets_a_message(command, words, message):
    result = command(*words)
    assert result.exit_code
    assert message in result.stderr
