"""Works out and checks the counts and parameter values at the start of a path.

A source is what a model gives for one: a count, an expression, steps or a time series. Each may
read the others.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gillespie_dask.distributions.samplers.arithmetic import (
    EXACT_FLOAT_LIMIT,
    WHOLE_TOLERANCE,
    WHOLE_ULPS,
)
from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.evaluate import AT_START, Operations, evaluate
from gillespie_dask.expressions.trees import TIME, Expr, Initial, Number, has_draws, names_in
from gillespie_dask.expressions.vectors import Vector
from gillespie_dask.model.network.network import Network, Source, Steps, dependency_order
from gillespie_dask.model.network.series import TimeSeries

Named = str | Callable[[int], str]  # a name, or that of the element at a flat place in its values

MAX_COUNT = 2**63 - 1
SCALE_AMOUNTS = (
    ". Write round(...) around its formula. If the model is imported, import it with "
    "molecules_per_unit=1 or more, which rounds its amounts; one below half a molecule needs a "
    "larger scale, or round_to_zero=True as well"
)
DRAW_WHOLE = (
    ". Draw from a distribution of counts, such as rounded_normal, or use round(...); "
    "for an imported model, give molecules_per_unit"
)


def formulas_of(source: Source) -> tuple[Expr, ...]:
    """Return the expressions that a source holds."""
    if isinstance(source, Steps):
        return source.times + source.values
    if isinstance(source, Initial):
        return (source.formula,)
    return () if isinstance(source, int | Vector | TimeSeries) else (source,)


def start_order(
    sources: Mapping[str, Source], definitions: Mapping[str, Expr]
) -> dict[str, list[str]]:
    """Return the names that each source reads, with the definitions that the sources need.

    Each key comes after the keys that it reads.
    """
    reads = {
        name: [read for formula in formulas_of(source) for read in names_in(formula)]
        for name, source in sources.items()
    }
    needed = [read for names in reads.values() for read in names if read in definitions]
    while needed:
        name = needed.pop()
        if name not in reads:
            reads[name] = names_in(definitions[name])
            needed += [read for read in reads[name] if read in definitions]
    return {name: reads[name] for name in dependency_order(reads)}


def random_at_start(network: Network) -> set[str]:
    """Return the names whose initial values are drawn, or follow from a draw."""
    sources = {**network.species, **network.parameters}
    random = {name for name, source in sources.items() if any(map(has_draws, formulas_of(source)))}
    if random:
        for name, reads in start_order(sources, network.definitions).items():
            if not random.isdisjoint(reads):
                random.add(name)
    return random


def value_at_start(
    source: Source, values: Mapping[str, Any], operations: Operations = AT_START
) -> Any:
    """Return the value of a source at the start.

    `values` holds the start time under `time`, and all else that the source reads.
    """
    if isinstance(source, int):
        return np.int64(source)
    if isinstance(source, Number):
        return np.float64(source.value)
    if isinstance(source, Vector):
        return source.array[:, None]
    if isinstance(source, TimeSeries):
        return source.at(values[TIME.name])
    with np.errstate(all="ignore"):
        if isinstance(source, Initial):
            return evaluate(source.formula, values, operations)
        if not isinstance(source, Steps):
            return evaluate(source, values, operations)
        value = evaluate(source.values[0], values)
        for time, later in zip(source.times[1:], source.values[1:], strict=True):
            begun = evaluate(time, values) <= values[TIME.name]
            if begun.any():
                value = np.where(begun, evaluate(later, values), value)
        return value


def is_whole(value: Any) -> Any:
    """Return True where a float is a whole number from 0 up, but for rounding."""
    nearest = np.rint(value)
    with np.errstate(invalid="ignore"):
        return (nearest >= 0) & (np.abs(value - nearest) <= WHOLE_TOLERANCE + WHOLE_ULPS * nearest)


def is_count(value: Any) -> Any:
    """Return True where a float is whole, and small enough to stand for exactly one count."""
    return is_whole(value) & (value < EXACT_FLOAT_LIMIT)


def checked_counts(
    name: Named, value: Any, where: Callable[[int], str], *, advice: str = SCALE_AMOUNTS
) -> Any:
    """Return `value` as int64, and refuse any item that is no count.

    `where` describes the flat place of a wrong item for the message. `advice` ends the message
    for a fraction; the default suits a fraction that a run's inputs lead to.
    """
    value = np.asarray(value)
    if value.dtype.kind == "f":
        is_valid = is_whole(value) & (value < 2.0**63)
    else:
        is_valid = (value >= 0) & (value <= MAX_COUNT)
    if np.count_nonzero(is_valid) < value.size:
        wrong = int(np.argmin(is_valid))
        is_fraction = 0 < value.flat[wrong] < EXACT_FLOAT_LIMIT
        name = name if isinstance(name, str) else name(wrong)
        raise ModelError(
            f"the initial count of {name} is {value.flat[wrong]}{where(wrong)}; "
            f"it must be a whole number from 0 to 2^63 - 1{advice if is_fraction else ''}",
            ("species", name),
        )
    return (np.rint(value) if value.dtype.kind == "f" else value).astype(np.int64)


def checked_parameter(name: Named, value: Any, where: Callable[[int], str]) -> Any:
    """Return `value` as float64, and refuse any item that is not finite.

    `where` describes the flat place of a wrong item for the message.
    """
    value = np.asarray(value, dtype=np.float64)
    is_valid = np.isfinite(value)
    if np.count_nonzero(is_valid) < value.size:  # which is quicker than `all` for a few
        wrong = int(np.argmin(is_valid))
        name = name if isinstance(name, str) else name(wrong)
        raise ModelError(
            f"parameter {name} is {value.flat[wrong]}{where(wrong)}; it must be finite",
            ("parameters", name),
        )
    return value


def checked_amounts(name: Named, value: Any, where: Callable[[int], str]) -> Any:
    """Return the first value of a continuous species as float64, and refuse any below zero."""
    value = np.asarray(value, dtype=np.float64)
    is_valid = (value >= 0) & (value < np.inf)
    if np.count_nonzero(is_valid) < value.size:
        wrong = int(np.argmin(is_valid))
        name = name if isinstance(name, str) else name(wrong)
        raise ModelError(
            f"the initial count of {name} is {value.flat[wrong]}{where(wrong)}; "
            f"it must be finite and not negative",
            ("species", name),
        )
    return value


def checked_value(
    network: Network,
    name: str,
    size: int | None,
    value: Any,
    where: Callable[[int], str] = lambda _: "",
    advice: str = "",
) -> Any:
    """Return a value at the start in its proper shape, checked if it is a count or a parameter.

    A name with `size` elements has the shape (element, path). `where` describes a path, by its
    position, for a message.
    """
    path_count = np.shape(value)[-1] if np.ndim(value) else 1
    if size is not None:
        value = np.broadcast_to(value, (size, path_count))
    elif path_count == 1 and np.ndim(value):
        value = np.reshape(value, ())

    def element_name(flat: int) -> str:
        row = None if size is None else flat // path_count
        return network.families.spell_one(name, row)

    if name in network.species:
        return checked_counts(
            element_name, value, lambda flat: where(flat % path_count), advice=advice
        )
    if name in network.parameters:
        check = checked_amounts if name in network.amounts else checked_parameter
        return check(element_name, value, lambda flat: where(flat % path_count))
    return value
