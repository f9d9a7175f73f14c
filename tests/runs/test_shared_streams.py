"""Random numbers are shared between the points of a sweep, and never with a run's own past."""

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

BIRTHS = gd.Model(species={"X": 0}, parameters={"k": 10}, reactions={"make": "0 -> X @ k"})


def restart(counts, **options):
    """The clock is set back to 0, so the streams are those of the first run."""
    options = {"replicates": 20, "seed": 1} | options
    return gd.Ensemble(BIRTHS, times=[1], initial={"X": counts}, **options)


@pytest.mark.parametrize("seed", [1, np.random.SeedSequence(1).spawn(20)], ids=["root", "list"])
def test_a_restart_with_the_same_seed_and_start_time_is_refused(tmp_path, seed):
    first = gd.Ensemble(BIRTHS, times=[1], replicates=20, seed=seed)
    results = first.run(engine="numpy"), first.run(tmp_path, engine="numpy"), xr.open_zarr(tmp_path)
    for ds in results:
        final = ds.counts.sel(species="X", time=1)
        for counts in (
            final,
            final.astype(float).drop_vars("replicate"),
            final.isel(replicate=0),
            ds.gillespie["X"].isel(time=-1),
            ds.gillespie.total("X").isel(time=-1),
            list(final),
        ):
            with pytest.raises(gd.Error, match=r"initial\['X'\] .* same seed.* start="):
                restart(counts, seed=seed)
    with pytest.raises(gd.Error, match=r"parameters\['k'\] .* same seed"):
        restart(0, parameters={"k": results[0].event_count}, seed=seed)


def test_so_is_one_from_a_single_path():
    final = gd.simulate(BIRTHS, t_end=1, seed=1, engine="numpy").sample(1).squeeze()
    options = {"t_end": 1, "initial": {"X": final}, "engine": "numpy"}
    with pytest.raises(gd.Error, match="same seed"):
        gd.simulate(BIRTHS, seed=1, **options)
    assert gd.simulate(BIRTHS, seed=1, replicate=1, **options).states[0, 0] == final


def test_a_restart_on_other_streams_runs():
    ds = gd.Ensemble(BIRTHS, times=[1], replicates=20, seed=1).run(engine="numpy")
    final = ds.counts.sel(species="X", time=1)
    for ensemble in (
        restart(final, seed=2),
        restart(final[0], replicates=range(20, 40)),
        restart(final.max(keep_attrs=True)),
    ):
        assert (ensemble.run(engine="numpy").counts.values.ravel() != 2 * final.values).any()


def agrees_with_poisson(counts, mean):
    """A leg that repeated the numbers of another would double the variance, or more."""
    error = np.sqrt((2 * mean**2 + mean) / counts.size)
    return abs(float(counts.var()) - mean) < 4 * error


def leg(end, model=BIRTHS, seed=1, **options):
    options = {"replicates": 1000, "times": [end], "seed": seed} | options
    return gd.Ensemble(model, **options).run(engine="numpy")


@pytest.mark.parametrize("first_start", [0, -1])
@pytest.mark.parametrize("seed", [1, np.random.SeedSequence(1).spawn(1000)], ids=["root", "list"])
def test_restarts_by_hand_have_streams_of_their_own(seed, first_start):
    counts = leg(first_start + 1, t_start=first_start, seed=seed).counts.squeeze()
    for start in (first_start + 1, first_start + 2):
        counts = counts.values if start % 2 else counts  # with a mark of its streams, or without
        counts = leg(start + 1, t_start=start, initial={"X": counts}, seed=seed).counts.squeeze()
    assert agrees_with_poisson(counts, 30)


def test_so_has_one_through_a_parameter_and_so_have_the_models_own_draws():
    model = gd.Model(
        species={"X": "before + poisson(10)"},
        parameters={"before": 0},
        reactions={"make": "0 -> X @ 10"},
    )
    counts = leg(1, model).counts.values.ravel()
    assert agrees_with_poisson(leg(2, model, t_start=1, parameters={"before": counts}).counts, 40)


def test_restarts_by_hand_and_from_states_can_take_turns():
    ds = leg(2, start=leg(1).gillespie.states())
    ds = leg(3, t_start=2, initial={"X": ds.counts.values.ravel()})
    ds = leg(4, start=ds.gillespie.states())
    assert agrees_with_poisson(ds.counts, 40)
    for end in (5, 6):
        counts = ("replicate", "species"), ds.counts.values[:, 0]
        ds = leg(end, start=xr.Dataset({"time": end - 1, "counts": counts}, {"species": ["X"]}))
    assert agrees_with_poisson(ds.counts, 60)


