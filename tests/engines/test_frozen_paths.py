"""Paths that users have stored must replay in every later version."""

import pandas as pd
import pytest
from ways import WAYS, every_way, run

import gillespie_dask as gd
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.runs.ensemble import inheriting


def test_the_direct_method_gives_the_path_that_op_engine_gives(engine):
    reactions = {"infect": "S -> I @ 0.2 * S", "recover": "I -> S @ 0.1 * I"}
    model = gd.Model(species={"S": 90, "I": 10}, reactions=reactions)
    ds = gd.Ensemble(model, times=range(11), replicates=[2**40 + 3], seed=2026).run(engine=engine)
    assert ds.counts.values[0, :, 0].tolist() == [90, 75, 63, 57, 49, 44, 35, 37, 37, 32, 26]


def test_the_paths_of_the_rejection_method(examples):
    options = {"replicates": 3, "seed": 1, "method": "rejection"}
    ensembles = [
        gd.Ensemble(gd.load(examples / file), times=[t_end], **options)
        for file, t_end in (("vilar.yaml", 1), ("age_seir.yaml", 50))
    ]
    found = [ensemble.run().event_count.values.tolist() for ensemble in ensembles]
    assert found == [[2857, 2734, 3074], [2010, 5474, 4245]]


@pytest.mark.parametrize(
    ("farms", "options", "events", "infected"),
    [
        (3, {}, [88, 138, 198], [13, 24, 28]),
        (3, {"stop_when": "I[0] > 14"}, [88, 138, 73], [13, 24, 28]),  # in order of time
        (70, {}, [4487, 3769, 4675], [603, 496, 605]),  # with generated rates
    ],
)
def test_the_paths_of_nodes(farms, options, events, infected):
    trade = pd.DataFrame({"time": [1, 2, 2, 3.5], "from": [0, 1, 2, 0], "to": [1, 2, 0, 2]})
    model = {
        "axes": {"farm": farms},
        "species": {"S[farm]": "30 + farm", "I[farm]": 4},
        "reactions": {
            "infect[farm]": "S[farm] -> I[farm] @ S[farm] * I[farm] / (S[farm] + I[farm])",
            "recover[farm]": "I[farm] -> S[farm] @ I[farm] * (0.5 + (time > 3) / 4)",
        },
        "events": {"trade": {"table": trade.assign(count=6), "move": ["S", "I"]}},
    }
    ds = run(model, ("compiled", "nodes"), times=[2, 5], replicates=3, **options)
    assert ds.event_count.values.tolist() == events
    assert ds.gillespie["I"].isel(time=0).sum("farm").values.tolist() == infected


def keep_to_revision(patch, method, revision):
    known = {revision: METHODS[method].revisions[revision]}
    patch.setitem(METHODS, method, METHODS[method]._replace(revisions=known))


@pytest.mark.parametrize("way", [way for way in WAYS if way[1] != "nodes"], ids="-".join)
@pytest.mark.parametrize("revision", [1, 2])
def test_thinned_paths(way, revision, monkeypatch):
    keep_to_revision(monkeypatch, way[1], revision)
    reactions = {
        "make": "0 -> X @ 40 * (1 + time * (4 - time) / 4) / (1 + X / 50)",
        "lose": "X -> 0 @ X * (1 + (time > X / 20)) / (1 + time)",
    }
    ds = run({"species": {"X": 20}, "reactions": reactions}, way, times=[1, 2, 4], replicates=3)
    expected = {
        "direct": [[34, 49, 65], [32, 62, 72], [36, 60, 78]],
        "rejection": [[37, 55, 73], [34, 54, 71], [33, 57, 70]],
    }
    if revision == 2:
        expected["direct"] = [[36, 49, 63], [31, 60, 71], [38, 57, 75]]
    assert ds.counts.values[..., 0].tolist() == expected[way[1]]


@pytest.mark.parametrize(("revision", "events"), [(2, [1072, 1051, 1050]), (3, [1129, 1107, 1047])])
def test_the_paths_of_hubs(revision, events, monkeypatch):
    keep_to_revision(monkeypatch, "rejection", revision)
    model = {
        "axes": {"patch": 200},
        "species": {"A[patch]": 5, "W": 4},
        "reactions": {
            "shed": "0 -> W @ sum(A[p] / (4 + p % 3) for p in patch)",
            "fade": "W -> 0 @ 50 * W",
            "lose[patch]": "A[patch] -> 0 @ A[patch] * W / (4 + W)",
        },
    }
    ds = run(model, ("compiled", "rejection"), times=[2], replicates=3)
    assert ds.event_count.values.tolist() == events


