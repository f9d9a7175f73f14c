"""`from_op_system`: a compiled spec and its values to the keywords of an `Ensemble`."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np

from gillespie_dask.errors import InputError, InputTypeError, ModelError, brief, suggest
from gillespie_dask.expressions.namespace import Namespace
from gillespie_dask.formats.opsystem.channels import channels
from gillespie_dask.formats.opsystem.dimensions import Dimensions
from gillespie_dask.formats.optional import require
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import dim_names
from gillespie_dask.model.schema import at

if TYPE_CHECKING:
    import xarray as xr

_EARLIEST = -1e308  # in op-system a table's first value also holds before its first time


class EnsembleInputs(TypedDict):
    """Keywords of `Ensemble`. With no replicate axis there is only the model."""

    model: Model
    parameters: NotRequired[dict[str, "xr.DataArray"]]
    initial: NotRequired[dict[str, "xr.DataArray"]]
    replicates: NotRequired[list[int]]


def from_op_system(
    compiled: Any,
    *,
    initial: Mapping[str, Any],
    parameters: Mapping[str, Any] | None = None,
    replicate_axis: str | None = None,
    replicate_ids: Sequence[int] | None = None,
) -> EnsembleInputs:
    """Translate an op-system model into keywords for `gd.Ensemble`.

    Use the result as `gd.Ensemble(**inputs, times=..., seed=...)`.

    Args:
        compiled: What `op_system.compile_spec` returns for a `transitions` spec.
        initial: A mapping from each state to its counts. Those are a number, an array in the order
            of the state's axes, or a labelled pandas or xarray object.
        parameters: A mapping from each parameter to its values, in the same forms.
        replicate_axis: An axis whose coordinates become independent replicates.
        replicate_ids: One ID for each of those coordinates. By default they are 0, 1, 2 and so on.

    Returns:
        A dict that has the `model`. With a `replicate_axis` it also has `parameters`, `initial` and
        `replicates`.

    Example:
        >>> import op_system
        >>> recovery = {"name": "recovery", "from": "I", "to": "R", "rate": "gamma"}
        >>> spec = {"kind": "transitions", "state": ["I", "R"], "transitions": [recovery]}
        >>> inputs = gd.from_op_system(
        ...     op_system.compile_spec(spec), initial={"I": 10, "R": 0}, parameters={"gamma": 0.5}
        ... )
        >>> inputs["model"].to_dict()["reactions"]
        {'recovery': 'I -> R @ gamma * I'}
    """
    _refuse_unsupported(compiled)
    dims = Dimensions(compiled, replicate_axis)
    ids = list(range(dims.replicates) if replicate_ids is None else replicate_ids)
    if replicate_ids is not None and (replicate_axis is None or len(ids) != dims.replicates):
        raise InputError("replicate_ids takes one ID for each coordinate of replicate_axis")
    shapes = dict.fromkeys(compiled.param_names, ()) | dict(compiled.meta.get("shaped_params", ()))
    for mask in compiled.meta.get("op_system_synth_constants", ()):
        shapes.pop(mask, None)
    tables = dict(compiled.meta.get("time_varying_params", ()))
    parameters = parameters or {}
    _check_names("initial", initial, dims.states)
    _check_names("parameters", parameters, shapes | tables)

    names = Namespace()
    for name in (*dims.states, *shapes | tables, *dims.axes.labels):
        names.claim(name)
    counts = _Section(dims, names)
    constants = _Section(dims, names)
    for name, axes in dims.states.items():
        with at("initial", name):
            counts.add(name, axes, counts.array(initial[name], axes))
    for name, axes in (shapes | tables).items():
        with at("parameters", name):
            values = constants.array(parameters[name], axes)
            if name in tables:
                constants.add_table(name, axes, values, compiled.meta["time_axis"])
            else:
                constants.add(name, axes, values)

    states = {name: dims.trace(name, axes) for name, axes in dims.states.items()}
    traced = {name: dims.trace(name, shapes.get(name, ())) for name in shapes | tables}
    reactions = {}
    for reaction in compiled.reactions:
        with at(f"transition {reaction.name}"):
            for name, text in channels(reaction, dims, states, traced):
                reactions[names.claim(name)] = text
    used = {axis for axes in (*dims.states.values(), *shapes.values()) for axis in axes}
    model = Model(
        axes={
            axis: dims.axes.labels[axis] for axis in dims.kept([*dims.axes.labels]) if axis in used
        },
        species=counts.entries,
        parameters=constants.entries,
        reactions=reactions,
        check_reactants=False,
    )
    if replicate_axis is None:
        return {"model": model}
    return {
        "model": model,
        "parameters": constants.varied,
        "initial": counts.varied,
        "replicates": ids,
    }


def _refuse_unsupported(compiled: Any) -> None:
    op_system = require("op_system", install="op-system", purpose="from_op_system")
    if not isinstance(compiled, op_system.CompiledRhs):
        raise InputTypeError(
            f"expected the result of op_system.compile_spec, got {brief(compiled)}"
        )
    if compiled.reaction_gaps:
        gaps = ", ".join(f"{gap.origin} ({gap.reason})" for gap in compiled.reaction_gaps[:8])
        raise ModelError(
            f"op-system leaves these dynamics out of its reactions: {gaps}. "
            f"It takes a transitions spec in which every transition has a name"
        )
    if not compiled.reactions:
        raise ModelError("the spec has no transitions")
    if compiled.operators or compiled.history_requirements:
        raise ModelError("operators and history terms are not supported: they are no jumps")
    tables = [name for name, _ in compiled.meta.get("time_varying_params", ())]
    if tables and compiled.meta.get("time_interpolation") != "previous":
        raise ModelError(
            f"the continuous time table {tables[0]} is not supported; "
            f"with 'time_interpolation: previous' each value holds until the next"
        )


def _check_names(what: str, given: Mapping[str, Any], wanted: Collection[str]) -> None:
    if not isinstance(given, Mapping):
        raise InputTypeError(f"{what} must map names to values, got {brief(given)}")
    for name in given:
        if name not in wanted:
            raise ModelError(f"{what}: unknown name {brief(name)}{suggest(name, wanted)}")
    missing = [name for name in wanted if name not in given]
    if missing:
        raise ModelError(f"{what}: no value for {', '.join(missing[:12])}")


class _Section:
    """The species or the parameters of the model.

    `entries` has the first replicate's values, for the model. `varied` has every replicate's.
    """

    def __init__(self, dims: Dimensions, names: Namespace) -> None:
        self.dims = dims
        self.names = names
        self.entries: dict[str, Any] = {}
        self.varied: dict[str, xr.DataArray] = {}

    def array(self, value: Any, axes: Sequence[str]) -> Any:
        """Return a value that the user gave as an array of numbers along these axes."""
        values = np.array(self.dims.axes.flatten(value, axes))
        if values.dtype.kind not in "biuf":
            raise ModelError(f"expected numbers, got {brief(value)}")
        return values.reshape(self.dims.shape(axes))

    def add(self, name: str, axes: Sequence[str], values: Any) -> None:
        """Add an array of species or parameters."""
        kept = self.dims.kept(axes)
        if len(axes) - len(kept) > 1:
            raise self.dims.coupling(f"{name} has that axis twice")
        if len(kept) < len(axes):
            import xarray as xr  # slow to import, and needed by no other format

            values = np.moveaxis(values, axes.index(self.dims.replicate_axis), 0)
            self.varied[name] = xr.DataArray(values, dims=["replicate", *dim_names(kept)])
            values = values[0]
        self.entries[_indexed(name, kept)] = values.tolist()

    def add_table(self, name: str, axes: Sequence[str], values: Any, time_axis: str) -> None:
        """Add a table over time. Each row is a parameter, so that replicates can differ in it."""
        others = [axis for axis in axes if axis != time_axis]
        kept = self.dims.kept(others)
        variables = [f"{axis}_index" for axis in dim_names(kept)]
        steps = {}
        for row, time in enumerate(self.dims.axes.labels[time_axis]):
            row_name = self.names.claim(f"{name}_{row}")
            self.add(row_name, others, values.take(row, axis=axes.index(time_axis)))
            steps[time if row else _EARLIEST] = _indexed(row_name, variables)
        loops = [f"{variable} in {axis}" for variable, axis in zip(variables, kept, strict=True)]
        self.entries[_indexed(name, loops)] = {"steps": steps}


def _indexed(name: str, indices: Sequence[str]) -> str:
    return f"{name}[{', '.join(indices)}]" if indices else name
