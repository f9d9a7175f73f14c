"""Puts an ensemble's inputs in place of the sources of a network's families."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.expressions.trees import ZERO, Number, numbers
from gillespie_dask.expressions.vectors import Each, Vector
from gillespie_dask.model.expansion.dividing import with_cuts
from gillespie_dask.model.network.families import Sizes
from gillespie_dask.model.network.flat import written_out
from gillespie_dask.model.network.network import Source, Steps
from gillespie_dask.model.network.sparse import other_entries
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.inputs.table_inputs import series_with
from gillespie_dask.problem.prepare.prepare import definitions_with, given_value
from gillespie_dask.problem.prepare.problem import hidden_name
from gillespie_dask.problem.spec import Spec
from gillespie_dask.typedefs import Ints


class Feed(NamedTuple):
    """A value that an input gives to each path."""

    place: int  # of that input, among those that `by_array` returns
    step: int
    columns: Each  # among its elements

    def at(self, inputs: Sequence[Input], along: Mapping[str, Ints]) -> Any:
        """Return the values of the paths that have these places along each dim."""
        item = inputs[self.place]
        places = [along[dim] for dim in item.dims]
        if isinstance(self.columns, int):
            return item.values[..., self.step, self.columns][(*places,)]
        return item.values[(*places, self.step, self.columns[:, None])]

    def is_ever_negative(self, inputs: Sequence[Input]) -> bool:
        """Return True if the value is below zero for any path."""
        values = inputs[self.place].values
        if values.size == 1:  # as in each call of an optimiser
            return bool(values.item() < 0)
        values = values[..., self.step, self.columns]
        return bool(values.size and values.item(values.argmin()) < 0)


class Overrides:
    """The network, sources and definitions of a run, with its inputs in place.

    The network is divided, so that a family is given or carried over wholly or not at all.
    """

    def __init__(self, spec: Spec, *, is_written_out: bool) -> None:
        network = spec.model.network
        given = by_array(spec)
        self.inputs = [item for item, _ in given]
        cuts = _cuts(spec, given)
        self.network = written_out(network) if is_written_out else with_cuts(network, cuts)

        self.sizes = Sizes(self.network.families.sizes)
        self.sources: dict[str, Source] = {**self.network.species, **self.network.parameters}
        self.feeds: dict[str, Feed] = {}
        self.overridden: dict[str, None] = {}  # definitions
        for place, (item, places) in enumerate(given):
            columns = 0 if places is None else np.arange(len(places))
            for family, family_columns in self.network.families.parts(item.name, places, columns):
                self._override(family.name, place, family_columns)
        self.definitions = definitions_with(self.network, self.overridden, self.sizes)

    def _override(self, name: str, place: int, columns: Each) -> None:
        item = self.inputs[place]
        size = self.sizes.get(name)
        is_count = name in self.network.species
        if name in self.network.definitions:
            self.overridden[name] = None
            name = self.sizes.declare(given_value(name), size).name
        self.feeds.pop(name, None)  # an element that is given goes before a carried array
        if item.table_rules is not None and item.times is not None:
            self.sources[name] = series_with(item.table_rules, item.times, item.values[:, columns])
            return
        levels: list[Any] = []
        for step in range(item.values.shape[-2]):
            if item.dims:
                feed = name if item.times is None else hidden_name(f"step{step}", name)
                self.feeds[feed] = Feed(place, step, columns)
                levels.append(ZERO if feed == name else self.sizes.declare(feed, size))
            elif is_count:
                counts = item.values[step, columns]
                levels.append(int(counts) if size is None else Vector(counts))
            else:
                levels.append(numbers(item.values[step, columns]))
        times = () if item.times is None else tuple(map(Number, item.times.tolist()))
        self.sources[name] = Steps(times, tuple(levels)) if times else levels[0]


def _cuts(spec: Spec, given: list[tuple[Input, Ints | None]]) -> dict[str, Any]:
    """Label the elements of each array that is given or carried over in part.

    Elements share a label only if the same inputs, and the same states, set them.
    """
    network = spec.model.network
    in_states = [*spec.start.labels.species, *spec.start.labels.parameters] if spec.start else []
    parts = [(item.name, places) for item, places in given]
    parts += [(name, places) for name, (places, _) in network.families.gather(in_states).items()]
    labels_by_array: dict[str, Ints] = {}
    for number, (name, places) in enumerate(parts, 1):
        if places is not None and len(places) < network.axes.count(name):
            labels = labels_by_array.setdefault(name, np.zeros(network.axes.count(name), np.int64))
            earlier_groups = np.unique(labels[places], return_inverse=True)[1]
            labels[places] = number * len(labels) + earlier_groups
    return {name: Vector(labels) for name, labels in labels_by_array.items()}


def by_array(spec: Spec) -> list[tuple[Input, Ints | None]]:
    """Return each input with the places that it sets. Like inputs for elements are joined."""
    axes = spec.model.network.axes
    sections = spec.model.network.families.sections
    given = []
    alike = defaultdict(list)
    for item in spec.inputs.items:
        element = None if item.name in sections else axes.find(item.name)
        if element:
            times = None if item.times is None else Vector(item.times)
            alike[element[0], item.dims, times, item.table_rules].append((element[1], item))
        elif item.name in axes.kept and item.values.shape[-1] != axes.count(item.name):
            raise other_entries(item.name)
        else:
            places = np.arange(axes.count(item.name)) if item.name in axes.arrays else None
            given.append((item, places))
    for (array, *_), pairs in alike.items():
        elements, items = zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True)
        values = np.concatenate([item.values for item in items], axis=-1)
        given.append((items[0]._replace(name=array, values=values), np.array(elements)))
    return given
