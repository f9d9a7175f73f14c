"""Turns a time series that is linear between its rows into a formula."""

from collections.abc import Mapping

from gillespie_dask.expressions.trees import TIME, Call, Name
from gillespie_dask.model.network.families import Sizes
from gillespie_dask.model.network.network import Parameter
from gillespie_dask.model.network.series import Lines, TimeSeries
from gillespie_dask.problem.prepare.problem import hidden_name


def linear_as_formulas(
    parameters: Mapping[str, Parameter], sizes: Sizes
) -> tuple[dict[str, Parameter], dict[str, Parameter]]:
    """A formula in time for each linear series, and the stepped parameters that those read."""
    formulas: dict[str, Parameter] = {}
    pieces: dict[str, Parameter] = {}
    for name, source in parameters.items():
        if isinstance(source, TimeSeries) and source.linear:
            names = [hidden_name(role, name) for role in Lines._fields]
            pieces |= zip(names, (TimeSeries(source.begins, v) for v in source.lines), strict=True)
            since = Name(names[0])  # which all the elements of a family share
            start, end, slope = (sizes.declare(own, sizes.get(name)) for own in names[1:])
            elapsed = Call("+", (TIME, Call("neg", (since,))))
            line = Call("+", (start, Call("*", (slope, elapsed))))
            # Rounding must not take a value past those of its rows, as to just below zero.
            floored = Call("max", (line, Call("min", (start, end))))
            formulas[name] = Call("min", (floored, Call("max", (start, end))))
    return formulas, pieces
