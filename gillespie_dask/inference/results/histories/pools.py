"""`Pool`: the filters behind a result, which are run again, and any further ones like them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.arguments import whole
from gillespie_dask.dates.in_results import with_dates
from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.errors import InputError
from gillespie_dask.inference.estimators.fits.variables import FIT
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.inference.likelihoods.filters.spec import NOISE, FilterSpec
from gillespie_dask.inference.likelihoods.filters.variables import FILTER
from gillespie_dask.inference.results.choice import Choice
from gillespie_dask.inference.results.histories.division import Division
from gillespie_dask.inference.results.histories.watching import WatchedFilters, Watcher
from gillespie_dask.inference.results.particle_states import (
    Accepted,
    Models,
    accepted_part,
    accepted_parts,
    require_same,
    selected_filters,
)
from gillespie_dask.model.display import counted
from gillespie_dask.model.model import Model
from gillespie_dask.runs.chosen_rows import ChosenRows
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.origin import origin_in
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.scheduling.job import Arrays, Computation
from gillespie_dask.typedefs import REPLICATE, Floats, Ints, Words

# The dims that a variable has beside the swept ones, and its values at one sweep point.
Figures = Mapping[str, tuple[tuple[str, ...], Any]]
_REPORTS_OF_A_PATH = (
    100  # that are drawn for each draw of a posterior, where nothing else is random
)


class LostRunError(InputError):
    """A result's filters cannot be run again, since nothing leads back to their definition."""


