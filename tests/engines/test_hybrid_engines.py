"""The NumPy engine of the methods that integrate, beside the compiled one and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from ways import agree_to_tolerance

import gillespie_dask as gd
from gillespie_dask.errors import SimulationError

CELL = {
    "species": {"P": 6, "G": 1},
    "parameters": {"k": 4},
    "variables": {"volume": {"initial": 1, "rate": "0.7 * volume * G"}},
    "reactions": {
        "make": "0 -> P @ k * volume * G",
        "off": "G + P -> 0 @ P * G / volume / 9",
        "on": "0 -> G + geometric(mean=2) P @ 2 * (1 - G)",
    },
    "events": {"divide": {"when": "volume >= 2", "set": {"volume": 1, "P": "binomial(P, 0.5)"}}},
    "observations": {"seen": {"law": "poisson(make + volume)", "over": 1.5}},
}
RAMP = {"x": {"initial": 0, "rate": 1}}


def one_path(engine, times, options=None, **sections):
    options = {"replicates": 1, "seed": 1, "tolerance": 1e-8} | (options or {})
    return gd.Ensemble(gd.Model(**sections), times=times, **options).run(engine=engine, workers=1)


@pytest.mark.parametrize("way", [{}, {"continuous": ["P"]}, {"method": "mean_field"}])
def test_the_engines_agree_and_the_comparison_sees_a_slightly_wrong_rate(way):
    record = ["P", "G", "volume", "make", "off", "divide", "seen"]
    options = way | {"replicates": 2, "record": record, "peaks": ["P"]}
    compiled, numpy = (one_path(e, [1, 2, 3], options, **CELL) for e in ("compiled", "numpy"))
    numpy = numpy.drop_vars("peak_time")  # two cycles may have the same peak
    assert agree_to_tolerance(compiled.drop_vars("peak_time"), numpy)
    wrong = one_path("compiled", [1, 2, 3], options | {"parameters": {"k": 4.001}}, **CELL)
    assert not agree_to_tolerance(wrong.drop_vars("peak_time"), numpy)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"continuous": ["P"]}, {"method": "mean_field"}])
def test_the_engines_filter_alike(options):
    data = pd.DataFrame({"time": [1.5, 2], "seen": [7, 9]})
    particles = 1 if "method" in options else 4
    model = gd.Model(**CELL)
    filters = gd.Filter(model, data, particles=particles, seed=1, tolerance=1e-8, **options)
    compiled, numpy = (filters.run(engine=engine, workers=1) for engine in ("compiled", "numpy"))
    assert np.isfinite(numpy.log_likelihood).all()
    assert agree_to_tolerance(compiled, numpy)


@pytest.mark.slow
def test_a_narrow_pulse_a_brief_threshold_and_a_peak_between_events(engine):
    variables = RAMP | {"y": {"initial": 0, "rate": "1e3 * exp(-(x - 33.3)^2 / 1e-6)"}}
    ds = one_path(
        engine,
        [100],
        {"record": ["y", "brief"], "peaks": ["hill"]},
        species={"A": 0},
        variables=variables,
        definitions={"hill": "5 - (x - 61.7)^2"},
        events={"brief": {"when": "abs(x - 77.7) < 1e-5", "set": {"A": 1}}},
    )
    found = [ds[name].item() for name in ("derived", "first_fired", "peak", "peak_time")]
    assert_allclose(found, [np.sqrt(np.pi), 77.7 - 1e-5, 5, 61.7], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        ({"initial": 0, "rate": "1e7 * (x - y)"}, 2 - 1e-7),
        ({"initial": 0, "rate": "x^7"}, 32),
        ({"initial": 0, "rate": "1e-15 * max(x - 1, 0)"}, 5e-16),
        ({"initial": 1e-15, "rate": "-9 * y"}, 1e-15 * np.exp(-18)),
        ({"initial": 0, "rate": "3 if y < 1 else -2"}, 1 - 0.4 * 2e-6),
    ],
)
def test_variables_that_are_stiff_or_tiny_or_leave_zero(engine, variable, expected):
    ds = one_path(engine, [2], species={"A": 0}, variables=RAMP | {"y": variable})
    assert_allclose(ds.gillespie["y"].item(), expected, rtol=1e-5)


@pytest.mark.slow
def test_a_count_that_comes_to_rest_at_the_end_of_a_ramp(engine):
    options = {"method": "mean_field", "max_interval_events": 2000}
    reactions = {"fill": "0 -> A @ 30 * (A < 29)"}
    ds = one_path(engine, [2], options, species={"A": 0}, reactions=reactions)
    assert ds.derived.item() == pytest.approx(29, rel=1e-6)


def test_a_rate_that_is_only_rounding_does_not_stall(engine):
    variables = RAMP | {"y": {"initial": 0, "rate": "sin(x)^2 + cos(x)^2 - 1"}}
    ds = one_path(engine, [9], species={"A": 0}, variables=variables)
    assert abs(ds.gillespie["y"].item()) < 1e-12


@pytest.mark.slow
def test_a_count_that_fades_is_followed_back_or_refused(engine):
    def infectious(days):
        reactions = {"grow": "I -> 2 I @ b * I", "die": "I -> 0 @ 2 * I"}
        parameters = {"b": {"steps": {0: 1, days: 3, days + 1: 3}}}
        sections = {"species": {"I": 100}, "parameters": parameters, "reactions": reactions}
        return one_path(engine, [2 * days], {"method": "mean_field"}, **sections).derived.item()

    assert infectious(100) == pytest.approx(100, rel=1e-5)
    with pytest.raises(SimulationError, match="the count of I has faded too far"):
        infectious(700)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"variables": {"x": {"initial": 1, "rate": "log(x - 1)"}}}, "variable x is -inf"),
        ({"reactions": {"r": "A -> 0 @ A + 90"}}, "r would make the count of A negative"),
        ({"reactions": {"r": "0 -> A @ 1 - x"}}, "reaction r is -"),
        ({"reactions": {"r": "0 -> B @ B - 1"}}, r"\(B=0, A=5, x=0\).* reaction r is -1"),
        ({"events": {"e": {"at": 1, "set": {"A": "A - 6"}}}}, "e would set A to -1"),
        ({"invariants": ["x < 1.5"]}, r"time 1\.(5|49999).* x < 1.5 does not hold"),
        pytest.param(
            {"variables": {"x": {"initial": 1, "rate": "x^2"}}},
            r"time (1\.00000|0\.99999).* x blows up",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"events": {"e": {"when": "x > 1", "set": {"x": 1}}}},
            "again and again",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_faults_name_their_cause(engine, sections, message):
    sections = {"species": {"A": 5, "B": 0}, "variables": RAMP} | sections
    with pytest.raises(SimulationError, match=message):
        one_path(engine, [3], {"continuous": ["A"]}, **sections)


@pytest.mark.parametrize("way", [{"continuous": ["B"]}, {"method": "mean_field"}])
def test_a_callable_gets_every_species_in_written_order(way):
    def run(engine, feed, leave):
        return one_path(
            engine,
            [1, 2],
            way | {"replicates": 2},
            axes={"node": 2},
            species={"A": 4, "B[node]": [1, 7], "C": 2},
            variables=RAMP,
            reactions={"feed": feed, "leave": leave},
        )

    written = run("compiled", "0 -> B[0] @ A + B[1] / C", "A -> C @ A * B[0] / 9")
    feed = "0 -> B[0]", lambda state: state[0] + state[2] / state[3]
    leave = "A -> C", lambda state: state[0] * state[1] / 9
    assert agree_to_tolerance(written, run("auto", feed, leave))


def test_output_times_and_what_is_recorded_change_no_bit_of_a_numpy_path():
    sparse = one_path("numpy", [2], {"record": ["volume"], "continuous": ["P"]}, **CELL)
    options = {"record": ["volume", "make"], "peaks": ["P"], "continuous": ["P"]}
    dense = one_path("numpy", np.arange(9) / 4, options, **CELL)
    assert sparse.gillespie["volume"].item() == dense.gillespie["volume"][0, -1]
