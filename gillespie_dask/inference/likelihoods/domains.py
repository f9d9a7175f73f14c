"""Finds the values that a model can take for a name: its *domain*.

A rate, a count and a delay cannot be negative, and a probability cannot pass 1. These demands are
followed back through the model's formulas to the names that are tried. No parameter's value is
used but for its sign, so a domain holds whatever inputs a likelihood has.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS, LIMITS, written_name
from gillespie_dask.expressions.facts import CONDITIONS, can_be_negative, is_zero
from gillespie_dask.expressions.trees import (
    SUM,
    TIME,
    Call,
    Expr,
    Initial,
    Name,
    Number,
    names_in,
    nodes,
)
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.inference.likelihoods.settable import models_with
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.elementwise import parts_of
from gillespie_dask.model.network.network import SECTIONS, Network, Steps
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.problem.inputs.inputs import input_name
from gillespie_dask.typedefs import Floats, Ints


class Domain(NamedTuple):
    """The numbers from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf

    def within(self, other: Self) -> Self:
        """Return the numbers that are in both."""
        return type(self)(max(self.low, other.low), min(self.high, other.high))

    def shifted(self, amount: float) -> Self:
        """Return the same numbers with `amount` added."""
        return type(self)(self.low + amount, self.high + amount)

    def divided(self, factor: float) -> Self:
        """Return the same numbers divided by `factor`, which is not zero."""
        return type(self)(*sorted((self.low / factor + 0.0, self.high / factor + 0.0)))


NOT_NEGATIVE = Domain(0.0)
_PROBABILITY = Domain(0.0, 1.0)
_SIGNED = {"normal": "mean", "rounded_normal": "mean", "lognormal": "meanlog"}  # of any sign
_ROUNDING = ("round", "floor", "ceil")
_WAVES = ("sin", "cos")


class Demand(NamedTuple):
    """A formula whose value must lie in a domain.

    It is only *presumed* if the model might run without it, as when the term `b * X` of the rate
    `a + b * X` is negative while `X` stays small.
    """

    formula: Expr
    domain: Domain
    is_presumed: bool = False


def domain_of(
    models: Iterable[Model], name: str, tried: Collection[str] = (), *, presumed: bool = False
) -> Domain:
    """Return the values that all these models can take for a name.

    Args:
        models: the models, of which any may lack the name.
        name: a parameter, a definition or an initial count: one, an element or a whole array.
        tried: the other names that values are tried for, whose formulas therefore do not count.
        presumed: whether to count the demands that are only presumed; see `Demand`.
    """
    domain = Domain()
    for model in models_with(models, name):
        bounds = _bounds_in(model, [name, *tried], presumed)
        domain = domain.within(bounds.of(input_name(model.network, "sweep", name)))
    return domain


def demands_of_draw(draw: Call) -> Iterator[Demand]:
    """Yield what a distribution demands of its arguments."""
    for name, argument in zip(DISTRIBUTIONS[draw.op].arguments, draw.args, strict=True):
        if name not in LIMITS and name != _SIGNED.get(written_name(draw.op)):
            yield Demand(argument, _PROBABILITY if name == "p" else NOT_NEGATIVE)


def _bounds_in(model: Model, tried: Collection[str], presumed: bool) -> "_Bounds":
    network = model.network
    names = frozenset(tried)

    def work() -> _Bounds:
        known = [input_name(network, "sweep", name) for name in names if models_with([model], name)]
        return _Bounds(network, Demands(network, known), presumed)

    return network.remembered("domains", (names, presumed), work)


