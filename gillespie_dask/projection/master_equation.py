"""`master_equation` checks its arguments, and solves each sweep point."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from gillespie_dask.dates import When
from gillespie_dask.errors import InputError
from gillespie_dask.model.model import Model
from gillespie_dask.problem.options import Recorded
from gillespie_dask.projection.limits import (
    MAX_STATES,
    TOLERANCE,
    checked_limits,
    checked_start,
    refuse_unsuitable,
)
from gillespie_dask.runs.ensemble.checking import make_spec
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    import xarray as xr


def master_equation(
    model: Model,
    *,
    times: ArrayLike | Iterable[When],
    start: str | None = None,
    t_start: When | None = None,
    parameters: Mapping[str, Any] | None = None,
    initial: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
    record: Iterable[str] | None = None,
    stop_when: str | None = None,
    tolerance: float = TOLERANCE,
    max_states: int = MAX_STATES,
) -> "xr.Dataset":
    """Solve the master equation: the probability of every state, with no sampling error.

    It finds the states that matter by itself. Delays, draws of real numbers and stays that are not
    exponential are refused.

    The inputs take the forms that `gd.Ensemble` describes, but nothing can vary by replicate.

    Args:
        model: The model to solve.
        times: The output times, or dates if the model has a calendar.
        start: "stationary" begins in the distribution that the initial counts settle into, with the
            rates held as they are at `t_start`. By default it begins in the initial counts.
        t_start: The time at which it begins, by default 0.
        parameters: Values for the model's parameters, by name.
        initial: Initial counts, by name.
        sweep: Several values to try for each of some names, as for `gd.Ensemble`.
        record: The species, definitions and parameters to keep; by default the model's choice.
        stop_when: A condition that ends a path. `stopped` is the probability that it has been met.
        tolerance: The most probability that may be lost to states which are left out, from 1e-280
            to 0.01.
        max_states: A solution that needs more states than this is refused. The limits on memory and
            on work grow with it.

    Returns:
        A Dataset in memory. It has the `probability` of each `state` at each `time`, the states'
        `counts`, and the probability that is `lost`. Its `gillespie` accessor has the methods
        below.

    Example:
        >>> model = gd.Model(
        ...     species={"rna": 0}, reactions={"make": "0 -> rna @ 4", "decay": "rna -> 0 @ rna"}
        ... )
        >>> law = gd.master_equation(model, times=[0], start="stationary")
        >>> law.gillespie.distribution("rna")["probability"][:3].round(4).values.tolist()
        [0.0183, 0.0733, 0.1465]
    """
    # These need Numba, which is slow to import.
    from gillespie_dask.projection.dataset import as_dataset
    from gillespie_dask.projection.laws import Laws

    is_stationary = checked_start(start)
    tolerance, max_states = checked_limits(tolerance, max_states)
    if isinstance(model, Model):
        refuse_unsuitable(model.network)
    spec = make_spec(
        model,
        times=times,
        replicates=1,
        seed=0,
        t_start=t_start,
        parameters=parameters,
        initial=initial,
        sweep=sweep,
        record=record,
        stop_when=stop_when,
        method="direct",
        sweeps_draws=True,
    )
    for item in spec.inputs.items:
        if REPLICATE in item.dims:
            raise InputError(f"the master equation has no replicates for {item.name} to vary by")
    recorded = _of_states(spec.options.recorded, model, is_given=record is not None)
    spec = replace(spec, options=spec.options._replace(recorded=recorded))
    return warned_of(as_dataset(Laws(spec, is_stationary, tolerance, max_states)), stacklevel=2)


def _of_states(recorded: Recorded, model: Model, *, is_given: bool) -> Recorded:
    """Return those of the recorded names that a state has a value for."""
    if is_given and recorded.reaction:
        raise InputError(
            f"record: a state does not tell how often {recorded.reaction[0]} has fired; let it "
            f"make a species that counts its firings"
        )
    if is_given and recorded.observation:
        raise InputError(
            f"record: {recorded.observation[0]} is an observation; record what it reads, or "
            f"compare it with data by gd.Snapshots"
        )
    species = recorded.species
    if not (species or recorded.definition):
        species = model.network.families.flat_names("species")
    return Recorded(species, (), recorded.definition, (), ())
