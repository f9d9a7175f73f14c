"""Runs a job whose tasks reduce their rows to summaries, and merges each of those exactly once.

Here a shard is a `Span`: a range of replicates at a range of sweep points.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from gillespie_dask.reducers.summaries import Row, Span, Summary, join_summaries, merge_summaries
from gillespie_dask.scheduling.job import Arrays, Job
from gillespie_dask.scheduling.placement import runner_for
from gillespie_dask.scheduling.planning import even_parts, plan_shards
from gillespie_dask.scheduling.progress import progress_bar
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.grid import Grid
from gillespie_dask.typedefs import Checkpoint

_LEAST_BINS_MERGED = 2**17  # smaller summaries are merged many at once, since each merge has a cost
_MOST_PARTS = 16
# A large cluster makes summaries faster than one client can merge them. So a span there is as wide
# as several of the grid's shards, and workers compute and merge its parts.
_THREADS_PER_PART = 32
_MOST_SHARDS_IN_A_SPAN = 64


class ReducedJob(Job, Protocol):
    """A job of which only a summary is kept. Its schema has the arrays of that summary."""

    def reduce(self, span: Span, checkpoint: Checkpoint) -> Summary:
        """Compute the rows of a span, and return their summary."""

    def nothing(self) -> Summary:
        """Return the summary of no replicates, at every sweep point."""

    def contradiction(
        self, summary: Summary, rows: Sequence[Row], first_point: int = 0
    ) -> str | None:
        """Recompute these rows, and describe the first that cannot be among the summary's.

        The summary's sweep points begin with `first_point`.
        """


@dataclass(repr=False)
class _ReduceShard:
    """The task that returns the summary of one span. The methods are described in `Divisible`."""

    verb: ClassVar[str] = "simulate"
    job: ReducedJob
    width: int  # the replicates in a shard of the grid, which is never divided

    def probe(self) -> Checkpoint:
        return self.job.probe()

    def __call__(self, span: Span, checkpoint: Checkpoint) -> Summary:
        return self.job.reduce(span, checkpoint)

    def divide(self, span: Span, most: int) -> list[Span]:
        replicates = span.stop - span.start
        count = min(most, math.ceil(replicates / self.width))
        parts = even_parts(span.start, span.stop, count)
        return [span._replace(start=part.start, stop=part.stop) for part in parts]

    def merge(self, results: Sequence[Summary]) -> Summary:
        return merge_summaries(results)


class Progress(NamedTuple):
    """What is finished from the first replicate on. It is all that a run needs to go on."""

    prefix: Summary  # of the replicates that are finished at every sweep point
    ahead: dict[Span, Summary]  # shards of the next replicates, which other sweep points still lack

    @property
    def paths_ahead(self) -> int:
        return sum(span.rows for span in self.ahead)


class _Stretch(NamedTuple):
    """Consecutive replicates that are finished at every sweep point."""

    stop: int
    parts: tuple[Summary, ...]


class Gathering:
    """Merges the summaries of shards, which may end in any order.

    Memory grows with the gaps between the finished shards, not with their number. Each change is
    one assignment, so Ctrl-C at any moment leaves a true `progress`.
    """

    def __init__(self, grid: Grid, known: Progress) -> None:
        self.grid = grid
        self._points = math.prod(grid.sizes[:-1])
        self._stretches = {0: _Stretch(known.prefix.replicates, (known.prefix,))}  # by their starts
        self._pieces: dict[int, dict[Span, Summary]] = {}  # by their first replicate
        if known.ahead and min(known.ahead).stop <= grid.sizes[-1]:
            self._pieces[known.prefix.replicates] = dict(known.ahead)

    def progress(self) -> Progress:
        """Merge and return what is finished from the first replicate on."""
        stop, parts = self._stretches[0]
        prefix = merge_summaries(parts)
        self._stretches[0] = _Stretch(stop, (prefix,))
        return Progress(prefix, dict(self._pieces.get(stop, {})))

    def run(
        self,
        job: ReducedJob,
        runner: Runner,
        show: bool | None,
        after_each: Callable[[], None] = lambda: None,
    ) -> None:
        """Reduce all that is missing."""
        known = self.progress()
        done = known.prefix.replicates * self._points + known.paths_ahead
        with progress_bar(show, math.prod(self.grid.sizes), done) as count:

            def on_done(span: Span, part: Summary) -> None:
                self.add(span, part)
                count(span.rows)
                after_each()

            task = _ReduceShard(job, self.grid.shard[-1])
            runner.run(task, self._missing(known, runner), on_done)

    def add(self, span: Span, part: Summary) -> None:
        """Take in the summary of a shard. One that has been added before changes nothing."""
        if any(start <= span.start < stretch.stop for start, stretch in self._stretches.items()):
            return
        pieces = self._pieces.get(span.start, {}) | {span: part}
        if sum(piece.end_point - piece.first_point for piece in pieces) < self._points:
            # Only an incomplete set is kept. A complete one, saved after a Ctrl-C below, would
            # leave no shard to compute, and so would never be merged.
            self._pieces[span.start] = pieces
            return
        stretches = dict(self._stretches)
        start = span.start
        stop = span.stop
        joined = join_summaries([pieces[piece] for piece in sorted(pieces)])
        parts: tuple[Summary, ...] = (joined,)
        # Join the stretches on either side, if they touch this one.
        later = stretches.pop(stop, None)
        if later:
            stop = later.stop
            parts = parts + later.parts
        for earlier_start, earlier in stretches.items():
            if earlier.stop == span.start:
                start = earlier_start
                parts = earlier.parts + parts
        new_bins = sum(summary.bins for summary in parts[1:])
        if new_bins > max(parts[0].bins, _LEAST_BINS_MERGED) or len(parts) > _MOST_PARTS:
            parts = (merge_summaries(parts),)
        self._stretches = stretches | {start: _Stretch(stop, parts)}
        self._pieces.pop(span.start, None)

    def _missing(self, known: Progress, runner: Runner) -> Iterator[Span]:
        """Yield the spans still to do. The first is cut to start where the known ones end."""
        *points, replicates = self.grid.sizes
        point_grid = Grid((*points, 1), self.grid.shard)
        width = self.grid.shard[-1]
        start = known.prefix.replicates
        while start < replicates:
            stop = min((start // width + _shards_in_a_span(runner)) * width, replicates)
            if known.ahead and min(known.ahead).start == start:
                stop = min(known.ahead).stop  # as the earlier run chose it
            for shard in point_grid.shards():
                span = Span(*point_grid.span(shard), start, stop)
                if span not in known.ahead:
                    yield span
            start = stop


def _shards_in_a_span(runner: Runner) -> int:
    """Return how many of the grid's shards the next span should have. Only a cluster divides it."""
    if runner.in_process:
        return 1
    return min(math.ceil(runner.threads / _THREADS_PER_PART), _MOST_SHARDS_IN_A_SPAN)


def reduce_in_memory(
    job: ReducedJob, client: Any, workers: int | None, shard_size: int | None, progress: bool | None
) -> Arrays:
    """Run a job with no store, and return the arrays of its summary."""
    with runner_for(client, workers) as runner:
        if shard_size:
            grid = Grid.with_rows(job.sizes, shard_size)
        else:
            grid = plan_shards(job, runner.threads, may_grow=False)
        gathering = Gathering(grid, Progress(job.nothing(), {}))
        gathering.run(job, runner, progress)
    return gathering.progress().prefix.arrays()
