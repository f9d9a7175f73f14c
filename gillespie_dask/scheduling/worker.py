"""The worker's side of a task on a cluster."""

import pickle
import sys
import threading
import time
import zlib
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from typing import Any, TypeAlias

import cloudpickle

from gillespie_dask import dask_internals
from gillespie_dask.errors import Error, MissingFileError
from gillespie_dask.scheduling.runner import Divisible, Task, without_history
from gillespie_dask.version import build

# A tag and a value. Other builds read these tags too, so they stay as they are.
#   "done": pickled results      "lacking": which package the worker lacks
#   "error": a pickled error     "blind": why the worker cannot see the store
#   "cancelled": None
Answer: TypeAlias = tuple[str, Any]

# Looked up by name on the worker: the scheduler then does not need this package, and a worker
# with another Python is never handed byte code, which would crash it.
ENTRY = f"{__name__}:serve"
MERGING_ENTRY = f"{__name__}:merge"

_KEPT_TASKS = 4
_tasks: dict[str, Task] = {}
_unpacking = threading.Lock()


def pack(value: Any) -> bytes:
    """Pickle and compress a value, to be sent to the workers."""
    return zlib.compress(cloudpickle.dumps(value), 1)


def environment() -> str:
    """Describe the build and the Python, which a worker must have in common with its client."""
    return f"gillespie_dask {build()} on Python {sys.version_info[0]}.{sys.version_info[1]}"


def portable_check(expected: str, probe: bytes) -> Callable[[], Awaitable[Answer]]:
    """Return a function that checks a worker's environment, and runs the packed probe there.

    The function is pickled by value, and so can report that this package is missing.
    """

    async def check() -> Any:
        import asyncio
        import pkgutil

        try:
            entry = await asyncio.to_thread(pkgutil.resolve_name, ENTRY)
        except ImportError as error:
            return "lacking", str(error)
        return await asyncio.to_thread(entry, expected, "", probe, None)

    return check


def serve(expected: str, token: str, payload: bytes, shards: bytes | None) -> Answer:
    """Run some shards. With none, the payload is a probe.

    Clients of other builds call this too, so its name and signature stay as they are.
    Errors are returned, so that no worker logs them.
    """
    if environment() != expected:
        return "lacking", f"it has {environment()}"
    try:
        if shards is None:
            _unpack(payload)()
            return "done", pickle.dumps(None)
        task = _task(token, payload)
        checkpoint = _cancellation_check()
        start = time.perf_counter()
        results = [task(shard, checkpoint) for shard in pickle.loads(shards)]
        return "done", pickle.dumps((results, time.perf_counter() - start), protocol=5)
    except CancelledError:
        return "cancelled", None
    except ImportError as error:
        return "lacking", str(error)
    except MissingFileError as error:
        return "blind", str(error)
    except Error as error:
        if shards is None:
            return "blind", str(error)
        return "error", cloudpickle.dumps(without_history(error))


def merge(expected: str, token: str, payload: bytes, *answers: Answer) -> Answer:
    """Return one answer for some successive parts of a shard, given the answer for each."""
    for answer in answers:
        if answer[0] != "done":
            return answer
    # A worker that has computed none of the parts may not have been checked yet.
    if environment() != expected:
        return "lacking", f"it has {environment()}"
    task = _task(token, payload)
    assert isinstance(task, Divisible)
    results = []
    seconds = 0.0
    for _, pickled in answers:
        (result,), part_seconds = pickle.loads(pickled)
        results.append(result)
        seconds += part_seconds
    return "done", pickle.dumps(([task.merge(results)], seconds), protocol=5)


def _task(token: str, payload: bytes) -> Task:
    """Return the task of a run, which is unpacked and probed only once on each worker."""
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
    """Return a checkpoint that raises once the task is cancelled, since Dask lets it run on."""
    is_cancelled = dask_internals.cancellation_test()

    def checkpoint() -> None:
        if is_cancelled():
            raise CancelledError

    return checkpoint
