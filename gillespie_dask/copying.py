"""Copies an object without running its constructor again."""

from typing import Any, TypeVar

T = TypeVar("T")


def copy_with(original: T, **attributes: Any) -> T:
    """Return a shallow copy in which some attributes are replaced, even if its class is frozen."""
    copy = object.__new__(type(original))
    vars(copy).update(vars(original), **attributes)
    return copy