class Pool(NamedTuple):
    """The filters that a filter's result or a posterior has, after any selection.

    At each sweep *point* the pool's *rows* are first the result's own filters. Any further row is
    a filter with the inputs of one of those in turn, and with random numbers of its own.
    """

    result: xr.Dataset
    filters: FilterSpec  # of the whole run
    places: Sequence[Ints]  # of the result's filters there, along each swept dim and the replicates
    log_likelihoods: xr.DataArray  # along those dims
    keys: Words  # a random integer for each of the result's own rows
    is_posterior: bool
    engine: str = "auto"

    @classmethod
    def of_filters(cls, dataset: xr.Dataset, model: Model | None) -> Self:
        """Return the pool of a filter's result."""
        require_origin(dataset, FILTER)
        filters, places, selected = selected_filters(dataset, model)
        keys = mixed(filters.paths.ids_at(places[-1]) + SPLIT_STEP)
        return cls(dataset, filters, places, selected, keys, is_posterior=False)

    @classmethod
    def of_posterior(
        cls, posterior: xr.Dataset, part: int | None, model: Models, most: int | None
    ) -> Self:
        """Return the filters of one part that at `most` so many draws were accepted with."""
        require_origin(posterior, FIT)
        most = None if most is None else whole(most, "draws", 1)
        return cls.of_accepted(posterior, accepted_part(posterior, part, model, most))

    @classmethod
    def of_parts(
        cls, posterior: xr.Dataset, model: Models, most: int | None, places: Sequence[int]
    ) -> list[Self]:
        """Return what `of_posterior` does, for the parts with these places."""
        require_origin(posterior, FIT)
        parts = accepted_parts(posterior, model, most, places)
        return [cls.of_accepted(posterior, part) for part in parts]

    @classmethod
    def of_accepted(cls, posterior: xr.Dataset, accepted: Accepted) -> Self:
        """Return the filters of one part, whose rows have been found already."""
        filters = accepted.filters()
        keys = accepted.keys
        if filters.filter_data.are_alike:  # its likelihood needed only one
            filter_data = filters.filter_data._replace(particles=_REPORTS_OF_A_PATH)
            filters = filters._replace(filter_data=filter_data)
        along = xr.DataArray(accepted.log_likelihoods, dims=REPLICATE)
        return cls(posterior, filters, [np.arange(len(keys))], along, keys, is_posterior=True)

    @property
    def size(self) -> int:
        """The number of the result's own filters at each point."""
        return len(self.keys)

    @property
    def particles(self) -> int:
        """The number of particles in a filter."""
        return self.filters.filter_data.particles

    def points(self) -> Iterator[tuple[int, ...]]:
        """Yield the place of each sweep point, in row-major order."""
        return np.ndindex(self.log_likelihoods.shape[:-1])

    def picks(self, rows: Ints) -> Ints:
        """Return a last particle for each row. A draw's is the one that `states` gives."""
        keys = self._varied(self.keys[rows % self.size], rows)
        picks: Ints = (mixed(keys) % np.uint64(self.particles)).astype(np.int64)
        return picks

    def _varied(self, words: Words, rows: Ints) -> Words:
        """Return the words, along the rows, with others in place of those of the further rows."""
        turns = (rows // self.size).astype(np.uint64)
        return np.where(turns, mixed(mixed(words) + turns * SPLIT_STEP) >> np.uint64(1), words)

    def watch(
        self,
        choice: Choice,
        point: tuple[int, ...],
        rows: Ints,
        new_watcher: Callable[[Division, int], Watcher],
    ) -> Arrays:
        """Run the filters in these rows. `new_watcher` is given each one's place among them."""
        choice = choice._replace(filters=self._in_rows(choice.filters, rows))
        job = WatchedFilters(choice, new_watcher, int((rows < self.size).sum()), self.engine)
        return self._computed(job, point, rows)

    def run(self, filters: FilterSpec, point: tuple[int, ...]) -> Arrays:
        """Run the result's own filters, which record what these `filters` do."""
        rows = np.arange(self.size)
        return self._computed(FilterJob(self._in_rows(filters, rows), self.engine), point, rows)

    def _computed(self, job: Computation, point: tuple[int, ...], rows: Ints) -> Arrays:
        """Return a job's arrays at a point, once its filters are known to be the result's own."""
        swept = [along[[place]] for along, place in zip(self.places, point, strict=False)]
        chosen = ChosenRows.crossing(job, [*swept, np.arange(len(rows))])
        label = "filters, run again for their predictions or histories"
        results = compute_in_memory(chosen, None, None, None, None, label)
        is_in_result = rows < self.size
        expected = self.log_likelihoods.to_numpy()[point][rows[is_in_result]]
        require_same(expected, results["log_likelihood"][is_in_result])
        return results

    def _in_rows(self, filters: FilterSpec, rows: Ints) -> FilterSpec:
        """Return the filters whose replicates are these rows."""
        paths = filters.paths
        sources = self.places[-1][rows % self.size]
        items = tuple(
            item._replace(values=item.values[..., sources, :, :])
            if REPLICATE in item.dims
            else item
            for item in paths.inputs.items
        )
        seed = paths.seed
        if isinstance(seed, np.ndarray):  # each replicate has words of its own, and needs no ID
            seed = np.ascontiguousarray(self._varied(seed[sources].T, rows).T)
        ids = self._varied(paths.ids_at(sources), rows)
        paths = replace(paths, ids=ids, seed=seed, inputs=paths.inputs._replace(items=items))
        filter_data = filters.filter_data.for_filters(sources)
        unit_ids = None if filters.unit_ids is None else filters.unit_ids[sources]
        return filters._replace(paths=paths, filter_data=filter_data, unit_ids=unit_ids)

    def source(self, counts: Sequence[int]) -> str:
        """Say what some bands come from, given the number of filters at each point."""
        if self.is_posterior:
            return f"the filters of {counted(self.size, 'draw')}"
        return source_text(counts, self.result.attrs)

    def dataset(self, by_point: Sequence[Figures], coords: Mapping[str, Any]) -> xr.Dataset:
        """Return the figures of each point along the swept dims, at the result's times."""
        points = self.log_likelihoods.isel({REPLICATE: 0})
        swept = {
            name: coordinate.variable
            for name, coordinate in points.coords.items()
            if REPLICATE not in self.log_likelihoods[name].dims
        }
        variables = {}
        for name, (dims, first) in by_point[0].items():
            values = np.array([figures[name][1] for figures in by_point])
            variables[name] = (*points.dims, *dims), values.reshape(points.shape + np.shape(first))
        paths = self.filters.paths
        dataset = xr.Dataset(variables, swept | {"time": paths.times, **coords})
        dataset = dataset.squeeze([dim for dim in points.dims if dim not in self.result.dims])
        dataset = with_dates(dataset, paths.model.network.calendar)
        if not self.is_posterior and "time" in self.result.coords:
            dataset = dataset.sel(time=np.atleast_1d(self.result["time"]))
        return dataset

    def bands(
        self, choice: Choice, levels: Floats, by_point: Sequence[Figures], source: str
    ) -> xr.Dataset:
        """Return the figures of each point as bands, with the data beside them."""
        bands = self.dataset(by_point, {NAME: np.array(choice.labels, object), "quantile": levels})
        tables = {name: (("time", NAME), table) for name, table in choice.data_tables().items()}
        data = xr.Dataset(tables, {"time": self.filters.paths.times})
        bands = bands.assign(data.sel(time=bands["time"].to_numpy()).data_vars)
        if "failed_at" in bands and bands["failed_at"].isnull().all():
            bands = bands.drop_vars("failed_at")
        return bands.assign_attrs(
            verdict_in(self.result.attrs),
            axes=choice.axes,
            t_start=self.filters.paths.t_start,
            source=source,
        )


def source_text(counts: Sequence[int], attrs: Mapping[Any, Any]) -> str:
    """Name so many filters at each point, of a result with these attributes."""
    if NOISE in attrs:
        return f"one path, with {counted(min(counts) * attrs['particles'], 'report')}"
    fewest = f"{min(counts):,} to " if min(counts) < max(counts) else ""
    return f"{fewest}{counted(max(counts), 'filter')} of {counted(attrs['particles'], 'particle')}"


def require_origin(result: xr.Dataset, record: str) -> None:
    """Raise an error unless a result, which has this attribute, leads back to its run."""
    if origin_in(result, record) is None:
        raise LostRunError(
            "this needs the filters to be run again, and a saved copy of a run that had no store "
            "does not lead back to them; ask what run or gd.open gave, and save the answer"
        )
