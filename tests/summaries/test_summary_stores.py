"""A summary's store is the same however it was filled, and is mended however it was damaged."""

import itertools
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import pytest
import xarray as xr
from loopback import Loopback
from store_checks import as_stored, assert_identical, assert_true_summaries, outbreaks

import gillespie_dask as gd
from gillespie_dask.reducers.summaries import Span
from gillespie_dask.runs.ensemble.summary_job import SummaryJob
from gillespie_dask.runs.summaries import store as summary_store
from gillespie_dask.scheduling import reducing
from gillespie_dask.scheduling.reducing import Gathering, Progress
from gillespie_dask.storage.grid import Grid

SWEEP = {"beta": [0.2, 0.3, 0.4]}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "summary.zarr"


@pytest.fixture(scope="module")
def swept(seir):
    return partial(outbreaks, seir, sweep=SWEEP, keep="summary")


@pytest.fixture(scope="module")
def clean(swept):
    return cache(lambda replicates: swept(replicates).run())


def contents(store):
    files = (path for path in store.rglob("*") if path.is_file() and "scratch" not in path.parts)
    return {str(path.relative_to(store)): path.read_bytes() for path in files}


def test_no_shard_size_worker_count_or_extension_changes_a_byte(swept, clean, tmp_path):
    stores = []
    for size, workers, first in (7, 2, 40), (1000, 1, 3), (50, 3, 22):
        stores.append(tmp_path / f"{size}.zarr")
        swept(first).run(stores[-1], shard_size=size, workers=workers)
        assert_identical(swept(40).run(stores[-1], workers=workers), clean(40))
        xr.testing.assert_equal(xr.open_zarr(stores[-1]).load(), as_stored(clean(40)))
    chunks = [{k: v for k, v in contents(own).items() if "gillespie" not in k} for own in stores]
    assert chunks[0] == chunks[1] == chunks[2]


def test_shards_may_come_in_any_order_and_twice(swept, clean):
    job = swept(40)._job("auto")
    spans = [Span(point, point + 1, n, n + 2) for point in range(3) for n in range(0, 40, 2)]
    parts = [(span, job.reduce(span, lambda: None)) for span in spans] * 2
    random.Random(1).shuffle(parts)
    gathering = Gathering(Grid(job.sizes, (1, 2)), Progress(job.nothing(), {}))
    for span, part in parts:
        gathering.add(span, part)
    assert_identical(job.dataset(gathering.progress().prefix.arrays()), clean(40))


def test_the_store_does_not_grow(store):
    model = gd.Model(species={"X": 5}, reactions={"die": "X -> 0 @ X"})
    held = []
    for replicates in (40_000, 400_000):
        gd.Ensemble(model, times=[0.5, 1], replicates=replicates, seed=1, keep="summary").run(store)
        held.append(contents(store))
    assert held[0].keys() == held[1].keys()
    assert sum(map(len, held[1].values())) < 1.5 * sum(map(len, held[0].values())) + 300_000


