"""Makes a problem's `Equations`: the reactions that flow, and all that an integrator watches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import InputError
from gillespie_dask.expressions.algebra import add, call, multiply
from gillespie_dask.expressions.evaluate import mean_operation
from gillespie_dask.expressions.facts import can_be_negative
from gillespie_dask.expressions.means import with_means
from gillespie_dask.expressions.trees import (
    ONE,
    ZERO,
    Call,
    Expr,
    Initial,
    Number,
    factors,
    names_in,
    nodes,
    rewrite,
)
from gillespie_dask.model.expansion.continuum import unchecked_invariants
from gillespie_dask.model.network.elementwise import select
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.model.network.graph import Reads
from gillespie_dask.model.network.network import Callback, Network, Reaction, reachable
from gillespie_dask.problem.options import Options
from gillespie_dask.problem.prepare.clock import Clock
from gillespie_dask.problem.prepare.continuous.laws import law_of_reals
from gillespie_dask.problem.prepare.continuous.limit import Limit, definitions_read_by
from gillespie_dask.problem.prepare.continuous.suspects import has_corner, suspects_among
from gillespie_dask.problem.prepare.problem import (
    Action,
    Channel,
    Equations,
    Flow,
    hidden_name,
)
from gillespie_dask.typedefs import Ints


def with_sharp_rules(network: Network, limit: Limit, options: Options) -> Network:
    """Return the network with all its formulas but rates and definitions fit to read variables."""

    def drawing(expr: Expr) -> Expr:
        formula = limit.sharp(with_means(expr) if options.is_mean_field else expr)
        return limit.with_whole_arguments(formula, "floor")  # so no draw takes more than is there

    def observing(law: Call) -> Expr:
        sharp = Call(law.op, tuple(map(limit.sharp, law.args)))
        return sharp if options.reports_means else law_of_reals(sharp, limit, options)

    unchecked = unchecked_invariants(network)

    def holding(name: str, rule: Expr | Callback) -> Expr | Callback:
        if name in unchecked:
            return ONE
        return limit.sharp(rule) if isinstance(rule, Expr) else rule

    def firing(reaction: Reaction) -> Reaction:
        varying = tuple((species, drawing(number)) for species, number in reaction.varying)
        return reaction._replace(varying=varying, after=reaction.after and drawing(reaction.after))

    return replace(
        network,
        reactions={
            name: reaction if name in network.flowing else firing(reaction)
            for name, reaction in network.reactions.items()
        },
        invariants={name: holding(name, rule) for name, rule in network.invariants.items()},
        events={
            name: event._replace(when=event.when and limit.sharp(event.when))
            for name, event in network.events.items()
        },
        assignments={
            name: assignment._replace(value=drawing(assignment.value))
            for name, assignment in network.assignments.items()
        },
        observations={name: observing(law) for name, law in network.observations.items()},  # type: ignore[misc]
    )


class EquationMaker:
    """Makes the flows of a network, and then its `Equations`.

    The `rates` and the `definitions` have no jumps in time, and their conditions are as written.
    """

    def __init__(
        self,
        network: Network,
        limit: Limit,
        clock: Clock,
        rates: Mapping[str, Expr | Callback],
        definitions: Mapping[str, Expr],
        live: Mapping[str, Ints | None],
    ) -> None:
        self._network = network
        self._limit = limit
        self._clock = clock
        self._definitions = dict(definitions)
        self._flows = [
            flow
            for name, rows in live.items()
            if name in network.flowing
            for flow in self._flows_of(name, rows, rates[name])
        ]

    def equations(
        self, channels: Sequence[Channel], events: Mapping[str, Action], stop: Expr | None
    ) -> Equations:
        """Return the equations, given the rest of the problem."""
        network = self._network
        limit = self._limit
        moving = tuple(channel for channel in channels if self._moves(channel.propensity))
        flow_rates = [flow.rate for flow in self._flows if isinstance(flow.rate, Expr)]
        channel_rates = [c.propensity for c in moving if isinstance(c.propensity, Expr)]
        graded, definitions = limit.graded(flow_rates, self._definitions)
        in_turn = iter(graded)
        flows = tuple(
            flow._replace(rate=next(in_turn)) if isinstance(flow.rate, Expr) else flow
            for flow in self._flows
        )
        rules = [*(event.when for event in events.values()), stop, *network.invariants.values()]
        return Equations(
            flows=flows,
            definitions=definitions,
            moving_channels=moving,
            thresholds=tuple(
                call("!=", rule, ZERO)
                for rule in rules
                if isinstance(rule, Expr) and limit.moves(rule)
            ),
            suspects=suspects_among([*flow_rates, *channel_rates], self._definitions, network),
            reading_time=frozenset(self._clock.smooth),
            can_multiply=self._can_multiply(),
            has_corners=limit.has_ramps or self._has_corners([*flow_rates, *channel_rates]),
        )

    def _has_corners(self, rates: Sequence[Expr]) -> bool:
        """Return True if a rate can jump or bend sharply between two events."""
        formulas = [
            formula
            for name, formula in definitions_read_by(rates, self._definitions).items()
            if hidden_name("slope", name) not in names_in(formula)  # a table bends at breakpoints
        ]
        calls = (
            node for expr in (*rates, *formulas) for node in nodes(expr) if isinstance(node, Call)
        )
        return any((has_corner(node) or node.op == "abs") and self._moves(node) for node in calls)

    def _moves(self, rate: Expr | Callback) -> bool:
        """Return True if a rate can change between two events."""
        if not isinstance(rate, Expr):
            return bool(self._network.continuous)
        return self._limit.moves(rate) or self._clock.is_smooth(rate)

    def _flows_of(self, name: str, rows: Ints | None, rate: Expr | Callback) -> Iterator[Flow]:
        """Yield the flow of a reaction, and one for each of its products whose number varies."""
        reaction = self._network.reactions[name]._replace(propensity=rate)
        if rows is not None and len(rows) < self._network.families.sizes[name]:
            reaction = select(reaction, rows)
        rate = reaction.propensity
        if isinstance(rate, Expr):
            rate = self._limit.with_powers(rate, reaction.reactants)
        is_signed = any(target.name not in self._network.amounts for target in reaction.changes)
        yield Flow(name, rows, rate, reaction.changes, is_signed=is_signed)
        for species, number in reaction.varying:
            if not isinstance(rate, Expr):
                raise InputError(
                    f"reaction {name} has a callable propensity and a varying number of products, "
                    f"so it cannot flow; write its propensity as an expression"
                )
            mean = with_means(number, lambda draw: self._mean_at_start(draw, name))
            made = multiply(rate, self._clock.without_jumps(mean))
            yield Flow(name, rows, made, {species: 1}, is_of_products=True)

    def _mean_at_start(self, draw: Call, reaction: str) -> Expr:
        """Return a hidden parameter that holds the mean of a draw, which has no formula."""
        what = f"for a continuous species, the arguments of {draw.op}(...) in {reaction}"
        self._clock.require_constant(draw.args, what)
        return self._clock.parameter_for(draw, Initial(Call(mean_operation(draw.op), draw.args)))

    def _can_multiply(self) -> NDArray[np.bool_]:
        """Return for each variable whether it can add to itself, directly or through others."""
        from scipy.sparse import coo_array, csgraph  # slow to import

        network = self._network
        variables = network.variable_numbering
        numbering = Numbering(variables)
        numbering.count = variables.count
        moving = {name: f for name, f in self._definitions.items() if name in self._limit.moving}
        for name in moving:
            numbering.add(name, self._clock.size_of(name))
        reads = Reads(numbering)
        for name, formula in moving.items():
            reads.add(numbering[name], formula)
        for flow in self._flows:
            if not isinstance(flow.rate, Expr):
                return np.ones(variables.count, bool)
            gain = self._gain(flow.rate) if flow.is_signed else flow.rate
            for target, change in flow.changes.items():
                if change > 0:
                    reads.add(np.broadcast_to(variables.of(target), flow.size or 1), gain)
        readers, read = reads.edges()
        graph = coo_array((np.ones(len(read), bool), (readers, read)), (reads.count,) * 2)
        _, groups = csgraph.connected_components(graph, connection="strong")
        is_on_cycle: NDArray[np.bool_] = np.bincount(groups)[groups] > 1
        is_on_cycle[readers[readers == read]] = True
        return is_on_cycle[: variables.count]

    def _gain(self, rate: Expr) -> Expr:
        """Return those terms of a variable's rate that are no plain losses, as `-k * x` is."""
        terms = rate.args if isinstance(rate, Call) and rate.op == "+" else (rate,)
        return add(*(term for term in terms if not self._is_loss(term)))

    def _is_loss(self, term: Expr) -> bool:
        """Return True for a product with one minus sign, which nothing along a path can offset.

        Another factor that turns negative would make it a gain.
        """
        signs = [node for node in nodes(term) if _is_negation(node)]
        if not (len(signs) == 1 and signs[0] in factors(term)):
            return False
        read = reachable(names_in(term), self._definitions)
        variables = (read & self._network.variable_families) - self._network.amounts
        # The sign of a lone variable does not matter, since the loss then takes it towards 0.
        signed = self._signed_by_others if len(variables) == 1 else self._signed
        return not can_be_negative(rewrite(term, _without_sign), lambda name: name.name in signed)

    @cached_property
    def _signed(self) -> set[str]:
        """The names that can turn negative along a path."""
        return self._turning_negative(self._network.amounts)

    @cached_property
    def _signed_by_others(self) -> set[str]:
        """The names that can turn negative even if no variable does."""
        return self._turning_negative(self._network.amounts | self._network.variable_families)

    def _turning_negative(self, unsigned: frozenset[str]) -> set[str]:
        signed = self._clock.moving - unsigned
        for name, formula in self._definitions.items():
            if not can_be_negative(formula, lambda read: read.name in signed):
                signed.discard(name)
        return signed


def _without_sign(node: Expr) -> Expr:
    if not _is_negation(node):
        return node
    return node.args[0] if isinstance(node, Call) else ONE


def _is_negation(node: Expr) -> bool:
    return (
        node.op == "neg" if isinstance(node, Call) else isinstance(node, Number) and node.value < 0
    )
