"""A job that is no ensemble runs on a cluster."""

import cloudpickle
import numpy as np
import pytest
import toy_job
from store_checks import assert_finished

import gillespie_dask as gd
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.stores.kinds import KINDS


@pytest.fixture
def job(monkeypatch):
    monkeypatch.setitem(KINDS, toy_job.Products.kind, toy_job.Products)
    cloudpickle.register_pickle_by_value(toy_job)  # the worker cannot import it
    yield toy_job.Products((2, 5), 10)
    cloudpickle.unregister_pickle_by_value(toy_job)


def test_it_is_computed_stored_and_repaired(job, cluster, store):
    cluster.joined(cluster.worker())
    products = job.expected()["product"].values.ravel()
    in_memory = compute_in_memory(job, cluster.address, None, 3, False)
    np.testing.assert_array_equal(in_memory["powers"][:, 2], products**2)
    job.run(store, cluster.address)
    (store / "gillespie/arrays/powers/c.0.1.0").unlink()
    assert gd.verify(store, repair=True, client=cluster.address).damaged_shards == ((0, 1),)
    assert gd.verify(store).faults == ()
    assert_finished(store, job.expected())
