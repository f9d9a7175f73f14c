import io

import numpy as np
import pytest
from matplotlib import pyplot

import gillespie_dask as gd


def median_of(ax):
    return max(ax.lines, key=lambda line: line.get_linewidth()).get_ydata()


def test_a_fan_shows_the_quantiles_of_the_total_and_real_paths(ds):
    ds = ds.sel(beta=0.01)
    totals = ds.gillespie["I"].sum(["age", "patch"]).values
    figure = ds.gillespie.plot("I", total=True, bands=[0.8], paths=2)
    (ax,) = figure.axes
    np.testing.assert_array_equal(median_of(ax), np.median(totals, 0))
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines[:-1]], totals[:2])
    assert {line.get_drawstyle() for line in ax.lines} == {"default"}  # as the band is joined
    outline = ax.collections[0].get_paths()[0].vertices
    assert sorted({*outline[outline[:, 0] == 3, 1]}) == pytest.approx(
        np.quantile(totals[:, 3], [0.1, 0.9])
    )
    assert "80% of 60 replicates" in figure.get_supxlabel()


def test_each_panel_holds_what_its_title_says(ds):
    figure = ds.gillespie.plot("S", total="patch", col="age", row="beta", paths=0)
    panels = {ax.get_title(): ax for ax in figure.axes}
    assert len(panels) == 4
    expected = ds.gillespie["S"].sum("patch").sel(age="adult", beta=0.003).values
    np.testing.assert_array_equal(
        median_of(panels["age = adult, beta = 0.003"]), np.median(expected, 0)
    )


def test_panels_share_their_scale_unless_told_not_to(ds):
    for sharey, scales in ((None, 1), (False, 2)):
        figure = ds.gillespie.plot("R", sharey=sharey)
        assert len({ax.get_ylim() for ax in figure.axes}) == scales


def test_names_with_different_axes_share_a_figure(ds):
    figure = ds.sel(beta=0.01).gillespie.plot(["share", "R"], hue="name", paths=0)
    assert [len(ax.lines) for ax in figure.axes] == [2, 2]
    assert [text.get_text() for text in figure.legends[0].texts] == ["share", "R"]


def test_a_fan_shows_how_many_replicates_are_left(birth_death):
    ds = birth_death(max_events=6, replicates=300)
    left = ds.gillespie["X"].count("replicate").values
    figure = ds.gillespie.plot()
    np.testing.assert_array_equal(figure.axes[1].lines[0].get_ydata(), left)
    assert f"{left[-1]} to 300 replicates" in figure.get_supxlabel()
    assert f"{300 - left[-1]} are censored" in ds.gillespie.plot_extinction().get_supxlabel()


def test_distributions_and_passages_draw_their_numbers(ds):
    ax = pyplot.subplots()[1]
    assert ds.gillespie.plot_distribution("R", time=4, ax=ax) is ax.figure
    expected = ds.gillespie.distribution("R", time=4, bins=15)  # as suits 60 replicates
    heights, edges, _ = ax.patches[-1].get_data()
    np.testing.assert_array_equal(heights, expected["probability"][-1])
    np.testing.assert_array_equal(edges[:-1], expected["value"])
    lines = ds.gillespie.plot_first_passage("R", at_least=20).axes[0].lines
    expected = ds.gillespie.first_passage("R", at_least=20)["probability"]
    at_outputs = [np.interp(expected["time"], *line.get_data()) for line in lines]
    np.testing.assert_array_equal(at_outputs, expected)


def test_labels_are_not_read_as_formulas(ds):
    figure = ds.isel(beta=0).gillespie.plot("I", total="age", hue="patch")
    with pyplot.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert "$x^$</text>" in svg.getvalue()


def test_a_figure_that_cannot_be_read_is_refused_before_it_is_made(ds):
    with pytest.raises(gd.Error, match="ax is only one"):
        ds.gillespie.plot("I", ax=pyplot.subplots()[1])
    many = ds.isel(beta=[0] * 11).assign_coords(beta=range(11))
    with pytest.raises(gd.Error, match="66 panels"):
        many.gillespie.plot("I")
    with pytest.raises(gd.Error, match="too many to tell by colour; give them panels with col="):
        many.gillespie.plot("R", hue="beta")
    assert len(pyplot.get_fignums()) == 1


def test_a_single_path_is_drawn_event_by_event(towns):
    path = gd.simulate(towns, t_end=5, seed=1, engine="numpy")
    lines = path.plot().lines
    np.testing.assert_array_equal(np.transpose([line.get_ydata() for line in lines]), path.states)
    assert len({line.get_color() for line in lines}) == len(lines) == 13
    dots = {line.get_label(): line.get_ydata() for line in path.plot_waiting_times().lines}
    own = path.events[path.events["reaction"] == "recovery[adult,north]"]
    np.testing.assert_array_equal(dots["recovery[adult,north]"], own["waiting_time"])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mean_field", "direct"])
def test_a_single_path_is_not_captioned_as_a_fan(method):
    decay = gd.Model(species={"A": 50}, reactions={"decay": "A -> 0 @ A"})
    ds = gd.Ensemble(decay, times=[0, 1, 2], replicates=1, method=method, seed=1).run(workers=1)
    figure = ds.gillespie.plot()
    assert figure.get_supxlabel().splitlines()[0] == "One path"
    (line,) = figure.axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), ds.gillespie["A"].values[0])
