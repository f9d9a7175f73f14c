"""The watchers that gather predictions or histories from a filter, and the job that runs them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gillespie_dask.copying import copy_with
from gillespie_dask.distributions.streams import mixed
from gillespie_dask.errors import InputError
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.inference.likelihoods.filters.spec import OBSERVED, OBSERVED_BELOW, FilterSpec
from gillespie_dask.inference.results.choice import Choice
from gillespie_dask.inference.results.histories.ancestry import Ancestry, Lineages
from gillespie_dask.problem.results.filtering import Resampling
from gillespie_dask.problem.results.predictions import predict, shares_below
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

SEEN = "seen"  # the array of results that has what each filter's watcher has gathered


class Watcher(Protocol):
    """Looks on while one filter runs."""

    def __call__(self, resampling: Resampling) -> None:
        """Take note of the particles at one time."""

    def result(self) -> Any:
        """Return what it has gathered, which must tell its size as `nbytes`."""


class WatchedFilters(FilterJob):
    """Filters that each have a watcher, which `new_watcher` makes for a replicate's place."""

    def __init__(
        self, spec: FilterSpec, new_watcher: Callable[[int], Watcher], engine: str
    ) -> None:
        super().__init__(spec, engine)
        self._new_watcher = new_watcher

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self._new_watcher, self._engine)

    @property
    def filters_in_a_bank(self) -> int:
        return min(super().filters_in_a_bank, 1)

    def empty(self, rows: int) -> Arrays:
        arrays = self.spec.for_likelihood().filter_data.empty(
            self.spec.paths.options.recorded, rows
        )
        return arrays | {SEEN: np.empty(rows, object)}

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        self._set_up()  # so that the copies share what it works out
        for row, replicate in enumerate(positions[-1].tolist()):
            watcher = self._new_watcher(replicate)
            filter_data = self.spec.filter_data._replace(watcher=watcher)
            watched = copy_with(self, spec=self.spec._replace(filter_data=filter_data))
            one = slice(row, row + 1)
            figures = {name: array[one] for name, array in out.items() if array.ndim <= 2}
            FilterJob.compute(watched, [along[one] for along in positions], figures, checkpoint)
            out[SEEN][row] = watcher.result()


class Prediction(NamedTuple):
    """What one filter's particles said before each time's data had weighed them."""

    mean: Floats  # (time, label), and NaN after a failure
    quantiles: Floats  # (time, label, level)
    shares: Floats  # (time, label, 2): those of the reports below the datum, and not above it

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return sum(array.nbytes for array in self)


class Predicting:
    """A watcher that gives a `Prediction`, with quantiles at the replicate's row of `levels`."""

    def __init__(self, choice: Choice, levels: Floats, replicate: int) -> None:
        self._choice = choice
        self._levels = levels[replicate]
        tables = choice.data_tables()
        self._observed = tables[OBSERVED]
        self._limits = tables.get(OBSERVED_BELOW, np.full(self._observed.shape, np.nan))
        shapes = (), self._levels.shape, (2,)
        self._prediction = Prediction._make(
            np.full((*self._observed.shape, *shape), np.nan) for shape in shapes
        )

    def __call__(self, resampling: Resampling) -> None:
        step = resampling.step
        values = self._choice.combined(resampling.values[self._choice.terms])
        mean, quantiles, shares = self._prediction
        mean[step], quantiles[step] = predict(values, self._levels)
        shares[step] = shares_below(values, self._observed[step], self._limits[step])

    def result(self) -> Prediction:
        return self._prediction


class Histories(NamedTuple):
    """The lineages of some last particles, and where their nodes hold each term of a `Choice`."""

    lineages: Lineages
    units: Ints  # for each term
    columns: Ints

    @property
    def nbytes(self) -> int:
        """The memory that they take."""
        return self.lineages.nbytes

    def values_at(self, nodes: Ints) -> Floats:
        """Return the values along (term, lineage), given the nodes of one time."""
        return self.lineages.values[nodes[self.units], self.columns[:, None]]


class Tracing:
    """A watcher that gives the `Histories` of so many last particles, or none after a failure.

    The first of these is the particle that the replicate has among `picks`.
    """

    def __init__(self, choice: Choice, picks: Ints, count: int, replicate: int) -> None:
        self._choice = choice
        particles = choice.filters.filter_data.particles
        shuffled = mixed(np.arange(particles, dtype=np.uint64)).argsort()[:count]
        self._traced = (shuffled - shuffled[0] + picks[replicate]) % particles
        self._ancestry: Ancestry | None = Ancestry()
        self._units = self._columns = np.zeros(0, np.int64)

    def __call__(self, resampling: Resampling) -> None:
        if resampling.offspring is None or self._ancestry is None:
            self._ancestry = None
            return
        if resampling.step == 0:
            self._place_terms(resampling.units)
        values = np.zeros((*resampling.offspring.shape, self._columns.max(initial=0) + 1))
        values[self._units, :, self._columns] = resampling.values[self._choice.terms]
        self._ancestry.grow(values, resampling.offspring)

    def _place_terms(self, units_of_names: Ints) -> None:
        """Give each term a column of its own among those of its unit."""
        units = self._units = units_of_names[self._choice.terms]
        if (units < 0).any():
            recorded = self._choice.filters.paths.options.recorded.over_time
            raise InputError(
                f"{recorded[self._choice.terms[units.argmin()]]} reads several units, each of "
                f"which has its own history; name what it reads, with total= for a sum, or work "
                f"it out from paths()"
            )
        order = units.argsort(kind="stable")
        self._columns = np.empty_like(units)
        self._columns[order] = np.arange(len(units)) - units[order].searchsorted(units[order])

    def result(self) -> Histories | Floats:
        if self._ancestry is None:
            return np.zeros(0)
        return Histories(self._ancestry.lineages(self._traced), self._units, self._columns)
