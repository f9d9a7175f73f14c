"""The measures that compare the product with itself: storing, scaling, sweeps and start-up."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gillespie_dask as gd
from benchmarks.speed.measure import timed
from benchmarks.speed.workloads import EXAMPLES, Workload, ring, seasonal, workload
from gillespie_dask.engines.methods import engine_for
from gillespie_dask.problem.results.outputs import empty_results
from gillespie_dask.problem.start.banks import Banks
from gillespie_dask.runs.ensemble.checking import make_spec

Figure = tuple[str, float, str]  # what, its value, its unit


def pipeline_figures(folder: Path | None) -> Iterator[Figure]:
    seir, vilar = workload("seir_small", folder), workload("vilar", folder)
    with tempfile.TemporaryDirectory() as scratch:
        yield from _storing(seir, Path(scratch))
        yield from _growing(Path(scratch))
        yield from _starting(Path(scratch))
    yield from _advancing()
    yield from _sweeping(seir)
    walls = [min(_wall(_runner(vilar, 512, workers=n)) for _ in range(3)) for n in (1, 2)]
    yield "two workers against one, vilar", walls[0] / walls[1], "times the speed"
    ratio = _event_cost(vilar, 1) / _event_cost(vilar)
    yield "one vilar replicate against 32", ratio, "times the cost per event"
    small, large = (Workload("ring", ring(size), 10, None) for size in (1000, 10_000))
    ratio = _least(_runner(large, 20)) / _least(_runner(small, 200))
    yield "a ring of 10,000 against 1,000 reactions", ratio, "times the cost per event"
    season = workload("seasonal")
    ratio = _event_cost(season) / _event_cost(season._replace(model=seasonal(flat=True)))
    yield "seasonal against the same with a flat rate", ratio, "times the cost per event"


def _runner(work: Workload, replicates: int, workers: int = 1, **inputs: Any) -> Callable[..., Any]:
    def run(store: Path | None = None) -> Any:
        ensemble = gd.Ensemble(
            work.model, times=work.times, replicates=replicates, seed=1, **inputs
        )
        return ensemble.run(store, workers=workers, progress=False)

    return run


def _least(action: Callable[[], Any]) -> float:
    return min(timed(action)[0] for _ in range(3))


def _event_cost(work: Workload, replicates: int = 32) -> float:
    run = _runner(work, replicates)
    return _least(run) / int(run().event_count.sum())


def _wall(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _storing(work: Workload, scratch: Path) -> Iterator[Figure]:
    run = _runner(work, 10**6)
    in_memory = _least(run)
    stored = min(timed(lambda n=n: run(scratch / f"million{n}.zarr"))[0] for n in range(2))
    yield "a million seir_small replicates in memory", in_memory, "s of CPU"
    yield "the same to Zarr", stored / in_memory, "times the CPU time"


def _sweeping(work: Workload) -> Iterator[Figure]:
    """The values lie close to the model's own, so that the work is the same.

    One species is recorded, since the time to get gigabytes of fresh memory varies severalfold.
    """
    runner = partial(_runner, work, record=["I"])
    draws = np.random.default_rng(1).uniform(0.29, 0.31, 10**6)
    prior = _least(runner(10**6, parameters={"beta": draws}))
    yield "10^6 prior draws against plain replicates", prior / _least(runner(10**6)), "times"
    grid = {"beta": np.linspace(0.29, 0.31, 100), "gamma": np.linspace(0.099, 0.101, 100)}
    swept = _least(runner(10, sweep=grid)) / _least(runner(10**5))
    yield "10^4 sweep points of 10 against plain replicates", swept, "times"


def _command(
    model: Path, store: Path, replicates: int, cache: Path, *options: str
) -> tuple[float, float]:
    """The wall time and the peak memory in MB of the `run` command."""
    words = ["run", model, store, "--t-end", "200", "--replicates", str(replicates), "--seed", "1"]
    environment = os.environ | {"GILLESPIE_DASK_CACHE": str(cache)}
    # The child reports its own peak: one taken from outside starts at this process's size.
    program = (
        "import atexit, re; from gillespie_dask.cli.main import main; "
        "atexit.register(lambda: print(re.search(r'VmHWM:\\s*(\\d+)', "
        "open('/proc/self/status').read())[1])); main()"
    )
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", program, *words, *options], env=environment
    )
    return time.perf_counter() - start, int(output.split()[-1]) / 1000


def _growing(scratch: Path) -> Iterator[Figure]:
    runs = [
        _command(EXAMPLES / "seir.yaml", scratch / f"grow{n}.zarr", n, scratch / "warm")
        for n in (10, 10**5, 10**6)
    ]
    (small_wall, small_peak), (wall, peak) = runs[1:]
    yield "10^6 replicates to a store from the command line, all cores", wall, "s"
    yield "its peak memory", peak, "MB"
    yield "10^6 against 10^5 replicates, time", wall / small_wall, "times"
    yield "10^6 against 10^5 replicates, peak memory", peak / small_peak, "times"


def _starting(scratch: Path) -> Iterator[Figure]:
    def first_result(model: Path, cache: str, *options: str) -> float:
        store = Path(tempfile.mkdtemp(dir=scratch))
        return _command(model, store, 100, scratch / cache, *options)[0]

    def cold(model: Path, *options: str) -> float:
        return min(first_result(model, tempfile.mkdtemp(dir=scratch), *options) for _ in range(2))

    seir, with_event = EXAMPLES / "seir.yaml", scratch / "event.yaml"
    lockdown = "events: {lockdown: {when: I >= 30, set: {beta: 0.1}}}"
    with_event.write_text(f"{seir.read_text(encoding='utf-8')}\n{lockdown}", encoding="utf-8")
    plain = cold(seir)
    yield "first result from the command line, an empty cache", plain, "s"
    for case, wall in {
        "a peak": cold(seir, "--peak", "I"),
        "a stop": cold(seir, "--stop-when", "I >= 30"),
        "an event": cold(with_event),
        "rejection": cold(seir, "--method", "rejection"),
    }.items():
        yield f"the same with {case}", wall / plain, "times"
    first_result(seir, "warm")
    for case in ("a new model", "a cached model"):
        yield f"first result, {case}", first_result(EXAMPLES / "sir.yaml", "warm"), "s"


def _advancing() -> Iterator[Figure]:
    """200 paths of an outbreak of influenza among 763 people, a day at a time for 14 days."""
    model = gd.Model(
        species={"S": 762, "I": 1, "R": 0},
        parameters={"beta": 1.9, "gamma": 0.48},
        reactions={"infect": "S -> I @ beta * S * I / 763", "recover": "I -> R @ gamma * I"},
    )
    banks = Banks(make_spec(model, times=[14], replicates=200, seed=1))
    engine = engine_for(banks.problem, "compiled")

    def microseconds_a_day(rows: int) -> tuple[float, float]:
        stepper = engine.stepper(banks.bank([np.arange(rows)]))
        out, events, seconds = empty_results(banks.problem.options.recorded, 1, rows), 0, 0.0
        stepper.advance(np.zeros(1), out)  # the first call lays out the kernel's memory
        for day in np.arange(1.0, 15)[:, None]:
            seconds += _wall(lambda day=day: stepper.advance(day, out))
            events += out["event_count"].sum()
        return seconds / 14 * 1e6, events / 14

    cost, events = min(microseconds_a_day(200) for _ in range(30))
    yield f"advancing 200 flu paths by a day, {events:,.0f} events", cost, "µs"
    yield "the call alone, with no paths", min(microseconds_a_day(0) for _ in range(30))[0], "µs"
