"""Parameter values and counts at the start of a path, where each may follow from the others."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gillespie_dask.distributions.samplers.arithmetic import (
    EXACT_FLOAT_LIMIT,
    WHOLE_TOLERANCE,
    WHOLE_ULPS,
)
from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.evaluate import VECTORISED, Operations, evaluate
from gillespie_dask.expressions.trees import TIME, Expr, Initial, has_draws, names_in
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
    if isinstance(source, Steps):
        return source.times + source.values
    if isinstance(source, Initial):
        return (source.formula,)
    return () if isinstance(source, int | Vector | TimeSeries) else (source,)


def start_order(
    sources: Mapping[str, Source], definitions: Mapping[str, Expr]
) -> dict[str, list[str]]:
    """What each source reads, in dependency order, with the definitions that they need."""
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
    """The names whose initial values are drawn, or follow from a draw."""
    sources = {**network.species, **network.parameters}
    found = {name for name, s in sources.items() if any(map(has_draws, formulas_of(s)))}
    for name, reads in start_order(sources, network.definitions).items() if found else ():
        if not found.isdisjoint(reads):
            found.add(name)
    return found


def value_at_start(
    source: Source, values: Mapping[str, Any], operations: Operations = VECTORISED
) -> Any:
    """`values` holds the start time under `time`, and all else that `source` reads."""
    if isinstance(source, int):
        return np.int64(source)
    if isinstance(source, Vector):
        return source.array[:, None]
    if isinstance(source, TimeSeries):
        return source.at(values[TIME.name])
    with np.errstate(all="ignore"):
        if not isinstance(source, Steps):
            return evaluate(
                source.formula if isinstance(source, Initial) else source, values, operations
            )
        value = evaluate(source.values[0], values)
        for time, later in zip(source.times[1:], source.values[1:], strict=True):
            begun = evaluate(time, values) <= values[TIME.name]
            if np.any(begun):
                value = np.where(begun, evaluate(later, values), value)
        return value


def is_whole(value: Any) -> Any:
    """Where a float stands for a count."""
    nearest = np.rint(value)
    with np.errstate(invalid="ignore"):
        return (nearest >= 0) & (np.abs(value - nearest) <= WHOLE_TOLERANCE + WHOLE_ULPS * nearest)


def is_count(value: Any) -> Any:
    """Where a float that was worked out along a path stands for exactly one count."""
    return is_whole(value) & (value < EXACT_FLOAT_LIMIT)


def checked_counts(
    name: Named, value: Any, where: Callable[[int], str], *, advice: str = SCALE_AMOUNTS
) -> Any:
    """`value` as int64. `where` describes the place of a wrong element for the message.

    `advice` ends the message for a fraction. By default it is for one that a run's inputs lead to.
    """
    value = np.asarray(value)
    if value.dtype.kind == "f":
        good = is_whole(value) & (value < 2.0**63)
    else:
        good = (value >= 0) & (value <= MAX_COUNT)
    if not good.all():
        wrong = int(np.argmin(good))
        is_fraction = 0 < value.flat[wrong] < EXACT_FLOAT_LIMIT
        name = name if isinstance(name, str) else name(wrong)
        raise ModelError(
            f"the initial count of {name} is {value.flat[wrong]}{where(wrong)}; "
            f"it must be a whole number from 0 to 2^63 - 1{advice if is_fraction else ''}",
            ("species", name),
        )
    return (np.rint(value) if value.dtype.kind == "f" else value).astype(np.int64)


def checked_parameter(name: Named, value: Any, where: Callable[[int], str]) -> Any:
    value = np.asarray(value, dtype=np.float64)
    good = np.isfinite(value)
    if not good.all():
        wrong = int(np.argmin(good))
        name = name if isinstance(name, str) else name(wrong)
        raise ModelError(
            f"parameter {name} is {value.flat[wrong]}{where(wrong)}; it must be finite",
            ("parameters", name),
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
    """A value at the start in its proper shape, and checked if it is a species or a parameter.

    `where` describes a path, by its position, for a message.
    """
    paths = np.shape(value)[-1] if np.ndim(value) else 1
    if size is None:
        value = value if paths != 1 or not np.ndim(value) else np.reshape(value, ())
    else:
        value = np.broadcast_to(value, (size, paths))

    def element(flat: int) -> str:
        return network.families.spell_one(name, size and flat // paths)

    if name in network.species:
        return checked_counts(element, value, lambda flat: where(flat % paths), advice=advice)
    if name in network.parameters:
        return checked_parameter(element, value, lambda flat: where(flat % paths))
    return value
