"""The last particles of some filters, which are computed again when they are asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gillespie_dask.dates import time_text
from gillespie_dask.errors import InputError
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.problem.state.continuation import Snapshot, empty_snapshot, take_snapshot
from gillespie_dask.problem.state.states import States
from gillespie_dask.runs.chosen import ChosenRows
from gillespie_dask.runs.ensemble.pending_memory import (
    STATES,
    empty_pending,
    gather_pending,
    take_pending,
)
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Checkpoint, Floats, Ints


def last_particles(
    spec: FilterSpec, places: Sequence[Ints], picks: Ints | None = None
) -> tuple[Snapshot, Floats]:
    """Along the `places` of each dim and then the particles; and the filters' log-likelihoods.

    `picks` has the one particle that is wanted of each replicate.
    """
    shape = tuple(map(len, places))
    job = ChosenRows.crossing(_Particles(spec.for_likelihood(), picks), places)
    arrays = compute_in_memory(job, None, None, None, None)
    if len(failed := np.flatnonzero(~np.isnan(arrays["failed_at"]))):
        position = tuple(int(along[failed[0]]) for along in job.chosen)
        when = time_text(arrays["failed_at"][failed[0]], spec.paths.model.network.calendar)
        raise InputError(
            f"{spec.paths.describe(position)} has no last particles, since none could explain "
            f"the data at {when}; select the filters whose log_likelihood is finite"
        )
    counts, values = arrays["end_counts"], arrays["end_values"]
    snapshot = Snapshot(counts, values, take_pending(arrays, values.shape[:2]))
    snapshot = snapshot.rearranged(lambda array: array.reshape(*shape, *array.shape[1:]))
    return snapshot, arrays["log_likelihood"].reshape(shape)


class _Particles(FilterJob):
    """Filters that also give their last particles: all of them, or the one that each picks."""

    def __init__(self, spec: FilterSpec, picks: Ints | None) -> None:
        super().__init__(spec, "auto")
        self._picks = picks
        self._kept = spec.evidence.particles if picks is None else 1

    def __reduce__(self) -> tuple[Any, ...]:
        return _Particles, (self.spec, self._picks)

    @property
    def filters_in_a_bank(self) -> int:
        """Return how many run together. Only a bank's last filter keeps what is pending."""
        fitting = super().filters_in_a_bank
        return 1 if self.spec.paths.state_labels.delayed else fitting

    def empty(self, rows: int) -> Arrays:
        labels = self.spec.paths.state_labels
        counts, values, _ = empty_snapshot(labels, rows * self._kept)
        return super().empty(rows) | {
            "end_counts": counts.reshape(rows, self._kept, counts.shape[1]),
            "end_values": values.reshape(rows, self._kept, values.shape[1]),
            **empty_pending((rows, self._kept), len(labels.delayed)),
        }

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        problem, labels = self.simulation.banks.problem, self.spec.paths.state_labels
        for rows, bank in self.run_banks(positions, out, checkpoint):
            kept = np.arange(len(bank.states.clock))
            if self._picks is not None:
                kept = kept[:: self.spec.evidence.particles] + self._picks[positions[-1][rows]]
            states, snapshot = (
                States._make(a[kept] for a in bank.states),
                empty_snapshot(labels, len(kept)),
            )
            take_snapshot(problem, bank._replace(states=states), labels, snapshot)
            for name, array in (("end_counts", snapshot.counts), ("end_values", snapshot.values)):
                out[name][rows] = array.reshape(out[name][rows].shape)
            if labels.delayed:
                with STATES.guarding(problem) as check_growth:
                    bank.pending.check_growth = check_growth
                    part = {name: array[rows] for name, array in out.items()}
                    gather_pending(problem, bank.pending, kept, part)
