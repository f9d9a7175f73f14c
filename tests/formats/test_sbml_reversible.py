import pytest
from importing import changes, rates
from sbml_text import document, function, reaction, rule, species

import gillespie_dask as gd


@pytest.fixture
def reversible(load_text):
    def load(law, reactants="A", products="B"):
        return load_text(
            document(
                size=2,
                Species=[
                    species("A", 10),
                    species("B", 3),
                    species("E", 4, constant=True),
                    species("free"),
                ],
                parameters={"kf": 5, "kr": 7, "off": 0, "p": 0.25, "total": 20, "net": None},
                FunctionDefinitions=[function("flux", "lambda(f, s, r, q, f * s - r * q)")],
                Rules=[rule("net", "kf * A - kr * B"), rule("free", "total - B")],
                Reactions=[reaction("R", reactants, products, law, reversible=True)],
            )
        )

    return load


@pytest.mark.parametrize(
    ("law", "forward", "backward"),
    [
        ("A - B", 10, 3),
        ("-kr * B + kf * A", 50, 21),
        ("kf * A + -7 * B", 50, 21),
        ("cell * (kf * A - kr * B)", 100, 42),
        ("cell * flux(kf, A, kr, B)", 100, 42),
        ("E * net", 200, 84),
        ("E * (kf * A - kr * B) / (7 + A + B)", 10, 4.2),
        ("kf * (A - B / p) * (1 - p)", 37.5, 45),
        ("kf * A * (A - 1) / 2 - kr * B", 225, 21),
        ("kf * (total - B) - kr * B", 85, 21),
        ("kf * (A - B) + kr * (A - B)", 120, 36),
        ("kf * free - kr * B", 85, 21),
        ("kf * (E - B)", 20, 15),
        ("kf * A - off * B", 50, 0),
        ("piecewise(A - B, time < 5, 0)", 10, 3),
    ],
)
def test_forward_less_backward_is_two_channels(reversible, law, forward, backward):
    model = reversible(law)
    assert changes(model) == {"R_forward": {"A": -1, "B": 1}, "R_backward": {"A": 1, "B": -1}}
    assert rates(model) == pytest.approx({"R_forward": forward, "R_backward": backward})


@pytest.mark.parametrize(
    "law",
    [
        "kf * A * (1 - B / A / p)",
        "kf * A * (1 - B / (A * p))",
        "cell * kf * (A / cell) * (1 - (B / cell) / (A / cell) / p)",
        "kf * A / (A + B) * (1 - B / A / p) * (A + B)",
    ],
)
def test_a_distance_from_equilibrium_is_two_channels(reversible, law):
    model = reversible(law)
    assert rates(model) == pytest.approx({"R_forward": 50, "R_backward": 60})
    assert rates(model, A=0) == pytest.approx({"R_forward": 0, "R_backward": 60})


@pytest.mark.parametrize("products", ["B", ""])
@pytest.mark.parametrize(
    ("law", "rate"),
    [
        ("kf * A", 50),
        ("kf * A * (A - 1) / 2", 225),
        ("A^2 - A", 90),
        ("kf * A * (1 - p) * (1 - off)", 37.5),
        ("A * (1 - B / (1 + B))", 2.5),
        ("A * (total - B)", 170),
        ("A * free", 170),
        ("A * (0.5 - off)", 5),
        ("A * (1 + sin(time))", 10),
        ("max(0, A - B)", 7),
    ],
)
def test_a_law_with_no_reverse_flow_stays_whole(reversible, law, rate, products):
    assert rates(reversible(law, products=products)) == pytest.approx({"R": rate})


@pytest.mark.parametrize(
    "law", ["ln((A + 1) / (B + 1))", "(A - B)^3", "A * sin(time)", "A - total"]
)
def test_any_other_reversible_law_is_refused(reversible, law):
    with pytest.raises(gd.Error, match="reaction R: the reaction is reversible"):
        reversible(law)
