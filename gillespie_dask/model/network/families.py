"""Which elements of a model's arrays each name of its network stands for.

A *family* is those elements of one array whose entries have the same tree. An array that is one
family keeps its name, and a family of one element has that element's flat name, such as `S[child]`.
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
    array: str
    places: Vector | int  # increasing, among the array's elements

    @property
    def size(self) -> int | None:
        return len(self.places) if isinstance(self.places, Vector) else None


class Numbering(dict[str, Each]):
    """A number for each element of some names."""

    count = 0

    @classmethod
    def in_turn(cls, names: Iterable[str], sizes: Mapping[str, int | None]) -> "Numbering":
        """Numbers from 0, in the order of `names`. One with no size has a single element."""
        numbering = cls()
        for name in names:
            numbering.add(name, sizes.get(name))
        return numbering

    def add(self, name: str, size: int | None) -> Each:
        first = self.count
        self.count += 1 if size is None else size
        self[name] = first if size is None else np.arange(first, self.count)
        return self[name]

    def of(self, name: Name) -> Each:
        if name.places is None:
            return self[name.name]
        found = self[name.name][thawed(name.places)]
        return found if found.ndim else int(found)

    def find(self, number: int) -> tuple[str, int | None]:
        """The name and the row that have a number. It is slow, and meant for messages."""
        return next(
            (name, None if isinstance(own, int) else int(np.argmax(own == number)))
            for name, own in self.items()
            if (own == number if isinstance(own, int) else number in own)
        )


class Sizes(dict[str, int]):
    """The number of elements of each name that has several."""

    def whole(self, name: str) -> Name:
        """The name as it is read element by element."""
        return Name(name, _counting(self[name])) if name in self else Name(name)

    def declare(self, name: str, size: int | None) -> Name:
        if size is not None:
            self[name] = size
        return self.whole(name)


@functools.lru_cache(maxsize=4)
def _counting(size: int) -> Vector | int:
    return frozen(np.arange(size))


class Owners:
    """For each element of an array, its family and its row in that."""

    def __init__(self, count: int) -> None:
        self.names: list[str] = []
        self.is_single: list[bool] = []
        self.family, self.row = np.zeros((2, count), np.int64)

    def add(self, name: str, family: Family) -> None:
        places = thawed(family.places)
        self.family[places] = len(self.names)
        self.row[places] = 0 if family.size is None else np.arange(family.size)
        self.names.append(name)
        self.is_single.append(family.size is None)

    def name(self, places: Each) -> Name:
        """The `Name` that reads these elements of the array, which must all be in one family."""
        family = self.family[places if isinstance(places, int) else places[0]]
        if self.is_single[family]:
            return Name(self.names[family])
        return Name(self.names[family], frozen(self.row[places]))


@dataclass(frozen=True)
class Families:
    axes: Axes
    sections: dict[str, str]  # of each array and each other name, in written order
    members: dict[str, Family] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {"axes": self.axes, "sections": self.sections, "members": self.members}

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes({n: family.size for n, family in self.members.items() if family.size})

    @cached_property
    def _of_array(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, family in self.members.items():
            found[family.array].append(name)
        return found

    @cached_property
    def _owners(self) -> dict[str, Owners]:
        return {}

    def of(self, declared: str) -> list[str]:
        """The names that an array is divided into, or else the name itself."""
        alone = [] if declared in self.axes.arrays else [declared]
        return self._of_array.get(declared, alone)

    def count(self, declared: str) -> int:
        return sum(self.sizes.get(name, 1) for name in self.of(declared))

    def owners(self, array: str) -> Owners:
        if array not in self._owners:
            owners = Owners(self.count(array))
            for name in self.of(array):
                owners.add(name, self.members[name])
            self._owners[array] = owners
        return self._owners[array]

    def declared(self, section: str) -> list[str]:
        """The names that the user has declared in a section."""
        return [n for n, own in self.sections.items() if own == section and not is_hidden(n)]

    def section_of(self, name: str) -> str | None:
        """The section that declares a name, or the array of an element. None if unknown."""
        found = None if name in self.sections else self.axes.find(name)
        return self.sections.get(found[0] if found else name)

    def flat_names(self, section: str) -> tuple[str, ...]:
        return tuple(e for name in self.declared(section) for e in self.axes.elements(name))

    def spell(self, name: str, rows: Ints | None = None) -> list[str]:
        """The flat names of a family's elements, or of those in these rows."""
        if name not in self.members:
            return [name] * (1 if rows is None else len(rows))
        array, places = self.members[name]
        chosen = np.atleast_1d(thawed(places))[... if rows is None else rows]
        return self.axes.elements(array, chosen)

    def spell_one(self, name: str, row: int | None) -> str:
        return name if row is None else self.spell(name, np.array([row]))[0]

    def numbering(self, section: str, names: Collection[str]) -> Numbering:
        """The position of each element of a section's names, in written order."""
        numbering, firsts = Numbering(), {}
        for declared, own in self.sections.items():
            if own == section:
                firsts[declared] = numbering.count
                numbering.count += self.count(declared) if self.axes.labels else 1
        for name in names:
            array, places = self.members.get(name, (name, 0))
            numbering[name] = firsts[array] + thawed(places)
        return numbering

    def gather(self, flat_names: Sequence[str]) -> dict[str, tuple[Ints | None, Each]]:
        """By declared name: the places of the elements that are listed, and where in the list."""
        found: dict[str, tuple[Ints | None, Each]] = {}
        elements = defaultdict(list)
        for column, name in enumerate(flat_names):
            if element := None if name in self.sections else self.axes.find(name):
                elements[element[0]].append((element[1], column))
            else:
                found[name] = None, column
        for array, pairs in elements.items():
            places, columns = np.array(sorted(pairs)).T
            found[array] = places, columns
        return found

    def parts(self, declared: str, places: Ints | None, of: Each) -> Iterator[tuple[Name, Each]]:
        """Some elements of a declared name, by family. `of` has an item for each of them, and
        is divided likewise.
        """
        if places is None:
            yield Name(declared), of
            return
        owners = self.owners(declared)
        for rows in groups(owners.family[places]):
            name = owners.name(places[rows])
            yield name, int(of[rows[0]]) if name.places is None else of[rows]

    def locate(self, flat_names: Sequence[str]) -> list[tuple[Name, Each]]:
        """The listed elements by family, and where in the list each is."""
        gathered = self.gather(flat_names).items()
        return [part for name, found in gathered for part in self.parts(name, *found)]

    def numbers(self, flat_names: Sequence[str], *numberings: Numbering) -> Ints:
        """Each listed element's number, or -1. A numbering counts on from the ones before it."""
        found, firsts = np.full(len(flat_names), -1), np.cumsum([0, *(n.count for n in numberings)])
        for name, columns in self.locate(flat_names):
            for first, numbering in zip(firsts, numberings, strict=False):
                if name.name in numbering:
                    found[columns] = first + numbering.of(name)
        return found
