"""`blocks=`: filters that resample coupled labels one by one."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from master_equation import exact_filter
from test_panels import BETAS, PANEL_DATA, changed, errors

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError, StoreError

# The homes are coupled in form, but by so little that the exact answer is that of separate ones.
BARELY = changed(
    definitions={"all": "sum(I)"},
    reactions={"visit[home]": "S[home] -> I[home] @ 1e-12 * all * S[home]"},
)


@pytest.mark.slow
def test_blocks_lose_nothing_where_the_coupling_is_negligible():
    options = {"particles": 500, "replicates": 25, "seed": 1, "record": ["I", "all"]}
    ds = gd.Filter(BARELY, PANEL_DATA, blocks="home", **options).run()
    exact = [exact_filter(beta) for beta in BETAS]
    for home, (log_likelihood, means) in zip("abc", exact, strict=True):
        assert errors(np.exp(ds.block_log_likelihood.sel(home=home)), np.exp(log_likelihood)) < 4.5
        assert errors(ds.filtered_mean.sel(name=f"I[{home}]", time=5), means[4]) < 4.5
    assert errors(ds.filtered_mean.sel(name="all", time=5), sum(m[4] for _, m in exact)) < 4.5
    np.testing.assert_allclose(ds.block_log_likelihood.sum("home"), ds.log_likelihood)
    np.testing.assert_allclose(ds.block_log_likelihood_terms.sum("home"), ds.log_likelihood_terms)
    total = ds.gillespie.filtered("I", total="home")["quantiles"].squeeze("name")
    np.testing.assert_array_equal(total, ds.filtered_quantiles.sel(name="all").mean("replicate"))
    joint = gd.Filter(BARELY, PANEL_DATA, **options).run()
    assert "block_log_likelihood" not in joint
    assert (
        ds.effective_sample_size.min("time").mean()
        > 2 * joint.effective_sample_size.min("time").mean()
    )


def test_blocks_are_called_approximate_in_a_store_and_in_what_follows(tmp_path):
    label = "approximate, blocks = home"
    filters = gd.Filter(
        BARELY, PANEL_DATA, blocks="home", particles=200, seed=1, record=["I", "all"]
    )
    assert label in repr(filters)
    BARELY.save(tmp_path / "model.yaml")
    PANEL_DATA.to_csv(tmp_path / "data.csv", index=False)
    files = [str(tmp_path / name) for name in ("model.yaml", "data.csv", "out.zarr")]
    options = ["--blocks", "home", "--particles", "200", "--seed", "1", "--record", "I,all"]
    result = CliRunner().invoke(main, ["filter", *files, *options])
    assert result.exit_code == 0, result.output
    ds = gd.open(files[2])
    assert ds.log_likelihood.values.item() == filters.log_likelihood()
    assert label in repr(ds.gillespie)
    assert label in repr(gd.status(files[2]))
    assert gd.verify(files[2]).ok
    with pytest.raises(StoreError, match="blocks: home in the store, none here"):
        gd.Filter(BARELY, PANEL_DATA, particles=200, seed=1, record=["I", "all"]).run(files[2])
    forecast = gd.Ensemble(BARELY, start=ds.gillespie.states(), times=[7])
    assert "after a filter by block (approximate)" in repr(forecast)


def test_a_coupled_filter_that_collapses_suggests_blocks():
    data = PANEL_DATA.assign(**{f"ill[{home}]": [12, 0, 0, 9, 0, 0] for home in "abc"})
    with pytest.warns(UserWarning, match="blocks='home' resamples them one by one"):
        gd.Filter(BARELY, data, particles=100, seed=1, record=["I", "all"]).run()


def test_what_no_block_can_hold_is_refused():
    model = changed(observations={"all": "poisson(sum(I) + 1)"})
    with pytest.raises(InputError, match="all reads the labels of home but has none"):
        gd.Filter(model, PANEL_DATA.assign(all=3), blocks="home")


# It has all that a block can carry: stays, delays, tallies, noise and an event's condition.
TOWNS = gd.Model(
    axes={"town": ["x", "y", "z"]},
    species={"S[town]": 60, "E[town]": 0, "I[town]": "2 + poisson(1)"},
    parameters={"noise[town]": 1, "care[town]": 1, "weather": 1},
    reactions={
        "infect[town]": "S[town] -> E[town] @ weather * care[town] * noise[town] * S[town] "
        "* (I[town] + 0.1 * sum(I)) / 60",
        "onset[town]": "E[town] -> I[town] @ 2 * E[town] after 0.7",
        "recover[town]": "I[town] -> 0 after gamma(shape=2, mean=2)",
    },
    events={
        "daily": {
            "every": 1,
            "set": {"noise[town]": "uniform(0.5, 1.5)", "weather": "uniform(0.9, 1.1)"},
        },
        "react[town]": {"when": "I[town] > 5", "after": 1.2, "set": {"care[town]": 0.5}},
    },
    observations={"cases[town]": {"law": "poisson(infect[town] + 0.1)", "over": 2}},
)
CASES = pd.DataFrame(
    {"time": [2, 3, 4], "cases[x]": [6, 7, 9], "cases[y]": [3, None, "<5"], "cases[z]": [9, 12, 14]}
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [{"method": "direct"}, {"method": "binomial", "dt": 0.25}], ids=str
)
def test_the_engines_agree_and_each_block_keeps_what_it_has_pending(method):
    record = ["I", "infect", "care", "weather"]
    filters = gd.Filter(TOWNS, CASES, blocks="town", particles=60, seed=2, record=record, **method)
    ds = filters.run()
    xr.testing.assert_allclose(ds, filters.run(engine="numpy"))
    states = ds.gillespie.states()
    for town in "xyz":
        stays = states.pending_length.sel(delayed=f"recover[{town}] from I[{town}]")
        if "dt" not in method:  # steps keep one entry for all who are due together
            np.testing.assert_array_equal(stays, states.counts.sel(species=f"I[{town}]"))
    later = gd.Ensemble(TOWNS, start=states, times=[200], record=["E", "I"]).run()
    assert (later.counts == 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rejection", "nodes", "tau"])
def test_every_method_takes_blocks(method):
    options = {"particles": 200, "replicates": 20, "seed": 3, "method": method}
    ds = gd.Filter(BARELY, PANEL_DATA, blocks="home", record=[], **options).run()
    exact = sum(exact_filter(beta)[0] for beta in BETAS)
    assert errors(np.exp(ds.log_likelihood - exact), 1) < 4.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [{"method": "direct"}, {"method": "binomial", "dt": 0.25}], ids=str
)
def test_blocks_carry_stays_and_tallies_as_separate_filters_do(method):
    sections = TOWNS.to_dict()
    del sections["events"]["daily"]["set"]["weather"]
    rate = sections["reactions"]["infect[town]"]
    means = []
    for visits in ("1e-12 * sum(I)", "0"):
        sections["reactions"]["infect[town]"] = rate.replace("0.1 * sum(I)", visits)
        options = {"particles": 200, "replicates": 30, "seed": 4, "record": ["I"]} | method
        ds = gd.Filter(gd.Model(**sections), CASES, blocks="town", **options).run()
        assert ("blocks" in ds.attrs) == (visits != "0")
        last = ds.filtered_mean.sel(time=4).to_numpy()
        means.append(np.hstack([last, ds.block_log_likelihood]))
    for gaps in (means[0] - means[1]).T:
        assert errors(gaps, 0) < 4.5
