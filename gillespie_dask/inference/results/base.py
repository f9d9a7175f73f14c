"""What the accessors of filters, fits and maxima have in common."""

import textwrap
from typing import Any

import xarray as xr

from gillespie_dask.analysis.lookup.approximation import caveats, method_note
from gillespie_dask.errors import NotOffered
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.sums import attributes_by_part
from gillespie_dask.model.display import ShownAsCard
from gillespie_dask.runs.verdict import kind_of, verdict_in

LINE = 88  # the width of a display's text


class Accessor(ShownAsCard):
    """What the accessors of filters, fits and maxima share, such as an error for what they lack."""

    _what: str
    _elsewhere = "For the analyses of an ensemble, run one with start=ds.gillespie.states()"

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise self._not_offered(f"{name}()")

    def __getitem__(self, name: str) -> Any:
        raise self._not_offered(f"paths of {name!r}")

    def _not_offered(self, what: str) -> NotOffered:
        offered = ", ".join(name for name in dir(type(self)) if not name.startswith("_"))
        return NotOffered(f"{self._what} has no {what}, but only {offered}. {self._elsewhere}")

    def _method_row(self) -> list[str]:
        attrs = self._dataset.attrs
        return [kind_in(attrs).wording(attrs).method]

    def _caveats(self) -> str:
        """Return what a figure must say of any part's approximate method, and of any doubts."""
        attrs = self._dataset.attrs
        notes = [method_note(xr.Dataset(attrs=part)) for part in attributes_by_part(attrs)]
        notes.append(caveats(xr.Dataset(attrs={kind_of(attrs): ""} | verdict_in(attrs))))
        return ". ".join(filter(None, dict.fromkeys(notes)))


def verdict_rows(results: xr.Dataset, meaning_of_yes: str) -> dict[str, list[str]]:
    """Return the verdict as lines to print, by label."""
    verdict = verdict_in(results.attrs)
    if verdict.get("trusted") == "yes":
        verdict["trusted"] = f"yes, {meaning_of_yes}"
    return {name: textwrap.wrap(text, LINE) for name, text in verdict.items()}
