"""Creating, resuming and extending a store, and what is refused."""

import json
import shutil
import warnings

import numpy as np
import pytest
import xarray as xr
from store_checks import (
    as_stored,
    assert_equal,
    assert_finished,
    assert_identical,
    finished_chunks,
    markers,
    outbreaks,
    rewritten,
    shown_by_plain_xarray,
    snapshot,
)

import gillespie_dask as gd

EVERY_VARIABLE = {
    "record": ["S", "I", "infection", "N"],
    "peaks": ["I"],
    "stop_when": "R >= 12",
    "sweep": {"beta": [0.2, 0.4]},
}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "seir.zarr"


@pytest.mark.parametrize("options", [{}, EVERY_VARIABLE], ids=["plain", "every variable"])
@pytest.mark.parametrize("consolidated", [None, False])
def test_plain_xarray_reads_what_a_run_in_memory_gives(seir, store, options, consolidated):
    ensemble = outbreaks(seir, **options)
    returned, clean = ensemble.run(store, shard_size=4), ensemble.run()
    with warnings.catch_warnings(action="error"):
        plain = xr.open_zarr(store, consolidated=consolidated).load()
    assert_identical(plain, as_stored(clean))
    for dataset in (returned.compute(), gd.open(store).compute()):
        assert_identical(dataset, clean)


def test_the_same_call_on_a_finished_store_writes_nothing(seir, store):
    outbreaks(seir).run(store, shard_size=4)
    before = snapshot(store)
    outbreaks(seir).run(store, shard_size=7)
    gd.resume(store)
    assert snapshot(store) == before


def test_resume_computes_only_the_shards_without_a_marker(seir, store):
    outbreaks(seir).run(store, shard_size=4)
    (store / "gillespie/done/1-4").unlink()
    before = snapshot(store, "counts/c.*")
    assert (gd.status(store).finished_shards, gd.status(store).finished_paths) == (2, 6)
    assert_equal(gd.resume(store), outbreaks(seir).run())
    assert rewritten(store, before) == {"counts/c.1.0.0"}


def test_a_run_with_no_seed_takes_the_stores(seir, store):
    first = outbreaks(seir, 6, seed=None)
    first.run(store, shard_size=4)
    second, clean = outbreaks(seir, seed=None), outbreaks(seir, seed=first.seed).run()
    assert_equal(second.run(store), clean)
    assert second.seed.entropy == first.seed.entropy
    assert str(first.seed.entropy) in repr(second)
    assert_equal(second.run(), clean)


def test_an_ensemble_takes_the_method_and_the_seeds_that_it_left_open(seir, store):
    seeds = np.random.SeedSequence(3).spawn(6)
    stored = outbreaks(seir, 6, seed=seeds, method="rejection").run(store, shard_size=4)
    fewer, first = outbreaks(seir, 4, seed=None), stored.isel(replicate=slice(4)).compute()
    assert fewer.method == "direct"
    assert_equal(fewer.run(store), first)
    assert (fewer.method, fewer.seed) == ("rejection", None)
    assert_equal(fewer.run(), first)
    assert_equal(fewer.run(store.with_name("copy"), shard_size=4), first)


def _own_gamma(n):
    return {"parameters": {"gamma": 0.1 + np.arange(n) / 100}}


@pytest.mark.parametrize(
    "options",
    [
        lambda n: {},
        lambda n: EVERY_VARIABLE,
        _own_gamma,
        lambda n: {"replicates": [5, 6, 7, 8, 9, 10, 2**64 - 1, 0, 3, 99, 1, 2, 4][:n]},
        lambda n: {"seed": np.random.SeedSequence(3).spawn(n)},
    ],
    ids=["plain", "every variable", "an input for each", "chosen IDs", "a seed for each"],
)
def test_extending_equals_one_larger_run(seir, store, options):
    for size in (3, 6, 7, 13):
        ensemble = outbreaks(seir, **{"replicates": size} | options(size))
        assert_equal(ensemble.run(store, shard_size=4), ensemble.run())
    assert_finished(store, ensemble.run())
    assert gd.verify(store).faults == ()


def test_extending_keeps_the_full_shards(seir, store):
    outbreaks(seir).run(store, shard_size=4)
    before = finished_chunks(store)
    outbreaks(seir, 20).run(store)
    assert rewritten(store, before) == {"counts/c.2.0.0"}


def test_asking_for_fewer_removes_nothing(seir, store):
    outbreaks(seir).run(store, shard_size=4)
    before = snapshot(store)
    assert_equal(outbreaks(seir, 3).run(store), outbreaks(seir, 3).run())
    assert snapshot(store) == before


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"seed": 2}, "seed: 1 in the store, 2 here"),
        ({"times": [0, 10]}, "times"),
        ({"parameters": {"beta": 0.5}}, r"parameters \(beta\)"),
        ({"initial": {"I": 5}}, r"initial \(I\)"),
        ({"sweep": {"beta": [0.1]}}, "sweep"),
        ({"record": ["I"]}, "record"),
        ({"stop_when": "I > 9"}, "stop_when"),
        ({"method": "rejection"}, "method"),
        ({"replicates": range(1, 30)}, "replicates"),
    ],
)
def test_another_ensemble_is_refused_by_the_field_that_differs(seir, store, options, field):
    outbreaks(seir).run(store)
    before = snapshot(store)
    with pytest.raises(gd.Error, match=f"holds another ensemble.*{field}"):
        outbreaks(seir, **options).run(store)
    assert snapshot(store) == before


