"""Draws from a posterior among a run's inputs: replicate i takes draw i modulo their number.

As swept dims, `chain` and `draw` would give every draw the same random numbers.
"""

import json
import re
import sys
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gillespie_dask.arguments import Ids, id_array
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.inputs.best_values import BestValues
from gillespie_dask.problem.inputs.given_states import GivenStates, varies_by_state
from gillespie_dask.problem.inputs.nested import arrays_in, same_values, with_arrays
from gillespie_dask.problem.options import Accuracy
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# This coordinate of a posterior repeats the attributes that a run inherits from the fit. Unlike
# those of the Dataset, they stay with one variable and with what is computed from it.
FILTER_ID = "filter_id"
INHERITED = ("trusted", "priors", "method", "blocks", *Accuracy._fields)
HYPER = "hyperparameter"  # the attribute of a variable that only other priors read
_LABELS = ("chain", "draw")


class Given(NamedTuple):
    """A run's inputs, as name -> value."""

    sweep: Mapping[str, Any]
    parameters: Mapping[str, Any]
    initial: Mapping[str, Any]
    # The part of `parameters=` that is a posterior's or a maximum's. It may have counts, and the
    # rest goes first.
    fitted: dict[str, Any]


def sort_given(network: Network, sweep: Any, parameters: Any, initial: Any) -> Given:
    """Check that each argument is a mapping, and set the fitted values apart."""
    for argument, values in (("sweep", sweep), ("parameters", parameters), ("initial", initial)):
        if not isinstance(values, Mapping | None):
            raise InputTypeError(f"{argument} must map names to values, got {brief(values)}")
    sweep = sweep or {}
    initial = initial or {}
    if _is_posterior(parameters):
        return Given(sweep, {}, initial, by_fitted_name(parameters))
    if "maximum" in getattr(parameters, "attrs", ()):
        raise InputTypeError("parameters: of the results of gd.Maximize, give .gillespie.best()")
    plain = dict(parameters or {})
    names = [name for name, value in plain.items() if _holds_draws(value, network)]
    fitted = {name: plain.pop(name) for name in names}
    if isinstance(parameters, BestValues):
        found = {name: plain.pop(name) for name in parameters.unchanged_names()}
        fitted = BestValues(found) | fitted
    return Given(sweep, plain, initial, fitted)


def fits_behind(*arguments: Any) -> list[Mapping[Any, Any]]:
    """Return the inherited attributes of the fit behind each posterior or maximum in these."""
    of_datasets = [argument.attrs for argument in arguments if _is_posterior(argument)]
    marked = [array for array in arrays_in(arguments) if FILTER_ID in array.coords]
    maxima = [argument for argument in arguments if isinstance(argument, BestValues)]
    of_maxima = [values.fitted_by for values in maxima if values.fitted_by]
    return of_datasets + [array[FILTER_ID].attrs for array in marked] + of_maxima


def without_fit_method(argument: Any) -> Any:
    """Return the same inputs, from which `auto` takes no approximate method."""

    def unmarked(holder: Any) -> Any:
        holder = holder.copy(deep=False)
        holder.attrs.pop("method", None)
        if FILTER_ID in holder.coords:
            holder.coords[FILTER_ID].attrs.pop("method", None)
        return holder

    if isinstance(argument, BestValues):
        values = argument | with_arrays(argument, unmarked)
        values.fitted_by = None
        return values
    return unmarked(argument) if _is_posterior(argument) else with_arrays(argument, unmarked)


class Draws:
    """The draws that all of a run's inputs from a posterior share."""

    def __init__(self, network: Network, given: Given) -> None:
        self._network = network
        self._given = given
        # A DataArray that is itself a sweep's list of values is swept, whatever it came from.
        scenarios = [values for values in given.sweep.values() if not hasattr(values, "dims")]
        arrays = arrays_in([given.fitted, given.parameters, given.initial, scenarios])
        first = next((array for array in arrays if _draw_dims(array, network)), None)
        self._labels = None if first is None else _in_a_row(first, network)[1]

    @property
    def count(self) -> int | None:
        """The number of draws, or None if no input comes from a posterior."""
        if self._labels is None:
            fitted = self._given.fitted
            return 1 if fitted and not isinstance(fitted, BestValues) else None
        return len(self._labels)

    def by_replicate(self, ids: Ids, states: GivenStates | None) -> Given:
        """Return the inputs with a value for each replicate in place of the draws."""
        if self._labels is None:
            return self._given
        if not len(self._labels):
            raise InputError("the posterior has no draws; select some, or resume its store")
        labels = self._labels
        taken = (id_array(ids) % np.uint64(len(labels))).astype(np.int64)
        dealt = []

        def spread(array: "xr.DataArray") -> "xr.DataArray":
            if not _draw_dims(array, self._network):
                return array
            row, row_labels = _in_a_row(array, self._network)
            values = row.isel({REPLICATE: _places_of(labels, row_labels, array.name)[taken]})
            dealt.append(values)
            return values

        sweep, parameters, initial, fitted = self._given
        sweep = {
            name: values if hasattr(values, "dims") else with_arrays(values, spread)
            for name, values in sweep.items()
        }
        parameters, initial, dealt_fitted = with_arrays([parameters, initial, fitted], spread)
        given = Given(sweep, parameters, initial, fitted | dealt_fitted)
        if states is not None:
            _refuse_unpaired(dealt, fits_behind(*self._given), states)
        return given


