"""Observations: their arguments along a path, and the reports that are drawn with them."""

import numpy as np
import pytest
import ways
import xarray as xr
from click.testing import CliRunner
from scipy import sparse, stats
from ways import WAYS, every_way

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.problem.results.outputs import empty_results
from gillespie_dask.runs.ensemble.checking import make_spec
from gillespie_dask.runs.ensemble.simulation import Simulation

SIR = {
    "species": {"S": 200, "I": 5},
    "parameters": {"beta": 1.5, "rho": 0.6},
    "reactions": {"infection": "S -> I @ beta * S * I / 205", "recovery": "I -> 0 @ 0.5 * I"},
}
CASES = {"cases": "negative_binomial(mean=rho * infection, size=4)", "ill": "poisson(rho * I)"}
OBSERVED = gd.Model(**SIR, observations=CASES)
TIMES = [1, 2, 3, 5, 30, 31, 32]
OTHER_WAYS = [
    ("compiled", "tau"),
    ("compiled", "binomial"),
    ("numpy", "binomial"),
]
ALL_WAYS = pytest.mark.parametrize("way", [*WAYS, *OTHER_WAYS], ids="-".join)


def run(model, way, **options):
    return ways.run(model, way, **options, dt=0.1 if way[1] == "binomial" else None)


def exactly(**formulas):
    return {name: f"normal({formula}, 0)" for name, formula in formulas.items()}


@ALL_WAYS
def test_arguments_read_the_state_and_firings_that_are_not_recorded(way):
    sections = SIR | {
        "parameters": SIR["parameters"] | {"effort": {"steps": {0: 1, 2: 3}}},
        "definitions": {"alive": "S + I"},
        "events": {"visit": {"every": 1.5, "set": {"I": "I + 1"}}},
    }
    formulas = exactly(a="infection", b="effort * recovery + visit / 8", c="alive + time")
    model, options = gd.Model(**sections, observations=formulas), {"times": TIMES, "replicates": 30}
    plain = run(sections, way, record=["infection", "recovery", "visit", "alive"], **options)
    get, effort = plain.gillespie.__getitem__, xr.where(plain.time < 2, 1, 3)
    expected = (
        get("infection"),
        get("recovery") * effort + get("visit") / 8,
        get("alive") + plain.time,
    )
    for also in ([], ["recovery"], ["visit", "infection"]):
        ds = run(model, way, record=["a", "b", "c", *also], **options)
        np.testing.assert_array_equal(ds.reports, np.stack(expected, axis=-1))
        np.testing.assert_array_equal(ds.event_count, plain.event_count)
        assert "arguments" not in ds
        assert ds.sizes.get("reaction", 0) == len(also)
        for name in also:
            np.testing.assert_array_equal(ds.gillespie[name], get(name))


@every_way
def test_a_delayed_reaction_is_observed_when_it_completes(way):
    reactions = {"make": "0 -> A @ 20 after 1.5", "leave": "A -> 0 after exponential(mean=1)"}
    model = {"species": {"A": 0}, "reactions": reactions, "observations": exactly(n="make - leave")}
    ds = run(model, way, times=range(5), replicates=10, record=["n", "A"])
    np.testing.assert_array_equal(ds.gillespie["n"].cumsum("time"), ds.gillespie["A"])
    assert ds.counts.max() > 5


@pytest.mark.parametrize("size", [4, 150])
@ALL_WAYS
def test_families_with_sums_shifts_sparse_couplings_and_silent_reactions(way, size):
    ring = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    model = gd.Model(
        axes={"node": size},
        species={"A[node]": 5},
        parameters={"M[node, node]": ring, "k[node]": np.arange(size) % 2},
        reactions={
            "move[p in node, q in node]": "A[p] -> A[q] @ M[p, q] * A[p]",
            "die[node]": "A[node] -> 0 @ k[node] * A[node]",
        },
        observations={
            "share[node]": "normal(die[node] / (1 + sum(die)), 0)",
            "arrived[q in node]": "normal(sum(move[p, q] for p in node), 0)",
            "next[p in node if p > 0]": "normal(die[p - 1] + sum(M[p, q] * A[q] for q in node), 0)",
            "one": "binomial(die[1] + die[0], 1)",
        },
    )
    options = {"times": [0.2, 0.4], "replicates": 2, "initial": {"A[2]": 9}}
    plain = run(model, way, record=["A", "die", "move"], **options)
    counts, (died, moved) = plain.counts.values, np.split(plain.firings.values, 2, axis=-1)
    expected = [
        died / (1 + died.sum(-1, keepdims=True)),
        np.roll(moved, 1, -1),
        died[..., :-1] + np.roll(counts, -1, -1)[..., 1:],
        died[..., 1:2],
    ]
    ds = run(model, way, record=["share", "arrived", "next", "one"], **options)
    assert died.any()
    assert tuple(ds.observation.values) == model.observations
    np.testing.assert_array_equal(ds.reports, np.concatenate(expected, -1))
    some = ["next[3]", "share[1]", "next[1]"]
    part = run(model, way, record=some, **options)
    np.testing.assert_array_equal(part.reports, ds.reports.sel(observation=some))


