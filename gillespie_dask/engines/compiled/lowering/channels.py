"""The tables of reactions: their propensities, and the changes that they make."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.lowering.dependencies import Dependencies, Pairs
from gillespie_dask.engines.compiled.lowering.products import as_product, gate_of
from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.compiled.table_rows import (
    FEEDS_TERMS,
    HAS_EXTRAS,
    NONE,
    OBSERVED,
    TERM,
    VARIES,
    ChangeRow,
    ChannelRow,
    Tables,
)
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.expressions.vectors import Each
from gillespie_dask.jit.structs import rows_of, table
from gillespie_dask.problem.prepare.problem import Channel, Problem


class Channels:
    """The rows of a problem's channels and completions."""

    def __init__(self, problem: Problem, assembler: Assembler, *, in_written_order: bool) -> None:
        """Write each propensity. Without `in_written_order`, its factors may be rearranged."""
        self._problem = problem
        self._assembler = assembler
        self._in_order = in_written_order
        rows = Rows(7, np.int32)
        changes = Rows(3, np.int32)
        for channel in problem.reactions:
            repaired = NONE
            if channel.repaired:
                repaired = assembler.program(channel.repaired, channel.size, often=True)
            rows.add(channel.cause, *self._form(channel), repaired)
            varying = ((name, VARIES) for name, _ in channel.varying)
            for name, amount in (*channel.changes.items(), *varying):
                changes.add(channel.cause, assembler.slots.of(name), amount)
            changes.add(channel.cause, 0, 0)
        *self._forms, self._repaired = rows.by_first(problem.first_event)[1]
        self._first_changes, self._changes = changes.by_first(problem.first_event)
        self.programs = self._forms[4]
        self.only_products = bool((self.programs == NONE).all())

    def fill(self, tables: Tables, has_extras: NDArray[np.bool_]) -> None:
        """Put the rows into `tables`, which must already tell which species are observed."""
        firsts = self._first_changes
        noticed = self._change_any(tables.is_observed != 0) | bool(tables.observe_all)
        flags = OBSERVED * noticed + HAS_EXTRAS * has_extras
        if tables.first_term < tables.first_switch and not tables.observe_all:
            feeds_terms = (flags == OBSERVED) & ~self._change_any(_reach_beyond_terms(tables))
            feeds_terms[self._problem.channel_count :] = False  # completions are always settled
            flags[feeds_terms] = FEEDS_TERMS
        columns = self._problem.firing_columns[0][: len(flags)]
        tables.channels = table(ChannelRow, [*self._forms, firsts[:-1], columns, flags])
        tables.channel_count = self._problem.channel_count
        self.has_flags = bool(flags.any())
        tables.repaired = self._repaired.astype(np.int64)
        tables.changes = table(ChangeRow, self._changes)
        del self._changes, self._first_changes

    def _change_any(self, is_chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return for each reaction whether it changes a chosen species, or a continuous one."""
        species, amounts = self._changes
        hits = np.append(is_chosen, True)[species.clip(max=len(is_chosen))] & (amounts != 0)
        return np.logical_or.reduceat(hits, self._first_changes[:-1])

    def reads(self, graph: Dependencies) -> Pairs:
        """Return the pairs of a slot and a channel that reads it directly."""
        count = self._problem.channel_count
        *factors, _, programs = (column[:count] for column in self._forms)
        with_program = np.flatnonzero(programs != NONE)
        read, places = graph.reads(programs[with_program])
        parts = [(read, with_program[places])]
        parts += [(factor, np.arange(count)) for factor in factors]
        return graph.distinct(parts, count)

    def _form(self, channel: Channel) -> tuple[Each, ...]:
        """Return the first five fields of a channel's `ChannelRow`."""
        assembler = self._assembler
        propensity = cast(Expr, channel.propensity)
        product = as_product(propensity, assembler.constants, in_order=self._in_order)
        if product and all(name.name in self._problem.species for name in product.names):
            counts = [assembler.constant(name) for name in product.names]
            first, second = [*counts, assembler.one, assembler.one][:2]
            return assembler.constant(product.rate), first, second, product.offset, NONE
        gate = assembler.constant(gate_of(self._problem.network, propensity, assembler.constants))
        program = assembler.program(propensity, channel.size, often=True)
        return gate, assembler.one, assembler.one, 0, program


def _reach_beyond_terms(tables: Tables) -> NDArray[np.bool_]:
    """Return for each species whether it has a total, or reaches a dependent that is no term."""
    dependents = rows_of(tables.dependents)
    reader_counts = np.diff(tables.first_readers)
    goes_further = (dependents.role != TERM) | (reader_counts[dependents.root] > 0)
    read = np.repeat(np.arange(len(reader_counts)), reader_counts)
    reaches = np.isin(np.arange(tables.species_count), read[goes_further[tables.readers]])
    return reaches | (np.diff(tables.first_totals) > 0)
