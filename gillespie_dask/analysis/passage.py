"""The probability that something has happened by each time, from replicates that may be cut short.

A replicate that is cut short first is censored. Whether it would have passed is unknown, and a
limit such as `max_events` does not strike at random. So the interval assumes nothing: its lower
end takes every censored replicate as never passing, and its upper end as passing at once.
"""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gillespie_dask.analysis.blocks import tally
from gillespie_dask.analysis.names import Catalogue, Quantity
from gillespie_dask.analysis.selection import (
    Names,
    Total,
    find,
    make_room,
    replicates_by_source,
    replicates_of,
    time_places,
    values_of,
)
from gillespie_dask.engines.contract import ABSORBED, STOPPED, TRUNCATED, Floats, Ints
from gillespie_dask.ensemble.arguments import check_times, finite
from gillespie_dask.errors import InputError, ModelError
from gillespie_dask.model.binding import Binder
from gillespie_dask.model.expression import Call, Expr, Name, Number

_OWN_NAMES = ("probability", "lower", "upper", "passed", "censored", "replicates")


class Threshold(NamedTuple):
    level: float
    rising: bool  # passed at or above the level; else at or below it


def extinction(
    catalogue: Catalogue,
    names: Names,
    total: Total,
    times: ArrayLike | None,
    confidence: float,
) -> xr.Dataset:
    if names is None:
        event, result = "absorption", _passage_by_end_time(catalogue, ABSORBED, times, confidence)
    else:
        quantities = find(catalogue, names, total)
        event = f"extinction of {_sum_text(quantities)}"
        result = _passage_of_level(catalogue, quantities, Threshold(0, False), times, confidence)
    return result.assign_attrs(event=event, confidence=confidence)


def first_passage(
    catalogue: Catalogue,
    names: Names,
    total: Total,
    at_least: float | None,
    at_most: float | None,
    times: ArrayLike | None,
    confidence: float,
) -> xr.Dataset:
    levels = [level for level in (at_least, at_most) if level is not None]
    event = _stop_condition(catalogue.dataset)
    if names is None and not levels and event is not None:
        result = _passage_by_end_time(catalogue, STOPPED, times, confidence)
    elif names is not None and len(levels) == 1:
        quantities = find(catalogue, names, total)
        finite(levels[0], "the level")
        threshold = Threshold(levels[0], rising=at_most is None)
        event = f"{_sum_text(quantities)} {'>=' if threshold.rising else '<='} {levels[0]:g}"
        result = _passage_of_level(catalogue, quantities, threshold, times, confidence)
    else:
        raise InputError(
            "a first passage needs a name with either at_least or at_most, "
            "or else none of them and an ensemble that has stop_when"
        )
    return result.assign_attrs(event=f"first passage to {event}", confidence=confidence)


def _sum_text(quantities: Sequence[Quantity]) -> str:
    return " + ".join(quantity.name for quantity in quantities)


def _stop_condition(dataset: xr.Dataset) -> str | None:
    condition: str | None = json.loads(dataset.attrs.get("ensemble", "{}")).get("stop_when")
    return condition


def _passage_by_end_time(
    catalogue: Catalogue, outcome: int, times: ArrayLike | None, confidence: float
) -> xr.Dataset:
    """The probability of having ended with this termination."""
    dataset, z = catalogue.dataset, _z(confidence)
    for needed in ("end_time", "termination", *(["time"] if times is None else [])):
        if needed not in dataset.variables:
            raise InputError(f"this needs {needed!r}, which the dataset has lost")
    grid = check_times(np.atleast_1d(dataset["time"] if times is None else times), -np.inf)
    ends, reasons = (
        make_room(replicates_of(quantity)[..., 0], _OWN_NAMES).drop_vars("time", errors="ignore")
        for quantity in (_variable(dataset, "end_time"), _variable(dataset, "termination"))
    )
    if times is not None and "time" in dataset.coords and grid[-1] > dataset["time"].max():
        raise InputError(f"nothing is known after time {dataset['time'].max().item():g}")
    codes = xr.apply_ufunc(
        partial(_end_codes, grid=grid, outcome=outcome),
        ends,
        reasons,
        dask="parallelized",
        output_dtypes=[np.int64],
    )
    # The life table's convention: those censored within an interval were at risk for half of it.
    return _estimate(codes, grid, z, time_at_risk=0.5)


