"""Splits the text of a reaction into its parts: `A + B -> C + n D @ rate after delay`."""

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
_TOKEN = re.compile(rf"{NAME}|{_INDICES}|[0-9.]+(?:[eE][-+]?[0-9]+)?|\S")
_ENCLOSING = re.compile(r"[(\[`]")
# Quoted names and labels match too, with no group, so that a mark within them is passed over.
_ARROW_OR_AT = re.compile(rf"`[^`]*`|{LABEL}|(<->|<=>|->|→|@)")


class Equation(NamedTuple):
    """The parts of a reaction, with its expressions still as text."""

    reactants: Side
    products: Side
    varying: tuple[tuple[Reference, str], ...]  # products whose number is an expression
    rate: Any  # text, a number or a callable; None for a stay
    delay: str | None


def written_equation(value: Any) -> Equation:
    """Return the parts of an entry under `reactions`: text, or an equation and a propensity."""
    text, rate = (value, None) if isinstance(value, str) else value
    if rate is None or isinstance(rate, str):
        return parse_reaction(text, rate)
    equation = parse_reaction(text)
    if equation.rate is not None:
        raise ModelError(ONE_PROPENSITY)
    return equation._replace(rate=rate)


def parse_reaction(text: str, rate: str | None = None) -> Equation:
    """Return the parts of a reaction. `rate` is its propensity, if that is a separate text."""
    marks = [match for match in _ARROW_OR_AT.finditer(text) if match[1]]
    symbols = [match[1].replace("→", "->") for match in marks]
    if "<->" in symbols or "<=>" in symbols:
        raise ModelError("write a reversible reaction as two reactions, one for each direction")
    if symbols not in (["->"], ["->", "@"]):
        raise ModelError(f"expected 'reactants -> products @ propensity', got {brief(text)}")
    arrow = marks[0]
    end = len(text)  # of the products
    if len(marks) == 2:
        if rate is not None:
            raise ModelError(ONE_PROPENSITY)
        end = marks[1].start()
        rate = text[end + 1 :].strip()
    right, delay = _without_delay(text[arrow.end() : end])
    if rate is not None and delay is not None:
        raise ModelError("the delay comes last: write 'A -> B @ rate after delay'")
    if rate is not None and "after" in rate:
        rate, delay = split_at_word(rate, "after")
    reactants, varying = _side(text[: arrow.start()])
    if varying:
        raise ModelError(
            f"expected a species, with a whole number before it if any, but {varying[0][0].name} "
            f"has {brief(varying[0][1])}; only a product's number can vary"
        )
    return Equation(reactants, *_side(right), rate, delay)


def _without_delay(right: str) -> tuple[str, str | None]:
    """Split the right side of a reaction at `after`, into the products and the delay, if any.

    A species may be named `after` too. Then it is followed by `+`, by its indices or by the word.
    """
    if "after" in right:
        tokens = list(_TOKEN.finditer(right))
        depth = 0
        for token, following in itertools.pairwise(tokens):
            depth += (token[0] == "(") - (token[0] == ")")
            starts_delay = following[0][0] not in "+[" and following[0] != "after"
            if token[0] == "after" and not depth and starts_delay:
                return right[: token.start()], right[token.end() :].strip()
    return right, None


def _side(text: str) -> tuple[Side, tuple[tuple[Reference, str], ...]]:
    """Return the terms of one side: those with a whole number, and those with an expression."""
    if text.strip() in ("", "0", "∅"):
        return (), ()
    fixed = []
    varying = []
    for term in _terms(text):
        if fixed_term := _fixed_term(term):
            fixed.append(fixed_term)
            continue
        # The species is the last token, or the last two if it has indices.
        tokens = list(_TOKEN.finditer(term))
        species_tokens = 2 if term.rstrip().endswith("]") else 1
        start = tokens[-species_tokens].start() if len(tokens) > 1 else 0
        number = term[:start].strip().removesuffix("*")
        match = _TERM.fullmatch(term, start)
        without_exponents = re.sub(r"[0-9.]+[eE][-+]?[0-9]+", "", number)  # their e is no name
        if not (match and re.search(NAME, without_exponents)):
            raise ModelError(
                f"expected a species, with a whole number before it if any, "
                f"at {brief(term.strip())} in {brief(text.strip())}"
            )
        varying.append((_reference(match), number))
    return tuple(fixed), tuple(varying)


@functools.lru_cache(maxsize=2**14)  # a large network has far fewer species than terms
def _fixed_term(term: str) -> tuple[Reference, int] | None:
    """Return the species and the number of a term such as `2 A`, or None for any other term."""
    match = _TERM.fullmatch(term)
    if match and match[1] and not int(match[1]):
        raise ModelError(f"a stoichiometry must be at least 1, but {match[2]} has 0")
    return (_reference(match), int(match[1] or 1)) if match else None


def _terms(side: str) -> list[str]:
    """Split a side at those plus signs that stand outside any brackets or quotes."""
    parts = side.split("+")
    if not _ENCLOSING.search(side) or all(map(_fixed_term, parts)):
        return parts
    edges = [-1]
    depth = 0
    for token in _TOKEN.finditer(side):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == "+" and not depth:
            edges.append(token.start())
    edges.append(len(side))
    return [side[before + 1 : end] for before, end in itertools.pairwise(edges)]


def _reference(term: re.Match[str]) -> Reference:
    return Reference(term[2].strip("`"), parse_indices(term[3]) if term[3] else ())
