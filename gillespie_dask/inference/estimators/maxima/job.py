"""`MaximumJob`: the search for a maximum as a `Job`, with one point of its profile in each row."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gillespie_dask.errors import SimulationError
from gillespie_dask.inference.estimators.job import SearchJob
from gillespie_dask.inference.estimators.maxima import variables
from gillespie_dask.inference.estimators.maxima.race import DONE, GIVEN_UP, Climb, Race, standings
from gillespie_dask.inference.estimators.maxima.searcher import Searcher, combined
from gillespie_dask.inference.estimators.maxima.spec import MaximumSpec, starts_by_race
from gillespie_dask.inference.estimators.store import SavedStates, SearchStore
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import Rows
from gillespie_dask.model.display import counted
from gillespie_dask.runs.ensemble.variables import in_memory, versions
from gillespie_dask.runs.store import first_difference
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.job import Arrays, InStore, Outline
from gillespie_dask.storage.commit import ShardFiles
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Manifest
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

_EXAMINED_ROWS = 2  # at each point's best, for the likelihood's findings


class MaximumStore(SearchStore):
    """The store of a maximum, which shows how far each point has got."""

    @staticmethod
    def describe_saved(states: SavedStates, manifest: Manifest) -> Iterator[str]:
        races = starts_by_race(manifest.options["starts"])
        points = range(manifest.grid.sizes[-1])
        for number, (point, starts) in enumerate(itertools.product(points, races)):
            which = f", starts {starts[0]} to {starts[-1]}" if len(races) > 1 else ""
            saved = states.load(number)
            progress = Race.from_bytes(saved, Climb).progress if saved else "not begun"
            yield f"point {point}{which}: {progress}"


class MaximumJob(SearchJob[MaximumSpec, Race[Climb]]):
    """Computes the points of a `MaximumSpec`. Most methods are described in `Job`."""

    kind: ClassVar[str] = "maximum"
    store_type: ClassVar[type[Any]] = MaximumStore
    spec_type = MaximumSpec

    @property
    def estimator(self) -> Searcher:
        return Searcher(self.spec)

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.spec.box.point_count,)

    def empty(self, rows: int) -> Arrays:
        return variables.empty_points(self.spec, rows)

    def searches_of(self, row: int) -> range:
        return self.spec.races_at(row)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        for row, point in enumerate(positions[0].tolist()):
            races = [self._finished[number] for number in self.searches_of(point)]
            results = variables.results_of(self.spec, races)
            heights = results["log_likelihood"]
            if heights.max() == -np.inf and not self.spec.box.profile:
                raise self._hopeless(races[0])
            entries = [(race, start) for race in races for start in range(len(race.climbs))]
            is_given_up = np.equal(results["outcome"], GIVEN_UP)
            ranked = standings(heights, results["log_likelihood_sem"], is_given_up)
            race, best = entries[ranked.argmax()]
            examined = self.estimator.score_rows(race, best, 0, _EXAMINED_ROWS)
            results |= self.spec.likelihood.examine(examined, self._engine, checkpoint)
            for name, result in results.items():
                out[name][row] = np.reshape(result, out[name].shape[1:])

    def _hopeless(self, race: Race[Climb]) -> SimulationError:
        """Return the error for a search in which no start has explained the data."""
        searcher = self.estimator
        scores = [searcher.score_rows(race, start, 0, 1) for start in range(len(race.climbs))]
        return searcher.hopeless(race, self._computed(Rows.joined(scores)))

    def recheck(self, arrays: Arrays, row: int, samples: int | None) -> str | None:
        """Rescore the highest start, or with no `samples` all, and describe one that differs."""
        return self._recheck_starts(arrays, row, range(self.spec.starts), samples)

    def _recheck_starts(
        self, arrays: Arrays, point: int, starts: range, samples: int | None
    ) -> str | None:
        """Do as `recheck` does, with arrays that have only these starts."""
        spec = self.spec
        heights = arrays["log_likelihood"][0]
        values = spec.box.scales(point).values(arrays["position"][0])
        by_name = spec.rows(values, np.zeros(len(values), np.int64), 0).values
        search = self.describe((point,))
        for name, variable in variables.Naming(spec).variables.items():
            stored = arrays[variable][0].reshape(len(values), -1)
            if first_difference({name: stored}, {name: by_name[name]}):
                return f"the stored {name} of {search} is not that of its position"
        for place in [int(heights.argmax())] if samples else range(len(starts)):
            ids = spec.score_ids(point, starts[place], 0, int(arrays["scores"][0, place]))
            rows = spec.rows(values[[place] * len(ids)], ids, int(arrays["event_limit"][0, place]))
            height, _ = combined(self._computed(rows)["log_likelihood"])
            if not _are_close(heights[[place]], np.array([height])):
                return (
                    f"the stored log_likelihood of start {starts[place]} of {search} is "
                    f"not what it recomputes to"
                )
        return None

    def recheck_saved(self, store: ShardFiles, row: int, samples: int | None) -> str | None:
        """Recheck each of a point's races that has begun, and describe the first that differs."""
        for number in self.searches_of(row):
            race = self._saved_state(store, number)
            if race and (difference := self._recheck_race(race, samples)):
                return difference
        return None

    def _recheck_race(self, race: Race[Climb], samples: int | None) -> str | None:
        """Recheck the scores of a race that is done, or else its first round."""
        point, starts = self.spec.starts_of(race.number)
        if race.phase == DONE:
            results = variables.results_of(self.spec, [race])
            arrays = {name: np.asarray(result)[None] for name, result in results.items()}
            return self._recheck_starts(arrays, point, starts, samples)
        searcher = self.estimator
        first_round = searcher.climber.ask(searcher.new_race(race.number))
        if _are_close(race.first_heights, self._computed(first_round)["log_likelihood"]):
            return None
        return f"the first round of {self.describe((point,))} is not what it recomputes to"

    def describe(self, position: tuple[int, ...]) -> str:
        held = self.spec.box.held_at(position[0])
        where = ", ".join(f"{given.target.name} = {given.text(value)}" for given, value in held)
        return f"the search at {where}" if where else "the search"

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        return variables.maximum_schema(self.spec, grid, provenance["versions"])

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        outline = kind_in(options).outline(options)
        method = f"{outline.method}, {counted(options['starts'], 'start')}"
        return outline._replace(method=method, first_id=0, row="point", is_judged=True)

    @staticmethod
    def present(dataset: "xr.Dataset", origin: InStore) -> "xr.Dataset":
        return warned_of(variables.for_users(dataset, origin), stacklevel=4)  # the user's line

    def dataset(self, results: Arrays) -> "xr.Dataset":
        """Return the dataset that users get, given results that were computed into memory."""
        schema = variables.maximum_schema(self.spec, Grid(self.sizes, self.sizes), versions())
        return variables.for_users(in_memory(schema, results), self.spec)


def _are_close(stored: Floats, computed: Floats) -> bool:
    return not first_difference({"heights": stored}, {"heights": computed})
