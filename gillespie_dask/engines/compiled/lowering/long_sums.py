"""Gives a long sum a register of its own, so that those who read it need not add it up.

A sum of counts becomes a *total*, which every change of a count keeps up to date as an integer.
Any other that several elements share becomes a definition.
"""

from typing import Any

import numpy as np

from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.expressions.trees import ZERO, Call, Expr, Name, Terms
from gillespie_dask.expressions.vectors import frozen, joined, spread, thawed
from gillespie_dask.model.network.elementwise import distinct_sums, is_long, length, select
from gillespie_dask.model.network.graph import terms_to_sums
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.typedefs import Ints

_DEEPEST_DEFINITION = 16


class LongSums:
    def __init__(self, problem: Problem, assembler: Any) -> None:
        self._problem, self._assembler = problem, assembler
        self._names: dict[tuple[Call, bool], str] = {}
        self.totals = Rows(1)  # their registers
        self.terms = Rows(2)  # a species, and a total that it adds to

    def named(self, expr: Expr, size: int | None, *, often: bool) -> Expr:
        if not isinstance(expr, Call) or self._assembler.constants.holds(expr):
            return expr
        if not isinstance(expr.data, Terms):
            return Call(expr.op, tuple(self.named(arg, size, often=often) for arg in expr.args))
        if is_long(expr.data):
            distinct, places = distinct_sums(expr)
            is_shared = len(expr.data.counts) < (size or 1)
            if name := self._name(distinct, often=often, is_shared=is_shared):
                return Name(name, None if length(distinct) is None else frozen(places))
        parts = zip(expr.args, expr.data.positions, strict=True)
        return expr._replace(args=tuple(self.named(a, len(own), often=often) for a, own in parts))

    def _name(self, sums: Call, *, often: bool, is_shared: bool) -> str | None:
        if (sums, often) in self._names:
            return self._names[sums, often]
        size, assembler = length(sums), self._assembler
        counts = self._counts_in(sums, size or 1, 0) if often else None
        if counts is None and not is_shared:
            return None
        name = hidden_name(f"sum{assembler.registers.count}", "")
        if counts is None:
            assembler.define(name, sums, size, often=often)
        else:
            assembler.constants.moving.add(name)
            self.terms.add(counts[1], self.totals.count + counts[0])
            self.totals.add(assembler.registers.add(name, size))
        self._names[sums, often] = name
        return name

    def _counts_in(self, expr: Expr, size: int, depth: int) -> tuple[Ints, Ints] | None:
        """The pairs of an element and a species that it adds up, if that is all it does."""
        problem = self._problem
        if isinstance(expr, Name) and expr.name in problem.species:
            return np.arange(size), spread(problem.species.of(expr), size)
        if isinstance(expr, Name) and expr.name in problem.definitions:
            formula = select(problem.definitions[expr.name], thawed(expr.places or 0))
            return (
                self._counts_in(formula, size, depth + 1) if depth < _DEEPEST_DEFINITION else None
            )
        if not isinstance(expr, Call):
            return (joined([]), joined([])) if expr == ZERO else None
        terms = expr.data if isinstance(expr.data, Terms) else None
        if expr.op != "+" and (terms is None or len(terms.counts) < size):
            return None
        found = []
        for place, arg in enumerate(expr.args):
            positions = terms.positions[place].array if terms else np.arange(size)
            if (own := self._counts_in(arg, len(positions), depth)) is None:
                return None
            found.append((positions[own[0]], own[1]))
        if terms:
            return terms_to_sums(found, terms).at(spread(thawed(terms.places), size))
        return joined([rows for rows, _ in found]), joined([species for _, species in found])
