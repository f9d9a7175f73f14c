"""Text and notebook displays. They have a bounded size, and a user's text stays text."""

import html
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gillespie_dask.expressions.trees import is_hidden
from gillespie_dask.model.listing import LISTED, Listing
from gillespie_dask.model.network.network import Network

T = TypeVar("T")

_MOST_ITEMS = 8
_LONGEST_LINE = 160
_LONGEST_LIST = 80
_CELL_STYLE = "text-align:left;vertical-align:top"


class Card(NamedTuple):
    """A title over labelled rows. A row without lines is left out."""

    title: str
    rows: Mapping[str, list[str]]

    def text(self) -> str:
        """Return the card for a terminal."""
        width = max((len(label) for label, lines in self.rows.items() if lines), default=0)
        body = [
            f"  {'' if place else label:{width}}  {_clipped(line)}"
            for label, lines in self.rows.items()
            for place, line in enumerate(lines)
        ]
        return "\n".join([printable(self.title), *body])

    def html(self) -> str:
        """Return the card as a table for a notebook."""
        body = "".join(
            f'<tr><th style="{_CELL_STYLE}">{html.escape(label)}</th><td style="{_CELL_STYLE}">'
            + "<br>".join(_code(_clipped(line)) for line in lines)
            + "</td></tr>"
            for label, lines in self.rows.items()
            if lines
        )
        title = _code(printable(self.title))
        return f'<table><tr><th colspan="2" style="{_CELL_STYLE}">{title}</th></tr>{body}</table>'


class ShownAsCard(ABC):
    """A base for objects that show a `Card` of themselves in a terminal and in a notebook."""

    @abstractmethod
    def _card(self) -> Card: ...

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()


def printable(text: object) -> str:
    """Return a text with its control characters spelled out, since a terminal would obey them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def first_lines(items: Collection[T], show: Callable[[T], str] = str) -> list[str]:
    """Return a line for each of the first few items, and one that counts the rest."""
    lines = [show(item) for item in itertools.islice(items, _MOST_ITEMS)]
    rest = len(items) - len(lines)
    return [*lines, f"... and {rest:,} more"] if rest else lines


def one_line(items: Collection[T], show: Callable[[T], str] = str) -> list[str]:
    """Return a list of one line that shows the first few items and counts the rest.

    The list is empty if there are no items.
    """
    parts = [show(item) for item in itertools.islice(items, _MOST_ITEMS)]
    while len(parts) > 1 and len(", ".join(parts)) > _LONGEST_LIST:
        parts.pop()
    rest = len(items) - len(parts)
    if not parts:
        return []
    line = ", ".join(parts)
    return [f"{line} and {rest:,} more" if rest else line]


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, in the plural unless the count is 1."""
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def model_size(network: Network) -> str:
    """Return the numbers of species, of any variables and of reactions in words."""

    def count(names: Iterable[str]) -> int:
        return sum(network.families.count(name) for name in names if not is_hidden(name))

    continuous = count(network.continuous)
    variables = count(network.variables) - continuous
    sizes = [counted(network.numbering("species").count + continuous, "species")]
    if variables:
        sizes.append(counted(variables, "variable"))
    sizes.append(counted(count(network.families.declared("reactions")), "reaction"))
    return ", ".join(sizes)


def axis_lines(network: Network) -> list[str]:
    """Return a line for each axis, with its first few labels."""
    return [f"{axis}: {one_line(labels)[0]}" for axis, labels in network.axes.labels.items()]


def model_card(network: Network, spec: Mapping[str, Any], start: Mapping[str, Any]) -> Card:
    """Return the card of a model, from its network, normalised keywords and values at time 0."""
    listing = Listing(network, spec, start)
    rows = {
        "calendar": [str(network.calendar)] if network.calendar else [],
        "axes": first_lines(axis_lines(network)),
    }
    for section in LISTED:
        layout = one_line if section == "species" else first_lines
        rows[section] = layout(listing.entries(section), partial(listing.line, section))
    return Card(f"Model: {model_size(network)}", rows)


def _clipped(line: str) -> str:
    return printable(line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}...")


def _code(text: str) -> str:
    # MathJax leaves a code element alone, so a label with dollars is no formula.
    return f"<code>{html.escape(text)}</code>"
