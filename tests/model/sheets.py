"""What a sheet holds, in a form that a test can spell out."""

import numpy as np

from gillespie_dask.problem.reading.sheet import read_sheet


def values_in(data, model):
    """Map each element that has a number to a mapping from its times to its values."""
    sheet = read_sheet(data, model.network)
    cells = sheet.observations
    found = {}
    for cell in np.flatnonzero(~np.isnan(cells.value)):
        element = cells.elements[cells.element[cell]]
        found.setdefault(element, {})[sheet.times[cells.time[cell]]] = cells.value[cell]
    return found
