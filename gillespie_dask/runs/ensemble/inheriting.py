"""What a run inherits from its states or its posterior, through their marks and attributes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from gillespie_dask.dates.periods import LABELLED, PERIODS
from gillespie_dask.errors import InputError
from gillespie_dask.problem.inputs.given_states import GivenStates, checked_states
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.problem.lineage import Lineage
from gillespie_dask.problem.options import (
    APPROXIMATE,
    HYBRID,
    INTEGRATING,
    Accuracy,
    Approximation,
    Options,
)
from gillespie_dask.problem.spec import Spec
from gillespie_dask.runs.ensemble.marks import (
    AFTER_BLOCKS,
    EARLIER_MARKS,
    METHOD_MARKS,
    UNNAMED,
    Mark,
    distinct_values,
    marked_approximations,
    method_marks,
)
from gillespie_dask.typedefs import REPLICATE

STREAM_START = "stream_start"
PAIRED_BY = "paired_by"  # states with the same value come from paths that were paired
DATA_PERIOD = "data_period"
_PERIOD_OF_CODE = dict(enumerate((LABELLED, *PERIODS), start=1))  # a mark holds only a number
STATE_MARKS = (
    *METHOD_MARKS.values(),
    *EARLIER_MARKS.values(),
    AFTER_BLOCKS,
    STREAM_START,
    PAIRED_BY,
    DATA_PERIOD,
)

Fits = Sequence[Mapping[Any, Any]]  # the attributes of the fits that some inputs are drawn from


def state_marks(spec: Spec) -> dict[str, Mark]:
    """Return the marks that a run's last states have."""
    method = {"method": spec.options.method, **spec.options.accuracy.given}
    marks = method_marks(method | spec.lineage.to_record())
    if stream_start := spec.lineage.stream_start:
        meaning = "the time that the streams of its runs depend on"
        marks[STREAM_START] = Mark(stream_start, {"long_name": meaning})
    for code, period in _PERIOD_OF_CODE.items():
        if period == spec.lineage.data_period:
            meaning = f"a code for the period of the data that last weighed it, {period}"
            marks[DATA_PERIOD] = Mark(code, {"long_name": meaning})
    return marks


def data_period_of(states: Any) -> str | None:
    """Return the period of the data that last weighed some states, if they have just one."""
    codes = _values_of(states, DATA_PERIOD)
    return _PERIOD_OF_CODE.get(int(codes[0])) if len(codes) == 1 else None


def lineage_of(options: Options, t_start: float, given: GivenStates | None, fits: Fits) -> Lineage:
    """Return the lineage of a new run, which goes on from any `given` states."""
    states = None if given is None else given.states
    with blamed_on("start"):
        return Lineage(
            stream_start=_stream_start(t_start, states),
            earlier_methods=() if states is None else tuple(_earlier_methods(states, options)),
            untrusted_draws=any(fit.get("trusted") == "no" for fit in fits),
            unpaired_states=states is not None and _are_unpaired(states),
            after_blocks=any("blocks" in fit for fit in fits)
            or (states is not None and bool(_values_of(states, AFTER_BLOCKS))),
            rounded_counts=given is not None and given.has_rounded,
            data_period=None if states is None else data_period_of(states),
        )


def follow_continuous_species(states: Any) -> bool:
    """Return True if any of the states go back to a run that took species as real numbers."""
    marks = (names[method] for names in (METHOD_MARKS, EARLIER_MARKS) for method in INTEGRATING)
    return any(mark in getattr(states, "data_vars", ()) for mark in marks)


def inherited_method(
    start: Any, method: str, asked: Accuracy, fits: Fits = ()
) -> tuple[str, Accuracy]:
    """Return what was asked for, with what it leaves open taken from any states and fits.

    An empty `asked.continuous` leaves nothing open about that: it keeps all species whole.
    """
    with blamed_on("start"):
        found = {} if start is None else _methods_of(checked_states(start))
    sources = "start: the states"
    for fitted_by in filter(None, map(Approximation.from_record, fits)):
        found[fitted_by.method] = sorted({*found.get(fitted_by.method, ()), fitted_by})
        sources = "the fitted values" if start is None else "start: the states and the fit"
    if asked.continuous is not None:
        found = {name: found[name] for name in found if name not in INTEGRATING}
        asked = asked._replace(continuous=asked.continuous or None)
    if method == "auto" and not asked.continuous:
        if len(found) > 1:
            raise InputError(
                f"{sources} come from different methods, {' and '.join(found)}; "
                f"name one with method=, or go on from each run's states separately"
            )
        method = next((candidate for candidate in found if candidate in APPROXIMATE), method)
    name = APPROXIMATE.get(method) if method in list(found) else None
    if name is None or name in asked.given:
        return method, asked
    first = found[method][0]
    last = found[method][-1]
    if first != last or first.setting == UNNAMED:
        span = f"{name} from {first.setting_text} to {last.setting_text}"
        settings = "different continuous species" if method == HYBRID else span
        raise InputError(
            f"{sources} come from runs with {settings}; "
            f"choose one with {name}=, or go on from each run's states separately"
        )
    return method, asked._replace(**first.accuracy.given)


def without_method(states: Any) -> Any:
    """Return the states with their methods marked as earlier ones, so that `auto` is exact."""
    if states is None:
        return None
    for method, mark in METHOD_MARKS.items():
        if mark in states:
            states = states.assign({EARLIER_MARKS[method]: states[mark]}).drop_vars(mark)
    return states


@contextmanager
def naming_inherited(asked: str, method: str, accuracy: Accuracy, source: str) -> Iterator[None]:
    """Add to an error about a method that the user did not name where that came from."""
    try:
        yield
    except InputError as error:
        inherited = None if method == asked else Approximation.of(method, accuracy)
        if inherited is None:
            raise
        remedy = "continuous=[]" if method in INTEGRATING else "method='direct'"
        raise InputError(
            f"{error}. The method is that of the {source}, {inherited.text}; "
            f"{remedy} goes on exactly"
        ) from None


def _methods_of(states: Any) -> dict[str, list[Approximation]]:
    """Return the methods that led to some states, each with its approximations in order."""
    found = {}
    is_exact = states["time"].notnull()
    for method, mark in METHOD_MARKS.items():
        if mark in states:
            is_exact = is_exact & states[mark].isnull()
            if approximations := marked_approximations(method, states[mark]):
                found[method] = approximations
    return found | ({"exact": []} if is_exact.any() else {})


def _values_of(states: Any, mark: str) -> list[float]:
    return distinct_values(states[mark]) if mark in states else []


def _earlier_methods(states: Any, options: Options) -> Iterator[Approximation]:
    """Yield each method behind the states at its coarsest, unless the run's own covers that."""
    for method in APPROXIMATE:
        found = [
            approximation
            for mark in (EARLIER_MARKS[method], METHOD_MARKS[method])
            if mark in states
            for approximation in marked_approximations(method, states[mark])
        ]
        if not found:
            continue
        coarsest = max(found)
        if method == HYBRID:
            names = dict.fromkeys(name for earlier in found for name in earlier.setting)
            coarsest = Approximation(method, Accuracy(continuous=tuple(names)))
        if coarsest.is_coarser_than(options.approximation):
            yield coarsest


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
