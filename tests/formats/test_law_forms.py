"""What the form of a rate law decides: its channels, and mass action with a repeated reactant."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from importing import changes, rates, value
from sbml_text import document, function, reaction, rule, species

import gillespie_dask as gd

VALUES = {"kf": 5, "kr": 7, "off": 0, "p": 0.25, "total": 20, "n": 2}
RULES = {"net": "kf * A - kr * B", "pairs": "kf * A^2", "free": "total - B"}


def load(law, reactants="A", products="B", *, reversible=True, values=VALUES, **options):
    text = document(
        size=2,
        Species=[
            species("A", 10),
            species("B", 3),
            species("E", 4, constant=True),
            species("M", 6),
            species("free"),
        ],
        parameters={**values, "net": None, "pairs": None},
        FunctionDefinitions=[function("flux", "lambda(f, s, r, q, f * s - r * q)")],
        Rules=[rule(*pair) for pair in RULES.items()],
        Reactions=[reaction("R", reactants, products, law, reversible=reversible)],
    )
    return gd.loads(text, "sbml", **options)


def both(forward, backward):
    return pytest.approx({"R_forward": forward, "R_backward": backward})


@pytest.mark.parametrize("reversible", [True, False])
@pytest.mark.parametrize(
    ("law", "forward", "backward"),
    [
        ("A - B", 10, 3),
        ("-kr * B + kf * A", 50, 21),
        ("-(kr * B - kf * A)", 50, 21),
        ("-kr * B", 0, 21),
        ("kf * A + -7 * B", 50, 21),
        ("cell * (kf * A - kr * B)", 100, 42),
        ("cell * flux(kf, A, kr, B)", 100, 42),
        ("E * net", 200, 84),
        ("E * (kf * A - kr * B) / (7 + A + B)", 10, 4.2),
        ("(kf * A - kr * B) / (total - B - 7)", 5, 2.1),
        ("kf * (A - B / p) * (1 - p)", 37.5, 45),
        ("(total - M) * (A - B)", 140, 42),
        ("kf * A * (A - 1) / 2 - kr * B", 225, 21),
        ("kf * (total - B) - kr * B", 85, 21),
        ("kf * (A - B) + kr * (A - B)", 120, 36),
        ("kf * free - kr * B", 85, 21),
        ("kf * A - off * B", 50, 0),
        ("piecewise(A - B, time < 5, 0)", 10, 3),
    ],
)
def test_forward_less_backward_is_two_channels(law, forward, backward, reversible):
    model = load(law, reversible=reversible)
    assert changes(model) == {"R_forward": {"A": -1, "B": 1}, "R_backward": {"A": 1, "B": -1}}
    assert rates(model) == both(forward, backward)


@pytest.mark.parametrize(
    ("reactants", "products", "law", "forward", "backward"),
    [
        ("", "A", "kr * A - kf * A", 70, 50),
        ("", "A", "cell * (kr - kf * A)", 14, 100),
        ("", "A", "A * (p * B - kf)", 7.5, 50),
        ("A", "", "kr * A - kf * A", 70, 50),
        ("A", "", "kf * A - kr", 50, 7),
        ("E", "B", "kf * (E - B)", 20, 15),
        ("AM", {"M": 2}, "kf * A * M - kr * M^2", 300, 210),
    ],
)
def test_other_shapes_of_reaction_split(reactants, products, law, forward, backward):
    assert rates(load(law, reactants, products)) == both(forward, backward)


@pytest.mark.parametrize(
    ("law", "forward", "backward", "backward_without_a"),
    [
        ("kf * A * (1 - B / A / p)", 50, 60, 60),
        ("cell * kf * (A / cell) * (1 - (B / cell) / (A / cell) / p)", 50, 60, 60),
        ("kf * A / (A + B) * (1 - B / A / p) * (A + B)", 50, 60, 60),
        ("A * (1 - B / (A * p)) + kf * (A - B)", 60, 27, 27),
        ("(A / kf)^n * (1 - B / (A * p))", 4, 4.8, 0),
        ("A * A * (1 - (B / A)^2)", 100, 9, 9),
        ("A^n * (1 - B / A^n)", 100, 3, 3),
        ("A * (1 - B / A * exp(off / kf))", 10, 3, 3),
    ],
)
def test_a_distance_from_equilibrium_leaves_no_0_over_0(law, forward, backward, backward_without_a):
    model = load(law)
    assert rates(model) == both(forward, backward)
    assert rates(model, A=0) == both(0, backward_without_a)


@pytest.mark.parametrize("products", ["B", ""])
@pytest.mark.parametrize(
    ("law", "rate"),
    [
        ("kf * A", 50),
        ("kf * A * (A - 1) / 2", 225),
        ("A^2 - A", 90),
        ("kf * A * (1 - p) * (1 - off)", 37.5),
        ("A * (1 - B / (1 + B))", 2.5),
        ("kf * (1 - B / (1 + B))", 1.25),
        ("A * (total - B)", 170),
        ("A * free", 170),
        ("A * (0.5 - off)", 5),
        ("A * (1 + sin(time))", 10),
        ("max(0, A - B)", 7),
        ("piecewise(A - B, A > B, 0)", 7),
        ("(A - B) * (A - B)", 49),
        ("-A * ln(B / total)", 10 * math.log(20 / 3)),
    ],
)
def test_a_law_with_no_reverse_flow_stays_whole(law, rate, products):
    assert rates(load(law, products=products)) == pytest.approx({"R": rate})


def test_the_root_of_a_quadratic_stays_whole():
    assert rates(load("A + B + 1 - sqrt((A + B + 1)^2 - 25 * B)")) == {"R": 3}


def test_a_difference_inside_one_direction_stays_whole():
    assert rates(load("kf * A - B * (total - sqrt(A + 6))")) == both(50, 48)


AMBIGUOUS = [
    ("", "B", "kf * (total - B)", 100, 15),
    ("", "B", "p * B * (total - B)", 15, 2.25),
    ("", "B", "kf * B * (1 - B / total)", 15, 2.25),
    ("", "B", "kf * (total - n * B)", 100, 30),
    ("", "B", "kf * (total - (B + M))", 100, 45),
    ("", "B", "(kr - kf) * B", 21, 15),
    ("A", "", "kf * (A - n)", 50, 10),
]


@pytest.mark.parametrize(("reactants", "products", "law", "forward", "backward"), AMBIGUOUS)
def test_two_readings_need_a_choice(reactants, products, law, forward, backward):
    shape = (law, reactants, products)
    with pytest.raises(gd.Error, match=r"split={'R': False} for one .* split={'R': True} for two"):
        load(*shape)
    assert rates(load(*shape, split={"R": True})) == both(forward, backward)
    whole = pytest.approx({"R": forward - backward})
    assert rates(load(*shape, split={"R": False})) == whole
    assert rates(load(*shape, reversible=False)) == whole


def test_every_reaction_with_two_readings_is_named():
    with pytest.raises(gd.Error, match=r"0 -> G at k and G -> 0 at k \* G. The same goes for b"):
        gd.loads("a: -> G; k * (1 - G); b: -> H; k * (1 - H); k = 1", "antimony")


def test_split_overrules_the_form():
    assert rates(load("net", split={"R": False})) == {"R": 29}
    assert rates(load("(1 - p) * A * (total - B)", split={"R": True})) == both(150, 22.5)
    overfull = rates(load("kf * (total - B) - kr * B", split={"R": True}), B=21)
    assert overfull == both(0, 5 + 7 * 21)
    by_sign = load("ln(A / B)", split={"R": True})
    assert rates(by_sign, A=1) == both(0, math.log(3))


@pytest.mark.parametrize(
    ("split", "message"),
    [({"r": True}, "did you mean 'R'"), ({"R": "yes"}, "True or False"), (["R"], "must map")],
)
def test_a_wrong_split_is_refused(split, message):
    with pytest.raises(gd.Error, match=message):
        load("A", split=split)


@pytest.mark.parametrize(
    ("law", "reactants", "rate"),
    [
        ("kf * A^2", {"A": 2}, 5 * 10 * 9),
        ("cell * kf * (A / cell) * (A / cell) / 2", {"A": 2}, 5 * 10 * 9 / 4),
        ("pairs * E", {"A": 2}, 5 * 10 * 9 * 4),
        ("pow(A, 3) * M^2", {"A": 3, "M": 2}, 10 * 9 * 8 * 6 * 5),
        ("E^2", {"E": 2}, 4 * 3),
        ("A * (A - 1)", {"A": 2}, 10 * 9),
        ("A^2", {"A": 1}, 100),
        ("A^3", {"A": 2}, 1000),
        ("A^n", {"A": 2}, 100),
        ("A^2 * M", {"A": 2}, 10 * 9 * 6),  # no reaction changes M
        ("A^2 * B", {"A": 2}, 300),
        ("cell * piecewise(kf * A^2, time < 1, 0)", {"A": 2}, 2 * 5 * 10 * 9),
        ("piecewise(kf * A^2, time > 1, kr * A^2, time <= 1)", {"A": 2}, 7 * 10 * 9),
        ("E^13", {"E": 13}, 0),
        ("A^2 / (10 + A)", {"A": 2}, 5),
    ],
)
def test_only_plain_mass_action_counts_distinct_molecules(law, reactants, rate):
    assert rates(load(law, reactants)) == pytest.approx({"R": rate})


def test_both_directions_of_mass_action_count_distinct_molecules():
    model = load("kf * A^2 - kr * B^2", {"A": 2}, {"B": 2}, molecules_per_unit=10)
    assert rates(model) == both(5 * 100 * 99 / 10, 7 * 30 * 29 / 10)


def test_any_law_is_zero_where_too_few_are_left():
    model = load("A", {"A": 2})
    assert [rates(model, A=count)["R"] for count in (1, 2)] == [0, 2]


@pytest.mark.parametrize("law", ["(1 - p) * kf * A^2 - kr * B", "kf * A^2 * 0.75 - kr * B"])
@pytest.mark.parametrize("split", [{}, {"R": True}])
def test_a_split_that_is_asked_for_counts_distinct_molecules_too(law, split):
    assert rates(load(law, {"A": 2}, split=split)) == both(0.75 * 5 * 10 * 9, 21)


@pytest.mark.parametrize("scale", [None, 1, 10])
@pytest.mark.parametrize("split", [{}, {"R": True}])
def test_a_direction_is_zero_and_not_undefined_without_its_reactant(scale, split):
    model = load("((1 - p) * A - B) / (A + B)", molecules_per_unit=scale, split=split)
    assert rates(model, A=0, B=0) == both(0, 0)


@pytest.mark.parametrize("scale", [None, 10])
def test_a_law_is_zero_and_not_undefined_without_its_reactant(scale):
    model = load("kf * A * B / (A + B)", molecules_per_unit=scale)
    assert rates(model, A=0, B=0) == {"R": 0}
    assert rates(model, A=2, B=2) == pytest.approx({"R": 5})


def test_too_many_differences_are_refused_unless_split_is_false():
    law = " * ".join(f"({n} - B)" for n in range(900))
    with pytest.raises(gd.Error, match="limit of 500,000 terms"):
        load(law)
    assert load(law, split={"R": False}).reactions == ("R",)


def test_a_rule_that_is_not_split_keeps_its_name():
    text = "J: A -> B; gate * (A - B); gate := 1 / (1 + A); A = 1; B = 0"
    assert "gate" in gd.loads(text, "antimony").to_dict()["reactions"]["J_backward"]


LAWS = st.recursive(
    st.sampled_from(["A", "B", "E", "M", "kf", "p", "1", "2", "free", "net", "cell"]),
    lambda law: (
        st.builds("({} {} {})".format, law, st.sampled_from("+--**/"), law)
        | st.builds(str.format, st.sampled_from(["(-{})", "({})^2", "exp({} / 99)"]), law)
        | st.builds("piecewise({}, A > M, {})".format, law, law)
    ),
    max_leaves=8,
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(LAWS, st.sampled_from([("A", "B"), ("", "B"), ("A", ""), ("AE", "BM")]))
@pytest.mark.slow
def test_a_split_keeps_the_net_rate_and_ignores_values_and_scale(law, sides):
    whole = rates(load(law, *sides, split={"R": False}))["R"]
    two = rates(load(law, *sides, split={"R": True}))
    if math.isfinite(whole) and all(map(math.isfinite, two.values())):
        assert two["R_forward"] - two["R_backward"] == pytest.approx(whole, abs=1e-6)
        assert min(two.values()) >= 0
    model = load(law, *sides, reversible=False)
    other = load(
        law, *sides, reversible=False, values=dict.fromkeys(VALUES, -3), molecules_per_unit=1000.1
    )
    assert model.reactions == other.reactions
    assert value(model, model.network.definitions["net"]) == 29


@pytest.mark.parametrize("scale", [None, 1000, 1000.1])
def test_a_fixed_species_has_one_form_whether_or_not_it_is_whole(scale):
    model = load("kf * (E - n * B)", "", "B", molecules_per_unit=scale)
    assert model.reactions == ("R_forward", "R_backward")
