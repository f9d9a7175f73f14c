"""Matches the columns of a table of data to a model's observations, axes and parameters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gillespie_dask.errors import InputError, brief, suggest
from gillespie_dask.inference.data.reading.dated_table import DatedTable
from gillespie_dask.model.network.axes import dim_names, element_name
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.tables import spellings
from gillespie_dask.model.tables.table import MELTED_VALUES, elements_like


class ValueColumn(NamedTuple):
    """A column that holds values of an observation or a parameter."""

    column: int
    name: str  # of an observation or a parameter
    places: dict[str, int]  # along the dims whose label its header gives
    is_declared: bool  # by `columns`


class Matcher:
    """Gives each column a meaning: as `columns` declares, by its name, or as a label.

    The results are `value_columns`, `label_columns` for the columns whose cells are labels, and
    `ignored_columns`. A *dim* is the name of one of an array's dimensions, each of which runs along
    an axis.
    """

    def __init__(self, dated: DatedTable, network: Network, settable: Sequence[str]) -> None:
        """Match the columns. `settable` are the names beside observations that one may give."""
        self._dated = dated
        self._table = dated.table
        self._network = network
        self._observations = network.families.declared("observations")
        self._valued = [*self._observations, *settable]
        self.axis_of: dict[str, str] = {}  # by dim
        for name in self._valued:
            over = network.axes.arrays.get(name, ())
            self.axis_of.update(zip(dim_names(over), over, strict=True))
        self.label_columns: dict[str, int] = {}  # by dim
        self.value_columns: list[ValueColumn] = []
        self.ignored_columns: list[int] = []
        self._match()

    def _match(self) -> None:
        dated = self._dated
        table = self._table
        for name, column in dated.columns.items():
            self._check_declared(name)
            if column is not None:
                self._add(name, column, is_declared=True)
        taken = {*dated.time_columns, *dated.columns.values()}
        free = [column for column, name in enumerate(table.header) if name and column not in taken]
        if table.is_melted and free[-1:] == [len(table.header) - 1]:
            self._add(self._only_observation(), free.pop(), is_declared=False)
        unmatched = self._match_by_name(free)
        if dated.other_time_column in unmatched:
            raise table.fault(
                "there is a column 'time' and a column 'date'; keep one of them, or name the one "
                "that is meant with gd.Data's time="
            )
        chosen_by = {table.find(name) for name in dated.where.choices}
        self._match_by_label([column for column in unmatched if column not in chosen_by])
        self._drop_unused_labels()
        if not any(value_column.name in self._observations for value_column in self.value_columns):
            hint = suggest("", self._observations)
            raise table.fault(f"there is no column for an observation{hint}")

    def _drop_unused_labels(self) -> None:
        """Ignore a column for an axis that only a parameter has, if the data lacks that one."""
        names = {*self._observations, *(value_column.name for value_column in self.value_columns)}
        arrays = self._network.axes.arrays
        used = {dim for name in names for dim in dim_names(arrays.get(name, ()))}
        self.label_columns = {
            dim: column for dim, column in self.label_columns.items() if dim in used
        }

    def _check_declared(self, name: str) -> None:
        """Refuse a key of `columns` that names nothing which a column can hold."""
        if name in self.axis_of or self._array_of(name) in self._valued:
            return
        if self._network.families.section_of(name) == "parameters":
            raise InputError(
                f"columns: {name} can be a column of data only if observations, and nothing else, "
                f"read it; give it as a table in the model, or under parameters="
            )
        hint = suggest(name, [*self._valued, *self.axis_of])
        raise InputError(f"columns: {brief(name)} is no observation, and no axis of one{hint}")

    def _array_of(self, name: str) -> str:
        """Return the array of an element such as `cases[child]`, and any other name as it is."""
        element = self._network.axes.find(name)
        return name if element is None else element[0]

    def _add(self, name: str, column: int, *, is_declared: bool) -> None:
        """Record that a column holds the labels of a dim, or the values of a name or element."""
        axes = self._network.axes
        if name in self.axis_of and name not in self._valued:
            self.label_columns[name] = column
            return
        element = axes.find(name)
        if element is None:
            self.value_columns.append(ValueColumn(column, name, {}, is_declared))
        else:
            array, rank = element
            over = axes.arrays[array]
            place = axes.kept[array].array[rank] if array in axes.kept else rank
            index = map(int, np.unravel_index(place, axes.shape(over)))
            places = dict(zip(dim_names(over), index, strict=True))
            self.value_columns.append(ValueColumn(column, array, places, is_declared))

    def _only_observation(self) -> str:
        """Return the observation whose values lie under a header of dates."""
        names = [name for name in self._observations if name not in self._dated.columns]
        if len(names) != 1:
            example = {(names or self._observations)[0]: MELTED_VALUES}
            raise self._table.fault(
                f"the dates lie along the header, so no column says which observation it holds; "
                f"say so with gd.Data's columns={example}"
            )
        return names[0]

    def _match_by_name(self, columns: list[int]) -> list[int]:
        """Match those that spell a name of the model, and return the others."""
        known = list(dict.fromkeys([*self._valued, *self.axis_of]))
        matched_names: set[str] = set()
        unmatched = []
        for column in columns:
            alike = elements_like(self._table.header[column], known)
            if len(alike) != 1 or self._array_of(alike[0]) not in known:
                unmatched.append(column)
            elif alike[0] in matched_names:
                raise self._table.fault(f"there are two columns for {alike[0]}")
            elif alike[0] not in self._dated.columns:
                matched_names.add(alike[0])
                self._add(alike[0], column, is_declared=False)
        return unmatched

    def _match_by_label(self, columns: list[int]) -> None:
        """Match the columns of a wide table, and refuse the rest if one could be a slip."""
        declared = self._dated.columns
        lacking = [name for name in self._observations if name not in declared]
        lacking = [name for name in lacking if not self._is_complete(name)]
        unmatched = []
        for column, readings in self._readings_as_labels(columns, lacking).items():
            if len(readings) > 1:
                raise self._ambiguous(column, readings)
            self.value_columns += [
                reading for reading in readings if self._element_of(reading) not in declared
            ]
            if not readings:
                unmatched.append(column)
        settled = set(map(self._array_of, declared))
        lacking = [name for name in lacking if name not in settled and not self._is_complete(name)]
        with_some = {value_column.name for value_column in self.value_columns}
        without_any = [name for name in lacking if name not in with_some]
        # Where only some labels lack a column, remarks cannot be one of theirs, but numbers can.
        suspects = [column for column in unmatched if lacking and self._table.has_numbers(column)]
        if suspects or (without_any and unmatched):
            raise self._unmatched((suspects or unmatched)[0], without_any or lacking)
        self.ignored_columns = unmatched

    def _is_complete(self, name: str) -> bool:
        """Return True if an observation has a column for each of its elements."""
        axes = self._network.axes
        over = axes.arrays.get(name, ())
        sizes = dict(zip(dim_names(over), axes.shape(over), strict=True))
        elements_held = sum(
            math.prod(size for dim, size in sizes.items() if dim not in value_column.places)
            for value_column in self.value_columns
            if value_column.name == name
        )
        return elements_held >= axes.count(name)

    def _readings_as_labels(
        self, columns: list[int], names: list[str]
    ) -> dict[int, list[ValueColumn]]:
        """Return for each column the observations, among `names`, that have it as a label."""
        axes = self._network.axes
        headers = [self._table.header[column] for column in columns]
        readings: dict[int, list[ValueColumn]] = {column: [] for column in columns}
        for name in names:
            over = axes.arrays.get(name, ())
            for dim, axis in zip(dim_names(over), over, strict=True):
                places = spellings.find_places(headers, [*axes.positions[axis]])
                for column, place in zip(columns, places.tolist(), strict=True):
                    if place >= 0:
                        reading = ValueColumn(column, name, {dim: place}, is_declared=False)
                        readings[column].append(reading)
        return readings

    def _element_of(self, value_column: ValueColumn) -> str:
        """Return the name of the element in a column, with "..." for labels that rows give."""
        axes = self._network.axes
        over = axes.arrays[value_column.name]
        labels = [
            axes.labels[axis][value_column.places[dim]] if dim in value_column.places else "..."
            for dim, axis in zip(dim_names(over), over, strict=True)
        ]
        return element_name(value_column.name, labels)

    def _ambiguous(self, column: int, readings: list[ValueColumn]) -> Exception:
        """Return the error for a header that is a label of several observations or dims."""
        header = self._table.header[column]
        options = map(self._element_of, readings[:4])
        return self._table.fault(
            f"the column {brief(header)} could hold {' or '.join(options)}; say which with "
            f"gd.Data's columns=, or rename it to the element that it holds"
        )

    def _unmatched(self, column: int, lacking: list[str]) -> Exception:
        """Return the error for a column with no meaning, while observations are `lacking` one."""
        header = self._table.header[column]
        axes = self._network.axes
        with_some = {value_column.name for value_column in self.value_columns}
        over = [axis for name in lacking for axis in axes.arrays.get(name, ())]
        labels = [label for axis in over for label in axes.positions[axis]]
        hint = suggest(header, [*lacking, *labels])
        if lacking[0] in with_some:
            remedy = (
                f"some elements of {lacking[0]} have no column. Name one that has with "
                f"gd.Data's columns="
            )
        else:
            remedy = (
                f"{lacking[0]} has no column. Name that with gd.Data's columns=, or if there is "
                f"none, say so with columns={{{lacking[0]!r}: None}}"
            )
        return self._table.fault(
            f"the column {brief(header)} is neither the time, an observation, an axis of one nor a "
            f"label, and {remedy}{hint if 'did you mean' in hint else ''}"
        )
