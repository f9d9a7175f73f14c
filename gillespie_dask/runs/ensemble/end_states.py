"""The last states of some of an ensemble's paths: as they were kept, or else computed again."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gillespie_dask.model.model import Model
from gillespie_dask.model.network.start import MAX_COUNT
from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.continuation import Handover
from gillespie_dask.runs.chosen_rows import ChosenRows
from gillespie_dask.runs.ensemble.job import EnsembleJob, InMemory
from gillespie_dask.runs.ensemble.pending_memory import empty_pending, take_pending
from gillespie_dask.runs.ensemble.recording import outputs_cut_steps, recording
from gillespie_dask.runs.ensemble.simulation import END_STATE, empty_arrays, end_handover
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.store import Store, reopened
from gillespie_dask.scheduling.job import Arrays, InStore
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.typedefs import Ints

# Read with the states, so that a caller can tell whether they are those of its own paths.
FINGERPRINT = ("event_count", "end_time")


class EndStates:
    """Gives the last states of an ensemble's paths, from its store or its results in memory."""

    def __init__(self, origin: InMemory | InStore, model: Model | None) -> None:
        self._store: Store[EnsembleJob] | None = None
        self._kept: Arrays = {}
        if isinstance(origin, InMemory):
            self.spec, self._kept = origin
            return
        self._store = reopened(origin, EnsembleJob, model)
        self.spec = self._store.job.spec

    def at(self, places: Sequence[Ints]) -> tuple[Handover, Arrays]:
        """Return the states and the fingerprint of each combination of the places along dims."""
        arrays = self._arrays_at(places)
        pending = take_pending(arrays, tuple(map(len, places)))
        return end_handover(self.spec.state_labels, arrays).with_pending(pending), arrays

    def _arrays_at(self, places: Sequence[Ints]) -> Arrays:
        shape = tuple(map(len, places))
        ending = _without_outputs(self.spec)
        size = sum(array.nbytes for array in empty_arrays(ending, 1, with_states=True).values())
        check_memory(math.prod(shape) * size, "the states", "select fewer replicates first")
        names = (*END_STATE, *FINGERPRINT)
        store = self._store
        if store and END_STATE[-1] in store.manifest.chunks:
            arrays = empty_arrays(ending, math.prod(shape), with_states=True)
            states = {key: arrays[key].reshape(*shape, *arrays[key].shape[1:]) for key in names}
            _read(store, places, states)
            return states
        if END_STATE[-1] in self._kept:
            rows = np.ravel_multi_index(np.ix_(*places), self.spec.sizes)
            return {name: self._kept[name][rows] for name in names}
        job = ChosenRows.crossing(_WithStates(ending, "auto"), places)
        arrays = compute_in_memory(job, None, None, None, None)
        return {name: array.reshape(*shape, *array.shape[1:]) for name, array in arrays.items()}


def _read(store: Store[EnsembleJob], places: Sequence[Ints], into: Arrays) -> None:
    """Fill `into` from the store, for each combination of the places along its dims."""
    arrays = tuple(array for array in store.shards.arrays if array.name in into)
    files = store.shards._replace(arrays=arrays)
    groups = [_by_shard(along, step) for along, step in zip(places, store.grid.shard, strict=True)]
    for parts in itertools.product(*groups):
        shard, targets, offsets = zip(*parts, strict=True)
        for name, block in files.read(shard, int(offsets[-1].max()) + 1).items():
            into[name][np.ix_(*targets)] = block[np.ix_(*offsets)]


def _by_shard(places: Ints, step: int) -> list[tuple[int, Ints, Ints]]:
    """Group places along a dim by shard: its index, which places it has, and their offsets."""
    order = np.argsort(places, kind="stable")
    shards, firsts = np.unique(places[order] // step, return_index=True)
    groups = zip(shards.tolist(), np.split(order, firsts[1:]), strict=True)
    return [(shard, group, places[group] % step) for shard, group in groups]


def _without_outputs(spec: Spec) -> Spec:
    """Return the same paths, with no output that they do not depend on."""
    bare = recording(spec, Recorded((), (), (), (), ()))
    if outputs_cut_steps(spec):
        return bare
    limits = spec.options.limits._replace(max_interval_events=MAX_COUNT)
    times = np.unique(spec.times[[0, -1]])  # the first may place the steps
    return replace(bare, options=bare.options._replace(limits=limits), times=times)


class _WithStates(EnsembleJob):
    """An ensemble's paths, with the states in which they end."""

    def empty(self, rows: int) -> Arrays:
        pending = empty_pending((rows,), len(self.spec.state_labels.delayed))
        return empty_arrays(self.spec, rows, with_states=True) | pending
