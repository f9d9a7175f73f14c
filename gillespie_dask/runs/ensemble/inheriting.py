"""What a run inherits from its states or its posterior, and the marks that pass it on.

A *mark* is a variable with a value for each path or state, so that it survives `concat`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gillespie_dask.arguments import as_numbers
from gillespie_dask.engines.methods import APPROXIMATE
from gillespie_dask.errors import InputError
from gillespie_dask.problem.inputs.given_states import checked_states
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.problem.lineage import Lineage
from gillespie_dask.problem.options import Accuracy, Options, method_text
from gillespie_dask.problem.spec import Spec
from gillespie_dask.typedefs import REPLICATE

# Each path or state of an approximate method has its `dt` or `tolerance` in one of these variables.
ACCURACY_MARKS = {f"{method}_{option}": (method, option) for method, option in APPROXIMATE.items()}
# These hold the accuracy of earlier runs, where the path's own method is another or is finer.
EARLIER_MARKS = {f"earlier_{mark}": meaning for mark, meaning in ACCURACY_MARKS.items()}
STREAM_START = "stream_start"
PAIRED_BY = "paired_by"  # states with the same value come from paths that were paired
AFTER_BLOCKS = "after_blocks"
STATE_MARKS = (*ACCURACY_MARKS, *EARLIER_MARKS, AFTER_BLOCKS, STREAM_START, PAIRED_BY)

Fits = Sequence[Mapping[Any, Any]]  # the attributes of the fits that some inputs are drawn from


def method_marks(record: Mapping[str, Any]) -> dict[str, tuple[float, str]]:
    """Return the value and the meaning of each mark that the paths of a store's record have."""
    marks = {}
    for mark, (method, option) in ACCURACY_MARKS.items():
        if method == record["method"]:
            marks[mark] = record[option], f"{option} of the approximate method {method}"
    earlier = dict(Lineage.from_record(record).earlier_methods)
    for mark, (method, option) in EARLIER_MARKS.items():
        if method in earlier:
            meaning = f"largest {option} of the approximate method {method} in earlier runs"
            marks[mark] = earlier[method].given[option], meaning
    if Lineage.from_record(record).after_blocks:
        marks[AFTER_BLOCKS] = 1, "1 if it goes back to a filter by block, which is approximate"
    return marks


def state_marks(spec: Spec) -> dict[str, tuple[float, str]]:
    """Return the value and the meaning of each mark that a run's last states have."""
    method = {"method": spec.options.method, **spec.options.accuracy.given}
    marks = method_marks(method | spec.lineage.to_record())
    if stream_start := spec.lineage.stream_start:
        marks[STREAM_START] = stream_start, "the time that the streams of its runs depend on"
    return marks


def lineage_of(options: Options, t_start: float, states: Any, fits: Fits) -> Lineage:
    """Return the lineage of a new run. `states` are those that it goes on from, or None."""
    with blamed_on("start"):
        return Lineage(
            stream_start=_stream_start(t_start, states),
            earlier_methods=() if states is None else tuple(_earlier_methods(states, options)),
            untrusted_draws=any(fit.get("trusted") == "no" for fit in fits),
            unpaired_states=states is not None and _are_unpaired(states),
            after_blocks=any("blocks" in fit for fit in fits)
            or (states is not None and bool(_values_of(states, AFTER_BLOCKS))),
        )


def inherited_method(
    start: Any, method: str, asked: Accuracy, fits: Fits = ()
) -> tuple[str, Accuracy]:
    """Return what was asked for, with what it leaves open taken from any states and fits."""
    with blamed_on("start"):
        accuracies = {} if start is None else _methods_of(checked_states(start))
    sources = "start: the states"
    for fit in fits:
        if (fitted_by := fit.get("method")) in APPROXIMATE:
            value = float(fit[APPROXIMATE[fitted_by]])
            accuracies[fitted_by] = sorted({*accuracies.get(fitted_by, ()), value})
            sources = "the draws" if start is None else "start: the states and the draws"
    if method == "auto":
        if len(accuracies) > 1:
            raise InputError(
                f"{sources} come from different methods, {' and '.join(accuracies)}; "
                f"name one with method=, or go on from each run's states separately"
            )
        method = next((candidate for candidate in accuracies if candidate in APPROXIMATE), method)
    if asked.given or method not in [
        candidate for candidate in accuracies if candidate in APPROXIMATE
    ]:
        return method, asked
    name = APPROXIMATE[method]
    values = accuracies[method]
    if len(values) > 1:
        raise InputError(
            f"{sources} come from runs with {name} from {values[0]:g} to {values[-1]:g}; "
            f"choose one with {name}=, or go on from each run's states separately"
        )
    return method, Accuracy(**{name: values[0]})


def without_method(states: Any) -> Any:
    """Return the states without their method's marks, so that `auto` goes on exactly."""
    return None if states is None else states.drop_vars(list(ACCURACY_MARKS), errors="ignore")


@contextmanager
def naming_inherited(asked: str, method: str, accuracy: Accuracy, source: str) -> Iterator[None]:
    """Add to an error about a method that the user did not name where that came from."""
    try:
        yield
    except InputError as error:
        if method == asked:
            raise
        text = method_text({"method": method} | accuracy.given)
        raise InputError(
            f"{error}. The method is that of the {source}, {text}; method='direct' goes on exactly"
        ) from None


def _methods_of(states: Any) -> dict[str, list[float]]:
    """Return the methods that led to some states, each with its accuracies in order.

    Joining states leaves NaN in a mark that some of them lack.
    """
    accuracies = {}
    is_exact = states["time"].notnull()
    for mark, (method, _) in ACCURACY_MARKS.items():
        if mark in states:
            is_exact = is_exact & states[mark].isnull()
            if values := _values_of(states, mark):
                accuracies[method] = values
    return accuracies | ({"exact": []} if is_exact.any() else {})


def _values_of(states: Any, mark: str) -> list[float]:
    """Return the distinct values that some of the states have in a mark, in order."""
    if mark not in states:
        return []
    values = as_numbers(states[mark].to_numpy(), mark).astype(np.float64)
    distinct: list[float] = np.unique(values[~np.isnan(values)]).tolist()
    return distinct


def _earlier_methods(states: Any, options: Options) -> Iterator[tuple[str, Accuracy]]:
    for mark, earlier_mark in zip(ACCURACY_MARKS, EARLIER_MARKS, strict=True):
        method, option = ACCURACY_MARKS[mark]
        coarsest = max([0.0, *_values_of(states, mark), *_values_of(states, earlier_mark)])
        if coarsest > options.accuracy.given.get(option, 0.0):
            yield method, Accuracy(**{option: coarsest})


def _are_unpaired(states: Any) -> bool:
    """Return True if runs led to the states, and not with the same numbers along a swept dim."""
    swept = [dim for dim in states["time"].dims if dim != REPLICATE and states.sizes[dim] > 1]
    if not swept or "generation" not in states:
        return False
    if PAIRED_BY not in states:
        return True
    marks = states[PAIRED_BY]
    first = marks.isel(dict.fromkeys(swept, 0), drop=True, missing_dims="ignore")
    return bool((marks != first).any())


def _stream_start(t_start: float, states: Any) -> float:
    """Return the time that a run's streams depend on, or 0 if it has its seed's plain ones."""
    if states is None or "generation" not in states:  # states that were built by hand have none
        return t_start
    return max(_values_of(states, STREAM_START), default=0.0)
