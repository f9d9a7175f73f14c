"""Carries out the rows of a register that are due, on one path at a time.

A *register* is a table of dated movements between nodes. Here a node is an array of its species:
those whose individuals move, and last the species of the newborn.
"""

from collections.abc import Callable

import numpy as np

from gillespie_dask.distributions.sampling import draw_many
from gillespie_dask.engines.reference import draws
from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.engines.reference.queues import Queues
from gillespie_dask.engines.reference.recorder import Recorder
from gillespie_dask.expressions.trees import Name
from gillespie_dask.model.network.register import NOWHERE, Register
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import LEAST_AMOUNT_SET, MOST_MOVED_SINGLY, TOO_MANY_TO_MOVE
from gillespie_dask.typedefs import Ints


class Movements:
    """The movements of one register. `index` is the place of its event among the events."""

    def __init__(
        self,
        index: int,
        register: Register,
        recorder: Recorder,
        queues: Queues,
        update_switches: Callable[[Ints], None],
    ) -> None:
        self._index = index
        self._register = register
        self._recorder = recorder
        self._queues = queues
        self._update_switches = update_switches
        self._paths: LivePaths = recorder.paths
        problem = self._paths.problem
        self._cause = problem.first_event + index
        self._names = list(problem.species)
        self._moves_amounts = (register.species.array >= problem.species.count).any()
        nodes = np.arange(len(register.species))
        barring = problem.network.axes.elements(register.unless, nodes) if register.unless else []
        self._unless = [Rules(problem, [Name(name)]) for name in barring]

    def apply(self, column: int) -> None:
        """Carry out, in order, the rows that are dated at a path's clock."""
        register = self._register
        path = np.array([column])
        times = register.times.array
        clock = self._paths.state.clock[column]
        for row in range(times.searchsorted(clock), times.searchsorted(clock, side="right")):
            self._paths.checkpoint()
            ends = [int(nodes.array[row]) for nodes in (register.sources, register.targets)]
            if self._unless and self._is_barred(path, ends):
                continue
            self._recorder.note(self._cause)
            self._recorder.count_event(path, self._cause)
            source, target = (
                None if node == NOWHERE else register.species.array[node] for node in ends
            )
            self._row = row  # for messages
            count = int(register.counts.array[row])
            share = float(register.shares.array[row])
            if self._moves_amounts:
                self._move_amounts(column, source, target, count, share)
            elif share:
                self._move_share(path, source, target, share)
            elif source is not None:
                self._draw_and_move(path, source[:-1], target, count)
            elif target is not None:
                self._transfer(path, None, target[-1], count)

    def _is_barred(self, path: Ints, ends: list[int]) -> bool:
        """Return True if the register's `unless` holds at either end of a movement."""
        self._update_switches(path)
        rules = (self._unless[node] for node in ends if node != NOWHERE)
        return any(self._paths.evaluate(rule, path).item() != 0 for rule in rules)

    def _move_amounts(
        self, column: int, source: Ints | None, target: Ints | None, count: int, share: float
    ) -> None:
        """Move the same share of each continuous species. Their numbers follow the whole ones'."""
        paths = self._paths
        values = paths.state.parameters[:, column]
        places = np.array(paths.variable_places)
        leaving, arriving = (
            None if node is None else places[node - paths.species.count]
            for node in (source, target)
        )
        if leaving is None:
            assert arriving is not None
            values[arriving[-1]] += count + share * values[arriving[-1]]
            return
        if count:
            present = values[leaving[:-1]].sum()
            if present - count < LEAST_AMOUNT_SET * (1 + present):
                paths.fail(Kind.MOVEMENT, column, self._index, self._row)
            share = min(count / present, 1.0)
        moved = share * values[leaving[:-1]]
        values[leaving[:-1]] -= moved
        if arriving is not None:
            values[arriving[:-1]] += moved

    def _draw_and_move(self, path: Ints, source: Ints, target: Ints | None, count: int) -> None:
        """Move `count` individuals, drawn without replacement from the species of `source`."""
        state = self._paths.state
        present = sum(state.counts[source, path].tolist())
        if not count <= present < TOO_MANY_TO_MOVE:
            self._paths.fail(Kind.MOVEMENT, path[0], self._index, self._row)
        if target is not None and target[0] == source[0]:
            return
        is_drawn_singly = count <= MOST_MOVED_SINGLY
        place = -1
        while count:
            stream = state.draw_stream[:, path]
            if is_drawn_singly:
                pick = int(draws.uniform(stream)[0] * present)
                place = int(state.counts[source, path].cumsum().searchsorted(pick, "right"))
                taken = 1
                present -= 1
            else:  # all who are taken from one species, and then from the next
                place += 1
                in_species = int(state.counts[source[place], path[0]])
                present = present - in_species
                stream = stream.T.copy()
                urn = [np.array([float(number)]) for number in (in_species, present, count)]
                taken = int(draw_many("hypergeometric", urn, stream)[0])
                stream = stream.T
            state.draw_stream[:, path] = stream
            self._transfer(path, source[place], None if target is None else target[place], taken)
            count -= taken

    def _move_share(
        self, path: Ints, source: Ints | None, target: Ints | None, share: float
    ) -> None:
        """Move each individual with this chance, or with no source let each bear a newborn."""
        if source is None:
            assert target is not None
            self._transfer(path, None, target[-1], self._draw_share(path, target[-1], share))
        elif target is None or target[0] != source[0]:
            for place, leaving in enumerate(source[:-1]):
                arriving = None if target is None else target[place]
                self._transfer(path, leaving, arriving, self._draw_share(path, leaving, share))

    def _draw_share(self, path: Ints, species: int, share: float) -> int:
        """Return how many individuals of a species are chosen, each with the chance `share`."""
        state = self._paths.state
        present = state.counts[species, path]
        if present >= TOO_MANY_TO_MOVE:
            self._paths.fail(Kind.MOVEMENT, path[0], self._index, self._row)
        stream = state.draw_stream[:, path].T.copy()
        taken = draw_many("binomial", [present.astype(float), np.array([share])], stream)
        state.draw_stream[:, path] = stream.T
        return int(taken[0])

    def _transfer(self, path: Ints, leaving: int | None, arriving: int | None, count: int) -> None:
        """Move individuals from one species to another. None stands for outside the model."""
        state = self._paths.state
        if arriving is not None and state.counts[arriving, path] >= TOO_MANY_TO_MOVE:
            self._paths.fail(Kind.MOVEMENT, path[0], self._index, self._row)
        if not count:
            return
        state.last_active[path] = state.clock[path]
        for species, change in ((leaving, -count), (arriving, count)):
            if species is not None:
                state.counts[species, path] += change
                self._recorder.note(self._cause, species, change)
        if self._paths.problem.stays:
            self._update_switches(path)
            names = (
                None if species is None else self._names[species] for species in (leaving, arriving)
            )
            self._queues.move_stays(path[0], *names, count=count)
