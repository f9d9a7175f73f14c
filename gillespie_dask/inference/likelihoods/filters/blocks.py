"""`Blocks`: the axes whose labels a filter resamples one by one, and how they are chosen."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.errors import InputError, InputTypeError, brief, suggest
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.units import (
    NONE,
    SEVERAL,
    dependence_of,
    independent_axes,
    units_of,
)
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.inputs.given_states import are_marked_independent
from gillespie_dask.problem.results.filtering import BLOCK_OUTPUTS
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.problem.spec import Spec
from gillespie_dask.typedefs import START_STATE


class Blocks(NamedTuple):
    """The axes along which a filter's state is resampled in parts."""

    axes: tuple[str, ...]
    are_units: bool  # whether the model leaves them uncoupled, so that each is a filter of its own
    is_exact: bool  # whether the states that the filter starts from leave them so too

    def to_record(self) -> dict[str, str]:
        """Return what a store's options and a result's attributes say of them."""
        kinds = {"units": self.are_units, "blocks": not self.is_exact}
        return {kind: ", ".join(self.axes) for kind, applies in kinds.items() if applies}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self | None:
        """Return the blocks that `to_record` has described, or None if there are none."""
        axes = record.get("units") or record.get("blocks")
        if axes is None:
            return None
        return cls(tuple(axes.split(", ")), "units" in record, "blocks" not in record)

    def empty(self, paths: Spec, filters: int) -> Results:
        """Return unfilled arrays for the results by label of so many filters."""
        shape = paths.model.network.axes.shape(self.axes)
        return {
            name: np.empty((filters, *(len(paths.times) for _ in output.dims), *shape))
            for name, output in BLOCK_OUTPUTS.items()
        }


def block_labels(labels: Mapping[Any, Any], axes: Sequence[Any]) -> list[str]:
    """Return the words that name each block, such as "town Hull", given each axis's labels."""
    named = [[f"{axis} {label}" for label in np.asarray(labels[axis], object)] for axis in axes]
    return [", ".join(words) for words in itertools.product(*named)]


def choose_blocks(paths: Spec, weighed: Sequence[str], states: Any, asked: Any) -> Blocks | None:
    """Return the blocks that the user has `asked` for, or else any that lose nothing.

    `weighed` are the observations that have data, and `states` is the Dataset given as `start`.
    """
    network = paths.model.network
    wanted = _checked_axes(network, asked)
    independent = independent_axes(network, weighed)
    are_units = bool(independent) and set(wanted) <= set(independent)
    if are_units and _starts_independent(paths, weighed, independent, states):
        return Blocks(independent, are_units=True, is_exact=True)
    if not wanted:
        return None
    if not are_units:
        _check_weighed(network, weighed, wanted)
    if carried := [item.name for item in paths.inputs.items if START_STATE in item.dims]:
        raise InputError(
            f"the states differ in {carried[0]}, so a block would go on with another state's "
            f"value; give it under parameters, or leave blocks out"
        )
    return Blocks(independent if are_units else wanted, are_units, is_exact=False)


def _check_weighed(network: Network, weighed: Sequence[str], axes: tuple[str, ...]) -> None:
    """Refuse data that would weigh no block, though it tells of them."""
    graph = dependence_of(network, weighed)
    has_label = graph.labels(axes)[graph.weighed] != NONE
    along = " and ".join(axes)
    if not has_label.any():
        raise InputError(f"no observation with data lies along {along}, so no block can be weighed")
    if (is_crossing := ~has_label & graph.reads_labels(axes)[graph.weighed]).any():
        raise InputError(
            f"{weighed[is_crossing.argmax()]} reads the labels of {along} but has none itself, so "
            f"its data could weigh no block; leave that data out, or leave blocks out"
        )


def _checked_axes(network: Network, asked: Any) -> tuple[str, ...]:
    """Return the axes that `blocks=` names, in the model's order."""
    axes = listed(asked)
    for axis in axes:
        if not isinstance(axis, str):
            raise InputTypeError(f"expected the name of an axis, such as 'town', got {brief(axis)}")
        if axis not in network.axes.labels:
            raise InputError(f"the model has no axis {axis!r}{suggest(axis, network.axes.labels)}")
    return tuple(axis for axis in network.axes.labels if axis in axes)


def _starts_independent(
    paths: Spec, weighed: Sequence[str], axes: tuple[str, ...], states: Any
) -> bool:
    """Return True if no label's state at the start tells anything about another's."""
    start = paths.start
    if start is None or start.size == 1:
        return True
    if any(START_STATE in item.dims for item in paths.inputs.items):
        return False
    varied = [
        name
        for variable, names in (
            ("counts", start.labels.species),
            ("changed", start.labels.parameters),
        )
        for name, values in zip(names, np.moveaxis(start.handover[variable], -1, 0), strict=True)
        if not np.array_equal(values[..., 1:], values[..., :-1], equal_nan=True)
    ]
    if not varied and not start.labels.delayed:
        return True
    units = units_of(paths.model.network, weighed, axes)
    if not units.shared_sinks.keys().isdisjoint(varied):  # no state says which unit gave how many
        return False
    return are_marked_independent(states, axes) and SEVERAL not in units.readers(varied)
