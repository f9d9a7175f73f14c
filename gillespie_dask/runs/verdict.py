"""The verdict on a fit, a filter or a run: its attributes, and the warning that goes with them.

A *doubt* is a reason not to trust some results, followed by its remedy, with no final stop.
"""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

_ATTRIBUTES = ("trusted", "doubts")
_INHERITED = "It goes on from a run, a filter or a fit that cannot be trusted, whose doubts say why"
_DRAWN = "It takes draws from a fit that cannot be trusted, whose doubts say why"


class UntrustedFitWarning(UserWarning):
    """The results of a fit, a filter or a run may be wrong, for the reasons in their `doubts`."""


def verdict_of(doubts: Iterable[str]) -> dict[str, str]:
    """Return the attributes of results with these doubts, of which there may be none."""
    text = " ".join(f"{doubt}." for doubt in doubts)
    return {"trusted": "no", "doubts": text} if text else {"trusted": "yes"}


def verdict_in(attrs: Mapping[Any, Any]) -> dict[str, str]:
    """Return those of some attributes that hold the verdict."""
    return {name: attrs[name] for name in _ATTRIBUTES if name in attrs}


def with_verdict(results: "xr.Dataset", verdict: Mapping[str, str]) -> "xr.Dataset":
    """Return the same results, with this verdict first among their attributes."""
    judged = results.copy(deep=False)
    set_verdict(judged, verdict)
    return judged


def set_verdict(results: "xr.Dataset", verdict: Mapping[str, str]) -> None:
    """Put this verdict first among the attributes of the results, in place of any other."""
    others = {name: value for name, value in results.attrs.items() if name not in _ATTRIBUTES}
    results.attrs = {**verdict, **others}


def inherited_doubts(record: Mapping[str, Any]) -> list[str]:
    """Return the doubts that the states and the draws in a job's record pass on to its results."""
    doubts = []
    if record.get("start", {}).get("untrusted"):
        doubts.append(_INHERITED)
    if record.get("untrusted_draws"):
        doubts.append(_DRAWN)
    return doubts


def inherited_verdict(record: Mapping[str, Any]) -> dict[str, str]:
    """Return the verdict that a job's states and draws pass on, which is empty without doubts."""
    doubts = inherited_doubts(record)
    return verdict_of(doubts) if doubts else {}


def are_only_inherited(doubts: str) -> bool:
    """Tell whether the text of some doubts has nothing but those that were passed on."""
    return not doubts.replace(f"{_INHERITED}.", "").replace(f"{_DRAWN}.", "").strip()


def kind_of(attrs: Mapping[Any, Any]) -> str:
    """Return what users call the results that have these attributes."""
    return next((kind for kind in ("fit", "maximum", "filter") if kind in attrs), "run")


def complaint(attrs: Mapping[Any, Any]) -> str:
    """Return what users are told of results with these attributes, or nothing if all is well."""
    doubts = attrs.get("doubts")
    return f"this {kind_of(attrs)} cannot be trusted. {doubts}" if doubts else ""


def warned_of(results: "xr.Dataset", stacklevel: int) -> "xr.Dataset":
    """Return the results unchanged, after a warning if there are doubts about them."""
    warn_of(results.attrs, stacklevel + 1)
    return results


def warn_of(attrs: Mapping[Any, Any], stacklevel: int) -> None:
    """Give an `UntrustedFitWarning` if these attributes hold any doubts."""
    if message := complaint(attrs):
        warnings.warn(message, UntrustedFitWarning, stacklevel=stacklevel + 1)
