"""All that defines an ensemble, checked: a pure function from it gives every path."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from gillespie_dask.arguments import Ids, Seed
from gillespie_dask.copying import copy_with
from gillespie_dask.expressions.trees import Initial
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.inputs import Input, Inputs
from gillespie_dask.problem.lineage import Lineage
from gillespie_dask.problem.options import Options
from gillespie_dask.problem.state.continuation import Labels, Start
from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.problem.state.pending import pending_names
from gillespie_dask.typedefs import Floats, Ints, Words


@dataclass(frozen=True, eq=False)
class Spec:
    """The model, options, times, replicates, seed and inputs of an ensemble."""

    model: Model
    options: Options
    times: Floats
    t_start: float  # with a start, the earliest of its times
    ids: Ids
    seed: Seed
    inputs: Inputs
    stop_when: str | None  # as it was written
    start: Start | None
    lineage: Lineage
    # Whether each report covers the interval that the model and the spacing of the times call for.
    # If not, as in stores of 0.2.0, every report counts the firings since the previous time.
    follows_model_intervals: bool = True
    keeps_absorption: bool = True  # of its stopped paths; stores of 0.2.0 do not
    given_grid: StepGrid | None = None  # the grid of the same paths with other output times
    # The engine that has computed these paths, if the other would agree only to the tolerance.
    engine: str | None = None

    @property
    def has_absorbed_at(self) -> bool:
        """True if the results have the variable `absorbed_at`."""
        return self.stop_when is not None and self.keeps_absorption

    @property
    def sizes(self) -> tuple[int, ...]:
        """The length of each swept dim, and then the number of replicates."""
        return (*map(len, self.inputs.points.values()), len(self.ids))

    @property
    def paths(self) -> int:
        """The number of paths, over all sweep points."""
        return math.prod(self.sizes)

    @property
    def generation(self) -> int:
        """The number of earlier runs that led to the start."""
        return self.start.generation if self.start else 0

    @cached_property
    def grid(self) -> StepGrid | None:
        """The grid of binomial steps, or None for another method.

        An ensemble's states may differ in time, so after them the first output time places the
        grid.
        """
        if self.given_grid is not None:
            return self.given_grid
        dt = self.options.accuracy.dt
        origin = self.times[0] if self.start and not self.start.for_particles else self.t_start
        return None if dt is None else StepGrid.through(float(origin), dt)

    @property
    def may_miss_samples(self) -> bool:
        """True if a path may start after an output time, or end before one."""
        starts_late = self.start is not None and self.start.handover.time.max() > self.times[0]
        stops = self.options.stop is not None or self.options.limits.max_events is not None
        return bool(starts_late or stops)

    @cached_property
    def state_labels(self) -> Labels:
        """The names that the state at the end of a path holds, beside the inputs."""
        work = partial(self._state_labels, *self.label_key)
        return self.model.network.remembered("state labels", self.label_key, work)

    @cached_property
    def label_key(self) -> tuple[set[str], tuple[str, ...], bool]:
        """All that `state_labels` depend on beside the model, which is cheap to compare."""
        given = {item.name for item in self.inputs.items}
        carried = self.start.labels.parameters if self.start else ()
        return given, carried, self.options.in_steps

    def _state_labels(self, given: set[str], carried: tuple[str, ...], in_steps: bool) -> Labels:
        network = self.model.network
        families = network.families
        kept = set(carried)
        for name, source in network.parameters.items():
            if name in network.assigned:
                kept.update(families.spell(name))
            elif isinstance(source, Initial) and families.members.get(name, [name])[0] not in given:
                kept.update(element for element in families.spell(name) if element not in given)
        names = list(kept)
        order = families.numbers(names, network.numbering("parameters")).argsort()
        species = families.flat_names("species")
        events = families.flat_names("events")
        delayed = pending_names(network, in_cohorts=in_steps)
        return Labels(species, tuple(names[place] for place in order), events, delayed)

    def with_values(self, ids: Ids, given: Iterable[Input]) -> Self:
        """Return this ensemble with other IDs, and with new values for some of its inputs.

        Each must have the dims and steps of the input that it replaces, so what is cached holds.
        """
        by_name = {item.name: item for item in given}
        items = tuple([by_name.get(item.name, item) for item in self.inputs.items])
        return copy_with(self, ids=ids, inputs=Inputs(self.inputs.points, items))

    def ids_at(self, places: Ints) -> Words:
        """Return the IDs of the replicates at these places."""
        if isinstance(self.ids, range):
            return places.astype(np.uint64) + np.uint64(self.ids.start)
        return self.ids[places]

    def describe(self, position: tuple[int, ...]) -> str:
        """Name the path at a position along the swept dims and the replicates."""
        points = zip(self.inputs.points.items(), position, strict=False)
        at = ", ".join(f"{dim}={labels[place]}" for (dim, labels), place in points)
        is_alone = self.options.reports_means and len(self.ids) == 1
        path = "the mean field" if is_alone else f"replicate {self.ids[position[-1]]}"
        return f"{path} ({at})" if at else path
