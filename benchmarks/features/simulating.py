"""A small model with one feature, against the same model without it."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import gillespie_dask as gd
from benchmarks.features.rows import DAILY, DAYS, Pair, add_row, new_store, row, running, village

STEPS = {"method": "binomial", "dt": 0.25}
LEAPS = {"method": "tau"}
_WIGGLE = 0.35 + 0.02 * np.sin(np.arange(DAYS + 1))
_SERIES = {"table": pd.DataFrame({"day": DAILY, "beta": _WIGGLE}), "time": "day"}


def _infection(factor: str) -> dict[str, Any]:
    return {"reactions": {"infection": f"S -> I @ {factor} * beta * S * I / 2000"}}


# Each feature's changes to the model, and its keywords for the ensemble.
FEATURES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "firings": ({}, {"record": ["I", "infection", "recovery"]}),
    "definition": ({"definitions": {"share": "I / (S + I + R)"}}, {"record": ["share"]}),
    "recorded_parameter": ({"parameters": {"beta": _SERIES}}, {"record": ["I", "beta"]}),
    "reports": (
        {"observations": {"cases": "negative_binomial(mean=rho * infection, size=9)"}},
        {"record": ["cases"]},
    ),
    "reports_over": (
        {"observations": {"cases": {"law": "poisson(rho * infection)", "over": 7}}},
        {"record": ["cases"], "times": DAILY[7:]},
    ),
    "peak": ({}, {"peaks": ["I"]}),
    "stop": ({}, {"stop_when": "I > 900"}),
    "max_events": ({}, {"max_events": 10**6}),
    "invariant": ({"invariants": ["S + I + R == 2000"]}, {}),
    "steps": ({"parameters": {"beta": _SERIES}}, {}),
    "linear_table": ({"parameters": {"beta": _SERIES | {"between": "linear"}}}, {}),
    "cosine": (_infection("(1 + 0.2 * cos(time / 3))"), {}),
    "weekends": (_infection("(0.8 if time % 7 >= 5 else 1.08)"), {}),
    "power": (_infection("(I / 200) ^ -0.03"), {}),
    "flow": ({"reactions": {"dose": "S -> R @ 2 * (S > 0)"}}, {}),
    "capacity": ({"reactions": {"recovery": "I -> R @ gamma * min(I, 210)"}}, {}),
    "stop_in_time": ({}, {"stop_when": "I > 900 and time > 30"}),
    "timed_event": ({"events": {"dose": {"every": 1, "set": {"S": "S - 1", "R": "R + 1"}}}}, {}),
    "trigger": ({"events": {"alarm": {"when": "I > 215", "set": {"beta": 0.34}}}}, {}),
    "noise": ({"events": {"day": {"every": 1, "set": {"beta": "gamma(shape=50, mean=0.35)"}}}}, {}),
    "delayed_event": (
        {"events": {"alarm": {"when": "I > 215", "after": 2, "set": {"beta": 0.34}}}},
        {},
    ),
    "bursts": ({"reactions": {"visitors": "0 -> geometric(mean=2) R @ 2"}}, {}),
    "delay": ({"reactions": {"waning": "R -> S @ omega * R after 2"}}, {}),
    "drawn_start": ({"species": {"I": "poisson(200)"}}, {}),
    "dates": ({"calendar": "2024-01-01"}, {"times": pd.date_range("2024-01-01", periods=DAYS + 1)}),
    "summary": ({}, {"keep": "summary"}),
}


def _with_feature(name: str, method: dict[str, Any], replicates: int) -> Pair:
    changes, options = FEATURES[name]
    feature = running(village(**changes), replicates, **options, **method)
    return feature, running(village(), replicates, **method)


for _name in FEATURES:
    add_row(_name, partial(_with_feature, _name, {}), 200, "replicates", "a plain model")
    add_row(
        f"{_name}_in_steps", partial(_with_feature, _name, STEPS), 200, "replicates", "the same"
    )


for _name in ("reports", "peak", "stop", "steps", "cosine", "flow", "trigger", "delay"):
    _prepare = partial(_with_feature, _name, LEAPS)
    add_row(f"{_name}_in_leaps", _prepare, 100, "replicates", "the same")


def _stays(law: str, method: dict[str, Any], replicates: int) -> Pair:
    """Return a village whose recovery is a stay, and one in which it has three stages."""
    staying = village(reactions={"recovery": f"I -> R after {law}"})
    staged = village(
        species={"I2": 0, "I3": 0},
        reactions={
            "infection": "S -> I @ beta * S * (I + I2 + I3) / 2000",
            "progress": "I -> I2 @ 3 * gamma * I",
            "decline": "I2 -> I3 @ 3 * gamma * I2",
            "recovery": "I3 -> R @ 3 * gamma * I3",
        },
    )
    return running(staying, replicates, **method), running(staged, replicates, **method)


for _name, _law in {
    "gamma": "gamma(shape=3, mean=7)",
    "lognormal": "lognormal(meanlog=1.8, sdlog=0.5)",
}.items():
    for _suffix, _method in {"": {}, "_in_steps": STEPS}.items():
        _prepare = partial(_stays, _law, _method)
        add_row(f"{_name}_stay{_suffix}", _prepare, 100, "replicates", "a chain of stages")


@row(200, "replicates", "the direct method")
def rejection(replicates: int) -> Pair:
    return running(village(), replicates, method="rejection"), running(village(), replicates)


@row(200, "replicates", "the direct method")
def leaps(replicates: int) -> Pair:
    return running(village(), replicates, method="tau"), running(village(), replicates)


@row(200, "points", "as many replicates")
def sweep(points: int) -> Pair:
    values = {"beta": np.linspace(0.3, 0.4, points // 10), "gamma": np.linspace(0.13, 0.15, 10)}
    return running(village(), 1, sweep=values), running(village(), points)


@row(100, "scenarios", "a sweep of numbers")
def scenarios(count: int) -> Pair:
    values = np.linspace(0.3, 0.4, count)
    named = {f"s{n}": {"steps": {0: 0.35, 30: value}} for n, value in enumerate(values)}
    return running(village(), 2, sweep={"beta": named}), running(
        village(), 2, sweep={"beta": values}
    )


@row(5000, "output times", "as many samples, of more replicates")
def many_times(count: int) -> Pair:
    dense = running(village(), 16, times=np.linspace(0, DAYS, count))
    return dense, running(village(), 16 * count // 100, times=np.linspace(0, DAYS / 1000, 100))


@row(200, "replicates", "one value for all")
def draws(replicates: int) -> Pair:
    values = {"beta": np.linspace(0.3, 0.4, replicates)}
    return running(village(), replicates, parameters=values), running(village(), replicates)


@row(200, "replicates", "one series for all")
def series_by_replicate(replicates: int) -> Pair:
    series = xr.DataArray(_WIGGLE, {"time": DAILY})
    factors = xr.DataArray(np.linspace(0.9, 1.1, replicates), dims="replicate")
    varied = running(village(), replicates, parameters={"beta": factors * series})
    return varied, running(village(), replicates, parameters={"beta": series})


@row(200, "replicates", "one seed for all")
def seed_by_replicate(replicates: int) -> Pair:
    seeds = np.random.SeedSequence(1).spawn(replicates)
    return running(village(), replicates, seed=seeds), running(village(), replicates)


@row(200, "replicates", "a run from the start")
def continued(replicates: int) -> Pair:
    past = running(village(), replicates)()
    later = {"times": range(DAYS, 2 * DAYS + 1)}

    def go_on() -> None:
        running(village(), None, start=past.gillespie.states(), **later)()

    return go_on, running(village(), replicates)


@row(200, "replicates", "its two runs")
def compare(replicates: int) -> Pair:
    model = village()
    exact, stepped = running(model, replicates), running(model, replicates, **STEPS)
    options = {"times": DAILY, "replicates": replicates, "seed": 1, "workers": 1, **STEPS}
    return lambda: gd.compare(model, **options), lambda: (exact(), stepped())


@row(600, "days", "an ensemble of that one path")
def single_path(days: int) -> Pair:
    model = village()
    return lambda: gd.simulate(model, t_end=days, seed=1).events, running(model, 1, times=[days])


@row(600, "days", "making that path")
def samples_of_a_path(days: int) -> Pair:
    simulate = partial(gd.simulate, village(), t_end=days, seed=1)
    path = simulate()
    return lambda: (path.sample(range(days)), path.changes), simulate


@row(600, "days", "the path without them")
def values_along_a_path(days: int) -> Pair:
    model = village(definitions={"share": "I / (S + I + R)"})
    return (
        lambda: gd.simulate(model, t_end=days, seed=1, record=["I", "share", "beta"]).events,
        lambda: gd.simulate(model, t_end=days, seed=1).events,
    )


def _long_input(name: str, days: int) -> Pair:
    table = pd.DataFrame({"day": range(days + 1), "beta": np.resize(_WIGGLE, days + 1)})
    changes = {
        "series": {"parameters": {"beta": {"table": table, "time": "day"}}},
        "steps": {"parameters": {"beta": {"steps": table["beta"].to_dict()}}},
        "event_times": {"events": {"visit": {"at": list(range(days)), "set": {"I": "I + 0"}}}},
    }[name]
    return (
        lambda: running(village(**changes), 16, times=[days])(),
        lambda: running(village(), 16, times=[days])(),
    )


for _name in ("series", "steps", "event_times"):
    add_row(f"long_{_name}", partial(_long_input, _name), 500, "days", "a plain model")


@row(100, "replicates", "the same model in expressions, by that engine")
def callables(replicates: int) -> Pair:
    recovery = ("I -> R", lambda state: 0.14 * state[1])
    ensembles = [
        gd.Ensemble(model, times=range(5), replicates=replicates, seed=1)
        for model in (village(reactions={"recovery": recovery}), village())
    ]
    return tuple(partial(ensemble.run, workers=1, engine="numpy") for ensemble in ensembles)


def _stored(replicates: int) -> tuple[gd.Ensemble, str]:
    ensemble = gd.Ensemble(village(), times=DAILY, replicates=replicates, seed=1)
    store = new_store()
    ensemble.run(store, workers=1)
    return ensemble, store


@row(1000, "replicates", "a run into memory")
def store(replicates: int) -> Pair:
    ensemble, _ = _stored(replicates)
    return lambda: ensemble.run(new_store(), workers=1), running(village(), replicates)


@row(1000, "replicates", "a new store of as many")
def extend(replicates: int) -> Pair:
    ensemble = partial(gd.Ensemble, village(), times=DAILY, seed=1)

    def fill_and_double() -> None:
        store = new_store()
        ensemble(replicates=replicates // 2).run(store, workers=1)
        ensemble(replicates=replicates).run(store, workers=1)

    return fill_and_double, lambda: ensemble(replicates=replicates).run(new_store(), workers=1)


@row(1000, "replicates", "a store of the replicates")
def summary_store(replicates: int) -> Pair:
    ensemble = partial(gd.Ensemble, village(), times=DAILY, replicates=replicates, seed=1)
    return (
        lambda: ensemble(keep="summary").run(new_store(), workers=1).gillespie.summary(),
        lambda: ensemble().run(new_store(), workers=1).gillespie.summary(),
    )


@row(1000, "replicates", "this thread")
def cluster(replicates: int) -> Pair:
    """The worker is a thread of this process, so that its time is counted."""
    from distributed import Client, LocalCluster

    def on_cluster() -> None:
        addresses = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
        sizes = {"n_workers": 1, "threads_per_worker": 1, "processes": False}
        with LocalCluster(**sizes, **addresses) as cluster, Client(cluster) as client:
            ensemble.run(client=client, progress=False)

    ensemble = gd.Ensemble(village(), times=DAILY, replicates=replicates, seed=1)
    return on_cluster, running(village(), replicates)


@row(1000, "replicates", "xarray's own opening")
def open_store(replicates: int) -> Pair:
    _, path = _stored(replicates)
    return lambda: gd.open(path).load(), lambda: xr.open_zarr(path, consolidated=False).load()


@row(1000, "replicates", "loading the store")
def verify(replicates: int) -> Pair:
    _, path = _stored(replicates)
    return lambda: gd.verify(path, workers=1), lambda: gd.open(path).load()


@row(1000, "replicates", "opening the store")
def resume_status_and_replay(replicates: int) -> Pair:
    _, path = _stored(replicates)
    return (
        lambda: (gd.resume(path, workers=1), gd.status(path), gd.replay(path, replicate=7)),
        lambda: [gd.open(path) for _ in range(3)],
    )
