"""The watchers that gather predictions or histories from a filter, and the job that runs them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gillespie_dask.distributions.streams import mixed
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.inference.likelihoods.filters.spec import OBSERVED, OBSERVED_BELOW
from gillespie_dask.inference.results.choice import Choice
from gillespie_dask.inference.results.histories.ancestry import Ancestry, Lineages
from gillespie_dask.inference.results.histories.division import Division, Share, adder
from gillespie_dask.model.network.units import SEVERAL, agreed
from gillespie_dask.problem.results.filtering import BLOCK_TERMS, Resampling
from gillespie_dask.problem.results.predictions import predict, shares_below
from gillespie_dask.scheduling.job import Arrays, Batching
from gillespie_dask.typedefs import Checkpoint, Floats, Ints, Words

SEEN = "seen"  # the array of results that has what each filter's watcher has gathered


class Outcome(NamedTuple):
    """How the filter of one share went."""

    log_likelihood: float
    log_terms: Floats
    block_terms: Floats  # (time, block), with no columns unless it is resampled by block
    failed_at: float
    key: Words  # one random word, which is the same only for the very same filter


# Runs the filter of one share, and shows its particles to the given function at each time.
Run: TypeAlias = Callable[[Callable[[Resampling], None] | None], Outcome]


class Watcher(Protocol):
    """Looks on while one filter runs, a share at a time."""

    def follow(self, share: Share, run: Run) -> Outcome:
        """Run a share's filter, take note of its particles, and return how it went."""

    def result(self, outcomes: Sequence[Outcome]) -> Any:
        """Return what it has gathered, which must tell its size as `nbytes`."""


class WatchedFilters:
    """A `Computation` of filters that each have a watcher, which is made for a replicate's place.

    Only the first few are `checked` against a result. The others skip the units of a panel that
    they are not asked about, and so have only a part of their likelihood.
    """

    def __init__(
        self,
        choice: Choice,
        new_watcher: Callable[[Division, int], Watcher],
        checked: int,
        engine: str,
    ) -> None:
        self._choice = choice
        self._new_watcher = new_watcher
        self._checked = checked
        self._engine = engine

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._choice, self._new_watcher, self._checked, self._engine)

    @cached_property
    def _division(self) -> Division:
        return Division(self._choice, self._engine)

    @cached_property
    def _jobs(self) -> list[FilterJob]:
        return [
            FilterJob(filters if len(leaves) else filters.for_likelihood(), self._engine)
            for filters, _, leaves, _ in self._division.shares
        ]

    @property
    def sizes(self) -> tuple[int, ...]:
        return self._choice.filters.paths.sizes

    @property
    def batching(self) -> Batching:
        return Batching(largest_pilot=1)

    def empty(self, rows: int) -> Arrays:
        figures = {name: np.empty(rows) for name in ("log_likelihood", "failed_at")}
        return figures | {SEEN: np.empty(rows, object)}

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        for row, replicate in enumerate(positions[-1].tolist()):
            position = [along[row : row + 1] for along in positions]
            watcher = self._new_watcher(self._division, replicate)
            outcomes = []
            for share, job in zip(self._division.shares, self._jobs, strict=True):
                run = partial(_run_one, job, share.unit, position, checkpoint)
                if len(share.leaves):
                    outcomes.append(watcher.follow(share, run))
                elif replicate < self._checked:
                    outcomes.append(run(None))
            out["log_likelihood"][row] = sum(outcome.log_likelihood for outcome in outcomes)
            failures = [outcome.failed_at for outcome in outcomes]
            out["failed_at"][row] = np.fmin.reduce(failures, initial=np.nan)
            out[SEEN][row] = watcher.result(outcomes)

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        for job in self._jobs:
            job.pilot(positions, checkpoint)

    def probe(self) -> Checkpoint:
        return FilterJob(self._choice.filters, self._engine).probe()


