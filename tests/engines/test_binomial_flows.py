"""Binomial steps for rates that are not in proportion to the count that they use up."""

import numpy as np
import pytest
import xarray as xr
from scipy import integrate
from ways import mean_agrees, run, variance_agrees

import gillespie_dask as gd
from gillespie_dask.engines.compiled.codegen import binomial_steps
from gillespie_dask.problem.prepare.flows import Care, irregular_reactions

STEPS = ("compiled", "binomial")
FLOW = Care.PROBED | Care.CHECKED
pytestmark = pytest.mark.filterwarnings("ignore:this run cannot be trusted")


@pytest.fixture(autouse=True)
def _from_tables(monkeypatch):
    """Spare compiling each model."""
    monkeypatch.setattr(binomial_steps, "_MOST_LINES", 0)


def ends(species, reactions, *, until, dt=1, replicates=400):
    """Return the last counts of each species, by name."""
    model = {"species": species, "reactions": dict(zip("abcd", reactions, strict=False))}
    ds = run(model, STEPS, times=[until], dt=dt, replicates=replicates)
    return {name: ds.gillespie[name].values[:, 0] for name in species}


@pytest.mark.parametrize(
    ("reaction", "care"),
    [
        ("S -> I @ 0.3 * S * I / N", None),
        ("S + I -> 2 I @ S * force", None),
        ("S -> I @ S * I / (1 + I / 9) + S / 100", None),
        ("S -> I @ S * (I + 1)^k / N if N > 0 else 0", None),
        ("S -> I @ S * (1 - exp(-k * I))", None),
        ("S -> 0 @ S * N / 1000", None),
        ("S -> V @ leaving", None),
        ("2 S -> S @ mass_action(k)", Care.CHECKED),
        ("S -> 0 @ S * (S - 1)", Care.CHECKED),
        ("S -> V @ S * (S > 10)", Care.CHECKED),
        ("S -> V @ S * (V < 10)", Care.CHECKED),
        ("S -> V @ S * (1 - V / 10)", Care.CHECKED),
        ("S -> 2 S @ S * (1 - N / 100)", Care.CHECKED),
        ("S -> 2 S @ k * S - S * S / 100", Care.CHECKED),
        ("0 -> S @ k * N", None),
        ("0 -> S @ k / (1 + S^2)", None),
        ("S -> V @ k * (S > 0)", FLOW),
        ("S -> V @ k if S >= 1 else 0", FLOW),
        ("S -> V @ min(S, 10)", FLOW),
        ("S -> V @ S / (k + S)", FLOW),
        ("S -> V @ S * min(1, k / N)", FLOW),
        ("S -> V @ k * S / max(1000 - V, 1)", FLOW),
        ("S -> V @ S * exp(-0.1 * S)", FLOW),
        ("S -> V @ sqrt(S)", FLOW),
    ],
)
def test_which_rates_are_plain_hazards(reaction, care):
    model = gd.Model(
        species={"S": 9, "I": 1, "V": 0},
        parameters={"k": 1},
        definitions={"N": "S + I", "force": "k * I / N", "leaving": "k * S"},
        reactions={"it": reaction},
    )
    assert irregular_reactions(model.network).get("it") == care


def test_the_examples_of_mixing_are_plain_hazards(examples):
    for file in ("age_seir.yaml", "seir.yaml", "school/flu.yaml"):
        assert irregular_reactions(gd.load(examples / file).network) == {}


@pytest.mark.parametrize(
    "reactions",
    [
        ["S -> V @ 1e5 * (S > 0)"],
        ["S -> V @ min(S, 1e5)"],
        ["S -> V @ 1e5 * (S > 0)", "S -> R @ 0.001 * S"],
        ["S -> V @ 1e5 * S / (S + R)", "R -> V @ 1e5 * R / (S + R)"],
        ["S -> V @ 1e5 * S / (4e6 - V)", "R -> V @ 1e5 * R / (4e6 - V)"],
    ],
)
def test_every_dose_is_given(reactions):
    given = ends({"S": 3_000_000, "R": 1_000_000, "V": 0}, reactions, until=28)["V"]
    assert mean_agrees(given, 2.8e6)
    assert variance_agrees(given, 2.8e6)


@pytest.mark.parametrize(
    ("rate", "law"),
    [
        ("100 * (S > 0)", lambda s: 100 * (s > 0)),
        ("0.2 * min(S, 400)", lambda s: 0.2 * min(s, 400)),
        ("150 * S / (300 + S)", lambda s: 150 * s / (300 + s)),
    ],
)
def test_a_flow_and_a_hazard_share_a_species_as_their_equations_do(rate, law):
    """The counts are scaled up until chance is negligible. Hazards alone are 3 to 7% off."""

    def slopes(_, state):
        return [-law(state[0]) - 0.1 * state[0], law(state[0])]

    expected = integrate.solve_ivp(slopes, (0, 12), [1000, 0], rtol=1e-6, max_step=0.05).y[1, -1]
    reactions = [f"X -> V @ 1e9 * {rate.replace('S', '(X / 1e9)')}", "X -> 0 @ 0.1 * X"]
    found = ends({"X": 10**12, "V": 0}, reactions, until=12, replicates=1)["V"] / 1e9
    np.testing.assert_allclose(found, expected, rtol=0.003)


