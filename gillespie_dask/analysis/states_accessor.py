"""The `ds.gillespie` of a Dataset of states."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from gillespie_dask.analysis.ensemble_accessor import EnsembleResults
from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.states import packed
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.problem.inputs.given_states import PENDING_LINE, SLOT, VARIABLES, StateVariables
from gillespie_dask.runs.ensemble.pending_memory import STATES
from gillespie_dask.runs.ensemble.variables import CONTINUOUS_NAMES
from gillespie_dask.scheduling.planning import check_growth
from gillespie_dask.typedefs import REPLICATE

_SERIES_BYTES = 80  # for each value of a Series, while its index is made


class StatesAccessor(EnsembleResults):
    """What `states.gillespie` offers for the states that `ds.gillespie.states()` returns.

    It has all the analyses of an ensemble's results, at the one time of the states. It also tells
    which delayed reactions and events are still pending.

    Example:
        >>> model = gd.Model(
        ...     species={"I": 2, "R": 0}, reactions={"recovery": "I -> R after 5"}
        ... )
        >>> ds = gd.Ensemble(model, times=[0, 1], replicates=3, seed=1).run()
        >>> states = ds.gillespie.states()
        >>> float(states.gillespie.summary("I")["mean"])
        2.0
    """

    @property
    def _catalogue(self) -> Catalogue:
        """The names of the states, with the model's variables where results have them."""
        states = self._dataset
        kinds = states["changed"].attrs.get(CONTINUOUS_NAMES) if "changed" in states else None
        if kinds is None or "parameter" not in states.dims:
            return Catalogue(states)
        arrays = json.loads(kinds)
        is_variable = [array_of(name) in arrays for name in states["parameter"].to_numpy()]
        values = states["changed"].isel(parameter=is_variable).rename(parameter="definition")
        return Catalogue(states.assign(derived=values))

    def pending(self) -> "pd.Series[float]":
        """Return when each delay or stay is due, or the value that an event will then set.

        Returns:
            A Series. Its index has any swept dims, `replicate`, `delayed`, and `slot`, which
            numbers the entries of one replicate and one delayed reaction or event.

        Example:
            >>> states.gillespie.pending().loc[0].tolist()
            [5.0, 5.0]
        """
        given = StateVariables(self._dataset)
        dims = (*given.swept, REPLICATE)
        names, pending = given.pending(dims[:-1])
        check_growth(_SERIES_BYTES * int(pending.length.sum()), 0, *STATES)
        lists, slots, values = pending.listed()
        labels = [*(given.states.get_index(dim) for dim in dims), pd.Index(names, dtype=object)]
        if names:
            places = list(np.unravel_index(lists, pending.length.shape))
        else:  # nothing is delayed, so every level is empty
            places = [lists] * len(labels)
        levels = [index.take(place) for index, place in zip(labels, places, strict=True)]
        index = pd.MultiIndex.from_arrays([*levels, slots], names=[*dims, "delayed", SLOT])
        return pd.Series(values, index, name="pending").dropna()

    def trimmed(self) -> xr.Dataset:
        """Return a selection of states without the pending entries of the states that it left out.

        A selection keeps the whole table of pending entries, so trim it before you save it.

        Example:
            >>> first = states.isel(replicate=[0]).gillespie.trimmed()
            >>> len(first.gillespie.pending())
            2
        """
        given = StateVariables(self._dataset)
        dims = (*given.swept, REPLICATE)
        names, pending = given.pending(dims[:-1])
        if not names:
            return self._dataset
        values, lines = packed(pending)
        states = given.states.drop_vars(["pending", SLOT, PENDING_LINE, *values], errors="ignore")
        for name, array in values.items():
            attrs = {"long_name": VARIABLES[name][1]}
            array_dims = (*dims, "delayed")[: array.ndim]
            states[name] = array_dims, array, attrs
        return states.assign_coords({PENDING_LINE: lines})
