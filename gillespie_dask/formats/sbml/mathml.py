"""libsbml's MathML trees to expression trees, with function definitions written out."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import (
    FUNCTIONS,
    TWO,
    UNDEFINED,
    add,
    apply_function,
    call,
    checked_size,
    divide,
    fold,
    multiply,
    negate,
    number,
)
from gillespie_dask.expressions.parser import MAX_DEPTH, TOO_DEEP
from gillespie_dask.expressions.trees import ONE, TIME, ZERO, Expr, Name, Number, rewrite
from gillespie_dask.formats.amounts import AVOGADRO
from gillespie_dask.formats.sbml.document import import_libsbml
from gillespie_dask.formats.sbml.draws import Draws, Keep, made_once

MAX_MODEL_TERMS = 3_000_000

# Before SBML had `rateOf`, tools wrote it as a function with this in its annotation.
_RATE_OF_ANNOTATION = "en.wikipedia.org/wiki/Derivative"

# The keys are libsbml's AST_ constants, in lower case.
_CONSTANTS: dict[str, Expr] = {
    "name_time": TIME,
    "name_avogadro": Number(AVOGADRO),
    "constant_e": Number(math.e),
    "constant_pi": Number(math.pi),
    "constant_true": ONE,
    "constant_false": ZERO,
}
_COMPARISONS = {"eq": "==", "neq": "!=", "lt": "<", "leq": "<=", "gt": ">", "geq": ">="}


class Resolver(NamedTuple):
    """Gives the expression that an SBML id stands for, and the one for `rateOf` that id."""

    value: Callable[[str], Expr]
    rate: Callable[[str], Expr]


@functools.cache
def _kinds() -> dict[int, str]:
    constants = vars(import_libsbml()).items()
    return {code: name[4:].lower() for name, code in constants if name.startswith("AST_")}


class MathReader:
    """Reads the formulas of one model, and limits how far they may expand in all."""

    def __init__(self, model: Any) -> None:
        self._definitions = {item.getId(): item for item in model.getListOfFunctionDefinitions()}
        self._bodies: dict[str, Expr | None] = {}  # None while a body is being read
        self._terms = 0
        self._draws = Draws()

    def read(self, node: Any, resolve: Resolver, keep: Keep | None = None) -> Expr:
        """Turn a MathML tree into an expression.

        The formula may draw only if `keep` is given.
        """
        return made_once(self._counted(self._read(node, resolve, 0)), keep)

    def _counted(self, expr: Expr) -> Expr:
        """Return `expr`, having counted its terms towards the model's limit."""
        self._terms += checked_size(expr)
        if self._terms > MAX_MODEL_TERMS:
            raise ModelError(
                f"the formulas expand to more than the limit of {MAX_MODEL_TERMS:,} terms"
            )
        return expr

    def _read(self, node: Any, resolve: Resolver, depth: int) -> Expr:
        if depth > MAX_DEPTH:
            raise ModelError(TOO_DEEP)
        kind = _kinds()[node.getType()]
        if node.isNumber():
            return _literal(node, kind)
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind == "name":
            return resolve.value(node.getName())
        if kind == "function_delay":
            raise ModelError(
                "the delay function is not supported: the past is no part of the state"
            )
        if self._is_rate_of(node, kind):
            return resolve.rate(_only_id(node))
        if _is_sum(node):
            return add(*self._terms_of(node, resolve, depth))
        args = [self._read(child, resolve, depth + 1) for child in _operands(node, kind)]
        if kind == "function":
            return self._call(node.getName(), args, depth)
        if kind.startswith("distrib_function_"):
            return self._draws.draw(kind.removeprefix("distrib_function_"), args)
        return _operation(kind.removeprefix("function_"), args)

    def _is_rate_of(self, node: Any, kind: str) -> bool:
        if kind == "function" and node.getName() in self._definitions:
            return _RATE_OF_ANNOTATION in self._definitions[node.getName()].getAnnotationString()
        return kind == "function_rate_of"

    def _terms_of(self, node: Any, resolve: Resolver, depth: int) -> list[Expr]:
        """Return the terms of `a + b - c + ...`, which libsbml nests as deep as it is long."""
        terms = []
        while _is_sum(node):
            for child in reversed(_children(node)[1:]):
                term = self._read(child, resolve, depth + 1)
                terms.append(term if _kinds()[node.getType()] == "plus" else call("neg", term))
            node = node.getChild(0)
        return [self._read(node, resolve, depth + 1), *reversed(terms)]

    def _call(self, name: str, args: list[Expr], depth: int) -> Expr:
        definition = self._definitions.get(name)
        if definition is None or definition.getBody() is None:
            raise ModelError(f"the function {name} is not defined")
        if "sbml.org/annotations/distribution" in definition.getAnnotationString():
            raise ModelError(
                f"the function {name} draws random numbers by an annotation, which is not "
                f"supported; use the distrib package"
            )
        if "sbml.org/annotations/symbols" in definition.getAnnotationString():
            raise ModelError(f"the function {name} stands for a symbol that is not supported")
        if len(args) != definition.getNumArguments():
            wanted = definition.getNumArguments()
            raise ModelError(f"the function {name} takes {wanted} arguments, got {len(args)}")
        given: dict[Expr, Expr] = {Name(f"#{place}"): arg for place, arg in enumerate(args)}
        body = self._draws.renewed(self._body(name, definition, depth))
        return self._counted(
            rewrite(body, lambda node: given.get(node, node) if isinstance(node, Name) else node)
        )

    def _body(self, name: str, definition: Any, depth: int) -> Expr:
        """Return a function's formula, in which the arguments are `#0`, `#1` and so on."""
        if name not in self._bodies:
            formal = [arg.getName() for arg in _children(definition.getMath())[:-1]]

            def argument(symbol: str) -> Expr:
                if symbol not in formal:
                    raise ModelError(f"the function {name} reads {symbol}, which is no argument")
                return Name(f"#{formal.index(symbol)}")

            def refuse_rate(_: str) -> Expr:
                raise ModelError(f"rateOf is not supported inside a function, here {name}")

            resolve = Resolver(argument, refuse_rate)
            self._bodies[name] = None
            self._bodies[name] = self._counted(self._read(definition.getBody(), resolve, depth + 1))
        body = self._bodies[name]
        if body is None:
            raise ModelError(f"the function {name} is recursive")
        return body


