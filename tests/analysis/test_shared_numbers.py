"""Which paths share their random numbers: paired points must, and replicates must not."""

import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

pytestmark = pytest.mark.filterwarnings("error:The spread of the")

MODEL = gd.Model(
    axes={"site": 2},
    species={"X[site]": 0},
    parameters={"k": 50, "loss": 1},
    reactions={"make[site]": "0 -> X[site] @ k", "lose[site]": "X[site] -> 0 @ loss * X[site]"},
    observations={"seen": "poisson(1 + sum(X))"},
)
SWEEP = {"k": [50, 51]}


def run(store=None, **options):
    options = {"times": [0, 1], "replicates": 40, "seed": 1} | options
    return gd.Ensemble(MODEL, **options).run(store, workers=1)


def side_by_side(first, second):
    runs = [run(parameters={"k": 50}, **first), run(parameters={"k": 51}, **second)]
    return xr.concat(runs, "k", data_vars="all").assign_coords(SWEEP)


def continued(states):
    return run(start=states, times=[2], replicates=None)


def filtered():
    data = xr.Dataset({"seen": ("time", [60])}, {"time": [1]}).to_dataframe().reset_index()
    return gd.Filter(MODEL, data, particles=200, sweep=SWEEP, seed=1).run(engine="numpy")


UNPAIRED = {
    "rejection": (lambda: run(sweep=SWEEP, method="rejection"), "method='direct'"),
    "pooled with rejection": (
        lambda: xr.concat(
            [run(sweep=SWEEP), run(sweep=SWEEP, method="rejection", seed=2)], "replicate"
        ),
        "method='direct'",
    ),
    "two seeds": (lambda: side_by_side({}, {"seed": 2}), "one seed"),
    "two methods": (lambda: side_by_side({}, {"method": "nodes"}), "their method"),
    "two steps": (
        lambda: side_by_side(*({"method": "binomial", "dt": dt} for dt in (0.5, 0.25))),
        "its step",
    ),
    "states of rejection": (
        lambda: continued(run(sweep=SWEEP, method="rejection").gillespie.states()),
        "the states",
    ),
    "states of two seeds": (
        lambda: continued(
            xr.concat([run(sweep={"k": [k]}, seed=k).gillespie.states() for k in SWEEP["k"]], "k")
        ),
        "the states",
    ),
    "states of filters": (lambda: continued(filtered().gillespie.states()), "the states"),
}
PAIRED = {
    "direct": lambda: run(sweep=SWEEP),
    "nodes": lambda: run(sweep=SWEEP, method="nodes"),
    "binomial": lambda: run(sweep=SWEEP, method="binomial", dt=0.5),
    "one seed": lambda: side_by_side({}, {}),
    "masked": lambda: side_by_side({}, {"replicates": 40}).where(lambda ds: ds.event_count % 5 > 0),
    "pooled seeds": lambda: xr.concat([run(sweep=SWEEP, seed=n) for n in (1, 2)], "replicate"),
    "states": lambda: continued(run(sweep=SWEEP).gillespie.states()),
}


@pytest.mark.parametrize("case", UNPAIRED)
def test_unpaired_points_give_a_mean_and_no_spread(case):
    make, remedy = UNPAIRED[case]
    results = make().gillespie
    differences = results.total("X").isel(time=-1).diff("k").squeeze().to_numpy()
    for analyse in (results.contrast, results.sensitivity):
        with pytest.warns(UserWarning, match=remedy):
            found = analyse("X", total=True)
        assert remedy in found.attrs["unpaired"]
        assert found[["quantiles", "std", "min", "max"]].to_dataarray().isnull().all()
        last = found.isel(time=-1, k=-1)
        assert last["mean"] == pytest.approx(differences.mean())
        assert last["sem"] == pytest.approx(differences.std(ddof=1) / len(differences) ** 0.5)


@pytest.mark.parametrize("case", PAIRED)
def test_paired_points_give_a_spread_below_that_of_separate_runs(case):
    results = PAIRED[case]().gillespie
    found = results.contrast("X", total=True).isel(time=-1, k=-1)
    assert found["quantiles"].notnull().all()
    assert found["std"] < 2**0.5 * results.summary("X", total=True)["std"].isel(time=-1, k=-1)


