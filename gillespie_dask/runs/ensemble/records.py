"""Converts an ensemble's definition to the JSON and arrays that a store keeps, and back.

The JSON part is called its *record*.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.arguments import Seed
from gillespie_dask.distributions.streams import SCHEME
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.errors import StoreError
from gillespie_dask.model.model import Model, as_json, model_from_store, with_zeros
from gillespie_dask.problem.inputs.inputs import Input, Inputs
from gillespie_dask.problem.lineage import Lineage
from gillespie_dask.problem.options import Accuracy, Limits, Options, Recorded
from gillespie_dask.problem.results.report_intervals import cut_report_time
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.continuation import BLOCKS, Handover, Labels, Start
from gillespie_dask.problem.state.ragged import Ragged
from gillespie_dask.runs.ensemble.checking import parse_stop
from gillespie_dask.runs.ensemble.continuous import model_to_run

# How a record calls `Recorded`'s fields. Format 1 has no events or observations.
_RECORDED = ("species", "reactions", "definitions", "events", "peaks", "observations")
_LARGEST_IN_JSON = 25_000  # numbers in one of a model's arrays
ZEROS_REVISION = "zeros_revision"  # a record that lacks this key has `Network.has_old_zeros`
_ARRAY = "`array"  # no name in a model has a backtick


def to_record(spec: Spec) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the record of an ensemble, and the arrays that hold whatever may be large.

    The model and the number of replicates are stored separately.
    """
    options = spec.options
    arrays: dict[str, NDArray[Any]] = {"times": spec.times}
    arrays["recorded"] = _joined(options.recorded)
    arrays |= {f"labels of {dim}": labels for dim, labels in spec.inputs.points.items()}
    if isinstance(spec.ids, np.ndarray):
        arrays["replicates"] = spec.ids
    if isinstance(spec.seed, np.ndarray):
        arrays["seed words"] = spec.seed
    inputs: dict[str, Any] = {}
    for item in spec.inputs.items:
        inputs[item.name] = {"dims": list(item.dims)}
        if item.values.size == 1 and not item.dims:
            inputs[item.name]["value"] = str(item.values.item())
        arrays[f"values of {item.name}"] = item.values
        if item.times is not None:
            arrays[f"times of {item.name}"] = item.times
        if item.table_rules is not None:
            inputs[item.name]["table_rules"] = item.table_rules
    record = {
        "seed": seed_record(spec.seed),
        "stream": SCHEME,
        "method": options.method,
        "method_revision": options.revision,
        **options.accuracy.given,
        "first_replicate": str(spec.ids.start) if isinstance(spec.ids, range) else None,
        "t_start": spec.t_start,
        "recorded": dict(zip(_RECORDED, map(len, options.recorded), strict=True)),
        "stop_when": spec.stop_when,
        **options.limits._asdict(),
        "swept": list(spec.inputs.points),
        "inputs": inputs,
        **spec.lineage.to_record(),
    }
    if not spec.model.network.has_old_zeros:
        record[ZEROS_REVISION] = 2
    if spec.has_absorbed_at:
        record["keeps_absorption"] = True
    if options.recorded.observation and spec.follows_model_intervals:
        over = dict(spec.model.network.over)
        record["intervals"] = {"over": over, "cut_report_time": cut_report_time(spec)}
    if start := spec.start:
        record["start"] = _start_record(start)
        arrays["start labels"] = _joined(start.labels)
        arrays |= _handover_arrays(start.handover)
    return record, arrays


def _start_record(start: Start) -> dict[str, Any]:
    record = {
        "labels": [len(names) for names in start.labels],
        "dims": list(start.dims),
        "cyclic": start.cyclic,
        "generation": start.generation,
        "untrusted": start.untrusted,
    }
    if start.for_particles:
        record |= {"for_particles": True, "carried": list(start.carried)}
    return record


def _stored_start(record: Mapping[str, Any], array: Callable[[str], Any]) -> Start:
    labels = Labels(*_split(array("start labels"), record["labels"]))
    return Start(
        dims=tuple(record["dims"]),
        handover=_stored_handover(array, labels),
        cyclic=record["cyclic"],
        generation=record["generation"],
        untrusted=record.get("untrusted", False),
        for_particles=record.get("for_particles", False),
        carried=tuple(record.get("carried", ())),
    )


def _handover_arrays(handover: Handover) -> dict[str, NDArray[Any]]:
    arrays = {f"start {name}": block for name, block in handover.blocks.items()}
    return arrays | {
        f"start pending {name}": array for name, array in handover.pending._asdict().items()
    }


