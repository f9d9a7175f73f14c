"""What the assignment rules hide from a rate law that reads them by name.

SBML's assignment rules are the draft's definitions. Each is examined once, so a total that every
law reads does not cost its length each time.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeAlias

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import checked_size
from gillespie_dask.expressions.facts import Logic, can_be_negative, is_zero, when_zero
from gillespie_dask.expressions.trees import (
    TIME,
    Call,
    Expr,
    Name,
    Number,
    names_in,
    nodes,
    rewrite,
)
from gillespie_dask.formats.draft import Draft
from gillespie_dask.model.network.graph import reachable
from gillespie_dask.model.network.network import dependency_order

MAX_INLINED_TERMS = 20_000  # rules that read rules grow exponentially when inlined
MAX_WHOLE_SUM = 16  # terms; a longer sum is judged by a sample of them
# The operations that make up the form of a law. What stands inside any other has no bearing on it.
_FORMING = ("+", "neg", "*", "/", "^", "sqrt", "if", "and")

# The species without which a part of a law is zero; None if it is zero with all of them too.
_Species: TypeAlias = set[str] | None


class Rules:
    """What is known of a draft's definitions. All of its species must be declared by now."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        reads = {name: names_in(formula) for name, formula in draft.definitions.items()}
        self._places = {name: place for place, name in enumerate(dependency_order(reads))}
        self._read_by: dict[str, list[str]] = defaultdict(list)
        for name, names in reads.items():
            for read in set(names):
                self._read_by[read].append(name)
        self._readers: dict[str, set[str]] = {}
        self._long_sums: dict[int, tuple[set[int], dict[str, list[int]]]] = {}
        changing = set(filter(draft.is_changing, draft.species))
        self.varying = self.readers(changing)  # the names whose values reactions change
        self.reading_species = self.readers({*draft.species, *draft.fixed, *draft.variable_species})
        # The names whose values move by themselves, as the clock does.
        self.drifting = self.readers({TIME.name, *draft.variables})
        # A rule for a species is an amount, which is never negative, whatever its formula.
        self._rates = self.varying - changing - set(draft.recorded_definitions)
        self._vanishing = self.varying - self._rates  # 0 once the species that they read are
        self._signed = draft.variables.keys() - draft.unit_factors  # they may be negative
        self._dividing: set[str] = set()  # they may divide by 0
        self._factors = {name: {name} for name in changing}  # see `species_factors`
        for name in self._places:
            self._examine(name, draft.definitions[name])

    def _examine(self, name: str, formula: Expr) -> None:
        if self.may_be_negative(formula):
            self._signed.add(name)
        if self.may_divide_by_zero(formula):
            self._dividing.add(name)
        if name in self._rates:
            self._factors[name] = self.species_factors(formula)
            if self._can_vanish(formula):
                self._vanishing.add(name)

    def readers(self, names: Iterable[str]) -> set[str]:
        """Return `names`, and the rules that read any of them."""
        return reachable(names, self._read_by)

    def reads(self, expr: Expr, names: Iterable[str]) -> bool:
        """Return True if `expr` reads any of a few names, itself or through rules."""
        read = names_in(expr)
        return any(not self._readers_of(name).isdisjoint(read) for name in names)

    def _readers_of(self, name: str) -> set[str]:
        if name not in self._readers:
            self._readers[name] = self.readers([name])
        return self._readers[name]

    def may_be_negative(self, expr: Expr) -> bool:
        """Return True if the form of `expr`, or of a rule that it reads, lets it be negative."""
        return can_be_negative(expr, self._is_signed)

    def _is_signed(self, name: Name) -> bool:
        return name.name in self._signed

    def may_divide_by_zero(self, expr: Expr) -> bool:
        """Return True if `expr` divides by something that is 0 once its species are."""
        return not self._dividing.isdisjoint(names_in(expr)) or any(
            isinstance(node, Call) and node.op == "/" and self._can_vanish(node.args[1])
            for node in nodes(expr)
        )

    def _can_vanish(self, expr: Expr) -> bool:
        def vanishes(part: Expr) -> bool:
            return isinstance(part, Name) and part.name in self._vanishing

        return is_zero(expr, vanishes, self._is_signed, has_positive_powers=True)

    def species_factors(self, expr: Expr) -> set[str]:
        """Return each changing species without which `expr` is zero."""

        def of_part(part: Expr) -> _Species:
            return self._factors.get(part.name, set()) if isinstance(part, Name) else set()

        logic = Logic(_in_any, _in_all)
        return when_zero(expr, of_part, logic, self._is_signed, has_positive_powers=True) or set()

    def outlines(self, law: Expr, species: Collection[str]) -> dict[str, Expr]:
        """Return the outlines of the rules that bear on the form of `law`, in dependency order.

        An outline is a rule's formula with its long sums cut down to the terms that read `species`,
        and two terms of every other kind.
        """
        outlines: dict[str, Expr] = {}
        pending = _forming_names(law)
        while pending:
            name = pending.pop()
            if name in self._rates and name not in outlines:
                formula = self.draft.definitions[name]
                outlines[name] = _replaced(formula, lambda part: self._shortened(part, species))
                pending += _forming_names(outlines[name])
        return {name: outlines[name] for name in sorted(outlines, key=self._places.__getitem__)}

    def _shortened(self, expr: Expr, species: Collection[str]) -> Expr | None:
        """Cut a long sum down as `outlines` describes. Return None for anything else."""
        if not (isinstance(expr, Call) and expr.op == "+" and len(expr.args) > MAX_WHOLE_SUM):
            return None
        if id(expr) not in self._long_sums:  # hashing the sum itself would read all of it
            self._long_sums[id(expr)] = self._indexed(expr.args)
        samples, places = self._long_sums[id(expr)]
        kept = set(samples)
        for name in species:
            for reader in places.keys() & self._readers_of(name):
                kept.update(places[reader])
        return Call("+", tuple(expr.args[place] for place in sorted(kept)))

    def _indexed(self, terms: Iterable[Expr]) -> tuple[set[int], dict[str, list[int]]]:
        """Return the places of two terms of each kind, and of the terms that read each name."""
        kinds: dict[Expr, list[int]] = defaultdict(list)
        places: dict[str, list[int]] = defaultdict(list)
        for place, term in enumerate(terms):
            kinds[rewrite(term, self._kind)].append(place)
            for name in names_in(term):
                places[name].append(place)
        return {place for alike in kinds.values() for place in alike[:2]}, places

    def _kind(self, node: Expr) -> Expr:
        """Replace a name or a number by all that the form of a law can tell of it."""
        match node:
            case Name(name):
                groups = self.varying, self.reading_species, self._signed, self.draft.unit_factors
                return Name(str([name in group for group in groups]))
            case Number(value):
                return Name(str([value < 0, value == 1, value.is_integer()]))
        return node


