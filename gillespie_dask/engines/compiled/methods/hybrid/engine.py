"""The engine of the methods that integrate: their tables, and the memory for one path."""

import threading
from functools import cached_property
from types import ModuleType

import numpy as np

from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.hybrid import watching
from gillespie_dask.engines.compiled.methods.hybrid.integrator import implicit
from gillespie_dask.engines.compiled.methods.hybrid.kernel import hybrid_kernel
from gillespie_dask.engines.compiled.methods.hybrid.lowering.generated import (
    MOST_LINES,
    rates_source,
    solve_source,
)
from gillespie_dask.engines.compiled.methods.hybrid.lowering.jacobian import (
    jacobian_tables,
    with_memory,
)
from gillespie_dask.engines.compiled.methods.hybrid.lowering.system import LoweredSystem
from gillespie_dask.engines.compiled.methods.hybrid.structures import (
    MOST_ORDER,
    STAGES,
    Jacobian,
    Solver,
)
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import Call, load, load_generated
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint

# So many steps from tables take about as long as compiling the code that then takes over.
STEPS_BEFORE_COMPILING = 500_000
_BY_COMPONENT = (
    "before", "state", "trial", "errors", "floors", "largest", "least", "correction",
    "last_correction", "weights", "credited",
)  # fmt: skip
_BY_SUSPECT = ("suspect_values", "suspect_sizes", "end_values")


class HybridEngine(CompiledEngine):
    """A problem that is lowered for the hybrid method, or for the mean field."""

    def __init__(self, problem: Problem) -> None:
        equations = LoweredSystem(problem)
        lowered = Lowered(problem, in_written_order=False, keeps_totals=False, add=equations.write)
        super().__init__(lowered)
        equations.finish(lowered.graph, self.tables.variable_slots)
        self.system = equations.system
        self._levels = equations.levels
        self._jacobian: Jacobian | None = None  # its tables, once a path has proved stiff
        self._lock = threading.Lock()
        is_small = sum(map(len, self._levels)) <= MOST_LINES
        self._lowered = lowered if is_small else None
        self.system.steps_taken = np.zeros(1, np.int64)
        self.system.steps_before_compiling = STEPS_BEFORE_COMPILING if is_small else NONE

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return a stepper for a bank of this problem."""
        return _Stepper(self, bank)

    def new_solver(self) -> Solver:
        """Return the integrator's memory for one path, with no Jacobian yet."""
        system = self.system
        size = system.size
        return Solver(
            system=system,
            **{name: np.zeros(size) for name in _BY_COMPONENT},
            **{name: np.zeros(system.suspect_count) for name in _BY_SUSPECT},
            rates=np.zeros(STAGES * size),
            curve=np.zeros((MOST_ORDER + 1) * size),
            predicted=np.zeros((MOST_ORDER + 1) * size),
            undone=np.zeros(system.flow_count),
            chosen=np.zeros(system.watched_count, np.int64),
            held=np.zeros(system.threshold_count),
        )

    def new_jacobian(self) -> Jacobian:
        """Return the Jacobian for one path. The first call makes its tables, and loads its code."""
        with self._lock:
            if self._jacobian is None:
                load(implicit.begin_implicit_steps)  # type: ignore[arg-type]
                self._jacobian = jacobian_tables(self.tables, self.system, self._levels)
                if self._lowered:  # there is more to generate now
                    self.system.steps_before_compiling = STEPS_BEFORE_COMPILING
        return with_memory(self._jacobian)

    def generate(self) -> None:
        """Compile the generated code, if the problem has taken enough steps to pay for that."""
        system = self.system
        with self._lock:
            if not (self._lowered and 0 <= system.steps_before_compiling < system.steps_taken[0]):
                return
            system.steps_before_compiling = NONE  # other threads go on from tables meanwhile
            system.steps_taken[0] = 0
            jacobian = self._jacobian
        system.generated_rates = load_generated(rates_source(self._lowered, system)).address
        if jacobian and len(jacobian.columns) <= MOST_LINES:
            system.generated_solve = load_generated(solve_source(jacobian)).address


class _Stepper(CompiledStepper):
    """Advances a bank one path at a time."""

    _engine: HybridEngine

    @cached_property
    def _solver(self) -> Solver:
        return self._engine.new_solver()

    @cached_property
    def _jacobian(self) -> Jacobian:
        return self._engine.new_jacobian()

    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        system = self._engine.system
        without = without | {implicit}
        if not (system.threshold_count or system.suspect_count or system.peak_count):
            without.add(watching)
        kernel = self._engine.fixed_kernel(hybrid_kernel, without, checkpoint)
        return kernel.bind(self.launch, self._one_path(), self._solver)

    def mend(self, out: Results) -> bool:
        """Also give the integrator the Jacobian or the generated code that it has stopped for."""
        if self.launch.fault_kind != Kind.NOT_LOADED:
            return super().mend(out)
        if self._solver.wants_jacobian:
            self._solver.jacobian = self._jacobian
            self._solver.has_jacobian = 1
        self._engine.generate()
        self.launch.fault_kind = 0
        return True
