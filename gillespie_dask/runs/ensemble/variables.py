"""The variables, coordinates and attributes of an ensemble's results, in memory or in a store."""

import functools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.arguments import Ids, id_array
from gillespie_dask.dates import DATE, MOMENT, Calendar
from gillespie_dask.expressions.trees import is_hidden
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import Axes, array_of
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.inputs.reuse import DRAWN_WITH, seed_mark
from gillespie_dask.problem.lineage import EARLIER_METHODS
from gillespie_dask.problem.options import AT_RESOLUTION, STEPPING, Recorded, method_text
from gillespie_dask.problem.results.long_steps import STEP_OUTPUTS
from gillespie_dask.problem.results.outputs import KEPT, MISSING, STOP_OUTPUTS, Output
from gillespie_dask.problem.spec import Spec
from gillespie_dask.runs.ensemble.coordinates import Names, swept_dims, varied_coordinates
from gillespie_dask.runs.ensemble.marks import Mark, checksum_of, method_marks
from gillespie_dask.runs.ensemble.records import root_seed, seed_text, split_model, to_record
from gillespie_dask.runs.ensemble.simulation import END_STATE, empty_arrays, kept_arrays
from gillespie_dask.runs.long_steps import has_step_findings, long_step_doubts, step_attributes
from gillespie_dask.runs.origin import with_origin
from gillespie_dask.runs.templates import new_dataset
from gillespie_dask.runs.verdict import (
    inherited_doubts,
    inherited_verdict,
    set_verdict,
    verdict_of,
)
from gillespie_dask.scheduling.job import InStore
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Coordinate, Schema
from gillespie_dask.typedefs import REPLICATE
from gillespie_dask.version import build

if TYPE_CHECKING:
    import xarray as xr

AXES_CHECKSUM = "axes_checksum"
STOP_CHECKSUM = "stop_checksum"
MODEL_CHECKSUM = "model_checksum"
SEED_CHECKSUM = "seed_checksum"
METHOD_CHECKSUM = "method_checksum"
# This attribute tells which of the names in `derived` are one of the three kinds below.
CONTINUOUS_NAMES = "continuous_names"
VARIABLE = "variable"
CONTINUOUS_SPECIES = "species"
FLOW = "flow"  # the firings of a reaction that changes only real numbers

_CHUNK_BYTES = 64 * 2**20  # a larger shard is cut along time
_COORDINATE_CHUNK = 2**18
_DATE_UNITS = "microseconds since 1970-01-01"
# A small model is repeated in the attributes, where it travels with any copy of the dataset.
_MODEL_ATTRIBUTE_BYTES = 100_000
_MODEL_ATTRIBUTE_REACTIONS = 1000


@functools.cache
def versions() -> dict[str, str]:
    """Return the versions of the packages that results depend on."""
    return {"gillespie_dask": build()} | {name: version(name) for name in ("numpy", "numba")}


def bytes_per_path(spec: Spec) -> int:
    """Return the size of one path's results, without its last state."""
    arrays = empty_arrays(spec, 0, with_states=False).values()
    return sum(math.prod(array.shape[1:]) * array.itemsize for array in arrays)


def make_schema(
    spec: Spec, grid: Grid, made_with: Mapping[str, str], reserved: Iterable[str] = ()
) -> Schema:
    """Return the layout of an ensemble's results, in which no input has a `reserved` name."""
    names = Names(spec, reserved)
    dims = swept_dims(spec, names)
    coordinates = list(_coordinates(spec, dims, names))
    non_index_names = " ".join(
        array.name for array, _ in coordinates if array.dims != (array.name,)
    )
    drawn_with = seed_mark(spec.seed, spec.generation, spec.lineage.stream_start)
    outputs = KEPT | STEP_OUTPUTS | STOP_OUTPUTS
    results = []
    for name, empty in kept_arrays(spec, 0).items():
        private = name in END_STATE
        output = outputs.get(name)
        output_dims = (f"{name}_column",) if output is None else output.dims
        attrs = {} if output is None else _describe(output, spec, drawn_with)
        if name in STEP_OUTPUTS:
            attrs |= step_attributes(name, spec)
        chunks = [*grid.shard, *empty.shape[1:]]
        if "time" in output_dims and chunks[-1]:
            room = _CHUNK_BYTES // (math.prod(grid.shard) * chunks[-1] * empty.itemsize)
            chunks[-2] = max(1, min(chunks[-2], room))
        shape = (*grid.sizes, *empty.shape[1:])
        if all(shape):
            array_dims = (*dims.values(), *output_dims)
            results.append(
                Array(name, array_dims, shape, tuple(chunks), empty.dtype, attrs, private)
            )
    attrs = _attributes(spec, made_with) | (
        {"coordinates": non_index_names} if non_index_names else {}
    )
    return Schema(tuple(results), tuple(coordinates), attrs)


