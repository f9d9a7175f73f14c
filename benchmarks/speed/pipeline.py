"""The measures that compare the product with itself: storing, scaling, sweeps and start-up."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gillespie_dask as gd
from benchmarks.speed.measure import timed
from benchmarks.speed.workloads import EXAMPLES, Workload, ring, workload

Figure = tuple[str, float, str]  # what, its value, its unit


def pipeline_figures(folder: Path | None) -> Iterator[Figure]:
    seir, vilar = workload("seir_small", folder), workload("vilar", folder)
    with tempfile.TemporaryDirectory() as scratch:
        yield from _storing(seir, Path(scratch))
        yield from _growing(Path(scratch))
        yield from _starting(Path(scratch))
    yield from _sweeping(seir)
    walls = [min(_wall(_runner(vilar, 512, workers=n)) for _ in range(3)) for n in (1, 2)]
    yield "two workers against one, vilar", walls[0] / walls[1], "times the speed"
    small, large = (Workload("ring", ring(size), 10, None) for size in (1000, 10_000))
    ratio = _least(_runner(large, 20)) / _least(_runner(small, 200))
    yield "a ring of 10,000 against 1,000 reactions", ratio, "times the cost per event"


def _runner(work: Workload, replicates: int, workers: int = 1, **inputs: Any) -> Callable[..., Any]:
    def run(store: Path | None = None) -> Any:
        ensemble = gd.Ensemble(
            work.model, times=work.times, replicates=replicates, seed=1, **inputs
        )
        return ensemble.run(store, workers=workers, progress=False)

    return run


def _least(action: Callable[[], Any]) -> float:
    return min(timed(action)[0] for _ in range(3))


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
    """The values lie close to the model's own, so that the work is the same."""
    draws = np.random.default_rng(1).uniform(0.29, 0.31, 10**6)
    prior = _least(_runner(work, 10**6, parameters={"beta": draws}))
    yield "10^6 prior draws against plain replicates", prior / _least(_runner(work, 10**6)), "times"
    grid = {"beta": np.linspace(0.29, 0.31, 100), "gamma": np.linspace(0.099, 0.101, 100)}
    swept = _least(_runner(work, 10, sweep=grid)) / _least(_runner(work, 10**5))
    yield "10^4 sweep points of 10 against plain replicates", swept, "times"


def _command(model: Path, store: Path, replicates: int, cache: Path) -> tuple[float, float]:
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
    output = subprocess.check_output([sys.executable, "-c", program, *words], env=environment)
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
    cases = [("an empty cache", "seir"), ("a new model", "sir"), ("a cached model", "sir")]
    for number, (case, model) in enumerate(cases):
        store = scratch / f"start{number}.zarr"
        wall, _ = _command(EXAMPLES / f"{model}.yaml", store, 100, scratch / "cold")
        yield f"first result from the command line, {case}", wall, "s"