@pytest.mark.slow
def test_only_binomial_steps_pair_a_chain_of_patches(tmp_path):
    spread = "S[p] -> I[p] @ k * S[p] * (I[p] + (I[p - 1] / 10 if p > 0 else 0)) / 100"
    chain = gd.Model(
        axes={"patch": 60},
        species={"S[patch]": 100, "I[patch]": "5 * (patch == 0)"},
        parameters={"k": 0.3},
        reactions={"spread[p in patch]": spread, "recover[patch]": "I[patch] -> 0 @ I[patch] / 10"},
    )
    options = {"times": [2], "replicates": 3, "sweep": {"k": [0.3, 0.297]}, "seed": 1}
    exact = gd.Ensemble(chain, method="direct", **options).run(tmp_path, engine="numpy")
    with pytest.warns(UserWarning, match="loosely coupled. .*method='binomial'"):
        assert exact.gillespie.contrast("S", total="patch")["quantiles"].isnull().all()
    assert "paired_by" not in exact.gillespie.states()
    stepped = gd.Ensemble(chain, method="binomial", dt=1, **options).run(engine="numpy")
    assert stepped.gillespie.contrast("S", total="patch")["quantiles"].notnull().all()


def test_the_elements_of_one_path_are_paired_under_any_method():
    results = run(method="rejection").gillespie
    assert results.contrast(results["X"], along="site")["quantiles"].notnull().all()


def test_figures_and_commands_say_how_to_pair(tmp_path):
    results = run(tmp_path, sweep=SWEEP, method="rejection").gillespie
    figure = results.plot_contrast("X", total=True)
    assert "method='direct'" in figure.get_supxlabel()
    assert len(figure.axes[0].collections) == 1  # the interval of the mean
    said = CliRunner().invoke(main, ["summary", str(tmp_path), "X", "--kind", "contrast"]).output
    assert "--method direct" in said
    assert "sem" in said
    assert "q50" not in said
    with pytest.warns(UserWarning, match="rejection"):
        xr.open_zarr(tmp_path).gillespie.contrast("X")


REPEATED = {
    "copies": lambda: xr.concat([run()] * 4, "replicate"),
    "selected twice": lambda: run().sel(replicate=[*range(40), 7]),
    "overlapping": lambda: xr.concat([run(), run(replicates=range(30, 60))], "replicate"),
    "among other seeds": lambda: xr.concat([run(seed=n) for n in (1, 2, 1)], "replicate"),
}


@pytest.mark.parametrize("case", REPEATED)
def test_replicates_that_stand_twice_are_refused(case):
    ds = REPEATED[case]()
    unmarked = ds.drop_vars("seed_checksum")
    for ask in (
        ds.gillespie.summary,
        ds.gillespie.extinction,
        ds.gillespie.plot,
        lambda: ds.gillespie.distribution("X"),
        lambda: ds.gillespie.joint_distribution("X", "X"),
        lambda: ds.gillespie.autocorrelation("X"),
        lambda: ds.gillespie.contrast("X"),
        lambda: ds.gillespie.first_passage("X", at_least=3),
        lambda: ds.gillespie.summary(ds.gillespie["X"]),
        lambda: run().gillespie.summary(ds.gillespie["X"]),
        unmarked.gillespie.summary,
    ):
        with pytest.raises(gd.Error, match="stands twice"):
            ask()
    assert ds.drop_duplicates("replicate").gillespie.summary()["replicates"].max() <= 60
    assert ds.drop_vars("replicate").gillespie.summary()["replicates"].max() > 40


def test_one_seed_is_refused_whatever_else_differs():
    ds = xr.concat([run(), run(parameters={"k": 51})], "replicate")
    with pytest.raises(gd.Error, match="replicate 0 stands twice with the same seed"):
        ds.gillespie.summary()


@pytest.mark.parametrize("other", [{"seed": 2}, {"replicates": range(40, 80)}])
def test_other_seeds_or_ids_are_pooled(other):
    ds = xr.concat([run(), run(**other)], "replicate")
    values = ds.gillespie.total("X").sel(time=1)
    for results in (ds.gillespie, ds.drop_vars("seed_checksum").gillespie):
        found = results.summary("X", total=True, time=1)
        assert found["sem"] == pytest.approx(values.std(ddof=1).item() / 80**0.5)
    assert run().gillespie.summary(values)["replicates"] == 80
    assert run().gillespie.summary(0 * values)["replicates"] == 80


def test_summaries_and_filters_are_not_pooled_with_themselves():
    summary = run(keep="summary")
    with pytest.raises(gd.Error, match="summaries cannot be pooled"):
        xr.concat([summary] * 2, "replicate", data_vars="all").gillespie.summary()
    with pytest.raises(gd.Error, match="stands twice"):
        xr.concat([filtered()] * 2, "replicate", data_vars="minimal").gillespie.summary()
