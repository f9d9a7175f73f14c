"""Predictions and histories of all that a filter can be given, wherever its results are kept."""

import io
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from exact_histories import errors_of, exact, law_of
from master_equation import DATA, MODEL
from process_cluster import used_process_cluster

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError
from gillespie_dask.problem.results.filtering import PREDICTION_OUTPUTS

pytestmark = pytest.mark.filterwarnings("ignore:this (filter|fit) cannot be trusted")

PRIORS = {"gamma": "uniform(0.05, 2.5)"}
OLD_STORES = Path(__file__).parents[1] / "store/format-2"


def answers(results):
    """One answer of each kind, from a few filters."""
    few = {"draws": 4} if "fit" in results.attrs else {"filters": 3}
    return [
        results.gillespie.predicted(**({"draws": 4} if "draws" in few else {})),
        results.gillespie.smoothed(**few),
        results.gillespie.paths(**few),
    ]


def assert_same_answers(one, other):
    for first, second in zip(answers(one), answers(other), strict=True):
        xr.testing.assert_equal(first, second)


def say(line):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def likelihood():
    return gd.Filter(MODEL, DATA, particles=40, seed=1)


@pytest.mark.slow
def test_a_store_and_its_saved_copy_answer_as_the_run_does(likelihood, tmp_path):
    stored = likelihood.run(tmp_path / "filter.zarr")
    stored.to_netcdf(tmp_path / "copy.nc")
    assert_same_answers(likelihood.run(), xr.load_dataset(tmp_path / "copy.nc"))
    for number, answer in enumerate(answers(stored)):
        answer.to_netcdf(tmp_path / f"{number}.nc")
    paths = xr.load_dataset(tmp_path / "2.nc")
    xr.testing.assert_equal(paths.gillespie.summary("I"), answer.gillespie.summary("I"))


def test_a_copy_that_cannot_be_run_again_answers_as_far_as_it_can(likelihood, tmp_path):
    ds = likelihood.run()
    ds.to_netcdf(tmp_path / "copy.nc")
    copy = xr.load_dataset(tmp_path / "copy.nc")
    note = copy.gillespie.plot(["ill", "I"]).get_supxlabel()
    assert "ill: predicted" in note
    assert "I: filtered" in note
    assert repr(copy.gillespie) == repr(ds.gillespie)
    assert "stand in" in note
    with pytest.raises(InputError, match="save the answer"):
        copy.gillespie.smoothed()
    gd.Fit(likelihood, PRIORS, draws=20, chains=1).run().to_netcdf(tmp_path / "fit.nc")
    assert "Not known: this needs" in repr(xr.load_dataset(tmp_path / "fit.nc").gillespie)


@pytest.mark.parametrize("name", ["filter", "fit"])
@pytest.mark.slow
def test_the_stores_of_release_0_2_answer(name, tmp_path):
    shutil.unpack_archive(OLD_STORES / f"{name}.zip", tmp_path / "store")
    results = gd.open(tmp_path / "store", partial=True)
    predicted, smoothed, paths = answers(results)
    assert (predicted.pit.notnull() == predicted.observed.notnull()).all()
    assert smoothed["mean"].notnull().all()
    assert paths.sizes["time"] == predicted.sizes["time"]
    assert "the 50% bands cover" in repr(results.gillespie)


def test_a_saved_copy_from_release_0_2_says_that_its_figure_is_filtered(likelihood):
    old = likelihood.run().drop_vars([*PREDICTION_OUTPUTS]).drop_encoding()
    assert "ill: filtered" in old.gillespie.plot().get_supxlabel()


@pytest.mark.slow
def test_each_part_of_a_fit_has_its_own_and_arviz_gets_all(likelihood):
    other = gd.Filter(MODEL, DATA[:2].assign(ill=[0, 1]), particles=40)
    fit = gd.Fit([likelihood, other], PRIORS, draws=30, chains=1).run()
    assert fit.gillespie.predicted(part=1).observed.values.ravel().tolist() == [0, 1]
    assert fit.gillespie.smoothed("I", part=0).sizes["time"] == 6
    paths = fit.gillespie.paths(["S", "I"], part=1)
    np.testing.assert_array_equal(paths.counts[:, -1], fit.gillespie.states(part=1).counts)
    assert "Of 7 values" in repr(fit.gillespie)
    with pytest.raises(InputError, match="part=0 to part=1"):
        fit.gillespie.paths()
    pytest.importorskip("arviz")
    terms = fit.gillespie.to_arviz()["log_likelihood"]["data"]
    assert terms.part.values.tolist() == [0] * 5 + [1] * 2
    np.testing.assert_allclose(terms.sum("term"), fit.log_likelihood)


