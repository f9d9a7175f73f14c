"""The table of the kinds of likelihood, by the names that stores and results have for them.

A sum of likelihoods is not in the table, since it looks its parts up here; see lookup.py.
"""

from collections.abc import Mapping
from typing import Any

from gillespie_dask.errors import StoreError
from gillespie_dask.inference.likelihoods.filters.likelihood import FilterLikelihood
from gillespie_dask.inference.likelihoods.protocol import Likelihood
from gillespie_dask.inference.likelihoods.snapshots.likelihood import SnapshotsLikelihood

KIND = "likelihood"  # the option of a store, and the attribute of results, that names the kind
KINDS: dict[str, type[Likelihood]] = {
    FilterLikelihood.kind: FilterLikelihood,
    SnapshotsLikelihood.kind: SnapshotsLikelihood,
}


def kind_mark(likelihood: Likelihood) -> dict[str, str]:
    """Return what to add to options or attributes to name its kind. No mark means a filter."""
    return {} if likelihood.kind == FilterLikelihood.kind else {KIND: likelihood.kind}


def marked_kind(record: Mapping[Any, Any]) -> type[Likelihood]:
    """Return the class in the table that some options or attributes name."""
    name = record.get(KIND, FilterLikelihood.kind)
    if name not in KINDS:
        raise StoreError(
            f"the results have a likelihood of the kind {name!r}, and this gillespie_dask knows "
            f"only {', '.join(KINDS)}; upgrade gillespie_dask"
        )
    return KINDS[name]
