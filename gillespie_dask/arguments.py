"""Checks on the plain arguments of an ensemble: times, replicates, seeds and limits."""

import math
import numbers
from collections.abc import Iterable, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np

from gillespie_dask.dates.recognition import REMEDY, is_dated, refuse_dates
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.model.network.start import MAX_COUNT
from gillespie_dask.typedefs import Floats, Words

MAX_TIMES = 10**7
MAX_ID = 2**64 - 1

Ids: TypeAlias = range | Words  # a range, of step 1, takes no memory however long it is
Seed: TypeAlias = np.random.SeedSequence | Words  # a root, or four words for each replicate


def whole(value: Any, name: str, least: int, most: int = MAX_COUNT) -> int:
    """Return an integer from `least` to `most`. A float such as 1e6 will do if it is exact."""
    refuse_dates(value, name)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"{name} must be a whole number, got {brief(value)}")
    number = int(value) if isinstance(value, numbers.Integral) else None
    if number is None and abs(_as_float(value)) <= 2**53 and float(value).is_integer():
        number = int(float(value))
    if number is None or not least <= number <= most:
        upper = {MAX_COUNT: "2^63 - 1", MAX_ID: "2^64 - 1"}.get(most, f"{most:,}")
        given = value if number is None else brief(number)
        raise InputError(f"{name} must be a whole number from {least} to {upper}, got {given}")
    return number


def finite(value: Any, name: str) -> float:
    """Return the argument called `name` as a float, or refuse it if it is no finite number."""
    refuse_dates(value, name)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"{name} must be a number, got {brief(value)}{_date_hint([value])}")
    if not math.isfinite(_as_float(value)):
        raise InputError(f"{name} must be finite, got {brief(value)}")
    return float(value)


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf


def check_times(times: Any, t_start: float) -> Floats:
    """Return the output times, which must be finite, increase, and not precede `t_start`."""
    # A range is cut short first, since it can be too long even to count.
    given = times[: MAX_TIMES + 1] if isinstance(times, range) else times
    if getattr(given, "ndim", 1) and isinstance(given, Sized) and len(given) > MAX_TIMES:
        raise InputError(f"times has more than the limit of {MAX_TIMES:,} points")
    values: Floats = as_numbers(times, "times").astype(np.float64)
    if values.ndim != 1 or not len(values):
        raise InputError(f"times must be a sequence such as range(101), got {brief(times)}")
    if not np.isfinite(values).all():
        raise InputError(f"times must be finite, got {values[~np.isfinite(values)][0]}")
    out_of_order = values[1:] <= values[:-1]
    if out_of_order.any():
        place = out_of_order.argmax()
        raise InputError(
            f"times must be strictly increasing, but times[{place + 1}] = {values[place + 1]} "
            f"follows {values[place]}"
        )
    if values[0] < t_start:
        raise InputError(f"times must not begin before t_start = {t_start}, got {values[0]}")
    return values


def as_numbers(value: Any, name: str) -> Any:
    """Return the argument called `name` as an array, or refuse it if it is not all numbers."""
    try:
        array = np.array(value)
    except ValueError:
        raise InputError(f"{name} must be numbers in rows of equal length") from None
    refuse_dates(array, name)
    if array.dtype.kind not in "biuf":
        got = brief(value) + _date_hint(array.ravel()[:1])
        raise InputTypeError(f"{name} must be numbers that fit in 64 bits, got {got}")
    return array


def _date_hint(values: Any) -> str:
    """Return a clause for a message if the values are dates in text, and otherwise nothing."""
    is_text = isinstance(next(iter(values), None), str)
    return f"; {REMEDY}" if is_text and is_dated(values, ()) else ""


def check_replicates(replicates: Any) -> Ids:
    """Return the IDs of replicates, given a count or distinct IDs. Consecutive IDs give a range."""
    if not isinstance(replicates, Iterable) or isinstance(replicates, str):
        return range(whole(replicates, "replicates", 1))
    if isinstance(replicates, range) and replicates.step == 1 and replicates:
        for end in (replicates[0], replicates[-1]):
            whole(end, "a replicate ID", 0, MAX_ID)
        whole(replicates.stop - replicates.start, "the number of replicates", 1)
        return replicates
    given = np.asarray(replicates) if hasattr(replicates, "dtype") else None
    if given is not None and given.ndim != 1:
        return check_replicates(given.tolist())
    if given is not None and given.dtype.kind in "iu" and given.min(initial=0) >= 0:
        ids = given.astype(np.uint64)
    else:  # one by one, since NumPy would round a mixture of large and small integers
        ids = np.array([whole(i, "a replicate ID", 0, MAX_ID) for i in replicates], np.uint64)
    if not len(ids):
        raise InputError("replicates is empty")
    ordered = np.sort(ids)
    duplicates = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(duplicates):
        raise InputError(f"replicate IDs must be distinct, but {duplicates[0]} is a duplicate")
    first, last = int(ids[0]), int(ids[-1])
    are_consecutive = last - first + 1 == len(ids) and (ids == ordered).all()
    return range(first, last + 1) if are_consecutive else ids


def id_array(ids: Ids) -> Words:
    """Return the IDs of replicates as an array, even if they are a range."""
    if isinstance(ids, range):
        return np.arange(len(ids), dtype=np.uint64) + np.uint64(ids.start if ids else 0)
    return ids


def check_seed(seed: Any, replicates: int) -> Seed:
    """Return one SeedSequence for all replicates, or four words for each if each has its own."""
    seed = seed.tolist() if isinstance(seed, np.ndarray) else seed
    if seed is None:
        return np.random.SeedSequence()
    if isinstance(seed, np.random.SeedSequence):
        return seed
    if isinstance(seed, numbers.Integral) and not isinstance(seed, bool):
        if int(seed) < 0:
            raise InputError(f"seed must not be negative, got {brief(seed)}")
        return np.random.SeedSequence(int(seed))
    is_sequence = isinstance(seed, Sequence) and not isinstance(seed, str)
    if not is_sequence or not all(isinstance(item, np.random.SeedSequence) for item in seed):
        raise InputTypeError(
            f"seed must be an integer, a SeedSequence or one SeedSequence for each replicate "
            f"(only gd.simulate takes a Generator), got {brief(seed)}"
        )
    if len(seed) != replicates:
        raise InputError(f"seed has {len(seed):,} SeedSequences for {replicates:,} replicates")
    words = np.array([item.generate_state(4, np.uint64) for item in seed])
    if len(np.unique(words, axis=0)) < len(words):
        raise InputError("seed holds a duplicate SeedSequence, so two replicates would be equal")
    return words