def test_a_second_leg_is_smoothed_as_the_whole_series_is():
    first = gd.Filter(MODEL, DATA[:2], particles=4000, seed=1).run()
    second = gd.Filter(MODEL, DATA[2:], start=first.gillespie.states(), seed=1).run()
    bands = second.gillespie.smoothed("I", filters=2).sel(name="I")
    assert errors_of(bands, law_of("I", exact().smoothed)[2:], bands.ancestors / 2) < 4.5


def test_further_filters_differ_where_each_replicate_has_a_seed_of_its_own():
    seeds = np.random.SeedSequence(1).spawn(2)
    ds = gd.Filter(MODEL, DATA, particles=1, replicates=2, seed=seeds, record=["S"]).run()
    paths = ds.gillespie.paths(["S", "I", "ill"], replicates=12)
    assert len(np.unique(paths.reports, axis=0)) > 6


@pytest.mark.slow
def test_a_fit_s_dropped_particles_are_in_no_band():
    growth = gd.Model(
        species={"I": 5},
        parameters={"r": 0.2},
        reactions={"birth": "I -> 2 I @ r * I"},
        observations={"seen": "poisson(I)"},
    )
    data = pd.DataFrame({"time": [5, 10], "seen": [14, 40]})
    likelihood = gd.Filter(growth, data, particles=30, seed=1, max_interval_events=60)
    fit = gd.Fit(likelihood, {"r": "uniform(0.15, 0.3)"}, draws=20, chains=1).run()
    highest = fit.gillespie.predicted("I", quantiles=1).quantiles.values.ravel()
    assert 30 < highest[0] <= 5 + 60
    assert 60 < highest[1] <= 5 + 120


def test_the_commands_give_each_kind(likelihood, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds = likelihood.run("filter.zarr")
    gd.Fit(likelihood, PRIORS, draws=20, chains=1).run("fit.zarr")
    assert "Of 5 values, the 50%" in say("summary fit.zarr --kind predicted --draws 5").output
    shown = say("summary filter.zarr I --kind smoothed --filters 1 --quantiles 0.1 -o -")
    assert "few ancestors" in shown.stderr
    table = pd.read_csv(io.StringIO(shown.stdout))
    expected = ds.gillespie.smoothed("I", filters=1, quantiles=0.1)
    assert table.q10.tolist() == expected.quantiles.values.ravel().tolist()
    say("plot fit.zarr I --kind predicted --draws 5 -o a.svg")
    assert "I: predicted" in Path("a.svg").read_text()


@pytest.mark.slow
def test_a_process_cluster_changes_no_number(likelihood, tmp_path):
    results = [likelihood.run(), gd.Fit(likelihood, PRIORS, draws=20, chains=1).run()]
    here = [answer for result in results for answer in answers(result)]
    with used_process_cluster(tmp_path):
        there = [answer for result in results for answer in answers(result)]
    for one, other in zip(here, there, strict=True):
        xr.testing.assert_equal(one, other)


@pytest.mark.slow
def test_a_bar_says_that_it_counts_filters_that_are_run_again(monkeypatch, capsys):
    model = gd.Model(
        species={"I": 30}, reactions={"go": "I -> 0 @ 0.2 * I"}, observations={"seen": "poisson(I)"}
    )
    data = pd.DataFrame({"time": [1, 2], "seen": [25, 19]})
    filters = gd.Filter(model, data, particles=100, seed=1).run(workers=1)
    monkeypatch.setattr("gillespie_dask.scheduling.progress.someone_is_watching", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    filters.gillespie.smoothed("I")
    filters.gillespie.states()
    shown = capsys.readouterr().err
    assert "filters, run again for their predictions or histories" in shown
    assert "filters, run again for their states" in shown
    assert "replicates" not in shown
