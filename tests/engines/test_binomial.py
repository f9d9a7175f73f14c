"""The binomial method."""

import numpy as np
import plain_models as plain
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from indexed_models import EQUATIONS, EVENTS, INPUTS, MOVES, STAYS, indexed_models
from scipy import stats
from ways import mean_agrees, run, variance_agrees

import gillespie_dask as gd
from gillespie_dask.engines.compiled.codegen import binomial_steps
from gillespie_dask.errors import CountOverflowError, InputError, SimulationError

STEPS = ("compiled", "binomial")
both_engines = pytest.mark.parametrize("way", [STEPS, ("numpy", "binomial")], ids=lambda w: w[0])
SIR = {
    "species": {"S": 5000, "I": 20, "R": 0},
    "parameters": {"beta": 1.5, "mu": 0.02},
    "reactions": {
        "birth": "0 -> S @ 100",
        "infect": "S + I -> 2 I @ beta * S * I / 5000",
        "recover": "I -> R @ 0.5 * I",
        "die": "I -> 0 @ mu * I",
    },
}
WAITS = [*plain.DELAYS, "1 + 2 * weibull(shape=2, scale=k + 0.1)", "poisson(1)", "uniform(0, 2)"]
any_model = plain.models(
    plain.FACTORS + plain.TIME_FACTORS,
    plain.EVENTS + plain.DRAWN_EVENTS * 2 + plain.DELAYED_EVENTS,
    plain.BURSTS,
    WAITS,
    reactants=st.lists(st.sampled_from(plain.SPECIES), max_size=1),
)


