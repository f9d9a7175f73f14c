"""Takes any estimator through its rounds, and keeps its states in a store between them.

A *search* is one independent run of an estimator, such as a chain. A *round* is one job of the
likelihood, with the rows that all the unfinished searches ask for.
"""

import math
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gillespie_dask.errors import ModelError, SimulationError
from gillespie_dask.inference.estimators.protocol import Estimator, Request, S, State
from gillespie_dask.inference.likelihoods.passes import Passes
from gillespie_dask.inference.likelihoods.protocol import Likelihood, Rows
from gillespie_dask.runs.memory import compute_on
from gillespie_dask.runs.store import SAMPLE_PER_SHARD, Finished, Store
from gillespie_dask.scheduling.job import Arrays, Computation, Staged
from gillespie_dask.scheduling.progress import progress_bar
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.scheduling.threads import Threads
from gillespie_dask.storage.commit import Publisher
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.storage.grid import Grid, Shard
from gillespie_dask.storage.manifest import Manifest
from gillespie_dask.storage.state_file import Saved, StateFile

_SHARDS_PER_THREAD = 4
_LEAST_SECONDS_IN_A_SHARD = 0.01


class SavedStates(NamedTuple):
    """The files in a store that hold each search's state as of its last round.

    A search whose file is lost starts again, and comes to the same numbers.
    """

    files: Files
    uuid: str

    def load(self, number: int) -> bytes | None:
        """Return the bytes of a search's saved state, or None if it has none."""
        saved = self._file(number).read()
        return saved.data if saved else None

    def save(self, state: State) -> None:
        """Write a search's state, in place of that from its round before."""
        self._file(state.number).write(Saved((state.round,), state.to_bytes()))

    def forget(self, number: int) -> None:
        """Empty a search's file, so that it starts again."""
        self.files.write(self._file(number).key, b"")

    def _file(self, number: int) -> StateFile:
        return StateFile(self.files, self.uuid, f"{PRIVATE}/chains/{number}")


class _Sharing:
    """Chooses the shards of each round, which change no result.

    A whole round of a likelihood without noise may take less time than handing its shards out.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._seconds_per_row = math.inf

    def grid(self, job: Computation, likelihood: Likelihood) -> Grid:
        """Return the shards for the next round."""
        (rows,) = job.sizes
        count: float = _SHARDS_PER_THREAD * self._threads
        if not likelihood.effort:
            count = min(count, max(rows * self._seconds_per_row / _LEAST_SECONDS_IN_A_SHARD, 1))
        return Grid.with_rows(job.sizes, math.ceil(rows / int(count)))

    def note(self, grid: Grid, seconds: float) -> None:
        """Take note of how long a round took."""
        (rows,) = grid.sizes
        self._seconds_per_row = seconds * min(self._threads / rows, 1 / grid.shard[0])


def finish_searches(
    estimator: Estimator[S],
    numbers: Sequence[int],
    engine: str,
    store: SavedStates | None,
    runner: Runner,
    progress: bool | None,
) -> list[S]:
    """Take these searches from their last saved rounds to their ends, and return their states."""
    sharing = _Sharing(runner.threads)

    def evaluate(likelihood: Likelihood, rows: Request, label: str) -> Arrays:
        job = job_for(likelihood, rows, engine)
        grid = sharing.grid(job, likelihood)
        began = time.perf_counter()
        with progress_bar(progress, len(rows.ids), label=label) as count:
            try:
                results = compute_on(runner, job, grid, count)
            except (ModelError, SimulationError) as error:
                raise estimator.explain(rows, error) from None
        sharing.note(grid, time.perf_counter() - began)
        return results

    by_number = {}
    for number in numbers:
        if store and (saved := store.load(number)):
            by_number[number] = estimator.restore(saved)
            if not by_number[number].round:  # it starts again, and a file never goes back a round
                store.forget(number)
    new = [number for number in numbers if number not in by_number]
    if new:
        by_number.update(zip(new, estimator.first_states(new, evaluate), strict=True))
    for number in new:
        if store and by_number[number].round:  # it has already taken results
            store.save(by_number[number])
    states = [by_number[number] for number in numbers]

    while asked := _next_round(estimator, states):
        label = estimator.progress([state for state, _ in asked])
        requests: list[Any] = [rows for _, rows in asked]
        results = evaluate(estimator.likelihood, type(requests[0]).joined(requests), label)
        first = 0
        for state, rows in asked:
            end = first + len(rows.ids)
            estimator.tell(state, {name: array[first:end] for name, array in results.items()})
            if store:
                store.save(state)
            first = end
    return states


def _next_round(estimator: Estimator[S], states: Sequence[S]) -> list[tuple[S, Request]]:
    """Return each search that is not yet done, with the rows that it asks for.

    A round is one job. So while some ask for passes, those that ask for log-likelihoods wait.
    """
    asked = [(state, rows) for state in states if (rows := estimator.ask(state)) is not None]
    return [(state, rows) for state, rows in asked if not isinstance(rows, Rows)] or asked


def job_for(likelihood: Likelihood, rows: Request, engine: str) -> Computation:
    """Return the job that computes what some searches ask of a likelihood."""
    if isinstance(rows, Rows):
        return likelihood.job(rows, engine)
    return Passes(likelihood, rows, engine)


class SearchStore(Store[Staged]):
    """The store of any estimator. A subclass says how a saved state is shown.

    The client takes the searches through their rounds, and then writes each one as a shard.
    """

    @staticmethod
    @abstractmethod
    def describe_saved(number: int, saved: bytes | None) -> str:
        """Return a line that tells how far a search has got. None is one that has not begun."""

    @classmethod
    def finished_in(cls, files: Files, manifest: Manifest) -> Finished:
        states = SavedStates(files, manifest.uuid)
        numbers = range(manifest.grid.sizes[-1])
        lines = tuple(cls.describe_saved(number, states.load(number)) for number in numbers)
        return super().finished_in(files, manifest)._replace(stages=lines)

    def recompute(self, runner: Runner, shards: list[Shard]) -> None:
        """Write the shards again from the saved states, starting afresh where a state is wrong."""
        for (number,) in shards:
            if self.job.recheck_saved(self.shards, number, samples=None):
                SavedStates(self.files, self.manifest.uuid).forget(number)
        super().recompute(runner, shards)

    def mismatch(self, shard: Shard, rows: int = SAMPLE_PER_SHARD) -> str | None:
        return self.job.recheck(self.read(shard), shard[0], rows)

    def _spot_checks(self) -> Iterator[str | None]:
        yield from super()._spot_checks()
        for number, is_finished in enumerate(self.ledger.lengths):
            if not is_finished:
                yield self.job.recheck_saved(self.shards, number, SAMPLE_PER_SHARD)

    def _compute(
        self, runner: Runner, shards: Iterable[Shard], wanted: Grid, progress: bool | None
    ) -> None:
        Publisher(self.shards, self.schema).publish(self.ledger.prefix)  # so that it can be opened
        shards = list(shards)
        self.job.run_stages([number for (number,) in shards], self.shards, runner, progress)
        super()._compute(Threads(1), shards, wanted, progress=False)
