"""`SearchJob`: what the jobs of all estimators have in common. A row has one or more searches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Generic, Protocol, Self, TypeVar

from gillespie_dask.inference.estimators.portions import ComputePortion
from gillespie_dask.inference.estimators.protocol import Estimator, Request, S
from gillespie_dask.inference.estimators.rounds import finish_searches
from gillespie_dask.inference.estimators.store import SavedStates
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import Likelihood
from gillespie_dask.model.model import Model
from gillespie_dask.scheduling.job import Arrays, Batching, OtherJob
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.commit import ShardFiles
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Checkpoint, Ints


class SearchSpec(Protocol):
    """All that defines the searches of an estimator."""

    @property
    def likelihood(self) -> Likelihood: ...

    def definition(self, engine: str) -> Definition:
        """Return all that a store needs to make it again, but for callables."""

    @classmethod
    def stored(cls, in_store: Definition, models: Sequence[Model]) -> Self:
        """Return what a store defines. Any `models` supply the callables."""

    def with_defaults_from(self, in_store: Self) -> Self:
        """Return the same, with all that was left open as in a store."""

    def differences(self, in_store: Self) -> Iterator[str]:
        """Yield each way in which it is not what a store holds."""


SpecT = TypeVar("SpecT", bound=SearchSpec)


class SearchJob(ABC, Generic[SpecT, S]):
    """Computes the searches of a spec. Most methods are described in `Job` and `Staged`.

    `run_stages` does the searching. A subclass's `compute` then only turns the finished states
    into arrays.
    """

    spec_type: type[SpecT]
    kind: ClassVar[str]

    def __init__(self, spec: SpecT, engine: str) -> None:
        self.spec = spec
        self._engine = engine
        self._finished: dict[int, S] = {}  # by the number of the search

    @property
    @abstractmethod
    def estimator(self) -> Estimator[S]:
        """The method that searches."""

    @property
    def batching(self) -> Batching:
        return Batching(largest_pilot=0)

    def searches_of(self, row: int) -> range:
        """Return the numbers of the searches that make up a row. By default a row is one search."""
        return range(row, row + 1)

    def run_stages(
        self, rows: Sequence[int], store: ShardFiles | None, runner: Runner, progress: bool | None
    ) -> None:
        """Take the searches of these rows through all their rounds, saving each in any `store`."""
        saved = SavedStates(store.files, store.uuid) if store else None
        numbers = [number for row in rows for number in self.searches_of(row)]
        done = finish_searches(self.estimator, numbers, self._engine, saved, runner, progress)
        self._finished |= zip(numbers, done, strict=True)

    def forget_saved(self, store: ShardFiles, row: int) -> None:
        for number in self.searches_of(row):
            SavedStates(store.files, store.uuid).forget(number)

    def _saved_state(self, store: ShardFiles, number: int) -> S | None:
        """Return a search as of its last saved round, or None if it has not begun."""
        saved = SavedStates(store.files, store.uuid).load(number)
        return self.estimator.restore(saved) if saved else None

    def _computed(self, request: Request) -> Arrays:
        """Compute what a search might ask for, here and now."""
        return ComputePortion(self.spec.likelihood, self._engine).arrays(request, lambda: None)

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        """Do nothing, since a shard is always one row and there is no size to choose."""

    def probe(self) -> Checkpoint:
        return ComputePortion(self.spec.likelihood, self._engine).probe()

    @property
    def has_callables(self) -> bool:
        return any(model.network.callbacks for model in self.spec.likelihood.models)

    def definition(self) -> Definition:
        return self.spec.definition(self._engine)

    def match(self, in_store: Definition) -> Self:
        likelihood = self.spec.likelihood
        if (stored_kind := kind_in(in_store.options).kind) != likelihood.kind:
            raise OtherJob(
                f"the likelihood: a {stored_kind} in the store, a {likelihood.kind} here"
            )
        stored = self.spec_type.stored(in_store, likelihood.models)
        if differences := list(self.spec.with_defaults_from(stored).differences(stored)):
            raise OtherJob(*differences)
        return type(self)(stored, self._engine)

    @classmethod
    def load(cls, in_store: Definition, model: Model | Sequence[Model] | None, engine: str) -> Self:
        """Return the store's job. For a sum of likelihoods, `model` may have one for each part."""
        models = [model] if isinstance(model, Model) else model or []
        return cls(cls.spec_type.stored(in_store, models), engine)
