"""The mean field, against the same equations written for SciPy by hand."""

from functools import partial
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

import gillespie_dask as gd
from benchmarks.features.rows import DAILY, DAYS, Pair, district, row, village

SCIPY = "SciPy by hand"


def _by_hand(times: Any, beta: Any = lambda _: 0.35, places: int = 1, **options: Any) -> Any:
    """Solve for a village, or for as many copies of it as there are places."""

    def slopes(time: float, state: Any) -> Any:
        susceptible, infected, recovered = state.reshape(3, places)
        infection = beta(time) * susceptible * infected / 2000
        recovery = 0.14 * infected
        waning = 0.028 * recovered
        return np.concatenate([waning - infection, infection - recovery, recovery - waning])

    options = {"method": "LSODA", "rtol": 1e-8, "atol": 1e-10} | options
    start = np.repeat([800.0, 200, 1000], places)
    return solve_ivp(slopes, (0, times[-1]), start, t_eval=times, **options)


@row(10, "points", SCIPY)
def sweep(points: int) -> Pair:
    model, values = village(), np.linspace(0.3, 0.5, points)
    return (
        lambda: gd.mean_field(model, times=DAILY, sweep={"beta": values}),
        lambda: [_by_hand(DAILY, lambda _, value=value: value) for value in values],
    )


@row(365, "days", SCIPY)
def seasons(days: int) -> Pair:
    rate = "beta * (1 + 0.2 * cos(time / 58)) * S * I / 2000"
    model = village(reactions={"infection": f"S -> I @ {rate}"})
    return (
        lambda: gd.mean_field(model, times=range(days + 1)),
        lambda: _by_hand(range(days + 1), lambda time: 0.35 * (1 + 0.2 * np.cos(time / 58))),
    )


@row(DAYS, "days", "SciPy by hand, started anew each day")
def series(days: int) -> Pair:
    values = 0.35 + 0.02 * np.sin(np.arange(days))
    model = village(parameters={"beta": {"steps": dict(enumerate(values))}})
    return (
        lambda: gd.mean_field(model, times=range(days + 1)),
        lambda: [_by_hand([1], lambda _, value=value: value) for value in values],
    )


@row(500, "places", SCIPY)
def places(places: int) -> Pair:
    model = district(places)
    return (
        lambda: gd.mean_field(model, times=DAILY, parameters={"beta": 0.5}),
        lambda: _by_hand(DAILY, lambda _: 0.5, places, method="RK45"),
    )


@row(DAYS, "days", "the mean field without it")
def trigger(days: int) -> Pair:
    alarm = {"when": "I > 300", "set": {"gamma": 0.15}}
    options = {"times": range(days + 1), "parameters": {"beta": 0.5}}
    watched, plain = village(events={"alarm": alarm}), village()
    return lambda: gd.mean_field(watched, **options), lambda: gd.mean_field(plain, **options)


@row(20, "replicates", "the same model with that quantity as a formula in time")
def variable(replicates: int) -> Pair:
    infection = {"infection": "S -> I @ beta * contact * S * I / 2000"}
    relaxing = {"contact": {"initial": 0.5, "rate": "(1 - contact) / 20"}}
    models = [
        village(reactions=infection, variables=relaxing),
        village(reactions=infection, definitions={"contact": "1 - exp(-time / 20) / 2"}),
    ]
    hybrid, exact = (
        gd.Ensemble(model, times=DAILY, replicates=replicates, seed=1) for model in models
    )
    return partial(hybrid.run, workers=1), partial(exact.run, workers=1)


@row(10, "points", "the stages written as species")
def stay(points: int) -> Pair:
    stages = {
        "species": {"J": 0, "K": 0},
        "reactions": {
            "infection": "S -> I @ beta * S * (I + J + K) / 2000",
            "recovery": "I -> J @ 3 * gamma * I",
            "second": "J -> K @ 3 * gamma * J",
            "third": "K -> R @ 3 * gamma * K",
        },
    }
    staying = village(reactions={"recovery": "I -> R after gamma(shape=3, mean=1 / gamma)"})
    solve = partial(gd.mean_field, times=DAILY, sweep={"beta": np.linspace(0.3, 0.5, points)})
    return partial(solve, staying), partial(solve, village(**stages))
