"""A stopped ensemble against the same paths run to the horizon."""

import numpy as np
import pytest
import xarray as xr

import gillespie_dask as gd

SEIR = {
    "species": {"S": 20, "E": 1, "I": 1, "R": 0},
    "parameters": {"beta": 1.5},
    "definitions": {"infected": "E + I", "force": "beta * I / (S + infected + R)"},
    "reactions": {
        "infection": "S -> E @ force * S",
        "onset": "E -> I @ E",
        "recovery": "I -> R @ I",
    },
}
WANING = {"reactions": SEIR["reactions"] | {"waning": "R -> S @ R / 10"}}
IMPORTS = {"events": {"arrival": {"at": [9], "set": {"E": "E + 1"}}}}


def run(stop_when=None, changes=None, store=None, **options):
    options = {"times": range(0, 13, 2), "replicates": 60, "seed": 1} | options
    model = gd.Model(**SEIR | (changes or {}))
    return gd.Ensemble(model, stop_when=stop_when, **options).run(store, engine="numpy")


@pytest.fixture(scope="module")
def whole():
    return run(peaks=["I"])


@pytest.mark.parametrize(
    "condition",
    ["E + I == 0", "0 == I + E", "E == 0 and I < 1", "infected <= 0", "not (E + I > 0)"],
)
def test_a_stop_at_extinction_is_absorption(whole, condition):
    results, times = run(condition, record=["I"]).gillespie, [0.7, 3.3, 12]
    expected = whole.gillespie.extinction(times=times)
    assert 0 < expected["probability"][0] < expected["probability"][-1] < 1
    xr.testing.assert_equal(results.extinction(times=times), expected)


def saved_without_the_record(ds, tmp_path):
    """Return a copy such as 0.2.0 saved, which does not lead back to its run."""
    ds.drop_vars("absorbed_at").to_netcdf(tmp_path / "copy.nc")
    return xr.load_dataset(tmp_path / "copy.nc")


CAPPED = {"reactions": SEIR["reactions"] | {"recovery": "I -> R @ min(I, 2)"}}


@pytest.mark.parametrize("keep", ["replicates", "summary"])
@pytest.mark.parametrize(
    ("condition", "changes"),
    [
        ("E + I == 0", CAPPED),
        ("E + I == 0", WANING),
        ("E + I == 0", IMPORTS),
        ("I == 0", None),
        ("E + I == 0 and time > 5", None),
        ("E + I == 0 or I >= 4", None),
    ],
)
def test_each_stopped_path_is_absorbed_or_censored(condition, changes, keep):
    whole = run(None, changes)
    stopped = run(condition, changes)
    is_absorbed = (whole.termination == 1) & (whole.end_time <= stopped.end_time)
    passed = is_absorbed & (whole.end_time <= whole.time)
    censored = ~is_absorbed & (stopped.termination == 3) & (stopped.end_time < whole.time)
    assert (passed | censored).any()

    ds = run(condition, changes, keep=keep)
    result = ds.gillespie.extinction(recompute=False)
    np.testing.assert_array_equal(result["passed"], passed.sum("replicate"))
    np.testing.assert_array_equal(result["censored"], censored.sum("replicate"))
    without_record = ds.drop_vars(["absorbed_at", "absorption_fates"], errors="ignore")
    xr.testing.assert_equal(without_record.gillespie.extinction(), result)


@pytest.mark.parametrize("condition", ["E + I == 0", "E == 0 and I < 1", "I >= 4"])
def test_a_copy_without_the_record_goes_by_the_form_of_the_rates(condition, tmp_path):
    ds = run(condition, CAPPED)
    result = saved_without_the_record(ds, tmp_path).gillespie.extinction()
    xr.testing.assert_equal(result, ds.gillespie.extinction())


@pytest.mark.parametrize(
    ("condition", "changes"),
    [("E + I == 0", WANING), ("E + I == 0 and time > 5", None), ("E + I == 0 or I >= 4", None)],
)
def test_absorption_that_such_a_copy_cannot_show_is_refused(condition, changes, tmp_path):
    with pytest.raises(gd.Error, match=r"first_passage\(\) gives"):
        saved_without_the_record(run(condition, changes), tmp_path).gillespie.extinction()


