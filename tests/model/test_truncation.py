"""Truncated distributions are right however far out their limits lie, in both engines."""

import ctypes
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import gillespie_dask as gd
from gillespie_dask.distributions import sampling as reference
from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.distributions.table import DISTRIBUTIONS, TRUNCATED
from gillespie_dask.engines.compiled import sampling as compiled

INF = math.inf
STREAMS = first_streams(np.random.SeedSequence(5), np.arange(20_000, dtype="u8"), 0)
# The arguments with the limits, and then a value below which all but 1e-12 of it lies.
CASES = [
    ("normal", (1, 0.5, 0, INF), 6),
    ("normal", (0, 1, 50, INF), 50.7),
    ("normal", (3, 2, -997.1, -997), -997),
    ("normal", (0, 1, 3, 3 + 1e-9), 3 + 1e-9),
    ("lognormal", (0, 0.1, 1e3, INF), 1050),
    ("lognormal", (1, 2, -INF, 0.5), 0.5),
    ("exponential", (2, 5000, 5003), 5003),
    ("exponential", (1, -INF, 1e-20), 1e-20),
    ("gamma", (3, 5, 2, 4), 4),
    ("gamma", (0.3, 1, 4000, INF), 4110),
    ("gamma", (500, 1, 0.045, 0.05), 0.05),
    ("gamma", (500, 1, 1.02, 1.05), 1.05),
    ("weibull", (2, 3, 120, INF), 121.3),
    ("weibull", (0.7, 1, 0.1, 0.3), 0.3),
    ("beta", (2, 3, 0.4, 0.5), 0.5),
    ("beta", (2.5, 900, 0.7, INF), 0.712),
    ("beta", (800, 0.5, 0.18, 0.2), 0.2),
]


@pytest.mark.parametrize(("name", "arguments", "end"), CASES, ids=str)
def test_draws_density_and_mean_are_those_of_the_rescaled_whole(name, arguments, end):
    row = DISTRIBUTIONS[TRUNCATED[name]]
    arguments = tuple(map(float, arguments))
    law, *in_scipy = row.in_scipy(*arguments)
    start = max(arguments[-2], 1e-30 if name != "normal" else -INF)
    grid = np.linspace(start, end, 20_001)
    logs = getattr(stats, law).logpdf(grid, *in_scipy)
    heights = np.exp(logs - logs.max())
    cumulative = integrate.cumulative_simpson(heights, x=grid - start, initial=0)
    heights /= cumulative[-1]

    found = [row.log_density(x, *arguments) for x in grid[1000::3000]]
    np.testing.assert_allclose(found, np.log(heights[1000::3000]), atol=2e-5)
    offset = integrate.simpson((grid - start) * heights, x=grid - start)
    assert row.mean(*arguments) - start == pytest.approx(offset, rel=1e-4)

    draws = compiled.draw_many(TRUNCATED[name], arguments, STREAMS.copy())
    assert arguments[-2] <= draws.min() <= draws.max() <= arguments[-1]
    shares = np.interp(draws, grid, cumulative / cumulative[-1])
    assert stats.kstest(shares, "uniform").pvalue > 1e-4
    assert stats.kstest(shares**1.1, "uniform").pvalue < 1e-6
    in_python = reference.draw_many(TRUNCATED[name], arguments, STREAMS[:30].copy())
    np.testing.assert_array_equal(in_python, draws[:30])


