"""Simulated reports with `over`, and the first report of a continued run."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import gillespie_dask as gd
from gillespie_dask.problem.state.tallies import NO_REPORT, halts_for, plan_tallies

# With a deviation of zero, a report is the very number of firings.
MODEL = gd.Model(
    axes={"town": 2},
    species={"X[town]": 0},
    reactions={"onset[town]": "0 -> X[town] @ 40"},
    observations={
        "recent[town]": {"law": "normal(onset[town], 0)", "over": 2.5},
        "week": {"law": "normal(sum(onset), 0)", "over": 7},
        "since": "normal(sum(onset), 0)",
    },
)
WAYS = [("compiled", {"method": method}) for method in ("direct", "rejection", "nodes", "tau")]
WAYS += [(engine, {"method": "binomial", "dt": 0.5}) for engine in ("numpy", "compiled")]
WAYS += [("numpy", {"method": "direct"})]
EVERYTHING = ["X", "onset", "recent", "week", "since"]


def run(times, engine="compiled", model=MODEL, **options):
    options = {"replicates": 3, "seed": 1, "record": EVERYTHING} | options
    return gd.Ensemble(model, times=times, **options).run(engine=engine, workers=1)


@pytest.mark.parametrize(("engine", "options"), WAYS, ids=str)
def test_each_report_counts_its_own_window_and_changes_no_path(engine, options):
    times = np.array([1, 2.5, 3, 7, 8, 20])
    found = run(times, engine, **options).gillespie
    counts = run(np.arange(0, 20.5, 0.5), engine, record=["X"], **options).gillespie["X"]

    def firings_since(begins):
        return counts.sel(time=times) - counts.reindex(time=begins).assign_coords(time=times)

    since_previous = firings_since([0, *times[:-1]])
    np.testing.assert_array_equal(found["X"], counts.sel(time=times))
    np.testing.assert_array_equal(found["onset"], since_previous)
    np.testing.assert_array_equal(found["since"], since_previous.sum("town"))
    np.testing.assert_array_equal(found["recent"], firings_since(times - 2.5))
    np.testing.assert_array_equal(found["week"], firings_since(times - 7).sum("town", skipna=False))


def test_a_long_sum_is_worked_out_for_each_window():
    model = gd.Model(
        axes={"town": 200},
        species={"X[town]": 0},
        reactions={"onset[town]": "0 -> X[town] @ 1"},
        observations={f"last_{n}": {"law": "normal(sum(onset), 0)", "over": n} for n in (1, 2)},
    )
    found = run([1, 2], model=model, record=["X", "last_1", "last_2"]).gillespie
    totals = found["X"].sum("town")
    np.testing.assert_array_equal(found["last_2"][:, 1], totals[:, 1])
    np.testing.assert_array_equal(found["last_1"][:, 1], totals[:, 1] - totals[:, 0])


def test_a_window_leaves_out_the_instant_at_which_it_begins(engine):
    model = gd.Model(
        species={"days": 0},
        events={"tick": {"every": 0.1, "set": {"days": "days + 1"}}},
        observations={"ticks": {"law": "normal(tick, 0)", "over": "3/10"}},
    )
    found = run([0.3, 0.6], engine, model, record=["ticks"], replicates=1)
    assert found.reports.values.ravel().tolist() == [3, 3]


@pytest.mark.parametrize(
    ("times", "first_begin"),
    [([24, 31, 38], 17), ([24, 31], 17), ([17, 24], 10), ([17, 38], 10), ([13, 20, 27], None)],
)
def test_a_forecasts_first_report_is_as_long_as_the_others(times, first_begin):
    start = run([10]).gillespie.states()
    found = run(times, start=start).gillespie
    first = found["since"].isel(time=0)
    if first_begin is None:
        assert first.isnull().all()
        assert found["week"].isel(time=0).isnull().all()
        total = found.summary("since", total="time")["mean"]
        assert total == found["since"].isel(time=slice(1, None)).sum("time").mean()
    else:
        counts = run([first_begin, times[0]], start=start).gillespie["X"].sum("town")
        np.testing.assert_array_equal(first, counts.diff("time").squeeze())
        assert found["week"].notnull().all()


def test_summaries_and_totals_know_the_windows(tmp_path):
    times = [0, 7, 14]
    paths = run(times)
    kept = gd.Ensemble(MODEL, times=times, replicates=3, seed=1, record=EVERYTHING, keep="summary")
    summary = kept.run(tmp_path / "summary.zarr", workers=1).gillespie.summary("week")
    xr.testing.assert_allclose(summary["mean"], paths.gillespie.summary("week")["mean"])
    total = paths.gillespie.summary("week", total="time")["mean"]
    assert total == paths.gillespie["X"].isel(time=-1).sum("town").mean()
    with pytest.raises(gd.Error, match="recent counts firings over 2.5, so its total over time"):
        paths.gillespie.summary("recent", total="time")


def test_a_window_must_begin_at_a_step():
    with pytest.raises(gd.Error, match="from time 4.5, .* make each 'over' a whole number"):
        run([7], method="binomial", dt=1)


def test_over_is_saved_and_shown(tmp_path):
    (path := tmp_path / "model.yaml").write_text(
        "species: {X: 0}\nreactions: {onset: 0 -> X @ 1}\nobservations:\n"
        "  cases: {law: negative_binomial(mean=onset, size=2), over: 1/52}\n"
    )
    model = gd.load(path)
    assert model.network.over == {"cases": 1 / 52}
    assert "size=2) over 1/52" in str(model)
    model.save(tmp_path / "again.yaml")
    assert gd.load(tmp_path / "again.yaml") == model


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"law": "poisson(X)", "over": 7}, "this law reads no reaction and no event"),
        ({"law": "poisson(onset)", "over": 0}, "a plain number above 0"),
        ({"law": "poisson(onset)", "over": "X"}, "a plain number above 0"),
        ({"law": "poisson(onset)", "ovr": 7}, "did you mean 'over'"),
        ({"over": 7}, "'over' goes with 'law'"),
    ],
)
def test_a_bad_over_is_refused(entry, message):
    with pytest.raises(gd.Error, match=f"observations.cases: .*{message}"):
        gd.Model(species={"X": 0}, reactions={"onset": "0 -> X @ 1"}, observations={"cases": entry})


@given(st.sets(st.integers(1, 30), min_size=1), st.lists(st.integers(1, 12), min_size=1), st.data())
def test_no_slot_is_written_while_it_may_still_be_read(times, lengths, data):
    times = np.array(sorted(times), float)
    begins = times[:, None] - data.draw(st.permutations(lengths))
    begins[begins < 0] = np.nan
    halts = halts_for(times, begins, 0, halts_at_start=False)
    if (plan := plan_tallies(halts, times, begins)) is None:
        return
    held = {plan.readings[0]: 0.0}  # the time whose totals each reading holds
    for place, halt in enumerate(halts):
        assert held[plan.readings[place]] == np.append(0, halts)[place]
        held[plan.readings[place + 1]] = halt
        assert held[plan.firings_from[place]] == times[times < halt].max(initial=0)
        if halt in times:
            found = [
                np.nan if slot == NO_REPORT else held[slot] for slot in plan.reports_from[place]
            ]
            np.testing.assert_array_equal(found, begins[times == halt][0])
