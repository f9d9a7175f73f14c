import pytest
from matplotlib import pyplot

import gillespie_dask as gd
from gillespie_dask.analysis.statistics import summary


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(params=["sorting", "histograms"])
def either_way(request, monkeypatch):
    """Small arrays are sorted, so this also sends them the way that large ones take."""
    if request.param == "histograms":
        monkeypatch.setattr(summary, "SORT_BYTES", 0)


@pytest.fixture(scope="session")
def towns():
    return gd.Model(
        axes={"age": ["child", "adult"], "patch": ["north", "=south", "$x^$"]},
        species={"S[age, patch]": [[20, 15, 10], [30, 25, 5]], "I[age, patch]": 2, "R": 0},
        parameters={"beta": 0.01, "gamma": 0.3},
        definitions={
            "cases": "sum(I[a, p] for a in age for p in patch)",
            "force": "beta * cases",
            "share[age]": "sum(I[age, p] for p in patch) / 61",
        },
        reactions={
            "infection[age, patch]": "S[age, patch] -> I[age, patch] @ mass_action(force)",
            "recovery[age, patch]": "I[age, patch] -> R @ mass_action(gamma)",
        },
    )


@pytest.fixture(scope="session")
def towns_store(towns, tmp_path_factory):
    store = tmp_path_factory.mktemp("analysis") / "towns.zarr"
    gd.Ensemble(
        towns,
        times=range(9),
        replicates=60,
        seed=1,
        sweep={"beta": [0.003, 0.01]},
        record=["S", "I", "R", "infection", "share"],
        peaks=["I", "cases"],
    ).run(store, engine="numpy", shard_size=25)
    return store


@pytest.fixture
def ds(towns_store):
    return gd.open(towns_store)


@pytest.fixture(scope="session")
def birth_death():
    """Runs a branching process from one individual; half of its lines die out."""
    model = gd.Model(
        species={"X": 1}, reactions={"birth": "X -> 2 X @ 2 * X", "death": "X -> 0 @ X"}
    )

    def run(**arguments):
        arguments = {"times": [0, 0.25, 0.5, 1, 2], "replicates": 4000, "seed": 5} | arguments
        return gd.Ensemble(model, **arguments).run(engine="numpy")

    return run
