"""Rearrangements of a rate law that follow from its form alone, whatever its values."""

from collections.abc import Collection, Mapping

from gillespie_dask.expressions.algebra import UNDEFINED, call, divide, multiply, subtract
from gillespie_dask.expressions.trees import (
    ONE,
    ZERO,
    Call,
    Expr,
    Name,
    Number,
    less,
    names_in,
    nodes,
    rewrite,
)

MAX_CANCELLED = 12  # the most times that one species is cancelled from a law
MAX_ORDER = 50  # of a reactant, in a law that is taken for mass action


def flattened(expr: Expr) -> Expr:
    """Return `expr` with no brackets around a sum in a sum, or a product in a product."""

    def flat(node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.op in ("+", "*")):
            return node
        args: list[Expr] = []
        for arg in node.args:
            if isinstance(arg, Call) and arg.op == node.op:
                args += arg.args
            else:
                args.append(arg)
        return Call(node.op, tuple(args))

    return rewrite(expr, flat)


def signed(expr: Expr) -> tuple[bool, Expr]:
    """Return whether `expr` is written with a minus sign over the whole, and what follows that."""
    match expr:
        case Number(value) if value < 0:
            return True, Number(-value)
        case Call("neg", (inner,)):
            negative, size = signed(inner)
            return not negative, size
        case Call("*" | "/" | "+" as op, args):
            signs, sizes = zip(*map(signed, args), strict=True)
            if op == "+":
                return (True, Call(op, sizes)) if all(signs) else (False, expr)
            return sum(signs) % 2 == 1, Call(op, sizes)
    return False, expr


def without_names(expr: Expr, names: Collection[str]) -> Expr:
    """Return `expr` as if each of `names` were 1."""

    def simplified(node: Expr) -> Expr:
        match node:
            case Name(name) if name in names:
                return ONE
            case Call("*", args):
                return multiply(*args)
            case Call("/", (above, below)):
                return divide(above, below)
        return node

    return rewrite(expr, simplified)


def replace_factor(
    expr: Expr, factor: Expr, new: Expr = ONE, *, below: bool = False
) -> Expr | None:
    """Put `new` in place of one `factor` of the numerator, or with `below` of the denominator.

    Return None if there is no such factor. In a sum, every term must have it.
    """
    if expr == factor:
        return None if below else new
    match expr:
        case Call("*", args):
            for place in reversed(range(len(args))):
                part = replace_factor(args[place], factor, new, below=below)
                if part is not None:
                    return multiply(*args[:place], part, *args[place + 1 :])
        case Call("/", (above, under)):
            part = replace_factor(above, factor, new, below=below)
            if part is not None:
                return divide(part, under)
            part = replace_factor(under, factor, new, below=not below)
            if part is not None:
                return divide(above, part)
        case Call("+" | "neg" as op, args):
            parts = [replace_factor(arg, factor, new, below=below) for arg in args]
            if None not in parts:
                return Call(op, tuple(part for part in parts if part is not None))
        case Call("if", (condition, *branches)) if not set(branches) <= {ZERO, UNDEFINED}:
            parts = [
                branch
                if branch in (ZERO, UNDEFINED)
                else replace_factor(branch, factor, new, below=below)
                for branch in branches
            ]
            if None not in parts:
                return call("if", condition, *(part for part in parts if part is not None))
        case Call("^", (base, exponent)) if not isinstance(exponent, Number) or exponent.value >= 1:
            part = replace_factor(base, factor, new, below=below)
            if part is not None:
                return multiply(_one_power_less(base, exponent), part)
    return None


def _one_power_less(base: Expr, exponent: Expr) -> Expr:
    if not isinstance(exponent, Number):
        return call("^", base, subtract(exponent, ONE))
    lower = exponent.value - 1
    if lower == 0:
        return ONE
    return base if lower == 1 else call("^", base, Number(lower))


def has_factor(expr: Expr, name: str) -> bool:
    """Return True if `name` is a factor of the numerator of `expr`."""
    return replace_factor(expr, Name(name)) is not None


def cancelled(expr: Expr, species: Collection[str]) -> Expr:
    """Cancel species from a quotient: `A * (B / A)` becomes `B`, which has a value where A is 0."""
    read = [name for name in dict.fromkeys(names_in(expr)) if name in species]
    powers: list[Expr] = [
        node
        for node in nodes(expr)
        if isinstance(node, Call) and node.op == "^" and not set(names_in(node)).isdisjoint(read)
    ]
    for factor in powers[:MAX_CANCELLED] + [Name(name) for name in read]:
        for _ in range(MAX_CANCELLED):
            above = replace_factor(expr, factor)
            both = None if above is None else replace_factor(above, factor, below=True)
            if both is None:
                break
            expr = both
    return expr


def rate_constant(law: Expr, reactants: Mapping[str, int]) -> Expr | None:
    """Return what multiplies the product of `reactants` in `law`, or None if one is no factor."""
    if max(reactants.values()) > MAX_ORDER:
        return None
    for name, order in reactants.items():
        for _ in range(order):
            rest = replace_factor(law, Name(name))
            if rest is None:
                return None
            law = rest
    return law


def with_falling_factorial(law: Expr, name: str, order: int, *, is_level: bool) -> Expr:
    """Turn `A^3` into `A * (A - 1) * (A - 2)`, in a law with the factor `name` `order` times.

    A level, the amount of a fixed species, need not be whole, so its factors are kept from
    turning negative.
    """
    for taken in reversed(range(1, order)):
        left = less(Name(name), taken)
        replaced = replace_factor(law, Name(name), call("max", left, ZERO) if is_level else left)
        assert replaced is not None
        law = replaced
    return law
