"""Laws that a file already writes as a count of pairs or triples: `k * A * (A - 1) / 2` for `2 A`.

What such a law subtracts is molecules, and not units of amount or a reverse reaction. A factor such
as `A - 1` is called an offset.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from gillespie_dask.expressions.algebra import call, multiply, number
from gillespie_dask.expressions.pairs import Offset, guard_of, offset_of
from gillespie_dask.expressions.trees import ZERO, Call, Expr, less, names_in, nodes, rewrite
from gillespie_dask.formats.draft import Draft
from gillespie_dask.formats.sbml.laws.forms import has_factor, replace_factor


class PairCounts:
    """Finds counts of pairs among the reactants of one direction, fixed species included."""

    def __init__(self, draft: Draft, reactants: Counter[str]) -> None:
        self._draft = draft
        self._copies = reactants

    def counted(self, law: Expr) -> set[str]:
        """Return the species whose pairs `law` counts."""
        if max(self._copies.values(), default=0) < 2:
            return set()
        names = set()
        for node in nodes(law):
            if isinstance(node, Call) and (node.op == "*" or self._offset(node)):
                offsets = filter(None, map(self._offset, nodes(node)))
                offset_species = {offset.name.name for offset in offsets}
                names |= {name for name in offset_species if has_factor(node, name)}
        return names

    def is_factor(self, terms: Sequence[Expr], outer: Sequence[Expr]) -> bool:
        """Return True if a sum, with what multiplies it, is part of a count of pairs."""
        total = call("+", *terms)
        offset = self._offset(total)
        return offset is not None and has_factor(multiply(*outer, total), offset.name.name)

    def bracketed(self, terms: Sequence[Expr]) -> Sequence[Expr]:
        """Return the terms of a longer sum, with `k * A^2 - k * A` joined into one."""
        for place, both in enumerate(pairwise(terms)):
            if len(terms) > 2 and self.is_factor(both, ()):
                return [*terms[:place], call("+", *both), *terms[place + 2 :]]
        return terms

    def without_offsets(self, law: Expr) -> Expr:
        """Turn `k * A * (A - 1)` into `k * A * A`.

        That shows whether anything else can make the law negative.
        """
        names = self.counted(law)

        def replace(node: Expr) -> Expr:
            offset = self._offset(node)
            return offset.whole if offset and offset.name.name in names else node

        return rewrite(law, replace) if names else law

    def in_molecules(self, law: Expr) -> Expr:
        """Make a scaled law subtract molecules, and not units of amount.

        `A / scale - 1` becomes `(A - 1) / scale`, and a guard `A / scale > 1` becomes `A >= 2`.
        """
        names = self.counted(law)

        def replace(node: Expr) -> Expr:
            offset = self._offset(node)
            if offset and offset.name.name in names:
                left = less(offset.name, offset.molecules)
                is_level = offset.name.name not in self._draft.species  # it need not be whole
                left = call("max", left, ZERO) if is_level else left
                return replace_factor(offset.whole, offset.name, left) or node
            guard = guard_of(node)
            if guard and self._is_in_units(guard.offset):
                name = guard.offset.name
                if name.name in names and guard.least <= self._copies[name.name]:
                    return call(">=" if guard.is_met else "<", name, number(guard.least))
            return node

        return rewrite(law, replace) if names else law

    def _offset(self, node: Expr) -> Offset | None:
        """Return the offset that a node is, if it subtracts fewer than the reaction takes."""
        offset = offset_of(node)
        if (
            offset
            and offset.molecules < self._copies[offset.name.name]
            and self._is_in_units(offset)
        ):
            return offset
        return None

    def _is_in_units(self, offset: Offset) -> bool:
        units = self._draft.unit_factors
        return all(
            not isinstance(size, Call) and units.issuperset(names_in(size)) for size in offset.sizes
        )
