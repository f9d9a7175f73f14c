"""Feeds shards to a cluster whose workers may come, go and differ.

All that waits on the cluster does so on the client's event loop, and reports through one queue.
"""

import asyncio
import concurrent.futures
import itertools
import math
import operator
import pickle
import pkgutil
import platform
import queue
import uuid
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import dask.config
from distributed import Client, Future, KilledWorker

from gillespie_dask import dask_internals
from gillespie_dask.errors import ClusterError, InputTypeError
from gillespie_dask.scheduling.pacing import Pace
from gillespie_dask.scheduling.progress import tell
from gillespie_dask.scheduling.runner import Divisible, OnDone, Task
from gillespie_dask.scheduling.worker import (
    ENTRY,
    MERGING_ENTRY,
    Answer,
    environment,
    pack,
    portable_check,
)

Pending: TypeAlias = concurrent.futures.Future[Any]

# Answers stay on the workers until the client has room, as they may come faster than it merges.
_MOST_FETCHED_BYTES = 64 * 2**20
_LEAST_FETCHED = 2  # one arrives while the other is used
# Tasks that are submitted together cost the scheduler less, but may start in any order.
_THREADS_PER_TASK_SUBMITTED = 8
_MOST_SETTLED_AT_ONCE = 64
_MOST_MERGED = 8  # by one task, which holds them all in memory
_SURVEY_SECONDS = 1.0
_PAUSED_SURVEYS = 3  # in a row, since a worker that starts or leaves briefly looks paused
_ANSWER_SECONDS = 20.0  # so that one frozen worker does not hold up the rest
_LOSSES_ALLOWED = 3  # of one shard; Dask reports a loss once several workers have died on it


class LostScheduler(Exception):
    """The connection to the scheduler broke, or the scheduler cancelled the work."""


class _Batch(NamedTuple):
    """The shards that give one answer: several if they are quick, to spare the scheduler."""

    shards: tuple[Any, ...]
    tasks: tuple[tuple[Any, ...], ...]  # the shards of each Dask task; one task unless divided
    priority: int
    losses: int = 0  # how often it has been lost with its workers


