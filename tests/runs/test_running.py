"""Nothing given to `run` changes a number, and bad arguments are refused."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import gillespie_dask as gd

TIMES = range(0, 101, 10)


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 59), min_size=1, unique=True),
    st.sampled_from([None, 1, 3, 7, 1000]),
    st.integers(1, 4),
    st.sampled_from([("numpy", "direct"), ("compiled", "direct"), ("compiled", "rejection")]),
)
def test_any_subset_order_shard_size_and_worker_count(seir, ids, shard_size, workers, way):
    options = {"times": range(0, 21, 5), "seed": 5, "method": way[1], "sweep": {"beta": [0.2, 0.4]}}
    whole = gd.Ensemble(seir, replicates=60, **options).run(workers=1)
    part = gd.Ensemble(seir, replicates=ids, **options)
    ds = part.run(shard_size=shard_size, workers=workers, engine=way[0])
    xr.testing.assert_equal(ds, whole.sel(replicate=ids))


def test_the_results_have_the_documented_layout(seir):
    ds = gd.Ensemble(
        seir, times=TIMES, replicates=3, seed=1, record=["I", "N", "infection", "S"], peaks="I"
    ).run()
    assert {name: (array.dims[1:], array.dtype.name) for name, array in ds.items()} == {
        "seed_checksum": ((), "int32"),
        "counts": (("time", "species"), "int64"),
        "firings": (("time", "reaction"), "int64"),
        "derived": (("time", "definition"), "float64"),
        "event_count": ((), "int64"),
        "termination": ((), "int8"),
        "end_time": ((), "float64"),
        "peak": (("tracked",), "float64"),
        "peak_time": (("tracked",), "float64"),
    }
    assert ds.species.values.tolist() == ["I", "S"]
    assert ds.termination.flag_meanings == "time_horizon absorbing_state max_events stop_condition"
    assert (ds.seed, ds.stream, ds.method) == ("1", "OPB1", "direct")


def test_a_drawn_seed_is_recorded_and_kept(seir):
    ensemble = gd.Ensemble(seir, times=TIMES, replicates=4)
    ds = ensemble.run()
    xr.testing.assert_identical(ds, ensemble.run())
    xr.testing.assert_identical(
        ds, gd.Ensemble(seir, times=TIMES, replicates=4, seed=int(ds.seed)).run()
    )
    assert gd.Ensemble(seir, times=TIMES, replicates=4).run().seed != ds.seed


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"times": [0, 2, 1]}, ValueError, r"times\[2\] = 1.0 follows 2.0"),
        ({"times": [1, 1]}, ValueError, "strictly increasing"),
        ({"times": []}, ValueError, "sequence"),
        ({"times": 10}, ValueError, "sequence"),
        ({"times": [0, np.inf]}, ValueError, "finite"),
        ({"times": ["1"]}, TypeError, "numbers"),
        ({"times": [1], "t_start": 2}, ValueError, "before t_start"),
        ({"times": range(10**12)}, ValueError, "limit"),
        ({"replicates": 0}, ValueError, "from 1"),
        ({"replicates": 2.5}, ValueError, "whole number"),
        ({"replicates": [3, 5, 3]}, ValueError, "3 is a duplicate"),
        ({"replicates": np.array([1, -1])}, ValueError, "got -1"),
        ({"replicates": [2**64]}, ValueError, r"2\^64 - 1"),
        ({"seed": -1}, ValueError, "negative"),
        ({"seed": 1.5}, TypeError, "integer"),
        ({"seed": np.random.default_rng(0)}, TypeError, "only gd.simulate"),
        ({"seed": [np.random.SeedSequence(1)] * 2}, ValueError, "duplicate"),
        ({"seed": [np.random.SeedSequence(1)]}, ValueError, "1 SeedSequences for 2"),
        ({"record": ["infections"]}, ValueError, "did you mean 'infection'"),
        ({"record": ["I", "I"]}, ValueError, "twice"),
        ({"peaks": ["beta"]}, ValueError, "neither a species nor a definition"),
        ({"peaks": ["infection"]}, ValueError, "neither"),
        ({"stop_when": "i > 3"}, ValueError, "stop_when: unknown name 'i'; did you mean 'I'"),
        ({"max_events": -1}, ValueError, "max_events"),
        ({"method": "leap"}, ValueError, "choose from auto, direct, rejection"),
    ],
)
def test_a_bad_argument_is_named(seir, arguments, kind, message):
    with pytest.raises(kind, match=message) as caught:
        gd.Ensemble(seir, **{"times": TIMES, "replicates": 2} | arguments)
    assert isinstance(caught.value, gd.Error)


@pytest.mark.parametrize(
    "option", [{"engine": "gpu"}, {"workers": 0}, {"shard_size": 0}, {"client": 3}]
)
def test_a_bad_option_of_run_is_named(seir, option):
    with pytest.raises(gd.Error, match=next(iter(option))):
        gd.Ensemble(seir, times=TIMES, replicates=2).run(**option)


def test_results_that_cannot_fit_in_memory_are_refused_before_the_run(seir):
    with pytest.raises(MemoryError, match="give run.. a store") as caught:
        gd.Ensemble(seir, times=range(201), replicates=10**13).run()
    assert isinstance(caught.value, gd.Error)


def test_auto_goes_by_the_model_and_the_numpy_engine_never_swaps_the_method():
    ring = gd.Model(
        species={f"X{n}": 5 for n in range(200)},
        reactions={f"r{n}": f"X{n} -> X{(n + 1) % 200} @ X{n}" for n in range(200)},
    )
    options = {"times": [0.5], "replicates": 2, "seed": 1}
    ensemble = gd.Ensemble(ring, **options)
    assert ensemble.method == "rejection"
    np.testing.assert_array_equal(
        gd.simulate(ring, t_end=0.5, seed=1).states[-1], ensemble.run().counts[0, 0]
    )
    for refused in (ensemble.run, lambda engine: gd.simulate(ring, t_end=1, engine=engine)):
        with pytest.raises(gd.Error, match="NumPy engine does not have.*method='direct'"):
            refused(engine="numpy")
    direct = gd.Ensemble(ring, method="direct", **options)
    xr.testing.assert_identical(direct.run(engine="numpy"), direct.run(engine="compiled"))


def test_a_plain_script_needs_no_guard_opens_no_port_and_imports_little(tmp_path, examples):
    script = tmp_path / "script.py"
    script.write_text(
        f"""
import sys, psutil
import gillespie_dask as gd
model = gd.load({str(examples / "seir.yaml")!r})
print(sorted({{"numba", "xarray", "dask", "zarr", "matplotlib", "pandas"}} & set(sys.modules)))
ds = gd.Ensemble(model, times=[1], replicates=50).run("out.zarr")
print(ds.sizes["replicate"], psutil.Process().net_connections(), psutil.Process().children())
"""
    )
    output = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
    assert output.splitlines() == ["[]", "50 [] []"]
