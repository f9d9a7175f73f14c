"""Runs tasks on Dask's threads in this process."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, ClassVar

from gillespie_dask import dask_internals
from gillespie_dask.scheduling.runner import OnDone, Task
from gillespie_dask.storage.grid import Shard

_SHARDS_PER_THREAD = 64  # in one graph, so that its size does not grow with the job's
_WIND_DOWN_SECONDS = 0.5


# How many threads the task at hand may use, which is more than one if there are few shards.
spare_threads = ContextVar("spare_threads", default=1)


@contextmanager
def sparing(threads: int) -> Iterator[None]:
    """Let the work that this thread does meanwhile use so many threads."""
    token = spare_threads.set(threads)
    try:
        yield
    finally:
        spare_threads.reset(token)


class Threads:
    """The `Runner` that uses threads of this process.

    Kernels and codecs release the GIL, so threads fill the cores with no process or port.
    """

    in_process: ClassVar[bool] = True

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def run(self, task: Task, shards: Iterable[Shard], on_done: OnDone) -> None:
        waiting = iter(shards)
        first_two = list(itertools.islice(waiting, 2))
        if len(first_two) == 1:  # a pool and a graph would take longer than a small shard
            with sparing(self.threads):
                result = task(first_two[0], lambda: None)
            on_done(first_two[0], result)
        else:
            self._run_in_pool(task, itertools.chain(first_two, waiting), on_done)

    def _run_in_pool(self, task: Task, waiting: Iterator[Shard], on_done: OnDone) -> None:
        cancelled = threading.Event()
        busy = set[Shard]()
        results = deque[tuple[Shard, Any]]()  # a graph would hold them all until it ends

        def checkpoint() -> None:
            if cancelled.is_set():
                raise CancelledError

        def call(batch: deque[Shard]) -> None:
            # Dask starts tasks in any order. Each takes the next shard, because readers only see
            # the replicates before the first unfinished one.
            shard = batch.popleft()
            busy.add(shard)
            spare_threads.set(self.threads // len(graph))
            try:
                results.append((shard, task(shard, checkpoint)))
            finally:
                busy.discard(shard)

        pool = ThreadPoolExecutor(self.threads, task.verb)
        try:
            while batch := deque(itertools.islice(waiting, _SHARDS_PER_THREAD * self.threads)):
                graph = {
                    f"{task.verb}-{number}": (partial(call, batch),) for number in range(len(batch))
                }
                dask_internals.run_graph(graph, pool, lambda _: on_done(*results.popleft()))
        finally:
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)
            deadline = time.monotonic() + _WIND_DOWN_SECONDS
            while busy and time.monotonic() < deadline:
                time.sleep(0.005)