def _describe(output: Output, spec: Spec, drawn_with: str) -> dict[str, Any]:
    attrs: dict[str, Any] = {"long_name": output.meaning, DRAWN_WITH: drawn_with}
    if output.between_outputs and spec.options.method in STEPPING:
        attrs["long_name"] += f", {AT_RESOLUTION}"
    if flags := output.flags:
        attrs |= {"flag_values": list(range(len(flags))), "flag_meanings": " ".join(flags)}
    if spec.may_miss_samples and "time" in output.dims and output.missing == MISSING:
        attrs["_FillValue"] = MISSING
    return attrs


def in_memory(schema: Schema, results: Mapping[str, NDArray[Any]]) -> "xr.Dataset":
    """Return the dataset that a store with this schema and these results would open as."""
    public = [array for array in schema.results if not array.private]
    variables = {}
    for array in public:
        values = results[array.name]
        if "_FillValue" in array.attrs:
            values = _masked_in_place(values)
        variables[array.name] = (array.dims, values.reshape(array.shape))
    coordinates = {}
    for array, read in schema.coordinates:
        labels = read(slice(None))
        coordinates[array.name] = (array.dims, labels.view(MOMENT) if _is_dates(array) else labels)
    dataset = new_dataset(variables, coordinates)
    for array in public:
        dataset.variables[array.name].attrs = _without(array.attrs, "_FillValue")
    dataset.attrs = _without(schema.attrs, "coordinates")
    return dataset


def _without(attrs: Mapping[str, Any], name: str) -> dict[Any, Any]:
    return {key: value for key, value in attrs.items() if key != name}


def dated_with_origin(dataset: "xr.Dataset", attribute: str, origin: Any) -> "xr.Dataset":
    """Return the dataset with its origin, and with dates if it has a calendar.

    The store's encoding is dropped, since it would save NaN as an integer.
    """
    import xarray as xr

    is_stored = isinstance(origin, InStore)
    if is_stored:
        dataset = dataset.drop_encoding()
    dataset = with_origin(dataset, attribute, origin)
    calendar = Calendar.starting(dataset.attrs.get("calendar"))
    if calendar and (is_stored or DATE not in dataset.variables):
        dates = xr.Variable("time", calendar.dates(dataset.variables["time"].to_numpy()))
        return dataset.assign_coords({DATE: dates})
    return dataset


def for_users(dataset: "xr.Dataset", origin: Any) -> "xr.Dataset":
    """Return the stored variables, made safe to mask, join and save."""
    dataset = dated_with_origin(dataset, "ensemble", origin)
    record = json.loads(dataset.attrs["ensemble"])
    unmarked = [
        variable
        for name, variable in dataset.variables.items()
        if DRAWN_WITH not in variable.attrs and name not in dataset.coords
    ]
    if unmarked and (root := record["seed"]):  # 0.1.0 did not store the mark
        for variable in unmarked:
            variable.attrs[DRAWN_WITH] = seed_mark(root_seed(**root))
    each_path = dataset.variables["termination"]
    if REPLICATE not in each_path.dims:  # a summary has its statistics in their place
        each_path = each_path[..., 0]
    marks = _marks(dataset.attrs, record, each_path.attrs.get(DRAWN_WITH))
    added = {name: _mark(each_path, *mark) for name, mark in marks.items() if name not in dataset}
    return _judged(dataset.assign(added), record)


