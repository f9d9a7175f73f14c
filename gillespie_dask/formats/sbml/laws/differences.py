"""Judges whether a minus sign in a law separates the two directions of its reaction.

It does in `kf * A - kr * B`, and does not in `k * A * (A - 1)` or `k * S * (total - C)`. Either
reading has the same differential equation, but they differ in their noise.
"""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import partial

from gillespie_dask.expressions.algebra import add, multiply
from gillespie_dask.expressions.functions import FUNCTIONS, Sign
from gillespie_dask.expressions.trees import (
    COMPARISONS,
    ONE,
    Call,
    Expr,
    Name,
    Number,
    factors,
    names_in,
    nodes,
)
from gillespie_dask.formats.sbml.laws.forms import (
    cancelled,
    has_factor,
    replace_factor,
    signed,
    without_names,
)
from gillespie_dask.formats.sbml.laws.rules import Rules
from gillespie_dask.model.network.network import reachable


class Likeness(IntEnum):
    """How much a difference looks like forward - backward."""

    FACTOR = auto()  # part of a rate constant or of mass action: `1 - p`, `A - 1`
    ONE_WAY = auto()  # what is subtracted could not be the rate of the reverse reaction
    AMBIGUOUS = auto()  # it could be, or the difference is what is left of a total
    PLAIN = auto()
    EXCHANGE = auto()  # plain by itself, wherever it stands: reactants less products


