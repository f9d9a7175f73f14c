"""The command line. Starting is timed in new processes, and each command's own work in this one."""

import io
import os
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from importlib.util import find_spec

import pandas as pd

import gillespie_dask as gd
from benchmarks.features.inferring import CASES, PRIORS
from benchmarks.features.rows import (
    DAILY,
    DAYS,
    Pair,
    Work,
    add_row,
    daily_cases,
    district,
    new_store,
    row,
    village,
)
from benchmarks.features.simulating import STEPS
from benchmarks.features.studying import BOUNDS
from gillespie_dask.cli.main import main

PYTHON = "the same in Python"
RUN = f"run village.yaml {{store}} --t-end {DAYS} --step 1 --seed 1 --workers 1"
FILTER = "village.yaml cases.csv {store} --method binomial --dt 0.25 --seed 1 --workers 1"


def _command(line: str) -> Work:
    """Return work that runs a command, with a new store in the place of `{store}`."""

    def run() -> None:
        words = shlex.split(line.format(store=new_store()))
        # A fit of few draws exits with its verdict. A fault is raised as another error.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), suppress(SystemExit):
            main(words, standalone_mode=False)

    return run


def _village() -> gd.Model:
    model = village(observations=CASES)
    model.save("village.yaml")
    return model


def _ensemble(replicates: int, **options: object) -> gd.Ensemble:
    return gd.Ensemble(_village(), times=DAILY, replicates=replicates, seed=1, **options)


def _process(*arguments: str) -> Work:
    """Return work that runs Python anew. It keeps byte code, as an installed package has it."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, env=environment, check=True, capture_output=True)


@row(100, "places", "importing NumPy")
def import_and_load(places: int) -> Pair:
    district(places).save("district.yaml")
    program = "import gillespie_dask as gd; gd.load('district.yaml')"
    return _process("-c", program), _process("-c", "import numpy")


@row(100, "replicates", "importing xarray, Zarr and Numba")
def first_result(replicates: int) -> Pair:
    _village()

    def run() -> None:
        words = RUN.format(store=new_store()).split()
        _process("-m", "gillespie_dask", *words, "--replicates", str(replicates))()

    return run, _process("-c", "import xarray, zarr, numba")


@row(200, "replicates", PYTHON)
def run_with_draws(replicates: int) -> Pair:
    draws = pd.DataFrame({"beta": [0.3, 0.4] * (replicates // 2)})
    draws.to_csv("draws.csv", index=False)
    ensemble = _ensemble(replicates, parameters={"beta": draws["beta"].to_numpy()})
    return _command(f"{RUN} --draws draws.csv"), lambda: ensemble.run(new_store(), workers=1)


@row(200, "replicates", PYTHON)
def run_from_states(replicates: int) -> Pair:
    past = new_store()
    _ensemble(replicates).run(past, workers=1)
    line = f"run village.yaml {{store}} --start {past} --t-end {2 * DAYS} --step 1 --workers 1"

    def in_python() -> None:
        states = gd.open(past).gillespie.states()
        later = gd.Ensemble(_village(), start=states, times=range(DAYS, 2 * DAYS + 1))
        later.run(new_store(), workers=1)

    return _command(line), in_python


@row(100, "places", "loading the model and setting an ensemble up")
def check(places: int) -> Pair:
    district(places).save("district.yaml")
    return (
        _command("check district.yaml --expand"),
        lambda: gd.Ensemble(gd.load("district.yaml"), times=[1], replicates=1),
    )


@row(100, "places", PYTHON)
def convert(places: int) -> Pair:
    district(places).save("district.yaml")
    command = _command("convert district.yaml district.xml --overwrite")
    return command, lambda: gd.load("district.yaml").save("district.xml")


@row(100, "replicates", PYTHON)
def compare(replicates: int) -> Pair:
    model = _village()
    line = f"compare village.yaml --t-end {DAYS} --step 1 --method binomial --dt 0.25 --workers 1"
    return (
        _command(f"{line} --replicates {replicates}"),
        lambda: gd.compare(model, times=DAILY, replicates=replicates, workers=1, **STEPS),
    )


@row(100, "days", PYTHON)
def filtering(days: int) -> Pair:
    daily_cases(days).to_csv("cases.csv", index=False)
    filters = gd.Filter(_village(), "cases.csv", particles=100, seed=1, **STEPS)
    command = _command(f"filter {FILTER} --particles 100")
    return command, lambda: filters.run(new_store(), workers=1)


@row(20, "draws", "the same in Python, in memory")
def fit(draws: int) -> Pair:
    daily_cases(10).to_csv("cases.csv", index=False)
    filters = gd.Filter(_village(), "cases.csv", particles=32, seed=1, **STEPS)
    priors = " ".join(f"--prior '{name}={law}'" for name, law in PRIORS.items())
    command = _command(f"fit {FILTER} {priors} --particles 32 --draws {draws} --chains 1")
    return command, lambda: gd.Fit(filters, PRIORS, draws=draws, chains=1).run(workers=1)


@row(5, "days", "the same in Python, in memory")
def maximize(days: int) -> Pair:
    daily_cases(days).to_csv("cases.csv", index=False)
    filters = gd.Filter(_village(), "cases.csv", particles=100, seed=1, **STEPS)
    bounds = " ".join(f"--bounds {name}={low}..{high}" for name, (low, high) in BOUNDS.items())
    command = _command(f"maximize {FILTER} {bounds} --particles 100 --starts 2")
    return command, lambda: gd.Maximize(filters, BOUNDS, starts=2).run(workers=1)


def _swept_store(replicates: int) -> str:
    store = new_store()
    _ensemble(replicates, sweep={"beta": [0.33, 0.35]}).run(store, workers=1)
    return store


def _plot(replicates: int) -> Pair:
    store = _swept_store(replicates)
    command = _command(f"plot {store} I --output figure.png")
    return command, lambda: gd.open(store).gillespie.plot("I").savefig("figure.png")


@row(20, "places", PYTHON)
def summary_of_places(places: int) -> Pair:
    store = new_store()
    gd.Ensemble(district(places), times=DAILY, replicates=20, seed=1).run(store, workers=1)
    return (
        _command(f"summary {store} --output summary.csv"),
        lambda: gd.open(store).gillespie.summary().to_dataframe().to_csv("summary.csv"),
    )


def _on_store(line: str, replicates: int) -> Pair:
    store = _swept_store(replicates)
    command, _, options = line.partition(" ")
    return _command(f"{command} {store} {options}"), lambda: gd.open(store).gillespie.summary()


_LINES = {
    "status": "status",
    "resume": "resume --workers 1",
    "verify": "verify --workers 1",
    "replay": "replay --replicate 3 --at beta=0.35 --output path.csv",
    "summary": "summary",
    "summary_to_file": "summary --output summary.csv",
    "contrast": "summary I --kind contrast",
    "passage": "summary I --kind first-passage --at-least 230",
}
if find_spec("matplotlib"):
    add_row("plot", _plot, 200, "replicates", PYTHON)
for _name, _line in _LINES.items():
    add_row(_name, partial(_on_store, _line), 200, "replicates", "the store's summary in Python")
