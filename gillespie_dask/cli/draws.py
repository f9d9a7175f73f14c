"""Reads `--draws`: a table with a row of inputs for each replicate."""

from typing import Any

import numpy as np
import xarray as xr

from gillespie_dask.dates import in_days
from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.model.expansion.names import resolve_name
from gillespie_dask.model.network.network import READABLE, Network
from gillespie_dask.model.tables.folder import ANYWHERE
from gillespie_dask.model.tables.reading import TableReader
from gillespie_dask.model.tables.table import Table, elements_like
from gillespie_dask.model.tables.times import numbers_or_dates
from gillespie_dask.problem.inputs.input_values import takes_initial
from gillespie_dask.typedefs import REPLICATE


def read_draws(path: str, network: Network) -> tuple[Any, dict[str, xr.DataArray]]:
    """Return the replicates' IDs, and the values of each input.

    The IDs count the rows from 0, unless a column has them.
    """
    families = network.families
    known = [name for section in READABLE for name in families.declared(section)]
    table = TableReader(ANYWHERE).read(path, [*known, REPLICATE])
    id_column = table.find(REPLICATE)
    ids = np.arange(len(table)) if id_column is None else table.numbers([id_column])[:, 0]
    draws = {}
    for column, header in enumerate(table.header):
        if column == id_column or not header:  # pandas and R save the row numbers with no name
            continue
        is_exact = families.section_of(header) in READABLE
        names = [header] if is_exact else elements_like(header, known)
        if len(names) != 1:
            cause = f"the column {brief(header)} is no parameter or species{suggest(header, known)}"
            raise table.fault(cause)
        name = _flat_name(names[0], network, table)
        if name in draws:
            raise table.fault(f"there are two columns for {name}")
        calendar = None if takes_initial(network, name) else network.calendar
        values = in_days(numbers_or_dates(table, [column], calendar)[:, 0], calendar)
        draws[name] = xr.DataArray(values, {REPLICATE: ids})
    if not draws:
        raise table.fault("there is no column for a parameter or a species")
    return ids, draws


def _flat_name(written: str, network: Network, table: Table) -> str:
    """Return the model's own spelling of the array or the element that a column names."""
    try:
        name, places = resolve_name(written, network.axes, network.families.sections)
    except ModelError as error:
        raise table.fault(f"the column {brief(written)}: {error}") from None
    if places is not None and len(places) != 1:
        raise table.fault(f"the column {brief(written)} must name a whole array or one element")
    return name if places is None else network.axes.elements(name, places)[0]
