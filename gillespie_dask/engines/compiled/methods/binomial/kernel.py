"""Binomial steps, as in pomp and odin. `reference/binomial/engine.py` is the definition."""

from gillespie_dask.engines.compiled.methods.binomial.by_path.paths import step_paths
from gillespie_dask.engines.compiled.methods.binomial.marching.marches import take_marches
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.jit.units import export
from gillespie_dask.problem.failures.faults import Kind


@export
def binomial_kernel(launch: Launch, steps: StepTables, crowd: Crowd) -> int:
    """Run every path, in marches while they can. Return 1 if a pause has left work undone."""
    march = crowd.march
    if steps.allows_marches and not march.is_given_up:
        take_marches(launch, steps, crowd)
        if not march.is_given_up:
            return launch.next_row < launch.size
    if not crowd.has_paths:
        launch.fault_kind = Kind.NOT_LOADED
        return 0
    is_unfinished = step_paths(launch, steps, crowd)
    if not (is_unfinished or launch.fault_kind):
        march.is_given_up = 0  # the next launch may fare better
    return is_unfinished