def paths_in_memory(
    schema: Schema, results: Mapping[str, NDArray[Any]], origin: Any
) -> "xr.Dataset":
    """Return what `for_users` would make of a store with this schema and these results.

    The marks join the arrays first, since adding to a Dataset costs more than making one.
    """
    record = json.loads(schema.attrs["ensemble"])
    each_path = next(array for array in schema.results if array.name == "termination")
    taken = {array.name for array in schema.arrays}
    arrays = list(schema.results)
    results = dict(results)
    for name, (value, attrs) in _marks(schema.attrs, record, each_path.attrs[DRAWN_WITH]).items():
        if name not in taken:
            arrays.append(each_path._replace(name=name, dtype=value.dtype, attrs=attrs))
            results[name] = np.full(each_path.shape, value)
    dataset = in_memory(schema._replace(results=tuple(arrays)), results)
    return _judged(dated_with_origin(dataset, "ensemble", origin), record)


def _marks(
    attrs: Mapping[Any, Any], record: Mapping[str, Any], drawn_with: str | None
) -> dict[str, Mark]:
    """Return each variable that is the same for all paths.

    `concat` keeps the attributes of its first dataset alone, so each path gets checksums of those
    that analysis reads, and a mark if it is approximate.
    """
    sums = checksums(attrs)
    if drawn_with:
        sums[SEED_CHECKSUM] = checksum_of(drawn_with)
    if record["method"] != "direct":
        sums[METHOD_CHECKSUM] = checksum_of(method_text(record))
    meaning = "tells whether the attributes describe this path"
    marks = {name: Mark(np.int32(value), {"long_name": meaning}) for name, value in sums.items()}
    for name, mark in method_marks(record).items():
        marks[name] = mark._replace(value=np.float64(mark.value))
    return marks


def _judged(dataset: "xr.Dataset", record: Mapping[str, Any]) -> "xr.Dataset":
    """Give the dataset a verdict if its method's steps can be too long, and return it."""
    if has_step_findings(dataset):
        doubts = [*inherited_doubts(record), *long_step_doubts(dataset)]
        set_verdict(dataset, verdict_of(doubts))
    return dataset


def _mark(each_path: "xr.Variable", value: np.generic, attrs: dict[str, str]) -> "xr.Variable":
    """Return a variable that has one value for every path, and is lazy if `each_path` is."""
    import xarray as xr

    if each_path.chunks is None:
        values = np.full(each_path.shape, value)
    else:
        values = xr.full_like(each_path, value, value.dtype).data
    return xr.Variable(each_path.dims, values, attrs)


def stop_condition(attrs: Mapping[Any, Any]) -> str | None:
    """Return the `stop_when` of the results that have these attributes, or None."""
    condition: str | None = json.loads(attrs.get("ensemble", "{}")).get("stop_when")
    return condition


def checksums(attrs: Mapping[Any, Any]) -> dict[str, int]:
    """Return the checksums of those attributes that joined paths must share.

    They cover any axes, and with a `stop_when`, that condition and the model less its values.
    """
    texts = {}
    axes = json.loads(attrs.get("axes", "{}"))
    if labels := axes.get("labels"):
        kept = axes.get("kept")  # the entries of the sparse arrays that are recorded
        texts[AXES_CHECKSUM] = json.dumps([labels, kept] if kept else labels)
    if (condition := stop_condition(attrs)) is not None:
        texts[STOP_CHECKSUM] = "".join(condition.split())
        if "model" in attrs:
            model = json.loads(attrs["model"])
            names = {section: [*model.get(section, ())] for section in ("species", "parameters")}
            texts[MODEL_CHECKSUM] = json.dumps(model | names)
    return {name: checksum_of(text) for name, text in texts.items()}


