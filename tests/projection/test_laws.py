"""`gd.master_equation` against closed forms, in the tails too."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gillespie_dask as gd
from gillespie_dask.errors import InputError, SimulationError, TooLargeError
from gillespie_dask.projection import memory


def queue(rate="k", loss="g * X", first=0, **sections):
    sections["parameters"] = {"k": 20, "g": 1} | sections.get("parameters", {})
    reactions = {"make": f"0 -> X @ {rate}", "lose": f"X -> 0 @ {loss}"}
    return gd.Model(species={"X": first}, reactions=reactions, **sections)


def chances(law, name="X", **options):
    found = law.gillespie.distribution(name, **options)["probability"]
    return found.assign_attrs(lost=float(law["lost"].max()))


def assert_follows(found, distribution, down_to=1e-14, rtol=1e-6):
    """Each probability that is above `down_to` must be there, and be right but for the loss."""
    values = np.arange(5000)
    values = values[distribution.pmf(values) > down_to]
    assert found.lost < down_to / 100
    np.testing.assert_allclose(found.sel(value=values), distribution.pmf(values), rtol, found.lost)


def test_constant_rates_give_both_tails():
    law = gd.master_equation(queue(), times=[0, 0.5, 30], parameters={"k": 200})
    assert (law["lost"] < 1e-8).all()
    assert_follows(chances(law, time=0.5), stats.poisson(200 * -np.expm1(-0.5)), 1e-10, 1e-4)
    assert chances(law).sel(value=0) == pytest.approx(np.exp(-200), rel=1e-6)


def ward(mean="days[age]", **parameters):
    return gd.Model(
        axes={"age": 2},
        species={"I[age]": 4},
        parameters={"days[age]": [2, 4]} | parameters,
        reactions={
            "recover[age]": f"I[age] -> 0 after exponential(mean={mean})",
            "die[age]": "I[age] -> 0 @ 0.25 * I[age]",
        },
        observations={"ill": "binomial(I[0], 1)"},
    )


def test_an_exponential_stay_is_a_reaction_of_first_order():
    law = gd.master_equation(ward(), times=[2], parameters={"days[1]": 8})
    assert_follows(chances(law, "I[0]"), stats.binom(4, np.exp(-1.5)))
    assert_follows(chances(law, "I[1]"), stats.binom(4, np.exp(-0.75)))
    cells = gd.Snapshots(ward(), pd.DataFrame({"time": [2], "ill": [1]}))
    for days in (1, 4):
        exact = stats.binom.logpmf(1, 4, np.exp(-2 / days - 0.5))
        assert cells.log_likelihood(days=days) == pytest.approx(exact)
    with pytest.raises(InputError, match="waits of recover are fixed at the start, but m changes"):
        gd.master_equation(ward("m", m={"steps": {0: 1, 1: 2}}), times=[2])


@pytest.mark.slow
def test_those_in_the_states_of_a_law_go_on_with_their_stays():
    states = gd.master_equation(ward(), times=[1]).gillespie.states(4000, seed=1)
    left = gd.Ensemble(ward(), start=states, times=[2], seed=1).run().gillespie["I[0]"]
    exact = stats.binom(4, np.exp(-1.5))
    assert left.mean().item() == pytest.approx(exact.mean(), abs=4 * exact.std() / np.sqrt(4000))


def test_a_lower_tolerance_reaches_further():
    law = gd.master_equation(queue(), times=[1], tolerance=1e-200)
    assert law["lost"] < 1e-200
    assert_follows(chances(law), stats.poisson(20 * -np.expm1(-1)), 1e-195)


@pytest.mark.parametrize(
    ("rate", "integral"),
    [
        ("k * (1 + sin(3 * time))", 20 * (2 + (1 - np.cos(6)) / 3)),
        ("k * time^5", 20 * 64 / 6),
        ("k * abs(time - 0.3)", 10 * (0.3**2 + 1.7**2)),
        ("k * sqrt(time)", 20 * 2**1.5 / 1.5),
        ("k * (time % 0.3)", 10 * (6 * 0.3**2 + 0.2**2)),
        ("k * floor(3 * time)", 20 * 5),
        ("k * (time % 0.7 < 0.001) * 100", 6),
        ("k * (time > 1.234)", 20 * 0.766),
        ("1 + 1e5 * exp(-((time - 0.777) / 1e-4)^2)", 2 + 10 * np.sqrt(np.pi)),
        ("k * (1 + 0.3 * exp(-((time - 0.777) / 0.004)^2))", 40 + 0.024 * np.sqrt(np.pi)),
        ("level", 0.4 * 3 + 1.6 * 30),
        ("ramp", 20 + 30),
    ],
)
def test_rates_that_read_time(rate, integral):
    parameters = {
        "level": {"steps": {0: 3, 0.4: 30}},
        "ramp": {"times": [0, 1, 3], "values": [0, 40, 0], "between": "linear"},
    }
    law = gd.master_equation(queue(rate, "0 * X", parameters=parameters), times=[2])
    assert_follows(chances(law), stats.poisson(integral), 1e-12, 1e-5)


@pytest.mark.parametrize("rate", ["k", "k * (1 + time)"])
def test_stiff_rates(rate):
    law = gd.master_equation(queue(rate), times=[1], parameters={"k": 1e9, "g": 1e8})
    assert_follows(chances(law), stats.poisson(10 if rate == "k" else 20 - 1e-7), 1e-12, 1e-5)


def test_a_fast_switch_beside_slow_reactions():
    reactions = {
        "start": "off -> on @ 3e7 * off",
        "end": "on -> off @ 1e7 * on",
        "make": "0 -> X @ 8 * on",
        "lose": "X -> 0 @ X",
    }
    model = gd.Model(species={"off": 1, "on": 0, "X": 0}, reactions=reactions)
    law = gd.master_equation(model, times=[2])
    assert_follows(chances(law), stats.poisson(6 * -np.expm1(-2)), 1e-12, 1e-4)


def test_a_conservation_law_costs_nothing():
    reactions = {"go": "A -> B @ 2 * A", "back": "B -> A @ B"}
    law = gd.master_equation(gd.Model(species={"A": 300, "B": 0}, reactions=reactions), times=[1])
    assert law.sizes["state"] <= 301
    assert_follows(chances(law, "B"), stats.binom(300, 2 / 3 * -np.expm1(-3)), 1e-10, 1e-4)


def test_a_large_box_moves_with_its_law():
    model = gd.Model(species={"X": 10**6}, reactions={"lose": "X -> 0 @ X"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gillespie_dask.projection.solving.solution._MANY_STATES", 2000)
        law = gd.master_equation(model, times=[0.02], max_states=9000)
    assert law["lost"] < 1e-8
    summary = law.gillespie.summary("X")
    exact = stats.binom(10**6, np.exp(-0.02))
    assert [summary["mean"].item(), summary["std"].item()] == pytest.approx(
        [exact.mean(), exact.std()], rel=1e-7
    )


def test_drawn_counts_and_parameters():
    model = gd.Model(
        species={"X": "poisson(30)", "Y": "binomial(X, 0.5)", "Z": 0},
        parameters={"n": {"initial": "binomial(1, 0.25)"}, "k": "4 * n"},
        reactions={"lose": "X -> 0 @ X", "make": "0 -> Z @ k * (Z < 1)"},
    )
    law = gd.master_equation(model, times=[1])
    assert_follows(chances(law), stats.poisson(30 / np.e), 1e-9, 1e-5)
    assert_follows(chances(law, "Y"), stats.poisson(15), 1e-9, 1e-5)
    assert chances(law, "Z").sel(value=1) == pytest.approx(0.25 * -np.expm1(-4))


def test_bursts_give_a_negative_binomial():
    reactions = {"burst": "0 -> geometric(mean=4) X @ 3", "lose": "X -> 0 @ X"}
    model = gd.Model(species={"X": 0}, reactions=reactions)
    for options in ({"times": [0], "start": "stationary"}, {"times": [40]}):
        assert_follows(
            chances(gd.master_equation(model, **options)), stats.nbinom(3, 0.2), 1e-9, 1e-4
        )


def test_timed_events_divide_and_set_parameters():
    events = {
        "divide": {"every": 1, "first": 1, "set": {"X": "binomial(X, 0.5)"}},
        "double": {"at": 1.5, "set": {"base": "2 * base"}},
    }
    model = queue(loss="0 * X", parameters={"base": 10, "k": "2 * base"}, events=events)
    law = gd.master_equation(model, times=[0.5, 1, 2.5], record=["X", "k"])
    for time, mean in ((0.5, 10), (1, 10), (2.5, 40)):
        assert_follows(chances(law, time=time), stats.poisson(mean), 1e-10, 1e-4)
    assert law.gillespie.summary("k")["mean"].values == pytest.approx([20, 20, 40])


def test_an_event_that_waits_for_a_count():
    model = queue(loss="0 * X", events={"shut": {"when": "X >= 25", "set": {"k": 0}}})
    found = chances(gd.master_equation(model, times=[1]))
    np.testing.assert_allclose(found, [*stats.poisson.pmf(range(25), 20), stats.poisson.sf(24, 20)])


def test_a_callable_and_dates():
    feed = gd.Timed(lambda state, time: np.where(time < 2, 5.0, 0.0), breakpoints=[2])
    model = gd.Model(calendar="2024-01-01", species={"X": 0}, reactions={"feed": ("0 -> X", feed)})
    law = gd.master_equation(model, times=["2024-01-02", "2024-01-09"])
    assert_follows(chances(law, time="2024-01-09"), stats.poisson(10), 1e-12)
    assert law.gillespie.first_passage("X", at_least=1)["date"].equals(law["date"])


def test_a_stationary_start_holds_the_rates_and_comes_before_timed_events():
    model = queue("k * (1 + time)", events={"add": {"at": 2, "set": {"X": "X + 7"}}})
    law = gd.master_equation(model, times=[2], t_start=2, start="stationary")
    assert_follows(chances(law), stats.poisson(60, loc=7), 1e-12)


def test_two_basins_get_their_exact_weights():
    """Schlögl's model, whose valley is so deep that no general solver could weigh its sides."""
    counts = np.arange(2500.0)
    size = 500
    up = 1e-4 * size + 0.009 * counts + 4 * counts**2 / size + 0.6 * size
    down = 3.4 * counts + 1.05 * counts**3 / size**2
    up_text = f"{1e-4 * size} + 0.009 * X + 4 * X^2 / {size} + {0.6 * size}"
    model = queue(up_text, f"3.4 * X + 1.05 * X^3 / {size**2}")
    logs = np.append(0, np.log(up[:-1] / down[1:]).cumsum())
    exact = special.softmax(logs)
    assert exact[200:600].min() < 1e-20 * exact.max()
    found = chances(gd.master_equation(model, times=[0], start="stationary"))
    np.testing.assert_allclose(found, exact[: len(found)], rtol=1e-8)
    assert len(found) > exact.argmax() > 1000


