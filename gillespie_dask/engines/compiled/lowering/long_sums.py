"""Gives a long sum a slot of its own, so that those who read it need not add it up.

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
    """Names the long sums in the expressions that an assembler is given."""

    def __init__(self, problem: Problem, assembler: Any) -> None:
        self._problem = problem
        self._assembler = assembler
        self._names: dict[tuple[Call, bool], str] = {}
        self.totals = Rows(1)  # their slots
        self.terms = Rows(2)  # a species, and a total that it adds to

    def named(self, expr: Expr, size: int | None, *, often: bool) -> Expr:
        """Return the expression, with a name in place of each long sum that is worth one."""
        if not isinstance(expr, Call) or self._assembler.constants.holds(expr):
            return expr
        if not isinstance(expr.data, Terms):
            return Call(expr.op, tuple(self.named(arg, size, often=often) for arg in expr.args))
        if is_long(expr.data):
            distinct, places = distinct_sums(expr)
            is_shared = len(expr.data.counts) < (size or 1)
            name = self._name(distinct, often=often, is_shared=is_shared)
            if name:
                return Name(name, None if length(distinct) is None else frozen(places))
        parts = zip(expr.args, expr.data.positions, strict=True)
        args = tuple(self.named(arg, len(positions), often=often) for arg, positions in parts)
        return expr._replace(args=args)

    def _name(self, sums: Call, *, often: bool, is_shared: bool) -> str | None:
        """Make a total or a definition of these sums and return its name, or else None."""
        if (sums, often) in self._names:
            return self._names[sums, often]
        size = length(sums)
        assembler = self._assembler
        counts = self._counts_in(sums, size or 1, 0) if often else None
        if counts is None and not is_shared:
            return None
        name = hidden_name(f"sum{assembler.slots.count}", "")
        if counts is None:
            assembler.define(name, sums, size, often=often)
        else:
            assembler.constants.moving.add(name)
            self.terms.add(counts[1], self.totals.count + counts[0])
            self.totals.add(assembler.slots.add(name, size))
        self._names[sums, often] = name
        return name

    def _counts_in(self, expr: Expr, size: int, depth: int) -> tuple[Ints, Ints] | None:
        """Return the pairs of an element and a species that it adds up, or None if it does more."""
        problem = self._problem
        if isinstance(expr, Name) and expr.name in problem.species:
            return np.arange(size), spread(problem.species.of(expr), size)
        if isinstance(expr, Name) and expr.name in problem.definitions:
            formula = select(problem.definitions[expr.name], thawed(expr.places or 0))
            if depth >= _DEEPEST_DEFINITION:
                return None
            return self._counts_in(formula, size, depth + 1)
        if not isinstance(expr, Call):
            return (joined([]), joined([])) if expr == ZERO else None
        terms = expr.data if isinstance(expr.data, Terms) else None
        if expr.op != "+" and (terms is None or len(terms.counts) < size):
            return None
        parts = []
        for place, arg in enumerate(expr.args):
            positions = terms.positions[place].array if terms else np.arange(size)
            pairs = self._counts_in(arg, len(positions), depth)
            if pairs is None:
                return None
            elements, species = pairs
            parts.append((positions[elements], species))
        if terms:
            return terms_to_sums(parts, terms).at(spread(thawed(terms.places), size))
        return joined([rows for rows, _ in parts]), joined([species for _, species in parts])
