"""An approximate result says so wherever it is shown."""

import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.text import Text

import gillespie_dask as gd

NAMED = "binomial (approximate, dt = 0.5)"
PLOTS = {
    "fan": lambda ds, **layout: ds.gillespie.plot("I", **layout),
    "count": lambda ds, **layout: ds.gillespie.plot_distribution("I", **layout),
    "peak": lambda ds, **layout: ds.gillespie.plot_distribution("peak(I)", **layout),
    "extinction": lambda ds, **layout: ds.gillespie.plot_extinction(**layout),
    "passage": lambda ds, **layout: ds.gillespie.plot_first_passage("I", at_least=3, **layout),
}


def outbreaks(seir, seed=1, **method):
    return gd.Ensemble(seir, times=range(9), replicates=5, seed=seed, peaks=["I"], **method)


@pytest.fixture(scope="module")
def exact(seir):
    return outbreaks(seir, seed=2).run(engine="numpy")


@pytest.fixture(scope="module")
def stepped(seir, tmp_path_factory):
    store = tmp_path_factory.mktemp("steps") / "s.zarr"
    return outbreaks(seir, method="binomial", dt=0.5).run(store, engine="numpy")


def words(figure):
    pyplot.close(figure)
    return " ".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize("kind", PLOTS)
def test_every_plot_names_the_method(kind, exact, stepped):
    assert "Method" not in words(PLOTS[kind](exact))
    for layout in ({}, {"ax": pyplot.subplots()[1]}):
        text = words(PLOTS[kind](stepped, **layout))
        assert NAMED in text
        assert ("steps' resolution" in text) == (kind not in ("fan", "count"))


def test_a_concat_names_the_methods_of_the_paths_that_it_has(seir, exact, stepped):
    def note(dataset):
        return words(PLOTS["count"](dataset)).partition("Method: ")[2].strip()

    for order in (1, -1):
        for dim in ("run", "replicate"):
            assert note(xr.concat([exact, stepped][::order], dim)) == f"{NAMED} and exact"
        joined = xr.concat([exact, stepped][::order], "run")
        assert [note(joined.isel(run=n)) for n in (0, 1)][::order] == ["", NAMED]
    longer = outbreaks(seir, method="binomial", dt=1).run(engine="numpy")
    assert note(xr.concat([longer, stepped], "run")) == "binomial (approximate, dt = 0.5, 1)"
    assert note(stepped.where(stepped.replicate > 1)) == note(stepped[["counts"]]) == NAMED


def test_a_single_path_names_its_method(seir):
    path = gd.simulate(seir, t_end=8, seed=1, method="binomial", dt=0.5, engine="numpy")
    assert NAMED in repr(path)
    assert NAMED in words(path.plot().figure)
    assert path.sample([1]).attrs.items() >= {"method": "binomial", "dt": 0.5}.items()
    assert "approximate" not in repr(gd.simulate(seir, t_end=8, engine="numpy"))
