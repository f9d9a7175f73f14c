"""What is pending takes room in step with its number: in states, stores, banks and filters."""

import pickle
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import gillespie_dask as gd
from gillespie_dask import dask_internals
from gillespie_dask.errors import InputError, TooLargeError
from gillespie_dask.problem.state import pending_entries, ragged
from gillespie_dask.problem.state.pending_tables import as_lines, from_lines
from gillespie_dask.problem.state.ragged import Ragged

STAY = gd.Model(
    species={"E": 0, "I": 0},
    reactions={"onset": "E -> I after uniform(2, 4)"},
    observations={"seen": "poisson(I + 1)"},
)
BUSY = gd.Model(
    species={"E": 5, "I": 0, "R": 0},
    parameters={"inflow": 6},
    reactions={
        "come": "0 -> E @ inflow",
        "onset": "E -> I after uniform(0, 3)",
        "leave": "E -> 0 after uniform(1, 9)",
        "report": "I -> R @ I after 1.5",
    },
    events={"cull": {"when": "I >= 2", "after": 2, "set": {"R": "E"}, "values_from_trigger": True}},
    observations={"seen": "poisson(I + 1)"},
)
DATA = pd.DataFrame({"time": [0.5, 1, 1.5], "seen": [1, 2, 1]})
MB = 10**6


def states_of(model, **options):
    options = {"times": [1.5], "replicates": 6, "seed": 1} | options
    return gd.Ensemble(model, **options).run(workers=1).gillespie.states()


def future_of(states, model=BUSY):
    return gd.Ensemble(model, start=states, times=[2, 3, 6], seed=2).run(workers=1).counts


def size_of(folder):
    return sum(file.stat().st_size for file in [folder, *folder.rglob("*")] if file.is_file())


@contextmanager
def taking_less_than(limit):
    dask_internals.memory_limit()  # so that its imports are not counted
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


@pytest.fixture
def scarce_memory(monkeypatch):
    """A machine that has 90 MB for whatever is allocated from here on."""
    real = psutil.virtual_memory()

    def virtual_memory():
        return real._replace(available=90 * MB - tracemalloc.get_traced_memory()[0])

    monkeypatch.setattr(psutil, "virtual_memory", virtual_memory)
    dask_internals.memory_limit()  # so that its imports are not counted
    tracemalloc.start()
    yield
    tracemalloc.stop()


SAVERS = {
    "netcdf3": lambda states, path: states.to_netcdf(path, engine="scipy"),
    "netcdf4": lambda states, path: states.to_netcdf(path, engine="h5netcdf"),
    "zarr": lambda states, path: states.to_zarr(path, consolidated=False),
}


def saved_and_loaded(states, path, kind):
    SAVERS[kind](states, path)
    options = {"engine": "zarr", "consolidated": False} if kind == "zarr" else {}
    return xr.load_dataset(path, **options)


class TestOneLongQueue:
    """The values take 0.4 MB, and padded to the longest queue they would take 400 MB."""

    @pytest.fixture(scope="class")
    @classmethod
    def states(cls):
        states_of(STAY, initial={"E": 1})  # so that compiling is not measured
        with taking_less_than(30 * MB):
            return states_of(STAY, replicates=1000, initial={"E": 50_000 * (np.arange(1000) == 7)})

    @pytest.mark.parametrize("kind", SAVERS)
    def test_it_is_saved_and_loaded_in_little_room(self, states, kind, tmp_path):
        loaded = saved_and_loaded(states, tmp_path / "states", kind)
        assert size_of(tmp_path / "states") < MB
        assert len(pickle.dumps(loaded)) < 3 * MB
        pd.testing.assert_series_equal(
            loaded.gillespie.pending(), states.gillespie.pending(), check_index_type=False
        )

    def test_a_join_takes_no_more_than_its_parts(self, states):
        others = states_of(STAY, replicates=range(1000, 2000), initial={"E": 2})
        joined = xr.concat([states, others], "replicate", join="outer")
        assert len(pickle.dumps(joined)) < MB
        assert len(joined.gillespie.pending()) == 52_000

    def test_a_continued_run_takes_little_room(self, states, tmp_path):
        repeated = states.isel(replicate=[7] * 3 + [0] * 997)
        ensemble = gd.Ensemble(STAY, start=repeated, replicates=1000, times=[4], seed=1)
        ds = ensemble.run(tmp_path / "store", workers=1)
        assert ds.gillespie["I"].sum() == 150_000
        assert size_of(tmp_path / "store") < 0.6 * MB
        assert len(pickle.dumps(ensemble._banks.spec)) < 0.6 * MB  # as a task carries it
        with taking_less_than(30 * MB):
            gd.Ensemble(STAY, start=states, times=[4], seed=1).run(workers=1)

    def test_a_trimmed_selection_drops_what_the_others_had(self, states):
        assert len(pickle.dumps(states.sel(replicate=[1, 2]).gillespie.trimmed())) < 10_000


