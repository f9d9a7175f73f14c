import json
import math
import sys

import pytest
from importing import assignments, changes, rates, value
from sbml_text import (
    dissolved,
    document,
    element,
    event,
    function,
    initially,
    reaction,
    rule,
    species,
    unit,
)

import gillespie_dask as gd

DECAY = [reaction("R", "A", "", "A")]


def test_concentrations_are_amounts_over_the_compartment_size(load_text):
    model = load_text(
        document(
            size=4,
            Species=[dissolved("A", 2.5), species("B", 8, hasOnlySubstanceUnits=False)],
            Reactions=[reaction("R", "AB", "", "cell * A * B")],
        )
    )
    assert model.species == {"A": 10, "B": 8}
    assert rates(model) == {"R": 20}
    assert rates(model, cell=8) == {"R": 10}


def test_boundary_and_constant_species_do_not_change(load_text):
    held = [
        species("A", 5, boundaryCondition=True),
        species("B", 7, constant=True),
        species("C", 0),
    ]
    model = load_text(document(Species=held, Reactions=[reaction("R", "AB", {"C": 2}, "A * B")]))
    assert changes(model) == {"R": {"C": 2}}
    assert rates(model) == {"R": 35}


def test_local_parameters_hide_global_ones_and_get_free_names(load_text):
    reactions = [reaction("R", "A", "", "k * R_k * A", local={"k": 3}), reaction("Q", "B", "", "k")]
    model = load_text(document(parameters={"k": 2, "R_k": 5}, Reactions=reactions))
    assert model.parameters["R_k_2"] == 3
    assert rates(model) == {"R": 750, "Q": 2}


def test_function_arguments_are_substituted_at_once(load_text):
    functions = [function("f", "lambda(A, B, A - B)"), function("g", "lambda(B, A, f(B, A)^2 / A)")]
    model = load_text(
        document(FunctionDefinitions=functions, Reactions=[reaction("R", "A", "", "g(A, B)")])
    )
    assert rates(model, A=10, B=4) == {"R": 9}


def test_rules_are_definitions_and_those_for_species_are_recorded(load_text):
    model = load_text(
        document(
            size=2,
            Species=[species("A", 50), dissolved("T", None)],
            parameters={"half": None},
            Rules=[rule("T", "half + 1"), rule("half", "A / 2")],
            Reactions=[reaction("R", "A", "", "T")],
        )
    )
    assert model.network.record == ("A", "T")
    assert value(model, model.network.definitions["T"]) == 52
    assert rates(model) == {"R": 26}


def test_initial_assignments_are_evaluated_once(load_text):
    model = load_text(
        document(
            parameters={"n": 4, "k": None},
            InitialAssignments=[initially("k", "A / 2"), initially("A", "3 * n")],
            Reactions=[reaction("R", "A", "", "k")],
        )
    )
    assert model.species["A"] == 12
    assert rates(model, A=1) == {"R": 6}


def test_formulas_read_reaction_rates_and_stoichiometries(load_text):
    reactions = [
        reaction("R", {"A": 1}, {"B": 3}, "2 * A"),
        reaction("Q", "", "B", "R * RProductsB"),
    ]
    assert rates(load_text(document(Reactions=reactions)))["Q"] == 300


def test_ids_named_time_and_pi_are_not_the_built_ins(load_text):
    law = "<apply><plus/><ci>time</ci><ci>pi</ci><pi/></apply>"
    model = load_text(
        document(parameters={"time": 7, "pi": 1}, Reactions=[reaction("R", "", "A", law)])
    )
    assert rates(model, time=100) == {"R": 8 + math.pi}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("piecewise(1, x > 2, 2, x > 0, 3)", 2),
        ("piecewise(1, x > 2)", math.nan),
        ("-x^2 + (-x)^2 * 3 - (1 - x)", 0),
        ("8 / (4 / x) / 2", 0.5),
        ("root(3, 27) + sqrt(16) + log(2, 8) + log10(100) + ln(exponentiale)", 13),
        ("lt(0, x, 1) + lt(0, x, 0.2) + 2 * xor(true, x, true) + 4 * implies(false, false)", 7),
        ("rem(-7, 2) + 10 * quotient(-7, 2) + factorial(4) + ceil(x) + max(x, 2, 1)", -4),
        ("3e-5 * avogadro", 3e-5 * 6.02214179e23),
        *((f"{name}(x)", getattr(math, name)(0.5)) for name in ("tan", "sinh", "cosh", "tanh")),
        *(
            (f"{name}(-x)", getattr(math, name)(-0.5))
            for name in ("asin", "acos", "asinh", "atanh")
        ),
        (
            "acosh(1 + x) + sec(x) + coth(x)",
            math.acosh(1.5) + 1 / math.cos(0.5) + 1 / math.tanh(0.5),
        ),
        ("arccot(x) + arcsech(x)", math.atan(2) + math.acosh(2)),
        (" + ".join(["x - 1"] * 60), -30),
        (" + ".join(["x"] * 3000), 1500),
    ],
    ids=lambda case: str(case)[:30],
)
def test_mathml(load_text, formula, expected):
    model = load_text(document(parameters={"x": 0.5, "y": None}, Rules=[rule("y", formula)]))
    assert value(model, model.network.definitions["y"]) == pytest.approx(expected, nan_ok=True)


