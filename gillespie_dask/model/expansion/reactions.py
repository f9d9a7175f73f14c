"""An entry under `reactions` to its trees, and the check that a rate reads what it uses up."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.parser import Reference
from gillespie_dask.expressions.trees import ZERO, Expr, Name, names_in, quote
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.expansion.scopes import Scope, common
from gillespie_dask.model.network.elementwise import leaves
from gillespie_dask.model.network.network import Network, Reaction, Timed
from gillespie_dask.model.reactions import MAX_STOICHIOMETRY, ONE_PROPENSITY, Side, written_equation

_MOST_FOLLOWED = 16  # elements of one family are followed through the definitions that they read


class ReactionBinder:
    def __init__(self, binder: Binder, sections: Mapping[str, str]) -> None:
        self.binder, self.sections = binder, sections

    def reaction(self, value: Any, scope: Scope) -> Reaction:
        left, right, numbers, rate, delay = written_equation(value)
        if rate is None and delay is None:
            raise ModelError(ONE_PROPENSITY)
        if rate is None and [count for _, count in left] != [1]:
            raise ModelError(
                "a stay takes one individual of one species, as in 'E -> I after 5'; "
                "any other reaction needs a propensity, as in 'A + B -> C @ k * A * B after 5'"
            )
        is_callback = callable(rate) or isinstance(rate, Timed)
        if is_callback and scope.size is not None:
            raise ModelError("a callable propensity serves one reaction, so it takes no axes")
        known: list[Name] = []
        reactants, products = self._side(left, scope, known), self._side(right, scope, known)
        propensity = rate if is_callback else ZERO
        if rate is not None and not is_callback:
            propensity = self.binder.expression(rate, scope, reactants)
        varying = tuple([self._varying(*product, scope, known) for product in numbers])
        after = None if delay is None else self.binder.expression(delay, scope, once=True)
        return Reaction(reactants, products, propensity, varying, after, rate is None)

    def _varying(
        self, product: Reference, text: str, scope: Scope, known: list[Name]
    ) -> tuple[Name, Expr]:
        name = self._species(product, scope, known)
        number = self.binder.expression(text, scope, once=True)
        is_count = isinstance(number, Name) and self.sections.get(number.name) == "species"
        if is_count and not text.startswith("("):
            raise ModelError(
                f"expected '+' between {text} and {product.name}; "
                f"for one {product.name} for each {text}, write ({text}) {product.name}"
            )
        return name, number

    def _species(self, reference: Reference, scope: Scope, known: list[Name]) -> Name:
        """The species that a term names. `known` holds those of the reaction's earlier terms.

        In a family, two terms name the same species for all of its elements or for none.
        """
        name = self.binder.element(reference, scope)
        if name is None or self.sections.get(name.name) != "species":
            species = sorted(n for n, section in self.sections.items() if section == "species")
            wrong = reference.name
            raise ModelError(f"{brief(wrong)} is not a species{suggest(wrong, species)}")
        if scope.size is not None and name.places is not None:
            for other in known:
                if other.name == name.name and common(_same_place(other, name)):
                    return other
            known.append(name)
        return name

    def _side(self, side: Side, scope: Scope, known: list[Name]) -> dict[Name, int]:
        counts: dict[Name, int] = {}
        for reference, count in side:
            name = self._species(reference, scope, known)
            counts[name] = counts.get(name, 0) + count
            if counts[name] > MAX_STOICHIOMETRY:
                raise ModelError(f"a stoichiometry must be at most {MAX_STOICHIOMETRY:,}")
        return counts


def _same_place(a: Name, b: Name) -> Any:
    return a.places is None or b.places is None or thawed(a.places) == thawed(b.places)


class ReactantCheck:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._inputs = functools.cache(self._read_by)

    def check(self, name: str, written: Any) -> None:
        """`written` is the entry that this family comes from."""
        reaction, size = self._network.reactions[name], self._network.families.sizes.get(name)
        if not isinstance(reaction.propensity, Expr) or reaction.propensity == ZERO:
            return
        doubtful: Any = False
        for species, count in reaction.reactants.items():
            if reaction.products.get(species, 0) < count:
                same = (leaf for leaf in leaves(reaction.propensity) if leaf.name == species.name)
                doubtful |= sum(_same_place(leaf, species) for leaf in same) == 0
        if doubtful is not False and np.any(doubtful):
            rows = np.flatnonzero(np.broadcast_to(doubtful, size or 1))
            for flat in self._network.written(name, rows[:: 1 + len(rows) // _MOST_FOLLOWED]):
                self._check_element(flat, written)

    def _check_element(self, reaction: Reaction, written: Any) -> None:
        assert isinstance(reaction.propensity, Expr)
        reads = names_in(reaction.propensity)
        for species, count in reaction.reactants.items():
            name = species.name
            if reaction.products.get(species, 0) >= count or reaction.propensity == ZERO:
                continue
            if name not in reads and not self._reads_through_definitions(reads, name):
                rate = str(written_equation(written).rate)
                factor = f"({rate})" if set("+-<>= ") & set(rate) else rate
                spelled = name if name.endswith("]") else quote(name)
                raise ModelError(
                    f"the reaction uses up {name}, but its propensity does not read it. "
                    f"After '@' stands the whole propensity: write mass_action({rate}) for a rate "
                    f"constant, {factor} * {spelled} for a rate for each {name}, "
                    f"or {factor} * ({spelled} > 0) for a constant flow while any is left"
                )

    def _read_by(self, name: str) -> frozenset[str]:
        if self._network.families.section_of(name) != "definitions":
            return frozenset()
        return frozenset(names_in(self._network.element(name)))

    def _reads_through_definitions(self, reads: list[str], species: str) -> bool:
        """Breadth first, since the species is seldom far, and other branches may be wide."""
        queue = list(dict.fromkeys(reads))
        seen = set(queue)
        for name in queue:
            if species in self._inputs(name):
                return True
            more = self._inputs(name) - seen
            seen |= more
            queue += more
        return False
