"""Binds the entries under `reactions`, and checks that each rate reads what it uses up."""

import functools
from collections.abc import Container, Mapping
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
    """Binds reactions. `sections` tells where each of the model's names is declared.

    The `variables` stand among the parameters there.
    """

    def __init__(
        self, binder: Binder, sections: Mapping[str, str], variables: Container[str]
    ) -> None:
        self.binder = binder
        self.sections = sections
        self.variables = variables

    def reaction(self, value: Any, scope: Scope) -> Reaction:
        """Return the reaction that an entry stands for, for all the elements in scope."""
        left, right, varying_terms, rate, delay = written_equation(value)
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
        earlier: list[Name] = []
        reactants = self._side(left, scope, earlier)
        products = self._side(right, scope, earlier)
        propensity = rate if is_callback else ZERO
        if rate is not None and not is_callback:
            propensity = self.binder.expression(rate, scope, reactants)
        varying = tuple([self._varying(*product, scope, earlier) for product in varying_terms])
        after = None if delay is None else self.binder.expression(delay, scope, once=True)
        return Reaction(reactants, products, propensity, varying, after, rate is None)

    def _varying(
        self, product: Reference, text: str, scope: Scope, earlier: list[Name]
    ) -> tuple[Name, Expr]:
        """Return a product whose number is an expression, and that expression."""
        name = self._species(product, scope, earlier)
        number = self.binder.expression(text, scope, once=True)
        is_count = isinstance(number, Name) and self.sections.get(number.name) == "species"
        if is_count and not text.startswith("("):
            raise ModelError(
                f"expected '+' between {text} and {product.name}; "
                f"for one {product.name} for each {text}, write ({text}) {product.name}"
            )
        return name, number

    def _species(self, reference: Reference, scope: Scope, earlier: list[Name]) -> Name:
        """Return the species that a term names, and add it to those of the `earlier` terms.

        In a family, two terms name the same species for all of its elements or for none.
        """
        name = self.binder.element(reference, scope)
        if reference.name in self.variables:
            raise ModelError(
                f"{reference.name} is a variable, so it can be no reactant or product. "
                f"A propensity can read it, and its own rate or an event can change it"
            )
        if name is None or self.sections.get(name.name) != "species":
            species = sorted(
                declared for declared, section in self.sections.items() if section == "species"
            )
            wrong = reference.name
            raise ModelError(f"{brief(wrong)} is not a species{suggest(wrong, species)}")
        if scope.size is not None and name.places is not None:
            for other in earlier:
                if other.name == name.name and common(_same_place(other, name)):
                    return other
            earlier.append(name)
        return name

    def _side(self, side: Side, scope: Scope, earlier: list[Name]) -> dict[Name, int]:
        counts: dict[Name, int] = {}
        for reference, count in side:
            name = self._species(reference, scope, earlier)
            counts[name] = counts.get(name, 0) + count
            if counts[name] > MAX_STOICHIOMETRY:
                raise ModelError(f"a stoichiometry must be at most {MAX_STOICHIOMETRY:,}")
        return counts


def _same_place(a: Name, b: Name) -> Any:
    return a.places is None or b.places is None or thawed(a.places) == thawed(b.places)


class ReactantCheck:
    """Refuses a propensity that ignores a species which its reaction uses up.

    Such a propensity is most often a rate constant that was written without `mass_action`.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._inputs = functools.cache(self._read_by)

    def check(self, name: str, written: Any) -> None:
        """Check the family of reactions with this name, which comes from the entry `written`."""
        reaction = self._network.reactions[name]
        size = self._network.families.sizes.get(name)
        if not isinstance(reaction.propensity, Expr) or reaction.propensity == ZERO:
            return
        doubtful: Any = False  # for each element, whether it does not read a reactant directly
        for species, count in reaction.reactants.items():
            if reaction.products.get(species, 0) < count:
                same = (leaf for leaf in leaves(reaction.propensity) if leaf.name == species.name)
                doubtful |= sum(_same_place(leaf, species) for leaf in same) == 0
        if doubtful is not False and np.any(doubtful):
            rows = np.flatnonzero(np.broadcast_to(doubtful, size or 1))
            sample = rows[:: 1 + len(rows) // _MOST_FOLLOWED]
            for element in self._network.written(name, sample):
                self._check_element(element, written)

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
        """Return True if any of the names in `reads` leads to the species through definitions.

        The search is breadth first, since the species is seldom far, and a branch may be wide.
        """
        queue = list(dict.fromkeys(reads))
        seen = set(queue)
        for name in queue:
            if species in self._inputs(name):
                return True
            more = self._inputs(name) - seen
            seen |= more
            queue += more
        return False
