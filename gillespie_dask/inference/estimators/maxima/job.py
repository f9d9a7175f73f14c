"""`MaximumJob`: the search for a maximum as a `Job`, with one point of its profile in each row."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gillespie_dask.inference.estimators.job import SearchJob
from gillespie_dask.inference.estimators.maxima import variables
from gillespie_dask.inference.estimators.maxima.race import DONE, Climb, Race
from gillespie_dask.inference.estimators.maxima.searcher import Searcher, combined
from gillespie_dask.inference.estimators.maxima.spec import MaximumSpec
from gillespie_dask.inference.estimators.rounds import SearchStore
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.model.display import counted
from gillespie_dask.runs.ensemble.variables import in_memory, versions
from gillespie_dask.runs.store import first_difference
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.job import Arrays, InStore, Outline
from gillespie_dask.storage.commit import ShardFiles
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

_EXAMINED_ROWS = 2  # at each point's best, for the likelihood's findings


class MaximumStore(SearchStore):
    """The store of a maximum, which shows how far each point has got."""

    @staticmethod
    def describe_saved(number: int, saved: bytes | None) -> str:
        progress = Race.from_bytes(saved, Climb).progress if saved else "not begun"
        return f"point {number}: {progress}"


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

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        for row, point in enumerate(positions[0].tolist()):
            race = self._finished[point]
            results = variables.results_of(self.spec, race)
            best = int(results["log_likelihood"].argmax())
            examined = self.estimator.score_rows(race, best, 0, _EXAMINED_ROWS)
            results |= self.spec.likelihood.examine(examined, self._engine, checkpoint)
            for name, result in results.items():
                out[name][row] = np.reshape(result, out[name].shape[1:])

    def recheck(self, arrays: Arrays, row: int, samples: int | None) -> str | None:
        """Score the best start again, or with no `samples` all, and describe one that differs."""
        spec = self.spec
        heights = arrays["log_likelihood"][0]
        values = spec.box.scales(row).values(arrays["position"][0])
        by_name = spec.rows(values, np.zeros(len(values), np.int64), 0).values
        for name, variable in variables.Naming(spec).variables.items():
            stored = arrays[variable][0].reshape(len(values), -1)
            if first_difference({name: stored}, {name: by_name[name]}):
                return f"the stored {name} of {self.describe((row,))} is not that of its position"
        for start in [int(heights.argmax())] if samples else range(spec.starts):
            ids = spec.score_ids(row, start, 0, int(arrays["scores"][0, start]))
            rows = spec.rows(values[[start] * len(ids)], ids, int(arrays["event_limit"][0]))
            height, _ = combined(self._computed(rows)["log_likelihood"])
            if not _are_close(heights[[start]], np.array([height])):
                return (
                    f"the stored log_likelihood of start {start} of {self.describe((row,))} is "
                    f"not what it recomputes to"
                )
        return None

    def recheck_saved(self, store: ShardFiles, row: int, samples: int | None) -> str | None:
        """Recheck the scores of a race that is done, or else its first round."""
        race = self._saved_state(store, row)
        if race is None:
            return None
        if race.phase == DONE:
            results = variables.results_of(self.spec, race)
            arrays = {name: np.asarray(result)[None] for name, result in results.items()}
            return self.recheck(arrays, row, samples)
        searcher = self.estimator
        first_round = searcher.climber.ask(searcher.new_race(row))
        if _are_close(race.first_heights, self._computed(first_round)["log_likelihood"]):
            return None
        return f"the first round of {self.describe((row,))} is not what it recomputes to"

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
