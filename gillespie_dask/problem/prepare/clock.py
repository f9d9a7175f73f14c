"""Takes the jumps out of expressions that read `time`, leaving only what moves smoothly.

A jump at a time that is known at the start becomes a line of the timetable. Any other becomes a
*switch*: a parameter that holds the value of a condition, whose next change engines search for.
"""

import math
from collections.abc import Collection

from gillespie_dask.errors import InputError
from gillespie_dask.expressions.functions import FUNCTIONS
from gillespie_dask.expressions.trees import (
    COMPARISONS,
    MIRRORED,
    ONE,
    TIME,
    ZERO,
    Call,
    Expr,
    Initial,
    Name,
    Number,
    names_in,
    rewrite,
    show,
)
from gillespie_dask.model.network.elementwise import length
from gillespie_dask.model.network.families import Sizes
from gillespie_dask.model.network.network import Event, Parameter, Repeat
from gillespie_dask.problem.prepare.problem import Change, hidden_name, meaning_of

# The roles of the two parameters that a timed event gets.
DUE = "due"
LAST_FIRED = "fired"

JUMPING = {*COMPARISONS, *(name for name, function in FUNCTIONS.items() if function.jumps)}


class Clock:
    """Collects the hidden parameters, switches and timetable that take the place of jumps."""

    def __init__(
        self, moving: set[str], sizes: Sizes, *, searches: bool, integrated: Collection[str] = ()
    ) -> None:
        """Begin with the `moving` names, which change along a path.

        Only a method that `searches` for the changes of a condition gets switches. A jump that
        reads one of the `integrated` names, which follow the variables, is left to the integrator.
        """
        self.moving = moving
        self._sizes = sizes
        self._searches = searches
        self._integrated = frozenset(integrated)
        self.smooth = {TIME.name}  # and the definitions that move with it
        self.hidden: dict[str, Parameter] = {}
        self.switches: dict[str, Expr] = {}
        self.timetable: list[Change] = []
        self._aliases = {TIME.name}
        self._replacements: dict[object, Name] = {}

    def is_smooth(self, expr: Expr) -> bool:
        """Return True if an expression moves with time between events."""
        return not self.smooth.isdisjoint(names_in(expr))

    def require_constant(self, formulas: Collection[Expr], what: str) -> None:
        """Refuse formulas that read a name which changes along a path."""
        for name in (name for formula in formulas for name in names_in(formula)):
            if name in self.moving:
                raise InputError(f"{what} are fixed at the start, but {name} changes over time")

    def define(self, name: str, formula: Expr, *, drives_paths: bool) -> Expr:
        """Note a definition, and return its formula, without jumps if it `drives_paths`."""
        if self._is_time(formula):
            self._aliases.add(name)
        formula = self.without_jumps(formula) if drives_paths else formula
        if self.is_smooth(formula):
            self.smooth.add(name)
        return formula

    def without_jumps(self, expr: Expr) -> Expr:
        """Return the expression with hidden parameters in place of its jumps in time."""
        return rewrite(expr, self._replace_jump) if self.is_smooth(expr) else expr

    def mark(self, times: Collection[Expr], meaning: str) -> Name:
        """Return a new parameter that is set to 1 at each of the times."""
        at_start = Call("or", (ZERO, ZERO, *(Call("==", (TIME, time)) for time in times)))
        due = self.parameter(Initial(at_start), meaning, DUE)
        self.timetable += [Change(time, due.name, ONE) for time in times]
        return due

    def repeat(self, repeat: Repeat, name: str) -> Name:
        """Return a new parameter that is set to 1 whenever a repeating event is due.

        `Banks` sets it for a path that starts at such a time.
        """
        self.require_constant([part for part in repeat if part], f"the times of event {name}")
        due = self.parameter(ZERO, name, DUE)
        self.timetable.append(
            Change(repeat.first, due.name, ONE, every=repeat.every, last=repeat.last)
        )
        return due

    def trigger(self, name: str, event: Event) -> tuple[Expr, list[tuple[Name, Expr]]]:
        """Return an event's condition, and the hidden parameters that its firing must set.

        The condition changes only at a reaction or a breakpoint.
        """
        if event.when is not None:
            when = self.without_jumps(event.when)
            if self.is_smooth(when):
                when = self._replace_jump(Call("!=", (when, ZERO)))
            return when, []
        self.require_constant(event.at, f"the times of event {name}")
        due = self.repeat(event.repeat, name) if event.repeat else self.mark(event.at, name)
        fired = self.parameter(Number(-math.inf), name, LAST_FIRED)
        return due, [(due, ZERO), (fired, TIME)]

    def parameter(self, source: Parameter, owner: str, role: str) -> Name:
        """Declare a hidden parameter, with as many elements as its owner."""
        return self._declare(hidden_name(role, owner), source, self._sizes.get(owner))

    def size_of(self, name: str) -> int | None:
        """Return the number of elements of a name, or None if it is single."""
        return self._sizes.get(name)

    def parameter_for(self, expr: Expr, source: Parameter) -> Name:
        """Declare a hidden parameter that stands for an expression."""
        name = hidden_name(str(len(self.hidden)), f"({show(expr, meaning_of)})")
        return self._declare(name, source, length(expr))

    def _declare(self, name: str, source: Parameter, size: int | None) -> Name:
        self.hidden[name] = source
        self.moving.add(name)
        return self._sizes.declare(name, size)

    def _is_time(self, expr: Expr) -> bool:
        return isinstance(expr, Name) and expr.name in self._aliases

    def _replace_jump(self, node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.op in JUMPING and self.is_smooth(node)):
            return node
        if node.op in COMPARISONS:
            for op, (left, right) in ((node.op, node.args), (MIRRORED[node.op], node.args[::-1])):
                if self._is_time(left) and self.moving.isdisjoint(names_in(right)):
                    return self._compare(op, right)
        if not (self._searches and self._integrated.isdisjoint(names_in(node))):
            return node
        if node not in self._replacements:
            switch = self.parameter_for(node, ZERO)
            self._replacements[node] = switch
            self.switches[switch.name] = node
        return self._replacements[node]

    def _compare(self, op: str, moment: Expr) -> Expr:
        """Return what stands for `time op moment`, where the moment is known at the start."""
        if op in (">=", ">"):
            if (op, moment) not in self._replacements:
                time = self.parameter_for(moment, Initial(moment))
                at_start = Initial(Call(op, (TIME, time)))
                passed = self.parameter_for(Call(op, (TIME, moment)), at_start)
                self.timetable.append(Change(time, passed.name, ONE, just_after=op == ">"))
                self._replacements[op, moment] = passed
            return self._replacements[op, moment]
        if op == "==":
            return Call("and", (self._compare(">=", moment), self._compare("<=", moment)))
        return Call("not", (self._compare({"<": ">=", "<=": ">", "!=": "=="}[op], moment),))
