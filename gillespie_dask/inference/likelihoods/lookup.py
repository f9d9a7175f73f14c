"""Finds the likelihood that a user's argument, a store or some results stand for."""

from collections.abc import Mapping
from typing import Any, Protocol

from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.inference.likelihoods.kinds import KIND, marked_kind
from gillespie_dask.inference.likelihoods.protocol import Likelihood
from gillespie_dask.inference.likelihoods.sums import Sum


class HasLikelihood(Protocol):
    """A public object that estimators take, such as a `Filter`."""

    def _likelihood(self) -> Likelihood: ...


def as_likelihood(given: Any) -> Likelihood:
    """Return the likelihood of a `HasLikelihood`, or the sum of those of a list of them."""
    items = given if isinstance(given, list | tuple) else [given]
    if not items:
        raise InputError(
            "the list of likelihoods is empty; give at least one gd.Filter or gd.Snapshots"
        )
    for item in items:
        if not hasattr(item, "_likelihood"):
            raise InputTypeError(
                f"filter must come from gd.Filter or gd.Snapshots, or be a list of such, "
                f"got {brief(item)}"
            )
    parts: list[Likelihood] = [item._likelihood() for item in items]
    return parts[0] if len(parts) == 1 else Sum.of(parts)


def kind_in(record: Mapping[Any, Any]) -> type[Likelihood]:
    """Return the class of the likelihood behind a store's options or the attributes of results."""
    return Sum if record.get(KIND) == Sum.kind else marked_kind(record)
