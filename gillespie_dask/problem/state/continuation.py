"""What passes from the end of one run to the start of another, by name and not by number.

The next run may have another model and another problem, so `States` themselves cannot be reused.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.distributions.streams import mixed
from gillespie_dask.expressions.trees import Name
from gillespie_dask.problem.prepare.clock import LAST_FIRED
from gillespie_dask.problem.prepare.events import SET_AT, SET_TO
from gillespie_dask.problem.prepare.prepare import NEVER
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.problem.prepare.rounding import SIZE, TOLERANCE
from gillespie_dask.problem.state.ragged import Ragged
from gillespie_dask.problem.state.states import FIELDS, STATE_VARIABLES, Bank
from gillespie_dask.typedefs import Floats, Ints, Words

LABELLED_DIMS = ("species", "parameter", "event", "delayed")  # one for each field of `Labels`
# The variables of one type lie side by side in one block, which a store keeps under this name.
BLOCKS: dict[type[np.generic], str] = {np.int64: "counts", np.float64: "values"}


class Labels(NamedTuple):
    """The columns of a handover."""

    species: tuple[str, ...]
    parameters: tuple[str, ...]  # those that an event sets, or that keep their value from the start
    events: tuple[str, ...]
    delayed: tuple[str, ...]  # see pending.py

    def along(self, dim: str) -> tuple[str, ...]:
        """Return the labels along one dim of a Dataset of states."""
        return self[LABELLED_DIMS.index(dim)]

    def places_of(self, some: "Labels", dim: str) -> Ints:
        """Return where each of `some` labels stands among these, along one dim."""
        places = {label: place for place, label in enumerate(self.along(dim))}
        return np.array([places[label] for label in some.along(dim)], np.int64)


@dataclass(frozen=True, eq=False)
class Handover:
    """The states of some paths by name, in the form in which one run hands them to the next.

    `handover[name]` is a view of one of the `STATE_VARIABLES`. All the arrays share their leading
    dims, and have one more for their columns.
    """

    labels: Labels
    blocks: Mapping[str, NDArray[Any]]
    pending: Ragged  # (..., delayed)

    @classmethod
    def of_blocks(cls, labels: Labels, blocks: Mapping[str, NDArray[Any]]) -> Self:
        """Return a handover of these very arrays, in which nothing is pending."""
        shape = next(iter(blocks.values())).shape[:-1]
        return cls(labels, blocks, Ragged.empty((*shape, 0)))

    @classmethod
    def empty(cls, labels: Labels, shape: tuple[int, ...]) -> Self:
        """Return room for states in this shape, with none for what is pending."""
        _, widths = _layout(labels)
        blocks = {name: np.empty((*shape, widths[name]), dtype) for dtype, name in BLOCKS.items()}
        return cls.of_blocks(labels, blocks)

    def __getitem__(self, variable: str) -> NDArray[Any]:
        places, _ = _layout(self.labels)
        block, columns = places[variable]
        return self.blocks[block][..., columns]

    @property
    def time(self) -> Floats:
        """The time of each state."""
        return self["time"]

    def with_pending(self, pending: Ragged) -> Self:
        """Return the same states, with these lists of what is pending."""
        return replace(self, pending=pending)

    def rearranged(self, rearrange: Callable[[Any], Any]) -> Self:
        """Select or reshape the states, given a function that does so with one of the arrays."""
        blocks = {name: rearrange(block) for name, block in self.blocks.items()}
        return replace(self, blocks=blocks, pending=self.pending.rearranged(rearrange))

    def without(self, names: Collection[str]) -> "Handover":
        """Return the same states, less their values of these species and parameters."""
        labels = Labels._make(
            tuple(label for label in along if label not in names) for along in self.labels
        )
        smaller = self.with_only(labels)
        if labels.species != self.labels.species:  # other counts will change the state at once
            smaller["last_active"][...] = self.time
        return smaller

    def with_only(self, labels: Labels) -> "Handover":
        """Return the same states, with only these of their columns."""
        lists = self.labels.places_of(labels, "delayed")
        pending = self.pending.rearranged(lambda array: array[..., lists])
        smaller = Handover.empty(labels, self.time.shape).with_pending(pending)
        for variable in STATE_VARIABLES:
            values = self[variable.name]
            if variable.dim:
                values = values[..., self.labels.places_of(labels, variable.dim)]
            smaller[variable.name][...] = values
        return smaller

    @classmethod
    def of_parts(cls, labels: Labels, parts: Sequence["Handover"]) -> "Handover":
        """Return states with these labels, from parts that each have some of their columns."""
        shape = parts[0].time.shape
        whole = cls.empty(labels, shape)
        first, length = np.zeros((2, *shape, len(labels.delayed)), np.int64)
        filled = 0
        for variable in STATE_VARIABLES:
            if not variable.dim:  # a time
                whole[variable.name][...] = np.max([part[variable.name] for part in parts], axis=0)
        places = {
            dim: {label: place for place, label in enumerate(labels.along(dim))}
            for dim in LABELLED_DIMS
        }
        for part in parts:
            columns = {
                dim: [places[dim][label] for label in part.labels.along(dim)] for dim in places
            }
            for variable in STATE_VARIABLES:
                if variable.dim:
                    whole[variable.name][..., columns[variable.dim]] = part[variable.name]
            lists = columns["delayed"]
            first[..., lists] = filled + part.pending.first
            length[..., lists] = part.pending.length
            filled += len(part.pending.values)
        values = np.concatenate([part.pending.values for part in parts])
        return whole.with_pending(Ragged(first, length, values))

    def equals(self, other: "Handover") -> bool:
        """Return True if both hold the same states under the same labels."""
        pairs = ((block, other.blocks[name]) for name, block in self.blocks.items())
        return (
            self.labels == other.labels
            and all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
            and self.pending.equals(other.pending)
        )


def _layout(labels: Labels) -> tuple[dict[str, tuple[str, int | slice]], dict[str, int]]:
    """Return each variable's block and its columns there, and the width of each block."""
    places: dict[str, tuple[str, int | slice]] = {}
    widths = dict.fromkeys(BLOCKS.values(), 0)
    for variable in STATE_VARIABLES:
        block = BLOCKS[variable.dtype]
        first = widths[block]
        widths[block] += len(labels.along(variable.dim)) if variable.dim else 1
        places[variable.name] = block, slice(first, widths[block]) if variable.dim else first
    return places, widths


