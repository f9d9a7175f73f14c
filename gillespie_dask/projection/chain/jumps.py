"""`Jumps`: where the reactions take each state of a space, and how fast, between two breakpoints.

What leaves the space goes to a *sink*. The sinks are numbered on from the states: first the faces
of the box, and then those below.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.expressions.vectors import edges_of
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.projection.chain.branches import (
    Branches,
    Instant,
    Trouble,
    burst_size,
    likeliest_fault,
)
from gillespie_dask.projection.chain.equation import Reaction
from gillespie_dask.projection.chain.space import Classes, Space, sums_at
from gillespie_dask.projection.kernels.listing import ABSENT, Listing
from gillespie_dask.projection.memory import kept
from gillespie_dask.typedefs import Floats, Ints

# These count from the last sink.
UNLISTED = -3  # states inside the box that only an event leads to
FAILED = -2  # where an engine would raise an error
STOPPED = -1  # where `stop_when` holds
_OPERATIONS_PER_JUMP = 30
_OPERATIONS_PER_REACTION = 50_000  # of Python's own


class Flows(NamedTuple):
    """Jumps from states to states or sinks."""

    sources: Ints
    targets: Ints
    rates: Floats

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        """Return the jumps of all these groups."""
        none = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        return cls(*map(np.concatenate, zip(none, *groups, strict=True)))

    def at(self, places: Any) -> Self:
        """Return some of the jumps."""
        return type(self)(self.sources[places], self.targets[places], self.rates[places])


class Moving(NamedTuple):
    """A reaction whose rate moves smoothly with time."""

    reaction: Reaction
    classes: Classes  # of the states that share its rate
    flows: Flows  # for a rate of 1


class Jumps:
    """The flows of all the reactions in a space.

    Those with a constant rate are in `steady`, and the others in `moving`.
    """

    def __init__(
        self, space: Space, instant: Instant, *, holds_rates: bool = False, may_stop: bool = True
    ) -> None:
        """Work out the flows as they are at an instant. With `holds_rates`, all are steady."""
        self.space = space
        self.size = len(space) + 2 * len(space.box.low) - UNLISTED  # with the sinks
        self.moving: list[Moving] = []
        self.unlisted = [space.rows[:0]]  # the states behind that sink
        self._instant = instant
        self._equation = equation = instant.equation
        self._stop = equation.stop if may_stop else None
        self._states = Branches.starting(equation.named(space.rows), len(space))
        self._troubles: list[Trouble] = []
        self._jump_count = 0
        steady = []
        for reaction in equation.reactions:
            instant.budget.spend(_OPERATIONS_PER_REACTION)
            if reaction.rate.is_smooth and not holds_rates:
                can_fire = np.ones(len(space), bool)
                for gate in reaction.gates:
                    can_fire &= instant.value(gate, self._states) != 0
                classes = space.classes(reaction.rate.columns)
                self.moving.append(Moving(reaction, classes, self._flows_of(reaction, can_fire)))
            else:
                steady.append(self._steady_flows(reaction))
        self.steady = Flows.joined(steady)

    @cached_property
    def outflows(self) -> Floats:
        """The total of the steady rates out of each state, and zero for each sink."""
        return sums_at(self.steady.sources, self.steady.rates, self.size)

    @cached_property
    def moving_classes(self) -> list[Ints]:
        """For each moving reaction, each state's class. The classes count on by reaction."""
        firsts = edges_of(np.array([len(moving.classes.rows) for moving in self.moving], np.int64))
        pairs = zip(firsts, self.moving, strict=False)
        return [first + moving.classes.of_state for first, moving in pairs]

    def fault(self, law: Floats, time: float) -> Fault:
        """Return the likeliest of the faults behind the sink FAILED."""
        return likeliest_fault(self._troubles, law, time, self._equation.species)

    def _steady_flows(self, reaction: Reaction) -> Flows:
        values = self._instant.values | self._states.columns
        rates = np.broadcast_to(reaction.rates(values), len(self.space))
        is_valid = (rates >= 0) & (rates < np.inf)
        flows = self._flows_of(reaction, is_valid & (rates > 0))
        flows = flows._replace(rates=flows.rates * rates[flows.sources])
        if is_valid.all():
            return flows
        self._instant.without(self._states, ~is_valid, Kind.PROPENSITY, reaction.cause, rates)
        # Whatever comes to such a state should fail, so it leaves as fast as any state is left.
        failing = self._to_troubles()
        fastest = max(rates[is_valid].max(initial=0), 1.0)
        return Flows.joined([flows, failing._replace(rates=fastest * failing.rates)])

    def _flows_of(self, reaction: Reaction, can_fire: Any) -> Flows:
        """Return where a reaction takes the states in which it can fire, with the chances."""
        equation = self._equation
        has_sequel = equation.conditional_events or equation.invariants or self._stop
        if reaction.burst_columns or has_sequel:
            flows = self._followed_one_by_one(reaction, can_fire)
        else:
            flows = self._shifted_alike(reaction, can_fire)
        return self._with_exits_merged(flows) if reaction.bursts else flows

    def _shifted_alike(self, reaction: Reaction, can_fire: Any) -> Flows:
        """Return the flows of a reaction whose changes, and their chances, all states share."""
        space = self.space
        shifts = reaction.change[None]
        weights = np.ones(1)
        if reaction.bursts:
            outcomes = self._instant.burst(reaction, Branches.starting({}, 1))
            if self._instant.troubles:
                self._instant.troubles.clear()  # they are found again, with their states
                return self._followed_one_by_one(reaction, can_fire)
            shifts = _changes(reaction, outcomes)
            weights = outcomes.weights
        self._count_jumps(len(shifts) * len(space))
        key = "targets", space.key, shifts.tobytes()
        targets = kept(key, lambda: self._targets_after(shifts))
        sources = np.flatnonzero(can_fire)
        flows = Flows(
            np.tile(sources, len(shifts)), targets[:, sources].ravel(), weights.repeat(len(sources))
        )
        if (flows.targets == self.size + FAILED).any():
            return self._followed_one_by_one(reaction, can_fire)
        return flows

    def _targets_after(self, shifts: Floats) -> Ints:
        """Return the state or the sink that each shift takes each state to."""
        targets = self.space.shifted(shifts)
        for shift, row in zip(shifts, targets, strict=True):
            outside = np.flatnonzero(row == ABSENT)
            reached = self.space.rows[outside] + shift
            is_negative = (reached[:, : len(self.space.box.low)] < 0).any(axis=1)
            row[outside] = np.where(is_negative, self.size + FAILED, self._sinks_of(reached))
        return targets

    def _followed_one_by_one(self, reaction: Reaction, can_fire: Any) -> Flows:
        """Return the flows of a reaction by following each state through all that it sets off."""
        instant = self._instant
        equation = self._equation
        events = equation.conditional_events
        branches = self._states.at(can_fire)
        branches = branches.with_columns(instant.holding(events, branches))
        branches = instant.burst(reaction, branches)
        self._count_jumps(len(branches.weights))
        counts = branches.rows(equation.columns) + _changes(reaction, branches)
        is_negative = (counts[:, : len(equation.species)] < 0).any(axis=1)
        branches = instant.without(branches, is_negative, Kind.COUNT, reaction.cause)
        branches = branches.with_columns(equation.named(counts[~is_negative]))
        branches = instant.settled(events, branches, reaction.cause)

        reached = branches.rows(equation.columns)
        targets = self.space.find(reached)
        if self._stop:
            targets[instant.value(self._stop, branches) != 0] = self.size + STOPPED
        outside = np.flatnonzero(targets == ABSENT)
        targets[outside] = self._sinks_of(reached[outside])
        self.unlisted.append(Listing(reached[targets == self.size + UNLISTED]).rows)
        flows = Flows(branches.origins, targets, branches.weights)
        return Flows.joined([flows, self._to_troubles()])

    def _sinks_of(self, rows: Floats) -> Ints:
        """Return the sink of each of some states that are not in the space."""
        faces = self.space.box.face_crossed(rows)
        return np.where(faces == ABSENT, self.size + UNLISTED, len(self.space) + faces)

    def _to_troubles(self) -> Flows:
        """Return the flows into the troubles that the instant has met, and take those over."""
        flows = []
        for trouble in self._instant.troubles:
            sources, weights, _ = trouble.branches
            self._troubles.append(trouble)
            flows.append(Flows(sources, np.full(len(sources), self.size + FAILED), weights))
        self._instant.troubles.clear()
        return Flows.joined(flows)

    def _with_exits_merged(self, flows: Flows) -> Flows:
        """Return the flows with one jump in place of all those from a state to one sink."""
        from scipy import sparse

        leaves = flows.targets >= len(self.space)
        exits = flows.at(leaves)
        entries = exits.rates, (exits.targets, exits.sources)
        merged = sparse.csr_array(entries, shape=(self.size, self.size)).tocoo()
        sources, targets = (places.astype(np.int64) for places in (merged.col, merged.row))
        return Flows.joined([flows.at(~leaves), Flows(sources, targets, merged.data)])

    def _count_jumps(self, count: int) -> None:
        self._jump_count += count
        self._instant.budget.check_jumps(self._jump_count)
        self._instant.budget.spend(_OPERATIONS_PER_JUMP * count)


def _changes(reaction: Reaction, branches: Branches) -> Floats:
    """Return the change that a reaction makes in each branch, given the sizes of its bursts."""
    changes = np.tile(reaction.change, (len(branches.weights), 1))
    for burst in reaction.bursts:
        changes[:, burst.column] += branches.columns[burst_size(burst.number)]
    return changes
