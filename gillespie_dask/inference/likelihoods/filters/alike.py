"""Lets the units of a panel that differ only in their names and numbers share one prepared model.

To prepare a unit and lay it out takes far longer than to filter a single cell. So such a unit runs
as the first of its kind, its *pattern*, with its own numbers as inputs. No path changes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.expressions.trees import Expr, Name, Number, rewrite
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.model.network.elementwise import mapped
from gillespie_dask.model.network.network import SECTIONS, Network
from gillespie_dask.problem.inputs.given_states import Taken
from gillespie_dask.problem.inputs.inputs import Input

_MOST_PATTERNS = 8  # that a unit is compared with, so that many unlike ones take little time


class Likeness(NamedTuple):
    """A unit's filters in the names of its pattern."""

    pattern: int  # the place of that unit
    spec: FilterSpec
    names: dict[str, str]  # the pattern's flat name for each of the unit's

    def renamed(self, items: Sequence[Input]) -> list[Input]:
        """Return some of the unit's inputs under the pattern's names."""
        return [item._replace(name=self.names.get(item.name, item.name)) for item in items]


def likenesses(specs: Sequence[FilterSpec]) -> Iterator[Likeness]:
    """Yield each of the units' filters in the names of its pattern, which may be itself."""
    patterns: dict[int, Any] = {}
    for place, spec in enumerate(specs):
        form = None if spec.paths.start else _form(spec)  # whose states hold the names too
        pattern = next((first for first, known in patterns.items() if known == form), None)
        if pattern is not None:
            yield _in_names_of(pattern, specs[pattern], spec)
            continue
        if form and len(patterns) < _MOST_PATTERNS:
            patterns[place] = form
        yield Likeness(place, spec, {})


def _names(network: Network) -> list[str]:
    return [name for section in SECTIONS for name in getattr(network, section)]


def _numbers(network: Network) -> dict[str, Any]:
    """Return the initial counts and values, and the parameters, that are plain numbers."""
    counts = {name: count for name, count in network.species.items() if isinstance(count, int)}
    sources = [
        (name, source.formula if name in network.variable_families else source)  # type: ignore[union-attr]
        for name, source in network.parameters.items()
    ]
    return counts | {name: source.value for name, source in sources if isinstance(source, Number)}


def _form(spec: FilterSpec) -> Any:
    """Return all of a unit's network and of what it records, but for its labels and `_numbers`."""
    network = spec.paths.model.network
    places = {name: str(place) for place, name in enumerate(_names(network))}

    def without_labels(node: Expr) -> Expr:
        return Name(places.get(node.name, node.name)) if isinstance(node, Name) else node

    def anonymous(part: Any) -> Any:
        return rewrite(part, without_labels) if isinstance(part, Expr) else part

    def of_network() -> list[Any]:
        ranks = sorted(assignment.rank for assignment in network.assignments.values())
        entries = {
            name: item for section in SECTIONS for name, item in getattr(network, section).items()
        }
        entries |= dict.fromkeys(_numbers(network))
        for name, assignment in network.assignments.items():  # only their order matters
            entries[name] = assignment._replace(rank=Number(ranks.index(assignment.rank)))
        arrays = [network.families.members.get(name, [name])[0] for name in entries]
        return [arrays, [mapped(item, anonymous) for item in entries.values()]]

    recorded = [[places[name] for name in names] for names in spec.paths.options.recorded]
    return network.remembered("form", None, of_network), recorded


def _in_names_of(place: int, pattern: FilterSpec, spec: FilterSpec) -> Likeness:
    """Return a unit's filters on the network of its pattern, which is the unit at this place."""
    network = spec.paths.model.network
    names = dict(zip(_names(network), _names(pattern.paths.model.network), strict=True))
    likeness = Likeness(place, spec, names)
    given = Taken.of(network.axes, [item.name for item in spec.paths.inputs.items])
    usual = _numbers(pattern.paths.model.network)
    differing = [
        Input(name, (), None, np.array(number, ndmin=2))
        for name, number in _numbers(network).items()
        if number != usual[names[name]] and not given.covers(name)
    ]
    items = likeness.renamed([*spec.paths.inputs.items, *differing])
    paths = replace(
        spec.paths,
        model=pattern.paths.model,
        options=pattern.paths.options,
        inputs=spec.paths.inputs._replace(items=tuple(items)),
    )
    return likeness._replace(spec=spec._replace(paths=paths))
