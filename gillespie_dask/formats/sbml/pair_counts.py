"""Laws that a file already writes as a count of pairs or triples: `k * A * (A - 1) / 2` for `2 A`.

What such a law subtracts is molecules, and not units of amount or a reverse reaction.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from gillespie_dask.expressions.pairs import Offset, guard_of, offset_of
from gillespie_dask.expressions.trees import ZERO, Call, Expr, less, names_in, nodes, rewrite
from gillespie_dask.formats.algebra import call, multiply, number
from gillespie_dask.formats.draft import Draft
from gillespie_dask.formats.sbml.forms import has_factor, replace_factor


class PairCounts:
    """For the reactants of one direction of a reaction, which include fixed species."""

    def __init__(self, draft: Draft, reactants: Counter[str]) -> None:
        self._draft, self._copies = draft, reactants

    def counted(self, law: Expr) -> set[str]:
        """The species whose pairs `law` counts."""
        if max(self._copies.values(), default=0) < 2:
            return set()
        names = set()
        for node in nodes(law):
            if isinstance(node, Call) and (node.op == "*" or self._offset(node)):
                own = {o.name.name for o in map(self._offset, nodes(node)) if o}
                names |= {name for name in own if has_factor(node, name)}
        return names

    def is_factor(self, terms: Sequence[Expr], outer: Sequence[Expr]) -> bool:
        """Whether a sum, with what multiplies it, is part of a count of pairs."""
        total = call("+", *terms)
        offset = self._offset(total)
        return offset is not None and has_factor(multiply(*outer, total), offset.name.name)

    def bracketed(self, terms: Sequence[Expr]) -> Sequence[Expr]:
        """The terms of a sum, with `k * A^2 - k * A` among others as one."""
        for place, both in enumerate(pairwise(terms)):
            if len(terms) > 2 and self.is_factor(both, ()):
                return [*terms[:place], call("+", *both), *terms[place + 2 :]]
        return terms

    def without_offsets(self, law: Expr) -> Expr:
        """`k * A * A / 2`, which shows whether anything else can make the law negative."""
        names = self.counted(law)

        def replace(node: Expr) -> Expr:
            offset = self._offset(node)
            return offset.whole if offset and offset.name.name in names else node

        return rewrite(law, replace) if names else law

    def in_molecules(self, law: Expr) -> Expr:
        """`(A - 1) / scale` for `A / scale - 1`, and `A >= 2` for a guard `A / scale > 1`."""
        names = self.counted(law)

        def replace(node: Expr) -> Expr:
            if (offset := self._offset(node)) and offset.name.name in names:
                left = less(offset.name, offset.molecules)
                is_level = offset.name.name not in self._draft.species  # it need not be whole
                left = call("max", left, ZERO) if is_level else left
                return replace_factor(offset.whole, offset.name, left) or node
            if (guard := guard_of(node)) and self._is_in_units(guard.offset):
                name = guard.offset.name
                if name.name in names and guard.least <= self._copies[name.name]:
                    return call(">=" if guard.is_met else "<", name, number(guard.least))
            return node

        return rewrite(law, replace) if names else law

    def _offset(self, node: Expr) -> Offset | None:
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
        return all(not isinstance(s, Call) and units.issuperset(names_in(s)) for s in offset.sizes)
