"""A client is killed or interrupted, or meets another on the same store."""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import killed_client
import pytest
from loopback import Loopback, wait_until
from store_checks import (
    assert_equal,
    assert_finished,
    finished_chunks,
    markers,
    outbreaks,
    rewritten,
    shown_by_plain_xarray,
    snapshot,
)

import gillespie_dask as gd

ENDLESS = "species: {A: 1000}\nreactions: {birth: '-> A @ 1e6', death: 'A -> @ 1000 * A'}\n"
GROWING = "species: {A: 0}\nvariables: {x: {initial: 1, rate: x}}\nreactions: {r: '-> A @ x'}\n"


@pytest.fixture
def processes(tmp_path):
    with Loopback(tmp_path / "processes") as started:
        yield started


def public_files(store):
    keys = (key for key in snapshot(store) if not key.startswith("gillespie"))
    return {key: (store / key).read_bytes() for key in keys}


@pytest.mark.slow
def test_sigkill_at_every_step_of_creating_and_extending(
    seir, examples, processes, tmp_path, monkeypatch
):
    script, folder = killed_client.__file__, tmp_path / "stores"
    folder.mkdir()
    code, said = processes.finish(processes.python(script, examples / "seir.yaml", folder))
    assert code == 0, said
    ensemble = outbreaks(seir, 5)
    clean, shown = ensemble.run(), Counter()
    monkeypatch.setattr(os, "fsync", lambda _: None)
    killed_client.fill(ensemble, unbroken := tmp_path / "unbroken.zarr")
    assert_finished(unbroken, clean)
    finished = public_files(unbroken)
    for store in sorted(folder.iterdir()):
        shown[shown_by_plain_xarray(store, clean)] += 1
        full = {key: stat for key, stat in finished_chunks(store).items() if "c.0" in key}
        if (store / "gillespie/zarr.json").exists():
            assert gd.verify(store, sample=0, workers=1).faults == (), store.name
        killed_client.fill(ensemble, store)
        assert gd.status(store).complete
        assert public_files(store) == finished, store.name
        assert not rewritten(store, full), store.name
    assert shown[0] > 25, shown
    assert shown[3] > 15, shown


def test_sigkill_at_several_moments_then_resume(seir, examples, processes, tmp_path):
    store, clean = tmp_path / "seir.zarr", outbreaks(seir, 1200).run()
    options = ("--t-end", 40, "--points", 5, "--seed", 1, "--replicates", 1200, "--shard-size", 10)
    command, kept, shown = ("run", examples / "seir.yaml", store, *options), {}, []
    for goal in (1, 15, 40):
        client = processes.command(*command, "--workers", 2)
        wait_until(lambda goal=goal: len(markers(store)) >= goal)
        processes.kill(client)
        shown.append(shown_by_plain_xarray(store, clean))
        kept, command = finished_chunks(store) | kept, ("resume", store)
    assert shown[0] < 1200
    gd.resume(store)
    assert_finished(store, clean)
    assert not rewritten(store, kept)


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "replicates"), [("compiled", 1200), ("numpy", 120)])
def test_a_killed_run_with_variables_resumes_on_its_engine(processes, tmp_path, engine, replicates):
    model, store = tmp_path / "growing.yaml", tmp_path / "growing.zarr"
    model.write_text(GROWING)
    ensemble = gd.Ensemble(gd.load(model), times=[0, 1, 2], replicates=replicates, seed=1)
    clean = ensemble.run(engine=engine, workers=1)
    options = ("--t-end", 2, "--points", 3, "--seed", 1, "--replicates", replicates)
    client = processes.command("run", model, store, *options, "--shard-size", 2, "--engine", engine)
    wait_until(lambda: len(markers(store)) >= 3)
    processes.kill(client)
    assert not gd.status(store).complete
    gd.resume(store)
    assert_finished(store, clean)