class Start(NamedTuple):
    """The states that an ensemble or a filter goes on from."""

    dims: tuple[str, ...]  # the swept dims that they vary along, in the ensemble's order
    handover: Handover  # along those dims and then the states
    cyclic: bool  # a replicate takes the state at its ID modulo their number; else at its place
    generation: int  # how many runs have led to them, which picks new streams
    untrusted: bool = False  # whether some go back to a fit that cannot be trusted
    for_particles: bool = False  # whether each replicate is a filter, which begins in them all
    carried: tuple[str, ...] = ()  # the inputs that a filter has from them

    @property
    def labels(self) -> Labels:
        """The names that the states have values for."""
        return self.handover.labels

    @property
    def size(self) -> int:
        """Return the number of states at each sweep point."""
        return int(self.handover.time.shape[-1])

    def at(self, along: Mapping[str, Ints], places: Ints) -> Handover:
        """Return the states at these places, and at these positions along the swept dims."""
        index = (*(along[dim] for dim in self.dims), places)
        return self.handover.rearranged(lambda array: array[index])

    def places(self, places: Ints, ids: Any) -> Ints:
        """Return the place of the state of each replicate with these places and IDs."""
        return (ids % np.uint64(self.size)).astype(np.int64) if self.cyclic else places

    def places_of_particles(self, streams: Words, particles: int) -> Ints:
        """Return the place of the state of each particle, given the streams of whole filters.

        The states are cut into one stratum for each particle, which takes a random one of it.
        So all states are equally likely, and as many particles as states take one each.
        """
        offsets = mixed(mixed(streams[:, 0]) ^ streams[:, 1]) % np.uint64(self.size)
        strata = np.arange(len(streams)) % particles
        places: Ints = (strata * self.size + offsets.astype(np.int64)) // particles
        return places


def fill_handover(problem: Problem, bank: Bank, into: Handover) -> None:
    """Fill `into` with all of the bank's states but what is pending."""
    states = bank.states
    labels = into.labels
    for field_name, field in FIELDS.items():
        for variable in field.variables:
            if variable.is_copy:
                into[variable.name][...] = getattr(states, field_name)
    if not (labels.parameters or labels.events):
        return
    families = problem.network.families
    columns = np.full(len(bank.shared), -1)
    columns[bank.path_parameters] = np.arange(len(bank.path_parameters))

    def read(name: Name, role: str | None, default: Any = None) -> Any:
        name = name._replace(name=hidden_name(role, name.name)) if role else name
        if name.name not in problem.parameters:
            return default
        numbers = problem.parameters.of(name)
        if np.min(columns[numbers]) >= 0:  # each path has its own value
            return states.parameters.T[columns[numbers]]
        return bank.shared[numbers][..., None]

    for name, places in families.locate(labels.parameters):
        value = read(name, None if name.name in problem.parameters else SET_TO)
        # The next run cannot tell what is left of a value that events have taken down to zero.
        value = np.where(abs(value) < TOLERANCE * read(name, SIZE, 0), 0, value)
        time = read(name, SET_AT, states.clock)
        into["changed"].T[places] = np.where(time > NEVER, value, np.nan)
        into["changed_at"].T[places] = np.where(time > NEVER, time, np.nan)
    for name, places in families.locate(labels.events):
        fired = read(name, LAST_FIRED)
        event_numbers = problem.network.numbering("events").of(name)
        into["triggered"].T[places] = (
            states.triggers.T[event_numbers] if fired is None else fired == states.clock
        )
