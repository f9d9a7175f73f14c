"""`MaximumJob`: the search for a maximum as a `Job`, with one point of its profile in each row."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gillespie_dask.inference.estimators.maxima import variables
from gillespie_dask.inference.estimators.maxima.race import DONE, Race
from gillespie_dask.inference.estimators.maxima.searcher import Searcher, combined
from gillespie_dask.inference.estimators.maxima.spec import MaximumSpec
from gillespie_dask.inference.estimators.protocol import Request
from gillespie_dask.inference.estimators.rounds import (
    SavedStates,
    SearchStore,
    finish_searches,
    job_for,
)
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import Rows
from gillespie_dask.model.display import counted
from gillespie_dask.model.model import Model
from gillespie_dask.runs.ensemble.variables import in_memory, versions
from gillespie_dask.runs.store import first_difference
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.job import Arrays, Batching, InStore, OtherJob, Outline
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.commit import ShardFiles
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

_EXAMINED_ROWS = 2  # at each point's best, for the likelihood's findings


class MaximumStore(SearchStore):
    """The store of a maximum, which shows how far each point has got."""

    @staticmethod
    def describe_saved(number: int, saved: bytes | None) -> str:
        return f"point {number}: {Race.from_bytes(saved).progress if saved else 'not begun'}"


class MaximumJob:
    """Computes the points of a `MaximumSpec`. Most methods are described in `Job`.

    `run_stages` does the searching. `compute` then only turns the finished races into arrays.
    """

    kind: ClassVar[str] = "maximum"
    store_type: ClassVar[type[Any]] = MaximumStore

    def __init__(self, spec: MaximumSpec, engine: str) -> None:
        self.spec = spec
        self._engine = engine
        self._races: dict[int, Race] = {}

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.spec.box.point_count,)

    @property
    def batching(self) -> Batching:
        return Batching(largest_pilot=0)

    def empty(self, rows: int) -> Arrays:
        return variables.empty_points(self.spec, rows)

    def run_stages(
        self, rows: Sequence[int], store: ShardFiles | None, runner: Runner, progress: bool | None
    ) -> None:
        """Take the races of these rows through all their rounds, saving each in any `store`."""
        saved = SavedStates(store.files, store.uuid) if store else None
        done = finish_searches(Searcher(self.spec), rows, self._engine, saved, runner, progress)
        self._races |= zip(rows, done, strict=True)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        for row, point in enumerate(positions[0].tolist()):
            race = self._races[point]
            results = variables.results_of(self.spec, race)
            best = int(results["log_likelihood"].argmax())
            examined = Searcher(self.spec).score_rows(race, best, 0, _EXAMINED_ROWS)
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
            if not _are_close(heights[[start]], np.array(combined(self._heights(rows))[:1])):
                return (
                    f"the stored log_likelihood of start {start} of {self.describe((row,))} is "
                    f"not what it recomputes to"
                )
        return None

    def recheck_saved(self, store: ShardFiles, row: int, samples: int | None) -> str | None:
        """Recheck the scores of a race that is done, or else its first round."""
        saved = SavedStates(store.files, store.uuid).load(row)
        if not saved:
            return None
        race = Race.from_bytes(saved)
        if race.phase == DONE:
            results = variables.results_of(self.spec, race)
            arrays = {name: np.asarray(result)[None] for name, result in results.items()}
            return self.recheck(arrays, row, samples)
        searcher = Searcher(self.spec)
        first_round = searcher.climber.ask(searcher.new_race(row))
        if _are_close(race.first_heights, self._heights(first_round)):
            return None
        return f"the first round of {self.describe((row,))} is not what it recomputes to"

    def _heights(self, request: Request) -> Floats:
        """Compute the log-likelihoods of some rows here and now."""
        job = job_for(self.spec.likelihood, request, self._engine)
        out = job.empty(len(request.ids))
        job.compute([np.arange(len(request.ids))], out, lambda: None)
        return out["log_likelihood"]

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        """Do nothing, since a shard is always one point and there is no size to choose."""

    def probe(self) -> Checkpoint:
        return self.spec.likelihood.job(Rows({}, np.zeros(1, np.int64)), self._engine).probe()

    @property
    def has_callables(self) -> bool:
        return any(model.network.callbacks for model in self.spec.likelihood.models)

    def describe(self, position: tuple[int, ...]) -> str:
        held = self.spec.box.held_at(position[0])
        where = ", ".join(f"{given.target.name} = {given.text(value)}" for given, value in held)
        return f"the search at {where}" if where else "the search"

    def definition(self) -> Definition:
        return self.spec.definition(self._engine)

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        return variables.maximum_schema(self.spec, grid, provenance["versions"])

    def match(self, in_store: Definition) -> Self:
        likelihood = self.spec.likelihood
        if (stored_kind := kind_in(in_store.options).kind) != likelihood.kind:
            raise OtherJob(
                f"the likelihood: a {stored_kind} in the store, a {likelihood.kind} here"
            )
        stored = MaximumSpec.stored(in_store, likelihood.models)
        if differences := list(self.spec.with_defaults_from(stored).differences(stored)):
            raise OtherJob(*differences)
        return type(self)(stored, self._engine)

    @classmethod
    def load(cls, in_store: Definition, model: Model | Sequence[Model] | None, engine: str) -> Self:
        """Return the store's job. For a sum of likelihoods, `model` may have one for each part."""
        models = [model] if isinstance(model, Model) else model or []
        return cls(MaximumSpec.stored(in_store, models), engine)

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