@pytest.mark.slow
@pytest.mark.parametrize("name", TRUNCATED.values())
def test_the_engines_agree_at_the_extremes(name):
    row = DISTRIBUTIONS[name]
    count = len(row.arguments)
    extremes = [math.nan, -INF, -1.0, 0.0, 5e-324, 1e-300, 0.4, 1.0, 50.0, 1e12, 1e300, INF]
    rows = np.array([*itertools.product(extremes, repeat=count)])
    streams = np.resize(STREAMS, (len(rows), 4))
    after = streams.copy()
    draws = reference.draw_many(name, rows.T, after)
    np.testing.assert_array_equal(compiled.draw_many(name, rows.T, streams.copy()), draws)
    is_invalid = np.isnan(draws)
    np.testing.assert_array_equal(after[is_invalid], streams[is_invalid])
    assert ((rows[:, -2] <= draws) & (draws <= rows[:, -1]))[~is_invalid].all()
    density = ctypes.CFUNCTYPE(*[ctypes.c_double] * (count + 2))(compiled.density_address(name))
    found = [row.log_density(0.7, *arguments) for arguments in rows.tolist()]
    np.testing.assert_array_equal([density(0.7, *arguments) for arguments in rows], found)
    np.testing.assert_array_equal(np.isnan(found), is_invalid)


MODEL = gd.Model(
    species={"A": "round(normal(0, 1, low=20, high=21))", "B": 0},
    parameters={"k": {"initial": "loguniform(0.1, 10)"}, "noise": 1},
    reactions={"turn": "A -> B @ k * noise * A after normal(0, 1, low=0.5, high=0.6)"},
    events={"shake": {"every": 0.25, "set": {"noise": "normal(1, 5, low=0.9, high=1.1)"}}},
    observations={"level": "normal(B, 3, low=0, high=30)"},
)


@pytest.mark.slow
def test_a_model_draws_within_the_limits_in_both_engines_and_from_its_store(tmp_path):
    record = ["A", "B", "k", "noise", "level"]
    ensemble = gd.Ensemble(MODEL, times=[0, 0.49, 2], replicates=8, seed=1, record=record)
    ds = ensemble.run(tmp_path / "run.zarr")
    assert ensemble.run(engine="numpy").equals(ds.compute())
    assert gd.verify(tmp_path / "run.zarr").faults == ()
    for name, low, high in ("k", 0.1, 10), ("noise", 0.9, 1.1), ("level", 0, 30):
        assert low < ds.gillespie[name].min() < ds.gillespie[name].max() < high
    assert (ds.gillespie["A"].sel(time=0) == 20).all()
    assert not ds.gillespie["B"].sel(time=0.49).any()
    assert MODEL.parameters["k"] == pytest.approx(9.9 / math.log(100))


def test_noise_at_every_binomial_step_can_be_truncated():
    model = gd.Model(
        axes={"town": 3},
        species={"A[town]": 50},
        parameters={"noise[town]": 1},
        reactions={"go[town]": "A[town] -> @ noise[town] * A[town]"},
        events={"shake": {"every": 0.25, "set": {"noise[town]": "normal(1, 5, low=0.5, high=2)"}}},
    )
    options = {"method": "binomial", "dt": 0.25, "record": ["A", "noise"]}
    ensemble = gd.Ensemble(model, times=[2], replicates=20, seed=1, **options)
    assert ensemble.run(engine="numpy").equals(ensemble.run())


def test_an_observation_is_weighed_by_its_truncated_density():
    model = gd.Model(species={"A": 1}, observations={"y": "normal(A, 2, low=0, high=4)"})
    filters = gd.Filter(model, pd.DataFrame({"time": [1], "y": [3.0]}), particles=2)
    assert filters.log_likelihood() == pytest.approx(stats.truncnorm.logpdf(3, -0.5, 1.5, 1, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("poisson(3, low=1)", "only a continuous distribution"),
        ("normal(0, 1, 0)", "an extra argument"),
        ("normal(0, 1, low=0, low=1)", "twice"),
        ("truncated_normal(0, 1, 0, 1)", "unknown function"),
        ("normal(0, 1, low=2, high=1)", r"normal\(mean=0, sd=1, low=2, high=1\), which needs"),
        ("beta(1, 1, low=2)", "some of its values between"),
        ("loguniform(0, 1)", "0 < low"),
    ],
)
def test_wrong_limits_are_refused(text, message):
    sections = {"species": {"A": 0}, "parameters": {"k": {"initial": text}}}
    with pytest.raises(gd.Error, match=message):
        gd.Ensemble(gd.Model(**sections), times=[1], replicates=1, record=["k"]).run()
