"""Makes a Dask worker sleep in place of its work, so that a few cores can stand for thousands.

benchmarks/simulated_cluster.py has each worker preload this module. Only the computing and the
writing of paths are replaced. Filters are really run, on a tiny model, since a search needs their
results; they then sleep for the rest of the time that a large model would take.
"""

import os
import pickle
import random
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from gillespie_dask.inference.likelihoods import passes
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.reducers.summaries import Summary
from gillespie_dask.runs.ensemble.summary_job import SummaryJob
from gillespie_dask.scheduling.tasks import WriteShard

STAND_IN = "SIMULATED_STAND_IN"  # names the file with the pickle that `stand_in` returns
SECONDS_PER_PARTICLE = 1.4e-3  # as for 34 years of daily steps of London's measles model
_SLOW_SHARE = 0.01
_SLOWNESS = 5

worked: list[float] = []  # the seconds of each piece of work on this worker


@cache
def stand_in():
    """Return the measured seconds of a replicate, and a real summary for every shard to give."""
    return pickle.loads(Path(os.environ[STAND_IN]).read_bytes())


def work_until(began: float, seconds: float, spread: float) -> None:
    """Sleep until about so many seconds after `began`, and count them as work."""
    seconds *= random.lognormvariate(-(spread**2) / 2, spread)
    time.sleep(max(0.0, began + seconds - time.perf_counter()))
    worked.append(seconds)


def simulate_paths(count: int) -> None:
    seconds_per_path, _ = stand_in()
    work_until(time.perf_counter(), count * seconds_per_path, spread=0.1)


def simulate_filter(began: float, particles: int) -> None:
    slowness = _SLOWNESS if random.random() < _SLOW_SHARE else 1
    work_until(began, slowness * particles * SECONDS_PER_PARTICLE, spread=0.3)


def as_if_of(replicates: int, summary: Summary) -> Summary:
    """Return a summary that costs as much to send and merge, and counts so many replicates."""
    sketches = {
        name: sketch._replace(paths=np.full_like(sketch.paths, replicates))
        for name, sketch in summary.sketches.items()
    }
    tallies = {name: np.full_like(tally, replicates) for name, tally in summary.tallies.items()}
    return replace(summary, replicates=replicates, sketches=sketches, tallies=tallies)


def dask_setup(worker) -> None:
    compute_filters = FilterJob.compute
    pass_through = passes.pass_through

    def write_shard(task, shard, checkpoint):
        simulate_paths(task.shards.grid.rows(shard))

    def reduce(job, span, checkpoint):
        simulate_paths(span.rows)
        _, summary = stand_in()
        return as_if_of(span.stop - span.start, summary)

    def filters(job, positions, out, checkpoint):
        began = time.perf_counter()
        compute_filters(job, positions, out, checkpoint)
        for _ in positions[0]:
            simulate_filter(began, job.spec.filter_data.particles)
            began = time.perf_counter()

    def one_pass(likelihood, swarm, *rest):
        began = time.perf_counter()
        passed = pass_through(likelihood, swarm, *rest)
        simulate_filter(began, len(swarm.positions))
        return passed

    WriteShard.__call__ = write_shard
    SummaryJob.reduce = reduce
    FilterJob.compute = filters
    passes.pass_through = one_pass
