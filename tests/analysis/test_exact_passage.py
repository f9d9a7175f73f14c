"""The passage of a level, against the same paths followed event by event or stopped there."""

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.analysis import rerun
from gillespie_dask.cli.main import main

# Counts come and go about once in a unit of time, so outputs 4 apart miss most crossings.
SITES = gd.Model(
    axes={"site": ["north", "=a,b"], "kind": 2},
    species={"X[site, kind]": 2, "Y": 1},
    parameters={"k": 2, "loss": 1},
    definitions={"half": "Y / 2", "aged": "Y * time"},
    reactions={
        "make[site, kind]": "0 -> X[site, kind] @ k",
        "lose[site, kind]": "X[site, kind] -> 0 @ loss * X[site, kind]",
        "arrive": "0 -> Y @ k",
        "leave": "Y -> 0 @ Y",
    },
    record=["X", "Y", "half", "aged"],
)
QUEUE = {"species": {"Y": 1}, "reactions": {"arrive": "0 -> Y @ 2", "leave": "Y -> 0 @ Y"}}
TIMES = [0, 4, 8]


def run(model=SITES, store=None, **options):
    options = {"times": TIMES, "replicates": 40, "seed": 1} | options
    return gd.Ensemble(model, **options).run(store, workers=1)


@pytest.fixture(scope="module")
def swept():
    return run(sweep={"k": [1.5, 2], "loss": [1, 2]})


def assert_exact(found, condition, model=SITES, **options):
    stopped = run(model, stop_when=condition, **options)
    expected = stopped.gillespie.first_passage(times=found["time"].to_numpy())
    xr.testing.assert_equal(found, expected)
    assert found["passed"].any()


def test_it_is_that_of_the_master_equation():
    law = gd.master_equation(gd.Model(**QUEUE), times=[2.5, 8])
    truth = law.gillespie.first_passage("Y", at_least=6)["probability"].values
    results = run(gd.Model(**QUEUE), replicates=4000).gillespie
    error = np.sqrt(truth * (1 - truth) / 4000)
    found = results.first_passage("Y", at_least=6, times=[2.5, 8])["probability"]
    assert (abs(found - truth) < 4 * error).all()
    seen = results.first_passage("Y", at_least=6, recompute=False)
    assert seen["probability"][-1] < truth[-1] - 4 * error[-1] < seen["upper"][-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "options", "cell", "condition"),
    [
        ("Y", {"at_least": 5}, {}, "Y >= 5"),
        ("half", {"at_most": 0.25}, {}, "Y == 0"),
        ("X", {"at_least": 13, "total": True}, {}, "sum(X) >= 13"),
        ("X", {"at_least": 5}, {"site": "north", "kind": 1}, "X[north, 1] >= 5"),
        (
            ["Y", "X"],
            {"at_most": 1, "total": "site"},
            {"kind": 0},
            "Y + sum(X[s, 0] for s in site) <= 1",
        ),
    ],
)
def test_it_is_that_of_a_run_stopped_at_the_level(swept, names, options, cell, condition):
    found = swept.gillespie.first_passage(names, times=[1.3, 8], **options).sel(cell, drop=True)
    assert_exact(found, condition, sweep={"k": [1.5, 2], "loss": [1, 2]})


def test_an_extinction_that_is_undone_is_counted():
    assert_exact(run().gillespie.extinction("Y"), "Y == 0")


@pytest.mark.parametrize(
    "options",
    [
        {"method": "rejection"},
        {"method": "nodes"},
        {"method": "binomial", "dt": 0.5},
        {"method": "tau"},
    ],
)
def test_every_method_follows_its_own_paths(options):
    ds = run(peaks=["Y"], **options)
    found = ds.gillespie.first_passage("Y", at_least=5)
    assert "bound" not in found.coords
    assert found["passed"][-1] == (ds.peak >= 5).sum() > (ds.gillespie["Y"] >= 5).any("time").sum()


@pytest.mark.parametrize("keep", ["replicates", "summary"])
def test_a_store_and_a_summary_give_the_same_in_any_batches(swept, keep, tmp_path, monkeypatch):
    expected = swept.gillespie.first_passage("X", at_least=7, total="kind")
    in_memory = run(sweep={"k": [1.5, 2], "loss": [1, 2]}, keep=keep)
    run(store=tmp_path, sweep={"k": [1.5, 2], "loss": [1, 2]}, keep=keep)
    monkeypatch.setattr(rerun, "_BATCH_BYTES", 10_000)
    for ds in (in_memory, gd.open(tmp_path)):
        found = ds.sel(k=[2]).gillespie.first_passage("X", at_least=7, total="kind")
        xr.testing.assert_identical(found, expected.sel(k=[2]))


