"""Figures along a swept dim or an axis, by time, on separate scales, and from exact times."""

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from matplotlib.colors import LogNorm
from numpy.testing import assert_allclose, assert_array_equal

import gillespie_dask as gd
from gillespie_dask.cli.main import main

DOSES = [10, 0, 0.1, 1]  # out of order, and with a control
MADE = gd.Model(
    axes={"voxel": [0, 1, 2]},
    species={"X[voxel]": 0, "gene": 1},
    parameters={"dose": 1, "share[voxel]": [1, 0.5, 0.25]},
    reactions={"make[voxel]": "0 -> X[voxel] @ dose * share[voxel]"},
    record=["X", "gene", "make"],
)
OPTIONS = {"times": [0, 1, 2], "sweep": {"dose": DOSES}}
DEATH = gd.Model(species={"N": 1}, parameters={"k": 1}, reactions={"die": "N -> 0 @ k * N"})
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def doses():
    ensemble = gd.Ensemble(MADE, replicates=21, seed=1, peaks=["X"], **OPTIONS)
    return ensemble.run(engine="numpy")


def thick_lines(ax):
    return [line for line in ax.lines if line.get_linewidth() == 2]


def heights(ax):
    return [patch.get_data() for patch in ax.patches if not patch.get_fill()]


def test_a_dose_response_has_the_quantiles_at_the_last_time(doses):
    values = doses.gillespie["X[0]"].sel(time=2).sortby("dose")
    figure = doses.gillespie.plot("X[0]", x="dose", bands=[0.8])
    (ax,) = figure.axes
    (line,) = ax.lines
    assert_array_equal(line.get_data(), [sorted(DOSES), values.median("replicate")])
    outline = ax.collections[0].get_paths()[0].vertices
    band = sorted({*outline[outline[:, 0] == 10, 1]})
    assert_allclose(band, np.quantile(values.sel(dose=10), [0.1, 0.9]))
    assert (ax.get_xscale(), ax.get_xlabel()) == ("symlog", "dose")
    assert figure.get_supxlabel().endswith("21 replicates at time 2")


@slow
@pytest.mark.parametrize(
    ("labels", "xscale", "expected"),
    [
        ([1, 2, 5, 100], None, "log"),
        ([1, 34, 67, 100], None, "linear"),
        ([1, 2, 4, 8], None, "linear"),
        ([-1, 1, 10, 100], None, "linear"),
        ([1, 2, 5, 100], "linear", "linear"),
        ([1, 2, 3, 4], "log", "log"),
    ],
)
def test_the_axis_is_logarithmic_where_doses_are_spread_so(doses, labels, xscale, expected):
    figure = doses.assign_coords(dose=labels).gillespie.plot("X[0]", x="dose", xscale=xscale)
    assert figure.axes[0].get_xscale() == expected


@slow
def test_swept_dates_lie_at_their_dates(doses):
    days = ["2024-03-20", "2024-03-01", "2024-03-02", "2024-03-05"]
    (line,) = doses.assign_coords(dose=days).gillespie.plot("X[0]", x="dose").axes[0].lines
    assert_array_equal(line.get_xdata(), np.array(sorted(days), "datetime64[D]"))


def test_a_gradient_has_a_colour_for_each_time(doses):
    strongest = doses.sel(dose=10).gillespie
    figure = strongest.plot(x="voxel", time=[1, 2], line="mean", mean_field=True)
    (ax,) = figure.axes  # the gene has no voxels, and is left out
    means = strongest["X"].sel(time=[1, 2]).mean("replicate")
    assert_allclose([line.get_ydata() for line in thick_lines(ax)], means)
    dashed = [line.get_ydata() for line in ax.lines if line.get_linestyle() == "--"]
    assert_allclose(dashed, np.outer([1, 2], [10, 5, 2.5]))
    assert [text.get_text() for text in figure.legends[0].texts] == ["1", "2"]


@slow
def test_a_peak_and_a_total_over_some_times_lie_along_the_doses(doses):
    ordered = doses.sortby("dose").gillespie
    (ax,) = doses.gillespie.plot("peak(X[1])", x="dose").axes
    assert_array_equal(ax.lines[0].get_ydata(), ordered["peak(X[1])"].median("replicate"))
    figure = doses.gillespie.plot("make[0]", x="dose", total="time", time=[0, 1], mean_field=True)
    median, solved = figure.axes[0].lines
    assert_array_equal(median.get_ydata(), ordered["X[0]"].sel(time=1).median("replicate"))
    assert_allclose(solved.get_ydata(), sorted(DOSES))
    assert figure.axes[0].get_ylabel() == "total make[0]"


