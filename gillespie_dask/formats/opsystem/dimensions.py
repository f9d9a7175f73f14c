"""The axes of an op-system spec, and its cells' names once one axis has become the replicates."""

import re
from collections.abc import Sequence
from typing import Any

from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.trees import Expr, Name, rewrite
from gillespie_dask.formats.opsystem.tracing import Traced
from gillespie_dask.model.network.axes import Axes, element_name


class Dimensions:
    """The axes of a spec and of each of its states. A cell is one element of an array."""

    def __init__(self, compiled: Any, replicate_axis: str | None) -> None:
        declared = compiled.meta.get("axes") or ()
        self.axes = Axes({axis["name"]: tuple(axis["coords"]) for axis in declared})
        self.replicate_axis = replicate_axis
        if replicate_axis is not None and replicate_axis not in self.axes.labels:
            hint = suggest(replicate_axis, self.axes.labels)
            raise ModelError(f"the spec has no axis {brief(replicate_axis)}{hint}")
        self.replicates = 1 if replicate_axis is None else len(self.axes.labels[replicate_axis])
        self.states = self._state_axes(compiled)
        for state, axes in self.states.items():
            if replicate_axis is not None and replicate_axis not in axes:
                raise self.coupling(f"the state {state} does not have that axis, so it is shared")
        # For each placeholder: its name in the model, and the replicates that it belongs to.
        self._owners: dict[Expr, tuple[Name, set[str]]] = {}

    def shape(self, axes: Sequence[str]) -> tuple[int, ...]:
        """Return the length of each of these axes."""
        return tuple(len(self.axes.labels[axis]) for axis in axes)

    def kept(self, axes: Sequence[str]) -> list[str]:
        """Return those of the axes that the model keeps: all but the axis of replicates."""
        return [axis for axis in axes if axis != self.replicate_axis]

    def flat_name(self, name: str, axes: Sequence[str], labels: Sequence[Any]) -> str:
        """Return the model's name for a cell, which has no label for the replicate."""
        pairs = zip(axes, labels, strict=True)
        kept = [label for axis, label in pairs if axis != self.replicate_axis]
        return element_name(name, kept) if kept else name

    def trace(self, name: str, axes: Sequence[str]) -> Traced:
        """Return an array of placeholders, and note the replicate that each belongs to."""
        cells = []
        for labels in self.axes.grid(axes):
            pairs = zip(axes, labels, strict=True)
            owners = {label for axis, label in pairs if axis == self.replicate_axis}
            cells.append(Name(element_name(name, labels)))
            self._owners[cells[-1]] = Name(self.flat_name(name, axes, labels)), owners
        return Traced.of(cells, self.shape(axes))

    def within(self, replicate: str, formula: Expr) -> Expr:
        """Rewrite a traced formula in the model's names. Raise if it reads another replicate."""

        def rename(node: Expr) -> Expr:
            if not isinstance(node, Name) or node not in self._owners:
                return node
            name, owners = self._owners[node]
            if owners - {replicate}:
                raise self.coupling(f"the rate at {replicate} reads {node.name}")
            return name

        return rewrite(formula, rename)

    def coupling(self, cause: str) -> ModelError:
        """Return the error for a spec whose replicates are not independent."""
        return ModelError(
            f"coupling across the axis {self.replicate_axis!r} is not supported, because "
            f"replicates are independent copies of one model: {cause}"
        )

    def _state_axes(self, compiled: Any) -> dict[str, tuple[str, ...]]:
        """Return each state's axes: from a reaction that changes it, or else from cell names."""
        known = {}
        for reaction in compiled.reactions:
            known[reaction.from_base] = reaction.full_axes
            to_axes = reaction.to_full_axes
            known[reaction.to_base] = reaction.full_axes if to_axes is None else to_axes
        return {
            state: known[state] if state in known else self._from_names(state, shape, compiled)
            for state, shape in compiled.template_shapes.items()
        }

    def _from_names(self, state: str, shape: tuple[int, ...], compiled: Any) -> tuple[str, ...]:
        """Read a state's axes off its first cell's name, such as `S__age_child__patch_north`."""
        axis_by_suffix = {
            re.sub(r"\W", "_", f"__{axis}_{labels[0]}", flags=re.ASCII): axis
            for axis, labels in self.axes.labels.items()
        }
        pattern = re.compile(re.escape(state) + f"({'|'.join(axis_by_suffix)})" * len(shape))
        for name in compiled.state_names:
            if match := pattern.fullmatch(name):
                return tuple(axis_by_suffix[part] for part in match.groups())
        raise ModelError(f"the axes of the state {state}, which no reaction changes, are unknown")
