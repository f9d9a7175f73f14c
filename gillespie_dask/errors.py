"""Every error that a user can cause is an `Error`, and also the built-in type that fits."""

import difflib
import reprlib
from collections.abc import Iterable
from decimal import Decimal


class Error(Exception):
    """The base class of every error that gillespie_dask raises on purpose.

    Each such error is also the built-in exception that fits, such as `ValueError`, `TypeError`,
    `FileNotFoundError`, `OSError`, `MemoryError` or `FloatingPointError`. You can catch it as
    either.

    Example:
        >>> try:
        ...     gd.load("missing.yaml")
        ... except gd.Error as error:
        ...     print(isinstance(error, FileNotFoundError))
        True
    """


class InputError(Error, ValueError):
    """An argument or a file has a value that cannot be used."""


class InputTypeError(InputError, TypeError):
    """An argument has the wrong type."""


class UnknownNameError(InputError, KeyError):
    """A name is looked up that does not exist."""

    __str__ = Exception.__str__  # KeyError would wrap the message in quotes


class NotOffered(InputError, AttributeError):
    """An analysis is asked of a kind of result that does not have it."""


class ModelError(InputError):
    """A model is malformed. `place` is the path of keys that leads to the fault."""

    def __init__(self, message: str, place: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.place = place


class SimulationError(Error, RuntimeError, ValueError):
    """A replicate reached a state or a value from which no exact path goes on."""


class ClockError(SimulationError, FloatingPointError):
    """Events come too fast for a float64 clock to tell them apart."""


class CountOverflowError(SimulationError, OverflowError):
    """A count outgrew int64."""


class TooLargeError(Error, MemoryError):
    """A result would not fit in memory."""


class MissingFileError(Error, FileNotFoundError):
    """A model file or a store does not exist."""


class StorageError(Error, OSError):
    """A file or a store cannot be read or written."""


class StoreError(Error, ValueError):
    """A store is foreign, unfinished, damaged or holds another ensemble."""


class ClusterError(Error, RuntimeError):
    """A Dask cluster cannot do the work."""


class MissingLibraryError(Error, ImportError):
    """An optional library is not installed."""


class BadCell(Exception):
    """One text among several cannot be read. Whoever knows its row turns this into an `Error`.

    The arguments are the place of the text, and what is wrong with it.
    """


def suggest(name: object, choices: Iterable[object]) -> str:
    """Return a clause to end a message with, which offers the nearest choice or the first few."""
    known = list(dict.fromkeys(map(str, choices)))
    nearest = [choice for choice in known if choice.casefold() == str(name).casefold()]
    nearest = nearest or difflib.get_close_matches(str(name)[:200], known[:20_000], n=1)
    if nearest:
        return f"; did you mean {nearest[0]!r}?"
    if not known:
        return ""
    return f"; choose from {', '.join(known[:12])}{', ...' if len(known) > 12 else ''}"


class _Shortener(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        """Write a very long integer with an exponent, since Python refuses to write it out."""
        return f"{Decimal(x):.3e}" if x.bit_length() > 256 else super().repr_int(x, level)


def brief(value: object) -> str:
    """Return a repr that is short enough for a message, whatever the size of the value."""
    shortener = _Shortener()
    shortener.maxstring = shortener.maxother = 80
    return shortener.repr(value)