def test_many_names_take_no_room_for_the_queue_of_one():
    model = gd.Model(
        axes={"town": 500},
        species={"E[town]": "2000 * (town == 0)"},
        reactions={"onset[town]": "E[town] -> 0 after 5"},
    )
    states = states_of(model, replicates=40, record=["E[0]"])
    assert len(pickle.dumps(states)) < 2 * MB
    np.testing.assert_array_equal(states.pending_length, states.counts)


class TestHandlingStates:
    @pytest.fixture(scope="class", params=[{}, {"method": "binomial", "dt": 0.5}], ids=str)
    @classmethod
    def states(cls, request):
        return states_of(BUSY, sweep={"inflow": [6, 30]}, **request.param)

    def test_selected_and_rejoined_states_have_the_same_futures(self, states, tmp_path):
        whole = future_of(states)
        first = states.sel(replicate=[4, 1]).gillespie.trimmed()
        second = saved_and_loaded(states.sel(replicate=[3]), tmp_path / "second", "netcdf3")
        third = states.where(states.replicate == 0, drop=True)
        joined = xr.concat([first, second, third], "replicate", join="outer").transpose()
        np.testing.assert_array_equal(future_of(joined), whole.sel(replicate=[4, 1, 3, 0]))
        one = states.sel(inflow=30, replicate=5)
        np.testing.assert_array_equal(future_of(one), whole.sel(inflow=30, replicate=[5]))

    def test_a_padded_variable_stands_for_the_table_also_in_a_join(self, states):
        pending = states.gillespie.pending().to_xarray()
        padded = states.drop_vars(["pending_length", "pending_first", "pending_table"])
        padded = padded.drop_dims("pending_line").assign(pending=pending)
        parts = [padded.isel(replicate=slice(3)), states.isel(replicate=slice(3, None))]
        for same in (padded, xr.concat(parts, "replicate", join="outer")):
            xr.testing.assert_equal(future_of(same), future_of(states))
        with pytest.raises(InputError, match=r"both pending and pending_length.*drop_vars"):
            future_of(states.assign(pending=pending))

    def test_states_that_have_lost_their_table_are_refused(self, states):
        other = states_of(BUSY, seed=9, replicates=[7], sweep={"inflow": [6, 30]})
        damaged = [
            states.isel(pending_line=slice(1, None)),
            states.drop_dims("pending_line"),
            states.drop_vars("pending_table"),
            states.assign(pending_first=states.pending_first + 10**6),
            states.assign(pending_length=states.pending_length - 0.5),
            xr.concat([states, other], "replicate", join="inner"),
        ]
        for each in damaged:
            with pytest.raises(InputError, match="the states have lost"):
                gd.Ensemble(BUSY, start=each, times=[3], method="direct")

    def test_small_batches_change_nothing(self, states, monkeypatch):
        expected = states_of(BUSY, start=states, times=[2], replicates=None)
        monkeypatch.setattr(ragged, "_BATCH_VALUES", 3)
        found = states_of(BUSY, start=states, times=[2], replicates=None)
        xr.testing.assert_identical(found, expected)


