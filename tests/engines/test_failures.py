"""A replicate that cannot go on exactly is an error that names it and the cause."""

import numpy as np
import pytest
from ways import every_way, mean_agrees, run

import gillespie_dask as gd


def model(species, *reactions, **sections):
    named = {f"r{n}": reaction for n, reaction in enumerate(reactions)}
    return {"species": species, "reactions": named, **sections}


@every_way
@pytest.mark.parametrize(
    ("sections", "kind", "message"),
    [
        (model({"A": 5}, "2 A -> 0 @ A * A"), ValueError, r"\(A=1\).*r0.*count of A negative"),
        (model({"A": 5}, "2 A -> 0 @ A"), ValueError, r"\(A=1\).*r0.*count of A negative"),
        (model({"A": 0}, "0 -> A @ 9", "0 -> A @ 2.5 - A"), ValueError, r"A=3.*r1 is -0.5"),
        (model({"A": 1}, "A -> 0 @ k * A", parameters={"k": -1}), ValueError, "r0 is -1"),
        (model({"A": 1}, "0 -> A @ 1", "A -> 0 @ -1 * A"), ValueError, "r1 is -1"),
        (model({"A": 1}, "0 -> A @ 5", "A -> 0 @ A * k", parameters={"k": -1}), ValueError, "r1"),
        (model({"A": 2}, "A -> 0 @ A / A"), ValueError, r"A=0.*r0 is nan"),
        (model({"A": 9}, "A -> 0 @ A", "0 -> 0 @ sqrt(A - 5)"), ValueError, r"A=4.*r1 is nan"),
        (model({"A": 0, "B": 0}, "0 -> B @ A * (1 / A) + 1"), ValueError, "r0 is nan"),
        (model({"A": 0}, "0 -> 0 @ (2 + sin(time)) * A * log(A)"), ValueError, "r0 is nan"),
        (model({"A": 0}, "0 -> A @ (99.9 - time) / 1e6"), ValueError, "r0 is -"),
        (model({"A": 1000}, "0 -> A @ exp(A)"), ValueError, "r0 is inf"),
        (model({"A": 0}, "0 -> A @ 1e308", "0 -> A @ 1e308"), ValueError, "total propensity"),
        (model({"A": 2**63 - 3}, "0 -> A @ 1"), OverflowError, f"A={2**63 - 1}.*int64"),
        (model({"A": 0}, "0 -> A @ 1 + 1e30 * A"), FloatingPointError, "A=1.*move the clock"),
        (model({"A": 0}, "0 -> A @ sin(time)"), ValueError, "r0 is -"),
        (model({"A": 0}, "0 -> A @ 1 / abs(5 - time)"), gd.Error, r"time (4\.99|5\.0).*r0"),
        (model({"A": 0}, "0 -> A @ 1 + sqrt(time - time)"), gd.Error, "r0 cannot be bounded"),
        (
            model({"A": 5}, "A -> 0 @ A", invariants=["A > 2"]),
            ValueError,
            "A=2.*A > 2.*reaction r0",
        ),
        (model({"A": 5}, invariants=["A > 7"]), ValueError, "A > 7 does not hold at the start"),
        (
            model({"A": 5}, invariants=["A == 5"], events={"dose": {"at": 1, "set": {"A": 6}}}),
            ValueError,
            "time 1.0.*after event dose",
        ),
        (model({"A": 5}, events={"e": {"at": 1, "set": {"A": "A / 2"}}}), ValueError, "A to 2.5"),
        (model({"A": 5}, events={"e": {"at": 1, "set": {"A": "A - 6"}}}), ValueError, "A to -1"),
        (
            model(
                {"A": 0},
                events={
                    "on": {"when": "A == 0", "set": {"A": 1}},
                    "off": {"when": "A == 1", "set": {"A": 0}},
                },
            ),
            RuntimeError,
            "endless cascade",
        ),
    ],
)
def test_the_error_names_the_replicate_time_state_and_cause(way, sections, kind, message):
    with pytest.raises(kind, match=message) as caught:
        run(sections, way, times=[100], replicates=[41])
    assert isinstance(caught.value, gd.Error)
    assert str(caught.value).startswith("replicate 41 at time ")


@every_way
def test_the_error_names_the_sweep_point(way):
    sections = model({"A": 1}, "A -> 0 @ (2 - k) * A", parameters={"k": 1})
    with pytest.raises(gd.Error, match=r"replicate \d \(k=3.0\)"):
        run(sections, way, times=[1], replicates=3, sweep={"k": [1, 3, 2]})


