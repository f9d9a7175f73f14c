"""Chooses the size of a shard. It changes no number, only the speed and the memory used."""

import time

import numpy as np

from gillespie_dask.engines.contract import Results
from gillespie_dask.ensemble.layout import bytes_per_path
from gillespie_dask.ensemble.work import NUMPY_BANK, Work
from gillespie_dask.errors import TooLargeError
from gillespie_dask.store.grid import Grid

_SHARD_BYTES = 16 * 2**20
_SHARDS_PER_WORKER = 8
_SHARD_SECONDS = (0.25, 10.0)  # long enough to hide a task's cost; short enough to lose
_ROOM_TO_GROW = 1024  # a small store's shards stay this large, in case it is extended
_BANK_MULTIPLE = 8  # fills the lanes
_PILOT_SECONDS = (0.01, 0.25)  # enough to measure; the most that a round may take


class _PilotOverran(Exception):
    pass


def plan_in_place(work: Work, workers: int) -> Grid:
    """For results that go straight into memory, where a shard costs next to nothing."""
    share = -(-work.spec.paths // workers)
    least = NUMPY_BANK if work.engine_name == "numpy" else 8 * _BANK_MULTIPLE
    rows = min(share, max(least, -(-share // _SHARDS_PER_WORKER)))
    return Grid.with_rows(work.spec.sizes, rows)


def plan_shards(work: Work, workers: int) -> Grid:
    """For results that are stored or sent: by bytes, and by the work that a short pilot shows."""
    spec = work.spec
    share = -(-spec.paths // workers)
    rows = _SHARD_BYTES // bytes_per_path(spec)
    if work.engine_name == "numpy":
        rows = min(rows, NUMPY_BANK, max(_ROOM_TO_GROW, share))
    else:
        seconds = _seconds_per_path(work, min(spec.paths, max(1, rows)))
        duration = np.clip(seconds * share / _SHARDS_PER_WORKER, *_SHARD_SECONDS)
        balanced = share // _SHARDS_PER_WORKER
        by_work = max(int(duration / seconds), min(_BANK_MULTIPLE, balanced))
        rows = min(rows, by_work, max(_ROOM_TO_GROW, balanced))
        rows -= rows % _BANK_MULTIPLE if rows > _BANK_MULTIPLE else 0
    return Grid.with_rows(spec.sizes, max(1, rows))


def _seconds_per_path(work: Work, most: int) -> float:
    """Times ever larger samples, spread over the whole ensemble. It also finds early faults."""
    spec = work.spec
    # An empty bank compiles the kernels, which must not count as the model's own time.
    work.compute([np.zeros(0, np.int64)] * len(spec.sizes), Results.empty(spec.request, 0))
    size = 1
    while True:
        spread = [np.linspace(0, n - 1, size).astype(np.int64).clip(0, n - 1) for n in spec.sizes]
        start = time.perf_counter()

        def check_deadline(start: float = start) -> None:
            if time.perf_counter() - start > _PILOT_SECONDS[1]:
                raise _PilotOverran

        try:
            work.compute(spread, Results.empty(spec.request, size), check_deadline)
        except _PilotOverran:
            return _SHARD_SECONDS[1] / size
        elapsed = time.perf_counter() - start
        if elapsed > _PILOT_SECONDS[0] or size >= min(most, work.bank_size):
            return elapsed / size
        size = min(_BANK_MULTIPLE * size, most, work.bank_size)


def check_memory(needed: int, what: str, remedy: str) -> None:
    if needed < _SHARD_BYTES * 16:
        return
    import psutil
    from distributed.system import MEMORY_LIMIT  # knows of containers' and batch jobs' limits

    free = min(psutil.virtual_memory().available, MEMORY_LIMIT - psutil.Process().memory_info().rss)
    if needed > free:
        raise TooLargeError(
            f"{what} would take {needed / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} GiB is free; {remedy}"
        )
