"""The jobs in `format-3/`. Release 0.3.0 wrote those stores, and they are never made again.

Each archive holds a `finished` store, an `unfinished` one of the same job, and `recorded.json`
with what they showed. A job that goes on from an earlier result has that too, as `earlier.nc`.

`python format_3.py NAME...` writes the archives of jobs that have none.
"""

import contextlib
import json
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pandas as pd
import xarray as xr
from format_2 import SWEEP, TOWNS
from recorded_values import REPLAYED, status_of, values_of

import gillespie_dask as gd
from gillespie_dask.inference.estimators.store import SavedStates
from gillespie_dask.runs.ensemble.summary_job import SummaryJob
from gillespie_dask.storage.commit import ShardFiles

FOLDER = Path(__file__).with_name("format-3")

SCHOOL = gd.Model(
    species={"S": 30, "I": 3},
    parameters={"beta": 0.5, "gamma": 0.25, "tested": 10},
    definitions={"share": "I / 33"},
    reactions={"infection": "S -> I @ beta * S * share", "recovery": "I -> 0 @ gamma * I"},
    events={"closure": {"when": "I >= 6", "set": {"beta": "beta / 2"}}},
    observations={
        "cases": "poisson(infection + 0.5)",
        "returns": {"law": "poisson(recovery + 0.5)", "over": 3},
        "positive": "binomial(tested, 0.1 + share / 2)",
    },
)
# Each observation has its own intervals. One count is only a limit, and a parameter is a column.
REPORTS = pd.DataFrame(
    {
        "time": [2, 4, 6],
        "cases": [3, None, "<5"],
        "returns": [None, 2, None],
        "positive": [1, None, 3],
        "tested": [8, 9, 12],
    }
)
CELL = gd.Model(
    species={"P": 40, "rna": 0},
    parameters={"gamma": 0.25},
    variables={"volume": {"initial": 1, "rate": "gamma * volume"}},
    reactions={
        "transcribe": "0 -> rna @ volume",
        "translate": "0 -> P @ 4 * rna",
        "degrade": "P -> 0 @ gamma * P",
    },
    events={"divide": {"when": "volume >= 2", "set": {"volume": "volume / 2", "rna": 0}}},
    observations={"signal": "normal(P, 8)"},
)
SIGNALS = pd.DataFrame({"time": [2, 4, 6], "signal": [30, 33, 21]})
WARDS = gd.Model(
    axes={"ward": ["east", "west"]},
    species={"I[ward]": 4},
    parameters={"admission[ward]": 2, "gamma": 0.25},
    reactions={
        "admit[ward]": "0 -> I[ward] @ admission[ward]",
        "leave[ward]": "I[ward] -> 0 @ gamma * I[ward]",
    },
    observations={"seen[ward]": "poisson(I[ward] + 0.5)"},
)
LINKED_WARDS = gd.Model(
    axes={"ward": ["east", "west"]},
    species={"I[ward]": 4},
    parameters={"gamma": 0.25},
    reactions={
        "infect[ward]": "0 -> I[ward] @ 1 + sum(I) / 16",
        "leave[ward]": "I[ward] -> 0 @ gamma * I[ward]",
    },
    observations={"seen[ward]": "poisson(I[ward] + 0.5)"},
)
CENSUS = pd.DataFrame({"time": [2, 2, 4, 4], "ward": ["east", "west"] * 2, "seen": [5, 3, 8, 4]})
GENE = gd.Model(
    species={"rna": 0},
    parameters={"dose": 1, "beta": 0.5, "gamma": 0.25},
    reactions={"make": "0 -> rna @ beta * dose", "decay": "rna -> 0 @ gamma * rna"},
    observations={"spots": "binomial(rna, 0.75)"},
)
CELLS = pd.DataFrame({"dose": [1, 1, 1, 2, 2, 2], "spots": [1, 2, 2, 4, 2, 5]})
STEPS = {"method": "binomial", "dt": 0.5}
PRIORS = {"beta": "loguniform(0.125, 4)", "gamma": "lognormal(meanlog=log(beta), sdlog=1)"}


class Case(NamedTuple):
    """A job of any number of replicates, chains or starts, and where its store was interrupted."""

    job: Callable  # of that number, and then of any earlier result
    size: int
    interrupted_step: tuple[type, str]  # a class and its method
    steps_taken: int
    earlier: Callable | None = None
    gives_states: bool = False


def paths(model, earlier=None, **options):
    """`earlier` gives states to start from."""

    def job(replicates, start=None):
        common = {"times": [3, 6], "seed": 1, "sweep": SWEEP, "start": start}
        return gd.Ensemble(model, replicates=replicates, **common | options)

    if "keep" in options:
        return Case(job, 4, (SummaryJob, "reduce"), 1)
    return Case(job, 4, (ShardFiles, "write"), 1, earlier, gives_states=True)


def filters(model, data, earlier=None, **options):
    def job(replicates, start=None):
        common = {"particles": 8, "seed": 2, "sweep": SWEEP, "start": start}
        return gd.Filter(model, data, replicates=replicates, **common | options)

    return Case(job, 4, (ShardFiles, "write"), 1, earlier, gives_states=True)


def fit(likelihood, priors, saves, earlier=None, gives_states=True):
    def job(chains, start=None):
        return gd.Fit(likelihood(), priors, draws=20, chains=chains, seed=3, start=start)

    return Case(job, 2, (SavedStates, "save"), saves, earlier, gives_states)


