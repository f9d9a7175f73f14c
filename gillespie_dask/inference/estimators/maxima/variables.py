"""The variables of a maximum. A store has its points along `replicate`, like any job's rows."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gillespie_dask.inference.estimators.maxima.layout import (
    COURSE,
    LAYOUT,
    MAXIMUM,
    NAME,
    START,
    STEP,
    Layout,
)
from gillespie_dask.inference.estimators.maxima.race import OUTCOMES, Climb, Race
from gillespie_dask.inference.estimators.maxima.searcher import Searcher, combined
from gillespie_dask.inference.estimators.maxima.spec import MaximumSpec
from gillespie_dask.inference.estimators.maxima.trust import doubts
from gillespie_dask.inference.likelihoods.kinds import kind_mark
from gillespie_dask.inference.likelihoods.swarms import values_by_name
from gillespie_dask.problem.state.walks import Scales
from gillespie_dask.runs.ensemble.coordinates import Names, as_labels
from gillespie_dask.runs.ensemble.variables import make_coordinate, replicate_coordinate
from gillespie_dask.runs.origin import with_origin
from gillespie_dask.runs.verdict import verdict_of, with_verdict
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

_MOST_STEPS = 80  # that are kept of a course; a longer one is thinned


class _Variable(NamedTuple):
    dims: tuple[str, ...]  # after the point
    dtype: Any
    attrs: Mapping[str, Any]


def _described(dims: tuple[str, ...], dtype: Any, text: str) -> _Variable:
    return _Variable(dims, dtype, {"long_name": text})


_RESULTS = {
    "log_likelihood": _described((START,), float, "at the start's estimate, computed afresh"),
    "log_likelihood_sem": _described((START,), float, "its standard error"),
    "scores": _described((START,), np.int64, "how many fresh likelihoods it is the mean of"),
    "outcome": _described((START,), np.int64, f"as a place among: {', '.join(OUTCOMES)}"),
    "steps": _described((START,), np.int64, "passes through the data, or the optimiser's gains"),
    "work": _described((START,), np.int64, "the most events between two times, at the estimate"),
    "event_limit": _described(
        (START,), np.int64, "events between two times, beyond which paths are dropped"
    ),
    "position": _described((START, NAME), float, "of the estimate, from 0 to 1 between the bounds"),
    "spread": _described((START, NAME), float, "how far the search wanders about that position"),
    COURSE: _described((START, STEP, NAME), float, "the estimate after each step"),
    "course_log_likelihood": _described((START, STEP), float, "as the search saw it"),
    "course_step": _described(
        (START, STEP), float, "the step's number, as long courses are thinned"
    ),
}


class Naming:
    """The names that a maximum's variables and dims have, which clash with no other."""

    def __init__(self, spec: MaximumSpec) -> None:
        models = spec.likelihood.models
        dated = next((model for model in models if model.network.calendar), models[0])
        names = Names(dated, [START, STEP, NAME, *_RESULTS, *spec.likelihood.findings])
        box = spec.box
        self.variables = {given.target.name: names.claim(given.target.name) for given in box.bounds}
        self.profiled = {given.target.name: names.claim(given.target.name) for given in box.profile}
        axes = dict.fromkeys(axis for given in box.bounds for axis in given.target.axes)
        self.dims = {(dim, labels): names.claim(dim) for dim, labels in axes}


def _variables(spec: MaximumSpec) -> tuple[dict[str, _Variable], dict[str, Any]]:
    """Return every variable, and the labels along every dim."""
    naming = Naming(spec)
    variables = {
        naming.variables[given.target.name]: _Variable(
            (START, *(naming.dims[axis] for axis in given.target.axes)),
            float,
            {"limits": " to ".join(map(given.text, given.numbers))},
        )
        for given in spec.box.bounds
    }
    variables |= _RESULTS
    for name, finding in spec.likelihood.findings.items():
        variables[name] = _Variable((), finding.dtype, finding.attrs)
    labels = {START: np.arange(spec.starts), STEP: np.arange(_MOST_STEPS)}
    labels[NAME] = as_labels(spec.box.elements)
    labels |= {dim: as_labels(along) for (_, along), dim in naming.dims.items()}
    return variables, labels


def empty_points(spec: MaximumSpec, rows: int) -> Arrays:
    """Return unfilled arrays for every variable of so many points."""
    variables, labels = _variables(spec)
    return {
        name: np.empty((rows, *(len(labels[dim]) for dim in variable.dims)), variable.dtype)
        for name, variable in variables.items()
    }


