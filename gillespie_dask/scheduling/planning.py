"""Chooses the size of a shard, and refuses work that would not fit in memory.

A shard's size changes no number, only the speed and the memory used. A pilot is a few rows that
are computed only to be timed.
"""

import itertools
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gillespie_dask import dask_internals
from gillespie_dask.errors import TooLargeError
from gillespie_dask.scheduling.job import Computation, bytes_per_row
from gillespie_dask.scheduling.pacing import shortest_useful_task
from gillespie_dask.storage.grid import Grid
from gillespie_dask.typedefs import Ints

_SHARD_BYTES = 16 * 2**20
_SHARDS_PER_THREAD = 8
_LEAST_SHARD_SECONDS = 0.25  # long enough to hide what a task costs
_MOST_SHARD_SECONDS = 10.0  # short enough to compute again when a worker dies
_LEAST_PILOT_SECONDS = 0.01  # long enough to measure
_MOST_PILOT_SECONDS = 0.25
_PILOT_GROWTH = 8
_LEAST_CHECKED_GROWTH = 2**20  # in bytes; looking at the memory takes longer than filling less
_LEAST_MARGIN = 64 * 2**20


class _PilotOverran(Exception):
    """A pilot has taken too long, and is cancelled."""


def plan_in_place(job: Computation, threads: int, *, is_watched: bool) -> Grid:
    """Plan shards for results that go straight into memory, where a shard costs very little.

    They serve to balance the threads, and to show the progress if that `is_watched`.
    """
    rows_per_thread = -(-math.prod(job.sizes) // threads)
    if threads == 1 and not is_watched:
        return Grid.with_rows(job.sizes, rows_per_thread)
    rows = min(
        rows_per_thread, max(job.batching.efficient, -(-rows_per_thread // _SHARDS_PER_THREAD))
    )
    return Grid.with_rows(job.sizes, rows)


def plan_shards(job: Computation, threads: int, *, may_grow: bool = True) -> Grid:
    """Plan shards for results that are stored or sent, by their bytes and a pilot's time.

    A shard may be far larger than a small job, since a store keeps its shape when it is extended.
    Only for a job that `may_grow` so is the pilot ever larger than the job.
    """
    total = math.prod(job.sizes)
    rows_per_thread = -(-total // threads)
    width, efficient, largest_pilot, reduces = job.batching
    rows = sys.maxsize if reduces else max(1, _SHARD_BYTES // bytes_per_row(job))
    if not largest_pilot:
        worth_sharing = total > width
        rows = min(rows, efficient, max(width, rows_per_thread) if worth_sharing else rows)
        return Grid.with_rows(job.sizes, rows)
    row_seconds = _seconds_per_row(job, min(rows, largest_pilot, rows if may_grow else total))
    shard_seconds = row_seconds * rows_per_thread / _SHARDS_PER_THREAD
    shard_seconds = min(max(shard_seconds, _LEAST_SHARD_SECONDS), _MOST_SHARD_SECONDS)
    shard_seconds = max(shard_seconds, shortest_useful_task(row_seconds * total, threads))
    # A shard has the job's full width, unless that makes a few long ones and leaves threads idle.
    is_quick = row_seconds * width < _MOST_SHARD_SECONDS
    least = width if is_quick else min(width, rows_per_thread // _SHARDS_PER_THREAD)
    rows = min(rows, max(1, least, int(shard_seconds / row_seconds)))
    return Grid.with_rows(job.sizes, rows - rows % width if rows > width else rows)


def even_parts(start: int, stop: int, count: int) -> list[range]:
    """Cut the numbers from `start` up to `stop` into so many runs, of nearly equal length."""
    edges = [start + (stop - start) * part // count for part in range(count + 1)]
    return [range(first, end) for first, end in itertools.pairwise(edges)]


def _seconds_per_row(job: Computation, most: int) -> float:
    """Time ever larger pilots, of up to `most` rows. This also finds faults early."""
    job.pilot(_spread(job.sizes, 0), lambda: None)  # so that compiling is not timed
    rows = 1
    while True:
        start = time.perf_counter()
        cpu_start = time.process_time()

        def check_deadline(start: float = start) -> None:
            if time.perf_counter() - start > _MOST_PILOT_SECONDS:
                raise _PilotOverran

        try:
            job.pilot(_spread(job.sizes, rows), check_deadline)
        except _PilotOverran:
            return _MOST_SHARD_SECONDS / rows
        # Other processes inflate the wall time, and other threads the CPU time.
        wall_seconds = time.perf_counter() - start
        elapsed = min(wall_seconds, time.process_time() - cpu_start)
        if elapsed > _LEAST_PILOT_SECONDS or rows >= most:
            # Windows counts CPU time in ticks of 16 ms, so a reading of zero says nothing.
            return max(elapsed or wall_seconds, 1e-6) / rows
        rows = min(_PILOT_GROWTH * rows, most)


def _spread(sizes: tuple[int, ...], rows: int) -> list[Ints]:
    """Return positions that are spread evenly from the first to the last along every dim."""
    return [np.linspace(0, size - 1, rows).astype(np.int64).clip(0, size - 1) for size in sizes]


def check_memory(needed: int, what: str, remedy: str) -> None:
    """Raise `TooLargeError` if `needed` bytes are not free. Small amounts are not checked."""
    if needed >= _SHARD_BYTES * 16:
        _require_free(needed, 0, what, remedy)


def check_growth(more: int, in_use: int, what: str, remedy: str) -> None:
    """Refuse to let something that takes `in_use` bytes grow until it fills the memory.

    A margin stays free, since the system ends a process that takes the last of it.
    """
    if more >= _LEAST_CHECKED_GROWTH:
        margin = _LEAST_MARGIN + (in_use + more) // 8
        _require_free(more + margin, in_use, what, remedy)


@contextmanager
def explaining_shortage(what: str, remedy: str) -> Iterator[None]:
    """Give the cause and the remedy if the system refuses memory that seemed to be free."""
    try:
        yield
    except TooLargeError:
        raise
    except MemoryError:
        message = f"{what} would take more memory than the system gives this process; {remedy}"
        raise TooLargeError(message) from None


def _require_free(more: int, in_use: int, what: str, remedy: str) -> None:
    import psutil

    allowed = dask_internals.memory_limit() - psutil.Process().memory_info().rss
    free = min(psutil.virtual_memory().available, allowed)
    if more > free:
        raise TooLargeError(
            f"{what} would take {(in_use + more) / 2**30:,.1f} GiB of memory, "
            f"and {(in_use + free) / 2**30:,.1f} GiB is free; {remedy}"
        )
