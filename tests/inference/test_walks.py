"""The walk of parameters within a filter, which iterated filtering rests on."""

import numpy as np
import pandas as pd
import pytest
from master_equation import DATA, MODEL
from test_filter import CASES, RICH
from test_fit import still

import gillespie_dask as gd
from gillespie_dask.inference.estimators.maxima.box import read_box
from gillespie_dask.inference.likelihoods.filters import walking
from gillespie_dask.inference.likelihoods.lookup import as_likelihood
from gillespie_dask.inference.likelihoods.swarms import Swarm
from gillespie_dask.problem.state.walks import STAYS
from gillespie_dask.scheduling.threads import sparing

# It has each way in which a model can read a name that is tried.
READERS = gd.Model(
    axes={"age": ["young", "old"]},
    species={"X": "round(100 * share)", "Y": 5},
    parameters={
        "share": 0.3,
        "base": 1,
        "later": 2,
        "change": 2.5,
        "opens": 1.5,
        "cull": 3.5,
        "scale[age]": 1,
        "halved": 0.4,
        "unread": 1,
        "rate": "base * 2",
        "inflow": {"steps": {0: 1, "change": "later"}},
    },
    definitions={"loss": 0.1},
    reactions={
        "come": "0 -> X @ rate * inflow * (1 + (time >= opens))",
        "go": "X -> Y @ (loss + halved) * X",
    },
    events={"culling": {"at": "cull", "set": {"Y": 0, "halved": "halved / 2"}}},
    observations={"x": "poisson(scale[young] * X + 1)", "y": "poisson(scale[old] * Y + 1)"},
)
READ = pd.DataFrame({"time": range(1, 6), "x": [21, 16, 17, 15, 20], "y": [18, 25, 33, 4, 9]})
WALKING = {"base": (0.5, 2), "later": (1, 4), "change": (1, 4), "opens": (0, 3), "loss": (0, 1)}
STAYING = {"share": (0.1, 0.5), "Y": (0, 9), "cull": (3, 4), "halved": (0.1, 1), "unread": (-1, 1)}


def swarm_for(filters, bounds, size, variance=0.05, limit=10**6):
    box = read_box([filters.model], bounds, None)
    width = len(box.elements)
    positions = np.full((size, width), 0.5)
    return Swarm(box.sizes, box.scales(0), positions, np.full(width, variance), 7, limit)


def passed(filters, swarm, engine="compiled"):
    return as_likelihood(filters).walk(swarm, engine, lambda: None)


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one, other)


def test_only_names_that_matter_after_the_start_and_can_follow_take_steps():
    filters = gd.Filter(READERS, READ)
    swarm = swarm_for(filters, WALKING | {"scale": (0.5, 2)} | STAYING, 3)
    banks = walking._banks(as_likelihood(filters).spec, swarm, swarm.positions, "compiled")
    assert (walking._columns(banks, swarm) == STAYS).tolist() == [False] * 7 + [True] * 5


@pytest.mark.parametrize(
    "options", [{"method": "direct"}, {"method": "binomial", "dt": 0.25}], ids=str
)
def test_the_engines_agree(options):
    filters = gd.Filter(READERS, READ, seed=1, **options)
    swarm = swarm_for(filters, WALKING | {"scale[old]": (0.5, 2)} | STAYING, 20)
    by_numpy = passed(filters, swarm, "numpy")
    assert np.isfinite(by_numpy.log_likelihood)
    assert by_numpy.drifts.min() > 0
    assert_same(by_numpy, passed(filters, swarm))


@pytest.mark.parametrize("events", [{}, {"pins": {"at": "b", "set": {"X": 0}}}], ids=len)
def test_the_engines_keep_to_a_joint_limit_alike(events):
    """If `b` times an event, a particle cannot take it from another."""
    sections = {"parameters": {"a": 1, "b": 0}, "observations": {"y": "poisson(a - b)"}}
    filters = still({"time": [1, 2, 3], "y": [0, 1, 0]}, events=events, **sections)
    swarm = swarm_for(filters, {"a": (0, 3), "b": (0, 3)}, 100)
    by_numpy = passed(filters, swarm, "numpy")
    assert (np.diff(by_numpy.positions) < 0).all()
    assert_same(by_numpy, passed(filters, swarm))


@pytest.mark.slow
def test_the_engines_agree_with_queues_and_draws():
    filters = gd.Filter(RICH, CASES, seed=1)
    swarm = swarm_for(filters, {"k": (0.5, 2), "beta": (1, 2), "share": (0.01, 0.1)}, 12)
    assert_same(passed(filters, swarm, "numpy"), passed(filters, swarm))


def test_threads_change_nothing():
    filters = gd.Filter(MODEL, DATA, seed=1)
    swarm = swarm_for(filters, {"beta": (0.5, 8), "gamma": (0.1, 2)}, 600)
    with sparing(2):
        by_two = passed(filters, swarm)
    assert_same(by_two, passed(filters, swarm))


def test_a_swarm_that_stands_still_is_an_ordinary_filter():
    """So the formulas that stand in for steps and conditions mean what those do."""
    filters = gd.Filter(READERS, READ, particles=200, seed=1)
    swarm = swarm_for(filters, WALKING | STAYING, 200, variance=0)
    values = {name: row.item() for name, row in swarm.values(swarm.positions[:1]).items()}
    walked = [passed(filters, swarm._replace(id=n)).log_likelihood for n in range(20)]

    def errors(values):
        plain = [filters.log_likelihood(values, replicate=n) for n in range(20, 40)]
        error = np.hypot(np.std(walked), np.std(plain)) / np.sqrt(19)
        return abs(np.mean(walked) - np.mean(plain)) / error

    assert errors(values) < 4.5 < errors(values | {"change": 4})


def test_a_walk_is_weighed_as_by_the_kalman_filter():
    """`b` follows `a`, so it has to be worked out again after each step."""
    readings = np.array([0.3, -0.2, 0.5, 0.9, 0.4, 1.0, 0.2, 0.8])
    sections = {"parameters": {"a": 0, "b": "2 * a"}, "observations": {"y": "normal(b / 2, 1)"}}
    filters = still({"time": np.arange(1, 9), "y": readings}, **sections)
    swarm = swarm_for(filters, {"a": (-10, 10)}, 4000, variance=8 * 0.01 / 20**2)
    mean = variance = 0.0
    for reading in readings:
        variance += 0.01
        gain = variance / (variance + 1)
        mean += gain * (reading - mean)
        variance *= 1 - gain
    ends = [passed(filters, swarm._replace(id=n)).positions * 20 - 10 for n in range(12)]
    for found, exact in ((np.mean(ends, (1, 2)), mean), (np.var(ends, (1, 2)), variance)):
        assert abs(found.mean() - exact) < 4.5 * found.std(ddof=1) / np.sqrt(12) < 0.1 * exact
