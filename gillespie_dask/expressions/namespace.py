"""Distinct names for the things that a reader or a writer adds to a model."""

from gillespie_dask.expressions.trees import TIME


class Namespace:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._taken = {TIME.name}
        self._copies: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        """Take and return `wanted` if it is free, else `wanted_2`, `wanted_3` and so on."""
        name = wanted
        while name in self._taken:
            self._copies[wanted] = self._copies.get(wanted, 1) + 1
            name = f"{wanted}_{self._copies[wanted]}"
        self._taken.add(name)
        return name
