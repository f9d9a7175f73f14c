"""The mean field against closed forms, matrix exponentials and the means of linear ensembles."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import expm
from scipy.sparse.linalg import expm_multiply

import gillespie_dask as gd
from gillespie_dask.errors import SimulationError

T = np.array([0, 0.5, 1, 2, 4.0])
DECAY = {"species": {"A": 1000}, "parameters": {"k": 1}, "reactions": {"decay": "A -> 0 @ k * A"}}
FILLING = {"species": {"A": 0, "B": 0}, "reactions": {"fill": "0 -> A @ 10"}}


def solve(name="A", times=T, options=None, **sections):
    ds = gd.mean_field(gd.Model(**sections), times=times, **options or {})
    return ds.gillespie[name].to_numpy()


def close(found, expected, atol=1e-6):
    assert_allclose(found, expected, rtol=1e-6, atol=atol)


@pytest.mark.parametrize(
    ("start", "reaction", "expected"),
    [
        (100, "A -> 0 @ mass_action(2)", 100 * np.exp(-2 * T)),
        (10, "A -> 2 A @ 9 * A * (1 - A / 500)", 500 / (1 + 49 * np.exp(-9 * T))),
        (3, "2 A -> 0 @ mass_action(1)", 3 / (1 + 6 * T)),
        (3, "2 A -> 0 @ pairs", 3 / (1 + 6 * T)),
        (3, "3 A -> 0 @ mass_action(1)", 3 / np.sqrt(1 + 54 * T)),
        (3, "2 A -> 0 @ A * (A >= 2)", 3 * np.exp(-2 * T)),
        (15, "A -> 0 @ 10 * (A > 0)", (15 - 10 * T).clip(0)),
        (10**15, "A -> 0 @ 7e14 if A != 0 else 0", (1e15 - 7e14 * T).clip(0)),
        (0, "0 -> A @ 1 + cos(time)", T + np.sin(T)),
        (0, "0 -> geometric(mean=2.5) A @ 3", 7.5 * T),
        ("poisson(2.5)", "A -> 0 @ A", 2.5 * np.exp(-T)),
        (0, "0 -> A @ 1e6 * (time % 1 > 0.7 and time % 1 < 0.700001)", np.floor(T)),
        (0, "0 -> A @ floor(time)", [0, 0, 0, 1, 6]),
        (0, "0 -> A @ exp(-(time - 3)^2 / 1e-4)", (T > 3) * np.sqrt(np.pi * 1e-4)),
        (8, ("A -> 0", lambda state: state[0] ** 2), 8 / (1 + 8 * T)),
        (0, ("0 -> A", gd.Timed(lambda _, t: 5.0 * (t < 1.5), [1.5])), 5 * T.clip(0, 1.5)),
    ],
)
def test_closed_forms(start, reaction, expected):
    sections = {"species": {"A": start}, "definitions": {"pairs": "A * (A - 1)"}}
    close(solve(**sections, reactions={"r": reaction}), expected)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        ("1e4 * exp(-(time - 33.3)^2 / 1e-8)", np.sqrt(np.pi)),
        ("1 + 1e3 * max(0, 1 - abs(time - 33.3) / 0.01)", 110),
        ("1e3 * exp(-(time % 50 - 3.33)^2 / 1e-6)", 2 * np.sqrt(np.pi)),
        ("1 + 500 * (tanh(1e4 * (time - 33.33)) - tanh(1e4 * (time - 33.34)))", 110),
        ("(T > 50) * 100 * (T < 51)", 100),
        ("100 if near < 0.5 else 0", 100),
        ("100 * exp(-(T - 50)^2)", 100 * np.sqrt(np.pi)),
    ],
)
def test_no_pulse_is_stepped_over(rate, expected):
    """T rises evenly, so a solver would take it to the horizon in a few steps."""
    sections = {"species": {"A": 0, "T": 0}, "definitions": {"near": "abs(T - 50)"}}
    found = solve(times=[100], **sections, reactions={"t": "0 -> T @ 1", "r": f"0 -> A @ {rate}"})
    assert_allclose(found, expected, rtol=2e-4)  # twice the width of a ramp at 50


def test_a_survey_of_the_time_ahead_does_not_outlast_a_change_of_parameter():
    parameters = {"at": {"steps": {0: -9, 50: 50.37}}}
    rate = "max(1, 1e3 * exp(-(time - at)^2 / 1e-6))"
    found = solve(
        times=[100], species={"A": 0}, parameters=parameters, reactions={"r": f"0 -> A @ {rate}"}
    )
    above_one = 2e-3 * np.sqrt(np.log(1e3))
    assert_allclose(found, 100 + np.sqrt(np.pi) - above_one, rtol=1e-5)


def test_pulses_of_a_family_in_a_product_and_in_a_trigger():
    model = gd.Model(
        axes={"node": 3},
        species={"A[node]": 0, "B": 0},
        parameters={"at[node]": [70.7, 11.1, 33.3]},
        definitions={"bell[node]": "exp(-(time - at[node])^2 / 1e-6)"},
        reactions={"r[node]": "0 -> poisson(bell[node]) A[node] @ 1e3 * bell[node]"},
        events={"e": {"when": "sum(A) * exp(-(time - 90.1)^2 / 1e-6) > 1", "set": {"B": 1}}},
    )
    assert_allclose(
        gd.mean_field(model, times=[100]).counts, [[*[np.sqrt(np.pi / 2)] * 3, 1]], 1e-5
    )


@pytest.mark.parametrize(("level", "time"), [(499.99, 10 - np.sqrt(0.002)), (500.01, np.nan)])
def test_a_threshold_that_a_curve_barely_passes(level, time):
    """B is the parabola 500 - 5 (time - 10)^2."""
    reactions = {"fill": "0 -> A @ 10", "in": "0 -> B @ 100", "out": "B -> 0 @ A * (B > 0)"}
    events = {"e": {"when": f"B >= {level}", "set": {"A": "A"}}}
    sections = FILLING | {"reactions": reactions, "events": events, "record": ["e"]}
    close(solve("first_fired(e)", [19], **sections), time)


@pytest.mark.parametrize("days", [300, 1000])
def test_a_count_comes_back_from_far_below_atol(days):
    sections = {"species": {"I": 100}, "parameters": {"b": {"steps": {0: 0.1, days: 0.3}}}}
    reactions = {"grow": "I -> 2 I @ b * I", "die": "I -> 0 @ 0.2 * I"}
    found = solve("I", [0, days, 2 * days], **sections, reactions=reactions)
    assert_allclose(found, [100, 100 * np.exp(-days / 10), 100], rtol=1e-4)


def locked_down(patches, force="I[i]", lifted=130):
    """The infectious of each patch of an SIR model, under a lockdown from day 10."""
    return solve(
        "I",
        range(401),
        axes={"patch": patches},
        species={"S[patch]": 999_990, "I[patch]": 10},
        parameters={"lifted[patch]": lifted},
        definitions={"b[i in patch]": "0.1 if time >= 10 and time < lifted[i] else 0.9"},
        reactions={
            "infection[i in patch]": f"S[i] -> I[i] @ b[i] * S[i] * {force} / 1e6",
            "recovery[patch]": "I[patch] -> 0 @ 0.5 * I[patch]",
        },
    )


@pytest.mark.parametrize("force", ["I[i]", "sum(I) / 250"])
def test_many_identical_patches_have_the_second_wave_of_one(force):
    alone = locked_down(1)
    assert alone.max() == pytest.approx(117_272, rel=1e-4)
    assert_allclose(locked_down(250, force), alone.repeat(250, 1), rtol=1e-4)


def test_a_wave_from_below_the_finest_floor_is_refused_if_it_comes_in_time():
    def infectious(until, lifted=2000, inflow=0, **sections):
        reactions = {
            "infection": f"S -> I @ (0.1 if time >= 10 and time < {lifted} else 0.9) * S * I / 1e6",
            "recovery": "I -> 0 @ 0.5 * I",
            "arrival": f"0 -> I @ {inflow} * (time > {lifted} + 100)",
        }
        species = {"S": 999_990, "I": 10}
        return solve("I", range(until), species=species, reactions=reactions, **sections)

    with pytest.raises(SimulationError, match="the count of I has faded too far"):
        infectious(5000)
    assert infectious(2200)[-1] < 1e-20
    assert infectious(5000, inflow=1e-6).max() > 100_000
    assert infectious(5000, events={"gone": {"when": "I < 1", "set": {"I": 0}}})[-1] == 0
    # 300 e-folds down, and as many up again.
    assert infectious(2000, lifted=730).argmax() == pytest.approx(1474, abs=6)


def test_counts_that_fade_ever_faster_stall_nothing():
    reactions = {
        "bind": "M -> E @ M * T",
        "lose": "E -> 0 @ E * T",
        "recruit": "0 -> M @ 0.1 * E",
        "grow": "0 -> T @ 0.2 * T",
    }
    model = gd.Model(species={"M": 1000, "E": 0, "T": 1}, reactions=reactions)
    counts = gd.mean_field(model, times=[100], max_interval_steps=50_000).counts[0]
    close(counts, [0, 0, np.exp(20)], atol=1e-200)


def test_patches_that_reopen_in_turn_each_have_their_own_wave():
    lifted = np.arange(250) % 25 * 5 + 60
    found = locked_down(250, lifted=lifted)
    for patch in (0, 12, 249):
        assert_allclose(found[:, [patch]], locked_down(1, lifted=int(lifted[patch])), rtol=1e-4)


def test_a_switch_holds_a_count_at_its_threshold():
    reactions = {"in": "0 -> A @ 200 if A < 50 else 0", "out": "A -> 0 @ A"}
    found = solve(species={"A": 0}, reactions=reactions)
    assert_allclose(found[1:], 50, rtol=3e-6)  # the width of the ramp


def test_a_constant_flow_passes_on_what_arrives():
    reactions = {"in": "0 -> A @ 2", "out": "A -> B @ 10 * (A > 0)"}
    close(solve("B", species={"A": 8, "B": 0}, reactions=reactions), np.minimum(10 * T, 8 + 2 * T))


def test_robertsons_stiff_problem():
    model = gd.Model(
        species={"A": 1, "B": 0, "C": 0},
        reactions={
            "slow": "A -> B @ mass_action(0.04)",
            "fast": "2 B -> B + C @ mass_action(3e7)",
            "back": "B + C -> A + C @ mass_action(1e4)",
        },
    )
    ds = gd.mean_field(model, times=[40], atol=1e-14, max_interval_steps=2000)
    assert_allclose(ds.counts[0], [0.7158270687, 9.185534765e-6, 0.2841637457], rtol=1e-6)


@pytest.mark.parametrize("contact", [3, 30, 300, 3000])
def test_rounding_starts_no_outbreak(contact):
    """The stiff solver's pivots would mix the rounding errors of S into I."""
    model = gd.Model(
        species={"I": 0, "S": 1000, "P": 0},
        reactions={
            "grow": "I -> 2 I @ 1.7 * I",
            "die": "I -> 0 @ I * (1 + I)",
            "scare": f"S -> P @ S * (1e4 + {contact} * I)",
            "forget": "P -> S @ 1e4 * P",
            "leave": f"S -> 0 @ S * (0.1 + {contact} * I)",
        },
    )
    assert not gd.mean_field(model, times=range(100)).gillespie["I"].any()


