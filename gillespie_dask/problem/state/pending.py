"""What is pending at the end of a run, between an engine's entries and a handover's names.

A handover has a list for each delayed reaction or event, with the times at which it is due, and
one for each value that an event took from its trigger, in step with that event's list. After
binomial steps, a further list for each reaction tells how many are due at each of its times.
"""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from gillespie_dask.errors import InputError
from gillespie_dask.expressions.vectors import joined
from gillespie_dask.model.network.elementwise import unroll
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.start import is_count
from gillespie_dask.problem.prepare.problem import Problem, meaning_of
from gillespie_dask.problem.rules import MAX_PENDING
from gillespie_dask.problem.state.pending_entries import (
    NO_ASSIGNMENT,
    TIME_ALONE,
    WHOLE_ENTRY,
    WITH_CAUSE,
    Pending,
)
from gillespie_dask.problem.state.ragged import Ragged, batches
from gillespie_dask.typedefs import Floats, Ints

_HOW_MANY = " `how many`"
_WORKING_BYTES = 128  # for each entry, while entries are sorted from one form into the other


def holds_times(name: str) -> bool:
    """Return True if the list of this name holds times, and not values or sizes.

    The names of the other lists are marked by a backtick, which no name in a model can hold.
    """
    return "`" not in name


def pending_names(network: Network, *, in_cohorts: bool = False) -> tuple[str, ...]:
    """Return the names of the lists: of reactions and then events, each in written order."""
    keyed_names: list[tuple[tuple[float, ...], str]] = []
    families = network.families
    reactions = network.numbering("reactions")
    for name, reaction in network.reactions.items():
        if reaction.after is not None:
            names = families.spell(name)
            if reaction.is_stay:
                species = unroll(next(iter(reaction.reactants)), len(names), families.spell)
                names = [
                    _stay_list(element, source.name)
                    for element, source in zip(names, species, strict=True)
                ]
            pairs = zip(np.atleast_1d(reactions[name]), names, strict=True)
            keyed_names += (((0, number), element) for number, element in pairs)
    for name, event in network.events.items():
        if event.after is None:
            continue
        names = families.spell(name)
        numbers = dict(zip(names, np.atleast_1d(network.numbering("events")[name]), strict=True))
        keyed_names += (((1, number, np.inf), element) for element, number in numbers.items())
        if not event.values_from_trigger:
            continue
        for line in network.assignments_of[name]:
            for owner, rank, target, _ in network.written(line):
                if target is not None:
                    key = 1, numbers[owner.name], rank.value
                    keyed_names.append((key, _value_list(owner.name, target.name)))
    keyed_names.sort()
    sizes = [name + _HOW_MANY for key, name in keyed_names if in_cohorts and key[0] == 0]
    return (*(name for _, name in keyed_names), *sizes)


def _stay_list(reaction: str, species: str) -> str:
    return f"{reaction} from {species}"


def stay_of_list(name: str) -> tuple[str, str]:
    """Return the reaction and the species that a list of a stay is named after."""
    reaction, _, species = name.removesuffix(_HOW_MANY).partition(" from ")
    return reaction, species


def _value_list(event: str, target: str) -> str:
    return f"{event} `sets` {target}"


def _kinds(problem: Problem) -> dict[str, tuple[int, int]]:
    """Return the cause and the assignment that an engine gives each of `pending_names`."""
    causes = np.arange(problem.channel_count, problem.first_event + problem.event_count)
    causes = causes[(causes < problem.first_event) | (causes >= _first_arrival(problem))]
    taken = [
        np.atleast_1d(numbers)
        for name, event in problem.events.items()
        if name != meaning_of(name)
        for numbers in problem.setting_numbers[name][: event.taken_at_trigger]
    ]
    kinds = {}
    place = 0
    settings = iter(np.sort(joined(taken)).tolist())
    for name in pending_names(problem.network):  # an event's values come before the event itself
        is_value = not holds_times(name)
        kinds[name] = int(causes[place]), next(settings) if is_value else NO_ASSIGNMENT
        place += not is_value
    return kinds


def _first_arrival(problem: Problem) -> int:
    return problem.first_event + problem.network.numbering("events").count


def nothing_pending(problem: Problem, paths: int) -> Pending:
    """Return empty room for what a bank of so many paths will wait for."""
    completions = problem.first_event - problem.channel_count
    counts = np.zeros(paths, np.int64)
    new_stays = np.zeros(completions, np.int64)
    return Pending(counts, _entry_width(problem), problem.channel_count, new_stays)


def _entry_width(problem: Problem) -> int:
    has_arrivals = problem.first_event + problem.event_count > _first_arrival(problem)
    if has_arrivals or problem.options.in_steps:
        return WHOLE_ENTRY
    return TIME_ALONE if problem.first_event - problem.channel_count == 1 else WITH_CAUSE


