"""Totals and local changes, which spare a large model from being looked at as a whole."""

from unittest import mock

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from indexed_models import indexed_models
from scipy import sparse
from test_registers import agrees_with_direct
from ways import mean_agrees

import gillespie_dask as gd
from gillespie_dask.engines.compiled.lowering import long_sums
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.table_rows import FEEDS_TERMS, OBSERVED
from gillespie_dask.engines.methods import METHODS, engine_for
from gillespie_dask.jit.structs import rows_of
from gillespie_dask.model.network import elementwise


def always_local():
    method = METHODS["rejection"]
    options = method.revisions[method.revision]._replace(most_rebuilt=1, least_hub_readers=1)
    return mock.patch.dict(METHODS, rejection=method._replace(revisions={method.revision: options}))


@pytest.mark.slow
@settings(max_examples=20)
@given(indexed_models())
def test_rejection_stays_exact_with_totals_and_local_changes(model):
    with (
        always_local(),
        mock.patch.object(elementwise, "LONG_SUM", 2),
        mock.patch.object(long_sums, "_LEAST_SAVING", 1e-9),
    ):
        assert agrees_with_direct(model, "rejection")


def test_a_rate_that_is_switched_on_before_time_zero_is_bounded_over_its_window():
    model = gd.Model(
        species={"X": 0},
        parameters={"on": {"steps": {-20: 0, -4: 1}}},
        reactions={"make": "0 -> X @ on * (1 - time)"},
    )
    with always_local():
        options = {"t_start": -20, "replicates": 400, "seed": 1, "method": "rejection"}
        ds = gd.Ensemble(model, times=[0], **options).run(workers=1)
    assert mean_agrees(ds.event_count, 12)
    assert not mean_agrees(ds.event_count, 11)


def patches(size, rate="A[p]", initial_count=3, **sections):
    return gd.Model(
        axes={"patch": size},
        species={"A[patch]": initial_count, "B[patch]": 0},
        definitions={"both[patch]": "A[patch] + B[patch]", "total": "sum(A)", "all": "sum(both)"},
        reactions={
            "on[p in patch]": f"A[p] -> poisson(1) B[p] @ {rate}",
            "off[patch]": "B[patch] -> A[patch] @ B[patch]",
        },
        **sections,
    )


@pytest.mark.parametrize("method", ["rejection", "nodes"])
def test_a_total_follows_every_kind_of_change_and_changes_no_path(method):
    register = {"times": [1, 2], "from": [-1, 7], "to": [7, -1], "count": [500, 300]}
    events = {"trade": register | {"move": ["A", "B"], "enter": "A"}}
    events["cull[patch]"] = {"at": "patch / 50", "set": {"A[patch]": 1}}
    model = patches(200, events=events, invariants=["all == total + sum(B)"])
    common = {"seed": 1, "method": method}
    watched = gd.Ensemble(model, times=[3], replicates=2, peaks=["total", "all"], **common)
    ds = watched.run()
    assert tables_of(watched).total_count == 3
    path = gd.simulate(patches(200, events=events), t_end=3, replicate=1, **common)
    np.testing.assert_array_equal(path.states[-1], ds.counts[1, 0])
    assert ds.peak[1].values.tolist() == [
        path.states[:, :200].sum(1).max(),
        path.states.sum(1).max(),
    ]
    stopped = gd.simulate(model, t_end=3, replicate=1, stop_when="sum(B) >= 150", **common)
    assert stopped.end_time == path.times[np.argmax(path.states[:, 200:].sum(1) >= 150)]


def test_a_rate_that_reads_a_total_is_exact():
    # Each of the 600 dies at 1 / sum(A), so deaths come at a rate of 1.
    model = gd.Model(
        axes={"patch": 200},
        species={"A[patch]": 3},
        reactions={"die[patch]": "A[patch] -> 0 @ A[patch] / max(sum(A), 1)"},
    )
    ds = gd.Ensemble(model, times=[500], replicates=2000, seed=1, record=[]).run()
    assert ds.attrs["method"] == "rejection"
    assert mean_agrees(ds.event_count, 500)
    assert not mean_agrees(ds.event_count, 505)


