"""BioNetGen's infix formulas to expression trees."""

import math
import re
from collections.abc import Callable
from typing import NoReturn

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions import algebra
from gillespie_dask.expressions.parser import MAX_DEPTH, TOO_DEEP
from gillespie_dask.expressions.trees import TIME, ZERO, Expr, Number

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
NAME = r"[A-Za-z_][A-Za-z0-9_]*"

_TOKEN = re.compile(rf"({NUMBER})|({NAME})|(\*\*|[<>=!~]=|&&|\|\||\S)")
_SPELLINGS = {"**": "^", "~=": "!=", "&&": "and", "||": "or"}
_PRECEDENCE = {"or": 1, "and": 2, "+": 4, "-": 4, "*": 5, "/": 5, "^": 6}
_PRECEDENCE |= dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 3)
_CONSTANTS: dict[str, Expr] = {"_pi": Number(math.pi), "_e": Number(math.e), "time": TIME}

Lookup = Callable[[str], Expr | None]


def parse_formula(text: str, lookup: Lookup) -> Expr:
    """Parse a formula. `lookup` gives what a name of the file stands for, or else None."""
    parser = _Parser(text, lookup)
    formula = parser.expression(1, 0)
    if parser.token:
        parser.unexpected("an operator")
    algebra.checked_size(formula)
    return formula


class _Parser:
    """Parses by precedence climbing. `token` is the next token, and is empty at the end."""

    def __init__(self, text: str, lookup: Lookup) -> None:
        self.text = text
        self.lookup = lookup
        self.tokens = _TOKEN.finditer(text)
        self.token = ""
        self.is_number = False
        self.is_name = False
        self.advance()

    def advance(self) -> str:
        passed = self.token
        match = next(self.tokens, None)
        self.token = _SPELLINGS.get(match[0], match[0]) if match else ""
        self.is_number = bool(match and match[1])
        self.is_name = bool(match and match[2])
        return passed

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.advance())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.unexpected(repr(token))

    def unexpected(self, wanted: str) -> NoReturn:
        shown = brief(self.token) if self.token else "the end"
        raise ModelError(f"expected {wanted} but found {shown} in {brief(self.text)}")

    def expression(self, level: int, depth: int) -> Expr:
        """Parse an expression whose operators bind at least as tightly as `level`."""
        if depth > MAX_DEPTH:
            raise ModelError(TOO_DEEP)
        left = self.operand(depth + 1)
        while (binding := _PRECEDENCE.get(self.token, 0)) >= level:
            if self.token in ("+", "-"):
                terms = [left]
                while self.token in ("+", "-"):
                    sign = self.advance()
                    term = self.expression(binding + 1, depth + 1)
                    terms.append(term if sign == "+" else algebra.call("neg", term))
                left = algebra.add(*terms)
                continue
            op = self.advance()
            args = [left, self.expression(binding + 1, depth + 1)]
            if op == "^" and self.token == "^":
                raise ModelError("tools disagree on a^b^c; write (a^b)^c or a^(b^c)")
            if op not in ("*", "and", "or"):
                left = algebra.call(op, *args)
                continue
            while self.accept(op):
                args.append(self.expression(binding + 1, depth + 1))
            left = algebra.fold(op, args, ZERO)
        return left

    def operand(self, depth: int) -> Expr:
        if self.is_number:
            return algebra.number(float(self.advance()))
        if self.token in ("-", "+", "!", "~"):
            sign = self.advance()
            value = self.expression(_PRECEDENCE["^"], depth)
            return value if sign == "+" else algebra.call("neg" if sign == "-" else "not", value)
        if self.accept("("):
            inner = self.expression(1, depth)
            self.expect(")")
            return inner
        if not self.is_name:
            self.unexpected("a number, a name or '('")
        name = self.advance()
        args = []
        if self.accept("(") and not self.accept(")"):
            if name.lower() in ("tfun", "mratio"):
                raise ModelError(f"the function {name} is not supported")
            args.append(self.expression(1, depth))
            while self.accept(","):
                args.append(self.expression(1, depth))
            self.expect(")")
            return _function(name, args)
        meaning = self.lookup(name) or _CONSTANTS.get(name)
        if meaning is None:
            raise ModelError(f"unknown name {brief(name)}")
        return meaning


def _function(name: str, args: list[Expr]) -> Expr:
    match name, args:
        case "log", _:
            raise ModelError("tools disagree on the base of log; write ln or log10")
        case "sum", _:
            return algebra.add(*args)
        case "avg", _:
            return algebra.divide(algebra.add(*args), algebra.number(len(args)))
        case "rint", [value]:
            return algebra.nearest_whole(value)
    if name not in algebra.FUNCTIONS:
        raise ModelError(f"the function {brief(name)} is not supported with arguments")
    return algebra.apply_function(name, args)
