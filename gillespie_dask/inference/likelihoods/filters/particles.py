"""The last particles of some filters, which are computed again when they are asked for."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.copying import copy_with
from gillespie_dask.dates import time_text
from gillespie_dask.engines.spares import Spares
from gillespie_dask.errors import InputError
from gillespie_dask.inference.likelihoods.filters.alike import likenesses
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.inference.likelihoods.filters.panels import unit_filters, unit_order
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.problem.state.continuation import Handover, fill_handover
from gillespie_dask.problem.state.states import States
from gillespie_dask.runs.chosen_rows import ChosenRows
from gillespie_dask.runs.ensemble.pending_memory import (
    STATES,
    empty_pending,
    gather_pending,
    take_pending,
)
from gillespie_dask.runs.ensemble.simulation import empty_end_states, end_handover
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Checkpoint, Floats, Ints


class LastParticles(NamedTuple):
    """The last particles of some filters, along the filters' dims and then the particles."""

    handover: Handover
    ancestors: Ints  # the place of the start state that each descends from
    log_likelihoods: Floats  # of the filters


def last_particles(
    spec: FilterSpec, places: Sequence[Ints], picks: Ints | None = None
) -> LastParticles:
    """Compute the last particles of the filters at these places along each dim.

    With `picks`, only one particle of each replicate is kept: the one at the place that it gives.
    """
    spec = spec.for_likelihood()
    if spec.is_panel:
        return _of_units(spec, places, picks)
    return _of_plain_filters(spec, places, picks, Spares())


def _of_plain_filters(
    spec: FilterSpec, places: Sequence[Ints], picks: Ints | None, spares: Spares
) -> LastParticles:
    shape = tuple(map(len, places))
    job = ChosenRows.crossing(copy_with(_Particles(spec, picks), _spares=spares), places)
    arrays = compute_in_memory(job, None, None, None, None, "filters, run again for their states")
    failed = np.flatnonzero(~np.isnan(arrays["failed_at"]))
    if len(failed):
        position = tuple(int(along[failed[0]]) for along in job.chosen)
        when = time_text(arrays["failed_at"][failed[0]], spec.paths.model.network.calendar)
        raise InputError(
            f"{spec.paths.describe(position)} has no last particles, since none could explain "
            f"the data at {when}; select the filters whose log_likelihood is finite"
        )
    pending = take_pending(arrays, arrays["ancestors"].shape)
    handover = end_handover(spec.paths.state_labels, arrays).with_pending(pending)
    handover = handover.rearranged(lambda array: array.reshape(*shape, *array.shape[1:]))
    ancestors = arrays["ancestors"].reshape(*shape, -1)
    return LastParticles(handover, ancestors, arrays["log_likelihood"].reshape(shape))


def _of_units(spec: FilterSpec, places: Sequence[Ints], picks: Ints | None) -> LastParticles:
    """Return the last particles of a panel, in which those of its units pair up at random."""
    parts = []
    log_likelihoods = np.zeros(tuple(map(len, places)))
    units = unit_filters(spec)
    spares = defaultdict[int, Spares](Spares)
    for unit, alike in zip(units, likenesses([unit.spec for unit in units]), strict=True):
        order = unit_order(unit.number, spec.filter_data.particles)
        unit_picks = None if picks is None else order[picks]
        last = _of_plain_filters(alike.spec, places, unit_picks, spares[alike.pattern])
        relabelled = replace(last.handover, labels=unit.spec.paths.state_labels)
        shuffle = itemgetter((..., order if picks is None else slice(None), slice(None)))
        parts.append(relabelled.rearranged(shuffle))
        log_likelihoods += last.log_likelihoods
    handover = Handover.of_parts(spec.paths.state_labels, parts)
    _add_up_sinks(spec.units.shared_sinks, parts, handover)
    # The start states of a panel all carry the same inputs, so any will do as the ancestor.
    return LastParticles(handover, np.zeros(handover.time.shape, np.int64), log_likelihoods)


def _add_up_sinks(sinks: Collection[str], parts: Sequence[Handover], whole: Handover) -> None:
    """Make each shared sink of the `whole` the sum of its counts in the units' `parts`."""
    columns = {name: column for column, name in enumerate(whole.labels.species) if name in sinks}
    whole["counts"][..., list(columns.values())] = 0
    for part in parts:
        for column, name in enumerate(part.labels.species):
            if name in sinks:
                whole["counts"][..., columns[name]] += part["counts"][..., column]


def _in_a_row(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view of an array along filters and particles, with a row for each particle."""
    filters, particles, columns = array.shape
    return array.reshape(filters * particles, columns)


class _Particles(FilterJob):
    """Filters that also give their last particles: all of them, or the one that each picks."""

    reads_pending = True

    def __init__(self, spec: FilterSpec, picks: Ints | None) -> None:
        super().__init__(spec, "auto")
        self._picks = picks
        self._kept = spec.filter_data.particles if picks is None else 1

    def __reduce__(self) -> tuple[Any, ...]:
        return _Particles, (self.spec, self._picks)

    @property
    def filters_in_a_bank(self) -> int:
        """How many filters run together. Only a bank's last keeps its pending delayed events."""
        fitting = super().filters_in_a_bank
        return 1 if self.spec.paths.state_labels.delayed else fitting

    def empty(self, rows: int) -> Arrays:
        labels = self.spec.paths.state_labels
        return super().empty(rows) | {
            "ancestors": np.empty((rows, self._kept), np.int64),
            **empty_end_states(labels, (rows, self._kept)),
            **empty_pending((rows, self._kept), len(labels.delayed)),
        }

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        problem = self.simulation.banks.problem
        labels = self.spec.paths.state_labels
        for rows, bank in self.run_banks(positions, out, checkpoint):
            kept = np.arange(len(bank.states.clock))
            if self._picks is not None:
                kept = kept[:: self.spec.filter_data.particles] + self._picks[positions[-1][rows]]
            states = States._make(array[kept] for array in bank.states)
            bank_out = {name: array[rows] for name, array in out.items()}
            bank_out["ancestors"][:] = states.ancestor.reshape(-1, self._kept)
            in_a_row = end_handover(labels, bank_out).rearranged(_in_a_row)
            fill_handover(problem, bank._replace(states=states), in_a_row)
            if labels.delayed:
                with STATES.guarding(problem) as check_growth:
                    bank.pending.check_growth = check_growth
                    gather_pending(problem, bank.pending, kept, bank_out)
