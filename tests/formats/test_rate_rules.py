"""SBML's rate rules become variables, and a size that changes reaches concentrations and laws."""

import pytest
from importing import assignments, changes, rates, slopes, value
from sbml_text import (
    DISTRIB,
    dissolved,
    document,
    element,
    event,
    function,
    initially,
    math,
    reaction,
    rule,
    species,
)

import gillespie_dask as gd
from gillespie_dask.expressions.trees import Name


def moves(variable, formula):
    return rule(variable, formula, "rateRule")


def load(options=None, **parts):
    return gd.loads(document(**parts), "sbml", **(options or {}))


def scaled(**parts):
    return load({"molecules_per_unit": 100}, **parts)


def test_a_parameter_keeps_its_units_and_its_sign():
    model = scaled(
        Species=[species("A", 0.5)], parameters={"v": -0.25}, Rules=[moves("v", "A - v")]
    )
    assert (model.variables, slopes(model)) == ({"v": -0.25}, {"v": 0.75})


def test_a_species_is_its_molecules_and_is_never_rounded():
    parts = {"size": 2, "Species": [dissolved("S", 0.001)], "Rules": [moves("S", "3 - S")]}
    model = scaled(**parts)
    assert (model.species, model.variables) == ({}, {"S": 0.2})
    assert slopes(model) == pytest.approx({"S": 100 * 2 * 2.999})
    assert slopes(load(**parts)) == pytest.approx({"S": 2 * 2.999})


def test_only_species_that_are_counted_need_a_scale_or_a_common_unit():
    moles = species("S", 1e-9, substanceUnits="mole")
    alone = load(Species=[moles], Rules=[moves("S", "-S")], model={"extentUnits": "mole"})
    assert alone.variables == {"S": 1e-9}
    beside = load(Species=[moles, species("A", 3, substanceUnits="item")], Rules=[moves("S", "A")])
    assert (beside.species, beside.variables) == ({"A": 3}, {"S": 1e-9})
    assert load(size=1e-15, Species=[dissolved("S", 0)], Rules=[moves("S", "1")]).variables


def test_an_initial_assignment_gives_the_first_value_and_reads_others_once():
    model = scaled(
        size=2,
        Species=[dissolved("S", None)],
        parameters={"v": None, "k": None},
        InitialAssignments=[initially("v", "1.5"), initially("S", "2 * v"), initially("k", "S")],
        Rules=[moves("v", "1"), moves("S", "k")],
    )
    assert model.variables == {"v": 1.5, "S": 600}
    assert slopes(model, S=0, v=0) == {"v": 1, "S": 600}


def test_a_growing_compartment_dilutes_counts_and_fixed_species():
    model = scaled(
        size=2,
        Species=[dissolved("A", 3), dissolved("F", 5, boundaryCondition=True)],
        Rules=[moves("cell", "cell")],
        Reactions=[reaction("R", "AF", "", "cell * A * F")],
    )
    assert (model.species, model.variables) == ({"A": 600}, {"cell": 2})
    assert (rates(model), rates(model, cell=4)) == ({"R": 3000}, {"R": 1500})


@pytest.mark.parametrize(("item", "slope"), [(dissolved, 7 * 2 + 3 * 5), (species, 7)])
def test_the_rule_of_a_concentration_holds_while_its_compartment_grows(item, slope):
    model = scaled(size=2, Species=[item("S", 3)], Rules=[moves("S", "7"), moves("cell", "5")])
    assert slopes(model) == {"cell": 5, "S": 100 * slope}


def test_under_an_assigned_size_the_concentration_is_the_variable():
    model = scaled(
        Species=[dissolved("S", 3)],
        Rules=[moves("S", "-S"), rule("cell", "2 + time")],
        Events=[event("e", "time > 1", {"S": "S + 1"}, delay="1")],
    )
    assert model.variables == {"S_concentration": 3}
    assert slopes(model, time=2) == {"S_concentration": -3}
    assert value(model, Name("S"), time=2) == 1200
    assert value(model, assignments(model, "e")["S_concentration"], time=2) == 4


def test_an_event_sets_a_variable_unrounded_and_takes_the_size_before_it():
    model = scaled(
        size=2,
        Species=[dissolved("S", 3), dissolved("A", 3)],
        Rules=[moves("S", "1"), moves("cell", "1")],
        Events=[event("e", "cell > 4", {"cell": "cell / 2", "S": "0.001", "A": "S / 7"})],
    )
    new = {name: value(model, formula) for name, formula in assignments(model, "e").items()}
    assert new == {"cell": 1, "S": 0.2, "A": 86}


def test_a_dose_that_reads_a_variable_is_not_judged_by_its_first_value():
    model = scaled(
        parameters={"v": 1e-9}, Rules=[moves("v", "1")], Events=[event("e", "v > 1", {"A": "v"})]
    )
    assert value(model, assignments(model, "e")["A"], v=1) == 100