@every_way
def test_a_stepper_gives_the_arguments_one_time_after_another(way):
    spec = make_spec(
        OBSERVED, times=[1], replicates=20, seed=1, record=["ill", "cases", "S"], method=way[1]
    )
    simulation = Simulation(spec, way[0])
    assert simulation.banks.problem.observed_distributions == ("poisson", "negative_binomial")
    bank = simulation.banks.bank([np.arange(20)])
    stepper, out = simulation.engine.stepper(bank), empty_results(spec.options.recorded, 1, 20)
    for time in (1.0, 2.0, 3.0):
        before, expected = bank.states.counts[:, 0].copy(), np.zeros((20, 2, 4))
        stepper.advance(np.array([time]), out)
        expected[:, 0, 0] = 0.6 * bank.states.counts[:, 1]
        expected[:, 1, 0], expected[:, 1, 1] = 0.6 * (before - out["counts"][:, 0, 0]), 4
        np.testing.assert_array_equal(out["arguments"][:, 0], expected)


def test_reports_follow_their_densities_and_are_independent():
    written = {
        "a": ("poisson", 4),
        "b": ("poisson", 4),
        "c": ("negative_binomial", 6, 1.5),
        "d": ("beta_binomial", 12, 2, 3),
        "e": ("rounded_normal", 2, 3),
    }
    observations = {
        key: f"{name}({', '.join(map('{}={}'.format, DISTRIBUTIONS[name].arguments, values))})"
        for key, (name, *values) in written.items()
    }
    model = {"species": {"A": 0}, "observations": observations}
    ds = run(model, WAYS[1], times=range(4), replicates=10_000, record=list(written))
    for key, (name, *values) in written.items():
        seen = np.bincount(np.minimum(ds.gillespie[key].values.ravel(), 10).astype(int))
        chances = np.exp([DISTRIBUTIONS[name].log_density(x, *values) for x in range(10)])
        assert stats.chisquare(seen, 40_000 * np.append(chances, 1 - chances.sum())).pvalue > 1e-4
    correlations = np.corrcoef(ds.reports.values.reshape(10_000, -1).T) - np.eye(20)
    assert np.abs(correlations).max() < 4.5 / 100


def test_a_report_depends_on_neither_engine_nor_shards_nor_what_else_is_recorded():
    options = {"times": TIMES, "replicates": 40, "seed": 3, "sweep": {"rho": [0.3, 0.9]}}
    ensemble = gd.Ensemble(OBSERVED, record=["cases", "ill", "S", "I"], **options)
    ds = ensemble.run(workers=1)
    xr.testing.assert_equal(ds, ensemble.run(engine="numpy", shard_size=7, workers=1))
    xr.testing.assert_equal(ds.counts, gd.Ensemble(gd.Model(**SIR), **options).run().counts)
    alone = gd.Ensemble(OBSERVED, record="ill", **options | {"times": [3], "replicates": [9]}).run()
    xr.testing.assert_equal(alone.reports, ds.reports.sel(alone.reports.coords))


@ALL_WAYS
def test_times_that_a_path_does_not_cover_have_no_report(way):
    options = {"replicates": 30, "times": range(9)}
    past = run(SIR, way, stop_when="I >= 30", **options)
    ds = run(
        OBSERVED,
        way,
        start=past.gillespie.states(),
        stop_when="S < 90",
        record=["cases", "I"],
        **options,
    )
    missing = ds.gillespie["I"].isnull()
    assert missing.sel(time=[0, 8]).any("replicate").all()
    assert not missing.all()
    np.testing.assert_array_equal(ds.gillespie["cases"].isnull(), missing)


