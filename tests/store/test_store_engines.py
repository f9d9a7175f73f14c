"""A store of variables keeps to its engine, since the other agrees only to the tolerance."""

import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import gillespie_dask as gd
from gillespie_dask.cli.main import main

MODEL = gd.Model(
    species={"A": 0},
    variables={"x": {"initial": 1, "rate": "A - x^2"}},
    reactions={"make": "0 -> A @ x"},
    observations={"seen": "normal(x, 1)"},
)
OTHER = {"numpy": "compiled", "compiled": "numpy"}


def ensemble(replicates, **options):
    return gd.Ensemble(MODEL, times=[0.5, 1], replicates=replicates, seed=1, **options)


def test_it_extends_replays_and_mends_with_its_first_engine(tmp_path, engine):
    store = tmp_path / "s.zarr"
    expected = ensemble(3).run(engine=engine, workers=1)
    assert not expected.equals(ensemble(3).run(engine=OTHER[engine], workers=1))
    ensemble(1).run(store, engine=engine, shard_size=1)
    xr.testing.assert_equal(ensemble(3).run(store, engine=OTHER[engine]).load(), expected)
    path = gd.replay(store, replicate=2, engine=OTHER[engine])
    assert_array_equal(path.derived([0.5, 1]), expected.derived[2])

    (store / "derived/c.1.0.0").unlink()
    report = gd.verify(store, repair=True, engine=OTHER[engine])
    assert (report.damaged_shards, report.compared_paths, report.parted_paths) == (((1,),), 2, 0)
    xr.testing.assert_equal(gd.open(store).load(), expected)
    assert gd.verify(store) == gd.verify(store, engine=engine)
    assert gd.verify(store).compared_paths == 0


def test_results_in_memory_are_computed_again_by_their_engine():
    """Another engine's paths would stop at other times, and so be refused."""
    ds = ensemble(2, tolerance=1e-3, stop_when="x < 0.7").run(engine="numpy", workers=1)
    passage = ds.gillespie.first_passage("x", at_most=0.8, recompute=True, times=[0.1, 1])
    assert_array_equal(passage["passed"], [0, 2])


@pytest.mark.slow
def test_paths_that_part_are_counted_and_are_no_fault(tmp_path):
    lorenz = {"x": "10 * (y - x)", "y": "x * (28 - z) - y", "z": "x * y - 8 * z / 3"}
    variables = {name: {"initial": 1, "rate": rate} for name, rate in lorenz.items()}
    model = gd.Model(species={"A": 0}, variables=variables, reactions={"r": "0 -> A @ z / 20"})
    gd.Ensemble(model, times=[40], replicates=2, seed=1, tolerance=1e-4).run(tmp_path / "s")
    result = CliRunner().invoke(main, ["verify", str(tmp_path / "s"), "--engine", "numpy"])
    assert result.exit_code == 0
    assert "no fault found" in result.output
    assert "agrees to the tolerance on 0 of 2 paths" in result.output


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["summary", "filter"])
def test_other_kinds_of_store_keep_their_engine_too(tmp_path, kind):
    def job(replicates):
        if kind == "summary":
            return ensemble(replicates, keep="summary")
        data = pd.DataFrame({"time": [0.5, 1], "seen": [1, 2]})
        return gd.Filter(MODEL, data, particles=3, replicates=replicates, seed=1)

    job(1).run(tmp_path / "mixed", engine="numpy", shard_size=1)
    extended = job(3).run(tmp_path / "mixed", engine="compiled")
    xr.testing.assert_equal(extended, job(3).run(tmp_path / "one", engine="numpy", shard_size=1))
    assert gd.verify(tmp_path / "mixed", engine="compiled")
