"""The tables that cohorts are shared out from, and the queues of paths that step together."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from ways import run

import gillespie_dask as gd
from gillespie_dask.engines.compiled import queues
from gillespie_dask.engines.compiled.methods.binomial import engine

STEPS = ("compiled", "binomial")
MODEL = {
    "species": {"S": 900, "E": 0, "I": 40, "M": 0},
    "parameters": {"wait": 3},
    "reactions": {
        "infect": "S -> E @ S * I / 900",
        "onset": "E -> I after gamma(shape=2, mean=wait)",
        "leave": "E -> 0 after 2 + lognormal(meanlog=0, sdlog=4)",
        "die": "I -> 0 @ 0.3 * I",
        "report": "I -> I + M @ 0.1 * I after uniform(1, 2)",
        "forget": "M -> 0 after gamma(shape=2, mean=wait, low=0.6, high=4)",
    },
    "events": {
        "faster": {"at": 3.2, "set": {"wait": 1}},
        "clear": {"when": "M > 2", "after": 0.7, "set": {"M": 0}},
    },
    "observations": {"cases": "negative_binomial(mean=onset + 1, size=2)"},
}


@pytest.mark.parametrize(("individuals", "replicates"), [(10, 2000), (400, 200), (200_000, 1)])
@pytest.mark.parametrize(
    ("stay", "law"),
    [
        ("gamma(shape=3, mean=3)", stats.gamma(3)),
        ("2 + weibull(shape=0.7, scale=1)", stats.weibull_min(0.7, loc=2)),
        ("lognormal(meanlog=1, sdlog=2.5)", stats.lognorm(2.5, scale=np.e)),  # outlasts its table
        ("normal(2, 3, low=1.1)", stats.truncnorm(-0.3, np.inf, 2, 3)),
        ("1 + 2 * exponential(mean=2, low=0.5, high=3)", stats.truncexpon(1.25, 2, 4)),
        ("weibull(shape=2, scale=4, high=5)", stats.truncweibull_min(2, 0, 1.25, scale=4)),
        ("normal(-14, 1, low=1)", stats.truncnorm(15, np.inf, -14)),  # too far out for a table
        ("gamma(shape=2, mean=600)", stats.gamma(2, scale=300)),  # most steps move no stage
    ],
)
def test_a_stay_ends_at_the_nearest_step(stay, law, individuals, replicates):
    model = {"species": {"E": individuals}, "reactions": {"onset": f"E -> 0 after {stay}"}}
    ds = run(model, STEPS, times=[0.25], dt=0.25, replicates=replicates)
    due = "onset from E"
    pending = ds.gillespie.states().gillespie.pending()
    times, sizes = (pending.xs(name, level="delayed") for name in (due, f"{due} `how many`"))
    total = individuals * replicates
    edges = np.array([0, 1, 2, 2.25, 3, 4, 6, 8, 256, 256.25, 400, np.inf]) + 0.125
    found = np.histogram(times, edges, weights=sizes)[0]
    found[0] += total - sizes.sum()
    chances = np.diff(np.append(0, law.cdf(edges[1:])))
    error = np.sqrt(total * chances * (1 - chances))
    assert (abs(found - total * chances) <= 4.5 * error + 0.01).all()


def test_both_engines_share_out_alike():
    options = {"times": [2, 4, 6], "dt": 0.5, "replicates": 2}
    compiled, in_numpy = (
        run(MODEL, (name, "binomial"), **options) for name in ("compiled", "numpy")
    )
    np.testing.assert_array_equal(compiled.counts, in_numpy.counts)


def test_lanes_and_queues_that_grow_change_no_number(monkeypatch):
    cases = pd.DataFrame({"time": [2, 4, 6], "cases": [20, 70, 190]})
    options = {"method": "binomial", "dt": 0.5, "seed": 1}

    def results():
        model = gd.Model(**MODEL)
        sweep = {"wait": [2, 3]}
        ds = gd.Ensemble(model, times=[2, 6], replicates=150, sweep=sweep, **options).run(workers=1)
        filters = gd.Filter(model, cases, particles=150, replicates=2, **options).run(workers=1)
        return ds.drop_attrs(), filters.drop_attrs()

    monkeypatch.setattr(queues, "_FIRST_CAPACITY", 1)
    in_lanes = results()
    monkeypatch.undo()
    monkeypatch.setattr(engine, "_LANES_WITH_QUEUES", 1)
    for alone, together in zip(results(), in_lanes, strict=True):
        xr.testing.assert_identical(alone, together)
