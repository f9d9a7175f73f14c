"""Expression trees as MathML, which keeps truth values and numbers apart."""

from collections.abc import Callable, Mapping
from xml.etree.ElementTree import Element

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS, written_name
from gillespie_dask.expressions.algebra import HALF, TWO, call
from gillespie_dask.expressions.trees import ONE, TIME, ZERO, Call, Expr, Name, Number
from gillespie_dask.model.saving.sbml.support import cannot_hold

_NAMESPACE = "http://www.w3.org/1998/Math/MathML"
_CLOCK = "http://www.sbml.org/sbml/symbols/time"
_COMPARISONS = {"<": "lt", "<=": "leq", ">": "gt", ">=": "geq", "==": "eq", "!=": "neq"}
_LOGIC = ("and", "or", "not")
_OPERATORS = {
    "+": "plus",
    "neg": "minus",
    "*": "times",
    "/": "divide",
    "^": "power",
    "min": "min",
    "max": "max",
    "abs": "abs",
    "floor": "floor",
    "ceil": "ceiling",
    "sqrt": "root",
    "exp": "exp",
    "log": "ln",
    "log10": "log",
    "sin": "sin",
    "cos": "cos",
    "tanh": "tanh",
    "atan": "arctan",
}


def _mod(dividend: Expr, divisor: Expr) -> Expr:
    return call(
        "+", dividend, call("neg", call("*", divisor, call("floor", call("/", dividend, divisor))))
    )


def _round(x: Expr) -> Expr:
    """Return the formula that rounds `x`, with halves going to the even number."""
    fraction = call("+", x, call("neg", call("floor", x)))
    even = call("*", TWO, call("floor", call("+", call("/", x, TWO), HALF)))
    upper = call("if", call(">", fraction, HALF), call("ceil", x), even)
    return call("if", call("<", fraction, HALF), call("floor", x), upper)


# MathML lacks these. Their formulas repeat the arguments, so nesting multiplies the size.
_SPELLED_OUT: dict[str, Callable[..., Expr]] = {"mod": _mod, "round": _round}
_MAX_NESTING = 3


def _nesting(expr: Expr) -> int:
    if not isinstance(expr, Call):
        return 0
    return (expr.op in _SPELLED_OUT) + max(map(_nesting, expr.args))


def element(tag: str, *children: Element, text: str | None = None, **attributes: str) -> Element:
    """Return an XML element with these children, text and attributes."""
    node = Element(tag, attributes)
    node.text = text
    node.extend(children)
    return node


class MathWriter:
    """Writes expressions as MathML, given the SBML id of each name."""

    def __init__(self, ids: Mapping[str, str]) -> None:
        self._ids = ids

    def number(self, expr: Expr) -> Element:
        """Return a `math` element whose value is a number."""
        return element("math", self._number(expr), xmlns=_NAMESPACE)

    def condition(self, expr: Expr) -> Element:
        """Return a `math` element whose value is true or false."""
        return element("math", self._condition(expr), xmlns=_NAMESPACE)

    def _number(self, expr: Expr) -> Element:
        match expr:
            case Number(value):  # a MathML real has no exponent
                return element("cn", text=np.format_float_positional(value, trim="-"))
            case Name(TIME.name):
                return element("csymbol", text="time", encoding="text", definitionURL=_CLOCK)
            case Name(name):
                return element("ci", text=self._ids[name])
            case Call("if", (condition, then, otherwise)):
                piece = element("piece", self._number(then), self._condition(condition))
                return element("piecewise", piece, element("otherwise", self._number(otherwise)))
            case Call(op) if op in _COMPARISONS or op in _LOGIC:
                return self._number(Call("if", (expr, ONE, ZERO)))
            case Call("+", (left, Call("neg", (right,)))):
                return _apply("minus", self._number(left), self._number(right))
            case Call(op, args) if op in _OPERATORS:
                return _apply(_OPERATORS[op], *map(self._number, args))
            case Call(op, args) if op in _SPELLED_OUT:
                if _nesting(expr) > _MAX_NESTING:
                    raise cannot_hold(f"mod and round nested over {_MAX_NESTING} deep in a formula")
                return self._number(_SPELLED_OUT[op](*args))
            case Call(op) if op in DISTRIBUTIONS:
                raise cannot_hold(f"a random draw, here from {written_name(op)}")
            case Call(op):
                raise cannot_hold(f"the function {op}")
        raise cannot_hold(repr(type(expr).__name__.lower()))

    def _condition(self, expr: Expr) -> Element:
        match expr:
            case Call(op, args) if op in _COMPARISONS:
                return _apply(_COMPARISONS[op], *map(self._number, args))
            case Call(op, args) if op in _LOGIC:
                return _apply(op, *map(self._condition, args))
        return self._condition(Call("!=", (expr, ZERO)))


def _apply(operator: str, *operands: Element) -> Element:
    return element("apply", element(operator), *operands)
