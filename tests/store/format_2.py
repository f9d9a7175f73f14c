"""The jobs in `format-2/`. Those stores were written once, and are never made again.

Each zip is an unfinished store. The JSON beside it has what the store showed, and what came out
when it was finished.
"""

import json
from pathlib import Path

import pandas as pd
import xarray as xr
from scipy import sparse

import gillespie_dask as gd

FOLDER = Path(__file__).with_name("format-2")

TOWNS = gd.Model(
    calendar="2021-01-01",
    axes={"town": 3},
    species={"S[town]": 20, "E[town]": 0, "I[town]": "4 * (town == 0)"},
    parameters={
        "M[town, town]": sparse.coo_array(([0.5, 0.25], ([0, 1], [1, 2])), shape=(3, 3)),
        "beta": {
            "table": pd.DataFrame({"date": ["2021-01-01", "2021-01-05"], "beta": [0.05, 0.02]}),
            "time": "date",
            "beyond": "hold",
        },
        "gamma": 0.125,
    },
    reactions={
        "infection[town]": "S[town] -> E[town] @ beta * S[town] * I[town]",
        "onset[town]": "E[town] -> I[town] after gamma(shape=2, mean=2)",
        "recovery[town]": "I[town] -> 0 @ gamma * I[town]",
        "move[p in town, q in town]": "I[p] -> I[q] @ M[p, q] * I[p]",
    },
)
SCHOOL = gd.Model(
    species={"S": 30, "I": 3},
    parameters={"beta": 0.5, "gamma": 0.25},
    definitions={"share": "I / 32"},
    reactions={"infection": "S -> I @ beta * S * share", "recovery": "I -> 0 @ gamma * I"},
    events={"closure": {"when": "I >= 6", "set": {"beta": "beta / 2"}}},
    observations={"cases": "poisson(infection + 0.5)"},
)
DATA = pd.DataFrame({"time": [2, 4, 6], "cases": [3, None, 2]})
SWEEP = {"gamma": [0.125, 0.25]}


def continued(replicates):
    start = xr.Dataset.from_dict(json.loads((FOLDER / "start.json").read_text()))
    for name in ("date", "calendar"):
        start[name] = start[name].astype("datetime64[us]")
    return gd.Ensemble(TOWNS, start=start, times=[3, 6], replicates=replicates, seed=1, sweep=SWEEP)


def stopped(replicates, **options):
    """Its store has the end states, which one with a delay has not."""
    options |= {"record": ["I", "share", "closure", "cases"], "stop_when": "I >= 9", "sweep": SWEEP}
    return gd.Ensemble(SCHOOL, times=[3, 6], replicates=replicates, seed=2, **options)


def summary(replicates):
    return stopped(replicates, keep="summary")


def filters(replicates):
    return gd.Filter(SCHOOL, DATA, particles=4, replicates=replicates, seed=3, sweep=SWEEP)


def fit(chains):
    priors = {"beta": "uniform(0.125, 6)", "I": "poisson(4)"}
    return gd.Fit(gd.Filter(SCHOOL, DATA, particles=8, seed=4), priors, draws=20, chains=chains)


JOBS = {
    "continued": continued,
    "stopped": stopped,
    "summary": summary,
    "filter": filters,
    "fit": fit,
}
