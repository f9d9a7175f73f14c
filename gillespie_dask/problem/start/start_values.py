"""The counts and values that paths start with. Those that all share are worked out only once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gillespie_dask.expressions.trees import TIME, Expr, Number, has_draws
from gillespie_dask.model.network.network import Source, Steps
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.model.network.start import (
    DRAW_WHOLE,
    SCALE_AMOUNTS,
    checked_value,
    formulas_of,
    start_order,
    value_at_start,
)
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.prepare.events import SET_AT, SET_TO
from gillespie_dask.problem.prepare.prepare import NEVER
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.first_draws import DrawMany, drawn_at_start
from gillespie_dask.problem.start.overrides import Overrides
from gillespie_dask.problem.state.continuation import Handover, Labels
from gillespie_dask.typedefs import REPLICATE, Ints, Words

# Takes the row of a path, and returns the words that name that path in a message.
Where: TypeAlias = Callable[[int], str]


class _Worked(NamedTuple):
    """The order in which one run worked out its values, their sources, and those that it shared."""

    order: dict[str, list[str]]  # each name with those that it reads
    sources: dict[str, Source]
    drawn: dict[str, Expr]  # the formulas that hold a draw
    shared: dict[str, Any]
    counts: dict[str, Any]


class StartValues:
    """Works out the initial counts and parameters, from inputs, states and formulas.

    Values are floats in the shapes that `evaluate` takes. Counts are also kept as integers.
    """

    def __init__(self, spec: Spec, overrides: Overrides) -> None:
        self._network = overrides.network
        self._sizes = overrides.sizes
        self._feeds = overrides.feeds
        self.sources = overrides.sources
        self._definitions = overrides.definitions
        self.labels = labels = spec.start.labels if spec.start else Labels((), (), (), ())
        # For each family that the states carry over, its columns in them.
        self._carried_counts = self._columns_by_family(labels.species)
        self.carried_parameters = self._columns_by_family(labels.parameters)
        self.sources |= dict.fromkeys(self._carried_counts, 0)
        self.shared: dict[str, Any] = {TIME.name: np.float64(spec.t_start)}
        self.shared_counts: dict[str, Any] = {}
        # The names that differ between paths, in dependency order.
        self.varied: dict[str, None] = dict.fromkeys(self._feeds)
        self._clocks_differ = bool(spec.start and spec.start.handover.time.max() > spec.t_start)
        first = self._first_alike()
        self.drawn = first.drawn
        self._work_out_shared(first)

    def add_hidden(self, problem: Problem) -> None:
        """Work out the parameters that preparing has added, too."""
        self._sizes |= problem.sizes
        if problem.hidden:
            self.sources |= problem.hidden
            self._work_out_shared(self._first_alike())

    @property
    def varied_count(self) -> int:
        """The number of values that differ between paths."""
        return sum(self._sizes.get(name, 1) for name in self.varied)

    def _columns_by_family(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {family.name: columns for family, columns in self._network.families.locate(names)}

    def _source(self, name: str) -> Source:
        return self.sources[name] if name in self.sources else self._definitions[name]

    def _work_out_shared(self, first: _Worked) -> None:
        per_path = {*self._carried_counts, *self.carried_parameters, *self.drawn}
        has_same_start = first.shared[TIME.name] == self.shared[TIME.name]
        as_first = {TIME.name}  # the names that have the values which they had there
        for name, reads in first.order.items():
            source = self._source(name)
            if (
                name in self.varied
                or name in per_path
                or (self._clocks_differ and _reads_clock(source, reads))
                or (self.varied and any(read in self.varied for read in reads))
            ):
                self.varied[name] = None
            elif name in self.shared:
                continue
            elif (
                has_same_start
                and name in first.shared
                and source is first.sources.get(name)
                and as_first.issuperset(reads)
            ):
                as_first.add(name)
                self.shared[name] = first.shared[name]
                if name in first.counts:
                    self.shared_counts[name] = first.counts[name]
            else:
                value = value_at_start(source, self.shared)
                self._keep(name, value, self.shared, self.shared_counts, lambda _: "")

    def _first_alike(self) -> _Worked:
        """Return the work of the first run whose sources differed from these only in numbers.

        A loop that tries new values then works out again only what follows from those.
        """
        formulas = {
            name: source
            for name, source in self.sources.items()
            if not isinstance(source, Number | int)
        }

        def work() -> _Worked:
            order = start_order(self.sources, self._definitions)
            drawn = {
                name: formula
                for name, source in formulas.items()
                for formula in formulas_of(source)
                if has_draws(formula)
            }
            return _Worked(order, dict(self.sources), drawn, self.shared, self.shared_counts)

        return self._network.remembered("start values", ([*self.sources], formulas), work)

    def of(
        self,
        inputs: Sequence[Input],
        along: Mapping[str, Ints],
        past: Handover | None,
        where: Where,
        streams: Words,
        draw_many: DrawMany,
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return all the values of some paths, and those counts that differ between them.

        `inputs` are those that the feeds read.
        """
        values = dict(self.shared) if self.varied else self.shared
        counts = dict[str, Any]()
        changed: dict[str, Any] = {}
        if past is not None:
            values = values | {TIME.name: past.time}
            for name, columns in self._carried_counts.items():
                counts[name] = past["counts"].T[columns]
            for name, columns in self.carried_parameters.items():
                changed[name] = past["changed"].T[columns], past["changed_at"].T[columns]
        for name in self.varied:
            if name in counts:
                values[name] = counts[name].astype(np.float64)
                continue
            if name in self._feeds and name not in changed and name not in self._network.species:
                values[name] = self._feeds[name].at(inputs, along)  # which was checked when given
                continue
            shape = (*([self._sizes[name]] if name in self._sizes else []), len(along[REPLICATE]))
            if name in self._feeds:
                value = self._feeds[name].at(inputs, along)
            elif name in self.drawn:
                wanted = np.broadcast_to(name not in changed or np.isnan(changed[name][0]), shape)
                formula = self.drawn[name]
                value = drawn_at_start(
                    self._network, name, formula, values, wanted, streams, draw_many, where
                )
            else:
                value = value_at_start(self._source(name), values)
            if name in changed:
                carried, set_at = changed[name]
                holds = ~np.isnan(carried) & ~_stepped_since(self._source(name), set_at, values)
                value = np.where(holds, carried, value)
                changed[name] = (holds, set_at)
            self._keep(name, np.broadcast_to(value, shape), values, counts, where)
        for name, (holds, set_at) in changed.items():
            time = hidden_name(SET_AT, name)
            values[time] = np.where(holds, set_at, values.get(time, NEVER))
            values[hidden_name(SET_TO, name)] = values[name]
        return values, counts

    def _keep(
        self, name: str, value: Any, values: dict[str, Any], counts: dict[str, Any], where: Where
    ) -> None:
        """Check a value and put it in `values`, and also in `counts` if it is a count."""
        if name in self._network.species:
            advice = DRAW_WHOLE if self.drawn else SCALE_AMOUNTS
            value = checked_value(self._network, name, self._sizes.get(name), value, where, advice)
            counts[name] = value
        else:
            value = checked_value(self._network, name, self._sizes.get(name), value, where)
        values[name] = np.asarray(value, np.float64)


def _reads_clock(source: Source, reads: Sequence[str]) -> bool:
    return TIME.name in reads or isinstance(source, Steps | TimeSeries)


def _stepped_since(source: Source, since: Any, values: Mapping[str, Any]) -> Any:
    """Return for each path whether a step has come between `since` and its start."""
    stepped = np.zeros(since.shape, bool)
    if isinstance(source, Steps):
        for step in source.times:
            time = value_at_start(step, values)
            stepped |= (since < time) & (time <= values[TIME.name])
    if isinstance(source, TimeSeries) and not source.linear:
        stepped |= source.piece(since) < source.piece(values[TIME.name])
    return stepped
