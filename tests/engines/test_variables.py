"""Variables and continuous species against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.special import gamma

import gillespie_dask as gd
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.engines.compiled.methods.hybrid import engine
from gillespie_dask.errors import InputError, SimulationError
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.means import FORMULAS
from gillespie_dask.expressions.trees import Number

LEVEL = 1e-4  # of the statistical tests


def with_rates(start=None, **rates):
    return {
        name: {"initial": (start or {}).get(name, 0), "rate": rate} for name, rate in rates.items()
    }


def run(model, times, replicates=1, **options):
    return gd.Ensemble(model, times=times, replicates=replicates, seed=1, **options).run(workers=1)


def curve(name, times, options=None, **sections):
    return run(gd.Model(**sections), times, **options or {}).gillespie[name].to_numpy()[0]


@pytest.mark.parametrize(("rate", "is_right"), [(0.3, True), (0.315, False)])
def test_a_hazard_in_proportion_to_a_growing_volume(rate, is_right):
    model = gd.Model(
        species={"A": 0},
        variables=with_rates({"volume": 1}, volume="0.5 * volume"),
        reactions={"make": f"0 -> A @ {rate} * volume"},
        events={"first": {"when": "A > 0", "set": {"A": "A"}}},
        record=["A", "first"],
    )
    ds = run(model, [3, 9], 40_000)
    assert ds.attrs["method"] == "hybrid"

    def hazard(time):
        return 0.6 * np.expm1(0.5 * time)

    first = ds.first_fired.to_numpy().ravel()
    assert (stats.kstest(hazard(first), "expon").pvalue > LEVEL) == is_right
    errors = (ds.gillespie["A"].mean("replicate") - hazard(ds.time)) / np.sqrt(
        hazard(ds.time) / 40_000
    )
    assert (abs(errors) < 4).all() == is_right


@pytest.mark.parametrize(("on", "is_right"), [(0.6, True), (0.65, False)])
@pytest.mark.parametrize("as_species", [False, True])
def test_a_protein_behind_a_two_state_gene_has_a_beta_law(on, is_right, as_species):
    gene = {"on": f"Off -> On @ {on} * Off", "off": "On -> Off @ 1.5 * On"}
    if as_species:
        reactions = gene | {"make": "0 -> P @ 2000 * On", "decay": "P -> 0 @ 2 * P"}
        model = gd.Model(species={"Off": 1, "On": 0, "P": 0}, reactions=reactions)
    else:
        variables = with_rates(P="2000 * On - 2 * P")
        model = gd.Model(species={"Off": 1, "On": 0}, variables=variables, reactions=gene)
    ds = run(model, [40], 20_000, continuous=["P"] * as_species)
    shares = ds.gillespie["P"].to_numpy().ravel() / 1000
    assert (stats.kstest(shares, stats.beta(0.3, 0.75).cdf).pvalue > LEVEL) == is_right


@pytest.mark.parametrize(
    ("rates", "condition", "time"),
    [
        ({"x": "x / 2"}, "x >= 2", 2 * np.log(2)),
        ({"x": "x / 2"}, "x > 2 and x < 2.00001", 2 * np.log(2)),
        ({"x": "x / 2"}, "x == 2", 2 * np.log(2) - 4e-6),
        ({"x": "-x"}, "x < 1e-30", 30 * np.log(10)),
        ({"x": "y", "y": "-x"}, "x < -0.9999", np.arccos(-0.9999)),
        ({"x": "y", "y": "-x"}, "x < -1.0001", np.nan),
        ({"x": "1"}, "x < time / 2 + 4 and time > 2", 2),
        ({"x": "1"}, "x < 3 * time - 9", 5),
    ],
)
def test_the_time_of_a_threshold(rates, condition, time):
    sections = {
        "variables": with_rates({"x": 1}, **rates),
        "parameters": {"k": 0},
        "events": {"e": {"when": condition, "set": {"k": 1}}},
        "record": ["e"],
    }
    if "1e-30" in condition:  # a variable that cannot multiply is followed to 1e-6 of the tolerance
        sections["variables"]["x"]["rate"] = "(k - 1) * x"
    found = curve("first_fired(e)", [100], {"tolerance": 1e-10}, **sections)
    assert_allclose(found, time, rtol=1e-7)


def test_a_cell_divides_at_each_doubling():
    sections = {
        "variables": with_rates({"volume": 1}, volume="log(2) * volume"),
        "events": {"divide": {"when": "volume >= 2", "set": {"volume": "volume / 2"}}},
    }
    times = np.arange(20) + 0.5
    assert_allclose(curve("volume", times, **sections), np.sqrt(2), rtol=2e-5)


def test_a_peak_and_a_stop_between_events():
    model = gd.Model(
        variables=with_rates({"gut": 1}, gut="-2 * gut", blood="2 * gut - blood"),
        definitions={"capped": "min(blood, 0.375)"},
    )
    ds = run(model, [0, 1, 9], peaks=["blood", "capped"], stop_when="gut < 0.01", tolerance=1e-9)
    assert_allclose(ds.peak[0], [0.5, 0.375], rtol=1e-8)
    assert_allclose(ds.peak_time[0], [np.log(2), np.log(4 / 3)], rtol=1e-4)
    assert_allclose(ds.end_time, np.log(10), rtol=1e-8)
    assert np.isnan(ds.gillespie["blood"][0, 2])


@pytest.mark.parametrize("unit", [1e-18, 1, 1e12])
def test_the_units_of_a_variable_change_no_result(unit):
    chain = {f"x{n}": f"x{n - 1} - x{n}" for n in range(1, 9)}
    variables = with_rates({"x0": unit}, x0="-x0", **chain)
    times = np.array([2.0, 8, 20])
    found = curve("x8", times, variables=variables)
    assert_allclose(found / unit, stats.poisson.pmf(8, times), rtol=1e-5)


def test_a_rate_that_is_only_rounding_stalls_nothing():
    rates = {"a": "cos(time)", "noise": "(a + 0.1) - a - 0.1", "follower": "noise - follower"}
    found = curve("a", [50], {"max_interval_events": 20_000}, variables=with_rates(**rates))
    assert_allclose(found, np.sin(50), atol=1e-5)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        ("3 * (time < 1) - 2 * (x > 0)", [1, 0, 0]),
        ("2 if x < 1.5 else -1", [1.5, 1.5, 1.5]),
        ("max(0, time - 3)^5", [0, 0, 2**6 / 6]),
        ("floor(x) + 1 if x < 2 else 0", [1, 2, 2]),
    ],
)
def test_a_rate_with_corners(rate, expected):
    found = curve("x", [1, 2, 5], variables=with_rates(x=rate))
    assert_allclose(found, expected, rtol=1e-5, atol=1e-7)


def test_a_tank_runs_empty_and_stays_so():
    found = curve("x", [1, 2.5, 9], variables=with_rates({"x": 1}, x="-sqrt(x)"))
    assert_allclose(found, [0.25, 0, 0], atol=1e-6)
    with pytest.raises(SimulationError, match="rate of variable x is nan"):
        curve("x", [9], variables=with_rates({"x": 1}, x="-0.1 - sqrt(x)"))


def test_a_root_of_a_variable_that_leaves_zero_slowly():
    chain = {f"x{n}": f"x{n - 1} - x{n}" for n in range(1, 6)}
    variables = with_rates({"x0": 1}, x0="-x0", **chain, y="x5^1.5", z="-x1")
    expected = gamma(8.5) / 1.5**8.5 / 120**1.5
    assert_allclose(curve("y", [60], variables=variables), expected, rtol=1e-5)
    assert_allclose(curve("z", [60], variables=variables), -1, rtol=1e-5)


def test_a_draw_from_a_continuous_species_takes_no_more_than_is_there():
    event = {"at": [1], "draw": {"n": "binomial(A, 1)"}, "set": {"A": "A - n"}}
    options = {"continuous": ["A"], "initial": {"A": 2.75}}
    assert curve("A", [2], options, species={"A": 0}, events={"take": event}) == 0.75


def test_a_runaway_reaction_is_not_blamed_on_the_integrator():
    sections = {"species": {"A": 0}, "reactions": {"make": "0 -> A @ 1e3 * (1 + x)"}}
    with pytest.raises(SimulationError, match="reaction make passed max_interval_events=30 "):
        curve("A", [1], {"max_interval_events": 30}, variables=with_rates(x="1"), **sections)


def test_a_rate_need_not_be_defined_after_the_horizon():
    assert_allclose(curve("x", [1], variables=with_rates(x="sqrt(1 - time)")), 2 / 3, rtol=1e-5)


def test_thresholds_in_quick_succession_at_a_late_start():
    events = {"reset": {"when": "x >= 0.1", "set": {"x": 0, "n": "n + 1"}}}
    sections = {"species": {"n": 0}, "variables": with_rates(x="1"), "events": events}
    assert curve("n", [1.7e9 + 20.05], {"t_start": 1.7e9}, **sections) == 200


def test_many_corners_cost_no_accuracy():
    variables = with_rates(x="max(sin(2 * pi * time / 365) - 0.5, 0)")
    expected = 3650 * (np.sqrt(3) - np.pi / 3) / (2 * np.pi)
    assert_allclose(curve("x", [3650], variables=variables), expected, rtol=1e-5)


def test_van_der_pols_stiff_oscillator():
    def rates(_, state):
        return state[1], 1000 * (1 - state[0] ** 2) * state[1] - state[0]

    times = [500, 1000, 3000]
    expected = solve_ivp(rates, (0, 3000), [2, 0], "Radau", times, rtol=1e-9, atol=1e-12).y[0]
    variables = with_rates({"x": 2}, x="y", y="1000 * (1 - x^2) * y - x")
    options = {"tolerance": 1e-8, "max_interval_events": 5000}
    assert_allclose(curve("x", times, options, variables=variables), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "relaxing",
    ["exp(y) - exp(x)", "y^1.5 - x^1.5", "y / x - 1", "max(y, 0) - abs(x)", "tanh(y - x)"],
)
def test_the_jacobian_takes_a_stiff_function_in_few_steps(relaxing):
    variables = with_rates({"x": 1, "y": 2}, x=f"1e9 * ({relaxing})", y="-0.1 * y")
    found = curve("x", [10], {"max_interval_events": 1000}, variables=variables)
    assert_allclose(found, 2 / np.e, rtol=1e-5)


def test_generated_code_takes_over_with_no_change(monkeypatch):
    def path():
        model = gd.Model(
            species={"G": 1},
            variables=with_rates(
                {"x": 1}, x="1e5 * (y - x^1.5) + G", y="sin(time) + 1 - y / (1 + x)"
            ),
            reactions={"flip": "G -> 2 G @ 0.1 * x / G"},
        )
        return run(model, range(40), 2).derived

    generated = []
    monkeypatch.setattr(engine, "STEPS_BEFORE_COMPILING", 10**9)
    from_tables = path()
    monkeypatch.setattr(engine, "STEPS_BEFORE_COMPILING", 300)
    load = engine.load_generated
    monkeypatch.setattr(engine, "load_generated", lambda text: generated.append(text) or load(text))
    assert_array_equal(path(), from_tables)
    assert len(generated) >= 2


def test_a_firing_takes_from_a_continuous_species_only_what_is_left():
    model = gd.Model(
        species={"food": 10, "cells": 0},
        reactions={"bud": "3 food -> cells @ 1 + food", "spoil": "food -> 0 @ 1e-3 * food"},
    )
    ds = run(model, [50], 20, continuous=["food"])
    assert (ds.gillespie["cells"] == 3).all()
    assert ((ds.gillespie["food"] > 0.9) & (ds.gillespie["food"] < 1)).all()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (
            {"variables": with_rates({"x": 1}, x="x^2")},
            r"replicate 0 at time (0\.99999|1\.0000).* x blows up",
        ),
        (
            {"variables": with_rates({"x": 1}, x="800 * x")},
            r"replicate 0 at time 0\.8[78].* x blows up",
        ),
        (
            {"variables": with_rates({"x": 1}, x="-1 / x")},
            r"replicate 0 at time 0\.[45].* held back by x",
        ),
        (
            {"variables": with_rates(x="log(1 - time)")},
            r"at time (0\.99|1).* rate of variable x is",
        ),
        (
            {"variables": with_rates(x="1"), "invariants": ["x < 2.5"]},
            r"at time 2\.(5|4999).* invariant x < 2.5 does not hold",
        ),
        (
            {
                "variables": with_rates({"x": 1}, x="v", v="-10"),
                "events": {"bounce": {"when": "x < 0", "set": {"v": "-v / 2", "x": 0}}},
            },
            r"at time 1\.34.* again and again .* x < 0",
        ),
        (
            {
                "variables": with_rates({"x": 1}, x="-1"),
                "species": {"A": 0},
                "reactions": {"r": "0 -> A @ x"},
            },
            r"replicate 0 at time .* propensity of reaction r is -",
        ),
    ],
)
def test_a_solution_that_cannot_go_on_is_an_error(sections, message):
    with pytest.raises(SimulationError, match=message):
        run(gd.Model(**sections), [5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "direct"}, "'direct' cannot run variables"),
        ({"tolerance": 0.03}, "tolerance must be from 1e-13 to 0.001"),
        ({"tolerance": 5}, "tolerance must be from 1e-13 to 0.001"),
        ({"parameters": {"x": 2}}, "this is a variable; set it with initial="),
        ({"continuous": ["x"]}, "x is no species"),
        ({"continuous": ["A[0]"]}, "name all of A"),
        ({"continuous": ["A"], "initial": {"A": -0.5}}, "must be finite and not negative"),
    ],
)
def test_refusals(options, message):
    model = gd.Model(axes={"n": 2}, species={"A[n]": 1}, variables=with_rates(x="1"))
    with pytest.raises(InputError, match=message):
        run(model, [1], **options)


@pytest.mark.parametrize("variable", [3, {"rate": "1"}, {"initial": 0, "rates": 1}])
def test_a_variable_needs_a_first_value_and_a_rate(variable):
    with pytest.raises(
        gd.Error, match="variables.x: .*(needs its first value|did you mean 'rate')"
    ):
        gd.Model(variables={"x": variable})


@pytest.mark.parametrize("name", FORMULAS)
def test_the_formula_of_a_mean_is_that_of_its_distribution(name):
    arguments = [7.0, 11.0, 5.0][: len(DISTRIBUTIONS[name].arguments)]
    formula = FORMULAS[name](*map(Number, arguments))
    assert evaluate(formula, {}) == pytest.approx(DISTRIBUTIONS[name].mean(*arguments), rel=1e-14)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        ("height > 0", 2 * np.sqrt(0.2)),
        ("floor(height / 100) + 1", 2 * np.sqrt(0.2)),
        ("max(height, 0)", 0.2 * np.sqrt(0.2) * 2 / 3),
    ],
)
def test_a_rate_that_is_on_only_at_a_crest(rate, expected):
    variables = with_rates({"speed": 10, "height": -49.9}, height="speed", speed="-1", total=rate)
    assert_allclose(curve("total", [20], variables=variables), expected, rtol=1e-4)


def test_a_condition_that_flickers_with_the_integrators_error_stalls_nothing():
    variables = with_rates(x="1e5 * (y - x)", y="1 - y", total="x >= y")
    found = curve("x", [1000], {"max_interval_events": 3000}, variables=variables)
    assert_allclose(found, 1, rtol=1e-6)


@pytest.mark.parametrize("rate", ["-k * x", "-2 * falling * x", "-2 * y * x"])
def test_a_loss_that_turns_into_a_gain_brings_a_faded_variable_back(rate):
    sections = {
        "variables": with_rates({"x": 1, "y": 1}, x=rate, y="-1 / 60"),
        "parameters": {"k": {"steps": {0: 1, 60: -1}}},
        "definitions": {"falling": "1 - time / 60"},
    }
    assert_allclose(curve("x", [120], **sections), 1, rtol=1e-3)


def test_peaks_that_the_steps_do_not_follow():
    definitions = {"wave": "sin(x) * exp(x / 100)", "pulse": "exp(-(time - 30)^2 / 0.01)"}
    model = gd.Model(variables=with_rates(x="1"), definitions=definitions)
    ds = run(model, [100], peaks=["wave", "pulse"])
    crest = 30.5 * np.pi + np.arctan(0.01)
    assert_allclose(ds.peak_time[0], [crest, 30], rtol=1e-6)
    assert_allclose(ds.peak[0], [np.sin(crest) * np.exp(crest / 100), 1], rtol=1e-7)


def test_the_horizon_does_not_move_a_threshold_that_flickers_with_rounding():
    levels = range(2000, 3500, 150)
    model = gd.Model(
        variables=with_rates({"x": 1000, "y": 999}, x="0.3", y="0.2"),
        parameters={"last": 0},
        events={f"e{n}": {"when": f"x * x - y * y > {n}", "set": {"last": "time"}} for n in levels},
        record=["last"],
    )
    times = np.arange(1, 8)
    to_each = [run(model, [time]).derived.item() for time in times]
    assert_array_equal(to_each, run(model, times).derived.to_numpy().ravel())


def test_recorded_firings_change_no_bit_of_a_stiff_solution():
    model = gd.Model(
        species={"C": 0, "B": 0, "A": 100},
        reactions={"a": "A -> B @ 0.1 * A", "b": "B -> C @ 3e3 * B * B", "c": "C -> 0 @ 1e4 * C"},
    )
    alone = gd.mean_field(model, times=[1, 10, 50], record=[*"ABC"])
    with_firings = gd.mean_field(model, times=[1, 10, 50], record=[*"ABCabc"])
    assert_array_equal(with_firings.counts, alone.counts)
