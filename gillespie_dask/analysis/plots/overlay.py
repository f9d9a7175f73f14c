"""Finds the curves of a mean field that go with those of a fan chart."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.outcomes import joined_dims
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import Total, find, make_room, select_times, values_of
from gillespie_dask.analysis.rerun import NotRecomputableError, spec_behind
from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.problem.spec import Spec
from gillespie_dask.rate_equations import INPUTS, mean_field_beside
from gillespie_dask.runs.origin import origin_in
from gillespie_dask.typedefs import REPLICATE

_SECTIONS = ("species", "variables", "parameters", "definitions", "reactions", "events")


def is_mean_field(dataset: object) -> bool:
    """Return True if this is a result of `gd.mean_field`."""
    return isinstance(dataset, xr.Dataset) and INPUTS in dataset.attrs


def mean_field_of(
    mean: xr.Dataset | bool,
    ensemble: xr.Dataset,
    quantities: Sequence[Quantity],
    total: Total,
    times: xr.DataArray,
    *,
    is_over_time: bool,
) -> list[xr.DataArray]:
    """Return the values of each quantity, for a fan chart of these output times.

    `mean` is a mean field, or True for the one that has the ensemble's own inputs. For a chart
    over time it keeps all its own times within that span.
    """
    if mean is not True and not is_mean_field(mean):
        raise InputTypeError(
            f"mean_field must be True or what gd.mean_field gives, got {brief(mean)}"
        )
    with blamed_on("mean_field"):
        if is_mean_field(ensemble):
            raise InputError("it goes over an ensemble; join two mean fields with xarray.concat")
        solved = mean if isinstance(mean, xr.Dataset) else _solved_for(ensemble)
        _check_model(solved, ensemble)
        _check_times(solved, ensemble, quantities)
        shown = (
            _within(solved, times)
            if is_over_time
            else select_times(solved, np.ravel(times).tolist())
        )
        solutions = find(Catalogue(shown), [quantity.name for quantity in quantities], total)
        curves = [
            _matched(solution, quantity)
            for solution, quantity in zip(solutions, quantities, strict=True)
        ]
        if is_over_time and shown.sizes["time"] < 2:
            raise InputError("it needs two times or more within those of the ensemble")
        _check_sweep(solved, ensemble)
        _check_inputs(solved, ensemble)
        return curves


def _at_labels(values: xr.DataArray, labels: Mapping[str, Any]) -> xr.DataArray:
    """Return the values at these labels. Values that lack a dim are the same all along it."""
    return values.sel({dim: label for dim, label in labels.items() if dim in values.dims})


def _solved_for(ensemble: xr.Dataset) -> xr.Dataset:
    """Solve the mean field with the inputs of the ensemble's run."""
    remedy = "call gd.mean_field with its inputs, and give the result"
    if joined := joined_dims(ensemble):
        raise InputError(f"the dataset joins runs along {joined[0]!r}; for each, {remedy}")
    try:
        spec = spec_behind(ensemble, None)
    except NotRecomputableError as error:
        raise InputError(f"{error.cause}; {remedy}") from None
    return mean_field_beside(spec)


def _check_model(mean: xr.Dataset, ensemble: xr.Dataset) -> None:
    """Refuse a mean field of another model than the ensemble's.

    A large model is not in the attributes, and so cannot be checked.
    """
    mean_model = json.loads(mean.attrs.get("model", "{}"))
    ensemble_model = json.loads(ensemble.attrs.get("model", "{}"))
    if not mean_model or not ensemble_model:
        return
    for section in _SECTIONS:
        ours = mean_model.get(section, {})
        theirs = ensemble_model.get(section, {})
        if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            raise InputError(
                f"its model differs from the ensemble's in {section}.{differing[0]}; solve the "
                f"same model, and load an imported one at the same scale"
            )


def _check_times(mean: xr.Dataset, ensemble: xr.Dataset, quantities: Sequence[Quantity]) -> None:
    """Refuse a mean field that has another calendar, or counts firings over other intervals."""
    if "time" not in mean.dims:
        raise InputError("it has no dim 'time'")
    if str(calendar_in(mean)) != str(calendar_in(ensemble)):
        raise InputError("its calendar is not the ensemble's")
    firings = [quantity.name for quantity in quantities if quantity.output == "firings"]
    times = ensemble["time"]
    if firings and not np.array_equal(_within(mean, times)["time"], np.unique(times)):
        raise InputError(f"{firings[0]} is counted by interval, so it needs the ensemble's times")


def _within(mean: xr.Dataset, times: xr.DataArray) -> xr.Dataset:
    """Return the mean field from the first of these times to the last."""
    known = mean["time"].to_numpy()
    return mean.isel(time=(known >= float(times.min())) & (known <= float(times.max())))


