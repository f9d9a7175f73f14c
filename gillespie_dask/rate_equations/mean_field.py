"""`mean_field` checks its arguments, solves each sweep point and labels the results."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
from numpy.typing import ArrayLike

from gillespie_dask.arguments import finite, whole
from gillespie_dask.dates import DATE, When, with_date
from gillespie_dask.errors import InputError, SimulationError, TooLargeError
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.failures.faults import Fault
from gillespie_dask.problem.results.outputs import OUTPUTS
from gillespie_dask.problem.spec import Spec
from gillespie_dask.runs.ensemble.checking import make_spec
from gillespie_dask.runs.ensemble.variables import make_schema, versions
from gillespie_dask.runs.origin import with_origin
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.storage.grid import Grid
from gillespie_dask.typedefs import REPLICATE, Floats

if TYPE_CHECKING:
    import xarray as xr

METHOD = "mean_field"  # in the results' attributes
INPUTS = "inputs"  # the attribute that lists what was given

_RTOL = 1e-8
_ATOL = 1e-10
_MAX_INTERVAL_STEPS = 100_000
_OUTPUTS = ("counts", "firings", "derived", "first_fired")
_ATTRIBUTES = ("t_start", "versions", "axes", "calendar", "model", "trusted", "doubts")


def mean_field(
    model: Model,
    *,
    times: ArrayLike | Iterable[When],
    t_start: When | None = None,
    parameters: Mapping[str, Any] | None = None,
    initial: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
    record: Iterable[str] | None = None,
    rtol: float = _RTOL,
    atol: float = _ATOL,
    max_interval_steps: int = _MAX_INTERVAL_STEPS,
) -> "xr.Dataset":
    """Solve the rate equations: the limit of large counts, which has no noise and no extinction.

    A draw counts as its mean, and `2 A -> B @ mass_action(k)` has the rate k A^2. Delays and stays
    are refused.

    Args:
        model: The model to solve.
        times: The output times, or dates if the model has a calendar.
        t_start: The time at which the initial counts hold, by default 0.
        parameters: Values for the model's parameters, by name.
        initial: Initial counts, by name.
        sweep: Several values to try for each of some names, as for `Ensemble`.
        record: The names to record, as for `Ensemble`. Observations are left out.
        rtol: The error allowed in one step of the solver, as a share of each count.
        atol: The error allowed in one step of the solver, in individuals.
        max_interval_steps: More steps than this between two output times is an error.

    Returns:
        A Dataset that is laid out as an ensemble's, but with floats and no replicates.

    Example:
        >>> model = gd.Model(species={"I": 1000}, reactions={"recover": "I -> 0 @ 0.5 * I"})
        >>> solution = gd.mean_field(model, times=[0, 1, 2])
        >>> solution["counts"].sel(species="I").round(1).values.tolist()
        [1000.0, 606.5, 367.9]
    """
    spec = make_spec(
        model,
        times=times,
        replicates=1,
        t_start=t_start,
        parameters=parameters,
        initial=initial,
        sweep=sweep,
        record=record,
        method="direct",
        sweeps_draws=True,
    )
    return warned_of(_solved(spec, rtol, atol, max_interval_steps), stacklevel=2)


def mean_field_beside(ensemble: Spec) -> "xr.Dataset":
    """Solve the rate equations with an ensemble's model, times, inputs and recorded names."""
    if ensemble.start is not None:
        raise InputError(
            "each replicate of a continued run starts from a state of its own; "
            "call gd.mean_field with the counts to start from"
        )
    spec = make_spec(
        ensemble.model,
        times=ensemble.times,
        replicates=1,
        t_start=ensemble.t_start,
        method="direct",
        record=ensemble.options.recorded.over_time,
    )
    return _solved(replace(spec, inputs=ensemble.inputs), _RTOL, _ATOL, _MAX_INTERVAL_STEPS)


