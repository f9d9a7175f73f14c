"""The mean field as the forecast in a filter's or a posterior's figure."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import gillespie_dask as gd

MODEL = gd.Model(
    species={"N": 0},
    parameters={"k": 3},
    reactions={"arrive": "0 -> N @ k"},
    observations={"cases": "poisson(arrive)", "recent": {"law": "poisson(arrive)", "over": 2}},
    record=["N", "cases", "recent"],
)
DATA = pd.DataFrame({"time": [2, 4, 6], "cases": [5, 7, 6], "recent": [6, 6, 5]})
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def filtered():
    yield gd.Filter(MODEL, DATA, particles=50, seed=1).run(engine="numpy").gillespie
    pyplot.close("all")


def dashed(figure):
    (line,) = [line for line in figure.axes[0].lines if line.get_linestyle() == "--"]
    return line.get_data()


def test_one_solution_is_a_line_through_the_data_and_beyond(filtered):
    mean = gd.mean_field(MODEL, times=range(0, 11, 2))
    figure = filtered.plot("cases", forecast=mean)
    assert_allclose(dashed(figure), [[2, 4, 6, 8, 10], [6] * 5])
    assert "mean field" in figure.get_supxlabel()


def test_its_firings_must_cover_what_the_datas_do(filtered):
    daily = gd.mean_field(MODEL, times=range(11))
    with pytest.raises(gd.Error, match="steps of 2 in the data, but over 1"):
        filtered.plot("cases", forecast=daily)
    assert_allclose(dashed(filtered.plot("recent", forecast=daily))[1], [np.nan, *[6] * 9])


def test_solutions_from_a_posteriors_states_are_bands():
    likelihood = gd.Filter(MODEL, DATA, method="mean_field")
    posterior = gd.Fit(likelihood, {"k": "uniform(1, 6)"}, draws=100, seed=1).run().gillespie
    mean = gd.mean_field(MODEL, start=posterior.states(), times=[8, 10])
    figure = posterior.plot("N", forecast=mean, draws=5)
    (line,) = [line for line in figure.axes[0].lines if line.get_xdata()[-1] == 10]
    assert_allclose(line.get_ydata()[1:], mean.gillespie["N"].median("replicate"))
    assert "the mean field from each of" in figure.get_supxlabel()
