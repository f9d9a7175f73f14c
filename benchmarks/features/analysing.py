"""Analyses and plots of results. Each is measured against the run that made the results."""

import io
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import xarray as xr

import gillespie_dask as gd
from benchmarks.features.rows import DAILY, Pair, Work, add_row, district, new_store, village

SETTLED = slice(20, None)
ANALYSES: dict[str, Callable[[Any], Any]] = {
    "summary": lambda results: results.summary(),
    "total": lambda results: results.summary("infection", total=True),
    "distribution": lambda results: results.distribution("I", time=SETTLED, total=True),
    "joint": lambda results: results.joint_distribution("S", "I", time=SETTLED, total=True),
    "autocorrelation": lambda results: results.autocorrelation("I", time=SETTLED, total=True),
    "contrast": lambda results: results.contrast("I"),
    "sensitivity": lambda results: results.sensitivity("I"),
    "extinction": lambda results: results.extinction("I"),
    "exact_passage": lambda results: results.first_passage("I", at_least=28),
    "passage_of_total": lambda results: results.first_passage(
        "I", at_least=1.1 * results.total("I").isel(time=0).mean().compute().item(), total=True
    ),
    "sampled_passage": lambda results: results.first_passage("I", at_least=28, recompute=False),
    "states": lambda results: results.states().load(),
}
PLOTS: dict[str, Callable[[Any], Any]] = {
    "plot": lambda results: results.plot("I", total=True),
    "plot_distribution": lambda results: results.plot_distribution("I", time=30, total=True),
    "plot_joint": lambda results: results.plot_joint_distribution("S", "I", time=30, total=True),
    "plot_extinction": lambda results: results.plot_extinction("I"),
    "plot_mean_field": lambda results: results.plot("I", mean_field=True),
    "plot_contrast": lambda results: results.plot_contrast("I", total=True),
}


def _ensemble(model: gd.Model, replicates: int) -> gd.Ensemble:
    options = {"sweep": {"beta": [0.33, 0.35]}, "record": ["S", "I", "infection"]}
    return gd.Ensemble(model, times=DAILY, replicates=replicates, seed=1, **options)


@cache
def _results(shape: str, size: int) -> tuple[xr.Dataset, Work]:
    """Return results that several rows share, and the run that makes them."""
    ensemble = _ensemble(district(size), 8) if shape == "wide" else _ensemble(village(), size)
    run = partial(ensemble.run, workers=1, progress=False)
    return run(new_store() if shape == "stored" else None), run


def _analysis(name: str, shape: str, size: int) -> Pair:
    results, run = _results(shape, size)
    return lambda: ANALYSES[name](results.gillespie), run


def _plot(name: str, replicates: int) -> Pair:
    from matplotlib.figure import Figure

    results, _ = _results("memory", replicates)

    def by_hand() -> None:
        figure = Figure()
        figure.subplots().plot(results.gillespie["I"].median("replicate").T)
        figure.savefig(io.BytesIO())

    return lambda: PLOTS[name](results.gillespie).savefig(io.BytesIO()), by_hand


for _name in ANALYSES:
    add_row(_name, partial(_analysis, _name, "memory"), 200, "replicates", "the run")
    add_row(f"{_name}_stored", partial(_analysis, _name, "stored"), 200, "replicates", "the run")
    add_row(f"{_name}_wide", partial(_analysis, _name, "wide"), 10, "places", "the run")
for _name in PLOTS if find_spec("matplotlib") else ():
    add_row(_name, partial(_plot, _name), 200, "replicates", "a line in matplotlib")
