"""Times one simulator on one workload, in a process of its own, once its results are checked."""

import contextlib
import multiprocessing
import os
import resource
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gillespie_dask as gd
from benchmarks.r_peers import Session
from benchmarks.speed.simulators import NUMPY, OP_ENGINE, OURS, SIMULATORS
from benchmarks.speed.workloads import POINTS, Workload, workload

_CHECKED_TIMES = [POINTS // 4, POINTS - 1]
STANDARD_ERRORS = 5
_MOST_BYTES = 2**29


class Reference(NamedTuple):
    """Moments of the most abundant species, against which every simulator is checked."""

    events: float  # in a replicate
    species: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    replicates: int


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime + Session.cpu_seconds


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = cpu_seconds()
    result = action()
    return cpu_seconds() - start, result


def reference_for(work: Workload) -> Reference:
    def run(replicates: Any, engine: str = "auto", times: Any = work.times[_CHECKED_TIMES]) -> Any:
        return gd.Ensemble(work.model, times=times, replicates=replicates, seed=0).run(
            engine=engine
        )

    events = float(run(1).event_count[0])
    results = run(int(np.clip(5e7 / events, 30, 10**5)))
    if results.attrs["method"] == "direct":  # the engines must agree on a stretch of each path
        early = [work.t_end * min(1, 3000 / events)]
        if not run(16, "numpy", early).counts.equals(run(16, "compiled", early).counts):
            raise AssertionError(f"the engines disagree on {work.name}")
    counts = results.counts.to_numpy()
    species = np.argsort(-counts.mean(axis=(0, 1)))[:8]
    chosen = counts[..., species]
    moments = chosen.mean(axis=0), chosen.std(axis=0, ddof=1)
    return Reference(float(results.event_count.mean()), species, *moments, len(counts))


def check(counts: np.ndarray, reference: Reference) -> None:
    mean = counts[:, _CHECKED_TIMES][..., reference.species].mean(axis=0)
    # The floor allows for a count that the reference saw no spread in.
    error = np.maximum(reference.deviation, 0.5) * np.sqrt(
        1 / len(counts) + 1 / reference.replicates
    )
    worst = float(np.max(np.abs(mean - reference.mean) / error))
    if worst > STANDARD_ERRORS:
        raise AssertionError(f"a mean is {worst:.1f} standard errors from the reference")


def measure(
    simulator: str, name: str, folder: Path | None, reference: Reference, seconds: float
) -> dict[str, Any]:
    loading, work = timed(lambda: workload(name, folder))
    setting_up, run = timed(lambda: SIMULATORS[simulator](work))
    replicates = {OP_ENGINE: 1024, NUMPY: 8192}.get(simulator, 1)
    first, counts = timed(lambda: run(replicates, 1))
    check(counts(), reference)
    most = _MOST_BYTES // (8 * POINTS * len(work.model.species))
    cost = (
        first if first > 5 * seconds and simulator != OURS else timed(lambda: run(replicates, 2))[0]
    )
    setting_up += max(0.0, first - cost) + loading * (simulator == OURS)
    while cost < seconds / 2 and replicates < most:
        replicates = min(most, int(replicates * min(20, seconds / cost)) + 1)
        if simulator == OURS:  # the first run with several shards also imports Dask
            run(replicates, 3)
        cost, counts = timed(lambda n=replicates: run(n, 3))
    check(counts(), reference)
    del counts
    repeats = range(4, 7 if cost < 3 * seconds else 4)
    cost = min([cost, *(timed(lambda s=seed: run(replicates, s))[0] for seed in repeats)])
    return {
        "replicates": replicates,
        "setup_seconds": setting_up,
        "seconds_per_replicate": cost / replicates,
        "events_per_second": reference.events * replicates / cost,
    }


def isolated(limit: float, task: Callable[..., dict[str, Any]], *args: Any) -> dict[str, Any]:
    """What the task gives, or under "skipped" the reason why there is no figure."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as scratch:
        process = context.Process(target=_report, args=(sender, scratch, task, *args))
        process.start()
        sender.close()
        try:
            return receiver.recv() if receiver.poll(limit) else {"skipped": f"over {limit:g} s"}
        except EOFError:
            return {"skipped": "crashed"}
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any compiler that it started
            process.join()


def _report(sender: Any, scratch: str, task: Callable[..., Any], *args: Any) -> None:
    os.setsid()
    os.chdir(scratch)
    # An empty cache puts compiling into the set-up time.
    os.environ |= {"GILLESPIE_DASK_CACHE": scratch, "TMPDIR": scratch}
    try:
        sender.send(task(*args))
    except ModuleNotFoundError as error:
        sender.send({"skipped": f"{error.name} is not installed"})
    except Exception as error:
        sender.send({"skipped": f"{type(error).__name__}: {error}"[:200]})
