"""Says which approximate methods a dataset's paths come from, however it was joined or selected."""

from collections.abc import Mapping

import xarray as xr

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.problem.lineage import BLOCKS_TEXT, EARLIER_METHODS, with_earlier
from gillespie_dask.problem.options import (
    APPROXIMATE,
    AT_RESOLUTION,
    HYBRID,
    STEPPING,
    Approximation,
    accuracy_text,
    method_text,
)
from gillespie_dask.problem.results.outputs import KEPT
from gillespie_dask.runs.ensemble.marks import (
    AFTER_BLOCKS,
    EARLIER_MARKS,
    METHOD_MARKS,
    marked_approximations,
)
from gillespie_dask.runs.verdict import kind_of

FEW_ANCESTORS = "few_ancestors"  # an attribute that says so, of a filter's or a fit's histories
_MOST_VALUES = 3


def caveats(dataset: xr.Dataset, *, between_outputs: bool = False) -> str:
    """Return the text under a figure that names any approximate method and any doubt."""
    doubt = f"The {kind_of(dataset.attrs)} cannot be trusted" if "doubts" in dataset.attrs else ""
    note = method_note(dataset, between_outputs=between_outputs)
    caveat = ". ".join(text for text in (note, doubt) if text)
    return "\n".join(text for text in (dataset.attrs.get(FEW_ANCESTORS), caveat) if text)


def method_note(dataset: xr.Dataset, *, between_outputs: bool = False) -> str:
    """Name the methods, unless every path and all that led to its start are exact.

    `between_outputs` is for what shows peaks or passage times.
    """
    methods = _methods(dataset)
    after_blocks = [BLOCKS_TEXT] if AFTER_BLOCKS in dataset.data_vars else []
    earlier = " and ".join(_marked(dataset, EARLIER_MARKS)[0] + after_blocks)
    if dataset.data_vars.keys().isdisjoint([*EARLIER_MARKS.values(), AFTER_BLOCKS]):
        earlier = dataset.attrs.get(EARLIER_METHODS, "")
    if not methods and not earlier:
        return ""
    note = with_earlier(f"Method: {' and '.join(methods) or 'exact'}", earlier)
    takes_steps = any(text.startswith(STEPPING) for text in methods)
    return f"{note}; {AT_RESOLUTION}" if takes_steps and between_outputs else note


def is_between_outputs(variable: object) -> bool:
    """Return True if the variable is found along the whole path, as a peak is.

    A method that takes steps then finds it only as finely as those.
    """
    return variable in KEPT and KEPT[str(variable)].between_outputs


def _methods(dataset: xr.Dataset) -> list[str]:
    """Return a text for each method of the paths, or none if they are all exact."""
    if dataset.data_vars.keys().isdisjoint(METHOD_MARKS.values()):
        # The user may have dropped the marks, so the attributes have to serve.
        return [method_text(dataset.attrs)] if accuracy_text(dataset.attrs) else []
    methods, unmarked = _marked(dataset, METHOD_MARKS)
    if methods and "termination" in dataset and unmarked.any():
        is_exact = unmarked & dataset.termination.notnull()
        if compute(is_exact.any())[0]:
            methods.append("exact")
    return methods


def _marked(dataset: xr.Dataset, marks: Mapping[str, str]) -> tuple[list[str], xr.DataArray]:
    """Return the methods that some paths have these marks for, and the paths that have none."""
    present = {method: dataset[name] for method, name in marks.items() if name in dataset.data_vars}
    computed = compute(*present.values()) if present else ()
    texts = []
    unmarked = xr.DataArray(True)
    for method, mark in zip(present, computed, strict=True):
        unmarked = unmarked & mark.isnull()
        if approximations := marked_approximations(method, mark):
            texts.append(_text_of(approximations))
    return texts, unmarked


def _text_of(approximations: list[Approximation]) -> str:
    """Describe one method that has these settings among the paths."""
    method = approximations[0].method
    if len(approximations) == 1:
        return approximations[0].text
    settings = [approximation.setting_text for approximation in approximations]
    text = (" or " if method == HYBRID else ", ").join(settings)
    if len(settings) > _MOST_VALUES:
        text = f"{settings[0]} to {settings[-1]}"
    return f"{method} (approximate, {APPROXIMATE[method]} = {text})"
