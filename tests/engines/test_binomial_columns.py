"""Binomial steps in columns give the very draws and paths of the plain definition."""

import numpy as np
import pandas as pd
import plain_models as plain
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.distributions.samplers.quantiles import quantile
from gillespie_dask.engines.compiled import sampling  # noqa: F401, as it compiles `quantile`
from gillespie_dask.engines.compiled.codegen import binomial_steps
from gillespie_dask.engines.compiled.methods.binomial import columns
from gillespie_dask.engines.compiled.methods.binomial.quantiles import draw_column
from gillespie_dask.errors import CountOverflowError
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import export, load
from gillespie_dask.typedefs import Floats


class QuantileCases(Struct):
    size: int
    lanes: int
    trials: Floats
    shares: Floats
    means: Floats
    uniforms: Floats
    fired: Floats
    exact: Floats
    cells: Floats


@export
def _draw_cases(cases: QuantileCases) -> int:
    cells = cases.cells
    for first in range(0, cases.size, cases.lanes):
        for lane in range(cases.lanes):
            cells[columns.SHARE + lane] = cases.shares[first + lane]
            cells[columns.MEAN + lane] = cases.means[first + lane]
            cells[columns.UNIFORM + lane] = cases.uniforms[first + lane]
        draw_column(cells, cases.lanes)
        for lane in range(cases.lanes):
            case = first + lane
            cases.fired[case] = cells[columns.FIRED + lane]
            cases.exact[case] = quantile(
                cases.trials[case], cases.shares[case], cases.means[case], cases.uniforms[case]
            )
    return 0


def drawn(**arrays):
    """Return the rough quantiles, and the exact ones."""
    fired, exact = np.zeros((2, len(arrays["means"])))
    arrays |= {"fired": fired, "exact": exact, "cells": np.zeros(columns.CELLS)}
    load(_draw_cases).bind(QuantileCases(size=len(fired), lanes=50, **arrays))()
    return fired, exact


def near_steps(size, least_mean, most_mean, seed=1):
    """Return arguments whose uniforms lie just beside a step of the distribution function."""
    rng = np.random.default_rng(seed)
    means = np.exp(rng.uniform(np.log(least_mean), np.log(most_mean), size))
    shares = np.where(rng.random(size) < 0.5, rng.random(size), 10 ** rng.uniform(-6, 0, size))
    trials = np.ceil(means / shares)
    shares = means / trials
    means = trials * shares
    law = stats.binom(trials, shares)
    counts = np.floor(means + law.std() * rng.normal(0, 1.5, size)).clip(0, trials)
    steps = law.cdf(counts)
    is_poisson = rng.random(size) < 0.2
    steps[is_poisson] = stats.poisson.cdf(counts[is_poisson], means[is_poisson])
    trials[is_poisson] = np.inf
    shares[is_poisson] = 0
    offsets = rng.choice([-1, 1], size) * 10 ** rng.uniform(-8, -1, size)
    uniforms = (steps + offsets).clip(2.0**-53, 1 - 2.0**-53)
    return {"trials": trials, "shares": shares, "means": means, "uniforms": uniforms}


@pytest.mark.parametrize("means", [(1e-7, 0.1), (0.1, 10), (5, 40), (1, 1e4), (1e4, 1e9)])
def test_rough_quantiles_are_kept_only_where_they_are_right(means):
    rough, exact = drawn(**near_steps(50 * 400, *means))
    is_sure = ~np.isnan(rough)
    np.testing.assert_array_equal(rough[is_sure], exact[is_sure])
    assert is_sure.mean() > 0.1


def test_the_near_chance_of_leaving(monkeypatch):
    monkeypatch.setattr(columns, "fused", lambda a, b, c: a * b + c)
    exposures = np.geomspace(1e-12, columns._MOST_EXPOSURE, 500)
    numerators, denominators = columns._near_leaving_chance(exposures)
    np.testing.assert_allclose(numerators / denominators, -np.expm1(-exposures), rtol=1e-10)


