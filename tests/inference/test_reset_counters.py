"""A counter that is read only just after its reset is pointed out, and so is a flat likelihood."""

import warnings

import pandas as pd
import pytest

import gillespie_dask as gd

WEEKS = [7, 14, 21]
DATA = pd.DataFrame({"time": WEEKS, "cases": [5, 8, 3]})
ADVICE = "species new is 0 whenever .* event reset .* the reaction infection instead"

pytestmark = pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")


def outbreak(trigger=None, law="poisson(new + 0.1)", sets=None, **sections):
    return gd.Model(
        species={"S": 40, "I": 3, "new": 0, "earlier": 0},
        parameters={"beta": 0.3, "week": 7},
        reactions={
            "infection": "S -> I + new @ beta * I / 43 * S",
            "recovery": "I -> 0 @ 0.1 * I",
        },
        events={"reset": {**(trigger or {"every": "week"}), "set": sets or {"new": 0}}},
        observations={"cases": law},
        **sections,
    )


def warnings_of(model, times=WEEKS, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gd.Ensemble(model, times=times, replicates=2, seed=1, **options)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    "trigger", [{"every": "week"}, {"every": 1}, {"at": WEEKS}, {"when": "time % 7 == 0"}]
)
def test_an_ensemble_warns_of_a_counter_that_reads_zero(trigger):
    with pytest.warns(UserWarning, match=ADVICE) as caught:
        ensemble = gd.Ensemble(outbreak(trigger), times=[0, *WEEKS], replicates=2, seed=1)
    assert [warning.filename for warning in caught] == [__file__]
    results = ensemble.run(engine="numpy").gillespie
    assert not results["new"].any()
    assert (results["S"].sel(time=21) < 40).any()


@pytest.mark.parametrize(
    "options",
    [
        {"record": ["cases"]},
        {"record": ["share"]},
        {"method": "mean_field"},
        {"method": "binomial", "dt": 0.25},
        {"times": [5, 10], "parameters": {"week": 5}},
        {"times": [28]},
    ],
)
def test_the_warning_follows_what_is_read_and_when(options):
    [message] = warnings_of(outbreak(definitions={"share": "new / 43"}), **options)
    assert "the reaction infection instead" in message


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ({}, {"record": ["S", "infection"]}),
        ({}, {"times": [7, 10, 14]}),
        ({}, {"parameters": {"week": 14}}),
        ({}, {"sweep": {"week": [7, 14]}}),
        ({"trigger": {"at": [7, 14]}}, {}),
        ({"trigger": {"at": 7}}, {"times": [0, 7]}),
        ({"trigger": {"every": 7, "last": 14}}, {}),
        ({"trigger": {"every": 7, "after": 1}}, {}),
        ({"trigger": {"when": "time >= 7"}}, {}),
        ({"trigger": {"when": "new > 5"}}, {}),
        ({"sets": {"new": 1}}, {}),
        ({"sets": {"S": 0}}, {"record": ["S"]}),
        ({"sets": {"I": 0}}, {}),
        ({"sets": {"earlier": "new", "new": 0}}, {}),
        (
            {"sets": {"earlier": "earlier + new", "new": 0}, "law": "poisson(earlier + new)"},
            {"record": ["cases"]},
        ),
    ],
)
def test_an_honest_model_gets_no_warning(model, options):
    assert warnings_of(outbreak(**model), **options) == []


def test_each_element_of_an_array_is_judged_by_its_own_resets():
    model = gd.Model(
        axes={"town": ["a", "b"]},
        species={"new[town]": 0},
        parameters={"period[town]": [14, 7]},
        reactions={"arrival[town]": "0 -> new[town] @ 1"},
        definitions={"total": "sum(new)"},
        events={"reset[town]": {"every": "period[town]", "set": {"new[town]": 0}}},
    )
    assert warnings_of(model, record=["new[a]"]) == []
    for record in (["new"], ["total"]):
        [message] = warnings_of(model, record=record)
        assert "species new[b] is 0" in message
        assert "reaction arrival" in message


@pytest.mark.parametrize("law", ["poisson(new + 0.1)", "poisson(new)"])
def test_a_filter_names_the_reaction_and_asks_for_no_particles(law, tmp_path):
    filters = gd.Filter(outbreak(law=law), DATA, particles=10, seed=1)
    for store in (None, tmp_path / "filter.zarr"):
        with pytest.warns(UserWarning, match=ADVICE):
            results = filters.run(store, engine="numpy")
        assert results.attrs["trusted"] == "no"
        assert "particles" not in results.attrs["doubts"]


def test_a_filter_goes_by_the_times_at_which_the_observation_has_data():
    def doubts(data, **model):
        filters = gd.Filter(outbreak(**model), data, particles=10, seed=1)
        return filters.run(engine="numpy").attrs.get("doubts", "")

    assert "reset" in doubts(pd.DataFrame({"time": [7, 10, 14], "cases": [5, None, 3]}))
    assert "reset" not in doubts(pd.DataFrame({"time": [7, 10, 14], "cases": [5, 2, 3]}))
    assert "reset" not in doubts(DATA, law="poisson(infection + 0.1)")


def test_a_filter_that_only_records_the_counter_warns_as_an_ensemble_does():
    with pytest.warns(UserWarning, match=ADVICE):
        gd.Filter(outbreak(law="poisson(infection + 0.1)"), DATA, particles=10, record=["new"])


def fit_and_maximum(likelihood, starts=1):
    fit = gd.Fit(likelihood, {"beta": "uniform(0.1, 1)"}, draws=30, chains=1)
    return fit, gd.Maximize(likelihood, {"beta": (0.1, 1)}, starts=starts, seed=1)


def test_a_fit_and_a_maximum_name_the_reaction():
    likelihood = gd.Filter(outbreak(), DATA, method="mean_field", seed=1)
    for estimator in (*fit_and_maximum(likelihood), *fit_and_maximum([likelihood, likelihood])):
        with pytest.warns(UserWarning, match=f"likelihood is the same at every .*{ADVICE}"):
            assert estimator.run().attrs["trusted"] == "no"
    impossible = gd.Filter(outbreak(law="poisson(new)"), DATA, method="mean_field", seed=1)
    with pytest.raises(gd.Error, match=ADVICE):
        fit_and_maximum(impossible)[0].run()


@pytest.mark.parametrize(
    "options", [{"method": "mean_field"}, pytest.param({"particles": 5}, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("law", "is_flat"), [("poisson(5)", True), ("poisson(20 * beta)", False)])
def test_a_likelihood_that_ignores_the_values_is_not_trusted(options, law, is_flat):
    likelihood = gd.Filter(outbreak(law=law), DATA, seed=1, **options)
    for estimator in fit_and_maximum(likelihood):
        doubts = estimator.run().attrs.get("doubts", "")
        assert ("likelihood is the same at every" in doubts) == is_flat


def test_draws_that_the_data_confines_to_a_plateau_are_no_flat_likelihood():
    model = outbreak(law="poisson(5 + 500 * (beta > 0.4))")
    posterior = fit_and_maximum(gd.Filter(model, DATA, method="mean_field", seed=1))[0].run()
    assert len(set(posterior["log_likelihood"].values.flat)) == 1
    assert "is the same" not in posterior.attrs.get("doubts", "")
