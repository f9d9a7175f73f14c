"""`mean_field` runs an ensemble in which nothing is left to fire, and labels it as one curve."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gillespie_dask.arguments import finite, whole
from gillespie_dask.dates import DATE, When
from gillespie_dask.errors import InputError
from gillespie_dask.model.model import Model, as_declared
from gillespie_dask.problem.lineage import EARLIER_METHODS
from gillespie_dask.problem.options import MEAN_FIELD, Recorded
from gillespie_dask.problem.results.outputs import KEPT, MISSING
from gillespie_dask.problem.spec import Spec
from gillespie_dask.runs.ensemble.checking import make_recorded, make_spec
from gillespie_dask.runs.ensemble.continuous import model_to_run, warn_of_unchecked_invariants
from gillespie_dask.runs.ensemble.counters import warn_of_reset_counters
from gillespie_dask.runs.ensemble.job import EnsembleJob
from gillespie_dask.runs.ensemble.simulation import END_STATE
from gillespie_dask.runs.ensemble.variables import CONTINUOUS_NAMES, make_schema, versions
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.origin import with_origin
from gillespie_dask.runs.templates import new_dataset
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.storage.grid import Grid
from gillespie_dask.typedefs import REPLICATE, Floats

if TYPE_CHECKING:
    import xarray as xr

INPUTS = "inputs"  # the attribute that lists what was given

_ATOL = 1e-10
_MAX_INTERVAL_STEPS = 1_000_000
_ATTRIBUTES = (
    "t_start",
    "versions",
    "axes",
    "calendar",
    "model",
    "trusted",
    "doubts",
    EARLIER_METHODS,
    CONTINUOUS_NAMES,
)


class _Job(EnsembleJob):
    """An ensemble whose last states are of no use."""

    def empty(self, rows: int) -> Arrays:
        arrays = super().empty(rows)
        return {name: array for name, array in arrays.items() if name not in END_STATE}


def mean_field(
    model: Model,
    *,
    times: ArrayLike | Iterable[When],
    t_start: When | None = None,
    start: "xr.Dataset | None" = None,
    parameters: Mapping[str, Any] | None = None,
    initial: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
    record: Iterable[str] | None = None,
    tolerance: float | None = None,
    rtol: float | None = None,
    atol: float = _ATOL,
    max_interval_steps: int = _MAX_INTERVAL_STEPS,
    client: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """Solve the rate equations: the limit of large counts, which has no noise and no extinction.

    A draw counts as its mean, and `2 A -> B @ mass_action(k)` has the rate k A^2. A stay must be
    exponential, or gamma with a whole shape. Other delays are refused.

    The inputs take the forms that `gd.Ensemble` describes, but nothing can vary by replicate.

    Args:
        model: The model to solve.
        times: The output times, or dates if the model has a calendar.
        t_start: The time at which the initial counts hold, by default 0.
        start: The `ds.gillespie.states()` of an earlier run. There is one solution from each.
        parameters: Values for the model's parameters, by name.
        initial: Initial counts, by name. They need not be whole.
        sweep: Several values to try for each of some names, as for `gd.Ensemble`.
        record: The names to record, as for `gd.Ensemble`. An observation is given as its mean.
        tolerance: The error allowed in one step of the integrator, as a share of each value. It
            is 1e-8 by default, and may be from 1e-13 to 1e-3.
        rtol: SciPy's name for `tolerance`. Give only one of the two.
        atol: The error allowed in one step of the integrator, in individuals.
        max_interval_steps: It is an error if the integrator needs more steps than this between two
            output times.
        client: A Dask `Client` or a scheduler's address, to solve the points of a sweep on.
        workers: How many cores to use when there is no client; by default all.
        progress: Whether to show a bar; by default in a terminal or a notebook.

    Returns:
        A Dataset in memory that is laid out as an ensemble's, but with real numbers. It has
        replicates only if it begins from states that have them.

    Example:
        >>> model = gd.Model(species={"I": 1000}, reactions={"recover": "I -> 0 @ 0.5 * I"})
        >>> solution = gd.mean_field(model, times=[0, 1, 2])
        >>> solution["counts"].sel(species="I").round(1).values.tolist()
        [1000.0, 606.5, 367.9]
    """
    if rtol is not None and tolerance is not None:
        raise InputError("rtol is another name for tolerance; give only one of them")
    if finite(atol, "atol") <= 0:
        raise InputError(f"atol must be above 0, got {atol}")
    record = record if record is None or isinstance(record, str) else list(record)
    spec = make_spec(
        model,
        times=times,
        replicates=1 if start is None else None,
        seed=0,
        t_start=t_start,
        start=start,
        parameters=parameters,
        initial=initial,
        sweep=sweep,
        record=record,
        method=MEAN_FIELD,
        tolerance=tolerance if rtol is None else rtol,
        atol=float(atol),
        max_interval_events=whole(max_interval_steps, "max_interval_steps", 1),
        reports_means=True,
        sweeps_draws=start is None,
    )
    warn_of_unchecked_invariants(spec.model)
    has_replicates = start is not None and REPLICATE in start.dims
    if not has_replicates:
        _refuse_replicates(spec)
    results = compute_in_memory(_Job(spec, "auto"), client, workers, None, progress)
    warn_of_reset_counters(spec, record)
    return warned_of(_dataset(spec, record, results, has_replicates), stacklevel=2)


def mean_field_beside(ensemble: Spec) -> "xr.Dataset":
    """Solve the rate equations with an ensemble's model, times, inputs and recorded names."""
    if ensemble.start is not None:
        raise InputError(
            "each replicate of a continued run starts from a state of its own; "
            "call gd.mean_field with one of them as start"
        )
    _refuse_replicates(ensemble)
    record = ensemble.options.recorded.over_time
    spec = make_spec(
        ensemble.model,
        times=ensemble.times,
        replicates=1,
        seed=0,
        t_start=ensemble.t_start,
        record=record,
        method=MEAN_FIELD,
        atol=_ATOL,
        max_interval_events=_MAX_INTERVAL_STEPS,
        reports_means=True,
    )
    model = model_to_run(spec.model, MEAN_FIELD, spec.options.accuracy, ensemble.inputs.items)
    spec = replace(spec, model=model, inputs=ensemble.inputs)
    results = compute_in_memory(_Job(spec, "auto"), None, None, None, False)
    return _dataset(spec, record, results, has_replicates=False)


