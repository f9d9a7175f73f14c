"""Binomial steps on a whole bank at once, as in pomp and odin.

This is the Euler-multinomial scheme of Bretó et al. (Ann. Appl. Stat. 3:319, 2009). Every draw is
keyed by its path, its step and its reaction, so none can shift another.

A *position* is a time counted in steps of the grid. A species' *exposure* is the total hazard of
one of its individuals times the length of the step. A *cohort* is a number of individuals whose
delays or stays end at the same step.
"""

from typing import Any, cast

import numpy as np

from gillespie_dask.distributions.samplers import quantiles
from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.engines.reference.binomial.flows import Flows
from gillespie_dask.engines.reference.binomial.stages import StagedCohorts, Uniforms
from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.engine import Loop, ReferenceEngine
from gillespie_dask.engines.reference.paths import ALL, LivePaths
from gillespie_dask.problem import rules
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.prepare.steps import NOTHING, draw_keys, most_firings, sources
from gillespie_dask.problem.results.outputs import A_STEP, HORIZON, Log, Results
from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.typedefs import Floats, Ints, Words

_binomial = np.vectorize(quantiles.binomial_quantile, [float])
_poisson = np.vectorize(quantiles.poisson_quantile, [float])
_leaving_chance = np.vectorize(quantiles.leaving_chance, [float])


class BinomialEngine(ReferenceEngine):
    """The binomial method in NumPy."""

    def new_loop(self, paths: LivePaths, out: Results, log: Log | None) -> "_BinomialLoop":
        """Return the loop that takes binomial steps, for one advance of these paths."""
        grid = cast(StepGrid, paths.bank.grid)
        return _BinomialLoop(paths, out, log, StagedCohorts(paths, Chance(paths), grid))


