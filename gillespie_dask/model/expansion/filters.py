"""Finds the elements that a key's filter keeps, as in `step[k in stage if k < 2]`."""

import math
from collections.abc import Sequence

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.parser import Loop
from gillespie_dask.expressions.trees import TIME, names_in, nodes
from gillespie_dask.expressions.vectors import joined
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.network.axes import Axes, check_count
from gillespie_dask.typedefs import Ints

MAX_FILTER_TERMS = 200_000_000
_BATCH = 2**14  # elements that are tested at once


def kept_places(axes: Axes, loops: Sequence[Loop], condition: str, among: Ints | None) -> Ints:
    """Return the row-major places at which the condition holds, of all or `among` some.

    In the condition, each variable stands for its position on its axis.
    """
    over = [loop.axis for loop in loops]
    variables = [loop.variable for loop in loops]
    readable = [variable for variable in variables if variables.count(variable) == 1]
    try:
        test = Binder(Axes(axes.labels), readable).expression(condition)
        if TIME.name in names_in(test):
            raise ModelError("it reads time")
    except ModelError as error:
        raise ModelError(f"a filter reads only numbers and its key's indices: {error}") from None
    shape = axes.shape(over)
    size = math.prod(shape) if among is None else len(among)
    check_count(size, over)
    if size * sum(1 for _ in nodes(test)) > MAX_FILTER_TERMS:
        raise ModelError(f"the filter expands to more than the limit of {MAX_FILTER_TERMS:,} terms")
    kept = []
    for first in range(0, size, _BATCH):
        places = np.arange(first, min(first + _BATCH, size))
        if among is not None:
            places = among[places]
        positions = np.array(np.unravel_index(places, shape), float)
        with np.errstate(all="ignore"):
            holds = evaluate(test, dict(zip(variables, positions, strict=True)))
        if np.isnan(holds).any():
            raise ModelError("the filter is undefined for some of the indices")
        kept.append(places[np.broadcast_to(holds != 0, places.shape)])
    return joined(kept)
