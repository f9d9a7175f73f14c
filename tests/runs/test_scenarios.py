"""What is given to a continued run takes effect or is refused, and nothing carried is lost."""

import numpy as np
import pytest
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main


def model_with(parameters, rates=("beta", "gamma"), **sections):
    """It records the rate of each of its reactions."""
    defined = {f"rate{n}": f"({rate}) * (X >= 0)" for n, rate in enumerate(rates)}
    return gd.Model(
        **{"species": {"X": 0}}
        | sections
        | {"definitions": sections.get("definitions", {}) | defined},
        parameters=parameters,
        reactions={f"make{n}": f"0 -> X @ {name}" for n, name in enumerate(defined)},
        record=list(defined),
    )


def run(model, **options):
    return gd.Ensemble(model, seed=1, **options).run(engine="numpy")


def states_after(model, **parameters):
    return run(model, times=[1], replicates=2, parameters=parameters).gillespie.states()


def rates(model, states, **options):
    """Those of the last replicate."""
    ds = run(model, start=states, times=[2], **options)
    return ds.derived.isel(replicate=-1, time=0).values.tolist()


SIR = {"R0": 3, "gamma": 2, "beta": "R0 * gamma"}
AGES = {"axes": {"age": ["child", "adult"]}}
BY_AGE = ['beta["child"]', 'beta["adult"]']


@pytest.mark.parametrize("beta", [0.3, [0.3, 0.29] * 10], ids=["given", "drawn"])
def test_a_sweep_of_r0_ends_an_outbreak_whose_beta_was_set(examples, beta):
    model = gd.load(examples / "sir.yaml")
    states = run(model, times=[10], replicates=20, parameters={"beta": beta}).gillespie.states()
    ds = run(model, start=states, times=[400], sweep={"R0": [3, 0]})
    recovered = ds.gillespie["R"].squeeze()
    assert recovered.sel(R0=3).min() > 800
    np.testing.assert_array_equal(recovered.sel(R0=0), 1000 - states.counts.sel(species="S"))
    assert "beta" not in ds.gillespie.states()


def test_so_does_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model_with(SIR).save("m.yaml")
    for line in ("a --t-end 1 --replicates 1 --set beta=9", "b --start a --t-end 2 --set R0=5"):
        assert CliRunner().invoke(main, f"run m.yaml {line} --engine numpy".split()).exit_code == 0
    assert gd.open("b").derived.values[0, -1].tolist() == [10, 2]


def test_a_scenario_passes_through_a_chain_of_carried_parameters_and_definitions():
    parameters = {"R0": 3, "gamma": 2, "Rt": "R0", "beta": "Rt * gamma"}
    model = model_with(parameters, ["force", "gamma"], definitions={"force": "beta"})
    for carried in ({"Rt": 7}, {"force": 7}, {"Rt": 7, "beta": 8, "force": 9}):
        states = states_after(model, gamma=4, **carried)
        assert rates(model, states, parameters={"R0": 5}) == [20, 4]
        assert rates(model, states, parameters={"R0": 5, "gamma": 1}) == [5, 1]


def test_a_released_sweep_tells_of_the_past():
    model = model_with(SIR)
    states = run(model, times=[1], replicates=1, sweep={"beta": [1, 2]}).gillespie.states()
    ds = run(model, start=states, times=[2], parameters={"R0": 5})
    assert ds.end_time.dims == ("beta_before", "replicate")
    assert ds.derived.values[..., 0].ravel().tolist() == [10, 10]


def test_what_a_rate_reads_itself_leaves_a_carried_value_alone():
    model = model_with(SIR | {"days": 0.5, "gamma": "1 / days"})
    states = states_after(model, beta=[7, 9])
    assert rates(model, states, parameters={"gamma": 5}) == [9, 5]
    assert rates(model, states, parameters={"days": 0.25}) == [9, 4]


def test_an_input_that_is_given_again_is_no_scenario():
    model = model_with(SIR | {"seeds": 1}, species={"X": "seeds"})
    same = {"R0": {"steps": {0: 1, 5: 2}}, "seeds": [4, 5]}
    assert rates(model, states_after(model, beta=9, **same), parameters=same) == [9, 2]


@pytest.mark.parametrize(
    ("parameters", "reads", "cause"),
    [
        ({"beta": "R0 * gamma * contact"}, [], "also bring in R0"),
        ({"beta": "0.6 * contact"}, [], "formula's own numbers"),
        ({"beta": "contact", "other": "contact"}, ["other"], "the rest of the model"),
    ],
)
def test_a_scenario_with_two_readings_is_refused(parameters, reads, cause):
    model = model_with(SIR | {"contact": 1} | parameters, ["beta", "gamma", *reads])
    states = states_after(model, beta=[7, 9])
    message = rf"beta comes from the states.* contact\..*{cause}.* states.drop_vars\(\['beta'\]\)"
    with pytest.raises(gd.Error, match=message):
        rates(model, states, sweep={"contact": [1, 0]})
    assert rates(model, states.drop_vars(["beta"]), parameters={"contact": 0})[0] == 0
    assert rates(model, states, parameters={"contact": 0, "beta": states.beta})[0] == 9


