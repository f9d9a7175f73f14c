"""Stream scheme OPB1: how streams are seeded, and the constants that reproduce NumPy's draws.

A replicate's stream is a PCG64DXSM, seeded through a SeedSequence whose spawn key is the root's
followed by `TAG` and the two halves of the replicate's ID. A stream is held as four 64-bit words:
the high and low halves of its state, and then those of its increment.
"""

import functools
from collections.abc import Iterable, Sequence
from decimal import Decimal, localcontext
from typing import Any

import numpy as np

from gillespie_dask.typedefs import Floats, Words

SCHEME = "OPB1"
TAG = 0x4F504231
# These words join the spawn key. They spell CONT, TIME and DRAW in ASCII.
_CONTINUED = 0x434F4E54
_RESTARTED = 0x54494D45
_DRAWS = 0x44524157
_HALF = 0xFFFFFFFF
_WORD = 2**64 - 1
_ONE = np.uint64(1)
_MOST_SEEDED_SINGLY = 12  # up to here Python's integers are quicker than arrays
_BLOCK = 8192  # replicates that are seeded together, and stay in the cache

# SeedSequence's hash, after O'Neill's seed_seq_fe.
MIX_START = 0x43B0D7E5
MIX_STEP = 0x931E8875
OUTPUT_START = 0x8B51F9DD
OUTPUT_STEP = 0x58F38DED
MIX_LEFT = 0xCA01F9DD
MIX_RIGHT = 0x4973F715

# PCG's 128-bit multiplier seeds the state; the cheap 64-bit one steps it and mixes its output.
SEEDING_HIGH = np.uint64(0x2360ED051FC65DA4)
SEEDING_LOW = np.uint64(0x4385DF649FCCF645)
_SEEDING = int(SEEDING_HIGH) << 64 | int(SEEDING_LOW)
MULTIPLIER = np.uint64(0xDA942042E4DD58B5)

SPLIT_STEP = np.uint64(0x9E3779B97F4A7C15)
SPLIT_FIRST = np.uint64(0xBF58476D1CE4E5B9)
SPLIT_SECOND = np.uint64(0x94D049BB133111EB)

_TAIL = Decimal("7.6971174701310497140446280481")
TAIL_START = float(_TAIL)


def first_streams(
    seed: np.random.SeedSequence | Words,
    ids: Words,
    generation: int,
    stream_start: float = 0.0,
    *,
    for_draws: bool = False,
) -> Words:
    """Return each replicate's stream, from a root seed or from four seed words for each.

    A run that goes on from `generation` earlier ones gets other streams than any of them had.
    So does one that was restarted by hand, whose `stream_start` is the time of that restart.
    The model's own draws have a second stream, so they do not shift the reactions' numbers.
    """
    key: list[int] = []
    if generation:
        key += [_CONTINUED, generation]
    if stream_start:
        bits = int(np.float64(stream_start).view(np.uint64))
        key += [_RESTARTED, bits & _HALF, bits >> 32]
    if for_draws:
        key.append(_DRAWS)
    if isinstance(seed, np.ndarray):
        mask = np.random.SeedSequence(key).generate_state(4, np.uint64)
        return np.ascontiguousarray(_seeded((seed ^ mask if key else seed).T).T)
    pool, multiplier = _absorb_root(seed, tuple(key))
    if 0 < len(ids) <= _MOST_SEEDED_SINGLY:
        halves = [divmod(replicate, 2**32) for replicate in ids.tolist()]
        singly = [_seeded_one(*_seed_words(pool, multiplier, low, high)) for high, low in halves]
        return np.array(singly, np.uint64)
    streams = np.empty((len(ids), 4), np.uint64)
    for first in range(0, len(ids), _BLOCK):
        block = slice(first, first + _BLOCK)
        low = ids[block].astype(np.uint32)
        high = (ids[block] >> 32).astype(np.uint32)
        streams[block] = _seeded(_seed_words(pool, multiplier, low, high)).T
    return streams


def mixed(words: Any) -> Any:
    """Return SplitMix64's hash of each word."""
    words = (words ^ words >> 30) * SPLIT_FIRST
    words = (words ^ words >> 27) * SPLIT_SECOND
    return words ^ words >> 31


def branched(streams: Words, keys: Words) -> Words:
    """Derive an unrelated stream from each of `streams`, for each key in turn."""
    return _as_streams(streams ^ mixed(keys)[:, None, None])


def fanned_out(streams: Words, count: int) -> Words:
    """Replace each stream with its branches for the keys 1 to `count`, next to each other."""
    copies = streams.repeat(count, axis=0)
    if not copies.size:
        return copies
    masks = _FIRST_MASKS[: 4 * count] if 4 * count <= len(_FIRST_MASKS) else _masks(count)
    return _as_streams(copies.reshape(len(streams), -1) ^ masks)


def _masks(count: int) -> Words:
    """Return the mixed keys from 1 to `count`, each once for every word of a stream."""
    masks: Words = mixed(np.arange(1, count + 1, dtype=np.uint64)).repeat(4)
    return masks