@every_way
def test_the_runaway_guard_counts_within_each_output_interval(way):
    births = model({"X": 0}, "0 -> X @ 100")
    ds = run(births, way, times=range(11), replicates=20)
    most = int(ds.counts.diff("time").max())
    assert run(births, way, times=range(11), replicates=20, max_interval_events=most).equals(ds)
    with pytest.raises(gd.Error, match="max_interval_events"):
        run(births, way, times=range(11), replicates=20, max_interval_events=most - 1)


@every_way
@pytest.mark.parametrize("start", [2**52 - 40, 2**53 + 1, 2**62 + 1])
@pytest.mark.parametrize("options", [{}, {"peaks": ["Y"]}], ids=["plain", "observed"])
def test_counts_stay_exact_past_the_floats(way, start, options):
    ds = run(
        model({"X": start, "Y": 0}, "0 -> X + Y @ 100"), way, times=[1, 2], replicates=9, **options
    )
    assert (ds.counts.sel(species="X") - ds.counts.sel(species="Y") == start).all()
    assert (ds.counts.sel(species="Y", time=2) == ds.event_count).all()


@every_way
@pytest.mark.parametrize("start", [0, 1.7e9])
@pytest.mark.parametrize("period", [0, 5e-324])
def test_an_event_that_fires_at_every_float_is_an_error(way, start, period):
    dose = {"when": "time > last + period", "set": {"last": "time"}}
    sections = model({"A": 0}, parameters={"last": start, "period": period}, events={"dose": dose})
    with pytest.raises(gd.Error, match=r"time > last \+ period, in event dose, .* greater than 0"):
        run(sections, way, t_start=start, times=[start + 1], replicates=1)


@every_way
def test_the_runaway_guard_counts_changes_of_a_condition_on_time(way):
    blinking = model({"A": 0}, "0 -> A @ 1e-9 * floor(20 * time)")
    run(blinking, way, times=[0.5, 1], replicates=1, max_interval_events=10)
    with pytest.raises(gd.Error, match=r"floor\(20 \* time\) changed more than max_interval"):
        run(blinking, way, times=[1], replicates=1, max_interval_events=10)


@every_way
def test_a_total_too_small_to_invert_waits_for_the_next_breakpoint(way):
    sections = model(
        {"X": 0}, "0 -> X @ k", parameters={"k": {"steps": {0: 5e-324, 1: 3, 2: 1e-320}}}
    )
    ds = run(sections, way, times=[1, 1e6])
    assert (ds.counts[:, 0] == 0).all()
    assert mean_agrees(ds.counts[:, 1], 3)
    assert (ds.termination == 0).all()


@pytest.mark.parametrize(
    ("start", "options"),
    [
        (0, {"times": range(11), "max_interval_events": 150}),
        (0, {"t_start": 1e12, "times": 1e12 + np.arange(11)}),
        (2**52 - 500, {"times": range(11)}),
    ],
    ids=["near the guard", "tiny waits", "large counts"],
)
def test_a_path_that_the_lanes_give_up_is_recorded_once(start, options):
    births = model({"X": start}, "0 -> X @ 100")
    a, b = (
        run(births, (engine, "direct"), replicates=9, record=["X", "r0"], **options)
        for engine in ("numpy", "compiled")
    )
    assert a.equals(b)


@pytest.mark.parametrize("power", ["(k * A)^2", "(k * A)^0.5", "2^(k * A)", "(k + A)^-1", "10^k"])
def test_lanes_and_tables_round_powers_alike(power, monkeypatch):
    decay = model({"A": 3}, f"A -> 0 @ A * {power}", parameters={"k": 1})
    options = {"times": [1e9], "parameters": {"k": np.random.default_rng(1).uniform(1, 2, 4000)}}
    way = ("compiled", "direct")
    lanes = run(decay, way, **options)
    stepper = "gillespie_dask.engines.compiled.methods.direct.engine._Stepper"
    monkeypatch.setattr(f"{stepper}._suits_lanes", lambda _: False)
    assert run(decay, way, **options).end_time.equals(lanes.end_time)


@pytest.mark.parametrize(
    ("rate", "dose", "hint"),
    [
        ("-1", 1, "for R"),
        ("A / A", 1, "for any"),
        ("0", "k / 2", "for e"),
        ("1e30", 1, "for speed"),
    ],
)
def test_an_error_ends_with_the_models_hint(rate, dose, hint):
    model = gd.Model(
        species={"A": 0},
        parameters={"k": 1},
        reactions={"R": f"-> A @ {rate}"},
        events={"e": {"at": 2, "set": {"A": dose}}},
        hints={
            "negative R": "for R",
            "undefined": "for any",
            "fractional e": "for e",
            "runaway": "for speed",
        },
    )
    assert gd.Model(**model.to_dict()).hints == model.hints
    with pytest.raises(gd.Error, match=rf"\. {hint}$"):
        gd.Ensemble(model, times=[3], t_start=1, replicates=1).run(engine="numpy")
