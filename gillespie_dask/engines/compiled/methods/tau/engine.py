"""The engine of tau-leaping: which species matter to a leap, and the memory for one."""

import math
from types import ModuleType
from typing import cast

import numpy as np

from gillespie_dask.engines.compiled.engine import CompiledStepper
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.direct import kernel as direct
from gillespie_dask.engines.compiled.methods.rejection import fetching
from gillespie_dask.engines.compiled.methods.rejection import kernel as rejection
from gillespie_dask.engines.compiled.methods.rejection.engine import BoundingEngine
from gillespie_dask.engines.compiled.methods.tau.kernel import tau_kernel
from gillespie_dask.engines.compiled.methods.tau.leap_size import LEAST_FIRINGS, Leaps
from gillespie_dask.engines.compiled.table_rows import PEAK, VARIES
from gillespie_dask.engines.methods import method_options
from gillespie_dask.expressions.trees import SUM, Call, Expr, names_in, nodes
from gillespie_dask.expressions.vectors import joined
from gillespie_dask.jit import units
from gillespie_dask.jit.structs import rows_of
from gillespie_dask.model.network.network import reachable, readers
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Ints

_ARITHMETIC = ("+", SUM, "neg", "*", "/")
# These shape the draws that a path takes: a change to one is a new revision of the method.
_DIRECT_STEPS_BETWEEN_TRIES = 24
_REJECTION_STEPS_PER_CHANNEL = 4  # between tries, each of which looks at every channel


class TauEngine(BoundingEngine):
    """A problem that is lowered for tau-leaping."""

    def __init__(self, problem: Problem) -> None:
        most_direct = method_options(problem).most_direct_channels
        self.by_rejection = problem.channel_count > most_direct
        lowered = Lowered(
            problem, in_written_order=most_direct == math.inf, keeps_totals=self.by_rejection
        )
        super().__init__(lowered)
        self._matters = _species_that_matter(lowered)
        self._has_gentle_rates = _has_gentle_rates(problem)

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return a stepper for a bank of this problem."""
        return _Stepper(self, bank)

    def new_leaps(self) -> Leaps:
        """Return the memory for one path's leaps."""
        options = method_options(self.problem)
        by_species = ("inflow", "outflow", "variance", "radius", "response")
        least_firings = LEAST_FIRINGS
        steps_between_tries = _DIRECT_STEPS_BETWEEN_TRIES
        if self.by_rejection:  # an event then costs about as much as one channel of a leap
            least_firings = self.tables.channel_count
            steps_between_tries = _REJECTION_STEPS_PER_CHANNEL * self.tables.channel_count
        return Leaps(
            by_rejection=self.by_rejection,
            bounds=self.new_bounds(),
            least_firings=least_firings,
            steps_between_tries=steps_between_tries,
            tolerance=self.problem.options.accuracy.tolerance,
            matters=self._matters,
            placed_singly=options.placed_singly,
            looks_around=options.looks_around,
            has_gentle_rates=self._has_gentle_rates,
            surveyed=np.zeros(self.tables.slot_count),
            is_critical=np.zeros(self.tables.channel_count, np.int64),
            **{name: np.zeros(self.tables.species_count) for name in by_species},
            **{name: np.zeros(self.tables.channel_count) for name in ("rates", "firings", "fired")},
        )


def _species_that_matter(lowered: Lowered) -> Ints:
    """Return 1 for each species that is used up, or that a rate or a condition reads.

    Peaks do not count, since recording one must not change a path.
    """
    graph = lowered.graph
    tables = lowered.tables
    dependents = rows_of(tables.dependents)
    changes = rows_of(tables.changes)
    observers = dependents[tables.first_switch :]
    conditions = observers.program[observers.role != PEAK].astype(np.int64)
    read = joined([lowered.channels.reads(graph)[0], graph.reads(conditions)[0]])
    is_read = graph.upstream(read)
    matters = is_read[: tables.species_count].astype(np.int64)
    terms, totals = lowered.assembler.sums.terms.array().T
    matters[terms[is_read[graph.totals[totals]]]] = 1
    matters[changes.species[(changes.amount < 0) & (changes.amount != VARIES)]] = 1
    return matters


def _has_gentle_rates(problem: Problem) -> bool:
    """Return True if no rate moves with time, and only + - * / are applied to the counts.

    The slopes of such rates have no jump and no steep stretch, so they change as slowly as the
    counts do.
    """
    rates = [cast(Expr, channel.propensity) for channel in problem.channels]
    definitions = problem.definitions
    read = reachable({name for rate in rates for name in names_in(rate)}, definitions)
    formulas = [*rates, *(definitions[name] for name in read if name in definitions)]
    from_counts = readers(problem.species, definitions)
    return not problem.thinned and all(
        node.op in _ARITHMETIC or from_counts.isdisjoint(names_in(node))
        for formula in formulas
        for node in nodes(formula)
        if isinstance(node, Call)
    )


class _Stepper(CompiledStepper):
    """Advances a bank by tau-leaping, one path at a time."""

    _engine: TauEngine

    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> units.Call:
        engine = self._engine
        leaps = engine.new_leaps()
        without = without | {direct if engine.by_rejection else rejection}
        if not leaps.bounds.is_large:
            without.add(fetching)
        kernel = engine.fixed_kernel(tau_kernel, without, checkpoint)
        return kernel.bind(self.launch, self._one_path(), leaps)
