"""`SummaryStore`: a reduced job with its files. It goes on from their state, and replaces that."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.reducers.summaries import Row, Span, Summary, replicates_in
from gillespie_dask.runs.store import Finished, Store
from gillespie_dask.scheduling.reducing import Gathering, Progress, ReducedJob
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.commit import ROOT_KEY
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.manifest import Manifest
from gillespie_dask.storage.summary_files import Position, SummaryFiles

if TYPE_CHECKING:
    import xarray as xr

# The time from one commit to the next, in commits' durations: as many as fit in the seconds, within
# these limits. So a kill loses little, and a wide summary still leaves time for computing.
_COMMIT_SECONDS = 2.0
_FEWEST_DURATIONS = 4
_MOST_DURATIONS = 30
_CALLABLE_SAMPLE = 64


class SummaryStore(Store[ReducedJob]):
    """A store that keeps one merged summary in place of shards."""

    @staticmethod
    def shown_in(files: Files, manifest: Manifest) -> int | None:
        if files.read(ROOT_KEY) is None:
            return None
        position = SummaryFiles(files, manifest.uuid).position()
        return min(position.replicates, manifest.grid.sizes[-1])

    @classmethod
    def finished_in(cls, files: Files, manifest: Manifest) -> Finished:
        summary_files = SummaryFiles(files, manifest.uuid)
        grid = manifest.grid
        (replicates, paths, shards) = summary_files.position()
        (*points, wanted) = grid.sizes
        if replicates < wanted:
            shards += replicates // grid.shard[-1] * math.prod(grid.counts[:-1])
            return Finished(replicates * math.prod(points) + paths, shards)
        is_shown = (summary_files.shown() or 0) >= wanted  # until then the last shard is not done
        return Finished(math.prod(grid.sizes), math.prod(grid.counts) - (not is_shown))

    @staticmethod
    def arrays_in(
        files: Files, manifest: Manifest, replicates: int, first_id: int | None
    ) -> "xr.Dataset":
        """Return the state's arrays in memory, so that all describe the same replicates."""
        from gillespie_dask.storage.reading import open_dataset

        data = SummaryFiles(files, manifest.uuid).load()
        dataset = open_dataset(files, manifest.uuid)
        if data is not None:
            for name, values in Summary.from_json(data["prefix"]).arrays().items():
                variable: Any = dataset[name].variable
                dataset[name] = variable.dims, values.reshape(variable.shape), variable.attrs
        return dataset.load()

    @cached_property
    def summary_files(self) -> SummaryFiles:
        return SummaryFiles(self.files, self.manifest.uuid)

    def load(self) -> Progress:
        """Return the progress that was last committed, which is empty for a new store."""
        data = self.summary_files.load()
        if data is None:
            return Progress(self.job.nothing(), {})
        ahead = {Span(*span): Summary.from_json(part) for span, part in data["ahead"]}
        return Progress(Summary.from_json(data["prefix"]), ahead)

    def save(self, progress: Progress, *, mend: bool = False) -> None:
        """Commit the progress and show it to readers, unless the store is further on."""
        prefix, ahead = progress
        parts = [(span, ahead[span].to_json()) for span in sorted(ahead)]
        position = Position(prefix.replicates, progress.paths_ahead, len(ahead))
        self.summary_files.commit(position, {"prefix": prefix.to_json(), "ahead": parts}, mend=mend)
        self._show(prefix, mend=mend)

    def fill(self, runner: Runner, replicates: int, progress: bool | None) -> None:
        """Take the summary up to the first `replicates`."""
        saved = self.load()
        self._show(saved.prefix)
        gathering = Gathering(self.grid.with_replicates(replicates), saved)
        due = 0.0  # by perf_counter, since on Windows monotonic reads a quick commit as zero

        def save() -> None:
            nonlocal saved, due
            start = time.perf_counter()
            latest = gathering.progress()
            if latest.prefix is not saved.prefix or latest.paths_ahead > saved.paths_ahead:
                self.save(latest)
                saved = latest
                due = start + commit_interval(time.perf_counter() - start)

        try:
            gathering.run(
                self.job, runner, progress, lambda: save() if time.perf_counter() > due else None
            )
        except BaseException as error:
            # Keep what was finished, unless the storage itself is the trouble.
            if not isinstance(error, OSError):
                with suppress(OSError):
                    save()
            raise
        save()
        self.files.tidy()

    def _spot_checks(self) -> Iterator[str | None]:
        prefix, ahead = self.load()
        for summary, first_point in [
            (prefix, 0),
            *((ahead[span], span.first_point) for span in ahead),
        ]:
            rows = spread(sorted(summary.witnesses), _CALLABLE_SAMPLE)
            yield self.job.contradiction(summary, rows, first_point)

    def _show(self, summary: Summary, *, mend: bool = False) -> None:
        shown = self.summary_files.shown()
        if mend or shown is None or shown < summary.replicates:
            self.summary_files.show(self.schema, summary.arrays(), replicates_in, mend=mend)


def commit_interval(duration: float) -> float:
    """Return the seconds from one commit to the next, given how long a commit takes."""
    return min(max(_COMMIT_SECONDS, _FEWEST_DURATIONS * duration), _MOST_DURATIONS * duration)


def spread(rows: list[Row], most: int) -> list[Row]:
    """Return at most `most` of the rows, evenly spaced."""
    places = np.linspace(0, len(rows) - 1, min(most, len(rows)))
    return [rows[place] for place in places.astype(int)]