def test_elements_go_by_what_each_of_them_reads():
    model = model_with({"q[age]": 2, "R0": 3, "beta[age]": "R0 * q[age]"}, BY_AGE, **AGES)
    states = states_after(model, **{'beta["child"]': 9})
    assert rates(model, states, parameters={'q["adult"]': 1}) == [9, 3]
    assert rates(model, states, parameters={'q["child"]': 1}) == [3, 6]
    with pytest.raises(gd.Error, match=r"beta\[child\] comes from the states.* rest of the model"):
        rates(model, states, parameters={"R0": 0})
    states = states_after(model, beta=[7, 9])
    assert rates(model, states, parameters={"R0": 5, "q": [1, 2]}) == [5, 10]
    model = model_with({"q[age]": 2, "beta[age]": "q[age]"}, BY_AGE, **AGES)
    with pytest.raises(gd.Error, match=r"beta\[adult\] does not, and they are carried as one"):
        rates(model, states, parameters={'q["child"]': 1})


@pytest.mark.parametrize(
    ("parameters", "sections", "cause"),
    [
        (SIR, {"events": {"e": {"at": 0.5, "set": {"beta": 1}}}}, "beta, which keeps.*set beta it"),
        (SIR | {"beta": {"initial": "poisson(R0)"}}, {}, "beta, which keeps"),
        (SIR | {"beta": 1}, {"species": {"X": "R0"}}, "initial count of X.*with initial="),
        (SIR | {"beta": 1}, {"events": {"e": {"at": 1, "set": {"beta": "R0"}}}}, "the event e"),
    ],
    ids=["set by an event", "drawn at the start", "a count", "a spent event"],
)
def test_a_scenario_for_what_the_past_has_settled_is_refused(parameters, sections, cause):
    model = model_with(parameters, **sections)
    with pytest.raises(gd.Error, match=f"R0 would have no effect.* {cause}"):
        rates(model, states_after(model), sweep={"R0": [3, 0]})


def test_a_scenario_reaches_the_paths_and_the_events_that_are_still_open():
    events = {"e": {"when": "alarm > 0", "set": {"beta": 1}}}
    model = model_with(SIR | {"alarm": 0}, events=events)
    ds = run(model, start=states_after(model, alarm=[1, 0]), times=[2], parameters={"R0": 5})
    assert ds.derived.values[:, 0, 0].tolist() == [1, 10]
    model = model_with(SIR | {"beta": 1}, events={"e": {"at": [0, 1.5], "set": {"beta": "R0"}}})
    assert rates(model, states_after(model), parameters={"R0": 5}) == [5, 2]


def test_a_carried_input_that_the_model_lacks_must_be_renamed_or_dropped():
    states = states_after(model_with(SIR), beta=[7, 9])
    renamed = model_with({"b": 1}, ["b"])
    with pytest.raises(gd.Error, match=r"input beta, which is no .*rename.*drop_vars\(\['beta'\]"):
        rates(renamed, states)
    assert rates(renamed, states.rename({"beta": "b"})) == [9]
    assert rates(renamed, states.drop_vars(["beta"])) == [1]
    assert rates(model_with({"beta": 1, "b": "beta"}, ["b"]), states) == [9]


def test_so_must_a_large_one():
    states = states_after(model_with(SIR), beta={"steps": dict.fromkeys(range(-2000, 1), 9)})
    renamed = model_with({"b": 1}, ["b"])
    with pytest.raises(gd.Error, match=r"drop_vars\(\['beta', 'beta_checksum'\]\)"):
        rates(renamed, states)
    assert rates(renamed, states.rename({"beta": "b"})) == [9]
    assert rates(renamed, states.drop_vars(["beta", "beta_checksum"])) == [1]


def test_and_a_value_that_an_event_has_set():
    events = {"e": {"at": 0.5, "set": {"beta": 9}}, "never": {"at": 99, "set": {"gamma": 0}}}
    states = states_after(model_with(SIR, events=events))
    renamed = model_with({"b": 1}, ["b"])
    with pytest.raises(gd.Error, match=r"value of beta, which is no .*drop_sel"):
        rates(renamed, states)
    assert rates(renamed, states.drop_sel(parameter=["beta"])) == [1]
    assert rates(renamed, states.assign_coords(parameter=["gamma", "b"])) == [9]
