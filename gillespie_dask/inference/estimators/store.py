"""The store of any estimator: the saved state of each search, and a shard for each row."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gillespie_dask.inference.estimators.protocol import State
from gillespie_dask.runs.store import SAMPLE_PER_SHARD, Finished, Store
from gillespie_dask.scheduling.job import Staged
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.scheduling.threads import Threads
from gillespie_dask.storage.commit import Publisher
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.storage.grid import Grid, Shard
from gillespie_dask.storage.manifest import Manifest
from gillespie_dask.storage.state_file import Saved, StateFile

# Saving holds up every search, so it may take only this share of a run, and a second more.
_SHARE_FOR_SAVING = 0.1
_SECONDS_ALLOWED = 1.0


class SavedStates(NamedTuple):
    """The files in a store that hold each search's state as of a recent round.

    A search whose file is lost starts again, and comes to the same numbers.
    """

    files: Files
    uuid: str

    def load(self, number: int) -> bytes | None:
        """Return the bytes of a search's saved state, or None if it has none."""
        saved = self._file(number).read()
        return saved.data if saved else None

    def save(self, state: State) -> None:
        """Write a search's state, in place of that from an earlier round."""
        self._file(state.number).write(Saved((state.round,), state.to_bytes()))

    def forget(self, number: int) -> None:
        """Empty a search's file, so that it starts again."""
        self.files.write(self._file(number).key, b"")

    def _file(self, number: int) -> StateFile:
        return StateFile(self.files, self.uuid, f"{PRIVATE}/chains/{number}")


class Saver:
    """Saves each state after each of its rounds, or as many as there is time for."""

    def __init__(self, states: SavedStates) -> None:
        self._states = states
        self._unsaved: dict[int, State] = {}  # the one that has waited longest comes first
        self._began = time.perf_counter()
        self._seconds_spent = 0.0

    def note(self, state: State, *, is_finished: bool) -> None:
        """Take note of a state that has changed. One that is finished is saved at once."""
        self._unsaved[state.number] = state
        if is_finished:
            self._save(state.number)
        while self._unsaved and self._has_time():
            self._save(next(iter(self._unsaved)))

    def _has_time(self) -> bool:
        elapsed = time.perf_counter() - self._began
        return self._seconds_spent < _SECONDS_ALLOWED + _SHARE_FOR_SAVING * elapsed

    def _save(self, number: int) -> None:
        began = time.perf_counter()
        self._states.save(self._unsaved.pop(number))
        self._seconds_spent += time.perf_counter() - began


class SearchStore(Store[Staged]):
    """The store of any estimator. A subclass says how a saved state is shown.

    The client takes the searches through their rounds, and then writes each row as a shard.
    """

    @staticmethod
    @abstractmethod
    def describe_saved(states: SavedStates, manifest: Manifest) -> Iterator[str]:
        """Yield a line for each search, which tells how far it has got."""

    @classmethod
    def finished_in(cls, files: Files, manifest: Manifest) -> Finished:
        lines = tuple(cls.describe_saved(SavedStates(files, manifest.uuid), manifest))
        return super().finished_in(files, manifest)._replace(stages=lines)

    def recompute(self, runner: Runner, shards: list[Shard]) -> None:
        """Write the shards again from the saved states, starting afresh where a state is wrong."""
        for (number,) in shards:
            if self.job.recheck_saved(self.shards, number, samples=None):
                self.job.forget_saved(self.shards, number)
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
