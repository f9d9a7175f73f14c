"""`compare` holds continuous species and the mean field against the exact method."""

import numpy as np
import pytest

import gillespie_dask as gd
from gillespie_dask.errors import InputError

MODEL = {
    "species": {"G": 1, "P": 0},
    "reactions": {"off": "G -> 0 @ 0.01 * G", "make": "0 -> P @ 100"},
}
RUN = {"times": [1], "replicates": 200, "seed": 1}


@pytest.mark.parametrize(
    ("way", "label"),
    [
        ({"continuous": ["P"]}, "hybrid (approximate, continuous = P)"),
        ({"method": "mean_field"}, "mean_field (approximate)"),
    ],
)
def test_it_finds_the_noise_that_a_flow_lacks(way, label):
    comparison = gd.compare(gd.Model(**MODEL), record=["make", "P"], **way, **RUN)
    assert (comparison.method, comparison.against) == (label, "direct (exact)")
    assert not comparison.mean.is_clear
    assert comparison.std.is_clear
    assert abs(comparison.std.difference + 10) < 4 * comparison.std.error
    np.testing.assert_allclose(comparison.table.loc["mean"]["value"], [100, 100])


def test_the_integrators_own_error_is_no_difference():
    model = gd.Model(**MODEL, variables={"volume": {"initial": 1, "rate": "3 * volume"}})
    comparison = gd.compare(model, continuous=["P"], **RUN)
    assert comparison.against == "hybrid (exact)"
    assert (comparison.table.xs("volume", level="name")["difference"] == 0).all()


def test_it_takes_the_continuous_species_of_states():
    model = gd.Model(**MODEL)
    past = gd.Ensemble(model, times=[0.333], replicates=1, continuous=["P"], seed=1).run()
    comparison = gd.compare(model, start=past.gillespie.states(), **RUN)
    assert comparison.method == "hybrid (approximate, continuous = P)"
    assert comparison.against == "direct (exact)"


@pytest.mark.parametrize(
    ("way", "words"),
    [
        ({"method": "hybrid"}, "needs an approximate method"),
        ({"continuous": []}, "needs an approximate method"),
        ({"continuous": ["P"], "against": "half"}, "no step to halve"),
        ({"continuous": ["P"], "method": "tau"}, "cannot run continuous species"),
    ],
)
def test_what_cannot_be_compared_is_refused(way, words):
    with pytest.raises(InputError, match=words):
        gd.compare(gd.Model(**MODEL), **way, **RUN)
