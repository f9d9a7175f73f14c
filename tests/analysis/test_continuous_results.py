"""The accessor, stores and summaries of ensembles with variables, continuous species and flows."""

import numpy as np
import pytest
import xarray as xr
from process_cluster import used_process_cluster

import gillespie_dask as gd
from gillespie_dask.errors import InputError, StoreError

MODEL = gd.Model(
    species={"G": 1, "A": 100, "B": 0},
    parameters={"k": 0.5},
    variables={"volume": {"initial": 1, "rate": "0.5 * volume * G"}},
    definitions={"both": "A + B"},
    reactions={"off": "G -> 0 @ 0.3 * G", "turn": "A -> B @ k * A"},
)
TIMES = np.arange(5.0)
A = 100 * np.exp(-0.5 * TIMES)
RECORD = ["G", "A", "B", "volume", "turn", "off", "both"]


def ensemble(**options):
    defaults = {"times": TIMES, "replicates": 40, "seed": 1, "record": RECORD}
    return gd.Ensemble(MODEL, **defaults | {"continuous": ["A", "B"]} | options)


@pytest.fixture(scope="module")
def results():
    return ensemble(peaks=["volume", "B"]).run()


def close(actual, expected):
    np.testing.assert_allclose(actual, np.broadcast_to(expected, np.shape(actual)), rtol=2e-5)


def test_summaries_and_distributions(results):
    close(results.gillespie.summary("A")["mean"], A)
    close(results.gillespie["peak(B)"], 100 - A[-1])
    volume = results.gillespie["volume"].sel(time=4)
    close(results.gillespie["peak(volume)"], volume)
    edges = [1, 2, 4, 8]
    frequency = results.gillespie.distribution("volume", bins=edges)["frequency"]
    assert frequency.values.tolist() == np.histogram(volume, edges)[0].tolist()
    joint = results.gillespie.joint_distribution("G", "volume", bins=(2, [1, 7.38, 8]))
    assert joint["frequency"][1, 1] == results.gillespie["G"].sel(time=4).sum()


def test_a_flow_is_counted_by_interval(results):
    close(results.gillespie["turn"][:, 1:], -np.diff(A))
    close(results.gillespie.total("turn", "time"), 100 - A[-1])
    passage = results.gillespie.first_passage("turn", at_least=30)
    assert passage["probability"].values.tolist() == [0, 1, 1, 1, 1]
    with pytest.raises(InputError, match="turn is a reaction"):
        results.gillespie.extinction("turn")
    with pytest.raises(InputError, match="volume does not count firings"):
        results.gillespie.total("volume", "time")
    later = ensemble(start=results.gillespie.states(), times=[4, 5]).run()
    means = later.gillespie.summary(["turn", "A"])["mean"].sel(time=4)
    assert means.isnull().values.tolist() == [True, False]


@pytest.mark.parametrize("keep", ["replicates", "summary"])
def test_passages_are_found_at_their_exact_times(results, keep):
    accessor = ensemble(keep=keep).run().gillespie
    halved = 2 * np.log(2) + np.array([-1e-4, 1e-4])
    passage = accessor.first_passage("A", at_most=50, times=halved)
    assert passage["probability"].values.tolist() == [0, 1]
    doubled = int((results.gillespie["volume"].sel(time=4) >= 2).sum())
    passage = accessor.first_passage("volume", at_least=2, times=halved)
    assert passage["passed"].values.tolist() == [0, doubled]
    extinct = accessor.extinction("G")["passed"]
    assert (extinct == (results.gillespie["G"] == 0).sum("replicate")).all()


@pytest.mark.parametrize("names", ["A", "both", ["G", "A"]])
def test_a_continuous_species_has_no_extinction(results, names):
    with pytest.raises(InputError, match=r"A is continuous in this run.*at_most=0\.5"):
        results.gillespie.extinction(names)


def test_there_is_no_chance_of_absorption_to_give(results):
    with pytest.raises(InputError, match="'hybrid' is never absorbed"):
        results.gillespie.extinction()


@pytest.mark.parametrize("condition", ["A < 50", "A <= 50"])
def test_a_stop_at_a_real_level_is_not_taken_for_a_whole_one(condition):
    stopped = ensemble(stop_when=condition).run()
    close(stopped.end_time, 2 * np.log(2))
    assert stopped.gillespie["turn"].sel(time=2).isnull().all()
    assert stopped.gillespie.first_passage("A", at_most=49)["passed"][-1] == 0
    assert stopped.gillespie.first_passage("A", at_most=50)["passed"][-1] == 40
    early = stopped.gillespie.first_passage("A", at_most=50.9, times=[1.37])
    assert early["passed"] == 40


def test_a_name_that_is_whole_in_only_some_runs_is_refused(results):
    joined = xr.concat([results, ensemble(continuous=None).run()], "way", join="outer")
    with pytest.raises(InputError, match="A is partly in 'counts'"):
        joined.gillespie.summary("A")


