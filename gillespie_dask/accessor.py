"""Registers `ds.gillespie`. This module loads with xarray, so it imports the analyses late."""

from typing import TYPE_CHECKING

import xarray as xr

if TYPE_CHECKING:
    from gillespie_dask.analysis.ensemble_accessor import EnsembleResults
    from gillespie_dask.analysis.laws.accessor import LawResults
    from gillespie_dask.inference.results.accessors import Filters, Posterior
    from gillespie_dask.inference.results.maximum import Maximum


def gillespie(
    dataset: xr.Dataset,
) -> "EnsembleResults | LawResults | Filters | Posterior | Maximum":
    """Return the analyses and plots that suit this dataset: see `help(ds.gillespie)`."""
    if {"time", "counts"} <= {*dataset.data_vars} and "termination" not in dataset:
        from gillespie_dask.analysis.states_accessor import StatesAccessor

        return StatesAccessor(dataset)
    if "master_equation" in dataset.attrs:
        from gillespie_dask.analysis.laws.accessor import LawResults

        return LawResults(dataset)
    if "maximum" in dataset.attrs:
        from gillespie_dask.inference.results.maximum import Maximum

        return Maximum(dataset)
    if "ensemble" in dataset.attrs or not {"filter", "fit"} & {*dataset.attrs}:
        from gillespie_dask.inference.forecasts.accessor import Forecasts

        return Forecasts(dataset)
    from gillespie_dask.inference.results.accessors import Filters, Posterior

    return Posterior(dataset) if "fit" in dataset.attrs else Filters(dataset)


xr.register_dataset_accessor("gillespie")(gillespie)  # type: ignore[no-untyped-call]
