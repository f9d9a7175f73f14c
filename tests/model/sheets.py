"""Helpers for the tests of reading files."""

import numpy as np

from gillespie_dask.inference.data.reading.sheet import read_sheet


def values_in(data, model):
    """Map each element that has a number to a mapping from its times to its values."""
    sheet = read_sheet(data, model.network)
    cells = sheet.observations
    found = {}
    for cell in np.flatnonzero(~np.isnan(cells.value)):
        element = cells.elements[cells.element[cell]]
        found.setdefault(element, {})[sheet.times[cells.time[cell]]] = cells.value[cell]
    return found


def mutated(text, rng):
    """Return the text with a few slips in it."""
    pieces = [*',;"\n\r\t .-/:09eTWQ<[]\0é', "", "2023", "9999", "0000", "NA", "to", "age", "Jan"]
    pieces += ["1e999", "9" * 30, "٣", "²"]
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(text))
        text = text[:place] + rng.choice(pieces) + text[place + rng.randint(0, 2) :]
    return text
