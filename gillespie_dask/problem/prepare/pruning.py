"""Finds the reactions that a zero silences for good, such as an entry of a matrix."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gillespie_dask.expressions.facts import Logic, when_zero
from gillespie_dask.expressions.trees import Call, Expr, Name, factors, nodes, plain_numbers
from gillespie_dask.expressions.vectors import Vector, thawed
from gillespie_dask.model.network.network import Callback, Network
from gillespie_dask.typedefs import Ints

T = TypeVar("T")

# The parameters that are always 0; for a family, with a mask of the elements that are.
Zeros: TypeAlias = Mapping[str, Vector | None]


def zeros_among(values: Mapping[str, Any]) -> dict[str, Vector | None]:
    """Return the zeros among `values`, which never change and are the same for every path."""
    zeros: dict[str, Vector | None] = {}
    for name, value in values.items():
        if np.ndim(value) and not value.all():
            zeros[name] = Vector(value[:, 0] == 0)
        elif not np.ndim(value) and value == 0:
            zeros[name] = None
    return zeros


def live_reactions(network: Network, zeros: Zeros) -> dict[str, Ints | None]:
    """Return the families that can fire, each with the rows that can."""
    live: dict[str, Ints | None] = {}
    for name, reaction in network.reactions.items():
        silent = _is_silent(network, reaction.propensity, zeros)
        size = network.families.sizes.get(name)
        if size is None and not silent:
            live[name] = None
        elif size is not None and not np.all(silent):
            live[name] = np.flatnonzero(~np.broadcast_to(silent, size))
    return live


def when_silent(
    network: Network, propensity: Expr, given: Callable[[Expr], T], logic: Logic[T]
) -> T:
    """Return when a propensity of this network is zero, given when some of its parts are."""

    def is_signed(name: Name) -> bool:
        return name.name not in network.amounts

    if network.has_old_zeros:  # which were seen only in a factor that stands alone
        propensity = Call("*", tuple(filter(_stands_alone, factors(propensity))))
    return when_zero(propensity, given, logic, is_signed)


def _stands_alone(factor: Expr) -> bool:
    return not (isinstance(factor, Call) and factor.args)


def _is_silent(network: Network, propensity: Expr | Callback, zeros: Zeros) -> Any:
    """Return a bool, or a mask with one for each element of a family."""

    def is_zero(part: Expr) -> Any:
        if not isinstance(part, Name):
            return plain_numbers(part) == 0
        if part.name not in zeros:
            return False
        mask = zeros[part.name]
        return mask is None or mask.array[thawed(part.places or 0)]

    if not isinstance(propensity, Expr):
        return False
    if all(is_zero(part) is False for part in nodes(propensity)):  # as in most, and quick to see
        return False
    return when_silent(network, propensity, is_zero, Logic(_in_any, _in_all))


def _in_any(masks: Iterable[Any]) -> Any:
    return functools.reduce(operator.or_, masks, False)


def _in_all(masks: Iterable[Any]) -> Any:
    common: Any = True
    for mask in masks:
        if mask is False:  # so the rest of a long sum need not be read
            return False
        common = common & mask
    return common
