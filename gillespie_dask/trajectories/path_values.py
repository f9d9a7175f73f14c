"""The variables, parameters and definitions along a path, which change between its events too."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from gillespie_dask.model.network.start import MAX_COUNT
from gillespie_dask.problem.options import Recorded
from gillespie_dask.runs.ensemble.simulation import Simulation, empty_arrays
from gillespie_dask.typedefs import Floats


class PathValues:
    """Computes the path again with the times that are asked for as its output times."""

    def __init__(
        self,
        simulation: Simulation,
        position: tuple[int, ...],
        names: tuple[str, ...],
        first_time: float,
        generator: np.random.Generator | None,
    ) -> None:
        """Keep what defines the path. A `generator` must be in the state that it began with."""
        self.names = names
        self._spec = simulation.spec
        self._engine = simulation.engine_name
        self._position = position
        self._first_time = first_time
        self._generator = generator

    def at(self, times: Floats) -> Floats:
        """Return a table of times by names, with the values after all that happens at each time."""
        spec = self._spec
        if grid := spec.grid:  # an output time within a step would cut it, and so change the path
            halts = np.union1d(self._first_time, spec.times)
            last_halt = halts[halts.searchsorted(times, side="right") - 1]
            times = np.maximum(grid.time_at(np.floor(grid.position(times))), last_halt)
        # The run's own times stay, since they may cut steps.
        outputs = np.union1d(times, spec.times)
        limits = spec.options.limits._replace(max_interval_events=MAX_COUNT)
        options = spec.options._replace(
            recorded=Recorded((), (), self.names, (), ()), limits=limits
        )
        sampling = replace(spec, options=options, times=outputs, given_grid=grid)
        out = empty_arrays(sampling, 1, with_states=False)
        positions = [np.array([place]) for place in self._position]
        generator = deepcopy(self._generator)
        Simulation(sampling, self._engine).compute(positions, out, generator=generator)
        values: Floats = out["derived"][0, outputs.searchsorted(times)]
        return values
