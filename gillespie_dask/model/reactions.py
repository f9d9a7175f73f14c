"""The text of a reaction to its parts: `A + B -> C + n D @ rate after delay`."""

import functools
import itertools
import re
from typing import Any, NamedTuple, TypeAlias

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.parser import LABEL, NAME, Reference, parse_indices, split_at_word

MAX_STOICHIOMETRY = 10**9
ONE_PROPENSITY = "give one propensity, after '@', as in 'A -> B @ mass_action(k)'"

Side: TypeAlias = tuple[tuple[Reference, int], ...]

_INDICES = rf"""\[(?:{LABEL}|[^]"'])*\]"""
_TERM = re.compile(rf"\s*(?:([0-9]{{1,18}})\s*(?:\*\s*)?)?({NAME})\s*({_INDICES})?\s*")
_PIECE = re.compile(rf"{NAME}|{_INDICES}|[0-9.]+(?:[eE][-+]?[0-9]+)?|\S")
_ENCLOSING = re.compile(r"[(\[`]")
_MARK = re.compile(rf"`[^`]*`|{LABEL}|(<->|<=>|->|→|@)")


class Equation(NamedTuple):
    reactants: Side
    products: Side
    varying: tuple[tuple[Reference, str], ...]  # products whose number is an expression
    rate: Any  # text, a number or a callable; None for a stay
    delay: str | None


def written_equation(value: Any) -> Equation:
    """Of an entry under `reactions`: text, or an equation and its propensity."""
    text, rate = (value, None) if isinstance(value, str) else value
    if rate is None or isinstance(rate, str):
        return parse_reaction(text, rate)
    if (equation := parse_reaction(text)).rate is not None:
        raise ModelError(ONE_PROPENSITY)
    return equation._replace(rate=rate)


def parse_reaction(text: str, rate: str | None = None) -> Equation:
    """`rate` is the propensity, if it is given apart from the equation and as text."""
    marks = [match for match in _MARK.finditer(text) if match[1]]
    symbols = [match[1].replace("→", "->") for match in marks]
    if "<->" in symbols or "<=>" in symbols:
        raise ModelError("write a reversible reaction as two reactions, one for each direction")
    if symbols not in (["->"], ["->", "@"]):
        raise ModelError(f"expected 'reactants -> products @ propensity', got {brief(text)}")
    end = marks[1].start() if len(marks) == 2 else len(text)
    if len(marks) == 2 and rate is not None:
        raise ModelError(ONE_PROPENSITY)
    rate = text[end + 1 :].strip() if len(marks) == 2 else rate
    right, delay = _without_delay(text[marks[0].end() : end])
    if rate is not None and delay is not None:
        raise ModelError("the delay comes last: write 'A -> B @ rate after delay'")
    if rate is not None and "after" in rate:
        rate, delay = split_at_word(rate, "after")
    reactants, varying = _side(text[: marks[0].start()])
    if varying:
        raise ModelError(
            f"expected a species, with a whole number before it if any, but {varying[0][0].name} "
            f"has {brief(varying[0][1])}; only a product's number can vary"
        )
    return Equation(reactants, *_side(right), rate, delay)


def _without_delay(right: str) -> tuple[str, str | None]:
    """`after` is also a fine name for a species, which nothing but a `+` can follow."""
    if "after" in right:
        pieces, depth = list(_PIECE.finditer(right)), 0
        for piece, following in itertools.pairwise(pieces):
            depth += (piece[0] == "(") - (piece[0] == ")")
            starts_delay = following[0][0] not in "+[" and following[0] != "after"
            if piece[0] == "after" and not depth and starts_delay:
                return right[: piece.start()], right[piece.end() :].strip()
    return right, None


def _side(text: str) -> tuple[Side, tuple[tuple[Reference, str], ...]]:
    if text.strip() in ("", "0", "∅"):
        return (), ()
    fixed, varying = [], []
    for term in _terms(text):
        if found := _fixed_term(term):
            fixed.append(found)
            continue
        pieces = list(_PIECE.finditer(term))
        start = pieces[-2 if term.rstrip().endswith("]") else -1].start() if pieces[1:] else 0
        number, match = term[:start].strip().removesuffix("*"), _TERM.fullmatch(term, start)
        if not (match and re.search(NAME, re.sub(r"[0-9.]+[eE][-+]?[0-9]+", "", number))):
            raise ModelError(
                f"expected a species, with a whole number before it if any, "
                f"at {brief(term.strip())} in {brief(text.strip())}"
            )
        varying.append((_reference(match), number))
    return tuple(fixed), tuple(varying)


@functools.lru_cache(maxsize=2**14)  # a large network has far fewer species than terms
def _fixed_term(term: str) -> tuple[Reference, int] | None:
    match = _TERM.fullmatch(term)
    if match and match[1] and not int(match[1]):
        raise ModelError(f"a stoichiometry must be at least 1, but {match[2]} has 0")
    return (_reference(match), int(match[1] or 1)) if match else None


def _terms(side: str) -> list[str]:
    """The parts between those plus signs that stand outside any brackets or quotes."""
    parts = side.split("+")
    if not _ENCLOSING.search(side) or all(map(_fixed_term, parts)):
        return parts
    edges, depth = [-1], 0
    for piece in _PIECE.finditer(side):
        depth += (piece[0] == "(") - (piece[0] == ")")
        if piece[0] == "+" and not depth:
            edges.append(piece.start())
    return [side[a + 1 : b] for a, b in zip(edges, [*edges[1:], len(side)], strict=True)]


def _reference(term: re.Match[str]) -> Reference:
    return Reference(term[2].strip("`"), parse_indices(term[3]) if term[3] else ())
