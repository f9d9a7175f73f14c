"""The best values of a maximum among a run's inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np


class BestValues(dict[str, Any]):
    """The values that a search found, by name, which `parameters=` takes as it does a posterior's.

    So they may have initial counts, and they give way to all else that is given. A value that the
    user changes or adds is an ordinary parameter.
    """

    def __init__(self, found: Mapping[str, Any]) -> None:
        super().__init__(found)
        self._found = dict(found)

    def __or__(self, other: Any) -> Any:
        """Return these values with others, and still know which of them were found."""
        joined = BestValues({name: self[name] for name in self.unchanged_names()})
        joined.update(self)
        joined.update(other)
        return joined

    def unchanged_names(self) -> list[str]:
        """Return the names that still have the values that were found."""
        found = self._found
        return [name for name in self if name in found and np.array_equal(self[name], found[name])]
