"""A failure here means that Dask has moved a private name: mend `dask_internals.py`."""

import asyncio
import operator
from pkgutil import resolve_name
from unittest.mock import Mock

import dask.array as da
import psutil
from distributed import Client, LocalCluster

from gillespie_dask import dask_internals


def test_the_machines_limits():
    assert 1 <= dask_internals.cpu_count() <= psutil.cpu_count()
    assert 0 < dask_internals.memory_limit() <= psutil.virtual_memory().total


def test_the_parts_of_an_array():
    array = da.zeros(5, chunks=3, dtype="i2")
    block = dask_internals.empty_block(array)
    assert (block.shape, block.dtype) == ((0,), "i2")
    assert dask_internals.block_slices(array.chunks) == [(slice(0, 3),), (slice(3, 5),)]
    assert dask_internals.layer_names(array) == [array.name]


def test_the_types_of_distributed():
    assert issubclass(dask_internals.closed_client_error(), Exception)
    assert not dask_internals.is_deployment("tcp://127.0.0.1:1")
    assert dask_internals.is_deployment(Mock(spec=LocalCluster))


def test_the_state_of_a_client_and_of_a_worker(cluster):
    cluster.joined(cluster.worker())
    with Client(cluster.address, set_as_default=False) as client:
        question, loop = dask_internals.running_threads(client), dask_internals.event_loop(client)
        threads = asyncio.run_coroutine_threadsafe(question, loop).result(30)
        assert threads == sum(client.nthreads().values())
        # By name, since the scheduler lacks this package.
        name = "gillespie_dask.dask_internals:cancellation_test"
        test = dask_internals.call(
            None, operator.call, dask_internals.call(None, resolve_name, name)
        )
        assert client.submit(operator.call, test).result(30) is False
