"""Records which elements of a model's arrays each name of its network stands for.

A *family* is those elements of one array whose entries have the same expression tree. An array
that is one family keeps its name, and a family of one element has that element's *flat name*, such
as `S[child]`. An element has a *place* in its array, and a *row* in its family.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.expressions.trees import Name, is_hidden
from gillespie_dask.expressions.vectors import Each, Vector, frozen, groups, thawed
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.typedefs import Ints


class Family(NamedTuple):
    """Some elements of one array. An integer for `places` stands for a single element."""

    array: str
    places: Vector | int  # increasing, among the array's elements

    @property
    def size(self) -> int | None:
        """The number of elements, or None for a single one."""
        return len(self.places) if isinstance(self.places, Vector) else None


class Numbering(dict[str, Each]):
    """Maps each name to the number of its element, or to an array with one for each element."""

    count = 0

    @classmethod
    def in_turn(cls, names: Iterable[str], sizes: Mapping[str, int | None]) -> "Numbering":
        """Number the elements from 0, in the order of `names`. A name with no size has one."""
        numbering = cls()
        for name in names:
            numbering.add(name, sizes.get(name))
        return numbering

    def add(self, name: str, size: int | None) -> Each:
        """Give the next numbers to the elements of a name, and return those numbers."""
        first = self.count
        self.count += 1 if size is None else size
        self[name] = first if size is None else np.arange(first, self.count)
        return self[name]

    def of(self, name: Name) -> Each:
        """Return the numbers of the elements that a `Name` reads."""
        if name.places is None:
            return self[name.name]
        numbers = self[name.name][thawed(name.places)]
        return numbers if numbers.ndim else int(numbers)

    def find(self, number: int) -> tuple[str, int | None]:
        """Return the name and the row that have a number. It is slow, and meant for messages."""
        for name, numbers in self.items():
            if isinstance(numbers, int):
                if numbers == number:
                    return name, None
            elif number in numbers:
                return name, int(np.argmax(numbers == number))
        raise KeyError(number)


class Sizes(dict[str, int]):
    """The number of elements of each name that has several."""

    def whole(self, name: str) -> Name:
        """Return the `Name` that reads all the elements of a name, in order."""
        return Name(name, _all_places(self[name])) if name in self else Name(name)

    def declare(self, name: str, size: int | None) -> Name:
        """Note the size of a name, and return the `Name` that reads all its elements."""
        if size is not None:
            self[name] = size
        return self.whole(name)


@functools.lru_cache(maxsize=4)
def _all_places(size: int) -> Vector | int:
    return frozen(np.arange(size))


class Owners:
    """For each element of an array, its family and its row in that."""

    def __init__(self, count: int) -> None:
        self.names: list[str] = []
        self.is_single: list[bool] = []
        self.family = np.zeros(count, np.int64)  # a position among the `names`
        self.row = np.zeros(count, np.int64)

    def add(self, name: str, family: Family) -> None:
        """Note that the family of this name holds its elements of the array."""
        places = thawed(family.places)
        self.family[places] = len(self.names)
        self.row[places] = 0 if family.size is None else np.arange(family.size)
        self.names.append(name)
        self.is_single.append(family.size is None)

    def name(self, places: Each) -> Name:
        """Return the `Name` that reads these elements, which must all be in one family."""
        family = self.family[places if isinstance(places, int) else places[0]]
        if self.is_single[family]:
            return Name(self.names[family])
        return Name(self.names[family], frozen(self.row[places]))


@dataclass(frozen=True)
class Families:
    """The families of a network, and the ways between their names and those that users write."""

    axes: Axes
    sections: dict[str, str]  # of each array and each other name, in written order
    members: dict[str, Family] = field(default_factory=dict)  # by the family's name

    def __getstate__(self) -> dict[str, Any]:
        return {"axes": self.axes, "sections": self.sections, "members": self.members}

    @cached_property
    def sizes(self) -> Sizes:
        """The number of elements of each family that has several."""
        return Sizes({name: family.size for name, family in self.members.items() if family.size})

    @cached_property
    def _of_array(self) -> dict[str, list[str]]:
        names_by_array = defaultdict(list)
        for name, family in self.members.items():
            names_by_array[family.array].append(name)
        return names_by_array

    @cached_property
    def _owners(self) -> dict[str, Owners]:
        return {}

    def of(self, declared: str) -> list[str]:
        """Return the families that an array is divided into. Any other name stands for itself."""
        alone = [] if declared in self.axes.arrays else [declared]
        return self._of_array.get(declared, alone)

    def array_of(self, name: str) -> str:
        """Return the array that a family is part of. Any other name stands for itself."""
        family = self.members.get(name)
        return name if family is None else family.array

    def count(self, declared: str) -> int:
        """Return the number of elements of a declared name."""
        return sum(self.sizes.get(name, 1) for name in self.of(declared))

    def owners(self, array: str) -> Owners:
        """Return the family and the row of each element of an array."""
        if array not in self._owners:
            owners = Owners(self.count(array))
            for name in self.of(array):
                owners.add(name, self.members[name])
            self._owners[array] = owners
        return self._owners[array]

    def declared(self, section: str) -> list[str]:
        """Return the names that the user has declared in a section."""
        return [
            name
            for name, its_section in self.sections.items()
            if its_section == section and not is_hidden(name)
        ]

    def section_of(self, name: str) -> str | None:
        """Return the section that declares a name or an element's array, or None if unknown."""
        element = None if name in self.sections else self.axes.find(name)
        return self.sections.get(element[0] if element else name)

    def flat_names(self, section: str) -> tuple[str, ...]:
        """Return the flat names of all the elements that the user has declared in a section."""
        return tuple(
            element for name in self.declared(section) for element in self.axes.elements(name)
        )

    def spell(self, name: str, rows: Ints | None = None) -> list[str]:
        """Return the flat names of a family's elements, or of those in these rows."""
        if name not in self.members:
            return [name] * (1 if rows is None else len(rows))
        array, places = self.members[name]
        chosen = np.atleast_1d(thawed(places))
        if rows is not None:
            chosen = chosen[rows]
        return self.axes.elements(array, chosen)

    def spell_one(self, name: str, row: int | None) -> str:
        """Return the flat name of one row of a family, or the name itself if `row` is None."""
        return name if row is None else self.spell(name, np.array([row]))[0]

    def numbering(self, section: str, names: Collection[str]) -> Numbering:
        """Return the position of each element of `names` within its section, in written order."""
        numbering = Numbering()
        firsts = {}
        for declared, its_section in self.sections.items():
            if its_section == section:
                firsts[declared] = numbering.count
                numbering.count += self.count(declared) if self.axes.labels else 1
        for name in names:
            array, places = self.members.get(name, (name, 0))
            numbering[name] = firsts[array] + thawed(places)
        return numbering

    def gather(self, flat_names: Sequence[str]) -> dict[str, tuple[Ints | None, Each]]:
        """Group a list of flat names by their declared names.

        Each declared name gets the places of its listed elements, in order, and where they stand
        in the list. For a name that is listed without labels, the places are None.
        """
        gathered: dict[str, tuple[Ints | None, Each]] = {}
        elements = defaultdict(list)
        for column, name in enumerate(flat_names):
            element = None if name in self.sections else self.axes.find(name)
            if element:
                array, place = element
                elements[array].append((place, column))
            else:
                gathered[name] = None, column
        for array, pairs in elements.items():
            places, columns = np.array(sorted(pairs)).T
            gathered[array] = places, columns
        return gathered

    def parts(self, declared: str, places: Ints | None, items: Each) -> Iterator[tuple[Name, Each]]:
        """Divide some elements of a declared name by family.

        `items` has an integer for each of the `places`. Yield, for each family, the `Name` that
        reads its share of the elements, and their items.
        """
        if places is None:
            yield Name(declared), items
            return
        owners = self.owners(declared)
        for rows in groups(owners.family[places]):
            name = owners.name(places[rows])
            yield name, int(items[rows[0]]) if name.places is None else items[rows]

    def locate(self, flat_names: Sequence[str]) -> list[tuple[Name, Each]]:
        """Return the listed elements by family, and where each stands in the list."""
        return [
            part
            for declared, (places, columns) in self.gather(flat_names).items()
            for part in self.parts(declared, places, columns)
        ]

    def numbers(self, flat_names: Sequence[str], *numberings: Numbering) -> Ints:
        """Return each listed element's number, or -1 if it is in none of the `numberings`.

        Each numbering counts on from the ones before it.
        """
        numbers = np.full(len(flat_names), -1)
        firsts = np.cumsum([0, *(numbering.count for numbering in numberings)])
        for name, columns in self.locate(flat_names):
            for first, numbering in zip(firsts, numberings, strict=False):
                if name.name in numbering:
                    numbers[columns] = first + numbering.of(name)
        return numbers
