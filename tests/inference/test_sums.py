"""`gd.Fit` of a list of filters, whose log-likelihoods are added."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from distributed import Client
from master_equation import DATA, MODEL, exact_filter
from scipy import stats
from test_fit import errors, interrupt_in_round_3, still

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError, InputTypeError, SimulationError, StoreError
from gillespie_dask.inference.estimators.fits.trust import doubts
from gillespie_dask.inference.likelihoods.lookup import as_likelihood
from gillespie_dask.inference.likelihoods.protocol import Rows
from gillespie_dask.runs.verdict import UntrustedFitWarning

# A cohort of patients, who recover as those of the outbreak do, and are each seen by chance.
COHORT = gd.Model(
    species={"ill": 12},
    parameters={"gamma": 1.0, "seen": 0.5},
    reactions={"recover": "ill -> 0 @ gamma * ill"},
    observations={"counted": "binomial(ill, seen)"},
)
SEEN_ONCE = pd.DataFrame({"time": [1.5], "counted": [1]})
PRIORS = {"beta": "uniform(0.5, 6)", "gamma": "uniform(0.1, 2)", "seen": "beta(8, 2)"}


def cohort(particles=30, **options):
    return gd.Filter(COHORT, SEEN_ONCE, particles=particles, **options)


def joint_fit(draws=40, chains=2, seed=1, second=None):
    parts = [gd.Filter(MODEL, DATA, particles=30), second or cohort()]
    return gd.Fit(parts, PRIORS, draws=draws, chains=chains, seed=seed)


@pytest.fixture(scope="module")
def posterior():
    return joint_fit(chains=3).run(workers=1)


def test_the_posterior_and_the_evidence_of_two_models_match_a_grid():
    shares = (np.arange(20) + 0.5) / 20
    axes = 0.5 + 5.5 * shares, 0.1 + 1.9 * shares, stats.beta(8, 2).ppf(shares)
    beta, gamma, seen = np.meshgrid(*axes, indexing="ij")
    outbreak = np.exp([[[exact_filter(b, g)[0]] for g in axes[1]] for b in axes[0]])
    weights = outbreak * stats.binom.pmf(1, 12, seen * np.exp(-1.5 * gamma))
    found = joint_fit(draws=200, chains=12).run(workers=1)
    assert found.trusted == "yes"
    assert errors(np.exp(found.log_evidence), weights.mean()) < 4.5
    assert errors(np.exp(found.log_evidence), weights.mean() * 1.3) > 4.5
    for name, grid in (("beta", beta), ("gamma", gamma), ("seen", seen)):
        for power in (1, 2):
            mean = np.average(grid**power, weights=weights)
            assert errors((found[name] ** power).mean("draw"), mean) < 4.5
    of_outbreak_alone = np.average(gamma[..., :1], weights=outbreak)
    assert errors(found.gamma.mean("draw"), of_outbreak_alone) > 4.5


def test_parts_with_one_seed_share_no_random_numbers():
    part = gd.Filter(MODEL, DATA, particles=30, seed=1)
    job = as_likelihood([part, part]).job(Rows({}, np.arange(2000)), "auto")
    job.compute([np.arange(2000)], out := job.empty(2000), lambda: None)
    first, second = (np.exp(out[f"part_{place}_log_likelihood"]) for place in (0, 1))
    assert abs(np.corrcoef(first, second)[0, 1]) < 4.5 / np.sqrt(2000)
    assert errors(np.exp(out["log_likelihood"]), np.exp(2 * exact_filter()[0])) < 4.5


def test_a_list_of_one_filter_is_that_filter():
    alone, listed = (
        gd.Fit(given, {"gamma": "uniform(0.1, 2)"}, draws=40, seed=1).run(workers=1)
        for given in (cohort(), [cohort()])
    )
    xr.testing.assert_equal(listed, alone)
    xr.testing.assert_equal(listed.gillespie.states(part=0), alone.gillespie.states())


def test_a_store_resumes_extends_and_verifies(tmp_path, posterior):
    interrupt_in_round_3(joint_fit(), tmp_path)
    status = repr(gd.status(tmp_path))
    assert "chain 0: stage" in status
    assert "30 particles + " in status
    assert gd.verify(tmp_path).faults == ()
    xr.testing.assert_equal(gd.resume(tmp_path, workers=2), posterior.isel(chain=slice(2)))
    xr.testing.assert_equal(joint_fit(chains=3, seed=None).run(tmp_path), posterior)
    (tmp_path / "seen/c.1.0").unlink()
    assert gd.verify(tmp_path, repair=True).damaged_shards == ((1,),)
    stored = gd.open(tmp_path)
    xr.testing.assert_equal(stored.gillespie.states(part=1), posterior.gillespie.states(part=1))
    outbreak = gd.Filter(MODEL, DATA, particles=30)
    for other, cause in (
        (joint_fit(second=cohort(particles=31)), "part 1, particles"),
        (joint_fit(seed=2), "seed: 1 in the store, 2 here"),
        (gd.Fit([cohort(), outbreak], PRIORS), "part 0, model"),
        (gd.Fit([outbreak, cohort(), cohort()], PRIORS), "parts: 2 in the store, 3 here"),
        (gd.Fit(cohort(), {"seen": "beta(8, 2)"}), "a sum in the store, a filter here"),
    ):
        with pytest.raises(StoreError, match=cause):
            other.run(tmp_path)


def test_a_cluster_gives_the_same_draws(tmp_path, posterior):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, local_directory=str(tmp_path), **local) as client:
        found = joint_fit(chains=1).run(client=client)
    xr.testing.assert_equal(found, posterior.isel(chain=[0]))


def test_each_part_has_its_bands_states_and_figure(posterior):
    results = posterior.gillespie
    assert results.filtered(part=0, draws=10).observed.sel(name="ill", time=2) == 5
    assert results.filtered(part=1, draws=10).observed.sel(name="counted", time=1.5) == 1
    states = results.states(part=1)
    assert (states.counts >= 1).all()
    assert set(states.gamma.values) == set(posterior.gamma.values.ravel())
    ahead = gd.Ensemble(COHORT, start=states, times=[3], record=["counted"], seed=1).run(workers=1)
    assert results.plot(part=1, draws=10, forecast=ahead).axes[0].get_ylabel() == "counted"
    assert len(results.plot_pairs().axes) == 6
    assert results.summary()["name"].values.tolist() == list(PRIORS)
    assert "30 particles + " in repr(results)
    assert "fitted: gamma, seen" in repr(joint_fit())
    with pytest.raises(InputError, match="from part=0 to part=1"):
        results.states()
    with pytest.raises(InputError, match="part"):
        results.filtered(part=2)
    with pytest.raises(InputError, match="log_likelihood is not that of its first run"):
        posterior.assign(beta=posterior.beta * 2).gillespie.states(part=1)


def test_the_commands_take_a_part(tmp_path):
    store, model = str(tmp_path / "fit.zarr"), str(tmp_path / "cohort.yaml")
    joint_fit().run(store, workers=1)
    COHORT.save(model)
    shown = CliRunner().invoke(main, ["summary", store, "--kind", "filtered", "--part", "1"])
    assert "counted" in shown.output
    ahead = ["run", model, str(tmp_path / "ahead.zarr"), "--start", store, "--t-end", "4.5"]
    assert CliRunner().invoke(main, [*ahead, "--part", "1"]).exit_code == 0
    assert gd.open(tmp_path / "ahead.zarr").time.values[-2:].tolist() == [3, 4.5]


def level(law="normal(a, 1)", **sections):
    sections = {"parameters": {"a": 0}} | sections
    return still({"time": [1], "y": [1.0]}, observations={"y": law}, **sections)


def by_age(labels, name="a"):
    parameters = {f"{name}[age]": 0}
    return level(f"normal({name}[young], 1)", axes={"age": labels}, parameters=parameters)


@pytest.mark.parametrize(
    ("parts", "name", "message"),
    [
        (lambda: [level(), cohort()], "gama", "no part's model has this name.*gamma"),
        (lambda: [level(), cohort()], "recover", "no part's model has this name"),
        (lambda: [level(), by_age(["young", "old"])], "a", "axes or their labels differ"),
        (lambda: [by_age(["old", "young"]), by_age(["young", "old"])], "a", "labels differ"),
        (lambda: [level(parameters={"a": 0, "ill": 1}), cohort()], "ill", "count in only some"),
        (lambda: [level(), cohort(sweep={"seen": [0.1, 0.2]})], "a", "one value for each input"),
        (list, "a", "list of likelihoods is empty"),
    ],
)
def test_parts_and_priors_that_do_not_go_together_are_refused(parts, name, message):
    with pytest.raises(InputError, match=message):
        gd.Fit(parts(), {name: "uniform(0, 9)"})


def test_a_part_must_be_a_likelihood():
    with pytest.raises(InputTypeError, match=r"must come from gd\.Filter"):
        gd.Fit([level(), MODEL], {"a": "normal(0, 1)"})


def test_a_date_must_be_the_same_day_in_every_part():
    parts = [level(calendar=start) for start in ("2024-01-01", "2024-01-05")]
    with pytest.raises(InputError, match="another day in the calendar of each part"):
        gd.Fit(parts, {"a": "normal(2024-01-09, 1)"})


def test_arrays_of_different_parts_keep_their_own_labels():
    parts = [by_age(["young", "old"]), by_age(["young", "middle", "old"], "b")]
    found = gd.Fit(parts, {"a": "normal(0, 1)", "b": "normal(0, 1)"}, draws=100).run(workers=1)
    assert found.a.age.values.tolist() == ["young", "old"]
    assert found.b.age_.values.tolist() == ["young", "middle", "old"]


def test_faults_name_their_part():
    with pytest.raises(SimulationError, match="that part 1 ruled out, no filter got past"):
        gd.Fit([level(), level("poisson(0 * a)")], {"a": "normal(0, 1)"}, draws=20).run(workers=1)
    with pytest.raises(SimulationError, match="(?s)look at a ~ normal.*part 1: "):
        gd.Fit([level(), level("poisson(a * time + 0.1)")], {"a": "normal(0, 1)"}, draws=20).run(
            workers=1
        )


def test_a_wide_prior_stays_cheap_beside_binomial_steps_whose_length_is_doubted():
    growth = gd.Model(
        species={"I": 5},
        parameters={"r": 0.2},
        reactions={"birth": "I -> 2 I @ r * I"},
        observations={"count": "poisson(I)"},
    )
    wide = gd.Filter(growth, pd.DataFrame({"time": [7, 14], "count": [20, 80]}), particles=30)
    stepped = gd.Filter(MODEL, DATA, method="binomial", dt=1, particles=30, parameters={"gamma": 3})
    fit = gd.Fit([wide, stepped], {"r": "uniform(0, 2)"}, draws=40, chains=1, seed=1)
    with pytest.warns(UntrustedFitWarning, match="In part 1, the step is too long"):
        found = fit.run(workers=1)
    assert found.event_limit.max() < 10**5
    assert found.abandoned.min() > 0.5


def test_the_remedy_for_noise_names_every_part(posterior):
    noisy = posterior.assign_coords(log_likelihood_noise=3.0)
    assert "270 particles in part 0 and 270 particles in part 1" in next(doubts(noisy, bool))


def test_callables_come_from_one_model_or_from_one_for_each_part(tmp_path):
    decay = gd.Model(
        species={"A": 8},
        parameters={"a": 1},
        reactions={"decay": ("A ->", lambda x: 0.1 * x[0])},
        observations={"y": "poisson(a * A + 0.1)"},
    )
    parts = [level(), gd.Filter(decay, pd.DataFrame({"time": [1], "y": [5]}), particles=3)]
    found = gd.Fit(parts, {"a": "uniform(0, 2)"}, draws=20, chains=1).run(tmp_path, workers=1)
    with pytest.raises(StoreError, match="part 1: the store's model has Python callables"):
        gd.resume(tmp_path)
    for model in (decay, [part.model for part in parts]):
        xr.testing.assert_equal(gd.resume(tmp_path, model=model), found)
    assert found.gillespie.states(part=1).sizes["replicate"] == 20


def test_a_part_keeps_its_start_in_a_store(tmp_path):
    earlier = gd.Ensemble(COHORT, times=[0.2], replicates=20, seed=1).run(workers=1)
    states = earlier.gillespie.states()
    found = joint_fit(chains=1, second=cohort(start=states)).run(tmp_path, workers=1)
    assert gd.verify(tmp_path).faults == ()
    assert found.gillespie.filtered(part=1, draws=5).t_start == 0.2
    changed = states.copy(deep=True)
    changed["counts"][-1] += 1
    with pytest.raises(StoreError, match="part 1, start"):
        joint_fit(chains=1, second=cohort(start=changed)).run(tmp_path)


def test_a_command_runs_the_draws_of_one_part(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted = joint_fit().run("joint.zarr", workers=1)
    COHORT.save("cohort.yaml")
    command = ["run", "cohort.yaml", "again.zarr", "--posterior", "joint.zarr", "--t-end", "1"]
    refused = CliRunner().invoke(main, command)
    assert refused.exit_code == 2
    assert "lacks beta" in refused.output
    assert CliRunner().invoke(main, [*command, "--part", "1"]).exit_code == 0
    np.testing.assert_array_equal(gd.open("again.zarr")["seen"], fitted["seen"].values.ravel())


def test_an_unknown_prior_is_offered_each_shared_name_once():
    with pytest.raises(InputError, match="choose from ill, gamma, seen$"):
        gd.Fit([cohort(), gd.Filter(gd.Model(**COHORT.to_dict()), SEEN_ONCE)], {"q": "beta(1, 1)"})
