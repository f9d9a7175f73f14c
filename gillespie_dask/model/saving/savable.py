"""What the writers need of a model. `Model` calls on them, so they cannot import it."""

from collections.abc import Mapping
from typing import Any, Protocol

from gillespie_dask.model.network.network import Network


class Savable(Protocol):
    """The part of `Model` that can be written to a file."""

    @property
    def network(self) -> Network: ...

    @property
    def written(self) -> Mapping[str, Any]: ...

    @property
    def species(self) -> Mapping[str, int]: ...

    @property
    def variables(self) -> Mapping[str, float]: ...

    @property
    def parameters(self) -> Mapping[str, float]: ...

    def to_dict(self) -> dict[str, Any]: ...