def test_steps_tables_and_dates():
    doses = pd.DataFrame({"date": ["2021-01-01", "2021-01-05"], "dose": [0, 8]})
    model = gd.Model(
        calendar="2021-01-01",
        species={"A": 0, "B": 0},
        parameters={
            "dose": {"table": doses, "time": "date", "between": "linear"},
            "k": {"steps": {0: 1, "2021-01-03": 5}},
        },
        reactions={"a": "0 -> A @ dose", "b": "0 -> B @ k"},
    )
    ds = gd.mean_field(model, times=["2021-01-03", "2021-01-05"], t_start="2021-01-02")
    close(ds.counts, [[3, 1], [15, 11]])
    assert str(ds.date.values[-1]).startswith("2021-01-05")


def test_timed_and_repeating_events_act_before_their_samples():
    events = {
        "dose": {"every": 1, "first": 1, "set": {"A": "A + poisson(0.5)"}},
        "faster": {"at": [2], "set": {"k": 2}},
    }
    second = (1000 / np.e + 0.5) / np.e + 0.5
    fourth = (second / np.e**2 + 0.5) / np.e**2 + 0.5
    close(solve(**DECAY, events=events)[3:], [second, fourth])


@pytest.mark.parametrize(
    ("condition", "time"),
    [
        ("A <= 100", np.log(10)),
        ("A < 100 and A > 99.999", np.log(10)),
        ("A == 100", np.log(1000 / 100.5)),
        ("A == 0", np.log(2000)),
        ("share <= 0", np.log(2000)),
        ("A < 1000 * exp(time - 6)", 3),
        ("time > 3 and A > 0", 3),
        ("A > 2000", np.nan),
    ],
)
def test_when_a_condition_fires(condition, time):
    events = {"e": {"when": condition, "set": {"k": "k"}}}
    sections = {**DECAY, "definitions": {"share": "A / 1000"}, "events": events, "record": ["e"]}
    close(solve("first_fired(e)", [50], **sections), time)


