"""Finds the element that a number of an engine stands for, in flat names, for a message."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from gillespie_dask.expressions.trees import Expr, names_in, show
from gillespie_dask.model.network.elementwise import length, select, unroll
from gillespie_dask.model.network.families import Families, Numbering
from gillespie_dask.problem.prepare.problem import Channel, Meaning, Problem, meaning_of

_MOST_NAMES_FOLLOWED = 1000


def words_for(families: Families, meaning: Meaning, element: int | None) -> str:
    rows = meaning.rows if meaning.name in families.sizes else None
    row = None if rows is None else int(np.atleast_1d(rows)[element or 0])
    return f"{meaning.words} {families.spell_one(meaning.name, row)}"


def nth(sizes: Iterable[int | None], number: int) -> tuple[int, int | None]:
    """The family and the row that have a number, where families are numbered in turn."""
    numbering = Numbering()
    for place, size in enumerate(sizes):
        numbering.add(str(place), size)
    name, row = numbering.find(number)
    return int(name), row


class Culprits:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._families = problem, problem.network.families

    def reaction(self, cause: int) -> Channel:
        numbering = Numbering({str(n): c.cause for n, c in enumerate(self._problem.reactions)})
        place, row = numbering.find(cause)
        channel = self._problem.reactions[int(place)]
        own = None if channel.rows is None else int(channel.rows[row])
        name = self._families.spell_one(channel.name, own)
        return self.flat(channel, row)._replace(name=name)  # type: ignore[no-any-return]

    def event(self, number: int) -> str:
        events = Numbering({name: event.number for name, event in self._problem.events.items()})
        name, row = events.find(number)
        return self._families.spell_one(meaning_of(name), row)

    def cause(self, cause: int) -> str:
        first_event = self._problem.first_event
        if cause < first_event:
            return f"reaction {self.reaction(cause).name}"
        return f"event {self.event(cause - first_event)}"

    def setting(self, number: int) -> tuple[str, str]:
        """The event and the target."""
        for name, event in self._problem.events.items():
            numbers = self._problem.setting_numbers[name]
            for setting, own in zip(event.settings, numbers, strict=True):
                if number in (own := np.atleast_1d(own)):
                    row = int(np.argmax(own == number))
                    of = np.atleast_1d(event.number)[
                        0 if setting.rows is None else setting.rows[row]
                    ]
                    return self.event(of), meaning_of(self.flat(setting.target, row).name)
        raise LookupError(number)

    def invariant(self, number: int) -> str:
        name, row = self._problem.network.numbering("invariants").find(number)
        rule = self._problem.network.invariants[name]
        return (
            self.text(rule, row)
            if isinstance(rule, Expr)
            else getattr(rule, "__name__", "callable")
        )

    def text(self, expr: Expr, row: int | None = 0) -> str:
        return show(self.flat(expr, row), meaning_of)[:300]

    def flat(self, item: Any, row: int | None) -> Any:
        def spell(name: str, rows: Any) -> list[str]:
            known = name if name in self._families.members else meaning_of(name)
            return self._families.spell(known if known in self._families.members else name, rows)

        return unroll(select(item, row or 0), None, spell)[0]

    def read_by(self, expr: Any) -> set[str]:
        """The first of the flat names that a flat expression reads, directly or not."""
        found = dict.fromkeys(names_in(expr) if isinstance(expr, Expr) else ())
        waiting = list(found)
        for name in islice(waiting, _MOST_NAMES_FOLLOWED):
            if self._families.section_of(name) == "definitions":
                more = [n for n in names_in(self._problem.network.element(name)) if n not in found]
                found |= dict.fromkeys(more)
                waiting += more
        return set(found)

    def switch(self, number: int) -> tuple[str, Expr, int | None]:
        switches = list(self._problem.switches.items())
        place, row = nth((length(condition) for _, condition in switches), number)
        return *switches[place], row
