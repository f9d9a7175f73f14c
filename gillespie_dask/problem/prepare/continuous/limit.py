"""What a model's formulas mean where they read real numbers: variables and continuous species.

A condition on those is read in one of two ways. In a rate that flows it is *graded*: its value, the
*grade*, goes from 0 to 1 over a narrow ramp. Anywhere else it stays *sharp*, either 0 or 1. A
formula *moves* if it depends on a variable. An *amount* is a continuous species.
"""

from collections.abc import Callable, Iterable, Mapping

from gillespie_dask.expressions.algebra import call, subtract
from gillespie_dask.expressions.pairs import Offset, guard_of, offset_of
from gillespie_dask.expressions.trees import (
    COMPARISONS,
    ONE,
    SUM,
    ZERO,
    Call,
    Expr,
    Name,
    Number,
    names_in,
    nodes,
    rewrite,
)
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.model.network.elementwise import select
from gillespie_dask.model.network.network import Network, in_dependency_order, reachable, readers
from gillespie_dask.problem.prepare.problem import hidden_name

# A condition in a rate turns over this share of what it compares. An integrator could not follow a
# state that a sharp switch holds at its threshold.
RAMP_WIDTH = 1e-6
_RAMP_AT_ZERO = Number(1e-12)  # where a variable is compared with 0, of which no share is any use
_LEAST_WIDTH = Number(1e-300)
_RAMP = "ramp"
_BLEND = "blend"
_GRADE = "grade"  # marks a condition that may hold in part
_LOGIC = ("and", "or", "not", "if")
# How many of a distribution's first arguments must be whole.
_WHOLE_ARGUMENTS = {"binomial": 1, "beta_binomial": 1, "hypergeometric": 3}


def definitions_read_by(exprs: Iterable[Expr], definitions: Mapping[str, Expr]) -> dict[str, Expr]:
    """Return the definitions that the expressions read, each after those that it reads."""
    names = reachable({name for expr in exprs for name in names_in(expr)}, definitions)
    return in_dependency_order({name: definitions[name] for name in sorted(names & {*definitions})})