class _BinomialLoop(Loop):
    """The main loop of the binomial method. A breakpoint or an output time cuts a step short."""

    queues: StagedCohorts

    def __init__(
        self, paths: LivePaths, out: Results, log: Log | None, queues: StagedCohorts
    ) -> None:
        super().__init__(paths, out, log, queues)
        problem = self.problem
        self.grid = cast(StepGrid, paths.bank.grid)
        self.names = list(problem.species)
        self.sources = sources(problem)
        self.keys = draw_keys(problem)
        self.most_firings = most_firings(problem)
        self.flows = Flows(paths)
        # By row of the bank: where the pieces of its latest step are counted from, and how many.
        self._anchors = np.full(len(self.state.row), np.nan)
        self._pieces = np.zeros(len(self.state.row), np.uint64)

    def start(self) -> None:
        """Refuse counts that are too large for steps, and start as the direct method does."""
        self._check_counts(np.arange(len(self.state.clock)))
        super().start()

    def iterate(self) -> None:
        """Take every replicate through its next step, or end those that are at the horizon."""
        state = self.state
        grid = self.grid
        due = np.flatnonzero(state.next_due <= state.clock)
        if len(due):
            self.firing.complete(due)
            return
        self.recorder.sample_before(np.nextafter(state.clock, np.inf))
        is_active = (self._running_sums(ALL)[-1] > 0) | self.queues.are_waiting()
        is_over = state.clock >= self.horizon
        if is_over.any():
            ending = np.flatnonzero(is_over & (is_active | (state.next_due < np.inf)))
            state.last_active[ending] = self.horizon
            self.recorder.finish(ending, HORIZON, self.horizon, self.horizon)
            self._end(np.setdiff1d(np.flatnonzero(is_over), ending), np.zeros(len(is_over)))
            return

        # Find where the step ends. A path in which nothing can fire may pass over grid points.
        start_position = grid.position(state.clock)
        next_output = self.recorder.upcoming[state.next_sample]
        next_cut = np.minimum(np.minimum(self.lookahead.next_change(), state.next_due), next_output)
        next_grid_time = grid.time_at(np.floor(start_position) + 1)
        end = np.where(
            is_active | self.problem.thinned, np.minimum(next_cut, next_grid_time), next_cut
        )
        crossing = self.lookahead.first_crossing(end) if self.problem.watched else np.inf
        end = np.minimum(end, crossing)
        end_position = grid.position(end)
        if not self.options.in_plain_steps:
            rounding = rules.SLIVER * (np.abs(end) * grid.per_unit + np.abs(end_position))
            end_position = np.where(
                (end < next_grid_time) & (end_position - start_position <= rounding),
                start_position,
                end_position,
            )
        moved = np.nextafter(end, -np.inf) - state.clock
        is_tiny = moved <= rules.TINY_STEP * (np.abs(end) + rules.TINY_STEP)
        np.copyto(state.last_active, end, where=is_active | (state.next_due < np.inf))

        stepping = np.flatnonzero(is_active & (end_position > start_position))
        if len(stepping):
            self._step(stepping, start_position[stepping], end_position[stepping], end[stepping])
        state.clock = end
        everyone = np.arange(len(end))
        crossed = np.flatnonzero(crossing <= end)
        if len(crossed):
            self.lookahead.count_crossings(crossed, is_tiny[crossed])
        self._pass_breakpoint(everyone, A_BREAKPOINT)
        self.firing.truncate(everyone)

    def _step(
        self, columns: Ints, start_position: Floats, end_position: Floats, end: Floats
    ) -> None:
        """Take one step between two positions, which brings the clock to `end`.

        All that fires sees the state at the start. New stays see the state at the end.
        """
        state = self.state
        problem = self.problem
        stream = state.stream[:, columns]
        saved_draw_stream = state.draw_stream[:, columns]
        self._columns = columns
        self._end_positions = end_position
        self._step_keys = self._step_words(columns, start_position) + stream[3]
        self._changes = np.zeros((len(self.names), len(columns)), np.int64)
        rates = self.propensities.values(columns)
        length = (end_position - start_position) * self.grid.dt
        if self.flows.births or self.flows.departures:
            flow_firings, exposures = self.flows.draw(columns, rates, length, self._uniforms)
        for cause in np.flatnonzero(self.sources == NOTHING).tolist():
            if cause in self.flows.births:
                self._fire(cause, flow_firings[cause], rules.FIRING_KEY)
            else:
                means = np.minimum(rates[cause] * length, 2.0 * rules.MOST_IN_STEPS)
                self._fire(cause, _poisson(means, self._firing_uniforms(cause)), rules.FIRING_KEY)
        for species in np.unique(self.sources[self.sources != NOTHING]):
            causes = np.flatnonzero(self.sources == species)
            if species in self.flows.departures:
                self._leave(species, causes, flow_firings[causes], exposures[species])
            else:
                self._leave(species, causes, *self._draw_hazards(species, causes, rates, length))
        for cause in range(problem.channel_count, problem.first_event):
            self._fire(cause, self._take_due(cause), rules.COMPLETION_KEY)
        state.counts[:, columns] += self._changes
        state.clock[columns] = end
        self._check_counts(columns)
        self.recorder.note(A_STEP)
        for species in np.flatnonzero(self._changes[:, 0]).tolist():
            self.recorder.note(A_STEP, species, self._changes[species, 0])
        for name in self.queues.stays:
            key = 4 * problem.species[name] + rules.ENTERING_KEY
            self._key_draws(key)
            for place, column in enumerate(columns):
                self.queues.enter_stages(column, name, self._stage_uniforms(key, place))
            self.queues.match_stays([name], columns)
        state.draw_stream[:, columns] = saved_draw_stream

    def _take_due(self, cause: int) -> Ints:
        """Return how many in each stepping path end their waits by one cause in this step."""
        due = np.zeros(len(self._columns), np.int64)
        for place, column in enumerate(self._columns):
            position = self._end_positions[place]
            due[place] = self.queues.take_due(column, cause, position)
            if position == np.floor(position):
                uniforms = self._stage_uniforms(self.keys[cause] + rules.COMPLETION_KEY, place)
                due[place] += self.queues.step_stages(column, cause, uniforms)
        return due

    def _stage_uniforms(self, key: int, place: int) -> Uniforms:
        """Return the uniforms for the stages of one stepping path, which go with a key."""
        return lambda stage: float(self._uniforms(key + stage * rules.STAGE_KEY, [place])[0])

    def _step_words(self, columns: Ints, positions: Floats) -> Words:
        """Key a step by its position, and a later piece of a cut step by its number.

        The time of a cut would not do, since another machine may round it otherwise. Pieces are
        counted from the last grid point, or from the state's own time if that is later.
        """
        rows = self.state.row[columns]
        anchors = positions
        if not self.options.in_plain_steps:
            first_positions = self.grid.position(self.paths.bank.states.clock[rows])
            anchors = np.maximum(np.floor(positions), first_positions)
        words = mixed(self.state.stream[0, columns] ^ anchors.view(np.uint64))
        is_later = positions != anchors
        self._pieces[rows[anchors != self._anchors[rows]]] = 0
        self._pieces[rows[is_later]] += np.uint64(1)
        self._anchors[rows] = anchors
        keyed: Words = np.where(is_later, mixed(words + self._pieces[rows]), words)
        return keyed

    def _draw_hazards(
        self, species: int, causes: Ints, rates: Floats, length: Floats
    ) -> tuple[Floats, Floats]:
        """Return the firings of each cause, and the total hazard times the step's length.

        They are one multinomial draw, made as a binomial one for each from those who are left.
        """
        present = self.state.counts[species, self._columns].astype(np.float64)
        remaining = present
        total = rates[causes].cumsum(axis=0)[-1]
        unclaimed = 1.0
        can_leave = (total > 0) & (present > 0)
        exposure = np.where(can_leave, total * length / present, 0)
        scale = np.where(can_leave, _leaving_chance(exposure) / total, 0)
        fired = np.empty((len(causes), len(present)))
        for place, cause in enumerate(causes.tolist()):
            chance = rates[cause] * scale
            share = np.where(chance == 0, 0, np.where(chance < unclaimed, chance / unclaimed, 1))
            fired[place] = _binomial(remaining, share, self._firing_uniforms(cause))
            remaining = remaining - fired[place]
            unclaimed = unclaimed - chance
        return fired, exposure

    def _leave(self, species: int, causes: Ints, fired: Floats, exposure: Floats) -> None:
        """Fire the causes that use up a species, and end the stays of those who leave it."""
        for cause, firings in zip(causes.tolist(), fired, strict=True):
            self._fire(cause, firings, rules.FIRING_KEY)
        gone = fired.sum(axis=0)
        departures = self.paths.bank.departures
        if departures is not None:
            rows = self.state.row[self._columns]
            hasty = np.flatnonzero((exposure > rules.HASTY_EXPOSURE) & (gone > 0))
            departures[rows, species, rules.LEFT] += gone
            departures[rows[hasty], species, rules.LEFT_IN_HASTE] += gone[hasty]
            departures[rows[hasty], species, rules.SUM_OF_EXPOSURES] += (gone * exposure)[hasty]
        stays = self.queues.stays.get(self.names[species])
        if stays:
            self._key_draws(4 * species + rules.LEAVING_KEY)
            for column, count in zip(self._columns, gone, strict=True):
                self.queues.drop_stays(column, stays, int(count))

    def _fire(self, cause: int, fired: Any, role: int) -> None:
        """Add the firings of one cause to the step's changes, and begin any delays.

        `role` is the part of the key that tells the draws of firings from those of completions.
        """
        channel = self.problem.reactions[cause]
        columns = self._columns
        if fired.max() > self.most_firings:
            self.paths.fail(Kind.TOO_MANY, columns[fired.argmax()])
        fired = fired.astype(np.int64)
        if channel.has_extras:
            self._key_draws(self.keys[cause] + role)
        for name, change in channel.changes.items():
            self._changes[self.problem.species[name.name]] += change * fired
        for name, value in channel.varying:
            self._changes[self.problem.species[name.name]] += self._varying_change(value, fired)
        if channel.delay is None:
            self.state.event_count[columns] += fired
            self.recorder.count_firings(columns, cause, fired)
            return
        for place in np.flatnonzero(fired):
            waits = [(channel.completion, channel.delay)]
            self.queues.begin_waits(columns[place], waits, self._end_positions[place], fired[place])

    def _varying_change(self, value: int, fired: Ints) -> Ints:
        """Return the sum, over each path's firings, of a change that a formula gives."""
        chance = self.queues.chance
        total = np.zeros(len(fired))
        if self.problem.values[value].draws:  # each firing draws a number afresh
            for turn in range(fired.max()):
                total[fired > turn] += chance.number(value, self._columns[fired > turn])
        elif fired.max() > 0:
            firings = fired[fired > 0].astype(np.float64)
            total[fired > 0] = chance.number(value, self._columns[fired > 0]) * firings
        return np.minimum(total, rules.MOST_IN_STEPS).astype(np.int64)

    def _check_counts(self, columns: Ints) -> None:
        largest = self.state.counts[:, columns].max(axis=0, initial=0)
        if largest.max(initial=0) >= rules.MOST_IN_STEPS:
            self.paths.fail(Kind.TOO_MANY, columns[largest.argmax()])

    def _words(self, key: int, places: Any = ALL) -> Words:
        """Return a random word for each stepping path, which its step and `key` determine."""
        words: Words = mixed(self._step_keys[places] + np.int64(key).view(np.uint64) * SPLIT_STEP)
        return words

    def _uniforms(self, key: int, places: Any = ALL) -> Floats:
        """Return the words of a key as uniform numbers, strictly between 0 and 1."""
        return ((self._words(key, places) >> 12) + 0.5) * 2.0**-52

    def _firing_uniforms(self, cause: int) -> Floats:
        return self._uniforms(self.keys[cause] + rules.FIRING_KEY)

    def _key_draws(self, key: int) -> None:
        """Seed the draw stream from the step and `key`, so that no other draw shifts these."""
        if self.problem.has_draw_stream:
            high = mixed(self._words(key) + SPLIT_STEP)
            self.state.draw_stream[:2, self._columns] = high, mixed(high + SPLIT_STEP)