def test_another_model_is_refused(seir, examples, store):
    outbreaks(seir).run(store)
    with pytest.raises(gd.Error, match=r"holds another ensemble.*model \(species"):
        outbreaks(gd.load(examples / "sir.yaml")).run(store)


def test_a_changed_callable_is_refused(store):
    def decay(rate):
        return gd.Model(species={"A": 50}, reactions={"r": ("A ->", lambda x: rate * x[0])})

    outbreaks(decay(0.1)).run(store, shard_size=4)
    with pytest.raises(gd.Error, match="a store holds no code"):
        gd.resume(store)
    with pytest.raises(gd.Error, match="A callable of the model.* has changed"):
        outbreaks(decay(0.2), 20).run(store)
    (store / "counts/c.1.0.0").unlink()
    with pytest.raises(gd.Error, match="nothing is repaired"):
        gd.verify(store, repair=True, sample=0, model=decay(0.2))
    assert gd.verify(store, repair=True, model=decay(0.1))
    assert_equal(outbreaks(decay(0.1), 20).run(store), outbreaks(decay(0.1), 20).run())


@pytest.mark.parametrize("content", ["notes.txt", "zarr.json", "gillespie/thesis.tex"])
def test_a_foreign_folder_is_never_written_to(seir, store, content):
    (store / content).parent.mkdir(parents=True)
    (store / content).write_text("{}")
    before = sorted(store.rglob("*"))
    for call in (outbreaks(seir).run, gd.resume, gd.open, gd.status, gd.verify):
        with pytest.raises(gd.Error, match="is no gillespie_dask store"):
            call(store)
    assert sorted(store.rglob("*")) == before


def test_a_store_that_is_not_there_is_not_made_by_looking(store):
    for call in (gd.resume, gd.open, gd.status, gd.verify):
        with pytest.raises(FileNotFoundError, match="there is no store at"):
            call(store)
    assert not store.exists()


def test_a_file_in_place_of_the_store_is_refused(seir, store):
    store.write_text("results")
    with pytest.raises(gd.Error, match="Not a directory"):
        outbreaks(seir).run(store)
    assert store.read_text() == "results"


def test_a_moved_store_goes_on(seir, store):
    outbreaks(seir).run(store, shard_size=4)
    moved = shutil.move(store, store.with_name("moved here"))
    outbreaks(seir, 15).run(f"file://{moved}")
    assert_finished(moved, outbreaks(seir, 15).run())


def test_a_failing_replicate_leaves_the_finished_shards_intact(store, engine):
    model = gd.Model(species={"A": 50}, parameters={"k": 0.1}, reactions={"r": "A -> @ k * A"})
    rates = np.where(np.arange(20) == 13, -1.0, 0.1)
    failing = outbreaks(model, 20, parameters={"k": rates})
    clean = outbreaks(model, 12, parameters={"k": rates[:12]}).run()
    with pytest.raises(gd.Error, match="replicate 13"):
        failing.run(store, shard_size=4, workers=1, engine=engine)
    assert markers(store) == ["0-4", "1-4", "2-4"]
    assert shown_by_plain_xarray(store, clean) == 12
    assert_equal(gd.open(store, partial=True), clean)
    with pytest.raises(gd.Error, match="unfinished: it shows 12 of 20.*partial=True"):
        gd.open(store)
    before = finished_chunks(store)
    with pytest.raises(gd.Error, match="replicate 13"):
        gd.resume(store, workers=1)
    assert not rewritten(store, before)


def test_a_store_that_is_replaced_in_mid_run_is_not_written_to(seir, store):
    before = {}

    def replace_store(state):
        if markers(store) and not before:
            shutil.rmtree(store)
            outbreaks(seir, 2).run(store, shard_size=4)
            before.update(snapshot(store))
        return 0.1 * state[0]

    model = gd.Model(species={"A": 5}, reactions={"r": ("A ->", replace_store)})
    with pytest.raises(gd.Error, match="the store that this run began with is not at"):
        outbreaks(model).run(store, shard_size=4, workers=1)
    assert snapshot(store) == before


def test_another_fsspec_url_works(seir, tmp_path):
    url = f"memory://{tmp_path}/seir.zarr"
    outbreaks(seir, 6).run(url, shard_size=4)
    assert_equal(outbreaks(seir).run(url), outbreaks(seir).run())
    assert gd.verify(url)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("nonsense://bucket/x", "Protocol not known"),
        ("simplecache::memory://x", "chained URL"),
        ("s3://key:very/secret@bucket/x", "takes no credentials"),
    ],
)
def test_an_unusable_url_is_refused(url, message):
    with pytest.raises(gd.Error, match=message) as caught:
        gd.status(url)
    assert "secret" not in str(caught.value)


def test_the_manifest_records_how_the_store_was_made(seir, store):
    outbreaks(seir, seed=2**100).run(store)
    manifest = json.loads((store / "gillespie/zarr.json").read_text())["attributes"]
    assert manifest["format_version"] == 3
    assert manifest["kind"] == "ensemble"
    assert manifest["chunks"]["counts"] == [*manifest["grid"]["shard"], 5, 4]
    assert manifest["options"]["seed"]["entropy"] == [str(2**100)]
    assert manifest["provenance"]["versions"]["gillespie_dask"].startswith(gd.__version__)
