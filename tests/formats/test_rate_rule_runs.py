"""Files with rate rules run as their equations say."""

import numpy as np
import pytest
from sbml_text import dissolved, document, event, reaction, rule

import gillespie_dask as gd

TIMES = np.array([0.5, 1.5, 2.0])


def run(model, replicates=1, **options):
    ensemble = gd.Ensemble(model, times=TIMES, replicates=replicates, seed=1, **options)
    return ensemble.run().gillespie


@pytest.mark.parametrize(
    "size", [rule("cell", "cell", "rateRule"), rule("cell", "2 * exp(time)")], ids=["rate", "value"]
)
def test_a_concentration_keeps_to_its_rule_and_feeds_a_reaction_in_a_growing_cell(size):
    text = document(
        size=2,
        Species=[dissolved("S", 3), dissolved("P", 0)],
        Rules=[size, rule("S", "-2 * S", "rateRule")],
        Reactions=[reaction("make", "", "P", "cell * S")],
    )
    results = run(gd.loads(text, "sbml", molecules_per_unit=10), replicates=400)
    np.testing.assert_allclose(results["S"][0], 60 * np.exp(-TIMES), rtol=1e-4)
    expected = 60 * (1 - np.exp(-TIMES))  # the mean and the variance of a Poisson count
    errors = (results["P"].mean("replicate") - expected) / np.sqrt(expected / 400)
    assert np.abs(errors).max() < 4


def test_an_event_that_sets_a_size_keeps_the_amount_and_a_rate_may_jump():
    text = document(
        size=2,
        Species=[dissolved("S", 3)],
        Rules=[rule("S", "piecewise(1, time < 1.75, -4)", "rateRule")],
        Events=[event("shrink", "S > 4", {"cell": "1"})],
    )
    model = gd.loads(text, "sbml")
    np.testing.assert_allclose(run(model)["S"][0], [7, 8.5, 7.75], rtol=1e-5)
    np.testing.assert_allclose(run(model, initial={"S": 0})["S"][0], [1, 3, 1.5], rtol=1e-5)
