"""A cluster of two worker processes on loopback, for tests that compare it with one thread."""

from contextlib import contextmanager


@contextmanager
def used_process_cluster(folder):
    """Yield its client, and then check that its workers were given tasks."""
    from distributed import Client

    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, local_directory=str(folder), **local) as client:
        yield client
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