def tables_of(ensemble):
    return engine_for(ensemble._banks.problem, "compiled").tables


@pytest.mark.parametrize(
    "events",
    [
        {"e[p in patch]": {"at": 0, "set": {"A[p]": "3 + (sum(A) < 610)"}}},
        {"trade": {"times": [0] * 50, "from": [-1] * 50, "to": range(50), "count": [1] * 50,
                   "move": "A", "enter": "A", "unless": "total >= 610"}},
    ],
)  # fmt: skip
def test_a_sum_that_each_node_or_row_reads_is_a_total(events):
    ensemble = gd.Ensemble(patches(200, events=events), times=[0], replicates=1)
    assert ensemble.run().counts.sum() == 610
    assert tables_of(ensemble).total_count == 1


def test_the_edges_of_a_hub_share_its_sum():
    def instructions(size):
        star = sparse.lil_array((size, size))
        star[0, 1:], star[1:, [0]] = 1, 1
        rate = "M[p, q] * A[p] / (1 + sum(M[p, r] * A[r] for r in node))"
        model = gd.Model(
            axes={"node": size},
            species={"A[node]": 1},
            parameters={"M[node, node]": star},
            reactions={"go[p in node, q in node]": f"A[p] -> A[q] @ {rate}"},
        )
        problem = gd.Ensemble(model, times=[1], replicates=1)._banks.problem
        return len(Lowered(problem, in_written_order=False, keeps_totals=True).assembler.code())

    assert instructions(600) < 2.1 * instructions(300)


def weighted_terms(ensemble):
    tables = tables_of(ensemble)
    return tables.first_switch - tables.first_term


def test_a_weighted_total_follows_every_kind_of_change():
    register = {"times": [1, 2], "from": [-1, 7], "to": [7, -1], "count": [500, 300]}
    model = gd.Model(
        axes={"patch": 200},
        species={"A[patch]": 3, "B[patch]": 0},
        parameters={"w[patch]": {"steps": {0: "1 / (1 + patch)", "0.5 + patch / 100": -0.3}}},
        definitions={
            "both[patch]": "A[patch] + B[patch]",
            "force": "sum(w[p] * A[p] / (1 + both[p]) for p in patch)",
            "written_out": " + ".join(f"w[{p}] * A[{p}] / (1 + both[{p}])" for p in range(200)),
        },
        reactions={
            "on[patch]": "A[patch] -> poisson(1) B[patch] @ A[patch] / (1 + abs(force) / 50)",
            "off[patch]": "B[patch] -> A[patch] after gamma(shape=2, mean=1)",
        },
        events={
            "trade": register | {"move": ["A", "B"], "enter": "A"},
            "cull[patch]": {"at": "patch / 50", "set": {"A[patch]": 1}},
        },
        invariants=["abs(force - written_out) < 1e-12"],
    )
    options = {"times": [3], "seed": 1, "method": "rejection"}
    ensemble = gd.Ensemble(model, replicates=3, **options)
    ds = ensemble.run(workers=1)
    assert weighted_terms(ensemble) == 200
    assert ds.event_count.min() > 1000
    alone = gd.Ensemble(model, replicates=[2], peaks=["force"], **options).run()
    xr.testing.assert_equal(alone.counts, ds.counts.sel(replicate=[2]))


def test_a_weighted_total_that_only_rates_read_gives_the_paths_of_one_that_is_observed():
    model = gd.Model(
        axes={"patch": 200},
        species={"A[patch]": 9, "B[patch]": 0},
        parameters={"w[patch]": "1 / (1 + patch)"},
        definitions={"force": "sum(w[p] * A[p] / (1 + B[p]) for p in patch)"},
        reactions={"on[patch]": "A[patch] -> B[patch] @ A[patch] * force / 20"},
    )
    options = {"times": [1, 9], "replicates": 3, "seed": 1, "method": "rejection"}
    plain, observed = (gd.Ensemble(model, peaks=peaks, **options) for peaks in ([], ["force"]))
    assert (rows_of(tables_of(plain).channels)["flags"] == FEEDS_TERMS).all()
    assert (rows_of(tables_of(observed).channels)["flags"] == OBSERVED).all()
    xr.testing.assert_equal(plain.run(workers=1).counts, observed.run(workers=1).counts)


