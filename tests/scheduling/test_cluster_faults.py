"""Whatever dies, a run ends equal to a clean one, or in a clear error with its work intact."""

import logging
import os
import signal
import time
from pathlib import Path

import pytest
from distributed import Client
from loopback import wait_until
from store_checks import (
    assert_equal,
    assert_finished,
    finished_chunks,
    markers,
    outbreaks,
    rewritten,
    shown_by_plain_xarray,
)

import gillespie_dask as gd
from gillespie_dask.scheduling.cluster import connect

# Holds a worker back just before it takes the lock for its first write.
STALL = """
import os, sys, time

def stall(event, args):
    if event == "open" and ".zarr/gillespie/scratch" in str(args[0]):
        os.makedirs("stalled", exist_ok=True)
        while not os.path.exists("released"):
            time.sleep(0.02)

sys.addaudithook(stall)
"""


def test_workers_are_killed_and_retired_in_mid_run(cluster, store, gate, in_background):
    ensemble, first = outbreaks(gate.model, 40), cluster.worker()
    outcome = in_background(ensemble.run, store, client=cluster.address, shard_size=4)
    gate.wait_for_a_worker()
    cluster.kill(first)  # it alone held the model
    (gate.folder / "reached").unlink()
    second = cluster.worker()
    gate.wait_for_a_worker()
    second.terminate()
    wait_until(lambda: "Stopping worker" in cluster.output(second))
    gate.open()
    cluster.worker()
    assert_equal(outcome(), ensemble.run())
    assert_finished(store, ensemble.run())


def test_the_scheduler_is_killed_in_mid_run(processes, store, gate, in_background):
    ensemble, scheduler = outbreaks(gate.model, 40), processes.scheduler()
    worker = processes.worker()
    outcome = in_background(ensemble.run, store, client=processes.address, shard_size=4)
    gate.wait_for_a_worker()
    processes.kill(scheduler)
    with pytest.raises(gd.Error, match="lost the connection to the Dask scheduler.*are safe"):
        outcome()
    processes.kill(worker)
    gate.open()
    kept, clean = finished_chunks(store), ensemble.run()
    assert len(kept) == 3
    shown_by_plain_xarray(store, clean)
    gd.resume(store, model=gate.model)
    assert_finished(store, clean)
    assert not rewritten(store, kept)


def test_leaving_a_lost_scheduler_logs_no_traceback(processes, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])
    scheduler = processes.scheduler()
    with connect(processes.address) as cluster:
        processes.kill(scheduler)
        wait_until(lambda: cluster.client.status == "connecting")
    assert "Traceback" not in caplog.text


def test_a_cancelled_task_writes_after_an_extension(seir, examples, cluster, store):
    cluster.worker("--preload", STALL)
    options = ("--t-end", 40, "--points", 5, "--seed", 1, "--replicates", 3, "--shard-size", 8)
    client = cluster.command(
        "run", examples / "seir.yaml", store, *options, "--scheduler", cluster.address
    )
    wait_until((cluster.folder / "stalled").exists)
    start = time.monotonic()
    client.send_signal(signal.SIGINT)
    code, said = cluster.finish(client)
    assert time.monotonic() - start < 2
    assert code == 130
    assert "gillespie-dask resume" in said
    assert "Traceback" not in said

    outbreaks(seir, 13).run(store)
    assert markers(store) == ["0-8", "1-5"]
    (cluster.folder / "released").touch()
    wait_until(lambda: "0-3" in markers(store))
    assert_finished(store, outbreaks(seir, 13).run())


def test_a_killed_clients_task_stops(cluster, store, tmp_path):
    model = tmp_path / "endless.yaml"
    model.write_text("species: {A: 9}\nreactions: {b: '-> A @ 1e6', d: 'A -> @ 1000 * A'}\n")
    cluster.worker()
    options = ("--t-end", 1e4, "--replicates", 2, "--shard-size", 1, "--engine", "numpy")
    client = cluster.command("run", model, store, *options, "--scheduler", cluster.address)
    with Client(cluster.address, set_as_default=False) as observer:

        def executing():
            keys = observer.run(lambda dask_worker: list(dask_worker.active_keys)).values()
            return "simulate" in str(list(keys))

        wait_until(executing)
        cluster.kill(client)
        wait_until(lambda: not executing())


@pytest.mark.slow
def test_a_shard_that_kills_every_worker_is_an_error(processes, store, in_background):
    def crash(state):
        os.kill(os.getpid(), signal.SIGKILL)

    processes.scheduler(env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"})
    for _ in range(4):
        processes.worker()
    model = gd.Model(species={"A": 5}, reactions={"r": ("A ->", crash)})
    outcome = in_background(outbreaks(model).run, store, client=processes.address, shard_size=10)
    with pytest.raises(gd.Error, match=r"one worker after another died while running shard \(0"):
        outcome()


@pytest.mark.slow
def test_a_short_seeded_soak(processes):
    soak = Path(__file__).parents[2] / "benchmarks/soak.py"
    code, said = processes.finish(processes.python(soak, "--kills", 3, "--kinds", "continued"))
    assert code == 0, said
    assert "3 kills in" in said