class _Bounds:
    """The domain of each element that some demand has been followed back to."""

    def __init__(self, network: Network, demands: "Demands", presumed: bool) -> None:
        self._network = network
        self._limits: dict[str, Floats] = {}  # (low or high, element), by the array's name
        counts = [Demand(count, NOT_NEGATIVE) for count in demands.initial_counts().values()]
        for formula, domain, is_presumed in demands.followed(counts):
            if isinstance(formula, Name) and (presumed or not is_presumed):
                array, places = self._elements(formula)
                lows, highs = self._limits_of(array)
                lows[places] = np.maximum(lows[places], domain.low)
                highs[places] = np.minimum(highs[places], domain.high)
        self._read: dict[str, list[Ints]] = defaultdict(list)
        for node in _all_nodes(network):
            if isinstance(node, Name) and demands.is_tried(node):
                array, places = self._elements(node)
                self._read[array].append(places)

    def of(self, name: str) -> Domain:
        """Return the domain of a name. An array has the widest of the elements that are read."""
        element = self._network.axes.find(name)
        array = element[0] if element else name
        if self._network.families.sections[array] == "species" or array in self._network.continuous:
            return NOT_NEGATIVE
        # What is demanded of a variable as it moves says nothing of where it may begin.
        if not self._read[array] or array in self._network.variables:
            return Domain()
        places = [element[1]] if element else np.concatenate(self._read[array])
        lows, highs = self._limits_of(array)[:, places]
        return Domain(float(lows.min()), float(highs.max()))

    def _limits_of(self, array: str) -> Floats:
        if array not in self._limits:
            count = self._network.families.count(array)
            self._limits[array] = np.repeat(np.array(Domain())[:, None], count, axis=1)
        return self._limits[array]

    def _elements(self, name: Name) -> tuple[str, Ints]:
        """Return the array that a `Name` reads, and the places that it reads there."""
        family = self._network.families.members.get(name.name)
        if family is None:
            return name.name, np.zeros(1, np.int64)
        places = np.atleast_1d(thawed(family.places))
        if name.places is not None:
            places = np.atleast_1d(places[thawed(name.places)])
        return family.array, places