def _check_sweep(mean: xr.Dataset, ensemble: xr.Dataset) -> None:
    """Refuse a mean field that lacks a sweep point of the ensemble.

    Either may have been selected at one point, which leaves a coordinate without a dim.
    """
    for dim in json.loads(ensemble.attrs.get("ensemble", "{}")).get("swept", ()):
        if dim in ensemble.coords:
            solved_at = np.atleast_1d(mean[dim]).tolist() if dim in mean.coords else []
            if missing := [
                label for label in np.atleast_1d(ensemble[dim]).tolist() if label not in solved_at
            ]:
                raise InputError(
                    f"it was not solved at {dim} {missing[0]!r}; give gd.mean_field the "
                    f"ensemble's sweep"
                )


def _check_inputs(mean: xr.Dataset, ensemble: xr.Dataset) -> None:
    """Refuse a mean field whose `parameters`, `initial` or `t_start` are not the ensemble's."""
    if INPUTS not in mean.attrs or "ensemble" not in ensemble.attrs:
        return
    record = json.loads(ensemble.attrs["ensemble"])
    ensemble_inputs = record["inputs"]
    mean_inputs = json.loads(mean.attrs[INPUTS])
    names = [*ensemble_inputs]
    # To follow a continued run, a mean field has to be given the counts and values of its states.
    if "start" not in record:
        names += mean_inputs
        if mean.attrs["t_start"] != record["t_start"]:
            raise InputError(
                f"it starts at time {mean.attrs['t_start']:g} and the ensemble at "
                f"{record['t_start']:g}; give gd.mean_field the ensemble's t_start"
            )
    try:
        ensemble_spec = spec_behind(ensemble, None) if names else None
    except NotRecomputableError:
        ensemble_spec = None
    mean_spec = origin_in(mean, INPUTS)
    for name in names:
        wanted = _value_given(ensemble, ensemble_inputs, ensemble_spec, name)
        used = _value_given(mean, mean_inputs, mean_spec, name)
        if wanted is not None and used is not None and not _agree(wanted, used):
            raise InputError(
                f"its {name} is not the ensemble's; give gd.mean_field the same parameters and "
                f"initial counts as the ensemble, or pass mean_field=True, which does so"
            )


def _value_given(
    dataset: xr.Dataset, inputs: Mapping[str, Any], spec: Spec | None, name: str
) -> Any:
    """Return the value that a name had in a run, or None if there is none to compare.

    One that varies by replicate has none, and a saved dataset does not hold its arrays.
    """
    if name in inputs and REPLICATE in inputs[name]["dims"]:
        return None
    for coordinate in (f"{name}_", name):  # the first holds the values where the second has labels
        if coordinate in dataset.coords and dataset[coordinate].dtype.kind in "biuf":
            return dataset[coordinate]
    if name not in inputs:
        return _written_value(dataset, name)
    if "value" in inputs[name]:
        return float(inputs[name]["value"])
    if spec is None or inputs[name]["dims"]:
        return None
    item = next(item for item in spec.inputs.items if item.name == name)
    return item.values if item.times is None else np.append(item.times, item.values)


def _written_value(dataset: xr.Dataset, name: str) -> Any:
    """Return the model's numbers for a name, or NaN if it has a formula or is not at hand."""
    model = json.loads(dataset.attrs.get("model", "{}"))
    variables = {key: entry["initial"] for key, entry in model.get("variables", {}).items()}
    for key, value in (model.get("species", {}) | variables | model.get("parameters", {})).items():
        if parse_key(key)[0] == name:
            with suppress(TypeError, ValueError):
                return np.array(value, float)
    return np.nan


def _agree(wanted: Any, used: Any) -> bool:
    """Return True if two values of an input are the same, at the sweep points that both have."""
    if isinstance(wanted, xr.DataArray) and isinstance(used, xr.DataArray):
        selected = {
            str(name): label.item() for name, label in wanted.coords.items() if not label.dims
        }
        wanted, used = xr.broadcast(*xr.align(wanted, _at_labels(used, selected), join="inner"))
    wanted = np.ravel(wanted)
    used = np.ravel(used)
    is_comparable = len(wanted) == len(used) or 1 in (len(wanted), len(used))
    return is_comparable and np.allclose(wanted, used, rtol=1e-12, atol=0)


def _matched(solution: Quantity, quantity: Quantity) -> xr.DataArray:
    """Return the mean field's `solution` at the labels of the quantity."""
    values = make_room(values_of(solution, solution.source), [NAME])
    fan = make_room(values_of(quantity, quantity.source), [NAME])
    for dim in [dim for dim in values.dims if dim != "time"]:
        if dim not in fan.coords:
            raise InputError(f"it has the dim {dim!r}, which the ensemble lacks; select one point")
        wanted = np.atleast_1d(fan[dim]).tolist()
        if missing := [label for label in wanted if label not in values.indexes[dim]]:
            raise InputError(f"it has no {solution.name} at {dim} {missing[0]!r}")
        if dim not in fan.dims:
            values = values.sel({dim: wanted[0]})
    return values