def test_categories_get_points_side_by_side(ds):
    (ax,) = ds.gillespie.plot("S", total="age", x="patch", hue="beta", time=4).axes
    expected = ds.gillespie.total("S", "age").sel(time=4).median("replicate")
    assert_array_equal([line.get_ydata() for line in ax.lines], expected)
    assert_allclose(
        [line.get_xdata() for line in ax.lines], np.add.outer([-0.125, 0.125], range(3))
    )
    assert {line.get_linestyle() for line in ax.lines} == {"None"}
    assert [text.get_text() for text in ax.get_xticklabels()][:2] == ["north", "=south"]


@slow
def test_every_kind_of_result_lies_along_the_doses_and_splits_by_time(doses):
    summary = gd.Ensemble(MADE, replicates=21, seed=1, keep="summary", **OPTIONS).run(
        engine="numpy"
    )
    single = gd.Model(species={"X": 0}, parameters={"dose": 1}, reactions={"make": "0 -> X @ dose"})
    law = gd.master_equation(single, **OPTIONS)
    sampled = doses.gillespie["X[0]"].sel(time=1).sortby("dose").mean("replicate")
    for results, name, expected in (
        (summary, "X[0]", sampled),
        (law, "X", sorted(DOSES)),
        (gd.mean_field(single, **OPTIONS), "X", sorted(DOSES)),
    ):
        (line,) = results.gillespie.plot(name, x="dose", time=1, line="mean").axes[0].lines
        assert_allclose(line.get_ydata(), expected, rtol=1e-6)
    (ax,) = law.sel(dose=1).gillespie.plot_distribution("X", hue="time").axes
    assert_allclose([each.values[0] for each in heights(ax)], np.exp([0, -1, -2]), rtol=1e-6)
    for results in (summary, doses):
        apart = results.gillespie.distribution("X", time=[1, 2], pool=False)["probability"]
        alone = results.gillespie.distribution("X", time=1)["probability"]
        assert_array_equal(apart.sel(time=1, value=alone["value"]), alone)


@slow
def test_contrasts_and_passages_lie_along_any_dim(doses):
    (ax,) = doses.sel(dose=[0, 10]).gillespie.plot_contrast("X", x="voxel").axes
    expected = doses.gillespie["X"].sel(dose=10, time=2).mean("replicate")
    assert_allclose(ax.lines[1].get_ydata().astype(float), expected)
    figure = doses.gillespie.plot_first_passage("X[0]", at_least=2, x="dose")
    passed = doses.gillespie["X[0]"].sel(time=2).sortby("dose") >= 2
    assert_allclose(figure.axes[0].lines[0].get_ydata(), passed.mean("replicate"))
    assert figure.get_suptitle().endswith("by time 2")


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("X", {"x": "dos"}, "did you mean 'dose'"),
        (["X", "gene"], {"x": "voxel"}, "gene has no dim 'voxel'"),
        ("X", {"x": "dose", "hue": "dose"}, "lie along dose, so it cannot be hue"),
        ("X", {"col": "time"}, "give x= a swept dim"),
        ("X", {"x": "dose", "time": 1.5}, "is no output time"),
        ("X", {"xscale": "logit"}, "xscale must be"),
        ("X", {"line": "mode"}, "line must be"),
        ("peak(X)", {}, "give x= a swept dim"),
    ],
)
def test_what_cannot_be_drawn_is_refused(doses, names, options, message):
    with pytest.raises(gd.Error, match=message):
        doses.gillespie.plot(names, **options)


def test_histograms_are_split_by_time_or_else_pooled(doses):
    strongest = doses.sel(dose=10).gillespie
    figure = strongest.plot_distribution("X[0]", time=[1, 2], col="time")
    assert [ax.get_title() for ax in figure.axes] == ["time = 1", "time = 2"]
    for ax, time in zip(figure.axes, [1, 2], strict=True):
        ((drawn, edges, _),) = heights(ax)
        assert_allclose(drawn, np.histogram(strongest["X[0]"].sel(time=time), edges)[0] / 21)
    assert len(strongest.plot_distribution("X[0]", time=[1, 2]).axes) == 1


@slow
def test_times_are_told_by_their_dates():
    model = gd.Model(**DEATH.to_dict(), calendar="2024-03-01")
    results = gd.Ensemble(model, times=[1, 2], replicates=5, seed=1).run(engine="numpy").gillespie
    figure = results.plot_joint_distribution("N", "N", col="time")
    assert [ax.get_title() for ax in figure.axes[:2]] == ["date = 2024-03-02", "date = 2024-03-03"]