@pytest.mark.parametrize(
    ("revision", "expected"),
    [
        (1, [[108, 146, 176, 1], [90, 144, 196, 1], [106, 138, 186, 1]]),
        (2, [[57, 182, 191, 1], [39, 203, 188, 1], [50, 198, 182, 1]]),
    ],
)
def test_binomial_paths(engine, revision, expected, monkeypatch):
    keep_to_revision(monkeypatch, "binomial", revision)
    model = {
        "species": {"S": 400, "I": 20, "V": 0, "A": 6},
        "reactions": {
            "infect": "S -> I @ S * I / 512 * (1 + (time % 1 > 0.625))",
            "dose": "S -> V @ 64 * S / (64 + S)",
            "merge": "2 A -> A @ mass_action(0.5)",
        },
        "events": {"visit": {"at": [1.25, 1.375], "set": {"I": "I + 5"}}},
    }
    ds = run(model, (engine, "binomial"), times=[4], dt=0.5, replicates=3)
    assert ds.counts.values[:, 0].tolist() == expected


@pytest.mark.parametrize(("revision", "births"), [(1, [3000, 2982, 3007]), (2, [3921, 3967, 4007])])
def test_a_store_keeps_the_revision_that_it_began_with(
    tmp_path, monkeypatch, engine, revision, births
):
    model = gd.Model(species={"A": 0}, reactions={"make": "0 -> A @ 4e6"})
    options = {"t_start": 1.7e9, "times": [1.7e9 + 1e-3], "seed": 1}
    with monkeypatch.context() as earlier:
        keep_to_revision(earlier, "direct", revision)
        earlier.setattr(inheriting, "_stream_start", lambda *_: 0.0)  # as up to release 0.2.0
        gd.Ensemble(model, replicates=1, **options).run(tmp_path, engine=engine)
    ds = gd.Ensemble(model, replicates=3, **options).run(tmp_path, engine=engine)
    assert ds.event_count.values.tolist() == births
    assert gd.replay(tmp_path, replicate=2).event_count == births[2]


@every_way
def test_paths_with_draws_and_delays(way):
    model = {
        "species": {"E": "poisson(20)", "I": 0},
        "reactions": {
            "come": "0 -> negative_binomial(mean=3, size=0.5) E @ 4 after uniform(0, 1)",
            "onset": "E -> I after gamma(shape=3, mean=2)",
            "die": "E -> 0 @ E / 5",
        },
        "events": {"cull": {"every": 2, "after": 0.5, "set": {"I": "binomial(I, 0.5)"}}},
    }
    ds = run(model, way, times=[6], replicates=3)
    expected = {
        "direct": [[35, 16], [28, 20], [20, 5]],
        "rejection": [[7, 33], [17, 17], [11, 14]],
        "nodes": [[48, 19], [13, 16], [16, 23]],
    }
    assert ds.counts.values[:, 0].tolist() == expected[way[1]]


@pytest.mark.parametrize(
    ("revision", "counts"), [(1, [[4990, 1365], [4585, 1373]]), (2, [[5262, 1344], [5033, 1298]])]
)
def test_the_paths_of_steps(monkeypatch, revision, counts):
    keep_to_revision(monkeypatch, "binomial", revision)
    reactions = {"a": "S -> I @ S * I / 5000", "b": "I -> 0 after gamma(shape=2, mean=1)"}
    model = {
        "species": {"S": "9000 + poisson(9)", "I": 50},
        "reactions": reactions | {"c": "0 -> S @ 20"},
    }
    ds = run(model, ("compiled", "binomial"), times=[6], replicates=2, dt=0.5)
    assert ds.counts.values[:, 0].tolist() == counts


@pytest.mark.parametrize(
    ("revision", "contacts", "counts"),
    [
        (1, "S / 5000", [[7207, 594], [7471, 546]]),
        (2, "S / 5000", [[7211, 591], [7469, 549]]),
        (2, "min(S, 8000) / 5000", [[8530, 138], [8704, 80]]),
    ],
)
def test_the_paths_of_leaps(monkeypatch, revision, contacts, counts):
    keep_to_revision(monkeypatch, "tau", revision)
    reactions = {"a": f"S -> I @ I * {contacts}", "b": "I -> 0 @ I"}
    model = {"species": {"S": 9000, "I": 5}, "reactions": reactions}
    ds = run(model, ("compiled", "tau"), times=[9], replicates=2)
    assert ds.counts.values[:, 0].tolist() == counts


def test_the_paths_of_the_hybrid_method():
    """A change to the integrator's steps would show in far earlier digits than these."""
    model = gd.Model(
        species={"G": 1},
        variables={
            "fast": {"initial": 1, "rate": "1e4 * (slow - fast * fast)"},
            "slow": {"initial": 2, "rate": "G - slow / (1 + fast)"},
        },
        reactions={"copy": "G -> 2 G @ fast / G"},
    )
    ds = gd.Ensemble(model, times=[9], replicates=2, seed=1).run()
    assert ds.counts.values.ravel().tolist() == [6, 9]
    slow = ds.gillespie["slow"].values.ravel().tolist()
    assert slow == pytest.approx([13.920086571005402, 29.65443996255532], rel=1e-12)