def _solved(spec: Spec, rtol: float, atol: float, max_interval_steps: int) -> "xr.Dataset":
    """Solve each sweep point of a spec, and return the results as a Dataset."""
    # SciPy's solvers are slow to import.
    from gillespie_dask.rate_equations.solution import System, solve
    from gillespie_dask.rate_equations.solvers import Accuracy
    from gillespie_dask.rate_equations.state import Starts, UnsolvableError

    recorded = spec.options.recorded._replace(observation=())  # rate equations draw no reports
    if spec.options.recorded.observation and not any(recorded):
        raise InputError(
            "record names only observations, which the mean field leaves out; "
            "record the species or reactions that they read"
        )
    spec = replace(spec, options=spec.options._replace(recorded=recorded))
    _refuse_delays(spec.model.network)
    for item in spec.inputs.items:
        if REPLICATE in item.dims:
            raise InputError(f"the mean field has no replicates for {item.name} to vary by")
    rtol = finite(rtol, "rtol")
    atol = finite(atol, "atol")
    if not (1e-13 <= rtol <= 1e-3 and atol > 0):
        raise InputError(f"rtol must be from 1e-13 to 1e-3 and atol above 0, got {rtol} and {atol}")
    accuracy = Accuracy(rtol, atol, whole(max_interval_steps, "max_interval_steps", 1))

    results = _empty_results(spec)
    starts = Starts(spec)
    system = System(starts.problem, spec.times, accuracy)
    for point in np.ndindex(spec.sizes[:-1]):
        state = starts.state(point)
        where = _describe(spec, point)
        try:
            with np.errstate(all="ignore"):
                solve(system, state, {name: array[point] for name, array in results.items()})
        except Fault as fault:
            raise fault.explain(starts.problem, where, spec.model.hints) from None
        except UnsolvableError as error:
            time = with_date(float(f"{state.time:.9g}"), spec.model.network.calendar)
            raise SimulationError(f"{where} at time {time}: {error}") from None
    return _dataset(spec, results, {"method": METHOD, "rtol": rtol, "atol": atol})


def _refuse_delays(network: Network) -> None:
    delayed = [
        f"reaction {name} {'is a stay' if reaction.is_stay else 'has a delay'}"
        for name, reaction in network.reactions.items()
        if reaction.after is not None
    ]
    delayed += [
        f"event {name} has a delay"
        for name, event in network.events.items()
        if event.after is not None
    ]
    if delayed:
        raise InputError(
            f"{delayed[0]}, which rate equations cannot hold; write the wait as a chain of "
            f"stages, each left at a constant rate, or take the mean of an ensemble"
        )


def _describe(spec: Spec, point: tuple[int, ...]) -> str:
    """Name the solution at one sweep point, for a message."""
    points = zip(spec.inputs.points.items(), point, strict=True)
    at = ", ".join(f"{dim}={labels[place]}" for (dim, labels), place in points)
    return f"the mean field ({at})" if at else "the mean field"


def _empty_results(spec: Spec) -> dict[str, Floats]:
    recorded = spec.options.recorded
    shapes = {
        name: (*spec.sizes[:-1], *OUTPUTS[name].shape(recorded, len(spec.times)))
        for name in _OUTPUTS
    }
    size = 8 * sum(map(math.prod, shapes.values()))
    if size > psutil.virtual_memory().available:
        raise TooLargeError(
            f"the mean field would take {size / 2**30:,.1f} GiB, more than is free; "
            f"record less, or ask for fewer times or sweep points"
        )
    return {name: np.empty(shape) for name, shape in shapes.items()}


def _dataset(spec: Spec, results: Mapping[str, Floats], attrs: dict[str, Any]) -> "xr.Dataset":
    """Label the results as those of an ensemble of one, but without the dim of replicates."""
    import xarray as xr

    schema = make_schema(spec, Grid(spec.sizes, spec.sizes), versions())
    variables = {
        array.name: (
            [dim for dim in array.dims if dim != REPLICATE],
            results[array.name],
            {"long_name": OUTPUTS[array.name].meaning},
        )
        for array in schema.results
        if array.name in results
    }
    coords = {
        coord.array.name: (coord.array.dims, coord.values(slice(None)))
        for coord in schema.coordinates
    }
    del coords[REPLICATE]
    if calendar := spec.model.network.calendar:
        coords[DATE] = ("time",), calendar.dates(spec.times)
    attrs |= {key: schema.attrs[key] for key in _ATTRIBUTES if key in schema.attrs}
    attrs[INPUTS] = json.dumps(json.loads(schema.attrs["ensemble"])["inputs"])
    return with_origin(xr.Dataset(variables, coords, attrs), INPUTS, spec)