def test_events_keep_their_trigger_semantics_and_sort_by_priority(load_text):
    events = [
        event("low", "time > 1", {"A": "3"}, priority="1", delay="0"),
        event("high", "A < 1", {"k": "A"}, priority="2", initial=False, persistent=False),
        event(None, "A < 2", {"k": "1"}, from_trigger=False),
    ]
    model = load_text(
        document(size=2, Species=[dissolved("A", 5)], parameters={"k": 1}, Events=events)
    )
    assert [(name, *found[2:5]) for name, found in model.network.events.items()] == [
        ("high", True, False, True),
        ("low", False, True, True),
        ("event_3", False, True, False),
    ]
    assert value(model, assignments(model, "low")["A"]) == 6


def test_molecules_per_unit_scales_amounts_laws_and_events(load_text):
    text = document(
        size=2,
        model={"substanceUnits": "mole"},
        Species=[dissolved("A", 0.2502), dissolved("B", 0.0001, boundaryCondition=True)],
        Reactions=[reaction("R", "AB", "", "cell * A * B")],
        Events=[event("dose", "time > 1", {"A": "A + 0.1001"})],
    )
    model = load_text(text, molecules_per_unit=1000)
    assert model.species == {"A": 500}
    assert model.parameters["B"] == pytest.approx(0.2)
    assert rates(model)["R"] == pytest.approx(1000 * 2 * 0.25 * 0.0001)
    assert value(model, assignments(model, "dose")["A"]) == 700


@pytest.mark.parametrize(
    "parts",
    [
        {"model": {"substanceUnits": "mole"}},
        {"model": {"extentUnits": "mole"}},
        {"UnitDefinitions": [unit("nmol", "mole", -9)], "model": {"substanceUnits": "nmol"}},
        {"UnitDefinitions": [unit("k", "item", 3)], "model": {"substanceUnits": "k"}},
        {"Species": [species("A", 5, substanceUnits="gram")]},
        {"Species": [species("A", 0.5)]},
        {"Species": [dissolved("A", 5)], "size": 1e-15},
        {"Species": [dissolved("A", 3)], "size": 0.5},
        {"InitialAssignments": [initially("A", "B / 3")]},
        {"Events": [event("e", "time > 1", {"A": "0.5"})]},
    ],
)
def test_amounts_that_are_no_counts_need_a_scale(load_text, parts):
    with pytest.raises(gd.Error, match="molecules_per_unit.*rate laws"):
        load_text(document(**parts))
    load_text(document(**parts), molecules_per_unit=1e15)


@pytest.mark.parametrize("scale", [0, -1, math.nan, math.inf, "10", True])
def test_the_scale_is_a_positive_number(load_text, scale):
    with pytest.raises(gd.Error, match="molecules_per_unit must be"):
        load_text(document(), molecules_per_unit=scale)


def test_a_native_model_takes_no_scale(load_text):
    with pytest.raises(gd.Error, match="takes no molecules_per_unit"):
        load_text("species: {A: 1}", ".yaml", molecules_per_unit=10)


def package(name, required):
    uri = f"http://www.sbml.org/sbml/level3/version1/{name}/version1"
    return f'xmlns:{name}="{uri}" {name}:required="{required}"'