def test_the_limit_of_a_chain_with_two_ends():
    reactions = {"up": "B -> A @ 1.1 * A * B", "down": "A -> B @ A * B"}
    model = gd.Model(species={"A": 3, "B": 37}, reactions=reactions)
    found = chances(gd.master_equation(model, times=[0], start="stationary"), "A")
    assert found.sel(value=40) == pytest.approx((1 - 1.1**-3) / (1 - 1.1**-40), rel=1e-12)
    assert found.sel(value=[0, 40]).sum() == pytest.approx(1)


@pytest.mark.parametrize(("rate", "loss"), [("k", "0 * X"), ("2 * X", "X"), ("1", "X > 0")])
def test_a_stationary_law_that_does_not_exist_is_an_error(rate, loss):
    with pytest.raises(TooLargeError, match="no stationary law was found.*with X from"):
        gd.master_equation(queue(rate, loss, 1), times=[1], start="stationary", max_states=20_000)


def test_a_rare_passage_is_relatively_accurate_by_default():
    model = gd.Model(
        species={"I": 1, "R": 0},
        reactions={"infect": "I -> 2 I @ I / 2", "recover": "I -> R @ I"},
    )
    law = gd.master_equation(model, times=[150], tolerance=1e-3)
    passed = law.gillespie.first_passage("I", at_least=40)
    assert passed["probability"].item() == pytest.approx(1 / (2**40 - 1), rel=1e-3)
    assert passed["upper"] < 1.01 * passed["lower"]


