"""The exact engines against the master equation, on random small networks."""

import numpy as np
import pytest
from hypothesis import Phase, given, reject, settings
from hypothesis import strategies as st
from plain_models import BURSTS, DRAWN_EVENTS, EVENTS, FACTORS, SPECIES, TIME_FACTORS, models
from scipy import stats
from ways import WAYS

import gillespie_dask as gd
from gillespie_dask.engines.independence import has_smooth_rates
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.errors import TooLargeError

TIMES = [0.6, 1.7]
REPLICATES = 4000
LEAST_P_VALUE = 1e-6  # about 4.9 standard errors
# The master equation takes no draws of real numbers.
COUNTED_EVENTS = [
    DRAWN_EVENTS[0],
    {"when": "C > 5", "set": {"C": "poisson(2) if A else 0", "k": 1}},
]
plain = st.one_of(models(), models(events=EVENTS))
timed = models(FACTORS + TIME_FACTORS * 2, EVENTS)
drawn = models(events=COUNTED_EVENTS, bursts=BURSTS[:2])


def p_value(counts, chances):
    """Pearson's test, in which the values that are expected less than ten times are pooled."""
    expected = chances * counts.sum()
    is_common = expected >= 10
    seen = [*counts[is_common], counts[~is_common].sum()]
    expected = [*expected[is_common], expected[~is_common].sum()]
    if expected[-1] < 10:  # too few for that test
        rare = stats.poisson.sf(seen.pop() - 1, expected.pop() + 1e-9)
        return min(rare, p_value_of_all(seen, expected))
    return p_value_of_all(seen, expected)


def p_value_of_all(seen, expected):
    seen, expected = np.array(seen), np.array(expected)
    return stats.chi2.sf(((seen - expected) ** 2 / expected).sum(), max(len(seen) - 1, 1))


def least_p_value(law, ensemble):
    """Compare whole states, and each species alone, at each time."""
    p_values = []
    for time in law["time"].values:
        chances = law["probability"].sel(time=time).values
        rows = np.vstack([law["counts"].values, ensemble["counts"].sel(time=time).values])
        for columns in (slice(None), *([place] for place in range(len(SPECIES)))):
            codes = np.unique(rows[:, columns], axis=0, return_inverse=True)[1].ravel()
            seen = np.bincount(codes[len(chances) :], minlength=codes.max() + 1)
            p_values.append(p_value(seen, np.bincount(codes[: len(chances)], chances, len(seen))))
    return min(p_values)


def check(model, ways):
    try:
        law = gd.master_equation(model, times=TIMES, tolerance=1e-6, max_states=200_000)
    except TooLargeError:  # several draws at one instant can have millions of outcomes
        reject()
    assert (law["lost"] <= 1e-6).all()
    np.testing.assert_allclose(law["probability"].sum("state") + law["lost"], 1, atol=1e-6)
    for engine, method in ways:
        if METHODS[method].runs_smooth_rates or not has_smooth_rates(model.network):
            ensemble = gd.Ensemble(model, times=TIMES, replicates=REPLICATES, seed=1, method=method)
            assert least_p_value(law, ensemble.run(engine=engine, workers=1)) > LEAST_P_VALUE


@settings(max_examples=12)
@given(st.one_of(plain, timed))
def test_the_direct_method_follows_the_master_equation(model):
    check(model, WAYS[:1])


@pytest.mark.slow
@pytest.mark.parametrize("family", [plain, timed, drawn], ids=["plain", "timed", "drawn"])
def test_every_exact_way_follows_the_master_equation(family):
    @settings(max_examples=12, phases=[Phase.generate])  # to shrink would take many minutes
    @given(family)
    def check_one(model):
        check(model, WAYS)

    check_one()


@pytest.mark.parametrize("factor", ["1", "(1 + sin(3 * time))"])
def test_the_comparison_sees_a_rate_that_is_5_percent_off(factor):
    reactions = {"on": f"A -> B @ mass_action(k * {factor})", "off": "B -> A @ B"}
    model = gd.Model(species={"A": 30, "B": 0, "C": 5}, parameters={"k": 1}, reactions=reactions)
    ensemble = gd.Ensemble(model, times=TIMES, replicates=REPLICATES, seed=1).run(engine="numpy")
    assert least_p_value(gd.master_equation(model, times=TIMES), ensemble) > LEAST_P_VALUE
    wrong = gd.master_equation(model, times=TIMES, parameters={"k": 1.05})
    assert least_p_value(wrong, ensemble) < LEAST_P_VALUE
