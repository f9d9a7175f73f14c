"""Parses text into syntax trees, by precedence climbing. Nothing here is ever run as Python.

A syntax tree still has names and indices as they are written. Binding turns it into an expression.
"""

import math
import re
from typing import NamedTuple, NoReturn, TypeAlias

from gillespie_dask.distributions.table import (
    DISTRIBUTIONS,
    LIMITS,
    TRUNCATED,
    WRITTEN,
    written_name,
)
from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.functions import FUNCTIONS
from gillespie_dask.expressions.trees import COMPARISONS, IDENTIFIER, Number, precedence

MAX_DEPTH = 100
TOO_DEEP = f"the expression is nested deeper than the limit of {MAX_DEPTH} levels"


class Index(NamedTuple):
    """What stands between brackets: a label if `quoted`, else a variable, a label or a formula."""

    text: str
    quoted: bool
    shift: int = 0  # in positions along the axis
    formula: "Syntax | None" = None  # for the position, as in `floor(time) % 7`


class Reference(NamedTuple):
    """A name as it is written, with its indices if it has any."""

    name: str
    indices: tuple[Index, ...] = ()


class Operation(NamedTuple):
    """An operator, a function or a draw, with its arguments."""

    op: str
    args: tuple["Syntax", ...]


class Loop(NamedTuple):
    """The `p in patch` of a key or a sum. A bare axis is a variable of the same name."""

    variable: str
    axis: str


class Summation(NamedTuple):
    """A `sum(body for p in patch)`. It has no loops if it is written `sum(X)`."""

    body: "Syntax"
    loops: tuple[Loop, ...]


Syntax: TypeAlias = Number | Reference | Operation | Summation

NAME = rf"{IDENTIFIER}|`[^`]+`"
LABEL = r""""[^"]*"|'[^']*'"""
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_PLAIN_INDEX = re.compile(rf"(?:{NAME}|{_NUMBER})\s*(?:[-+]\s*[0-9]{{1,18}}\s*)?(?:[],]|$)")
_TOKEN = re.compile(
    rf"(?P<number>{_NUMBER})|(?P<name>{NAME})"
    rf"|(?P<label>{LABEL})|(?P<symbol>\*\*|[<>=!]=|\S)"
)
_KEYWORD = re.compile(rf"{IDENTIFIER}\s*=(?!=)")
_FOLDS = ("+", "*", "and", "or")
_INFIX = {"+", "-", "*", "/", "%", "^", "**", "and", "or", "if", *COMPARISONS}
LENGTH = "len"  # of an axis
_FUNCTIONS = (*FUNCTIONS, *WRITTEN, LENGTH, "sum", "mass_action")
_HINTS = {
    "=": "compare with ==",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
    ",": "numbers take a decimal point and no thousands separator",
}


def parse_expression(text: str) -> Syntax:
    """Return the syntax tree of an expression. Refuse one that is nested too deeply."""
    parser = _Parser(text)
    tree = parser.expression()
    if parser.kind != "end":
        parser.unexpected("an operator")
    layer = [tree]
    for _ in range(MAX_DEPTH):
        layer = [child for node in layer for child in children(node)]
        if not layer:
            return tree
        if len(layer) > 2 * len(text):  # `a < b < c` repeats b, so nested chains can explode
            raise ModelError("chains of comparisons are nested too deeply; join them with 'and'")
    raise ModelError(TOO_DEEP)


def children(node: Syntax) -> tuple[Syntax, ...]:
    """Return the trees directly below a node, including the formulas among its indices."""
    if isinstance(node, Summation):
        return (node.body,)
    if isinstance(node, Reference):
        return tuple(index.formula for index in node.indices if index.formula is not None)
    return node.args if isinstance(node, Operation) else ()


def first_draw(tree: Syntax) -> str | None:
    """Return the name of a distribution that the tree draws from, or None if it has no draw."""
    stack = [tree]
    seen = set()
    while stack:
        node = stack.pop()
        if isinstance(node, Operation) and node.op in DISTRIBUTIONS:
            return written_name(node.op)
        if id(node) not in seen:  # a chain of comparisons holds its middle twice
            seen.add(id(node))
            stack += children(node)
    return None