# Paths die out at different times, one rate reads the time, and a condition cuts some steps.
OUTBREAK = gd.Model(
    species={"S": 400, "I": 2, "R": 0},
    parameters={"beta": 0.9, "noise": 1},
    definitions={"N": "S + I + R", "force": "noise * beta * (0.5 if time % 5 > 3.1 else 1) / N"},
    reactions={
        "infect": "S -> I @ force * (1 + sin(time) / 4) * S * I ^ 0.95",
        "recover": "I -> R @ 0.5 * I",
        "die": "I -> 0 @ I ^ 2 / 900",
    },
    events={
        "shake": {
            "every": 2.5,
            "set": {"noise": "gamma(shape=5, mean=1)", "S": "S + poisson(R / 9) if R > 3 else S"},
        }
    },
)


def test_paths_that_enter_and_leave_the_columns_are_those_of_the_numpy_engine():
    options = {
        "times": [1, 6, 14],
        "record": ["S", "I", "recover"],
        "method": "binomial",
        "dt": 0.25,
    }
    ensemble = gd.Ensemble(OUTBREAK, sweep={"beta": [0.6, 2]}, replicates=150, seed=1, **options)
    compiled = ensemble.run(engine="compiled", workers=1)
    xr.testing.assert_identical(compiled, ensemble.run(engine="numpy", workers=1))
    assert 0.1 < (compiled.gillespie["I"].sel(time=6) == 0).mean() < 0.9


def test_particles_that_begin_alike_give_the_likelihood_of_the_numpy_engine():
    model = gd.Model(**OUTBREAK.to_dict(), observations={"seen": "poisson(recover / 2 + 1)"})
    data = pd.DataFrame({"time": [2, 4, 6, 8, 10], "seen": [2, 3, 4, 9, 8]})
    filters = gd.Filter(model, data, particles=80, method="binomial", dt=0.25, seed=1)
    compiled, plain = (filters.run(engine=name, workers=1) for name in ("compiled", "numpy"))
    xr.testing.assert_allclose(compiled, plain, rtol=1e-12)


TIMED_EVENTS = [
    *(event for event in plain.EVENTS + plain.DRAWN_EVENTS if "when" not in event),
    {"every": 0.25, "set": {"k": "uniform(1, 2)", "C": "poisson(k) if A else C"}},
    {"every": 0.5, "first": 0, "set": {"boost": "boost + time / 9"}},
]


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(plain.FACTORS + plain.TIME_FACTORS), min_size=2, max_size=2),
    st.lists(st.sampled_from(TIMED_EVENTS), max_size=2),
    st.sampled_from([0.1, 0.25]),
)
def test_the_engines_agree_in_long_streaks(factors, events, dt):
    """No rate is a flow and nothing watches the counts, which would end every streak at once."""
    model = gd.Model(
        species={"A": 9, "B": 3, "C": 5, "D": 300, "E": 0},
        parameters={"k": 1.5, "boost": 2},
        definitions={"total": "A + B + C"},
        reactions={
            "first": "A -> B @ k * A",
            "second": "B -> C @ B / 2",
            "drain": f"D -> 0 @ D * ({factors[0]}) / 9",
            "make": f"0 -> E @ {factors[1]}",
        },
        events={f"e{number}": event for number, event in enumerate(events)},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binomial_steps, "_MOST_LINES", 0)  # which spares compiling each model
        ensemble = gd.Ensemble(model, times=[1, 3], replicates=6, seed=1, method="binomial", dt=dt)
        xr.testing.assert_identical(ensemble.run(engine="compiled"), ensemble.run(engine="numpy"))


def test_a_rate_that_needs_care_in_the_middle_of_a_streak():
    """Where A is 3, rounding makes the second rate negative."""
    model = gd.Model(
        species={"A": 6, "B": 0},
        reactions={"lose": "A -> 0 @ A / 2", "make": "0 -> B @ (0.3 - 0.1 * A) * (3.5 - A)"},
    )
    ensemble = gd.Ensemble(model, times=[8], replicates=40, seed=1, method="binomial", dt=0.25)
    xr.testing.assert_identical(ensemble.run(engine="compiled"), ensemble.run(engine="numpy"))


@pytest.mark.parametrize("reaction", ["A -> 2 A @ A", "0 -> A @ 10 ^ (9 * time)"])
def test_an_overflow_in_a_streak_is_reported_at_its_time(reaction):
    model = gd.Model(species={"A": 10**14}, reactions={"grow": reaction})
    ensemble = gd.Ensemble(model, times=[50], replicates=1, seed=1, method="binomial", dt=0.5)
    messages = []
    for engine in ("numpy", "compiled"):
        with pytest.raises(CountOverflowError) as caught:
            ensemble.run(engine=engine)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