class Judge:
    """Judges the differences in the law of one reaction. Its sides include fixed species."""

    def __init__(self, rules: Rules, reactants: Counter[str], products: Counter[str]) -> None:
        self._draft = rules.draft
        self._rules = rules
        self._used = set(reactants - products)
        self._made = set(products - reactants)
        # The reverse reaction does not use these, so its rate cannot be proportional to them.
        self._only_reactants = reactants.keys() - products.keys()
        self._species = {*reactants, *products}

    def likeness(
        self, added: Sequence[Expr], subtracted: Sequence[Expr], outer: Sequence[Expr]
    ) -> Likeness:
        """Judge the difference in `outer * (added - subtracted)`, given as factors and terms."""
        added = self._terms(added)
        subtracted = self._terms(subtracted)
        plus = add(*added)
        minus = add(*subtracted)
        common = without_names(multiply(*outer), self._draft.unit_factors)
        if _is_falling_factorial(plus, minus, common) or (plus == ONE and self._saturates(minus)):
            return Likeness.FACTOR
        difference = add(plus, minus)
        if self._is_guarded(difference, common) or any(map(_has_no_sign, (*added, *subtracted))):
            return Likeness.ONE_WAY
        is_remainder = bool(added) and self._is_remainder(added, subtracted, common)
        if not is_remainder and self._is_exchange(plus, minus):
            return Likeness.EXCHANGE
        reads = partial(self._rules.reads, difference)
        is_constant = not self._varies(difference) and not reads(self._species)
        if not self._could_be_reverse(plus, minus, common):
            return Likeness.FACTOR if is_constant else Likeness.ONE_WAY
        if is_constant:
            # `(birth - death) * X` is a net rate, where `(1 - p) * k * X` is a share of one.
            drifts = not self._rules.drifting.isdisjoint(names_in(difference))
            is_share = drifts or any(isinstance(term, Number) for term in (*added, minus))
            return Likeness.FACTOR if is_share else Likeness.AMBIGUOUS
        if reads(self._used) and self._grows_with_product(minus):
            return Likeness.EXCHANGE
        return Likeness.AMBIGUOUS if is_remainder else Likeness.PLAIN

    def _terms(self, parts: Sequence[Expr]) -> list[Expr]:
        """Return the terms of a sum as the file has them: in its units, with no inner brackets."""
        terms: list[Expr] = []
        for part in parts:
            match without_names(part, self._draft.unit_factors):
                case Call("+", inner) if not any(signed(term)[0] for term in inner):
                    terms += inner
                case term:
                    terms.append(term)
        return terms

    def _is_exchange(self, plus: Expr, minus: Expr) -> bool:
        """Return True if `plus - minus` is reactants less products, whatever multiplies it."""
        return (
            any(has_factor(plus, name) for name in self._used)
            and any(has_factor(minus, name) for name in self._made)
            and not any(has_factor(minus, name) for name in self._only_reactants)
        )

    def _could_be_reverse(self, plus: Expr, minus: Expr, common: Expr) -> bool:
        """Return True if `common * minus` could be the rate of the reverse reaction."""
        backward = cancelled(multiply(common, minus), self._species)
        needs_reactant = any(
            # `1 - B / (A * Keq)` is a distance from equilibrium, whatever power of A is outside.
            has_factor(backward, name) and replace_factor(minus, Name(name), below=True) is None
            for name in self._only_reactants
        )
        if self._grows_with_product(backward):
            return not needs_reactant
        if self._changing(self._made) or not self._rules.reads(plus, self._used):
            return False
        # Nothing is made, so a rate such as `b * X` in `d * X - b * X` is that of a birth.
        return not (needs_reactant and any(map(self._varies, factors(common))))

    def _grows_with_product(self, expr: Expr) -> bool:
        """Return True if a product, or a rule that reads one, is a factor of a term of `expr`."""
        match expr:
            case Call("*" | "+", args):
                return any(map(self._grows_with_product, args))
            case Call("if", (_, *branches)):
                return any(map(self._grows_with_product, branches))
            case Call("^" | "sqrt", (Call("+"), *_)):  # as in the root of a quadratic
                return False
            case Call("/" | "^" | "sqrt", (first, *_)):
                return self._grows_with_product(first)
        return isinstance(expr, Name) and self._rules.reads(expr, self._made)

    def _saturates(self, expr: Expr) -> bool:
        """Return True if `expr` is a constant times a function below 1, such as `X / (K + X)`."""
        match expr:
            case Call("/", (above, Call("+", terms))) if any(
                set(factors(term)) <= set(factors(above)) for term in terms
            ):
                return True
            case Call("/", (above, below)):
                return self._saturates(above) and not self._varies(below)
            case Call("*", args):
                varying = list(filter(self._varies, args))
                return bool(varying) and all(map(self._saturates, varying))
        return isinstance(expr, Call) and expr.op in ("exp", *COMPARISONS)

    def _is_guarded(self, difference: Expr, common: Expr) -> bool:
        """Return True if a condition keeps the sign, as in `(A - B) * (A > B)`."""
        conditions = [
            node for node in nodes(common) if isinstance(node, Call) and node.op in COMPARISONS
        ]
        counts = self._changing(self._reads(difference)) if conditions else set()
        return bool(counts) and any(counts <= self._reads(node) for node in conditions)

    def _is_remainder(
        self, added: Sequence[Expr], subtracted: Sequence[Expr], common: Expr
    ) -> bool:
        """Return True if the terms are amounts, as in `N - I` or `1 - X / K`, and not rates."""
        if all(map(self._is_amount, (*added, *subtracted))):
            return True
        total = add(*added)
        if ONE in (total, add(*subtracted)):
            return True
        # In `k * (total - n * C)` the rate constant is k, so n only counts what each C holds.
        return (
            any(
                isinstance(factor, Name) and self._is_constant(factor) for factor in factors(common)
            )
            and self._is_constant(total)
            and all(
                sum(not self._is_constant(factor) for factor in factors(term)) <= 1
                for term in subtracted
            )
        )

    def _is_constant(self, expr: Expr) -> bool:
        """Return True if `expr` reads no species, not even a fixed one."""
        return self._rules.reading_species.isdisjoint(names_in(expr))

    def _is_amount(self, term: Expr) -> bool:
        """Return True if a term is constant, or a whole multiple of one species over a constant."""
        if not self._varies(term):
            return True
        named = [
            factor
            for factor in factors(term)
            if not (isinstance(factor, Number) and factor.value.is_integer())
        ]
        if len(named) != 1 or not isinstance(named[0], Name):
            return False
        rest = replace_factor(term, named[0])
        return rest is not None and not self._varies(rest)

    def _varies(self, expr: Expr) -> bool:
        """Return True if `expr` reads a species that reactions can change."""
        return not self._rules.varying.isdisjoint(names_in(expr))

    def _reads(self, expr: Expr) -> set[str]:
        return reachable(names_in(expr), self._draft.definitions)

    def _changing(self, names: set[str]) -> set[str]:
        return {name for name in names if self._draft.is_changing(name)}


def _is_falling_factorial(plus: Expr, minus: Expr, common: Expr) -> bool:
    """Return True for a count of pairs: `A * (A - 1)`, or `k * A^2 - k * A`."""
    if isinstance(plus, Name) and isinstance(minus, Number):
        return has_factor(common, plus.name)
    for factor in factors(minus):
        rest = replace_factor(plus, factor) if isinstance(factor, Name) else None
        if rest is not None and Counter(factors(rest)) == Counter(factors(minus)):
            return True
    return False


def _has_no_sign(term: Expr) -> bool:
    """Return True if a term's form leaves its sign open, as in `X * log(X / K)`."""
    curves = [name for name, function in FUNCTIONS.items() if not function.exact]
    signed_curves = [name for name in curves if FUNCTIONS[name].sign != Sign.NEVER_NEGATIVE]
    return any(
        isinstance(factor, Call) and factor.op in signed_curves and names_in(factor)
        for factor in factors(term)
    )
