"""Each kind of store in format 2 opens and resumes, now and in every later version."""

import json
import shutil

import format_2
import pytest
import xarray as xr
from recorded_values import (
    assert_gives_its_paths_again,
    assert_opens_unfinished,
    assert_values,
    values_of,
)

import gillespie_dask as gd
from gillespie_dask.inference.estimators.store import SavedStates
from gillespie_dask.problem.results.filtering import PREDICTION_OUTPUTS

pytestmark = pytest.mark.filterwarnings("ignore:this fit cannot be trusted")


@pytest.mark.parametrize("name", [name for name in format_2.JOBS if name != "fit"])
def test_it_opens_resumes_verifies_and_extends(name, tmp_path):
    shutil.unpack_archive(format_2.FOLDER / f"{name}.zip", store := tmp_path / "store")
    recorded = json.loads((format_2.FOLDER / f"{name}.json").read_text())

    assert_opens_unfinished(store, recorded)
    assert gd.verify(store).faults == ()

    finished = gd.resume(store)
    assert_values(finished, recorded["finished"])
    assert gd.verify(store).faults == ()
    assert_gives_its_paths_again(store, recorded)

    larger = format_2.JOBS[name](gd.status(store).replicates + 1)
    fresh = larger.run()
    at_stops = [name for name in ("absorbed_at", "absorption_fates") if name in fresh]
    extended = larger.run(store)
    predictions = fresh.data_vars.keys() & PREDICTION_OUTPUTS
    assert_values(extended, values_of(fresh.drop_vars([*at_stops, *predictions])))
    if predictions:  # which the store lacks, so its filters are run again
        xr.testing.assert_allclose(extended.gillespie.predicted(), fresh.gillespie.predicted())
    if at_stops:  # the store has no such record, so its paths are computed again
        assert at_stops[0] not in extended
        xr.testing.assert_equal(extended.gillespie.extinction(), fresh.gillespie.extinction())


def test_a_chain_that_starts_again_saves_rounds_that_the_old_one_had_passed(tmp_path, monkeypatch):
    def save_and_stop(files, chain, save=SavedStates.save):
        save(files, chain)
        raise KeyboardInterrupt

    shutil.unpack_archive(format_2.FOLDER / "fit.zip", tmp_path)
    monkeypatch.setattr(SavedStates, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        gd.resume(tmp_path, workers=1)
    assert gd.status(tmp_path).stages[1].startswith("chain 1: stage 1, move 1")


def test_a_fit_keeps_its_finished_chain_and_starts_the_other_again(tmp_path):
    shutil.unpack_archive(format_2.FOLDER / "fit.zip", tmp_path)
    recorded = json.loads((format_2.FOLDER / "fit.json").read_text())
    assert gd.status(tmp_path).stages == ("chain 0: done", "chain 1: drawing from the priors")
    assert_values(gd.open(tmp_path, partial=True), recorded["shown"])
    assert gd.verify(tmp_path).faults == ()

    assert gd.resume(tmp_path).sizes["chain"] == 2
    extended = format_2.fit(3).run(tmp_path)
    assert extended.gillespie.states().sizes["replicate"] == 60
    # The sampler has since gained a limit on work, which changes no draw of so cheap a model.
    newer = ["event_limit", "abandoned", "near_limit", "rival_depth"]
    fresh = format_2.fit(3).run().drop_vars(newer)
    xr.testing.assert_equal(extended.sel(chain=[1, 2]), fresh.sel(chain=[1, 2]))

    next((tmp_path / "beta").glob("c.0*")).unlink()
    assert gd.verify(tmp_path, repair=True).damaged_shards == ((0,),)
    assert_values(gd.open(tmp_path).sel(chain=[0]), recorded["shown"])
    assert gd.verify(tmp_path).faults == ()
