"""How busy the defaults keep a large cluster, whose tasks sleep for as long as their work takes.

    python benchmarks/simulated_cluster.py ensemble 2000 --results scaling.jsonl
    python benchmarks/simulated_cluster.py --results scaling.jsonl --figure scaling.png

The scheduler, the workers and the client are real processes on loopback, and the call is the
public one with its defaults, into a store. *Busy* is the work that the threads did, over what they
could have done from the call to its return. A worker has up to 50 threads and takes about 300 MB.
"""

import argparse
import json
import math
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import sleeping_work
from distributed import Client
from loopback import Loopback

import gillespie_dask as gd
from gillespie_dask.reducers.summaries import Span

FOLDER = Path(__file__).absolute().parent
EXAMPLES = FOLDER.parent / "examples"
MOST_THREADS_PER_WORKER = 50
TIMES = np.linspace(0, 200, 101)
PRIORS = {"beta": "uniform(1, 5)", "gamma": "uniform(0.1, 1)", "rho": "uniform(0.5, 1)"}
SIR = """
species: {S: 9990, I: 10, R: 0}
reactions:
  infection: S -> I @ 0.3 * S * I / 10000
  recovery: I -> R @ 0.1 * I
"""


def paths(model: gd.Model, keep: str, sample: int, work_seconds: float, stand_in: Path):
    """Return an ensemble with so much work, and leave what its workers need in `stand_in`."""
    job = gd.Ensemble(model, times=TIMES, replicates=sample, seed=1, keep="summary")._job("auto")
    job.reduce(Span(0, 1, 0, 64), lambda: None)  # so that compiling is not timed
    began = time.process_time()
    summary = job.reduce(Span(0, 1, 0, sample), lambda: None)
    seconds_per_path = (time.process_time() - began) / sample
    stand_in.write_bytes(pickle.dumps((seconds_per_path, summary)))
    replicates = int(work_seconds / seconds_per_path)
    return gd.Ensemble(model, times=TIMES, replicates=replicates, seed=1, keep=keep)


def likelihood() -> gd.Filter:
    model = gd.load(EXAMPLES / "school/flu.yaml")
    data = EXAMPLES / "school/counts.csv"
    return gd.Filter(model, data, particles=1000, method="binomial", dt=0.5, seed=1)


def ensemble(work_seconds: float, stand_in: Path) -> gd.Ensemble:
    return paths(gd.loads(SIR, "yaml"), "replicates", 10_000, work_seconds, stand_in)


def summary(work_seconds: float, stand_in: Path) -> gd.Ensemble:
    return paths(gd.load(EXAMPLES / "seir.yaml"), "summary", 200_000, work_seconds, stand_in)


def fit(*_: object) -> gd.Fit:
    return gd.Fit(likelihood(), PRIORS, chains=4, draws=1000)


def default_fit(*_: object) -> gd.Fit:
    return gd.Fit(likelihood(), PRIORS)


def maximum(*_: object) -> gd.Maximize:
    bounds = {"beta": (1, 5), "contact": (0.99, 1.01)}
    profile = {"gamma": np.linspace(0.4, 0.7, 30), "rho": np.linspace(0.8, 1, 20)}
    return gd.Maximize(likelihood(), bounds, profile=profile, starts=5)


JOBS: dict[str, Callable] = {
    job.__name__: job for job in (ensemble, summary, fit, default_fit, maximum)
}


def measure(name: str, threads: int, seconds_per_thread: float, folder: Path) -> dict:
    """Run a job on a new cluster, and return its figures."""
    stand_in = folder / "stand-in.pickle"
    job = JOBS[name](threads * seconds_per_thread, stand_in)
    workers = math.ceil(threads / MOST_THREADS_PER_WORKER)
    workers = next(count for count in range(workers, threads + 1) if threads % count == 0)
    options = ("--nthreads", threads // workers, "--memory-limit", 0)
    options += ("--preload", FOLDER / "sleeping_work.py")
    environment = {
        sleeping_work.STAND_IN: str(stand_in),
        # Dask's profiler takes a little of each node, which would be most of this one machine.
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    }
    with Loopback(folder) as processes:
        scheduler = psutil.Process(processes.scheduler().pid)
        for _ in range(workers):
            processes.worker(*options, env=environment)
        with Client(processes.address) as client:
            client.wait_for_workers(workers)
            before = time.perf_counter(), time.process_time(), sum(scheduler.cpu_times()[:2])
            job.run(folder / "results.zarr", progress=False)
            after = time.perf_counter(), time.process_time(), sum(scheduler.cpu_times()[:2])
            by_worker = client.run(_work_and_tasks).values()
    seconds, client_seconds, scheduler_seconds = np.subtract(after, before)
    work, tasks = np.sum(list(by_worker), axis=0)
    return {
        "job": name,
        "threads": threads,
        "seconds": round(seconds),
        "tasks": int(tasks),
        "busy": round(work / (threads * seconds), 3),
        "scheduler's load": round(scheduler_seconds / seconds, 2),
        "client's load": round(client_seconds / seconds, 2),
    }


def _work_and_tasks(dask_worker) -> tuple[float, int]:
    import sleeping_work

    return sum(sleeping_work.worked), dask_worker.state.executed_count


def draw(results: pd.DataFrame, path: Path) -> None:
    """Draw the share of busy threads against their number."""
    from matplotlib import pyplot, ticker

    figure, axes = pyplot.subplots(figsize=(6, 3.4), layout="constrained")
    for name, rows in results.sort_values("threads").groupby("job"):
        axes.plot(rows["threads"], rows["busy"], marker="o", label=name.replace("_", " "))
    axes.set(xscale="log", xlabel="threads", ylabel="share that is busy", ylim=(0, 1.02))
    axes.set_title("Simulated scaling with the default settings")
    axes.set_xticks(threads := sorted(set(results["threads"])), [f"{n:,}" for n in threads])
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=JOBS)
    parser.add_argument("threads", nargs="?", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=180, help="of paths, for each thread")
    parser.add_argument("--results", type=Path, help="a file that gains a line for each run")
    parser.add_argument("--figure", type=Path, help="where to draw all of those results")
    options = parser.parse_args()
    if options.figure and not options.results:
        parser.error("--figure needs --results")
    if options.job:
        warnings.simplefilter("ignore", UserWarning)  # the tiny model's verdicts do not matter
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(options.job, options.threads, options.seconds, Path(folder))
        print(json.dumps(figures))
        if options.results:
            with options.results.open("a", encoding="utf-8") as results:
                print(json.dumps(figures), file=results)
    if options.figure:
        draw(pd.read_json(options.results, lines=True), options.figure)


if __name__ == "__main__":
    main()
