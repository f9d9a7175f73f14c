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
from gillespie_dask.engines.compiled.methods.binomial.firing import chances
from gillespie_dask.engines.compiled.methods.binomial.firing.quantiles import NONE_FIRE, draw_column
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, Rough, Sheet
from gillespie_dask.errors import CountOverflowError
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import export, load
from gillespie_dask.typedefs import Floats

LANES = 100


class QuantileCases(Struct):
    size: int
    turn: int
    present: Floats
    earlier: Floats  # the rate of the channel before, in a step of length 1
    rates: Floats
    trials: Floats
    shares: Floats
    means: Floats
    uniforms: Floats
    fired: Floats
    exact: Floats


@export
def _draw_cases(cases: QuantileCases, crowd: Crowd) -> int:
    cells = crowd.cells
    sheet = crowd.sheet
    for first in range(0, cases.size, LANES):
        for n in range(LANES):
            cells[columns.LENGTH + n] = 1.0
            cells[columns.TOTAL + n] = cases.earlier[first + n] + cases.rates[first + n]
            sheet.values[n] = cases.present[first + n]
            sheet.rates[n] = cases.earlier[first + n]
            crowd.rough.uniforms[n] = int(cases.uniforms[first + n] * 2.0**31)
        chances.scale_rates(crowd, 0)
        chances.claim_shares(crowd, chances.FIRST, 0, 0)
        for n in range(LANES):
            sheet.values[n] = cases.trials[first + n]
            sheet.rates[n] = cases.rates[first + n]
        chances.claim_shares(crowd, cases.turn, 0, 0)
        unsure = draw_column(crowd, cases.turn, 0)
        for n in range(LANES):
            case = first + n
            cases.fired[case] = 0.0 if unsure == NONE_FIRE else cells[columns.FIRED + n]
            cases.exact[case] = quantile(
                cases.trials[case], cases.shares[case], cases.means[case], cases.uniforms[case]
            )
        for place in range(unsure):
            cases.fired[first + crowd.rough.unsure[place]] = np.nan
    return 0


def drawn(turn, **arrays):
    """Return the rough quantiles, which are NaN where they are unsure, and the exact ones."""
    fired, exact = np.zeros((2, len(arrays["means"])))
    most = columns.MOST_LANES
    crowd = Crowd(
        count=LANES,
        cells=np.zeros(columns.CELLS),
        sheet=Sheet(values=np.zeros(most), rates=np.zeros(most)),
        rough=Rough(
            uniforms=np.zeros(most, np.int32),
            cells=np.zeros(columns.ROUGH_CELLS, np.float32),
            unsure=np.zeros(most, np.int64),
        ),
    )
    cases = QuantileCases(size=len(fired), turn=turn, fired=fired, exact=exact, **arrays)
    load(_draw_cases).bind(cases, crowd)()
    return fired, exact


def near_steps(turn, size, least_mean, most_mean, seed=1):
    """Return a channel's arguments, with uniforms just beside a step of its distribution."""
    rng = np.random.default_rng(seed)
    rates = np.exp(rng.uniform(np.log(least_mean), np.log(most_mean), size))
    exposures = rng.permuted([2 * rng.random(size), 10 ** rng.uniform(-6, 0, size)], axis=0)[0]
    earlier = rates * 10 ** rng.uniform(-2, 2, size) * (turn == chances.LATER)
    total = earlier + rates
    present = np.ceil(total / exposures)
    scale = -np.expm1(-total / present) / total
    trials = present - rng.binomial(present.astype(int), earlier * scale)
    shares = rates * scale / (1 - earlier * scale)
    means = trials * shares
    law = stats.binom(trials, shares)
    if turn == chances.BIRTH:
        trials, shares, means, law = trials + np.inf, 0 * shares, rates, stats.poisson(rates)
    counts = np.floor(means + np.sqrt(means * (1 - shares)) * rng.normal(0, 1.5, size))
    offsets = rng.choice([-1, 1], size) * 10 ** rng.uniform(-8, -1, size)
    uniforms = (law.cdf(counts.clip(0, trials)) + offsets).clip(2.0**-53, 1 - 2.0**-53)
    channel = {"present": present, "earlier": earlier, "rates": rates}
    return channel | {"trials": trials, "shares": shares, "means": means, "uniforms": uniforms}


@pytest.mark.parametrize("turn", [chances.BIRTH, chances.FIRST, chances.LATER])
@pytest.mark.parametrize("means", [(1e-7, 0.1), (0.1, 10), (5, 60), (1, 1e4), (1e4, 1e7)])
def test_rough_quantiles_are_kept_only_where_they_are_right(turn, means):
    rough, exact = drawn(turn, **near_steps(turn, 100 * LANES, *means))
    is_sure = ~np.isnan(rough)
    np.testing.assert_array_equal(rough[is_sure], exact[is_sure])
    assert is_sure.mean() > 0.1


def test_a_species_with_thousands_of_reactions_has_the_same_paths_in_any_shards():
    """Single precision would lose count of their chances. Two paths alone are drawn exactly."""
    model = gd.Model(
        axes={"to": 4000},
        species={"A": 10**7, "B[to]": 0},
        reactions={"go[to]": "A -> B[to] @ 1.1 / 4000 * A"},
    )
    ensemble = gd.Ensemble(model, times=[1], replicates=32, method="binomial", dt=1, seed=1)
    xr.testing.assert_equal(ensemble.run(workers=1), ensemble.run(workers=1, shard_size=2))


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