def test_a_stay_reads_a_weighted_total_in_the_state_after_its_start():
    model = gd.Model(
        axes={"patch": 200},
        species={"A[patch]": 0, "B": 0, "seed": 1},
        definitions={"load": "sum(A[p] / 2 for p in patch)"},
        reactions={"come": "seed -> 10 A[7] + B @ 1e9 * seed", "go": "B -> 0 after load"},
    )
    ensemble = gd.Ensemble(model, times=[4.9, 5.1], replicates=1, method="rejection")
    assert ensemble.run().gillespie["B"].values.tolist() == [[1, 0]]
    assert weighted_terms(ensemble) == 200


@pytest.mark.parametrize(("later", "termination"), [(1, "time_horizon"), (0, "absorbing_state")])
def test_a_later_weight_can_wake_a_path(later, termination):
    model = gd.Model(
        axes={"patch": 200},
        species={"A[patch]": 1, "B": 0},
        parameters={"w": {"steps": {0: 0, 9: later}}},
        definitions={"share[patch]": "w * A[patch]"},
        reactions={"make": "0 -> B @ sum(share[p] / 3 for p in patch)"},
    )
    assert gd.simulate(model, t_end=1, method="rejection").termination == termination


def contacts(matrix):
    return gd.Model(
        axes={"node": matrix.shape[0]},
        species={"A[node]": 1, "B[node]": 0},
        parameters={"M[node, node]": matrix},
        reactions={
            "make[p in node]": "0 -> B[p] @ sum(M[p, q] * A[q] for q in node)",
            "lose[node]": "A[node] -> 0 @ A[node]",
        },
    )


def test_only_the_hubs_of_a_network_get_weighted_totals_and_their_rates_are_exact():
    matrix = sparse.lil_array((300, 300))
    matrix[5, 10:], matrix[8, 100:], matrix[10:, [5]] = 0.1, 0.3, 0.2
    ensemble = gd.Ensemble(contacts(matrix), times=[1], replicates=500, seed=1)
    made = ensemble.run().gillespie["B"].isel(time=0)
    assert weighted_terms(ensemble) == 290 + 200
    for nodes, weight in (([5], 29), ([8], 60), (range(10, 300), 58)):
        assert mean_agrees(made.isel(node=nodes).sum("node"), weight * (1 - np.exp(-1)))
    assert not mean_agrees(made.isel(node=8), 1.05 * 60 * (1 - np.exp(-1)))
    matrix[8] = 0
    assert not weighted_terms(gd.Ensemble(contacts(matrix), times=[1], replicates=1))
    assert not weighted_terms(gd.Ensemble(contacts(np.ones((130, 130))), times=[1], replicates=1))


@pytest.mark.parametrize(
    ("term", "kept", "mean"),
    [
        ("A[q] * H[p] * time / (H[p] + 2)", 400, 100 * (1 / 3 + 3 / 5)),
        ("A[q] / sum(A) * H[p]", 400, 4),
        ("min(A[q], H[p])", 0, 400),
        ("share[q] * H[p]", 0, 4),
        ("min(A[q], time)", 0, 200),
    ],
)
def test_a_sum_is_kept_only_if_no_one_change_reaches_all_its_terms(term, kept, mean):
    model = gd.Model(
        axes={"patch": 200, "hub": 2},
        species={"A[patch]": 1, "H[hub]": "1 + 2 * hub", "B[hub]": 0},
        parameters={"w[hub]": 1},
        definitions={"share[patch]": "A[patch] / sum(A)"},
        reactions={
            "make[p in hub]": f"0 -> B[p] @ sum(w[p] * {term} for q in patch)",
            "never[hub]": "H[hub] + A[0] -> 0 @ 1e-30 * H[hub] * A[0]",
        },
    )
    ensemble = gd.Ensemble(model, times=[1], replicates=100, seed=1, method="rejection")
    assert mean_agrees(ensemble.run().event_count, mean)
    assert weighted_terms(ensemble) == kept


