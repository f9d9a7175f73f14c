"""Feeds shards to a cluster whose workers may come, go and differ.

All that waits on the cluster does so on the client's event loop, and reports through one queue.
"""

import asyncio
import concurrent.futures
import itertools
import operator
import pickle
import pkgutil
import platform
import queue
import uuid
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import dask.config
from distributed import Client, Future, KilledWorker

from gillespie_dask import dask_internals
from gillespie_dask.errors import ClusterError, InputTypeError
from gillespie_dask.scheduling.progress import tell
from gillespie_dask.scheduling.runner import OnDone, Task
from gillespie_dask.scheduling.worker import ENTRY, Answer, environment, pack, portable_check
from gillespie_dask.storage.grid import Shard

Pending: TypeAlias = concurrent.futures.Future[Any]

# A batch is the shards of one Dask task: several, if they are quick, to spare the scheduler.
_BATCH_SECONDS = 1.0
_MOST_SHARDS_PER_BATCH = 64
_MOST_ANSWER_BYTES = 16 * 2**20
# Answers stay on the workers until the client has room, as they may come faster than it merges.
_MOST_FETCHED_BYTES = 64 * 2**20
_LEAST_FETCHED = 2  # one arrives while the other is used
# An adaptive cluster grows only while each thread has over five seconds of work ahead of it.
_BATCHES_PER_THREAD = 8
_LEAST_IN_FLIGHT = 64
_SURVEY_SECONDS = 1.0
_PAUSED_SURVEYS = 3  # in a row, since a worker that starts or leaves briefly looks paused
_ANSWER_SECONDS = 20.0  # so that one frozen worker does not hold up the rest
_LOSSES_ALLOWED = 3  # of one shard; Dask reports a loss once several workers have died on it


class LostScheduler(Exception):
    """The connection to the scheduler broke, or the scheduler cancelled the work."""


class _Batch(NamedTuple):
    """The shards of one Dask task, and how often they have been lost with their workers."""

    shards: tuple[Shard, ...]
    losses: int = 0


class Dispatch:
    """One run of a task over some shards, on a cluster.

    Shards are submitted in batches. A batch is in flight until its answer is collected: first it
    ends on a worker, and then its answer is fetched. Meanwhile a regular survey checks new workers.
    """

    def __init__(self, client: Client, task: Task, waiting: Iterator[Shard]) -> None:
        self.client = client
        self.verb = task.verb
        self.token = uuid.uuid4().hex
        try:
            self.packed = pack(task)
            probe = pack(task.probe())
        except (TypeError, pickle.PicklingError) as error:
            raise InputTypeError(f"a callable cannot be sent to the workers: {error}") from None
        self.check = portable_check(environment(), probe)
        self.waiting = waiting
        self.ahead = deque[Shard]()  # taken from `waiting`, and not yet submitted
        self.shards_per_batch = 1
        self.seconds_per_shard = _BATCH_SECONDS
        self.threads = -1  # unknown until the first survey
        self.checked = set[str]()  # the workers' addresses
        self.paused_surveys = 0
        self.order = itertools.count()
        self.payload: Future[bytes] | None = None  # the packed task, on the cluster
        self.in_flight: dict[Pending, tuple[Future[Answer], _Batch]] = {}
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
                settled = self._next_settled()
                if settled is watch:
                    raise settled.exception() or LostScheduler
                if settled not in self.fetched:
                    self.ended.append(settled)
                    continue
                self.fetched.remove(settled)
                for shard, result in self._collect(settled):
                    on_done(shard, result)
        finally:
            # Letting go of a future cancels it, and waits for no reply from the scheduler.
            watch.cancel()
            for pending, (future, _) in self.in_flight.items():
                pending.cancel()
                future.release()
            if self.payload is not None:
                self.payload.release()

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
        """Keep a bounded number of batches in flight. Return False once there are none."""
        threads = max(1, self.threads)
        while len(self.in_flight) < max(_LEAST_IN_FLIGHT, _BATCHES_PER_THREAD * threads):
            # Batches shrink towards the end, so that the workers finish together.
            horizon = 2 * threads * self.shards_per_batch
            self.ahead.extend(itertools.islice(self.waiting, max(0, horizon - len(self.ahead))))
            if not self.ahead:
                break
            size = min(self.shards_per_batch, -(-len(self.ahead) // (2 * threads)))
            self._submit(_Batch(tuple(self.ahead.popleft() for _ in range(size))))
        self._fetch()
        return bool(self.in_flight)

    def _fetch(self) -> None:
        """Send for the answers of batches that have ended, as far as there is room for them."""
        room = _MOST_FETCHED_BYTES // self.largest_answer if self.largest_answer else 0
        while self.ended and len(self.fetched) < max(_LEAST_FETCHED, room):
            future, batch = self.in_flight.pop(self.ended.popleft())
            pending = self._start(_result_of(future))
            self.in_flight[pending] = future, batch
            self.fetched.add(pending)

    def _submit(self, batch: _Batch) -> None:
        number = next(self.order)
        if self.payload is None or self.payload.status == "error":
            # Submitted, not scattered: the scheduler then hands it out again if its holder dies.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
                name = (f"model-{self.token}", number)
                self.payload = self.client.submit(bytes, self.packed, key=name)
        key = (f"{self.verb}-{self.token}", *batch.shards[0], number)
        shards = pickle.dumps(batch.shards)  # Dask would search tuples for keys
        priority = -batch.shards[0][-1]  # the first replicates first, so that they can be published
        entry = dask_internals.nested_call(pkgutil.resolve_name, ENTRY)
        call = entry, environment(), self.token, self.payload
        future = self.client.submit(operator.call, *call, shards, key=key, priority=priority)
        self.in_flight[self._start(_end_of(future))] = future, batch

    def _collect(self, settled: Pending) -> Iterator[tuple[Shard, Any]]:
        """Yield each shard of a fetched batch with its result, or submit a lost batch again."""
        future, batch = self.in_flight.pop(settled)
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
            for shard in batch.shards:
                self._submit(_Batch((shard,), batch.losses + 1))
            return
        if answer[0] == "cancelled":  # by a worker that was shutting down
            self._submit(batch)
            return
        results, seconds = _unwrap(answer, "a worker")
        self.seconds_per_shard += (seconds / len(results) - self.seconds_per_shard) / 4
        by_time = _BATCH_SECONDS / max(self.seconds_per_shard, 1e-6)
        self.largest_answer = max(self.largest_answer, len(answer[1]))
        by_bytes = _MOST_ANSWER_BYTES * len(results) / len(answer[1])
        self.shards_per_batch = max(1, int(min(by_time, by_bytes, _MOST_SHARDS_PER_BATCH)))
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
        if not threads and self.threads:
            tell("The cluster has no workers; waiting for one to join.")
        self.threads = sum(threads.values())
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
