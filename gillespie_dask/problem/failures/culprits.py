"""Finds the element that a number of an engine stands for, in flat names, for a message."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from gillespie_dask.expressions.trees import Expr, is_hidden, names_in, show
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.elementwise import length, select, unroll
from gillespie_dask.model.network.families import Families, Numbering
from gillespie_dask.problem.prepare.problem import Channel, Flow, Meaning, Problem, meaning_of

_MOST_NAMES_FOLLOWED = 1000


def words_for(families: Families, meaning: Meaning, element: int | None) -> str:
    """Say what one element of a value or a draw is for, as in "the delay of reaction r[2]"."""
    rows = meaning.rows if meaning.name in families.sizes else None
    row = None if rows is None else int(np.atleast_1d(rows)[element or 0])
    return f"{meaning.words} {families.spell_one(meaning.name, row)}"


def nth(sizes: Iterable[int | None], number: int) -> tuple[int, int | None]:
    """Return the family and the row that have a number, where families are numbered in turn."""
    numbering = Numbering()
    for place, size in enumerate(sizes):
        numbering.add(str(place), size)
    name, row = numbering.find(number)
    return int(name), row


class Culprits:
    """Looks up the reactions, events and conditions that an engine reports by number."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._families = problem.network.families

    def reaction(self, cause: int) -> Channel:
        """Return the single reaction that a cause stands for, under its flat name."""
        channels = enumerate(self._problem.reactions)
        numbering = Numbering({str(place): channel.cause for place, channel in channels})
        place, row = numbering.find(cause)
        channel = self._problem.reactions[int(place)]
        family_row = None if channel.rows is None else int(channel.rows[row])
        name = self._families.spell_one(channel.name, family_row)
        return self.flat(channel, row)._replace(name=name)  # type: ignore[no-any-return]

    def flow(self, number: int) -> Flow:
        """Return the single flow with this number among `Equations.rates`, under its flat name.

        The name of a variable's rate is that of the variable.
        """
        assert self._problem.equations is not None
        rates = self._problem.equations.rates
        place, row = nth((source.size for source in rates), number)
        source = rates[place]
        if isinstance(source, Channel):
            source = Flow(source.name, source.rows, source.propensity, source.changes)
        flow: Flow = self.flat(source, row)
        if source.is_signed:
            return flow._replace(name=next(iter(flow.changes)).name)
        if is_hidden(source.name):  # it leads through the stages of a stay
            return flow._replace(name=array_of(meaning_of(source.name)))
        family_row = None if source.rows is None else int(source.rows[row])
        return flow._replace(name=self._families.spell_one(source.name, family_row))

    def in_state(self, number: int) -> str:
        """Return the flat name at a position that counts through the species and the variables."""
        species = self._problem.species
        if number < species.count:
            return self._families.spell_one(*species.find(number))
        return self._families.spell_one(*self._problem.variables.find(number - species.count))

    def event(self, number: int) -> str:
        """Return the flat name of the event with this number."""
        events = Numbering({name: event.number for name, event in self._problem.events.items()})
        name, row = events.find(number)
        return self._families.spell_one(meaning_of(name), row)

    def cause(self, cause: int) -> str:
        """Name the reaction or the event that a cause stands for."""
        first_event = self._problem.first_event
        if cause < first_event:
            return f"reaction {self.reaction(cause).name}"
        return f"event {self.event(cause - first_event)}"

    def setting(self, number: int) -> tuple[str, str]:
        """Return the names of the event and of the target of a numbered assignment."""
        for name, event in self._problem.events.items():
            numbers = self._problem.setting_numbers[name]
            for setting, setting_numbers in zip(event.settings, numbers, strict=True):
                is_match = np.atleast_1d(setting_numbers) == number
                if is_match.any():
                    row = int(is_match.argmax())
                    event_row = 0 if setting.rows is None else setting.rows[row]
                    event_number = np.atleast_1d(event.number)[event_row]
                    target = self.flat(setting.target, row)
                    return self.event(event_number), meaning_of(target.name)
        raise LookupError(number)

    def invariant(self, number: int) -> str:
        """Return the text of an invariant, or the name of its Python function."""
        name, row = self._problem.network.numbering("invariants").find(number)
        rule = self._problem.network.invariants[name]
        if isinstance(rule, Expr):
            return self.text(rule, row)
        return getattr(rule, "__name__", "callable")

    def text(self, expr: Expr, row: int | None = 0) -> str:
        """Return the text of one row of an expression, cut to a length that suits a message."""
        return show(self.flat(expr, row), meaning_of)[:300]

    def flat(self, item: Any, row: int | None) -> Any:
        """Return one row of a family's expression or channel, in flat names."""

        def spell(name: str, rows: Any) -> list[str]:
            known = name if name in self._families.members else meaning_of(name)
            return self._families.spell(known if known in self._families.members else name, rows)

        return unroll(select(item, row or 0), None, spell)[0]

    def read_by(self, expr: Any) -> set[str]:
        """Return the flat names that a flat expression reads, directly or not.

        In a large model, only the first of the definitions among them are followed.
        """
        names = dict.fromkeys(names_in(expr) if isinstance(expr, Expr) else ())
        waiting = list(names)
        for name in islice(waiting, _MOST_NAMES_FOLLOWED):
            if self._families.section_of(name) == "definitions":
                more = [
                    read
                    for read in names_in(self._problem.network.element(name))
                    if read not in names
                ]
                names |= dict.fromkeys(more)
                waiting += more
        return set(names)

    def switch(self, number: int) -> tuple[str, Expr, int | None]:
        """Return the name, the condition and the row of the switch with this number."""
        switches = list(self._problem.switches.items())
        place, row = nth((length(condition) for _, condition in switches), number)
        return *switches[place], row