def test_an_event_fires_at_each_crossing_and_sets_off_others():
    events = {
        "count": {"when": "A < 1", "fires_at_start": False, "set": {"B": "B + 1"}},
        "empty": {"when": "A >= 7", "set": {"A": 0}},
    }
    ds = gd.mean_field(gd.Model(**FILLING, events=events), times=[1, 4], record=["A", "B", "empty"])
    close(ds.counts, [[3, 1], [5, 5]])
    close(ds.firings, [[1], [4]])


@pytest.mark.parametrize("flags", [{}, {"values_from_trigger": True}, {"persistent": False}])
@pytest.mark.parametrize("value", ["A[n] + 1", "sum(A)", "A[0] + A[n]"])
def test_events_at_one_instant_act_as_in_an_ensemble(flags, value):
    model = gd.Model(
        axes={"node": 4},
        species={"A[node]": [1, 2, 3, 4], "B": 0},
        events={
            "first": {"at": [1], "set": {"A[2]": 9}},
            "each[n in node]": {"when": "time >= 1 and A[n] < 5", "set": {"A[n]": value}, **flags},
            "last": {"at": [1], "set": {"B": "sum(A)"}},
        },
    )
    exact = gd.Ensemble(model, times=[2], replicates=1).run(engine="numpy")
    close(gd.mean_field(model, times=[2]).counts, exact.counts[0])


