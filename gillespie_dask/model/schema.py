"""Normalises a model's keywords: checks their shape, and makes them JSON data and arrays."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gillespie_dask.dates import DATE, Calendar
from gillespie_dask.dates.recognition import holds_dates, refuse_dates
from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.expressions.trees import IDENTIFIER
from gillespie_dask.model.network import register, sparse
from gillespie_dask.model.network.axes import MAX_LABELS, Axes, Label, as_data_array
from gillespie_dask.model.network.network import Repeat, Timed
from gillespie_dask.model.network.series import (
    SERIES_KEYS,
    finite_numbers,
    is_series,
    normalise_series,
)

NAMED_SECTIONS = (
    "species", "variables", "parameters", "definitions", "reactions", "events", "observations",
)  # fmt: skip
KEYWORDS = ("calendar", "axes", *NAMED_SECTIONS, "invariants", "record", "check_reactants", "hints")
_DERIVATIVE = re.compile(rf"d({IDENTIFIER}) ?/ ?dt|({IDENTIFIER})'")
EVENT_FLAGS = ("fires_at_start", "persistent", "values_from_trigger")


@contextmanager
def at(*place: str) -> Iterator[None]:
    """Prefix a `ModelError` from the block with the place that it is about."""
    try:
        yield
    except ModelError as error:
        raise placed(error, *place) from None


def placed(error: ModelError, *place: str) -> ModelError:
    """Return the error with the place in the model that it is about, such as `species.S`."""
    return ModelError(f"{'.'.join(place)[:200]}: {error}", place)


def check_keys(given: Mapping[Any, Any], allowed: Sequence[str]) -> None:
    """Refuse any key that is not allowed, and suggest the nearest one."""
    for key in given:
        if key not in allowed:
            raise ModelError(f"unknown key {brief(key)}{suggest(key, allowed)}", (str(key),))


def normalise(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords, checked and in the one form in which a model keeps them.

    The result shares nothing with the caller's objects but callables.
    """
    check_keys(keywords, KEYWORDS)
    calendar = calendar_of(keywords)
    axes = axes_of(keywords)
    if calendar and DATE in axes.labels:
        raise ModelError("axes.date: with a calendar, results use this name", ("axes", DATE))
    spec: dict[str, Any] = {"calendar": str(calendar)} if calendar else {}
    spec["axes"] = axes.labels
    for section in NAMED_SECTIONS:
        spec[section] = {}
        for key, value in _mapping(keywords.get(section), section).items():
            try:
                spec[section][key] = _entry(section, key, value, axes, spec["species"])
            except ModelError as error:
                raise placed(error, section, key) from None
    with at("invariants"):
        spec["invariants"] = [_rule(rule) for rule in listed(keywords.get("invariants"))]
    with at("record"):
        spec["record"] = [_text(name) for name in listed(keywords.get("record"))]
    with at("check_reactants"):
        if not as_flag(keywords.get("check_reactants", True)):
            spec["check_reactants"] = False
    for failure, advice in _mapping(keywords.get("hints"), "hints").items():
        with at("hints", failure):
            spec.setdefault("hints", {})[failure] = _text(advice)
    return {key: value for key, value in spec.items() if value not in ({}, [])}


def calendar_of(keywords: Mapping[str, Any]) -> Calendar | None:
    """Return the calendar of a model's keywords, if they have one."""
    with at("calendar"):
        return Calendar.starting(keywords.get("calendar"))


def axes_of(keywords: Mapping[str, Any]) -> Axes:
    """Return the axes of a model's keywords, with their labels checked."""
    labels_by_axis = {}
    for axis, labels in _mapping(keywords.get("axes"), "axes").items():
        with at("axes", axis):
            labels_by_axis[axis] = _labels(axis, labels)
    return Axes(labels_by_axis)


def listed(value: Any) -> list[Any]:
    """Return a collection as a list, a single item as a list of one, and None as an empty list."""
    if isinstance(value, np.ndarray) and not holds_dates(value):
        return list(np.atleast_1d(value).tolist())
    if isinstance(value, str | Mapping) or not hasattr(value, "__iter__"):
        return [] if value is None else [value]
    return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)


def is_by_label(value: Mapping[Any, Any], over: Sequence[str], axes: Axes) -> bool:
    """Return True if all keys are labels of the first axis, even `steps` or `table`."""
    return bool(over) and all(str(label) in axes.positions[over[0]] for label in value)


def _mapping(value: Any, what: str) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ModelError(f"{what} must map names to values, got {brief(value)}", (what,))
    for key in value:
        if not isinstance(key, str):
            raise ModelError(f"{what}: a name must be text, got {brief(key)}", (what,))
    return value