def _run_one(
    job: FilterJob,
    unit: int | None,
    position: Sequence[Ints],
    checkpoint: Checkpoint,
    watcher: Callable[[Resampling], None] | None,
) -> Outcome:
    paths = job.spec.paths
    out = {name: np.empty(1) for name in ("log_likelihood", "failed_at")}
    out["log_likelihood_terms"] = np.empty((1, len(paths.times)))
    blocks = job.spec.blocks
    out[BLOCK_TERMS] = blocks.empty(paths, 1)[BLOCK_TERMS] if blocks else np.empty((1, 0))
    (job.watched_by(watcher) if watcher else job).compute(position, out, checkpoint)
    key = mixed(mixed(paths.ids_at(position[-1])) + np.uint64(unit or 0))
    key = mixed(key ^ out["log_likelihood"].view(np.uint64))
    return Outcome(
        log_likelihood=out["log_likelihood"][0],
        log_terms=out["log_likelihood_terms"][0],
        block_terms=out[BLOCK_TERMS].reshape(len(paths.times), -1),
        failed_at=out["failed_at"][0],
        key=key,
    )


class Prediction(NamedTuple):
    """What one filter's particles said before each time's data had weighed them."""

    mean: Floats  # (time, label), and NaN after a failure
    quantiles: Floats  # (time, label, level)
    bounds: Floats  # (time, label, 2): the shares of the reports below the datum, and not above it
    log_terms: Floats  # (time, label): of the likelihood, for the data that the label may predict

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return sum(array.nbytes for array in self)


class Predicting:
    """A watcher that gives a `Prediction`, with quantiles at the replicate's row of `levels`.

    `data` are the choice's tables.
    """

    def __init__(
        self, data: dict[str, Floats], levels: Floats, division: Division, replicate: int
    ) -> None:
        self._division = division
        self._levels = levels[replicate]
        self._observed = data[OBSERVED]
        self._limits = data.get(OBSERVED_BELOW, np.full(self._observed.shape, np.nan))
        shapes = (), self._levels.shape, (2,), ()
        self._prediction = Prediction._make(
            np.full((*self._observed.shape, *shape), np.nan) for shape in shapes
        )
        time_count, label_count = self._observed.shape
        particles = division.choice.filters.filter_data.particles
        sum_count = division.row_count - label_count if division.is_crossing.any() else 0
        self._sums = np.zeros((sum_count, time_count, particles))

    def follow(self, share: Share, run: Run) -> Outcome:
        label_count = self._observed.shape[1]
        rows = np.arange(label_count) if share.unit is None else np.unique(share.row_of_leaf)
        add = adder(rows.searchsorted(share.row_of_leaf), len(rows))
        labels = rows[rows < label_count]
        sums = rows[len(labels) :] - label_count if len(self._sums) else rows[:0]
        order = share.order
        blocks_of_leaves = np.empty(len(share.leaves), np.int64)

        def watch(resampling: Resampling) -> None:
            step = resampling.step
            blocks_of_leaves[:] = resampling.units[share.leaves]
            values = add @ resampling.values[share.leaves]
            self._note(step, labels, values[: len(labels)])
            if len(sums):
                self._sums[sums, step] += values[len(labels) :, order]
                if resampling.offspring is None:
                    self._sums[sums, step + 1 :] = np.nan

        outcome = run(watch)
        self._prediction.log_terms[:, labels] = outcome.log_terms[:, None]
        if block_count := outcome.block_terms.shape[1]:
            # A label that lies within one block predicts only that block's data.
            has_label = (blocks_of_leaves >= 0) & (blocks_of_leaves < block_count)
            blocks = agreed(
                share.row_of_leaf, np.where(has_label, blocks_of_leaves, SEVERAL), label_count
            )
            self._prediction.log_terms[:, blocks >= 0] = outcome.block_terms[:, blocks[blocks >= 0]]
        return outcome

    def result(self, outcomes: Sequence[Outcome]) -> Prediction:
        labels = np.flatnonzero(self._division.is_crossing)
        if len(labels):
            times = self._division.choice.filters.paths.times
            key = np.bitwise_xor.reduce([outcome.key for outcome in outcomes])
            crossings = self._division.crossings(self._sums, times, key)
            for step in range(len(times)):
                self._note(step, labels, crossings[:, step])
            log_terms = np.sum([outcome.log_terms for outcome in outcomes], axis=0)
            self._prediction.log_terms[:, labels] = log_terms[:, None]
        return self._prediction

    def _note(self, step: int, labels: Ints, values: Floats) -> None:
        """Write the figures of some labels at one time, given their values by particle."""
        mean, quantiles, bounds, _ = self._prediction
        mean[step, labels], quantiles[step, labels] = predict(values, self._levels)
        data = self._observed[step, labels], self._limits[step, labels]
        bounds[step, labels] = shares_below(values, *data)


