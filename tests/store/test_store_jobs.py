"""A job that is no ensemble is sharded, stored, resumed and verified as an ensemble is."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy_job
import xarray as xr
import zarr
from store_checks import assert_equal, assert_finished, outbreaks, rewritten, snapshot
from toy_job import Products

import gillespie_dask as gd
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.stores.kinds import KINDS

JOB = Products((2, 5), 10)
POWERS = JOB.expected()["product"].values[..., None] ** np.arange(3)
PRIVATE = "gillespie/arrays/powers"


@pytest.fixture(autouse=True)
def _known(monkeypatch):
    monkeypatch.setitem(KINDS, Products.kind, Products)


def assert_whole(store):
    assert_finished(store, JOB.expected())
    np.testing.assert_array_equal(zarr.open_array(store / PRIVATE, mode="r")[:], POWERS)
    assert gd.verify(store).faults == ()


@pytest.mark.parametrize("shard_size", [None, 1, 3, 25])
def test_any_shards_give_the_same_results(tmp_path, shard_size):
    in_memory = compute_in_memory(JOB, None, 2, shard_size, False)
    np.testing.assert_array_equal(in_memory["powers"], POWERS.reshape(-1, 3))
    JOB.run(tmp_path, shard_size=shard_size)
    assert_whole(tmp_path)


def test_a_private_array_is_read_by_shard_and_is_in_no_dataset(tmp_path):
    np.testing.assert_array_equal(JOB.run(tmp_path).read((1, 2))["powers"], POWERS[1:, 8:])
    for dataset in (gd.open(tmp_path), xr.open_zarr(tmp_path, consolidated=False)):
        assert set(dataset.variables) == {"product", "factor", "replicate"}


def test_a_killed_run_resumes(tmp_path):
    code = f"import toy_job; toy_job.Products((2, 5), 10, stop=(8, 9)).run({str(tmp_path)!r})"
    killed = subprocess.run([sys.executable, "-c", code], cwd=Path(toy_job.__file__).parent)
    assert killed.returncode == -signal.SIGKILL
    status, kept = gd.status(tmp_path), snapshot(tmp_path, "**/p*/c.*")
    assert (status.finished_shards, status.shards, status.sweep) == (4, 6, {"factor": 2})
    assert_equal(gd.resume(tmp_path), JOB.expected())
    assert len(kept) == 8
    assert not rewritten(tmp_path, kept)
    assert_whole(tmp_path)


def test_an_interrupted_extension_resumes(tmp_path):
    Products((2, 5), 5).run(tmp_path)
    with pytest.raises(KeyboardInterrupt, match="gd.resume"):
        Products((2, 5), 10, stop=(9, signal.SIGINT)).run(tmp_path)
    assert not gd.status(tmp_path).complete
    gd.resume(tmp_path)
    assert_whole(tmp_path)


@pytest.mark.parametrize(
    ("key", "source", "fault"),
    [
        ("c.1.1.0", None, f"chunk {PRIVATE}/c.1.1.0 is missing"),
        ("c.1.1.0", "c.0.0.0", "the stored powers of 5 times 4 are not what it recomputes to"),
        ("zarr.json", None, f"{PRIVATE}/zarr.json is missing or damaged"),
    ],
)
def test_a_private_array_is_verified_and_repaired(tmp_path, key, source, fault):
    JOB.run(tmp_path)
    (tmp_path / PRIVATE / key).unlink()
    if source:
        (tmp_path / PRIVATE / key).write_bytes((tmp_path / PRIVATE / source).read_bytes())
    assert gd.verify(tmp_path, repair=True).faults == (fault,)
    assert_whole(tmp_path)


def test_a_store_keeps_its_chunk_shapes(tmp_path):
    Products((2, 5), 5, chunk=2).run(tmp_path)
    JOB.run(tmp_path)
    manifest = json.loads((tmp_path / "gillespie/zarr.json").read_text())["attributes"]
    assert (manifest["format_version"], manifest["kind"]) == (3, "products")
    assert manifest["chunks"][PRIVATE] == [1, 4, 2]
    assert_whole(tmp_path)


def test_a_store_keeps_its_arrays(tmp_path, monkeypatch):
    """As if one version of the package had an array that another lacks."""
    JOB.run(tmp_path / "with")
    schema = Products.schema
    with monkeypatch.context() as patch:
        patch.setattr(
            Products, "schema", lambda *args: schema(*args)._replace(results=schema(*args)[0][:1])
        )
        Products((2, 5), 5).run(tmp_path / "without")
        with pytest.raises(gd.Error, match=f"has the array {PRIVATE}.*upgrade"):
            gd.verify(tmp_path / "with", repair=True)
    assert set(JOB.run(tmp_path / "without").read((0, 2))) == {"product"}
    assert gd.verify(tmp_path / "without").faults == ()


def test_another_job_or_kind_is_refused(tmp_path, seir, monkeypatch):
    JOB.run(tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(gd.Error, match="holds another products.*differs in factors"):
        Products((2, 6), 10).run(tmp_path)
    for call in (outbreaks(seir).run, lambda store: gd.replay(store, replicate=0)):
        with pytest.raises(gd.Error, match="kind 'products', not 'ensemble'"):
            call(tmp_path)
    monkeypatch.delitem(KINDS, Products.kind)
    for call in (gd.open, gd.status, gd.resume, gd.verify):
        with pytest.raises(gd.Error, match="kind 'products'.*knows only ensemble"):
            call(tmp_path)
    assert snapshot(tmp_path) == before