_FIRST_MASKS = _masks(1024)


def _as_streams(words: Words) -> Words:
    """Hash every four words into a stream."""
    streams: Words = mixed(words).reshape(-1, 4)
    streams[:, 3] |= _ONE  # a PCG's increment is odd
    return streams


def _seed_words(pool: Sequence[int], multiplier: int, low: Any, high: Any) -> list[Any]:
    """Return the four words that `generate_state(4, uint64)` gives for a replicate's SeedSequence.

    `low` and `high` are the halves of its ID: integers, or arrays of uint32 for many replicates.
    """
    is_array = isinstance(low, np.ndarray)
    words: list[Any] = (
        [np.full(len(low), word, np.uint32) for word in pool] if is_array else [*pool]
    )
    for half in (low, high):
        for place, word in enumerate(words):
            value = half ^ multiplier
            multiplier = multiplier * MIX_STEP & _HALF
            value = value * multiplier & _HALF
            blend = MIX_LEFT * word - MIX_RIGHT * (value ^ value >> 16) & _HALF
            words[place] = blend ^ blend >> 16
    multiplier = OUTPUT_START
    halves: Any = []
    for place in range(8):
        value = words[place % len(words)] ^ multiplier
        multiplier = multiplier * OUTPUT_STEP & _HALF
        value = value * multiplier & _HALF
        halves.append(value ^ value >> 16)
    if is_array:
        halves = np.array(halves, np.uint64)
    return [halves[place] | halves[place + 1] << 32 for place in (0, 2, 4, 6)]


def _seeded_one(seed_high: int, seed_low: int, sequence_high: int, sequence_low: int) -> list[int]:
    """Return one PCG state, seeded as NumPy seeds it."""
    step = (sequence_high << 64 | sequence_low) << 1 | 1
    state = ((seed_high << 64 | seed_low) + step) * _SEEDING + step
    return [state >> 64 & _WORD, state & _WORD, step >> 64 & _WORD, step & _WORD]


def _seeded(words: Iterable[Words]) -> Words:
    """Return what `_seeded_one` gives as four rows, in arithmetic of 64 bits."""
    seed_high, seed_low, sequence_high, sequence_low = words
    step_high = sequence_high << 1 | sequence_low >> 63
    step_low = sequence_low << 1 | 1
    low = seed_low + step_low
    high = seed_high + step_high + (low < step_low)
    state = np.array([high, low, step_high, step_low])
    advance(state, SEEDING_LOW)
    state[0] += low * SEEDING_HIGH
    return state


def advance(state: Words, multiplier: np.uint64) -> None:
    """Take one step, in place, of PCGs that are given as four rows."""
    high, low, step_high, step_low = state
    top = low >> 32
    bottom = low & _HALF
    # NumPy has no 128-bit product, so its high half is built from products of 32-bit halves.
    middle = top * (multiplier & _HALF) + (bottom * (multiplier & _HALF) >> 32)
    other = bottom * (multiplier >> 32) + (middle & _HALF)
    high *= multiplier
    high += top * (multiplier >> 32) + (middle >> 32) + (other >> 32) + step_high
    low *= multiplier
    low += step_low
    high += low < step_low


@functools.lru_cache(maxsize=64)
def _absorb_root(root: np.random.SeedSequence, added: tuple[int, ...]) -> tuple[list[int], int]:
    """Return the pool and the hash multiplier once all but the replicate's ID is mixed in.

    `added` are the words that follow the root's spawn key.
    """
    key = (*root.spawn_key, *added, TAG)
    tagged = np.random.SeedSequence(root.entropy, spawn_key=key, pool_size=root.pool_size)
    words = max(_word_count(root.entropy), root.pool_size) + _word_count(key)
    hashes = words * root.pool_size
    return tagged.pool.tolist(), MIX_START * pow(MIX_STEP, hashes, 2**32) % 2**32


def _word_count(entropy: Any) -> int:
    """Return the number of 32-bit words that a SeedSequence makes of some entropy."""
    if isinstance(entropy, Iterable):
        return sum(map(_word_count, entropy))
    return max(1, -(-int(entropy).bit_length() // 32))


def _ziggurat() -> tuple[Words, Floats, Floats]:
    """Return Marsaglia and Tsang's 256 layers for the exponential, rounded as in NumPy."""
    with localcontext(prec=30):
        height = (-_TAIL).exp()
        area = (_TAIL + 1) * height
        edges = [_TAIL]
        heights = [height]
        for _ in range(254):
            heights.append(heights[-1] + area / edges[-1])
            edges.append(-heights[-1].ln())
        edges = [_TAIL + 1, *edges[::-1]]
        heights = [Decimal(1), *heights[::-1]]
        inner = [_TAIL, Decimal(0), *edges[1:-1]]
        limits = [int(a / b * 2**53) & ~1 for a, b in zip(inner, edges, strict=True)]
    return np.array(limits, np.uint64), np.array(edges, float) / 2**53, np.array(heights, float)


LAYER_LIMITS, LAYER_SCALES, LAYER_HEIGHTS = _ziggurat()