def linear_model():
    moves = pd.DataFrame(
        [(1, "a", "b", 30), (1, None, "a", 4), (2, "b", None, 25), (3, "c", "a", 5)],
        columns=["time", "from", "to", "count"],
    )
    trade = {"table": moves, "move": ["S", "I"], "enter": "S", "unless": "time > 2.5 and herd == 2"}
    return gd.Model(
        axes={"herd": ["a", "b", "c"]},
        species={"S[herd]": 50, "I[herd]": [20, 0, 3], "V": "poisson(1.5)"},
        parameters={"k": 0.3, "open[herd]": [0.2, 0.5, 0.9]},
        definitions={"infected": "sum(I)"},
        reactions={
            "infection[herd]": "S[herd] -> I[herd] @ k * S[herd] * (time % 1 < open[herd])",
            "shed[herd]": "I[herd] -> I[herd] + poisson(0.5) V @ 0.1 * I[herd]",
        },
        events={"trade": trade, "wash": {"every": 1.5, "set": {"V": "binomial(V, 0.5)"}}},
        record=["S", "I", "V", "infection", "infected", "trade"],
    )


def test_it_is_the_mean_of_a_linear_ensemble_and_has_its_coordinates():
    inputs = {"times": T[1:], "sweep": {"k": [0.3, 0.33]}}
    ds = gd.Ensemble(linear_model(), replicates=1000, seed=1, **inputs).run(workers=1)
    mean = gd.mean_field(linear_model(), **inputs)
    xr.testing.assert_equal(mean.coords.to_dataset(), ds.coords.to_dataset().drop_vars("replicate"))
    assert mean.attrs["method"] == "mean_field"
    for name in ("counts", "firings", "derived"):
        error = ds[name].std("replicate") / np.sqrt(1000) + 1e-9
        assert (abs(ds[name].mean("replicate") - mean[name]) < 4.5 * error).all()
        wrong = mean[name].isel(k=1, drop=True)
        assert (abs(ds[name].mean("replicate") - wrong) > 4.5 * error).isel(k=0).any()


