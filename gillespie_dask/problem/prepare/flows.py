"""Finds the reactions that a binomial step cannot treat as a plain hazard on each individual.

A rate is a *hazard* if it is the count that it uses up, times something that does not rise as that
count falls. Any other rate is a *flow*, such as so many doses a day, or a capacity. The rules go by
the names that the model declares, so all the elements of an array of reactions are stepped alike,
and it does not matter how an engine has the arrays divided or written out.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import Flag, IntFlag, auto

import numpy as np

from gillespie_dask.expressions.facts import CONDITIONS, can_be_negative
from gillespie_dask.expressions.functions import FUNCTIONS, Shape
from gillespie_dask.expressions.trees import (
    SUM,
    ZERO,
    Call,
    Expr,
    Name,
    names_in,
    plain_numbers,
)
from gillespie_dask.model.network.graph import reachable
from gillespie_dask.model.network.network import Network, Reaction, dependency_order


class Care(IntFlag):
    """What a step does for a reaction beyond drawing its hazard."""

    PROBED = auto()  # its rate is tried further along the step, to find the part that is steady
    CHECKED = auto()  # it stops firing at a state where its rate is zero


class _Drift(Flag):
    """The ways in which a value may move as one reaction keeps firing."""

    STEADY = 0
    FALLS = auto()  # with the count that is used up
    RISES = auto()  # as that count falls
    GAINS = auto()  # with a product
    LOSES = auto()  # as a product grows
    CLOSES = auto()  # it may reach zero while some of the count are left


_NEGATED = {
    _Drift.FALLS: _Drift.RISES,
    _Drift.RISES: _Drift.FALLS,
    _Drift.GAINS: _Drift.LOSES,
    _Drift.LOSES: _Drift.GAINS,
    _Drift.CLOSES: _Drift.CLOSES,
}
# A divisor such as `N - V` counts those who are left, so a product stands in for them there.
_INVERTED = {
    _Drift.FALLS: _Drift.RISES,
    _Drift.RISES: _Drift.FALLS,
    _Drift.LOSES: _Drift.RISES,
}


def declared_name(network: Network, name: str) -> str:
    """Return the array that a family belongs to, or else the name itself."""
    return network.families.members.get(name, (name,))[0]


def irregular_reactions(network: Network) -> dict[str, Care]:
    """Return the care that each declared reaction needs, leaving out the plain hazards."""
    return network.remembered("irregular", None, lambda: _classify(network))


def drives_a_rate(network: Network, species: str) -> bool:
    """Tell whether a declared species is a factor of a reaction that does not use it up."""
    formulas = _Formulas(network)
    for reaction in network.reactions.values():
        used = [declared_name(network, name.name) for name in _used_up(reaction)]
        if isinstance(reaction.propensity, Expr) and species not in used:
            firing = _Firing(formulas, reaction.propensity, {species: _Drift.FALLS})
            if firing.per_individual(reaction.propensity, None) is not None:
                return True
    return False


def _classify(network: Network) -> dict[str, Care]:
    formulas = _Formulas(network)
    cares: dict[str, Care] = defaultdict(lambda: Care(0))
    for name, reaction in network.reactions.items():
        if not reaction.is_stay:
            care_for = _care_for if _used_up(reaction) else _care_for_birth
            cares[declared_name(network, name)] |= care_for(formulas, reaction)
    for name in _using_up_their_partners(network):
        cares[declared_name(network, name)] |= Care.CHECKED
    return {name: care for name, care in cares.items() if care}


def _used_up(reaction: Reaction) -> list[Name]:
    return [name for name, change in reaction.changes.items() if change < 0]


def _care_for(formulas: "_Formulas", reaction: Reaction) -> Care:
    """Return the care for a reaction that uses up a species."""
    if not isinstance(reaction.propensity, Expr):
        return Care.PROBED | Care.CHECKED  # the NumPy engine tries out whether it is a hazard
    network = formulas.network
    used = _used_up(reaction)[0]
    moved = {declared_name(network, name.name): _Drift.GAINS for name in reaction.changes}
    moved[declared_name(network, used.name)] = _Drift.FALLS
    drift = _Firing(formulas, reaction.propensity, moved).per_individual(reaction.propensity, used)
    if drift is None or _Drift.RISES in drift:
        return Care.PROBED | Care.CHECKED
    return Care.CHECKED if _Drift.CLOSES in drift else Care(0)


def _care_for_birth(formulas: "_Formulas", reaction: Reaction) -> Care:
    """Return the care for a reaction that uses up nothing. Its products may switch it off."""
    if not isinstance(reaction.propensity, Expr):
        return Care.CHECKED
    moved = {declared_name(formulas.network, name.name): _Drift.GAINS for name in reaction.changes}
    drift = _Firing(formulas, reaction.propensity, moved).drift(reaction.propensity)
    return Care.CHECKED if _Drift.CLOSES in drift else Care(0)


def _using_up_their_partners(network: Network) -> list[str]:
    """Return the reactions that could use up, within one step, the very partners that they need.

    `2 A -> A` needs another A. `A + B -> A` with `A + B -> B` is a cycle of the same kind.
    """
    needs: dict[str, set[str]] = defaultdict(set)
    links = []
    for name, reaction in network.reactions.items():
        for used in _used_up(reaction):
            for partner, count in reaction.reactants.items():
                if partner != used or count > 1:
                    species = declared_name(network, used.name)
                    needed = declared_name(network, partner.name)
                    needs[species].add(needed)
                    links.append((name, species, needed))
    reached = functools.cache(lambda species: reachable([species], needs))
    return [name for name, species, needed in links if species in reached(needed)]


class _Formulas:
    """What is worked out once about a network's formulas, for all of its reactions."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._reads = {
            name: self._read_by(formula) for name, formula in network.definitions.items()
        }
        self._ranks = {name: rank for rank, name in enumerate(dependency_order(self._reads))}
        self._sums: dict[int, tuple[frozenset[str], list[Expr]]] = {}

    def definitions_behind(self, expr: Expr) -> list[str]:
        """Return the definitions that `expr` needs, each after those that it reads."""
        return sorted(reachable(self._read_by(expr), self._reads), key=self._ranks.__getitem__)

    def terms(self, total: Call) -> tuple[frozenset[str], list[Expr]]:
        """Return a sum's plain species and its other terms, so that a long total costs little."""
        if id(total) not in self._sums:
            species = set()
            others = []
            for term in total.args:
                if isinstance(term, Name) and term.name in self.network.species:
                    species.add(declared_name(self.network, term.name))
                else:
                    others.append(term)
            self._sums[id(total)] = frozenset(species), others
        return self._sums[id(total)]

    def _read_by(self, expr: Expr) -> set[str]:
        return {name for name in names_in(expr) if name in self.network.definitions}


