"""Maxima, panels, histories, weekly updates and the scores of forecasts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import gillespie_dask as gd
from benchmarks.features.inferring import CASES, PRIORS, make_filter, published, reporting_district
from benchmarks.features.rows import DAYS, Pair, add_row, daily_cases, row, running, village
from benchmarks.features.simulating import STEPS

BOUNDS = {"beta": (0.25, 0.45), "rho": (0.2, 0.6)}
HERE = {"workers": 1, "progress": False}
_PASSES = 50  # as iterated filtering is usually given


@row(10, "days", f"{_PASSES} likelihoods for each start")
def maximize(days: int) -> Pair:
    filters = make_filter(daily_cases(days), 200)
    search = gd.Maximize(filters, BOUNDS, starts=2, seed=1)
    return (
        lambda: search.run(**HERE),
        lambda: [filters.log_likelihood(replicate=number) for number in range(2 * _PASSES)],
    )


def _of_places(places: int, **options: Any) -> gd.Filter:
    model = reporting_district(places)
    return gd.Filter(model, published(model, 28), particles=100, seed=1, **STEPS, **options)


@row(10, "places", "as many paths")
def units(places: int) -> Pair:
    paths = running(reporting_district(places), 100, times=[28], **STEPS)
    return _of_places(places).log_likelihood, paths


@row(10, "places", "as many paths")
def blocks(places: int) -> Pair:
    rate = f"beta * S[place] * (I[place] + sum(I) / {places}) / 400"
    reactions = {"infection[place]": f"S[place] -> I[place] @ {rate}"}
    model = reporting_district(places, reactions=reactions)
    options = {"particles": 100, "seed": 1, "blocks": "place", **STEPS}
    filters = gd.Filter(model, published(model, 28), **options)
    return filters.log_likelihood, running(model, 100, times=[28], **STEPS)


def _history(ask: Callable[[Any], Any], filter_count: int, days: int) -> Pair:
    run = partial(make_filter(daily_cases(days), 200, replicates=filter_count).run, **HERE)
    results = make_filter(daily_cases(days), 200).run(**HERE)
    return lambda: ask(results.gillespie), run


for _name, (_ask, _count) in {
    "predicted": (lambda results: results.predicted(["I", "cases"]), 1),
    "smoothed": (lambda results: results.smoothed("I", filters=4), 4),
    "paths": (lambda results: results.paths("I", replicates=4), 4),
}.items():
    add_row(_name, partial(_history, _ask, _count), DAYS, "days", "running as many filters")


@row(20, "draws", "a fresh fit")
def update(draws: int) -> Pair:
    data = daily_cases(11)
    fit = partial(gd.Fit, priors=PRIORS, draws=draws, chains=1, seed=1)
    earlier = fit(make_filter(data[:10], 32)).run(**HERE)
    filters = make_filter(data, 32)
    return lambda: fit(filters, start=earlier).run(**HERE), lambda: fit(filters).run(**HERE)


def _forecast(ask: Callable[[Any], Any], replicates: int) -> Pair:
    model = village(observations=CASES, calendar="2024-01-06")
    run = running(model, replicates, times=range(7, DAYS, 7), record=["cases"])
    results = run()
    return lambda: ask(results.gillespie), run


_WEEKS = pd.DataFrame({"time": range(7, DAYS, 7), "cases": np.full(DAYS // 7, 77)})
_TASK = {"reference_date": "2024-01-13", "target": "wk inc flu hosp", "location": "06"}
for _name, _ask in {
    "score": lambda results: results.score("cases", _WEEKS),
    "to_hubverse": lambda results: results.to_hubverse("cases", **_TASK),
}.items():
    add_row(_name, partial(_forecast, _ask), 200, "replicates", "the forecast")
