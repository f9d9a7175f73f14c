"""Puts an ensemble's inputs in place of the sources of a network's families."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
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

    item: Input
    step: int
    columns: Each  # among its elements

    def at(self, along: Mapping[str, Ints]) -> Any:
        values = self.item.values[..., self.step, :]
        places = tuple(along[dim] for dim in self.item.dims)
        return values[
            (*places, self.columns if isinstance(self.columns, int) else self.columns[:, None])
        ]


class Overrides:
    """Divides the network, so that a family is given or carried over wholly or not at all."""

    def __init__(self, spec: Spec, *, is_written_out: bool) -> None:
        network, labels = spec.model.network, spec.start.labels if spec.start else ((), ())
        given = list(_by_array(spec))
        carried = network.families.gather([*labels[0], *labels[1]])
        cuts: dict[str, Any] = {}
        parts = [(item.name, places) for item, places in given]
        parts += [(name, places) for name, (places, _) in carried.items()]
        for number, (name, places) in enumerate(parts, 1):
            if places is not None and len(places) < network.axes.count(name):
                own = cuts.setdefault(name, np.zeros(network.axes.count(name), np.int64))
                own[places] = number * len(own) + np.unique(own[places], return_inverse=True)[1]
        cuts = {name: Vector(own) for name, own in cuts.items()}
        self.network = written_out(network) if is_written_out else with_cuts(network, cuts)

        self.sizes = Sizes(self.network.families.sizes)
        self.sources: dict[str, Source] = {**self.network.species, **self.network.parameters}
        self.feeds: dict[str, Feed] = {}
        self.overridden: dict[str, None] = {}  # definitions
        for item, places in given:
            columns = 0 if places is None else np.arange(len(places))
            for family, own in self.network.families.parts(item.name, places, columns):
                self._override(family.name, item, own)
        self.definitions = definitions_with(self.network, self.overridden, self.sizes)

    def _override(self, name: str, item: Input, columns: Each) -> None:
        size, is_count = self.sizes.get(name), name in self.network.species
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
                self.feeds[feed] = Feed(item, step, columns)
                levels.append(ZERO if feed == name else self.sizes.declare(feed, size))
            elif is_count:
                counts = item.values[step, columns]
                levels.append(int(counts) if size is None else Vector(counts))
            else:
                levels.append(numbers(item.values[step, columns]))
        times = () if item.times is None else tuple(map(Number, item.times.tolist()))
        self.sources[name] = Steps(times, tuple(levels)) if times else levels[0]


def _by_array(spec: Spec) -> Iterator[tuple[Input, Ints | None]]:
    """Each input with the places that it sets. Those of single elements that are alike are one."""
    axes, sections = spec.model.network.axes, spec.model.network.families.sections
    alike = defaultdict(list)
    for item in spec.inputs.items:
        if element := None if item.name in sections else axes.find(item.name):
            times = None if item.times is None else Vector(item.times)
            alike[element[0], item.dims, times, item.table_rules].append((element[1], item))
        elif item.name in axes.kept and item.values.shape[-1] != axes.count(item.name):
            raise other_entries(item.name)
        else:
            yield item, np.arange(axes.count(item.name)) if item.name in axes.arrays else None
    for (array, *_), pairs in alike.items():
        places, items = zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True)
        values = np.concatenate([item.values for item in items], axis=-1)
        yield items[0]._replace(name=array, values=values), np.array(places)
