"""Filters and fits that begin in given states."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")

# Its future depends on counts, on stays under way, on a drawn value and on an event that is over.
WARD = gd.Model(
    species={"X": 0},
    parameters={"rate": 4, "size": {"initial": "uniform(0.5, 1.5)"}, "open": 1},
    reactions={"arrival": "0 -> X @ rate * size * open", "exit": "X -> 0 after uniform(2, 4)"},
    events={"close": {"at": 2.5, "set": {"open": 0.5}}},
    observations={"left": "poisson(exit + 0.5)", "present": "poisson(X + 0.5)"},
)
DATA = pd.DataFrame(
    {"time": [1, 2, 3, 4, 5, 6], "left": [0, 1, 2, 6, 6, 4], "present": [6, 11, 15, 11, 9, 8]}
)
EARLY, LATE = DATA[:3], DATA[3:]
STILL = gd.Model(
    species={"X": 0},
    parameters={"gain": 1, "offset": 0, "floor": "2 * offset + 0.5"},
    reactions={"never": "X -> 0 @ 0 * X"},
    observations={"seen": "poisson(gain * X + floor)"},
)
SEEN = pd.DataFrame({"time": [2, 3], "seen": [9, 11]})


def still_states(counts, **inputs):
    initial = {"X": np.array(counts)}
    run = gd.Ensemble(STILL, times=[1], replicates=len(counts), initial=initial, parameters=inputs)
    return run.run(engine="numpy").gillespie.states()


def poisson(count, mean):
    from scipy import stats

    return stats.poisson.pmf(count, np.asarray(mean, float))


def mean_and_error(log_likelihoods):
    likelihoods = np.exp(log_likelihoods)
    return likelihoods.mean(), likelihoods.std(ddof=1) / np.sqrt(len(likelihoods))


@pytest.mark.parametrize("method", [{}, {"method": "binomial", "dt": 0.25}], ids=str)
@pytest.mark.slow
def test_two_legs_give_the_likelihood_of_one(method):
    whole = gd.Filter(WARD, DATA, particles=400, replicates=100, seed=1, **method).run(workers=1)
    in_legs, forgetful = [], []
    for seed in range(20):
        first = gd.Filter(WARD, EARLY, particles=400, seed=seed, **method).run(workers=1)
        states = first.gillespie.states()
        without_stays = states.drop_vars("pending_length")
        for found, start in ((in_legs, states), (forgetful, without_stays)):
            second = gd.Filter(WARD, LATE, particles=400, seed=seed, start=start)
            found.append(first.log_likelihood.item() + second.log_likelihood())
    assert second.run(workers=1).attrs["method"] == whole.attrs["method"]

    def errors_apart(found):
        (a, a_error), (b, b_error) = map(mean_and_error, (found, whole.log_likelihood.values))
        return abs(a - b) / np.hypot(a_error, b_error)

    assert errors_apart(in_legs) < 4
    assert errors_apart(forgetful) > 8


def test_the_engines_agree_and_a_new_stay_is_drawn_only_once():
    states = gd.Filter(WARD, EARLY, particles=30, seed=1).run().gillespie.states()
    written = WARD.to_dict()
    written["reactions"]["transfer"] = "X -> 0 after uniform(1, 6)"
    later = gd.Filter(gd.Model(**written), LATE, particles=20, replicates=2, seed=1, start=states)
    xr.testing.assert_identical(later.run(engine="numpy"), later.run(engine="compiled"))


def test_each_particle_keeps_the_inputs_of_its_state(engine):
    counts, gains = np.array([2, 5, 10, 40]), np.array([5.0, 2.0, 1.0, 3.0])
    states = still_states(counts, gain=gains)
    ds = gd.Filter(STILL, SEEN, particles=4, seed=1, start=states).run(engine=engine)
    expected = poisson(9, counts * gains + 0.5).mean()
    assert ds.log_likelihood_terms[0, 0] == pytest.approx(np.log(expected))
    last = ds.gillespie.states()
    np.testing.assert_array_equal(last.counts[:, 0] * last.gain, 10)
    assert (last.generation == 2).all()


def test_swept_states_keep_their_inputs_at_the_chosen_point():
    gain = xr.DataArray([[5.0, 0.1], [0.1, 1.0]], {"arm": ["a", "b"]}, ("arm", "replicate"))
    filters = gd.Filter(STILL, SEEN, particles=4, seed=1, start=still_states([2, 10], gain=gain))
    ds = filters.run()
    np.testing.assert_array_equal(ds.gillespie.states().gain, [[5] * 4, [1] * 4])
    np.testing.assert_array_equal(ds.sel(arm="b").gillespie.states().gain, 1)
    with pytest.raises(gd.Error, match="one sweep point"):
        filters.log_likelihood()


def test_fewer_particles_than_states_take_each_equally_often():
    states = still_states(range(7))
    ds = gd.Filter(STILL, SEEN[:1], particles=1, replicates=700, seed=1, start=states).run()
    taken = np.bincount(ds.filtered_mean.sel(name="X").values.ravel().astype(int))
    assert np.abs(taken - 100).max() < 4 * np.sqrt(700 / 7 * 6 / 7)


@pytest.mark.parametrize(
    ("values", "mean"), [({"gain": 3}, 19), ({"X": 2}, 8), ({"offset": 1}, 12.5)], ids=str
)
def test_a_tried_value_goes_before_what_the_states_carry(values, mean):
    filters = gd.Filter(STILL, SEEN, particles=3, start=still_states([5], gain=2, floor=4))
    expected = np.log(poisson(9, mean) * poisson(11, mean))
    assert filters.log_likelihood(values) == pytest.approx(expected)


def test_a_column_of_the_data_goes_before_its_earlier_values():
    early = gd.Filter(STILL, SEEN.assign(gain=[1, 2]), particles=2, initial={"X": 5}).run()
    later = pd.DataFrame({"time": [4], "seen": [14], "gain": [3]})
    filters = gd.Filter(STILL, later, particles=2, start=early.gillespie.states())
    assert filters.log_likelihood() == pytest.approx(np.log(poisson(14, 15.5)))


def test_a_store_holds_its_states_and_their_marks(tmp_path):
    states = still_states([2, 5, 10], gain=[5, 2, 1]).assign(untrusted=1.0)
    options = {"particles": 6, "seed": 1, "start": states}
    gd.Filter(STILL, SEEN, replicates=2, **options).run(tmp_path)
    extended = gd.Filter(STILL, SEEN, replicates=3, **options)
    stored, in_memory = extended.run(tmp_path), extended.run()
    xr.testing.assert_equal(stored, in_memory)
    xr.testing.assert_identical(gd.open(tmp_path).gillespie.states(), in_memory.gillespie.states())
    assert gd.verify(tmp_path).ok
    assert stored.attrs["trusted"] == "no"
    with pytest.raises(gd.Error, match="differs in start"):
        gd.Filter(STILL, SEEN, **options | {"start": states.assign(counts=states.counts + 1)}).run(
            tmp_path
        )


def test_a_fit_goes_on_from_states(tmp_path):
    states = still_states([2, 5, 10], gain=[5, 2, 1])
    filters = gd.Filter(STILL, SEEN, particles=6, seed=1, start=states)
    gd.Fit(filters, {"offset": "uniform(0, 1)"}, draws=20, chains=1).run(tmp_path, workers=1)
    last = gd.open(tmp_path).gillespie.states()
    np.testing.assert_array_equal(last.counts[:, 0] * last.gain, 10)
    assert len(np.unique(last.gain)) > 1


def test_the_command_line_takes_a_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STILL.save("still.yaml")
    SEEN.to_csv("seen.csv", index=False)
    gd.Ensemble(STILL, times=[1], replicates=2, initial={"X": 10}).run("past.zarr")
    line = "filter still.yaml seen.csv f.zarr --start past.zarr --particles 4 --workers 1"
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 0, result.output
    expected = np.log(poisson(9, 10.5) * poisson(11, 10.5))
    assert gd.open("f.zarr").log_likelihood.values == pytest.approx([expected])


def test_states_that_do_not_fit_the_data_are_refused():
    states = still_states([5, 6])
    particles = gd.Filter(STILL, SEEN, particles=2, start=states).run().gillespie.states()
    for options, message in [
        ({"start": states, "t_start": 1}, "not both"),
        ({"start": states.assign(time=("replicate", [0.5, 1]))}, "set out together"),
        ({"start": particles}, "before the start"),
        ({"start": "past.zarr"}, "expected a Dataset of states"),
    ]:
        with pytest.raises(gd.Error, match=message):
            gd.Filter(STILL, SEEN, **options)
    with pytest.raises(gd.Error, match="count twice"):
        gd.Filter(STILL, SEEN[1:], start=particles)


@pytest.fixture(scope="module")
def states_at_3():
    return gd.Filter(WARD, EARLY, particles=20, seed=1).run(workers=1).gillespie.states()


def read_from(states, data, **options):
    later = gd.Filter(WARD, data, particles=5, seed=1, start=states, **options)
    observed = later.run(workers=1)["observed"].sel(observation="left")
    return observed.to_series().dropna().to_dict()


def test_running_totals_need_their_value_at_the_time_of_the_states(states_at_3):
    totals = pd.DataFrame({"time": DATA["time"], "left": DATA["left"].cumsum()})
    with_baseline = gd.Data(totals[2:], cumulative=["left"])
    assert read_from(states_at_3, with_baseline) == {4: 6, 5: 6, 6: 4}
    without = gd.Data(totals[3:], cumulative=["left"])
    with pytest.raises(gd.Error, match="running total at the time of the states, time 3"):
        read_from(states_at_3, without)
    assert read_from(states_at_3, without, gaps="unobserved") == {5: 6, 6: 4}


def test_a_slower_count_is_not_squeezed_into_the_time_since_the_states(states_at_3):
    data = pd.DataFrame({"time": range(4, 14), "present": 6}).set_index("time", drop=False)
    data.loc[[4, 7, 10, 13], "left"] = [8, 9, 7, 6]
    with pytest.raises(gd.Error, match="may also cover time before the states"):
        read_from(states_at_3, data)
    assert read_from(states_at_3, data, gaps={"left": "unobserved"}) == {7: 9, 10: 7, 13: 6}
    assert read_from(states_at_3, data, gaps={"left": "counted"}) == {4: 8, 7: 9, 10: 7, 13: 6}

    lone = pd.DataFrame({"time": [4, 5, 6], "present": 6, "left": [np.nan, np.nan, 8]})
    with pytest.raises(gd.Error, match="may also cover time before the states"):
        read_from(states_at_3, lone)
    assert read_from(states_at_3, lone, gaps="counted") == {6: 8}
    assert read_from(states_at_3, pd.DataFrame({"time": [6, 9], "left": [8, 9]})) == {6: 8, 9: 9}


def test_no_message_advises_the_t_start_that_states_rule_out(states_at_3):
    written = WARD.to_dict()
    written["observations"]["left"] = {"law": "poisson(exit + 0.5)", "over": 2}
    for model, data in ((WARD, DATA), (WARD, DATA[2:]), (gd.Model(**written), LATE)):
        with pytest.raises(gd.Error, match="the (very )?start") as refusal:
            gd.Filter(model, data, start=states_at_3)
        assert "t_start" not in str(refusal.value)
