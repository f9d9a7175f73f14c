"""What passes from the end of one run to the start of another, by name and not by slot.

The next run may have another model and another problem, so `States` themselves cannot be reused.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.expressions.trees import Name
from gillespie_dask.problem.prepare.clock import LAST_FIRED
from gillespie_dask.problem.prepare.events import SET_AT, SET_TO
from gillespie_dask.problem.prepare.prepare import NEVER
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.problem.prepare.rounding import SIZE, TOLERANCE
from gillespie_dask.problem.state.ragged import Ragged
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Floats, Ints


class Labels(NamedTuple):
    """The columns of a snapshot."""

    species: tuple[str, ...]
    parameters: tuple[str, ...]  # those that an event sets, or that keep their value from the start
    events: tuple[str, ...]
    delayed: tuple[str, ...]  # see pending.py


class Snapshot(NamedTuple):
    """The states of some paths. The arrays share their leading dims."""

    counts: Ints  # (..., species)
    values: Floats  # (..., column): time, `last_active`, parameters, when those were set, events
    pending: Ragged  # (..., delayed)

    @property
    def time(self) -> Floats:
        return self.values[..., 0]

    @property
    def last_active(self) -> Floats:
        return self.values[..., 1]

    def parameters(self, labels: Labels) -> Floats:
        """NaN where the parameter still has the value that the model and the inputs give it."""
        return self.values[..., 2 : 2 + len(labels.parameters)]

    def set_at(self, labels: Labels) -> Floats:
        """When each of those got its value."""
        return self.values[..., 2 + len(labels.parameters) : 2 + 2 * len(labels.parameters)]

    def triggers(self, labels: Labels) -> Floats:
        """1 where a condition holds or a timed event has just fired; NaN for an unknown event."""
        return self.values[..., 2 + 2 * len(labels.parameters) :]

    def rearranged(self, rearrange: Callable[[Any], Any]) -> "Snapshot":
        """Select or reshape the states, given a function that does so with one of the arrays."""
        counts, values = rearrange(self.counts), rearrange(self.values)
        return Snapshot(counts, values, self.pending.rearranged(rearrange))


def empty_snapshot(labels: Labels, rows: int) -> Snapshot:
    """With no room for what is pending."""
    width = 2 + 2 * len(labels.parameters) + len(labels.events)
    return Snapshot(
        np.empty((rows, len(labels.species)), np.int64),
        np.empty((rows, width)),
        Ragged.empty((rows, 0)),
    )


class Start(NamedTuple):
    """The states that an ensemble goes on from."""

    labels: Labels
    dims: tuple[str, ...]  # the swept dims that they vary along, in the ensemble's order
    snapshot: Snapshot  # along those dims and then the states
    cyclic: bool  # a replicate takes the state at its ID modulo their number; else at its place
    generation: int  # how many runs have led to them, which picks new streams
    untrusted: bool = False  # whether some go back to a fit that cannot be trusted

    def of(self, along: Mapping[str, Ints], places: Ints, ids: Any) -> Snapshot:
        """Those of the replicates with these places and IDs, at these positions along the dims."""
        index = (*(along[dim] for dim in self.dims), self.places(places, ids))
        return self.snapshot.rearranged(lambda array: array[index])

    def places(self, places: Ints, ids: Any) -> Any:
        return ids % np.uint64(self.snapshot.time.shape[-1]) if self.cyclic else places


def take_snapshot(problem: Problem, bank: Bank, labels: Labels, into: Snapshot) -> None:
    """Fill `into` with all of the bank's states but what is pending."""
    states = bank.states
    into.counts[:] = states.counts
    into.time[:], into.last_active[:] = states.clock, states.last_active
    if not (labels.parameters or labels.events):
        return
    families, columns = problem.network.families, np.full(len(bank.shared), -1)
    columns[bank.slots] = np.arange(len(bank.slots))

    def read(name: Name, role: str | None, default: Any = None) -> Any:
        name = name._replace(name=hidden_name(role, name.name)) if role else name
        if name.name not in problem.parameters:
            return default
        slots = problem.parameters.of(name)
        is_own = np.min(columns[slots]) >= 0
        return states.parameters.T[columns[slots]] if is_own else bank.shared[slots][..., None]

    for name, own in families.locate(labels.parameters):
        value = read(name, None if name.name in problem.parameters else SET_TO)
        # The next run cannot tell what is left of a value that events have taken down to zero.
        value = np.where(abs(value) < TOLERANCE * read(name, SIZE, 0), 0, value)
        time = read(name, SET_AT, states.clock)
        into.parameters(labels).T[own] = np.where(time > NEVER, value, np.nan)
        into.set_at(labels).T[own] = np.where(time > NEVER, time, np.nan)
    for name, own in families.locate(labels.events):
        fired, held = read(name, LAST_FIRED), problem.network.numbering("events").of(name)
        into.triggers(labels).T[own] = (
            states.triggers.T[held] if fired is None else fired == states.clock
        )