def test_what_is_kept_changes_no_number():
    model = queue("k * (1 + sin(time))")
    first = gd.master_equation(model, times=[3], start="stationary")
    gd.master_equation(model, times=[3], start="stationary", parameters={"k": 400})
    again = gd.master_equation(model, times=[3], start="stationary")
    memory.forget()
    assert first.equals(again)
    assert first.equals(gd.master_equation(model, times=[3], start="stationary"))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"events": {"e": {"at": 1, "set": {"k": "uniform(0, 1)"}}}}, "event e draws a real"),
        ({"parameters": {"k": {"initial": "normal(1, 0.1)"}}}, "value of k draws a real number"),
    ],
)
def test_what_it_cannot_hold_is_refused_by_name(sections, message):
    plain = {"species": {"X": 3}, "parameters": {"k": 1}, "reactions": {"r": "X -> 0 @ k * X"}}
    with pytest.raises(InputError, match=f"{message}.*gd.Ensemble"):
        gd.master_equation(gd.Model(**plain | sections), times=[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "steady"}, "start must be 'stationary'"),
        ({"tolerance": 0}, "tolerance must be from"),
        ({"record": ["make"]}, "how often make has fired"),
        ({"parameters": {"k": [1]}}, "no replicates for k"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        gd.master_equation(queue(), times=[1], **options)


def test_too_many_states_and_too_much_work_are_refused():
    with pytest.raises(TooLargeError, match="max_states=500, with X from 0 to .*gd.Ensemble"):
        gd.master_equation(queue(), times=[5], parameters={"k": 1e4}, max_states=500)
    nodes = gd.Model(axes={"n": 2000}, species={"X[n]": 1}, reactions={"r[n]": "X[n] -> 0 @ X[n]"})
    with pytest.raises(TooLargeError, match="2,000 species"):
        gd.master_equation(nodes, times=[1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (queue("k * (2.5 - X)"), r"in state \(X=3\): the propensity of reaction make is -10"),
        (queue("k * (1 - time)"), "the propensity of reaction make is -"),
        (
            queue(loss="1 + X"),
            r"in state \(X=0\): reaction lose would make the count of X negative",
        ),
        (
            queue(invariants=["X < 9"]),
            r"X=9\): the invariant X < 9 does not hold after reaction make",
        ),
        (queue(events={"e": {"at": 1, "set": {"X": "X / 2"}}}), "event e would set X to"),
    ],
)
def test_faults_are_those_of_an_ensemble(model, message):
    with pytest.raises(SimulationError, match=message):
        gd.master_equation(model, times=[2])


def test_a_fault_that_no_path_would_meet_is_none():
    law = gd.master_equation(queue("1 - X / 30.5"), times=[0, 9], start="stationary")
    assert law.gillespie.summary("X")["mean"].values == pytest.approx(30.5 / 31.5)
