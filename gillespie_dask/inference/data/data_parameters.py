"""Parameters that are columns of the data, as inputs that change at the times of their rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from gillespie_dask.dates import time_text
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import names_in
from gillespie_dask.inference.data.cells import Mark, Sheet
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.typedefs import Floats


def parameter_inputs(
    sheet: Sheet,
    network: Network,
    t_start: float,
    times: Floats,
    observed: Sequence[str],
    values: Floats,
) -> tuple[Input, ...]:
    """Return the inputs, given the `values` along `times` of the `observed` elements."""
    cells = sheet.parameters
    if not cells.elements:
        return ()
    if (is_limit := cells.mark == Mark.BELOW).any():
        cell = int(is_limit.argmax())
        header = sheet.headers[cells.column[cell]]
        raise sheet.fault(cells, cell, f"column {header!r} is a parameter, and takes no limit")
    table = np.full((len(times), len(cells.elements)), np.nan)
    table[times.searchsorted(sheet.times)[cells.time], cells.element] = cells.value
    _refuse_holes(sheet, network, times, table, observed, values)

    inputs = []
    has_values = ~np.isnan(table).all(axis=0)
    given = [element for element, kept in zip(cells.elements, has_values, strict=True) if kept]
    table = _filled(table[:, has_values])
    times = np.append(t_start, times[1:])  # the first number holds from the start
    for name, (places, columns) in network.families.gather(given).items():
        if places is None or len(places) == network.axes.count(name):
            inputs.append(_as_input(name, times, table[:, np.atleast_1d(columns)]))
        else:
            inputs += [_as_input(given[column], times, table[:, [column]]) for column in columns]
    return tuple(inputs)


def _refuse_holes(
    sheet: Sheet,
    network: Network,
    times: Floats,
    table: Floats,
    observed: Sequence[str],
    values: Floats,
) -> None:
    """Refuse a value whose law reads a parameter that has no number at its time."""
    columns = {element: column for column, element in enumerate(sheet.parameters.elements)}
    has_hole = np.isnan(table).any(axis=1)
    for place in np.flatnonzero((~np.isnan(values[has_hole])).any(axis=0)).tolist():
        for name in _names_read(network, observed[place]):
            if name not in columns:
                continue
            if (
                is_lacking := np.isnan(table[:, columns[name]]) & ~np.isnan(values[:, place])
            ).any():
                when = time_text(times[is_lacking.argmax()], network.calendar)
                raise InputError(
                    f"{sheet.source}: {observed[place]} has a value for {when}, but the column of "
                    f"{name}, which it reads, has none; give both, or leave both empty"
                )


def _names_read(network: Network, element: str) -> Iterator[str]:
    """Yield the flat names that an element reads, directly or through definitions."""
    waiting = [element]
    seen = set[str]()
    while waiting:
        for name in names_in(network.element(waiting.pop())):
            if name not in seen:
                seen.add(name)
                yield name
                if network.families.section_of(name) == "definitions":
                    waiting.append(name)


def _filled(table: Floats) -> Floats:
    """Return the table with the last number, or else the first, wherever a column has none."""
    is_known = ~np.isnan(table)
    rows = np.where(is_known, np.arange(len(table))[:, None], is_known.argmax(axis=0))
    return np.take_along_axis(table, np.maximum.accumulate(rows), axis=0)


def _as_input(name: str, times: Floats, table: Floats) -> Input:
    is_new = np.append(True, (table[1:] != table[:-1]).any(axis=1))
    return Input(name, (), times[is_new], np.ascontiguousarray(table[is_new]))
