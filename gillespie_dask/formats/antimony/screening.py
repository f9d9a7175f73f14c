"""Refuses Antimony text that would make its library read other files, hang or crash."""

import itertools
import re
from collections import Counter

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.parser import MAX_DEPTH
from gillespie_dask.formats.sbml.document import MAX_OPERANDS, MAX_SUBMODELS
from gillespie_dask.model.network.network import dependency_order

MAX_CHARACTERS = 2_000_000
# The library's work grows steeply with each of these.
MAX_MODULE_NESTING = 20
MAX_EXPANDED_NAMES = 200_000

# Strings, notes and comments.
PROSE = re.compile(r'"[^"\n]*"|```.*?(?:```|\Z)|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*', re.DOTALL)
_CARRIED = re.compile(r"\0(?:\\\n|[^\n])*")  # from a break in a comment to the statement's end
_IMPORT = re.compile(r"\bimport\b")
_KEYWORD = re.compile(r"\b(?:import|model|module|function|end)\b", re.IGNORECASE)
# A module or a function. The groups are its kind, its name and its body.
DEFINITION = re.compile(
    r'\b(model|module|function)\s+\*?\s*(\w+)\b(?! *")(.*?)(?:\bend\b|\Z)',
    re.DOTALL | re.IGNORECASE,
)
_CALL = re.compile(r"\b(\w+)\s*\(")
_ASSIGNMENT = re.compile(r" *(?:\w+ +)?(\w+) *:?=(.*)")


def screened(text: str) -> str:
    """Return the text without comments. Raise if the library would read files, hang or crash."""
    if "\0" in text:
        raise ModelError("not Antimony text: the file holds a NUL character")
    if len(text) > MAX_CHARACTERS:
        raise ModelError(f"Antimony text is limited to {MAX_CHARACTERS:,} characters")
    text = _CARRIED.sub(_breaks_last, PROSE.sub(_without_prose, text))
    if match := _IMPORT.search(text):
        line = text.count("\n", 0, match.start()) + 1
        raise ModelError(
            f"line {line}: import is not supported, because a model never reads other files; "
            f"paste the imported text in"
        )
    text = re.sub(r"[^\S\n]", " ", text)  # pasted text often has no-break spaces
    code = PROSE.sub("", text)
    if match := re.search(r"[^\n -~]", code):
        line = code.count("\n", 0, match.start()) + 1
        raise ModelError(
            f"line {line}: the character {match[0]!r} can only stand in a comment or a string; "
            f"Antimony's names and operators are plain ASCII"
        )
    _check_formulas(code)
    _check_submodels(code)
    for scope in (DEFINITION.sub("", code), *(body for *_, body in DEFINITION.findall(code))):
        _check_assignments(scope)
    return text


def _without_prose(match: re.Match[str]) -> str:
    """Return what replaces a comment, a note or a string. A NUL marks each line break.

    Strings stay, less their keywords, since units need them.
    """
    if match[0].startswith('"'):
        return _KEYWORD.sub("", match[0])
    return ('""' if match[0].startswith("`") else " ") + "\0" * match[0].count("\n")


def _breaks_last(line: re.Match[str]) -> str:
    """Move a comment's line breaks to the end of its statement, which they must not cut short."""
    return line[0].replace("\0", "") + "\n" * line[0].count("\0")


def _check_formulas(code: str) -> None:
    for statement in re.split(r"[;\n]", code.replace("\\\n", " ")):
        symbols = re.findall(r"[-+*/^%!&|<>()]", statement)
        if len(symbols) > MAX_OPERANDS:
            raise ModelError(f"a statement has more than the limit of {MAX_OPERANDS:,} operators")
        depth = 0
        for symbol in symbols:
            depth += (symbol == "(") - (symbol == ")")
            if depth > MAX_DEPTH:
                raise ModelError(f"parentheses nest deeper than the limit of {MAX_DEPTH} levels")


def _check_submodels(code: str) -> None:
    """Refuse too many submodels, or too deep a nest of them.

    Modules that each use the one before twice grow exponentially as the library reads them.
    """
    copies: Counter[str] = Counter()
    depths: Counter[str] = Counter()

    def count(body: str) -> int:
        total = sum(copies[name] for name in _CALL.findall(body))
        if total > MAX_SUBMODELS:
            raise ModelError(f"submodels expand past the limit of {MAX_SUBMODELS:,} copies")
        return total

    for kind, name, body in DEFINITION.findall(code):
        if kind.lower() != "function":
            copies[name] = 1 + count(body)
            depths[name] = 1 + max((depths[part] for part in _CALL.findall(body)), default=0)
            if depths[name] > MAX_MODULE_NESTING:
                raise ModelError(f"modules nest deeper than the limit of {MAX_MODULE_NESTING}")
    count(DEFINITION.sub("", code))


def _check_assignments(code: str) -> None:
    """Refuse assignments that expand to too many names.

    To look for cycles, the library follows every path through the names that formulas read.
    """
    statements = (part for text in re.split(r"[;\n]", code) for part in _listed(text))
    assignments = filter(None, map(_ASSIGNMENT.match, statements))
    reads = {match[1]: re.findall(r"[\w.]+", match[2]) for match in assignments}
    sizes: Counter[str] = Counter()
    for name in dependency_order(reads):
        sizes[name] = 1 + sum(sizes[read] for read in reads[name])
        if sizes[name] > MAX_EXPANDED_NAMES:
            raise ModelError(
                f"{name} expands to more than the limit of {MAX_EXPANDED_NAMES:,} names"
            )


def _listed(statement: str) -> list[str]:
    """Return the items of a declaration such as `species A = 1, B = 2 * A`. An event has none."""
    if re.search(r"\bat\b", statement):
        return []
    cuts = [-1]
    depth = 0
    for mark in re.finditer(r"[(),]", statement):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "," and not depth:
            cuts.append(mark.start())
    return [
        statement[cut + 1 : next_cut]
        for cut, next_cut in itertools.pairwise([*cuts, len(statement)])
    ]