class Dispatch:
    """One run of a task over some shards, on a cluster.

    Shards are submitted in batches. A batch is in flight until its answer is collected: first it
    ends on a worker, and then its answer is fetched. Meanwhile a regular survey checks new workers.
    """

    def __init__(self, client: Client, task: Task, waiting: Iterator[Any]) -> None:
        self.client = client
        self.verb = task.verb
        self.divisible = task if isinstance(task, Divisible) else None
        self.token = uuid.uuid4().hex
        try:
            self.packed = pack(task)
            probe = pack(task.probe())
        except (TypeError, pickle.PicklingError) as error:
            raise InputTypeError(f"a callable cannot be sent to the workers: {error}") from None
        self.check = portable_check(environment(), probe)
        self.waiting = waiting
        self.upcoming = deque[Any]()  # the next shards, which are not yet submitted
        self.pace = Pace()
        self.has_workers = True  # as far as is known
        self.checked = set[str]()  # the workers' addresses
        self.paused_surveys = 0
        self.order = itertools.count()
        self.payload: Future[bytes] | None = None  # the packed task, on the cluster
        self.in_flight: dict[Pending, tuple[Future[Answer], _Batch]] = {}
        self.tasks_in_flight = 0
        self.settled: queue.SimpleQueue[Pending] = queue.SimpleQueue()
        # Of those in flight: the ones that have ended, and the ones whose answers were sent for.
        self.ended = deque[Pending]()
        self.fetched = set[Pending]()
        self.largest_answer = 0  # in bytes

    def run(self, on_done: OnDone) -> None:
        """Run every shard, and call `on_done` in this thread with each result."""
        watch = self._start(self._first_survey())
        try:
            self._next_settled().result()
            watch = self._start(self._watch())
            while self._top_up():
                # Taking all that has settled lets the next batches be submitted together.
                for _ in range(min(max(self.settled.qsize(), 1), _MOST_SETTLED_AT_ONCE)):
                    settled = self._next_settled()
                    if settled is watch:
                        raise settled.exception() or LostScheduler
                    self._advance(settled, on_done)
        finally:
            # Letting go of a future cancels it, and waits for no reply from the scheduler.
            watch.cancel()
            for pending, (future, _) in self.in_flight.items():
                pending.cancel()
                future.release()
            if self.payload is not None:
                self.payload.release()

    def _advance(self, settled: Pending, on_done: OnDone) -> None:
        """Go on with a batch that has ended on its worker, or whose answer has arrived."""
        if settled not in self.fetched:
            self.ended.append(settled)
        else:
            self.fetched.remove(settled)
            for shard, result in self._collect(settled):
                self.upcoming.extend(on_done(shard, result) or ())
        self._fetch()

    def _start(self, coroutine: Coroutine[Any, Any, Any]) -> Pending:
        """Start a coroutine on the client's event loop. It joins `settled` when it ends."""
        pending = asyncio.run_coroutine_threadsafe(
            coroutine, dask_internals.event_loop(self.client)
        )
        pending.add_done_callback(self.settled.put)
        return pending

    def _next_settled(self) -> Pending:
        while self.client.status == "running":
            try:
                return self.settled.get(timeout=0.2)
            except queue.Empty:
                continue
        raise LostScheduler

    def _top_up(self) -> bool:
        """Keep a bounded number of tasks in flight. Return False once there are none."""
        together = math.ceil(self.pace.threads / _THREADS_PER_TASK_SUBMITTED)
        while True:
            room = self.pace.most_in_flight - self.tasks_in_flight
            batches = self._next_batches(min(together, room))
            if not batches:
                return bool(self.in_flight)
            self._submit(batches)

    def _next_batches(self, tasks: int) -> list[_Batch]:
        """Put the next shards into batches, until they make so many tasks or there are no more."""
        threads = self.pace.threads
        shards_per_task = self.pace.shards_per_task
        batches = []
        while tasks > 0:
            # Batches shrink towards the end, so that the workers finish together.
            horizon = 2 * threads * shards_per_task
            self.upcoming.extend(
                itertools.islice(self.waiting, max(0, horizon - len(self.upcoming)))
            )
            if not self.upcoming:
                break
            size = min(shards_per_task, math.ceil(len(self.upcoming) / (2 * threads)))
            shards = tuple(self.upcoming.popleft() for _ in range(size))
            # The first replicates come first, so that they can be published.
            batches.append(self._batch(shards, priority=-next(self.order)))
            tasks -= len(batches[-1].tasks)
        return batches

    def _batch(self, shards: tuple[Any, ...], priority: int, losses: int = 0) -> _Batch:
        """Return the batch of these shards. A lone shard is divided if it is long."""
        if len(shards) > 1 or self.divisible is None:
            return _Batch(shards, (shards,), priority, losses)
        parts = self.divisible.divide(shards[0], self.pace.tasks_per_shard)
        return _Batch(shards, tuple((part,) for part in parts), priority, losses)

    def _fetch(self) -> None:
        """Send for the answers of batches that have ended, as far as there is room for them."""
        room = _MOST_FETCHED_BYTES // self.largest_answer if self.largest_answer else 0
        while self.ended and len(self.fetched) < max(_LEAST_FETCHED, room):
            future, batch = self.in_flight.pop(self.ended.popleft())
            pending = self._start(_result_of(future))
            self.in_flight[pending] = future, batch
            self.fetched.add(pending)

    def _submit(self, batches: Sequence[_Batch]) -> None:
        """Send these batches to the scheduler as one graph."""
        graph: dict[Any, Any] = {}
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            if self.payload is None or self.payload.status == "error":
                # Submitted, not scattered: the scheduler hands it out again if its holder dies.
                name = (f"model-{self.token}", next(self.order))
                self.payload = self.client.submit(bytes, self.packed, key=name)
            keys = [self._add_batch(graph, batch) for batch in batches]
            futures = self.client.get(graph, keys, sync=False, priority=batches[0].priority)
        for future, batch in zip(futures, batches, strict=True):
            self.in_flight[self._start(_end_of(future))] = future, batch
            self.tasks_in_flight += len(batch.tasks)

    def _add_batch(self, graph: dict[Any, Any], batch: _Batch) -> Any:
        """Add a batch's tasks to a graph, and return the key of the one that gives its answer."""
        keys = [
            self._add_task(graph, self.verb, ENTRY, [pickle.dumps(shards)], is_queued=True)
            for shards in batch.tasks
        ]
        while len(keys) > 1:
            answers = [dask_internals.result_of(key) for key in keys]
            groups = range(0, len(answers), _MOST_MERGED)
            keys = [
                self._add_task(graph, "merge", MERGING_ENTRY, answers[first : first + _MOST_MERGED])
                for first in groups
            ]
        return keys[0]

    def _add_task(
        self,
        graph: dict[Any, Any],
        verb: str,
        entry: str,
        arguments: list[Any],
        *,
        is_queued: bool = False,
    ) -> Any:
        """Add a call of one of the worker's entries to a graph, and return its key."""
        assert self.payload is not None
        key = (f"{verb}-{self.token}", next(self.order))
        function = dask_internals.call(None, pkgutil.resolve_name, entry)
        payload = dask_internals.result_of(self.payload.key)
        arguments = [function, environment(), self.token, payload, *arguments]
        graph[key] = dask_internals.call(key, operator.call, *arguments, is_queued=is_queued)
        return key

    def _collect(self, settled: Pending) -> Iterator[tuple[Any, Any]]:
        """Yield each shard of a fetched batch with its result, or submit a lost batch again."""
        future, batch = self.in_flight.pop(settled)
        self.tasks_in_flight -= len(batch.tasks)
        future.release()
        try:
            answer = settled.result()
        except ImportError as error:
            answer = "lacking", str(error)
        except KilledWorker:
            if batch.losses >= _LOSSES_ALLOWED:
                raise ClusterError(
                    f"one worker after another died while running shard {batch.shards[0]}; give "
                    f"the workers more memory or more time, or use a smaller shard_size"
                ) from None
            losses = batch.losses + 1
            self._submit([self._batch((shard,), batch.priority, losses) for shard in batch.shards])
            return
        if answer[0] == "cancelled":  # by a worker that was shutting down
            self._submit([batch])
            return
        results, seconds = _unwrap(answer, "a worker")
        self.pace.note(len(results), seconds, len(answer[1]))
        self.largest_answer = max(self.largest_answer, len(answer[1]))
        yield from zip(batch.shards, results, strict=True)

    async def _first_survey(self) -> None:
        version = await _ask(self.client.run_on_scheduler, platform.python_version)
        _require_same_python(version, "the scheduler")
        await self._survey()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_SURVEY_SECONDS)
            await self._survey()

    async def _survey(self) -> None:
        """Check the workers that are new, and say when none can work."""
        threads = await _ask(self.client.nthreads)
        if self.has_workers and not threads:
            tell("The cluster has no workers; waiting for one to join.")
        self.has_workers = bool(threads)
        self.pace.threads = max(1, sum(threads.values()))
        paused = threads and not await _ask(dask_internals.running_threads, self.client)
        self.paused_surveys = self.paused_surveys + 1 if paused else 0
        if self.paused_surveys == _PAUSED_SURVEYS:
            tell(
                "All workers are paused, which Dask does when they near their memory limit; "
                "waiting for one to go on. If none does, start them with a larger --memory-limit."
            )
        new = [name for name in threads if name not in self.checked]
        self.checked = set(threads)
        for address, version in (await self._ask_workers(new, platform.python_version)).items():
            _require_same_python(version, f"the worker {address}")
        for address, answer in (await self._ask_workers(new, self.check)).items():
            _unwrap(answer, f"the worker {address}")

    async def _ask_workers(self, workers: list[str], function: Callable[[], Any]) -> Any:
        """Call a function on some workers, and return the answers by address.

        A worker that is leaving gives no answer; its first task repeats the checks anyway.
        """
        if not workers:
            return {}
        question = _ask(self.client.run, function, workers=workers, on_error="ignore")
        try:
            return await asyncio.wait_for(question, _ANSWER_SECONDS)
        except TimeoutError:
            return {}