DOUBLING = [function("f0", "lambda(x, x + 1)")] + [
    function(f"f{n}", f"lambda(x, f{n - 1}(x) * f{n - 1}(x + 1))") for n in range(1, 40)
]
REFUSED = {
    "algebraic rule": {"Rules": [rule(None, "A - B", "algebraicRule")]},
    "event priority": {"Events": [event("e", "time > 1", {"A": "1"}, priority="B")]},
    "equal priority": {"Events": [event(e, "B > 1", {"A": "1"}, priority="1") for e in "ef"]},
    "delay function": {"Reactions": [reaction("R", "A", "", "delay(A, 1)")]},
    "factorial": {"Reactions": [reaction("R", "A", "", "factorial(B)")]},
    "fast reaction": {"version": 1, "Reactions": [reaction("R", "A", "", "A", fast=True)]},
    "fractional stoichiometry": {"Reactions": [reaction("R", "A", {"B": 0.5}, "A")]},
    "variable stoichiometry": {"Reactions": DECAY, "Rules": [rule("RReactantsA", "B")]},
    "no stoichiometry": {"Reactions": DECAY, "Events": [event("e", "B > 1", {"RReactantsA": "2"})]},
    "conversion factor": {"parameters": {"c": 2}, "model": {"conversionFactor": "c"}},
    "package 'qual'": {"root": package("qual", "true")},
    "no kinetic law": {"Reactions": [reaction("R", "A", "", None)]},
    "unknown id 'k'": {"Reactions": [reaction("R", "A", "", "k")]},
    "no finite value": {"parameters": {"k": None}, "Reactions": [reaction("R", "A", "", "k")]},
    "no finite size": {"size": None, "Species": [dissolved("A", 1)]},
    "no initial amount": {"Species": [species("A")], "Reactions": [reaction("R", "", "A", "1")]},
    "given twice": {"parameters": {"A": 1}},
    "set by a rule": {"Reactions": DECAY, "Rules": [rule("A", "B")]},
    "in terms of itself": {"Rules": [rule("A", "A + B")]},
    "different substance units": {
        "Species": [species("A", 1, substanceUnits="item"), species("B", 1, substanceUnits="mole")]
    },
    "is recursive": {
        "FunctionDefinitions": [function("f", "lambda(x, f(x))")],
        "Rules": [rule("A", "f(B)")],
    },
    "more than the limit of 200,000 terms": {
        "FunctionDefinitions": DOUBLING,
        "Rules": [rule("A", "f39(B)")],
    },
    "limit of 100 levels": {"Rules": [rule("A", "exp(" * 200 + "B" + ")" * 200)]},
    "limit of 500 levels": {"Rules": [rule("A", "<apply><abs/>" * 9999 + "</apply>" * 9999)]},
    "limit of 5,000 operands": {"Rules": [rule("A", f"<apply><plus/>{'<pi/>' * 9999}</apply>")]},
    "invalid SBML": {"Species": [element("species", id="A", initialAmount="1,5")]},
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_construct(load_text, message):
    with pytest.raises(gd.Error, match=message):
        load_text(document(**REFUSED[message]), molecules_per_unit=1)


def test_a_package_that_is_not_required_is_ignored(load_text):
    assert load_text(document(root=package("layout", "false"))) == load_text(document())


def test_other_files_are_never_read(load_text, tmp_path):
    other = tmp_path / "other.xml"
    other.write_text(document())
    entity = f'<!DOCTYPE sbml [<!ENTITY x SYSTEM "{other.as_uri()}">]>\n<sbml'
    with pytest.raises(gd.Error, match="DOCTYPE"):
        load_text(document().replace("<sbml", entity))
    external = (
        "<comp:listOfExternalModelDefinitions>"
        f'<comp:externalModelDefinition comp:id="x" comp:source="{other}"/>'
        "</comp:listOfExternalModelDefinitions></sbml>"
    )
    with pytest.raises(gd.Error, match="external model"):
        load_text(document(root=package("comp", "true")).replace("</sbml>", external))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "not well-formed"), ("<html/>", "not SBML"), (document()[:-30], "not well-formed")],
    ids=["empty", "html", "cut short"],
)
def test_files_that_are_no_sbml(load_text, text, message):
    with pytest.raises(gd.Error, match=message):
        load_text(text)


LEVEL_2 = """<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model>
<listOfCompartments><compartment id="c" size="2"/></listOfCompartments>
<listOfSpecies><species id="A" compartment="c" initialConcentration="3"/></listOfSpecies>
<listOfReactions><reaction id="R">
<listOfProducts><speciesReference species="A"><stoichiometryMath>
<math xmlns="http://www.w3.org/1998/Math/MathML"><cn>4</cn></math>
</stoichiometryMath></speciesReference></listOfProducts>
<kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML">
<apply><times/><ci>k</ci><ci>A</ci></apply></math>
<listOfParameters><parameter id="k" value="5"/></listOfParameters></kineticLaw>
</reaction></listOfReactions></model></sbml>"""


def test_level_2_defaults(load_text):
    model = load_text(LEVEL_2)
    assert (model.species, changes(model), rates(model)) == ({"A": 6}, {"R": {"A": 4}}, {"R": 15})


def test_windows_files_load_like_clean_ones(load_text):
    text = document(Reactions=DECAY)
    assert load_text("\ufeff" + text.replace("\n", "\r\n"), ".XML") == load_text(text)


def test_the_model_is_plain_data(load_text):
    model = load_text(LEVEL_2)
    assert gd.Model(**json.loads(json.dumps(model.to_dict()))) == model


def test_a_missing_library_gives_the_install_command(load_text, monkeypatch):
    monkeypatch.setitem(sys.modules, "libsbml", None)
    with pytest.raises(ImportError, match="pip install python-libsbml"):
        load_text(LEVEL_2)
