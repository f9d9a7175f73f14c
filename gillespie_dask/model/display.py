"""Text and notebook displays. They have a bounded size, and a user's text stays text."""

import html
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gillespie_dask.model.listing import LISTED, Listing
from gillespie_dask.model.network.network import Network

T = TypeVar("T")

_MOST_ITEMS = 8
_LONGEST_LINE = 160
_LONGEST_LIST = 80
_CELL = "text-align:left;vertical-align:top"


class Card(NamedTuple):
    """A title over labelled rows. A row without lines is left out."""

    title: str
    rows: Mapping[str, list[str]]

    def text(self) -> str:
        width = max((len(label) for label, lines in self.rows.items() if lines), default=0)
        body = [
            f"  {'' if place else label:{width}}  {_clipped(line)}"
            for label, lines in self.rows.items()
            for place, line in enumerate(lines)
        ]
        return "\n".join([printable(self.title), *body])

    def html(self) -> str:
        body = "".join(
            f'<tr><th style="{_CELL}">{html.escape(label)}</th><td style="{_CELL}">'
            + "<br>".join(_code(_clipped(line)) for line in lines)
            + "</td></tr>"
            for label, lines in self.rows.items()
            if lines
        )
        title = _code(printable(self.title))
        return f'<table><tr><th colspan="2" style="{_CELL}">{title}</th></tr>{body}</table>'


class ShownAsCard(ABC):
    """In a terminal and in a notebook alike."""

    @abstractmethod
    def _card(self) -> Card: ...

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()


def printable(text: object) -> str:
    """Spells out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def first_lines(items: Collection[T], show: Callable[[T], str] = str) -> list[str]:
    """A line for each of the first few items, and one that counts the rest."""
    lines = [show(item) for item in itertools.islice(items, _MOST_ITEMS)]
    rest = len(items) - len(lines)
    return [*lines, f"... and {rest:,} more"] if rest else lines


def one_line(items: Collection[T], show: Callable[[T], str] = str) -> list[str]:
    """The same on a single line, or none if there are no items."""
    parts = [show(item) for item in itertools.islice(items, _MOST_ITEMS)]
    while len(parts) > 1 and len(", ".join(parts)) > _LONGEST_LIST:
        parts.pop()
    rest = len(items) - len(parts)
    return [", ".join(parts) + (f" and {rest:,} more" if rest else "")] if parts else []


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def model_size(network: Network) -> str:
    species, reactions = (network.numbering(own).count for own in ("species", "reactions"))
    return f"{counted(species, 'species')}, {counted(reactions, 'reaction')}"


def axis_lines(network: Network) -> list[str]:
    return [f"{axis}: {one_line(labels)[0]}" for axis, labels in network.axes.labels.items()]


def model_card(network: Network, spec: Mapping[str, Any], start: Mapping[str, Any]) -> Card:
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
