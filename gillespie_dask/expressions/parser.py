"""Text to syntax trees, by precedence climbing. Nothing here is ever run as Python."""

import math
import re
from typing import NamedTuple, NoReturn, TypeAlias

from gillespie_dask.distributions.table import DISTRIBUTIONS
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
    name: str
    indices: tuple[Index, ...] = ()


class Operation(NamedTuple):
    op: str
    args: tuple["Syntax", ...]


class Loop(NamedTuple):
    variable: str
    axis: str


class Summation(NamedTuple):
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
_FUNCTIONS = (*FUNCTIONS, *DISTRIBUTIONS, "sum", "mass_action")
_HINTS = {
    "=": "compare with ==",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
    ",": "numbers take a decimal point and no thousands separator",
}


def parse_expression(text: str) -> Syntax:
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
    if isinstance(node, Summation):
        return (node.body,)
    if isinstance(node, Reference):
        return tuple(index.formula for index in node.indices if index.formula is not None)
    return node.args if isinstance(node, Operation) else ()


def first_draw(tree: Syntax) -> str | None:
    """The distribution of a draw in the tree, if there is one."""
    stack, seen = [tree], set()
    while stack:
        node = stack.pop()
        if isinstance(node, Operation) and node.op in DISTRIBUTIONS:
            return node.op
        if id(node) not in seen:  # a chain of comparisons holds its middle twice
            seen.add(id(node))
            stack += children(node)
    return None


def split_at_word(text: str, word: str) -> tuple[str, str | None]:
    """The expression that `text` begins with, and what stands after `word` if that follows it."""
    parser = _Parser(text)
    parser.expression()
    if parser.text != word:
        return text, None
    return text[: parser.column].strip(), text[parser.column + len(word) :].strip()


def parse_indices(text: str) -> tuple[Index, ...]:
    return _Parser(text).indices()


class _Parser:
    """Words such as `if` and `min` are names wherever a name can stand, so none is reserved."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = _TOKEN.finditer(source)
        self.depth = 0
        self.kind, self.text, self.column = "", "", 0
        self.advance()

    def advance(self) -> str:
        passed = self.text
        token = next(self.tokens, None)
        if token:
            self.kind, self.text, self.column = str(token.lastgroup), token[0], token.start()
        else:
            self.kind, self.text, self.column = "end", "", len(self.source)
        return passed

    def accept(self, text: str) -> bool:
        return self.text == text and bool(self.advance())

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
        return {"-": "+", "**": "^"}.get(self.text, self.text) if self.text in _INFIX else None

    def fold(self, op: str, first: Syntax) -> Syntax:
        args = [first]
        while self.infix() == op:
            subtract = self.advance() == "-"
            arg = self.expression(precedence(op) + 1)
            args.append(Operation("neg", (arg,)) if subtract else arg)
        return Operation(op, tuple(args))

    def comparison(self, left: Syntax) -> Syntax:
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
        args = [self.expression()]
        if name == "sum":
            return self.summation(args[0])
        while self.accept(","):
            args.append(self.expression())
        self.expect(")")
        least = FUNCTIONS[name].arguments if name in FUNCTIONS else 1
        folds = name in FUNCTIONS and FUNCTIONS[name].folds
        if len(args) < least or (len(args) > least and not folds):
            wanted = "one argument" if least == 1 else f"two {'or more ' * folds}arguments"
            raise ModelError(f"{name} takes {wanted}, got {len(args)}")
        return Operation(name, tuple(args))

    def draw(self, name: str) -> Syntax:
        names, named = DISTRIBUTIONS[name].arguments, DISTRIBUTIONS[name].named
        usage = f"write {name}({', '.join(f'{n}=...' if named else n for n in names)})"
        given: dict[str, Syntax] = {}
        while not given or self.accept(","):
            if keyword := _KEYWORD.match(self.source, self.column):
                argument, named = self.advance(), self.accept("=")
            elif named or len(given) == len(names):
                raise ModelError(
                    f"{name} has {'an unnamed' if named else 'an extra'} argument; {usage}"
                )
            else:
                argument = names[len(given)]
            if keyword and (argument in given or argument not in names):
                wrong = "got {} twice" if argument in given else "has no argument {}"
                raise ModelError(f"{name} {wrong.format(brief(argument))}; {usage}")
            given[argument] = self.expression()
        self.expect(")")
        if missing := [argument for argument in names if argument not in given]:
            raise ModelError(f"{name} lacks {missing[0]}; {usage}")
        return Operation(name, tuple(given[argument] for argument in names))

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
        found: list[Index] = []
        while not found or self.accept(","):
            found.append(self.index())
        self.expect("]")
        return tuple(found)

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