def test_it_counts_from_the_start_whatever_times_are_kept():
    assert_exact(run().sel(time=[8]).gillespie.first_passage("Y", at_least=5), "Y >= 5")


def test_paths_that_end_first_are_censored_and_those_that_start_late_are_unseen():
    ds = run(stop_when="Y == 0 or sum(X) >= 13", peaks=["Y"])
    found = ds.gillespie.first_passage("Y", at_least=4).sel(time=8)
    assert found["passed"] == (ds.peak >= 4).sum() > 0
    assert found["censored"] == ((ds.peak < 4) & (ds.termination == 3)).sum() > 0

    states = run(times=[3], stop_when="Y >= 3").gillespie.states()
    later = run(start=states, times=[1, 4], peaks=["Y"])
    found = later.gillespie.first_passage("Y", at_least=5)
    assert found["censored"].values.tolist() == [(states.time > 1).sum(), 0]
    assert found["passed"][-1] == (later.peak >= 5).sum()


def test_an_element_that_is_not_recorded_stays_unknown():
    ds = run(record=["X[north,0]", 'X["=a,b",1]'])
    found = ds.gillespie.first_passage("X", at_least=5)["probability"].sel(time=8)
    np.testing.assert_array_equal(found.isnull(), [[False, True], [True, False]])


def saved(ds):
    return xr.Dataset.from_dict(ds.to_dict() | {"attrs": {str(k): v for k, v in ds.attrs.items()}})


@pytest.mark.parametrize(
    ("change", "name", "why"),
    [
        (saved, "Y", "does not lead back to its run"),
        (lambda ds: xr.concat([ds, run(seed=2)], "replicate"), "Y", "several seeds"),
        (
            lambda ds: xr.concat([ds, run(parameters={"k": 3})], "run", data_vars="all"),
            "Y",
            "other values of event_count",
        ),
        (lambda ds: ds.assign(counts=2 * ds.counts), "Y", "other values of samples"),
        (lambda ds: ds[["counts"]], "Y", "has lost 'event_count'"),
        (lambda ds: ds, "aged", "reads time"),
    ],
)
def test_what_cannot_be_computed_again_is_named_as_a_bound(change, name, why):
    ds = change(run())
    found = ds.gillespie.first_passage(name, at_least=4)
    assert why in found.attrs["bound"]
    assert (found.to_dataframe()["bound"] == "lower").all()
    assert (found["upper"] == 1).all()
    seen = (ds.gillespie[name] >= 4).any("time").mean("replicate")
    np.testing.assert_allclose(found["probability"].sel(time=8), seen)


def test_a_data_array_gives_a_bound_and_firings_do_not():
    results = run(record=["Y", "arrive"]).gillespie
    assert results.first_passage(results["Y"], at_least=4)["bound"] == "lower"
    assert "bound" not in results.first_passage("arrive", at_least=9).coords


def test_a_store_with_callables_needs_its_model(tmp_path):
    model = gd.Model(
        **QUEUE | {"reactions": QUEUE["reactions"] | {"leave": ("Y -> 0", lambda x: x[0])}}
    )
    expected = run(model, tmp_path, replicates=5).gillespie.extinction("Y")
    assert "bound" not in expected.coords
    results = gd.open(tmp_path).gillespie
    assert "with model=" in results.extinction("Y").attrs["bound"]
    xr.testing.assert_identical(results.extinction("Y", model=model), expected)