def test_a_stop_counts_for_what_it_implies(whole):
    xr.testing.assert_equal(
        run("E + I == 0").gillespie.extinction("I"), whole.gillespie.extinction("I")
    )
    ds = run("I >= 4")
    seen = np.logical_or.accumulate(ds.counts.sel(species="I").values >= 3, 1)
    stopped = (ds.termination.values == 3)[:, None] & (
        ds.end_time.values[:, None] <= ds.time.values
    )
    result = ds.gillespie.first_passage("I", at_least=3, recompute=False)
    np.testing.assert_allclose(result["probability"], (seen | stopped).mean(0))
    assert (stopped & ~seen).any()
    for unrelated in ({"at_least": 5}, {"at_most": -1}):
        censored = ds.gillespie.first_passage("I", **unrelated)["censored"]
        np.testing.assert_array_equal(censored, stopped.sum(0))


@pytest.mark.parametrize("dim", ["run", "replicate"])
@pytest.mark.parametrize("conditions", [("I >= 3", "I >= 5"), (None, "I >= 3")])
def test_one_stop_is_not_applied_to_the_paths_of_another(dim, conditions):
    parts = [run(condition, seed=seed) for seed, condition in enumerate(conditions)]
    results = xr.concat(parts, dim, data_vars="all").gillespie
    with pytest.raises(gd.Error, match="differ in stop_when"):
        results.first_passage("I", at_least=3)
    own = results.first_passage()
    assert own["passed"].sel(time=12).sum() == sum((ds.termination == 3).sum() for ds in parts)
    assert "I >=" not in own.attrs["event"]


def test_paths_without_the_stop_are_followed_on_the_grid():
    parts = [run("I >= 3"), run()]
    result = xr.concat(parts, "run", data_vars="all").gillespie.first_passage("I", at_least=3)
    alone = [ds.gillespie.first_passage("I", at_least=3, recompute=False)["passed"] for ds in parts]
    np.testing.assert_array_equal(result["passed"], alone)
    assert result["bound"] == "lower"


def test_a_shared_stop_survives_a_concat_a_mask_and_a_save(tmp_path):
    other = run("E+I==0", {"parameters": {"beta": 0.5}}, seed=2, replicates=20)
    parts = [run("E + I == 0", store=tmp_path / "s"), other]
    ds = xr.concat(parts, "run", data_vars="all", join="outer")
    ds.where(ds.replicate > 4).to_netcdf(tmp_path / "both.nc")
    results = xr.load_dataset(tmp_path / "both.nc").gillespie
    for names in (None, ["E", "I"]):
        for place, part in enumerate(parts):
            expected = (part.termination[5:] == 3).mean().compute()
            assert results.extinction(names)["probability"][place, -1] == expected


def test_absorption_in_one_model_is_not_assumed_of_another():
    ds = xr.concat([run("E + I == 0"), run("E + I == 0", WANING)], "run", data_vars="all")
    passed = ds.gillespie.extinction()["passed"].sel(time=12)
    assert passed.values.tolist() == [(ds.termination[0] == 3).sum(), 0]
    with pytest.raises(gd.Error, match="does not show"):
        ds.drop_vars("absorbed_at").gillespie.extinction()
    xr.testing.assert_equal(ds.gillespie.extinction(["E", "I"]), ds.gillespie.first_passage())


def test_plain_xarray_cannot_vouch_for_a_stop(tmp_path):
    ds = run("I >= 3", store=tmp_path)
    results = xr.open_zarr(tmp_path).gillespie
    xr.testing.assert_equal(results.first_passage(), ds.gillespie.first_passage())
    with pytest.raises(gd.Error, match=r"gd\.open"):
        results.first_passage("I", at_least=3)


@pytest.mark.parametrize(("stop", "implies"), [("sum(I) <= 2", True), ("sum(I) + d <= 2", False)])
def test_a_stop_on_a_total_bears_on_each_node_unless_a_term_may_be_negative(stop, implies):
    model = gd.Model(
        axes={"node": 3},
        species={"I[node]": 5},
        definitions={"d": "-I[0] / 100"},
        reactions={"recover[node]": "I[node] -> 0 @ I[node]"},
    )
    ds = gd.Ensemble(model, times=[0, 99], replicates=4, seed=1, stop_when=stop).run(engine="numpy")
    result = ds.gillespie.first_passage("I", at_most=2, recompute=False).sel(time=99)
    assert result["passed" if implies else "censored"].values.tolist() == [4, 4, 4]
