"""Dates in priors, and as the values that a likelihood is asked for."""

import datetime

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError
from gillespie_dask.inference.estimators.fits.priors.texts import read_priors
from gillespie_dask.runs.verdict import UntrustedFitWarning

SECTIONS = {
    "axes": {"town": ["a", "b"]},
    "species": {"I": 0},
    "parameters": {"onset": 3, "opens[town]": 0},
    "reactions": {"never": "I -> 0 @ 0 * I"},
    "events": {"seeding": {"at": ["onset"], "set": {"I": 20}}},
    "observations": {"cases": "poisson(I + 0.5 + opens[a] - opens[b])"},
}
DATED = gd.Model(calendar="2022-06-10", **SECTIONS)
CASES = pd.DataFrame({"time": range(1, 7), "cases": [0, 1, 0, 22, 18, 21]})
FILTER = gd.Filter(DATED, CASES, particles=1, seed=1)


def test_a_date_is_fitted_and_shown_as_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATED.save("m.yaml")
    CASES.to_csv("d.csv", index=False)
    line = ["fit", "m.yaml", "d.csv", "fit", "--particles=1", "--draws=200", "--seed=1", "--prior"]
    result = CliRunner().invoke(main, [*line, "onset=uniform(2022-06-10, 2022-06-18)"])
    assert result.exit_code == 0
    assert "onset = 2022-06-13T" in result.stdout
    assert "2022-06-13" in CliRunner().invoke(main, ["summary", "fit"]).stdout
    posterior = gd.open("fit")
    assert posterior.onset.prior == "uniform(2022-06-10, 2022-06-18)"
    assert 3 < posterior.onset.min() < posterior.onset.max() <= 4
    assert posterior.onset.mean() == pytest.approx(3.5, abs=4 / np.sqrt(12 * 300))
    assert gd.verify("fit").faults == ()
    figure = posterior.gillespie.plot_pairs()
    assert figure.axes[0].get_xlabel() == "onset, days from 2022-06-10"
    pyplot.close(figure)


def test_an_edge_that_is_a_date_is_named_as_one():
    model = gd.Model(
        calendar="2022-06-10", **SECTIONS | {"observations": {"y": "normal(onset, 1)"}}
    )
    filters = gd.Filter(model, pd.DataFrame({"time": [1], "y": [-4]}), particles=1, seed=1)
    with pytest.warns(UntrustedFitWarning, match="pile up at 2022-06-10, the lower edge"):
        gd.Fit(filters, {"onset": "uniform(2022-06-10, 2022-06-18)"}, draws=100).run()


@pytest.mark.parametrize(
    ("text", "arguments", "is_date"),
    [
        ("normal(2022-06-08T12:00, 2)", (-1.5, 2), True),
        ("uniform(0, 2022/7/1)", (0, 21), True),
        ("uniform(0, 2022-07-01 - 2022-06-24)", (0, 7), False),
        ("uniform(0, 2022 - 7 - 1)", (0, 2014), False),
    ],
)
def test_dates_in_a_prior_are_days(text, arguments, is_date):
    (prior,) = read_priors([DATED], {"onset": text})
    assert prior.arguments == arguments
    assert bool(prior.calendar) == is_date


@pytest.mark.parametrize(
    ("model", "name", "text"),
    [
        (gd.Model(**SECTIONS), "onset", "uniform(2022-06-10, 2022-07-01)"),
        (DATED, "onset", "uniform(10/06/2022, 20/06/2022)"),
        (DATED, "I", "poisson(2022-06-20)"),
    ],
)
def test_a_date_that_cannot_be_read_is_refused(model, name, text):
    with pytest.raises(InputError, match="looks like a date"):
        read_priors([model], {name: text})


@pytest.mark.parametrize(
    "date",
    ["2022-06-14", datetime.date(2022, 6, 14), np.datetime64("2022-06-14"), pd.Timedelta(days=4)],
)
def test_a_likelihood_takes_a_date(date):
    exact = stats.poisson.logpmf(CASES.cases, 0.5 + 20 * (CASES.time >= 4)).sum()
    assert FILTER.log_likelihood(onset=date) == pytest.approx(exact)


def test_a_likelihood_takes_the_dates_of_an_array():
    opens = pd.Series(pd.to_datetime(["2022-06-11", "2022-06-13"]), ["b", "a"])
    for dates in (opens, ["2022-06-13", "2022-06-11"]):
        assert FILTER.log_likelihood(opens=dates) == FILTER.log_likelihood(opens=[3, 1])


def test_a_model_draws_a_date():
    drawn = {"onset": {"initial": "uniform(2022-06-12, 2022-06-14)"}, "opens[town]": 0}
    model = gd.Model(calendar="2022-06-10", **SECTIONS | {"parameters": drawn, "events": {}})
    model = gd.Model(**model.to_dict() | {"definitions": {"day": "onset"}})
    days = gd.Ensemble(model, times=[1], replicates=50, seed=1, record=["day"]).run().derived
    assert 2 < days.min() < days.max() < 4
