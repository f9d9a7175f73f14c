"""Lowers a problem's equations to a `System`."""

from typing import cast

import numpy as np

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.lowering.dependencies import Dependencies
from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.compiled.methods.hybrid.lowering.tape import Node, Tape
from gillespie_dask.engines.compiled.methods.hybrid.structures import Contribution, System
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.expressions.facts import CONDITIONS
from gillespie_dask.expressions.trees import Call, Expr, Name, names_in
from gillespie_dask.expressions.vectors import Each, joined, spread
from gillespie_dask.jit.structs import table
from gillespie_dask.model.network.elementwise import length
from gillespie_dask.model.network.network import readers
from gillespie_dask.problem.prepare.continuous.limit import definitions_read_by
from gillespie_dask.problem.prepare.continuous.suspects import suspects_among
from gillespie_dask.problem.prepare.problem import Equations, Problem
from gillespie_dask.typedefs import Ints

_CORNERS = [ops.CHOOSE, *(ops.OPCODES[name] for name in ("min", "max", "abs", "sqrt"))]


class LoweredSystem:
    """Writes the tapes and the programs of a problem's equations. Call `write`, and then `finish`.

    `levels` then has the instructions of the moving tape.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._equations = equations = cast(Equations, problem.equations)
        self.system = System(
            is_amount=problem.is_amount.astype(np.int64),
            can_multiply=equations.can_multiply.astype(np.int64),
            rtol=equations.tolerance(problem.options),
            atol=problem.options.accuracy.amount_tolerance,
        )

    def write(self, assembler: Assembler) -> None:
        """Add all the programs to those of the assembler."""
        system = self.system
        self._assembler = assembler
        self._write_tapes()
        for field, exprs in (
            ("threshold", self._equations.thresholds),
            ("suspect", self._equations.suspects),
        ):
            programs = [np.atleast_1d(assembler.program(expr, length(expr))) for expr in exprs]
            setattr(system, f"{field}s", joined(programs))
            setattr(system, f"{field}_count", sum(map(len, programs)))
        self._write_peaks()
        del self._assembler

    def finish(self, graph: Dependencies, variable_slots: Ints) -> None:
        """Find the variables that the thresholds, the suspects and the peaks read."""
        system = self.system
        programs = joined([system.thresholds, system.suspects, system.peaks])
        system.watched = np.flatnonzero(graph.upstream(graph.reads(programs)[0])[variable_slots])
        system.watched_count = len(system.watched)
        system.variable_of_slot = np.full(graph.count, NONE)
        system.variable_of_slot[variable_slots] = np.arange(len(variable_slots))

    def _write_tapes(self) -> None:
        problem = self._problem
        equations = self._equations
        system = self.system
        assembler = self._assembler
        tape = Tape(problem, assembler)
        tape.define(equations.definitions)
        flows = [tape.node(cast(Expr, flow.rate)) for flow in equations.flows]
        propensities = [cast(Expr, channel.propensity) for channel in equations.moving_channels]
        tape.define(definitions_read_by(propensities, problem.definitions))
        channels = [tape.node(propensity) for propensity in propensities]

        terms = self._terms(tape, flows, channels)
        rate_slots = assembler.allocate(system.size + 1)  # one more, in case there are none
        system.first_rate = rate_slots[0]
        seeds = assembler.allocate(problem.variables.count + 1)
        system.first_seed = seeds[0]
        top = 1 + max((node.level for node in (*flows, *channels) if node.moves), default=0)
        components, amounts, slots = terms.array().T
        starts = seeds[components.clip(max=problem.variables.count)]  # the last stays 0
        tape.add_up(top, rate_slots[components], amounts, slots, starts, moves=True)
        self.levels = tape.levels(moves=True)
        system.steady_tape = assembler.program_of(tape.levels(moves=False))
        system.moving_tape = assembler.program_of(self.levels)
        system.has_corners = any(np.isin(level[:, 0], _CORNERS).any() for level in self.levels)
        self._list_flows(flows, channels)

    def _terms(self, tape: Tape, flows: list[Node], channels: list[Node]) -> Rows:
        """Number the components. Return rows of one, and two slots whose product is in its rate."""
        problem = self._problem
        equations = self._equations
        system = self.system
        terms = Rows(3)
        size = problem.variables.count

        def add_components(node: Node, count: int | None) -> None:
            nonlocal size
            terms.add(size + np.arange(count or 1), tape.one.slots, node.slots)
            size += count or 1

        for flow, node in zip(equations.flows, flows, strict=True):
            for target, amount in flow.changes.items():
                slots = node.slots if flow.size is None else spread(node.slots, flow.size)
                terms.add(problem.variables.of(target), tape.number(amount).slots, slots)

        system.hazard = NONE
        system.steady_total = self._assembler.allocate()
        if problem.channel_count:
            system.hazard = size
            terms.add(size, tape.one.slots, system.steady_total)
            for channel, node in zip(equations.moving_channels, channels, strict=True):
                terms.add(size, tape.one.slots, spread(node.slots, channel.size))
            size += 1

        # Rates that read time may offset one another at both ends of a step, but not in between.
        firing = [
            (flow.rate, flow.size, node)
            for flow, node in zip(equations.flows, flows, strict=True)
            if not flow.is_signed
        ]
        firing += [
            (channel.propensity, channel.size, node)
            for channel, node in zip(equations.moving_channels, channels, strict=True)
        ]
        for rate, count, node in firing:
            if not equations.reading_time.isdisjoint(names_in(cast(Expr, rate))):
                add_components(node, count)
        system.controlled = size

        tally_slots = []
        for flow, node in zip(equations.flows, flows, strict=True):
            if flow.name in problem.tallies and not flow.is_of_products:
                slots = np.atleast_1d(self._assembler.slots[flow.name])
                tally_slots.append(slots if flow.rows is None else slots[flow.rows])
                add_components(node, flow.size)
        system.tally_slots = joined(tally_slots)
        system.size = size
        return terms

    def _list_flows(self, flows: list[Node], channels: list[Node]) -> None:
        """List the rates in the order of `Equations.rates`, and what each adds to the variables."""
        problem = self._problem
        equations = self._equations
        system = self.system
        node_of = dict(
            zip(
                map(id, (*equations.flows, *equations.moving_channels)),
                (*flows, *channels),
                strict=True,
            )
        )
        slots = Rows(1)
        contributions = Rows(3, np.int32)
        for source in equations.rates:
            numbers: Each = slots.count
            node_slots = node_of[id(source)].slots
            if source.size is not None:
                numbers = numbers + np.arange(source.size)
                node_slots = spread(node_slots, source.size)
            slots.add(node_slots)
            for target, amount in source.changes.items():
                if source.name in problem.network.flowing:
                    contributions.add(problem.variables.of(target), numbers, amount)
        system.flow_slots = slots.array()[:, 0].copy()
        system.flow_count = slots.count
        signed = sum(flow.size or 1 for flow in equations.flows if flow.is_signed)
        system.unsigned_flow_count = slots.count - signed
        system.contributions = table(Contribution, contributions.array().T)
        system.contribution_count = contributions.count
        system.moving_channels = joined(
            [np.atleast_1d(channel.cause) for channel in equations.moving_channels]
        )
        system.moving_channel_count = len(system.moving_channels)
        system.is_moving = np.bincount(system.moving_channels, minlength=problem.channel_count)

    def _write_peaks(self) -> None:
        """Write the programs of the tracked names that move between events."""
        problem = self._problem
        moving = readers([*problem.variables, *self._equations.reading_time], problem.definitions)
        rows = Rows(4)
        for name, columns in problem.network.families.locate(problem.options.recorded.tracked):
            if name.name in moving:
                size = len(columns) if np.ndim(columns) else None
                program = self._assembler.program(name, size)
                can_pulse = bool(suspects_among([name], problem.definitions, problem.network))
                rows.add(program, columns, self._is_condition(name), can_pulse)
        system = self.system
        fields = rows.array().T.copy()
        system.peaks, system.peak_columns, system.peak_is_condition, system.peak_can_pulse = fields
        system.peak_count = rows.count

    def _is_condition(self, name: Name) -> bool:
        formula = self._problem.definitions.get(name.name)
        return isinstance(formula, Call) and formula.op in CONDITIONS