def test_a_species_with_a_rate_rule_takes_part_in_reactions_unchanged_and_as_written():
    model = load(
        Species=[species("S", 0.5, boundaryCondition=True), species("B", 1)],
        Rules=[moves("S", "1")],
        Reactions=[reaction("R", {"S": 2}, "B", "8 * S^2 - B", reversible=True)],
    )
    assert changes(model)["R_forward"] == {"B": 1}
    assert rates(model) == {"R_forward": 2, "R_backward": 1}


@pytest.mark.parametrize(
    ("law", "forward", "backward"), [("v * A", 0, 100), ("v * A - 3 * B", 0, 250)]
)
def test_a_split_law_runs_the_other_way_while_a_variable_is_negative(law, forward, backward):
    model = load(
        {"split": {"R": True}},
        parameters={"v": 2},
        Rules=[moves("v", "-1")],
        Reactions=[reaction("R", "A", "B", law)],
    )
    assert rates(model)["R_forward"] == 100
    assert rates(model, v=-2) == {"R_forward": forward, "R_backward": backward}


def test_a_variable_in_a_rate_constant_is_judged_like_the_time():
    decay = reaction("R", "A", "", "(k - v) * A", reversible=True)
    model = load(parameters={"k": 3, "v": 1}, Rules=[moves("v", "1")], Reactions=[decay])
    assert rates(model) == {"R": 100}


@pytest.mark.parametrize(
    ("symbol", "rate"),
    [("S", 7), ("cell", 5), ("k", 0), ("B", 2 * 12), ("F", -4 * 5 / 2), ("A", (-12 - 3 * 5) / 2)],
)
def test_rate_of(symbol, rate):
    fixed = dissolved("F", 4, boundaryCondition=True)
    model = scaled(
        size=2,
        Species=[dissolved("S", 1), dissolved("A", 3), species("B", 1), fixed],
        parameters={"k": 1, "seen": None},
        Rules=[rule("seen", f"rateOf({symbol})"), moves("S", "7"), moves("cell", "5")],
        Reactions=[reaction("R", "AF", {"B": 2}, "A * F")],
    )
    assert value(model, Name("seen")) == rate


def test_rate_of_a_local_parameter_and_by_an_annotation():
    symbol = element(
        "symbols",
        xmlns="http://sbml.org/annotations/symbols",
        definition="http://en.wikipedia.org/wiki/Derivative",
    )
    body = element("annotation", symbol) + math("lambda(x, NaN)")
    model = load(
        FunctionDefinitions=[element("functionDefinition", body, id="slope")],
        parameters={"v": 1},
        Rules=[moves("v", "7")],
        Reactions=[
            reaction("R", "", "A", "slope(v)"),
            reaction("L", "", "A", "rateOf(v)", local={"v": 2}),
        ],
    )
    assert rates(model) == {"R": 7, "L": 0}


def test_antimony():
    text = "compartment cell = 2; species S in cell; S' = k - S; cell' = 1; k = 3; x = 1; x' = -x"
    model = gd.loads(text, "antimony")
    assert model.variables == {"x": 1, "cell": 2, "S": 0}
    assert slopes(model, S=4) == {"x": -1, "cell": 1, "S": 2 * (3 - 2) + 2}


RATE_OF = element("csymbol", "rateOf", definitionURL="http://www.sbml.org/sbml/symbols/rateOf")
DECAY = [reaction("R", "A", "", "A")]
REFUSED = {
    "A is set by a rule, so it must be a boundary": {
        "Reactions": DECAY,
        "Rules": [moves("A", "1")],
    },
    "variable stoichiometry": {"Reactions": DECAY, "Rules": [moves("RReactantsA", "1")]},
    "rule for v: v is needed": {"parameters": {"v": None}, "Rules": [moves("v", "1")]},
    "rule for A: A is needed": {"Species": [species("A")], "Rules": [moves("A", "1")]},
    "set by two rules": {"Rules": [moves("A", "1"), rule("A", "1")]},
    "unknown id v": {"Rules": [moves("v", "1")]},
    "draws random numbers": {"root": DISTRIB, "Rules": [moves("A", "normal(0, 1)")]},
    "in terms of itself": {"Rules": [moves("A", "rateOf(A)")]},
    "the rate of B, which SBML": {"Rules": [moves("A", "rateOf(B)"), rule("B", "time")]},
    "one id, and no formula": {"Rules": [moves("A", f"<apply>{RATE_OF}<cn>2</cn></apply>")]},
    "inside a function, here f": {
        "FunctionDefinitions": [function("f", "lambda(x, rateOf(x))")],
        "Rules": [moves("A", "f(B)")],
    },
    "size of its compartment can change": {
        "Species": [dissolved("A", 1)],
        "Rules": [moves("cell", "1")],
        "Events": [event("e", "time > 1", {"A": "1"}, delay="1")],
    },
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(message):
    with pytest.raises(gd.Error, match=message):
        load(**REFUSED[message])