def test_inputs_along_dims_of_their_own():
    rates = xr.DataArray([1, 2], {"site": ["x", "y"]})
    options = {"parameters": {"k": rates}, "sweep": {"A": [10, 20, 30]}}
    ds = gd.mean_field(gd.Model(**DECAY), times=[1], **options)
    close(ds.counts.squeeze(), np.outer([10, 20, 30], np.exp([-1, -2])))


@pytest.mark.parametrize(("nodes", "fast"), [(20, 1e5), (500, 1), (500, 1e5), (4000, 1e5)])
def test_a_sparse_network(nodes, fast):
    """A and B trade places at each node, and both move alike, so their sum follows M alone."""
    random = np.random.default_rng(1)
    edges = np.arange(nodes).repeat(5), random.integers(nodes, size=5 * nodes)
    matrix = sparse.coo_array((random.random(5 * nodes) / 5, edges), (nodes, nodes)).tocsr()
    start = random.integers(100, size=nodes)
    model = gd.Model(
        axes={"node": nodes},
        species={"A[node]": start, "B[node]": 0},
        parameters={"M[node, node]": matrix},
        reactions={
            "on[node]": f"A[node] -> B[node] @ {fast} * A[node] * sum(A) / sum(A)",
            "off[node]": f"B[node] -> A[node] @ {fast} * B[node]",
            "a[p in node, q in node]": "A[p] -> A[q] @ M[p, q] * A[p]",
            "b[p in node, q in node]": "B[p] -> B[q] @ M[p, q] * B[p]",
        },
    )
    found = gd.mean_field(model, times=[1], max_interval_steps=2000).gillespie["B"][0]
    total = expm_multiply(matrix.T - sparse.diags_array(matrix.sum(axis=1)), start.astype(float))
    close(found, total * expm(fast * np.array([[-1.0, 1], [1, -1]]))[0, 1])


def test_an_import_has_its_files_differential_equation():
    pytest.importorskip("antimony")
    text = "compartment c = 2; species A in c = 1; r: 2 A => ; c * k * A^2; k = 3"
    ds = gd.mean_field(gd.loads(text, "antimony", molecules_per_unit=5), times=T)
    close(ds.counts[:, 0], 10 / (1 + 6 * T))