def test_two_flows_share_the_last_individuals_by_their_rates():
    reactions = ["S -> A @ 3e4 * (S > 0)", "S -> B @ 1e4 * (S > 0)"]
    found = ends({"S": 100, "A": 0, "B": 0}, reactions, until=1)
    assert (found["S"] == 0).all()
    assert mean_agrees(found["A"], 75)
    assert variance_agrees(found["A"], 100 * 0.75 * 0.25)


@pytest.mark.parametrize(
    ("reactions", "least"),
    [
        (["2 A -> A @ mass_action(1)"], 1),
        (["3 A -> 2 A @ mass_action(1)"], 2),
        (["2 A -> A @ mass_action(1)", "2 A -> A + B @ mass_action(1)"], 1),
        (["A -> 0 @ A * (A - 1)"], 1),
        (["A -> 0 @ 30 * (A > 4)"], 4),
        (["A -> B @ 30 * (A > 0) * (B < 7)"], 3),
    ],
)
def test_a_reaction_stops_where_its_rate_is_zero(reactions, least):
    assert (ends({"A": 10, "B": 0}, reactions, until=20, dt=0.25)["A"] == least).all()


@pytest.mark.parametrize(
    "reaction",
    [
        "A -> B @ 0.1 * A * (B < 100)",
        "A -> B @ 0.1 * A * (1 - B / 100)",
        "B -> 2 B @ 3 * B * (1 - B / 100)",
        "0 -> B @ 500 if B < 100 else 0",
    ],
)
def test_a_capacity_is_filled_and_never_passed(reaction):
    assert (ends({"A": 5000, "B": 5}, [reaction], until=20, dt=0.25)["B"] == 100).all()


@pytest.mark.parametrize("beds", [1, 40])
def test_reactions_share_a_capacity_by_their_rates(beds):
    gate = f"(X + Y < {beds})"
    reactions = [f"A -> X @ A * {gate}", f"0 -> Y @ 3e4 * {gate}", "0 -> Z @ 1e3 * (Z < 77)"]
    species = {"A": 10_000, "X": 0, "Y": 0, "Z": 0}
    found = ends(species, reactions, until=0.01, dt=0.01, replicates=4000)
    assert (found["X"] + found["Y"] == beds).all()
    assert mean_agrees(found["X"], beds / 4)
    assert mean_agrees(found["Z"], 10)


def test_the_engines_agree_on_shared_and_separate_capacities():
    model = gd.Model(
        axes={"age": 3},
        species={"I[age]": "200 * (1 + age)", "H[age]": 0, "A[age]": 5},
        reactions={
            "admit[age]": "I[age] -> H[age] @ 0.2 * I[age] * (sum(H) < 30)",
            "leave[age]": "H[age] -> 0 @ 0.3 * H[age]",
            "grow[age]": "A[age] -> 2 A[age] @ 4 * A[age] * (1 - A[age] / 40)",
        },
    )
    ensemble = gd.Ensemble(model, times=range(5), method="binomial", dt=0.5, replicates=4, seed=1)
    compiled = ensemble.run(engine="compiled")
    xr.testing.assert_identical(ensemble.run(engine="numpy"), compiled)
    assert (compiled.gillespie["H"].sum("age") <= 30).all()
    assert (compiled.gillespie["A"].isel(time=-1) == 40).all()


def test_two_sides_cannot_wipe_each_other_out():
    reactions = ["A + B -> A @ mass_action(1)", "A + B -> B @ mass_action(1)"]
    found = ends({"A": 3, "B": 3}, reactions, until=30, dt=0.5)
    assert ((found["A"] == 0) != (found["B"] == 0)).all()


def test_the_engines_agree():
    model = gd.Model(
        axes={"age": 3},
        species={"S[age]": "40 * (1 + age)", "V[age]": 0, "I": 30, "H": 0, "A": 12, "P": 0},
        definitions={"waiting": "max(sum(S[a] for a in age), 1)"},
        reactions={
            "dose[age]": "S[age] -> V[age] @ 45 * S[age] / waiting after 1",
            "infect[age]": "S[age] -> I @ S[age] * I / 400",
            "admit": "I -> H + poisson(2) P @ min(I, 20) / 2",
            "leave": "H -> 0 after gamma(shape=2, mean=3)",
            "move": "H -> 0 @ 3 * (H > 2)",
            "merge": "2 A -> A @ mass_action(0.4)",
        },
    )
    ensemble = gd.Ensemble(model, times=range(9), method="binomial", dt=0.5, replicates=6, seed=1)
    xr.testing.assert_identical(ensemble.run(engine="numpy"), ensemble.run(engine="compiled"))


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("30 * (S > 0)", lambda state: 30 * (state[0] > 0)),
        ("S * V / 500", lambda state: state[0] * state[1] / 500),
        ("S * (V < 90)", lambda state: state[0] * (state[1] < 90)),
    ],
)
def test_a_callable_is_stepped_as_its_formula_is(formula, function):
    def counts(rate):
        model = {"species": {"S": 200, "V": 20}, "reactions": {"it": ("S -> V", rate)}}
        return run(model, ("numpy", "binomial"), times=range(9), dt=1, replicates=5).counts

    np.testing.assert_array_equal(counts(function), counts(formula))
