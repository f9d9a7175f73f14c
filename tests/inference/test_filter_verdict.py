"""The verdict on a filter whose particles have collapsed."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from master_equation import DATA, MODEL
from matplotlib import pyplot

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.runs.verdict import UntrustedFitWarning

pytestmark = pytest.mark.filterwarnings("error::gillespie_dask.runs.verdict.UntrustedFitWarning")

# Each particle has a level of its own, and the second report lies far out among them.
LEVEL = gd.Model(
    calendar="2024-03-01",
    species={"X": 0},
    parameters={"centre": 0, "offset": {"initial": "normal(0, 1)"}},
    reactions={"never": "X -> 0 @ X"},
    observations={"y": "normal(centre + offset, 0.3)"},
)
REPORTS = pd.DataFrame({"time": [1, 2], "y": [None, 4.5]})


def filters(**options):
    return gd.Filter(LEVEL, REPORTS, particles=400, seed=1, **options)


def footnote(figure):
    pyplot.close(figure)
    return figure.get_supxlabel()


def test_a_collapsed_filter_says_so_and_so_does_its_forecast(tmp_path):
    with pytest.warns(UntrustedFitWarning, match="this filter .* collapsed: at 2024-03-03"):
        ds = filters().run(tmp_path)
    assert ds.trusted == ds.gillespie.summary().trusted == ds.gillespie.filtered().trusted == "no"
    assert f"effective size of {float(ds.effective_sample_size.min()):.2g}," in ds.doubts
    assert "collapsed" in repr(ds.gillespie)
    assert "The filter cannot be trusted" in footnote(ds.gillespie.plot())
    assert gd.status(tmp_path).doubts == ds.doubts
    with pytest.warns(UntrustedFitWarning):
        assert gd.open(tmp_path).doubts == ds.doubts
    with pytest.warns(UntrustedFitWarning):
        assert filters().run().doubts == ds.doubts
    with pytest.warns(UntrustedFitWarning, match="this run cannot be trusted"):
        assert gd.Ensemble(LEVEL, start=ds.gillespie.states(), times=[3]).run().trusted == "no"
    assert ds.drop_vars("effective_sample_size").gillespie.states().untrusted.all()


def test_a_damaged_store_of_filters_still_has_a_status(tmp_path):
    filters(parameters={"centre": 4}).run(tmp_path)
    assert gd.status(tmp_path).doubts == ""
    next((tmp_path / "effective_sample_size").glob("c*")).write_bytes(b"damaged")
    assert "cannot be read" in gd.status(tmp_path).doubts


def test_the_commands_exit_with_3_after_a_collapse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LEVEL.save("m.yaml")
    REPORTS.to_csv("d.csv", index=False)
    for line, code in (
        ("filter m.yaml d.csv good --seed 1 --set centre=4", 0),
        ("filter m.yaml d.csv bad --seed 1", 3),
        ("resume bad", 3),
    ):
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == code
        assert ("this filter cannot be trusted" in result.stderr) == bool(code)
    assert "collapsed" in CliRunner().invoke(main, ["status", "bad"]).stdout


@pytest.mark.parametrize("particles", [1, 20, 100, 1000])
def test_healthy_filters_are_trusted(particles):
    ds = gd.Filter(MODEL, DATA, particles=particles, replicates=40, seed=1).run()
    assert ds.trusted == "yes"
    singly = [ds.isel(replicate=n).gillespie.summary().trusted for n in range(40)]
    assert singly.count("no") <= (2 if particles == 20 else 0)


def test_a_surface_is_judged_at_its_best_point_and_states_at_their_own():
    ds = filters(replicates=3, sweep={"centre": [-3, 4, 12]}).run()
    assert ds.trusted == ds.gillespie.summary().trusted == "yes"
    assert "trusted" not in footnote(ds.gillespie.plot_likelihood())
    assert "at some of the points" in ds.gillespie.filtered().doubts
    assert "at the best point" in ds.sel(centre=[-3, 12]).gillespie.summary().doubts
    assert ds.sel(centre=4).gillespie.filtered().trusted == "yes"
    states = ds.gillespie.states()
    np.testing.assert_array_equal(states.untrusted.mean("replicate"), [1, 0, 1])
    assert "doubts" not in gd.Ensemble(LEVEL, start=states.sel(centre=4), times=[3]).run().attrs


def test_inputs_that_vary_by_replicate_are_points_too():
    ds = filters(replicates=4, parameters={"centre": [-3, -3, 4, 12]}).run()
    assert ds.trusted == "yes"
    assert ds.where(ds.centre != 4).gillespie.summary().trusted == "no"
    assert ds.gillespie.states().untrusted.all()


def test_a_filter_that_failed_is_not_trusted():
    model = gd.Model(species={"X": 0}, observations={"y": "poisson(X)"})
    with pytest.warns(UntrustedFitWarning, match="at time 1 no particle could explain"):
        gd.Filter(model, pd.DataFrame({"time": [1, 2], "y": 1}), particles=1).run(engine="numpy")
