"""Every name of Dask and `distributed` that this package uses and their manuals do not promise.

Each is imported where it is used, because both libraries are slow to import.
"""

import asyncio
import functools
import sys
from collections.abc import Callable
from typing import Any


@functools.cache
def cpu_count() -> int:
    """Return the number of usable cores, heeding CPU affinity and a container's limit."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def memory_limit() -> int:
    """Return the usable memory in bytes, heeding a container's or a batch job's limit."""
    from distributed.system import MEMORY_LIMIT

    return int(MEMORY_LIMIT)


def empty_block(array: Any) -> Any:
    """Return an array with no elements, of the type of a Dask array's blocks."""
    return array._meta


def block_slices(chunks: Any) -> list[tuple[slice, ...]]:
    """Return the part of an array that each of its blocks covers."""
    from dask.array.core import slices_from_chunks

    return list(slices_from_chunks(chunks))


def layer_names(collection: Any) -> list[str]:
    """Return the names of the layers in a collection's task graph."""
    graph = collection.__dask_graph__()  # None for an xarray object that is in memory
    return [] if graph is None else [str(name) for name in graph.layers]


def uses_a_client(collection: Any, scheduler: str | None) -> bool:
    """Return True if computing a collection with this `scheduler` would go to a cluster."""
    from dask.base import get_scheduler

    get = get_scheduler(scheduler=scheduler, collections=[collection])
    # `distributed` is slow to import, and no client can be active before it is imported.
    distributed = sys.modules.get("distributed")
    owner = getattr(get, "__self__", None)
    return distributed is not None and isinstance(owner, distributed.Client)


def call(key: Any, function: Callable[..., Any], *args: Any, is_queued: bool = False) -> Any:
    """Return a node of a task graph, or with no key an argument that is computed with its node.

    A task that `is_queued` waits on the scheduler until any worker has a free thread. Dask would
    otherwise give all of them to the one worker that holds their argument, until they are many.
    """
    from dask.task_spec import Task

    return Task(key, function, *args, _data_producer=is_queued)


def result_of(key: Any) -> Any:
    """Return an argument for `call` that stands for the result of the task with this key."""
    from dask.task_spec import TaskRef

    return TaskRef(key)


def is_deployment(value: object) -> bool:
    """Return True if a value is a `LocalCluster`, a `SLURMCluster` or the like."""
    from distributed.deploy.cluster import Cluster

    return isinstance(value, Cluster)


def start_client(client: Any, seconds: float | None, **options: Any) -> None:
    """Start a client, and raise `TimeoutError` after so many seconds, whatever it waits for."""
    from distributed import Client

    Client.start(client, callback_timeout=seconds, **options)


def closed_client_error() -> type[Exception]:
    """Return the type of error that a closed client raises."""
    from distributed.client import ClosedClientError

    return ClosedClientError


def event_loop(client: Any) -> asyncio.AbstractEventLoop:
    """Return the event loop on which a client talks to its scheduler."""
    loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop
    return loop


async def running_threads(client: Any) -> int:
    """Count the threads of the workers that are not paused. Await it on the client's loop."""
    if client.scheduler is None:
        raise ConnectionError("the client has no scheduler")
    return sum((await client.scheduler.ncores_running()).values())


def cancellation_test() -> Callable[[], bool]:
    """Return a function that tells whether the calling task, on a worker, has been cancelled."""
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        state = worker.state.tasks.get(key)
        closing = worker.status.name in ("closing", "closed")
        return state is None or state.state == "cancelled" or closing

    return is_cancelled