@every_way
def test_an_invalid_argument_is_named(way):
    model = SIR | {"observations": {"fine": "poisson(I)", "late": "binomial(3, time / 2)"}}
    message = r"replicate 7 at time 3.0: observation late is binomial\(n=3, p=1.5\), which needs"
    with pytest.raises(gd.Error, match=message):
        run(model, way, times=range(5), replicates=[7], record=["fine", "late"])


def test_stores_commands_and_the_accessor(tmp_path):
    def command(*words):
        result = CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    OBSERVED.save(file := tmp_path / "model.yaml")
    store, options = tmp_path / "out.zarr", {"times": range(5), "seed": 1, "record": "cases"}
    assert "observations (2)\n  cases: negative_binomial(mean=rho * inf" in command("check", file)
    command(
        "run", file, store, "--t-end=4", "--step=1", "--seed=1", "--replicates=9", "--record=cases"
    )
    ensemble = gd.Ensemble(OBSERVED, replicates=20, **options)
    assert "cases" in repr(ensemble)
    ds = ensemble.run(store)
    xr.testing.assert_equal(ds.reports, ensemble.run().reports)
    assert gd.verify(store).ok
    assert gd.replay(store, replicate=13).event_count == ds.event_count[13].compute()
    assert ds.gillespie.states().sizes["replicate"] == 20
    np.testing.assert_allclose(
        ds.gillespie.summary("cases")["mean"].squeeze(), ds.reports.mean("replicate").squeeze()
    )
    assert "cases" in command("summary", store)
    command("plot", store, "cases", "--output", tmp_path / "cases.png")
    with pytest.raises(gd.Error, match=r"record: \('cases',\) in the store, \('ill',\) here"):
        gd.Ensemble(OBSERVED, replicates=20, **options | {"record": "ill"}).run(store)


@pytest.mark.parametrize("name", ["reports", "observation", "arguments"])
def test_only_a_model_with_observations_takes_their_names(name):
    sections = {"species": {"A": 1}, "parameters": {name: 1}}
    options = {"times": [1], "replicates": 1, "sweep": {name: [1, 2]}}
    assert name in run(sections, WAYS[0], **options).dims
    ds = run(sections | {"observations": exactly(y=name)}, WAYS[0], record="y", **options)
    assert ds.gillespie["y"].values.ravel().tolist() == [1, 2]


def test_observations_change_nothing_else_in_the_mean_field():
    model = gd.Model(**SIR, observations=CASES, record=["cases", "I", "recovery"])
    plain = gd.mean_field(gd.Model(**SIR), times=TIMES, record=["I", "recovery"])
    xr.testing.assert_equal(gd.mean_field(model, times=TIMES).drop_dims("observation"), plain)


def test_saving_and_showing(tmp_path):
    for name in ("model.yaml", "model.json", "model.xml"):
        OBSERVED.save(tmp_path / name)
        assert gd.load(tmp_path / name) == OBSERVED
    assert gd.Model(**SIR) != OBSERVED
    assert "ill: poisson(rho * I)" in OBSERVED._repr_html_()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"observations": {"y": "rho * I"}}, "observations.y: an observation is one distribution"),
        ({"observations": {"y": "poisson(I) + 1"}}, "is one distribution"),
        ({"observations": {"y": 3}}, "expected one distribution"),
        ({"observations": {"y": "poisson(beta(1, 2))"}}, r"cannot draw, as beta\(...\) does"),
        ({"observations": {"y": "poisson(infectoin)"}}, "did you mean 'infection'"),
        ({"observations": {"y": "poisson(I)", "z": "poisson(y)"}}, "y is an observation"),
        ({"observations": {"y": "negative_binomial(I, 2)"}}, "unnamed argument"),
        ({"observations": {"I": "poisson(I)"}}, "already declared under species"),
        ({"observations": CASES, "definitions": {"d": "infection"}}, "unknown name 'infection'"),
    ],
)
def test_bad_observations_are_refused(sections, message):
    with pytest.raises(gd.Error, match=message):
        gd.Model(**SIR, **sections)
