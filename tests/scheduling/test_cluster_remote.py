"""`dask scheduler` and `dask worker`, started apart."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import dask.config
import pytest
from distributed import Client, LocalCluster
from loopback import wait_until
from store_checks import assert_equal, assert_finished, markers, outbreaks

import gillespie_dask as gd

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_a_run_waits_for_its_first_worker(
    seir, cluster, in_background, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)  # the worker's working folder is another
    ensemble, said = outbreaks(seir, 203, sweep={"beta": [0.2, 0.4]}), []
    clean = ensemble.run()
    with Client(cluster.address, set_as_default=False) as client:
        outcome = in_background(ensemble.run, "relative.zarr", client=client, shard_size=10)
        wait_until(lambda: said.append(capsys.readouterr().err) or "no workers" in "".join(said))
        assert "Dask dashboard: http://127.0.0.1:" in "".join(said)
        cluster.worker()
        assert_equal(outcome(), clean)
        assert gd.verify("relative.zarr", client=client).checked_shards == 42
        assert_equal(ensemble.run(client=client, shard_size=7), clean)
        names = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
        assert set(names) == {"model", "simulate", "verify"}
        wait_until(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
    assert_finished(tmp_path / "relative.zarr", clean)


def test_a_run_says_when_all_its_workers_are_paused(seir, cluster, in_background, capsys):
    starved = cluster.joined(cluster.worker("--memory-limit", "20MiB"))
    wait_until(lambda: "Pausing worker" in cluster.output(starved))
    outcome = in_background(outbreaks(seir).run, client=cluster.address, shard_size=4)
    wait_until(lambda: "All workers are paused" in capsys.readouterr().err)
    cluster.worker()
    assert_equal(outcome(), outbreaks(seir).run())


def test_the_model_is_sent_once_and_few_tasks_are_in_flight(
    cluster, store, tmp_path, gate, in_background
):
    arrivals, ballast = tmp_path / "arrivals", os.urandom(2**20)
    decay = gate.decay

    class Counted:
        def __call__(self, state):
            return decay(state)

        def __getstate__(self):
            return ballast

        def __setstate__(self, _):
            with arrivals.open("a") as file:
                file.write("arrived\n")

    def load_on(dask_scheduler):
        from distributed.protocol import dumps

        tasks = dask_scheduler.tasks.values()
        return len(tasks), sum(len(frame) for task in tasks for frame in dumps(task.run_spec))

    model = gd.Model(species={"A": 2}, reactions={"decay": ("A ->", Counted())})
    cluster.worker("--nthreads", 2)
    outcome = in_background(outbreaks(model, 150).run, store, client=cluster.address, shard_size=1)
    gate.wait_for_a_worker()
    with Client(cluster.address, set_as_default=False) as client:
        tasks, size = client.run_on_scheduler(load_on)
    gate.open()
    assert_equal(outcome(), outbreaks(model, 150).run())
    assert tasks < 75
    assert len(ballast) < size < 2 * len(ballast)
    assert arrivals.read_text() == "arrived\n"


def test_tls_admits_only_clients_with_the_certificate(seir, examples, processes, store, tmp_path):
    certs, settings = tmp_path / "certs", tmp_path / "dask.yaml"
    subprocess.run(["sh", DEPLOY / "make-certificates.sh", certs], check=True, capture_output=True)
    assert sorted(path.name for path in certs.iterdir()) == ["ca.pem", "cert.pem", "key.pem"]
    settings.write_text((DEPLOY / "dask.yaml").read_text().replace("/certs/", f"{certs}/"))
    env = {"DASK_CONFIG": str(settings)}
    processes.scheduler("--protocol", "tls", env=env)
    assert processes.address.startswith("tls://")
    processes.worker(env=env)
    options = ("--t-end", 40, "--points", 5, "--seed", 1, "--replicates", 50, "--shard-size", 10)
    command = ("run", examples / "seir.yaml", store, *options, "--scheduler", processes.address)
    code, said = processes.finish(processes.command(*command, env=env))
    assert code == 0, said
    assert_finished(store, outbreaks(seir, 50).run())

    with dask.config.set({"distributed.comm.timeouts.connect": "0.5s"}):
        for address in (processes.address, processes.address.replace("tls", "tcp")):
            with pytest.raises(gd.Error, match="cannot connect to a scheduler.*tls://"):
                outbreaks(seir).run(client=address)
        trusting = {"distributed.comm.tls.ca-file": str(certs / "ca.pem")}
        with dask.config.set(trusting), pytest.raises(gd.Error, match="cannot connect"):
            outbreaks(seir).run(client=processes.address)


def test_a_cluster_adapts_from_zero(seir, store, tmp_path):
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    options |= {"threads_per_worker": 1, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=0, **options) as adaptive, Client(adaptive):
        adaptive.adapt(minimum=0, maximum=1, interval="100ms")
        outbreaks(seir, 40).run(store, shard_size=4)  # on the active client
        assert "simulate" in adaptive.scheduler.task_prefixes
    assert_finished(store, outbreaks(seir, 40).run())


@pytest.mark.parametrize("package", ["gillespie_dask", "numba"])
def test_a_missing_package_is_caught_before_any_work(seir, cluster, store, without, package):
    cluster.joined(cluster.worker(*without(package)))
    with pytest.raises(
        gd.Error, match=f"the worker tcp.* cannot run .*{package}.* on every worker"
    ):
        outbreaks(seir).run(store, client=cluster.address, shard_size=4)
    assert not markers(store)
    assert "Traceback" not in cluster.output()


def test_a_missing_package_is_caught_in_a_first_worker_that_joins_late(
    seir, cluster, without, in_background, capsys
):
    outcome = in_background(outbreaks(seir).run, client=cluster.address, shard_size=4)
    wait_until(lambda: "no workers" in capsys.readouterr().err)
    cluster.worker(*without("gillespie_dask"))
    with pytest.raises(gd.Error, match="cannot run this job.*on every worker"):
        outcome()


def test_another_build_is_caught_when_it_joins(cluster, store, gate, in_background, tmp_path):
    other = tmp_path / "other/gillespie_dask"
    shutil.copytree(Path(gd.__file__).parent, other)
    (other / "errors.py").write_text((other / "errors.py").read_text() + "# changed\n")
    ensemble = outbreaks(gate.model, 40)
    cluster.worker()
    outcome = in_background(ensemble.run, store, client=cluster.address, shard_size=4)
    gate.wait_for_a_worker()
    cluster.worker(env={"PYTHONPATH": str(other.parent)})
    with pytest.raises(gd.Error, match="it has gillespie_dask .*Install gillespie_dask"):
        outcome()
    assert gd.status(store).finished_shards == 3


def test_what_a_worker_cannot_do_is_explained(seir, cluster, store, tmp_path, monkeypatch):
    cluster.joined(cluster.worker())
    if sys.platform == "linux":  # here each process sees another folder at the same path
        monkeypatch.chdir(tmp_path)
        path = "/proc/self/cwd/seen apart.zarr"
        with pytest.raises(gd.Error, match="cannot see the store.*mounts at the same path"):
            outbreaks(seir).run(path, client=cluster.address)
        assert not (cluster.folder / "seen apart.zarr").exists()
        outbreaks(seir, seed=2).run(cluster.folder / "seen apart.zarr")
        with pytest.raises(gd.Error, match="cannot see the store"):
            outbreaks(seir).run(path, client=cluster.address)

    (tmp_path / "only_on_the_client.py").write_text("def decay(state):\n    return state[0]\n")
    monkeypatch.syspath_prepend(tmp_path)
    decay = __import__("only_on_the_client").decay
    model = gd.Model(species={"A": 5}, reactions={"decay": ("A ->", decay)})
    with pytest.raises(gd.Error, match="No module named 'only_on_the_client'"):
        outbreaks(model).run(client=cluster.address)

    model = gd.Model(species={"A": 50}, parameters={"k": 0.1}, reactions={"r": "A -> @ k * A"})
    failing = outbreaks(model, parameters={"k": [0.1] * 9 + [-1]})
    with pytest.raises(gd.Error, match="replicate 9"):
        failing.run(store, client=cluster.address, shard_size=1, engine="numpy")
    assert gd.status(store).published == 9
    assert "Traceback" not in cluster.output()


def test_a_client_that_cannot_be_used_is_refused(seir, scheduler):
    with Client(scheduler, set_as_default=False) as client:
        lock = threading.Lock()
        model = gd.Model(species={"A": 5}, reactions={"r": ("A ->", lambda x: lock and x[0])})
        with pytest.raises(gd.Error, match="a callable cannot be sent"):
            outbreaks(model).run(client=client)
    with pytest.raises(gd.Error, match="the Client is closed"):
        outbreaks(seir).run(client=client)
    with pytest.raises(gd.Error, match="client must be a Client or a scheduler's address"):
        outbreaks(seir).run(client=8786)
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(gd.Error, match="cannot connect to a scheduler at 127.0.0.1"):
            outbreaks(seir).run(client=f"127.0.0.1:{silent.getsockname()[1]}")