def by_name(problem: Problem, pending: Pending, rows: Ints) -> Iterator[tuple[slice, Ragged]]:
    """Yield some of the `rows` at a time, with a list for each of them and of `pending_names`."""
    kinds = list(_kinds(problem).values())
    # An assignment tells its event, so one number serves for both.
    codes = np.array(
        [cause if assignment == NO_ASSIGNMENT else -1 - assignment for cause, assignment in kinds]
    )
    order = codes.argsort()
    lists_of_sizes = problem.first_event - problem.channel_count if problem.options.in_steps else 0
    list_count = len(kinds) + lists_of_sizes
    for batch in batches(pending.counts[rows]):
        counts = pending.counts[rows[batch]]
        pending.check_room_for(_WORKING_BYTES * int(counts.sum()))
        time, cause, assignment, value = pending.entries(rows[batch]).T
        code = np.where(assignment == NO_ASSIGNMENT, cause, -1 - assignment)
        kind = order[codes.searchsorted(code, sorter=order)]
        lists = list_count * np.arange(len(counts)).repeat(counts) + kind
        values = np.where(assignment == NO_ASSIGNMENT, time, value)
        is_cohort = kind < lists_of_sizes
        lists = np.concatenate([lists, lists[is_cohort] + len(kinds)])
        values = np.concatenate([values, value[is_cohort] + 1])
        length = np.bincount(lists, minlength=len(counts) * list_count).reshape(-1, list_count)
        yield batch, Ragged.in_turn(length, values[lists.argsort(kind="stable")])


class PendingReader:
    """Turns a handover's lists into entries, for a problem that may differ from theirs."""

    def __init__(self, problem: Problem, names: tuple[str, ...], named: Ragged) -> None:
        """Match the lists with the problem's causes, and refuse those that do not fit.

        `named` has the lists of every state that will be read, with `names` as its last dim.
        """
        kinds = _kinds(problem)
        places = {name: place for place, name in enumerate(names)}
        every_state = named.rearranged(lambda array: array.reshape(-1, len(names)))
        in_use = np.flatnonzero(every_state.length.any(axis=0))
        used = {names[place].removesuffix(_HOW_MANY) for place in in_use}
        events = {
            cause: name
            for name, (cause, assignment) in kinds.items()
            if assignment == NO_ASSIGNMENT
        }
        lacking = {name for name in kinds.keys() - places if events[kinds[name][0]] in used}
        if unusable := (used - kinds.keys()) | lacking:
            raise InputError(
                f"start: the states have something pending that this model would complete "
                f"otherwise, or not at all: {min(unusable)}. Keep its `after` and its values"
            )
        known = [name for name in kinds if name in places]
        self._value_lists = np.array([places[name] for name in known], np.int64)
        self._time_lists = np.array([places[events[kinds[name][0]]] for name in known], np.int64)
        self._size_lists = np.array([places.get(name + _HOW_MANY, -1) for name in known], np.int64)
        self._in_cohorts = problem.options.in_steps
        self._kinds = np.array([kinds[name] for name in known], float).reshape(-1, 2)
        completions = problem.first_event - problem.channel_count
        self._new = np.array([name not in places for name in kinds][:completions], np.int64)
        most_entries = int(min(self._entry_counts(every_state).max(), MAX_PENDING))
        self.cells_per_path = 2 * len(names) + _entry_width(problem) * most_entries

    def read(self, named: Ragged, into: Pending) -> None:
        """Give each path of a bank the entries of its state, in the order that they are due."""
        counts = self._entry_counts(named)
        if counts.max(initial=0) > MAX_PENDING:
            raise InputError(
                f"start: a state has more than {MAX_PENDING:,} stays and delayed reactions "
                f"pending, which only method='binomial' can go on with"
            )
        into.new_stays[:] = self._new
        for batch in batches(counts.astype(np.int64)):
            into.check_room_for(_WORKING_BYTES * int(counts[batch].sum()))
            rows = np.arange(batch.start, batch.stop)
            into.put(rows, *self._entries(named.rearranged(itemgetter(batch))))

    def _entry_counts(self, named: Ragged) -> Floats:
        """Return how many entries each path gets at most, once any cohorts are split up."""
        counts: Floats = named.length[:, self._time_lists].sum(axis=1, dtype=float)
        if self._in_cohorts:
            return counts
        size_lists = self._size_lists[self._size_lists >= 0]
        for lists, sizes in named.rearranged(lambda array: array[:, size_lists]).in_batches():
            np.add.at(counts, lists // len(size_lists), np.fmax(sizes - 1, 0))
        return counts

    def _entries(self, named: Ragged) -> tuple[Ints, Floats]:
        """Return how many entries each path has, and all of them."""
        lists, places, time = named.rearranged(lambda array: array[:, self._time_lists]).listed()
        rows, kinds = np.divmod(lists, len(self._kinds))
        sizes = named.at((rows, self._size_lists[kinds]), places)
        sizes[np.isnan(sizes) | (self._size_lists[kinds] < 0)] = 1
        taken = np.flatnonzero(~np.isnan(time))
        if not (is_count(sizes[taken]) & (sizes[taken] > 0)).all():
            raise InputError("start: how many are pending must be a whole number above 0")
        if not self._in_cohorts:
            taken = taken.repeat(sizes[taken].astype(np.int64))
            sizes[:] = 1
        rows, kinds, places = (index[taken] for index in (rows, kinds, places))
        time = time[taken]
        cause, assignment = self._kinds[kinds].T
        captured = named.at((rows, self._value_lists[kinds]), places)
        value = np.where(assignment == NO_ASSIGNMENT, sizes[taken] - 1, captured)
        order = np.lexsort((kinds, places, cause, time, rows))
        entries = np.column_stack([time, cause, assignment, value])[order]
        return np.bincount(rows, minlength=len(named.length)), entries
