"""Dates outside the years 1678 to 2262, which are all that pandas 2 holds by default."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

HERE = {"engine": "numpy", "workers": 1}


@pytest.fixture(params=[1348, 1666, 2021, 2500])
def year(request):
    return request.param


def plague(year, **parameters):
    return gd.Model(
        calendar=f"{year}-09-01",
        species={"I": 20},
        parameters={"rate": 0.1} | parameters,
        definitions={"level": "rate"},
        reactions={"death": "I -> 0 @ rate * I"},
        observations={"burials": "poisson(death + 1)"},
    )


def log_likelihood(year, data):
    result = gd.Filter(plague(year), data, particles=5, seed=1).run(**HERE)
    return result.log_likelihood.item()


SPELLINGS = {
    "ISO": lambda year, day: f"{year}-09-{day}",
    "day first": lambda year, day: f"{day}/09/{year}",
    "in words": lambda year, day: f"{day} Sep {year}",
    "date": lambda year, day: datetime.date(year, 9, day),
    "NumPy": lambda year, day: np.datetime64(f"{year}-09-{day}", "s"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dated_data_gives_the_likelihood_of_its_days(year, spelling):
    dates = np.array([SPELLINGS[spelling](year, day) for day in (14, 27)])
    dated = pd.DataFrame({"date": dates, "burials": [14, 5]})
    in_days = pd.DataFrame({"time": [13, 26], "burials": [14, 5]})
    assert log_likelihood(year, dated) == log_likelihood(year, in_days)


def test_a_models_table_has_them(year, tmp_path):
    table = tmp_path / "rate.csv"
    table.write_text(f"date,rate\n{year}-09-01,0.1\n{year}-09-03,0.2\n", encoding="utf-8")
    model = plague(year, rate={"table": table, "time": "date", "beyond": "hold"})
    ensemble = gd.Ensemble(model, times=[1, f"{year}-09-04"], replicates=1, record=["level"])
    assert ensemble.run(**HERE).gillespie["level"].values.tolist() == [[0.1, 0.2]]


def test_results_keep_them(year, tmp_path):
    dates = np.array([f"{year}-09-02", f"{year}-09-04"], "datetime64[us]")
    ensemble = gd.Ensemble(plague(year), times=dates, replicates=3, seed=1)
    result = ensemble.run(tmp_path / "store", **HERE)
    for dated in (result, result.gillespie.summary(), result.gillespie.extinction("I")):
        np.testing.assert_array_equal(dated["date"], dates)
    chosen = result.gillespie.distribution("I", time=f"{year}-09-04")
    xr.testing.assert_equal(chosen, result.gillespie.distribution("I", time=3))
    result.gillespie.plot("I").canvas.draw()
    shown = CliRunner().invoke(main, ["summary", str(tmp_path / "store"), "--output", "-"])
    assert f"{year}-09-04" in shown.output
    path = gd.replay(tmp_path / "store", replicate=0, engine="numpy")
    assert str(path.events["date"].iloc[0]).startswith(f"{year}-09")


@pytest.mark.filterwarnings("ignore:Unable to decode time axis")  # xarray then uses cftime
@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_saved_results_and_states_keep_them(year, engine, tmp_path):
    def saved(dataset):
        dataset.to_netcdf(tmp_path / "copy.nc", engine=engine)
        return xr.load_dataset(tmp_path / "copy.nc")

    def continued(states):
        later = gd.Ensemble(plague(year), start=states, times=[f"{year}-09-09"], seed=2)
        return later.run(**HERE).counts

    result = gd.Ensemble(plague(year), times=[1, 3], replicates=3, seed=1).run(**HERE)
    chosen = saved(result).gillespie.distribution("I", time=f"{year}-09-04")
    xr.testing.assert_equal(chosen, result.gillespie.distribution("I", time=3))
    states = result.gillespie.states()
    xr.testing.assert_equal(continued(saved(states)), continued(states))