@pytest.mark.parametrize(
    ("changes", "options", "names", "level", "is_exact"),
    [
        ({}, {}, ["E", "I"], {"at_most": 0}, True),
        ({}, {}, "R", {"at_least": 3}, True),
        ({}, {}, "S", {"at_most": 5}, True),
        ({}, {}, "I", {"at_most": 0}, False),
        ({}, {}, ["E", "I"], {"at_most": 1}, False),
        ({}, {}, "I", {"at_least": 3}, False),
        ({}, {"parameters": {"force": 0.1}}, ["E", "I"], {"at_most": 0}, False),
        ({"wane": "R -> S @ R"}, {}, "R", {"at_least": 3}, False),
        ({"onset": "E -> I @ E after 1"}, {}, ["E", "I"], {"at_most": 0}, False),
        ({"onset": "E -> I after 1"}, {}, ["E", "I"], {"at_most": 0}, True),
    ],
)
def test_samples_are_exact_only_for_a_sum_that_cannot_come_back(
    changes, options, names, level, is_exact
):
    reactions = {"infect": "S -> E @ force * S", "onset": "E -> I @ E", "recover": "I -> R @ I"}
    model = gd.Model(
        species={"S": 9, "E": 1, "I": 1, "R": 0},
        definitions={"force": "I / 6"},
        reactions=reactions | changes,
    )
    ds = gd.Ensemble(model, times=TIMES, replicates=5, seed=1, **options).run(engine="numpy")
    assert ("bound" not in saved(ds).gillespie.first_passage(names, **level).coords) == is_exact


def test_figures_and_commands_name_a_bound(tmp_path):
    results = run(store=tmp_path).gillespie
    for recompute in (True, False):
        figure = results.plot_first_passage("Y", at_least=5, recompute=recompute)
        expected = results.first_passage("Y", at_least=5, recompute=recompute)["probability"]
        drawn = np.interp(expected["time"], *figure.axes[0].lines[0].get_data())
        np.testing.assert_array_equal(drawn, expected)
        assert ("lower bound" in figure.axes[0].get_ylabel()) != recompute

        words = f"Y --kind first-passage --at-least 5 {'' if recompute else '--no-recompute'}"
        said = CliRunner().invoke(main, ["summary", str(tmp_path), *words.split()]).output
        assert f" {expected[-1]:.5g} " in said
        assert ("This is a lower bound" in said) != recompute


def test_a_summary_pools_all_the_replicates_that_have_a_sample():
    states = run(times=[6], stop_when="Y >= 4").gillespie.states()
    options = {"start": states, "times": range(9), "stop_when": "Y <= 1", "sweep": {"k": [2, 3]}}
    full, summary = (run(**options, keep=keep) for keep in ("replicates", "summary"))
    for name, time in (("X", slice(None)), ("half", [1, 6])):
        expected = full.gillespie.distribution(name, time=time)["replicates"]
        xr.testing.assert_equal(
            summary.gillespie.distribution(name, time=time)["replicates"], expected
        )
        bound = saved(summary).gillespie.distribution(name, time=time)["replicates_at_least"]
        assert (bound < expected).all()
    figure = saved(summary).gillespie.plot_distribution("Y", time=slice(None))
    assert "From at least" in figure.get_supxlabel()


def test_a_definition_that_the_run_replaces_is_not_read_as_its_formula():
    model = gd.Model(species={"A": 0}, definitions={"D": "A"}, reactions={"birth": "0 -> A @ 1"})
    pulse = {"steps": {0: 0, 0.4: 9, 0.6: 0}}
    options = {"times": [0, 1], "replicates": 5, "seed": 1, "record": ["D"]}
    ds = gd.Ensemble(model, parameters={"D": pulse}, **options).run(workers=1)
    assert ds.gillespie.first_passage("D", at_least=5).probability.values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("times", "record"), [([3, 4.4, 5.7, 7], ["A", "B"]), ([3, 5, 7], ["A", "B", "y"])]
)
def test_paths_are_computed_again_with_the_steps_that_their_outputs_cut(times, record):
    model = gd.Model(
        species={"A": 500, "B": 0},
        reactions={"move": "A -> B @ 0.1 * A", "leave": "B -> 0 after 3"},
        observations={"y": {"law": "poisson(move)", "over": 1.5}},
    )
    states = gd.Ensemble(model, times=[2.3], replicates=20, seed=1).run().gillespie.states()
    options = {"times": times, "record": record, "method": "binomial", "dt": 1, "seed": 2}
    ds = gd.Ensemble(model, start=states, peaks=["B"], **options).run(workers=1)
    np.testing.assert_array_equal(ds.gillespie.states().counts, ds.counts.isel(time=-1))
    passage = ds.gillespie.first_passage("B", at_least=125)
    assert "bound" not in passage.coords
    assert passage.probability[-1] == (ds.peak >= 125).mean()
