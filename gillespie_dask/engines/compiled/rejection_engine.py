"""The rejection method, compiled: who reads each register, and the memory for the bounds."""

from functools import cached_property
from types import ModuleType

import numpy as np

from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.definition_order import definition_ranks
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.direct import thinning
from gillespie_dask.engines.compiled.methods.rejection import fetching
from gillespie_dask.engines.compiled.methods.rejection.channel_bounds import Bounds, Source
from gillespie_dask.engines.compiled.methods.rejection.composition import new_groups
from gillespie_dask.engines.compiled.methods.rejection.kernel import rejection_kernel
from gillespie_dask.engines.compiled.stepping import crossings, intervals, waking
from gillespie_dask.engines.methods import method_options
from gillespie_dask.expressions.vectors import joined
from gillespie_dask.jit.units import Call
from gillespie_dask.model.network.graph import Lists
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint


class RejectionEngine(CompiledEngine):
    def __init__(self, problem: Problem) -> None:
        lowered = Lowered(problem, in_written_order=False, keeps_totals=True)
        super().__init__(lowered)
        edges, readers = self._readers_by_register(lowered)
        self.only_products = lowered.channels.only_products
        self._edges, self._readers = edges.astype(np.int32), readers.astype(np.int32)

    def stepper(self, bank: Bank) -> "_Stepper":
        return _Stepper(self, bank)

    def new_bounds(self) -> Bounds:
        tables, edges = self.tables, self._edges
        registers, channels = tables.register_count, tables.channel_count
        is_count = np.arange(registers) < tables.species_count
        is_count[tables.total_registers] = True
        return Bounds(
            box=self.new_box(),
            groups=new_groups(channels),
            sources=Source(
                registers, is_count=is_count, readers_start=edges[:-1], readers_stop=edges[1:]
            ),
            readers=self._readers,
            queue=np.empty(registers, np.int64),
            lower=np.zeros(channels),
            misses=np.zeros(channels, np.int64),
            channel_marks=np.zeros(channels, np.int64),
            is_large=channels >= fetching.LEAST_CHANNELS,
            most_rebuilt=method_options(self.problem).most_rebuilt,
        )

    def _readers_by_register(self, lowered: Lowered) -> Lists:
        """The channels in order, and then the definitions that lead to some."""
        graph = lowered.graph
        (read, channels), (inputs, definitions) = (
            lowered.channels.reads(graph),
            graph.of_definitions,
        )
        targets = graph.defined[0][definitions]
        order = definition_ranks(self.problem, lowered.assembler)[targets].argsort(kind="stable")
        order = order[graph.upstream(read)[targets[order]]]
        readers = joined([channels, ~targets[order]])
        return Lists.of(joined([read, inputs[order]]), readers, graph.count)


class _Stepper(CompiledStepper):
    _engine: RejectionEngine

    @cached_property
    def _bounds(self) -> Bounds:
        return self._engine.new_bounds()

    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        engine = self._engine
        if without >= {thinning, crossings, waking} and engine.only_products:
            without = without | {intervals}
        if not self._bounds.is_large:
            without = without | {fetching}
        kernel = engine.fixed_kernel(rejection_kernel, without, checkpoint)
        return kernel.bind(self.job, self._one_path(), self._bounds)
