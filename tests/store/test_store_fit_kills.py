"""A fit or a profile survives SIGKILL."""

import subprocess
import sys

import killed_fit
import pytest
from loopback import DEADLINE_SECONDS
from store_checks import assert_identical

import gillespie_dask as gd


@pytest.mark.slow
def test_a_fit_that_is_killed_at_any_moment_resumes_to_the_same_draws(examples, tmp_path):
    command = [sys.executable, killed_fit.__file__, examples, tmp_path]
    subprocess.run(command, check=True, timeout=DEADLINE_SECONDS)
    clean, stages = gd.open(tmp_path / "clean"), set()
    for store in tmp_path.glob("*.zarr"):
        if (store / "gillespie/zarr.json").exists():
            status = gd.status(store)
            stages |= {status.stages} if not status.complete else set()
            resumed = gd.resume(store, workers=1)
        else:
            resumed = killed_fit.school_fit(examples).run(store, workers=1)
        assert_identical(resumed, clean)
    assert ("chain 0: done", "chain 1: done") in stages
    assert any("temperature" in first for first, _ in stages)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:this maximum cannot be trusted")  # two values give no interval
def test_a_profile_that_is_killed_at_any_moment_resumes_to_the_same_numbers(examples, tmp_path):
    command = [sys.executable, killed_fit.__file__, examples, tmp_path, "profile"]
    subprocess.run(command, check=True, timeout=DEADLINE_SECONDS)
    clean, stages = gd.open(tmp_path / "clean"), []
    for store in tmp_path.glob("*.zarr"):
        if (store / "gillespie/zarr.json").exists():
            stages += gd.status(store).stages
        assert_identical(killed_fit.school_profile(examples).run(store, workers=1), clean)
    assert all(phase in " ".join(stages) for phase in ("cooling", "settling", "done"))


@pytest.mark.slow
def test_an_update_that_is_killed_at_any_moment_resumes_to_the_same_draws(examples, tmp_path):
    command = [sys.executable, killed_fit.__file__, examples, tmp_path, "update"]
    subprocess.run(command, check=True, timeout=DEADLINE_SECONDS)
    clean, update = gd.open(tmp_path / "clean"), killed_fit.school_update(examples)
    assert clean.updated.any()
    stores = [*tmp_path.glob("*.zarr")]
    assert len(stores) > 3
    for store in stores:
        assert_identical(update.run(store, workers=1), clean)
