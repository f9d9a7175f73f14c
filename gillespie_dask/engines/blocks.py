"""The block particle filter (Rebeschini and van Handel, Ann. Appl. Probab. 25:2809, 2015).

A *block* is the part of the state that has one label of an axis. It is weighed by that label's data
alone, and resampled on its own, so a new particle is put together from the blocks of several old
ones. One more block, the *rest*, comes last and has whatever lacks the axis. Either engine advances
and weighs the particles, and leaves all else to this module.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.vectors import Each, ranges
from gillespie_dask.model.network.units import NONE, dependence_of, labels_of
from gillespie_dask.problem.prepare.problem import Problem, meaning_of
from gillespie_dask.problem.results.filtering import (
    BLOCK_LOG_LIKELIHOOD,
    BLOCK_SIZE,
    BLOCK_TERMS,
    FilterData,
    Resampling,
    Weighed,
    reset_filters,
)
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.problem.results.predictions import write_predictions
from gillespie_dask.problem.state.pending_entries import Pending
from gillespie_dask.problem.state.states import INHERITED, Bank
from gillespie_dask.problem.state.values import values_in
from gillespie_dask.typedefs import Floats, Ints

CROSSING = -1  # in place of the block of a recorded name that has no label, and reads some
_BLOCK_TAG = np.uint64(0x424C4F43)  # keeps the offsets apart from a filter's other words


class Owners(NamedTuple):
    """The block of each thing that a particle has."""

    rest: int
    species: Ints
    parameters: Ints  # all of the problem's
    events: Ints
    causes: Ints
    tallies: Ints
    names: Ints  # those that are recorded

    @classmethod
    def of(cls, problem: Problem, axes: Sequence[str]) -> Self:
        """Give each thing to the block of its label. What is hidden goes with what it serves."""
        network = problem.network
        rest = math.prod(network.axes.shape(axes))

        def blocks_of(name: str) -> Each:
            labels = labels_of(network, meaning_of(name), axes)
            return np.where(labels == NONE, rest, labels)

        species = np.full(problem.species.count, rest)
        parameters = np.full(problem.parameters.count, rest)
        for blocks, numbering in ((species, problem.species), (parameters, problem.parameters)):
            for name, numbers in numbering.items():
                if np.shape(owners := blocks_of(name)) == np.shape(numbers):
                    blocks[numbers] = owners
        causes = np.full(problem.first_event + problem.event_count, rest)
        for channel in problem.reactions:
            owners = blocks_of(channel.name)
            causes[channel.cause] = owners[channel.rows] if owners.ndim else owners
        for name, event in problem.events.items():
            causes[problem.first_event + event.number] = blocks_of(name)

        tallies = np.full(problem.tallies.count, rest)
        columns = problem.firing_columns[0]
        is_tallied = (columns >= 0) & (columns < len(tallies))
        tallies[columns[is_tallied]] = causes[is_tallied]
        for stay in problem.stays:  # each of whose entries stands for one who is counted there
            causes[stay.cause] = species[problem.species.of(stay.species)]

        graph = dependence_of(network, ())
        vertices = graph.vertices(problem.options.recorded.over_time)
        names = graph.labels(axes)[vertices]
        is_crossing = graph.reads_labels(axes)[vertices]
        names = np.where(names != NONE, names, np.where(is_crossing, CROSSING, rest))
        recorded = problem.options.recorded
        for name, block in zip(recorded.observation[::-1], names[::-1], strict=False):
            if block == CROSSING:
                raise InputError(
                    f"blocks: the report {name} reads several blocks, so it cannot be recorded; "
                    f"record what it reads, and take bands with total="
                )
        return cls(rest, species, parameters, causes[problem.first_event :], causes, tallies, names)


class BlockResampler:
    """Resamples one filter by block, and fills `results`. It is a `FilterData.resampler`."""

    def __init__(
        self,
        problem: Problem,
        owners: Owners,
        filter_data: FilterData,
        bank: Bank,
        results: Results,
    ) -> None:
        if any((array != array[0]).any() for array in bank.timetable):
            raise InputError(
                "blocks: the times of events and steps, and the values of steps, cannot be drawn "
                "at the start, since all the blocks of a particle share one timetable"
            )
        observation_count = filter_data.values.shape[1]
        self.observation_blocks = owners.names[len(owners.names) - observation_count :]
        self.block_count = owners.rest + 1
        self._problem = problem
        self._owners = owners
        self._data = filter_data
        self._key = mixed(bank.states.streams[0, 2:3] ^ _BLOCK_TAG)
        self._results = results
        reset_filters(results)

    def __call__(self, bank: Bank, weighed: Weighed) -> bool:
        """Add one time's terms to the results, and resample. Return False if a block has failed."""
        step, log_weights, values, work, dropped = weighed
        out = {name: array[0, ...] for name, array in self._results.items()}
        size = self._data.particles
        tops = log_weights.max(axis=1, keepdims=True)
        has_failed = tops[:, 0] == -np.inf
        with np.errstate(all="ignore"):
            weights = np.exp(log_weights - tops)
            totals = weights.sum(axis=1)
            terms = np.where(has_failed, -np.inf, tops[:, 0] + np.log(totals / size))
            sizes = np.where(has_failed, 0, totals * totals / (weights * weights).sum(axis=1))
        out["log_likelihood"] += terms.sum()
        out["log_likelihood_terms"][step] = terms.sum()
        out["effective_sample_size"][step] = sizes.min()
        shape = out[BLOCK_LOG_LIKELIHOOD].shape
        out[BLOCK_LOG_LIKELIHOOD] += terms[:-1].reshape(shape)
        out[BLOCK_TERMS][step] = terms[:-1].reshape(shape)
        out[BLOCK_SIZE][step] = sizes[:-1].reshape(shape)

        offspring = None if has_failed.any() else offspring_of(weights, self._offsets(step))
        values = values[: len(self._owners.names)]
        if self._data.predicts:
            write_predictions(self._data, step, values, self._results)
        if self._data.watcher:
            self._data.watcher(Resampling(step, values, offspring, self._owners.names))
        if "dropped" in out:
            out["dropped"] += dropped
        if offspring is None:
            out["failed_at"][...] = self._data.times[step]
            return False
        if "work" in out:
            out["work"][...] = max(out["work"], work[offspring.any(axis=0)].max())
        sources = _sources(offspring)
        self._copy(bank, sources)
        if self._data.summarises:
            self._summarise(bank, step, values, weights / totals[:, None], sources, out)
        return True

    def _offsets(self, step: int) -> Floats:
        """Return the random number that places each block's resampling."""
        cells = np.arange(step * self.block_count, (step + 1) * self.block_count, dtype=np.uint64)
        offsets: Floats = (mixed(self._key + cells * SPLIT_STEP) >> 11) * 2.0**-53
        return offsets

    def _copy(self, bank: Bank, sources: Ints) -> None:
        """Give each particle the blocks of its `sources`. All keep their own streams."""
        owners = self._owners
        states = bank.states
        by_column = {
            "counts": owners.species,
            "parameters": owners.parameters[bank.path_parameters],
            "triggers": owners.events,
        }
        states.last_active[:] = states.last_active[sources].max(axis=0)
        for name in {*INHERITED} - {"last_active", "pending_count"}:
            array = getattr(states, name)
            rows = sources[by_column.get(name, owners.rest)].T
            array[:] = np.take_along_axis(array, rows, axis=0)
        if bank.tallies:
            totals = bank.tallies.totals
            totals[:] = np.take_along_axis(totals, sources[owners.tallies].T[:, None], axis=0)
        if self._problem.has_queue:
            _copy_pending(bank.pending, owners.causes, sources)

    def _summarise(
        self, bank: Bank, step: int, values: Floats, weights: Floats, sources: Ints, out: Results
    ) -> None:
        """Write the means and quantiles. A crossing is worked out from the new particles."""
        blocks = self._owners.names
        resampled = np.take_along_axis(values, sources[blocks], axis=1)
        with np.errstate(all="ignore"):
            means = np.where(weights[blocks] > 0, weights[blocks] * values, 0).sum(axis=1)
            crossings = np.flatnonzero(blocks == CROSSING)
            recorded = self._problem.options.recorded.over_time
            located = self._problem.network.families.locate([recorded[at] for at in crossings])
            for name, places in located:
                known = values_in(self._problem, bank, slice(None), [name], self._data.times[step])
                resampled[crossings[places]] = evaluate(name, known)
            means[crossings] = resampled[crossings].mean(axis=1)
            totals = [terms for _, terms in self._data.totals]
            means = np.append(means, [means[terms].sum() for terms in totals])
            resampled = np.vstack([resampled, *(resampled[terms].sum(axis=0) for terms in totals)])
        ranks = np.ceil(self._data.levels * self._data.particles).astype(np.int64)
        quantiles = np.sort(resampled, axis=1)[:, np.maximum(ranks - 1, 0)]
        out["filtered_mean"][step] = means
        out["filtered_quantiles"][step] = np.where(np.isfinite(means)[:, None], quantiles, np.nan)


