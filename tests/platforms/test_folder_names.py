"""A store's files have names that macOS and Windows can hold and tell apart."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from store_checks import assert_identical

import gillespie_dask as gd
from gillespie_dask.storage import local

OLD_STORE = Path(__file__).parents[1] / "store/format-2/letter-case.zip"
MODEL = gd.Model(
    species={"A": 20},
    parameters={"k": 0.5, "K": 10, "K_": 1, "Counts": 1, "Gillespie": 1, "aux": 1},
    reactions={"birth": "0 -> A @ K * K_ * Counts * Gillespie * aux", "death": "A -> 0 @ k * A"},
    observations={"seen": "poisson(A + 1)"},
)
SWEEP = {"K": [10, 20], "k": [0.25, 0.5]}
DATA = pd.DataFrame({"time": [0.05], "seen": [20]})

pytestmark = pytest.mark.filterwarnings("ignore:this .* cannot be trusted")


def ensemble(replicates=2, sweep=SWEEP, **options):
    return gd.Ensemble(MODEL, times=[1], replicates=replicates, seed=1, sweep=sweep, **options)


def fit():
    priors = {"K": "uniform(5, 20)", "k": "uniform(0.1, 1)"}
    return gd.Fit(gd.Filter(MODEL, DATA, particles=2, seed=1), priors, draws=20, chains=1)


JOBS = {
    "ensemble": ensemble,
    "other names": lambda: ensemble(
        sweep={"K_": [1], "Counts": [2], "Gillespie": [3], "aux": [4], **SWEEP}
    ),
    "for each replicate": lambda: ensemble(
        sweep={"k": [0.25]}, parameters={"K": xr.DataArray([10, 20], dims="replicate")}
    ),
    "summary": lambda: ensemble(keep="summary"),
    "filter": lambda: gd.Filter(MODEL, DATA, particles=4, seed=1, sweep=SWEEP),
    "fit": fit,
}


def run(job, store=None):
    return job.run(store, engine="numpy", workers=1).compute()


def ignore_case(monkeypatch):
    """Reads then find a file whatever the case of its name, as on macOS."""
    read = local.LocalFiles.read
    monkeypatch.setattr(local.LocalFiles, "read", lambda files, key: read(files, key.lower()))


@pytest.mark.parametrize("kind", JOBS)
def test_no_two_files_differ_only_by_case(kind, tmp_path):
    stored = run(JOBS[kind](), tmp_path)
    paths = [path.relative_to(tmp_path) for path in tmp_path.rglob("*")]
    assert len({str(path).casefold() for path in paths}) == len(paths)
    assert "aux" not in {path.name for path in paths}
    assert_identical(stored, run(JOBS[kind]()))
    assert gd.verify(tmp_path, engine="numpy").faults == ()


def test_a_store_is_extended_with_its_folders_and_opens_in_plain_xarray(tmp_path):
    run(ensemble(), tmp_path)
    extended = run(ensemble(3), tmp_path)
    xr.testing.assert_equal(extended, run(ensemble(3)))
    plain = xr.open_zarr(tmp_path).counts.sel(K_=20, k=0.25)
    assert (plain.values == extended.counts.sel(K=20, k=0.25).values).all()


def test_a_store_of_format_2_keeps_its_folders(tmp_path):
    shutil.unpack_archive(OLD_STORE, tmp_path)
    if (tmp_path / "k").samefile(tmp_path / "K"):
        pytest.skip("this file system cannot hold the store")
    assert gd.open(tmp_path)["K"].values.tolist() == SWEEP["K"]
    extended = run(ensemble(3, keep="summary"), tmp_path)
    xr.testing.assert_equal(extended, run(ensemble(3, keep="summary")))
    assert gd.verify(tmp_path, engine="numpy").faults == ()
    assert not (tmp_path / "K_").exists()


@pytest.mark.parametrize("use", [gd.open, gd.resume, gd.verify])
def test_a_store_of_format_2_whose_folders_are_confused_is_refused(use, tmp_path, monkeypatch):
    shutil.unpack_archive(OLD_STORE, tmp_path)
    ignore_case(monkeypatch)
    with pytest.raises(gd.Error, match="folders [kK] and [kK], .* into a new store"):
        use(tmp_path)