class Limit:
    """Rewrites the formulas of a network that has variables.

    The `definitions` are in dependency order. `has_ramps` tells whether a condition was graded.
    """

    def __init__(self, network: Network, definitions: Mapping[str, Expr]) -> None:
        self._definitions = definitions
        self._variables = network.variable_families
        self._amounts = network.amounts & self._variables
        self.moving = readers(self._variables, definitions)
        self._on_amounts = readers(self._amounts, definitions)
        self._real = self.moving | network.flowing
        self.has_ramps = False

        self._sums = set(self._amounts)  # the names that are sums of amounts
        self._conditions = set[str]()
        for name, formula in definitions.items():
            if self._is_sum_of_amounts(formula):
                self._sums.add(name)
            if self._is_condition(formula):
                self._conditions.add(name)
        # The definitions that may count pairs, as `A * (A - 1)` does.
        pairing = [
            name for name, formula in definitions.items() if any(map(offset_of, nodes(formula)))
        ]
        self._pairing = readers(pairing, definitions) & self._on_amounts

    def moves(self, expr: Expr) -> bool:
        """Return True if an expression depends on a variable."""
        return not self.moving.isdisjoint(names_in(expr))

    def is_real(self, expr: Expr) -> bool:
        """Return True if an expression depends on a variable, or on the firings of a flow."""
        return not self._real.isdisjoint(names_in(expr))

    def reads_amounts(self, expr: Expr) -> bool:
        """Return True if an expression depends on a continuous species."""
        return not self._on_amounts.isdisjoint(names_in(expr))

    def sharp(self, expr: Expr) -> Expr:
        """Return an expression with sharp conditions, for any use but a rate that flows."""
        return rewrite(expr, self._sharp) if self.moves(expr) else expr

    def with_whole_arguments(self, expr: Expr, rounding: str) -> Expr:
        """Round those arguments of draws that move but must be whole, such as binomial's n.

        `rounding` names the function that does so.
        """

        def replace(node: Expr) -> Expr:
            if not (isinstance(node, Call) and node.op in _WHOLE_ARGUMENTS):
                return node
            count = _WHOLE_ARGUMENTS[node.op]
            rounded = (
                call(rounding, arg) if self.is_real(arg) else arg for arg in node.args[:count]
            )
            return Call(node.op, (*rounded, *node.args[count:]))

        return rewrite(expr, replace)

    def graded(
        self, rates: Iterable[Expr], definitions: Mapping[str, Expr]
    ) -> tuple[list[Expr], dict[str, Expr]]:
        """Return rates with graded conditions, and the like forms of the definitions they read."""
        rates = list(rates)
        read = definitions_read_by(rates, definitions)
        graded = {name: rewrite(formula, self._graded) for name, formula in read.items()}
        rates = [rewrite(rate, self._graded) for rate in rates]
        if not self.has_ramps:
            return rates, graded
        magnitudes = {
            _magnitude_name(name): self._magnitude(formula)
            for name, formula in graded.items()
            if name in self.moving
        }
        return rates, definitions_read_by(rates, graded | magnitudes)

    def with_powers(self, rate: Expr, reactants: Mapping[Name, int]) -> Expr:
        """Rewrite a rate so that it neither counts distinct individuals nor asks for whole ones.

        For a reaction that uses up two A, `A * (A - 1)` becomes `A * A`, and a guard such as
        `A >= 2` becomes `A > 0`.
        """
        has_repeated_reactant = max(reactants.values(), default=0) > 1

        def is_used_up(offset: Offset, least: int) -> bool:
            """Return True if the reaction itself uses up `least` of the offset's species."""
            is_fixed = not any(map(self.reads_amounts, offset.sizes))
            is_plain = has_repeated_reactant or offset.whole == offset.name
            is_real = offset.name.name in self._amounts
            return is_real and is_plain and is_fixed and least <= reactants.get(offset.name, 0)

        def replace(node: Expr) -> Expr:
            if has_repeated_reactant and isinstance(node, Name) and node.name in self._pairing:
                return rewrite(self._written_out(node), replace)
            guard = guard_of(node)
            if guard and is_used_up(guard.offset, guard.least):
                op = ">" if guard.is_met else "<="
                return call(op, guard.offset.whole, _kept_offset(guard.offset))
            offset = offset_of(node) if has_repeated_reactant else None
            if offset and is_used_up(offset, offset.molecules + 1):
                kept = _kept_offset(offset)
                return subtract(offset.whole, kept) if offset.sizes else offset.whole
            return node

        return rewrite(rate, replace)

    def _written_out(self, name: Name) -> Expr:
        """Return the formula of a definition, for the elements that the name selects."""
        formula = self._definitions[name.name]
        return formula if name.places is None else select(formula, thawed(name.places))

    def _is_sum_of_amounts(self, expr: Expr) -> bool:
        if isinstance(expr, Call) and expr.op in ("+", "neg", SUM):
            moving = list(filter(self.moves, expr.args))
            return bool(moving) and all(map(self._is_sum_of_amounts, moving))
        return isinstance(expr, Name) and expr.name in self._sums

    def _is_condition(self, expr: Expr) -> bool:
        if isinstance(expr, Call):
            return expr.op in (*COMPARISONS, "and", "or", "not", _GRADE)
        return isinstance(expr, Name) and expr.name in self._conditions

    def _sharp(self, node: Expr) -> Expr:
        """Round the amounts that a condition tests for equality or for zero.

        Otherwise a decay would never reach 0, and a curve would equal 100 for no time at all. For
        the same reason, a variable equals whatever it is within a ramp's width of.
        """
        if not isinstance(node, Call):
            return node
        if node.op == "if":
            return Call("if", (self._rounded(node.args[0]), *node.args[1:]))
        if node.op in ("==", "!=") and self.moves(node) and not self.reads_amounts(node):
            gap = call("abs", subtract(*node.args))
            sizes = call("+", *(call("abs", arg) for arg in node.args))
            return call("<=" if node.op == "==" else ">", gap, self._width(sizes, *node.args))
        if node.op in ("==", "!=", *_LOGIC) or (node.op in COMPARISONS and ZERO in node.args):
            return Call(node.op, tuple(map(self._rounded, node.args)))
        return node

    def _rounded(self, expr: Expr) -> Expr:
        """Round each amount that an expression is proportional to."""
        if self._is_sum_of_amounts(expr):
            return call("round", expr)
        match expr:
            case Name(name) if name in self._on_amounts:
                formula = self._written_out(expr)
                rounded = self._rounded(formula)
                return expr if rounded == formula else rewrite(rounded, self._sharp)
            case Call("*", factors):
                return Call("*", tuple(map(self._rounded, factors)))
            case Call("/", (numerator, denominator)):
                return call("/", self._rounded(numerator), denominator)
        return expr

    def _graded(self, node: Expr) -> Expr:
        """Replace a comparison, a logical operation or an `if` that moves with its graded form."""
        if not (isinstance(node, Call) and node.op in (*COMPARISONS, *_LOGIC)):
            return node
        if node.op == "if":
            condition, *branches = node.args
            is_graded = self.moves(condition)
            return call(_BLEND, self._grade(condition), *branches) if is_graded else node
        if not self.moves(node):
            return node
        if node.op in COMPARISONS:
            return call(_GRADE, self._compare(node.op, *node.args))
        grades = tuple(map(self._grade, node.args))
        if node.op == "and":
            return call(_GRADE, Call("*", grades))
        neither = Call("*", (ONE, *map(_opposite, grades)))
        return call(_GRADE, _opposite(neither) if node.op == "or" else neither)

    def _grade(self, expr: Expr) -> Expr:
        """Return the grade of an expression that is used as a condition."""
        return expr if self._is_condition(expr) else self._graded(call("!=", expr, ZERO))

    def _compare(self, op: str, a: Expr, b: Expr) -> Expr:
        """Return the grade of a comparison. Its ramp lies to one side, so a tie gives 0 or 1."""
        self.has_ramps = True
        width = self._width(call("+", self._magnitude(a), self._magnitude(b)), a, b)
        above = call(_RAMP, subtract(a, b), width)
        below = call(_RAMP, subtract(b, a), width)
        strict = {">": above, "<": below, "!=": call("+", above, below)}
        negated = {"<=": ">", ">=": "<", "==": "!="}
        return strict[op] if op in strict else _opposite(strict[negated[op]])

    def _width(self, sizes: Expr, *sides: Expr) -> Expr:
        """Return the width of the ramp between two sides whose sizes add up to this."""
        fixed = (side for side in sides if not self.moves(side))
        at_zero = (call("*", _RAMP_AT_ZERO, call("not", side)) for side in fixed)
        least = () if any(map(self.reads_amounts, sides)) else at_zero
        return call("+", _LEAST_WIDTH, *least, call("*", Number(RAMP_WIDTH), sizes))

    def _magnitude(self, expr: Expr) -> Expr:
        """Return an expression's size if no terms cancelled and each amount were 1 more."""
        match expr:
            case Name(name) if name in self._amounts:
                return call("+", expr, ONE)
            case Name(name, places) if name in self.moving and name not in self._variables:
                return Name(_magnitude_name(name), places)
            case Call("neg", (inner,)):
                return self._magnitude(inner)
            case Call("/", (numerator, denominator)):
                return call("/", self._magnitude(numerator), call("abs", denominator))
            case Call(op, args, data) if op in ("+", "*", SUM):
                return Call(op, tuple(map(self._magnitude, args)), data)
        return call("abs", expr)