def _interrupt(processes, client):
    start = time.monotonic()
    client.send_signal(signal.SIGINT)
    code, said = processes.finish(client)
    return time.monotonic() - start, code, said


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_ctrl_c_in_an_endless_replicate_returns_within_two_seconds(processes, tmp_path, engine):
    model, store = tmp_path / "endless.yaml", tmp_path / "endless store"
    model.write_text(ENDLESS)
    gd.Ensemble(gd.load(model), times=[1e-6], replicates=1).run(engine=engine)  # compiles it
    options = ("--t-end", 1e4, "--replicates", 8, "--shard-size", 2, "--engine", engine)
    client = processes.command("run", model, store, *options)
    wait_until((store / "zarr.json").exists)
    time.sleep(1)
    seconds, code, said = _interrupt(processes, client)
    assert seconds < 2
    assert code == 130
    assert f"gillespie-dask resume '{store}'" in said
    assert "Traceback" not in said


def test_ctrl_c_while_compiling_returns_within_two_seconds(examples, processes, tmp_path):
    cache = tmp_path / "empty cache"
    client = processes.command(
        *("run", examples / "vilar.yaml", tmp_path / "store", "--t-end", 200, "--replicates", 1e4),
        env={"GILLESPIE_DASK_CACHE": str(cache)},
    )
    wait_until(lambda: any(cache.glob("*/*.lock")))
    time.sleep(0.5)
    seconds, code, said = _interrupt(processes, client)
    assert (seconds < 2, code) == (True, 130), said


def test_ctrl_c_in_python_returns_within_two_seconds_and_says_how_to_resume(processes, tmp_path):
    model, store = tmp_path / "endless.yaml", tmp_path / "endless.zarr"
    model.write_text(ENDLESS)
    script = f"""if True:
        import gillespie_dask as gd
        model = gd.load({str(model)!r})
        gd.Ensemble(model, times=[1e-6], replicates=1).run()
        try:
            gd.Ensemble(model, times=[1e4], replicates=8).run({str(store)!r}, shard_size=2)
        except KeyboardInterrupt as interruption:
            print(*interruption.__notes__, flush=True)
    """
    client = processes.python("-c", script)
    wait_until((store / "zarr.json").exists)
    time.sleep(0.5)
    start = time.monotonic()
    client.send_signal(signal.SIGINT)
    wait_until(lambda: processes.output(client))
    assert time.monotonic() - start < 2
    code, said = processes.finish(client)  # no thread is left computing
    assert code == 0
    assert f"gd.resume({str(store)!r})" in said


def test_two_processes_fill_and_extend_one_store_at_once(seir, examples, processes, tmp_path):
    store = tmp_path / "seir.zarr"
    options = ("--t-end", 40, "--points", 5, "--shard-size", 10, "--workers", 1)
    clients = [
        processes.command("run", examples / "seir.yaml", store, *options, "--replicates", size)
        for size in (205, 313)
    ]
    for client in clients:
        code, said = processes.finish(client)
        assert code == 0, said
    assert_finished(store, outbreaks(seir, 313, seed=int(gd.status(store).seed)).run())


def _race(store, ensembles):
    start = Barrier(len(ensembles))

    def run(ensemble):
        start.wait()
        try:
            return ensemble.run(store, shard_size=4, workers=1)
        except gd.Error as error:
            return error

    with ThreadPoolExecutor(len(ensembles)) as pool:
        return list(pool.map(run, ensembles))


@pytest.mark.parametrize("attempt", range(4))
def test_clients_that_race_with_the_same_ensemble_all_succeed(seir, tmp_path, attempt):
    ensembles = [outbreaks(seir, size) for size in (5, 6, 11, 11)]
    for ensemble, outcome in zip(ensembles, _race(tmp_path / "store", ensembles), strict=True):
        assert_equal(outcome, ensemble.run())
    assert_finished(tmp_path / "store", ensembles[-1].run())


@pytest.mark.parametrize("attempt", range(4))
def test_of_clients_that_race_with_different_ensembles_one_wins(seir, tmp_path, attempt):
    ensembles = [outbreaks(seir, seed=seed) for seed in range(3)]
    outcomes = _race(tmp_path / "store", ensembles)
    (winner,) = (n for n, outcome in enumerate(outcomes) if not isinstance(outcome, gd.Error))
    assert sum("holds another ensemble" in str(outcome) for outcome in outcomes) == 2
    assert_finished(tmp_path / "store", ensembles[winner].run())
