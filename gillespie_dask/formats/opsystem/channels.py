"""An op-system reaction, which is an array of channels, to single native reactions."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import checked_size
from gillespie_dask.expressions.trees import TIME, ZERO, Expr, show
from gillespie_dask.formats.draft import equation
from gillespie_dask.formats.opsystem.dimensions import Dimensions
from gillespie_dask.formats.opsystem.tracing import Traced


def channels(
    reaction: Any, dims: Dimensions, states: Mapping[str, Traced], parameters: Mapping[str, Traced]
) -> Iterator[tuple[str, str]]:
    """Yield the name and text of each channel that can fire, in op-system's row-major order."""
    _check_stays_in_replicate(reaction, dims)
    axes = (*reaction.from_axes, *reaction.routed_axes)
    try:
        traced = reaction.resolved_propensity_fn(Traced.of([TIME], ()), dict(states), **parameters)
    except (ValueError, AttributeError) as error:
        raise ModelError(f"the rate cannot be translated: {error}") from error
    formulas = np.broadcast_to(traced.cells, dims.shape(axes)).flat
    seen: dict[str, Expr] = {}
    cells = itertools.product(*map(range, dims.shape(axes)))
    for cell, labels, traced_formula in zip(cells, dims.axes.grid(axes), formulas, strict=True):
        checked_size(traced_formula)
        replicate = dict(zip(axes, labels, strict=True)).get(dims.replicate_axis, "")
        formula = dims.within(replicate, traced_formula)
        # Square brackets would declare an array, whose elements all share one formula.
        indices = dims.flat_name("", axes, labels).replace("[", "(").replace("]", ")")
        name = reaction.name + indices
        if name in seen:
            if seen[name] != formula:
                raise dims.coupling(f"the rate has another form at {replicate}")
            continue
        seen[name] = formula
        if formula != ZERO:
            yield name, f"{_equation(reaction, dims, cell)} @ {show(formula)}"


def _check_stays_in_replicate(reaction: Any, dims: Dimensions) -> None:
    axis = dims.replicate_axis
    if axis is not None and not (axis in reaction.from_axes and axis in reaction.to_axes):
        raise dims.coupling("the transition moves along that axis, or is pinned on it")


def _equation(reaction: Any, dims: Dimensions, cell: tuple[int, ...]) -> str:
    rank = len(reaction.from_axes)
    source = dict(zip(reaction.from_axes, cell[:rank], strict=True)) | dict(reaction.from_pinned)
    target = source | dict(reaction.pinned)
    target |= dict(zip(reaction.routed_axes, cell[rank:], strict=True))
    target |= {axis: source[axis] + step for axis, step in reaction.offsets}
    return equation(_side(reaction.from_base, source, dims), _side(reaction.to_base, target, dims))


def _side(state: str | None, places: Mapping[str, int], dims: Dimensions) -> dict[str, int]:
    """Return one side of a channel. It is empty with no state, or off the end of an axis."""
    if state is None:
        return {}
    axes = dims.states[state]
    labels = dims.axes.labels
    if not all(0 <= places[axis] < len(labels[axis]) for axis in axes):
        return {}
    return {dims.flat_name(state, axes, [labels[axis][places[axis]] for axis in axes]): 1}
