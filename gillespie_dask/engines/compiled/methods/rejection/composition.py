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
    """The channels whose bounds have the same level."""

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
    """The group that a channel is in, and its place among the members."""

    level: Short  # 0 for a channel that cannot fire
    place: Short


class Groups(Struct):
    """All the groups, and the shares of the total from which a channel is picked."""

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
    """Return empty groups, with room for this many channels."""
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
    """Take every channel out of its group."""
    for level in range(groups.bottom, groups.top + 1):
        groups.by_level[level].size = groups.by_level[level].capacity = 0
        groups.occupied[level >> 6] = 0
    for channel in range(channels):
        groups.memberships[channel].level = 0
    groups.top = 0
    groups.bottom = _LEVELS
    groups.used = 0
    groups.total = math.nan


@inline
def set_bound(groups: Groups, channel: int, bound: float) -> None:
    """Put a channel in the group of this upper bound."""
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
        last = groups.members[old.start + old.size]
        groups.members[old.start + membership.place] = last
        groups.memberships[last].place = membership.place
    membership.level = level
    groups.total = math.nan
    if level:
        new = groups.by_level[level]
        groups.top = max(groups.top, level)
        groups.bottom = min(groups.bottom, level)
        if new.size == new.capacity:
            _grow(groups, new)
        membership.place = new.size
        groups.members[new.start + new.size] = channel
        new.size += 1
        groups.occupied[level >> 6] |= 1 << (level & 63)


@jit
def _grow(groups: Groups, group: Group) -> None:
    """Double a group's room, packing all groups afresh if need be. Members keep their order."""
    if groups.used + 2 * group.size + 2 > groups.room:
        groups.used = 0
        for level in range(groups.bottom, groups.top + 1):
            _relocate(groups, groups.by_level[level], groups.spare, 2 * groups.by_level[level].size)
        groups.members, groups.spare = groups.spare, groups.members
    _relocate(groups, group, groups.members, 2 * group.size + 2)


@jit
def _relocate(groups: Groups, group: Group, members: Shorts, capacity: int) -> None:
    for place in range(group.size):
        members[groups.used + place] = groups.members[group.start + place]
    group.start = groups.used
    group.capacity = capacity
    groups.used += capacity


@jit
def add_up(groups: Groups) -> None:
    """Work out each group's share and the total, from the highest level down."""
    total = 0.0
    count = 0
    for word in range(groups.top >> 6, (groups.bottom >> 6) - 1, -1):
        bits = groups.occupied[word]
        while bits:
            highest = 63 - leading_zeros(bits)
            bits ^= 1 << highest
            level = 64 * word + highest
            group = groups.by_level[level]
            share = groups.shares[count]
            ceiling = float_of(level << _DROPPED_BITS)
            share.begin = total
            share.ceiling = ceiling
            share.inverse = 1 / ceiling
            total += ceiling * group.size
            share.start = group.start
            share.last = group.size - 1
            count += 1
    for unused in range(count, groups.share_count):
        groups.shares[unused].begin = math.inf
    groups.total = total
    groups.share_count = count


@inline
def pick_channel(groups: Groups, pick: float) -> tuple[int, float]:
    """Return the channel that a uniform draw picks, and the propensity needed to accept it."""
    member, needed = member_at(groups, pick)
    return groups.members[member], needed


@inline
def member_at(groups: Groups, pick: float) -> tuple[int, float]:
    """Return the place in `members` that a draw picks, and the propensity needed to accept it."""
    target = pick * groups.total
    bucket = int(pick * _HINTS)
    number = groups.hints[bucket]
    share = groups.shares[number]
    if (target < share.begin) | (target >= share[1].begin):
        number = _search(groups, target)
        groups.hints[bucket] = number
        share = groups.shares[number]
    position = (target - share.begin) * share.inverse
    place = int(select(position < share.last, position, share.last))
    return share.start + place, (position - place) * share.ceiling


@inline
def _search(groups: Groups, target: float) -> int:
    """Return the number of the share in which `target` lies."""
    number = 0
    span = groups.share_count
    while span > 1:
        half = span >> 1
        number += half * (groups.shares[number + half].begin <= target)
        span -= half
    return number
