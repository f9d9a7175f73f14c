"""Picks a channel in time that does not grow with their number.

Each upper bound is rounded up to a float with a short mantissa, its *level*, and the channels of
a level form a *group*: the composition of Slepoy, Thompson and Plimpton (J. Chem. Phys.
128:205101, 2008). The total is summed afresh from the levels' sizes, so it cannot drift.
"""

import math

import numpy as np

from gillespie_dask.jit.intrinsics import bits_of, float_of, leading_zeros, select
from gillespie_dask.jit.structs import Short, Struct
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Ints, Shorts

_DROPPED_BITS = 50  # leaves four levels to an octave
_HINTS = 256
_LEVELS = 2 ** (63 - _DROPPED_BITS)


class Group(Struct):
    start: Short  # in `Groups.members`
    size: Short
    capacity: Short


class Share(Struct):
    """The part of the total that falls to a group with members."""

    begin: float
    ceiling: float
    inverse: float
    start: int
    last: float


class Membership(Struct):
    level: Short  # 0 for a channel that cannot fire
    place: Short


class Groups(Struct):
    by_level: Group
    occupied: Ints  # a bit for each level that has members, 64 to a word
    top: int
    bottom: int
    members: Shorts
    spare: Shorts
    used: int
    room: int
    memberships: Membership
    shares: Share
    share_count: int
    hints: Ints  # the share that a draw in each of equal buckets last fell on
    total: float  # NaN while the shares are out of date


def new_groups(channels: int) -> Groups:
    room = 8 * channels + 64
    return Groups(
        by_level=Group(_LEVELS),
        occupied=np.zeros(_LEVELS // 64, np.int64),
        bottom=_LEVELS,
        members=np.zeros(room, np.int32),
        spare=np.zeros(room, np.int32),
        room=room,
        memberships=Membership(channels),
        shares=Share(min(channels, _LEVELS) + 2, begin=math.inf),
        hints=np.zeros(_HINTS, np.int64),
    )


@jit
def clear(groups: Groups, channels: int) -> None:
    for level in range(groups.bottom, groups.top + 1):
        groups.by_level[level].size = groups.by_level[level].capacity = 0
        groups.occupied[level >> 6] = 0
    for channel in range(channels):
        groups.memberships[channel].level = 0
    groups.top, groups.bottom, groups.used, groups.total = 0, _LEVELS, 0, math.nan


@inline
def set_bound(groups: Groups, channel: int, bound: float) -> None:
    level = bits_of(abs(bound)) + (1 << _DROPPED_BITS) - 1 >> _DROPPED_BITS
    if level != groups.memberships[channel].level:
        _move(groups, channel, level)


@jit
def _move(groups: Groups, channel: int, level: int) -> None:
    membership = groups.memberships[channel]
    if membership.level:
        old = groups.by_level[membership.level]
        old.size -= 1
        groups.occupied[membership.level >> 6] ^= (old.size == 0) << (membership.level & 63)
        last = groups.members[old.start + membership.place] = groups.members[old.start + old.size]
        groups.memberships[last].place = membership.place
    membership.level, groups.total = level, math.nan
    if level:
        new = groups.by_level[level]
        groups.top, groups.bottom = max(groups.top, level), min(groups.bottom, level)
        if new.size == new.capacity:
            _grow(groups, new)
        membership.place = new.size
        groups.members[new.start + new.size] = channel
        new.size += 1
        groups.occupied[level >> 6] |= 1 << (level & 63)


@jit
def _grow(groups: Groups, level: Group) -> None:
    """Double a level's room, packing all of them afresh if need be. Members keep their order."""
    if groups.used + 2 * level.size + 2 > groups.room:
        groups.used = 0
        for other in range(groups.bottom, groups.top + 1):
            _relocate(groups, groups.by_level[other], groups.spare, 2 * groups.by_level[other].size)
        groups.members, groups.spare = groups.spare, groups.members
    _relocate(groups, level, groups.members, 2 * level.size + 2)


@jit
def _relocate(groups: Groups, level: Group, members: Shorts, capacity: int) -> None:
    for place in range(level.size):
        members[groups.used + place] = groups.members[level.start + place]
    level.start, level.capacity = groups.used, capacity
    groups.used += capacity


@jit
def add_up(groups: Groups) -> None:
    total, count = 0.0, 0
    for word in range(groups.top >> 6, (groups.bottom >> 6) - 1, -1):
        bits = groups.occupied[word]
        while bits:
            highest = 63 - leading_zeros(bits)
            bits, number = bits ^ 1 << highest, 64 * word + highest
            level = groups.by_level[number]
            share, ceiling = groups.shares[count], float_of(number << _DROPPED_BITS)
            share.begin, share.ceiling, share.inverse = total, ceiling, 1 / ceiling
            total += ceiling * level.size
            share.start, share.last = level.start, level.size - 1
            count += 1
    for unused in range(count, groups.share_count):
        groups.shares[unused].begin = math.inf
    groups.total, groups.share_count = total, count


@inline
def pick_channel(groups: Groups, pick: float) -> tuple[int, float]:
    """A channel, and what is left of the uniform draw: the propensity needed to accept it."""
    member, needed = member_at(groups, pick)
    return groups.members[member], needed


@inline
def member_at(groups: Groups, pick: float) -> tuple[int, float]:
    target, bucket = pick * groups.total, int(pick * _HINTS)
    number = groups.hints[bucket]
    share = groups.shares[number]
    if (target < share.begin) | (target >= share[1].begin):
        number = groups.hints[bucket] = _search(groups, target)
        share = groups.shares[number]
    position = (target - share.begin) * share.inverse
    place = int(select(position < share.last, position, share.last))
    return share.start + place, (position - place) * share.ceiling


@inline
def _search(groups: Groups, target: float) -> int:
    number, span = 0, groups.share_count
    while span > 1:
        half = span >> 1
        number += half * (groups.shares[number + half].begin <= target)
        span -= half
    return number
