"""Chooses where tasks run: on a Dask cluster, or on threads in this process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gillespie_dask import dask_internals
from gillespie_dask.arguments import whole
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.scheduling.threads import Threads


@contextmanager
def runner_for(client: Any, workers: int | None) -> Iterator[Runner]:
    """Yield a runner for the given client or address, else the active client, else local cores."""
    workers = None if workers is None else whole(workers, "workers", 1, 2**16)
    # `distributed` is slow to import, and no client can be active before it is imported.
    if client is None and "distributed" in sys.modules:
        from gillespie_dask.scheduling.cluster import active_client

        client = active_client()
    if client is None:
        yield Threads(workers or dask_internals.cpu_count())
        return
    from gillespie_dask.scheduling.cluster import connect

    with connect(client) as cluster:
        yield cluster
