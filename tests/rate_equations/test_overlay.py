"""The mean field over a fan chart."""

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from numpy.testing import assert_allclose

import gillespie_dask as gd
from gillespie_dask.cli.main import main

MODEL = gd.Model(
    axes={"site": ["x", "y"]},
    species={"A[site]": [10, 30]},
    parameters={"k": 1},
    reactions={"decay[site]": "A[site] -> 0 @ k * A[site]"},
    record=["A", "decay"],
)


@pytest.fixture(scope="module")
def results():
    ensemble = gd.Ensemble(MODEL, times=[0, 1, 2], replicates=5, seed=1, sweep={"k": [1, 2]})
    yield ensemble.run(engine="numpy")
    pyplot.close("all")


def dashed(figure):
    return [line.get_ydata() for ax in figure.axes for line in ax.lines if line.get_ls() == "--"]


def test_each_curve_gets_its_own_by_label(results):
    mean = gd.mean_field(MODEL, times=[0, 0.5, 2, 9], sweep={"k": [3, 2, 1]})
    decays = np.exp(-np.outer([1, 2], [0, 0.5, 2]))
    figure = results.gillespie.plot("A", mean_field=mean, col="site", hue="k")
    assert_allclose(dashed(figure), [*10 * decays, *30 * decays], rtol=1e-6)
    assert "mean field" in figure.get_supxlabel()
    assert [own.get_color() for own in figure.axes[0].lines if own.get_ls() == "--"] == ["C0", "C1"]
    figure = results.sel(k=2).gillespie.plot("A", total=True, mean_field=mean)
    assert_allclose(dashed(figure), 40 * decays[1:], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("A", {"sweep": {"k": [1]}}, "no A at k 2"),
        ("A", {"sweep": {"A": [1, 2]}}, "which the ensemble lacks"),
        ("A", {"record": ["decay"]}, "mean_field: 'A' is not recorded"),
        ("decay", {}, "needs the ensemble's times"),
        ("A", {}, "not solved at k 1"),
    ],
)
def test_one_that_does_not_match_is_refused(results, name, options, message):
    with pytest.raises(gd.Error, match=message):
        results.gillespie.plot(name, mean_field=gd.mean_field(MODEL, times=[0, 2], **options))


def test_one_of_another_point_or_model_is_refused(results):
    options = {"times": [0, 2], "sweep": {"k": [1, 2]}}
    with pytest.raises(gd.Error, match="not solved at k 2"):
        results.sel(k=2).gillespie.plot(mean_field=gd.mean_field(MODEL, **options).sel(k=1))
    larger = gd.Model(**MODEL.to_dict() | {"species": {"A[site]": [100, 300]}})
    with pytest.raises(gd.Error, match=r"differs from the ensemble's in species.A"):
        results.gillespie.plot(mean_field=gd.mean_field(larger, **options))


def test_a_mean_field_draws_its_own_curves():
    (ax,) = gd.mean_field(MODEL, times=[0, 1]).gillespie.plot("A", hue="site").axes
    expected = np.outer([10, 30], np.exp([0, -1]))
    assert_allclose([line.get_ydata() for line in ax.lines], expected, rtol=1e-6)


def test_an_ensemble_is_no_mean_field(results):
    with pytest.raises(gd.Error, match="what gd.mean_field gives"):
        results.gillespie.plot(mean_field=results)


GIVEN = {"parameters": {"k": {"steps": {0: 2, 1: 0}}}, "initial": {"A": np.array([5, 50])}}


@pytest.mark.parametrize(
    ("ensemble", "mean", "culprit"),
    [
        ({"parameters": {"k": 2}}, {}, "its k"),
        ({}, {"parameters": {"k": 2}}, "its k"),
        ({"parameters": {"k": 2}}, {"parameters": {"k": 3}}, "its k"),
        (GIVEN, GIVEN | {"parameters": {"k": {"steps": {0: 2, 1.5: 0}}}}, "its k"),
        (GIVEN, GIVEN | {"initial": {"A": np.array([5, 51])}}, "its A"),
        ({"sweep": {"k": {"low": 1, "high": 2}}}, {"sweep": {"k": {"low": 1, "high": 3}}}, "its k"),
        ({"t_start": -1}, {}, "t_start"),
        (GIVEN, GIVEN, None),
        ({"parameters": {"k": 1}, "initial": {"A": np.array([10, 30])}}, {}, None),
        ({"parameters": {"k": [1, 2, 3]}}, {"parameters": {"k": 2}}, None),
    ],
)
def test_its_inputs_must_be_the_ensembles(ensemble, mean, culprit):
    ds = gd.Ensemble(MODEL, times=[0, 2], replicates=3, seed=1, **ensemble).run(engine="numpy")
    solved = gd.mean_field(MODEL, times=[0, 2], **mean)
    if culprit is None:
        assert len(dashed(ds.gillespie.plot("A", mean_field=solved))) == 2
        return
    with pytest.raises(gd.Error, match=culprit):
        ds.gillespie.plot("A", mean_field=solved)


def test_a_point_of_a_sweep_stands_for_a_parameter():
    ds = gd.Ensemble(MODEL, times=[0, 2], replicates=3, parameters={"k": 2}).run(engine="numpy")
    mean = gd.mean_field(MODEL, times=[0, 2], sweep={"k": [1, 2]})
    assert dashed(ds.gillespie.plot("A", mean_field=mean.sel(k=2)))
    with pytest.raises(gd.Error, match="its k"):
        ds.gillespie.plot("A", mean_field=mean.sel(k=1))


def test_it_is_solved_with_the_ensembles_own_inputs(results, tmp_path):
    gd.Ensemble(MODEL, times=[0, 1, 2], replicates=3, **GIVEN).run(tmp_path / "s", engine="numpy")
    figure = gd.open(tmp_path / "s").gillespie.plot("A", mean_field=True)
    assert_allclose(dashed(figure), np.outer([5, 50], np.exp([0, -2, -2])), rtol=1e-6)
    figure = results.sel(k=2).gillespie.plot("A", total=True, mean_field=True)
    assert_allclose(dashed(figure), [40 * np.exp([0, -2, -4])], rtol=1e-6)
    words = ["plot", str(tmp_path / "s"), "--mean-field", "-o", str(tmp_path / "a.svg")]
    assert CliRunner().invoke(main, words).exit_code == 0
    assert "mean field dashed" in (tmp_path / "a.svg").read_text()


def test_solutions_from_many_states_make_a_fan(results):
    states = results.sel(k=1).gillespie.states()
    mean = gd.mean_field(MODEL, start=states, times=[2, 3])
    (panel,) = mean.gillespie.plot("A", total=True, paths=0).axes
    median = mean.gillespie.total("A").median("replicate")
    assert_allclose(panel.lines[0].get_ydata(), median)
    (panel,) = mean.gillespie.plot("A", total=True).axes
    assert {line.get_drawstyle() for line in panel.lines} == {"default"}
    (panel,) = mean.gillespie.plot("A", total=True, hue="replicate").axes
    assert len(panel.lines) == 5
