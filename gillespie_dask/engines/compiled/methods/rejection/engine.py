"""The engine of the rejection method: what reads each slot, and the memory for the bounds."""

from functools import cached_property
from types import ModuleType

import numpy as np

from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.dependencies import definition_ranks
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.rejection import fetching
from gillespie_dask.engines.compiled.methods.rejection.channel_bounds import Bounds, Source
from gillespie_dask.engines.compiled.methods.rejection.composition import new_groups
from gillespie_dask.engines.compiled.methods.rejection.kernel import rejection_kernel
from gillespie_dask.engines.compiled.programs import intervals
from gillespie_dask.engines.compiled.stepping import crossings, thinning, waking
from gillespie_dask.engines.methods import method_options
from gillespie_dask.expressions.vectors import joined
from gillespie_dask.jit.units import Call
from gillespie_dask.model.network.graph import Lists
from gillespie_dask.model.network.start import MAX_COUNT
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint


class BoundingEngine(CompiledEngine):
    """An engine whose paths can take steps of the rejection method."""

    def __init__(self, lowered: Lowered) -> None:
        super().__init__(lowered)
        edges, readers = self._readers_by_slot(lowered)
        self.only_products = lowered.channels.only_products
        self._is_weighted = np.zeros(self.tables.slot_count, np.int32)
        self._is_weighted[lowered.assembler.sums.weighted_terms.array()[:, 2]] = 1
        self._edges = edges.astype(np.int32)
        self._readers = readers.astype(np.int32)

    def new_bounds(self) -> Bounds:
        """Return the memory for one path's intervals and bounds."""
        tables = self.tables
        options = method_options(self.problem)
        edges = self._edges
        slot_count = tables.slot_count
        channel_count = tables.channel_count
        is_count = np.arange(slot_count) < tables.species_count
        is_count[tables.total_slots] = True
        return Bounds(
            box=self.new_box(),
            groups=new_groups(channel_count),
            sources=Source(
                slot_count, is_count=is_count, readers_start=edges[:-1], readers_stop=edges[1:]
            ),
            is_weighted=self._is_weighted,
            least_hub_readers=options.least_hub_readers,
            busy_until=np.zeros(slot_count, np.int64),
            least_wide_readers=options.least_wide_readers,
            wide_readers=np.zeros(slot_count, np.int32),
            readers=self._readers,
            queue=np.empty(slot_count, np.int64),
            lower=np.zeros(channel_count),
            misses=np.zeros(channel_count, np.int64),
            channel_marks=np.zeros(channel_count, np.int64),
            is_large=channel_count >= fetching.LEAST_CHANNELS,
            most_rebuilt=options.most_rebuilt,
            last_event=MAX_COUNT,
        )

    def _readers_by_slot(self, lowered: Lowered) -> Lists:
        """Return each slot's readers: its channels, and then the definitions that lead to some."""
        graph = lowered.graph
        read, channels = lowered.channels.reads(graph)
        inputs, definitions = graph.of_definitions
        targets = graph.defined[0][definitions]
        order = definition_ranks(self.problem, lowered.assembler)[targets].argsort(kind="stable")
        order = order[graph.upstream(read)[targets[order]]]
        readers = joined([channels, ~targets[order]])
        return Lists.of(joined([read, inputs[order]]), readers, graph.count)


class RejectionEngine(BoundingEngine):
    """A problem that is lowered for the rejection method."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(Lowered(problem, in_written_order=False, keeps_totals=True))

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return a stepper for a bank of this problem."""
        return _Stepper(self, bank)


class _Stepper(CompiledStepper):
    """Advances a bank by the rejection method, one path at a time."""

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
        return kernel.bind(self.launch, self._one_path(), self._bounds)
