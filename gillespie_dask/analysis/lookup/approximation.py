"""Says which approximate methods a dataset's paths come from, however it was joined or selected."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.problem.lineage import BLOCKS_TEXT, EARLIER_METHODS, with_earlier
from gillespie_dask.problem.options import AT_RESOLUTION, accuracy_text, method_text
from gillespie_dask.problem.results.outputs import KEPT
from gillespie_dask.runs.ensemble.inheriting import ACCURACY_MARKS, AFTER_BLOCKS, EARLIER_MARKS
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
    if dataset.data_vars.keys().isdisjoint([*EARLIER_MARKS, AFTER_BLOCKS]):
        earlier = dataset.attrs.get(EARLIER_METHODS, "")
    if not methods and not earlier:
        return ""
    note = with_earlier(f"Method: {' and '.join(methods) or 'exact'}", earlier)
    return f"{note}; {AT_RESOLUTION}" if methods and between_outputs else note


def is_between_outputs(variable: object) -> bool:
    """Return True if the variable is found along the whole path, as a peak is.

    An approximate method then finds it only as finely as it steps.
    """
    return variable in KEPT and KEPT[str(variable)].between_outputs


def _methods(dataset: xr.Dataset) -> list[str]:
    """Return a text for each method of the paths, or none if they are all exact."""
    if dataset.data_vars.keys().isdisjoint(ACCURACY_MARKS):
        # The user may have dropped the marks, so the attributes have to serve.
        return [method_text(dataset.attrs)] if accuracy_text(dataset.attrs) else []
    methods, unmarked = _marked(dataset, ACCURACY_MARKS)
    if methods and "termination" in dataset and unmarked.any():
        is_exact = unmarked & dataset.termination.notnull()
        if compute(is_exact.any())[0]:
            methods.append("exact")
    return methods


def _marked(
    dataset: xr.Dataset, marks: Mapping[str, tuple[str, str]]
) -> tuple[list[str], xr.DataArray]:
    """Return the methods that some paths have these marks for, and the paths that have none.

    A mark is a variable that gives each path the step or the tolerance of one method.
    """
    names = [name for name in marks if name in dataset.data_vars]
    mark_values = compute(*(dataset[name] for name in names)) if names else ()
    methods = []
    unmarked = xr.DataArray(True)
    for name, values in zip(names, mark_values, strict=True):
        unmarked = unmarked & values.isnull()
        distinct = np.unique(values.to_numpy()[values.notnull().to_numpy()])
        if len(distinct):
            text = ", ".join(f"{value:g}" for value in distinct)
            if len(distinct) > _MOST_VALUES:
                text = f"{distinct[0]:g} to {distinct[-1]:g}"
            method, accuracy = marks[name]
            methods.append(f"{method} (approximate, {accuracy} = {text})")
    return methods, unmarked