async def _ask(method: Callable[..., Any], *args: Any, **options: Any) -> Any:
    try:
        return await method(*args, **options)
    except OSError:
        raise LostScheduler from None


async def _end_of(future: "Future[Answer]") -> None:
    """Wait for a future to end, fetching nothing. A failure is met when its result is asked for."""
    with suppress(Exception):
        await future.exception()


async def _result_of(future: "Future[Answer]") -> Any:
    try:
        return await future
    except (OSError, concurrent.futures.CancelledError):
        if future.status == "error":  # the task raised it, so the connection is sound
            raise
        raise LostScheduler from None


def _require_same_python(version: str, who: str) -> None:
    ours = platform.python_version()
    if version.split(".")[:2] != ours.split(".")[:2]:
        raise ClusterError(
            f"{who} runs Python {version} and this client runs {ours}; Dask needs the same "
            f"minor version everywhere, so start them all from one environment"
        )


def _unwrap(answer: Answer, who: str) -> Any:
    """Return the value in a worker's answer, or raise the failure that it reports."""
    kind, value = answer
    if kind == "lacking":
        raise ClusterError(
            f"{who} cannot run this job: {value}. Install {environment()}, and whatever the "
            f"store and the model's callables need, on every worker"
        )
    if kind == "blind":
        raise ClusterError(
            f"{who} cannot see the store: {value}. Put the store on a file system that every "
            f"worker mounts at the same path, or in object storage that they have credentials for"
        )
    if kind == "error":
        raise pickle.loads(value)
    return pickle.loads(value)