def test_a_store_tells_states_apart_by_what_they_have_pending(tmp_path):
    states = states_of(STAY, initial={"E": 3})
    gd.Ensemble(STAY, start=states.isel(replicate=[0, 1]), times=[3], seed=1).run(tmp_path)
    assert gd.Ensemble(STAY, start=states, times=[3], seed=1).run(tmp_path).sizes["replicate"] == 6
    later = states.drop_vars("pending_length")
    later["pending"] = states.gillespie.pending().to_xarray() + 0.1
    with pytest.raises(gd.Error, match="differs in start"):
        gd.Ensemble(STAY, start=later, times=[3], seed=1).run(tmp_path)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 400), st.integers(0, 2), st.integers(0, 2100), st.text(max_size=3))
def test_a_changed_line_is_refused_or_gives_the_same_values(size, line, place, text):
    values = np.random.default_rng(size).random(size)
    checksum, lines = as_lines(values)
    line %= len(lines)
    lines[line] = lines[line][:place] + text + lines[line][place + 1 :]
    try:
        found = from_lines(lines, np.array([checksum]), np.zeros((1, 1)), np.array([[size]]))
    except InputError:
        return
    assert found.equals(Ragged.in_turn(np.array([[size]]), values))


class TestFilters:
    def filters(self, staying, particles, **options):
        return gd.Filter(STAY, DATA, initial={"E": staying}, particles=particles, seed=1, **options)

    def test_they_take_little_more_than_the_particles_of_one_hold(self):
        self.filters(1, 2).run(workers=1)
        with taking_less_than(1.8 * 8 * 2000 * 250):
            self.filters(2000, 250, replicates=3).run(workers=1)

    @pytest.mark.parametrize("options", [{}, {"method": "binomial", "dt": 0.5}], ids=str)
    def test_small_blocks_and_threads_change_no_particle(self, options, monkeypatch):
        filters = gd.Filter(BUSY, DATA, particles=500, replicates=2, seed=1, **options)
        expected = filters.run(workers=1).gillespie.states()
        likelihood = float(filters.run(engine="numpy").log_likelihood[0])
        monkeypatch.setattr(pending_entries, "_LEAST_BLOCK_CELLS", 1)
        monkeypatch.setattr(pending_entries, "_LEAST_BLOCK_CELLS_PER_PATH", 0)
        monkeypatch.setattr(dask_internals, "cpu_count", lambda: 2)
        xr.testing.assert_identical(filters.run(workers=4).gillespie.states(), expected)
        single = gd.Filter(BUSY, DATA, particles=500, seed=1, **options)
        assert single.log_likelihood() == pytest.approx(likelihood, rel=1e-12)

    def test_one_that_cannot_fit_is_refused_early(self, engine, scarce_memory):
        self.filters(1, 2).run(engine=engine, workers=1)
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        with pytest.raises(TooLargeError, match=r"particles have pending.*GiB.*fewer particles"):
            self.filters(10_000, 10_000).run(engine=engine, workers=1)
        assert tracemalloc.get_traced_memory()[1] - before < 30 * MB

    def test_a_stay_past_the_limit_is_refused_before_anyone_is_queued(self, engine):
        self.filters(1, 2).run(engine=engine, workers=1)
        with taking_less_than(5 * MB), pytest.raises(TooLargeError, match="limit of 20,000,000"):
            self.filters(20_000_001, 10).run(engine=engine, workers=1)


def test_a_queue_that_cannot_fit_is_refused(engine, scarce_memory):
    ensemble = gd.Ensemble(STAY, times=[1], replicates=1, initial={"E": 5_000_000})
    with pytest.raises(TooLargeError, match=r"that are pending would take .* method='binomial'"):
        ensemble.run(engine=engine)


def test_states_that_cannot_fit_are_refused(scarce_memory):
    ds = gd.Ensemble(STAY, times=[1], replicates=200, initial={"E": 10_000}).run(workers=1)
    with pytest.raises(TooLargeError, match=r"states have pending.*fewer replicates"):
        ds.gillespie.states()


def test_memory_that_the_system_refuses_is_explained(monkeypatch):
    monkeypatch.setattr(pending_entries, "_LEAST_BLOCK_CELLS", 2**56)
    monkeypatch.setattr(dask_internals, "memory_limit", lambda: 2**62)
    plenty = psutil.virtual_memory()._replace(available=2**62)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: plenty)
    with pytest.raises(TooLargeError, match=r"than the system gives.*fewer particles"):
        gd.Filter(STAY, DATA, initial={"E": 5}, particles=5).run()
