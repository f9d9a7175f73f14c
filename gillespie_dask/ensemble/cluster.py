"""Runs tasks on a `distributed` cluster whose workers may come, go and differ."""

import itertools
import queue
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
import dask.config
from distributed import Client, Future, KilledWorker, default_client
from distributed.deploy.cluster import Cluster as Deployment

from gillespie_dask.ensemble.progress import tell
from gillespie_dask.ensemble.runners import OnDone
from gillespie_dask.ensemble.tasks import Task
from gillespie_dask.ensemble.worker import portable_entries
from gillespie_dask.errors import ClusterError, Error, InputTypeError, brief
from gillespie_dask.store.grid import Shard
from gillespie_dask.version import build

_TASKS_PER_THREAD = 4
_LEAST_IN_FLIGHT = 64  # a backlog, from which an adaptive cluster can tell that it should grow
_SURVEY_SECONDS = 1.0
_LOSSES_ALLOWED = 3  # each is several workers dying with the same task


def active_client() -> Client | None:
    with suppress(ValueError):
        client: Client = default_client()
        return client
    return None


@contextmanager
def connect(client: Any) -> Iterator["Cluster"]:
    if isinstance(client, Client):
        yield Cluster(client)
        return
    if not isinstance(client, str | Deployment):
        raise InputTypeError(f"client must be a Client or a scheduler's address: {brief(client)}")
    try:
        own = Client(client, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise ClusterError(f"cannot connect to a scheduler at {client}: {cause}") from None
    try:
        yield Cluster(own)
    finally:
        with suppress(OSError):
            own.close(timeout=1)


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client

    @property
    def workers(self) -> int:
        with _reporting():
            return max(1, sum(self.client.nthreads().values()))

    def run(self, task: Task, shards: Iterable[Shard], on_done: OnDone) -> None:
        waiting = iter(shards)
        first = next(waiting, None)
        if first is None:
            return
        with _reporting():
            tell(f"Dask dashboard: {self.client.dashboard_link}")
            dispatch = _Dispatch(self.client, task)
        try:
            dispatch.run(itertools.chain([first], waiting), on_done)
        finally:
            dispatch.release()


class _Dispatch:
    """The scheduler sees only bytes and a function sent by value, so it needs no package."""

    def __init__(self, client: Client, task: Task) -> None:
        self.client, self.verb, self.token = client, task.verb, uuid.uuid4().hex
        try:
            packed = zlib.compress(cloudpickle.dumps(task), 1)
        except (TypeError, cloudpickle.pickle.PicklingError) as error:
            raise InputTypeError(f"a callable cannot be sent to the workers: {error}") from None
        # Submitted, not scattered: the scheduler then hands it out again if its holder dies.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            self.payload = client.submit(bytes, packed, key=f"model-{self.token}")
        self.check, self.entry = portable_entries(build(), self.token)
        self.probe = zlib.compress(cloudpickle.dumps(task.probe()))
        self.checked: set[str] = set()
        self.threads = -1
        self.in_flight: dict[Future[Any], Shard] = {}
        self.finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self.losses: Counter[Shard] = Counter()
        self.order = itertools.count()

    def run(self, waiting: Iterator[Shard], on_done: OnDone) -> None:
        surveyed = -_SURVEY_SECONDS
        while True:
            with _reporting():
                if time.monotonic() - surveyed >= _SURVEY_SECONDS:
                    self._survey()
                    surveyed = time.monotonic()
                limit = max(_LEAST_IN_FLIGHT, _TASKS_PER_THREAD * self.threads)
                for shard in itertools.islice(waiting, max(0, limit - len(self.in_flight))):
                    self._submit(shard)
                if not self.in_flight:
                    return
                outcome = self._collect()
            if outcome is not None:
                on_done(*outcome)

    def release(self) -> None:
        """Letting go of a future cancels it, and waits for no reply from the scheduler."""
        for future in (*self.in_flight, self.payload):
            future.release()

    def _survey(self) -> None:
        """Check the workers that are new, and say when there are none."""
        if self.client.status != "running":
            raise CancelledError
        threads = self.client.nthreads()
        if not threads and self.threads:
            tell("The cluster has no workers; waiting for one to join.")
        self.threads = sum(threads.values())
        if new := [address for address in threads if address not in self.checked]:
            # A worker that is leaving gives no answer; every task repeats the checks anyway.
            answers = self.client.run(self.check, self.probe, workers=new, on_error="ignore")
            for answer in answers.values():
                _unwrap(answer)
            self.checked = set(threads)

    def _submit(self, shard: Shard) -> None:
        number = next(self.order)
        key = (f"{self.verb}-{self.token}", *shard, self.losses[shard])
        future = self.client.submit(self.entry, self.payload, shard, key=key, priority=-number)
        self.in_flight[future] = shard
        future.add_done_callback(self.finished.put)

    def _collect(self) -> tuple[Shard, Any] | None:
        try:
            future = self.finished.get(timeout=0.2)
        except queue.Empty:
            return None
        shard = self.in_flight[future]
        try:
            outcome = shard, _unwrap(future.result(timeout=0.2))
        except TimeoutError:  # its worker died holding the result, and it is being run again
            if self.client.status == "running":
                future.add_done_callback(self.finished.put)
            return None
        except KilledWorker:
            self.losses[shard] += 1
            if self.losses[shard] > _LOSSES_ALLOWED:
                raise ClusterError(
                    f"shard {shard} was running on one worker after another as they died; "
                    f"give the workers more memory, or record less"
                ) from None
            self._submit(shard)
            outcome = None
        del self.in_flight[future]
        return outcome


def _unwrap(answer: tuple[str, Any]) -> Any:
    kind, value = answer
    if kind == "unfit":
        raise ClusterError(value)
    if kind == "error":
        raise cloudpickle.loads(value)
    return cloudpickle.loads(value)


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (OSError, CancelledError) as error:
        raise ClusterError(
            f"lost the connection to the Dask scheduler ({type(error).__name__}); "
            f"the shards that a store already holds are safe"
        ) from None