def results_of(spec: MaximumSpec, races: Sequence[Race[Climb]]) -> dict[str, Any]:
    """Return the variables of the starts of a point's races, but for the likelihood's findings."""
    scales = spec.scales_of(races[0].number)
    climbs = [climb for race in races for climb in race.climbs]
    positions = np.array([climb.position for climb in climbs])
    values = values_by_name(spec.box.sizes, scales.values(positions))
    heights, errors = np.array([combined(climb.scores) for climb in climbs]).T
    courses, course_heights, steps = zip(*(_course(climb, scales) for climb in climbs), strict=True)
    return {variable: values[name] for name, variable in Naming(spec).variables.items()} | {
        "log_likelihood": heights,
        "log_likelihood_sem": errors,
        "scores": [len(climb.scores) for climb in climbs],
        "outcome": [climb.outcome for climb in climbs],
        "steps": [len(climb.course) - 1 for climb in climbs],
        "work": [climb.work for climb in climbs],
        "event_limit": [Searcher(spec).scoring_limit(race) for race in races for _ in race.climbs],
        "position": positions,
        "spread": [climb.spreads for climb in climbs],
        COURSE: courses,
        "course_log_likelihood": course_heights,
        "course_step": steps,
    }


def _course(climb: Climb, scales: Scales) -> tuple[Floats, ...]:
    """Return the values, the heights and the numbers of the steps that are kept, and then NaN."""
    count = len(climb.course)
    steps: Ints = np.linspace(0, count - 1, min(count, _MOST_STEPS)).round().astype(np.int64)
    kept = scales.values(climb.course[steps]), climb.heights[steps], steps
    return tuple(
        np.concatenate([array, np.full((_MOST_STEPS - len(steps), *array.shape[1:]), np.nan)])
        for array in kept
    )


def maximum_schema(spec: MaximumSpec, grid: Grid, made_with: Mapping[str, str]) -> Schema:
    """Return the arrays and attributes of a maximum's results, in the shards of the grid."""
    variables, labels = _variables(spec)
    results = []
    for name, (dims, dtype, attrs) in variables.items():
        row_shape = tuple(len(labels[dim]) for dim in dims)
        shapes = (*grid.sizes, *row_shape), (*grid.shard, *row_shape)
        results.append(Array(name, (REPLICATE, *dims), *shapes, np.dtype(dtype), dict(attrs)))
    coordinates = [replicate_coordinate(range(spec.box.point_count))]
    coordinates += [make_coordinate(dim, (dim,), along) for dim, along in labels.items()]
    attrs = spec.likelihood.attributes(MAXIMUM, made_with) | kind_mark(spec.likelihood)
    attrs[LAYOUT] = json.dumps(_layout(spec))
    for given in spec.box.tried:
        if given.calendar:  # of the models of a sum, it is this one's that the dates are days in
            attrs["calendar"] = str(given.calendar)
    return Schema(tuple(results), tuple(coordinates), attrs)


def _layout(spec: MaximumSpec) -> dict[str, Any]:
    """Return the record that `Layout` reads."""
    naming = Naming(spec)
    box = spec.box

    def entries(givens: Any, variables: Mapping[str, str]) -> list[Any]:
        return [[variables[g.target.name], *g.record, g.target.is_count] for g in givens]

    return {
        "bounds": entries(box.bounds, naming.variables),
        "profile": entries(box.profile, naming.profiled),
        "is_noisy": bool(spec.likelihood.effort),
    }


def for_users(dataset: "xr.Dataset", origin: Any) -> "xr.Dataset":
    """Turn the arrays of a maximum into the dataset that users get, with its verdict.

    The points become a dim for each profiled name. Any that a store still lacks are NaN.
    """
    import xarray as xr

    points = dataset.drop_encoding().compute()
    layout = Layout.of(points)
    points["outcome"] = points["outcome"].dims, np.array(OUTCOMES, object)[points["outcome"]]
    used_steps = int(points["course_step"].count(STEP).to_numpy().max(initial=0))
    points = points.isel({STEP: slice(used_steps)})

    shape = [len(entry.numbers) for entry in layout.profile]
    points = points.reindex({REPLICATE: np.arange(np.prod(shape, dtype=int))})
    dims = [entry.variable for entry in layout.profile]
    places = xr.Variable(dims, np.arange(points.sizes[REPLICATE]).reshape(shape))
    results = points.drop_vars(REPLICATE).isel({REPLICATE: places})
    results = results.assign_coords({entry.variable: entry.numbers for entry in layout.profile})

    reasons = []
    if about_inputs := dataset.attrs.get("doubts"):  # the likelihood has inherited these
        reasons.append(about_inputs.removesuffix("."))
    if dataset.sizes[REPLICATE] < points.sizes[REPLICATE]:
        reasons.append("The search is unfinished")
    else:
        reasons += doubts(results)
    return with_origin(with_verdict(results, verdict_of(reasons)), MAXIMUM, origin)
