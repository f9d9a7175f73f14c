"""The engine of the method of nodes: which node reads each slot, and the memory for the clocks."""

from types import ModuleType

import numpy as np

from gillespie_dask.engines.compiled.codegen.node_rates import Rates, generate_rates
from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.nodes.kernel import Node, Nodes, nodes_kernel
from gillespie_dask.engines.compiled.structures import Box
from gillespie_dask.engines.independence import independent_nodes
from gillespie_dask.jit.units import Call, load_generated
from gillespie_dask.model.network.graph import Lists
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Ints


class NodesEngine(CompiledEngine):
    """A problem that is lowered for the method of nodes."""

    def __init__(self, problem: Problem) -> None:
        lowered = Lowered(problem, in_written_order=False, keeps_totals=True)
        super().__init__(lowered)
        node_of_reaction = independent_nodes(problem.network)
        written = problem.network.numbering("reactions")
        node_of_channel = np.zeros(problem.channel_count, np.int64)
        for channel in problem.channels:
            numbers = written[channel.name]
            if channel.rows is not None:
                numbers = numbers[channel.rows]
            node_of_channel[channel.cause] = node_of_reaction[numbers]
        self._count = int(node_of_reaction.max(initial=0)) + 1
        self._channels = Lists.of(node_of_channel, np.arange(len(node_of_channel)), self._count)
        self._readers = self._nodes_by_slot(lowered, node_of_channel)
        self._has_flags = lowered.channels.has_flags
        self._rates = generate_rates(lowered)

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return a stepper for a bank of this problem."""
        return _Stepper(self, bank)

    def new_nodes(self, checkpoint: Checkpoint) -> Nodes:
        """Return the memory for one path's nodes, after compiling any generated rates."""
        source, kinds = self._rates
        rates_address = 0
        if source:
            rates_address = self.kernel(Rates, lambda: load_generated(source), checkpoint).address
        tables = self.tables
        count = self._count
        edges = self._channels.edges
        leaves = 1 << max(count - 1, 1).bit_length()
        nowhere = np.full(tables.species_count, np.inf)
        is_watched = self._has_flags or tables.watched_reads_state
        return Nodes(
            count=count,
            nodes=Node(count, first=edges[:-1], end=edges[1:]),
            channels=self._channels.items,
            kinds=kinds[self._channels.items],
            rates=rates_address,
            first_readers=self._readers.edges,
            readers=self._readers.items,
            streams=np.zeros(2 * count + 2, np.uint64),
            arrivals=np.full(leaves, np.inf),
            may_scan=not is_watched and self.problem.options.limits.max_events is None,
            due=np.zeros(count + 1, np.int64),
            leaves=leaves,
            tree=np.tile(np.arange(leaves), 2),
            everywhere=Box(low=nowhere, high=nowhere),
        )

    def _nodes_by_slot(self, lowered: Lowered, node_of_channel: Ints) -> Lists:
        """Return the nodes that read each slot, directly or through definitions.

        A definition that reads no count may serve several nodes.
        """
        graph = lowered.graph
        read, channels = lowered.channels.reads(graph)
        pairs = graph.through_definitions(read, node_of_channel[channels], self._count)
        return Lists.of(*pairs, graph.count)


class _Stepper(CompiledStepper):
    """Advances a bank by the method of nodes, one path at a time."""

    _engine: NodesEngine

    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        kernel = self._engine.fixed_kernel(nodes_kernel, without, checkpoint)
        return kernel.bind(self.launch, self._one_path(), self._engine.new_nodes(checkpoint))
