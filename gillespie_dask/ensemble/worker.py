"""The worker's side of a task on a cluster."""

import pickle
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
from distributed import get_worker

from gillespie_dask.ensemble.tasks import Task
from gillespie_dask.errors import Error, MissingFileError
from gillespie_dask.store.grid import Shard

_KEPT_TASKS = 4
_tasks: dict[str, Task] = {}
_unpacking = threading.Lock()


def portable_entries(build: str, token: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Functions that check a worker, and that run a shard on it.

    Being local, they are pickled by value, and so can report that this package is missing.
    Each returns a kind of outcome and its value.
    """

    def simulate(payload: bytes, shard: Any) -> tuple[str, Any]:
        import socket

        from distributed import get_worker

        try:
            from gillespie_dask import version

            if version.build() != build:
                raise ImportError(f"it has build {version.build()}")
            from gillespie_dask.ensemble.worker import serve

            return serve(token, payload, shard)
        except ImportError as error:
            address = "" if shard is None else f" {get_worker().address}"
            return "unfit", (
                f"the worker{address} on {socket.gethostname()} cannot run this ensemble: {error}. "
                f"Install the client's gillespie_dask (build {build}), and whatever the model's "
                f"callables import, on every worker"
            )

    async def check(probe: bytes) -> tuple[str, Any]:
        import asyncio

        return await asyncio.to_thread(simulate, probe, None)

    return check, simulate


def serve(token: str, payload: bytes, shard: Shard | None) -> tuple[str, Any]:
    """With no shard, the payload is a probe. Errors are returned, so that no worker logs them."""
    try:
        if shard is None:
            pickle.loads(zlib.decompress(payload))()
            return "done", pickle.dumps(None)
        task = _unpack(token, payload)
        return "done", pickle.dumps(task(shard, _cancellation_check()), protocol=5)
    except MissingFileError as error:
        return "unfit", (
            f"a worker cannot see the store: {error}. Put the store on a file system that "
            f"every worker mounts at the same path, or in object storage (s3://...)"
        )
    except (Error, CancelledError) as error:
        return "error", cloudpickle.dumps(error)


def _unpack(token: str, payload: bytes) -> Task:
    with _unpacking:
        if token not in _tasks:
            task = pickle.loads(zlib.decompress(payload))
            task.probe()()
            _tasks[token] = task
            for old in list(_tasks)[:-_KEPT_TASKS]:
                del _tasks[old]
        return _tasks[token]


def _cancellation_check() -> Callable[[], None]:
    """Dask lets a cancelled task run on, so it has to look for itself."""
    worker = get_worker()
    key = worker.get_current_task()

    def checkpoint() -> None:
        state = worker.state.tasks.get(key)
        if state is None or state.state == "cancelled" or worker.status.name == "closing":
            raise CancelledError

    return checkpoint
