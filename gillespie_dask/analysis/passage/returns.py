"""Tells from the form of a model's reactions what can still happen once a state is reached."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from functools import cache

from gillespie_dask.expressions import facts
from gillespie_dask.expressions.trees import Expr, Name
from gillespie_dask.model.network.network import Network, Reaction


class Forms:
    """The reactions of a network that is written out, whatever values its parameters have."""

    def __init__(self, network: Network, overridden: Collection[str]) -> None:
        """`overridden` are the inputs of the run, which may take the place of a definition."""
        self._network = network
        self._overridden = overridden
        self._touching: dict[str, set[str]] = defaultdict(set)
        for name, reaction in network.reactions.items():
            for species in (*reaction.reactants, *reaction.products, *dict(reaction.varying)):
                self._touching[species.name].add(name)

    def is_silent(self, empty: set[str]) -> bool:
        """Return True if nothing can happen once these species are zero."""
        network = self._network
        if network.has_registers or not network.assigned.isdisjoint(network.species):
            return False
        if any(event.after is not None for event in network.events.values()):
            return False
        is_zero = self._zero_with(empty)
        return all(_is_idle(reaction, is_zero) for reaction in network.reactions.values())

    def stays_beyond(self, terms: Counter[str], level: float, *, rising: bool) -> bool:
        """Return True if a sum of species that has reached the level can never come back.

        It may move only one way, or have fallen to a zero that no reaction can leave.
        """
        network = self._network
        is_of_species = all(name in network.species for name in terms)
        if network.has_registers or not is_of_species or not network.assigned.isdisjoint(terms):
            return False
        touching = {name for species in terms for name in self._touching[species]}
        reactions = [network.reactions[name] for name in touching]
        if rising:
            return not any(min(_steps(reaction, terms)) < 0 for reaction in reactions)
        raising = [reaction for reaction in reactions if max(_steps(reaction, terms)) > 0]
        is_zero = self._zero_with(terms)
        return all(level < 1 and _is_idle(reaction, is_zero) for reaction in raising)

    def _zero_with(self, empty: Collection[str]) -> Callable[[Expr], bool]:
        """Return a test of whether an expression is zero whenever these species are."""

        @cache
        def name_is_zero(name: str) -> bool:
            is_given = name in self._overridden or name.partition("[")[0] in self._overridden
            formula = None if is_given else self._network.definitions.get(name)
            return name in empty or (formula is not None and is_zero(formula))

        def is_zero(expr: Expr) -> bool:
            return facts.is_zero(
                expr,
                lambda part: isinstance(part, Name) and name_is_zero(part.name),
                lambda name: name.name not in self._network.species,
            )

        return is_zero


def _steps(reaction: Reaction, terms: Counter[str]) -> list[int]:
    """Return the changes that a reaction can make to a sum. A delay makes two in turn."""
    used = sum(terms[species.name] * count for species, count in reaction.reactants.items())
    made = sum(terms[species.name] * count for species, count in reaction.products.items())
    is_delayed = reaction.after is not None and not reaction.is_stay
    steps = [-used, made] if is_delayed else [made - used]
    if any(terms[species.name] for species, _ in reaction.varying):
        steps.append(1)
    return steps


def _is_idle(reaction: Reaction, is_zero: Callable[[Expr], bool]) -> bool:
    """Return True if the reaction can neither start nor have a completion pending."""
    if reaction.is_stay:
        return is_zero(next(iter(reaction.reactants)))
    rate = reaction.propensity
    return reaction.after is None and isinstance(rate, Expr) and is_zero(rate)