class Demands:
    """Follows what a network demands of its formulas back to the names that are `tried`.

    The model's formula for such a name does not count, nor does that for one which is `given`.
    """

    def __init__(
        self, network: Network, tried: Collection[str], given: Collection[str] = ()
    ) -> None:
        self._network = network
        self._formulas = {**network.parameters, **network.definitions}
        self._initial = {
            **network.species,
            **{name: self._formulas.pop(name) for name in sorted(network.variable_families)},
        }
        self._replaced = {*tried, *given}  # beside a mere element, a formula still counts
        self._arrays = {(network.axes.find(name) or (name,))[0] for name in tried}
        self._reads_tried: dict[str, bool] = {}
        self._is_signed: dict[str, bool] = {}

    def followed(self, further: Iterable[Demand] = ()) -> Iterator[Demand]:
        """Yield each demand on a formula that reads a tried name, and all that follow from it.

        They are the demands of a path once it has begun, and any `further` ones.
        """
        waiting = [*further, *self._first()]
        seen = set()
        while waiting:
            demand = waiting.pop()
            if isinstance(demand.formula, Name):
                if demand in seen:
                    continue
                seen.add(demand)
            if self.reads_tried(demand.formula):
                yield demand
                waiting += self._following(demand)

    def initial_counts(self) -> dict[str, Expr]:
        """Return the formulas of initial counts that read a tried name, by family of species."""
        species = (name for name in self._initial if name in self._network.amounts)
        pairs = ((name, part) for name in species for part in self._count_of(name))
        return {name: formula for name, formula in pairs if self.reads_tried(formula)}

    def is_tried(self, name: Name) -> bool:
        """Return True if values are tried for this name, or for some element of its array."""
        return self._array_of(name.name) in self._arrays

    def reads_tried(self, formula: Expr) -> bool:
        """Return True if a formula reads a tried name, itself or through other names."""
        return any(map(self._name_reads_tried, names_in(formula)))

    def _reads_tried_parameter(self, formula: Expr) -> bool:
        names = (name for name in names_in(formula) if name not in self._initial)
        return any(map(self._name_reads_tried, names))

    def _name_reads_tried(self, name: str) -> bool:
        if name not in self._reads_tried:
            self._reads_tried[name] = self.is_tried(Name(name)) or any(
                map(self.reads_tried, self._formulas_of(name) + self._count_of(name))
            )
        return self._reads_tried[name]

    def _array_of(self, name: str) -> str:
        family = self._network.families.members.get(name)
        return family.array if family else name

    def _is_replaced(self, name: str) -> bool:
        return name in self._replaced or self._array_of(name) in self._replaced

    def _formulas_of(self, name: str) -> tuple[Expr, ...]:
        """Return the formulas that give a name its values, unless they are replaced."""
        if self._is_replaced(name):
            return ()
        return _values_of(self._formulas.get(name))

    def _count_of(self, name: str) -> tuple[Expr, ...]:
        """Return the formula of an initial count or value, if it has one that is not replaced."""
        if self._is_replaced(name):
            return ()
        return _values_of(self._initial.get(name))

    def _first(self) -> Iterator[Demand]:
        network = self._network
        amounts: list[Any] = [event.after for event in network.events.values()]
        for name, reaction in network.reactions.items():
            if network.is_rate(name):
                continue
            amounts += [reaction.propensity, reaction.after]
            amounts += (number for _, number in reaction.varying)
        yield from (Demand(amount, NOT_NEGATIVE) for amount in amounts if isinstance(amount, Expr))
        for node in _all_nodes(network):
            if isinstance(node, Call) and node.op in DISTRIBUTIONS:
                yield from demands_of_draw(node)

    def _following(self, demand: Demand) -> Iterator[Demand]:
        """Yield the demands on the parts of a formula that follow from one on the whole."""
        formula, domain, _ = demand
        if isinstance(formula, Name):
            yield from (demand._replace(formula=part) for part in self._formulas_of(formula.name))
        if not isinstance(formula, Call):
            return
        op, args, _ = formula
        if op == "neg":
            yield demand._replace(formula=args[0], domain=domain.divided(-1))
        elif op == "if" and not self._reads_tried_parameter(args[0]):
            # A switch among the parameters may leave one branch unused for good.
            is_presumed = demand.is_presumed or all(map(self._is_plain, names_in(args[0])))
            yield from (Demand(branch, domain, is_presumed) for branch in args[1:])
        elif (
            (op in _ROUNDING and domain.low == 0)
            or op in ("sqrt", "log")
            or (op == "^" and not _is_whole(args[1]))
        ):
            yield demand._replace(formula=args[0], domain=NOT_NEGATIVE)
        elif op in ("+", SUM):
            yield from self._of_terms(demand, formula)
        elif op in ("*", "/"):
            yield from self._of_factors(demand, formula)

    def _of_terms(self, demand: Demand, total: Call) -> Iterator[Demand]:
        constants = [_constant(term) for term in total.args]
        terms = [term for term, value in zip(total.args, constants, strict=True) if value is None]
        if len(terms) == 1 and total.op == "+":
            rest = sum(value for value in constants if value is not None)
            yield demand._replace(formula=terms[0], domain=demand.domain.shifted(-rest))
        if demand.domain.low != 0:
            return
        # Any of these terms may be the only one that is not zero, or outgrow the others.
        if not any(isinstance(term, Call) and term.op == "neg" for term in total.args):
            is_presumed = demand.is_presumed or len(total.args) > 1
            counted = [term for term in terms if self._vanishes_with_counts(term)]
            is_alone = len(terms) - len(counted) == 1 and not any(constants) and counted
            for term in terms if is_alone or total.op == SUM else counted:
                yield Demand(term, NOT_NEGATIVE, is_presumed)

    def _of_factors(self, demand: Demand, product: Call) -> Iterator[Demand]:
        scale, factors = _scale_and_factors(product)
        if scale == 0:
            return
        domain = demand.domain.divided(scale)
        waves = [factor for factor, _ in factors if self._is_wave(factor)]
        others = [pair for pair in factors if not self._is_wave(pair[0])]
        if len(others) == 1 and others[0][1] > 0:
            if waves:  # as in 1 + amplitude * cos(time)
                domain = domain.within(domain.divided(-1))
            if domain.low < domain.high:
                yield Demand(others[0][0], domain, demand.is_presumed or bool(waves))
            return
        if waves or (domain.low < 0 < domain.high):
            return
        formulas = [factor for factor, _ in factors]
        signed = [factor for factor in formulas if self._can_be_negative(factor)]
        if domain.low < 0:  # as in -loss * X, where the sign must come from one of the factors
            if len(signed) == 1:
                yield demand._replace(formula=signed[0], domain=NOT_NEGATIVE.divided(-1))
            return
        switches = [factor for factor in formulas if self._is_switch(factor)]
        for factor in formulas:
            if self.reads_tried(factor) and formulas.count(factor) == 1:
                is_presumed = any(other is not factor for other in (*signed, *switches))
                yield Demand(factor, NOT_NEGATIVE, demand.is_presumed or is_presumed)

    def _is_switch(self, factor: Expr) -> bool:
        """Return True for a factor such as `a > b`, which may be 0 where another is negative."""
        is_condition = isinstance(factor, Call) and factor.op in (*CONDITIONS, "if")
        return is_condition and self._reads_tried_parameter(factor)

    def _is_plain(self, name: str) -> bool:
        """Return True for a parameter or a definition that keeps its value."""
        formula = self._formulas.get(name)
        if name in self._network.assigned or not isinstance(formula, Expr):
            return False
        return all(map(self._is_plain, names_in(formula)))

    def _is_wave(self, factor: Expr) -> bool:
        """Return True for the sine or the cosine of something that moves with time."""
        while isinstance(factor, Name) and len(formulas := self._formulas_of(factor.name)) == 1:
            factor = formulas[0]
        return isinstance(factor, Call) and factor.op in _WAVES and TIME.name in names_in(factor)

    def _vanishes_with_counts(self, term: Expr) -> bool:
        def is_count(part: Expr) -> bool:
            if not isinstance(part, Name):
                return False
            if part.name in self._network.definitions and self._formulas_of(part.name):
                return self._vanishes_with_counts(self._network.definitions[part.name])
            return part.name not in self._formulas and part.name != TIME.name

        return is_zero(term, is_count, has_positive_powers=True)

    def _can_be_negative(self, formula: Expr) -> bool:
        """Return False if a formula is not negative while all names keep their declared signs."""
        match formula:
            case Call("+", (Name(name), Call("neg", (Number(),)))) if name in self._network.amounts:
                return False  # as in X * (X - 1)
        return can_be_negative(formula, self._name_can_be_negative)

    def _name_can_be_negative(self, name: Name) -> bool:
        if name.name not in self._is_signed:
            source = self._formulas.get(name.name)
            if name.name in self._initial:
                is_signed = name.name not in self._network.amounts
            elif isinstance(source, TimeSeries):
                is_signed = bool((source.values < 0).any())
            else:
                is_signed = any(map(self._can_be_negative, _values_of(source)))
            self._is_signed[name.name] = is_signed
        return self._is_signed[name.name]


