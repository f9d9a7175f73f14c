"""Lays out the states that any of an ensemble's paths start in, and their timetable."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from gillespie_dask.arguments import Seed
from gillespie_dask.copying import copy_with
from gillespie_dask.distributions import sampling
from gillespie_dask.distributions.streams import fanned_out, first_streams
from gillespie_dask.expressions.trees import TIME, Initial, plain_numbers
from gillespie_dask.expressions.vectors import joined
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.options import STEPPING
from gillespie_dask.problem.prepare.clock import DUE, LAST_FIRED
from gillespie_dask.problem.prepare.flows import irregular_reactions
from gillespie_dask.problem.prepare.prepare import (
    Structure,
    changing_parameters,
    given_value,
    prepare,
)
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.problem.prepare.pruning import zeros_among
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.first_draws import DrawMany
from gillespie_dask.problem.start.overrides import Overrides, by_array
from gillespie_dask.problem.start.start_values import StartValues, Where
from gillespie_dask.problem.start.timetables import Timetables, check_covered, rows_within
from gillespie_dask.problem.state.continuation import Handover
from gillespie_dask.problem.state.pending import PendingReader, nothing_pending
from gillespie_dask.problem.state.pending_entries import CheckGrowth, Pending, allow_any
from gillespie_dask.problem.state.states import Bank, States, column_counts
from gillespie_dask.typedefs import REPLICATE, START_STATE, Ints, Words

Positions: TypeAlias = Sequence[Ints]  # of some paths, along each swept dim and the replicate

# Above this many reactions a model runs from tables, and dropping a channel recompiles nothing.
_ALWAYS_PRUNE_ABOVE = 200
_SURVEY_BYTES = 2**23


class Banks:
    """Makes banks: batches of an ensemble's paths, in the states that they start in.

    What is the same for all paths is worked out once, and the rest for each bank.
    """

    def __init__(self, spec: Spec, *, is_written_out: bool = False) -> None:
        """Prepare the problem. Whether it `is_written_out` by element changes no path."""
        overrides = Overrides(spec, is_written_out=is_written_out)
        self.spec = spec
        self._network = overrides.network
        self._inputs = overrides.inputs
        self._feeds = overrides.feeds
        self._negative_feeds = self._negative_among(overrides.inputs)
        horizon = float(spec.times[-1])
        check_covered(overrides.sources, spec.t_start, horizon, self._network.calendar)
        start = self._start = StartValues(spec, overrides)
        self.problem = problem = self._prepared(self._structure(overrides))
        start.add_hidden(problem)

        self._shared_counts = _row(problem.species, start.shared_counts, np.int64)
        self._shared = _row(problem.parameters, start.shared, np.float64)
        per_path = [
            name for name in problem.parameters if name in start.varied or name in problem.changing
        ]
        self._columns = Numbering.in_turn(per_path, problem.sizes)
        self._path_parameters = joined(
            [np.atleast_1d(problem.parameters[name]) for name in per_path]
        )
        # An event that may not fire at the start begins as if its condition already held.
        self._first_triggers = np.zeros(problem.event_count, np.int64)
        for event in problem.events.values():
            self._first_triggers[event.number] = not event.fires_at_start
        self._carried_events = self._network.families.locate(start.labels.events)
        self._pending = None
        if spec.start and start.labels.delayed:
            named = spec.start.handover.pending
            self._pending = PendingReader(problem, start.labels.delayed, named)
        rows = rows_within(problem, start.sources, spec.t_start, horizon)
        self._timetables = Timetables(
            problem, rows, start.shared, start.varied, spec.t_start, horizon
        )
        if self._timetables.repeats_vary:
            self._make_room_for_repeats()

    def with_values(self, spec: Spec) -> Self | None:
        """Return the banks of a spec that has other IDs, and other values along the replicates.

        Return None if those values change what has been worked out for all paths.
        """
        inputs = [item for item, _ in by_array(spec)]
        if self._timetables.repeats_vary or self._negative_among(inputs) != self._negative_feeds:
            return None
        return copy_with(self, spec=spec, _inputs=inputs)

    def _negative_among(self, inputs: Sequence[Input]) -> list[str]:
        """Return the names to which these inputs give a negative value on some path."""
        return [name for name, feed in self._feeds.items() if feed.is_ever_negative(inputs)]

    @property
    def bytes_per_path(self) -> int:
        """The memory that one path of a bank takes, with the work of laying it out."""
        state = sum(column_counts(self.problem, len(self._path_parameters)).values())
        state += self._pending.cells_per_path if self._pending else 0
        return 8 * (state + 2 * self._start.varied_count) + self._timetables.bytes_per_path

    def bank(
        self,
        positions: Positions,
        streams_of: Words | None = None,
        generator: np.random.Generator | None = None,
        draw_many: DrawMany = sampling.draw_many,
        particles: int | None = None,
        check_growth: CheckGrowth = allow_any,
        inputs_of: Ints | None = None,
    ) -> Bank:
        """Return the bank of the paths at these positions.

        `streams_of` are IDs whose streams take the place of the paths' own. With `particles`, each
        path becomes that many in a row, which have streams of their own. `check_growth` may refuse
        more memory for what is pending. `inputs_of` are the replicates whose inputs the rows take
        in place of their own.
        """
        spec = self.spec
        ids = spec.ids_at(positions[-1]) if streams_of is None else streams_of
        streams = first_streams(
            self._seed(positions), ids, spec.generation, spec.lineage.stream_start
        )
        draw_streams = self._draw_streams(positions, ids, generator)
        if spec.options.is_mean_field:
            draw_many = sampling.means
        if generator and spec.options.method in STEPPING:  # whose draws are keyed by the stream
            streams = first_streams(_seed_from(generator), ids, 0)
        ancestors = None
        if particles is not None:
            positions = [along.repeat(particles) for along in positions]
            streams = fanned_out(streams, particles)
            draw_streams = fanned_out(draw_streams, particles)
            if spec.start:
                ancestors = spec.start.places_of_particles(streams, particles)
        if inputs_of is not None:
            positions = [*positions[:-1], inputs_of]
        along, past = self._identify(positions, ancestors)
        rows = len(positions[-1])
        where = self._where(positions)
        values, counts = self._start.of(self._inputs, along, past, where, draw_streams, draw_many)
        pending = self._pending_in(past, rows, check_growth)
        clock = np.full(rows, values[TIME.name])
        timetable, next_change = self._timetables.of(values, clock, where)
        if due := self._timetables.due_at_start(values, clock, continued=past is not None):
            values = values | due
        parameters = {name: values[name] for name in self._columns if name in values}
        states = States(
            clock=clock,
            counts=_filled(self._shared_counts, self.problem.species, counts, rows),
            parameters=_filled(
                self._shared[self._path_parameters], self._columns, parameters, rows
            ),
            triggers=_filled(self._first_triggers, {}, {}, rows),
            next_change=next_change,
            last_active=clock.copy() if past is None else past["last_active"].copy(),
            streams=streams,
            draw_streams=draw_streams,
            pending_count=pending.counts,
            ancestor=np.zeros(rows, np.int64) if past is None else along[START_STATE].copy(),
        )
        if past is not None:
            self._carry_over_events(past, states)
        return Bank(
            states, self._shared, self._path_parameters, timetable, pending, spec.grid, generator
        )

    def _seed(self, positions: Positions) -> Seed:
        seed = self.spec.seed
        return seed[positions[-1]] if isinstance(seed, np.ndarray) else seed

    def _draw_streams(
        self, positions: Positions, ids: Words, generator: np.random.Generator | None
    ) -> Words:
        if not (self._start.drawn or self.problem.has_draw_stream):
            return np.zeros((len(ids), 0), np.uint64)
        generation = self.spec.generation
        if generator:
            return first_streams(_seed_from(generator), ids, generation, for_draws=True)
        stream_start = self.spec.lineage.stream_start
        return first_streams(self._seed(positions), ids, generation, stream_start, for_draws=True)

    def _pending_in(self, past: Handover | None, rows: int, check_growth: CheckGrowth) -> Pending:
        pending = nothing_pending(self.problem, rows)
        pending.check_growth = check_growth
        if past is not None and self._pending:
            self._pending.read(past.pending, pending)
        return pending

    def _where(self, positions: Positions) -> Where:
        """Return a function that names the path in a row of the bank, for a message."""

        def where(row: int) -> str:
            position = tuple(int(along[row]) for along in positions)
            return f" for {self.spec.describe(position)}"

        return where

    def _identify(
        self, positions: Positions, ancestors: Ints | None = None
    ) -> tuple[dict[str, Ints], Handover | None]:
        """Return the paths' places by dim, and the states that they continue from.

        `ancestors` are the places of those states, where these do not follow from the IDs.
        """
        spec = self.spec
        along = dict(zip([*spec.inputs.points, REPLICATE], positions, strict=True))
        if spec.start is None:
            return along, None
        if ancestors is None:
            ancestors = spec.start.places(positions[-1], spec.ids_at(positions[-1]))
        along[START_STATE] = ancestors
        return along, spec.start.at(along, ancestors)

    def _make_room_for_repeats(self) -> None:
        """Look at all paths, since the most repeats decide how many fit in a bank."""
        spec = self.spec
        start = self._start
        replicates_differ = (
            spec.start or start.drawn or any(REPLICATE in item.dims for item in spec.inputs.items)
        )
        sizes = spec.sizes if replicates_differ else (*spec.sizes[:-1], 1)
        paths = math.prod(sizes)
        draw_many = sampling.means if spec.options.is_mean_field else sampling.draw_many
        rows = max(1, _SURVEY_BYTES // self.bytes_per_path)
        for first in range(0, paths, rows):
            positions = np.unravel_index(np.arange(first, min(first + rows, paths)), sizes)
            along, past = self._identify(positions)
            where = self._where(positions)
            streams = self._draw_streams(positions, spec.ids_at(positions[-1]), None)
            values, _ = start.of(self._inputs, along, past, where, streams, draw_many)
            self._timetables.make_room(values, where)

    def _carry_over_events(self, past: Handover, states: States) -> None:
        """Keep the events that had fired by the end of the last run from firing anew."""
        parameters = states.parameters.T
        triggers = states.triggers.T
        for name, columns in self._carried_events:
            triggered = past["triggered"].T[columns]
            if hidden_name(DUE, name.name) in self._columns:
                for role, value in ((DUE, 0), (LAST_FIRED, past.time)):
                    places = self._columns.of(name._replace(name=hidden_name(role, name.name)))
                    parameters[places] = np.where(triggered == 1, value, parameters[places])
            else:
                numbers = self._network.numbering("events").of(name)
                triggers[numbers] = np.where(triggered >= 0, triggered == 1, triggers[numbers])

    def _prepared(self, structure: Structure) -> Problem:
        """Return the prepared problem, from the model's last few if it is among them.

        Preparing and lowering a large network takes as long as several of its replicates, which
        matters in a loop that only tries new values.
        """
        network = self._network
        key = (structure, self.spec.options)
        return network.remembered("prepared", key, lambda: prepare(network, *key))

    def _structure(self, overrides: Overrides) -> Structure:
        """Return all that preparing needs to know of the inputs."""
        network = self._network
        values = self._start.shared
        names = (*network.parameters, *map(given_value, overrides.overridden))
        parameters: dict[str, Any] = {name: overrides.sources[name] for name in names}
        changing, followers = changing_parameters(network, parameters)
        # In a small model only array elements may silence a reaction, so that setting a scalar
        # to zero does not change the generated code.
        is_large = network.numbering("reactions").count > _ALWAYS_PRUNE_ABOVE
        steady = [
            name
            for name in names
            if name in values and name not in changing and name not in followers
        ]
        silencing = {
            name: values[name] for name in steady if is_large or name in network.families.members
        }
        if self.spec.options.method == "tau":  # a leap's length goes by the silent reactions too
            silencing = {}
        negative = [
            name for name in (*names, TIME.name) if name in values and _has_negative(values[name])
        ]
        start_values = [name for name in names if isinstance(parameters[name], Initial)]
        refines_steps = self.spec.options.has_refined_steps
        irregular = irregular_reactions(self.spec.model.network) if refines_steps else {}
        return Structure(
            formulas=tuple(item for item in parameters.items() if plain_numbers(item[1]) is None),
            overridden=tuple(overrides.overridden),
            zeros=zeros_among(silencing),
            negative=frozenset(negative + self._negative_feeds),
            already_set=frozenset(self._start.carried_parameters).difference(start_values),
            irregular=tuple(irregular.items()),
        )


def _has_negative(values: Any) -> bool:
    """Return True if a value is below zero. Most are single, and so need no slow reduction."""
    return bool(values.item() < 0 if values.size == 1 else (values < 0).any())


def _seed_from(generator: np.random.Generator) -> Words:
    return generator.integers(2**64, size=(1, 4), dtype=np.uint64)


def _row(numbering: Numbering, values: Mapping[str, Any], dtype: type) -> Any:
    """Return one row with each of the values at its numbers, and 0 elsewhere."""
    known = {name: value for name, value in values.items() if name in numbering}
    return _filled(np.zeros(numbering.count, dtype), numbering, known, 1)[0]


def _filled(shared: Any, columns: Mapping[str, Any], per_path: Mapping[str, Any], rows: int) -> Any:
    """Return a row of `shared` for each path, with the values `per_path` in their columns."""
    table = shared[None].repeat(rows, axis=0)
    for name, values in per_path.items():
        table.T[columns[name]] = values
    return table
