"""Divides the filters of a *panel*, whose units share nothing random, into one for each unit.

Each unit has its own small network and its own random numbers, so the product of their likelihoods
is an unbiased estimate, and each is as good as a separate filter.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.arguments import Seed
from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.inference.likelihoods.filters.crossings import Crossings, with_pieces
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.model.model import with_part
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.units import NONE, Units
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.results.filtering import FilterData
from gillespie_dask.problem.state.continuation import Labels, Start
from gillespie_dask.problem.state.pending import pending_names
from gillespie_dask.typedefs import Ints

_UNIT_TAG = 0x554E4954  # in a unit's spawn key, so that its seed is none that users would spawn
_OVER_TIME = ("species", "reaction", "definition", "observation")  # fields of `Recorded`


class UnitFilter(NamedTuple):
    """The filters of one unit, which are plain ones."""

    number: int  # of the unit: its labels in row-major order, or one more for the rest
    spec: FilterSpec
    # For each of its recorded names, the place among the panel's, or NONE for a crossing's piece.
    places: Ints

    @property
    def has_data(self) -> bool:
        """Whether anything weighs its particles."""
        return not np.isnan(self.spec.filter_data.values).all()


class Panel:
    """The `filters` of a panel's units, and the `crossings` that give the names which read several.

    The names that it records are in the order of `FilterData.names`.
    """

    def __init__(self, spec: FilterSpec) -> None:
        self.spec = spec
        self.units: Units = spec.units
        recorded = spec.paths.options.recorded
        names = recorded.over_time
        homes = self.units.homes(names)
        summarised = len(names) if spec.filter_data.summarises else 0
        self.crossings = Crossings(self.units, names, homes[:summarised], spec.filter_data.totals)

        self._fields = [field for field in _OVER_TIME for _ in getattr(recorded, field)]
        self.first_observation = len(names) - len(recorded.observation)
        places = defaultdict(list)
        for place, home in enumerate(homes.tolist()):
            places[home].append(place)
        self.filters = [self._unit_filter(unit, places[unit]) for unit in self.units.numbers]

    def _unit_filter(self, unit: int, places: list[int]) -> UnitFilter:
        """Return the filters of a unit, which record the panel's names at these places."""
        paths = self.spec.paths
        names = paths.options.recorded.over_time
        pieces = self.crossings.pieces[unit]
        network = with_pieces(self.units.network(unit), pieces)
        from_zero = self.units.counted_from_zero(unit)

        by_field: dict[str, dict[str, int]] = {field: {} for field in _OVER_TIME}
        for place in places:
            by_field[self._fields[place]][names[place]] = place
        columns = [place - self.first_observation for place in by_field["observation"].values()]
        for piece in pieces:
            by_field["definition" if piece.report is None else "observation"][piece.name] = NONE
            if piece.report is not None:
                columns.append(piece.report - self.first_observation)
        recorded = Recorded(
            **{field: tuple(chosen) for field, chosen in by_field.items()},
            recorded_event=tuple(name for name in by_field["reaction"] if name in network.events),
            tracked=(),
        )

        unit_paths = replace(
            paths,
            model=with_part(paths.model, network),
            options=paths.options._replace(recorded=recorded),
            ids=self.spec.ids_of_unit(unit),
            seed=unit_seed(paths.seed, unit),
            inputs=paths.inputs._replace(items=tuple(self.inputs_of(unit, paths.inputs.items))),
            start=paths.start and _start_of(paths.start, network, from_zero),
        )
        filter_data = _data_of(self.spec.filter_data, columns)
        unit_places = [place for chosen in by_field.values() for place in chosen.values()]
        return UnitFilter(
            unit, FilterSpec(unit_paths, filter_data), np.array(unit_places, np.int64)
        )

    def inputs_of(self, unit: int, items: Sequence[Input]) -> list[Input]:
        """Return those of the inputs that a unit reads, each with only the unit's elements."""
        axes = self.spec.paths.model.network.axes
        network = self.units.network(unit)
        from_zero = self.units.counted_from_zero(unit)
        inputs = []
        for item in items:
            if item.name in network.axes.kept:
                columns = axes.ranks(item.name, network.axes.kept[item.name].array)
                values = item.values[..., columns]
                if from_zero:
                    values[..., np.isin(network.axes.elements(item.name), from_zero)] = 0
                inputs.append(item._replace(values=values))
            elif network.families.section_of(item.name) and item.name not in from_zero:
                inputs.append(item)
        return inputs


def unit_filters(spec: FilterSpec) -> list[UnitFilter]:
    """Return the filters of each unit of a panel."""
    return Panel(spec).filters


def unit_seed(seed: Seed, unit: int) -> Seed:
    """Return the root of one unit's random numbers."""
    if isinstance(seed, np.ndarray):
        return seed ^ np.random.SeedSequence([_UNIT_TAG, unit]).generate_state(4, np.uint64)
    key = (*seed.spawn_key, _UNIT_TAG, unit)
    return np.random.SeedSequence(seed.entropy, spawn_key=key, pool_size=seed.pool_size)


def unit_order(unit: int, particles: int) -> Ints:
    """Return the shuffled order in which a unit's particles pair up with those of the others.

    Resampling leaves the copies of a particle near each other, in every unit alike.
    """
    key = mixed(np.array([unit + 1], np.uint64))
    order: Ints = mixed(key + np.arange(particles, dtype=np.uint64) * SPLIT_STEP).argsort()
    return order


def _data_of(filter_data: FilterData, columns: list[int]) -> FilterData:
    """Return the data of the observations in these columns, with the same times and halts."""
    tables: dict[str, Any] = {
        field: np.ascontiguousarray(table[:, columns])
        for field in ("values", "begins", "is_limit")
        if (table := getattr(filter_data, field)) is not None
    }
    if "is_limit" in tables and not tables["is_limit"].any():
        tables["is_limit"] = None
    return filter_data._replace(**tables, totals=())


def _start_of(start: Start, network: Network, from_zero: Sequence[str]) -> Start:
    """Return the same states, with only the names that a unit's network has, and empty sinks."""
    labels = start.labels
    delayed = set(pending_names(network, in_cohorts=True))
    kept = Labels(
        species=tuple(name for name in labels.species if name in network.species),
        parameters=tuple(name for name in labels.parameters if name in network.parameters),
        events=tuple(name for name in labels.events if name in network.events),
        delayed=tuple(name for name in labels.delayed if name in delayed),
    )
    handover = start.handover.with_only(kept)
    handover["counts"][..., np.isin(kept.species, from_zero)] = 0
    return start._replace(handover=handover)