def _refuse_replicates(spec: Spec) -> None:
    for item in spec.inputs.items:
        if REPLICATE in item.dims:
            raise InputError(f"the mean field has no replicates for {item.name} to vary by")


def _dataset(spec: Spec, record: Any, results: Arrays, has_replicates: bool) -> "xr.Dataset":
    """Label the results as those of an exact ensemble, in which species are counts."""
    model = as_declared(spec.model)
    recorded = make_recorded(model.network, record, None)
    labelled = replace(spec, model=model, options=spec.options._replace(recorded=recorded))
    schema = make_schema(labelled, Grid(spec.sizes, spec.sizes), versions())
    arrays = _as_declared(results, spec.options.recorded, recorded)
    dropped = () if has_replicates else (REPLICATE,)
    variables = {}
    for array in schema.results:
        if array.name in arrays:
            sizes = {
                dim: size
                for dim, size in zip(array.dims, array.shape, strict=True)
                if dim not in dropped
            }
            variables[array.name] = tuple(sizes), arrays[array.name].reshape([*sizes.values()])
    coords = {
        array.name: (array.dims, read(slice(None)))
        for array, read in schema.coordinates
        if array.name not in dropped
    }
    if calendar := model.network.calendar:
        coords[DATE] = ("time",), calendar.dates(spec.times)
    dataset = new_dataset(variables, coords)
    for name in variables:
        dataset.variables[name].attrs = {
            "long_name": "mean report" if name == "reports" else KEPT[name].meaning
        }
    accuracy = spec.options.accuracy
    ensemble = json.loads(schema.attrs["ensemble"])
    dataset.attrs = {
        "method": MEAN_FIELD,
        "rtol": accuracy.tolerance,
        "atol": accuracy.atol,
        **{key: schema.attrs[key] for key in _ATTRIBUTES if key in schema.attrs},
        INPUTS: json.dumps(ensemble["inputs"]),
    }
    if "intervals" in ensemble:  # which firings a report counts
        dataset.attrs["intervals"] = json.dumps(ensemble["intervals"])
    return with_origin(dataset, INPUTS, spec)


def _as_declared(results: Arrays, computed: Recorded, declared: Recorded) -> dict[str, Floats]:
    """Take the species and the firings of flows out of `derived`, where an engine puts them."""
    of_events = np.where(results["firings"] == MISSING, np.nan, results["firings"])
    values = np.concatenate([results["derived"], of_events], axis=-1)
    column_of = {
        name: place for place, name in enumerate((*computed.definition, *computed.reaction))
    }
    labels = {
        "counts": declared.species,
        "firings": declared.reaction,
        "derived": declared.definition,
    }
    arrays = {
        output: values[..., [column_of[name] for name in names]] for output, names in labels.items()
    }
    return arrays | {name: results[name] for name in ("first_fired", "reports")}
