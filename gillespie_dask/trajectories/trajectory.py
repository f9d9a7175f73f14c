"""`Trajectory`: one right-continuous path."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gillespie_dask.arguments import as_numbers
from gillespie_dask.dates import DATE, Calendar, in_days
from gillespie_dask.errors import InputError
from gillespie_dask.problem.inputs.reuse import DRAWN_WITH, seed_mark
from gillespie_dask.problem.lineage import EARLIER_METHODS, NO_LINEAGE, Lineage, with_earlier
from gillespie_dask.problem.options import AT_RESOLUTION, EXACT, Accuracy, method_text
from gillespie_dask.problem.results.outputs import Termination
from gillespie_dask.runs.netcdf import savable
from gillespie_dask.typedefs import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

NO_CAUSE = -1


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    """A row for the initial state, one for each change, and a closing row at the horizon.

    A path that was stopped or truncated has no closing row, and is unknown after `end_time`.
    A delayed reaction fires when it completes. The row in which it uses things up has no cause.
    Nor has a step or a leap of an approximate method, in which many reactions fire.
    """

    times: Floats  # (row,)
    states: Ints  # (row, species)
    causes: Ints  # (row,), counting through `reactions` and then `event_names`; else -1
    species: tuple[str, ...]
    reactions: tuple[str, ...]
    event_names: tuple[str, ...]
    termination: Termination
    end_time: float
    replicate: int
    seed: np.random.SeedSequence | None  # the root, if the path has one
    event_count: int  # of reactions
    generation: int = 0  # how many runs led to its start
    calendar: Calendar | None = None
    method: str = "direct"
    accuracy: Accuracy = EXACT
    lineage: Lineage = NO_LINEAGE

    @cached_property
    def reaction_indices(self) -> Ints:
        """Which reaction each event was."""
        return self.causes[self._reaction_rows]

    @cached_property
    def events(self) -> "pd.DataFrame":
        """A row for each reaction that fired, with the state after it."""
        import pandas as pd

        times = self.times[self._reaction_rows]
        return self._table(
            self._reaction_rows,
            number=np.arange(1, len(times) + 1),
            **self._when(times),
            waiting_time=np.diff(times, prepend=self.times[0]),
            reaction=pd.Categorical.from_codes(self.reaction_indices, self.reactions),
        )

    @cached_property
    def model_events(self) -> "pd.DataFrame":
        """A row for each time that one of the model's `events` fired, with the state after it."""
        import pandas as pd

        rows = np.flatnonzero(self.causes >= len(self.reactions))
        names = pd.Categorical.from_codes(self.causes[rows] - len(self.reactions), self.event_names)
        return self._table(rows, **self._when(self.times[rows]), event=names)

    @cached_property
    def changes(self) -> "pd.DataFrame":
        """`times` and `states` as a table. An approximate method has a row for each step."""
        return self._table(np.arange(len(self.times)), **self._when(self.times))

    def sample(self, times: ArrayLike) -> "xr.DataArray":
        """The state after the last change at or before each time."""
        import xarray as xr

        days = as_numbers(in_days(times, self.calendar), "times")
        wanted = np.atleast_1d(days).astype(np.float64)
        if wanted.ndim != 1:
            raise InputError(f"times must be a flat sequence, got shape {wanted.shape}")
        start, end = self.times[0], max(self.times[-1], self.end_time)
        outside = wanted[~((wanted >= start) & (wanted <= end))]
        if len(outside):
            raise InputError(
                f"the path covers the times from {start} to {end} ({self.termination}), "
                f"not {outside[0]}"
            )
        values = self.states[self.times.searchsorted(wanted, side="right") - 1]
        coords: dict[str, Any] = {name: ("time", own) for name, own in self._when(wanted).items()}
        coords["species"] = np.array(self.species, object)
        attrs: dict[str, Any] = {"replicate": str(self.replicate)}
        if given := self.accuracy.given:
            attrs |= {"long_name": f"count, {AT_RESOLUTION}", "method": self.method, **given}
        if earlier := self.lineage.earlier_text:
            attrs[EARLIER_METHODS] = earlier
        if self.seed is not None:
            attrs[DRAWN_WITH] = seed_mark(self.seed, self.generation, self.lineage.stream_start)
        return savable(xr.DataArray(values, coords, ("time", "species"), "counts", attrs))

    def plot(self, species: Any = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the counts of some or all species as steps."""
        from gillespie_dask.trajectories.plots import plot_steps

        return plot_steps(
            self.times,
            self.states,
            self.species,
            self.end_time,
            species,
            ax,
            self.calendar,
            self._approximation,
        )

    def plot_waiting_times(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the wait before each event by its number, coloured by reaction."""
        from gillespie_dask.trajectories.plots import plot_waits

        return plot_waits(self.events, ax)

    def __repr__(self) -> str:
        method = f", by {self._approximation}" if self._approximation else ""
        return (
            f"<Trajectory of replicate {self.replicate}: {self.event_count:,} events, "
            f"{self.termination} at time {self.end_time:g}{method}>"
        )

    @property
    def _approximation(self) -> str:
        """Name the method, unless the path and all that led to its start are exact."""
        given = self.accuracy.given
        earlier = self.lineage.earlier_text
        method = method_text({"method": self.method} | given)
        return with_earlier(method, earlier) if given or earlier else ""

    @cached_property
    def _reaction_rows(self) -> Ints:
        if self.accuracy.given:
            raise InputError(
                f"method {self.method!r} fires many reactions at once, so the path has `changes` "
                f"but no single events; use an exact method for those"
            )
        return np.flatnonzero((self.causes != NO_CAUSE) & (self.causes < len(self.reactions)))

    def _when(self, times: Floats) -> dict[str, Any]:
        return {"time": times} | ({DATE: self.calendar.dates(times)} if self.calendar else {})

    def _table(self, rows: Ints, **columns: Any) -> "pd.DataFrame":
        import pandas as pd

        # A species that is named like a column gets underscores until its name is free.
        taken = {*columns, *self.species}
        names: list[str] = []
        for name in self.species:
            while name in columns or (name != self.species[len(names)] and name in taken):
                name += "_"
            names.append(name)
        states = pd.DataFrame(self.states[rows], columns=names, copy=False)
        return pd.concat([pd.DataFrame(columns), states], axis=1)