def _literal(node: Any, kind: str) -> Expr:
    if kind == "real_e" and math.isfinite(node.getMantissa()):
        # libsbml multiplies by a power of ten, which can miss the nearest float.
        digits, _, exponent = repr(node.getMantissa()).partition("e")
        return number(float(f"{digits}e{int(exponent or 0) + node.getExponent()}"))
    return number(node.getValue())


def _children(node: Any) -> list[Any]:
    return [node.getChild(place) for place in range(node.getNumChildren())]


def _only_id(rate_of: Any) -> str:
    """Return the id that is the argument of a call of `rateOf`."""
    if [_kinds()[child.getType()] for child in _children(rate_of)] != ["name"]:
        raise ModelError("rateOf takes one id, and no formula")
    return str(rate_of.getChild(0).getName())


def _is_sum(node: Any) -> bool:
    kind = _kinds()[node.getType()]
    operands = node.getNumChildren()
    return bool((kind == "plus" and operands > 1) or (kind == "minus" and operands == 2))


def _operands(node: Any, kind: str) -> list[Any]:
    """Return the children, with a product or a conjunction that is nested to the left made flat."""
    later: list[Any] = []
    if kind in ("times", "logical_and", "logical_or"):
        while node.getNumChildren() and node.getChild(0).getType() == node.getType():
            later += reversed(_children(node)[1:])
            node = node.getChild(0)
    return _children(node) + later[::-1]


def _operation(kind: str, args: list[Expr]) -> Expr:
    match kind, args:
        case "plus", _:
            return add(*args)
        case "times", _:
            return multiply(*args)
        case "minus", [value]:
            return negate(value)
        case "divide", [numerator, denominator]:
            return divide(numerator, denominator)
        case "power", _:
            return apply_function("pow", args)
        case "root", [degree, value] if degree != TWO:
            return call("^", value, divide(ONE, degree))
        case "root", [_, value] | [value]:
            return call("sqrt", value)
        case "log", [base, value] if base != Number(10):
            return divide(call("log", value), call("log", base))
        case "log", [_, value] | [value]:
            return call("log10", value)
        case "factorial", [Number(value)] if value in range(171):
            return number(math.factorial(int(value)))
        case "piecewise", _:
            return _piecewise(args)
        case "logical_not", [value]:
            return call("not", value)
        case "logical_and", _:
            return fold("and", args, ONE)
        case "logical_or", _:
            return fold("or", args, ZERO)
        case "logical_xor", _:
            truths = [call("!=", arg, ZERO) for arg in args]
            return functools.reduce(lambda a, b: call("!=", a, b), truths) if args else ZERO
        case "logical_implies", [premise, conclusion]:
            return call("or", call("not", premise), conclusion)
    if comparison := _COMPARISONS.get(kind.removeprefix("relational_")):
        return fold("and", (call(comparison, *pair) for pair in itertools.pairwise(args)), ONE)
    name = kind.replace("arc", "a").replace("ceiling", "ceil")
    if name not in FUNCTIONS:
        raise ModelError(f"the MathML operator {kind} is not supported with these operands")
    return apply_function(name, args)


def _piecewise(args: list[Expr]) -> Expr:
    """Turn alternating values and conditions into `if`s. With no `otherwise`, the rest is NaN."""
    result = args[-1] if len(args) % 2 else UNDEFINED
    for value, condition in reversed(list(zip(args[::2], args[1::2], strict=False))):
        result = call("if", condition, value, result)
    return result
