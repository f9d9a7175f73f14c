"""Checks the state and the arrays of a summary's store, recomputes a sample, and mends them."""

import math
from collections.abc import Iterator

import numpy as np

from gillespie_dask.errors import StoreError
from gillespie_dask.reducers.summaries import SKETCH, Summary, replicates_in
from gillespie_dask.runs.store import first_difference, without_remedy
from gillespie_dask.runs.summaries.store import SummaryStore, spread
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.scheduling.reducing import Gathering, Progress
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.commit import ROOT_KEY
from gillespie_dask.storage.summary_files import STATE_KEY


class Audit:
    """The check of a summary's store, which is done on construction.

    `faults` lists what is wrong, apart from the Zarr metadata.
    """

    def __init__(self, store: SummaryStore, runner: Runner, sample: int, show: bool | None) -> None:
        self._store = store
        self._runner = runner
        self._show = show
        self.faults: list[str] = []
        shown = store.summary_files.shown()
        self.is_published = shown is not None or store.files.read(ROOT_KEY) is not None
        arrays = dict(self._readable_arrays()) if self.is_published else {}
        reached = max([shown or 0, *map(_replicates_described, arrays.values())])
        self._progress: Progress | None
        try:
            self._progress = store.load()  # last, so that no array can be ahead of it
        except StoreError as fault:
            self.faults.append(without_remedy(fault))
            self._progress = self._recovered(arrays)
        else:
            if self._progress.prefix.replicates < reached:  # then `shown` was lost with it
                self.faults.append(f"{STATE_KEY} is missing, or is behind the arrays")
                self._progress = self._recovered(arrays) or self._progress
            else:
                self.faults += _disagreements(arrays, self._progress.prefix, shown or 0)
        summary = self._progress.prefix if self._progress else None
        self._replicates = min(
            max(summary.replicates if summary else 0, reached), store.grid.sizes[-1]
        )
        self._mismatch = self._recompute(summary, sample) if summary else None
        self.faults += [self._mismatch] if self._mismatch else []

    def repair(self) -> None:
        """Restore the state and the arrays. A summary that is wrong or lost is computed anew."""
        store = self._store
        if self._mismatch and store.job.has_callables:
            raise StoreError(
                f"{self._mismatch}. A callable of the model may have changed, "
                f"so nothing is repaired"
            )
        sound = None if self._mismatch else self._progress
        store.save(sound or Progress(store.job.nothing(), {}), mend=True)
        store.fill(self._runner, self._replicates, self._show)

    def _readable_arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        for array in self._store.schema.results:
            try:
                yield array.name, array.read(self._store.files, (0,) * len(array.dims), array.shape)
            except StoreError as fault:
                self.faults.append(without_remedy(fault))

    def _recovered(self, arrays: Arrays) -> Progress | None:
        """Rebuild a lost state from the public arrays, or return None if they cannot give it.

        The arrays lack the state's witnesses, which a model with callables needs.
        """
        is_whole = len(arrays) == len(self._store.schema.results)
        if self._store.job.has_callables or not is_whole:
            return None
        try:
            summary = self._store.job.nothing().with_arrays(arrays)
        except ValueError:
            return None
        return None if any(_disagreements(arrays, summary, math.inf)) else Progress(summary, {})

    def _recompute(self, summary: Summary, sample: int) -> str | None:
        """Recompute about `sample` paths, and describe any that contradicts the summary."""
        job = self._store.job
        grid = self._store.grid
        points = math.prod(grid.sizes[:-1])
        replicates = summary.replicates
        if points * replicates > sample or replicates > grid.sizes[-1]:
            rows = spread(sorted(summary.witnesses), -(-sample // 2))
            last = points * min(replicates, grid.sizes[-1]) - 1
            others = np.linspace(0, last, sample - len(rows)).astype(np.int64).tolist()
            return job.contradiction(summary, rows + [divmod(row, points)[::-1] for row in others])
        gathering = Gathering(grid.with_replicates(replicates), Progress(job.nothing(), {}))
        gathering.run(job, self._runner, self._show)
        # Floats may differ in their last bits between machines, and their sketches with them.
        floats = [
            output + SKETCH
            for output, sketch in summary.sketches.items()
            if sketch.bins.least.dtype.kind == "f"
        ]
        stored = {name: array for name, array in summary.arrays().items() if name not in floats}
        difference = first_difference(stored, gathering.progress().prefix.arrays())
        return difference and f"the stored summary of {difference[0]} is not what it recomputes to"


def _replicates_described(array: np.ndarray) -> int:
    """Return how many replicates an array summarises, or -1 if its content makes no sense."""
    try:
        return replicates_in(array)
    except ValueError:
        return -1


def _disagreements(arrays: Arrays, state: Summary, shown: float) -> Iterator[str]:
    """Yield a fault for each array that is not what the state gives.

    It is no fault if a writer, killed or still going, left it between `shown` and the state.
    """
    expected = state.arrays()
    for name, stored in arrays.items():
        is_behind = shown <= _replicates_described(stored) < state.replicates
        is_float = stored.dtype.kind == "f"
        if not is_behind and not np.array_equal(stored.ravel(), expected[name], equal_nan=is_float):
            yield f"{name} is not what the store's state gives"