def maximum(likelihood, bounds, saves, size=2, **options):
    def job(starts):
        return gd.Maximize(likelihood(), bounds, starts=starts, seed=4, **options)

    return Case(job, size, (SavedStates, "save"), saves)


def states_of(model, **options):
    """Return a function that gives the states at time 1."""
    options |= {"times": [1], "replicates": 5, "seed": 5}
    return lambda: gd.Ensemble(model, **options).run().gillespie.states()


def school(reports=REPORTS):
    return gd.Filter(SCHOOL, reports, particles=8)


def first_posterior():
    return gd.Fit(school(REPORTS[:2]), PRIORS, draws=40, chains=1, seed=6).run()


def cells():
    return gd.Snapshots(GENE, CELLS, start="stationary")


def forecast(replicates, posterior):
    options = {"times": [3, 6], "seed": 7, "record": ["I", "cases"]}
    return gd.Ensemble(SCHOOL, parameters=posterior, replicates=replicates, **options)


STOPPED = {
    "record": ["I", "share", "beta", "closure", "cases", "returns"],
    "peaks": ["I"],
    "stop_when": "I >= 9",
}
CASES = {
    "ensemble": paths(SCHOOL, **STOPPED),
    "variables": paths(CELL),
    "continuous": paths(CELL, continuous=["P"]),
    "mean-field": paths(SCHOOL, method="mean_field"),
    "continued": paths(TOWNS, states_of(TOWNS)),
    "continued-steps": paths(TOWNS, states_of(TOWNS, **STEPS), **STEPS),
    "continued-variables": paths(CELL, states_of(CELL)),
    "from-posterior": Case(forecast, 6, (ShardFiles, "write"), 1, first_posterior),
    "summary": paths(SCHOOL, keep="summary", **STOPPED),
    "summary-steps": paths(TOWNS, keep="summary", **STEPS),
    "filter": filters(SCHOOL, REPORTS),
    "filter-steps": filters(SCHOOL, REPORTS, **STEPS),
    "filter-variables": filters(CELL, SIGNALS, continuous=["P"]),
    "filter-panel": filters(WARDS, CENSUS),
    "filter-blocks": filters(LINKED_WARDS, CENSUS, blocks="ward"),
    "filter-start": filters(WARDS, CENSUS, states_of(WARDS)),
    "fit": fit(school, PRIORS, 2),
    "fit-updated": fit(school, PRIORS, 1, first_posterior),
    "fit-panel": fit(
        lambda: gd.Filter(WARDS, CENSUS, particles=8), {"admission": "uniform(0.5, 6)"}, 2
    ),
    "fit-parts": fit(lambda: [school(), cells()], PRIORS, 4, gives_states=False),
    "fit-snapshots": fit(cells, {"beta": "uniform(0.125, 2)"}, 2, gives_states=False),
    "maximum": maximum(school, {"beta": (0.125, 4)}, 2),
    "maximum-mean-field": maximum(
        lambda: gd.Filter(CELL, SIGNALS, method="mean_field"), {"gamma": (0.125, 1)}, 3
    ),
    "maximum-races": maximum(
        lambda: gd.Filter(CELL, SIGNALS, method="mean_field"), {"gamma": (0.125, 1)}, 5, size=11
    ),
    "maximum-snapshots": maximum(cells, {"beta": (0.125, 2)}, 2),
    "profile": maximum(school, {"beta": (0.125, 4)}, 18, profile=SWEEP),
}


def job_of(name, folder, size=None):
    """Return the job of an archive that is unpacked in this folder, by default at its own size."""
    case = CASES[name]
    earlier = [xr.load_dataset(folder / "earlier.nc")] if case.earlier else []
    return case.job(size or case.size, *earlier)


@contextlib.contextmanager
def _interrupted(case):
    owner, method = case.interrupted_step
    steps = [getattr(owner, method)] * case.steps_taken

    def step(*arguments):
        if not steps:
            raise KeyboardInterrupt
        return steps.pop()(*arguments)

    with mock.patch.object(owner, method, step), contextlib.suppress(KeyboardInterrupt):
        yield


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write(name, folder):
    """Write a job's archive, by way of an empty folder."""
    case = CASES[name]
    if case.earlier:
        case.earlier().to_netcdf(folder / "earlier.nc")
    job = job_of(name, folder)
    options = {"workers": 1}
    if SavedStates not in case.interrupted_step:  # an estimator chooses its own shards
        options["shard_size"] = 2
    finished = job.run(folder / "finished", **options)
    if not isinstance(job, gd.Maximize):  # so that the unfinished store has something to show
        job_of(name, folder, case.size // 2).run(folder / "unfinished", **options)
    with _interrupted(case):
        job.run(folder / "unfinished", **options)
    status = status_of(folder / "unfinished")
    del status["store"]
    recorded = {
        "status": status,
        "shown": values_of(gd.open(folder / "unfinished", partial=True)),
        "finished": values_of(finished),
    }
    if case.gives_states:
        recorded["states"] = values_of(finished.gillespie.states())
    if status["kind"] in ("ensemble", "summary") and status["sweep"]:
        recorded["replayed_events"] = gd.replay(folder / "finished", **REPLAYED).event_count
    (folder / "recorded.json").write_text(json.dumps(recorded))
    with tarfile.open(FOLDER / f"{name}.tar.xz", "x:xz") as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "scratch" not in path.relative_to(folder).parts:
                archive.add(path, path.relative_to(folder), filter=_anonymous)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as empty:
            write(name, Path(empty))
