"""Under binomial steps a gamma stay of whole shape is kept in stages, with a cohort's timing."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.distributions.samplers.stages import SHARES_SIZE, chance_of_tick, fill_shares

STEPS = {"method": "binomial", "dt": 0.5, "seed": 1}
WARD = gd.Model(
    species={"A": 0, "E": 0},
    parameters={"k": 3, "wait": 3, "mu": 0},
    reactions={
        "admit": "A -> E after 1",
        "leave": "E -> 0 after gamma(shape=k, mean=wait)",
        "die": "E -> 0 @ mu * E",
    },
    record=["E", "leave"],
)
OUTBREAK = gd.Model(
    species={"S": 900, "E": 30, "I": 10},
    parameters={"k": 2, "wait": {"steps": {0: 3, 2.5: 2}}},
    reactions={
        "infect": "S -> E @ S * I / 900",
        "onset": "E -> I after gamma(shape=k, mean=wait)",
        "recover": "I -> 0 after exponential(mean=3)",
        "die": "E -> 0 @ 0.1 * E",
    },
    events={
        "visit": {"at": [1, 3.2], "set": {"I": "I + 20"}},
        "trace": {"at": 4, "set": {"E": "floor(E / 2)"}},
    },
    observations={"cases": "negative_binomial(mean=onset + 1, size=5)"},
)
CASES = pd.DataFrame({"time": [2, 4, 6], "cases": [20, 60, 90]})


def chances_by_step(shape, mean, steps):
    """The chance that a stay ends nearest to each step of 0.5, from the first on."""
    ended = stats.gamma.cdf(0.5 * (np.arange(1, steps + 1) + 0.5), shape, scale=mean / shape)
    return np.diff(ended, prepend=0)


def agrees(found, total, chances):
    error = np.sqrt(total * chances * (1 - chances))
    return (abs(found - total * chances) <= 4.5 * error + 0.01).all()


@pytest.mark.parametrize(("shape", "mean"), [(1, 2), (2, 0.3), (3, 5), (7, 1), (32, 400)])
def test_the_stages_give_just_the_distribution_of_the_nearest_step(shape, mean):
    shares = np.zeros(SHARES_SIZE)
    fill_shares(shares, shape, mean, 0.5)
    shares = np.append(shares[:shape], 1)
    entering = shares * np.append(1, np.cumprod(1 - shares[:-1]))
    steps = np.arange(1, 2001)
    tick = chance_of_tick(shape, mean, 0.5)
    found = entering[0] * (steps == 1)
    for stage in range(1, shape + 1):
        found += entering[stage] * stats.nbinom.pmf(steps - stage, stage, tick)
    np.testing.assert_allclose(found, chances_by_step(shape, mean, 2000), atol=1e-13)


@pytest.mark.parametrize(("start", "first_step"), [("E", 0), ("A", 2)])
@pytest.mark.parametrize("people", [20, 10**7])
def test_stays_of_each_swept_shape_end_at_the_nearest_step(start, first_step, people):
    shapes = [1, 2.5, 3, 8]
    times = 0.5 * np.arange(first_step + 1, first_step + 13)
    options = {"initial": {start: people}, "sweep": {"k": shapes}, "replicates": 200, **STEPS}
    ds = gd.Ensemble(WARD, times=times, **options).run()
    for shape in shapes:
        left = ds.gillespie["leave"].sel(k=shape).sum("replicate").values
        assert agrees(left, 200 * people, chances_by_step(shape, 3, 12))
        assert not agrees(left, 200 * people, chances_by_step(shape, 3.6, 12))


def test_those_in_stages_keep_their_stays_when_the_mean_changes():
    wait = {"steps": {0: 3, 0.75: 1}}
    options = {"initial": {"E": 10**6, "A": 10**6}, "parameters": {"wait": wait}, **STEPS}
    ds = gd.Ensemble(WARD, times=0.5 * np.arange(1, 9), replicates=1, **options).run()
    chances = chances_by_step(3, 3, 8) + np.append([0, 0], chances_by_step(3, 1, 6))
    assert agrees(ds.gillespie["leave"].values[0], 2 * 10**6, chances / 2)


def test_other_exits_take_from_every_stage_alike():
    options = {"initial": {"E": 10**6}, "parameters": {"mu": 0.3}, **STEPS}
    ds = gd.Ensemble(WARD, times=0.5 * np.arange(1, 13), replicates=4, **options).run()
    chances = chances_by_step(3, 3, 12) * np.exp(-0.3 * 0.5 * np.arange(1, 13))
    assert agrees(ds.gillespie["leave"].sum("replicate").values, 4 * 10**6, chances)


def test_a_run_goes_on_from_its_stages():
    first = gd.Ensemble(WARD, times=[1], initial={"E": 10**6}, replicates=4, **STEPS).run()
    later = gd.Ensemble(WARD, start=first.gillespie.states(), times=0.5 * np.arange(3, 13), seed=1)
    left = later.run().gillespie["leave"].sum("replicate").values
    assert agrees(left, 4 * 10**6, chances_by_step(3, 3, 12)[2:])


def test_both_engines_step_and_hand_over_stages_alike():
    options = {"times": [2, 3.5, 6], "sweep": {"k": [1, 2.5, 4]}, "replicates": 3, **STEPS}
    ensemble = gd.Ensemble(OUTBREAK, **options)
    compiled, in_numpy = (ensemble.run(engine=name) for name in ("compiled", "numpy"))
    xr.testing.assert_equal(compiled, in_numpy)
    xr.testing.assert_equal(compiled.gillespie.states(), in_numpy.gillespie.states())


def test_a_filter_keeps_stages_between_its_times_and_hands_over_cohorts():
    filters = gd.Filter(OUTBREAK, CASES, particles=12, **STEPS)
    compiled, in_numpy = (filters.run(engine=name) for name in ("compiled", "numpy"))
    np.testing.assert_allclose(compiled.log_likelihood, in_numpy.log_likelihood, rtol=1e-12)
    states = compiled.gillespie.states()
    pending = states.gillespie.pending()
    assert (pending.xs("onset from E", level="delayed") > 6).all()
    staying = pending.xs("onset from E `how many`", level="delayed").sum()
    assert staying == states.counts.sel(species="E").sum()
