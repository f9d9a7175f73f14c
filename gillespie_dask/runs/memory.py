"""Computes a job into memory."""

import math
from collections.abc import Callable
from typing import Any

from gillespie_dask.scheduling.job import Arrays, Computation, bytes_per_row
from gillespie_dask.scheduling.placement import runner_for
from gillespie_dask.scheduling.planning import (
    check_growth,
    check_memory,
    plan_in_place,
    plan_shards,
)
from gillespie_dask.scheduling.progress import is_shown, progress_bar
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.scheduling.tasks import ComputeShard
from gillespie_dask.storage.grid import Grid, Shard


def compute_in_memory(
    job: Computation,
    client: Any,
    workers: int | None,
    shard_size: int | None,
    progress: bool | None,
    label: str = "replicates",
) -> Arrays:
    """Return all of the job's arrays, the private ones too, with their rows in row-major order.

    `label` tells the user what the rows are, beside any bar.
    """
    rows = math.prod(job.sizes)
    needed = rows * (bytes_per_row(job) + 8)  # with each replicate's ID
    check_memory(needed, "the results", "give run() a store, or record less")
    with runner_for(client, workers) as runner:
        is_watched = is_shown(progress)
        if shard_size:
            grid = Grid.with_rows(job.sizes, shard_size)
        elif runner.in_process:
            grid = plan_in_place(job, runner.threads, is_watched=is_watched)
        else:
            grid = plan_shards(job, runner.threads)
        with progress_bar(progress, rows, label=label) as count:
            return _compute_on(runner, job, grid, count)


def _compute_on(
    runner: Runner, job: Computation, grid: Grid, count: Callable[[int], None]
) -> Arrays:
    """Compute a job's arrays on a runner, calling `count` with the rows of each finished shard."""
    results = job.empty(math.prod(job.sizes))
    received = 0

    def on_done(shard: Shard, part: Arrays) -> None:
        nonlocal received
        if not runner.in_process:
            size = _unforeseen_bytes(part)
            check_growth(size, received, "the results", "select fewer replicates first")
            received += size
            for name, values in part.items():
                results[name][slice(*grid.span(shard))] = values
        count(grid.rows(shard))

    task = ComputeShard(job, grid, results if runner.in_process else None)
    runner.run(task, grid.shards(), on_done)
    return results


def _unforeseen_bytes(part: Arrays) -> int:
    """Return the size of the results that have an array of its own length for each row."""
    ragged = [array for array in part.values() if array.dtype == object]
    return sum(row.nbytes for array in ragged for row in array.flat)
