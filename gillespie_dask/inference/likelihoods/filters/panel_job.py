"""Runs the filters of a panel's units, and joins their results into those of the whole."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from gillespie_dask.arguments import Ids
from gillespie_dask.copying import copy_with
from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.engines.spares import Spares
from gillespie_dask.errors import InputError, ModelError, SimulationError
from gillespie_dask.inference.likelihoods.filters.alike import likenesses
from gillespie_dask.inference.likelihoods.filters.panels import (
    Panel,
    UnitFilter,
    unit_order,
    unit_seed,
)
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.inference.likelihoods.protocol import UNIT_LOG_LIKELIHOOD
from gillespie_dask.model.network.units import NONE
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.results.filtering import (
    BLOCK_LOG_LIKELIHOOD,
    BLOCK_SIZE,
    BLOCK_TERMS,
    FILTER_OUTPUTS,
    PREDICTION_OUTPUTS,
    Resampling,
)
from gillespie_dask.problem.results.long_steps import EXPOSURE, SPECIES, declared_species
from gillespie_dask.runs.ensemble.simulation import Simulation
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.scheduling.threads import spare_threads
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

# How the units' results of one name make the panel's, and the value to begin with.
_FOLDS: dict[str, tuple[np.ufunc, float]] = {
    "log_likelihood": (np.add, 0),
    "log_likelihood_terms": (np.add, 0),
    "failed_at": (np.fmin, np.nan),
    "effective_sample_size": (np.minimum, np.inf),
    "work": (np.maximum, 0),
    "dropped": (np.add, 0),
}
_LEAST_WORK_FOR_A_THREAD = 10_000  # particles times times in a unit; less is mostly Python's
_SOURCES = {  # the result of a unit that each result by unit is
    UNIT_LOG_LIKELIHOOD: "log_likelihood",
    BLOCK_LOG_LIKELIHOOD: "log_likelihood",
    BLOCK_TERMS: "log_likelihood_terms",
    BLOCK_SIZE: "effective_sample_size",
}


class _Sums(NamedTuple):
    """The sums of one filter's crossings, over the units so far."""

    particles: Floats  # (sum, time, particle), after resampling
    means: Floats  # (sum, time), which are weighted and so less noisy


class UnitJob(Protocol):
    """The job of one unit's filters, which is a `FilterJob`."""

    @property
    def simulation(self) -> Simulation: ...

    def with_values(self, ids: Ids, given: Sequence[Input], work_limits: Ints | None) -> Self: ...

    def watched_by(self, watcher: Callable[[Resampling], None]) -> Self: ...

    def empty(self, rows: int) -> Arrays: ...

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None: ...

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None: ...


