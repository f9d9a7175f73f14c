"""Properties that hold for any model with variables or continuous species."""

import numpy as np
import pytest
import xarray as xr
from hybrid_models import continuous_runs, indexed_runs, plain_runs
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ways import agree_to_tolerance

import gillespie_dask as gd

pytestmark = pytest.mark.slow

TIMES = np.arange(6) / 2
seeds = st.integers(0, 2**32)
every_kind = pytest.mark.parametrize("runs", [plain_runs, continuous_runs, indexed_runs])


def outcome(model, engine="compiled", execution=None, **options):
    """The results, or the cause of the failure without its numbers."""
    try:
        return gd.Ensemble(model, **options).run(engine=engine, **execution or {"workers": 1})
    except gd.errors.SimulationError as error:
        return "".join(c for c in str(error).partition("): ")[2] if not c.isdigit())


def assert_peaks_are_reached(model, options, peaks, times):
    """A peak that is flat or comes twice has many times, and any of them will do."""
    for *path, place in np.argwhere(~np.isnan(times.values)):
        time = times.values[*path, place]
        around = np.unique(np.clip(time + np.array([-1e-6, 0, 1e-6]), 0, TIMES[-1]))
        name = times.tracked.values[place]
        sampled = outcome(model, **options | {"times": around, "record": [name], "peaks": []})
        values = sampled["counts" if "counts" in sampled else "derived"].values[*path]
        assert np.nanmax(values) == pytest.approx(peaks.values[*path, place], rel=1e-3, abs=1e-5)


@every_kind
@settings(max_examples=12, phases=[Phase.generate])  # shrinking would be too slow
@given(st.data(), seeds)
def test_the_engines_agree_to_the_tolerance(runs, data, seed):
    model, options = data.draw(runs())
    options |= {"times": TIMES, "replicates": 1, "seed": seed, "tolerance": 1e-9}
    compiled, numpy = (outcome(model, engine, **options) for engine in ("compiled", "numpy"))
    if isinstance(compiled, str):
        assert compiled == numpy
        return
    assert agree_to_tolerance(compiled.drop_vars("peak_time"), numpy.drop_vars("peak_time"))
    elsewhere = numpy.peak_time.where(abs(numpy.peak_time - compiled.peak_time) > 1e-3)
    assert_peaks_are_reached(model, options, numpy.peak, elsewhere)


@every_kind
@settings(max_examples=25)
@given(st.data(), seeds)
def test_only_the_model_and_the_seed_change_a_bit_of_a_compiled_path(runs, data, seed):
    model, options = data.draw(runs())
    options |= {"replicates": 6, "seed": seed}
    longer = outcome(model, times=np.arange(33) / 8, **options)
    if isinstance(longer, str):
        return
    sharded = outcome(
        model, "compiled", {"workers": 2, "shard_size": 1}, times=longer.time, **options
    )
    xr.testing.assert_identical(longer, sharded)

    variable = "x" if runs is not indexed_runs else "W"
    sparse = outcome(model, times=[0.625, 2.25], **options | {"record": [variable], "peaks": []})
    expected = longer.derived.sel(time=sparse.time, definition=sparse.definition)
    xr.testing.assert_equal(sparse.derived, expected)


@every_kind
@settings(max_examples=15)
@given(st.data(), seeds)
def test_a_trajectory_is_the_path_of_its_replicate(runs, data, seed):
    model, options = data.draw(runs())
    options = {key: options[key] for key in options.keys() - {"record", "peaks", "sweep"}}
    ds = outcome(model, times=TIMES, replicates=[3], seed=seed, **options)
    if isinstance(ds, str):
        return
    path = gd.simulate(model, t_end=TIMES[-1], replicate=3, seed=seed, **options)
    ds = ds.isel(replicate=0).sel(time=TIMES[path.end_time >= TIMES])
    np.testing.assert_array_equal(path.derived(ds.time), ds.derived)
    if path.species:
        np.testing.assert_array_equal(path.sample(ds.time), ds.counts)
    assert len(path.events) == ds.event_count
    assert path.end_time == ds.end_time