def _values_of(source: Any) -> tuple[Expr, ...]:
    """Return the formulas whose values a parameter or a definition takes."""
    if isinstance(source, Steps):
        return source.values
    if isinstance(source, Initial):
        return (source.formula,)
    return (source,) if isinstance(source, Expr) else ()


def _all_nodes(network: Network) -> Iterator[Expr]:
    entries = (entry for section in SECTIONS for entry in getattr(network, section).values())
    parts = (part for entry in entries for part in parts_of(entry))
    return (node for part in parts if isinstance(part, Expr) for node in nodes(part))


def _constant(formula: Expr) -> float | None:
    """Return the value of a plain number, with any sign, or None for any other formula."""
    match formula:
        case Number(value):
            return value
        case Call("neg", (Number(value),)):
            return -value
    return None


def _is_whole(formula: Expr) -> bool:
    value = _constant(formula)
    return value is not None and value.is_integer()


def _scale_and_factors(formula: Expr, power: int = 1) -> tuple[float, list[tuple[Expr, int]]]:
    """Return a product's plain number, and its other factors, each with the power 1 or -1."""
    if value := _constant(formula):
        return value if power > 0 else 1 / value, []
    if _constant(formula) == 0:
        return 0.0, []
    if not (isinstance(formula, Call) and formula.op in ("*", "/", "neg")):
        return 1.0, [(formula, power)]
    scale = -1.0 if formula.op == "neg" else 1.0
    factors = []
    for place, argument in enumerate(formula.args):
        is_divisor = formula.op == "/" and place > 0
        inner_scale, inner_factors = _scale_and_factors(argument, -power if is_divisor else power)
        scale *= inner_scale
        factors += inner_factors
    return scale, factors
