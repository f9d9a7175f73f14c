"""Tells where two ensembles differ."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gillespie_dask.arguments import Ids, Seed, id_array
from gillespie_dask.errors import brief
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.continuation import Snapshot, Start
from gillespie_dask.runs.ensemble.records import seed_record, seed_text
from gillespie_dask.typedefs import REPLICATE, Words


def differences(stored: Spec, asked: Spec) -> Iterator[str]:
    """The arguments in which two ensembles differ. One may have more replicates than the other."""
    if stored.model != asked.model:
        old, new = stored.model.to_dict(), asked.model.to_dict()
        for section in old | new:
            was, now = old.get(section, {}), new.get(section, {})
            if isinstance(was, dict) and was != now:
                key = next(key for key in was | now if was.get(key) != now.get(key))
                yield _change(f"model ({section}.{key})", was.get(key), now.get(key))
            elif was != now or (isinstance(was, dict) and list(was) != list(now)):
                yield _change(f"model ({section})", listed(was), listed(now))
    plain: list[dict[str, Any]] = [
        {"times": s.times, "t_start": s.t_start, "method": s.options.method}
        | s.options.limits._asdict()
        | s.options.accuracy._asdict()
        for s in (stored, asked)
    ]
    for field, was in plain[0].items():
        now = plain[1][field]
        if field == "t_start" and stored.start and asked.start:
            continue  # it follows from the states, of which one side may have more
        if not np.array_equal(was, now):
            yield _change(field, was, now)
    if stored.options.stop != asked.options.stop:
        yield _change("stop_when", stored.stop_when, asked.stop_when)
    was, now = stored.options.recorded, asked.options.recorded
    if was.over_time != now.over_time:
        yield _change("record", was.over_time, now.over_time)
    if was.tracked != now.tracked:
        yield _change("peaks", was.tracked, now.tracked)
    shared = min(len(stored.ids), len(asked.ids))
    if not _same_ids(stored.ids[:shared], asked.ids[:shared]):
        yield _change("replicates", stored.ids, asked.ids)
    if (root := seed_record(stored.seed)) != (other := seed_record(asked.seed)):
        yield _change("seed", seed_text(root), seed_text(other))
    elif not _same_own_seeds(stored.seed, asked.seed, shared):
        yield "seed"
    if not _same_start(stored, asked, shared):
        yield "start"
    yield from _input_differences(stored, asked, shared)


def _same_own_seeds(a: Seed, b: Seed, shared: int) -> bool:
    own = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return not own or np.array_equal(np.asarray(a)[:shared], np.asarray(b)[:shared])


def _same_start(stored: Spec, asked: Spec, shared: int) -> bool:
    was, now = stored.start, asked.start
    if was is None or now is None:
        return was is now
    if (was.dims, was.generation) != (now.dims, now.generation):
        return False
    if was.for_particles:
        return was.snapshot.equals(now.snapshot)
    # Two cycles that agree for the sum of their lengths agree for ever.
    count = min(shared, was.size + now.size)
    ids = id_array(asked.ids[: count if isinstance(asked.ids, range) else shared])
    return _states_of(was, ids).equals(_states_of(now, ids))


def _states_of(start: Start, ids: Words) -> Snapshot:
    places = start.places(np.arange(len(ids)), ids)
    return start.snapshot.rearranged(lambda array: array[..., places, :])


def _input_differences(stored: Spec, asked: Spec, shared: int) -> Iterator[str]:
    was, now = ([(d, v.tolist()) for d, v in s.inputs.points.items()] for s in (stored, asked))
    if was != now:
        yield _change("sweep", dict(was), dict(now))
        return
    old, new = ({item.name: item for item in spec.inputs.items} for spec in (stored, asked))
    for name in old | new:
        pair = [_comparable(side[name], shared) if name in side else () for side in (old, new)]
        if len(pair[0]) != len(pair[1]) or not all(map(np.array_equal, *pair)):
            is_count = asked.model.network.families.section_of(name) == "species"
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
