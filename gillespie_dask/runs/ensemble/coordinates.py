"""The coordinates of results and of states: the swept dims, and the inputs that lie along them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import DATE, date_text
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import dim_names
from gillespie_dask.problem.inputs.given_states import INPUT, SHARED, STEPS_ALONG
from gillespie_dask.problem.inputs.input_values import takes_initial
from gillespie_dask.problem.inputs.inputs import RESULT_DIMS, Input
from gillespie_dask.problem.inputs.sparse_inputs import ON_AXES, entry_dim, labels_checksum
from gillespie_dask.problem.inputs.table_inputs import TABLE_RULES
from gillespie_dask.problem.results.long_steps import STEP_OUTPUTS
from gillespie_dask.problem.results.outputs import KEPT, STOP_OUTPUTS
from gillespie_dask.problem.spec import Spec
from gillespie_dask.storage.files import PRIVATE
from gillespie_dask.typedefs import REPLICATE, START_STATE

_UNSAFE_IN_A_PATH = re.compile(r'[/\\:*?"<>|\0-\x1f]|^\.|^_(?=_)')


class Labelled(NamedTuple):
    """The dims, values and attributes of one coordinate."""

    dims: tuple[str, ...]
    values: NDArray[Any]
    attrs: dict[str, Any]


class Names:
    """Gives inputs names that can be folders and that no result has, by adding underscores."""

    def __init__(self, source: Spec | Model, reserved: Iterable[str] = ()) -> None:
        network = (source if isinstance(source, Model) else source.model).network
        self._taken = {*RESULT_DIMS, *KEPT, *STEP_OUTPUTS, PRIVATE, "zarr.json", *reserved}
        if isinstance(source, Spec) and source.has_absorbed_at:
            self._taken.update(STOP_OUTPUTS)
        if not network.observations:  # the stores of such a model may have inputs of these names
            self._taken -= {"observation", "reports"}
        if network.calendar:
            self._taken.add(DATE)

    def claim(self, name: str) -> str:
        """Return a safe name, like this one, that is still free, and mark it as taken."""
        name = re.sub(r"\s", "_", _UNSAFE_IN_A_PATH.sub("-", name))
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def as_labels(labels: Any) -> NDArray[Any]:
    """Return labels as an array, with text as objects, which is how a store holds it."""
    array = np.array(labels)
    return array.astype(object) if array.dtype.kind == "U" else array


def swept_dims(spec: Spec, names: Names) -> dict[str, str]:
    """Return what each swept dim, and last the replicate, is called in a dataset."""
    return {dim: names.claim(dim) for dim in spec.inputs.points} | {REPLICATE: REPLICATE}


def varied_coordinates(spec: Spec, dims: Mapping[str, str], names: Names) -> dict[str, Labelled]:
    """Return the coordinates of the inputs that vary between the paths of the results."""
    items = [
        item for item in spec.inputs.items if item.dims and not _repeats_its_labels(item, spec)
    ]
    items = [item for item in items if START_STATE not in item.dims]  # results have no such dim
    return _coordinates(spec, items, dims, names)


def carried_coordinates(spec: Spec, dims: Mapping[str, str], names: Names) -> dict[str, Labelled]:
    """Return the coordinates of the inputs that states carry on: all but initial values."""
    network = spec.model.network
    items = [item for item in spec.inputs.items if not takes_initial(network, item.name)]
    return _coordinates(spec, items, dims, names)


def _coordinates(
    spec: Spec, items: list[Input], dims: Mapping[str, str], names: Names
) -> dict[str, Labelled]:
    def add_index(dim: str, labels: Any) -> None:
        coordinates[dim] = Labelled(
            (dim,), as_labels(labels), {INPUT: ""}
        )  # no input, whatever its name

    coordinates: dict[str, Labelled] = {}
    axes = spec.model.network.axes
    axis_dims = dict[str, str]()
    for dim, points in spec.inputs.points.items():
        add_index(dims[dim], points)
    for item in items:
        name = names.claim(item.name)
        over = axes.arrays.get(item.name, ())
        item_dims = [dims[dim] for dim in item.dims]
        attrs = {INPUT: item.name}
        attrs |= {} if REPLICATE in item.dims else {SHARED: "yes"}
        if item.times is not None:
            attrs[STEPS_ALONG] = names.claim(f"{name}_time")
            item_dims.append(attrs[STEPS_ALONG])
            add_index(item_dims[-1], item.times)
        if item.table_rules is not None:
            attrs[TABLE_RULES] = item.table_rules
        if item.name in axes.kept:
            over = ()
            item_dims.append(names.claim(entry_dim(item.name)))
            add_index(item_dims[-1], axes.kept[item.name].array)
            coordinates[item_dims[-1]].attrs[ON_AXES] = labels_checksum(axes, item.name)
        for dim, axis in zip(dim_names(over), over, strict=True):
            if dim not in axis_dims:
                axis_dims[dim] = names.claim(dim)
                add_index(axis_dims[dim], axes.labels[axis])
            item_dims.append(axis_dims[dim])
        shape = [
            len(spec.ids) if dim == REPLICATE else len(coordinates[dim].values) for dim in item_dims
        ]
        coordinates[name] = Labelled(tuple(item_dims), item.values.reshape(shape), attrs)
    return coordinates


def _repeats_its_labels(item: Input, spec: Spec) -> bool:
    """Return True if an input's values are just the labels of the dim that has its name."""
    alone = item.dims == (item.name,) and item.times is None and item.name != REPLICATE
    if not (alone and item.values.size and (item.values == item.values[..., :1]).all()):
        return False
    labels = spec.inputs.points[item.name]
    values = item.values[:, 0, 0]
    if labels.dtype.kind != "U":
        return np.array_equal(labels, values)
    calendar = spec.model.network.calendar
    return calendar is not None and labels.tolist() == date_text(calendar.dates(values))