def test_the_rates_that_read_a_busy_hub_are_exact():
    # The pool stays Poisson with a mean of 4, so its square has a mean of 20.
    model = gd.Model(
        axes={"patch": 200},
        species={"W": "poisson(4)", "B[patch]": 0},
        reactions={
            "shed": "0 -> W @ 200",
            "fade": "W -> 0 @ 50 * W",
            "make[patch]": "0 -> B[patch] @ W^2 / 20",
        },
    )
    ds = gd.Ensemble(model, times=[5], replicates=300, seed=1, method="rejection").run()
    made = ds.gillespie["B"].sum("patch")
    assert mean_agrees(made, 1000)
    assert not mean_agrees(made, 1040)


def test_a_total_beyond_int64_does_not_wrap():
    model = gd.Model(axes={"a": 256}, species={"A[a]": 2**62}, definitions={"total": "sum(A)"})
    ds = gd.Ensemble(model, times=[1], replicates=1, peaks=["total"], method="rejection").run()
    assert ds.peak.item() == 2.0**70


def test_more_events_than_a_cascade_may_have_fire_at_one_instant():
    model = patches(
        12_000, events={"cull[patch]": {"at": 1, "set": {"A[patch]": 0, "B[patch]": 0}}}
    )
    assert not gd.Ensemble(model, times=[1], replicates=1, seed=1).run().counts.any()


@pytest.mark.parametrize("method", ["direct", "rejection", "nodes"])
def test_a_path_owes_nothing_to_the_one_before_it(method):
    model = patches(
        150,
        "2 * k[p] * A[p] * (1 + (time > day))",
        parameters={"day": 1, "k[patch]": {"steps": {0: "day", "patch / 100": 0.5}}},
        events={"slow": {"when": "total < 350", "set": {"k[3]": 0}}},
    )
    options = {"times": [2], "seed": 1, "method": method}
    together = gd.Ensemble(model, replicates=3, sweep={"day": [1, 0.2]}, **options).run(workers=1)
    alone = gd.Ensemble(model, replicates=[2], parameters={"day": 0.2}, **options).run()
    xr.testing.assert_equal(together.counts.sel(day=0.2, replicate=[2], drop=True), alone.counts)


def test_a_sum_of_a_few_dozen_counts_is_kept_up_to_date():
    def totals(model):
        ensemble = gd.Ensemble(model, times=[1], replicates=1, method="rejection")
        return engine_for(ensemble._banks.problem, "compiled").tables.total_count

    model = patches(40, "A[p] * sum(A) / 100")
    assert totals(model) == 1
    assert totals(patches(40, "A[p] * sum(A[q] for q in patch if q != p) / 100")) == 0
    assert agrees_with_direct(model, "rejection")


def test_watching_a_total_changes_no_path():
    options = {"times": [1], "replicates": 3, "seed": 1, "method": "rejection"}
    watched = gd.Ensemble(patches(40), peaks=["all"], **options).run()
    xr.testing.assert_equal(watched.counts, gd.Ensemble(patches(40), **options).run().counts)
    path = gd.simulate(patches(40), t_end=1, seed=1, method="rejection")
    assert watched.peak[0] == path.states.sum(axis=1).max()


def test_counts_that_many_rates_read_stay_exact_in_their_wider_intervals():
    rate = "A[p] * sum(A[q] * (1 + q % 2) for q in patch if q != p) / 300"
    assert agrees_with_direct(patches(20, rate, initial_count=12), "rejection")
