"""The worker's side of a task on a cluster."""

import pickle
import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, TypeAlias

import cloudpickle
from distributed import get_worker

from gillespie_dask.ensemble.tasks import Task
from gillespie_dask.errors import Error, MissingFileError

# "done" and pickled results, "error" and a pickled error, "unfit" and why, or "cancelled".
Answer: TypeAlias = tuple[str, Any]

_KEPT_TASKS = 4
_tasks: dict[str, Task] = {}
_unpacking = threading.Lock()


def portable_entries(build: str, token: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Functions that check a worker, and that run shards on it.

    Being local, they are pickled by value, and so can report that this package is missing.
    """

    def simulate(payload: bytes, shards: bytes | None) -> tuple[str, Any]:
        import socket

        try:
            from gillespie_dask import version

            if version.build() != build:
                raise ImportError(f"it has build {version.build()}")
            from gillespie_dask.ensemble.worker import serve

            kind, value = serve(token, payload, shards)
        except ImportError as error:
            kind = "unfit"
            value = (
                f"cannot run this ensemble: {error}. Install the client's gillespie_dask (build "
                f"{build}), and whatever the store and the model's callables need, on every worker"
            )
        return kind, f"a worker on {socket.gethostname()} {value}" if kind == "unfit" else value

    async def check(probe: bytes) -> tuple[str, Any]:
        import asyncio

        return await asyncio.to_thread(simulate, probe, None)

    return check, simulate


def pack(value: Any) -> bytes:
    return zlib.compress(cloudpickle.dumps(value), 1)


def serve(token: str, payload: bytes, shards: bytes | None) -> Answer:
    """With no shards, the payload is a probe. Errors are returned, so that no worker logs them."""
    try:
        if shards is None:
            _unpack(payload)()
            return "done", pickle.dumps(None)
        task, checkpoint = _task(token, payload), _cancellation_check()
        start = time.perf_counter()
        results = [task(shard, checkpoint) for shard in pickle.loads(shards)]
        return "done", pickle.dumps((results, time.perf_counter() - start), protocol=5)
    except CancelledError:
        return "cancelled", None
    except ImportError:
        raise
    except MissingFileError as error:
        return "unfit", (
            f"cannot see the store: {error}. Put the store on a file system that "
            f"every worker mounts at the same path, or in object storage (s3://...)"
        )
    except Error as error:
        if shards is None:
            return "unfit", f"is not fit to work: {error}. Give it the client's access to the store"
        return "error", cloudpickle.dumps(error)


def _task(token: str, payload: bytes) -> Task:
    with _unpacking:
        if token not in _tasks:
            task = _unpack(payload)
            task.probe()()
            _tasks[token] = task
            for old in list(_tasks)[:-_KEPT_TASKS]:
                del _tasks[old]
        return _tasks[token]


def _unpack(payload: bytes) -> Any:
    try:
        return pickle.loads(zlib.decompress(payload))
    except (AttributeError, TypeError) as error:  # a module here is not the client's version
        raise ImportError(error) from None


def _cancellation_check() -> Callable[[], None]:
    """Dask lets a cancelled task run on, so it has to look for itself."""
    worker = get_worker()
    key = worker.get_current_task()

    def checkpoint() -> None:
        state = worker.state.tasks.get(key)
        closing = worker.status.name in ("closing", "closed")
        if state is None or state.state == "cancelled" or closing:
            raise CancelledError

    return checkpoint