@pytest.mark.parametrize(
    ("sections", "options", "message"),
    [
        ({}, {"rtol": 0}, "tolerance must be from 1e-13"),
        ({}, {"tolerance": 1}, "tolerance must be from 1e-13"),
        ({}, {"tolerance": 1e-5, "rtol": 1e-5}, "give only one"),
        ({}, {"atol": 0}, "atol must be above 0"),
        ({}, {"max_interval_steps": 3}, "max_interval_steps=3 .* decay"),
        ({}, {"sweep": {"k": [1, -1]}}, r"mean field \(k=-1.0\) .* reaction decay is -"),
        ({"reactions": {"r": "A -> 0 @ A * log(1 - k)"}}, {}, "reaction r is -inf"),
        ({"reactions": {"r": "A -> 0 @ A * sqrt(1 - time)"}}, {}, "reaction r is nan"),
        ({"reactions": {"r": "A -> 0 @ A + 900"}}, {}, "r would make the count of A negative"),
        ({"reactions": {"r": "A -> 2 A @ A^2"}}, {"max_interval_steps": 2000}, "A, .* reaction r"),
        ({"events": {"e": {"at": [1], "set": {"A": "A - 900"}}}}, {}, "e would set A to -532"),
        ({"events": {"e": {"when": "A < 500", "set": {"A": 500}}}}, {}, "again and again"),
    ],
)
def test_refusals(sections, options, message):
    with pytest.raises(gd.Error, match=message):
        solve(options=options, **DECAY | sections)


def test_a_register_cannot_move_more_than_are_there():
    with pytest.raises(gd.Error, match="moves 30 from herd a, which has only 23"):
        gd.mean_field(linear_model(), times=[2], initial={"S": 3}, parameters={"k": 0})


def test_an_observation_is_given_as_its_mean():
    observations = {"seen": "binomial(A, 0.3)", "died": {"law": "poisson(decay / 2)", "over": 1}}
    model = gd.Model(**DECAY, observations=observations)
    ds = gd.mean_field(model, times=T[1:], record=["seen", "died", "decay"])
    left = 1000 * np.exp(-T)
    close(ds.gillespie["seen"], 0.3 * left[1:])
    close(ds.gillespie["died"], [np.nan, *(left[2:] * (np.e - 1) / 2)])
    close(ds.gillespie["decay"], -np.diff(left))


@pytest.mark.parametrize(
    "state", [{"variables": {"x": {"initial": 0.5, "rate": 0}}}, {"parameters": {"x": 0.5}}]
)
def test_a_reaction_that_only_counts_flows_even_with_no_species(state):
    model = gd.Model(**state, reactions={"tick": "0 -> 0 @ x"})
    solution = gd.mean_field(model, times=[3], record=["tick"])
    assert solution["firings"].item() == pytest.approx(1.5)


def test_tolerance_is_the_integrators():
    model = gd.Model(species={"A": 100}, reactions={"decay": "A -> 0 @ A"})
    coarse = gd.mean_field(model, times=[5], tolerance=1e-3)
    assert coarse.equals(gd.mean_field(model, times=[5], rtol=1e-3))
    assert not coarse.equals(gd.mean_field(model, times=[5]))


@pytest.mark.filterwarnings("error")
def test_an_invariant_that_is_left_out_is_told_of():
    def gene(invariant):
        return gd.Model(
            species={"off": 1, "on": 0, "P": 0},
            definitions={"level": "2 * P"},
            reactions={"open": "off -> on @ off", "make": "0 -> P @ on"},
            observations={"seen": "poisson(P + 1)"},
            invariants=[invariant],
        )

    data = pd.DataFrame({"time": [1], "seen": [2]})
    for call in (
        lambda: gd.mean_field(gene("on * off == 0"), times=[1]),
        lambda: gd.Ensemble(gene("level < 9"), times=[1], replicates=1, continuous="P"),
        lambda: gd.Filter(gene("on * off == 0"), data, method="mean_field"),
        lambda: gd.simulate(gene("level < 9"), t_end=1, continuous="P"),
    ):
        with pytest.warns(UserWarning, match="continuous species is not checked") as caught:
            call()
        assert caught[0].filename == __file__
    with pytest.raises(SimulationError, match="invariant on == 0 does not hold"):
        gd.simulate(gene("on == 0"), t_end=100, continuous="P", seed=1)