@pytest.fixture(scope="module")
def _from_tables():
    """Which spares compiling each model."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binomial_steps, "_MOST_LINES", 0)
        yield


def assert_engines_agree(model, **options):
    ensemble = gd.Ensemble(model, method="binomial", **options)
    slow, fast = ensemble.run(engine="numpy"), ensemble.run(engine="compiled")
    xr.testing.assert_identical(slow, fast)
    return fast


def test_generated_rates_and_events_keep_the_paths():
    noise = {"every": 0.5, "set": {"mu": "gamma(shape=3, mean=0.1)", "S": "S + poisson(time % 3)"}}
    model = gd.Model(**SIR, events={"noise": noise, "once": {"at": 2, "set": {"beta": "R / 500"}}})
    for peaks in ([], ["I"]):
        ds = assert_engines_agree(model, times=range(9), dt=0.25, replicates=9, seed=1, peaks=peaks)
    assert (ds.peak.values[:, 0] >= ds.gillespie["I"].max("time").values).all()
    with pytest.raises(SimulationError, match=r"time 0\.5 .* poisson\(mean=-0\.25\)"):
        run(SIR | {"events": {"e": noise | {"set": {"S": "poisson(0.25 - time)"}}}}, STEPS,
            times=[1], dt=0.25)  # fmt: skip


@pytest.mark.usefixtures("_from_tables")
class TestFromTables:
    @settings(max_examples=40)
    @given(any_model, plain.endings, st.sampled_from([0.1, 0.25, 0.5]), st.integers(0, 2**32))
    def test_the_engines_agree(self, model, ending, dt, seed):
        options = {"dt": dt, "seed": seed, **ending}
        ds = assert_engines_agree(
            model, times=np.linspace(0, 3, 7), replicates=4, **plain.everything(model), **options
        )
        for engine in ("numpy", "compiled"):
            path = gd.simulate(model, t_end=3, method="binomial", engine=engine, **options)
            times = ds.time[ds.time <= (path.end_time if ending else 3)]
            np.testing.assert_array_equal(path.sample(times), ds.counts[0, : len(times)])
            assert path.event_count == ds.event_count[0]
        if not ending:
            later = {"start": ds.gillespie.states(), "times": [3.5, 4]}
            assert_engines_agree(model, **later, **options)

    @settings(max_examples=12)
    @given(
        indexed_models(
            equations=[*EQUATIONS[:3], EQUATIONS[5]], others=(MOVES[:2] + MOVES[3:], STAYS, EVENTS)
        ),
        st.sampled_from(INPUTS),
    )
    def test_the_engines_agree_on_families(self, model, inputs):
        assert_engines_agree(model, times=range(4), dt=0.5, replicates=2, seed=3, **inputs)

    def test_it_equals_a_chain_in_plain_numpy(self):
        def chain(beta, n=6000, dt=0.5):
            random, s, i = np.random.default_rng(1), np.full(n, 5000), np.full(n, 20)
            for _ in range(12):
                infected = random.binomial(s, 1 - np.exp(-beta * i / 5000 * dt))
                leaving = (1 - np.exp(-0.52 * dt)) * np.array([0.5, 0.02]) / 0.52
                left = random.multinomial(i, [*leaving, 1 - leaving.sum()])[:, :2].sum(axis=1)
                s, i = s - infected + random.poisson(100 * dt, n), i + infected - left
            return s, i

        ours = run(SIR, STEPS, times=[6], dt=0.5, replicates=6000).counts[:, 0, :2].T
        for beta, agrees in ((1.5, True), (1.48, False)):
            tests = [stats.ks_2samp(a, b) for a, b in zip(ours, chain(beta), strict=True)]
            assert all(test.pvalue > 1e-4 for test in tests) == agrees

    def test_its_error_halves_with_the_step(self):
        model = {
            "species": {"A": 10**12, "B": 0},
            "reactions": {"a": "A -> B @ A", "b": "B -> 0 @ B"},
        }
        means = [
            run(model, STEPS, times=[2], dt=2.0**-n, replicates=1).counts[0, 0, 1]
            for n in (3, 4, 5)
        ]
        errors = np.array(means) / 1e12 - 2 * np.exp(-2)
        np.testing.assert_allclose(errors[:-1] / errors[1:], 2, rtol=0.05)

    @both_engines
    def test_a_change_between_two_steps_cuts_one(self, way):
        model = {
            "species": {"A": 10**12, "B": 0},
            "parameters": {"k": {"steps": {0: 1, 0.3: 0}}},
            "reactions": {"go": "A -> 0 @ k * A", "come": "0 -> B @ 1e12 * (time > 0.6)"},
        }
        counts = run(model, way, times=[1], dt=1, replicates=1).counts[0, 0]
        np.testing.assert_allclose(counts / 1e12, [np.exp(-0.3), 0.4], rtol=1e-5)

    def test_one_reaction_does_not_shift_the_draws_of_another(self):
        model = {
            "species": {"A": 900, "B": 900, "P": 0},
            "parameters": {"k": 1},
            "reactions": {
                "first": "A -> geometric(mean=3) A @ k * A / 9",
                "second": "B -> geometric(mean=2) P @ B after gamma(shape=2, mean=1)",
            },
        }
        ds = run(model, STEPS, times=range(4), dt=0.25, replicates=9, sweep={"k": [0, 0.1, 2]})
        assert (ds.counts[..., 1:] == ds.counts[0, ..., 1:]).all()
        assert ds.gillespie["P"][0, :, -1].std() > 0

    @both_engines
    @pytest.mark.parametrize("stay", ["gamma(shape=3, mean=2)", "gamma(shape=3, mean=1) * 2"])
    def test_a_trillion_stays_cost_by_the_step(self, way, stay):
        model = {"species": {"E": 10**12}, "reactions": {"onset": f"E -> 0 after {stay}"}}
        ds = run(model, way, times=range(1, 6), dt=0.25, replicates=1)
        expected = stats.gamma(3, scale=2 / 3).sf(ds.time + 0.125)
        np.testing.assert_allclose(ds.counts[0, :, 0] / 1e12, expected, rtol=1e-4)

    @pytest.mark.parametrize("stay", ["gamma(shape=3, mean=5)", "max(0, gamma(shape=3, mean=5))"])
    def test_stays_compete_with_deaths_and_with_each_other(self, stay):
        reactions = {"onset": f"E -> I after {stay}", "die": "E -> 0 @ 0.1 * E"}
        reactions["leave"] = "E -> 0 after exponential(mean=10)"
        model = {"species": {"E": 30, "I": 0}, "reactions": reactions}
        ill = run(model, STEPS, times=[50], dt=0.05, replicates=600).gillespie["I"]
        survival = (1 + 0.2 * 5 / 3) ** -3
        assert mean_agrees(ill, 30 * survival)
        assert variance_agrees(ill, 30 * survival * (1 - survival))

    @pytest.mark.parametrize("stays", [("2.1", "2.05"), ("uniform(2, 2.2)", "1.9")])
    def test_the_sooner_of_two_stays_wins_within_a_step(self, stays):
        for late, soon in (("a", "b"), ("b", "a")):
            reactions = {late: f"E -> 0 after {stays[0]}", soon: f"E -> I after {stays[1]}"}
            model = {"species": {"E": 50, "I": 0}, "reactions": dict(sorted(reactions.items()))}
            assert (run(model, STEPS, times=[3], dt=1, replicates=5).gillespie["I"] == 50).all()

    def test_what_is_pending_passes_between_steps_and_exact_runs(self):
        model = {"species": {"M": 0}, "reactions": {"make": "0 -> M @ 50 after 2"}}
        steps, exact = (STEPS, {"dt": 0.5}), (("compiled", "direct"), {})
        for (first, a), (second, b) in ((steps, exact), (exact, steps), (steps, steps)):
            states = run(model, first, times=[1], replicates=500, **a).gillespie.states()
            made = run(model, second, start=states, times=[2, 3], replicates=None, **b).counts
            assert (made[:, 0] == 0).all()
            assert mean_agrees(made[:, 1], 50)
            assert variance_agrees(made[:, 1], 50)

    def test_the_outputs_and_their_rounding_change_no_path(self):
        common = {"dt": 0.7, "replicates": 5}
        fine = run(SIR, STEPS, times=np.arange(11) * 0.7, **common)
        coarse = run(SIR, STEPS, times=[2.1, 4.9], **common)
        np.testing.assert_array_equal(fine.counts[:, [3, 7]], coarse.counts)

    @both_engines
    def test_absorption_and_overflow(self, way):
        death = {"species": {"A": 3}, "reactions": {"die": "A -> 0 @ 1e9 * A"}}
        ds = run(death, way, times=[1e6], dt=0.5, replicates=2)
        assert ds.termination.values.tolist() == [1, 1]
        assert ds.end_time.values.tolist() == [0.5, 0.5]
        with pytest.raises(CountOverflowError, match=r"2\^53"):
            run(death | {"reactions": {"grow": "A -> 2 A @ 9 * A"}}, way, times=[99], dt=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "binomial"}, "needs dt"),
        (
            {"dt": 1},
            "dt belongs to the approximate method 'binomial', and the method here is 'auto'",
        ),
        ({"method": "tau", "dt": 1}, "dt belongs to"),
        ({"method": "binomial", "dt": 1, "tolerance": 0.1}, "tolerance belongs to .* 'tau'"),
        ({"method": "binomial", "dt": 0}, "above 0"),
        ({"method": "tau", "tolerance": 3}, "at most 0.5"),
        ({"method": "binomial", "dt": 0.3}, "time 1.0 falls between the steps at 0.9 and 1.2"),
        ({"method": "binomial", "dt": 1e-10}, "steps between two output times"),
        ({"method": "binomial", "dt": 1e-300}, "too small to move the clock"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        gd.Ensemble(gd.Model(**SIR), times=[0, 1], replicates=1, **options)


@pytest.mark.parametrize(("left", "used"), [("A[n] + B", r"1 A\[0\] and 1 B"), ("2 B", "2 B")])
def test_a_reaction_that_uses_up_two_is_refused_by_name(left, used):
    reactions = {"bind[n]": f"{left} -> 0 @ mass_action(1)"}
    model = gd.Model(axes={"n": 2}, species={"A[n]": 5, "B": 5}, reactions=reactions)
    with pytest.raises(InputError, match=rf"reaction bind\[0\], which uses up {used}.*'tau'"):
        gd.Ensemble(model, times=[1], replicates=1, method="binomial", dt=1)


@both_engines
@pytest.mark.parametrize("shape", ["floor(time)", "ceil(time)"])
@pytest.mark.parametrize("side", [-np.inf, np.inf])
def test_the_rounding_of_output_times_changes_no_path(way, shape, side):
    model = {"species": {"X": 0}, "reactions": {"make": f"0 -> X @ 1000 * {shape}"}}
    times = [*np.nextafter([1.0, 2.0], side), 3]
    exact, rounded = (run(model, way, times=t, replicates=2, dt=0.5) for t in ([1, 2, 3], times))
    np.testing.assert_array_equal(rounded.counts, exact.counts)