def offspring_of(weights: Floats, offsets: Floats) -> Ints:
    """Return each particle's number of copies in each block, by systematic resampling."""
    size = weights.shape[1]
    reached = weights.cumsum(axis=1)
    totals = reached[:, -1:]
    points = np.minimum(np.floor(reached * (size / totals) + offsets[:, None]), size)
    passed: Ints = np.where(reached == totals, size, points).astype(np.int64)
    return np.diff(passed, axis=1, prepend=0)


def _sources(offspring: Ints) -> Ints:
    """Return the particle that each takes each block from. Survivors stay in their places."""
    sources: Ints = np.indices(offspring.shape)[1]
    sources[offspring == 0] = sources.ravel().repeat(np.maximum(offspring - 1, 0).ravel())
    return sources


def _copy_pending(pending: Pending, cause_blocks: Ints, sources: Ints) -> None:
    """Give each particle, block by block, the entries that its sources had."""
    block_count, size = sources.shape
    rows = np.arange(size)
    entries = pending.entries(rows)
    # A list is the entries of one block of one particle.
    lists = rows.repeat(pending.counts) * block_count + cause_blocks[entries[:, 1].astype(np.int64)]
    lengths = np.bincount(lists, minlength=size * block_count)
    taken = (sources.T * block_count + np.arange(block_count)).ravel()
    places = ranges((lengths.cumsum() - lengths)[taken], lengths[taken])
    copies = entries[lists.argsort(kind="stable")[places]]
    counts = lengths[taken].reshape(size, block_count).sum(axis=1)
    pending.put(rows, counts, copies)