def test_so_has_a_restart_whose_counts_stand_in_a_new_model():
    first = leg(1, replicates=1)
    again = gd.Model(**BIRTHS.to_dict() | {"species": {"X": first.counts.item()}})
    later = gd.simulate(again, t_start=1, t_end=2, seed=1, engine="numpy")
    earlier = gd.simulate(BIRTHS, t_end=1, seed=1, engine="numpy")
    assert not np.allclose(np.diff(later.times[:3]), np.diff(earlier.times[:3]))


def test_a_restart_draws_from_the_stream_that_the_manual_gives(tmp_path):
    options = {"t_start": 1, "initial": {"X": 3}}
    key = (0x54494D45, 0, 0x3FF00000, 0x4F504231, 2, 0)
    stream = np.random.Generator(np.random.PCG64DXSM(np.random.SeedSequence(1, spawn_key=key)))
    expected = gd.simulate(BIRTHS, t_end=2, seed=stream, engine="numpy", **options)
    gd.Ensemble(BIRTHS, times=[2], replicates=3, seed=1, **options).run(tmp_path, engine="numpy")
    alone = gd.simulate(BIRTHS, t_end=2, seed=1, replicate=2, engine="numpy", **options)
    for path in (alone, gd.replay(tmp_path, replicate=2, engine="numpy")):
        assert path.events.equals(expected.events)
    with pytest.raises(gd.Error, match="same seed"):
        gd.simulate(
            BIRTHS,
            t_start=1,
            t_end=2,
            seed=1,
            replicate=2,
            initial={"X": alone.sample(2).squeeze()},
        )


def ages(groups, people=8000):
    size = people // groups
    force = "sum(C[age, b] * I[b] / N[b] for b in age)"
    return gd.Model(
        axes={"age": groups},
        species={"S[age]": size - 1, "E[age]": 0, "I[age]": 1, "R[age]": 0},
        parameters={"beta": 0.3, "C[age, age]": 1 / groups},
        definitions={"N[age]": "S[age] + E[age] + I[age] + R[age]"},
        reactions={
            "infection[age]": f"S[age] -> E[age] @ beta * S[age] * {force}",
            "onset[age]": "E[age] -> I[age] @ 0.2 * E[age]",
            "recovery[age]": "I[age] -> R[age] @ 0.1 * I[age]",
        },
    )


def test_the_points_of_a_sweep_are_paired_by_default():
    def deviation(method):
        sweep = {"beta": [0.3, 0.297]}
        options = {"times": [50], "replicates": 30, "seed": 1, "sweep": sweep, "method": method}
        left = gd.Ensemble(ages(16), **options).run().gillespie.total("S")
        return float(left.diff("beta").std())

    assert deviation("auto") <= 1.5 * deviation("direct") < deviation("rejection") / 2


def test_pairing_reaches_a_hundred_ages_and_only_where_there_are_points_to_compare():
    model = ages(100)
    scenarios = xr.DataArray([0.3, 0.1], dims="scenario")
    for options, method in (
        ({"sweep": {"beta": [0.3, 0.297]}}, "direct"),
        ({"parameters": {"beta": scenarios}}, "direct"),
        ({"sweep": {"beta": [0.3]}}, "rejection"),
        ({"parameters": {"beta": [0.3, 0.297]}}, "rejection"),
    ):
        assert gd.Ensemble(model, times=[1], replicates=2, **options).method == method


@pytest.mark.parametrize(
    ("size", "rate", "verdict"),
    [
        (3, 1, "direct\n"),
        (300, "total", "rejection, or direct to pair"),
        (300, 1, "rejection, which does not"),
        (900, "total", "rejection, which does not"),
    ],
)
def test_check_says_whether_points_are_paired(tmp_path, size, rate, verdict):
    text = f"axes: {{a: {size}}}\nspecies:\n  X[a]: 1\nreactions:\n  r[a]: X[a] -> 0 @ X[a]"
    text += f" * {rate}\ndefinitions: {{total: sum(X)}}"
    (tmp_path / "m.yaml").write_text(text)
    assert f"method: {verdict}" in CliRunner().invoke(main, ["check", f"{tmp_path}/m.yaml"]).output
