"""A model keeps its preparations from one run to the next, and no result shows that it does."""

import numpy as np
import pytest
import xarray as xr

import gillespie_dask as gd
from gillespie_dask.distributions.streams import first_streams


def new_model():
    return gd.Model(
        species={"X": 10},
        parameters={"birth": 3.0, "death": 0.3},
        definitions={"supply": "birth ^ 1.5"},
        reactions={"arrive": "0 -> X @ supply", "leave": "X -> 0 @ death * X"},
    )


RUNS = [
    {"times": [0, 1, 2], "parameters": {"birth": 2}},
    {"times": [1, 2, 5], "parameters": {"birth": 4}},
    {"times": [1, 2, 5], "parameters": {"birth": 0, "death": 1.5}, "initial": {"X": 1}},
    {"times": [1, 2, 5], "parameters": {"birth": [1, 2, 3]}},
    {"times": [1, 2, 5], "parameters": {"death": [0.1, 0.2, 0.3]}},
    {"times": [1, 2, 5], "parameters": {"birth": {"steps": {0: 0, 3: 2}}}, "initial": {"X": 0}},
    {"times": [1, 2, 5], "parameters": {"birth": {"steps": {0: 0, 9: 2}}}, "initial": {"X": 0}},
    {"times": [1, 2, 5], "t_start": 1},
]


@pytest.mark.parametrize(
    "method",
    [{"method": name} for name in ("direct", "rejection", "tau")]
    + [{"method": "binomial", "dt": 0.125}],
    ids=lambda method: method["method"],
)
def test_each_run_gives_what_it_would_with_a_new_model(method):
    used = new_model()
    for seed, options in enumerate(RUNS):
        results = [
            gd.Ensemble(model, replicates=3, seed=seed, **options, **method).run(workers=1)
            for model in (used, new_model())
        ]
        xr.testing.assert_identical(*results)


def test_the_coordinates_of_two_results_have_attributes_of_their_own():
    ensemble = gd.Ensemble(new_model(), times=[1, 2], replicates=1, seed=1)
    ensemble.run()["time"].attrs["units"] = "days"
    assert ensemble.run()["time"].attrs == {}


@pytest.mark.parametrize("pool_size", [4, 8])
def test_a_stream_is_the_same_among_few_and_among_many(pool_size):
    seed = np.random.SeedSequence([2**70, 5], spawn_key=(3,), pool_size=pool_size)
    ids = np.array([0, 2**32, 2**64 - 1, *range(1, 50)], np.uint64)
    among_many = first_streams(seed, ids, 2, for_draws=True)
    np.testing.assert_array_equal(first_streams(seed, ids[:3], 2, for_draws=True), among_many[:3])