class PanelJob:
    """Computes the filters of a panel, unit by unit. A unit with nothing to give is not run."""

    def __init__(self, spec: FilterSpec, job_of: Callable[[FilterSpec, Spares], UnitJob]) -> None:
        self._spec = spec
        self._panel = Panel(spec)
        self._units = [unit for unit in self._panel.filters if len(unit.places)]
        if not spec.filter_data.summarises:
            self._units = [unit for unit in self._units if unit.has_data]
        self._job_of = job_of
        self._likenesses = list(likenesses([unit.spec for unit in self._units]))
        spares = defaultdict[int, Spares](Spares)
        self._jobs = [job_of(alike.spec, spares[alike.pattern]) for alike in self._likenesses]

    def with_values(self, spec: FilterSpec, given: Sequence[Input]) -> Self:
        """Return the job for a spec that has other IDs and limits, and these new inputs."""
        jobs = [
            job.with_values(
                spec.ids_of_unit(unit.number),
                alike.renamed(self._panel.inputs_of(unit.number, given)),
                spec.filter_data.work_limits,
            )
            for unit, alike, job in zip(self._units, self._likenesses, self._jobs, strict=True)
        ]
        return copy_with(self, _spec=spec, _jobs=jobs)

    def compile(self, dims: int, checkpoint: Checkpoint) -> None:
        """Prepare each kind of unit and compile its kernels, so that a pilot does not time that."""
        for place in sorted({alike.pattern for alike in self._likenesses}):
            self._jobs[place].pilot([np.zeros(0, np.int64)] * dims, checkpoint)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        """Fill `out` with the filters at these positions."""
        if not (self._panel.crossings and "filtered_mean" in out):
            self._join(self._run_units(positions, out, checkpoint), out)
            return
        for row in range(len(positions[0])):  # a watcher sees one filter at a time
            one = [along[row : row + 1] for along in positions]
            row_out = {name: array[row : row + 1] for name, array in out.items()}
            shape = self._panel.crossings.sum_count, len(self._spec.filter_data.times)
            sums = _Sums(np.zeros((*shape, self._spec.filter_data.particles)), np.zeros(shape))
            self._join(self._run_watched(one, row_out, sums, checkpoint), row_out)
            self._summarise_crossings(one, sums, row_out)

    def _run_units(
        self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint
    ) -> Iterator[Arrays]:
        """Yield each unit's results in turn. Spare threads take a unit each."""
        threads = spare_threads.get()
        places = range(len(self._jobs))
        work = len(positions[0]) * self._spec.filter_data.particles * len(self._spec.paths.times)
        if threads <= 1 or len(places) < threads or work < _LEAST_WORK_FOR_A_THREAD:
            yield from (self._computed(place, positions, out, checkpoint) for place in places)
            return
        is_abandoned = threading.Event()

        def check() -> None:
            """Ctrl-C reaches only the caller's thread, so the others are told of it."""
            if is_abandoned.is_set():
                raise CancelledError
            checkpoint()

        with ThreadPoolExecutor(threads, "unit") as pool:
            try:
                yield from pool.map(
                    lambda place: self._computed(place, positions, out, check), places
                )
            finally:
                is_abandoned.set()

    def _run_watched(
        self, positions: Sequence[Ints], out: Arrays, sums: _Sums, checkpoint: Checkpoint
    ) -> Iterator[Arrays]:
        """Yield each unit's results for one filter, and add its terms to the crossings' sums."""
        for place, unit in enumerate(self._units):
            names = unit.spec.paths.options.recorded.over_time
            named_terms = self._panel.crossings.terms[unit.number]
            terms = [(names.index(name), number) for name, number in named_terms]
            watcher = _adding(unit.number, terms, sums.particles) if terms else None
            results = self._computed(place, positions, out, checkpoint, watcher)
            for column, number in terms:
                sums.means[number] += results["filtered_mean"][0, :, column]
            yield results

    def _computed(
        self,
        place: int,
        positions: Sequence[Ints],
        out: Arrays,
        checkpoint: Checkpoint,
        watcher: Callable[[Resampling], None] | None = None,
    ) -> Arrays:
        """Return those results of the unit at this place that the panel's `out` needs."""
        job = self._jobs[place]
        wanted = {_SOURCES.get(name, name) for name in out}
        empty = job.empty(len(positions[0]))
        results = {name: array for name, array in empty.items() if name in wanted}
        try:
            (job.watched_by(watcher) if watcher else job).compute(positions, results, checkpoint)
        except (InputError, ModelError, SimulationError):
            if self._likenesses[place].pattern == place:
                raise
        else:
            return results
        # The error has the names of the unit's pattern, so it is met again under the unit's own.
        specs = {unit.number: unit.spec for unit in Panel(self._spec).filters}
        unit_job = self._job_of(specs[self._units[place].number], Spares())
        unit_job.compute(positions, results, checkpoint)
        return results

    def _join(self, by_unit: Iterator[Arrays], out: Arrays) -> None:
        """Fill `out` from the results of each unit."""
        rest = self._panel.units.rest
        initial = {name: first for name, (_, first) in _FOLDS.items()}
        initial |= {BLOCK_SIZE: self._spec.filter_data.particles, SPECIES: -1}
        initial |= dict.fromkeys(PREDICTION_OUTPUTS, np.nan)  # which no unit gives of a crossing
        for name, array in out.items():
            array[...] = initial.get(name, 0)
        for unit, results in zip(self._units, by_unit, strict=True):
            for name, array in out.items():
                if name in _FOLDS:
                    _FOLDS[name][0](array, results[name], out=array)
                elif name == UNIT_LOG_LIKELIHOOD:
                    array[:, unit.number] = results[_SOURCES[name]]
                elif name in _SOURCES and unit.number != rest:
                    labels = np.unravel_index(unit.number, self._panel.units.shape)
                    cells: Any = (..., *labels)
                    array[cells] = results[_SOURCES[name]]
                elif output := (FILTER_OUTPUTS | PREDICTION_OUTPUTS).get(name):
                    self._place(unit, output.dims, results[name], array)
            if EXPOSURE in out:
                self._keep_longest_step(unit, results, out)

    def _place(self, unit: UnitFilter, dims: Sequence[str], values: Any, into: Any) -> None:
        """Put a unit's results along its names, or its observations, among the panel's."""
        places = unit.places
        if "observation" in dims:
            places = places[len(places) - len(unit.spec.paths.options.recorded.observation) :]
            places = np.where(places == NONE, NONE, places - self._panel.first_observation)
        axis = 1 + dims.index("observation" if "observation" in dims else "name")
        if values.shape[axis]:
            is_wanted = places != NONE
            np.moveaxis(into, axis, 0)[places[is_wanted]] = np.moveaxis(values, axis, 0)[is_wanted]

    def _keep_longest_step(self, unit: UnitFilter, results: Arrays, out: Arrays) -> None:
        """Take a unit's findings on binomial steps wherever they are the worst so far."""
        names = declared_species(self._spec.paths)
        places = np.array([names.index(name) for name in declared_species(unit.spec.paths)])
        is_worse = results[EXPOSURE] > out[EXPOSURE]
        out[EXPOSURE][is_worse] = results[EXPOSURE][is_worse]
        out[SPECIES][is_worse] = places[results[SPECIES][is_worse]]

    def _summarise_crossings(self, positions: Sequence[Ints], sums: _Sums, out: Arrays) -> None:
        """Write the means and quantiles of one filter's crossings and totals."""
        paths = self._spec.paths
        filter_data = self._spec.filter_data
        seed = paths.seed[positions[-1]] if isinstance(paths.seed, np.ndarray) else paths.seed
        beyond_the_units = unit_seed(seed, self._panel.units.rest + 1)
        stream = first_streams(beyond_the_units, paths.ids_at(positions[-1]), paths.generation)
        draw_many = self._jobs[0].simulation.engine.draw_many
        by_place = self._panel.crossings.evaluate(sums.particles, paths.times, stream, draw_many)
        means = out["filtered_mean"][0]
        for place, values in by_place.items():
            means[:, place] = values.mean(axis=1)
            quantiles = np.quantile(values, filter_data.levels, axis=1, method="inverted_cdf").T
            quantiles[~np.isfinite(means[:, place])] = np.nan
            out["filtered_quantiles"][0, :, place] = quantiles
        for place, weighted in self._panel.crossings.means(sums.means).items():
            means[:, place] = weighted


def _adding(
    unit: int, terms: Sequence[tuple[int, int]], sums: Floats
) -> Callable[[Resampling], None]:
    """Return a watcher that adds a unit's resampled particles to the sums that it has terms in."""
    order = unit_order(unit, sums.shape[-1])

    def add(seen: Resampling) -> None:
        for place, number in terms:
            if seen.offspring is None:
                sums[number, seen.step :] = np.nan
            else:
                sums[number, seen.step] += seen.values[place].repeat(seen.offspring[0])[order]

    return add
