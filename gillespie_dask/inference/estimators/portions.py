"""Cuts the rows that searches ask for into portions, and computes a portion anywhere.

A *portion* is what one task computes: part of a search's round, or the whole rounds of several
searches if those are quick. How the rows are cut changes no result.
"""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gillespie_dask.errors import ModelError, SimulationError
from gillespie_dask.inference.estimators.protocol import Request
from gillespie_dask.inference.likelihoods.passes import Passes
from gillespie_dask.inference.likelihoods.protocol import Likelihood, Rows
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.scheduling.pacing import shortest_useful_task
from gillespie_dask.scheduling.planning import even_parts
from gillespie_dask.scheduling.runner import without_history
from gillespie_dask.typedefs import Checkpoint

_PORTIONS_PER_THREAD = 4
_FIRST_PORTIONS_OF_A_CLUSTER = 256
_LEAST_PORTION_SECONDS = 0.01
_LONG_PORTION_SECONDS = 1.0  # longer ones save little, and delay the end of their round


class Slice(NamedTuple):
    """Some consecutive rows of one search's round."""

    search: int
    first: int
    end: int

    @property
    def rows(self) -> int:
        return self.end - self.first


class Portion(NamedTuple):
    """The rows of one task, which are those of its slices, one after another."""

    slices: tuple[Slice, ...]
    request: Request

    def __str__(self) -> str:
        search, first, end = self.slices[0]
        return f"(search {search}, rows {first} to {end - 1} of its round)"


class Computed(NamedTuple):
    """A portion's arrays, or the model's fault that prevented them, and the time that it took."""

    outcome: Arrays | ModelError | SimulationError
    seconds: float


@dataclass(repr=False)
class ComputePortion:
    """The task that computes a portion. A worker keeps it, and its prepared model, for a run."""

    verb: ClassVar[str] = "simulate"
    likelihood: Likelihood
    engine: str

    def probe(self) -> Checkpoint:
        return self.likelihood.job(Rows({}, np.zeros(1, np.int64)), self.engine).probe()

    def __call__(self, portion: Portion, checkpoint: Checkpoint) -> Computed:
        began = time.perf_counter()
        try:
            return Computed(self.arrays(portion.request, checkpoint), time.perf_counter() - began)
        except (ModelError, SimulationError) as error:
            # It is returned, so that the estimator can say which values led to it.
            return Computed(without_history(error), 0.0)

    def arrays(self, request: Request, checkpoint: Checkpoint) -> Arrays:
        """Return the likelihood's arrays for these rows."""
        if isinstance(request, Rows):
            job = self.likelihood.job(request, self.engine)
        else:
            job = Passes(self.likelihood, request, self.engine)
        out = job.empty(len(request.ids))
        job.compute([np.arange(len(request.ids))], out, checkpoint)
        return out


class Cutter:
    """Makes portions that are small enough to fill the threads, and long enough to hand out."""

    def __init__(self, *, may_grow: bool) -> None:
        # A cluster may have no worker yet when the first round is cut.
        self._least_at_first = _FIRST_PORTIONS_OF_A_CLUSTER if may_grow else 1
        self._seconds_per_row: dict[type[Request], float] = {}  # a pass is not like a filter

    def note(self, portion: Portion, seconds: float) -> None:
        """Take note of how long a portion took."""
        kind = type(portion.request)
        latest = max(seconds / len(portion.request.ids), 1e-9)
        earlier = self._seconds_per_row.get(kind, latest)
        self._seconds_per_row[kind] = (earlier + latest) / 2

    def cut(self, requests: Mapping[int, Request], all_rows: int, threads: int) -> list[Portion]:
        """Return the portions of some searches' rounds. All searches' rounds have `all_rows`."""
        portions = []
        for kind in dict.fromkeys(map(type, requests.values())):
            of_kind = {search: rows for search, rows in requests.items() if type(rows) is kind}
            size = self._rows_in_a_portion(kind, all_rows, threads)
            for slices in _packed(_slices(of_kind, size), size):
                parts: list[Any] = [
                    of_kind[search].at(slice(first, end)) for search, first, end in slices
                ]
                portions.append(Portion(slices, type(parts[0]).joined(parts)))
        return portions

    def _rows_in_a_portion(self, kind: type[Request], all_rows: int, threads: int) -> int:
        count = _PORTIONS_PER_THREAD * threads
        if kind in self._seconds_per_row:
            seconds = all_rows * self._seconds_per_row[kind]
            shortest = max(_LEAST_PORTION_SECONDS, shortest_useful_task(seconds, threads))
            count = max(count, int(seconds / _LONG_PORTION_SECONDS))
            count = min(count, max(1, int(seconds / shortest)))
        else:
            count = max(count, self._least_at_first)
        if count > threads:
            count -= count % threads  # so that the threads end together
        return math.ceil(all_rows / count)


def _slices(requests: Mapping[int, Request], size: int) -> Iterator[Slice]:
    """Cut each search's rows evenly into slices of at most `size`."""
    for search, request in requests.items():
        rows = len(request.ids)
        for part in even_parts(0, rows, math.ceil(rows / size)):
            yield Slice(search, part.start, part.stop)


def _packed(slices: Iterator[Slice], size: int) -> Iterator[tuple[Slice, ...]]:
    """Group successive slices, so that each group has at most `size` rows."""
    group: list[Slice] = []
    rows = 0
    for each in slices:
        if rows + each.rows > size:
            yield tuple(group)
            group = []
            rows = 0
        group.append(each)
        rows += each.rows
    yield tuple(group)
