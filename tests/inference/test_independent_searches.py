"""No search waits for another, and how their rows are shared out changes no number."""

import threading
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from test_fit import interrupt_in_round_3
from test_protocols import Bracket, Reading, Zoom, zoom

import gillespie_dask as gd
from gillespie_dask.inference.estimators import store
from gillespie_dask.inference.estimators.portions import Cutter
from gillespie_dask.inference.likelihoods.protocol import Rows


def test_a_stalled_row_holds_up_only_its_own_search():
    other_is_done = threading.Event()

    class Stalling(Reading):
        def job(self, rows, engine):
            if rows.values["a"].min() == -16:  # the first row of search 1
                assert other_is_done.wait(60)
            return super().job(rows, engine)

    class Watched(Zoom):
        def tell(self, state, results):
            super().tell(state, results)
            if state.number == 0 and self.ask(state) is None:
                other_is_done.set()

    assert zoom(Watched(Stalling(1.3)), threads=2) == zoom(Zoom(Reading(1.3)))


@pytest.mark.parametrize(
    ("seconds_per_row", "threads", "count"),
    [(0.01, 2, 8), (0.5, 2, 50), (1.0, 256, 100), (0.02, 256, 25), (1e-6, 256, 1)],
)
def test_portions_fill_the_threads_unless_they_would_be_too_short(seconds_per_row, threads, count):
    requests = {search: Rows({}, 50 * search + np.arange(50)) for search in range(2)}
    cutter = Cutter(may_grow=False)
    first = cutter.cut(requests, 100, threads)[0]
    cutter.note(first, seconds_per_row * len(first.request.ids))
    portions = cutter.cut(requests, 100, threads)
    assert count <= len(portions) <= count + 1
    assert np.concatenate([portion.request.ids for portion in portions]).tolist() == [*range(100)]


def test_a_first_round_can_fill_workers_that_have_yet_to_join():
    request = Rows({}, np.arange(500))
    assert len(Cutter(may_grow=True).cut({0: request}, 500, threads=1)) == 250


def test_slow_storage_is_not_waited_for_after_every_round(monkeypatch):
    class SlowStates:
        now = 0.0

        def save(self, state):
            self.now += 0.1
            saves.append(state.number)

    saves = []
    states = SlowStates()
    monkeypatch.setattr(time, "perf_counter", lambda: states.now)
    saver = store.Saver(states)
    for turn in range(1000):
        states.now += 0.1
        saver.note(Bracket(turn % 10, turn // 10, 0, 1), is_finished=False)
    assert 0.1 * len(saves) == pytest.approx(1 + 0.1 * states.now, abs=0.2)
    assert np.bincount(saves).min() >= 10  # and each has its turn
    saver.note(Bracket(10, 1, 0, 1), is_finished=True)
    assert saves[-1] == 10


def test_many_starts_make_several_races(tmp_path):
    model = gd.Model(
        species={"X": 10},
        parameters={"a": 1},
        reactions={"decay": "X -> 0 @ a * X"},
        observations={"y": "normal(X, 1)"},
    )
    data = pd.DataFrame({"time": [1], "y": [10 * np.exp(-2)]})
    filters = gd.Filter(model, data, method="mean_field", seed=1)
    maximize = gd.Maximize(filters, {"a": (0.5, 4)}, starts=11)
    interrupt_in_round_3(maximize, tmp_path)
    assert [line.partition(":")[0] for line in gd.status(tmp_path).stages] == [
        "point 0, starts 0 to 4",
        "point 0, starts 5 to 10",
    ]
    found = gd.resume(tmp_path)
    xr.testing.assert_equal(found, maximize.run(workers=1))
    np.testing.assert_allclose(found.a[found.outcome == "finished"], 2, rtol=1e-2)
    first = np.log(found.course.isel(step=0).squeeze() / 0.5) / np.log(8)
    assert sorted((11 * first).astype(int).values) == [*range(11)]
    assert gd.verify(tmp_path).faults == ()
