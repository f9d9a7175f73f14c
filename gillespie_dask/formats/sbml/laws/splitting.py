"""Splits a law into two propensities, forward and backward, by its form alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import add, call, divide, multiply, negate
from gillespie_dask.expressions.trees import ONE, ZERO, Call, Expr, nodes
from gillespie_dask.formats.sbml.laws.differences import Judge, Likeness
from gillespie_dask.formats.sbml.laws.forms import cancelled, signed
from gillespie_dask.formats.sbml.laws.pair_counts import PairCounts
from gillespie_dask.formats.sbml.laws.rules import Rules

MAX_JUDGED_TERMS = 500_000  # in one law: each difference is judged with all that multiplies it


class Directions(NamedTuple):
    """The two rates whose difference, forward - backward, is a law."""

    forward: Expr
    backward: Expr

    def reversed(self) -> "Directions":
        return Directions(self.backward, self.forward)


class Split(NamedTuple):
    """A way to split a law, and how much it looks like what the law's author meant."""

    likeness: Likeness
    directions: Directions


def never_negative(parts: Directions, may_be_negative: Sequence[bool]) -> Directions:
    """Return the same net rate, with a direction that turns negative counted as the other one."""
    pairs = list(zip(parts, may_be_negative, strict=True))
    kept = (call("max", part, ZERO) if is_signed else part for part, is_signed in pairs)
    turned = (
        call("max", negate(part), ZERO) if is_signed else ZERO for part, is_signed in pairs[::-1]
    )
    return Directions(*map(add, kept, turned))


class _Place(NamedTuple):
    """Where a part stands in its law."""

    outer: tuple[Expr, ...] = ()  # the factors that multiply it
    is_subtracted: bool = False

    def times(self, *factors: Expr) -> "_Place":
        return _Place((*self.outer, *factors), self.is_subtracted)

    def negated(self) -> "_Place":
        return _Place(self.outer, not self.is_subtracted)


class Splitter:
    """Splits the law of one reaction. Its sides include fixed species."""

    def __init__(self, rules: Rules, reactants: Counter[str], products: Counter[str]) -> None:
        self._judge = Judge(rules, reactants, products)
        self._species = {*reactants, *products}
        self._pairs = PairCounts(rules.draft, reactants | products)
        self._judged = 0

    def best(self, law: Expr) -> Split | None:
        """Return the split most like forward - backward, or None if `law` has no difference."""
        for least in (Likeness.PLAIN, Likeness.AMBIGUOUS, Likeness.ONE_WAY, Likeness.FACTOR):
            self._judged = 0
            parts = self._split(law, _Place(), least)
            if parts is None and signed(law)[0]:
                parts = self._split_sum([law], _Place(), least)
            if parts is not None:
                return Split(least, parts)
            if not self._judged:
                break
        return None

    def _split(self, expr: Expr, place: _Place, least: Likeness) -> Directions | None:
        """Split `expr`, or return None if no difference in it reaches the likeness `least`."""
        if not isinstance(expr, Call):
            return None
        negative, expr = signed(expr)
        if negative:
            parts = self._split(expr, place.negated(), least)
            return parts and parts.reversed()
        match expr:
            case Call("+", terms):
                return self._split_sum(terms, place, least)
            case Call("*", args):
                return self._split_product(args, place, least)
            case Call("/", (above, below)):
                parts = self._split(above, place.times(divide(ONE, below)), least)
                return parts and self._wrapped(parts, lambda part: divide(part, below))
            case Call("if", (condition, *branches)):
                splits = [self._split(branch, place.times(condition), least) for branch in branches]
                if any(splits):
                    one = splits[0] or _whole(branches[0])
                    other = splits[1] or _whole(branches[1])
                    return Directions(
                        call("if", condition, one.forward, other.forward),
                        call("if", condition, one.backward, other.backward),
                    )
        return None

    def _split_sum(
        self, terms: Sequence[Expr], place: _Place, least: Likeness
    ) -> Directions | None:
        if self._pairs.is_factor(terms, place.outer):
            return None
        terms = self._pairs.bracketed(terms)
        sizes = [signed(term) for term in terms]
        added = [size for negative, size in sizes if not negative]
        subtracted = [size for negative, size in sizes if negative]
        if subtracted:
            self._judged += sum(1 for part in (*terms, *place.outer) for _ in nodes(part))
            if self._judged > MAX_JUDGED_TERMS:
                raise ModelError(
                    f"its differences are past the limit of {MAX_JUDGED_TERMS:,} terms"
                )
            sides = (subtracted, added) if place.is_subtracted else (added, subtracted)
            if self._judge.likeness(*sides, place.outer) < least:
                return None
            least = Likeness.EXCHANGE  # the first term of `kf * (total - B) - kr * B` stays whole
        splits = [self._split(term, place, least) for term in terms]
        if not subtracted and not any(splits):
            return None
        parts = [part or _whole(term) for part, term in zip(splits, terms, strict=True)]
        return Directions(
            add(*(part.forward for part in parts)), add(*(part.backward for part in parts))
        )

    def _split_product(
        self, args: Sequence[Expr], place: _Place, least: Likeness
    ) -> Directions | None:
        repeats = Counter(args)
        for index, arg in enumerate(args):
            if isinstance(arg, Call) and repeats[arg] % 2:  # a square has no sign
                before = args[:index]
                after = args[index + 1 :]
                parts = self._split(arg, place.times(*before, *after), least)
                if parts:
                    break
        else:
            return None
        return self._wrapped(parts, lambda part: multiply(*before, part, *after))

    def _wrapped(self, parts: Directions, wrap: Callable[[Expr], Expr]) -> Directions:
        """Put each direction back into the product or the quotient that it was found in."""
        return Directions(
            *(ZERO if part == ZERO else cancelled(wrap(part), self._species) for part in parts)
        )


def _whole(term: Expr) -> Directions:
    """Give an unsplit term to the direction that its sign indicates."""
    negative, size = signed(term)
    return Directions(ZERO, size) if negative else Directions(size, ZERO)
