"""Data, filters and fits."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import gillespie_dask as gd
from benchmarks.features.rows import (
    DAYS,
    Pair,
    Work,
    add_row,
    daily_cases,
    district,
    new_store,
    row,
    running,
    village,
)
from benchmarks.features.simulating import FEATURES, STEPS

CASES = {"cases": "poisson(rho * infection + 0.1)"}
PRIORS = {"beta": "uniform(0.25, 0.45)", "rho": "uniform(0.2, 0.6)"}


def make_filter(data: Any, particles: int, observations: Any = CASES, **options: Any) -> gd.Filter:
    options = {"particles": particles, "seed": 1, **STEPS} | options
    return gd.Filter(village(observations=observations), data, **options)


def _filtering(*arguments: Any, **options: Any) -> Work:
    return lambda: make_filter(*arguments, **options).run(workers=1, progress=False)


@row(500, "particles", "as many paths")
def likelihood(particles: int) -> Pair:
    filters = make_filter(daily_cases(DAYS), particles)
    return filters.log_likelihood, running(village(), particles, times=[DAYS], **STEPS)


@row(200, "particles", "as many paths")
def exact_likelihood(particles: int) -> Pair:
    filters = make_filter(daily_cases(DAYS), particles, method="auto", dt=None)
    return filters.log_likelihood, running(village(), particles, times=[DAYS])


@row(500, "particles", "its likelihood")
def bands_and_verdict(particles: int) -> Pair:
    data = daily_cases(DAYS)
    return _filtering(data, particles), make_filter(data, particles).log_likelihood


@row(100, "days", "its likelihood")
def long_data(days: int) -> Pair:
    data = daily_cases(days)
    return _filtering(data, 100), make_filter(data, 100).log_likelihood


@row(20, "points", "as many likelihoods")
def surface(points: int) -> Pair:
    data, values = daily_cases(DAYS), np.linspace(0.3, 0.4, points)
    swept = _filtering(data, 100, sweep={"beta": values})
    single = make_filter(data, 100)
    return (
        lambda: swept().gillespie.summary(),
        lambda: [single.log_likelihood(beta=value) for value in values],
    )


def _awkward_data(name: str, days: int) -> Pair:
    data = daily_cases(days)
    weekly = {"deaths": {"law": "poisson(0.05 * recovery + 0.1)", "over": 7}}
    totals = data.assign(cases=data["cases"].cumsum())
    censored = data["cases"].astype(str).where(data["cases"] >= 9, "<9")
    source, observations, options = {
        "overlapping_intervals": (data.assign(deaths=[None] * 7 + [9] * (days - 7)), weekly, {}),
        "gaps": (data[data["time"] % 7 < 5], {}, {"gaps": "unobserved"}),
        "running_totals": (totals, {}, {}),
        "limits": (data.assign(cases=censored), {}, {}),
    }[name]

    def filter_it() -> None:
        read = gd.Data(source, cumulative=["cases"]) if name == "running_totals" else source
        _filtering(read, 100, CASES | observations, **options)()

    return filter_it, _filtering(data, 100)


for _name in ("overlapping_intervals", "gaps", "running_totals", "limits"):
    add_row(_name, partial(_awkward_data, _name), 100, "days", "plain daily counts")


@row(500, "particles", "a filter from the start")
def continued_filter(particles: int) -> Pair:
    data = daily_cases(2 * DAYS)
    first = _filtering(data[:DAYS], particles)
    past = first()
    return lambda: _filtering(data[DAYS:], particles, start=past.gillespie.states())(), first


def _filter_with_feature(name: str, particles: int) -> Pair:
    changes, _ = FEATURES[name]
    data = daily_cases(DAYS)
    model = village(observations=CASES, **changes)
    filters = gd.Filter(model, data, particles=particles, seed=1, **STEPS)
    return filters.log_likelihood, make_filter(data, particles).log_likelihood


for _name in ("steps", "cosine", "flow", "noise", "trigger", "bursts", "delay", "drawn_start"):
    add_row(
        f"filter_{_name}", partial(_filter_with_feature, _name), 200, "particles", "a plain one"
    )


@row(200, "particles", "as many paths")
def leaping_likelihood(particles: int) -> Pair:
    filters = make_filter(daily_cases(DAYS), particles, method="tau", dt=None)
    return filters.log_likelihood, running(village(), particles, times=[DAYS], method="tau")


@row(500, "particles", "a run into memory, saved and opened by xarray")
def filter_store(particles: int) -> Pair:
    filters = make_filter(daily_cases(DAYS), particles)

    def by_xarray() -> None:
        filters.run(workers=1).drop_encoding().to_zarr(store := new_store())
        xr.open_zarr(store)

    return lambda: filters.run(new_store(), workers=1), by_xarray


def _of_filter(ask: Callable[[Any], Any], particles: int) -> Pair:
    run = _filtering(daily_cases(DAYS), particles)
    results = run()
    return lambda: ask(results.gillespie), run


for _name, _ask in {
    "filtered": lambda results: results.filtered(),
    "states": lambda results: results.states().load(),
}.items():
    add_row(f"{_name}_of_filter", partial(_of_filter, _ask), 500, "particles", "the filter")


def _fitting(filters: Any, draws: int) -> Work:
    fit = gd.Fit(filters, PRIORS, draws=draws, chains=1, seed=1)
    return lambda: fit.run(workers=1, progress=False)


@row(20, "draws", "20 likelihoods for each draw")
def fit(draws: int) -> Pair:
    filters = make_filter(daily_cases(10), 32)
    many = make_filter(daily_cases(10), 32 * 20 * draws)
    return _fitting(filters, draws), many.log_likelihood


@cache
def _posterior(draws: int) -> tuple[Any, Work]:
    """Return a posterior that several rows share, and the fit that makes it."""
    fit = _fitting(make_filter(daily_cases(10), 32), draws)
    return fit(), fit


def _of_fit(ask: Callable[[Any], Any], draws: int) -> Pair:
    posterior, fit = _posterior(draws)
    return lambda: ask(posterior.gillespie), fit


for _name, _ask in {
    "summary": lambda results: results.summary(),
    "filtered": lambda results: results.filtered(),
    "states": lambda results: results.states().load(),
}.items():
    add_row(f"{_name}_of_fit", partial(_of_fit, _ask), 20, "draws", "the fit")


@row(200, "replicates", "one value for all")
def posterior_as_parameters(replicates: int) -> Pair:
    posterior = _fitting(make_filter(daily_cases(10), 32), 20)()
    model = village(observations=CASES)
    return running(model, replicates, parameters=posterior), running(model, replicates)


@row(2, "sets of data", "one set, as long as all")
def joint_fit(sets: int) -> Pair:
    parts = [make_filter(daily_cases(5), 32) for _ in range(sets)]
    return _fitting(parts, 20), _fitting(make_filter(daily_cases(5 * sets), 32), 20)


def reporting_district(places: int, **changes: Any) -> gd.Model:
    observations = {"cases[place]": "poisson(rho * infection[place] + 0.1)"}
    return district(places, observations=observations, calendar="2024-01-01", **changes)


def published(model: gd.Model, days: int) -> pd.DataFrame:
    dates = pd.date_range("2024-01-02", periods=days).strftime("%Y-%m-%d")
    index = pd.MultiIndex.from_product([dates, model.axes["place"]], names=["date", "place"])
    cases = np.random.default_rng(1).poisson(1.2, len(index))
    return pd.DataFrame({"cases": cases, "status": "final"}, index).reset_index()


def _reading(form: str, places: int) -> Pair:
    model, options = reporting_district(places), {}
    table = published(model, 700 if form == "weeks" else 100)
    if form == "wide":
        table = table.pivot(index="place", columns="date", values="cases").reset_index()
    elif form == "weeks":
        table["date"] = pd.to_datetime(table["date"]).dt.strftime("%G-W%V")
        table = table.drop_duplicates(["date", "place"])
        options = {"time": "date", "period": "iso_week"}
    elif form == "totals":
        table["cases"] = table.groupby("place")["cases"].cumsum()
        options = {"cumulative": ["cases"]}
    table.to_csv(path := f"{form}{places}.csv", index=False)
    one_day = published(model, 1)
    return (
        lambda: gd.Filter(model, gd.Data(path, **options)),
        lambda: (pd.read_csv(path, dtype=str), gd.Filter(model, one_day)),
    )


for _form in ("long", "wide", "weeks", "totals"):
    _against = "pandas' reading, and a filter of one day"
    add_row(f"read_{_form}", partial(_reading, _form), 100, "places of 100 rows", _against)


def _workbook(places: int) -> Pair:
    published(reporting_district(places), 100).to_excel(path := "data.xlsx", index=False)
    return lambda: gd.Data(path), lambda: pd.read_excel(path)


if find_spec("openpyxl"):
    add_row("read_workbook", _workbook, 5, "places of 100 rows", "pandas' reading")


@row(10, "places", "as many paths")
def filter_of_places(places: int) -> Pair:
    model = reporting_district(places)
    data = published(model, 28)
    return (
        lambda: gd.Filter(model, data, particles=100, seed=1, **STEPS).run(workers=1),
        running(model, 100, times=range(29), **STEPS),
    )