def test_contrasts_of_an_initial_value_are_paired():
    swept = ensemble(sweep={"volume": [1, 3]}).run()
    effect = swept.gillespie.contrast("volume", time=4).sel(volume=3)
    at_one = swept.gillespie["volume"].sel(volume=1, time=4)
    close(effect["mean"], 2 * at_one.mean())
    close(effect["max"], 2 * at_one.max())


@pytest.mark.slow
def test_a_summary_has_the_figures_of_the_replicates(results, tmp_path):
    ensemble(keep="summary", replicates=10).run(tmp_path / "store")
    summary = ensemble(keep="summary").run(tmp_path / "store")
    for figure in ("mean", "min", "max"):
        close(summary.gillespie.summary()[figure], results.gillespie.summary()[figure])


@pytest.mark.slow
@pytest.mark.parametrize("way", [{}, {"continuous": None, "method": "mean_field"}])
def test_a_store_extends_and_resumes(way, tmp_path):
    store = tmp_path / "store"
    way |= {"sweep": {"volume": [1, 2]}}
    ensemble(replicates=3, **way).run(store)
    extended = ensemble(replicates=6, **way).run(store)
    whole = ensemble(replicates=6, **way).run()
    for stored in (extended, gd.resume(store), gd.open(store)):
        xr.testing.assert_equal(stored.load(), whole)
    xr.testing.assert_equal(gd.open(store).gillespie.states(), whole.gillespie.states())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"continuous": ["A"]}, r"in continuous: \('A', 'B'\) in the store, \('A',\) here$"),
        ({"continuous": None}, r"in continuous: \('A', 'B'\) in the store, None here$"),
        ({"tolerance": 1e-7}, r"tolerance: 1e-06 in the store, 1e-07 here$"),
        ({"initial": {"volume": 2}}, r"initial \(volume\): "),
    ],
)
def test_a_store_names_what_differs(change, words, tmp_path):
    ensemble(replicates=2).run(tmp_path / "store")
    with pytest.raises(StoreError, match=words):
        ensemble(replicates=2, **change).run(tmp_path / "store")


@pytest.mark.slow
def test_worker_processes_give_the_same_results(results, tmp_path):
    swept = {"sweep": {"volume": [1, 2, 3]}, "times": TIMES}
    with used_process_cluster(tmp_path) as client:
        stored = ensemble(peaks=["volume", "B"]).run(tmp_path / "s", client=client, shard_size=8)
        summary = ensemble(keep="summary").run(client=client, shard_size=8)
        solved = gd.mean_field(MODEL, client=client, **swept)
        states = stored.gillespie.states()
        later = ensemble(start=states, times=[5]).run(client=client, shard_size=8)
        xr.testing.assert_equal(stored.load(), results)
    close(summary.gillespie.summary("A")["mean"], A)
    xr.testing.assert_equal(solved, gd.mean_field(MODEL, **swept))
    xr.testing.assert_equal(later, ensemble(start=states, times=[5]).run())


def test_reports_read_flows_and_variables():
    laws = {"turned": "normal(mean=turn, sd=1e-6)", "size": "normal(mean=volume, sd=1e-6)"}
    model = gd.Model(**MODEL.to_dict(), observations=laws)
    options = {"continuous": ["A", "B"], "record": [*laws, "volume"], "seed": 1}
    accessor = gd.Ensemble(model, times=TIMES[1:], replicates=3, **options).run().gillespie
    close(accessor["turned"], -np.diff(A))
    close(accessor.total("turned", "time"), 100 - A[-1])
    close(accessor["size"], accessor["volume"])


def test_a_plot_has_the_species_and_variables_and_names_the_method(results):
    figure = results.gillespie.plot(mean_field=True, col="name")
    assert [ax.get_title() for ax in figure.axes] == ["G", "A", "B", "volume"]
    [dashed] = [line for line in figure.axes[1].lines if line.get_linestyle() == "--"]
    close(dashed.get_ydata(), A)
    curves = gd.mean_field(MODEL, times=TIMES).gillespie.plot(col="name")
    assert [ax.get_title() for ax in curves.axes] == ["G", "A", "B", "volume"]
    assert "hybrid (approximate, continuous = A, B)" in figure.get_supxlabel() + "".join(
        text.get_text() for text in figure.texts
    )


def test_a_mean_field_with_the_models_initial_value_goes_over_the_ensemble():
    given = ensemble(initial={"volume": 1}).run()
    solved = gd.mean_field(MODEL, times=TIMES)
    given.gillespie.plot("volume", mean_field=solved)
    with pytest.raises(InputError, match="its volume is not the ensemble's"):
        ensemble(initial={"volume": 2}).run().gillespie.plot("volume", mean_field=solved)


def test_names_get_panels_if_one_is_a_variable(results):
    apart = results.gillespie.plot(["A", "volume"])
    assert [ax.get_title() for ax in apart.axes] == ["A", "volume"]
    assert apart.axes[1].get_ylim()[1] < 10
    assert len(results.gillespie.plot(["A", "B"]).axes) == 1
    assert len(results.gillespie.plot(["A", "volume"], hue="name").axes) == 1
