"""A filter keeps its preparations from one call to the next, and no result shows that it does."""

import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import gillespie_dask as gd
from gillespie_dask.engines.spares import MOST_JOBS, Spares
from gillespie_dask.errors import InputError, SimulationError

DATA = pd.DataFrame({"time": [1, 2, 3, 4], "seen": [11, 12, 9, 13]})
SECTIONS = {
    "species": {"X": 10},
    "parameters": {"birth": 3.0, "death": 0.3, "shift": 1.0, "when": 1.5},
    "definitions": {"supply": "birth + shift"},
    "reactions": {"arrive": "0 -> X @ max(supply, 0)", "leave": "X -> 0 @ death * X"},
    "observations": {"seen": "poisson(X + 0.5)"},
}
PLAIN = gd.Model(**SECTIONS)
TIMED = gd.Model(**SECTIONS, events={"cull": {"at": "when", "set": {"X": "floor(X / 2)"}}})
REPEATING = gd.Model(
    **SECTIONS, events={"feed": {"first": 0.5, "every": "when", "set": {"X": "X + 2"}}}
)
TRIED = [
    {"birth": 3, "shift": 1, "when": 1.5},
    {"birth": 5, "shift": 2, "when": 0.5},
    {"birth": 6, "shift": -2, "when": 7},
    {"birth": 2, "shift": 0, "when": 0.7},
    {"death": 0.2, "X": 14},
    {"death": 0.4, "X": 8},
    {},
]


def filter_of(model=PLAIN, **options):
    return gd.Filter(model, DATA, **{"particles": 40, "seed": 3} | options)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (PLAIN, {"method": "direct"}),
        (PLAIN, {"method": "rejection"}),
        (PLAIN, {"method": "tau"}),
        (PLAIN, {"method": "binomial", "dt": 0.25, "particles": 600}),
        (TIMED, {"method": "binomial", "dt": 0.25}),
        (TIMED, {"method": "binomial", "dt": 0.25, "particles": 1}),
        (REPEATING, {"method": "binomial", "dt": 0.25}),
    ],
)
def test_each_call_gives_what_a_new_filter_gives(model, options):
    used = filter_of(model, **options)
    for replicate, values in enumerate(TRIED * 2):
        expected = filter_of(model, **options).log_likelihood(values, replicate=replicate)
        assert used.log_likelihood(values, replicate=replicate) == expected


def test_a_call_that_fails_leaves_the_next_as_it_was():
    filters = filter_of()
    expected = filters.log_likelihood(death=0.3)
    with pytest.raises(InputError, match="death is nan"):
        filters.log_likelihood(death=np.nan)
    with pytest.raises(SimulationError, match="replicate 7"):
        filters.log_likelihood(death=-1, replicate=7)
    assert filters.log_likelihood(death=0.3) == expected


def test_threads_may_share_a_filter():
    filters = filter_of()

    def call(number):
        return filters.log_likelihood(TRIED[number // 10 % len(TRIED)], replicate=number)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(200))) == list(map(call, range(200)))


def test_a_used_filter_pickles_without_its_preparations():
    filters = filter_of()
    expected = filters.log_likelihood(birth=4)
    pickled = pickle.dumps(filters)
    assert len(pickled) < 2 * len(pickle.dumps(filter_of()))
    assert pickle.loads(pickled).log_likelihood(birth=4) == expected


def test_a_filter_that_takes_the_seed_of_a_store_uses_it_from_then_on(tmp_path):
    stored = filter_of().run(tmp_path / "store", workers=1)
    filters = filter_of(seed=None)
    filters.log_likelihood()
    filters.run(tmp_path / "store", workers=1)
    assert filters.log_likelihood() == stored["log_likelihood"].to_numpy().item()


def test_many_particles_are_not_held_after_a_call():
    filter_of().log_likelihood()
    filters = filter_of(particles=30_000)
    tracemalloc.start()
    try:
        filters.log_likelihood()
        gc.collect()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < peak / 4


def test_only_the_latest_jobs_keep_spares():
    jobs = [Spares() for _ in range(MOST_JOBS + 2)]
    for spares in jobs:
        spares.put("memory")
    assert [spares.take() for spares in jobs] == [None] * 2 + ["memory"] * MOST_JOBS
