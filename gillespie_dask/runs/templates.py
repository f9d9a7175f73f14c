"""Makes the Dataset of results in memory, from a template that a loop of small runs shares.

Building a Dataset and its indexes costs more than simulating a small replicate. Copying is cheap.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import xarray as xr

Variables: TypeAlias = Mapping[str, tuple[tuple[str, ...], NDArray[Any]]]  # name -> dims, values

_MOST_LABELS = 2000  # in a template; a run with more does not notice the cost


@dataclass(frozen=True)
class _Form:
    """All of a Dataset but its data and attributes. Forms are compared by their `key`."""

    key: Hashable
    shapes: Mapping[str, tuple[tuple[str, ...], tuple[int, ...]]] = field(compare=False)
    coordinates: Variables = field(compare=False)


def new_dataset(variables: Variables, coordinates: Variables) -> "xr.Dataset":
    """Return a Dataset of these very arrays, which shares nothing with any other."""
    import xarray as xr

    if sum(labels.size for _, labels in coordinates.values()) > _MOST_LABELS:
        return xr.Dataset(variables, coordinates)
    shapes = {name: (dims, values.shape) for name, (dims, values) in variables.items()}
    spelled = [(name, dims, _spelled_out(labels)) for name, (dims, labels) in coordinates.items()]
    template = _template(_Form((*shapes.items(), *spelled), shapes, coordinates))
    data = {name: values for name, (_, values) in variables.items()}
    # A deep copy has new indexes, but shows the old ones' memory until it is copied again.
    return template.copy(deep=True, data=data).copy()


def _spelled_out(labels: NDArray[Any]) -> Hashable:
    """Return what tells an array from any other. Its objects are always text."""
    content = tuple(labels.flat) if labels.dtype == object else labels.tobytes()
    return labels.dtype, labels.shape, content


@lru_cache(maxsize=8)
def _template(form: _Form) -> "xr.Dataset":
    """Return a Dataset of this form, whose data takes no memory."""
    import xarray as xr

    zeros = {name: (dims, np.broadcast_to(0, shape)) for name, (dims, shape) in form.shapes.items()}
    return xr.Dataset(zeros, form.coordinates)
