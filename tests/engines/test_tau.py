"""Tau-leaping."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_models import SPECIES, any_model, everything
from ways import mean_agrees, run, variance_agrees

import gillespie_dask as gd
from gillespie_dask.errors import InputError, SimulationError, StoreError

LEAPS = ("compiled", "tau")


def sir(people, infected):
    return gd.Model(
        species={"S": people - infected, "I": infected, "R": 0},
        reactions={"infect": f"S + I -> 2 I @ 2 * S * I / {people}", "recover": "I -> R @ I"},
    )


def test_early_extinction_keeps_its_exact_probability():
    ds = run(sir(10**7, 2), LEAPS, times=[12], replicates=6000)
    assert mean_agrees(ds.gillespie["I"] == 0, 1 / 4)
    assert not mean_agrees(ds.gillespie["I"] == 0, 0.29)
    assert (ds.counts.sum("species") == 10**7).all()


def test_the_final_size_of_a_large_outbreak():
    ds = run(sir(10**9, 10**5), LEAPS, times=[99], replicates=20)
    escaped = ds.gillespie["S"] / 1e9
    np.testing.assert_allclose(escaped, (1 - 1e-4) * np.exp(-2 * (1 - escaped)), rtol=5e-4)
    assert (ds.termination == 1).all()


def test_a_fast_equilibrium_keeps_its_noise():
    model = {"species": {"A": 10**5}, "reactions": {"in": "0 -> A @ 1e5", "out": "A -> 0 @ A"}}
    counts = run(model, LEAPS, times=[5], replicates=3000).counts
    assert mean_agrees(counts, 1e5)
    assert variance_agrees(counts, 1e5)


def network(species, *reactions):
    return {"species": species, "reactions": {f"r{n}": text for n, text in enumerate(reactions)}}


def binding(rate, start, horizon):
    """Each of a million sites is bound or free on its own, so the stationary law is binomial."""
    model = network({"A": start}, f"0 -> A @ {rate} * (1000000 - A)", "A -> 0 @ A")
    bound = rate / (rate + 1)
    return model, horizon, 1e6 * bound, 1e6 * bound * (1 - bound)


def repression(power):
    """The variance is that of the linear noise approximation, which is good to 1e-3 here."""
    model = network({"A": 10**5}, f"0 -> A @ 2e5 / (1 + (A / 1e5)^{power})", "A -> 0 @ A")
    relaxation = 1 + power / 2
    return model, 3 / relaxation, 1e5, 1e5 / relaxation


EXCHANGE = network(
    dict.fromkeys("ABCD", 10**5), "A + B -> C + D @ 1e-5 * A * B", "C + D -> A + B @ 1e-5 * C * D"
)
STIFF = {
    "binding": binding(100, 990_099, 0.03),
    "tight binding from none": binding(1000, 0, 0.016),
    "repression": repression(10),
    "steep repression": repression(200),
    "exchange": (EXCHANGE, 1, 1e5, 1e5 / 4),
}


@pytest.mark.parametrize("case", STIFF)
def test_counts_that_relax_quickly_keep_their_deviation(case):
    model, horizon, mean, variance = STIFF[case]
    # The deviation of so many has a standard error of 0.5%, and is 3% too wide by design.
    counts = run(model, LEAPS, times=[horizon], replicates=20_000).gillespie["A"]
    assert abs(counts.mean() - mean) < 0.05 * np.sqrt(variance)
    assert abs(counts.std() / np.sqrt(variance) - 1) < 0.05


def test_a_step_that_quickens_the_relaxation_shortens_the_very_next_leap():
    model = network({"A": 10**6}, "0 -> A @ 1e6 + k * (1e6 - A)", "A -> 0 @ A")
    model["parameters"] = {"k": {"steps": {0: 0, 0.001: 100}}}
    assert variance_agrees(run(model, LEAPS, times=[0.06], replicates=2000).counts, 1e6 / 101)


def test_a_small_jump_in_a_rate_holds_a_count_at_its_threshold():
    model = network({"A": 10**4}, "0 -> A @ 10500 - 1000 * (A > 10000)", "A -> 0 @ A")
    levels = np.arange(9000, 11_000)
    chances = np.cumprod((10_500 - 1000 * (levels - 1 > 10_000)) / levels)
    variance = np.cov(levels, aweights=chances, ddof=0)
    counts = run(model, LEAPS, times=[0.5], replicates=4000).counts
    assert variance_agrees(counts, variance)
    assert not variance_agrees(counts, 1.2**2 * variance)


@pytest.mark.parametrize(
    "law", ["A * (1 - A / 2e4)", "max(20000 - A, 0)", "5000 * (A < 20000)", "500 * sqrt(2e4 - A)"]
)
@pytest.mark.parametrize(
    "others", [(), ("0 -> B @ 1e6", "B -> 0 @ B")], ids=["alone", "amid leaps"]
)
def test_no_leap_passes_the_count_at_which_a_rate_stops(law, others):
    model = network({"A": 100, "B": 10**6}, f"A -> 2 A @ {law}", *others)
    ds = run(model, LEAPS, times=[40], replicates=300)
    assert (ds.gillespie["A"] == 20_000).all()


def test_a_noisy_species_that_only_drives_another_leaves_the_leaps_long():
    reactions = "0 -> M @ 1000", "M -> 0 @ M", "M -> M + P @ 100 * M", "P -> 0 @ 0.1 * P"
    model = gd.Model(**network({"M": 1000, "P": 10**6}, *reactions))
    path = gd.simulate(model, t_end=30, seed=1, method="tau")
    assert len(path.changes) < 1.2 * 30 / 0.03


def test_samples_inside_a_leap_have_independent_increments():
    model = {"species": {"A": 0}, "reactions": {"in": "0 -> A @ 1000"}, "record": ["A", "in"]}
    ds = run(model, LEAPS, times=[0.3, 0.31, 1], replicates=3000)
    for fired, mean in zip(ds.firings[..., 0].T, (300, 10, 690), strict=True):
        assert mean_agrees(fired, mean)
        assert variance_agrees(fired, mean)
    np.testing.assert_array_equal(ds.firings.cumsum("time"), ds.counts)


def test_a_rare_reaction_follows_a_population_that_leaps():
    reactions = {
        "grow": "A -> 2 A @ A",
        "mutate": "A -> A + M @ 1e-6 * A",
        "lose": "M -> 0 @ 1e-9 * M",
    }
    model = {"species": {"A": 10**5, "M": 0}, "reactions": reactions}
    ds = run(model, LEAPS, times=[5], replicates=8000)
    assert mean_agrees(ds.gillespie["M"], 0.1 * np.expm1(5))
    assert not mean_agrees(ds.gillespie["M"], 0.1 * np.expm1(5) * 0.98)


@pytest.mark.parametrize(
    ("shape", "area"),
    [("1 + sin(20 * pi * time)", 2), ("exp(-(100 * (time - 1))^2)", np.sqrt(np.pi) / 100),
     ("time % 1 > 0.8", 0.4), ("time > 1.5", 0.5)],
)  # fmt: skip
def test_no_leap_passes_over_a_change_in_time(shape, area):
    model = {"species": {"A": 0}, "reactions": {"in": f"0 -> A @ 1e8 * ({shape})"}}
    np.testing.assert_allclose(run(model, LEAPS, times=[2], replicates=3).counts, 1e8 * area, 5e-3)


@settings(max_examples=30)
@given(any_model, st.integers(0, 2**32))
def test_the_outputs_change_no_path(model, seed):
    written = model.to_dict()
    written["reactions"]["turn"] = "A -> C @ mass_action(1)"
    written["definitions"]["total"] = "(A + B + C) / 100"
    model = gd.Model(**written)
    common = {"seed": seed, "method": "tau", "tolerance": 0.1}
    common["initial"] = {"A": 900, "B": 300, "C": 5}
    fine = gd.Ensemble(model, times=np.arange(9) / 16, replicates=3, **common, **everything(model))
    coarse = gd.Ensemble(model, times=[1 / 8, 5 / 16], replicates=3, record=["B"], **common).run()
    fine = fine.run()
    xr.testing.assert_equal(fine.counts.sel(time=coarse.time, species=["B"]), coarse.counts)
    assert (fine.counts >= 0).all()
    assert (fine.peak[:, 0] >= fine.counts[..., 0].max("time")).all()
    path = gd.simulate(model, t_end=0.5, **common)
    np.testing.assert_array_equal(path.states[-1], fine.counts.sel(species=SPECIES)[0, -1])
    assert path.event_count == fine.firings[0, :, : len(model.reactions)].sum()


def test_a_store_replays_and_keeps_its_method(tmp_path):
    options = {"times": range(9), "replicates": 3, "seed": 1}
    ds = gd.Ensemble(sir(10**6, 999), method="tau", **options).run(tmp_path / "s")
    path = gd.replay(tmp_path / "s", replicate=2)
    np.testing.assert_array_equal(path.sample(ds.time), ds.counts[2])
    assert gd.status(tmp_path / "s").method == "tau (approximate, tolerance = 0.03)"
    with pytest.raises(InputError, match="no single events"):
        _ = path.events
    for other in ({}, {"method": "tau", "tolerance": 0.01}):
        with pytest.raises(StoreError, match=r"tolerance: 0\.03 in the store"):
            gd.Ensemble(sir(10**6, 999), **options, **other).run(tmp_path / "s")


def test_the_limit_on_events_counts_leaps_and_names_them():
    options = {"times": [9], "replicates": 1, "max_interval_events": 5000}
    assert run(sir(10**7, 999), LEAPS, **options).event_count > 10**6
    with pytest.raises(SimulationError, match="'binomial' or 'tau'"):
        run(sir(10**7, 999), ("compiled", "auto"), **options)
    with pytest.raises(SimulationError, match="the leaps passed max_interval_events"):
        run(sir(10**7, 999), LEAPS, tolerance=1e-3, **options | {"max_interval_events": 50},
            initial={"I": 10**6})  # fmt: skip


def test_a_rate_too_small_to_invert_does_not_hang():
    model = {"species": {"A": 0}, "reactions": {"in": "0 -> A @ 1e6 * exp(-(time - 30)^2)"}}
    ds = run(model, LEAPS, times=[40], replicates=3)
    np.testing.assert_allclose(ds.counts, 1e6 * np.sqrt(np.pi), 5e-3)


def test_a_filter_adds_no_error_by_cutting_leaps():
    model = gd.Model(
        species={"X": 10**8},
        reactions={"death": "X -> 0 @ 0.001 * X"},
        observations={"y": "normal(death, 1e9)"},
    )
    data = pd.DataFrame({"time": range(1, 61), "y": 1e5})
    ds = gd.Filter(model, data, particles=20, seed=1, method="tau", record=["death"]).run()
    deaths = ds.filtered_mean.sel(name="death").sum()
    np.testing.assert_allclose(deaths, -1e8 * np.expm1(-0.06), 1e-3)


def test_a_point_of_a_sweep_has_the_paths_that_it_has_alone():
    model = {
        "axes": {"age": ["a"]},
        "species": {"I[age]": 50_000, "R[age]": 0},
        "parameters": {"w[age]": [0.0]},
        "reactions": {
            "wane[age]": "R[age] -> I[age] @ w[age] * R[age]",
            "recover[age]": "I[age] -> R[age] @ 0.1 * I[age]",
        },
    }
    alone = run(model, LEAPS, times=[20], replicates=4)
    swept = run(model, LEAPS, times=[20], replicates=4, sweep={"w[a]": [0, 0.01]})
    np.testing.assert_array_equal(swept.counts[0], alone.counts)


def patches(start, inflow="level"):
    """Return 50 separate patches, enough for exact steps by rejection. Each stays Poisson."""
    return {
        "axes": {"patch": [f"p{number}" for number in range(50)]},
        "species": {"A[patch]": f"poisson({start})"},
        "parameters": {"level": {"steps": {0: 5, 1: 3000, 2: 0}}},
        "reactions": {
            "arrive[patch]": f"0 -> A[patch] @ {inflow}",
            "leave[patch]": "A[patch] -> 0 @ A[patch]",
        },
    }


def test_a_large_network_goes_from_exact_steps_to_leaps_and_back():
    times = np.array([1, 2, 4, 7, 9])
    counts = run(patches(5), LEAPS, times=times, replicates=24).counts
    peak = 3000 - 2995 / np.e
    for time, mean in zip(times, [5, *peak * np.exp(2 - times[1:])], strict=True):
        assert mean_agrees(counts.sel(time=time), mean)
        assert variance_agrees(counts.sel(time=time), mean)
    assert not mean_agrees(counts.sel(time=7), 1.05 * peak * np.exp(-5))
    path = gd.simulate(gd.Model(**patches(5)), t_end=9, seed=1, method="tau", record=["A[p0]"])
    assert path.states[-1, 0] == counts[0, -1, 0]
    assert 1000 < len(path.times) < path.event_count / 5
    coarse = run(patches(5), LEAPS, times=[7], replicates=[3]).counts
    xr.testing.assert_equal(coarse, counts.sel(time=[7], replicate=[3]))


def test_a_large_network_follows_a_rate_that_moves_with_time():
    model = patches(0, inflow="5 * exp(time)")
    counts = run(model, LEAPS, times=[1, 6], replicates=24).counts
    assert mean_agrees(counts.sel(time=1), 5 * np.sinh(1))
    assert mean_agrees(counts.sel(time=6), 5 * np.sinh(6))


def test_leaps_read_a_total_at_their_middle_and_keep_clear_of_its_edge():
    model = patches(10**6, inflow="sum(A) / 25")
    grown = run(model, LEAPS, times=[2], replicates=4).counts.sum("species")
    np.testing.assert_allclose(grown, 5e7 * np.exp(2), rtol=2e-3)  # the start's rates give 3% less
    model = patches(0, inflow="1e5 * (sum(A) < 20000)")
    assert run(model, LEAPS, times=[0.01], replicates=4).counts.sum("species").max() == 20000
