import pickle

import numpy as np
import pytest

import gillespie_dask as gd
from gillespie_dask.model.listing import reaction_text


def with_reaction(text, **sections):
    return gd.Model(
        species={"A": 5, "B": 0, "E1": 1}, parameters={"k": 2}, reactions={"r": text}, **sections
    )


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[
            (f"{left} -> B @ mass_action(k)", "2 A -> B @ k * A * (A - 1)")
            for left in ("2 A", "2A", "A + A", "2*A")
        ],
        *[(f"{empty} -> A @ mass_action(k)", "0 -> A @ k") for empty in ("", "0", "∅")],
        ("A→@A", "A -> 0 @ A"),
        ("A + E1 -> 2E1 @ 3 * mass_action(k / 2)", "A + E1 -> 2 E1 @ 3 * (k / 2 * A * E1)"),
        ("E1 -> E1 + B @ k", "E1 -> E1 + B @ k"),
        (("A -> B", "k * (A > 0)"), "A -> B @ k * (A > 0)"),
    ],
)
def test_ways_to_write_a_reaction(written, meant):
    assert reaction_text(with_reaction(written).network.reactions["r"]) == meant


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A -> B @ k", r"mass_action\(k\).*k \* A.*k \* \(A > 0\)"),
        ("A + B -> 0 @ k * A", "uses up B"),
        ("A -> B", "after '@'"),
        ("A <-> B @ k", "two reactions"),
        ("A => B @ k * A", "reactants -> products"),
        ("0.5 A -> B @ A", "whole number"),
        ("A -> b @ A", "'b' is not a species; did you mean 'B'"),
        ("A -> k @ A", "'k' is not a species"),
        ("A -> B @ K * A", "unknown name 'K'; did you mean 'k'"),
        ("999999999 A -> B @ mass_action(k)", "limit of"),
    ],
)
def test_a_malformed_reaction_is_named(text, message):
    with pytest.raises(gd.Error, match=f"reactions.r: .*{message}"):
        with_reaction(text)


def test_a_reactant_may_be_read_through_a_definition():
    model = with_reaction("A -> B @ flow", definitions={"flow": "k * half", "half": "A / 2"})
    assert model.reactions == ("r",)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"reaction": {}}, "unknown key 'reaction'; did you mean 'reactions'"),
        ({"species": {}}, "at least one"),
        ({"species": ["A"]}, "must map names to values"),
        ({"species": {"time": 1}}, "reserved"),
        ({"species": {"Protein": 0.5}}, "Protein is 0.5"),
        ({"species": {"A": -1}}, "A is -1"),
        ({"species": {"A": 2**63}}, "whole number from 0"),
        ({"species": {"A": None}}, "species.A: a value is missing"),
        ({"parameters": {"A": 1}}, "already declared under species"),
        ({"parameters": {"k": np.nan}}, "finite"),
        ({"parameters": {"k": "1 / 0"}}, "k is inf"),
        ({"parameters": {"k": [1, 2]}}, "is an axis missing"),
        ({"parameters": {"a": "b", "b": "a"}}, "in terms of itself"),
        ({"parameters": {"N": "A + 1"}}, "belongs under definitions"),
        ({"parameters": {"k": {"step": {0: 1}}}}, "did you mean 'steps'"),
        ({"definitions": {"a": "a + 1"}}, "in terms of itself"),
        ({"events": {"e": {"set": {"A": 1}}}}, "either 'at' or 'when'"),
        ({"events": {"e": {"at": 1, "set": {"a": 1}}}}, "did you mean 'A'"),
        ({"events": {"e": {"at": [1, 1], "set": {"A": 1}}}}, "given twice"),
        ({"record": ["a"]}, "did you mean 'A'"),
    ],
)
def test_a_malformed_model_is_refused(sections, message):
    with pytest.raises(ValueError, match=message) as caught:
        gd.Model(**{"species": {"A": 1}} | sections)
    assert isinstance(caught.value, gd.Error)


def test_counts_from_expressions_are_whole_and_large_ones_exact():
    model = gd.Model(
        species={"M": "share * 100", "S": "90 - M", "L": 2**62 + 1, "F": 1e6},
        parameters={"share": 0.29},
    )
    assert dict(model.species) == {"M": 29, "S": 61, "L": 2**62 + 1, "F": 10**6}


def test_a_model_is_data(seir):
    sections = seir.to_dict()
    copy = gd.Model(**sections)
    sections["species"]["S"] = 0
    assert copy == seir == pickle.loads(pickle.dumps(seir))
    assert copy.to_dict() == seir.to_dict()
    with pytest.raises(TypeError):
        seir.species["S"] = 1
    reordered = seir.to_dict()
    reordered["reactions"] = dict(reversed(reordered["reactions"].items()))
    assert gd.Model(**reordered) != seir