class _Firing:
    """How the parts of one rate move as its reaction fires."""

    def __init__(self, formulas: _Formulas, rate: Expr, moved: Mapping[str, _Drift]) -> None:
        """Work out the definitions. `moved` has the drift of each species that changes."""
        self._formulas = formulas
        self._moved = moved
        self._drifts: dict[str, _Drift] = {}
        self._hazards: dict[str, _Drift | None] = {}
        for name in formulas.definitions_behind(rate):
            self._drifts[name] = self.drift(formulas.network.definitions[name])
            self._hazards[name] = self.per_individual(formulas.network.definitions[name], None)

    def per_individual(self, expr: Expr, used: Name | None) -> _Drift | None:
        """Return the drift of `expr` divided by the used count, or None if that is no factor.

        Without `used`, any element of the used array serves. Sums and definitions have their own
        places, which cannot be compared with the reaction's.
        """
        if isinstance(expr, Name):
            if expr.name in self._hazards:
                return self._hazards[expr.name]
            is_used = expr == used if used else self.drift(expr) == _Drift.FALLS
            return _Drift.STEADY if is_used else None
        if not isinstance(expr, Call):
            return _Drift.STEADY if expr == ZERO else None
        op, args, _ = expr
        if op in ("+", "min", "max", SUM):
            return self._of_all(args, None if op == SUM else used)
        if op == "if":
            drift = self._of_all(args[1:], used)
            return None if drift is None else drift | self._gate(args[:1])
        if op == "*":
            for place, factor in enumerate(args):
                if (drift := self.per_individual(factor, used)) is not None:
                    return drift | self._of_product(args[:place] + args[place + 1 :])
        if op in ("/", "^") and (drift := self.per_individual(args[0], used)) is not None:
            if op == "/":
                return drift | _mapped(self.drift(args[1]), _INVERTED)
            return drift | _Drift.FALLS if _is_at_least(args[1], 1) else None
        return None

    def _of_all(self, parts: Iterable[Expr], used: Name | None) -> _Drift | None:
        """Return the drifts per individual of all the parts together, or None if one has none."""
        combined = _Drift.STEADY
        for part in parts:
            if (drift := self.per_individual(part, used)) is None:
                return None
            combined |= drift
        return combined

    def drift(self, expr: Expr) -> _Drift:
        """Return the ways in which an expression may move as the reaction keeps firing."""
        if isinstance(expr, Name):
            array = declared_name(self._formulas.network, expr.name)
            return self._drifts.get(expr.name, self._moved.get(array, _Drift.STEADY))
        if not isinstance(expr, Call):
            return _Drift.STEADY
        op, args, _ = expr
        if op in ("+", SUM):
            return self._of_sum(expr)
        if op == "*":
            return self._of_product(args)
        if op in CONDITIONS:
            return self._gate(args)
        if op == "if":
            return self._gate(args[:1]) | _union(map(self.drift, args[1:]))
        if op == "/":
            return self.drift(args[0]) | _mapped(self.drift(args[1]), _INVERTED)
        drift = _union(map(self.drift, args))
        if op == "neg":
            return _mapped(drift, _NEGATED)
        if op == "^":
            return drift if _is_at_least(args[1], 0) else drift | _mapped(drift, _INVERTED)
        if op in FUNCTIONS and FUNCTIONS[op].shape == Shape.INCREASING:
            return drift | self._gate(args) if FUNCTIONS[op].jumps else drift
        return drift | _mapped(drift, _NEGATED)

    def _of_sum(self, total: Call) -> _Drift:
        species, others = self._formulas.terms(total)
        drift = _union(way for name, way in self._moved.items() if name in species)
        drift |= _union(map(self.drift, others))
        # A total of both the used species and the product, such as a population, stays as it is.
        for balanced in (_Drift.FALLS | _Drift.GAINS, _Drift.RISES | _Drift.LOSES):
            if balanced in drift:
                drift &= ~balanced
        if _Drift.FALLS in drift and any(map(_may_subtract, others)):
            drift |= _Drift.CLOSES
        if _Drift.LOSES in drift:  # as in `beds - H`
            drift |= _Drift.CLOSES
        return drift

    def _of_product(self, factors: tuple[Expr, ...]) -> _Drift:
        drift = _union(map(self.drift, factors))
        negative = list(filter(_has_a_minus, factors))
        if len(negative) % 2 == 0:
            return drift
        # A constant such as `-k` turns the drift round. An array may have both signs.
        is_certain = all(
            not self.drift(factor) and np.ndim(plain_numbers(factor)) == 0 for factor in negative
        )
        return _mapped(drift, _NEGATED) if is_certain else drift | _mapped(drift, _NEGATED)

    def _gate(self, operands: Iterable[Expr]) -> _Drift:
        """Return CLOSES if a condition on these operands reads what the reaction changes."""
        return _Drift.CLOSES if _union(map(self.drift, operands)) else _Drift.STEADY


def _union(drifts: Iterable[_Drift]) -> _Drift:
    return functools.reduce(operator.or_, drifts, _Drift.STEADY)


def _mapped(drift: _Drift, ways: Mapping[_Drift, _Drift]) -> _Drift:
    return _union(new for old, new in ways.items() if old in drift)


def _is_at_least(expr: Expr, least: float) -> bool:
    values = plain_numbers(expr)
    return values is not None and bool(np.min(values) >= least)


def _may_subtract(term: Expr) -> bool:
    """Return True if a term can be negative though no name in it is."""
    return can_be_negative(term, lambda _: False)


def _has_a_minus(expr: Expr) -> bool:
    if plain_numbers(expr) is not None:
        return not _is_at_least(expr, 0)
    return isinstance(expr, Call) and expr.op == "neg"
