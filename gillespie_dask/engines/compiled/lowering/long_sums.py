"""Gives a long sum a slot of its own, so that those who read it need not add it up.

A sum of counts becomes a *total*, which every change of a count keeps up to date as an integer.
Any other that several elements share becomes a definition.

A sum with weights, such as the force of infection on a hub, can become a *weighted total*. It is
the root of a binary tree of slots, whose leaves are its terms. A term is worked out again when what
it reads changes, and so are the slots above it. No rounding error can build up that way.
"""

from typing import Any, cast

import numpy as np

from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.methods import method_options
from gillespie_dask.expressions.trees import ONE, ZERO, Call, Expr, Name, Terms
from gillespie_dask.expressions.vectors import (
    edges_of,
    frozen,
    joined,
    ranges,
    spread,
    thawed,
)
from gillespie_dask.model.network import elementwise
from gillespie_dask.model.network.elementwise import distinct_sums, is_long, length, select, summed
from gillespie_dask.model.network.graph import terms_to_sums
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.typedefs import Floats, Ints

_DEEPEST_DEFINITION = 16
# A weighted total must have this many terms for each one that a change makes it work out again.
# Under the rejection method, a change to this is a new revision.
_LEAST_SAVING = 32
# The same holds for this. A shorter sum of simple terms that only a hub reads is cheap to bound
# whole, and among large counts that is seldom needed.
_LEAST_FOR_A_LONE_HUB = 512
# And for these. A *middling* sum of counts is worth a total if few others share its terms.
_LEAST_MIDDLING = 32
_MOST_MIDDLING_TOTALS = 2  # of one count