def _labels(axis: str, labels: Any) -> tuple[Label, ...]:
    if not re.fullmatch(IDENTIFIER, axis) or axis in ("time", "replicate"):
        raise ModelError("an axis is named by an identifier other than time and replicate")
    if isinstance(labels, int | np.integer):
        labels = range(min(int(labels), MAX_LABELS + 1))
    elif isinstance(labels, str):
        raise ModelError(f"expected a list of labels or their number, got {brief(labels)}")
    checked = tuple(_scalar(label) for label in listed(labels))
    if not 0 < len(checked) <= MAX_LABELS:
        raise ModelError(f"an axis needs from 1 to {MAX_LABELS:,} labels")
    seen = set()
    for label in map(str, checked):
        if label in seen:
            raise ModelError(f"the label {brief(label)} is given twice")
        seen.add(label)
    return checked


def _entry(section: str, key: str, value: Any, axes: Axes, species: Mapping[str, Any]) -> Any:
    """Return one entry of a section, normalised."""
    if section == "reactions":
        return _reaction(value)
    if section == "observations":
        return _observation(value)
    over = [loop.axis for loop in parse_key(key)[1]]
    shape = axes.shape(over)
    if section == "variables":
        return _variable(key, value, over, axes)
    has_rate = isinstance(value, Mapping) and {"initial", "rate"} <= value.keys()
    if has_rate and section != "events" and not is_by_label(value, over, axes):
        raise ModelError("what has an initial value and a rate belongs under variables")
    if section == "events" and register.is_register(value):
        if over:
            raise ModelError("a register takes no axes in its key; its rows name the nodes")
        check_keys(value, (*register.COLUMNS, *register.RULES))
        rules = {"unless": _scalar(value["unless"])} if "unless" in value else {}
        axis = register.node_axis(value, species, axes)
        return register.normalise_register({**value, **rules}, axis, axes)
    if section == "events":
        return _event(value)
    if section == "parameters" and over and (by_entries := _sparse(value, over, axes)):
        return by_entries
    is_mapping = section == "parameters" and isinstance(value, Mapping)
    if is_mapping and not is_by_label(value, over, axes):
        if list(value) == ["steps"]:
            return {"steps": _steps(value["steps"], over, axes)}
        if list(value) == ["initial"]:
            return {"initial": _array(value["initial"], over, axes)}
        if is_series(value):
            check_keys(value, SERIES_KEYS)
            return normalise_series(value, shape)
        if not over:
            check_keys(value, ("steps", "initial", "table"))
    return _array(value, over, axes)


def _variable(key: str, value: Any, over: Sequence[str], axes: Axes) -> dict[str, Any]:
    if not isinstance(value, Mapping) and (derivative := _DERIVATIVE.fullmatch(key)):
        name = derivative[1] or derivative[2]
        raise ModelError(
            f"the key is the variable's name, and its derivative is its rate: "
            f"write {name}: {{initial: ..., rate: {brief(value)}}}"
        )
    if isinstance(value, Mapping):
        check_keys(value, ("initial", "rate"))
    if not isinstance(value, Mapping) or len(value) < 2:
        raise ModelError(
            f"a variable needs its first value and its rate of change, as in "
            f"{{initial: 1, rate: growth * volume}}, got {brief(value)}"
        )
    return {part: _array(value[part], over, axes) for part in ("initial", "rate")}


def _sparse(value: Any, over: Sequence[str], axes: Axes) -> dict[str, Any] | None:
    """Return a parameter that is given by its entries, normalised, and None for any other."""
    shape = axes.shape(over)
    if sparse.is_scipy_sparse(value):
        places, values = sparse.entries_of(value, shape)
        return sparse.written(places, shape) | {"values": values}
    steps = value.get("steps") if isinstance(value, Mapping) else None
    if sparse.is_sparse(value) and sparse.PLACES not in axes.positions[over[0]]:
        check_keys(value, (sparse.PLACES, "steps", *SERIES_KEYS))
        places = sparse.checked_places(value[sparse.PLACES], shape)
        if is_series(value):
            return sparse.written(places, shape) | normalise_series(value, places.shape)
        levels = steps if isinstance(steps, Mapping) and steps else {0: value.get("values")}
        entries_by_time = {
            time: sparse.Entries(places, finite_numbers(level, "values"))
            for time, level in levels.items()
        }
        if any(entries.values.shape != places.shape for entries in entries_by_time.values()):
            raise ModelError(f"there must be one value for each of the {len(places):,} places")
    elif isinstance(steps, Mapping) and any(map(sparse.is_scipy_sparse, steps.values())):
        if not all(map(sparse.is_scipy_sparse, steps.values())):
            raise ModelError("if one of the steps is a sparse array, all must be")
        entries_by_time = {time: sparse.entries_of(level, shape) for time, level in steps.items()}
        places = np.unique(np.concatenate([entries.places for entries in entries_by_time.values()]))
    else:
        return None
    filled = {str(_scalar(time)): entries.at(places) for time, entries in entries_by_time.items()}
    return sparse.written(places, shape) | ({"steps": filled} if steps else {"values": filled["0"]})


