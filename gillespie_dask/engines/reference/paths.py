"""The paths of a bank that are still running, one to a column, and expressions on them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.reference import callbacks, draws
from gillespie_dask.engines.reference.intervals import Interval, enclose
from gillespie_dask.expressions.evaluate import AS_IN_C, evaluate
from gillespie_dask.expressions.trees import TIME, ZERO, Expr, names_in
from gillespie_dask.model.network.network import Callback, reachable
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import FIRST_WINDOW
from gillespie_dask.problem.state.states import ON_PATH, Bank
from gillespie_dask.typedefs import Checkpoint, Floats, Ints, Words

Columns: TypeAlias = Ints | slice
ALL = slice(None)

# The fields of a state that `LiveState` copies from the bank, and its names for them.
_COPIED_FIELDS = ON_PATH | {"parameters": "parameters"}


@dataclass
class LiveState:
    """The states, and all else that differs between paths. The last axis is the path."""

    row: Ints  # in the bank and its results
    status: NDArray[np.int8]
    stream: Words
    draw_stream: Words
    temporaries: Floats  # the last value of each draw
    next_due: Floats  # of what is pending
    last_arrival: Floats  # of a delayed event
    arrivals_at_once: Ints
    clock: Floats
    lead: Floats  # how far rounding has put the clock ahead of the true time
    counts: Ints
    parameters: Floats  # those that vary or change
    event_count: Ints
    interval_start: Ints  # the event count at the last output time
    next_sample: Ints
    next_change: Ints  # in the timetable
    last_active: Floats  # nothing could fire after this, if nothing can now
    triggers: NDArray[np.bool_]
    window_start: Floats
    window_end: Floats
    window_width: Floats
    narrow_windows: Ints  # those in a row that were one float wide
    crossings: Ints  # changes of a watched value, and delayed events, since the last output time
    tiny_crossings: Ints  # those in a row that hardly moved the clock

    def keep(self, columns: Ints) -> None:
        """Keep only these columns of every field."""
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name).take(columns, axis=-1))


class Lookup(dict[str, Any]):
    """A mapping that fetches each value when it is first read."""

    def __init__(self, fetch: Callable[[str], Any]) -> None:
        self.fetch = fetch

    def __missing__(self, name: str) -> Any:
        self[name] = self.fetch(name)
        return self[name]


class Rules:
    """Expressions or callables, with the definitions that they need in the order to take them."""

    def __init__(self, problem: Problem, rules: Iterable[Expr | Callback]) -> None:
        self.rules = list(rules)
        direct = {name for rule in self.rules if isinstance(rule, Expr) for name in names_in(rule)}
        needed = reachable(direct, problem.definitions)
        self.definitions = [
            (name, formula) for name, formula in problem.definitions.items() if name in needed
        ]

    def enclose(self, box: Lookup, *, zero_wins: bool = False) -> list[Interval]:
        """Return bounds on each rule, given bounds on the names. A callable counts as zero."""
        for name, formula in self.definitions:
            box[name] = enclose(formula, box, zero_wins=zero_wins)
        exprs = (rule if isinstance(rule, Expr) else ZERO for rule in self.rules)
        return [enclose(expr, box, zero_wins=zero_wins) for expr in exprs]


class LivePaths:
    """A working copy of a bank's states, for one advance through the output `times`."""

    def __init__(self, problem: Problem, bank: Bank, times: Floats, checkpoint: Checkpoint) -> None:
        self.problem = problem
        self.bank = bank
        self.times = times
        self.checkpoint = checkpoint  # for the loops that go by the individual
        states = bank.states
        size = len(bank.states.clock)
        self.species = problem.species
        names = list(problem.parameters)
        # A parameter has one value for the whole bank, or else a place in `state.parameters`.
        self.shared = dict(zip(problem.parameters, bank.shared, strict=True))
        self.parameter_places = {
            names[number]: place for place, number in enumerate(bank.path_parameters)
        }
        self.variable_names = sorted(problem.variables, key=problem.variables.__getitem__)
        self.variable_places = [self.parameter_places[name] for name in self.variable_names]
        self._temporaries = {draw.target: place for place, draw in enumerate(problem.draws)}
        self.state = LiveState(
            row=np.arange(size),
            status=np.full(size, RUNNING, np.int8),
            **{
                attribute: getattr(states, name).T.copy()
                for name, attribute in _COPIED_FIELDS.items()
            },
            temporaries=np.zeros((len(problem.draws), size)),
            next_due=np.full(size, np.inf),
            last_arrival=np.full(size, -np.inf),
            arrivals_at_once=np.zeros(size, np.int64),
            lead=np.zeros(size),
            event_count=np.zeros(size, np.int64),
            interval_start=np.zeros(size, np.int64),
            next_sample=times.searchsorted(states.clock),
            triggers=states.triggers.T != 0,
            window_start=states.clock.copy(),
            window_end=states.clock.copy() if problem.thinned else np.full(size, np.inf),
            window_width=np.full(size, FIRST_WINDOW),
            narrow_windows=np.zeros(size, np.int64),
            crossings=np.zeros(size, np.int64),
            tiny_crossings=np.zeros(size, np.int64),
        )

    @cached_property
    def declared_species(self) -> list[str]:
        """The species that a callable is given, whole or continuous, in their written order."""
        network = self.problem.network
        return [
            element
            for name, section in network.families.sections.items()
            if section == "species" or name in network.continuous
            for element in network.axes.elements(name)
        ]

    def save(self, columns: Ints, clock: Floats) -> None:
        """Write the states of paths that end at these times back to the bank."""
        state = self.state
        states = self.bank.states
        rows = self.state.row[columns]
        for name, attribute in _COPIED_FIELDS.items():
            getattr(states, name)[rows] = getattr(state, attribute)[..., columns].T
        states.triggers[rows] = state.triggers[:, columns].T
        states.clock[rows] = clock
        states.last_active[rows] = np.minimum(states.last_active[rows], clock)

    def draw(self, columns: Columns) -> tuple[Any, Any]:
        """Return an exponential and then a uniform number from each path's own stream."""
        if self.bank.generator is not None:
            return self.bank.generator.standard_exponential(1), self.bank.generator.random(1)
        stream = self.state.stream[:, columns]
        exponential = draws.exponential(stream)
        uniform = draws.uniform(stream)
        if not isinstance(columns, slice):  # then `stream` is a copy
            self.state.stream[:, columns] = stream
        return exponential, uniform

    def values(self, columns: Columns, time: Floats) -> Lookup:
        """Return the value of every name in these paths, but for the definitions."""

        def fetch(name: str) -> Any:
            if name in self.species:
                return self.state.counts[self.species[name], columns].astype(np.float64)
            if name in self.parameter_places:
                return self.state.parameters[self.parameter_places[name], columns]
            if name in self._temporaries:
                return self.state.temporaries[self._temporaries[name], columns]
            return time if name == TIME.name else self.shared[name]

        return Lookup(fetch)

    def box(self, columns: Columns, start: Floats, end: Floats) -> Lookup:
        """Return an interval for every name: the present state, over a stretch of time."""
        values = self.values(columns, start)
        return Lookup(lambda name: (start, end) if name == TIME.name else (values[name],) * 2)

    def evaluate(
        self,
        rules: Rules,
        columns: Columns,
        time: Floats | None = None,
        names: Sequence[str] = (),
        given: Mapping[str, Floats] | None = None,
    ) -> Floats:
        """Return a row for each rule, at each path's clock unless a `time` is given.

        `names` are what messages call the rules that are callables. The `given` values, such as
        the counts of firings that observations read, stand in for any of the state's.
        """
        time = self.state.clock[columns] if time is None else time
        values = self.values(columns, time)
        values.update(given or {})
        for name, formula in rules.definitions:
            values[name] = evaluate(formula, values, AS_IN_C)
        result = np.empty((len(rules.rules), len(time)))
        for place, rule in enumerate(rules.rules):
            if isinstance(rule, Expr):
                result[place] = evaluate(rule, values, AS_IN_C)
            else:
                counts: Any = self.state.counts[:, columns]
                if self.problem.network.continuous:
                    counts = np.array([values[name] for name in self.declared_species])
                progress = int(self.state.event_count[columns][0])
                result[place] = callbacks.call(rule, names[place], counts, time, progress)
        return result

    def fail(
        self,
        kind: Kind,
        column: Any,
        index: Any = 0,
        value: Any = 0.0,
        arguments: Sequence[float] = (),
    ) -> NoReturn:
        """Raise a `Fault` with the row, the clock and the state of one path."""
        state = self.state
        raise Fault(
            kind,
            state.row[column],
            state.clock[column],
            state.counts[:, column],
            index,
            value,
            arguments,
            state.parameters[self.variable_places, column].tolist(),
        )


class Propensities(Rules):
    """The rates of the channels, as rules that can be evaluated or bounded."""

    def __init__(self, paths: LivePaths) -> None:
        channels = paths.problem.channels
        super().__init__(paths.problem, [channel.propensity for channel in channels])
        self._paths = paths
        self._names = [f"the propensity of reaction {channel.name}" for channel in channels]
        self._repairable = np.flatnonzero([channel.repaired is not None for channel in channels])
        self._repaired = Rules(
            paths.problem, [channel.repaired for channel in channels if channel.repaired]
        )

    def values(self, columns: Columns) -> Floats:
        """Return a row of rates for each channel.

        Where a rate is negative or NaN, the channel's repaired formula is used, if it has one.
        """
        rates = self._paths.evaluate(self, columns, names=self._names)
        is_valid = rates[self._repairable] >= 0
        if not is_valid.all():
            repaired = self._paths.evaluate(self._repaired, columns)
            rates[self._repairable] = np.where(is_valid, rates[self._repairable], repaired)
        return rates
