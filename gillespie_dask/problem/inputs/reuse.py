"""Refuses to start from a result with the very random numbers that led to it.

A restart at a later time has streams of its own, but one that sets the clock back has not. So each
variable of a result has a mark of its streams as an attribute, which lasts through selections.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.arguments import Ids, Seed
from gillespie_dask.errors import InputError
from gillespie_dask.problem.inputs.nested import arrays_in

DRAWN_WITH = "drawn_with"


class _Mark(NamedTuple):
    """The parts of the text `word+generation@stream_start`, of which the last two may be absent."""

    word: str
    generation: int
    stream_start: str


def seed_mark(seed: Seed, generation: int = 0, stream_start: float = 0.0) -> str:
    """Return the mark of a run's streams. Seeds that give the same streams have the same mark.

    A list of seeds goes by its first.
    """
    words = seed[0] if isinstance(seed, np.ndarray) else seed.generate_state(1, np.uint64)
    mark = f"{words[0]:016x}"
    if generation:
        mark += f"+{generation}"
    if stream_start:
        mark += f"@{stream_start}"
    return mark


def _read_mark(text: object) -> _Mark:
    streams, _, stream_start = str(text).partition("@")
    word, _, generation = streams.partition("+")
    return _Mark(word, int(generation) if generation.isdecimal() else 0, stream_start)


def marked_generation(array: Any) -> int:
    """Return the generation of the run that an array came from, or 0 if it does not say."""
    return _read_mark(array.attrs.get(DRAWN_WITH, "")).generation


def refuse_reuse(
    seed: Seed, ids: Ids, generation: int, stream_start: float, given: Mapping[str, Any]
) -> None:
    """Check the inputs of a run with these streams. `given` has them by argument."""
    for argument, values in given.items():
        for name, value in (values or {}).items():
            for array in arrays_in(value):
                if _shares_streams(array, seed, ids, generation, stream_start):
                    raise InputError(
                        f"{argument}[{name!r}] comes from a result with this same seed, so the "
                        f"run would draw the random numbers that led to it over again. Go on from "
                        f"that result with start=result.gillespie.states(), or choose another seed"
                    )


def _shares_streams(array: Any, seed: Seed, ids: Ids, generation: int, stream_start: float) -> bool:
    if DRAWN_WITH not in array.attrs:
        return False
    if "replicate" not in (*array.dims, *array.coords, *array.attrs):
        return False  # a mean or the like, which no one stream has decided
    theirs = _read_mark(array.attrs[DRAWN_WITH])
    ours = _read_mark(seed_mark(seed, generation, stream_start))
    if theirs.generation < ours.generation or theirs.stream_start != ours.stream_start:
        return False
    if isinstance(seed, np.ndarray):
        return any(f"{word:016x}" == theirs.word for word in seed[:, 0].tolist())
    is_one_replicate = "replicate" not in array.dims
    if is_one_replicate and int(array.attrs.get("replicate") or array["replicate"]) not in ids:
        return False
    return theirs.word == ours.word
