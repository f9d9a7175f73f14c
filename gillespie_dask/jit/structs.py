"""C-like structs that Python fills in and kernels use by reference.

Numba passes a tuple of arrays by value and counts references to each, which costs more than an
event and makes compiling slow. A struct of bare pointers is one word, whatever it holds.
"""

import os
import typing
from typing import Annotated, Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

# For debugging: every pointer then carries the bounds of its array, and every access is checked.
CHECKED = bool(os.environ.get("GILLESPIE_DASK_CHECK_BOUNDS"))

Short: TypeAlias = Annotated[int, "i4"]  # half the memory, for tables that should stay in cache
Word: TypeAlias = Annotated[Any, "u8"]

STRUCTS: dict[str, type["Struct"]] = {}
_NUMBERS: dict[Any, str] = {int: "i8", Short: "i4", Word: "u8", float: "f8"}
_POINTER = "3i8" if CHECKED else "i8"


class Struct:
    """Subclasses annotate their fields: `int`, `Short`, `float`, an `NDArray` or another struct.

    As in C, one struct and an array of them are the same thing: `length` sets how many there are,
    assigning a sequence fills a field of each, and a kernel indexes them. Fields start at zero.
    """

    field_types: ClassVar[dict[str, Any]]
    memory_layout: ClassVar[np.dtype[Any]]
    _elements: ClassVar[dict[str, np.dtype[Any]]]

    def __init_subclass__(cls) -> None:
        inherited = getattr(cls, "field_types", {})
        cls.field_types = inherited | cls.__annotations__
        fields = [(name, _NUMBERS.get(hint, _POINTER)) for name, hint in cls.field_types.items()]
        cls.memory_layout = np.dtype(fields, align=True)
        arrays = {name: hint for name, hint in cls.field_types.items() if is_array(hint)}
        cls._elements = {name: element_of(hint) for name, hint in arrays.items()}
        assert STRUCTS.setdefault(cls.__name__, cls) is cls, "kernels know a struct by its name"

    def __init__(self, length: int = 1, /, **fields: Any) -> None:
        self.__dict__.update(_memory=np.zeros(length, self.memory_layout), _targets={})
        for name, value in fields.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._elements:
            if value.dtype != self._elements[name] or not value.flags.c_contiguous:
                raise TypeError(f"{name} needs a contiguous array of {self._elements[name]}")
            self._targets[name] = value  # which keeps the memory alive
            # Each of several structs points to its own row of the array.
            value = _words(value) if len(self._memory) < 2 else _words_of_rows(value)
        elif isinstance(value, Struct):
            self._targets[name], value = value, _words(value._memory)
        self._memory[name] = value

    def __getattr__(self, name: str) -> Any:
        return self._targets[name] if name in self._targets else self._memory[name][0]

    if typing.TYPE_CHECKING:

        def __getitem__(self, index: int) -> Self: ...  # in kernels only


S = TypeVar("S", bound=Struct)


def table(kind: type[S], columns: Any) -> S:
    """Return an array of structs, with the columns as their first fields."""
    return kind(len(columns[0]), **dict(zip(kind.__annotations__, columns, strict=False)))


def copy_of(structs: S) -> S:
    """Return structs with the same numbers, which point to the same memory."""
    copy = type(structs)(len(structs._memory))
    copy._memory[:] = structs._memory
    copy._targets.update(structs._targets)
    return copy


def rows_of(structs: Struct) -> Any:
    """Return a view of structs that Python can read by row or by field."""
    return structs._memory.view(np.recarray)


def words_of(struct: Struct) -> tuple[int, ...]:
    """Return a pointer to a struct, as the arguments of a C function."""
    words = _words(struct._memory)
    return words if isinstance(words, tuple) else (words,)


def pointers_to_parts(whole: Any, count: int) -> Any:
    """Return a pointer to each of `count` equal parts of an array, or of some structs.

    They can be assigned to a field of `rows_of`. The caller must keep `whole` alive.
    """
    array = whole._memory if isinstance(whole, Struct) else whole
    return _words_of_rows(array.reshape(count, array.size // count))


def _words(array: Any) -> int | tuple[int, int, int]:
    """Return a pointer to an array: its address, and with checks its start and its end."""
    address: int = array.ctypes.data
    return (address, address, address + array.nbytes) if CHECKED else address


def _words_of_rows(array: Any) -> Any:
    """Return a pointer to each row of an array."""
    first = array.ctypes.data
    size = array.nbytes // len(array)
    starts = np.arange(first, first + array.nbytes, size) if size else np.full(len(array), first)
    return np.column_stack([starts, starts, starts + size]) if CHECKED else starts


def is_array(hint: Any) -> bool:
    """Return True if a field's annotation is that of an array, and not a number or a struct."""
    return hint not in _NUMBERS and not (isinstance(hint, type) and issubclass(hint, Struct))


def element_of(hint: Any) -> np.dtype[Any]:
    """Return the dtype of the elements of an array's annotation."""
    scalar = typing.get_args(hint)[-1]
    dtype: np.dtype[Any] = np.dtype((typing.get_args(scalar) or [scalar])[0])
    return dtype
