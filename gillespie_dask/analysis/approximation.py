"""Says which approximate methods a dataset's paths come from, however it was joined or selected."""

import numpy as np
import xarray as xr

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.problem.options import AT_RESOLUTION, accuracy_text, method_text
from gillespie_dask.problem.outputs import KEPT
from gillespie_dask.runs.ensemble.inheriting import ACCURACY_MARKS
from gillespie_dask.runs.verdict import kind_of

_MOST_VALUES = 3


def caveats(dataset: xr.Dataset, *, between_outputs: bool = False) -> str:
    """For under a figure: any approximate method, and any doubt about its results."""
    doubt = f"The {kind_of(dataset.attrs)} cannot be trusted" if "doubts" in dataset.attrs else ""
    return ". ".join(filter(None, [method_note(dataset, between_outputs=between_outputs), doubt]))


def method_note(dataset: xr.Dataset, *, between_outputs: bool = False) -> str:
    """Empty if every path is exact. `between_outputs` is for what shows peaks or passage times."""
    methods = _methods(dataset)
    if not methods:
        return ""
    return f"Method: {' and '.join(methods)}" + (f"; {AT_RESOLUTION}" if between_outputs else "")


def is_between_outputs(variable: object) -> bool:
    """Whether it is found along the whole path, and so only as finely as the method steps."""
    return variable in KEPT and KEPT[str(variable)].between_outputs


def _methods(dataset: xr.Dataset) -> list[str]:
    marks = [name for name in ACCURACY_MARKS if name in dataset.data_vars]
    if not marks:  # the user may have dropped them, so the attributes have to serve
        return [method_text(dataset.attrs)] if accuracy_text(dataset.attrs) else []
    found = compute(*(dataset[name] for name in marks))
    methods, unmarked = [], xr.DataArray(True)
    for name, values in zip(marks, found, strict=True):
        unmarked = unmarked & values.isnull()
        if len(own := np.unique(values.to_numpy()[values.notnull().to_numpy()])):
            text = ", ".join(f"{value:g}" for value in own)
            text = text if len(own) <= _MOST_VALUES else f"{own[0]:g} to {own[-1]:g}"
            method, accuracy = ACCURACY_MARKS[name]
            methods.append(f"{method} (approximate, {accuracy} = {text})")
    if methods and "termination" in dataset and unmarked.any():
        methods += ["exact"] * bool(compute((unmarked & dataset.termination.notnull()).any())[0])
    return methods
