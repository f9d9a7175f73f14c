"""The method of nodes, compiled: which node reads each register, and the memory for the clocks."""

from types import ModuleType

import numpy as np

from gillespie_dask.engines.compiled.codegen.node_rates import Rates, generate_rates
from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.nodes import Node, Nodes, nodes_kernel
from gillespie_dask.engines.compiled.structures import Box
from gillespie_dask.engines.independence import independent_nodes
from gillespie_dask.jit.units import Call, load_generated
from gillespie_dask.model.network.graph import Lists
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Ints


class NodesEngine(CompiledEngine):
    def __init__(self, problem: Problem) -> None:
        lowered = Lowered(problem, in_written_order=False, keeps_totals=True)
        super().__init__(lowered)
        of_reaction, written = (
            independent_nodes(problem.network),
            problem.network.numbering("reactions"),
        )
        of_channel = np.zeros(problem.channel_count, np.int64)
        for channel in problem.channels:
            numbers = written[channel.name]
            of_channel[channel.cause] = of_reaction[
                numbers if channel.rows is None else numbers[channel.rows]
            ]
        self._count = int(of_reaction.max(initial=0)) + 1
        self._channels = Lists.of(of_channel, np.arange(len(of_channel)), self._count)
        self._readers = self._nodes_by_register(lowered, of_channel)
        self._has_flags = lowered.channels.has_flags
        self._rates = generate_rates(lowered)

    def stepper(self, bank: Bank) -> "_Stepper":
        return _Stepper(self, bank)

    def new_nodes(self, checkpoint: Checkpoint) -> Nodes:
        source, kinds = self._rates
        rates = source and self.kernel(Rates, lambda: load_generated(source), checkpoint)
        tables, count, edges = self.tables, self._count, self._channels.edges
        leaves, nowhere = 1 << max(count - 1, 1).bit_length(), np.full(tables.species_count, np.inf)
        is_watched = self._has_flags or tables.watched_reads_state
        return Nodes(
            count=count,
            nodes=Node(count, first=edges[:-1], end=edges[1:]),
            channels=self._channels.items,
            kinds=kinds[self._channels.items],
            rates=rates.address if rates else 0,
            first_readers=self._readers.edges,
            readers=self._readers.items,
            streams=np.zeros(2 * count + 2, np.uint64),
            arrivals=np.full(leaves, np.inf),
            may_sweep=not is_watched and self.problem.options.limits.max_events is None,
            due=np.zeros(count + 1, np.int64),
            leaves=leaves,
            tree=np.tile(np.arange(leaves), 2),
            everywhere=Box(low=nowhere, high=nowhere),
        )

    def _nodes_by_register(self, lowered: Lowered, of_channel: Ints) -> Lists:
        """Directly or through definitions. One that reads no count may serve several nodes."""
        graph = lowered.graph
        read, channels = lowered.channels.reads(graph)
        pairs = graph.through_definitions(read, of_channel[channels], self._count)
        return Lists.of(*pairs, graph.count)


class _Stepper(CompiledStepper):
    _engine: NodesEngine

    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        kernel = self._engine.fixed_kernel(nodes_kernel, without, checkpoint)
        return kernel.bind(self.job, self._one_path(), self._engine.new_nodes(checkpoint))
