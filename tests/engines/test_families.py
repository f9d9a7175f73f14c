"""A family behaves just as its elements do when they are written out."""

from unittest import mock

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from indexed_models import INPUTS, indexed_models
from scipy import sparse

import gillespie_dask as gd
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.runs.ensemble import simulation


def both_ways(work):
    """What `work` gives with families, and with every element written out."""
    found = []
    for is_flat in (False, True):
        with mock.patch.object(simulation, "needs_writing_out", return_value=is_flat):
            found.append(work())
    return found


def everything(model):
    families = {name.partition("[")[0] for name in (*model.reactions, *model.events)}
    return {"record": ["A", "B", "N", "force", *sorted(families)], "peaks": ["N", "A[old,2]"]}


@pytest.mark.slow
@settings(max_examples=40)
@given(indexed_models(), st.sampled_from(["direct", "rejection"]), st.sampled_from(INPUTS))
def test_families_give_the_paths_and_states_of_their_elements(model, method, inputs):
    def work():
        options = {"seed": 1, "method": method, **everything(model)}
        first = gd.Ensemble(model, times=[0.5, 1], replicates=4, **options, **inputs).run(workers=1)
        states = first.gillespie.states()
        return first, states, gd.Ensemble(model, times=[3], start=states, **options).run(workers=1)

    for kept, written_out in zip(*both_ways(work), strict=True):
        xr.testing.assert_identical(kept, written_out)


@settings(max_examples=25)
@given(indexed_models(), st.integers(0, 2**32))
def test_families_log_what_the_numpy_engine_logs(model, seed):
    reference = gd.simulate(model, t_end=3, seed=seed, method="direct", engine="numpy")
    for path in both_ways(lambda: gd.simulate(model, t_end=3, seed=seed, method="direct")):
        for field in ("times", "states", "causes", "termination", "end_time"):
            np.testing.assert_array_equal(getattr(path, field), getattr(reference, field))


def ring(nodes, **more):
    sections = {
        "species": {"A[node]": 5},
        "parameters": {"k[node]": 1},
        "reactions": {"go[p in node if p > 0]": "A[p] -> A[p - 1] @ k[p] * A[p]"},
    }
    more = {
        name: sections.get(name, {}) | own if name != "invariants" else own
        for name, own in more.items()
    }
    return gd.Model(axes={"node": nodes}, **sections | more)


def test_the_work_of_binding_does_not_grow_with_the_nodes():
    def bindings(nodes):
        with mock.patch.object(Binder, "_bind", autospec=True, side_effect=Binder._bind) as bind:
            model = ring(
                nodes,
                definitions={"f[p in node]": "A[p - 1] / sum(A) if p > 0 else 0"},
                events={"e[p in node]": {"at": "p", "set": {"k[p]": "poisson(f[p])"}}},
            )
        problem = gd.Ensemble(model, times=[1], replicates=1, record=[])._banks.problem
        return bind.call_count, len(problem.channels), len(problem.definitions), len(problem.events)

    assert bindings(1000) == bindings(50_000)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"parameters": {"k[node]": "1 - 2 * (node == 700)"}}, r"reaction go\[700\] is -5"),
        ({"invariants": ["A[node] < 6 or node != 31"]}, r"A\[31\] < 6 .* after reaction go\[32\]"),
        (
            {"events": {"e[p in node]": {"at": 0, "set": {"A[p]": "0.5 * (p == 44)"}}}},
            r"event e\[44\] would set A\[44\] to 0.5",
        ),
        (
            {"events": {"e[p in node]": {"at": 0, "set": {"A[p]": "poisson(900 - p)"}}}},
            r"event e\[901\] draws from poisson\(mean=-1\)",
        ),
        ({"reactions": {"s[node]": "A[node] -> 0 after 5 - node"}}, r"reaction s\[6\] is -1"),
        ({"species": {"A[node]": "poisson(7 - node)"}}, r"initial value of A\[8\] draws"),
        ({"species": {"A[node]": "7 - node"}}, r"initial count of A\[8\] is -1"),
        ({"parameters": {"k[node]": {"steps": {0: 1, "9 - node": 2}}}}, r"steps of k\[10\] must"),
        ({"definitions": {"f[p in node]": "f[p + 1] if p < 2 else f[1]"}}, r"f\[2\] -> f\[1\]"),
    ],
)
def test_an_error_names_the_element(sections, message):
    with pytest.raises(gd.Error, match=message):
        gd.Ensemble(ring(1000, **sections), times=[50], replicates=20, seed=1).run()


def test_a_model_whose_only_array_is_empty_runs():
    reactions = {"never[p in node if p > 5]": "A -> 0 @ A", "die": "A -> 0 @ 99 * A"}
    model = gd.Model(axes={"node": 2}, species={"A": 3}, reactions=reactions)
    for ds in both_ways(lambda: gd.Ensemble(model, times=[1], replicates=1, record=["die"]).run()):
        assert ds.firings.item() == 3


def test_a_pending_event_may_have_any_name():
    model = ring(2, events={"winter sets in": {"at": 0, "after": 2, "set": {"A[0]": 99}}})
    states = gd.Ensemble(model, times=[1], replicates=1).run().gillespie.states()
    assert gd.Ensemble(model, times=[2], start=states).run().counts[0, 0, 0] == 99


@pytest.mark.parametrize("section", ["parameters", "definitions"])
@pytest.mark.parametrize(
    "given",
    [
        {"W": sparse.eye(3, k=1)},
        {"M": sparse.eye(3, k=1), "W": 0},
        {"M": sparse.eye(3, k=1), "W": sparse.eye(3, k=-1)},
    ],
)
def test_an_input_cannot_change_the_entries_of_a_formula(section, given):
    sections = {"parameters": {"M[node, node]": sparse.eye(3)}, "definitions": {}}
    sections[section]["W[p in node, q in node]"] = "2 * M[p, q]"
    with pytest.raises(gd.Error, match="W has its entries from the sparse arrays in its formula"):
        gd.Ensemble(ring(3, **sections), times=[1], replicates=1, parameters=given)


@pytest.mark.parametrize(
    ("key", "draw", "target"), [("e", "n[node]", "A[node]"), ("e[p in node]", "n", "A[p]")]
)
def test_the_elements_of_an_event_with_draws_share_a_sum(key, draw, target):
    value = "sum(A) + " + ("sum(n)" if key == "e" else "n")
    event = {"at": 0, "draw": {draw: "binomial(1, 1)"}, "set": {target: f"min({value}, 7)"}}
    model = ring(5000, events={key: event})  # a sum for each would pass the limit on terms
    assert (gd.Ensemble(model, times=[0], replicates=1).run().counts == 7).all()


def test_a_sum_of_draws_belongs_to_its_element_of_the_event():
    event = {"at": 0, "draw": {"n[q in node]": "binomial(p, 1)"}, "set": {"A[p]": "sum(n)"}}
    ds = gd.Ensemble(ring(3, events={"e[p in node]": event}), times=[0], replicates=1).run()
    assert ds.counts.values.ravel().tolist() == [0, 3, 6]
