"""Takes any estimator through its rounds. A round is one job, with the rows of all its searches."""

from collections.abc import Sequence
from typing import NamedTuple

from gillespie_dask.errors import ModelError, SimulationError
from gillespie_dask.inference.estimators.protocol import Estimator, S, State
from gillespie_dask.inference.likelihoods.protocol import Likelihood, Rows
from gillespie_dask.runs.memory import compute_on
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.scheduling.progress import progress_bar
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.state_file import Saved, StateFile

_SHARDS_PER_THREAD = 4


class SavedStates(NamedTuple):
    """Each search as of its last round. One that is lost starts again, to the same numbers."""

    files: Files
    uuid: str

    def load(self, number: int) -> bytes | None:
        saved = self._file(number).read()
        return saved.data if saved else None

    def save(self, state: State) -> None:
        self._file(state.number).write(Saved((state.round,), state.to_bytes()))

    def forget(self, number: int) -> None:
        self.files.write(self._file(number).key, b"")

    def _file(self, number: int) -> StateFile:
        return StateFile(self.files, self.uuid, f"{PRIVATE}/chains/{number}")


def finish_searches(
    estimator: Estimator[S],
    numbers: Sequence[int],
    engine: str,
    store: SavedStates | None,
    runner: Runner,
    progress: bool | None,
) -> list[S]:
    """Take these searches from their last saved rounds to their ends, and return their states."""

    def evaluate(likelihood: Likelihood, rows: Rows, label: str) -> Arrays:
        job = likelihood.job(rows, engine)
        shard_size = -(-len(rows.ids) // (_SHARDS_PER_THREAD * runner.threads))
        with progress_bar(progress, len(rows.ids), label=label) as count:
            try:
                return compute_on(runner, job, Grid.with_rows(job.sizes, shard_size), count)
            except (ModelError, SimulationError) as error:
                raise estimator.explain(rows, error) from None

    by_number = {}
    for number in numbers:
        if store and (saved := store.load(number)):
            by_number[number] = estimator.restore(saved)
    if new := [number for number in numbers if number not in by_number]:
        by_number.update(zip(new, estimator.first_states(new, evaluate), strict=True))
    states = [by_number[number] for number in numbers]

    while asked := [(state, rows) for state in states if (rows := estimator.ask(state))]:
        label = estimator.progress([state for state, _ in asked])
        results = evaluate(estimator.likelihood, Rows.joined([rows for _, rows in asked]), label)
        first = 0
        for state, rows in asked:
            end = first + len(rows.ids)
            estimator.tell(state, {name: array[first:end] for name, array in results.items()})
            if store:
                store.save(state)
            first = end
    return states
