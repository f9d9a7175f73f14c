"""Runs tasks on threads in this process."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, ClassVar

from gillespie_dask.scheduling.runner import OnDone, Task

_SHARDS_PER_THREAD = 2  # that are taken at a time, so that few results wait for the caller
_WIND_DOWN_SECONDS = 0.5
_WAKING_SECONDS = 0.2  # on Windows, Ctrl-C does not end a wait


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

    def run(self, task: Task, shards: Iterable[Any], on_done: OnDone) -> None:
        waiting = iter(shards)
        ready = deque[Any]()
        pool = _Pool(task, self.threads)
        try:
            while True:
                room = _SHARDS_PER_THREAD * self.threads - len(pool.in_flight) - len(ready)
                ready.extend(itertools.islice(waiting, max(room, 0)))
                if not (ready or pool.in_flight):
                    return
                if len(ready) == 1 and not pool.in_flight:
                    # Handing a lone shard to another thread may take longer than its work.
                    shard = ready.pop()
                    with sparing(self.threads):
                        result = task(shard, lambda: None)
                else:
                    pool.start(ready)
                    ready.clear()
                    shard, result = pool.next_result()
                ready.extend(on_done(shard, result) or ())
        finally:
            pool.cancel()


class _Pool:
    """Threads that do one task for shards, in the order in which those are started."""

    def __init__(self, task: Task, threads: int) -> None:
        self.in_flight: dict[Future[Any], Any] = {}  # the shards whose results are not yet taken
        self._task = task
        self._threads = threads
        self._executor = ThreadPoolExecutor(threads, task.verb)
        self._ended = queue.SimpleQueue[Future[Any]]()
        self._is_cancelled = threading.Event()

    def start(self, shards: deque[Any]) -> None:
        """Have these shards computed. If they are few, each may use several threads."""
        threads_each = max(1, self._threads // (len(self.in_flight) + len(shards)))
        for shard in shards:
            future = self._executor.submit(self._call, shard, threads_each)
            self.in_flight[future] = shard
            future.add_done_callback(self._end)

    def next_result(self) -> tuple[Any, Any]:
        """Wait for any shard to end, and return it with its result, or raise its error."""
        while True:
            with suppress(queue.Empty):
                future = self._ended.get(timeout=_WAKING_SECONDS)
                break
        return self.in_flight.pop(future), future.result()

    def cancel(self) -> None:
        """Stop whatever is unfinished, and wait a moment for that."""
        self._is_cancelled.set()
        self._executor.shutdown(wait=False, cancel_futures=True)
        running = [future for future in self.in_flight if future.running()]
        wait(running, _WIND_DOWN_SECONDS)

    def _call(self, shard: Any, threads: int) -> Any:
        self._checkpoint()
        with sparing(threads):
            return self._task(shard, self._checkpoint)

    def _end(self, future: Future[Any]) -> None:
        self._ended.put(future)  # first, so that the caller meets a failure before what it cancels
        if not future.cancelled() and future.exception():
            self._is_cancelled.set()

    def _checkpoint(self) -> None:
        if self._is_cancelled.is_set():
            raise CancelledError
