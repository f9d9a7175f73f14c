"""Tells from the form of a model's reactions what can still happen once a state is reached."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import NamedTuple

import xarray as xr

from gillespie_dask.errors import StoreError
from gillespie_dask.expressions import facts
from gillespie_dask.expressions.trees import Call, Expr, Name, names_in
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.flat import fits_written_out, written_out
from gillespie_dask.model.network.network import Network, Reaction, in_dependency_order
from gillespie_dask.problem.options import Accuracy
from gillespie_dask.runs.ensemble.continuous import model_to_run
from gillespie_dask.runs.ensemble.records import stored_model


class Threshold(NamedTuple):
    """A level, and the side of it on which it counts as passed."""

    level: float
    rising: bool  # passed at or above the level; else at or below it


def forms_behind(dataset: xr.Dataset) -> "Forms | None":
    """Return the forms of the model in the attributes, or None if it is large or has callables."""
    if "model" not in dataset.attrs:
        return None
    record = json.loads(dataset.attrs.get("ensemble", "{}"))
    try:
        model = stored_model(json.loads(dataset.attrs["model"]), {}, None, record)
    except StoreError:
        return None
    accuracy = Accuracy.from_record(record)
    network = model_to_run(model, record.get("method", ""), accuracy, None).network
    if not fits_written_out(network):
        return None
    return Forms(written_out(network), record.get("inputs", ()))


def operands(expr: Expr, op: str) -> list[Expr]:
    """Return all that an operator joins, however it is bracketed."""
    if isinstance(expr, Call) and expr.op == op:
        return [part for arg in expr.args for part in operands(arg, op)]
    return [expr]


class Forms:
    """Tells what a model's reactions can do from their form, whatever the parameters' values.

    The network is written out, with each element of an array under its flat name.
    """

    def __init__(self, network: Network, overridden: Collection[str]) -> None:
        """Take the network, and the names of the run's inputs, which may override a definition."""
        self.network = network
        self._formulas = {
            name: formula
            for name, formula in network.definitions.items()
            if name not in overridden and array_of(name) not in overridden
        }
        self._sums: dict[str, Counter[str]] = {}  # the terms of each formula that is a plain sum
        for name, formula in in_dependency_order(self._formulas).items():
            if all(isinstance(term, Name) for term in operands(formula, "+")):
                self._sums[name] = self.terms_of(names_in(formula))
        self._touching: dict[str, set[str]] = defaultdict(set)
        for name, reaction in network.reactions.items():
            for species in (*reaction.reactants, *reaction.products, *dict(reaction.varying)):
                self._touching[species.name].add(name)

    def terms_of(self, names: Iterable[str]) -> Counter[str]:
        """Return how often each name stands in their sum, with plain sums written out."""
        terms: Counter[str] = Counter()
        for name in names:
            terms.update(self._sums.get(name, [name]))
        return terms

    def is_silent(self, empty: set[str]) -> bool:
        """Return True if nothing can happen once these species are zero."""
        network = self.network
        if network.has_registers or not network.assigned.isdisjoint(network.species):
            return False
        if any(event.after is not None for event in network.events.values()):
            return False
        is_zero = self._zero_with(empty)
        return all(_is_idle(reaction, is_zero) for reaction in network.reactions.values())

    def stays_beyond(self, names: Iterable[str], threshold: Threshold) -> bool:
        """Return True if a sum of species that has reached the level can never come back.

        It may move only one way, or have fallen to a zero that no reaction can leave.
        """
        network = self.network
        terms = self.terms_of(names)
        is_of_species = all(name in network.species for name in terms)
        if network.has_registers or not is_of_species or not network.assigned.isdisjoint(terms):
            return False
        touching = {name for species in terms for name in self._touching[species]}
        reactions = [network.reactions[name] for name in touching]
        if threshold.rising:
            return not any(min(_steps(reaction, terms)) < 0 for reaction in reactions)
        raising = [reaction for reaction in reactions if max(_steps(reaction, terms)) > 0]
        is_zero = self._zero_with(terms)
        return all(threshold.level < 1 and _is_idle(reaction, is_zero) for reaction in raising)

    def _zero_with(self, empty: Collection[str]) -> Callable[[Expr], bool]:
        """Return a test of whether an expression is zero whenever these species are."""

        @cache
        def name_is_zero(name: str) -> bool:
            formula = self._formulas.get(name)
            return name in empty or (formula is not None and is_zero(formula))

        def is_zero(expr: Expr) -> bool:
            return facts.is_zero(
                expr,
                lambda part: isinstance(part, Name) and name_is_zero(part.name),
                lambda name: name.name not in self.network.species,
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