class LongSums:
    """Names the long sums in the expressions that an assembler is given."""

    def __init__(self, problem: Problem, assembler: Any) -> None:
        self._problem = problem
        self._assembler = assembler
        self._names: dict[tuple[Call, bool], str] = {}
        self._keeps_weighted_totals = method_options(problem).keeps_weighted_totals
        self._keeps_middling_totals = method_options(problem).keeps_middling_totals
        self._with_weighted_totals: dict[Call, Call] = {}
        self.totals = Rows(1)  # their slots
        self.weighted_terms = Rows(3)  # a term's program, its slot, and the slot of its total
        self.terms = Rows(2)  # a species, and a total that it adds to

    def named(self, expr: Expr, size: int | None, *, often: bool) -> Expr:
        """Return the expression, with a name in place of each long sum that is worth one."""
        if not isinstance(expr, Call) or self._assembler.constants.holds(expr):
            return expr
        if not isinstance(expr.data, Terms):
            return Call(expr.op, tuple(self.named(arg, size, often=often) for arg in expr.args))
        if often and self._keeps_weighted_totals:
            if expr not in self._with_weighted_totals:
                self._with_weighted_totals[expr] = self._keep_weighted_totals(expr, expr.data)
            expr = self._with_weighted_totals[expr]
        terms = cast(Terms, expr.data)
        if is_long(terms) or (often and self._is_middling(expr, terms)):
            distinct, places = distinct_sums(expr)
            is_shared = len(terms.counts) < (size or 1)
            name = self._name(distinct, often=often, is_shared=is_shared)
            if name:
                return Name(name, None if length(distinct) is None else frozen(places))
        parts = zip(expr.args, terms.positions, strict=True)
        args = tuple(self.named(arg, len(positions), often=often) for arg, positions in parts)
        return expr._replace(args=args)

    def _is_middling(self, sums: Call, terms: Terms) -> bool:
        """Return True for sums of counts that are not long, but are cheaper to keep up to date."""
        if not self._keeps_middling_totals or terms.counts.min() < _LEAST_MIDDLING:
            return False
        counts = self._counts_in(distinct_sums(sums)[0], len(terms.counts), 0)
        return counts is not None and np.bincount(counts[1]).max(initial=0) <= _MOST_MIDDLING_TOTALS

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

    def _keep_weighted_totals(self, sums: Call, terms: Terms) -> Call:
        """Return the sums, with a weighted total as the only term of each that is worth one."""
        is_kept = terms.counts >= elementwise.LONG_SUM
        if not is_kept.any():
            return sums
        distinct, places = distinct_sums(sums)
        if is_long(terms) and self._counts_in(distinct, len(terms.counts), 0) is not None:
            return sums  # a total of counts is cheaper
        long_sums, _ = self._without_common_factors(select(distinct, np.flatnonzero(is_kept)))
        terms_per_change = self._terms_per_change(long_sums)
        # With a dense matrix of contacts, a change would cost a branch of every tree.
        is_kept &= terms.counts >= _LEAST_SAVING * terms_per_change
        if terms_per_change == 1 and not is_long(terms):
            is_kept &= terms.counts >= _LEAST_FOR_A_LONE_HUB
        if not is_kept.any():
            return sums
        counts = np.where(is_kept, 1, terms.counts)
        starts = edges_of(counts)[:-1]
        kept, factor = self._without_common_factors(select(distinct, np.flatnonzero(is_kept)))
        totals = self._add_trees(kept)
        parts = [(starts[is_kept], totals if factor == ONE else Call("*", (factor, totals)))]
        if counts[~is_kept].any():
            others = select(distinct, np.flatnonzero(~is_kept))
            new_positions = ranges(starts[~is_kept], counts[~is_kept])
            for arg, positions in zip(others.args, cast(Terms, others.data).positions, strict=True):
                parts.append((new_positions[positions.array], arg))
        return cast(Call, summed(parts, counts, places))

    def _without_common_factors(self, sums: Call) -> tuple[Call, Expr]:
        """Split sums such as `sum(M[p, q] * S[p] * I[q])` into the rest and the factor `S[p]`."""
        terms = cast(Terms, sums.data)
        if len(sums.args) > 1:
            return sums, ONE
        first_rows = terms.origins[1, terms.edges.array[:-1]]
        first_of_its_sum = np.repeat(first_rows, terms.counts)[terms.positions[0].array]

        def split(part: Expr) -> tuple[Expr, Expr]:
            if self._assembler.constants.holds(part):
                return part, ONE
            if select(part, first_of_its_sum) == part:
                return ONE, select(part, first_rows)
            if isinstance(part, Call) and part.op in ("*", "/"):
                rests, factors = zip(*map(split, part.args), strict=True)
                if any(factor != ONE for factor in factors):
                    return Call(part.op, rests), Call(part.op, factors)
            return part, ONE

        rest, factor = split(sums.args[0])
        return sums._replace(args=(rest,)), factor

    def _terms_per_change(self, sums: Call) -> float:
        """Return the most times that the terms read any one count, also through definitions.

        It is infinite if they read no count, or can change when no count does.
        """
        problem = self._problem
        reads: dict[str, Floats] = {}  # for each element of a name that moves

        def add_reads(expr: Expr, times: Floats) -> None:
            if self._assembler.constants.holds(expr):
                return
            if isinstance(expr, Name):
                places = spread(thawed(expr.places or 0), len(times))
                size = problem.sizes.get(expr.name, 1)
                np.add.at(reads.setdefault(expr.name, np.zeros(size)), places, times)
            elif isinstance(expr, Call) and isinstance(expr.data, Terms):
                counts = expr.data.counts
                places = spread(thawed(expr.data.places), len(times))
                of_terms = np.repeat(np.bincount(places, times, len(counts)), counts)
                for arg, positions in zip(expr.args, expr.data.positions, strict=True):
                    add_reads(arg, of_terms[positions.array])
            elif isinstance(expr, Call):
                for arg in expr.args:
                    add_reads(arg, times)

        add_reads(sums, np.ones(length(sums) or 1))
        for name, formula in reversed(problem.definitions.items()):
            if name in reads:
                add_reads(formula, reads.pop(name))
        if not reads or any(name not in problem.species for name in reads):
            return np.inf
        return max(float(times.max()) for times in reads.values())

    def _add_trees(self, sums: Call) -> Expr:
        """Give each of these sums a tree, write its terms' programs, and name the roots."""
        assembler = self._assembler
        terms = cast(Terms, sums.data)
        counts = terms.counts
        tree_edges = edges_of(2 * counts - 1)
        roots = assembler.allocate(int(tree_edges[-1]))[tree_edges[:-1]]
        leaves = ranges(roots + counts - 1, counts)
        root_of_leaf = np.repeat(roots, counts)
        for arg, positions in zip(sums.args, terms.positions, strict=True):
            programs = assembler.program(arg, len(positions), often=True)
            self.weighted_terms.add(
                programs, leaves[positions.array], root_of_leaf[positions.array]
            )
        name = hidden_name(f"sum{roots[0]}", "weighted")
        assembler.slots[name] = roots
        assembler.constants.moving.add(name)
        self.totals.add(roots)
        return Name(name, frozen(np.arange(len(roots))))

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
