"""`Trajectory`: one right-continuous path."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gillespie_dask.arguments import as_numbers
from gillespie_dask.dates import DATE, Calendar, in_days
from gillespie_dask.errors import InputError, UnknownNameError, suggest
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.inputs.reuse import DRAWN_WITH, seed_mark
from gillespie_dask.problem.lineage import EARLIER_METHODS, NO_LINEAGE, Lineage, with_earlier
from gillespie_dask.problem.options import (
    AT_RESOLUTION,
    EXACT,
    HYBRID,
    MEAN_FIELD,
    STEPPING,
    Accuracy,
    Approximation,
)
from gillespie_dask.problem.results.outputs import Termination
from gillespie_dask.trajectories.path_values import PathValues
from gillespie_dask.typedefs import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

NO_CAUSE = -1
_PLOTTED_TIMES = 4000  # beside those of the rows, for the values that change between them


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    """One path with every change, as `gd.simulate` and `gd.replay` return it.

    It has a row for the initial state, a row for each change, and a closing row at the horizon. A
    path that was stopped early has no closing row, and is unknown after `end_time`.

    A delayed reaction counts as firing when it completes, so the row in which it uses up its
    reactants has no cause. Nor has a step of an approximate method, in which many reactions fire.

    The tables have a column for each recorded variable, parameter and definition, with its value
    after all the changes at that time. A continuous species counts as a variable, and a reaction
    that flows has no rows.

    Attributes:
        times: The time of each row.
        states: The counts, with a row for each time and a column for each species.
        species: The names of the recorded species.
        variables: The names of the recorded variables.
        reactions: The names of the reactions.
        event_count: How many reactions fired.
        termination: Why the path ended, as a `gd.Termination`.
        end_time: The time at which it ended.
        replicate: The ID of the replicate.
        method: The name of the method that simulated it.
        accuracy: The method's `dt` or `tolerance`, if it has one.

    Example:
        >>> model = gd.Model(
        ...     species={"A": 3}, parameters={"k": 1.0}, reactions={"decay": "A -> 0 @ k * A"}
        ... )
        >>> path = gd.simulate(model, t_end=100, seed=1, record=["A", "k"])
        >>> path.states[:, 0].tolist()
        [3, 2, 1, 0, 0]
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
    path_values: PathValues | None = None  # of all that is recorded, but the whole species
    variables: tuple[str, ...] = ()  # those that are recorded, with the continuous species
    continuous: tuple[str, ...] = ()  # the declared species that are taken as real numbers

    @cached_property
    def reaction_indices(self) -> Ints:
        """The index in `reactions` of each reaction that fired, in order."""
        return self.causes[self._reaction_rows]

    @cached_property
    def events(self) -> "pd.DataFrame":
        """A DataFrame with a row for each reaction that fired.

        It has the `number`, the `time`, with a calendar the `date`, the `waiting_time`, the
        `reaction`, and the state after it.
        """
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
        """Return the counts at any times, as a DataArray along `time` and `species`.

        Each count is the one after the last change at or before that time.

        Args:
            times: Times or dates. One that the path does not cover is refused.

        Example:
            >>> path.sample([0, 100]).sel(species="A").values.tolist()
            [3, 0]
        """
        import xarray as xr

        wanted = self._covered(times)
        values = self.states[self.times.searchsorted(wanted, side="right") - 1]
        coords: dict[str, Any] = {name: ("time", when) for name, when in self._when(wanted).items()}
        coords["species"] = np.array(self.species, object)
        attrs: dict[str, Any] = {"replicate": str(self.replicate)}
        if self.method in STEPPING:
            attrs["long_name"] = f"count, {AT_RESOLUTION}"
        if self.accuracy.given:
            attrs |= {"method": self.method, **self.accuracy.attributes}
        if earlier := self.lineage.earlier_text:
            attrs[EARLIER_METHODS] = earlier
        if self.seed is not None:
            attrs[DRAWN_WITH] = seed_mark(self.seed, self.generation, self.lineage.stream_start)
        return xr.DataArray(values, coords, ("time", "species"), "counts", attrs)

    def derived(self, times: ArrayLike | None = None) -> "xr.DataArray":
        """Return the recorded variables, parameters and definitions at any times, as a DataArray.

        This simulates the path again. Output times change no path, so the values are those that an
        ensemble would record.

        Args:
            times: Times or dates that the path covers; by default those of the rows.

        Example:
            >>> path.derived([0, 100]).sel(definition="k").values.tolist()
            [1.0, 1.0]
        """
        import xarray as xr

        if self.path_values is None:
            raise InputError(
                "no variable, parameter or definition is recorded; name them with record="
            )
        wanted = np.unique(self.times) if times is None else self._covered(times)
        coords: dict[str, Any] = {name: ("time", when) for name, when in self._when(wanted).items()}
        coords["definition"] = np.array(self.path_values.names, object)
        return xr.DataArray(self.path_values.at(wanted), coords, ("time", "definition"), "derived")

    def plot(self, species: Any = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw counts as steps and variables as curves, or else any of the recorded names.

        Beside counts, the curves of anything else have an axis of their own, on the right.

        Args:
            species: a recorded name, or several; by default all species and variables.
            ax: the matplotlib axes to draw on; by default those of a new figure.

        Example:
            >>> path.plot("A").get_ylabel()
            'count'
        """
        from gillespie_dask.trajectories.plots import Line, plot_path

        derived = self.path_values.names if self.path_values else ()
        if species is None:
            chosen = [*self.species, *self.variables] or list(derived)
        else:
            chosen = _elements(listed(species), (*self.species, *derived))
        times = self.times
        if self.end_time > times[-1]:  # stopped between two changes
            times = np.append(times, self.end_time)
        rows = np.arange(len(times)).clip(max=len(self.times) - 1)
        column_of = {name: column for column, name in enumerate(self.species)}
        lines = {
            name: Line(times, self.states[rows, column_of[name]], is_count=True, is_smooth=False)
            for name in chosen
            if name in column_of
        }
        if self.path_values and not all(name in lines for name in chosen):
            # With the moment before each row, a jump is upright.
            before_rows = np.nextafter(times[times > times[0]], -np.inf)
            evenly = np.linspace(times[0], times[-1], _PLOTTED_TIMES)
            times = np.unique(np.concatenate([times, before_rows, evenly]))
            is_smooth = self.method in (HYBRID, MEAN_FIELD)
            for name, values in zip(derived, self.path_values.at(times).T, strict=True):
                lines[name] = Line(times, values, array_of(name) in self.continuous, is_smooth)
        shown = {name: lines[name] for name in chosen}
        return plot_path(shown, ax, self.calendar, self._approximation)

    def plot_waiting_times(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the wait before each event by its number, coloured by reaction.

        Args:
            ax: the matplotlib axes to draw on; by default those of a new figure.

        Example:
            >>> path.plot_waiting_times().get_ylabel()
            'waiting time'
        """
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
        approximation = Approximation.of(self.method, self.accuracy)
        earlier = self.lineage.earlier_text
        method = approximation.text if approximation else self.method
        return with_earlier(method, earlier) if approximation or earlier else ""

    @cached_property
    def _reaction_rows(self) -> Ints:
        if self.method in STEPPING:
            raise InputError(
                f"method {self.method!r} fires many reactions at once, so the path has `changes` "
                f"but no single events; use an exact method for those"
            )
        return np.flatnonzero((self.causes != NO_CAUSE) & (self.causes < len(self.reactions)))

    @property
    def _last_time(self) -> float:
        return float(max(self.times[-1], self.end_time))

    def _covered(self, times: ArrayLike) -> Floats:
        """Return times or dates as a flat array of times, all of which the path must cover."""
        days = as_numbers(in_days(times, self.calendar), "times")
        wanted: Floats = np.atleast_1d(days).astype(np.float64)
        if wanted.ndim != 1:
            raise InputError(f"times must be a flat sequence, got shape {wanted.shape}")
        start, end = self.times[0], self._last_time
        outside = wanted[~((wanted >= start) & (wanted <= end))]
        if len(outside):
            raise InputError(
                f"the path covers the times from {start} to {end} ({self.termination}), "
                f"not {outside[0]}"
            )
        return wanted

    def _when(self, times: Floats) -> dict[str, Any]:
        return {"time": times} | ({DATE: self.calendar.dates(times)} if self.calendar else {})

    def _table(self, rows: Ints, **columns: Any) -> "pd.DataFrame":
        """Return a table of these columns, followed by all that is recorded in these rows."""
        import pandas as pd

        derived = self.path_values.names if self.path_values else ()
        recorded = (*self.species, *derived)
        # A name that is also that of a column gets underscores until it is free.
        taken = {*columns, *recorded}
        names: list[str] = []
        for name in recorded:
            while name in columns or (name != recorded[len(names)] and name in taken):
                name += "_"
            names.append(name)
        count = len(self.species)
        parts = [
            pd.DataFrame(columns, copy=False),
            pd.DataFrame(self.states.take(rows, axis=0), columns=names[:count], copy=False),
        ]
        if self.path_values:
            parts.append(pd.DataFrame(self.path_values.at(self.times[rows]), columns=names[count:]))
        return pd.concat(parts, axis=1)


def _elements(names: Iterable[str], recorded: Sequence[str]) -> list[str]:
    """Return the recorded elements that some names stand for, and refuse a name that has none."""
    elements = []
    for name in names:
        matches = [element for element in recorded if name in (element, array_of(element))]
        if not matches:
            raise UnknownNameError(f"unknown species {name!r}{suggest(name, recorded)}")
        elements += matches
    return elements