def _ramp(gap: Expr, width: Expr) -> Expr:
    """Return a grade that rises from 0 to 1 as the gap goes from 0 to `width`."""
    return call("if", call(">", gap, ZERO), call("min", call("/", gap, width), ONE), ZERO)


def _blend(share: Expr, yes: Expr, no: Expr) -> Expr:
    """Mix the two branches of an `if` by its grade. A branch that is not taken may be undefined."""
    mixed = call("+", no, call("*", share, subtract(yes, no)))
    within_ramp = call("if", _is_finite(mixed), mixed, call("if", _is_finite(yes), yes, no))
    return call("if", call("==", share, ONE), yes, call("if", share, within_ramp, no))


def _is_finite(expr: Expr) -> Expr:
    return call("==", call("*", expr, ZERO), ZERO)


# The operations that only graded formulas have, in terms of the language's own. They read an
# operand several times, so a tree with them written out could be far too large.
SPELLED_OUT: dict[str, Callable[..., Expr]] = {
    _RAMP: _ramp,
    _BLEND: _blend,
    _GRADE: lambda grade: grade,
}


def _kept_offset(offset: Offset) -> Expr:
    """Return the part of an offset that remains in the limit.

    The 1 in `A / size - 1` is `size` individuals, and so it stays if that is more than one.
    """
    if not offset.sizes:
        return ZERO
    size = Call("*", offset.sizes) if len(offset.sizes) > 1 else offset.sizes[0]
    return call("*", call(">", size, ONE), offset.taken)


def _magnitude_name(name: str) -> str:
    return hidden_name("magnitude", name)


def _opposite(grade: Expr) -> Expr:
    return subtract(ONE, grade)
