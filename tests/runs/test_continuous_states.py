"""Variables and continuous species in states, and going on from one kind of run by another."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.errors import InputError

CELL = gd.Model(
    species={"P": 0},
    parameters={"growth": 0.5, "first": 1},
    variables={"volume": {"initial": "first", "rate": "growth * volume"}},
    reactions={"make": "0 -> P @ 5 * volume"},
)
DECAY = gd.Model(
    species={"A": 100, "G": 1, "B": 0},
    reactions={"turn": "A -> B @ 0.5 * A", "off": "G -> 0 @ 0.1 * G"},
)


def ward(stay="gamma(shape=k, mean=2)"):
    return gd.Model(
        axes={"age": ["young", "old"]},
        species={"E[age]": [100, 50], "R[age]": 0},
        parameters={"k": 2},
        reactions={"leave[a in age]": f"E[a] -> R[a] after {stay}"},
    )


def states_at_one(model, **options):
    options = {"times": [1], "replicates": 2, "seed": 1} | options
    return gd.Ensemble(model, **options).run().gillespie.states()


def going_on(model, states, **options):
    return gd.Ensemble(model, start=states, **{"times": [1, 2], "seed": 1} | options).run()


def close(actual, expected):
    np.testing.assert_allclose(actual, np.broadcast_to(expected, np.shape(actual)), rtol=2e-5)


def staying(time, shape):
    return stats.gamma.sf(time, shape, scale=2 / shape)


def test_a_swept_initial_value_is_not_applied_again():
    states = states_at_one(CELL, sweep={"volume": [1, 3]})
    close(states.gillespie["volume"].T, np.exp(0.5) * np.array([1, 3]))
    later = going_on(CELL, states)
    close(later.gillespie["volume"].sel(time=2).T, np.e * np.array([1, 3]))
    assert "volume_" not in states
    swept_again = going_on(CELL, states, sweep={"volume": [5, 7]})
    assert {"volume_before", "volume"} < set(swept_again.dims)
    close(swept_again.gillespie["volume"].sel(time=1, volume=7), 7)


def test_a_variable_can_be_overridden_or_given_by_hand():
    states = states_at_one(CELL, initial={"volume": 9})
    by_hand = xr.Dataset({"time": 1.0, "counts": ("species", [3])}, {"species": ["P"]})
    changed = xr.DataArray([4.0], {"parameter": ["volume"]})
    for later in (
        going_on(CELL, states, initial={"volume": 4}),
        going_on(CELL, states.assign(volume=4.0)),
        going_on(CELL, by_hand.assign(volume=4.0)),
        going_on(CELL, by_hand.assign(changed=changed)),
    ):
        close(later.gillespie["volume"], 4 * np.exp([0, 0.5]))
    close(going_on(CELL, by_hand).gillespie["volume"], np.exp([0, 0.5]))


def test_a_scenario_acts_on_a_rate_but_not_through_an_initial_value():
    states = states_at_one(CELL)
    close(going_on(CELL, states, parameters={"growth": 0}).gillespie["volume"], np.exp(0.5))
    with pytest.raises(InputError, match=r"initial value of volume.*set volume with initial="):
        going_on(CELL, states, parameters={"first": 2})


def test_states_have_every_species_as_a_count():
    states = states_at_one(DECAY, continuous=["A", "B"])
    assert states.species.values.tolist() == ["A", "G", "B"]
    assert "changed" not in states
    close(states.gillespie["A"], 100 * np.exp(-0.5))
    close(going_on(DECAY, states).gillespie["A"], 100 * np.exp([-0.5, -1]))


def test_exact_states_go_on_as_real_numbers():
    states = states_at_one(DECAY)
    expected = np.outer(states.gillespie["A"], np.exp([0, -0.5]))
    close(going_on(DECAY, states, continuous=["A", "B"]).gillespie["A"], expected)
    close(gd.mean_field(DECAY, start=states, times=[1, 2]).gillespie["A"], expected)
    one = gd.mean_field(DECAY, start=states.sel(replicate=1), times=[1, 2], initial={"B": 0.5})
    assert one.counts.dims == ("time", "species")
    close(one.gillespie["A"], expected[1])
    assert one.gillespie["B"][0] == 0.5


@pytest.mark.parametrize("exactly", [{"method": "direct"}, {"continuous": []}])
def test_an_exact_run_rounds_real_counts_and_says_so(exactly):
    later = going_on(DECAY, states_at_one(DECAY, continuous=["A", "B"]), **exactly)
    assert later.counts.sel(time=1, species=["A", "B"]).values.tolist() == [[61, 39]] * 2
    earlier = "hybrid (approximate, continuous = A, B), rounded to whole counts"
    assert (later.attrs["method"], later.attrs["earlier_methods"]) == ("direct", earlier)


def test_fractions_that_no_run_gave_are_refused():
    states = states_at_one(DECAY)
    with pytest.raises(InputError, match="must be a whole number"):
        going_on(DECAY, states.assign(counts=states.counts + 0.5))
    with pytest.raises(InputError, match="for A; it must be finite and not negative"):
        going_on(DECAY, states.assign(counts=states.counts - 1000), method="mean_field")


def test_stages_pass_from_one_mean_field_to_the_next(tmp_path):
    model = ward()
    results = gd.Ensemble(
        model, times=[1], replicates=1, method="mean_field", sweep={"k": [1, 4]}
    ).run()
    states = results.gillespie.states()
    assert "`" not in str(states) + results.attrs["axes"]
    states.to_netcdf(tmp_path / "states.nc", engine="scipy")
    states = xr.load_dataset(tmp_path / "states.nc", engine="scipy")
    later = going_on(model, states).gillespie["E"].sel(time=2, replicate=0)
    close(later, np.outer(staying(2, np.array([1, 4])), [100, 50]))

    anew = going_on(model, states, initial={"E[old]": 10}).gillespie["E"].sel(time=2, k=4)
    close(anew, [100 * staying(2, 4), 10 * staying(1, 4)])


def test_a_result_of_mean_field_has_states_too():
    model = ward()
    solved = gd.mean_field(model, times=[0, 1], sweep={"k": [1, 4]})
    later = gd.mean_field(model, start=solved.sel(k=4).gillespie.states(), times=[2])
    assert later.counts.dims == ("time", "species")
    close(later.gillespie["E[old]"], 50 * staying(2, 4))
    later = gd.mean_field(model, start=solved.gillespie.states(), times=[2])
    close(later.gillespie["E[old]"].sel(time=2), 50 * staying(2, np.array([1, 4])))
    with pytest.raises(InputError, match="joined from several runs"):
        xr.concat([solved, solved], "way").gillespie.states()


def test_initial_values_come_from_tables_and_named_scenarios(tmp_path):
    (tmp_path / "first.csv").write_text("age,E\nold,2.5\nyoung,0.5\n")
    table = {"table": str(tmp_path / "first.csv"), "value": "E"}
    states = states_at_one(ward(), times=[0], method="mean_field", initial={"E": table})
    close(states.gillespie["E"], [0.5, 2.5])
    states = states_at_one(CELL, sweep={"volume": {"small": 0.5, "large": 2}})
    close(going_on(CELL, states).gillespie["volume"].sel(volume="large", time=2), 2 * np.e)


def test_nobody_is_stuck_in_a_stage_beyond_a_new_shape():
    states = states_at_one(ward(), method="mean_field", parameters={"k": 4})
    later = going_on(ward(), states, sweep={"k": [1, 2]}).gillespie["E[young]"]
    close(later.sel(k=1, time=2), 100 * staying(1, 4) * staying(1, 1))


def test_stages_and_pending_gamma_stays_are_not_taken_for_each_other():
    model = ward()
    staged = states_at_one(model, method="mean_field")
    with pytest.raises(InputError, match=r"E\[young\] is in the stages.*'stage_shares'"):
        going_on(model, staged, method="direct")
    anew = going_on(model, staged.drop_vars("stage_shares"), method="direct", times=[99])
    assert (anew.gillespie["R"] == [100, 50]).all()

    pending = states_at_one(model)
    with pytest.raises(InputError, match=r"E\[young\] are partway through the gamma stay leave"):
        gd.mean_field(model, start=pending, times=[2])
    anew = gd.mean_field(model, start=pending.drop_dims("delayed"), times=[2])
    close(anew.gillespie["E"].sel(time=2), pending.gillespie["E"] * staying(1, 2))
    overridden = gd.mean_field(model, start=pending, times=[2], initial={"E": 10})
    close(overridden.gillespie["E"], 10 * staying(1, 2))


@pytest.mark.parametrize("method", [{}, {"method": "binomial", "dt": 0.5}])
@pytest.mark.slow
def test_pending_exponential_stays_flow_on(method):
    model = ward("exponential(mean=2)")
    states = states_at_one(model, **method)
    later = going_on(model, states, continuous=["E", "R"]).gillespie["E"]
    close(later.sel(time=2), states.gillespie["E"] * np.exp(-0.5))