@pytest.mark.parametrize(("shards", "replicates"), [(2, 10), (4, 10), (4, 25), (4, 9)])
def test_an_interrupted_run_loses_no_shard(swept, clean, store, monkeypatch, shards, replicates):
    reduce, spans = SummaryJob.reduce, []

    def interrupted_once(job, span, checkpoint):
        spans.append(span)
        if len(spans) == shards + 1:
            raise KeyboardInterrupt
        return reduce(job, span, checkpoint)

    monkeypatch.setattr(SummaryJob, "reduce", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        swept(10).run(store, shard_size=6, workers=1)
    status = gd.status(store)
    assert (status.finished_shards, status.published) == (shards, shards // 3 * 6)
    with pytest.raises(gd.Error, match="unfinished"):
        gd.open(store)
    shown = gd.open(store, partial=True).gillespie.summary("I")
    assert (shown["replicates"] == status.published).all()
    with pytest.raises(gd.Error, match="not computed yet"):
        gd.replay(store, replicate=7, at={"beta": 0.4})
    assert gd.verify(store, sample=4).faults == ()
    found = gd.resume(store) if replicates == 10 else swept(replicates).run(store)
    assert not set(spans[:shards]) & set(spans[shards + 1 :])
    assert_identical(found, clean(replicates))


def test_ctrl_c_while_shards_are_being_merged_does_no_harm(swept, clean, store, monkeypatch):
    def interrupt(parts):
        raise KeyboardInterrupt

    monkeypatch.setattr(reducing, "join_summaries", interrupt)
    with pytest.raises(KeyboardInterrupt):
        swept(10).run(store, shard_size=6, workers=1)
    monkeypatch.undo()
    assert_identical(gd.resume(store), clean(10))


def test_fewer_replicates_leave_the_store_alone(swept, clean, store, capsys):
    swept(10).run(store)
    before = contents(store)
    assert_identical(swept(6).run(store), clean(6))
    assert "computed in memory" in capsys.readouterr().err
    with pytest.raises(gd.Error, match="left as it is; give keep='summary'"):
        swept(10, keep="replicates").run(store)
    with pytest.raises(gd.Error, match="left as it is"):
        swept(10, seed=2).run(store)
    assert "a summary, and no replicates" in repr(gd.status(store))
    assert contents(store) == before


def test_clients_at_once_do_no_harm(swept, clean, store, monkeypatch):
    monkeypatch.setattr(summary_store, "commit_interval", lambda _: 0)
    sizes = (12, 7, 12)
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda n: swept(n).run(store, shard_size=3, workers=1), sizes)
        for size, own in zip(sizes, found, strict=True):
            assert_identical(own, clean(size))
    assert assert_true_summaries(store, clean) == {12}
    assert gd.verify(store).faults == ()


@pytest.mark.slow
def test_sigkill_at_steps_of_creating_and_extending(seir, examples, tmp_path):
    script, folder = Path(__file__).parents[1] / "store/killed_client.py", tmp_path / "stores"
    folder.mkdir()
    with Loopback(tmp_path / "processes") as processes:
        client = processes.python(script, examples / "seir.yaml", folder, "summary", 9)
        code, said = processes.finish(client)
    assert code == 0, said
    ensemble = partial(outbreaks, seir, keep="summary")
    clean, seen = cache(lambda replicates: ensemble(replicates).run()), set()
    for store in sorted(folder.iterdir()):
        seen.add(frozenset(assert_true_summaries(store, clean)))
        if (store / "gillespie/zarr.json").exists():
            assert gd.verify(store, workers=1).faults == (), store.name
        assert_identical(ensemble(5).run(store, workers=1), clean(5))
        assert gd.status(store).complete
    assert any(len(prefixes) > 1 for prefixes in seen)  # a kill fell between two arrays


def test_damage_is_found_and_mended(swept, tmp_path):
    sound, earlier, other = (tmp_path / name for name in ("sound", "earlier", "other"))
    swept(4).run(sound)
    shutil.copytree(sound, earlier)
    swept(8).run(sound)
    swept(8, seed=2).run(other)
    state, counts = "gillespie/state", "counts/c.0.0.0.0"
    harms = [
        *itertools.product([[state], [counts]], [None, earlier, other]),
        ([state, "end_time_sketch/c.0"], None),
        (["zarr.json", "time/c.0"], None),
    ]
    for number, (keys, source) in enumerate(harms):
        store = shutil.copytree(sound, tmp_path / str(number))
        for key in keys:
            (store / key).write_bytes((source / key).read_bytes() if source else b"broken")
        assert not gd.verify(store, sample=0), (keys, source)
        assert gd.verify(store, sample=4, repair=True).repaired
        assert gd.verify(store).faults == ()
        mended, expected = contents(store), contents(sound)
        assert mended | {state: b""} == expected | {state: b""}


@pytest.mark.parametrize("also", [[], ["counts_sketch/c.0.0.0"]])
def test_a_state_is_restored_without_shown(swept, clean, store, monkeypatch, also):
    swept(10).run(store)
    for key in ["gillespie/state", "gillespie/shown", *also]:
        (store / key).unlink()
    if not also:
        monkeypatch.setattr(SummaryJob, "reduce", None)  # the arrays have it all
    assert "state is missing" in gd.verify(store, sample=4, repair=True).faults[-1]
    assert_identical(gd.open(store), clean(10))


def test_commits_come_within_seconds_unless_they_are_slow():
    assert [*map(summary_store.commit_interval, (0.01, 0.25, 3))] == pytest.approx([0.3, 2, 12])


@pytest.mark.parametrize("sample", [8, 1000])
def test_wrong_numbers_are_found_by_recomputing(swept, clean, store, monkeypatch, sample):
    compute = SummaryJob.compute

    def faulty(job, positions, out, checkpoint):
        compute(job, positions, out, checkpoint)
        out["event_count"] += 1

    with monkeypatch.context() as patch:
        patch.setattr(SummaryJob, "compute", faulty)
        swept(40).run(store)
    with pytest.raises(gd.Error, match="event_count"):
        gd.replay(store, replicate=3, at={"beta": 0.2})
    assert "event_count" in gd.verify(store, sample=sample, repair=True).faults[0]
    assert_identical(gd.open(store), clean(40))


def test_a_changed_callable_is_refused(store):
    def decay(rate, replicates):
        model = gd.Model(species={"A": 8}, reactions={"decay": ("A ->", lambda x: rate * x[0])})
        return outbreaks(model, replicates, keep="summary")

    decay(0.1, 50).run(store)
    with pytest.raises(gd.Error, match="callable of the model"):
        decay(0.1001, 60).run(store)
    assert gd.status(store).complete
    assert_identical(decay(0.1, 60).run(store), decay(0.1, 60).run())