@slow
def test_histograms_that_differ_a_hundredfold_get_their_own_bins(doses):
    scale = doses["dose"].where(doses["dose"] == 10, 0) * 100 + 1
    values = (doses.gillespie["X[0]"] * scale.astype(int)).sel(dose=[1, 10], time=2)
    figure = doses.gillespie.plot_distribution(values)
    for ax, dose in zip(figure.axes, [1, 10], strict=True):
        ((drawn, edges, _),) = heights(ax)
        assert_allclose(drawn, np.histogram(values.sel(dose=dose), edges)[0] / 21)
        assert drawn.sum() == pytest.approx(1)
        assert ax.get_xlim()[1] < 1.5 * values.sel(dose=dose).max()
    assert len(heights(figure.axes[0])[0].values) > 2


@pytest.mark.parametrize(("ratio", "apart"), [(99, False), (100, True)])
def test_names_and_panels_get_separate_scales_at_a_hundredfold(ratio, apart):
    model = gd.Model(species={"A": 1, "B": ratio}, reactions={"rest": "A -> 0 @ 0"})
    ensemble = gd.Ensemble(model, times=[0, 1], replicates=2, sweep={"A": [0, 1, ratio]})
    results = ensemble.run(engine="numpy")
    assert len(results.sel(A=1).gillespie.plot(paths=0).axes) == 1 + apart
    figure = results.gillespie.plot("A", paths=0)
    assert (figure.axes[1].get_ylim()[1] < 2) == apart
    assert all(ax.get_ylim()[1] > ax.lines[0].get_ydata().max() for ax in figure.axes)
    assert ("separate scales" in figure.get_supxlabel()) == apart


@pytest.mark.parametrize(
    ("keep", "names", "stop"),
    [
        ("replicates", None, None),
        pytest.param("replicates", "N", None, marks=slow),
        pytest.param("summary", None, None, marks=slow),
        pytest.param("summary", "N", None, marks=slow),
        pytest.param("summary", None, "N == 0", marks=slow),
        pytest.param("summary", "N", "N == 0", marks=slow),
    ],
)
def test_one_output_time_gives_the_curve_of_the_exact_times(keep, names, stop):
    options = {"times": [1000], "replicates": 50, "seed": 1, "stop_when": stop}
    deaths = gd.Ensemble(DEATH, **options).run(engine="numpy")["end_time"].to_numpy()
    results = gd.Ensemble(DEATH, keep=keep, **options).run(engine="numpy").gillespie
    (ax,) = results.plot_extinction(names).axes
    times, drawn = ax.lines[0].get_data()
    assert_allclose(drawn, (deaths <= times[:, None]).mean(axis=1))
    assert len(np.unique(drawn)) > 35
    assert deaths.max() <= ax.get_xlim()[1] < 1.2 * deaths.max()


@slow
def test_without_the_paths_a_passage_is_drawn_at_the_output_times():
    ensemble = gd.Ensemble(DEATH, times=[1, 2], replicates=9, seed=1, keep="summary")
    results = ensemble.run(engine="numpy").gillespie
    for options in ({"recompute": False}, {"times": [1, 2]}):
        (line,) = results.plot_extinction(**options).axes[0].lines
        assert_array_equal(line.get_data(), [[1, 2], results.extinction()["probability"]])
        assert line.get_marker() == "o"


@slow
def test_a_law_gives_the_whole_curve():
    (ax,) = gd.master_equation(DEATH, times=[3]).gillespie.plot_extinction("N").axes
    times, drawn = ax.lines[0].get_data()
    assert np.diff(times, prepend=0).max() < 0.05
    assert_allclose(drawn, 1 - np.exp(-times), atol=1e-8)


@pytest.mark.parametrize("has_spike", [False, True])
def test_cells_without_probability_are_the_darkest(doses, has_spike):
    values = doses.gillespie["X"].sel(dose=[0, 10] if has_spike else [10])
    many = values.stack(sample=["replicate", "time"]).drop_vars(["sample", "replicate", "time"])
    x, y = (many.sel(voxel=voxel, drop=True).rename(sample="replicate") for voxel in (0, 1))
    mesh = doses.gillespie.plot_joint_distribution(x, y).axes[-2].collections[0]
    shares = mesh.get_array()
    colours = mesh.to_rgba(shares)
    brightness = colours[..., :3] @ [0.21, 0.72, 0.07]
    assert (colours[..., 3] == 1).all()
    assert brightness[shares == 0].max() < brightness[shares > 0].min()
    assert isinstance(mesh.norm, LogNorm) == has_spike


