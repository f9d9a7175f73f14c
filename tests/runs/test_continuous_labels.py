"""What runs with variables, continuous species and the mean field are labelled as, and pass on."""

import numpy as np
import pytest
import xarray as xr

import gillespie_dask as gd
from gillespie_dask.analysis.lookup.approximation import method_note
from gillespie_dask.errors import InputError

GENE = gd.Model(
    species={"G": 1, "M": 20, "P": 100},
    reactions={
        "off": "G -> 0 @ 0.2 * G",
        "transcribe": "0 -> M @ 10 * G",
        "translate": "0 -> P @ 2 * M",
        "decay": "P -> 0 @ 0.5 * P",
    },
)
CELL = gd.Model(
    species={"P": 0},
    variables={"volume": {"initial": 1, "rate": "0.1 * volume"}},
    reactions={"make": "0 -> P @ 5 * volume"},
)
LABELS = {
    "hybrid (approximate, continuous = M, P)": {"continuous": ["P", "M"]},
    "mean_field (approximate)": {"method": "mean_field"},
}


def ensemble(model=GENE, **options):
    return gd.Ensemble(model, **{"times": [0, 1], "replicates": 3, "seed": 1} | options)


def going_on(states, model=GENE, **options):
    return gd.Ensemble(model, start=states, **{"times": [2], "seed": 1} | options)


def test_declared_variables_are_not_approximate(tmp_path):
    run = ensemble(CELL, peaks=["volume"], tolerance=1e-7)
    results = run.run(tmp_path / "store")
    assert (results.attrs["method"], results.attrs["tolerance"]) == ("hybrid", 1e-7)
    assert method_note(results, between_outputs=True) == ""
    later = going_on(results.gillespie.states(), CELL)
    shown = [run, gd.status(tmp_path / "store"), results, later, later.run()]
    assert not any("approximate" in str(item) or "earlier" in str(item) for item in shown)
    assert "resolution" not in results.peak.attrs["long_name"]


@pytest.mark.parametrize("label", LABELS)
def test_an_approximation_is_named_everywhere(label, tmp_path):
    run = ensemble(peaks=["P"], **LABELS[label])
    results = run.run(tmp_path / "store")
    assert label in repr(run)
    assert label in str(gd.status(tmp_path / "store"))
    assert "resolution" not in results.peak.attrs["long_name"]
    results.to_netcdf(tmp_path / "results.nc", engine="scipy")
    saved = xr.load_dataset(tmp_path / "results.nc", engine="scipy")
    for dataset in (results, saved, saved[["derived"]]):
        assert method_note(dataset, between_outputs=True) == f"Method: {label}"


@pytest.mark.parametrize("label", LABELS)
def test_auto_goes_on_with_the_approximation_of_saved_states(label, tmp_path):
    states = ensemble(**LABELS[label]).run().gillespie.states()
    states.to_netcdf(tmp_path / "states.nc", engine="scipy")
    later = going_on(xr.load_dataset(tmp_path / "states.nc", engine="scipy"), tolerance=1e-5).run()
    assert method_note(later) == f"Method: {label}"
    assert later.attrs["tolerance"] == 1e-5


def test_joined_results_name_each_approximation():
    parts = [
        ensemble(replicates=[place], record=["G"], **options).run()
        for place, options in enumerate([{"continuous": "P"}, {"continuous": ["M", "P"]}, {}])
    ]
    joined = xr.concat(parts, "replicate")
    note = "Method: hybrid (approximate, continuous = P or some species) and exact"
    assert method_note(joined) == note
    assert method_note(joined.sel(replicate=[0])) == "Method: hybrid (approximate, continuous = P)"


def test_states_with_different_continuous_species_need_a_choice():
    parts = [
        ensemble(replicates=[place], continuous=names).run().gillespie.states()
        for place, names in enumerate([["P"], ["M", "P"]])
    ]
    states = xr.concat(parts, "replicate", join="outer")
    with pytest.raises(InputError, match=r"different continuous species; choose one with cont"):
        going_on(states)


def test_only_an_earlier_run_with_more_continuous_species_is_named():
    states = ensemble(continuous=["P"]).run().gillespie.states()
    assert "earlier_methods" not in going_on(states, continuous=["M", "P"]).run().attrs
    other = going_on(states, method="mean_field").run()
    earlier = "hybrid (approximate, continuous = P)"
    assert method_note(other) == f"Method: mean_field (approximate), after {earlier}"
    assert going_on(other.gillespie.states(), times=[3]).run().attrs["earlier_methods"] == earlier


def test_continuous_species_take_the_place_of_an_inherited_method():
    states = ensemble(method="tau").run().gillespie.states()
    later = going_on(states, continuous=["P"]).run()
    assert later.attrs["method"] == "hybrid"
    assert later.attrs["earlier_methods"] == "tau (approximate, tolerance = 0.03)"


@pytest.mark.parametrize("label", LABELS)
def test_auto_takes_the_approximation_of_a_posterior(label):
    model = gd.Model(**GENE.to_dict() | {"parameters": {"k": 1}})
    fitted_by = ensemble(**LABELS[label]).run().attrs
    attrs = {name: fitted_by.get(name) for name in ("method", "tolerance", "continuous")}
    posterior = xr.Dataset(
        {"k": (("chain", "draw"), np.ones((1, 3)))},
        {"chain": [0], "draw": range(3)},
        attrs | {"fit": "{}"},
    )
    assert label in repr(ensemble(model, parameters=posterior))
    assert ensemble(model, parameters=posterior, continuous=[]).method == "direct"


def test_the_mean_field_takes_no_continuous_species():
    with pytest.raises(InputError, match="all species are continuous in the mean field"):
        ensemble(method="mean_field", continuous=["P"])