class Histories(NamedTuple):
    """The lineages of some last particles, and where their nodes hold the leaves of each share."""

    lineages: Lineages
    units: Ints  # for each leaf
    columns: Ints
    key: Words  # one random word

    @property
    def nbytes(self) -> int:
        """The memory that they take."""
        return self.lineages.nbytes

    def values_at(self, nodes: Ints) -> Floats:
        """Return the values along (leaf, lineage), given the nodes of one time."""
        return self.lineages.values[nodes[self.units], self.columns[:, None]]


class Tracing:
    """A watcher that gives the `Histories` of so many last particles, or none after a failure.

    The first of these is the particle that the replicate has among `picks`.
    """

    def __init__(self, picks: Ints, count: int, division: Division, replicate: int) -> None:
        particles = division.choice.filters.filter_data.particles
        shuffled = mixed(np.arange(particles, dtype=np.uint64)).argsort()[:count]
        self._traced = (shuffled - shuffled[0] + picks[replicate]) % particles
        self._by_share: list[Histories] = []
        self._has_failed = False

    def follow(self, share: Share, run: Run) -> Outcome:
        ancestry = Ancestry()
        places = _Places(*np.zeros((3, 0), np.int64))

        def watch(resampling: Resampling) -> None:
            nonlocal places
            if resampling.offspring is None:
                return
            if resampling.step == 0:
                places = _places_in_nodes(resampling.units[share.leaves])
            offspring = resampling.offspring[places.blocks]
            values = np.zeros((*offspring.shape, places.columns.max() + 1))
            values[places.units, :, places.columns] = resampling.values[share.leaves]
            ancestry.grow(values, offspring)

        outcome = run(watch)
        self._has_failed |= outcome.log_likelihood == -np.inf
        if not self._has_failed:
            lineages = ancestry.lineages(share.order[self._traced], int(outcome.key[0]) >> 1)
            self._by_share.append(Histories(lineages, places.units, places.columns, outcome.key))
        return outcome

    def result(self, outcomes: Sequence[Outcome]) -> Histories | Floats:
        if self._has_failed:
            return np.zeros(0)
        lineages, units, columns, keys = zip(*self._by_share, strict=True)
        firsts = np.cumsum([0, *(len(part.tips) for part in lineages)])
        units_in_all = [of_share + first for of_share, first in zip(units, firsts, strict=False)]
        joined = Lineages.of_units(lineages)
        return Histories(joined, np.concatenate(units_in_all), np.concatenate(columns), keys[0])


class _Places(NamedTuple):
    """Where the nodes of a tree hold some leaves."""

    blocks: Ints  # those of the filter that have any leaf, which are the tree's units
    units: Ints  # for each leaf
    columns: Ints


def _places_in_nodes(blocks_of_leaves: Ints) -> _Places:
    """Give each leaf a column of its own within its block."""
    blocks, units = np.unique(blocks_of_leaves, return_inverse=True)
    order = units.argsort(kind="stable")
    columns = np.empty_like(units)
    columns[order] = np.arange(len(units)) - units[order].searchsorted(units[order])
    return _Places(blocks, units, columns)
