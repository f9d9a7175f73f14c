"""The table of dependents: all that must be looked at again when a slot changes."""

import numpy as np

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.lowering.dependencies import Dependencies
from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.compiled.table_rows import (
    CONSTANT,
    DEFINITION,
    INVARIANT,
    PEAK,
    STOP,
    SWITCH,
    TERM,
    TRIGGER,
    DependentRow,
    Tables,
)
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.expressions.vectors import Each, joined
from gillespie_dask.jit.structs import table
from gillespie_dask.model.network.elementwise import length
from gillespie_dask.model.network.graph import Lists
from gillespie_dask.problem.prepare.problem import Problem


class Observers:
    """The programs of the switches, the invariants, the peaks, the stop and the triggers."""

    def __init__(self, problem: Problem, assembler: Assembler) -> None:
        self._problem = problem
        self._assembler = assembler
        self._rows = Rows(3)
        network = problem.network
        for name, condition in problem.switches.items():
            self._add(SWITCH, condition, assembler.slots[name])
        for name, rule in network.invariants.items():
            assert isinstance(rule, Expr)  # the compiled engine is never chosen for callables
            self._add(INVARIANT, rule, network.numbering("invariants")[name])
        for tracked, columns in network.families.locate(problem.options.recorded.tracked):
            self._add(PEAK, tracked, columns)
        if problem.stop is not None:
            self._add(STOP, problem.stop, 0)
        for event in problem.events.values():
            self._add(TRIGGER, event.when, event.number)
        watched = Rows(1)
        for expr in problem.watched:
            watched.add(assembler.program(expr, length(expr), often=True))
        self._watched = watched.array()[:, 0]
        rows = self._rows.array()
        self._sorted = rows[np.lexsort((rows[:, 2], rows[:, 0]))]  # (role, program, index)

    def programs(self, role: int) -> Each:
        """Return the programs of the observers that have this role, in order."""
        return self._sorted[self._sorted[:, 0] == role, 1]

    def fill(self, tables: Tables, graph: Dependencies) -> None:
        """Fill in the dependents: the constants, the definitions that are read, and the rest."""
        term_programs, leaves, roots = self._assembler.sums.weighted_terms.array().T
        observed = graph.reads(joined([term_programs, self._sorted[:, 1]]))
        passes_on = graph.upstream(observed[0])[graph.defined[0]]
        hoisted = graph.hoisted
        defined = graph.defined[:, passes_on]
        rows = Rows(3)
        rows.add(CONSTANT, hoisted[1], hoisted[0])
        rows.add(DEFINITION, defined[1], defined[0])
        rows.add(TERM, term_programs, leaves)
        rows.add_block(self._sorted)
        role, program, index = rows.array().T
        read, readers = graph.reads(program)
        is_other = (role[readers] != CONSTANT) | (index[readers] != read)  # a fold reads its target
        root = np.zeros_like(role)
        root[role == TERM] = roots
        tables.dependents = table(DependentRow, [role, program, index, root])
        tables.dependent_count = len(role)
        tables.first_readers, tables.readers = Lists.of(
            read[is_other], readers[is_other], graph.count
        )
        edges = role.searchsorted([DEFINITION, TERM, SWITCH, INVARIANT])
        tables.constant_count, tables.first_term, tables.first_switch = edges[:3]
        tables.first_invariant = edges[3]
        tables.switch_count = tables.first_invariant - tables.first_switch
        tables.middle_marks = (len(role) + self._problem.event_count) // 64 + 1
        tables.top_marks = tables.middle_marks + tables.middle_marks // 64 + 1
        tables.mark_words = tables.top_marks + tables.middle_marks // 64**2 + 1
        tables.observe_all = graph.upstream(graph.reads(self.programs(INVARIANT))[0])[tables.time]
        self._fill_totals(tables, graph)
        self._fill_watched(tables, graph)

    def _add(self, role: int, expr: Expr, index: Each) -> None:
        size = len(index) if np.ndim(index) else None
        self._rows.add(role, self._assembler.program(expr, size, often=True), index)

    def _fill_totals(self, tables: Tables, graph: Dependencies) -> None:
        species = self._problem.species.count
        tables.first_totals, (tables.totals_of,) = self._assembler.sums.terms.by_first(species)
        tables.total_slots = graph.totals.copy()
        tables.total_count = len(graph.totals)
        followers = np.diff(tables.first_readers[: species + 1]) + np.diff(tables.first_totals)
        tables.is_observed = (followers > 0).astype(np.int64)

    def _fill_watched(self, tables: Tables, graph: Dependencies) -> None:
        inputs = graph.upstream(graph.reads(self._watched)[0])
        tables.watched = self._watched.copy()
        tables.watched_count = len(self._watched)
        tables.watched_inputs = np.flatnonzero(inputs)
        tables.watched_input_count = len(tables.watched_inputs)
        counts = joined([np.arange(tables.species_count), graph.totals])
        tables.watched_reads_state = bool(inputs[counts].any())
