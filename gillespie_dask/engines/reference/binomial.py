"""Binomial steps on a whole bank at once, as in pomp and odin.

This is the Euler-multinomial scheme of Bretó et al. (Ann. Appl. Stat. 3:319, 2009). Every draw is
keyed by its path, its step and its reaction, so none can shift another.
"""

from typing import Any, cast

import numpy as np

from gillespie_dask.distributions.samplers import quantiles
from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.cohorts import Cohorts
from gillespie_dask.engines.reference.engine import ReferenceEngine, Sweeper
from gillespie_dask.engines.reference.flows import Flows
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
    def sweeper(self, paths: LivePaths, out: Results, log: Log | None) -> "_Steps":
        grid = cast(StepGrid, paths.bank.grid)
        return _Steps(paths, out, log, Cohorts(paths, Chance(paths), grid))


class _Steps(Sweeper):
    queues: Cohorts

    def __init__(self, paths: LivePaths, out: Results, log: Log | None, queues: Cohorts) -> None:
        super().__init__(paths, out, log, queues)
        problem, self.grid = self.problem, cast(StepGrid, paths.bank.grid)
        self.names, self.sources = list(problem.species), sources(problem)
        self.keys, self.most_firings = draw_keys(problem), most_firings(problem)
        self.flows = Flows(paths)
        # By row of the bank: where the pieces of its latest step are counted from, and how many.
        self._anchors = np.full(len(self.state.row), np.nan)
        self._pieces = np.zeros(len(self.state.row), np.uint64)

    def start(self) -> None:
        self._check_counts(np.arange(len(self.state.clock)))
        super().start()

    def sweep(self) -> None:
        """Take every replicate through its next step, or end those that are at the horizon."""
        state, grid = self.state, self.grid
        if len(due := np.flatnonzero(state.next_due <= state.clock)):
            self.firing.complete(due)
            return
        self.recorder.sample_before(np.nextafter(state.clock, np.inf))
        is_active = (self._running_sums(ALL)[-1] > 0) | self.queues.are_waiting()
        if (over := state.clock >= self.horizon).any():
            ending = np.flatnonzero(over & (is_active | (state.next_due < np.inf)))
            state.last_active[ending] = self.horizon
            self.recorder.finish(ending, HORIZON, self.horizon, self.horizon)
            self._end(np.setdiff1d(np.flatnonzero(over), ending), np.zeros(len(over)))
            return
        here, next_output = grid.position(state.clock), self.recorder.upcoming[state.next_sample]
        cut = np.minimum(np.minimum(self.ahead.next_change(), state.next_due), next_output)
        on_grid = grid.time_at(np.floor(here) + 1)
        end = np.where(is_active | self.problem.thinned, np.minimum(cut, on_grid), cut)
        crossing = self.ahead.first_crossing(end) if self.problem.watched else np.inf
        end = np.minimum(end, crossing)
        there = grid.position(end)
        if not self.options.in_plain_steps:
            rounding = rules.SLIVER * (np.abs(end) * grid.per_unit + np.abs(there))
            there = np.where((end < on_grid) & (there - here <= rounding), here, there)
        moved = np.nextafter(end, -np.inf) - state.clock
        is_tiny = moved <= rules.TINY_STEP * (np.abs(end) + rules.TINY_STEP)
        np.copyto(state.last_active, end, where=is_active | (state.next_due < np.inf))
        if len(stepping := np.flatnonzero(is_active & (there > here))):
            self._step(stepping, here[stepping], there[stepping], end[stepping])
        state.clock, everyone = end, np.arange(len(end))
        if len(crossed := np.flatnonzero(crossing <= end)):
            self.ahead.count_crossings(crossed, is_tiny[crossed])
        self._pass_breakpoint(everyone, A_BREAKPOINT)
        self.firing.truncate(everyone)

    def _step(self, columns: Ints, here: Floats, there: Floats, end: Floats) -> None:
        """All that fires sees the state at the start. New stays see that at the end."""
        state, problem = self.state, self.problem
        stream, events_stream = state.stream[:, columns], state.draw_stream[:, columns]
        self._columns, self._there = columns, there
        self._step_keys = self._step_words(columns, here) + stream[3]
        self._changes = np.zeros((len(self.names), len(columns)), np.int64)
        rates, length = self.propensities.values(columns), (there - here) * self.grid.dt
        if self.flows.births or self.flows.departures:
            flowed, exposures = self.flows.draw(columns, rates, length, self._uniforms)
        for cause in np.flatnonzero(self.sources == NOTHING).tolist():
            if cause in self.flows.births:
                self._fire(cause, flowed[cause], rules.FIRING_KEY)
            else:
                means = np.minimum(rates[cause] * length, 2.0 * rules.MOST_IN_STEPS)
                self._fire(cause, _poisson(means, self._firing_uniforms(cause)), rules.FIRING_KEY)
        for species in np.unique(self.sources[self.sources != NOTHING]):
            causes = np.flatnonzero(self.sources == species)
            if species in self.flows.departures:
                self._leave(species, causes, flowed[causes], exposures[species])
            else:
                self._leave(species, causes, *self._draw_hazards(species, causes, rates, length))
        for cause in range(problem.channel_count, problem.first_event):
            due = [self.queues.take_due(c, cause, p) for c, p in zip(columns, there, strict=True)]
            self._fire(cause, np.array(due), rules.COMPLETION_KEY)
        state.counts[:, columns] += self._changes
        state.clock[columns] = end
        self._check_counts(columns)
        self.recorder.note(A_STEP)
        for species in np.flatnonzero(self._changes[:, 0]).tolist():
            self.recorder.note(A_STEP, species, self._changes[species, 0])
        for name in self.queues.stays:
            self._key_draws(4 * problem.species[name] + rules.ENTERING_KEY)
            self.queues.match_stays([name], columns)
        state.draw_stream[:, columns] = events_stream

    def _step_words(self, columns: Ints, here: Floats) -> Words:
        """Key a step by its position, and a later piece of a cut step by its number.

        The time of a cut would not do, since another machine may round it otherwise. Pieces are
        counted from the last grid point, or from the state's own time if that is later.
        """
        rows = self.state.row[columns]
        anchors = here
        if not self.options.in_plain_steps:
            began = self.grid.position(self.paths.bank.states.clock[rows])
            anchors = np.maximum(np.floor(here), began)
        words = mixed(self.state.stream[0, columns] ^ anchors.view(np.uint64))
        is_later = here != anchors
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
        left = present = self.state.counts[species, self._columns].astype(np.float64)
        total, unclaimed = rates[causes].cumsum(axis=0)[-1], 1.0
        moves = (total > 0) & (present > 0)
        exposure = np.where(moves, total * length / present, 0)
        scale = np.where(moves, _leaving_chance(exposure) / total, 0)
        fired = np.empty((len(causes), len(present)))
        for place, cause in enumerate(causes.tolist()):
            chance = rates[cause] * scale
            share = np.where(chance == 0, 0, np.where(chance < unclaimed, chance / unclaimed, 1))
            fired[place] = _binomial(left, share, self._firing_uniforms(cause))
            left = left - fired[place]
            unclaimed = unclaimed - chance
        return fired, exposure

    def _leave(self, species: int, causes: Ints, fired: Floats, exposure: Floats) -> None:
        for cause, firings in zip(causes.tolist(), fired, strict=True):
            self._fire(cause, firings, rules.FIRING_KEY)
        gone = fired.sum(axis=0)
        if (departures := self.paths.bank.departures) is not None:
            rows = self.state.row[self._columns]
            hasty = np.flatnonzero((exposure > rules.HASTY_EXPOSURE) & (gone > 0))
            departures[rows, species, rules.LEFT] += gone
            departures[rows[hasty], species, rules.LEFT_IN_HASTE] += gone[hasty]
            departures[rows[hasty], species, rules.SUM_OF_EXPOSURES] += (gone * exposure)[hasty]
        if stays := self.queues.stays.get(self.names[species]):
            self._key_draws(4 * species + rules.LEAVING_KEY)
            for column, count in zip(self._columns, gone, strict=True):
                self.queues.drop_stays(column, stays, int(count))

    def _fire(self, cause: int, fired: Any, role: int) -> None:
        channel, columns, chance = self.problem.reactions[cause], self._columns, self.queues.chance
        if fired.max() > self.most_firings:
            self.paths.fail(Kind.TOO_MANY, columns[fired.argmax()])
        fired = fired.astype(np.int64)
        if channel.has_extras:
            self._key_draws(self.keys[cause] + role)
        for name, change in channel.changes.items():
            self._changes[self.problem.species[name.name]] += change * fired
        for name, value in channel.varying:
            made, is_drawn = np.zeros(len(fired)), bool(self.problem.values[value].draws)
            for turn in range(fired.max() if is_drawn else min(fired.max(), 1)):
                alike = 1.0 if is_drawn else fired[fired > turn].astype(np.float64)
                made[fired > turn] += chance.number(value, columns[fired > turn]) * alike
            made = np.minimum(made, rules.MOST_IN_STEPS)
            self._changes[self.problem.species[name.name]] += made.astype(np.int64)
        if channel.delay is None:
            self.state.event_count[columns] += fired
            self.recorder.count_firings(columns, cause, fired)
            return
        for place in np.flatnonzero(fired):
            waits = [(channel.completion, channel.delay)]
            self.queues.begin_waits(columns[place], waits, self._there[place], fired[place])

    def _check_counts(self, columns: Ints) -> None:
        largest = self.state.counts[:, columns].max(axis=0, initial=0)
        if largest.max(initial=0) >= rules.MOST_IN_STEPS:
            self.paths.fail(Kind.TOO_MANY, columns[largest.argmax()])

    def _words(self, key: int) -> Words:
        words: Words = mixed(self._step_keys + np.int64(key).view(np.uint64) * SPLIT_STEP)
        return words

    def _uniforms(self, key: int) -> Floats:
        return ((self._words(key) >> 12) + 0.5) * 2.0**-52

    def _firing_uniforms(self, cause: int) -> Floats:
        return self._uniforms(self.keys[cause] + rules.FIRING_KEY)

    def _key_draws(self, key: int) -> None:
        """Seed the draw stream from the step and `key`, so that no other draw shifts these."""
        if self.problem.has_draw_stream:
            high = mixed(self._words(key) + SPLIT_STEP)
            self.state.draw_stream[:2, self._columns] = high, mixed(high + SPLIT_STEP)