def _in_any(groups: Iterable[_Species]) -> _Species:
    union: set[str] = set()
    for group in groups:
        if group is None:
            return None
        union |= group
    return union


def _in_all(groups: Iterable[_Species]) -> _Species:
    limited = [group for group in groups if group is not None]
    return set.intersection(*limited) if limited else None


def inlined(law: Expr, formulas: Mapping[str, Expr]) -> Expr:
    """Return `law` with `formulas`, which are in dependency order, in place of their names."""
    if not formulas:
        return law
    whole: dict[str, Expr] = {}

    def formula_of(part: Expr) -> Expr | None:
        return whole.get(part.name) if isinstance(part, Name) else None

    for name, formula in formulas.items():
        whole[name] = _replaced(formula, formula_of)
    law = _replaced(law, formula_of)
    if checked_size(law) > MAX_INLINED_TERMS:
        raise ModelError(
            f"the expression expands to more than the limit of {MAX_INLINED_TERMS:,} terms"
        )
    return law


def _replaced(expr: Expr, replacement: Callable[[Expr], Expr | None]) -> Expr:
    """Replace the outermost parts that have a `replacement`, looking only within `_FORMING`."""
    new = replacement(expr)
    if new is not None:
        return new
    if isinstance(expr, Call) and expr.op in _FORMING:
        return Call(expr.op, tuple(_replaced(arg, replacement) for arg in expr.args))
    return expr


def _forming_names(expr: Expr) -> list[str]:
    if isinstance(expr, Call):
        if expr.op not in _FORMING:
            return []
        return [name for arg in expr.args for name in _forming_names(arg)]
    return names_in(expr)
