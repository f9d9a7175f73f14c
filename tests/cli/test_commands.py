import csv
import io

import click
import numpy as np
import pytest
from click.testing import CliRunner
from store_checks import assert_identical

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.cli.options import offer_resume


@pytest.fixture
def command(tmp_path, monkeypatch, examples):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seir.yaml").write_text((examples / "seir.yaml").read_text())
    return lambda line, *more: CliRunner().invoke(
        main, [*line.split(), *more], catch_exceptions=False
    )


def test_run_gives_what_python_gives_and_then_finds_the_store_complete(command, seir):
    line = (
        "run seir.yaml out.zarr --t-end 50 --points 11 --replicates 2e1 --seed 3 --set gamma=0.2 "
        "--set I=5 --sweep beta=0.2,0.4 --record I,infection --peak I --max-events 90 "
        "--shard-size 7"
    )
    assert "Computed 40 replicates" in command(line, "--stop-when", "R > 20").stdout
    expected = gd.Ensemble(
        seir,
        times=range(0, 51, 5),
        replicates=20,
        seed=3,
        parameters={"gamma": 0.2},
        initial={"I": 5},
        sweep={"beta": [0.2, 0.4]},
        record=["I", "infection"],
        peaks=["I"],
        max_events=90,
        stop_when="R > 20",
    )
    assert_identical(gd.open("out.zarr"), expected.run())
    for again in (command(line, "--stop-when", "R>20"), command("resume out.zarr")):
        assert "Nothing left to compute" in again.stdout
    assert "out.zarr: complete" in command("status out.zarr").stdout


def test_the_hint_to_resume_names_the_storage_options_and_no_value():
    with click.Context(main) as context:
        offer_resume("my run.zarr", {"key": "dummy-key", "anon": False})
    assert context.meta["resume"].endswith(
        "resume 'my run.zarr' --storage-option key=... --storage-option anon=..."
    )


@pytest.mark.parametrize(
    ("given", "repeated"),
    [
        ("--scheduler tcp://127.0.0.1:8786", "--scheduler tcp://127.0.0.1:8786"),
        ("--scheduler tls://me:dummy@127.0.0.1:8786", "--scheduler ..."),
        ("--scheduler wss://127.0.0.1:8786?token=dummy", "--scheduler ..."),
        ("--workers 2", "--workers 2"),
    ],
)
@pytest.mark.parametrize("line", ["resume out.zarr", "run seir.yaml out.zarr"])
def test_the_hint_to_resume_computes_in_the_same_place(line, given, repeated):
    name, *words = f"{line} {given}".split()
    with main.commands[name].make_context(name, words) as context:
        offer_resume("out.zarr", {})
    assert context.meta["resume"].endswith(f"resume out.zarr {repeated}")


@pytest.mark.parametrize(
    ("times", "options", "advice"),
    [
        ("2023-09-23 2023-09-30 2023-10-07 2023-10-14", "", "date>=2023-10-07"),
        ("2023-09-23 2023-09-30 2023-10-07 2023-10-14", "--period mmwr_week", "date>=2023-10-01"),
        ("2023-W38 2023-W39 2023-W40 2023-W41", "", "date>=2023-W40"),
    ],
)
def test_the_advice_on_early_rows_can_be_pasted(tmp_path, monkeypatch, times, options, advice):
    monkeypatch.chdir(tmp_path)
    gd.Model(
        calendar="2023-09-30",
        species={"I": 0},
        reactions={"fall_ill": "0 -> I @ 1"},
        observations={"cases": {"law": "poisson(fall_ill + 1)", "over": 7}},
    ).save("weeks.yaml")
    rows = [f"{time},{cases}\n" for time, cases in zip(times.split(), (9, 5, 8, 7), strict=True)]
    (tmp_path / "weeks.csv").write_text("date,cases\n" + "".join(rows))
    line = f"filter weeks.yaml weeks.csv out.zarr --seed 1 --workers 1 {options}"
    pasted = f"--where '{advice}'"
    assert pasted in CliRunner().invoke(main, line).output
    CliRunner().invoke(main, f"{line} {pasted}")
    assert gd.open("out.zarr")["observed"].values.ravel().tolist() == [8, 7]


def test_output_times_are_the_numbers_that_one_would_type(command):
    command("run seir.yaml out.zarr --t-end 1 --points 11 --replicates 1")
    assert gd.open("out.zarr").time.values.tolist() == [n / 10 for n in range(11)]


def test_check_shows_the_expanded_propensities(command):
    assert "progression: E -> I @ sigma * E\n" in command("check seir.yaml").stdout


def test_replay_writes_exact_times_and_inert_labels(command, tmp_path):
    (tmp_path / "m.yaml").write_text('species: {"=X": 4}\nreactions: {"@r": "`=X` -> 0 @ `=X`"}')
    command("run m.yaml out.zarr --t-end 99 --replicates 3 --seed 1")
    rows = list(csv.reader(io.StringIO(command("replay out.zarr --replicate 2").stdout)))
    assert rows[0] == ["number", "time", "waiting_time", "reaction", "'=X"]
    assert [row[3:] for row in rows[1:]] == [["'@r", count] for count in "3210"]
    times = gd.replay("out.zarr", replicate=2).events["time"]
    np.testing.assert_array_equal([float(row[1]) for row in rows[1:]], times)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check absent.yaml", "absent.yaml: no such model file"),
        ("run seir.yaml s --t-end 1 --replicates 0", "replicates must be"),
        ("run seir.yaml s --t-end -1 --replicates 1", "--t-end must be later"),
        ("run seir.yaml s --t-end nan --replicates 1", "t_end must be finite"),
        ("run seir.yaml s --t-end 1 --replicates 1 --set bta=1", "did you mean 'beta'"),
        ("run seir.yaml s --t-end 1 --replicates 1 --set beta=0,3", "'0,3' is not a number"),
        ("run seir.yaml s --t-end 1 --replicates 1 --set beta", "NAME=VALUE"),
        ("run seir.yaml s --t-end 1 --replicates 1 --set beta=-1", "reaction infection is -"),
        ("run seir.yaml . --t-end 1 --replicates 1", "no gillespie_dask store"),
        ("run seir.yaml seir.yaml --t-end 1 --replicates 1", "seir.yaml"),
        ("resume s", "no store at"),
        ("status s", "no store at"),
    ],
)
def test_bad_input_is_one_message_and_leaves_nothing(command, tmp_path, line, message):
    result = command(line)
    assert result.exit_code != 0
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["seir.yaml"]


def test_setting_an_array_with_no_elements_is_one_message(tmp_path):
    path = tmp_path / "empty.yaml"
    path.write_text("axes: {a: 2}\nspecies: {X: 1}\nreactions:\n  r[k in a if k > 5]: X -> 0 @ X\n")
    words = ["run", str(path), str(tmp_path / "out.zarr"), "--t-end=1", "--replicates=2"]
    result = CliRunner().invoke(main, [*words, "--set", "r=1"], catch_exceptions=False)
    assert (result.exit_code, "this is a reaction" in result.output) == (1, True)
