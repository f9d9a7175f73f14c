"""The methods of an ensemble's `ds.gillespie` that give arrays and datasets."""

import warnings
from collections.abc import Iterator
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.repeats import refuse_repeats
from gillespie_dask.analysis.lookup.selection import (
    Name,
    Names,
    Times,
    Total,
    find,
    find_flat,
    select_times,
    values_of,
)
from gillespie_dask.analysis.lookup.sketched import is_summary, unanswerable
from gillespie_dask.analysis.passage.passage import Settings, extinction, first_passage
from gillespie_dask.analysis.states import states_of
from gillespie_dask.analysis.statistics.autocorrelation import autocorrelation
from gillespie_dask.analysis.statistics.contrasts import UNPAIRED, Paired
from gillespie_dask.analysis.statistics.distribution import distribution, joint_distribution
from gillespie_dask.analysis.statistics.pairing import UnpairedWarning, with_pairing_mark
from gillespie_dask.analysis.statistics.summary import QUANTILES, summarise, summarise_flat
from gillespie_dask.model.display import Card, one_line
from gillespie_dask.model.model import Model
from gillespie_dask.model.schema import listed
from gillespie_dask.runs.netcdf import savable


class EnsembleAnalyses:
    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    def __getitem__(self, name: str) -> xr.DataArray:
        """A name's values, with its axes as dims. Nothing is read from a store yet."""
        return self.total(name, False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._catalogue.everything())

    def __contains__(self, name: str) -> bool:
        try:
            find_flat(self._catalogue, [name], False)
        except KeyError:
            return False
        return True

    def __repr__(self) -> str:
        return Card("Results", {"names": one_line([*self])}).text()

    def total(self, name: str, over: Total = True) -> xr.DataArray:
        """A name summed over some axes, by default all. An unknown term leaves it unknown."""
        self._require_replicates("the values of single replicates", f"take summary({name!r})")
        quantity = find(self._catalogue, [name], over)[0]
        return savable(values_of(quantity, quantity.source))

    def summary(
        self,
        names: Names = None,
        *,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
    ) -> xr.Dataset:
        """`mean`, `std`, `sem`, `min`, `max`, exact `quantiles`, and the `replicates` behind them.

        One name keeps its axes as dims. Several, or by default all, lie along the dim `name`.
        For `first_fired(event)`, `unfired` counts the replicates in which it never fired.
        `time` picks one output time, or a slice or a list of them.
        """
        names = self._checked(names)
        catalogue = self._catalogue_at(time)
        if isinstance(names, str | xr.DataArray):
            return summarise(find(catalogue, names, total), quantiles)[0]
        return summarise_flat(find_flat(catalogue, names, total), quantiles)

    def distribution(
        self,
        name: Name,
        *,
        time: Times = None,
        total: Total = False,
        bins: ArrayLike | None = None,
    ) -> xr.Dataset:
        """The `probability` and `frequency` of each `value` at an output time, by default the last.

        A slice or a list of times is pooled, with a `sem` from the scatter between replicates.
        `bins` is their number or their edges. By default whole numbers get one each, if they span
        at most 1,000; anything else gets 50.
        """
        return savable(distribution(self._catalogue, self._find([name], total)[0], time, bins))

    def joint_distribution(
        self,
        x: Name,
        y: Name,
        *,
        time: Times = None,
        total: Total = False,
        bins: Any = None,
    ) -> xr.Dataset:
        """`distribution` along the dims `x` and `y`. A tuple of `bins` has those of each name."""
        first, second = self._find([x, y], total)
        return savable(joint_distribution(first, second, time, bins))

    def autocorrelation(
        self,
        name: Name,
        *,
        time: Times = None,
        max_lag: float | None = None,
        total: Total = False,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """The `autocorrelation` at each `lag`, from `lower` to `upper`, of a stationary process.

        `time` is a slice that leaves out the transient. `max_lag` is by default half of its span.
        """
        return autocorrelation(self._find([name], total)[0], time, max_lag, confidence)

    def contrast(
        self,
        name: Names = None,
        *,
        along: str | None = None,
        baseline: Any = None,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """The `summary` of each replicate's value less its own at the `baseline` of a swept dim.

        The baseline is by default the first label. The `quantiles` are the spread of the
        differences, and so a forecast's interval. `lower` and `upper` are only the Monte Carlo
        error of their mean, which more replicates shrink to nothing.

        If the points are not paired, as under the rejection method, the differences are mostly
        noise. The `quantiles`, `std`, `min` and `max` are then NaN, and a warning says how to pair.
        """
        paired = Paired(self._catalogue_at(time), self._checked(name), along, total)
        return _warned_if_unpaired(paired.contrast(baseline, quantiles, confidence))

    def sensitivity(
        self,
        name: Names = None,
        *,
        along: str | None = None,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """The same for each replicate's slope between the two neighbours of each sweep point."""
        paired = Paired(self._catalogue_at(time), self._checked(name), along, total)
        return _warned_if_unpaired(paired.sensitivity(quantiles, confidence))

    def extinction(
        self,
        names: Names = None,
        *,
        total: Total = True,
        times: ArrayLike | None = None,
        confidence: float = 0.95,
        recompute: bool = True,
        model: Model | None = None,
    ) -> xr.Dataset:
        """The `probability`, from `lower` to `upper`, that the names' sum has reached zero.

        With no names it is that of absorption, from `end_time`. A replicate that is
        stopped or truncated first is censored. With names it is a `first_passage` to zero.
        """
        settings = Settings(times, confidence, recompute, model)
        return extinction(self._catalogue, self._checked(names), total, settings)

    def first_passage(
        self,
        names: Names = None,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        total: Total = False,
        times: ArrayLike | None = None,
        confidence: float = 0.95,
        recompute: bool = True,
        model: Model | None = None,
    ) -> xr.Dataset:
        """The `probability`, from `lower` to `upper`, that `stop_when` has been met by each time.

        With names and a level, it is that their sum has been at or beyond the level since the
        start. Unless the outputs tell that exactly, the paths are computed again, which takes as
        long as their run. With `recompute=False`, or if the dataset does not lead back to its run,
        the result is the lower bound that the output times give, and has the coordinate `bound`.
        `model` is needed only for a store whose model has Python callables.
        """
        settings = Settings(times, confidence, recompute, model)
        names = self._checked(names)
        return first_passage(self._catalogue, names, total, at_least, at_most, settings)

    def states(self, *, model: Model | None = None) -> xr.Dataset:
        """Where each path ended, at the horizon or at its stop, to give to `Ensemble(start=)`.

        It has the `time`, the `counts` of every species, and all else that the future depends on.
        States that were not kept are computed again. `model` is needed only for a store whose
        model has Python callables.
        """
        self._require_replicates("the states in which its paths ended")
        return with_pairing_mark(states_of(self._dataset, model), self._dataset)

    @property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self._dataset)

    def _catalogue_at(self, time: Times) -> Catalogue:
        return Catalogue(select_times(self._dataset, time))

    def _require_replicates(self, what: str, remedy: str = "") -> None:
        if is_summary(self._dataset):
            raise unanswerable(what, remedy)

    def _find(self, names: Names, total: Total) -> list[Quantity]:
        return find(self._catalogue, self._checked(names), total)

    def _checked(self, names: Names) -> Names:
        """Return the names, once it is known that no replicate stands twice in their values."""
        if names is None or isinstance(names, str | xr.DataArray):
            refuse_repeats(self._dataset, [names])
            return names
        several = listed(names)
        refuse_repeats(self._dataset, several)
        return several


def _warned_if_unpaired(result: xr.Dataset) -> xr.Dataset:
    """Return the result, after a warning if it lacks quantiles that were asked for."""
    if UNPAIRED in result.attrs and result.sizes["quantile"]:
        warnings.warn(result.attrs[UNPAIRED], UnpairedWarning, stacklevel=3)
    return result
