"""Shifted indices, and filters on the indices of reactions and events."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gillespie_dask as gd
from gillespie_dask.model.listing import event_text, rule_text
from gillespie_dask.model.network.flat import written_out

STAGES = {"axes": {"stage": ["a", "b", "c"]}, "species": {"E[stage]": [30, 20, 10]}}
STEP = {"step[k in stage if k < 2]": "E[k] -> E[k + 1] @ 0.5 * E[k]"}


def staged(**sections):
    return gd.Model(**STAGES | sections)


def test_a_chain_has_the_paths_of_its_flat_network(tmp_path):
    flat = {"x": "E[a] -> E[b] @ 0.5 * E[a]", "y": "E[b] -> E[c] @ 0.5 * E[b]"}
    options = {"times": [1, 2], "replicates": 20, "seed": 1}
    expected = gd.Ensemble(staged(reactions=flat), **options).run(engine="numpy")
    staged(reactions=STEP, record=["E", "step[stage]"]).save(tmp_path / "chain.yaml")
    ensemble = gd.Ensemble(gd.load(tmp_path / "chain.yaml"), **options)
    ds = ensemble.run(tmp_path / "chain.zarr", engine="numpy", workers=1)
    np.testing.assert_array_equal(ds.counts, expected.counts)
    assert ds.gillespie["step"].stage.values.tolist() == ["a", "b"]


@pytest.mark.parametrize("condition", ["p != q", "q > p", "abs(p - q) == 1 and p % 2 == 0"])
@pytest.mark.parametrize("total", [True, "stage", "stage_2"])
@pytest.mark.parametrize("stored", [False, True])
def test_totals_add_up_the_reactions_that_exist(condition, total, stored, tmp_path):
    model = staged(reactions={f"go[p in stage, q in stage if {condition}]": "E[p] -> E[q] @ E[p]"})
    ensemble = gd.Ensemble(model, times=[0.3], replicates=5, seed=1, record=["go"])
    ds = ensemble.run(tmp_path / "go.zarr" if stored else None, engine="numpy", workers=1)
    sums = ds.gillespie["go"].sum(["stage", "stage_2"] if total is True else total)
    found = ds.gillespie.summary("go", total=total)["mean"]
    sums = sums.reindex(dict.fromkeys(sums.dims[2:], STAGES["axes"]["stage"]), fill_value=0)
    np.testing.assert_allclose(found.squeeze(), sums.mean("replicate").squeeze())


def test_a_total_of_a_part_is_still_refused():
    ensemble = gd.Ensemble(staged(reactions=STEP), times=[1], replicates=2, record=["step[a]"])
    with pytest.raises(gd.Error, match="only a part"):
        ensemble.run(engine="numpy").gillespie.summary("step", total=True)


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("E[k - 1] if k > 0 else 0", ["0", "E[a]", "E[b]"]),
        ("E[k+2] if k + 2 < 3 else 7", ["E[c] if 0 + 2 < 3 else 7", "7", "7"]),
        ("k == 2 and E[k - 2]", ["0", "0", "1 and E[a]"]),
        ("sum(E[j + 1] for j in stage if j < k)", ["0 + 0 + 0", "E[b] + 0 + 0", "E[b] + E[c] + 0"]),
    ],
)
def test_a_condition_on_indices_keeps_a_shift_on_its_axis(text, expanded):
    definitions = written_out(staged(definitions={"f[k in stage]": text}).network).definitions
    assert [*map(rule_text, definitions.values())] == expanded


def test_an_event_sets_a_shifted_target():
    events = {"age[k in stage if k > 1]": {"at": 1, "set": {"E[k - 1]": "E[k]"}}}
    network = written_out(staged(events=events).network)
    assert {n: event_text(network, n) for n in network.events} == {
        "age[c]": "at 1, set E[b] = E[c]"
    }


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"reactions": {"r[k in stage]": "E[k] -> E[k + 1] @ E[k]"}}, r"k \+ 1 leaves .* k = 2"),
        ({"definitions": {"f[stage]": "E[stage - 1] if E[a] else 0"}}, "stage - 1 leaves"),
        ({"definitions": {"f[k in stage]": "E[k - 1] if k < 2 else 0"}}, "k - 1 leaves"),
        ({"definitions": {"f[k in stage]": "typo if k > 5 else 0"}}, "unknown name 'typo'"),
        ({"definitions": {"f": "E[a + 1]"}}, "only an index variable"),
        ({"definitions": {"f[k in stage]": "E[k + 0.5]"}}, "0.5, which is no position"),
        ({"definitions": {"f[k in stage if k]": "1"}}, "only the indices of reactions"),
        ({"reactions": {"r[k in stage if k < n]": "0 -> E[k] @ 1"}}, "a filter reads only"),
        ({"reactions": {"r[k in stage if time]": "0 -> E[k] @ 1"}}, "a filter reads only"),
        ({"reactions": STEP, "record": ["step[c]"]}, "unknown name"),
    ],
)
def test_misuse_is_refused(sections, message):
    with pytest.raises(gd.Error, match=message):
        staged(**sections)


words = st.lists(st.sampled_from([*"k+-%<,()120", " if ", " in ", "stage", " else "]), max_size=6)


@given(words.map("".join), words.map("".join))
def test_any_filter_and_shift_give_a_model_or_a_clear_error(condition, shift):
    try:
        model = staged(reactions={f"r[k in stage if {condition}]": f"0 -> E[k{shift}] @ 1"})
    except gd.Error:
        return
    assert set(model.reactions) <= {"r[a]", "r[b]", "r[c]"}
