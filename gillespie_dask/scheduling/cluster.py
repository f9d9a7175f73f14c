"""Connects to a `distributed` cluster, and runs tasks on it."""

import asyncio
import itertools
import logging
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, ClassVar
from weakref import WeakSet

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, default_client

from gillespie_dask import dask_internals
from gillespie_dask.errors import ClusterError, Error, InputTypeError, brief
from gillespie_dask.scheduling.dispatch import Dispatch, LostScheduler
from gillespie_dask.scheduling.progress import tell
from gillespie_dask.scheduling.runner import OnDone, Task

_ABOUT_TLS = re.compile("TLS|SSL", re.IGNORECASE)
_WEB_PAGE = re.compile(r"^\s*https?://|/status/?$", re.IGNORECASE)
_WHICH_PORT = "a scheduler usually has port 8786, and its dashboard 8787"
_SILENT_SECONDS = 1.0  # a scheduler that is well answers sooner
_introduced: WeakSet[Client] = WeakSet()  # the clients whose dashboard link has been shown


class _TemporaryClient(Client):
    """A client that this package opens for one call, and closes."""

    def __init__(self, scheduler: Any) -> None:
        # Dask's own timeout does not cover a port that accepts a connection and then says nothing.
        # Ours is longer, so that Dask's errors come first. A deployment, slow to start, has none.
        timeout = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self._patience = 1.1 * timeout + 0.5 if isinstance(scheduler, str) and timeout else None
        super().__init__(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]

    def start(self, **options: Any) -> None:
        try:
            dask_internals.start_client(self, self._patience, **options)
        except BaseException:
            self.hang_up()  # left to the garbage collector, it can deadlock the next Client's start
            raise

    def hang_up(self) -> None:
        """Close the client, waiting at most a second for the scheduler."""
        with suppress(OSError), _without_logging_cancellations():
            Client.close(self, timeout=1)


@contextmanager
def _without_logging_cancellations() -> Iterator[None]:
    """Hide the traceback that Dask logs when a client is closed while it tries to reconnect."""

    def is_of_interest(record: logging.LogRecord) -> bool:
        return not isinstance(record.msg, asyncio.CancelledError)

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_of_interest)
    try:
        yield
    finally:
        logger.removeFilter(is_of_interest)


def active_client() -> Client | None:
    """Return Dask's default client, or None if there is none."""
    with suppress(ValueError):
        client: Client = default_client()
        return client
    return None


@contextmanager
def connect(client: Any) -> Iterator["Cluster"]:
    """Yield a runner for a `Client`, a scheduler's address or a deployment such as `LocalCluster`.

    A client that is opened here is closed afterwards.
    """
    if isinstance(client, Client):
        if client.asynchronous:
            raise InputTypeError("the Client is asynchronous; pass its scheduler's address instead")
        if client.status != "running":
            raise ClusterError(f"the Client is {client.status}; make a new one")
        yield Cluster(client)
        return
    if not isinstance(client, str) and not dask_internals.is_deployment(client):
        raise InputTypeError(f"client must be a Client or a scheduler's address: {brief(client)}")
    temporary = _open(client)
    try:
        yield Cluster(temporary)
    finally:
        temporary.hang_up()


def _open(client: Any) -> _TemporaryClient:
    """Connect to an address or a deployment, or raise a `ClusterError` that says what to check."""
    if isinstance(client, str) and _WEB_PAGE.search(client):
        raise ClusterError(
            f"{client} is the URL of a web page, such as Dask's dashboard. Give the address that "
            f"the scheduler prints when it starts, such as tcp://HOST:8786"
        )
    waiting = f"Waiting for a Dask scheduler at {client} to answer; {_WHICH_PORT}."
    notice = threading.Timer(_SILENT_SECONDS, tell, [waiting])
    notice.start()
    try:
        return _TemporaryClient(client)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = (
            "it did not answer" if type(error) is TimeoutError else str(error.__cause__ or error)
        )
        advice = (
            "TLS needs a tls:// address, and certificates in Dask's distributed.comm.tls settings"
            if _ABOUT_TLS.search(f"{client} {cause}")
            else f"Check that it is running, whether it needs tls://, and the port: {_WHICH_PORT}"
        )
        raise ClusterError(
            f"cannot connect to a scheduler at {client}: {cause.rstrip('.')}. {advice}"
        ) from None
    finally:
        notice.cancel()


class Cluster:
    """The `Runner` that sends tasks to the workers of a Dask cluster."""

    in_process: ClassVar[bool] = False

    def __init__(self, client: Client) -> None:
        self.client = client
        self._dispatch: Dispatch | None = None  # during a run

    @property
    def threads(self) -> int:
        if self._dispatch:
            return self._dispatch.pace.threads
        with _reporting(OSError):
            return max(1, sum(self.client.nthreads().values()))

    def run(self, task: Task, shards: Iterable[Any], on_done: OnDone) -> None:
        waiting = iter(shards)
        first = next(waiting, None)
        if first is None:
            return
        if self.client not in _introduced:
            _introduced.add(self.client)
            with _reporting(OSError), suppress(KeyError):  # a scheduler may have no dashboard
                tell(f"Dask dashboard: {self.client.dashboard_link}")
        self._dispatch = Dispatch(self.client, task, itertools.chain([first], waiting))
        try:
            with _reporting(LostScheduler):
                self._dispatch.run(on_done)
        finally:
            self._dispatch = None


@contextmanager
def _reporting(kind: type[Exception]) -> Iterator[None]:
    """Report an error of this kind, or a cancellation, as a lost connection to the scheduler."""
    try:
        yield
    except Error:
        raise
    except (kind, CancelledError, dask_internals.closed_client_error()):
        raise ClusterError(
            "lost the connection to the Dask scheduler, or it cancelled the work. The shards that "
            "a store already holds are safe: make the same call again once the scheduler is back"
        ) from None