def _steps(steps: Any, over: Sequence[str], axes: Axes) -> dict[str, Any]:
    if not hasattr(steps, "items") or not len(steps):
        raise ModelError(f"steps must map times to values, got {brief(steps)}")
    return {str(_scalar(time)): _array(value, over, axes) for time, value in steps.items()}


def _array(value: Any, over: Sequence[str], axes: Axes) -> Any:
    """Return a scalar as it is, and anything else as an array or nested lists in label order."""
    if value is None or isinstance(value, str | int | float):
        return _scalar(value)
    if sparse.is_scipy_sparse(value):
        axes.check_dense(over)
        value = value.toarray()
    array = axes.as_array(value, over)
    if array is not None and np.isfinite(array).all():
        return array
    items: list[Any] = [_scalar(item) for item in axes.flatten(value, over)]
    for axis in reversed(over):
        size = len(axes.labels[axis])
        items = [items[start : start + size] for start in range(0, len(items), size)]
    return items[0]


def _scalar(value: Any) -> Any:
    """Return a value as a plain, finite number or as text."""
    if type(value) not in (str, int, float):
        refuse_dates(value, "a value", ModelError)
    if isinstance(value, np.generic):
        value = value.tolist()
    elif as_data_array(value, ()) is not None:
        value = value.to_numpy().tolist()
    if value is None:
        raise ModelError("a value is missing")
    if not isinstance(value, str | int | float):
        raise ModelError(f"expected a number or an expression, got {brief(value)}")
    if not isinstance(value, str) and not abs(value) <= sys.float_info.max:
        raise ModelError(f"expected a finite number, got {brief(value)}")
    return int(value) if isinstance(value, bool) else value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ModelError(f"expected text, got {brief(value)}")
    return str(value)


def as_flag(value: Any) -> bool:
    """Return the truth of `true` or `false`, which a model file gives as text."""
    if str(value).lower() not in ("true", "false"):
        raise ModelError(f"expected true or false, got {brief(value)}")
    return str(value).lower() == "true"


def _rule(rule: Any) -> Any:
    """Return a propensity or an invariant, normalised. It may be a callable."""
    if not isinstance(rule, Timed):
        return rule if callable(rule) else _scalar(rule)
    times = [_scalar(time) for time in listed(rule.breakpoints)]
    if not callable(rule.function) or any(isinstance(time, str) for time in times):
        raise ModelError("Timed takes a callable and a list of numbers")
    return Timed(rule.function, tuple(sorted({float(time) for time in times})))


def _reaction(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) == 2:
        return [_text(value[0]), _rule(value[1])]
    if not isinstance(value, str):
        raise ModelError(f"expected 'reactants -> products @ propensity', got {brief(value)}")
    return value


def _observation(value: Any) -> str | dict[str, Any]:
    if not (isinstance(value, Mapping) and value.keys() & {"law", "over"}):
        return _law(value)
    check_keys(value, ("law", "over"))
    if "law" not in value:
        raise ModelError("'over' goes with 'law', as in {law: poisson(ifr * death), over: 7}")
    law = _law(value["law"])
    return {"law": law, "over": _scalar(value["over"])} if "over" in value else law


def _law(value: Any) -> str:
    if not isinstance(value, str):
        raise ModelError(f"expected one distribution, as in poisson(rho * I), got {brief(value)}")
    return str(value)


def _event(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ModelError(f"expected 'at', 'every' or 'when', and 'set', got {brief(value)}")
    check_keys(value, ("at", *Repeat._fields, "when", "after", "draw", "set", *EVENT_FLAGS))
    if sum(key in value for key in ("at", "every", "when")) != 1 or "set" not in value:
        raise ModelError("an event needs 'set', and either 'at' or 'when' or 'every'")
    if "every" not in value and ("first" in value or "last" in value):
        raise ModelError("'first' and 'last' go with 'every'")
    event: dict[str, Any]
    if "at" in value:
        event = {"at": [_scalar(time) for time in listed(value["at"])]}
    else:
        event = {key: _scalar(value[key]) for key in (*Repeat._fields, "when") if key in value}
    if "after" in value:
        event["after"] = _scalar(value["after"])
    if draws := _mapping(value.get("draw"), "draw"):
        event["draw"] = {name: _scalar(draw) for name, draw in draws.items()}
    event["set"] = {name: _scalar(new) for name, new in _mapping(value["set"], "set").items()}
    return event | {flag: as_flag(value[flag]) for flag in EVENT_FLAGS if flag in value}