def _masked_in_place(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Turn counts into floats in the same memory, with NaN for those that are missing."""
    flat = counts.reshape(-1)
    step = 2**20
    for start in range(0, len(flat), step):
        part = flat[start : start + step]
        part.view(np.float64)[:] = np.where(part == MISSING, np.nan, part)
    return counts.view(np.float64)


def _attributes(spec: Spec, made_with: Mapping[str, str]) -> dict[str, Any]:
    """Return the attributes, as plain text and numbers so that netCDF can hold them too."""
    record = to_record(spec)[0]
    network = spec.model.network
    recorded = spec.options.recorded
    attrs = {
        **inherited_verdict(record),
        "seed": seed_text(record["seed"]),
        **{key: record[key] for key in ("stream", "method", "method_revision", "t_start")},
        **spec.options.accuracy.attributes,
        "ensemble": json.dumps(record),
        "versions": json.dumps(made_with),
        **network.remembered("name attributes", recorded, lambda: _of_names(network, recorded)),
    }
    if earlier := spec.lineage.earlier_text:
        attrs[EARLIER_METHODS] = earlier
    if calendar := network.calendar:
        attrs["calendar"] = str(calendar)
    model = spec.model
    if text := network.remembered("model text", (model,), lambda: _model_text(model)):
        attrs["model"] = text
    return attrs


def _of_names(network: Network, recorded: Recorded) -> dict[str, str]:
    """Return the attributes that tell how the recorded names are laid out, and of what kind."""
    axes = axes_attribute(network.axes, (name for names in recorded for name in names))
    return {"axes": axes, **continuous_attributes(network, recorded.definition)}


def axes_attribute(axes: Axes, names: Iterable[str]) -> str:
    """Return the attribute by which the accessor lays these flat names out along their axes."""
    named = {array_of(name) for name in names}
    kept = {name: places.array.tolist() for name, places in axes.kept.items() if name in named}
    arrays = {name: over for name, over in axes.arrays.items() if not is_hidden(name)}
    return json.dumps({"labels": axes.labels, "arrays": arrays} | ({"kept": kept} if kept else {}))


def continuous_attributes(network: Network, names: Iterable[str]) -> dict[str, str]:
    """Return the attribute `CONTINUOUS_NAMES` for these real-valued names, if any needs it.

    An array is listed once, by its own name.
    """
    if not network.variables:
        return {}
    kinds = {}
    for array in network.families.gather(list(names)):
        if array in network.variables:
            kinds[array] = CONTINUOUS_SPECIES if array in network.continuous else VARIABLE
        elif network.families.sections[array] == "reactions":
            kinds[array] = FLOW
    return {CONTINUOUS_NAMES: json.dumps(kinds)} if kinds else {}


def _model_text(model: Model) -> str:
    """Return a model as JSON, or no text if it is too large for an attribute."""
    network = model.network
    if len(network.reactions) >= _MODEL_ATTRIBUTE_REACTIONS and not network.axes.labels:
        return ""
    data, arrays = split_model(model)
    text = json.dumps(data) if data and not arrays else ""
    return text if len(text) < _MODEL_ATTRIBUTE_BYTES else ""


def replicate_coordinate(ids: Ids) -> Coordinate:
    """Return the coordinate that has the IDs of a job's rows."""
    array = Array(REPLICATE, (REPLICATE,), (len(ids),), (_COORDINATE_CHUNK,), np.dtype("u8"), {})
    return Coordinate(array, lambda part: id_array(ids[part]))


def _coordinates(spec: Spec, dims: Mapping[str, str], names: Names) -> Iterator[Coordinate]:
    yield replicate_coordinate(spec.ids)
    yield make_coordinate("time", ("time",), spec.times)
    if calendar := spec.model.network.calendar:
        yield from _stored_dates(calendar.dates(spec.times))
    for dim, labels in spec.options.recorded._asdict().items():
        if labels:
            yield make_coordinate(dim, (dim,), np.array(labels, object))
    for name, varied in varied_coordinates(spec, dims, names).items():
        yield make_coordinate(name, varied.dims, varied.values)


def _stored_dates(dates: NDArray[Any]) -> Iterator[Coordinate]:
    """Yield the dates for readers with plain xarray, if they lie in the years that it reads.

    `gd.open` does not need them, since it computes dates from the calendar.
    """
    if ((dates >= np.datetime64("1678")) & (dates < np.datetime64("2262"))).all():
        array, values = make_coordinate(DATE, ("time",), dates.view(np.int64))
        yield Coordinate(array._replace(attrs={"units": _DATE_UNITS}), values)


def _is_dates(array: Array) -> bool:
    return array.attrs.get("units") == _DATE_UNITS


def make_coordinate(name: str, dims: tuple[str, ...], values: NDArray[Any]) -> Coordinate:
    """Return a coordinate with these values, chunked only along the replicates."""
    chunks = [max(1, size) for size in values.shape]
    if REPLICATE not in dims:
        array = Array(name, dims, values.shape, tuple(chunks), values.dtype, {})
        return Coordinate(array, lambda _: values.copy())
    axis = dims.index(REPLICATE)
    chunks[axis] = max(1, _COORDINATE_CHUNK * chunks[axis] // max(1, values.size))
    array = Array(name, dims, values.shape, tuple(chunks), values.dtype, {})
    return Coordinate(array, lambda part: values[(slice(None),) * axis + (part,)].copy())