def _stored_handover(array: Callable[[str], Any], labels: Labels) -> Handover:
    if (padded := array("start pending")) is None:
        pending = Ragged._make(array(f"start pending {name}") for name in Ragged._fields)
    else:  # format 2 has a value or NaN under every name for each slot in turn
        names = len(labels.delayed)
        by_slot = padded.reshape(*padded.shape[:-1], padded.shape[-1] // max(names, 1), names)
        pending = Ragged.from_padded(by_slot.swapaxes(-1, -2))
    return Handover(labels, {name: array(f"start {name}") for name in BLOCKS.values()}, pending)


def _joined(lists: Iterable[Iterable[str]]) -> NDArray[np.str_]:
    return np.array([name for names in lists for name in names], str)


def _split(joined: NDArray[np.str_], lengths: Iterable[int]) -> list[tuple[str, ...]]:
    names = iter(joined.tolist())
    return [tuple(next(names) for _ in range(length)) for length in lengths]


def from_record(
    record: dict[str, Any], array: Callable[[str], Any], model: Model, replicates: int
) -> Spec:
    """Rebuild an ensemble from its record. `array` returns a stored array by name, or None."""
    method = record["method"]
    revision = record["method_revision"]
    if (
        record["stream"] != SCHEME
        or method not in METHODS
        or revision not in METHODS[method].revisions
    ):
        raise StoreError(
            f"the store was computed with revision {revision} of the {method} method on stream "
            f"{record['stream']}, which this gillespie_dask does not have; gd.open still reads it"
        )
    first = record["first_replicate"]
    root = record["seed"]
    ids = array("replicates") if first is None else range(int(first), int(first) + replicates)
    seed = array("seed words") if root is None else root_seed(**root)
    points = {dim: array(f"labels of {dim}") for dim in record["swept"]}
    items = tuple(
        Input(
            name,
            tuple(item["dims"]),
            array(f"times of {name}"),
            array(f"values of {name}"),
            item.get("table_rules"),
        )
        for name, item in record["inputs"].items()
    )
    inputs = Inputs(points, items)
    accuracy = Accuracy.from_record(record)
    model = model_to_run(model, method, accuracy, items)
    lengths = [record["recorded"].get(key, 0) for key in _RECORDED]
    options = Options(
        recorded=Recorded(*_split(array("recorded"), lengths)),
        stop=parse_stop(model.network, record["stop_when"]),
        limits=Limits(*(record[name] for name in Limits._fields)),
        method=method,
        revision=revision,
        accuracy=accuracy,
    )
    start = _stored_start(record["start"], array) if "start" in record else None
    times = array("times")
    t_start = record["t_start"]
    lineage = Lineage.from_record(record)
    stop_when = record["stop_when"]
    spec = Spec(model, options, times, t_start, ids, seed, inputs, stop_when, start, lineage)
    return replace(
        spec,
        follows_model_intervals="intervals" in record,
        keeps_absorption="keeps_absorption" in record,
        engine=record.get("engine"),
    )


def seed_record(seed: Seed) -> dict[str, Any] | None:
    """Return a root seed as JSON data, or None if each replicate has its own seed.

    Its numbers are text, so that other JSON readers do not round them.
    """
    if isinstance(seed, np.ndarray):
        return None
    return {
        "entropy": [str(word) for word in np.array(seed.entropy, object).flat],
        "spawn_key": [str(word) for word in seed.spawn_key],
        "pool_size": seed.pool_size,
    }


def seed_text(record: dict[str, Any] | None) -> str:
    """Return the text that users see for the result of `seed_record`."""
    if record is None:
        return "one SeedSequence for each replicate"
    entropy = ", ".join(record["entropy"])
    key = ", ".join(record["spawn_key"])
    if len(record["entropy"]) == 1 and not key and record["pool_size"] == 4:
        return entropy
    return f"SeedSequence([{entropy}], spawn_key=[{key}], pool_size={record['pool_size']})"


def root_seed(entropy: list[str], spawn_key: list[str], pool_size: int) -> np.random.SeedSequence:
    """Rebuild a root seed from the fields of its `seed_record`."""
    words = [int(word) for word in entropy]
    return np.random.SeedSequence(
        words[0] if len(words) == 1 else words,
        spawn_key=[*map(int, spawn_key)],
        pool_size=pool_size,
    )


def split_model(model: Model) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return a model as JSON data, and the large arrays that the data names in their place."""
    arrays: dict[str, NDArray[Any]] = {}

    def stand_in(array: NDArray[Any]) -> Any:
        if array.size <= _LARGEST_IN_JSON:
            return array.tolist()
        name = f"model {len(arrays)}"
        arrays[name] = array
        return {_ARRAY: name}

    return as_json(model.written, stand_in), arrays


def _with_arrays(data: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Return a model's data with the arrays that `split_model` took out put back."""
    if not isinstance(data, dict):
        return data
    if _ARRAY in data:
        return arrays[data[_ARRAY]]
    return {key: _with_arrays(value, arrays) for key, value in data.items()}


def stored_model(
    data: dict[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    given: Model | None,
    record: Collection[str],
) -> Model:
    """Return the model of a store with this record. Its callables come from the `given` one."""
    has_old_zeros = ZEROS_REVISION not in record
    if given is not None:
        given = with_zeros(given, are_old=has_old_zeros)
        given_data, tables = split_model(given)
        same = json.dumps(given_data) == json.dumps(data)
        if same and all(np.array_equal(table, arrays[name]) for name, table in tables.items()):
            return given
    rules = [
        *(rule[-1] for rule in data.get("reactions", {}).values()),
        *data.get("invariants", ()),
    ]
    data = _with_arrays(data, arrays)
    has_callables = any(isinstance(rule, dict) for rule in rules)
    if not has_callables:
        return model_from_store(data, has_old_zeros=has_old_zeros)
    if given is None:
        raise StoreError(
            "the store's model has Python callables, and a store holds no code; "
            "pass the model again from Python, with model="
        )
    new = given.to_dict()
    data = as_json(data)
    if json.dumps(new) == json.dumps(data):
        return given
    section = next(
        key for key in data | new if json.dumps(data.get(key)) != json.dumps(new.get(key))
    )
    raise StoreError(f"the store holds another ensemble, which differs in: model ({section})")