@slow
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("R --x beta --time 4 --line mean --xscale log", "Mean with the central 50% and 95%"),
        ("peak(cases) --x beta", "peak(cases)"),
        ("S --x age --total patch --time 2,4 --row beta", "beta = 0.003"),
        ("R --kind distribution --time 4 --col time --hue beta", "time = 4"),
        ("R --kind first-passage --at-least 9 --x beta --time 4", "by time 4"),
        ("S --kind contrast --x patch --total age", "at time 8"),
    ],
)
def test_the_command_draws_them(towns_store, tmp_path, words, expected):
    file = tmp_path / "figure.svg"
    result = CliRunner().invoke(main, ["plot", str(towns_store), *words.split(), "-o", str(file)])
    assert result.exit_code == 0, result.output
    assert expected in file.read_text()


def wide_counts(size):
    """Return so many counts that span 600 values."""
    counts = np.r_[0, 599, np.random.default_rng(1).integers(600, size=size - 2)]
    return xr.DataArray(counts, dims="replicate", name="wide")


@pytest.mark.parametrize(("size", "width"), [(100, 30), (2500, 6), (90_000, 1)])
def test_a_histogram_has_bins_that_suit_its_sample(doses, size, width):
    counts = wide_counts(size)
    ((drawn, edges, _),) = heights(doses.gillespie.plot_distribution(counts).axes[0])
    assert set(np.diff(edges)) == {width}
    assert_allclose(drawn, np.histogram(counts, edges)[0] / size)
    assert doses.gillespie.distribution(counts).sizes["value"] == 600


@slow
def test_a_heat_map_has_bins_that_suit_its_sample_unless_they_are_given(doses):
    counts = wide_counts(100)
    for bins, shape in ((None, (10, 10)), (50, (50, 50))):
        figure = doses.gillespie.plot_joint_distribution(counts, counts, bins=bins)
        assert figure.axes[0].collections[0].get_array().shape == shape
    assert doses.gillespie.joint_distribution(counts, counts).sizes["x"] == 100


@slow
def test_a_law_keeps_a_bin_for_each_count():
    model = gd.Model(species={"X": 0}, reactions={"make": "0 -> X @ 200"})
    ((_, edges, _),) = heights(
        gd.master_equation(model, times=[1]).gillespie.plot_distribution("X").axes[0]
    )
    assert set(np.diff(edges)) == {1}


def test_a_long_dim_is_refused_with_advice_that_works(doses):
    many = doses.gillespie["X[0]"].isel(dose=[0] * 70).assign_coords(dose=range(70))
    for layout in ({}, {"hue": "dose"}):
        with pytest.raises(gd.Error, match="; draw along it with x='dose'"):
            doses.gillespie.plot(many, **layout)
    assert len(doses.gillespie.plot(many, x="dose").axes) == 1
    often = many.isel(dose=0, time=[0] * 70).assign_coords(time=range(70))
    with pytest.raises(gd.Error, match="by colour; choose fewer times"):
        doses.gillespie.plot_distribution(often, hue="time")


@slow
def test_the_vertical_axis_can_be_logarithmic(doses):
    figure = doses.gillespie.plot("X[0]", yscale="log")  # the control's panel has only zeros
    figure.draw_without_rendering()
    assert {ax.get_yscale() for ax in figure.axes} == {"log"}
    assert "zero or less lie below" in figure.get_supxlabel()
    with pytest.raises(gd.Error, match="needs positive values"):
        doses.sel(dose=0).gillespie.plot("X[0]", yscale="log")
    with pytest.raises(gd.Error, match="yscale must be 'linear' or 'log', got 'ln'"):
        doses.gillespie.plot("X[0]", yscale="ln")


@slow
def test_the_command_takes_a_yscale_and_names_the_element_for_an_axis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gd.Ensemble(MADE, replicates=3, seed=1, **OPTIONS).run("s", engine="numpy", workers=1)

    def plot(options):
        return CliRunner().invoke(main, f"plot s make -o a.svg {options}".split())

    assert "such as 'make[2]'" in plot("--at voxel=2").output
    assert plot("--at dose=10 --yscale log").exit_code == 0
    assert "zero or less lie below" in (tmp_path / "a.svg").read_text()
