"""`Choice`: the names and totals that a user asks of filters, and the data that goes with them."""

import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.selection import Names, Total, find, find_flat
from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.inference.likelihoods.filters.spec import (
    OBSERVED_BELOW,
    OBSERVED_OVER,
    FilterSpec,
)
from gillespie_dask.model.network.axes import array_of, element_name
from gillespie_dask.model.schema import listed
from gillespie_dask.runs.ensemble.variables import make_schema, versions
from gillespie_dask.storage.grid import Grid
from gillespie_dask.typedefs import Floats, Ints


def catalogue_of(values: xr.DataArray, axes: str) -> Catalogue:
    """Return a catalogue that finds values along the dim `name` by the names of their arrays."""
    return Catalogue(
        xr.Dataset({"derived": values.rename({NAME: "definition"})}, attrs={"axes": axes})
    )


def as_texts(names: Names) -> list[str]:
    """Return a user's names as a list, once it is known that none is a DataArray."""
    if isinstance(names, xr.DataArray) or not all(isinstance(name, str) for name in listed(names)):
        raise InputTypeError(f"the bands take recorded names, got {brief(names)}")
    return listed(names)


class Choice(NamedTuple):
    """Some filters that record what a user asks for, with each *label* of the answer.

    A label is one recorded element, or the total of several, which are its *terms*.
    """

    filters: FilterSpec
    labels: list[str]
    terms: Ints  # the places among the recorded names of each label's terms, label after label
    term_counts: Ints
    axes: str  # the attribute of that name, for the axes that the totals leave

    @classmethod
    def of(cls, filters: FilterSpec, names: Names, total: Total) -> Self:
        """Check a user's arguments. With no names, choose the observations."""
        if "time" in listed(total):
            raise InputError(
                "each time has a band of its own, so none adds up over time; take the total of "
                "paths() instead"
            )
        observed = filters.paths.options.recorded.observation
        if names is None:
            names = [*dict.fromkeys(map(array_of, observed))] if total else observed
        names = as_texts(names)
        filters = filters.summarising(names, np.zeros(0))
        recorded = np.array(filters.paths.options.recorded.over_time, object)
        axes = ensemble_attributes(filters)["axes"]
        catalogue = catalogue_of(xr.DataArray(np.zeros(len(recorded)), {NAME: recorded}), axes)
        if total:
            terms, axes = _totals(catalogue, names, total)
        else:
            terms = {
                label: quantity.members[place : place + 1]
                for quantity in find_flat(catalogue, names, False)
                for place, label in enumerate(quantity.labels)
            }
        counts = np.array([len(places) for places in terms.values()])
        return cls(filters, [*terms], np.concatenate([*terms.values()]), counts, axes)

    def with_terms(self, labels: list[str], terms: Sequence[Sequence[str]]) -> Self:
        """Return other labels of the same filters, given the names of each one's terms."""
        names = [name for of_label in terms for name in of_label]
        filters = self.filters.summarising([*dict.fromkeys(names)], np.zeros(0))
        recorded = filters.paths.options.recorded.over_time
        places = {name: place for place, name in enumerate(recorded)}
        return self._replace(
            filters=filters,
            labels=labels,
            terms=np.array([places[name] for name in names]),
            term_counts=np.array([len(of_label) for of_label in terms]),
        )

    @property
    def terms_by_label(self) -> Sequence[Ints]:
        """The places among the recorded names that add up to each label."""
        return np.split(self.terms, self.term_counts.cumsum()[:-1])

    def _combined(self, by_term: Floats, ufunc: np.ufunc) -> Floats:
        """Return a row for each label, given one for each term. A label with no terms has NaN."""
        has_terms = self.term_counts > 0
        firsts = self.term_counts.cumsum() - self.term_counts
        by_label = np.full((len(self.labels), *by_term.shape[1:]), np.nan)
        by_label[has_terms] = ufunc.reduceat(by_term, firsts[has_terms])
        return by_label

    def data_tables(self) -> dict[str, Floats]:
        """Return what results show of the data, by name. Each table is (time, label).

        A total is unknown where one of its terms is, or is only a limit.
        """
        recorded = self.filters.paths.options.recorded
        others = len(recorded.over_time) - len(recorded.observation)
        tables = {}
        for name, table in self.filters.data_tables().items():
            by_name = np.pad(table.T, ((others, 0), (0, 0)), constant_values=np.nan)
            ufunc = np.maximum if name == OBSERVED_OVER else np.add
            tables[name] = self._combined(by_name[self.terms], ufunc).T
        if OBSERVED_BELOW in tables:
            tables[OBSERVED_BELOW][:, self.term_counts > 1] = np.nan
        return tables


def ensemble_attributes(filters: FilterSpec) -> dict[str, Any]:
    """Return the attributes that an ensemble of the particles' paths would have."""
    paths = filters.paths
    attrs = make_schema(paths, Grid(paths.sizes, paths.sizes), versions()).attrs
    return {name: value for name, value in attrs.items() if name != "coordinates"}


def _totals(catalogue: Catalogue, names: Names, total: Total) -> tuple[dict[str, Ints], str]:
    """Return the terms of each total by its label, and the attribute `axes` of the totals."""
    totals = {}
    axes_left = {"labels": dict[str, Any](), "arrays": dict[str, Any]()}
    for quantity in find(catalogue, names, total):
        groups = np.split(quantity.members, quantity.terms.cumsum()[:-1])
        for labels, terms in zip(itertools.product(*quantity.axes.values()), groups, strict=True):
            label = element_name(quantity.name, labels) if labels else quantity.name
            totals[label] = terms[terms >= 0]
        axes_left["labels"] |= quantity.axes
        if quantity.axes:
            axes_left["arrays"][quantity.name] = list(quantity.axes)
    return totals, json.dumps(axes_left)