def split_at_word(text: str, word: str) -> tuple[str, str | None]:
    """Return the expression that `text` begins with, and the text after a following `word`.

    If that word does not follow the expression, return the whole text and None.
    """
    parser = _Parser(text)
    parser.expression()
    if parser.text != word:
        return text, None
    return text[: parser.column].strip(), text[parser.column + len(word) :].strip()


def parse_indices(text: str) -> tuple[Index, ...]:
    """Return the indices in a text such as `[age, p + 1]`."""
    return _Parser(text).indices()


class _Parser:
    """Reads one token ahead: `kind`, `text` and `column` describe the token that comes next.

    Words such as `if` and `min` are names wherever a name can stand, so none is reserved.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = _TOKEN.finditer(source)
        self.depth = 0
        self.kind = ""
        self.text = ""
        self.column = 0
        self.advance()

    def advance(self) -> str:
        """Move on by one token, and return the text of the one that was passed."""
        passed = self.text
        token = next(self.tokens, None)
        if token:
            self.kind = str(token.lastgroup)
            self.text = token[0]
            self.column = token.start()
        else:
            self.kind = "end"
            self.text = ""
            self.column = len(self.source)
        return passed

    def accept(self, text: str) -> bool:
        """Pass the next token if it has this text, and return whether it had."""
        if self.text != text:
            return False
        self.advance()
        return True

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.unexpected(repr(text))

    def word(self) -> str:
        if self.kind != "name":
            self.unexpected("a name")
        return self.advance()

    def unexpected(self, wanted: str) -> NoReturn:
        found = "the end" if self.kind == "end" else brief(self.text)
        hint = f" ({_HINTS[self.text]})" if self.text in _HINTS else ""
        raise ModelError(
            f"expected {wanted} but found {found} at column {self.column + 1} "
            f"of {brief(self.source)}{hint}"
        )

    def expression(self, level: int = 1) -> Syntax:
        """Parse for as long as the operators bind at least as tightly as `level`."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ModelError(TOO_DEEP)
        left = self.operand()
        while (op := self.infix()) and precedence(op) >= level:
            if op in _FOLDS:
                left = self.fold(op, left)
            elif op in COMPARISONS:
                left = self.comparison(left)
            elif self.accept("if"):
                condition = self.expression(2)
                self.expect("else")
                left = Operation("if", (condition, left, self.expression()))
            else:
                self.advance()
                right = self.expression(precedence("neg"))
                left = Operation("mod" if op == "%" else op, (left, right))
        self.depth -= 1
        return left

    def infix(self) -> str | None:
        """Return the operator that comes next, if any. A `-` counts as `+`, and `**` as `^`."""
        if self.text not in _INFIX:
            return None
        return {"-": "+", "**": "^"}.get(self.text, self.text)

    def fold(self, op: str, first: Syntax) -> Syntax:
        """Parse a run of one operator, such as `a + b - c`, into a single operation."""
        args = [first]
        while self.infix() == op:
            subtract = self.advance() == "-"
            arg = self.expression(precedence(op) + 1)
            args.append(Operation("neg", (arg,)) if subtract else arg)
        return Operation(op, tuple(args))

    def comparison(self, left: Syntax) -> Syntax:
        """Parse a comparison. A chain `a < b < c` becomes `a < b and b < c`."""
        links: list[Syntax] = []
        while self.text in COMPARISONS:
            if links and first_draw(left):
                raise ModelError(
                    "a draw between two comparisons would be made twice; name it first"
                )
            op = self.advance()
            right = self.expression(precedence(op) + 1)
            links.append(Operation(op, (left, right)))
            left = right
        return links[0] if len(links) == 1 else Operation("and", tuple(links))

    def operand(self) -> Syntax:
        if self.kind == "number":
            value = float(self.text)
            if math.isinf(value):
                self.unexpected("a number that float64 can hold")
            self.advance()
            return Number(value)
        if self.accept("-"):
            return Operation("neg", (self.expression(precedence("neg")),))
        if self.accept("+"):
            return self.expression(precedence("neg"))
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self.kind != "name":
            self.unexpected("a number, a name or '('")
        name = self.advance()
        if name == "not" and (self.kind in ("name", "number") or self.text == "("):
            return Operation("not", (self.expression(precedence("not")),))
        if self.accept("("):
            return self.function(name)
        return Reference(name.strip("`"), self.indices() if self.text == "[" else ())

    def function(self, name: str) -> Syntax:
        if name not in _FUNCTIONS:
            raise ModelError(f"unknown function {brief(name)}{suggest(name, _FUNCTIONS)}")
        if name in DISTRIBUTIONS:
            return self.draw(name)
        if name == LENGTH:
            axis = self.word()
            self.expect(")")
            return Operation(LENGTH, (Reference(axis),))
        args = [self.expression()]
        if name == "sum":
            return self.summation(args[0])
        while self.accept(","):
            args.append(self.expression())
        self.expect(")")
        least = FUNCTIONS[name].arguments if name in FUNCTIONS else 1
        folds = name in FUNCTIONS and FUNCTIONS[name].folds
        if len(args) < least or (len(args) > least and not folds):
            several = "two or more arguments" if folds else "two arguments"
            wanted = "one argument" if least == 1 else several
            raise ModelError(f"{name} takes {wanted}, got {len(args)}")
        return Operation(name, tuple(args))

    def draw(self, name: str) -> Syntax:
        """Parse the arguments of a distribution, given by position or by name.

        With `low` or `high`, a continuous one becomes its truncated form.
        """
        names = DISTRIBUTIONS[name].arguments
        needs_names = DISTRIBUTIONS[name].named
        spelled = [f"{argument}=..." if needs_names else argument for argument in names]
        usage = f"write {name}({', '.join(spelled)})"
        limits = LIMITS if name in TRUNCATED else {}
        given: dict[str, Syntax] = {}
        while not given or self.accept(","):
            keyword = _KEYWORD.match(self.source, self.column)
            if keyword:
                argument = self.advance()
                needs_names = self.accept("=")  # from here on, all arguments must be named
            elif needs_names or len(given) == len(names):
                raise ModelError(
                    f"{name} has {'an unnamed' if needs_names else 'an extra'} argument; {usage}"
                )
            else:
                argument = names[len(given)]
            if argument in LIMITS and DISTRIBUTIONS[name].whole:
                raise ModelError(
                    f"{name} gives counts, and only a continuous distribution takes low and high"
                )
            if keyword and (argument in given or argument not in (*names, *limits)):
                wrong = "got {} twice" if argument in given else "has no argument {}"
                raise ModelError(f"{name} {wrong.format(brief(argument))}; {usage}")
            given[argument] = self.expression()
        self.expect(")")
        if missing := [argument for argument in names if argument not in given]:
            raise ModelError(f"{name} lacks {missing[0]}; {usage}")
        arguments = [given[argument] for argument in names]
        if given.keys().isdisjoint(limits):
            return Operation(name, tuple(arguments))
        arguments += (given.get(limit, Number(default)) for limit, default in limits.items())
        return Operation(TRUNCATED[name], tuple(arguments))

    def summation(self, body: Syntax) -> Syntax:
        loops = []
        while self.accept("for"):
            variable = self.word()
            self.expect("in")
            loops.append(Loop(variable, self.word()))
        if self.accept("if"):
            body = Operation("if", (self.expression(2), body, Number(0.0)))
        self.expect(")")
        return Summation(body, tuple(loops))

    def indices(self) -> tuple[Index, ...]:
        self.expect("[")
        indices: list[Index] = []
        while not indices or self.accept(","):
            indices.append(self.index())
        self.expect("]")
        return tuple(indices)

    def index(self) -> Index:
        start = self.column
        is_word = self.kind in ("name", "number")
        if self.text in ("(", "-") or (is_word and not _PLAIN_INDEX.match(self.source, start)):
            formula = self.expression()
            return Index(self.source[start : self.column].strip(), quoted=False, formula=formula)
        if not (is_word or self.kind == "label"):
            self.unexpected("an axis, a variable or a label")
        quoted = self.kind == "label"
        text = self.advance()
        return Index(text[1:-1] if quoted else text, quoted, self.shift())

    def shift(self) -> int:
        if self.text not in ("+", "-"):
            return 0
        sign = self.advance()
        if not re.fullmatch("[0-9]{1,18}", self.text):
            self.unexpected("a whole number to shift the index by")
        return int(sign + self.advance())
