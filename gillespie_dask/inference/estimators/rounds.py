"""Takes any estimator through its rounds, and keeps its states in a store between them.

A *search* is one independent run of an estimator, such as a chain. A *round* is the rows that one
search asks for at once. Each search goes on as soon as its own round is computed, so a slow row
holds up no other search, unless their rounds are so quick that they share a task.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gillespie_dask.errors import Error
from gillespie_dask.inference.estimators.portions import Computed, ComputePortion, Cutter, Portion
from gillespie_dask.inference.estimators.protocol import Estimator, Request, S
from gillespie_dask.inference.estimators.store import SavedStates, Saver
from gillespie_dask.inference.likelihoods.protocol import Likelihood
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.scheduling.progress import progress_in_rounds
from gillespie_dask.scheduling.runner import Runner


def finish_searches(
    estimator: Estimator[S],
    numbers: Sequence[int],
    engine: str,
    store: SavedStates | None,
    runner: Runner,
    progress: bool | None,
) -> list[S]:
    """Take these searches from their last saved rounds to their ends, and return their states."""
    with progress_in_rounds(progress) as show:

        def evaluate(likelihood: Likelihood, rows: Request, label: str) -> Arrays:
            results: dict[int, Arrays] = {}
            one_round = _Rounds(runner, estimator.explain, show, lambda _: label)
            one_round.run(ComputePortion(likelihood, engine), {0: rows}, results.__setitem__)
            return results[0]

        states = _saved_states(estimator, numbers, store)
        if new := [number for number in numbers if number not in states]:
            states.update(zip(new, estimator.first_states(new, evaluate), strict=True))
        for number in new:
            if store and states[number].round:  # it has already taken results
                store.save(states[number])

        saver = Saver(store) if store else None

        def go_on(number: int, results: Arrays) -> Request | None:
            estimator.tell(states[number], results)
            request = estimator.ask(states[number])
            if saver:
                saver.note(states[number], is_finished=request is None)
            return request

        def label_for(unfinished: Sequence[int]) -> str:
            label = estimator.progress([states[number] for number in unfinished])
            if len(unfinished) == 1:
                return label
            return f"{label}, in the slowest of {len(unfinished):,} unfinished {estimator.searches}"

        asked = {number: estimator.ask(states[number]) for number in numbers}
        first_rounds = {number: rows for number, rows in asked.items() if rows is not None}
        rounds = _Rounds(runner, estimator.explain, show, label_for)
        rounds.run(ComputePortion(estimator.likelihood, engine), first_rounds, go_on)
    return [states[number] for number in numbers]


def _saved_states(
    estimator: Estimator[S], numbers: Sequence[int], store: SavedStates | None
) -> dict[int, S]:
    """Return the states that a store has of these searches, by their numbers."""
    states = {}
    for number in numbers:
        if store and (saved := store.load(number)):
            states[number] = estimator.restore(saved)
            if not states[number].round:  # it starts again, and a file never goes back a round
                store.forget(number)
    return states


@dataclass
class _Round:
    """One search's round, while it is being computed."""

    rows: int
    rows_done: int = 0
    parts: dict[int, Arrays] = field(default_factory=dict)  # by their first row

    def results(self) -> Arrays:
        """Return the arrays of all its rows."""
        parts = [self.parts[first] for first in sorted(self.parts)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _Rounds:
    """The rounds that are in flight on a runner, with at most one for each search."""

    def __init__(
        self,
        runner: Runner,
        explain: Callable[[Request, Error], Error],
        show: Callable[[str, int, int], None],
        label_for: Callable[[Sequence[int]], str],
    ) -> None:
        self._runner = runner
        self._explain = explain
        self._show = show
        self._label_for = label_for  # the searches that are in flight
        self._cutter = Cutter(may_grow=not runner.in_process)
        self._in_flight: dict[int, _Round] = {}  # by the number of the search
        self._label = ""
        self._rounds_until_label = 0
        self._rows = 0  # of all the rounds in flight
        self._rows_done = 0

    def run(
        self,
        task: ComputePortion,
        first_rounds: Mapping[int, Request],
        go_on: Callable[[int, Arrays], Request | None],
    ) -> None:
        """Compute rounds until none is left.

        `go_on` takes a search's number and its round's results, and returns any next round.
        """

        def on_done(portion: Portion, computed: Computed) -> list[Portion]:
            next_rounds = {}
            for search, results in self._take(portion, computed).items():
                if (request := go_on(search, results)) is not None:
                    next_rounds[search] = request
            return self._begin(next_rounds)

        self._runner.run(task, self._begin(first_rounds), on_done)

    def _begin(self, requests: Mapping[int, Request]) -> list[Portion]:
        """Put these searches' rounds in flight, and return their portions."""
        if not requests:
            return []
        for search, request in requests.items():
            self._in_flight[search] = _Round(len(request.ids))
            self._rows += len(request.ids)
        # A label looks at every search, so there is a new one only when each may have had a turn.
        self._rounds_until_label -= len(requests)
        if self._rounds_until_label <= 0:
            self._label = self._label_for(list(self._in_flight))
            self._rounds_until_label = len(self._in_flight)
        self._show(self._label, self._rows_done, self._rows)
        return self._cutter.cut(requests, self._rows, self._runner.threads)

    def _take(self, portion: Portion, computed: Computed) -> dict[int, Arrays]:
        """Keep a portion's arrays, and return the results of each round that they complete."""
        if isinstance(computed.outcome, Error):
            raise self._explain(portion.request, computed.outcome) from None
        self._cutter.note(portion, computed.seconds)
        completed = {}
        end = 0
        for piece in portion.slices:
            rows = slice(end, end + piece.rows)
            end = rows.stop
            its_round = self._in_flight[piece.search]
            its_round.parts[piece.first] = {
                name: array[rows] for name, array in computed.outcome.items()
            }
            its_round.rows_done += piece.rows
            self._rows_done += piece.rows
            if its_round.rows_done == its_round.rows:
                completed[piece.search] = self._in_flight.pop(piece.search).results()
                self._rows -= its_round.rows
                self._rows_done -= its_round.rows
        self._show(self._label, self._rows_done, self._rows)
        return completed
