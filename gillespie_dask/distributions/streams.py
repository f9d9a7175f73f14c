"""Stream scheme OPB1: how streams are seeded, and the constants that reproduce NumPy's draws.

A replicate's stream is a PCG64DXSM, seeded through a SeedSequence whose spawn key is the root's
followed by `TAG` and the two halves of the replicate's ID. A stream is held as four 64-bit words:
the high and low halves of its state, and then those of its increment.
"""

from collections.abc import Iterable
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
        return np.ascontiguousarray(_seeded(seed ^ mask if key else seed).T)
    if key:
        spawn_key = (*seed.spawn_key, *key)
        seed = np.random.SeedSequence(seed.entropy, spawn_key=spawn_key, pool_size=seed.pool_size)
    streams = np.empty((len(ids), 4), np.uint64)
    for first in range(0, len(ids), _BLOCK):
        block = slice(first, first + _BLOCK)
        streams[block] = _seeded(_seed_words(seed, ids[block])).T
    return streams


def mixed(words: Any) -> Any:
    """Return SplitMix64's hash of each word."""
    words = (words ^ words >> 30) * SPLIT_FIRST
    words = (words ^ words >> 27) * SPLIT_SECOND
    return words ^ words >> 31


def branched(streams: Words, keys: Words) -> Words:
    """Derive an unrelated stream from each of `streams`, for each key in turn."""
    branches: Words = mixed(streams ^ mixed(keys)[:, None, None]).reshape(-1, 4)
    branches[:, 3] |= 1  # a PCG's increment is odd
    return branches


def fanned_out(streams: Words, count: int) -> Words:
    """Replace each stream with `count` unrelated ones, which lie next to each other."""
    if not streams.size:
        return np.zeros((len(streams) * count, streams.shape[1]), np.uint64)
    by_key = branched(streams, np.arange(1, count + 1, dtype=np.uint64))
    return np.ascontiguousarray(by_key.reshape(count, -1, 4).swapaxes(0, 1)).reshape(-1, 4)


def _seed_words(root: np.random.SeedSequence, ids: Words) -> Words:
    """Return what `generate_state(4, uint64)` gives for each replicate's SeedSequence."""
    if len(ids) == 1:  # as in a sampler's loop, where NumPy's own is several times faster
        key = (*root.spawn_key, TAG, int(ids[0]) & _HALF, int(ids[0]) >> 32)
        sequence = np.random.SeedSequence(root.entropy, spawn_key=key, pool_size=root.pool_size)
        return np.array([sequence.generate_state(4, np.uint64)], np.uint64)
    words, multiplier = _absorb_root(root)
    pool = [np.full(len(ids), word, np.uint32) for word in words]

    def scramble(value: Any, step: int) -> Any:
        nonlocal multiplier
        value = value ^ multiplier
        multiplier = multiplier * step & _HALF
        value = value * multiplier
        return value ^ value >> 16

    for half in (ids.astype(np.uint32), (ids >> 32).astype(np.uint32)):
        for place, word in enumerate(pool):
            blend = MIX_LEFT * word - MIX_RIGHT * scramble(half, MIX_STEP)
            pool[place] = blend ^ blend >> 16
    multiplier = OUTPUT_START
    halves = np.array([scramble(pool[n % len(pool)], OUTPUT_STEP) for n in range(8)], "u8")
    result: Words = (halves[0::2] | halves[1::2] << 32).T
    return result


def _seeded(words: Words) -> Words:
    """Return PCG states as four rows, seeded as NumPy seeds them."""
    seed_high, seed_low, sequence_high, sequence_low = words.T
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


def _absorb_root(root: np.random.SeedSequence) -> tuple[Words, int]:
    """Return the pool and the hash multiplier once all but the replicate's ID is mixed in."""
    key = (*root.spawn_key, TAG)
    tagged = np.random.SeedSequence(root.entropy, spawn_key=key, pool_size=root.pool_size)
    words = max(_word_count(root.entropy), root.pool_size) + _word_count(key)
    hashes = words * root.pool_size
    return tagged.pool.astype(np.uint64), MIX_START * pow(MIX_STEP, hashes, 2**32) % 2**32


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