def _is_posterior(value: Any) -> bool:
    return "xarray" in sys.modules and hasattr(value, "data_vars") and "fit" in value.attrs


def _holds_draws(value: Any, network: Network) -> bool:
    return hasattr(value, "dims") and _draw_dims(value, network) is not None


def by_fitted_name(
    posterior: "xr.Dataset", *, with_hyper: bool = False
) -> dict[str, "xr.DataArray"]:
    """Return a posterior's variables under the names that were fitted.

    A fitted name that cannot be a variable's was altered to become one. Hyperparameters are left
    out unless `with_hyper`, since no model has them.
    """

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name)

    priors = json.loads(posterior.attrs.get("priors", "{}"))
    altered = {letters(name): name for name in priors if name not in posterior.data_vars}
    arrays = {str(key): array for key, array in posterior.data_vars.items()}
    return {
        key if key in priors else altered.get(letters(key), key): array
        for key, array in arrays.items()
        if with_hyper or HYPER not in array.attrs
    }


def _draw_dims(array: "xr.DataArray", network: Network) -> tuple[Hashable, ...] | None:
    """Return the dims that an array's draws lie along, or None if it is not from a posterior.

    Selecting and stacking leave `chain` and `draw` as coordinates along other dims, or along none.
    """
    labels = [name for name in _LABELS if name in array.dims or name in array.coords]
    if FILTER_ID in array.coords:
        labels.append(FILTER_ID)
    elif len(labels) < len(_LABELS) or not network.axes.labels.keys().isdisjoint(labels):
        return None
    dims = tuple(dict.fromkeys(dim for name in labels for dim in array[name].dims))
    is_stacked = REPLICATE in array.indexes and array.indexes[REPLICATE].nlevels > 1
    if REPLICATE in array.dims and not is_stacked:  # the user has dealt them out already
        return None
    return dims


def _in_a_row(array: "xr.DataArray", network: Network) -> "tuple[xr.DataArray, pd.MultiIndex]":
    """Return the draws along one dim, chain by chain and less those masked, with their labels."""
    import pandas as pd
    import xarray as xr

    dims = _draw_dims(array, network) or ()
    array = array.transpose(*dims, ...)
    sizes = {dim: array.sizes[dim] for dim in dims}
    other_dims = array.dims[len(dims) :]
    count = int(np.prod(array.shape[: len(dims)]))
    values = array.to_numpy().reshape(count, *array.shape[len(dims) :])
    coords = {dim: array[dim].variable for dim in other_dims if dim in array.coords}
    row = xr.DataArray(values, coords, (REPLICATE, *other_dims), array.name)

    names = [name for name in _LABELS if name in array.dims or name in array.coords]
    levels: list[Any] = [array[name].variable for name in names or [FILTER_ID]]
    labels = pd.MultiIndex.from_arrays([level.set_dims(sizes).values.ravel() for level in levels])
    is_kept = row.notnull().any(other_dims).to_numpy()
    return row[is_kept], labels[is_kept]


def _places_of(wanted: "pd.MultiIndex", labels: "pd.MultiIndex", name: Hashable) -> Any:
    """Return where each of the wanted draws stands among those of one input."""
    if labels.equals(wanted):
        return np.arange(len(labels))
    if labels.is_unique and set(labels) == set(wanted):
        return labels.get_indexer(wanted)
    raise InputError(
        f"{name or 'an input'} has other draws than the inputs before it, so they cannot be "
        f"paired; select the draws from the whole posterior, and then take its variables"
    )


def _refuse_unpaired(
    dealt: "list[xr.DataArray]", fits: list[Mapping[Any, Any]], states: GivenStates
) -> None:
    """Refuse draws for states that hold draws already, unless the two are seen to line up."""
    names = [str(values.name) for values in dealt]
    names += [name for fit in fits for name in json.loads(fit.get("priors", "{}"))]
    in_states = {
        name: carried
        for name in names
        if (carried := states.input(name)) is not None and varies_by_state(carried)
    }
    matches = [
        same_values(values, in_states[str(values.name)])
        for values in dealt
        if values.name in in_states
    ]
    if in_states and not (matches and all(matches)):
        name = min(in_states)
        raise InputError(
            f"start: each state already has the draw of {name} that goes with its counts, and the "
            f"posterior's draws would not line up with those. Leave the posterior out, and for a "
            f"scenario set a parameter that multiplies {name}"
        )