def _passage_of_level(
    catalogue: Catalogue,
    quantities: Sequence[Quantity],
    threshold: Threshold,
    times: ArrayLike | None,
    confidence: float,
) -> xr.Dataset:
    """The probability that the sum of the quantities has passed a threshold."""
    if _is_the_stop(catalogue, quantities, threshold):
        return _passage_by_end_time(catalogue, STOPPED, times, confidence)
    for quantity in quantities:
        if "time" not in quantity.dims:
            raise InputError(f"{quantity.name} has no dim 'time' to follow it along")
    z = _z(confidence)
    lazy = replicates_by_source(quantities)
    terms = [values_of(quantity, lazy[id(quantity.source)]) for quantity in quantities]
    series = make_room(sum(terms[1:], terms[0]), _OWN_NAMES)
    grid = check_times(series["time"].to_numpy(), -np.inf)
    places = slice(None) if times is None else time_places(series["time"], times)
    codes = xr.apply_ufunc(
        partial(_sample_codes, threshold=threshold),
        series,
        input_core_dims=[["time"]],
        dask="parallelized",
        output_dtypes=[np.int64],
        dask_gufunc_kwargs={"allow_rechunk": True},
    )
    return _estimate(codes, grid, z, time_at_risk=0.0).isel(time=places)


def _variable(dataset: xr.Dataset, name: str) -> Quantity:
    return Catalogue(dataset).find(dataset[name], [])


def _is_the_stop(catalogue: Catalogue, quantities: Sequence[Quantity], wanted: Threshold) -> bool:
    """Whether `stop_when` is this very threshold, as `E + I == 0` is for their extinction."""
    condition = _stop_condition(catalogue.dataset)
    if condition is None or any(quantity.axes for quantity in quantities):
        return False
    names = [name for quantity in quantities for name in catalogue.elements(quantity)]
    try:
        stop = Binder(catalogue.axes, names).expression(condition, {})
    except ModelError:  # it reads something else
        return False
    match stop:
        case Call(sign, (left, Number(level))) if Counter(_terms(left)) == Counter(
            map(Name, names)
        ):
            same = {">=": (level, True), "<=": (level, False)}
            if all(quantity.source.name == "counts" for quantity in quantities):
                same |= {">": (np.floor(level) + 1, True), "<": (np.ceil(level) - 1, False)}
                same |= {"==": (0, False)} if level == 0 else {}
            return wanted == same.get(sign)
    return False


def _terms(expr: Expr) -> list[Expr]:
    if isinstance(expr, Call) and expr.op == "+":
        return [term for arg in expr.args for term in _terms(arg)]
    return [expr]


def _z(confidence: float) -> float:
    if not 0 < finite(confidence, "confidence") < 1:
        raise InputError(f"confidence must lie between 0 and 1, got {confidence}")
    return -NormalDist().inv_cdf((1 - confidence) / 2)


def _codes(places: Ints, passed: Any, censored: Any, times: int) -> Ints:
    """With t times: below t for passing by that time, then t for censoring, and 2t for neither."""
    codes = np.where(passed, places, places + times)
    return np.where((passed | censored) & (places < times), codes, 2 * times)


def _end_codes(ends: Floats, reasons: Ints, grid: Floats, outcome: int) -> Ints:
    passed = reasons == outcome
    # One that is cut short exactly at an output time is still known there.
    places = np.where(passed, grid.searchsorted(ends), grid.searchsorted(ends, side="right"))
    return _codes(places, passed, (reasons == TRUNCATED) | (reasons == STOPPED), len(grid))


def _sample_codes(series: NDArray[Any], threshold: Threshold) -> Ints:
    beyond = series >= threshold.level if threshold.rising else series <= threshold.level
    decided = beyond | np.isnan(series)
    places = decided.argmax(-1)
    passed = np.take_along_axis(beyond, places[..., None], -1)[..., 0]
    return _codes(places, passed, decided.any(-1), series.shape[-1])


def _estimate(codes: xr.DataArray, grid: Floats, z: float, time_at_risk: float) -> xr.Dataset:
    tallied = tally(codes, 2 * len(grid) + 1, "time")
    counts = tallied.to_numpy()
    replicates = counts.sum(-1, keepdims=True)
    passing, leaving = counts[..., : len(grid)], counts[..., len(grid) : -1]
    passed, censored = passing.cumsum(-1), leaving.cumsum(-1)
    at_risk = replicates - passed - censored + passing + time_at_risk * leaving
    survival = np.cumprod(1 - passing / np.maximum(at_risk, 1), -1)
    probability = np.where((at_risk == 0) & (survival > 0), np.nan, 1 - survival)
    figures = {
        "probability": np.where(censored == 0, passed / replicates, probability),
        "lower": _wilson(passed, replicates, -z),
        "upper": _wilson(passed + censored, replicates, z),
        "passed": passed,
        "censored": censored,
        "replicates": replicates - censored,
    }
    variables = {name: (tallied.dims, values) for name, values in figures.items()}
    return xr.Dataset(variables, {**tallied.coords, "time": grid})


def _wilson(successes: Ints, trials: Ints, z: float) -> Floats:
    """One end of Wilson's score interval: the upper for a positive z."""
    root = np.sqrt(successes * (1 - successes / trials) + z**2 / 4)
    end = (successes + z**2 / 2 + z * root) / (trials + z**2)
    return np.where(successes == (trials if z > 0 else 0), successes / trials, end)
