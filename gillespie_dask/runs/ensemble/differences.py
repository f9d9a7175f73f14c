"""Tells where two ensembles differ."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gillespie_dask.arguments import Ids, Seed, id_array
from gillespie_dask.errors import brief
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.inputs.input_values import takes_initial
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.continuation import Handover, Start
from gillespie_dask.runs.ensemble.records import seed_record, seed_text
from gillespie_dask.typedefs import REPLICATE, Words


def differences(stored: Spec, asked: Spec) -> Iterator[str]:
    """Describe each argument in which two ensembles differ, apart from how many replicates."""
    if stored.model != asked.model:
        old = stored.model.to_dict()
        new = asked.model.to_dict()
        for section in old | new:
            was = old.get(section, {})
            now = new.get(section, {})
            if isinstance(was, dict) and was != now:
                key = next(key for key in was | now if was.get(key) != now.get(key))
                yield _change(f"model ({section}.{key})", was.get(key), now.get(key))
            elif was != now or (isinstance(was, dict) and list(was) != list(now)):
                yield _change(f"model ({section})", listed(was), listed(now))
    asked_values = _plain_arguments(asked)
    for field, was in _plain_arguments(stored).items():
        now = asked_values[field]
        if field == "t_start" and stored.start and asked.start:
            continue  # it follows from the states, of which one side may have more
        if not np.array_equal(was, now):
            yield _change(field, was, now)
    if stored.options.stop != asked.options.stop:
        yield _change("stop_when", stored.stop_when, asked.stop_when)
    was = stored.options.recorded
    now = asked.options.recorded
    # Species are recorded in another order if they are continuous, which is told already.
    is_reordered = sorted(was.over_time) == sorted(now.over_time)
    has_same_species = stored.model.network.continuous == asked.model.network.continuous
    if was.over_time != now.over_time and (has_same_species or not is_reordered):
        yield _change("record", was.over_time, now.over_time)
    if was.tracked != now.tracked:
        yield _change("peaks", was.tracked, now.tracked)
    shared = min(len(stored.ids), len(asked.ids))
    if not _same_ids(stored.ids[:shared], asked.ids[:shared]):
        yield _change("replicates", stored.ids, asked.ids)
    stored_root = seed_record(stored.seed)
    asked_root = seed_record(asked.seed)
    if stored_root != asked_root:
        yield _change("seed", seed_text(stored_root), seed_text(asked_root))
    elif not _same_replicate_seeds(stored.seed, asked.seed, shared):
        yield "seed"
    if has_same_species and not _same_start(stored, asked, shared):
        yield "start"
    yield from _input_differences(stored, asked, shared)


def _plain_arguments(spec: Spec) -> dict[str, Any]:
    """Return the arguments that can be compared as numbers or text."""
    options = spec.options
    arguments = {"times": spec.times, "t_start": spec.t_start, "method": options.method}
    return arguments | options.limits._asdict() | options.accuracy._asdict()


def _same_replicate_seeds(stored: Seed, asked: Seed, shared: int) -> bool:
    """Return False if both have a seed for each replicate, and the first `shared` differ."""
    if isinstance(stored, np.ndarray) and isinstance(asked, np.ndarray):
        return np.array_equal(stored[:shared], asked[:shared])
    return True


def _same_start(stored: Spec, asked: Spec, shared: int) -> bool:
    was = stored.start
    now = asked.start
    if was is None or now is None:
        return was is now
    if (was.dims, was.generation) != (now.dims, now.generation):
        return False
    if was.for_particles:
        return was.handover.equals(now.handover)
    # Two cycles that agree for the sum of their lengths agree for ever.
    count = min(shared, was.size + now.size)
    ids = id_array(asked.ids[: count if isinstance(asked.ids, range) else shared])
    return _states_of(was, ids).equals(_states_of(now, ids))


def _states_of(start: Start, ids: Words) -> Handover:
    places = start.places(np.arange(len(ids)), ids)
    return start.handover.rearranged(lambda array: array[..., places, :])


def _input_differences(stored: Spec, asked: Spec, shared: int) -> Iterator[str]:
    was = [(dim, labels.tolist()) for dim, labels in stored.inputs.points.items()]
    now = [(dim, labels.tolist()) for dim, labels in asked.inputs.points.items()]
    if was != now:
        yield _change("sweep", dict(was), dict(now))
        return
    old = {item.name: item for item in stored.inputs.items}
    new = {item.name: item for item in asked.inputs.items}
    for name in old | new:
        pair = [_comparable(side[name], shared) if name in side else () for side in (old, new)]
        if len(pair[0]) != len(pair[1]) or not all(map(np.array_equal, *pair)):
            is_count = takes_initial(asked.model.network, name)
            values = (np.squeeze(side[-1]) if side else "the model's value" for side in pair)
            yield _change(f"{'initial' if is_count else 'parameters'} ({name})", *values)
        elif old[name].table_rules != new[name].table_rules:
            rules = (side[name].table_rules or "steps" for side in (old, new))
            yield _change(f"parameters ({name})", *rules)


def _comparable(item: Input, shared: int) -> tuple[Any, ...]:
    values = item.values[..., :shared, :, :] if REPLICATE in item.dims else item.values
    return item.dims, item.times, values


def _same_ids(a: Ids, b: Ids) -> bool:
    if isinstance(a, range) and isinstance(b, range):
        return a == b
    return np.array_equal(id_array(a), id_array(b))


def _change(field: str, stored: Any, asked: Any) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return np.array2string(value, threshold=6, edgeitems=2, separator=", ")
        return value if isinstance(value, str) and len(value) < 80 else brief(value)

    return f"{field}: {shown(stored)} in the store, {shown(asked)} here"
