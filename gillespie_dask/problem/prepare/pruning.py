"""Finds the reactions that a factor of zero silences for good, such as an entry of a matrix."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from gillespie_dask.expressions.trees import Expr, Name, factors, plain_numbers
from gillespie_dask.expressions.vectors import Vector, thawed
from gillespie_dask.model.network.network import Network
from gillespie_dask.typedefs import Ints

# The parameters that are always 0; for a family, with a mask of the elements that are.
Zeros: TypeAlias = Mapping[str, Vector | None]


def zeros_among(values: Mapping[str, Any]) -> dict[str, Vector | None]:
    """`values` has the parameters that never change, and are the same for every path."""
    zeros: dict[str, Vector | None] = {}
    for name, value in values.items():
        if np.ndim(value) and not value.all():
            zeros[name] = Vector(value[:, 0] == 0)
        elif not np.ndim(value) and value == 0:
            zeros[name] = None
    return zeros


def live_reactions(network: Network, zeros: Zeros) -> dict[str, Ints | None]:
    """The families that can fire, each with the rows that can."""
    live: dict[str, Ints | None] = {}
    for name, reaction in network.reactions.items():
        silent, size = _is_silent(reaction.propensity, zeros), network.families.sizes.get(name)
        if size is None and not silent:
            live[name] = None
        elif size is not None and not np.all(silent):
            live[name] = np.flatnonzero(~np.broadcast_to(silent, size))
    return live


def _is_silent(propensity: Any, zeros: Zeros) -> Any:
    silent: Any = False
    for factor in factors(propensity) if isinstance(propensity, Expr) else ():
        if not isinstance(factor, Name):
            silent = silent | (plain_numbers(factor) == 0)
        elif factor.name in zeros:
            mask = zeros[factor.name]
            silent = silent | (mask is None or mask.array[thawed(factor.places or 0)])
    return silent
