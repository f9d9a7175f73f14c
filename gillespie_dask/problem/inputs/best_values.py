"""The best values of a maximum among a run's inputs, and fitted counts that are not whole."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np


class BestValues(dict[str, Any]):
    """The values that a search found, by name, which `parameters=` takes as it does a posterior's.

    So they may have initial counts, and they give way to all else that is given. A value that the
    user changes or adds is an ordinary parameter. `fitted_by` has the attributes that name the
    search's method, if `auto` should take that method too.
    """

    def __init__(
        self, found: Mapping[str, Any], fitted_by: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(found)
        self.fitted_by = fitted_by
        self._found = dict(found)

    def __or__(self, other: Any) -> Any:
        """Return these values with others, and still know which of them were found."""
        joined = BestValues({name: self[name] for name in self.unchanged_names()}, self.fitted_by)
        joined.update(self)
        joined.update(other)
        return joined

    def unchanged_names(self) -> list[str]:
        """Return the names that still have the values that were found."""
        found = self._found
        return [name for name in self if name in found and np.array_equal(self[name], found[name])]


def nearest_counts(name: str, fitted: Any) -> Any:
    """Round the fitted initial count of a whole species, which is real if the mean field gave it.

    The counts of states are rounded alike. A count that vanishes may change everything, as the
    first infectious individual does, so that brings a warning.
    """
    if np.asarray(fitted).dtype.kind != "f":
        return fitted
    rounded = np.round(fitted)
    if np.any((fitted > 0) & (rounded == 0)):
        warnings.warn(
            f"a fitted initial count of {name} is rounded to 0, since this run takes whole counts; "
            f"to keep it, give {name} a value of your own, or fit it from 1 up",
            stacklevel=2,
        )
    return rounded
